/* The kernels of the cpu back end, as one table for each instruction set.
 *
 * A kernel owns no memory and no threads, and touches nothing outside the ranges that it is given.
 * Arrays "by channel" are the exception: they are padded to a whole number of vectors.
 */
#ifndef ULNA_BACKENDS_CPU_KERNELS_H
#define ULNA_BACKENDS_CPU_KERNELS_H

#include <ulna/ops.h>

#include "ops/fixed_point.h"
#include "ops/products.h"

typedef struct ulna_span {
    size_t count;
    size_t stride; /* in elements */
} ulna_span;

/* ---- Matrix products and convolutions ---- */

/* What becomes of a float sum: it gains the bias and the residual, is multiplied by the slope if it
 * is not positive, and is clamped. The arrays are by channel. */
typedef struct ulna_float_epilogue {
    const float *bias;
    const float *slopes; /* may be null */
    float lowest;
    float highest;
} ulna_float_epilogue;

/* What becomes of an integer sum: it gains the bias and its row's sum times `row_factors`, and is
 * stored as int32 or, given scales, requantised to a byte. The arrays are by channel. A scaled sum
 * must still fit int32. */
typedef struct ulna_integer_epilogue {
    const int32_t *bias;
    const int32_t *row_factors; /* minus the weights' zero points; null stands for ones */
    const float *scales;
    /* These three describe the output as if it were int8; `flip` then turns it into uint8. */
    int32_t zero_point;
    int32_t lowest;
    int32_t highest;
    uint8_t flip;
} ulna_integer_epilogue;

/* Some rows (output pixels) and channels of a product. A row's input is a list of segments, each
 * `steps` long, where a step is one float or one 32-bit group of integers. Offsets count bytes.
 *
 * Weights lie in panels of ulna_panel_vectors vectors, each as [segment][step][channel]. */
typedef struct ulna_product_block {
    const void *input;
    const uint32_t *input_offsets; /* by row */
    const uint32_t *segment_offsets;
    size_t segment_count;
    size_t steps;
    const void *weights; /* the panel of `first_channel` */
    void *output;        /* at `first_channel` */
    const uint32_t *output_offsets;
    const void *residual;    /* laid out like the output; may be null */
    const int32_t *row_sums; /* may be null */
    size_t rows;
    size_t first_channel;
    size_t channels;
    const ulna_float_epilogue *floats;
    const ulna_integer_epilogue *integers;
} ulna_product_block;

typedef struct ulna_panel_shape {
    size_t usual_vectors;
    size_t most_vectors;
    /* Reorders a packed panel of bytes or 16-bit floats as the multiply reads it. null for float32.
     */
    void (*arrange)(void *panel, size_t vectors, size_t segments, size_t steps);
} ulna_panel_shape;

/* The width of the next panel. It avoids ending on a lone vector, which would load more than it
 * multiplies. A block may begin at any multiple of a usual panel that has as much after it. */
static inline size_t ulna_panel_vectors(ulna_panel_shape shape, size_t remaining_vectors) {
    if (remaining_vectors <= shape.most_vectors) {
        return remaining_vectors;
    }
    return remaining_vectors == shape.most_vectors + 1 ? (remaining_vectors + 1) / 2
                                                       : shape.usual_vectors;
}

/* Equal runs of bytes, evenly spaced on both sides. */
typedef struct ulna_runs {
    void *target;
    const void *source;
    size_t size;
    size_t count;
    ptrdiff_t target_stride;
    ptrdiff_t source_stride;
} ulna_runs;

enum { ULNA_MAX_DOT_DEPTH = 4, ULNA_MAX_VECTOR_BYTES = 64, ULNA_MOST_PANEL_CHANNELS = 64 };

/* Staging may write this many bytes past the end of a line, and products may read them. */
enum { ULNA_STAGING_SLACK = 4 * ULNA_MAX_VECTOR_BYTES };

