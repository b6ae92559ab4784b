/* Beginning and ending plans and sessions. */
#include "backends/opencl/session.h"

ulna_status ulna_cl_begin_plan(const ulna_context *context, const ulna_plan_options *options,
                               void **plan, ulna_error *error) {
    ulna_device *device = options->device;
    if (device == nullptr) {
        ULNA_TRY(ulna_device_open(context, options->device_options, &device, error));
    }
    ulna_cl_plan *made = ulna_allocate(&device->context->allocator, sizeof *made);
    if (made == nullptr) {
        ulna_device_free(options->device == nullptr ? device : nullptr);
        return ulna_fail_memory(error);
    }
    *made = (ulna_cl_plan){.device = device,
                           .owns_device = options->device == nullptr,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    *plan = made;
    return ULNA_OK;
}

void ulna_cl_end_plan(void *plan) {
    ulna_cl_plan *ended = plan;
    ulna_device *device = ended->device;
    const bool owns_device = ended->owns_device;
    ulna_cl_release_constants(device, ended->constants);
    pthread_mutex_destroy(&ended->lock);
    ulna_release(&device->context->allocator, ended);
    ulna_device_free(owns_device ? device : nullptr);
}

void ulna_cl_release_constants(const ulna_device *device, ulna_cl_constant *first) {
    for (ulna_cl_constant *constant = first; constant != nullptr; constant = constant->next) {
        ulna_cl_release(device, &constant->image);
        ulna_cl_release(device, &constant->memory);
    }
}

ulna_status ulna_cl_clear_shared(const ulna_cl_session *session, ulna_error *error) {
    static const int32_t ZEROS[ULNA_CL_FIRST_SHARE];
    const ulna_cl_api *api = session->plan->device->api;
    const int32_t code = api->write(session->queue, session->shared, false, 0, sizeof ZEROS, ZEROS,
                                    0, nullptr, nullptr);
    return ulna_cl_check(code == CL_SUCCESS ? api->finish(session->queue) : code,
                         "writing to the device", error);
}

static ulna_status prepare_session(ulna_cl_session *session, ulna_error *error) {
    const ulna_device *device = session->plan->device;
    int32_t code = CL_SUCCESS;
    session->queue = device->api->create_queue(device->handle, device->id, 0, &code);
    ULNA_TRY(ulna_cl_check(code, "making a command queue", error));
    const size_t words =
        ULNA_CL_FIRST_SHARE + (device->has[ULNA_CL_TENSOR_CORES] ? ULNA_CL_SHARE_COUNT : 0);
    ULNA_TRY(ulna_cl_allocate(device, words * sizeof(int32_t), nullptr, &session->shared, error));
    return ulna_cl_clear_shared(session, error);
}

ulna_status ulna_cl_begin_session(void *plan, void **session, ulna_error *error) {
    ulna_cl_plan *own = plan;
    ulna_cl_session *made = ulna_allocate(&own->device->context->allocator, sizeof *made);
    if (made == nullptr) {
        return ulna_fail_memory(error);
    }
    *made = (ulna_cl_session){.plan = own};
    const ulna_status status = prepare_session(made, error);
    if (status != ULNA_OK) {
        ulna_cl_end_session(made);
        return status;
    }
    *session = made;
    return ULNA_OK;
}

void ulna_cl_end_session(void *session) {
    ulna_cl_session *ended = session;
    const ulna_device *device = ended->plan->device;
    ulna_cl_release(device, &ended->arena);
    ulna_cl_release(device, &ended->shared);
    if (ended->queue != nullptr) {
        (void)device->api->release_queue(ended->queue);
    }
    if (ended->timed_queue != nullptr) {
        (void)device->api->release_queue(ended->timed_queue);
    }
    ulna_release(&device->context->allocator, ended);
}

ulna_status ulna_cl_reserve_arena(ulna_cl_session *session, size_t size, ulna_error *error) {
    if (session->arena != nullptr && session->arena_size >= size) {
        return ULNA_OK;
    }
    ulna_cl_release(session->plan->device, &session->arena);
    session->generation++;
    session->arena_size = size;
    return ulna_cl_allocate(session->plan->device, size, nullptr, &session->arena, error);
}
