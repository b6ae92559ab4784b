/* The kernel that an interpreter runs in place of a partition. It works in the interpreter's own
 * tensors, and leaves variables there too, so that resetting them works. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "armnn/layer_data.h"
#include "base/clock.h"
#include "partition.h"

lite_status ulna_delegate_conclude(lite_context *context, ulna_status status,
                                   const ulna_error *error) {
    if (status != ULNA_OK) {
        context->report(context, "Ulna delegate: %s", error->message);
    }
    return status == ULNA_OK ? LITE_OK : LITE_ERROR;
}

static void *create(lite_context *context, const char *parameters, size_t size) {
    (void)context;
    (void)size;
    const lite_subset *subset = (const void *)parameters;
    return ulna_delegate_partition_create(subset->delegate->state, subset);
}

static void destroy(lite_context *context, void *state) {
    (void)context;
    partition *self = state;
    if (self == nullptr) {
        return;
    }
    if (self->profile != nullptr) {
        ulna_armnn_profile_print(
            self->profile, (armnn_profile_detail)self->owner->settings.profile_detail, stdout);
    }
    ulna_delegate_partition_free(self);
}

/* ---- Shapes ---- */

static bool has_shape(const lite_tensor *tensor, const ulna_shape *shape) {
    const ulna_shape present = ulna_delegate_shape(tensor);
    return present.rank == shape->rank && ulna_same_shape(&present, shape);
}

static ulna_status resize(lite_context *context, lite_tensor *tensor, const ulna_shape *shape,
                          ulna_error *error) {
    lite_integers *dims = malloc(sizeof *dims + (size_t)shape->rank * sizeof *dims->items);
    if (dims == nullptr) {
        return ulna_fail_memory(error);
    }
    dims->count = shape->rank;
    bool fits = true;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        fits &= shape->dims[axis] <= INT32_MAX;
        dims->items[axis] = (int)shape->dims[axis];
    }
    if (!fits) {
        free(dims);
    }
    return fits && context->resize(context, tensor, dims) == LITE_OK
               ? ULNA_OK
               : ulna_fail(error, ULNA_OUT_OF_MEMORY, "the interpreter cannot hold an output of %s",
                           ulna_shape_format(shape).text);
}

static ulna_status size_outputs(partition *self, lite_context *context, ulna_error *error) {
    if (self == nullptr) {
        return ulna_fail_memory(error);
    }
    ULNA_TRY(ulna_delegate_partition_fit(self, context, error));
    for (size_t place = 0; place < self->result_count; place++) {
        lite_tensor *output = &context->tensors[self->results[place]];
        const ulna_shape *shape = &self->current.output_shapes[place];
        if (ulna_shape_is_known(shape)) {
            ULNA_TRY(resize(context, output, shape, error));
        } else if (output->storage != LITE_DYNAMIC) {
            output->storage = LITE_DYNAMIC;
            output->data = nullptr;
        }
    }
    return ULNA_OK;
}

static lite_status prepare(lite_context *context, lite_node *node) {
    ulna_error error;
    return ulna_delegate_conclude(context, size_outputs(node->state, context, &error), &error);
}

/* ---- Runs ---- */

static bool is_prepared(const compiled *current, const lite_context *context) {
    for (size_t place = 0; place < current->input_count; place++) {
        if (!has_shape(&context->tensors[current->inputs[place]], &current->feed[place].shape)) {
            return false;
        }
    }
    return current->session != nullptr;
}

static void bind_tensors(const partition *self, const lite_context *context) {
    const compiled *current = &self->current;
    for (size_t place = 0; place < current->input_count; place++) {
        current->feed[place].data = context->tensors[current->inputs[place]].data;
    }
    for (size_t place = 0; place < self->result_count; place++) {
        const lite_tensor *output = &context->tensors[self->results[place]];
        current->targets[place] = has_shape(output, &current->output_shapes[place])
                                      ? (ulna_buffer){output->data, output->size}
                                      : (ulna_buffer){};
    }
}

/* Variables, and outputs whose shapes only the run has settled. */
static ulna_status copy_out(const compiled *current, lite_context *context, ulna_error *error) {
    for (size_t place = 0; place < current->output_count; place++) {
        if (current->targets[place].data != nullptr) {
            continue;
        }
        const ulna_tensor *made = ulna_session_output(current->session, place);
        const size_t size = ulna_tensor_size(made);
        lite_tensor *output = &context->tensors[current->outputs[place]];
        if (output->storage == LITE_DYNAMIC) {
            ULNA_TRY(resize(context, output, &made->shape, error));
        }
        if (size != output->size || (size > 0 && output->data == nullptr)) {
            return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                             "tensor '%.200s' has no room for its result of %s; allocate tensors",
                             made->name, ulna_shape_format(&made->shape).text);
        }
        if (size > 0) {
            memcpy(output->data, made->data, size);
        }
    }
    return ULNA_OK;
}

typedef struct watch {
    const partition *watched;
    size_t step;
} watch;

static bool on_layer(void *user, const ulna_layer *layer) {
    watch *self = user;
    for (size_t slot = 0;
         self->watched->owner->settings.prints_layers && slot < layer->output_count; slot++) {
        ulna_armnn_print_layer_data(layer, slot, self->step, stdout);
    }
    self->step++;
    return ulna_armnn_profile_add_layer(self->watched->profile, layer);
}

static ulna_status run(partition *self, lite_context *context, ulna_error *error) {
    const compiled *current = &self->current;
    if (!is_prepared(current, context)) {
        ULNA_TRY(ulna_delegate_partition_fit(self, context, error));
    }
    bind_tensors(self, context);
    const bool is_watched = self->profile != nullptr || self->owner->settings.prints_layers;
    const ulna_run_options options = {.size = sizeof options,
                                      .output_buffers = current->targets,
                                      .on_layer = is_watched ? on_layer : nullptr,
                                      .user = &(watch){self}};
    const uint64_t start = is_watched ? ulna_nanoseconds() : 0;
    ULNA_TRY(
        ulna_session_run(current->session, current->feed, current->input_count, &options, error));
    if (is_watched) {
        ulna_armnn_profile_add(self->profile, ARMNN_PHASE_INFERENCE, ulna_nanoseconds() - start);
    }
    return copy_out(current, context, error);
}

static lite_status invoke(lite_context *context, lite_node *node) {
    ulna_error error;
    return ulna_delegate_conclude(context, run(node->state, context, &error), &error);
}

const lite_kernel ulna_delegate_kernel = {.create = create,
                                          .destroy = destroy,
                                          .prepare = prepare,
                                          .invoke = invoke,
                                          .code = LITE_DELEGATE_CODE,
                                          .custom_name = "UlnaDelegate",
                                          .version = 1};
