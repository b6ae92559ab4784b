/* A program: a fully known graph with no control flow, compiled and ready to run. */
#ifndef ULNA_RUNTIME_PROGRAM_H
#define ULNA_RUNTIME_PROGRAM_H

#include "base/clock.h"
#include "runtime/partition.h"

/* What every part of one run shares. */
typedef struct ulna_run_scope {
    const ulna_plan *plan;
    ulna_layer_callback on_layer;
    void *user;
    ulna_error *error;
    bool is_in_loop;
    void *const *sessions; /* the state of each of the plan's back ends */
    bool (*should_stop)(void *user);
    uint64_t deadline; /* by ulna_nanoseconds; 0: none */
} ulna_run_scope;

static inline ulna_status ulna_check_stop(const ulna_run_scope *run) {
    if (run->deadline != 0 && ulna_nanoseconds() >= run->deadline) {
        return ulna_fail(run->error, ULNA_TIMED_OUT, "the run passed its deadline");
    }
    return run->should_stop != nullptr && run->should_stop(run->user)
               ? ulna_fail(run->error, ULNA_CANCELLED, "the run was asked to stop")
               : ULNA_OK;
}

/* One call of a graph. An output is written to its target if there is one and it fits, and
 * otherwise to memory of the callee's that lasts until its next call. So no two outputs share
 * memory, and none lies on an input or a constant unless its target does. */
typedef struct ulna_arguments {
    const ulna_tensor *inputs;
    const ulna_buffer *targets; /* one for each output, or null */
    const ulna_tensor *outputs; /* set by the call */
    /* null, or one for each input and then each output: the buffer that stands in for its data. */
    ulna_device_buffer *const *buffers;
    ulna_buffer arena; /* the caller's, which is used if it has data and is never grown */
} ulna_arguments;

typedef struct ulna_program ulna_program;

/* The program lives in the graph's region, but is cleared first: even if this fails, and even if
 * null. */
ulna_status ulna_program_create(ulna_graph *graph, ulna_program **program,
                                const ulna_run_scope *run);
void ulna_program_clear(ulna_program *program);

/* Whether a device's buffer of that size can stand in for an input or, counting on past the inputs,
 * an output: only a device touches it, and as a whole. */
bool ulna_program_takes_buffer(const ulna_program *program, size_t index, size_t size);

size_t ulna_program_arena_size(const ulna_program *program);

/* The arena is grown if need be, and may serve other programs between runs. */
ulna_status ulna_program_run(ulna_program *program, ulna_buffer *arena, ulna_arguments *arguments,
                             const ulna_run_scope *run);

/* Shows a finished step to the run's callback, under the node's names. */
ulna_status ulna_report_layer(const ulna_run_scope *run, const ulna_node *node, ulna_layer *layer);

#endif
