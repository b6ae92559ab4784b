/* remove-identities: removes a node whose result is one of its inputs. Adding 0 counts, though it
 * would turn -0 into 0. */
#include <math.h>

#include "passes/permutation.h"

enum { SLICE_STEPS = 4, RESIZE_SCALES = 2 };

static bool is_filled_with(const ulna_value *value, double number) {
    if (!ulna_is_constant(value)) {
        return false;
    }
    for (size_t index = 0; index < ulna_shape_count(&value->tensor.shape); index++) {
        if (ulna_tensor_get(&value->tensor, index) != number) {
            return false;
        }
    }
    return true;
}

static bool is_absent_or_one(const ulna_node *node, size_t index) {
    return ulna_input(node, index) == nullptr || is_filled_with(node->inputs[index], 1);
}

static bool keeps_shape(const ulna_node *node) {
    const ulna_shape *shape = &ulna_input(node, 0)->shape;
    return ulna_shape_is_known(shape) && ulna_same_shape(shape, &ulna_output(node, 0)->shape);
}

static bool clamps_nothing(const ulna_unary_attributes *clamp, const ulna_tensor *x) {
    const ulna_type_traits *traits = ulna_traits(x->type);
    if (traits->is_float || traits->bits > 16 || ulna_has_many_scales(x)) {
        return clamp->alpha == -INFINITY && clamp->beta == INFINITY;
    }
    /* A bound that rounds to the end of the type's range holds nothing back. */
    const double slack = ulna_is_quantized(x) ? 0.25 : 0;
    const double lowest = (double)(traits->lowest - ulna_zero_point(x, 0)) + slack;
    const double highest = (double)(traits->highest - ulna_zero_point(x, 0)) - slack;
    return clamp->alpha <= lowest * ulna_scale(x, 0) && clamp->beta >= highest * ulna_scale(x, 0);
}

static bool is_idle_unary(const ulna_node *node) {
    const ulna_unary_attributes *unary = &node->attributes.unary;
    return (unary->function == ULNA_LINEAR && unary->alpha == 1 && unary->beta == 0) ||
           (unary->function == ULNA_CLAMP && clamps_nothing(unary, ulna_input(node, 0)));
}

/* Many nodes may read one constant. Nearly always its first element settles the matter. */
static bool is_worth_scanning(ulna_rewriter *rewriter, const ulna_tensor *constant, double number) {
    enum { MOST_SCANNED = 4096 };
    const size_t count = ulna_shape_count(&constant->shape);
    return count == 0 || (count <= MOST_SCANNED && ulna_tensor_get(constant, 0) == number &&
                          ulna_rewriter_afford(rewriter, (double)count));
}

/* Whether the operand on that side leaves the other as it is. */
static bool is_neutral(ulna_rewriter *rewriter, const ulna_node *node, size_t side) {
    const ulna_binary_function function = node->attributes.binary.function;
    const bool adds = function == ULNA_ADD || (function == ULNA_SUBTRACT && side == 1);
    const bool multiplies = function == ULNA_MULTIPLY ||
                            ((function == ULNA_DIVIDE || function == ULNA_POWER) && side == 1);
    return (adds || multiplies) &&
           ulna_is_constant_within(node->inputs[side], node->inputs[1 - side]) &&
           is_worth_scanning(rewriter, ulna_input(node, side), adds ? 0 : 1) &&
           is_filled_with(node->inputs[side], adds ? 0 : 1);
}

static bool is_idle_transpose(const ulna_node *node) {
    ulna_permutation permutation;
    if (ulna_match_transpose(node->outputs[0], &permutation) == nullptr) {
        return false;
    }
    const ulna_permutation identity = ulna_identity_permutation(permutation.rank);
    return ulna_same_permutation(&permutation, &identity);
}

static bool is_idle_resize(const ulna_node *node) {
    /* The unshifted alignment samples between places even at a scale of 1. */
    return keeps_shape(node) && is_absent_or_one(node, RESIZE_SCALES) &&
           node->attributes.resize.alignment != ULNA_ALIGN_CENTERS_UNSHIFTED;
}

static bool passes_first_input(ulna_rewriter *rewriter, const ulna_node *node) {
    switch (node->op) {
    case ULNA_OP_CONVERT:
    case ULNA_OP_REINTERPRET:
        return true;
    case ULNA_OP_UNARY:
        return is_idle_unary(node);
    case ULNA_OP_BINARY:
        return is_neutral(rewriter, node, 1);
    case ULNA_OP_RESHAPE:
    case ULNA_OP_SQUEEZE:
    case ULNA_OP_UNSQUEEZE:
    case ULNA_OP_BROADCAST:
    case ULNA_OP_TILE:
    case ULNA_OP_REDUCE:
        return keeps_shape(node);
    case ULNA_OP_CONCAT:
        return node->input_count == 1 || keeps_shape(node);
    case ULNA_OP_TRANSPOSE:
        return is_idle_transpose(node);
    case ULNA_OP_SLICE:
        return keeps_shape(node) && is_absent_or_one(node, SLICE_STEPS);
    case ULNA_OP_PAD:
        return is_filled_with(node->inputs[1], 0);
    case ULNA_OP_RESIZE:
        return is_idle_resize(node);
    default:
        return false;
    }
}

ulna_value *ulna_remove_identities(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_value *same = nullptr;
    if (passes_first_input(rewriter, node)) {
        same = node->inputs[0];
    } else if (node->op == ULNA_OP_BINARY && is_neutral(rewriter, node, 0)) {
        same = node->inputs[1];
    }
    return same != nullptr && ulna_same_encoding(&same->tensor, ulna_output(node, 0)) ? same
                                                                                      : nullptr;
}
