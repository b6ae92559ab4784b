/* A chain of element-wise steps that runs block by block, so that its tensors pass through memory
 * once. It is a workload of its own, or the tail of another.
 *
 * Steps compute in float32, and round to each node's own encoding in between. A chain that maps
 * bytes to bytes is one table instead, which the reference kernels fill.
 */
#ifndef ULNA_BACKENDS_CPU_CHAIN_H
#define ULNA_BACKENDS_CPU_CHAIN_H

#include "backends/cpu/broadcast.h"

enum {
    ULNA_MOST_STEPS = 12,
    ULNA_MOST_OPERANDS = 6,
    ULNA_LAST_RESULT = ULNA_MOST_OPERANDS, /* as a step's argument */
};

typedef struct ulna_step {
    enum { ULNA_STEP_UNARY, ULNA_STEP_BINARY, ULNA_STEP_SELECT, ULNA_STEP_ROUND } kind;
    ulna_unary_attributes unary;
    ulna_binary_function binary;
    const ulna_tensor *encoding; /* to round to */
    size_t arguments[3];
} ulna_step;

/* Before the first step, the last result is operand 0. */
typedef struct ulna_chain {
    const ulna_kernels *kernels;
    size_t operand_count;
    ulna_broadcast operands[ULNA_MOST_OPERANDS];
    size_t step_count;
    ulna_step steps[ULNA_MOST_STEPS];
    const uint8_t *table;
    ulna_slot target;
} ulna_chain;

/* ---- Building (chain_builder.c) ---- */

bool ulna_chain_can_compute(const ulna_node *node);

/* A chain from the source, broadcast to the shape, to the workload's output. */
ulna_chain ulna_chain_from(ulna_compiler *compiler, const ulna_slot *source,
                           const ulna_shape *shape);
void ulna_chain_add_unary(ulna_chain *chain, ulna_unary_attributes unary);
void ulna_chain_add_binary(ulna_chain *chain, ulna_binary_function function,
                           const ulna_slot *operand, const ulna_shape *shape);

/* Takes over the element-wise nodes that follow the workload. A chain that works in place, on the
 * workload's output, takes only those whose elements are of the same size. */
void ulna_chain_absorb_followers(ulna_compiler *compiler, ulna_chain *chain);

/* The chain in place of all that can follow, or null if nothing can. */
const ulna_chain *ulna_chain_in_place(ulna_compiler *compiler);

/* Adds the chain to the workload as a stage. */
void ulna_chain_emit(ulna_compiler *compiler, const ulna_chain *chain);

/* A stage that turns one slot into another's encoding. */
void ulna_cpu_convert(ulna_compiler *compiler, const ulna_slot *source, const ulna_slot *target);

/* Whether float32 holds each input's values exactly, and is precise enough for the output. */
bool ulna_computes_in_floats(const ulna_node *node);

/* The slot if it holds float32; otherwise scratch memory, which a stage fills from it. */
ulna_slot ulna_cpu_as_floats(ulna_compiler *compiler, const ulna_slot *slot);

/* Where a workload that computes floats writes them, and the stage, if any, that then stores them.
 */
ulna_slot ulna_cpu_float_result(ulna_compiler *compiler);
void ulna_cpu_store_result(ulna_compiler *compiler, const ulna_slot *result);

/* ---- Tables (chain_tables.c) ---- */

bool ulna_chain_maps_bytes(const ulna_node *node, const ulna_value *bytes);

void ulna_chain_extend_table(ulna_compiler *compiler, ulna_chain *chain, const ulna_node *node,
                             const ulna_value *bytes);

/* Whether the result is a table's, or the chain's source as it is. */
bool ulna_chain_holds_bytes(const ulna_chain *chain, const ulna_value *result);

/* Takes over a gate and its joiner, if they alone read the workload's output. */
bool ulna_chain_absorb_gate(ulna_compiler *compiler, ulna_chain *chain);

/* Steps from bytes to bytes through floats, with no other operand but numbers, are run once on
 * every byte. */
void ulna_chain_tabulate(ulna_compiler *compiler, ulna_chain *chain);

/* ---- Running (chain.c) ---- */

/* Runs of elements of the target: `length` from `first`, repeated along both spans. */
typedef struct ulna_chain_range {
    size_t first;
    size_t length;
    ulna_span inner;
    ulna_span outer;
    /* For a chain that works in place on part of its tensor: the element at which the data starts.
     */
    size_t origin;
} ulna_chain_range;

void ulna_chain_run(const ulna_chain *chain, const ulna_frame *frame, ulna_chain_range range);

/* Runs a chain that works in place, if there is one, on a copy of some of its elements. */
void ulna_chain_run_on(const ulna_chain *chain, const ulna_frame *frame, void *elements,
                       size_t first, size_t count);

/* Any unary function, by its vector kernel if it has one. */
void ulna_apply_unary(const ulna_kernels *kernels, const ulna_unary_attributes *unary,
                      const float *x, size_t count, float *results);

#endif
