/* BINARY: a function of each pair of elements. */
#include <math.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/walk.h"

enum { INTEGER_BITS = 64 };

static bool is_comparison(ulna_binary_function function) {
    return function >= ULNA_EQUAL;
}

static bool is_bitwise(ulna_binary_function function) {
    return function >= ULNA_AND && function <= ULNA_SHIFT_RIGHT;
}

/* A NaN is none of the three. */
static bool compare(ulna_binary_function function, bool less, bool equal, bool greater) {
    switch (function) {
    case ULNA_EQUAL:
        return equal;
    case ULNA_NOT_EQUAL:
        return !equal;
    case ULNA_LESS:
        return less;
    case ULNA_LESS_EQUAL:
        return less || equal;
    case ULNA_GREATER:
        return greater;
    default:
        return greater || equal;
    }
}

static double modulo(double a, double b) {
    const double remainder = fmod(a, b);
    if (remainder == 0) {
        return copysign(0, b);
    }
    return (remainder < 0) == (b < 0) ? remainder : remainder + b;
}

double ulna_binary_real(ulna_binary_function function, double a, double b) {
    switch (function) {
    case ULNA_ADD:
        return a + b;
    case ULNA_SUBTRACT:
        return a - b;
    case ULNA_MULTIPLY:
        return a * b;
    case ULNA_DIVIDE:
        return a / b;
    case ULNA_FLOOR_DIVIDE:
        return floor(a / b);
    case ULNA_MODULO:
        return modulo(a, b);
    case ULNA_REMAINDER:
        return fmod(a, b);
    case ULNA_POWER:
        return pow(a, b);
    case ULNA_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case ULNA_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case ULNA_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case ULNA_PRELU:
        return a > 0 ? a : a * b;
    case ULNA_ATAN2:
        return atan2(a, b);
    default:
        return compare(function, isless(a, b), a == b, isgreater(a, b));
    }
}

static uint64_t divide(ulna_binary_function function, int64_t a, int64_t b, bool is_unsigned) {
    const bool wants_quotient = function == ULNA_DIVIDE || function == ULNA_FLOOR_DIVIDE;
    if (is_unsigned) {
        return wants_quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    }
    if (b == -1) { /* the lowest integer would trap */
        return wants_quotient ? -(uint64_t)a : 0;
    }
    const bool floors = function == ULNA_FLOOR_DIVIDE || function == ULNA_MODULO;
    const bool steps_down = floors && a % b != 0 && (a < 0) != (b < 0);
    return (uint64_t)(wants_quotient ? a / b - steps_down : a % b + steps_down * b);
}

static uint64_t power(uint64_t base, int64_t exponent, bool is_unsigned) {
    if (exponent < 0 && !is_unsigned && base != 1 && base != UINT64_MAX) {
        return 0;
    }
    uint64_t result = 1;
    for (uint64_t rest = (uint64_t)exponent; rest != 0; rest /= 2) {
        result *= rest % 2 == 1 ? base : 1;
        base *= base;
    }
    return result;
}

static uint64_t bitwise(ulna_binary_function function, uint64_t a, uint64_t b, bool is_negative) {
    const uint64_t sign = is_negative ? UINT64_MAX : 0;
    switch (function) {
    case ULNA_AND:
        return a & b;
    case ULNA_OR:
        return a | b;
    case ULNA_XOR:
        return a ^ b;
    case ULNA_SHIFT_LEFT:
        return b < INTEGER_BITS ? a << b : 0;
    default:
        return b < INTEGER_BITS ? (a ^ sign) >> b ^ sign : sign;
    }
}

static uint64_t wrapping(ulna_binary_function function, uint64_t a, uint64_t b, bool is_unsigned) {
    const bool less = is_unsigned ? a < b : (int64_t)a < (int64_t)b;
    const bool is_negative = !is_unsigned && (int64_t)a < 0;
    switch (function) {
    case ULNA_ADD:
        return a + b;
    case ULNA_SUBTRACT:
        return a - b;
    case ULNA_MULTIPLY:
        return a * b;
    case ULNA_POWER:
        return power(a, (int64_t)b, is_unsigned);
    case ULNA_MINIMUM:
        return less ? a : b;
    case ULNA_MAXIMUM:
        return less ? b : a;
    case ULNA_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case ULNA_PRELU:
        return is_negative ? a * b : a;
    default:
        return is_bitwise(function) ? bitwise(function, a, b, is_negative)
                                    : compare(function, less, a == b, !less && a != b);
    }
}

