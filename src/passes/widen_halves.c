/* widen-halves: float16 layers compute in float32, and hand their results on unrounded.
 *
 * Each layer is wrapped in conversions, and reads past those that its neighbours were given. The
 * model's own conversions stay, as do those at its edges. */
#include "passes/patterns.h"

static bool is_half(const ulna_value *value) {
    return value != nullptr && value->tensor.type == ULNA_FLOAT16;
}

/* The float32 result that this sweep rounded to make the value; else null. */
static ulna_value *unrounded(const ulna_rewriter *rewriter, const ulna_value *value) {
    const ulna_node *convert = ulna_made_by(value, ULNA_OP_CONVERT);
    return is_half(value) && convert != nullptr && convert->id >= rewriter->first_new_node
               ? convert->inputs[0]
               : nullptr;
}

static ulna_value *widened(ulna_rewriter *rewriter, ulna_value *value) {
    ulna_value *wide = unrounded(rewriter, value);
    if (wide != nullptr) {
        return wide;
    }
    return is_half(value) ? ulna_emit_cast(&rewriter->builder, value, ULNA_FLOAT32) : value;
}

static bool is_worth_widening(const ulna_rewriter *rewriter, const ulna_node *node) {
    switch (node->op) {
    case ULNA_OP_UNARY:
    case ULNA_OP_BINARY:
    case ULNA_OP_SELECT:
    case ULNA_OP_REDUCE:
    case ULNA_OP_SOFTMAX:
    case ULNA_OP_NORMALIZE:
    case ULNA_OP_CONVOLUTION:
    case ULNA_OP_TRANSPOSED_CONVOLUTION:
    case ULNA_OP_MATMUL:
    case ULNA_OP_POOL:
    case ULNA_OP_RESIZE:
        return is_half(node->inputs[node->op == ULNA_OP_SELECT ? 1 : 0]);
    /* Moving rounds nothing, so it is widened only between layers, and never for a table. */
    case ULNA_OP_RESHAPE:
    case ULNA_OP_SQUEEZE:
    case ULNA_OP_UNSQUEEZE:
    case ULNA_OP_TRANSPOSE:
    case ULNA_OP_SLICE:
    case ULNA_OP_CONCAT:
    case ULNA_OP_PAD:
    case ULNA_OP_DEPTH_SHUFFLE:
    case ULNA_OP_GATHER:
        return unrounded(rewriter, node->inputs[0]) != nullptr;
    default:
        return false;
    }
}

static bool reads_quantized(const ulna_node *node) {
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] != nullptr && ulna_is_quantized(ulna_input(node, index))) {
            return true;
        }
    }
    return false;
}

ulna_value *ulna_widen_halves(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_builder *builder = &rewriter->builder;
    if (node->op == ULNA_OP_SHAPE) {
        ulna_value *wide = unrounded(rewriter, node->inputs[0]);
        return wide == nullptr ? nullptr : ulna_emit_on(rewriter, node, wide);
    }
    if (!is_worth_widening(rewriter, node) || !is_half(node->outputs[0]) || reads_quantized(node)) {
        return nullptr;
    }
    ulna_value **inputs = ulna_builder_array(builder, node->input_count, sizeof(ulna_value *));
    if (inputs == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < node->input_count; index++) {
        inputs[index] = widened(rewriter, node->inputs[index]);
    }
    const ulna_tensor result = {.type = ULNA_FLOAT32};
    return ulna_emit_cast(
        builder,
        ulna_emit(builder, node->op, &node->attributes, inputs, node->input_count, &result),
        ULNA_FLOAT16);
}
