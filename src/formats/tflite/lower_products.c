/* Lowering TFLite's convolutions and matrix products. */
#include <ulna/layers.h>

#include "formats/tflite/lowering.h"

/* The options of every convolution begin with its padding. */
enum { PADDING };

/* Converters write an absent bias as an empty one too, and a present one in any rank. */
static ulna_value *bias_input(const ulna_tflite_operator *op, size_t index) {
    ulna_value *bias = ulna_tflite_input(op, index);
    if (bias == nullptr || (ulna_is_constant(bias) && ulna_tensor_size(&bias->tensor) == 0)) {
        return nullptr;
    }
    return bias->tensor.shape.rank == 1
               ? bias
               : ulna_emit_reshape(op->builder, bias, ulna_emit_list(op->builder, -1));
}

static ulna_value *convolve(const ulna_tflite_operator *op, ulna_value *x,
                            ulna_convolution_layer layer) {
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    layer.weights = ulna_tflite_weights(op->builder, layer.weights, &x->tensor);
    return ulna_add_convolution(op->builder, x, &layer, &encoding);
}

static ulna_value *lower_conv_2d(ulna_tflite_operator *op) {
    enum { STRIDE_W = 1, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H };
    const ulna_convolution_layer layer = {
        .weights = op->inputs[1],
        .bias = bias_input(op, 2),
        .window = ulna_tflite_window(op, PADDING, 2, (size_t[]){STRIDE_H, STRIDE_W},
                                     (size_t[]){DILATION_H, DILATION_W}),
    };
    return ulna_tflite_activate(op, ACTIVATION, convolve(op, op->inputs[0], layer));
}

/* The multiplier follows from the shapes; some converters leave its field at 0. */
static ulna_value *lower_depthwise(ulna_tflite_operator *op) {
    enum { STRIDE_W = 1, STRIDE_H, MULTIPLIER, ACTIVATION, DILATION_W, DILATION_H };
    const ulna_convolution_layer layer = {
        .weights = op->inputs[1],
        .bias = bias_input(op, 2),
        .weight_order = ULNA_WEIGHTS_DEPTHWISE,
        .window = ulna_tflite_window(op, PADDING, 2, (size_t[]){STRIDE_H, STRIDE_W},
                                     (size_t[]){DILATION_H, DILATION_W}),
    };
    return ulna_tflite_activate(op, ACTIVATION, convolve(op, op->inputs[0], layer));
}

enum { ACTIVATION_3D = 4 };

static ulna_window window_3d(const ulna_tflite_operator *op) {
    enum { STRIDE_D = 1, STRIDE_W, STRIDE_H, DILATION_D = 5, DILATION_W, DILATION_H };
    return ulna_tflite_window(op, PADDING, 3, (size_t[]){STRIDE_D, STRIDE_H, STRIDE_W},
                              (size_t[]){DILATION_D, DILATION_H, DILATION_W});
}

static ulna_value *lower_conv_3d(ulna_tflite_operator *op) {
    const ulna_convolution_layer layer = {.weights = op->inputs[1],
                                          .bias = bias_input(op, 2),
                                          .weight_order = ULNA_WEIGHTS_OUTPUTS_LAST,
                                          .window = window_3d(op)};
    return ulna_tflite_activate(op, ACTIVATION_3D, convolve(op, op->inputs[0], layer));
}

/* The inputs are the result's shape, the weights, x and the bias. */
static ulna_value *convolve_transposed(const ulna_tflite_operator *op, ulna_value *weights,
                                       ulna_window window) {
    return convolve(op, op->inputs[2],
                    (ulna_convolution_layer){.weights = weights,
                                             .bias = bias_input(op, 3),
                                             .window = window,
                                             .transposed = true,
                                             .output_shape = op->inputs[0]});
}

static ulna_value *lower_transpose_conv(ulna_tflite_operator *op) {
    enum { STRIDE_W = 1, STRIDE_H, ACTIVATION };
    const ulna_window window =
        ulna_tflite_window(op, PADDING, 2, (size_t[]){STRIDE_H, STRIDE_W}, nullptr);
    return ulna_tflite_activate(op, ACTIVATION, convolve_transposed(op, op->inputs[1], window));
}

/* The weights are [depth, height, width, outputs, inputs]. */
static ulna_value *lower_conv_3d_transpose(ulna_tflite_operator *op) {
    ulna_value *weights =
        ulna_emit_transpose(op->builder, op->inputs[1], ulna_emit_list(op->builder, 3, 0, 1, 2, 4));
    return ulna_tflite_activate(op, ACTIVATION_3D, convolve_transposed(op, weights, window_3d(op)));
}

