/* The element-wise functions, one element at a time, for kernels and tables to share. */
#ifndef ULNA_OPS_ELEMENTWISE_H
#define ULNA_OPS_ELEMENTWISE_H

#include "ops/primitive.h"

double ulna_unary_real(const ulna_unary_attributes *unary, double x);

/* A comparison gives 0 or 1. */
double ulna_binary_real(ulna_binary_function function, double a, double b);

/* On plain integers, which wrap. `is_unsigned` says that they are the bits of uint64s. Returns
 * false for a division by zero. */
bool ulna_binary_integer(ulna_binary_function function, int64_t a, int64_t b, bool is_unsigned,
                         int64_t *result);

typedef struct ulna_element {
    const ulna_tensor *tensor;
    size_t index;
} ulna_element;

/* That the function exists and can take such operands. */
ulna_status ulna_check_binary(ulna_binary_function function, const ulna_tensor *a,
                              const ulna_tensor *b, ulna_error *error);

/* Whichever of the two above suits the three encodings. */
ulna_status ulna_binary_element(ulna_binary_function function, ulna_element a, ulna_element b,
                                ulna_element result, ulna_error *error);

/* CONVERT of `count` elements in a row. */
void ulna_convert_elements(ulna_element source, ulna_element target, size_t count);

/* All of a tensor's real values. */
void ulna_decode_floats(const ulna_tensor *tensor, float *floats);

#endif
