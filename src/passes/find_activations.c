/* find-activations: recognises SiLU, hard-swish and both GELUs, however their products are grouped.
 * Each has the form x * (scale * f(p(x)) + offset), where p is a polynomial.
 * It also recognises the guard against NaN that exporters put after attention's softmax. */
#include <math.h>

#include "passes/patterns.h"

enum { TERMS = 4, MOST_DEPTH = 6 };
#define ROOT_OF_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

/* How closely a model's constants must match: four or five digits, or float16's three. */
static const double TOLERANCE = 2e-5;
static const double HALF_TOLERANCE = 1e-3;

/* From the constant term up. */
typedef struct polynomial {
    double terms[TERMS];
} polynomial;

typedef struct activation {
    ulna_unary_function function;
    ulna_unary_attributes gate; /* f */
    polynomial argument;        /* p */
    double scale;
    double offset;
} activation;

static const activation ACTIVATIONS[] = {
    {ULNA_SILU, {ULNA_SIGMOID}, {{0, 1}}, 1, 0},
    {ULNA_HARD_SWISH, {ULNA_HARD_SIGMOID, 1.0F / 6, 0.5F}, {{0, 1}}, 1, 0},
    {ULNA_HARD_SWISH, {ULNA_CLAMP, 0, 6}, {{3, 1}}, 1.0 / 6, 0},
    {ULNA_HARD_SWISH, {ULNA_CLAMP, 0, 1}, {{0.5, 1.0 / 6}}, 1, 0},
    {ULNA_GELU, {ULNA_ERF}, {{0, M_SQRT1_2}}, 0.5, 0.5},
    {ULNA_GELU_TANH,
     {ULNA_TANH},
     {{0, ROOT_OF_2_OVER_PI, 0, 0.044715 * ROOT_OF_2_OVER_PI}},
     0.5,
     0.5},
};

static bool multiply(const polynomial *a, const polynomial *b, polynomial *result) {
    polynomial product = {};
    for (size_t left = 0; left < TERMS; left++) {
        for (size_t right = 0; right < TERMS; right++) {
            const double term = a->terms[left] * b->terms[right];
            if (left + right < TERMS) {
                product.terms[left + right] += term;
            } else if (term != 0) {
                return false;
            }
        }
    }
    *result = product;
    return true;
}

static bool match_polynomial(const ulna_value *value, const ulna_value *x, size_t depth,
                             polynomial *result);

static bool match_power(const ulna_value *value, const ulna_value *x, size_t depth,
                        polynomial *result) {
    const ulna_node *square = ulna_match_unary(value, ULNA_SQUARE);
    const ulna_node *power = ulna_match_binary(value, ULNA_POWER);
    double exponent = 2;
    polynomial base;
    if ((square == nullptr && (power == nullptr || !ulna_match_scalar(power, 1, &exponent))) ||
        (exponent != 2 && exponent != 3) ||
        !match_polynomial(value->producer->inputs[0], x, depth, &base)) {
        return false;
    }
    return multiply(&base, &base, result) && (exponent == 2 || multiply(result, &base, result));
}

static bool match_pair(const ulna_value *value, const ulna_value *x, size_t depth,
                       polynomial *result) {
    const bool is_sum = ulna_match_binary(value, ULNA_ADD) != nullptr;
    polynomial other;
    if ((!is_sum && ulna_match_binary(value, ULNA_MULTIPLY) == nullptr) ||
        !match_polynomial(value->producer->inputs[0], x, depth, result) ||
        !match_polynomial(value->producer->inputs[1], x, depth, &other)) {
        return false;
    }
    for (size_t term = 0; is_sum && term < TERMS; term++) {
        result->terms[term] += other.terms[term];
    }
    return is_sum || multiply(result, &other, result);
}

static bool match_polynomial(const ulna_value *value, const ulna_value *x, size_t depth,
                             polynomial *result) {
    if (value == x || depth == MOST_DEPTH) {
        *result = (polynomial){{0, 1}};
        return value == x;
    }
    ulna_line line;
    if (!ulna_match_line(value, &line)) {
        return match_power(value, x, depth + 1, result) || match_pair(value, x, depth + 1, result);
    }
    if (!match_polynomial(line.x, x, depth + 1, result)) {
        return false;
    }
    for (size_t term = 0; term < TERMS; term++) {
        result->terms[term] *= line.scale;
    }
    result->terms[0] += line.offset;
    return true;
}

