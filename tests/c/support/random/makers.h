/* The makers of a random graph's parts. Each adds a node or a familiar pattern after x, and gives
 * the result; or x itself, if it does not suit. x and the result are floats or quantised, of rank 1
 * to 4, and their real values stay of about the same size. */
#ifndef ULNA_TESTS_RANDOM_MAKERS_H
#define ULNA_TESTS_RANDOM_MAKERS_H

#include "support/agreement.h"

enum { IMAGE_RANK = 4, MOST_VALUES = 20 };

typedef struct generator {
    cpu_trial *trial;
    ulna_builder *b;
    int64_t side; /* what an unknown dimension is reckoned as */
    int64_t most_elements;
    int64_t most_multiply_adds; /* in a layer */
    bool is_planar;             /* its images are channels-first */
    bool is_extreme;            /* in its quantisation, here and there */
    size_t depth;               /* of bodies */
    size_t growths;             /* of tensors whose size is unknown */
    size_t output_count;
    size_t count;
    ulna_value *values[MOST_VALUES];
    /* Values of one frame have the same sizes along their unknown dimensions. */
    size_t frames[MOST_VALUES];
    size_t frame; /* that of x */
} generator;

typedef ulna_value *maker(generator *g, ulna_value *x);

/* ---- choices.c ---- */

static inline int32_t below(generator *g, int64_t limit) {
    return (int32_t)random_integer(g->trial, 0, limit - 1);
}

static inline int32_t rank_of(const ulna_value *x) {
    return x->tensor.shape.rank;
}

static inline int64_t size_of(const ulna_value *x, int32_t axis) {
    return x->tensor.shape.dims[axis < 0 ? axis + rank_of(x) : axis];
}

static inline bool is_float32(const ulna_value *x) {
    return x->tensor.type == ULNA_FLOAT32;
}

/* Counted from the first or from the last. */
int32_t any_axis(generator *g, const ulna_value *x);

int64_t reckoned_count(const generator *g, const ulna_value *x);
bool may_grow(generator *g, const ulna_value *x, int64_t factor);

/* The width of the range that a quantised value can hold; for floats, that of usual values. */
double span_of(const ulna_value *x);
ulna_tensor encoding_of_span(generator *g, ulna_type type, double span);
ulna_tensor encoding_like(generator *g, const ulna_value *x);

/* A constant or, now and then, an input. Floats lie within half the span of 0. */
ulna_value *parameter(generator *g, ulna_type type, double span, ulna_shape shape);

/* Integers from `lowest` to `highest`. They are an input if that is wanted, and there is room. */
ulna_value *integers_between(generator *g, ulna_shape shape, int64_t lowest, int64_t highest,
                             bool is_input);

/* An earlier value in x's encoding, with x's shape but for the free axis; else x. With no free axis
 * (-1) it need only broadcast to x. */
ulna_value *partner(generator *g, ulna_value *x, int32_t free_axis);

/* Gives the value back, with its node named INEXACT_LABEL if so. */
ulna_value *inexact_if(bool is_inexact, ulna_value *value);

void offer_output(generator *g, ulna_value *value);

/* ---- elementwise.c ---- */

maker add_unary, add_activation, add_spelled_activation, add_binary, add_select, add_conversion,
    add_integer_arithmetic;

/* ---- movement.c ---- */

maker add_transpose, add_reshape, add_computed_reshape, add_concat, add_slice, add_nothing, add_pad,
    add_tile, add_depth_shuffle, add_gather, add_scatter;

/* ---- products.c ---- */

maker add_convolution, add_transposed_convolution, add_residual_block, add_separable,
    add_byte_block, add_spelled_dilation, add_matmul, add_attention, add_quantized_in_floats;

/* ---- statistics.c ---- */

maker add_pool, add_resize, add_reduce, add_gate, add_softmax, add_normalize, add_spelled_normalize,
    add_cumulate, add_ranking;

/* ---- control.c ---- */

maker add_branches, add_loop, add_state, add_trimming;

/* ---- graph.c ---- */

/* Any maker's result that has x's shape and encoding. */
maker add_alike;

#endif
