/* Beginning and ending plans and sessions. */
#include "backends/opencl/session.h"

ulna_status ulna_cl_begin_plan(const ulna_context *context, const ulna_plan_options *options,
                               void **plan, ulna_error *error) {
    ulna_device *device = options->device;
    if (device == NULL) {
        ULNA_TRY(ulna_device_open(context, options->device_options, &device, error));
    }
    ulna_cl_plan *made = ulna_allocate(&device->context->allocator, sizeof *made);
    if (made == NULL) {
        ulna_device_free(options->device == NULL ? device : NULL);
        return ulna_fail_memory(error);
    }
    *made = (ulna_cl_plan){.device = device, .owns_device = options->device == NULL};
    *plan = made;
    return ULNA_OK;
}

void ulna_cl_end_plan(void *plan) {
    ulna_cl_plan *ended = plan;
    ulna_device *device = ended->device;
    const bool owns_device = ended->owns_device;
    ulna_release(&device->context->allocator, ended);
    ulna_device_free(owns_device ? device : NULL);
}
