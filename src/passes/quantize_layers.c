/* quantize-layers: dequantise, compute in float32, quantise becomes computing on quantised values.
 *
 * Dequantisation moves down through data movement, and quantisation up, until they stand on either
 * side of one layer. A product takes its quantised inputs whether or not its result is quantised.
 */
#include <math.h>

#include "ops/products.h"
#include "passes/patterns.h"

enum { PAD_VALUE = 2 };

/* A bias's scale is a rounded product of two others. */
static const double SCALE_TOLERANCE = 1e-5;

/* The quantised value that this one is decoded from; else null. */
static ulna_value *quantized_source(const ulna_value *value) {
    const ulna_node *convert = ulna_made_by(value, ULNA_OP_CONVERT);
    return convert != nullptr && value->tensor.type == ULNA_FLOAT32 &&
                   ulna_is_quantized(ulna_input(convert, 0))
               ? convert->inputs[0]
               : nullptr;
}

static bool is_activation_encoding(const ulna_tensor *tensor) {
    const size_t size = ulna_type_size(tensor->type);
    return tensor->quantization.count == 1 && (size == 1 || tensor->type == ULNA_INT16) &&
           isnormal(ulna_scale(tensor, 0));
}

static ulna_value *quantized_activation(const ulna_value *value) {
    ulna_value *source = quantized_source(value);
    return source != nullptr && is_activation_encoding(&source->tensor) ? source : nullptr;
}

static ulna_tensor encoding_of(const ulna_tensor *tensor) {
    return (ulna_tensor){.type = tensor->type, .quantization = tensor->quantization};
}

static ulna_value *emit_moved(ulna_rewriter *rewriter, const ulna_node *movement, ulna_value *x) {
    ulna_remake remake = ulna_remake_of(movement);
    remake.inputs[0] = x;
    remake.result = encoding_of(&x->tensor);
    return ulna_emit_remake(rewriter, &remake);
}

static ulna_value *sink_dequantization(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_value *source = quantized_source(node->inputs[0]);
    if (source == nullptr || ulna_type_size(source->tensor.type) == 0 ||
        ulna_output(node, 0)->type != ULNA_FLOAT32 ||
        (node->op == ULNA_OP_PAD && ulna_input(node, PAD_VALUE) != nullptr)) {
        return nullptr;
    }
    /* Of these nodes only a transpose always has a place for scales that lie along an axis. */
    if (ulna_has_many_scales(&source->tensor) &&
        !(node->op == ULNA_OP_TRANSPOSE && ulna_is_constant(node->inputs[1]))) {
        return nullptr;
    }
    return ulna_emit_on(rewriter, node->inputs[0]->producer, emit_moved(rewriter, node, source));
}

static bool are_product_weights(const ulna_node *product, const ulna_tensor *weights) {
    int32_t channel_axis = 0;
    if (product->op == ULNA_OP_MATMUL) {
        channel_axis = weights->shape.rank - (product->attributes.matmul.transpose_b ? 2 : 1);
    }
    return ulna_type_size(weights->type) == 1 && weights->shape.rank >= 2 &&
           (!ulna_has_many_scales(weights) || weights->quantization.axis == channel_axis);
}

/* Whether the bias counts in units of the input's scale times the weights'. */
static bool is_product_bias(const ulna_tensor *bias, const ulna_tensor *x,
                            const ulna_tensor *weights) {
    const size_t count = ulna_max_size(bias->quantization.count, weights->quantization.count);
    bool fits = bias->type == ULNA_INT32 &&
                (!ulna_has_many_scales(bias) || bias->quantization.count == count) &&
                (!ulna_has_many_scales(weights) || weights->quantization.count == count);
    for (size_t channel = 0; fits && channel < count; channel++) {
        const double unit = (double)ulna_scale(x, 0) * ulna_scale(weights, channel);
        fits = ulna_zero_point(bias, channel) == 0 &&
               fabs(ulna_scale(bias, channel) - unit) <= SCALE_TOLERANCE * unit;
    }
    return fits;
}

static ulna_value *quantize_product(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_value *x = quantized_activation(node->inputs[ULNA_PRODUCT_INPUT]);
    ulna_value *weights = quantized_source(node->inputs[ULNA_PRODUCT_WEIGHTS]);
    if (x == nullptr || weights == nullptr || !are_product_weights(node, &weights->tensor) ||
        ulna_output(node, 0)->type != ULNA_FLOAT32) {
        return nullptr;
    }
    ulna_remake product = ulna_remake_of(node);
    product.inputs[ULNA_PRODUCT_INPUT] = x;
    product.inputs[ULNA_PRODUCT_WEIGHTS] = weights;
    ulna_value **bias = &product.inputs[ULNA_PRODUCT_BIAS];
    if (*bias != nullptr) {
        *bias = quantized_source(*bias);
        if (*bias == nullptr || !is_product_bias(&(*bias)->tensor, &x->tensor, &weights->tensor)) {
            return nullptr;
        }
    }
    return ulna_emit_remake(rewriter, &product);
}

