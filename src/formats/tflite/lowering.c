/* What the lowerings of all TFLite operators share. */
#include "formats/tflite/lowering.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/elements.h"

static bool suits_row(const ulna_tflite_operator *op) {
    const ulna_tflite_row *row = op->row;
    for (size_t index = 0; index < row->required_inputs; index++) {
        if (ulna_tflite_input(op, index) == nullptr) {
            ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "its input %zu is missing", index);
        }
    }
    if (op->output_count < row->required_outputs) {
        ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "it has %zu outputs, and needs %zu",
                          op->output_count, row->required_outputs);
    }
    if ((op->reads_complex || op->writes_complex) && !(row->flags & ULNA_TFLITE_TAKES_COMPLEX)) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED, "it is not supported on complex numbers");
    }
    if (op->scope == nullptr && (row->flags & ULNA_TFLITE_NEEDS_SCOPE)) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED, "it needs the rest of its file");
    }
    return !ulna_builder_failed(op->builder);
}

static ulna_value *as_result(ulna_builder *builder, ulna_value *value, const ulna_tensor *result) {
    value = value->tensor.type == result->type ? ulna_tflite_reinterpret(builder, value, result)
                                               : ulna_emit_convert(builder, value, result);
    if (!ulna_builder_failed(builder) && value->tensor.name[0] == '\0' && result->name != nullptr) {
        const char *name = ulna_builder_text(builder, result->name, strlen(result->name));
        value->tensor.name = name == nullptr ? "" : name;
    }
    return value;
}

void ulna_tflite_lower(ulna_tflite_operator *op) {
    if (!suits_row(op)) {
        return;
    }
    ulna_value *first = op->row->lower(op);
    if (first != nullptr && op->output_count > 0) {
        op->outputs[0] = first;
    }
    for (size_t index = 0; index < op->output_count && !ulna_builder_failed(op->builder); index++) {
        op->outputs[index] = op->outputs[index] == nullptr
                                 ? ulna_builder_fail(op->builder, ULNA_INVALID_MODEL,
                                                     "it has no output %zu to give", index)
                                 : as_result(op->builder, op->outputs[index], &op->results[index]);
    }
}

void ulna_tflite_quantize(ulna_builder *builder, ulna_region *region,
                          ulna_tflite_quantization stored, ulna_tensor *description) {
    const size_t count = stored.scales.count;
    /* Converters leave scales on floats and bools, and a lone scale of 0 on plain integers. */
    if (ulna_is_float(description) || description->type == ULNA_BOOL ||
        (count <= 1 && ulna_flat_float_at(stored.scales, 0) == 0)) {
        return;
    }
    const bool has_many_zero_points = stored.zero_points.count > 1;
    if (has_many_zero_points && stored.zero_points.count != count) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                          "tensor '%.200s' has %zu scales but %zu zero points", description->name,
                          count, stored.zero_points.count);
    }
    float *scales = ulna_region_array(region, count, sizeof *scales);
    int32_t *zero_points = ulna_region_array(region, count, sizeof *zero_points);
    if (scales == nullptr || zero_points == nullptr) {
        ulna_builder_fail(builder, ULNA_OUT_OF_MEMORY, "out of memory");
        return;
    }
    for (size_t slice = 0; slice < count; slice++) {
        scales[slice] = (float)ulna_flat_float_at(stored.scales, slice);
        zero_points[slice] = (int32_t)ulna_clamp(
            ulna_flat_integer_at(stored.zero_points, has_many_zero_points ? slice : 0), INT32_MIN,
            INT32_MAX);
    }
    /* Old converters gave a depthwise bias the axis of its weights. */
    description->quantization = (ulna_quantization){count, scales, zero_points,
                                                    description->shape.rank == 1 ? 0 : stored.axis};
}

ulna_value *ulna_tflite_input(const ulna_tflite_operator *op, size_t index) {
    return index < op->input_count ? op->inputs[index] : nullptr;
}

int32_t ulna_tflite_rank(const ulna_tflite_operator *op, const ulna_value *value) {
    if (value->tensor.shape.rank == ULNA_UNKNOWN) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED, "the rank of '%.200s' depends on data",
                          value->tensor.name);
        return 0;
    }
    return value->tensor.shape.rank;
}

int32_t ulna_tflite_constant_input(const ulna_tflite_operator *op, size_t index) {
    const ulna_value *input = ulna_tflite_input(op, index);
    if (!ulna_is_constant(input) || ulna_shape_count(&input->tensor.shape) != 1) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED,
                          "its input %zu must be a constant of one element", index);
        return 0;
    }
    return (int32_t)ulna_clamp(ulna_get_integer(&input->tensor, 0), INT32_MIN, INT32_MAX);
}

static int32_t integer_option(const ulna_tflite_operator *op, size_t field, size_t width,
                              int32_t fallback) {
    const ulna_flat_vector scalar = op->options.read(op->options.source, field, width, false);
    return scalar.count == 0 ? fallback : (int32_t)ulna_flat_integer_at(scalar, 0);
}

int32_t ulna_tflite_byte(const ulna_tflite_operator *op, size_t field, int32_t fallback) {
    return integer_option(op, field, sizeof(int8_t), fallback);
}

int32_t ulna_tflite_integer(const ulna_tflite_operator *op, size_t field, int32_t fallback) {
    return integer_option(op, field, sizeof(int32_t), fallback);
}

float ulna_tflite_float(const ulna_tflite_operator *op, size_t field, float fallback) {
    const ulna_flat_vector scalar =
        op->options.read(op->options.source, field, sizeof(float), false);
    return scalar.count == 0 ? fallback : (float)ulna_flat_float_at(scalar, 0);
}

