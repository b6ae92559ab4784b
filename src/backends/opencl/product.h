/* A convolution or matrix product in the terms of kernels/products.cl, and the kernels that run it.
 */
#ifndef ULNA_BACKENDS_OPENCL_PRODUCT_H
#define ULNA_BACKENDS_OPENCL_PRODUCT_H

#include "backends/opencl/compiler.h"
#include "ops/products.h"
#include "ops/window.h"

/* Strides in a tensor of weights. */
typedef struct ulna_cl_weight_steps {
    int64_t set;
    int64_t column;
    int64_t depth;
} ulna_cl_weight_steps;

typedef struct ulna_cl_product {
    const ulna_node *node;
    ulna_product_kind kind;
    int64_t sets;
    int64_t rows;
    int64_t columns;
    int64_t taps;
    int64_t depth;
    bool is_windowed;
    bool is_wide; /* its integer sums may pass 32 bits */
    ulna_geometry geometry;
    /* The input: each set's start, each row's start in that or else the image's axes, and the step
     * from channel to channel. */
    ulna_cl_view input_sets;
    ulna_cl_view input_rows;
    int64_t channel_step;
    ulna_cl_operand ranges; /* for dynamic sums: a scale for each of `range_rows` */
    ulna_cl_view range_rows;
    /* The weights as the model has them. `weight_sets` counts matrices. */
    ulna_cl_view weight_sets;
    int64_t weight_set_count;
    ulna_cl_weight_steps steps;
    int64_t
        channel_set_step; /* from one set's output channels to the next's; 0 if they share them */
} ulna_cl_product;

/* How constant weights are laid out for a kernel. */
typedef struct ulna_cl_layout {
    ulna_type type;
    ulna_cl_weight_steps steps;
    int64_t shift; /* what is taken from each integer, if not its zero point */
    bool takes_zero_points;
    bool is_image;
} ulna_cl_layout;

/* ---- weights.c ---- */

/* The output channels of all sets. */
size_t ulna_cl_channel_count(const ulna_cl_product *product);

ulna_cl_operand ulna_cl_pack_weights(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                                     const ulna_cl_layout *layout);

/* The narrowest type that holds the weights exactly, less any zero points, or as the precision has
 * them. */
ulna_type ulna_cl_weight_type(const ulna_cl_compiler *compiler, const ulna_cl_product *product);

/* Whether weights of that many elements can be an image. */
bool ulna_cl_fits_image(const ulna_cl_compiler *compiler, int64_t count, ulna_type type);

/* Adds the weights as WEIGHTS, with their steps. Without a layout they are read as they are. */
void ulna_cl_read_weights(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                          const ulna_cl_layout *layout);

/* Adds ZEROS, the weights' zero points less a shift, unless all are 0. Returns whether it did. */
bool ulna_cl_read_zero_points(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                              int64_t shift);

/* The integer bias less the input's zero point times each column's sum of weights. */
ulna_cl_operand ulna_cl_pack_offsets(ulna_cl_compiler *compiler, const ulna_cl_product *product);

/* ---- product.c ---- */

/* The sizes and the weights, but not yet the input. */
ulna_cl_product ulna_cl_describe_product(const ulna_node *node);

/* Defines what kernels/products.cl needs but for the chain. `bias` replaces the node's, unless
 * null. */
void ulna_cl_define_sums(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                         const ulna_cl_operand *bias);

/* Defines what kernels/rows.cl needs. */
void ulna_cl_define_rows(ulna_cl_compiler *compiler, const ulna_cl_product *product);

/* Whether the input can be read in aligned vectors of that many channels. */
bool ulna_cl_reads_vectors(const ulna_cl_product *product, int64_t width);

/* Defines a window's sizes, each with the endings _Z, _Y and _X. Those along X and the window's
 * height are macros if `is_fixed`. */
void ulna_cl_define_window(ulna_cl_compiler *compiler, const ulna_geometry *geometry,
                           bool is_fixed);

/* ---- The kernels. Those that return false have added nothing. ---- */

bool ulna_cl_is_depthwise(const ulna_node *node);
void ulna_cl_emit_depthwise(ulna_cl_compiler *compiler, const ulna_cl_product *product);
bool ulna_cl_emit_tiled(ulna_cl_compiler *compiler, const ulna_cl_product *product);
void ulna_cl_emit_direct(ulna_cl_compiler *compiler, const ulna_cl_product *product);

/* ---- tiling.c ---- */

typedef struct ulna_cl_tiling {
    const ulna_cl_product *product;
    ulna_cl_core core;
    int64_t element_size;
    bool gathers;
    const ulna_geometry *depthwise; /* of the convolution that is fused after it, or null */
} ulna_cl_tiling;

/* Whether the device has room for the smallest tiles, and for the smallest patches. */
bool ulna_cl_fits_tiles(const ulna_device *device);
bool ulna_cl_fits_patches(const ulna_device *device);
void ulna_cl_offer_tiles(ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling);

#endif
