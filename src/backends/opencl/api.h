/* The part of OpenCL 1.2 that Ulna calls. The library is opened at run time, so neither it nor its
 * headers are needed to build. */
#ifndef ULNA_BACKENDS_OPENCL_API_H
#define ULNA_BACKENDS_OPENCL_API_H

#include "base/error.h"

typedef struct cl_platform *cl_platform_id;
typedef struct cl_device *cl_device_id;
typedef struct cl_context_object *cl_context;
typedef struct cl_queue *cl_command_queue;
typedef struct cl_memory *cl_mem;
typedef struct cl_program_object *cl_program;
typedef struct cl_kernel_object *cl_kernel;
typedef struct cl_event_object *cl_event;

typedef struct cl_image_format {
    uint32_t order;
    uint32_t type;
} cl_image_format;

typedef struct cl_image_desc {
    uint32_t type;
    size_t width, height, depth, array_size, row_pitch, slice_pitch;
    uint32_t mip_levels, samples;
    cl_mem buffer;
} cl_image_desc;

enum {
    CL_SUCCESS = 0,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_INVALID_BUFFER_SIZE = -61,

    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_DEVICE_TYPE_GPU = 1 << 2,
    CL_DEVICE_TYPE_ACCELERATOR = 1 << 3,
    CL_QUEUE_PROFILING_ENABLE = 1 << 1,
    CL_MEM_READ_WRITE = 1 << 0,
    CL_MEM_READ_ONLY = 1 << 2,
    CL_MEM_USE_HOST_PTR = 1 << 3,
    CL_MEM_ALLOC_HOST_PTR = 1 << 4,
    CL_MEM_COPY_HOST_PTR = 1 << 5,
    CL_MAP_READ = 1 << 0,
    CL_MAP_WRITE = 1 << 1,
    CL_LOCAL = 1,

    CL_PLATFORM_NAME = 0x0902,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_IMAGE_SUPPORT = 0x1016,
    CL_DEVICE_MAX_PARAMETER_SIZE = 0x1017,
    CL_DEVICE_MEM_BASE_ADDR_ALIGN = 0x1019,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
    CL_DEVICE_LOCAL_MEM_TYPE = 0x1022,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_ENDIAN_LITTLE = 0x1026,
    CL_DEVICE_AVAILABLE = 0x1027,
    CL_DEVICE_COMPILER_AVAILABLE = 0x1028,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_PROFILE = 0x102E,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    CL_DEVICE_IMAGE_MAX_BUFFER_SIZE = 0x1040,
    CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV = 0x4000,
    CL_RGBA = 0x10B5,
    CL_UNSIGNED_INT8 = 0x10DA,
    CL_UNSIGNED_INT16 = 0x10DB,
    CL_UNSIGNED_INT32 = 0x10DC,
    CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10F6,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
    CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283,
};

/* Each is OpenCL's function of the like name. A last pointer to int32_t receives the error code. */
typedef struct ulna_cl_api {
    int32_t (*get_platforms)(uint32_t, cl_platform_id *, uint32_t *);
    int32_t (*get_platform_info)(cl_platform_id, uint32_t, size_t, void *, size_t *);
    int32_t (*get_devices)(cl_platform_id, uint64_t, uint32_t, cl_device_id *, uint32_t *);
    int32_t (*get_device_info)(cl_device_id, uint32_t, size_t, void *, size_t *);
    cl_context (*create_context)(const intptr_t *, uint32_t, const cl_device_id *, void *, void *,
                                 int32_t *);
    int32_t (*release_context)(cl_context);
    cl_command_queue (*create_queue)(cl_context, cl_device_id, uint64_t, int32_t *);
    int32_t (*release_queue)(cl_command_queue);
    cl_mem (*create_buffer)(cl_context, uint64_t, size_t, void *, int32_t *);
    cl_mem (*create_image)(cl_context, uint64_t, const cl_image_format *, const cl_image_desc *,
                           void *, int32_t *);
    cl_mem (*create_sub_buffer)(cl_mem, uint64_t, uint32_t, const void *, int32_t *);
    void *(*find_extension)(cl_platform_id, const char *);
    int32_t (*retain_memory)(cl_mem);
    int32_t (*release_memory)(cl_mem);
    cl_program (*create_program)(cl_context, uint32_t, const char **, const size_t *, int32_t *);
    cl_program (*load_program)(cl_context, uint32_t, const cl_device_id *, const size_t *,
                               const unsigned char **, int32_t *, int32_t *);
    int32_t (*build_program)(cl_program, uint32_t, const cl_device_id *, const char *, void *,
                             void *);
    int32_t (*get_program_info)(cl_program, uint32_t, size_t, void *, size_t *);
    int32_t (*get_build_info)(cl_program, cl_device_id, uint32_t, size_t, void *, size_t *);
    int32_t (*release_program)(cl_program);
    cl_kernel (*create_kernel)(cl_program, const char *, int32_t *);
    int32_t (*get_kernel_info)(cl_kernel, cl_device_id, uint32_t, size_t, void *, size_t *);
    int32_t (*set_argument)(cl_kernel, uint32_t, size_t, const void *);
    int32_t (*release_kernel)(cl_kernel);
    int32_t (*launch)(cl_command_queue, cl_kernel, uint32_t, const size_t *, const size_t *,
                      const size_t *, uint32_t, const cl_event *, cl_event *);
    int32_t (*read)(cl_command_queue, cl_mem, uint32_t, size_t, size_t, void *, uint32_t,
                    const cl_event *, cl_event *);
    int32_t (*write)(cl_command_queue, cl_mem, uint32_t, size_t, size_t, const void *, uint32_t,
                     const cl_event *, cl_event *);
    void *(*map)(cl_command_queue, cl_mem, uint32_t, uint64_t, size_t, size_t, uint32_t,
                 const cl_event *, cl_event *, int32_t *);
    int32_t (*unmap)(cl_command_queue, cl_mem, void *, uint32_t, const cl_event *, cl_event *);
    int32_t (*finish)(cl_command_queue);
    int32_t (*get_event_time)(cl_event, uint32_t, size_t, void *, size_t *);
    int32_t (*release_event)(cl_event);
} ulna_cl_api;

/* Opens a library for good, since drivers leave threads and exit handlers behind. */
ulna_status ulna_cl_load(const char *library, ulna_cl_api *api, ulna_error *error);

/* Turns OpenCL's code into a status, and a message that begins with what was being done. */
ulna_status ulna_cl_check(int32_t code, const char *doing, ulna_error *error);

#endif
