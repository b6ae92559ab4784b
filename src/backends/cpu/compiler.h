/* Building a cpu workload: a list of stages, each a loop whose turns the threads share. */
#ifndef ULNA_BACKENDS_CPU_COMPILER_H
#define ULNA_BACKENDS_CPU_COMPILER_H

#include "backends/backend.h"
#include "backends/cpu/kernels.h"
#include "base/arithmetic.h"

/* Tiles are sized for caches no larger than those of current phones and servers. */
enum {
    ULNA_FIRST_CACHE = 32 * 1024,
#if defined(__aarch64__) || defined(__arm__)
    ULNA_SECOND_CACHE = 256 * 1024, /* a core's own, or its quarter of a small cluster's */
#else
    ULNA_SECOND_CACHE = 512 * 1024,
#endif
};

/* A tensor that a stage reads or writes, and where a run finds it. */
typedef struct ulna_slot {
    enum { ULNA_SLOT_FIXED, ULNA_SLOT_INPUT, ULNA_SLOT_OUTPUT, ULNA_SLOT_SCRATCH } place;
    size_t position;    /* an index in the frame, or an offset in its scratch memory */
    ulna_tensor tensor; /* with data only in a fixed slot, where null means that it is absent */
} ulna_slot;

static inline void *ulna_slot_data(const ulna_slot *slot, const ulna_frame *frame) {
    switch (slot->place) {
    case ULNA_SLOT_INPUT:
        return frame->inputs[slot->position].data;
    case ULNA_SLOT_OUTPUT:
        return frame->outputs[slot->position].data;
    case ULNA_SLOT_SCRATCH:
        return (uint8_t *)frame->scratch + slot->position;
    default:
        return slot->tensor.data;
    }
}

static inline ulna_tensor ulna_slot_tensor(const ulna_slot *slot, const ulna_frame *frame) {
    ulna_tensor tensor = slot->tensor;
    tensor.data = ulna_slot_data(slot, frame);
    return tensor;
}

static inline bool ulna_slot_is_absent(const ulna_slot *slot) {
    return slot->place == ULNA_SLOT_FIXED && slot->tensor.data == nullptr;
}

/* Some turns of a stage's loop, given to one thread. */
typedef struct ulna_turns {
    const ulna_frame *frame;
    size_t first;
    size_t end;
    size_t thread;
    void *scratch; /* the thread's own */
} ulna_turns;

/* No result may depend on how the turns are shared out. */
typedef struct ulna_stage {
    void (*run)(const void *state, const ulna_turns *turns);
    const void *state;
    size_t turns;
    size_t turn_cycles; /* a rough cost, which decides how many threads are worth waking */
    size_t scratch_size;
    /* Optional, for an output of rank 4: does the same for the turns' rows, which are places on its
     * first two axes together, and lie in one image. See row_fusion.c. */
    void (*run_rows)(const void *state, const ulna_turns *turns);
} ulna_stage;

/* Output row y reads the first input's rows from (y * stride + lowest) / divisor to the same with
 * `highest`, rounded down. With a stride of 0, it reads the same row of any input. */
typedef struct ulna_row_reach {
    int64_t stride;
    int64_t lowest;
    int64_t highest;
    int64_t divisor;
    bool is_unbounded; /* it reads any part of its input */
    size_t multiple;   /* rows are computed from a multiple of this; 0 means 1 */
} ulna_row_reach;

typedef struct ulna_scheduled_stage {
    ulna_stage stage;
    uint32_t tasks;
    size_t scratch_offset;
} ulna_scheduled_stage;

/* The state of most workloads. */
typedef struct ulna_cpu_stages {
    size_t count;
    ulna_scheduled_stage *stages;
    bool shares_scratch; /* from stage to stage */
    ulna_row_reach reach;
    size_t weight_size; /* the packed bytes that every row reads */
} ulna_cpu_stages;

/* It remembers running out of memory, so that only a pointer about to be used needs checking. */
typedef struct ulna_compiler {
    ulna_compilation *compilation;
    const ulna_kernels *kernels;
    const ulna_float_product_kernels *reduced_products; /* that the plan allows, or null */
    size_t threads;
    bool is_out_of_memory;
    bool *is_claimed; /* by a node's position in the partition */
    /* The workload being built, and the position of the last node that it covers. */
    ulna_workload workload;
    ulna_value **inputs;
    ulna_cpu_stages *stages;
    size_t position;
} ulna_compiler;

/* Starts a workload for the node at that position, with the node's inputs and outputs. Returns
 * false if memory has run out. */
bool ulna_cpu_begin(ulna_compiler *compiler, size_t position);

/* Memory that lives as long as the workload: zeroed, or a copy. */
void *ulna_cpu_allocate(ulna_compiler *compiler, size_t count, size_t size);
void *ulna_cpu_keep(ulna_compiler *compiler, const void *source, size_t size);

/* A value that the workload reads, which may be null: its position in the frame, or its slot. */
size_t ulna_cpu_add_input(ulna_compiler *compiler, ulna_value *value);
ulna_slot ulna_cpu_read(ulna_compiler *compiler, ulna_value *value);
ulna_slot ulna_cpu_input(ulna_compiler *compiler, size_t index);

/* The first output of the last node that the workload covers so far. */
ulna_slot ulna_cpu_output(const ulna_compiler *compiler);

ulna_slot ulna_cpu_scratch(ulna_compiler *compiler, ulna_type type, const ulna_shape *shape);
ulna_slot ulna_cpu_scratch_bytes(ulna_compiler *compiler, size_t size);

/* The node that alone reads a value, or the workload's output, if a workload may take it over. */
ulna_node *ulna_cpu_free_reader(const ulna_compiler *compiler, const ulna_value *value);
ulna_node *ulna_cpu_follower(const ulna_compiler *compiler);
void ulna_cpu_absorb(ulna_compiler *compiler, ulna_node *follower);

/* How many tasks so much work is best cut into. */
size_t ulna_cpu_useful_tasks(const ulna_compiler *compiler, double cycles);

void ulna_cpu_add_stage(ulna_compiler *compiler, ulna_stage stage);

/* Runs a stage while compiling. Its turns have no tensors, and all get the same scratch memory. */
void ulna_cpu_run_now(const ulna_compiler *compiler, ulna_stage stage, void *scratch);

/* The `run` of a workload whose state is its stages. */
ulna_status ulna_cpu_run_workload(const ulna_workload *workload, const ulna_frame *frame);

/* Starts a separate list for the stages that follow, for a workload that has its own `run`. */
const ulna_cpu_stages *ulna_cpu_begin_stages(ulna_compiler *compiler);
void ulna_cpu_run_stages(const ulna_cpu_stages *list, const ulna_frame *frame);

#endif
