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

/* Whether a dynamic-range product quantises all its input in one range. */
bool ulna_shares_range(const ulna_node *node);

/* Turns x into the int8 ulna_round_and_clamp(x * inverse_scale, zero_point). */
typedef struct ulna_dynamic_range {
    float scale;
    float inverse_scale;
    int32_t zero_point;
} ulna_dynamic_range;

/* For values from `lowest` to `highest`; the range is widened to hold 0. */
ulna_dynamic_range ulna_choose_dynamic_range(float lowest, float highest);

/* A fully known MATMUL: one product of [rows, depth] by [depth, columns] for each place of
 * `batches`, to which the operands' own batch shapes broadcast. */
typedef struct ulna_matmul_geometry {
    size_t rows;
    size_t columns;
    size_t depth;
    ulna_shape batches;
    ulna_shape a_batches;
    ulna_shape b_batches;
    /* In elements, within one matrix. */
    size_t a_row_stride;
    size_t a_depth_stride;
    size_t b_column_stride;
    size_t b_depth_stride;
} ulna_matmul_geometry;

ulna_matmul_geometry ulna_matmul_geometry_of(const ulna_node *node);

/* ---- For the reference kernels, which decode each operand once ---- */

/* Real for ULNA_PRODUCT_REAL, else an integer less its zero point. */
typedef union ulna_operand {
    double real;
    int64_t integer;
} ulna_operand;

/* Elements that lie evenly spaced in a tensor. */
typedef struct ulna_run {
    size_t first;
    size_t count;
    size_t stride;
} ulna_run;

typedef struct ulna_product {
    const ulna_evaluation *evaluation;
    ulna_product_kind kind;
    ulna_dynamic_range shared_range; /* with a scale of 0 unless there is one */
} ulna_product;

ulna_product ulna_product_of(const ulna_evaluation *evaluation);

/* Decodes a row of a matrix or one image of a batch, and gives the scale of its integers. */
float ulna_decode_input(const ulna_product *product, ulna_run run, ulna_operand *operands);
void ulna_decode_weights(const ulna_product *product, ulna_run run, size_t output_channel,
                         ulna_operand *operands);

void ulna_add_products(const ulna_product *product, const ulna_operand *a, const ulna_operand *b,
                       size_t count, ulna_operand *sum);

/* Adds the bias, and stores the element of the output. */
void ulna_store_product(const ulna_product *product, ulna_operand sum, float input_scale,
                        size_t output_channel, size_t index);

/* The `multiply_adds` of an output whose elements each take `depth`. It saturates. */
uint64_t ulna_count_products(const ulna_tensor *output, size_t depth);

#endif