/* Rows of an image that become lines of a band, in the form that a product takes. */
typedef struct ulna_staging {
    ulna_runs runs;    /* from the image's row 0 to the first line's pixels */
    const void *limit; /* the source may be read up to here */
    size_t row_size;
    size_t height;        /* a row outside it is padding */
    size_t top;           /* may wrap below 0 */
    const uint32_t *rows; /* each line's first, from the top */
    size_t dilation;      /* between the rows that one line interleaves */
    size_t lines;
    size_t line_size;
    size_t before; /* bytes of padding on each side of a line's pixels */
    size_t after;
    uint8_t padding;
    uint8_t flip; /* is xored into each byte, padding included */
} ulna_staging;

typedef void (*ulna_staging_kernel)(const ulna_staging *staging);

/* A step holds `depth` inputs and as many weights: one float32, or two numbers of 16 bits. If those
 * are integers, so are the sums, which only an epilogue with no bias, residual, slope or bound
 * leaves whole. */
typedef struct ulna_float_product_kernels {
    ulna_panel_shape panels;
    size_t depth;
    void (*multiply)(const ulna_product_block *block);
    ulna_staging_kernel stage;
    /* For a depth of 2: each target run holds steps for `size` channels, and is made from two
     * source runs of float32. */
    void (*pair_weights)(const ulna_runs *runs);
} ulna_float_product_kernels;

/* The same product for float32 with few channels, whose vectors run along the segments instead. The
 * weights are [channel][segment][step], with each segment padded to whole vectors. */
typedef struct ulna_narrow_product_kernels {
    void (*multiply)(const ulna_product_block *block);
} ulna_narrow_product_kernels;

/* Turns int32 sums into floats where they lie:
 * (sum - zero_point * weight_sum) * (scale * weight_scale) + bias. The arrays are by channel. */
typedef struct ulna_rescaling {
    const int32_t *weight_sums;
    const float *weight_scales;
    const float *bias;
    const ulna_dynamic_range *ranges;
    size_t range_step; /* from pixel to pixel: 0 or 1 */
} ulna_rescaling;

/* A pixel's 1, 2 or 4 sums, each times its factor, plus the bias, which doubles hold exactly; and
 * then times the scale. */
typedef struct ulna_widening {
    size_t terms;
    const int32_t *sums[4];
    double factors[4];
    const double *bias;
    const float *scales;
} ulna_widening;

/* A 32-bit group of inputs holds `depth` of them. The weights are `depth` int8 a group. */
typedef struct ulna_integer_product_kernels {
    ulna_panel_shape panels;
    size_t depth;
    bool inputs_are_signed;
    void (*multiply)(const ulna_product_block *block);
    ulna_staging_kernel stage;
    /* Sums the first `length` inputs of each segment, for each row, and multiplies by the factor.
     * It writes whole vectors. */
    void (*sum_rows)(const ulna_product_block *block, size_t length, int32_t factor, int32_t *sums);
    void (*rescale)(const ulna_rescaling *rescaling, void *sums, ulna_span pixels, size_t channels);
    void (*widen)(const ulna_widening *widening, size_t channels, float *results);
    /* Each of `size` bytes holds two int4: the low ones go first, then the high ones. */
    void (*unpack_nibbles)(const uint8_t *nibbles, size_t size, int8_t *weights);
    /* Xors `flip` into a packed panel, and sums each of its channels. */
    void (*finish_panel)(int8_t *panel, size_t vectors, size_t steps, uint8_t flip, int32_t *sums);
} ulna_integer_product_kernels;

/* Rows of an 8-bit depthwise convolution, from a band of interleaved lines. An output sums one dot
 * product for each segment. Offsets and strides count bytes.
 *
 * The weights are groups of signed integers as wide as the inputs. They lie in panels of
 * ULNA_DEPTHWISE_VECTORS vectors, each as [segment][channel]. */
enum { ULNA_DEPTHWISE_VECTORS = 4, ULNA_HELD_SEGMENTS = 3 };

typedef struct ulna_depthwise_band {
    const void *input;
    size_t input_row;
    size_t input_place;
    const uint32_t *vector_offsets; /* of each vector of channels, within a place */
    const uint32_t *segment_offsets;
    size_t segment_count;
    const void *weights; /* the panel of `first_channel` */
    /* With ULNA_HELD_SEGMENTS of four rows: a group that adds to every group of the weights. */
    uint32_t shared_weights;
    void *output;
    size_t output_row;
    size_t output_place;
    size_t rows;
    size_t places;
    size_t first_channel;
    size_t channels;
    const ulna_integer_epilogue *epilogue;
} ulna_depthwise_band;

