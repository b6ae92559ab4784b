/* Quantised operators in their three spellings: QDQ, QLinear and integer products. */
#include "formats/onnx/quantization.h"
#include "formats/onnx/windows.h"

/* ---- Quantising and dequantising ---- */

/* From the input at `index` and the one after it. Without a zero point the type is `usual`. */
static ulna_onnx_parameters parameters_at(ulna_onnx_call *call, size_t index, ulna_type usual,
                                          int32_t axis) {
    ulna_value *scale = input(call, index);
    ulna_value *zero_point = input(call, index + 1);
    return (ulna_onnx_parameters){
        .scale = scale != nullptr ? scale : invalid(call, "input %zu is missing", index),
        .zero_point = zero_point,
        .type = zero_point == nullptr ? usual : type_of(zero_point),
        .axis = axis};
}

static ulna_onnx_parameters linear_parameters(ulna_onnx_call *call, ulna_type usual) {
    ulna_onnx_parameters parameters =
        parameters_at(call, 1, usual, ulna_onnx_integer(call, "axis", 1));
    parameters.block = ulna_onnx_integer(call, "block_size", 0);
    return parameters;
}

static ulna_value *lower_quantize_linear(ulna_onnx_call *call) {
    ulna_onnx_parameters parameters =
        linear_parameters(call, ulna_onnx_named_type(call, "output_dtype", ULNA_UINT8));
    parameters.precision = ulna_onnx_named_type(call, "precision", ULNA_FLOAT32);
    return ulna_onnx_quantize(call, input(call, 0), &parameters);
}

static ulna_value *lower_dequantize_linear(ulna_onnx_call *call) {
    ulna_onnx_parameters parameters = linear_parameters(call, ULNA_UINT8);
    parameters.type = type_of(input(call, 0));
    return ulna_onnx_dequantize(
        call, input(call, 0), &parameters,
        ulna_onnx_named_type(call, "output_dtype", type_of(parameters.scale)));
}

static ulna_value *lower_dynamic_quantize_linear(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *least =
        with_number(call, ULNA_MINIMUM, reduce(call, ULNA_REDUCE_MINIMUM, x, nullptr, false), 0);
    ulna_value *most =
        with_number(call, ULNA_MAXIMUM, reduce(call, ULNA_REDUCE_MAXIMUM, x, nullptr, false), 0);
    ulna_value *width = subtract(call, most, least);
    /* A tensor of zeros gets the scale 1. */
    width = where(call, with_number(call, ULNA_EQUAL, width, 0), number(call, UINT8_MAX, x), width);
    ulna_onnx_parameters parameters = {.scale = with_number(call, ULNA_DIVIDE, width, UINT8_MAX),
                                       .type = ULNA_UINT8};
    ulna_value *zero = divide(call, unary(call, ULNA_NEGATE, least), parameters.scale);
    parameters.zero_point = cast(call, unary(call, ULNA_ROUND, zero), ULNA_UINT8);
    set_output(call, 1, parameters.scale);
    set_output(call, 2, parameters.zero_point);
    return ulna_onnx_quantize(call, x, &parameters);
}

/* ---- QLinear operators: each operand is followed by its scale and zero point ---- */

enum { OPERAND_STEP = 3 };

/* The operands and result of one node: all quantised or, unless every parameter is known, all
 * float. */
typedef struct qlinear {
    ulna_value **operands;
    ulna_onnx_parameters output;
    ulna_tensor result;
} qlinear;

typedef struct qlinear_layout {
    size_t first_operand;
    size_t operand_count;
    size_t output_scale;
    int32_t axes[2]; /* of the first two operands' scales, where they have several */
} qlinear_layout;

