/* Plain integers as 64-bit lanes. The compiler makes vector code of these loops. */
#include "graph/tensor.h"
#include "tables.h"

/* clang-format off */
#define INTEGER_TYPES(X) \
    X(INT8, int8_t) X(UINT8, uint8_t) X(INT16, int16_t) X(UINT16, uint16_t) \
    X(INT32, int32_t) X(UINT32, uint32_t) X(INT64, int64_t)

#define FUNCTIONS(X) \
    X(ADD, (a + b)) \
    X(SUBTRACT, (a - b)) \
    X(MULTIPLY, (a * b)) \
    X(MINIMUM, ulna_min(a, b)) X(MAXIMUM, ulna_max(a, b)) \
    X(AND, (a & b)) X(OR, (a | b)) X(XOR, (a ^ b)) \
    X(EQUAL, a == b) X(NOT_EQUAL, a != b) X(LESS, a < b) X(LESS_EQUAL, a <= b) \
    X(GREATER, a > b) X(GREATER_EQUAL, a >= b)
/* clang-format on */

#define DECODE(NAME, element)                                                                      \
    for (size_t index = 0; type == ULNA_##NAME && index < count; index++) {                        \
        values[index] = (int64_t)((const element *)data)[first + index];                           \
    }

static void decode(const ulna_tensor *tensor, size_t first, size_t count,
                   int64_t *restrict values) {
    const ulna_type type = tensor->type;
    const void *data = tensor->data;
    INTEGER_TYPES(DECODE)
    for (size_t index = 0; type == ULNA_BOOL && index < count; index++) {
        values[index] = ((const uint8_t *)data)[first + index] != 0;
    }
}

#define ENCODE(NAME, element)                                                                      \
    for (size_t index = 0; type == ULNA_##NAME && index < count; index++) {                        \
        ((element *)data)[first + index] = (element)values[index];                                 \
    }

static void encode(const ulna_tensor *tensor, size_t first, size_t count, const int64_t *values) {
    const ulna_type type = tensor->type;
    void *data = tensor->data;
    INTEGER_TYPES(ENCODE)
    for (size_t index = 0; type == ULNA_BOOL && index < count; index++) {
        ((uint8_t *)data)[first + index] = values[index] != 0;
    }
}

#define DEFINE(NAME, expression)                                                                   \
    static void map_##NAME(const int64_t *left, const int64_t *right, size_t count,                \
                           int64_t *restrict results) {                                            \
        for (size_t index = 0; index < count; index++) {                                           \
            const int64_t a = left[index];                                                         \
            const int64_t b = right[index];                                                        \
            results[index] = (expression);                                                         \
        }                                                                                          \
    }
#define ENTRY(NAME, expression) [ULNA_##NAME] = map_##NAME,

FUNCTIONS(DEFINE)

static void choose(const int64_t *conditions, const int64_t *if_true, const int64_t *if_false,
                   size_t count, int64_t *restrict results) {
    for (size_t index = 0; index < count; index++) {
        const int64_t mask = -(int64_t)(conditions[index] != 0);
        results[index] = (if_true[index] & mask) | (if_false[index] & ~mask);
    }
}

const ulna_integer_kernels TARGETED(integers) = {decode, encode, {FUNCTIONS(ENTRY)}, choose};