/* Where 3x3 windows lie on an image that is read as it is. A place outside it is padding. */
typedef struct ulna_depthwise_image {
    size_t height;
    size_t width;
    size_t top; /* of the first window, like `left`; both may wrap below 0 */
    size_t left;
    size_t row_stride;
    size_t row_dilation;
    size_t stride;   /* 1 or 2 */
    size_t dilation; /* 1 unless the stride is */
    uint8_t padding;
    bool flips; /* the top bit of each byte, padding included */
} ulna_depthwise_image;

typedef struct ulna_integer_depthwise_kernels {
    void (*convolve)(const ulna_depthwise_band *band);
    /* Makes a group of each byte, which holds that of several rows. */
    ulna_staging_kernel stage;
    /* Takes up to a panel of channels to bytes, given the image in place of the band's lines. May
     * be null. */
    void (*slide)(const ulna_depthwise_band *band, const ulna_depthwise_image *image);
} ulna_integer_depthwise_kernels;

/* Part of one output row of a float depthwise convolution. Strides count floats. Output pixel p
 * with tap t meets column first_column + p * stride + t * dilation, or padding if there is none. */
typedef struct ulna_depthwise_row {
    const float *input; /* column 0 of the first input row that the window meets */
    size_t tap_rows;    /* that lie inside the image */
    size_t tap_row_stride;
    size_t columns;
    size_t column_stride;
    ptrdiff_t first_column;
    size_t stride;
    size_t dilation;
    size_t taps;
    const float *weights; /* [tap row][tap][weight_stride], from the first of `tap_rows` */
    size_t weight_stride;
    float *output;
    const float *residual; /* laid out like the output; may be null */
    size_t output_stride;
    size_t pixels;
    size_t channels;
    bool is_far; /* the image is too large for the core's caches, and these are all its channels */
    const ulna_float_epilogue *epilogue;
} ulna_depthwise_row;

typedef struct ulna_depthwise_kernels {
    void (*convolve_row)(const ulna_depthwise_row *row);
} ulna_depthwise_kernels;

/* A square of pixels to transform, for a block of outputs with that side. Strides count floats. The
 * points of a transformed square are a column apart, in row-major order. Channels are read, and
 * points written, in whole vectors. */
typedef struct ulna_squares {
    size_t block;
    size_t channels;
    const float *source;
    size_t source_row;
    size_t source_column;
    void *target;
    size_t target_column;
} ulna_squares;

/* The part of a block that lies in the output, and what becomes of it. */
typedef struct ulna_square_finish {
    size_t rows;
    size_t columns;
    size_t target_row;
    const float *residual; /* laid out like the target; may be null */
    size_t first_channel;
    const ulna_float_epilogue *floats;
    const ulna_integer_epilogue *integers;
} ulna_square_finish;

typedef struct ulna_winograd_kernels {
    void (*spread_inputs)(const ulna_squares *squares);
    void (*spread_weights)(const ulna_squares *squares);
    void (*gather_outputs)(const ulna_squares *squares, const ulna_square_finish *finish);

    /* For 8-bit layers, in blocks of 2x2; null where bytes multiply faster than int16. A word of
     * the inputs is a pair of int16, and one of the products four times an int32 sum. The outputs
     * are bytes, with strides to match, in whole vectors of channels. */
    const ulna_float_product_kernels *pair_products;
    void (*spread_pairs)(const ulna_squares *squares);
    void (*gather_bytes)(const ulna_squares *squares, const ulna_square_finish *finish);
} ulna_winograd_kernels;

/* ---- Elements ---- */

/* Quantised bytes plus or times another operand, clamped and encoded as bytes, in one pass. Each
 * tensor's data starts at the first element concerned. */
typedef struct ulna_byte_arithmetic {
    bool multiplies;
    const ulna_tensor *bytes;
    const ulna_tensor *other; /* of the same type, or float32 */
    const ulna_tensor *target;
    float lowest;
    float highest;
} ulna_byte_arithmetic;

