/* Running a partition for a layer callback, which sees each layer's tensors on the host. */
#include <string.h>

#include "backends/opencl/partition.h"
#include "ops/elementwise.h"

enum { MOST_SHOWN = 64 };

typedef struct shown {
    size_t count;
    const ulna_cl_tensor *sources[MOST_SHOWN];
    ulna_tensor tensors[MOST_SHOWN];
} shown;

static void show(shown *list, const ulna_cl_tensor *tensor) {
    for (size_t index = 0; index < list->count; index++) {
        if (list->sources[index] == tensor) {
            return;
        }
    }
    if (tensor->value != nullptr && list->count < MOST_SHOWN) {
        list->sources[list->count] = tensor;
        list->tensors[list->count++] = tensor->value->tensor;
    }
}

/* Copies a tensor to or from the host, where it has its value's own type. */
static ulna_status copy(const ulna_cl_partition *partition, const ulna_cl_tensor *tensor,
                        ulna_tensor *host, bool is_upload, ulna_region *region, ulna_error *error) {
    const ulna_cl_api *api = partition->device->api;
    cl_command_queue queue = partition->session->queue;
    host->data = is_upload ? host->data : ulna_region_bytes(region, ulna_tensor_size(host));
    ulna_tensor stored = *host;
    stored.type = tensor->type;
    const bool is_converted = stored.type != host->type;
    stored.data = is_converted ? ulna_region_bytes(region, tensor->size) : host->data;
    if (stored.data == nullptr || host->data == nullptr) {
        return ulna_fail_memory(error);
    }
    const size_t count = ulna_shape_count(&host->shape);
    const ulna_cl_location at = ulna_cl_locate(partition, tensor);
    if (is_upload && is_converted) {
        ulna_convert_elements((ulna_element){host, 0}, (ulna_element){&stored, 0}, count);
    }
    const int32_t code = is_upload ? api->write(queue, at.memory, true, at.offset, tensor->size,
                                                stored.data, 0, nullptr, nullptr)
                                   : api->read(queue, at.memory, true, at.offset, tensor->size,
                                               stored.data, 0, nullptr, nullptr);
    ULNA_TRY(ulna_cl_check(code == CL_SUCCESS ? api->finish(queue) : code,
                           "copying a layer's tensor", error));
    if (!is_upload && is_converted) {
        ulna_convert_elements((ulna_element){&stored, 0}, (ulna_element){host, 0}, count);
    }
    return ULNA_OK;
}

static ulna_status copy_all(const ulna_cl_partition *partition, shown *list, bool is_upload,
                            ulna_region *region, ulna_error *error) {
    for (size_t index = 0; index < list->count; index++) {
        ULNA_TRY(
            copy(partition, list->sources[index], &list->tensors[index], is_upload, region, error));
    }
    return ULNA_OK;
}

/* Runs the launches of one node, and moves `next` past them. */
static ulna_status run_layer(ulna_cl_partition *partition, const ulna_frame *frame,
                             const ulna_cl_launch **next, ulna_region *region) {
    shown *inputs = ulna_region_array(region, 2, sizeof *inputs);
    if (inputs == nullptr) {
        return ulna_fail_memory(frame->error);
    }
    shown *outputs = inputs + 1;
    const ulna_node *node = (*next)->node;
    ulna_layer layer = {.backend = ulna_opencl_backend.name};
    const ulna_cl_launch *end = *next;
    for (; end != nullptr && end->node == node; end = end->next) {
        for (const ulna_cl_use *use = end->uses; use < end->uses + end->use_count; use++) {
            show(use->is_written ? outputs : inputs, use->tensor);
        }
    }
    ULNA_TRY(copy_all(partition, inputs, false, region, frame->error));
    for (; *next != end; *next = (*next)->next) {
        uint64_t nanoseconds = 0;
        ULNA_TRY(ulna_cl_time_launch(partition, *next, &nanoseconds, frame->error));
        ULNA_TRY((*next)->fault == nullptr ? ULNA_OK
                                           : ulna_cl_check_fault(partition, frame->error));
        layer.nanoseconds += nanoseconds;
        layer.multiply_adds += (*next)->fused_multiply_adds;
        layer.kernel = (*next)->name;
    }
    ULNA_TRY(copy_all(partition, outputs, false, region, frame->error));
    layer.input_count = inputs->count;
    layer.inputs = inputs->tensors;
    layer.output_count = outputs->count;
    layer.outputs = outputs->tensors;
    ULNA_TRY(frame->watcher->show(frame->watcher, node, &layer));
    return copy_all(partition, outputs, true, region, frame->error);
}

ulna_status ulna_cl_run_watched(ulna_cl_partition *partition, const ulna_frame *frame) {
    ulna_status status = ulna_cl_check(partition->device->api->finish(partition->session->queue),
                                       "copying the inputs to the device", frame->error);
    for (const ulna_cl_launch *next = partition->first; status == ULNA_OK && next != nullptr;) {
        ulna_region region = {.allocator = &frame->context->allocator};
        status = run_layer(partition, frame, &next, &region);
        ulna_region_clear(&region);
    }
    return status;
}
