/* Small integer helpers, and arithmetic that reports overflow. */
#ifndef ULNA_BASE_ARITHMETIC_H
#define ULNA_BASE_ARITHMETIC_H

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>

#define ULNA_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Each stores its result and is true if that fitted the result's type. */
#define ulna_checked_add(a, b, result) (!ckd_add(result, a, b))
#define ulna_checked_multiply(a, b, result) (!ckd_mul(result, a, b))

static inline size_t ulna_min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t ulna_max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline int64_t ulna_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ulna_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ulna_clamp(int64_t value, int64_t low, int64_t high) {
    return ulna_min(ulna_max(value, low), high);
}

static inline size_t ulna_divide_up(size_t value, size_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline size_t ulna_round_up(size_t value, size_t multiple) {
    return ulna_divide_up(value, multiple) * multiple;
}

#endif