/* These follow ulna_tensor_get and ulna_tensor_set, for `count` elements from `first`. */
typedef struct ulna_coding_kernels {
    void (*decode)(const ulna_tensor *tensor, size_t first, size_t count, float *values);
    void (*encode)(const ulna_tensor *tensor, size_t first, size_t count, const float *values);
    void (*look_up)(const uint8_t table[256], const uint8_t *bytes, size_t count, uint8_t *results);
    void (*combine)(const ulna_byte_arithmetic *arithmetic, size_t count);
} ulna_coding_kernels;

typedef void (*ulna_unary_kernel)(const ulna_unary_attributes *unary, const float *x, size_t count,
                                  float *results);
typedef void (*ulna_binary_kernel)(const float *a, const float *b, size_t count, float *results);

/* Results may overwrite an operand. A truth is 0 or 1. A function with no vector form is null. */
typedef struct ulna_elementwise_kernels {
    ulna_unary_kernel unary[ULNA_UNARY_COUNT];
    ulna_binary_kernel binary[ULNA_BINARY_COUNT];
    void (*select)(const float *conditions, const float *if_true, const float *if_false,
                   size_t count, float *results);
} ulna_elementwise_kernels;

/* Plain integers of whole bytes, widened. A function with no vector form is null. */
typedef struct ulna_integer_kernels {
    void (*decode)(const ulna_tensor *tensor, size_t first, size_t count, int64_t *values);
    void (*encode)(const ulna_tensor *tensor, size_t first, size_t count, const int64_t *values);
    void (*binary[ULNA_BINARY_COUNT])(const int64_t *a, const int64_t *b, size_t count,
                                      int64_t *results);
    void (*select)(const int64_t *conditions, const int64_t *if_true, const int64_t *if_false,
                   size_t count, int64_t *results);
} ulna_integer_kernels;

/* These give exactly what ulna_fixed_activation and ulna_accumulate_rescaled do. */
typedef struct ulna_fixed_point_kernels {
    void (*activate)(ulna_fixed_function function, int16_t *values, size_t count);
    void (*accumulate)(ulna_multiplier multiplier, const int32_t *sums, int16_t *totals,
                       size_t count);
} ulna_fixed_point_kernels;

/* ---- Reductions ---- */

typedef enum ulna_fold_function {
    ULNA_FOLD_SUM,
    ULNA_FOLD_MINIMUM,
    ULNA_FOLD_MAXIMUM,
    ULNA_FOLD_PRODUCT, /* this and the next are for floats alone */
    ULNA_FOLD_SQUARES,
} ulna_fold_function;

/* For each window and channel, folds the taps into one float, or one int32 if the source is int8,
 * uint8, int16 or int32. With no channels the last span of taps must be contiguous, the others are
 * ignored, and each window gives one result. */
typedef struct ulna_fold {
    ulna_fold_function function;
    ulna_type type;
    const void *source;
    ulna_span windows;
    ulna_span taps[ULNA_MAX_SPATIAL_RANK];
    size_t channels;
    void *results; /* window after window */
} ulna_fold;

typedef struct ulna_reduction_kernels {
    void (*fold)(const ulna_fold *fold);
    /* The least and the greatest of some floats and 0. NaN is passed over. */
    void (*find_range)(const float *values, size_t count, float extremes[2]);
} ulna_reduction_kernels;

/* Lines of `length` floats. With a stride of 1 they follow one another; with more, they lie side by
 * side and each steps by that stride. */
typedef struct ulna_float_lines {
    const float *values;
    size_t count;
    size_t length;
    size_t stride;
} ulna_float_lines;

/* Rows of floats become (x - mean) * factor * scale + offset. The first two come by row or by
 * column. Scales are by column, and may be null. Offsets come as the scales do or, with none, as
 * the means. */
typedef struct ulna_standardizing {
    const float *values;
    float *results;
    size_t rows;
    size_t length;
    bool is_by_row;
    const float *means;
    const float *factors;
    const float *scales;
    const float *offsets;
} ulna_standardizing;

enum { ULNA_MOST_SEARCHED_BYTES = 1 << 23 };

