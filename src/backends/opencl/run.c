/* Running a partition: its inputs go in, every kernel is queued, and the host waits once. */
#include "backends/opencl/partition.h"

/* Below this, copying costs less than lending the host's memory to the device. */
enum { LEAST_WRAPPED_SIZE = 1 << 16 };

ulna_cl_location ulna_cl_locate(const ulna_cl_partition *partition, const ulna_cl_tensor *tensor) {
    if (tensor->place == ULNA_CL_CONSTANT) {
        return (ulna_cl_location){tensor->constant->memory, 0};
    }
    if (tensor->place == ULNA_CL_SHARED) {
        return (ulna_cl_location){partition->session->shared, 0};
    }
    return tensor->lent != nullptr ? (ulna_cl_location){tensor->lent, 0}
                                   : (ulna_cl_location){partition->session->arena, tensor->offset};
}

ulna_status ulna_cl_set_arguments(const ulna_cl_partition *partition, ulna_cl_launch *launch,
                                  ulna_error *error) {
    const ulna_cl_api *api = partition->device->api;
    int32_t code = CL_SUCCESS;
    uint32_t argument = 0;
    for (size_t index = 0; index < launch->use_count && code == CL_SUCCESS; index++) {
        const ulna_cl_use *use = &launch->uses[index];
        const ulna_cl_location location = ulna_cl_locate(partition, use->tensor);
        launch->words[use->offset_word] = (uint32_t)(location.offset / ULNA_ALIGNMENT);
        code = api->set_argument(launch->kernel, argument++, sizeof(cl_mem),
                                 use->is_image ? &use->tensor->constant->image : &location.memory);
    }
    for (size_t word = 0; word < launch->word_count && code == CL_SUCCESS;
         word += ULNA_CL_WORDS_AN_ARGUMENT) {
        code =
            api->set_argument(launch->kernel, argument++,
                              ULNA_CL_WORDS_AN_ARGUMENT * sizeof(uint32_t), &launch->words[word]);
    }
    return ulna_cl_check(code, "setting a kernel's arguments", error);
}

static ulna_status enqueue(const ulna_cl_partition *partition, cl_command_queue queue,
                           const ulna_cl_launch *launch, cl_event *event, ulna_error *error) {
    const int32_t code = partition->device->api->launch(
        queue, launch->kernel, 2, nullptr, launch->global, launch->local, 0, nullptr, event);
    const ulna_status status = ulna_cl_check(code, "launching its kernel", error);
    if (status != ULNA_OK) {
        ulna_error_locate(error, launch->node);
    }
    return status;
}

ulna_status ulna_cl_time_launch(const ulna_cl_partition *partition, const ulna_cl_launch *launch,
                                uint64_t *nanoseconds, ulna_error *error) {
    const ulna_device *device = partition->device;
    const ulna_cl_api *api = device->api;
    cl_command_queue *queue = &partition->session->timed_queue;
    int32_t code = CL_SUCCESS;
    if (*queue == nullptr) {
        *queue = api->create_queue(device->handle, device->id, CL_QUEUE_PROFILING_ENABLE, &code);
        ULNA_TRY(ulna_cl_check(code, "making a command queue", error));
    }
    cl_event event = nullptr;
    ULNA_TRY(enqueue(partition, *queue, launch, &event, error));
    code = api->finish(*queue);
    uint64_t times[2] = {};
    for (uint32_t side = 0; side < 2 && code == CL_SUCCESS; side++) {
        code = api->get_event_time(
            event, side == 0 ? CL_PROFILING_COMMAND_START : CL_PROFILING_COMMAND_END,
            sizeof times[side], &times[side], nullptr);
    }
    (void)api->release_event(event);
    *nanoseconds = times[1] - times[0];
    return ulna_cl_check(code, "running a kernel", error);
}

static ulna_status read_fault(ulna_cl_partition *partition, bool waits, ulna_error *error) {
    const ulna_cl_session *session = partition->session;
    return ulna_cl_check(partition->device->api->read(session->queue, session->shared, waits, 0,
                                                      sizeof partition->fault_code,
                                                      &partition->fault_code, 0, nullptr, nullptr),
                         "reading from the device", error);
}