bool ulna_tflite_flag(const ulna_tflite_operator *op, size_t field) {
    return ulna_tflite_byte(op, field, 0) != 0;
}

ulna_flat_vector ulna_tflite_list(const ulna_tflite_operator *op, size_t field, size_t width) {
    return op->options.read(op->options.source, field, width, true);
}

ulna_value *ulna_tflite_integers(const ulna_tflite_operator *op, ulna_flat_vector list) {
    if (list.count > ULNA_MAX_RANK) {
        return ulna_builder_fail(op->builder, ULNA_UNSUPPORTED,
                                 "its options speak of %zu axes, and a tensor has at most %d",
                                 list.count, ULNA_MAX_RANK);
    }
    int64_t integers[ULNA_MAX_RANK] = {};
    for (size_t index = 0; index < list.count; index++) {
        integers[index] = ulna_flat_integer_at(list, index);
    }
    return ulna_emit_integers(op->builder, integers, list.count);
}

bool ulna_tflite_activation(const ulna_tflite_operator *op, size_t field,
                            ulna_unary_attributes *function) {
    enum { NONE, RELU, RELU_N1_TO_1, RELU6, TANH };
    static const ulna_unary_attributes FUNCTIONS[] = {
        [RELU] = {ULNA_CLAMP, 0, INFINITY},
        [RELU_N1_TO_1] = {ULNA_CLAMP, -1, 1},
        [RELU6] = {ULNA_CLAMP, 0, 6},
        [TANH] = {ULNA_TANH, 0, 0},
    };
    const int32_t code = ulna_tflite_byte(op, field, NONE);
    if (code < NONE || code > TANH) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED,
                          "fused activation %" PRId32 " is not supported", code);
        return false;
    }
    if (code != NONE) {
        *function = FUNCTIONS[code];
    }
    return code != NONE;
}

ulna_value *ulna_tflite_activate(const ulna_tflite_operator *op, size_t field, ulna_value *x) {
    ulna_unary_attributes function;
    return ulna_tflite_activation(op, field, &function)
               ? ulna_emit_unary(op->builder, function, x, op->results)
               : x;
}

ulna_tensor ulna_tflite_encoding(const ulna_tflite_operator *op) {
    return (ulna_tensor){.type = op->results->type, .quantization = op->results->quantization};
}

ulna_value *ulna_tflite_reinterpret(ulna_builder *builder, ulna_value *x, const ulna_tensor *like) {
    return ulna_same_encoding(&x->tensor, like)
               ? x
               : ulna_emit(builder, ULNA_OP_REINTERPRET, nullptr, &x, 1, like);
}

ulna_value *ulna_tflite_raw(ulna_builder *builder, ulna_value *x) {
    return ulna_tflite_reinterpret(builder, x, &(ulna_tensor){.type = x->tensor.type});
}

ulna_value *ulna_tflite_unscaled_input(const ulna_tflite_operator *op, size_t index) {
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    ulna_value *x = op->inputs[index];
    return x->tensor.type == encoding.type ? ulna_tflite_reinterpret(op->builder, x, &encoding) : x;
}

ulna_value *ulna_tflite_weights(ulna_builder *builder, ulna_value *weights, const ulna_tensor *x) {
    if (weights == nullptr || !ulna_is_float(x) || weights->tensor.type != ULNA_UINT8) {
        return weights;
    }
    ulna_tensor signed_weights = weights->tensor;
    signed_weights.type = ULNA_INT8;
    signed_weights.quantization.zero_points = nullptr;
    return ulna_is_constant(weights)
               ? ulna_add_borrowed_constant(builder, &signed_weights)
               : ulna_emit(builder, ULNA_OP_REINTERPRET, nullptr, &weights, 1, &signed_weights);
}

static int32_t step_option(const ulna_tflite_operator *op, size_t field, int32_t fallback) {
    const int32_t step = ulna_tflite_integer(op, field, fallback);
    if (step < 1) {
        ulna_builder_fail(op->builder, ULNA_INVALID_MODEL,
                          "strides and dilations start at 1, and one is %" PRId32, step);
    }
    return step;
}

ulna_window ulna_tflite_window(const ulna_tflite_operator *op, size_t padding, size_t axes,
                               const size_t *strides, const size_t *dilations) {
    enum { SAME, VALID };
    const int32_t code = ulna_tflite_byte(op, padding, SAME);
    if (code != SAME && code != VALID) {
        ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "%" PRId32 " is no kind of padding",
                          code);
    }
    ulna_window window = {.padding = code == SAME ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT};
    for (size_t axis = 0; axis < axes; axis++) {
        window.strides[axis] = step_option(op, strides[axis], 0);
        window.dilations[axis] = dilations == nullptr ? 1 : step_option(op, dilations[axis], 1);
    }
    return window;
}

ulna_value *ulna_tflite_vector(ulna_builder *builder, ulna_value *integers) {
    if (integers->tensor.shape.rank != 1) {
        integers = ulna_emit_reshape(builder, integers, ulna_emit_list(builder, -1));
    }
    return ulna_emit_cast(builder, integers, ULNA_INT64);
}

ulna_value *ulna_tflite_split_complex(ulna_builder *builder, ulna_value *complex) {
    return ulna_tflite_reinterpret(builder, ulna_emit_unsqueeze(builder, complex, -1),
                                   &(ulna_tensor){.type = ULNA_FLOAT32});
}

ulna_value *ulna_tflite_join_complex(ulna_builder *builder, ulna_value *pairs) {
    const ulna_tensor complex = {.type = ULNA_TFLITE_COMPLEX};
    return ulna_emit_squeeze(builder, ulna_tflite_reinterpret(builder, pairs, &complex), -1);
}