/* Follows a value back through the linear steps that exist only for it. */
static ulna_line peel(ulna_line whole) {
    ulna_line step;
    for (size_t depth = 0; depth < MOST_DEPTH && ulna_sole_reader(whole.x) != nullptr &&
                           ulna_match_line(whole.x, &step);
         depth++) {
        whole =
            (ulna_line){step.x, whole.scale * step.scale, whole.scale * step.offset + whole.offset};
    }
    return whole;
}

static bool is_near(double found, double wanted, const ulna_value *x) {
    const double tolerance = ulna_type_size(x->tensor.type) == 2 ? HALF_TOLERANCE : TOLERANCE;
    return fabs(found - wanted) <= tolerance * fabs(wanted);
}

static bool is_activation(const activation *known, const ulna_value *x, const ulna_line *gate) {
    const ulna_node *node = ulna_match_unary(gate->x, known->gate.function);
    if (node == nullptr || ulna_sole_reader(gate->x) == nullptr) {
        return false;
    }
    const ulna_unary_attributes *unary = &node->attributes.unary;
    const bool has_parameters = known->gate.beta != 0;
    polynomial argument;
    bool is_alike = is_near(gate->scale, known->scale, x) &&
                    is_near(gate->offset, known->offset, x) &&
                    (!has_parameters || (is_near(unary->alpha, known->gate.alpha, x) &&
                                         is_near(unary->beta, known->gate.beta, x))) &&
                    match_polynomial(node->inputs[0], x, 0, &argument);
    for (size_t term = 0; is_alike && term < TERMS; term++) {
        is_alike = is_near(argument.terms[term], known->argument.terms[term], x);
    }
    return is_alike;
}

/* x != x ? number : x */
static ulna_value *find_nan_guard(ulna_rewriter *rewriter, const ulna_node *select) {
    const ulna_node *test = ulna_made_by(select->inputs[0], ULNA_OP_BINARY);
    ulna_value *x = select->inputs[2];
    const ulna_tensor *number = ulna_input(select, 1);
    if (test == nullptr || test->attributes.binary.function != ULNA_NOT_EQUAL ||
        test->inputs[0] != x || test->inputs[1] != x || x->tensor.type != ULNA_FLOAT32 ||
        number->type != ULNA_FLOAT32 || ulna_shape_count(&number->shape) != 1 ||
        !ulna_is_constant_within(select->inputs[1], x)) {
        return nullptr;
    }
    const ulna_unary_attributes unary = {ULNA_REPLACE_NAN, (float)ulna_tensor_get(number, 0)};
    return ulna_emit_unary(&rewriter->builder, unary, x, ulna_output(select, 0));
}

ulna_value *ulna_find_activations(ulna_rewriter *rewriter, const ulna_node *node) {
    if (node->op == ULNA_OP_SELECT) {
        return find_nan_guard(rewriter, node);
    }
    ulna_line outer = {node->outputs[0], 1, 0};
    ulna_line last_step;
    if (ulna_match_line(outer.x, &last_step) && ulna_sole_reader(last_step.x) != nullptr) {
        outer = peel(last_step);
    }
    const ulna_node *product = ulna_match_binary(outer.x, ULNA_MULTIPLY);
    if (product == nullptr || outer.offset != 0) {
        return nullptr;
    }
    for (size_t side = 0; side < 2; side++) {
        const ulna_line x = peel((ulna_line){product->inputs[side], outer.scale, 0});
        const ulna_line gate = peel((ulna_line){product->inputs[1 - side], x.scale, 0});
        for (size_t index = 0; x.offset == 0 && index < ULNA_COUNT(ACTIVATIONS); index++) {
            if (is_activation(&ACTIVATIONS[index], x.x, &gate)) {
                const ulna_unary_attributes unary = {ACTIVATIONS[index].function};
                return ulna_emit_unary(&rewriter->builder, unary, x.x, nullptr);
            }
        }
    }
    return nullptr;
}
