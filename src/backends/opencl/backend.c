/* The opencl back end's table. */
#include "backends/opencl/session.h"

static const char *refuses(const ulna_node *node) {
    (void)node;
    return "opencl has no kernel for it";
}

static ulna_device *device_of(const void *plan) {
    return ((const ulna_cl_plan *)plan)->device;
}

const ulna_backend ulna_opencl_backend = {.version = ULNA_BACKEND_VERSION,
                                          .name = "opencl",
                                          .alias = "GpuAcc",
                                          .refuses = refuses,
                                          .has_own_memory = true,
                                          .begin_plan = ulna_cl_begin_plan,
                                          .end_plan = ulna_cl_end_plan,
                                          .device_of = device_of};
