/* find-normalizations: recognises instance, layer and RMS normalisation, spelled as one of
 *
 *   (x - mean) / deviation        x / root mean square        x * m + (bias - mean * m)
 *
 * where a quotient may be a product with an inverse root, and m is scale / deviation. */
#include "passes/patterns.h"

/* A mean over neighbouring axes, which keeps them. */
typedef struct mean {
    ulna_value *of;
    uint32_t axes;
} mean;

/* The mean of some squares, plus epsilon. */
typedef struct spread {
    ulna_value *x;
    uint32_t axes;
    bool is_centered;
    double epsilon;
} spread;

/* Whether the shape is the other with those axes cut to size 1. */
static bool is_collapsed(const ulna_shape *shape, ulna_shape whole, uint32_t axes) {
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        whole.dims[axis] = (axes >> axis & 1) != 0 ? 1 : whole.dims[axis];
    }
    return ulna_shape_is_known(shape) && ulna_same_shape(shape, &whole);
}

/* Converters sometimes drop the axes, and put them back with a reshape. */
static bool match_mean(const ulna_value *value, mean *found) {
    const bool is_reshaped = ulna_is_reshaping(value->producer);
    const ulna_node *reduce =
        ulna_made_by(is_reshaped ? value->producer->inputs[0] : value, ULNA_OP_REDUCE);
    if (reduce == nullptr || reduce->attributes.reduce.reduction != ULNA_REDUCE_MEAN ||
        ulna_input(reduce, 0)->type != value->tensor.type ||
        !ulna_match_axes(reduce, &found->axes)) {
        return false;
    }
    found->of = reduce->inputs[0];
    return (!is_reshaped && reduce->attributes.reduce.keep_axes) ||
           is_collapsed(&value->tensor.shape, found->of->tensor.shape, found->axes);
}

static bool is_mean_of(const ulna_value *value, const ulna_value *x, uint32_t axes) {
    mean found;
    return match_mean(value, &found) && found.of == x && found.axes == axes;
}

/* The x of a node that reads x and its mean, in that order. */
static ulna_value *centered_by(const ulna_node *node, uint32_t axes) {
    return node != nullptr && is_mean_of(node->inputs[1], node->inputs[0], axes) ? node->inputs[0]
                                                                                 : nullptr;
}

static ulna_value *base_of_power(const ulna_value *value, double wanted) {
    const ulna_node *power = ulna_match_binary(value, ULNA_POWER);
    double exponent = 0;
    return power != nullptr && ulna_match_scalar(power, 1, &exponent) && exponent == wanted
               ? power->inputs[0]
               : nullptr;
}

static ulna_value *operand_of(const ulna_value *value, ulna_unary_function function) {
    const ulna_node *node = ulna_match_unary(value, function);
    return node == nullptr ? nullptr : node->inputs[0];
}

static ulna_value *either(ulna_value *first, ulna_value *second) {
    return first != nullptr ? first : second;
}

static ulna_value *base_of_square(const ulna_value *value) {
    const ulna_node *product = ulna_match_binary(value, ULNA_MULTIPLY);
    if (product != nullptr && product->inputs[0] == product->inputs[1]) {
        return product->inputs[0];
    }
    return either(operand_of(value, ULNA_SQUARE), base_of_power(value, 2));
}

static ulna_value *under_root(const ulna_value *value) {
    return either(operand_of(value, ULNA_SQRT), base_of_power(value, 0.5));
}

static ulna_value *under_inverse_root(const ulna_value *value) {
    const ulna_node *quotient = ulna_match_binary(value, ULNA_DIVIDE);
    double numerator = 0;
    if (quotient != nullptr && ulna_match_scalar(quotient, 0, &numerator) && numerator == 1) {
        return under_root(quotient->inputs[1]);
    }
    return either(either(operand_of(value, ULNA_RSQRT), base_of_power(value, -0.5)),
                  under_root(operand_of(value, ULNA_RECIPROCAL)));
}

static bool match_spread(const ulna_value *value, spread *found) {
    ulna_line line;
    mean squares;
    if (!ulna_match_line(value, &line) || line.scale != 1 || !(line.offset >= 0) ||
        !match_mean(line.x, &squares)) {
        return false;
    }
    ulna_value *base = base_of_square(squares.of);
    ulna_value *centered =
        either(centered_by(ulna_match_binary(squares.of, ULNA_SQUARED_DIFFERENCE), squares.axes),
               centered_by(ulna_match_binary(base, ULNA_SUBTRACT), squares.axes));
    *found = (spread){either(centered, base), squares.axes, centered != nullptr, line.offset};
    return found->x != nullptr;
}