static bool is_integer_product(const ulna_node *node) {
    return node != nullptr &&
           (node->op == ULNA_OP_CONVOLUTION || node->op == ULNA_OP_TRANSPOSED_CONVOLUTION ||
            node->op == ULNA_OP_MATMUL) &&
           ulna_is_quantized(ulna_input(node, 0)) &&
           ulna_product_kind_of(node) == ULNA_PRODUCT_INTEGER;
}

/* How many inputs hold data, for a layer that has quantised kernels; else 0. */
static size_t operand_count(const ulna_node *node) {
    switch (node->op) {
    case ULNA_OP_UNARY:
    case ULNA_OP_POOL:
    case ULNA_OP_SOFTMAX:
    case ULNA_OP_RESIZE:
        return 1;
    case ULNA_OP_REDUCE:
        return node->attributes.reduce.reduction == ULNA_REDUCE_PRODUCT ? 0 : 1;
    case ULNA_OP_BINARY: {
        const ulna_binary_function function = node->attributes.binary.function;
        const bool is_common = function == ULNA_ADD || function == ULNA_SUBTRACT ||
                               function == ULNA_MULTIPLY || function == ULNA_MINIMUM ||
                               function == ULNA_MAXIMUM;
        return is_common ? 2 : 0;
    }
    default:
        return 0;
    }
}

static bool has_quantized_operands(const ulna_node *layer, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (quantized_activation(layer->inputs[index]) == nullptr) {
            return false;
        }
    }
    return count > 0;
}

static bool can_give_quantized(const ulna_node *layer) {
    return layer != nullptr &&
           (is_integer_product(layer) || has_quantized_operands(layer, operand_count(layer)));
}

static ulna_value *emit_quantized(ulna_rewriter *rewriter, const ulna_node *layer,
                                  const ulna_tensor *encoding) {
    ulna_remake remake = ulna_remake_of(layer);
    for (size_t index = 0; index < operand_count(layer); index++) {
        remake.inputs[index] = quantized_source(layer->inputs[index]);
    }
    remake.result = *encoding;
    return ulna_emit_remake(rewriter, &remake);
}

static ulna_value *quantize_concat(ulna_rewriter *rewriter, const ulna_node *concat,
                                   const ulna_tensor *encoding) {
    ulna_builder *builder = &rewriter->builder;
    ulna_value **parts = ulna_builder_array(builder, concat->input_count, sizeof(ulna_value *));
    for (size_t index = 0; parts != nullptr && index < concat->input_count; index++) {
        parts[index] =
            ulna_emit_convert(builder, quantized_source(concat->inputs[index]), encoding);
    }
    return parts == nullptr ? nullptr
                            : ulna_emit_concat(builder, concat->attributes.concat.axis, parts,
                                               concat->input_count);
}

/* Rounding keeps the order of numbers, so it may be done before a clamp as well as after. */
static bool commutes_with_rounding(const ulna_node *node) {
    return node->op == ULNA_OP_TRANSPOSE || ulna_is_reshaping(node) ||
           node->op == ULNA_OP_DEPTH_SHUFFLE ||
           ulna_match_unary(node->outputs[0], ULNA_CLAMP) != nullptr;
}

/* Whether a layer that can quantise lies a few such nodes upstream, each with one reader. */
static bool leads_to_layer(const ulna_value *value) {
    enum { MOST_HOPS = 4 };
    for (size_t hop = 0; hop < MOST_HOPS && ulna_sole_reader(value) != nullptr; hop++) {
        if (can_give_quantized(value->producer)) {
            return true;
        }
        if (value->producer == nullptr || !commutes_with_rounding(value->producer)) {
            return false;
        }
        value = value->producer->inputs[0];
    }
    return false;
}

static ulna_value *hoist_quantization(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_value *real = node->inputs[0];
    const ulna_node *layer = real->producer;
    const ulna_tensor encoding = encoding_of(ulna_output(node, 0));
    if (layer == nullptr || real->tensor.type != ULNA_FLOAT32 ||
        ulna_sole_reader(real) == nullptr || !is_activation_encoding(&encoding)) {
        return nullptr;
    }
    if (layer->op == ULNA_OP_CONCAT && has_quantized_operands(layer, layer->input_count)) {
        return quantize_concat(rewriter, layer, &encoding);
    }
    if (can_give_quantized(layer)) {
        return emit_quantized(rewriter, layer, &encoding);
    }
    return leads_to_layer(real)
               ? emit_moved(rewriter, layer, ulna_emit_on(rewriter, node, layer->inputs[0]))
               : nullptr;
}

ulna_value *ulna_quantize_layers(ulna_rewriter *rewriter, const ulna_node *node) {
    switch (node->op) {
    case ULNA_OP_CONVERT:
        return hoist_quantization(rewriter, node);
    case ULNA_OP_CONVOLUTION:
    case ULNA_OP_TRANSPOSED_CONVOLUTION:
    case ULNA_OP_MATMUL:
        return quantize_product(rewriter, node);
    case ULNA_OP_RESHAPE:
    case ULNA_OP_SQUEEZE:
    case ULNA_OP_UNSQUEEZE:
    case ULNA_OP_TRANSPOSE:
    case ULNA_OP_SLICE:
    case ULNA_OP_PAD:
    case ULNA_OP_DEPTH_SHUFFLE:
    case ULNA_OP_GATHER:
        return sink_dequantization(rewriter, node);
    default:
        return nullptr;
    }
}