static ulna_status report_fault(ulna_cl_partition *partition, ulna_error *error) {
    for (const ulna_cl_launch *launch = partition->first;
         partition->fault_code != 0 && launch != nullptr; launch = launch->next) {
        if (launch->fault != nullptr && launch->fault_code == partition->fault_code) {
            partition->fault_code = 0;
            ULNA_TRY(ulna_cl_clear_shared(partition->session, error));
            ulna_error_set(error, ULNA_INVALID_ARGUMENT, "%s", launch->fault);
            ulna_error_locate(error, launch->node);
            return ULNA_INVALID_ARGUMENT;
        }
    }
    return ULNA_OK;
}

ulna_status ulna_cl_check_fault(ulna_cl_partition *partition, ulna_error *error) {
    ULNA_TRY(read_fault(partition, true, error));
    return report_fault(partition, error);
}

static void *host_data(const ulna_cl_partition *partition, const ulna_frame *frame, size_t edge) {
    return edge < partition->input_count ? frame->inputs[edge].data
                                         : frame->outputs[edge - partition->input_count].data;
}

/* OpenCL leaves buffers undefined that overlap in the host's memory, as two inputs may. */
static bool can_wrap(const ulna_cl_partition *partition, const ulna_frame *frame, size_t index) {
    const uintptr_t start = (uintptr_t)host_data(partition, frame, index);
    const size_t size = partition->edges[index]->size;
    bool can = partition->device->has[ULNA_CL_SHARED_MEMORY] && size >= LEAST_WRAPPED_SIZE &&
               start % partition->device->buffer_alignment == 0;
    for (size_t earlier = 0; can && earlier < index; earlier++) {
        const uintptr_t other = (uintptr_t)host_data(partition, frame, earlier);
        const ulna_cl_tensor *edge = partition->edges[earlier];
        can = !edge->is_wrapped || other >= start + size || start >= other + edge->size;
    }
    return can;
}

/* Gives an edge the caller's device buffer or, where the device shares it, the host's memory. */
static ulna_status place_edge(const ulna_cl_partition *partition, const ulna_frame *frame,
                              size_t index) {
    const ulna_device *device = partition->device;
    ulna_cl_tensor *edge = partition->edges[index];
    const bool is_input = index < partition->input_count;
    const ulna_device_buffer *buffer = is_input
                                           ? frame->input_buffers[index]
                                           : frame->output_buffers[index - partition->input_count];
    if (buffer != nullptr && (buffer->device != device || buffer->map_count > 0)) {
        return ulna_fail(frame->error, ULNA_INVALID_ARGUMENT, "the device buffer for '%.200s' %s",
                         edge->value->tensor.name,
                         buffer->device != device ? "is not on the plan's device"
                                                  : "is mapped; unmap it first");
    }
    void *data = host_data(partition, frame, index);
    cl_mem memory = buffer == nullptr ? nullptr : buffer->memory;
    if (buffer == nullptr && can_wrap(partition, frame, index)) {
        const unsigned flags =
            CL_MEM_USE_HOST_PTR | (is_input ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE);
        memory = device->api->create_buffer(device->handle, flags, edge->size, data, nullptr);
        edge->is_wrapped = memory != nullptr;
    }
    /* A handle that was freed can come back as another buffer's, so lent memory always counts as
     * new. */
    edge->has_moved |= memory != nullptr || edge->lent != nullptr;
    edge->lent = memory;
    return ULNA_OK;
}

