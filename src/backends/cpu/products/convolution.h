/* A convolution on float32 or 8-bit data, as the cpu back end computes every product.
 *
 * It is cut into parts: one, or for a transposed convolution one for each set of outputs that meet
 * the same taps. A part is an ordinary convolution with its own packed weights, run as one stage
 * whose turns are tiles of its output. A method (dense, or depthwise in floats or integers) says
 * how a part's weights are packed and how a tile is computed.
 */
#ifndef ULNA_BACKENDS_CPU_CONVOLUTION_H
#define ULNA_BACKENDS_CPU_CONVOLUTION_H

#include "backends/cpu/chain.h"
#include "ops/window.h"

/* Strides in the weights, in elements. Taps are numbered in row-major order. */
typedef struct ulna_weight_layout {
    size_t first_channel; /* that the convolution uses; 0 for integers */
    size_t channel;
    size_t tap;
    size_t depth;
    size_t set; /* between the matrices of a batched product */
    size_t set_count;
} ulna_weight_layout;

/* The input image and the set of weights that one batch of the output takes. */
typedef struct ulna_batch {
    size_t input;
    size_t weights;
} ulna_batch;

typedef enum ulna_finish {
    ULNA_FINISH_FLOATS,
    ULNA_FINISH_BYTES,    /* integer sums with their bias, requantised */
    ULNA_FINISH_SUMS,     /* the same, as int32 */
    ULNA_FINISH_RESCALED, /* integer sums turned into floats, to which a real bias is added */
} ulna_finish;

typedef struct ulna_convolution {
    const ulna_kernels *kernels;
    const ulna_float_product_kernels *reduced_products; /* null unless they suit it */
    const ulna_node *node; /* null unless it is a product of its own, with scales */
    const ulna_value *weights_value;
    ulna_geometry geometry;

    ulna_weight_layout layout;
    const ulna_batch *batches; /* null: each takes its own image, and the one set of weights */
    ulna_finish finish;
    bool is_transposed;
    bool is_flattened; /* its geometry takes all the pixels as one long row */
    bool has_range_a_pixel;
    bool has_range_an_image;
    ulna_slot input; /* float32, int8 or uint8 */
    ulna_slot weights;
    ulna_slot bias;
    ulna_slot output;
    /* For a dynamic-range product: a ulna_dynamic_range for each image, each pixel, or all. */
    ulna_slot ranges;

    /* What is fused after it, in this order. Slopes and the residual are for floats alone. */
    ulna_slot residual;
    ulna_slot slopes;
    float lowest;
    float highest;
    const ulna_chain *chain;
    /* For a pointwise convolution: the depthwise one that makes its input, tile by tile. */
    const struct ulna_part *producer;
} ulna_convolution;

static inline ulna_batch ulna_batch_of(const ulna_convolution *convolution, size_t batch) {
    return convolution->batches == nullptr ? (ulna_batch){batch, 0} : convolution->batches[batch];
}

/* Each row of a matrix is a pixel. */
ulna_geometry ulna_matrix_geometry(size_t batches, size_t rows, size_t depth, size_t columns);

/* Adds the stages that compute it. Returns the method's name. */
const char *ulna_convolution_emit(ulna_compiler *compiler, const ulna_convolution *given);

/* Takes over the element-wise nodes that follow, given that the output is the workload's. */
void ulna_convolution_absorb_followers(ulna_compiler *compiler, ulna_convolution *convolution);

/* Whether it has no more than two spatial axes to speak of. */
bool ulna_is_flat(const ulna_geometry *geometry);

/* Whether each output reads just the pixel at its own place. */
bool ulna_keeps_pixels(const ulna_geometry *geometry);

/* Whether each output channel reads just the input channel of its own number, in two dimensions. */
bool ulna_is_depthwise(const ulna_convolution *convolution);

#endif
