/* What the back end keeps for a plan, and for each of its sessions. */
#ifndef ULNA_BACKENDS_OPENCL_SESSION_H
#define ULNA_BACKENDS_OPENCL_SESSION_H

#include "backends/backend.h"
#include "backends/opencl/device.h"

typedef struct ulna_cl_plan {
    ulna_device *device;
    bool owns_device;
} ulna_cl_plan;

ulna_status ulna_cl_begin_plan(const ulna_context *context, const ulna_plan_options *options,
                               void **plan, ulna_error *error);
void ulna_cl_end_plan(void *plan);

#endif