static bool read_qlinear(ulna_onnx_call *call, qlinear_layout layout, qlinear *node) {
    node->operands = ulna_onnx_array(call->scope, layout.operand_count, sizeof(ulna_value *));
    bool is_quantized = input(call, layout.output_scale) != nullptr;
    for (size_t index = 0; index < layout.operand_count && !failed(call); index++) {
        const size_t place = layout.first_operand + index * OPERAND_STEP;
        ulna_value *x = input(call, place) != nullptr
                            ? input(call, place)
                            : invalid(call, "input %zu is missing", place);
        ulna_onnx_parameters parameters =
            parameters_at(call, place + 1, type_of(x), layout.axes[index > 0]);
        parameters.type = type_of(x);
        ulna_tensor encoding;
        const bool is_known =
            ulna_onnx_encoding(call, &parameters, index == 0 ? nullptr : x, &encoding);
        node->operands[index] = is_known ? ulna_onnx_encoded(call, x, &encoding)
                                         : ulna_onnx_dequantize(call, x, &parameters, ULNA_FLOAT32);
        is_quantized &= is_known;
    }
    if (failed(call)) {
        return false;
    }
    node->output = (ulna_onnx_parameters){};
    if (input(call, layout.output_scale) != nullptr) {
        node->output =
            parameters_at(call, layout.output_scale, type_of(input(call, layout.first_operand)), 1);
    }
    if (!is_quantized || !ulna_onnx_encoding(call, &node->output, nullptr, &node->result)) {
        node->result = (ulna_tensor){.type = ULNA_FLOAT32};
        for (size_t index = 0; index < layout.operand_count; index++) {
            node->operands[index] = cast(call, node->operands[index], ULNA_FLOAT32);
        }
    }
    return true;
}

static bool read_one_operand(ulna_onnx_call *call, qlinear *node) {
    return read_qlinear(call, (qlinear_layout){.operand_count = 1, .output_scale = OPERAND_STEP},
                        node);
}

static ulna_value *finish_qlinear(ulna_onnx_call *call, const qlinear *node, ulna_value *result) {
    if (ulna_is_quantized(&node->result)) {
        return ulna_onnx_plain(call, ulna_emit_convert(call->builder, result, &node->result));
    }
    return node->output.scale == nullptr ? result : ulna_onnx_quantize(call, result, &node->output);
}

/* A product's bias is in units of its two operands' scales. */
static ulna_value *product_bias(ulna_onnx_call *call, const qlinear *node, ulna_value *bias) {
    if (bias == nullptr || ulna_is_quantized(&node->result)) {
        return bias;
    }
    ulna_value *unit = multiply(call, input(call, 1), input(call, OPERAND_STEP + 1));
    return multiply(call, cast(call, bias, ULNA_FLOAT32), cast(call, unit, ULNA_FLOAT32));
}

static ulna_value *lower_qlinear_conv(ulna_onnx_call *call) {
    enum { OUTPUT_SCALE = 6, BIAS = 8 };
    qlinear node = {};
    if (!read_qlinear(call, (qlinear_layout){0, 2, OUTPUT_SCALE, {1, 0}}, &node)) {
        return nullptr;
    }
    ulna_value *bias = product_bias(call, &node, input(call, BIAS));
    return finish_qlinear(
        call, &node,
        ulna_onnx_convolve(call, node.operands[0], node.operands[1], bias, &node.result));
}

static ulna_value *lower_qlinear_matmul(ulna_onnx_call *call) {
    enum { OUTPUT_SCALE = 6 };
    qlinear node = {};
    if (!read_qlinear(call, (qlinear_layout){0, 2, OUTPUT_SCALE, {-2, -1}}, &node)) {
        return nullptr;
    }
    return finish_qlinear(
        call, &node,
        ulna_emit(call->builder, ULNA_OP_MATMUL, nullptr, node.operands, 2, &node.result));
}