/* MediaPipe's options are the bytes of a C struct. */
static ulna_value *lower_transpose_conv_with_bias(ulna_tflite_operator *op) {
    enum { STRIDE_W = 1, STRIDE_H };
    enum { SAME = 1, VALID };
    const ulna_flat_vector fields = {op->custom_options.data,
                                     op->custom_options.count / sizeof(int32_t), sizeof(int32_t)};
    const int64_t padding = ulna_flat_integer_at(fields, PADDING);
    const ulna_window window = {
        .strides = {(int32_t)ulna_flat_integer_at(fields, STRIDE_H),
                    (int32_t)ulna_flat_integer_at(fields, STRIDE_W)},
        .padding = padding == SAME ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT,
    };
    if ((padding != SAME && padding != VALID) || window.strides[0] < 1 || window.strides[1] < 1) {
        return ulna_builder_fail(op->builder, ULNA_INVALID_MODEL,
                                 "its options are not a kind of padding and two strides");
    }
    return convolve(op, op->inputs[0],
                    (ulna_convolution_layer){.weights = op->inputs[1],
                                             .bias = bias_input(op, 2),
                                             .window = window,
                                             .transposed = true});
}

/* Shuffled weights are typed uint8, but are int8 about a zero point of 0, in tiles. */
static ulna_value *unshuffle(ulna_builder *builder, ulna_value *stored) {
    enum { TILE_ROWS = 4, TILE_COLUMNS = 16 };
    const ulna_tensor *matrix = &stored->tensor;
    if (matrix->type != ULNA_UINT8 || matrix->quantization.count != 1 || matrix->shape.rank != 2 ||
        !ulna_shape_is_known(&matrix->shape)) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "shuffled weights must be a uint8 matrix with one scale");
    }
    const int64_t rows = matrix->shape.dims[0];
    const int64_t columns = matrix->shape.dims[1];
    ulna_value *tiles = ulna_emit_reshape(
        builder, ulna_tflite_weights(builder, stored, &(ulna_tensor){.type = ULNA_FLOAT32}),
        ulna_emit_list(builder, rows / TILE_ROWS, columns / TILE_COLUMNS, TILE_ROWS, TILE_COLUMNS));
    tiles = ulna_emit_transpose(builder, tiles, ulna_emit_list(builder, 0, 2, 1, 3));
    return ulna_emit_reshape(builder, tiles, ulna_emit_list(builder, rows, columns));
}

static ulna_value *lower_fully_connected(ulna_tflite_operator *op) {
    enum { ACTIVATION, IS_SHUFFLED, KEEP_RANK, QUANTIZATION_CONTRACT = 5 };
    enum { WORKSPACE = 1 };
    /* The schema forbids running such a layer by the usual rules. */
    if (ulna_tflite_list(op, QUANTIZATION_CONTRACT, 1).count > 0) {
        return ulna_builder_fail(op->builder, ULNA_UNSUPPORTED,
                                 "its quant_spec asks for a kind of quantisation that Ulna lacks");
    }
    const bool is_shuffled = ulna_tflite_flag(op, IS_SHUFFLED);
    ulna_value *x = op->inputs[0];
    if (is_shuffled && op->output_count > WORKSPACE) {
        op->outputs[WORKSPACE] = x; /* LiteRT's scratch memory, which nothing reads */
    }
    const ulna_fully_connected_layer layer = {
        .weights = is_shuffled ? unshuffle(op->builder, op->inputs[1])
                               : ulna_tflite_weights(op->builder, op->inputs[1], &x->tensor),
        .bias = bias_input(op, 2),
        .keep_rank = ulna_tflite_flag(op, KEEP_RANK),
    };
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    return ulna_tflite_activate(op, ACTIVATION,
                                ulna_add_fully_connected(op->builder, x, &layer, &encoding));
}

/* An int32 result is the sum of the stored integers' products, whatever quantisation any claims. */
static ulna_value *lower_batch_matmul(ulna_tflite_operator *op) {
    enum { TRANSPOSE_A, TRANSPOSE_B };
    const ulna_attributes attributes = {
        .matmul = {ulna_tflite_flag(op, TRANSPOSE_A), ulna_tflite_flag(op, TRANSPOSE_B)}};
    if (op->results->type != ULNA_INT32) {
        return ulna_emit(op->builder, ULNA_OP_MATMUL, &attributes, op->inputs, 2, op->results);
    }
    ulna_value *a = ulna_tflite_raw(op->builder, op->inputs[0]);
    ulna_value *b = ulna_tflite_raw(op->builder, op->inputs[1]);
    return ulna_emit(op->builder, ULNA_OP_MATMUL, &attributes, ULNA_VALUES(a, b),
                     &(ulna_tensor){.type = ULNA_INT32});
}

const ulna_tflite_row ULNA_TFLITE_PRODUCTS[] = {
    {"CONV_2D", lower_conv_2d, 2, 1, 0, 0},
    {"DEPTHWISE_CONV_2D", lower_depthwise, 2, 1, 0, 0},
    {"CONV_3D", lower_conv_3d, 2, 1, 0, 0},
    {"TRANSPOSE_CONV", lower_transpose_conv, 3, 1, 0, 0},
    {"CONV_3D_TRANSPOSE", lower_conv_3d_transpose, 3, 1, 0, 0},
    {"Convolution2DTransposeBias", lower_transpose_conv_with_bias, 2, 1, ULNA_TFLITE_CUSTOM, 0},
    {"FULLY_CONNECTED", lower_fully_connected, 2, 1, 0, 0},
    {"BATCH_MATMUL", lower_batch_matmul, 2, 1, 0, 0},
    {},
};
