/* fold-into-products: scaling or shifting each output channel of a float32 convolution or matrix
 * product by a constant, as batch normalisation does, becomes new weights and a new bias. */
#include <math.h>

#include "ops/products.h"
#include "passes/patterns.h"

/* What a node does to a product: a line that all channels share, or a function of a constant. */
typedef struct adjustment {
    ulna_line line;
    ulna_binary_function function;
    const ulna_tensor *constant;
    const ulna_node *view; /* that may lie between the product and a line */
} adjustment;

static ulna_line line_for(const adjustment *change, size_t channel) {
    if (change->constant == nullptr) {
        return change->line;
    }
    const double number = ulna_tensor_get(change->constant, channel);
    switch (change->function) {
    case ULNA_ADD:
        return (ulna_line){.scale = 1, .offset = number};
    case ULNA_SUBTRACT:
        return (ulna_line){.scale = 1, .offset = -number};
    case ULNA_MULTIPLY:
        return (ulna_line){.scale = number};
    default:
        return (ulna_line){.scale = 1 / number};
    }
}

static const ulna_node *product_behind(const ulna_value *value) {
    const ulna_node *node = value->producer;
    if (node == nullptr || ulna_sole_reader(value) == nullptr ||
        value->tensor.type != ULNA_FLOAT32) {
        return nullptr;
    }
    /* A matrix times a vector has no axis of channels. */
    const bool is_product = node->op == ULNA_OP_CONVOLUTION ||
                            node->op == ULNA_OP_TRANSPOSED_CONVOLUTION ||
                            node->op == ULNA_OP_MATMUL;
    return is_product && ulna_rank_of(node->inputs[ULNA_PRODUCT_WEIGHTS]) >= 2 ? node : nullptr;
}

static int32_t channel_axis(const ulna_node *product) {
    const int32_t rank = ulna_rank_of(product->inputs[ULNA_PRODUCT_WEIGHTS]);
    if (product->op != ULNA_OP_MATMUL) {
        return 0;
    }
    return product->attributes.matmul.transpose_b ? rank - 2 : rank - 1;
}

static int64_t channel_count(const ulna_node *product) {
    return ulna_input(product, ULNA_PRODUCT_WEIGHTS)->shape.dims[channel_axis(product)];
}

static bool is_channel_vector(const ulna_value *constant, const ulna_node *product) {
    const ulna_shape *shape = &constant->tensor.shape;
    const int32_t least_rank = (int32_t)ulna_max(ulna_rank_of(product->outputs[0]), 1);
    return ulna_is_constant(constant) && shape->rank >= 1 && shape->rank <= least_rank &&
           shape->dims[shape->rank - 1] == channel_count(product) &&
           ulna_shape_span(shape, 0, shape->rank - 1) == 1;
}

static const ulna_node *match_adjustment(const ulna_node *node, adjustment *change) {
    *change = (adjustment){};
    if (ulna_match_line(node->outputs[0], &change->line)) {
        const ulna_value *x = change->line.x;
        if (ulna_is_reshaping(x->producer) && ulna_sole_reader(x) != nullptr) {
            change->view = x->producer;
            x = change->view->inputs[0];
        }
        return product_behind(x);
    }
    const ulna_binary_function function = node->attributes.binary.function;
    const bool commutes = function == ULNA_ADD || function == ULNA_MULTIPLY;
    if (ulna_match_binary(node->outputs[0], function) == nullptr ||
        (!commutes && function != ULNA_SUBTRACT && function != ULNA_DIVIDE)) {
        return nullptr;
    }
    const size_t side = commutes && ulna_is_constant(node->inputs[0]) ? 0 : 1;
    const ulna_node *product = product_behind(node->inputs[1 - side]);
    *change = (adjustment){.function = function, .constant = ulna_input(node, side)};
    return product != nullptr && is_channel_vector(node->inputs[side], product) ? product : nullptr;
}

static bool is_float_constant(const ulna_value *value) {
    return ulna_is_constant(value) && value->tensor.type == ULNA_FLOAT32;
}