static ulna_value *lower_qgemm(ulna_onnx_call *call) {
    enum { BIAS = 6, OUTPUT_SCALE };
    const ulna_attributes attributes = {
        .matmul = {ulna_onnx_flag(call, "transA", false), ulna_onnx_flag(call, "transB", false)}};
    qlinear node = {};
    if (!read_qlinear(call,
                      (qlinear_layout){0, 2, OUTPUT_SCALE, {0, !attributes.matmul.transpose_b}},
                      &node)) {
        return nullptr;
    }
    const float alpha = ulna_onnx_real(call, "alpha", 1);
    ulna_value *bias = product_bias(call, &node, input(call, BIAS));
    ulna_value *product =
        ulna_emit(call->builder, ULNA_OP_MATMUL, &attributes,
                  ULNA_VALUES(node.operands[0], node.operands[1],
                              bias == nullptr ? nullptr : as_vector(call, bias)),
                  alpha == 1 ? &node.result : &(ulna_tensor){.type = ULNA_FLOAT32});
    return finish_qlinear(call, &node, scaled(call, product, alpha));
}

static ulna_value *lower_qlinear_binary(ulna_onnx_call *call) {
    qlinear node = {};
    if (!read_qlinear(call, (qlinear_layout){.operand_count = 2, .output_scale = 6}, &node)) {
        return nullptr;
    }
    return finish_qlinear(call, &node,
                          ulna_emit_binary(call->builder, (ulna_binary_function)call->variant,
                                           node.operands[0], node.operands[1], &node.result));
}

static ulna_value *lower_qlinear_unary(ulna_onnx_call *call) {
    const ulna_unary_attributes function = {(ulna_unary_function)call->variant,
                                            ulna_onnx_real(call, "alpha", 0.01F)};
    qlinear node = {};
    if (!read_one_operand(call, &node)) {
        return nullptr;
    }
    return finish_qlinear(call, &node,
                          ulna_emit_unary(call->builder, function, node.operands[0], &node.result));
}

static ulna_value *lower_qlinear_softmax(ulna_onnx_call *call) {
    qlinear node = {};
    if (!read_one_operand(call, &node)) {
        return nullptr;
    }
    return finish_qlinear(call, &node,
                          ulna_onnx_softmax(call, cast(call, node.operands[0], ULNA_FLOAT32),
                                            ulna_onnx_long(call, "opset", 13), false));
}

static ulna_value *lower_qlinear_pool(ulna_onnx_call *call) {
    qlinear node = {};
    if (!read_one_operand(call, &node) || ulna_onnx_flag(call, "channels_last", false)) {
        return unsupported(call, "channels_last is not supported; load the model as it was before "
                                 "ONNX Runtime optimised it");
    }
    const bool is_global = call->variant;
    ulna_value *x = node.operands[0];
    return finish_qlinear(call, &node,
                          is_global
                              ? ulna_onnx_pool_globally(call, x, ULNA_REDUCE_MEAN, &node.result)
                              : ulna_onnx_pool(call, x, ULNA_POOL_AVERAGE, &node.result));
}

static ulna_value *lower_qlinear_concat(ulna_onnx_call *call) {
    const qlinear_layout layout = {.first_operand = 2,
                                   .operand_count = call->input_count / OPERAND_STEP};
    qlinear node = {};
    if (!read_qlinear(call, layout, &node)) {
        return nullptr;
    }
    return finish_qlinear(call, &node,
                          ulna_add_concat(call->builder, node.operands, layout.operand_count,
                                          ulna_onnx_integer(call, "axis", 1), &node.result));
}

static ulna_value *lower_qlinear_where(ulna_onnx_call *call) {
    qlinear node = {};
    if (!read_qlinear(call, (qlinear_layout){1, 2, 7}, &node)) {
        return nullptr;
    }
    ulna_value *if_true = ulna_emit_convert(call->builder, node.operands[0], &node.result);
    ulna_value *if_false = ulna_emit_convert(call->builder, node.operands[1], &node.result);
    return finish_qlinear(call, &node, where(call, input(call, 0), if_true, if_false));
}

