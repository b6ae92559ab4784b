/* The arithmetic that convolutions and matrix products share on every back end. */
#ifndef ULNA_OPS_PRODUCTS_H
#define ULNA_OPS_PRODUCTS_H

#include "ops/primitive.h"

enum { ULNA_PRODUCT_INPUT, ULNA_PRODUCT_WEIGHTS, ULNA_PRODUCT_BIAS };

typedef enum ulna_product_kind {
    /* Floats, or a mixture that is not listed below: real values are multiplied and summed. */
    ULNA_PRODUCT_REAL,
    /* Quantised or plain integers: (x - zero) * (w - zero) and an integer bias sum exactly. A
     * quantised output is ulna_round_and_clamp((float)sum * ulna_product_scale); a float output is
     * that product unrounded; a plain integer output is the sum. */
    ULNA_PRODUCT_INTEGER,
    /* Float input, quantised weights: the input is quantised by ulna_choose_dynamic_range, and the
     * output is (float)sum * (input scale * weight scale) + bias, each step rounded to float32. */
    ULNA_PRODUCT_DYNAMIC,
} ulna_product_kind;

ulna_product_kind ulna_product_kind_of(const ulna_node *node);

/* input * weight / output, each step rounded to float32. */
float ulna_product_scale(const ulna_node *node, size_t output_channel);

/* Turns x into the int8 ulna_round_and_clamp(x * inverse_scale, zero_point). */
typedef struct ulna_dynamic_range {
    float scale;
    float inverse_scale;
    int32_t zero_point;
} ulna_dynamic_range;

/* For values from `lowest` to `highest`; the range is widened to hold 0. */
ulna_dynamic_range ulna_choose_dynamic_range(float lowest, float highest);

#endif