bool ulna_binary_integer(ulna_binary_function function, int64_t a, int64_t b, bool is_unsigned,
                         int64_t *result) {
    const bool divides = function >= ULNA_DIVIDE && function <= ULNA_REMAINDER;
    if (divides && b == 0) {
        return false;
    }
    *result = (int64_t)(divides ? divide(function, a, b, is_unsigned)
                                : wrapping(function, (uint64_t)a, (uint64_t)b, is_unsigned));
    return true;
}

ulna_status ulna_binary_element(ulna_binary_function function, ulna_element a, ulna_element b,
                                ulna_element result, ulna_error *error) {
    const bool is_integer = ulna_is_plain_integer(a.tensor) && ulna_is_plain_integer(b.tensor) &&
                            (ulna_is_plain_integer(result.tensor) || is_bitwise(function)) &&
                            function != ULNA_ATAN2;
    if (!is_integer) {
        ulna_tensor_set(result.tensor, result.index,
                        ulna_binary_real(function, ulna_tensor_get(a.tensor, a.index),
                                         ulna_tensor_get(b.tensor, b.index)));
        return ULNA_OK;
    }
    int64_t integer = 0;
    if (!ulna_binary_integer(function, ulna_get_integer(a.tensor, a.index),
                             ulna_get_integer(b.tensor, b.index), a.tensor->type == ULNA_UINT64,
                             &integer)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "an integer is divided by zero");
    }
    ulna_set_integer(result.tensor, result.index, integer);
    return ULNA_OK;
}

ulna_status ulna_check_binary(ulna_binary_function function, const ulna_tensor *a,
                              const ulna_tensor *b, ulna_error *error) {
    ULNA_TRY(ulna_check_choice(function, ULNA_BINARY_COUNT - 1, "binary function", error));
    if (is_bitwise(function)) {
        ULNA_TRY(ulna_check_plain_integer(a, "the first operand", error));
        ULNA_TRY(ulna_check_plain_integer(b, "the second operand", error));
    }
    return ULNA_OK;
}

static void default_encodings(const ulna_node *node) {
    if (is_comparison(node->attributes.binary.function)) {
        ulna_default_to(node, 0, 1, ULNA_BOOL);
    }
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_binary_function function = node->attributes.binary.function;
    ulna_tensor *y = ulna_output(node, 0);
    ULNA_TRY(ulna_check_binary(function, ulna_input(node, 0), ulna_input(node, 1), error));
    if (is_comparison(function)) {
        ULNA_TRY(ulna_check_type(y, ULNA_BOOL, "the result", error));
    }
    y->shape = ulna_input(node, 0)->shape;
    return ulna_broadcast_shapes(&y->shape, &ulna_input(node, 1)->shape, error);
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *a = &evaluation->inputs[0];
    const ulna_tensor *b = &evaluation->inputs[1];
    const ulna_tensor *y = &evaluation->outputs[0];
    ulna_walk in_a = ulna_walk_start(&y->shape, &a->shape);
    ulna_walk in_b = ulna_walk_start(&y->shape, &b->shape);
    const size_t count = ulna_shape_count(&y->shape);
    for (size_t index = 0; index < count; index++) {
        ULNA_TRY(ulna_binary_element(evaluation->node->attributes.binary.function,
                                     (ulna_element){a, in_a.offset}, (ulna_element){b, in_b.offset},
                                     (ulna_element){y, index}, evaluation->error));
        ulna_walk_next(&in_a);
        ulna_walk_next(&in_b);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_binary_primitive = {
    .name = "BINARY",
    .required_inputs = 2,
    .most_inputs = 2,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
};