/* ---- Integer products ----
 *
 * A zero point that comes with the run cannot be an encoding. So the 8-bit product is taken without
 * it, and corrected: (a - s)(b - t) = ab - t * sum(a) - s * sum(b - t).
 */

static const ulna_tensor EXACT_SUM = {.type = ULNA_INT32};

typedef struct factor {
    ulna_value *encoded;
    ulna_value *late_zero_point; /* int32; null where the encoding has it */
} factor;

static factor read_factor(ulna_onnx_call *call, size_t index, int32_t axis) {
    ulna_value *x = input(call, index);
    ulna_onnx_parameters parameters = {.scale =
                                           ulna_emit_scalar(call->builder, 1, &(ulna_tensor){}),
                                       .zero_point = input(call, index + 2),
                                       .type = type_of(x),
                                       .axis = axis};
    factor read = {};
    ulna_tensor encoding = {};
    if (!ulna_onnx_encoding(call, &parameters, index == 0 ? nullptr : x, &encoding) &&
        !failed(call)) {
        read.late_zero_point = cast(call, parameters.zero_point, ULNA_INT32);
        parameters.zero_point = nullptr;
        ulna_onnx_encoding(call, &parameters, nullptr, &encoding);
    }
    read.encoded = ulna_onnx_encoded(call, x, &encoding);
    return read;
}

static ulna_value *exact_sum(ulna_onnx_call *call, ulna_value *x, ulna_value *axes,
                             bool keep_axes) {
    return reduce(call, ULNA_REDUCE_SUM, cast(call, x, ULNA_INT32), axes, keep_axes);
}

/* The second factor in int32, less its zero point. */
static ulna_value *centered(ulna_onnx_call *call, factor second, int32_t axis) {
    ulna_value *wide = cast(call, second.encoded, ULNA_INT32);
    return second.late_zero_point == nullptr
               ? wide
               : subtract(call, wide, ulna_onnx_spread(call, second.late_zero_point, wide, axis));
}

static ulna_value *corrected(ulna_onnx_call *call, ulna_value *product, ulna_value *zero_point,
                             ulna_value *sums) {
    return subtract(call, product, multiply(call, zero_point, sums));
}

static ulna_value *lower_matmul_integer(ulna_onnx_call *call) {
    const factor a = read_factor(call, 0, -2);
    const factor b = read_factor(call, 1, -1);
    /* A vector loses its axis in the product, and so must the sums. */
    const bool are_matrices = rank_of(a.encoded) != 1 && rank_of(b.encoded) != 1;
    ulna_value *product = ulna_emit(call->builder, ULNA_OP_MATMUL, nullptr,
                                    ULNA_VALUES(a.encoded, b.encoded), &EXACT_SUM);
    if (b.late_zero_point != nullptr) {
        product = corrected(call, product, ulna_onnx_spread(call, b.late_zero_point, b.encoded, -1),
                            exact_sum(call, a.encoded, list(call, -1), are_matrices));
    }
    if (a.late_zero_point != nullptr) {
        ulna_value *depth_axis = list(call, rank_of(b.encoded) == 1 ? -1 : -2);
        product =
            corrected(call, product,
                      ulna_onnx_spread(call, a.late_zero_point, a.encoded, are_matrices ? -2 : -1),
                      exact_sum(call, centered(call, b, -1), depth_axis, are_matrices));
    }
    return product;
}