/* null if there is no room, or a weight would stop being finite. */
static ulna_value *scaled_weights(ulna_rewriter *rewriter, const ulna_node *product,
                                  const float *scales) {
    const ulna_tensor *weights = ulna_input(product, ULNA_PRODUCT_WEIGHTS);
    ulna_value *scaled = ulna_new_constant(rewriter, weights);
    if (scaled == nullptr) {
        return nullptr;
    }
    const int32_t axis = channel_axis(product);
    const size_t inner = ulna_shape_span(&weights->shape, axis + 1, weights->shape.rank);
    const float *from = weights->data;
    float *to = scaled->tensor.data;
    const size_t channels = (size_t)weights->shape.dims[axis];
    for (size_t outer = 0; outer < ulna_shape_span(&weights->shape, 0, axis); outer++) {
        for (size_t channel = 0; inner == 1 && channel < channels; channel++) {
            *to++ = *from++ * scales[channel];
        }
        for (size_t channel = 0; inner > 1 && channel < channels; channel++) {
            const float scale = scales[channel];
            for (size_t index = 0; index < inner; index++) {
                *to++ = *from++ * scale;
            }
        }
    }
    ulna_spare_constant(rewriter, weights);
    int overflows = 0;
    for (const float *weight = scaled->tensor.data; weight < to; weight++) {
        overflows |= !isfinite(*weight);
    }
    return overflows ? nullptr : scaled;
}

static ulna_value *adjust(ulna_rewriter *rewriter, const ulna_node *product,
                          const adjustment *change) {
    const ulna_tensor vector = {.type = ULNA_FLOAT32, .shape = {1, {channel_count(product)}}};
    ulna_value *scales = ulna_new_constant(rewriter, &vector);
    ulna_value *bias = ulna_new_constant(rewriter, &vector);
    if (scales == nullptr || bias == nullptr) {
        return nullptr;
    }
    const ulna_tensor *old_bias = ulna_input(product, ULNA_PRODUCT_BIAS);
    bool is_scaled = false;
    for (size_t channel = 0; channel < ulna_shape_count(&vector.shape); channel++) {
        const ulna_line line = line_for(change, channel);
        const double old = old_bias == nullptr ? 0 : ulna_tensor_get(old_bias, channel);
        ulna_tensor_set(&scales->tensor, channel, line.scale);
        ulna_tensor_set(&bias->tensor, channel, old * line.scale + line.offset);
        is_scaled |= line.scale != 1;
    }
    ulna_remake layer = ulna_remake_of(product);
    ulna_value **weights = &layer.inputs[ULNA_PRODUCT_WEIGHTS];
    if (is_scaled) {
        *weights = is_float_constant(*weights)
                       ? scaled_weights(rewriter, product, scales->tensor.data)
                       : nullptr;
    }
    layer.inputs[ULNA_PRODUCT_BIAS] = bias;
    layer.input_count = ulna_max_size(layer.input_count, ULNA_PRODUCT_BIAS + 1);
    return *weights == nullptr ? nullptr : ulna_emit_remake(rewriter, &layer);
}

ulna_value *ulna_fold_into_products(ulna_rewriter *rewriter, const ulna_node *node) {
    adjustment change;
    const ulna_node *product = match_adjustment(node, &change);
    if (product == nullptr || channel_count(product) < 1 ||
        ulna_input(product, ULNA_PRODUCT_INPUT)->type != ULNA_FLOAT32) {
        return nullptr;
    }
    const ulna_tensor *bias = ulna_input(product, ULNA_PRODUCT_BIAS);
    const bool has_plain_bias =
        bias == nullptr || (is_float_constant(product->inputs[ULNA_PRODUCT_BIAS]) &&
                            ulna_shape_count(&bias->shape) == (size_t)channel_count(product));
    ulna_value *adjusted = has_plain_bias ? adjust(rewriter, product, &change) : nullptr;
    return adjusted == nullptr || change.view == nullptr
               ? adjusted
               : ulna_emit_on(rewriter, change.view, adjusted);
}
