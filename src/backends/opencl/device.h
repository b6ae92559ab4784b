/* An open device: its limits, the features in use, its programs and its cache folder. */
#ifndef ULNA_BACKENDS_OPENCL_DEVICE_H
#define ULNA_BACKENDS_OPENCL_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "backends/opencl/discovery.h"

typedef enum ulna_cl_feature {
    ULNA_CL_LOCAL_MEMORY,  /* products stage their tiles in it */
    ULNA_CL_TENSOR_CORES,  /* and with them the rest of NVIDIA's PTX from sm_80 on */
    ULNA_CL_IMAGES,        /* weights are read through the texture cache */
    ULNA_CL_SHARED_MEMORY, /* kernels work on the host's memory where it lies */
    ULNA_CL_FEATURE_COUNT
} ulna_cl_feature;

/* As kernels/fragments.cl names them. */
typedef enum ulna_cl_core {
    ULNA_CL_SINGLES,
    ULNA_CL_TENSOR_FLOATS,
    ULNA_CL_HALVES,
    ULNA_CL_SIGNED_BYTES,
    ULNA_CL_UNSIGNED_BYTES,
} ulna_cl_core;

struct ulna_device {
    const ulna_context *context;
    ulna_cl_survey *survey;
    const ulna_cl_api *api;
    const ulna_device_info *info;
    cl_device_id id;
    cl_context handle;
    cl_command_queue queue; /* for mapping buffers, and for checks */
    size_t most_group_size;
    size_t local_memory_size;
    size_t most_buffer_size;
    size_t most_image_size; /* in texels */
    size_t buffer_alignment;
    bool is_unified; /* its memory is the host's */
    bool has[ULNA_CL_FEATURE_COUNT];
    ulna_device_options options; /* only the tuner's are valid */
    const char *cache_folder;    /* null: none */
    uint64_t identity;           /* a hash of the device, its driver and the build options */
    atomic_bool has_pruned;
    atomic_uint sound_cores; /* a bit for each that has passed its check, or failed it */
    atomic_uint faulty_cores;
    pthread_mutex_t lock; /* over the rest */
    struct ulna_cl_program *programs;
};

struct ulna_device_buffer {
    ulna_device *device;
    cl_mem memory;
    size_t size;
    cl_mem whole; /* that a view is part of, and which it keeps alive; else null */
    size_t offset;
    size_t map_count;
    void *mapped;
};

/* What a core's tiles hold (check.c). */
ulna_type ulna_cl_core_type(ulna_cl_core core);

/* Whether the tensor cores get a small product right. It is run once, and warns if they do not. */
bool ulna_cl_passes_check(ulna_device *device, ulna_cl_core core);

/* Device memory that starts as a copy of `contents`, unless that is null. */
ulna_status ulna_cl_allocate(const ulna_device *device, size_t size, const void *contents,
                             cl_mem *memory, ulna_error *error);

/* Releases it unless it is null, which it then becomes. */
void ulna_cl_release(const ulna_device *device, cl_mem *memory);

#endif