/* Padding stands for the zero point, so it is written out before the product is taken without. */
static ulna_value *pad_with_zero_point(ulna_onnx_call *call, ulna_onnx_window *window,
                                       ulna_value *encoded) {
    ulna_window *sliding = &window->sliding;
    bool is_padded = sliding->padding != ULNA_PADDING_EXPLICIT;
    for (int32_t axis = 0; axis < window->axis_count; axis++) {
        is_padded |= sliding->before[axis] != 0 || sliding->after[axis] != 0;
    }
    if (!is_padded) {
        return encoded;
    }
    ulna_value *x = input(call, 0);
    ulna_onnx_padding padding = ulna_onnx_window_pads(call, window, spatial_sizes(call, x));
    padding.axes = axes_from(call, x, 2);
    padding.value = input(call, 2);
    sliding->padding = ULNA_PADDING_EXPLICIT;
    for (int32_t axis = 0; axis < window->axis_count; axis++) {
        sliding->before[axis] = 0;
        sliding->after[axis] = 0;
    }
    return ulna_onnx_encoded(
        call, ulna_onnx_pad(call, x, padding),
        &(ulna_tensor){.type = type_of(x), .quantization = encoded->tensor.quantization});
}

static ulna_value *lower_conv_integer(ulna_onnx_call *call) {
    const factor x = read_factor(call, 0, 1);
    const factor weights = read_factor(call, 1, 0);
    ulna_onnx_window window = ulna_onnx_convolution_window(call, weights.encoded);
    ulna_value *inputs[] = {
        x.late_zero_point == nullptr ? x.encoded : pad_with_zero_point(call, &window, x.encoded),
        weights.encoded, nullptr};
    ulna_value *product = ulna_onnx_slide(call, &window, ULNA_OP_CONVOLUTION, inputs, &EXACT_SUM);
    if (weights.late_zero_point != nullptr) {
        ulna_value *one = ulna_emit_scalar(call->builder, 1, &weights.encoded->tensor);
        inputs[1] = broadcast(call, one, shape_of(call, weights.encoded));
        product =
            corrected(call, product, ulna_onnx_spread(call, weights.late_zero_point, product, 1),
                      ulna_onnx_slide(call, &window, ULNA_OP_CONVOLUTION, inputs, &EXACT_SUM));
    }
    if (x.late_zero_point != nullptr) {
        ulna_value *sums =
            exact_sum(call, centered(call, weights, 0), axes_from(call, weights.encoded, 1), false);
        product = corrected(call, product, as_scalar(call, x.late_zero_point),
                            ulna_onnx_along(call, sums, product, 1));
    }
    return product;
}

const ulna_onnx_operator ULNA_ONNX_QUANTIZED[] = {
    {"ConvInteger", lower_conv_integer, 2},
    {"DequantizeLinear", lower_dequantize_linear, 2},
    {"DynamicQuantizeLinear", lower_dynamic_quantize_linear, 1},
    {"MatMulInteger", lower_matmul_integer, 2},
    {"QLinearConv", lower_qlinear_conv, 8},
    {"QLinearMatMul", lower_qlinear_matmul, 8},
    {"QuantizeLinear", lower_quantize_linear, 2},
    {"com.microsoft.DequantizeLinear", lower_dequantize_linear, 2},
    {"com.microsoft.QGemm", lower_qgemm, 5},
    {"com.microsoft.QLinearAdd", lower_qlinear_binary, 2, ULNA_ADD},
    {"com.microsoft.QLinearAveragePool", lower_qlinear_pool, 2, false},
    {"com.microsoft.QLinearConcat", lower_qlinear_concat, 4},
    {"com.microsoft.QLinearGlobalAveragePool", lower_qlinear_pool, 2, true},
    {"com.microsoft.QLinearLeakyRelu", lower_qlinear_unary, 2, ULNA_LEAKY_RELU},
    {"com.microsoft.QLinearMul", lower_qlinear_binary, 2, ULNA_MULTIPLY},
    {"com.microsoft.QLinearSigmoid", lower_qlinear_unary, 2, ULNA_SIGMOID},
    {"com.microsoft.QLinearSoftmax", lower_qlinear_softmax, 2},
    {"com.microsoft.QLinearWhere", lower_qlinear_where, 3},
    {"com.microsoft.QuantizeLinear", lower_quantize_linear, 2},
    {},
};
