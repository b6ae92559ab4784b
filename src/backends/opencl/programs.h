/* A device's programs: each is built once, or read from the cache, and kept while the device is. */
#ifndef ULNA_BACKENDS_OPENCL_PROGRAMS_H
#define ULNA_BACKENDS_OPENCL_PROGRAMS_H

#include "backends/opencl/device.h"

#define ULNA_CL_BUILD_OPTIONS "-cl-std=CL1.2 -w"

enum { ULNA_CL_MOST_PIECES = 12 };

/* A program whose one kernel is named `run`. Its text is the pieces up to the first null. */
typedef struct ulna_cl_source {
    const char *pieces[ULNA_CL_MOST_PIECES];
} ulna_cl_source;

uint64_t ulna_cl_source_key(const ulna_cl_source *source);

/* Builds those that the device lacks, on the context's threads. A failure shows when the kernel is
 * asked for. */
void ulna_cl_prepare_programs(ulna_device *device, const ulna_cl_source *sources, size_t count);

/* A new kernel object. A failed build gives ULNA_DEVICE_ERROR, with the compiler's words. */
ulna_status ulna_cl_create_kernel(ulna_device *device, const ulna_cl_source *source,
                                  cl_kernel *kernel, ulna_error *error);

void ulna_cl_release_programs(ulna_device *device);

#endif
