/* A compiled partition: a list of kernel launches, and the tensors that they work on. */
#ifndef ULNA_BACKENDS_OPENCL_PARTITION_H
#define ULNA_BACKENDS_OPENCL_PARTITION_H

#include "backends/arena.h"
#include "backends/opencl/programs.h"
#include "backends/opencl/session.h"

/* A kernel's arguments are its tensors and then its words, sixteen at a time. Together they stay
 * within the 1024 bytes that OpenCL promises. */
enum { ULNA_CL_MOST_TENSORS = 20, ULNA_CL_WORDS_AN_ARGUMENT = 16, ULNA_CL_MOST_WORDS = 192 };

typedef enum ulna_cl_place {
    ULNA_CL_IN_ARENA,
    ULNA_CL_CONSTANT,
    ULNA_CL_SHARED,
    /* Edges lie in the arena too, unless a run gives them memory that the device can use. */
    ULNA_CL_INPUT,
    ULNA_CL_OUTPUT,
} ulna_cl_place;

typedef struct ulna_cl_tensor {
    ulna_cl_place place;
    ulna_value *value; /* null for scratch memory and for packed constants */
    ulna_type type;    /* as stored: float16 may stand for float32 */
    size_t size;
    size_t offset; /* in the arena */
    const ulna_cl_constant *constant;
    cl_mem lent;     /* an edge's memory for this run, if it is not the arena */
    bool is_wrapped; /* that is the host's own memory, and is released after the run */
    bool has_moved;
    /* For planning. */
    bool is_needed;
    ulna_block *block;
    struct ulna_cl_tensor *next;
} ulna_cl_tensor;

typedef struct ulna_cl_use {
    ulna_cl_tensor *tensor;
    bool is_written;
    bool is_image;
    size_t offset_word; /* which holds where it starts, in units of ULNA_ALIGNMENT */
} ulna_cl_use;

enum { ULNA_CL_MOST_SETTINGS = 12 };

/* One way to run a kernel: values for the macros that its launch names, and the grid. */
typedef struct ulna_cl_choice {
    int32_t settings[ULNA_CL_MOST_SETTINGS];
    size_t group_size; /* 0: any; `groups[0]` then counts work-items */
    size_t groups[2];
    double cost; /* a guess, by which choices are ranked */
} ulna_cl_choice;

typedef struct ulna_cl_launch {
    const char *name;
    const ulna_node *node;
    uint64_t fused_multiply_adds;
    const char *fault; /* what the kernel may find wrong with its data; null: nothing */
    int32_t fault_code;
    size_t use_count;
    ulna_cl_use uses[ULNA_CL_MOST_TENSORS];
    size_t word_count;
    uint32_t words[ULNA_CL_MOST_WORDS];
    cl_kernel kernel;
    size_t global[2];
    size_t local[2];
    /* These last only until it is linked. The source's first piece is left for a choice's macros.
     */
    ulna_cl_source source;
    const char *const *setting_names; /* up to a null */
    bool adapts_to_group;             /* it works with fewer work-items than its choice asks for */
    bool is_untuned;

    size_t choice_count;
    ulna_cl_choice *choices;
    struct ulna_cl_launch *next;
    struct ulna_cl_launch *previous;
} ulna_cl_launch;

typedef struct ulna_cl_partition {
    ulna_cl_session *session;
    const ulna_device *device;
    ulna_cl_launch *first;
    ulna_cl_constant *constants; /* those that are not the plan's */
    size_t input_count;
    size_t edge_count;
    ulna_cl_tensor **edges; /* the inputs, then the outputs */
    size_t arena_size;
    uint64_t generation; /* of the arena that the kernels' arguments name */
    bool can_fault;
    int32_t fault_code; /* as read back */
} ulna_cl_partition;

/* ---- Choosing how each launch runs (tuner.c) ---- */

/* Gives every launch its kernel and grid. */
ulna_status ulna_cl_choose_kernels(ulna_cl_partition *partition, ulna_region *workspace,
                                   ulna_error *error);

/* ---- Running (run.c) ---- */

typedef struct ulna_cl_location {
    cl_mem memory;
    size_t offset;
} ulna_cl_location;

ulna_cl_location ulna_cl_locate(const ulna_cl_partition *partition, const ulna_cl_tensor *tensor);
ulna_status ulna_cl_set_arguments(const ulna_cl_partition *partition, ulna_cl_launch *launch,
                                  ulna_error *error);

/* Runs one launch to its end, and gives the time that the device took. */
ulna_status ulna_cl_time_launch(const ulna_cl_partition *partition, const ulna_cl_launch *launch,
                                uint64_t *nanoseconds, ulna_error *error);

/* Fails if a kernel that has run raised a fault. */
ulna_status ulna_cl_check_fault(ulna_cl_partition *partition, ulna_error *error);

ulna_status ulna_cl_run(const ulna_workload *workload, const ulna_frame *frame);
void ulna_cl_release_partition(ulna_cl_partition *partition);

/* Runs the launches a layer at a time, and shows each to the frame's watcher (watch.c). */
ulna_status ulna_cl_run_watched(ulna_cl_partition *partition, const ulna_frame *frame);

#endif
