/* Makers of convolutions and matrix products, alone and in the patterns that are fused. */
#include <math.h>

#include "graph/elements.h"
#include "support/random/makers.h"
#include "support/trial.h"

typedef struct product {
    ulna_op op;
    ulna_attributes attributes;
    ulna_shape weights;
    int32_t channel_axis; /* of the weights */
    bool is_in_floats;    /* a quantised layer, spelled as ONNX does: between conversions */
} product;

static int64_t any_channels(generator *g) {
    return one_in(g->trial, 2) ? RANDOM_CHOICE(g->trial, 4, 8, 16, 16, 24, 32, 48)
                               : 1 + below(g, 20);
}

/* Mostly symmetric, and often with a scale for each channel. */
static ulna_value *quantized_weights(generator *g, const product *layer, ulna_type type,
                                     double span) {
    if (type != ULNA_INT4 && one_in(g->trial, 6)) {
        return parameter(g, type, span, layer->weights);
    }
    const ulna_type_traits *traits = ulna_traits(type);
    const size_t count = one_in(g->trial, 2) ? 1 : (size_t)layer->weights.dims[layer->channel_axis];
    float *scales = ulna_builder_array(g->b, count, sizeof *scales);
    int32_t *zero_points = ulna_builder_array(g->b, count, sizeof *zero_points);
    for (size_t index = 0; index < count; index++) {
        scales[index] = encoding_of_span(g, type, span).quantization.scales[0];
        zero_points[index] = (int32_t)(traits->lowest + traits->highest + 1) / 2;
    }
    const ulna_tensor encoding = {
        .type = type, .quantization = {count, scales, zero_points, layer->channel_axis}};
    return random_constant(g->trial, encoding, layer->weights);
}

static ulna_value *integer_bias(generator *g, const ulna_value *x, int64_t channels) {
    const int64_t most = g->is_extreme && one_in(g->trial, 4) ? INT32_MAX : 5000;
    ulna_value *bias = ulna_add_blank_constant(
        g->b, &(ulna_tensor){.type = x->tensor.type == ULNA_INT16 ? ULNA_INT64 : ULNA_INT32,
                             .shape = DIMS(channels)});
    for (size_t index = 0; index < (size_t)channels; index++) {
        ulna_set_integer(&bias->tensor, index, random_integer(g->trial, -most, most));
    }
    return bias;
}

static ulna_value *emit_product(generator *g, ulna_value *x, const product *layer) {
    const int64_t channels = layer->weights.dims[layer->channel_axis];
    const int64_t terms = (int64_t)ulna_shape_count(&layer->weights) / channels;
    const int64_t places = reckoned_count(g, x) / size_of(x, -1);
    if (places * channels * terms > g->most_multiply_adds || places * channels > g->most_elements) {
        return x;
    }
    const double span = 3.5 / sqrt((double)terms);
    const bool is_float = ulna_is_float(&x->tensor);
    const ulna_type narrow = x->tensor.type == ULNA_UINT8 ? ULNA_UINT8
                             : one_in(g->trial, 10)       ? ULNA_INT4
                                                          : ULNA_INT8;
    const bool is_dynamic_range = is_float32(x) && one_in(g->trial, 12);
    ulna_value *inputs[] = {x,
                            is_float && !is_dynamic_range
                                ? parameter(g, x->tensor.type, span, layer->weights)
                                : quantized_weights(g, layer, narrow, span),
                            nullptr};
    const ulna_tensor result = encoding_like(g, x);
    if (layer->is_in_floats) {
        inputs[0] = ulna_emit_cast(g->b, x, ULNA_FLOAT32);
        inputs[1] = ulna_emit_cast(g->b, inputs[1], ULNA_FLOAT32);
        return ulna_emit_convert(
            g->b, ulna_emit(g->b, layer->op, &layer->attributes, inputs, 2, nullptr), &result);
    }
    if (!one_in(g->trial, 4)) {
        inputs[2] = is_float ? parameter(g, x->tensor.type, 1, DIMS(channels))
                             : integer_bias(g, x, channels);
    }
    return ulna_emit(g->b, layer->op, &layer->attributes, inputs, ULNA_COUNT(inputs), &result);
}

