/* What the back end keeps for a plan, and for each of its sessions. */
#ifndef ULNA_BACKENDS_OPENCL_SESSION_H
#define ULNA_BACKENDS_OPENCL_SESSION_H

#include "backends/backend.h"
#include "backends/opencl/device.h"

/* A constant on the device, in a list of those that are released together. */
typedef struct ulna_cl_constant {
    cl_mem memory;
    cl_mem image; /* of the same bytes, once a kernel has asked for it */
    struct ulna_cl_constant *next;
} ulna_cl_constant;

typedef struct ulna_cl_plan {
    ulna_device *device;
    bool owns_device;
    pthread_mutex_t lock; /* over the constants */
    ulna_cl_constant *constants;
} ulna_cl_plan;

/* The shared buffer, in 32-bit words: the fault's code, a counter for each tile of a product whose
 * depth is split, and their partial sums. Between kernels the counters are 0. */
enum {
    ULNA_CL_FIRST_COUNTER = 16,
    ULNA_CL_FIRST_SHARE = 1024,
    ULNA_CL_SHARE_COUNT = 1 << 22,
};

typedef struct ulna_cl_session {
    ulna_cl_plan *plan;
    cl_command_queue queue;
    cl_command_queue timed_queue; /* made when first needed */
    cl_mem shared;
    /* All of the session's partitions and shapes work in one arena, whose generation counts the
     * times that it has been replaced by a larger one. */
    cl_mem arena;
    size_t arena_size;
    uint64_t generation;
} ulna_cl_session;

ulna_status ulna_cl_begin_plan(const ulna_context *context, const ulna_plan_options *options,
                               void **plan, ulna_error *error);
void ulna_cl_end_plan(void *plan);
ulna_status ulna_cl_begin_session(void *plan, void **session, ulna_error *error);
void ulna_cl_end_session(void *session);

ulna_status ulna_cl_reserve_arena(ulna_cl_session *session, size_t size, ulna_error *error);

/* Zeroes the fault's code and the counters. */
ulna_status ulna_cl_clear_shared(const ulna_cl_session *session, ulna_error *error);

void ulna_cl_release_constants(const ulna_device *device, ulna_cl_constant *first);

#endif