typedef struct ulna_line_kernels {
    void (*softmax)(const ulna_float_lines *lines, const ulna_softmax_attributes *softmax,
                    float *results);
    /* Each line's mean (0 unless `centered`), and its sum of squared distances from that. */
    void (*moments)(const ulna_float_lines *lines, bool centered, float *means, float *squares);
    void (*standardize)(const ulna_standardizing *job);
    /* The index of each line's extreme. NaN counts as above any number. */
    void (*find_extremes)(const ulna_float_lines *lines, const ulna_arg_reduce_attributes *search,
                          int32_t *indices);
    /* The same for runs of int8 or uint8. */
    void (*find_extreme_bytes)(const ulna_runs *runs, ulna_type type,
                               const ulna_arg_reduce_attributes *search, int32_t *indices);
} ulna_line_kernels;

/* ---- Fourier transforms ---- */

enum { ULNA_MOST_RADIX = 7 };

/* One pass of Stockham's transform, on a line for each lane. A point is two vectors: the real parts
 * and the imaginary. Passes before it have taken factors whose product is `done`. */
typedef struct ulna_fourier_pass {
    const float *source;
    float *target;
    const float *roots; /* every power of the length's root of unity, as two floats */
    size_t length;
    size_t done;
    size_t radix;
} ulna_fourier_pass;

typedef struct ulna_fourier_kernels {
    void (*pass)(const ulna_fourier_pass *pass);
} ulna_fourier_kernels;

/* ---- Data movement ---- */

/* Result row r is the sum of weights[t] times source row indices[t], for the r-th `taps` of each.
 */
typedef struct ulna_row_blend {
    const float *source;
    const int32_t *indices;
    const float *weights;
    size_t taps;
    size_t rows;
    size_t row_length;
    size_t count; /* of each row's elements to compute */
    float *results;
} ulna_row_blend;

/* Resizes lines of words along their length. Each vector of a result takes its taps from the one or
 * two vectors at its start in the source line. The last one ends with the line, if that is no
 * shorter, and so may overlap the one before. */
typedef struct ulna_spreading {
    const float *source;
    size_t source_length;
    size_t source_lines;
    const int32_t *sources; /* the source line of each result; null if it is the same one */
    float *results;
    size_t length;
    size_t lines;
    size_t taps;
    bool needs_two_vectors;
    const uint32_t *starts; /* by vector */
    const int32_t *orders;  /* [vector][tap][lane], from the start */
    const float *weights;   /* the same; null if one tap is copied */
} ulna_spreading;

static inline size_t ulna_spread_place(size_t vector, size_t lanes, size_t length) {
    return length < lanes || (vector + 1) * lanes <= length ? vector * lanes : length - lanes;
}

typedef struct ulna_spreading_kernels {
    void (*spread)(const ulna_spreading *spreading);
} ulna_spreading_kernels;

typedef struct ulna_movement_kernels {
    void (*copy)(const ulna_runs *runs);
    /* Run r comes from indices[r] source strides along. */
    void (*gather)(const ulna_runs *runs, const int32_t *indices);
    /* `count` source rows of `size` elements become `size` target rows of `count` elements. */
    void (*transpose)(const ulna_runs *rows, size_t element_size);
    void (*blend)(const ulna_row_blend *blend);
} ulna_movement_kernels;

typedef struct ulna_kernels {
    size_t lanes; /* floats in a vector */
    const ulna_float_product_kernels *float_products;
    const ulna_narrow_product_kernels *narrow_products;
    const ulna_integer_product_kernels *integer_products;

    const ulna_integer_depthwise_kernels *integer_depthwise;
    const ulna_depthwise_kernels *depthwise;
    const ulna_winograd_kernels *winograd;
    const ulna_coding_kernels *coding;
    const ulna_elementwise_kernels *elementwise;
    const ulna_integer_kernels *integers;
    const ulna_fixed_point_kernels *fixed_point;
    const ulna_reduction_kernels *reductions;
    const ulna_line_kernels *lines;
    const ulna_fourier_kernels *fourier;
    const ulna_spreading_kernels *spreading;
    const ulna_movement_kernels *movement;
} ulna_kernels;

#endif