/* It keeps the image's size. */
static product convolution(int64_t channels, int64_t size, int64_t depth) {
    return (product){ULNA_OP_CONVOLUTION,
                     {.convolution.window.padding = ULNA_PADDING_SAME},
                     DIMS(channels, size, size, depth)};
}

static product any_convolution(generator *g, const ulna_value *x) {
    const int64_t depth = size_of(x, 3);
    const int64_t groups = RANDOM_CHOICE(g->trial, 1, 1, 1, depth, depth % 2 == 0 ? 2 : 1);
    const int64_t each = groups == 1 ? any_channels(g) : RANDOM_CHOICE(g->trial, 1, 1, 2);
    product layer =
        convolution(groups * each, RANDOM_CHOICE(g->trial, 1, 1, 2, 3, 3, 5), depth / groups);
    if (one_in(g->trial, 5)) {
        layer.weights.dims[1] = 1 + below(g, 3);
    }
    ulna_window *window = &layer.attributes.convolution.window;
    window->padding = (ulna_padding)below(g, 3);
    for (int32_t axis = 0; axis < 2; axis++) {
        window->strides[axis] = (int32_t)RANDOM_CHOICE(g->trial, 1, 1, 1, 2, 3);
        window->dilations[axis] = one_in(g->trial, 6) ? 2 : 1;
        const int64_t reach = (layer.weights.dims[1 + axis] - 1) * window->dilations[axis];
        if (window->padding == ULNA_PADDING_EXPLICIT) {
            window->before[axis] = below(g, reach + 1);
            window->after[axis] =
                size_of(x, 1 + axis) > reach ? below(g, 2) : (int32_t)reach - window->before[axis];
        }
    }
    return layer;
}

ulna_value *add_convolution(generator *g, ulna_value *x) {
    const product layer = any_convolution(g, x);
    x = emit_product(g, x, &layer);
    return one_in(g->trial, 2) ? add_activation(g, x) : x;
}

ulna_value *add_transposed_convolution(generator *g, ulna_value *x) {
    const int64_t channels = 1 + below(g, size_of(x, 3));
    product layer = convolution(channels, 1 + below(g, 4), size_of(x, 3));
    layer.op = ULNA_OP_TRANSPOSED_CONVOLUTION;
    layer.attributes.convolution.window.strides[0] = 1 + below(g, 2);
    layer.attributes.convolution.window.strides[1] = 2;
    return may_grow(g, x, 4) ? emit_product(g, x, &layer) : x;
}

static ulna_value *convolve(generator *g, ulna_value *x, int64_t channels, int64_t size,
                            int64_t depth) {
    const product layer = convolution(channels, size, depth);
    return emit_product(g, x, &layer);
}

ulna_value *add_residual_block(generator *g, ulna_value *x) {
    const int64_t depth = size_of(x, 3);
    ulna_value *branch = one_in(g->trial, 2) ? x : add_activation(g, convolve(g, x, depth, 3, 1));
    branch = convolve(g, branch, depth, RANDOM_CHOICE(g->trial, 1, 3, 3), depth);
    if (one_in(g->trial, 8)) {
        offer_output(g, branch);
    }
    return add_activation(g, combine(g->b, ULNA_ADD, branch, x));
}

ulna_value *add_separable(generator *g, ulna_value *x) {
    const int64_t depth = size_of(x, 3);
    x = convolve(g, x, depth, RANDOM_CHOICE(g->trial, 3, 3, 5), 1);
    x = one_in(g->trial, 4) ? add_unary(g, x) : add_activation(g, x);
    return convolve(g, x, one_in(g->trial, 2) ? depth : any_channels(g), 1, depth);
}

static ulna_value *as_bytes(generator *g, ulna_value *x) {
    const ulna_tensor bytes =
        encoding_of_span(g, one_in(g->trial, 2) ? ULNA_INT8 : ULNA_UINT8, span_of(x));
    return ulna_emit_convert(g->b, x, &bytes);
}