static ulna_value *emit_normalize(ulna_rewriter *rewriter, const spread *found, ulna_value *scale,
                                  ulna_value *bias) {
    ulna_attributes attributes = {
        .normalize = {found->is_centered ? ULNA_NORMALIZE_VARIANCE : ULNA_NORMALIZE_RMS,
                      .epsilon = (float)found->epsilon}};
    if (!ulna_match_span(found->axes, &attributes.normalize.first_axis,
                         &attributes.normalize.last_axis)) {
        return nullptr;
    }
    return ulna_emit(&rewriter->builder, ULNA_OP_NORMALIZE, &attributes,
                     ULNA_VALUES(found->x, scale, bias), nullptr);
}

/* Matches top / sqrt(under). */
static ulna_value *find_quotient(ulna_rewriter *rewriter, const ulna_value *top,
                                 const ulna_value *under) {
    spread found;
    if (!match_spread(under, &found)) {
        return nullptr;
    }
    const ulna_value *x =
        found.is_centered ? centered_by(ulna_match_binary(top, ULNA_SUBTRACT), found.axes) : top;
    return x == found.x ? emit_normalize(rewriter, &found, nullptr, nullptr) : nullptr;
}

/* The other factor of a product that has this one. */
static ulna_value *cofactor(const ulna_value *value, const ulna_value *factor) {
    const ulna_node *product = ulna_match_binary(value, ULNA_MULTIPLY);
    if (product == nullptr || (product->inputs[0] != factor && product->inputs[1] != factor)) {
        return nullptr;
    }
    return product->inputs[product->inputs[0] == factor ? 1 : 0];
}

/* Splits a node into its constant operand, if it is of that kind and has one, and the rest. */
static ulna_value *split_constant(ulna_value *value, ulna_binary_function function,
                                  ulna_value **constant) {
    const ulna_node *node = ulna_match_binary(value, function);
    for (size_t side = 0; node != nullptr && side < 2; side++) {
        if (ulna_is_constant(node->inputs[side])) {
            *constant = node->inputs[side];
            return node->inputs[1 - side];
        }
    }
    return value;
}

/* Matches bias - mean * m or -mean * m + bias, and gives what should be the mean. */
static const ulna_value *match_shift(ulna_value *shift, const ulna_value *m, ulna_value **bias) {
    const ulna_node *difference = ulna_match_binary(shift, ULNA_SUBTRACT);
    if (difference != nullptr) {
        *bias = difference->inputs[0];
        return cofactor(difference->inputs[1], m);
    }
    ulna_line negation;
    return ulna_match_line(cofactor(split_constant(shift, ULNA_ADD, bias), m), &negation) &&
                   negation.scale == -1 && negation.offset == 0
               ? negation.x
               : nullptr;
}

static ulna_value *find_sum(ulna_rewriter *rewriter, const ulna_value *scaled, ulna_value *shift) {
    const ulna_node *product = ulna_match_binary(scaled, ULNA_MULTIPLY);
    for (size_t side = 0; product != nullptr && side < 2; side++) {
        ulna_value *x = product->inputs[side];
        ulna_value *m = product->inputs[1 - side];
        ulna_value *scale = nullptr;
        ulna_value *bias = nullptr;
        spread found;
        if (!match_spread(under_inverse_root(split_constant(m, ULNA_MULTIPLY, &scale)), &found) ||
            !found.is_centered || found.x != x) {
            continue;
        }
        const ulna_value *center = match_shift(shift, m, &bias);
        if (center != nullptr && is_mean_of(center, x, found.axes) &&
            (scale == nullptr || ulna_is_constant_within(scale, x)) &&
            (bias == nullptr || ulna_is_constant_within(bias, x))) {
            return emit_normalize(rewriter, &found, scale, bias);
        }
    }
    return nullptr;
}

ulna_value *ulna_find_normalizations(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_value *output = node->outputs[0];
    if (ulna_match_binary(output, ULNA_DIVIDE) != nullptr) {
        return find_quotient(rewriter, node->inputs[0], under_root(node->inputs[1]));
    }
    ulna_value *found = nullptr;
    for (size_t side = 0; found == nullptr && side < 2; side++) {
        ulna_value *other = node->inputs[1 - side];
        if (ulna_match_binary(output, ULNA_MULTIPLY) != nullptr) {
            found = find_quotient(rewriter, node->inputs[side], under_inverse_root(other));
        } else if (ulna_match_binary(output, ULNA_ADD) != nullptr) {
            found = find_sum(rewriter, node->inputs[side], other);
        }
    }
    return found;
}
