/* Checks a run's inputs and buffers, saying what was expected, what came, and what to do. */
#include "runtime/checks.h"

#include "base/error.h"
#include "graph/tensor.h"

static bool is_aligned(const void *data, ulna_type type) {
    const size_t size = ulna_type_size(type);
    return size == 0 || ((uintptr_t)data & (size - 1)) == 0;
}

static ulna_status check_shape(const ulna_tensor *wanted, const ulna_shape *shape,
                               ulna_error *error) {
    if (shape->rank > ULNA_MAX_RANK || !ulna_shape_is_known(shape)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "input '%.200s' was given the shape %s; give a rank of 0 to %d and the "
                         "real size of each axis",
                         wanted->name, ulna_shape_format(shape).text, ULNA_MAX_RANK);
    }
    if (!ulna_shapes_compatible(&wanted->shape, shape)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "input '%.200s' must have shape %s, but has %s; reshape the data, or "
                         "make the plan with that input shape",
                         wanted->name, ulna_shape_format(&wanted->shape).text,
                         ulna_shape_format(shape).text);
    }
    return ULNA_OK;
}

static ulna_status check_data(const ulna_tensor *wanted, const ulna_tensor *given,
                              const ulna_device_buffer *buffer, ulna_error *error) {
    if (buffer != nullptr) {
        return ulna_device_buffer_size(buffer) >= ulna_tensor_size(given)
                   ? ULNA_OK
                   : ulna_fail(error, ULNA_INVALID_ARGUMENT,
                               "input '%.200s' needs %zu bytes, but its device buffer has %zu",
                               wanted->name, ulna_tensor_size(given),
                               ulna_device_buffer_size(buffer));
    }
    if (given->data == nullptr && ulna_shape_count(&given->shape) > 0) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "input '%.200s' has no data; point it at %zu bytes", wanted->name,
                         ulna_tensor_size(given));
    }
    if (!is_aligned(given->data, given->type)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "input '%.200s' is not aligned for %s; copy it to a multiple of %zu bytes",
                         wanted->name, ulna_type_name(given->type), ulna_type_size(given->type));
    }
    return ULNA_OK;
}

static ulna_status check_description(const ulna_tensor *wanted, const ulna_tensor *given,
                                     ulna_error *error) {
    if (given->type != wanted->type) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "input '%.200s' must be %s, but is %s; %s the data first", wanted->name,
                         ulna_type_name(wanted->type), ulna_type_name(given->type),
                         ulna_is_quantized(wanted) ? "quantise" : "convert");
    }
    return check_shape(wanted, &given->shape, error);
}

ulna_status ulna_check_input_descriptions(const ulna_signature *signature,
                                          const ulna_tensor *inputs, size_t count,
                                          ulna_error *error) {
    if (count != signature->input_count || (count > 0 && inputs == nullptr)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "signature '%.200s' takes %zu input%s, but was given %zu; give them all, "
                         "in its order",
                         signature->name, signature->input_count,
                         signature->input_count == 1 ? "" : "s", inputs == nullptr ? 0 : count);
    }
    for (size_t index = 0; index < count; index++) {
        ULNA_TRY(check_description(&signature->inputs[index], &inputs[index], error));
    }
    return ULNA_OK;
}

ulna_status ulna_check_inputs(const ulna_signature *signature, const ulna_tensor *inputs,
                              size_t count, ulna_device_buffer *const *buffers, ulna_error *error) {
    ULNA_TRY(ulna_check_input_descriptions(signature, inputs, count, error));
    for (size_t index = 0; index < count; index++) {
        ULNA_TRY(check_data(&signature->inputs[index], &inputs[index],
                            buffers == nullptr ? nullptr : buffers[index], error));
    }
    return ULNA_OK;
}

ulna_status ulna_check_output_buffer(const ulna_tensor *output, const ulna_buffer *buffer,
                                     ulna_error *error) {
    if (!is_aligned(buffer->data, output->type)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "the buffer for output '%.200s' is not aligned for %s; start it at a "
                         "multiple of %zu bytes",
                         output->name, ulna_type_name(output->type), ulna_type_size(output->type));
    }
    if (buffer->data != nullptr && buffer->size < ulna_tensor_size(output)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "output '%.200s' is %s%s and needs %zu bytes, but its buffer has %zu; "
                         "give a larger one, or none",
                         output->name, ulna_type_name(output->type),
                         ulna_shape_format(&output->shape).text, ulna_tensor_size(output),
                         buffer->size);
    }
    return ULNA_OK;
}