/* 8-bit products of either sign, with element-wise nodes between them and a shortcut around. */
ulna_value *add_byte_block(generator *g, ulna_value *x) {
    static maker *const BETWEEN[] = {add_activation, add_activation,         add_unary,
                                     add_binary,     add_spelled_activation, as_bytes};
    const int64_t depth = size_of(x, 3);
    x = ulna_type_size(x->tensor.type) == 1 ? x : as_bytes(g, x);
    ulna_value *y = convolve(g, x, any_channels(g), 1, depth);
    y = BETWEEN[below(g, ULNA_COUNT(BETWEEN))](g, y);
    y = convolve(g, y, size_of(y, 3), RANDOM_CHOICE(g->trial, 3, 3, 5), 1);
    if (one_in(g->trial, 8)) {
        offer_output(g, y);
    }
    y = BETWEEN[below(g, ULNA_COUNT(BETWEEN))](g, y);
    y = convolve(g, y, depth, 1, size_of(y, 3));
    return size_of(y, 3) == depth
               ? combine(g->b, ULNA_ADD, ulna_emit_convert(g->b, y, &x->tensor), x)
               : y;
}

/* As TensorFlow spells it: space to batches, a convolution, and back. */
ulna_value *add_spelled_dilation(generator *g, ulna_value *x) {
    if (size_of(x, 1) % 2 != 0 || size_of(x, 2) % 2 != 0) {
        return x;
    }
    ulna_value *block = ulna_emit_list(g->b, 2, 2);
    x = ulna_emit(g->b, ULNA_OP_BATCH_SHUFFLE, nullptr, ULNA_VALUES(x, block), nullptr);
    x = convolve(g, x, any_channels(g), 3, size_of(x, 3));
    return ulna_emit(g->b, ULNA_OP_BATCH_SHUFFLE, &(ulna_attributes){.batch_shuffle = {true}},
                     ULNA_VALUES(x, block), nullptr);
}

static product matmul(generator *g, const ulna_value *x, int64_t columns) {
    const bool is_turned = one_in(g->trial, 2);
    const int64_t depth = size_of(x, -1);
    return (product){ULNA_OP_MATMUL,
                     {.matmul.transpose_b = is_turned},
                     is_turned ? DIMS(columns, depth) : DIMS(depth, columns),
                     !is_turned};
}

ulna_value *add_matmul(generator *g, ulna_value *x) {
    const product layer = matmul(g, x, any_channels(g));
    return size_of(x, -1) > 0 ? emit_product(g, x, &layer) : x;
}

ulna_value *add_quantized_in_floats(generator *g, ulna_value *x) {
    if (x->tensor.type != ULNA_INT8 && x->tensor.type != ULNA_UINT8) {
        x = as_bytes(g, x);
    }
    product layer = one_in(g->trial, 3) ? matmul(g, x, any_channels(g)) : any_convolution(g, x);
    layer.is_in_floats = true;
    return emit_product(g, x, &layer);
}

/* Over the last two axes, with x as its own keys, and perhaps a scale and a mask. */
ulna_value *add_attention(generator *g, ulna_value *x) {
    const int64_t depth = size_of(x, -1);
    const int64_t length = rank_of(x) < 2 ? 0 : size_of(x, -2);
    const int64_t scores =
        reckoned_count(g, x) / ulna_max(depth, 1) * (length < 0 ? g->side : length);
    if (depth <= 0 || length == 0 || scores > g->most_elements ||
        scores * depth > g->most_multiply_adds) {
        return x;
    }
    const product projection = matmul(g, x, depth);
    ulna_value *queries = emit_product(g, x, &projection);
    ulna_value *values = one_in(g->trial, 2) ? x : add_matmul(g, x);
    const ulna_tensor unit = encoding_of_span(g, x->tensor.type, 2);
    ulna_value *y = ulna_emit(g->b, ULNA_OP_MATMUL, &(ulna_attributes){.matmul.transpose_b = true},
                              ULNA_VALUES(queries, x), nullptr);
    if (!one_in(g->trial, 3)) {
        y = with_number(g->b, ULNA_MULTIPLY, y, 1 / sqrt((double)depth));
    }
    if (length > 0 && one_in(g->trial, 2)) {
        y = combine(g->b, ULNA_ADD, y, parameter(g, x->tensor.type, 8, DIMS(length, length)));
    }
    y = inexact_if(true, ulna_emit(g->b, ULNA_OP_SOFTMAX, &(ulna_attributes){.softmax = {-1, 1}},
                                   &y, 1, &unit));
    if (one_in(g->trial, 8)) {
        offer_output(g, y);
    }
    return ulna_emit(g->b, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(y, values), &values->tensor);
}