static ulna_status bind(ulna_cl_partition *partition, const ulna_frame *frame) {
    ULNA_TRY(ulna_cl_reserve_arena(partition->session, partition->arena_size, frame->error));
    bool has_any_moved = partition->generation != partition->session->generation;
    for (size_t index = 0; index < partition->edge_count; index++) {
        ULNA_TRY(place_edge(partition, frame, index));
        has_any_moved |= partition->edges[index]->has_moved;
    }
    for (ulna_cl_launch *launch = partition->first; has_any_moved && launch != nullptr;
         launch = launch->next) {
        bool has_moved = partition->generation != partition->session->generation;
        for (size_t index = 0; index < launch->use_count; index++) {
            has_moved |= launch->uses[index].tensor->has_moved;
        }
        if (has_moved) {
            ULNA_TRY(ulna_cl_set_arguments(partition, launch, frame->error));
        }
    }
    partition->generation = partition->session->generation;
    for (size_t index = 0; index < partition->edge_count; index++) {
        partition->edges[index]->has_moved = false;
    }
    return ULNA_OK;
}

/* Queues what brings an input to the device, or an output to the host. */
static ulna_status transfer(const ulna_cl_partition *partition, const ulna_frame *frame,
                            size_t index) {
    const ulna_cl_api *api = partition->device->api;
    const ulna_cl_session *session = partition->session;
    const ulna_cl_tensor *edge = partition->edges[index];
    const bool is_input = index < partition->input_count;
    void *data = host_data(partition, frame, index);
    int32_t code = CL_SUCCESS;
    if (edge->lent == nullptr) {
        code = is_input ? api->write(session->queue, session->arena, false, edge->offset,
                                     edge->size, data, 0, nullptr, nullptr)
                        : api->read(session->queue, session->arena, false, edge->offset, edge->size,
                                    data, 0, nullptr, nullptr);
    } else if (edge->is_wrapped && !is_input) {
        void *mapped = api->map(session->queue, edge->lent, false, CL_MAP_READ, 0, edge->size, 0,
                                nullptr, nullptr, &code);
        code = code == CL_SUCCESS
                   ? api->unmap(session->queue, edge->lent, mapped, 0, nullptr, nullptr)
                   : code;
    }
    return ulna_cl_check(
        code, is_input ? "copying an input to the device" : "copying an output from the device",
        frame->error);
}

static ulna_status enqueue_all(ulna_cl_partition *partition, const ulna_frame *frame) {
    ULNA_TRY(bind(partition, frame));
    for (size_t index = 0; index < partition->input_count; index++) {
        ULNA_TRY(transfer(partition, frame, index));
    }
    if (frame->watcher != nullptr) {
        ULNA_TRY(ulna_cl_run_watched(partition, frame));
    }
    for (const ulna_cl_launch *launch = partition->first;
         frame->watcher == nullptr && launch != nullptr; launch = launch->next) {
        ULNA_TRY(enqueue(partition, partition->session->queue, launch, nullptr, frame->error));
    }
    for (size_t index = partition->input_count; index < partition->edge_count; index++) {
        ULNA_TRY(transfer(partition, frame, index));
    }
    return partition->can_fault ? read_fault(partition, false, frame->error) : ULNA_OK;
}

ulna_status ulna_cl_run(const ulna_workload *workload, const ulna_frame *frame) {
    ulna_cl_partition *partition = (ulna_cl_partition *)workload->state;
    const ulna_status status = enqueue_all(partition, frame);
    /* Even after a failure, since what was queued may still use the caller's memory. */
    const int32_t code = partition->device->api->finish(partition->session->queue);
    for (size_t index = 0; index < partition->edge_count; index++) {
        ulna_cl_tensor *edge = partition->edges[index];
        if (edge->is_wrapped) {
            ulna_cl_release(partition->device, &edge->lent);
            edge->is_wrapped = false;
            edge->has_moved = true;
        }
    }
    if (status != ULNA_OK || code != CL_SUCCESS) {
        (void)ulna_cl_clear_shared(partition->session, nullptr);
        return status != ULNA_OK ? status : ulna_cl_check(code, "running the model", frame->error);
    }
    return report_fault(partition, frame->error);
}

void ulna_cl_release_partition(ulna_cl_partition *partition) {
    for (const ulna_cl_launch *launch = partition->first; launch != nullptr;
         launch = launch->next) {
        if (launch->kernel != nullptr) {
            (void)partition->device->api->release_kernel(launch->kernel);
        }
    }
    ulna_cl_release_constants(partition->device, partition->constants);
}
