/* The parts of a convolution, and what their methods share. See convolution.h. */
#ifndef ULNA_BACKENDS_CPU_PART_H
#define ULNA_BACKENDS_CPU_PART_H

#include "backends/cpu/products/convolution.h"

/* Place j of a part stands for `merged` outputs from first_output + j * output_step. With tap t it
 * meets input place origin + j * stride + t * dilation. Merging neighbours along the width gives a
 * layer with few channels enough of them to fill a vector. */
typedef struct ulna_part_axis {
    size_t count;
    size_t merged;
    size_t first_output;
    size_t output_step;
    size_t size;
    size_t stride;
    size_t dilation;
    ptrdiff_t origin;
    size_t input;
    /* For merged output m, tap t is the weights' tap (base + m * by_output + t * by_tap) / divisor,
     * if that is a whole number and there is such a tap. */
    int64_t base;
    int64_t by_output;
    int64_t by_tap;
    int64_t divisor;
} ulna_part_axis;

typedef struct ulna_part ulna_part;

/* One turn of a part's stage: a rectangle of one plane, and a range of one group's channels. */
typedef struct ulna_tile {
    size_t group;
    size_t first[ULNA_MAX_SPATIAL_RANK];
    size_t rows;
    size_t columns;
    size_t first_channel;
    size_t channels;
    const uint8_t *image; /* the batch's input */
    const uint8_t *input_end;
    bool has_own_image;     /* it holds just the tile's pixels, one after another */
    uint8_t padding;        /* the byte that stands for 0 in an 8-bit input */
    const uint8_t *weights; /* the group's, packed */
    uint8_t *output;        /* at the first pixel and channel */
    const uint8_t *residual;
    size_t output_row; /* the stride between rows, in elements */
    ulna_float_epilogue floats;
    ulna_integer_epilogue integers;
    void *scratch;
} ulna_tile;

/* One group's weights, from element `first`, and where they are packed. For integers, `sums` takes
 * the sum of each channel's weights less their zero point. */
typedef struct ulna_packed_group {
    const ulna_tensor *weights;
    size_t first;
    size_t number;
    uint8_t *packed;
    int32_t *sums;
    /* The channels to pack now: all, unless the method `packs_in_slices`. */
    size_t first_channel;
    size_t end_channel;
} ulna_packed_group;

typedef struct ulna_method {
    const char *name;
    /* Sets the part's fields from `groups` on, and may give it details of its own. */
    void (*plan)(ulna_compiler *compiler, ulna_part *part);
    void (*pack)(const ulna_part *part, const ulna_packed_group *group);
    void (*compute)(const ulna_part *part, const ulna_tile *tile);
    bool packs_in_slices; /* cut where its tiles may be */
} ulna_method;

extern const ulna_method ulna_float_dense_method;
extern const ulna_method ulna_narrow_dense_method;
extern const ulna_method ulna_reduced_dense_method;
extern const ulna_method ulna_integer_dense_method;
extern const ulna_method ulna_float_depthwise_method;
extern const ulna_method ulna_integer_depthwise_method;

extern const ulna_method ulna_float_winograd_method;
extern const ulna_method ulna_integer_winograd_method;
bool ulna_suits_winograd(const ulna_convolution *convolution);

struct ulna_part {
    const ulna_convolution *convolution;
    const ulna_method *method;
    const ulna_float_product_kernels *floats;
    ulna_part_axis axes[ULNA_MAX_SPATIAL_RANK];
    size_t input_size;  /* of an element */
    uint8_t input_flip; /* gives a byte the signedness that the kernels take */
    size_t output_size;
    size_t output_strides[ULNA_MAX_SPATIAL_RANK]; /* between places, in elements */

    size_t groups;
    size_t channels;        /* of a group's output */
    size_t padded_channels; /* in the arrays by channel, which repeat if that is more */
    size_t packed_size;     /* of a group */
    int64_t format;         /* tells apart the ways in which the method packs */
    bool uses_row_sums;
    int32_t row_factor; /* minus the zero point that all the weights have, or else 0 */
    size_t tile_rows;
    size_t tile_columns;
    size_t place_multiple; /* of those two, unless they span the part; 0 means 1 */
    size_t slices;         /* of the channels, which are cut at multiples of the next */
    size_t channel_multiple;
    size_t place_cycles; /* for all of a group's channels */
    size_t scratch_size;
    const void *details;
    void *packing_room; /* for a method that needs some while it packs constant weights */

    /* For each set of weights and each group: the packed weights and their sums; the arrays by
     * channel. Both are made at compile time if they can be. */
    ulna_slot packed;
    ulna_slot arrays;
};

static inline bool ulna_part_is_integer(const ulna_part *part) {
    return part->convolution->finish != ULNA_FINISH_FLOATS;
}

/* A convolution that is not transposed as one prepared part, for a caller that computes its tiles
 * itself. Returns null if memory runs out. */
ulna_part *ulna_convolution_as_part(ulna_compiler *compiler, const ulna_convolution *convolution);

/* The channels of the part's next panel, in whole vectors. */
static inline size_t ulna_panel_width(const ulna_part *part, size_t remaining_channels) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const ulna_panel_shape panels =
        ulna_part_is_integer(part) ? kernels->integer_products->panels : part->floats->panels;
    return ulna_panel_vectors(panels, ulna_divide_up(remaining_channels, kernels->lanes)) *
           kernels->lanes;
}

/* ---- Weights and the arrays by channel (weights.c) ---- */

/* The weights' tap that a tap of the part stands for at one merged output, or -1. */
int64_t ulna_part_source_tap(const ulna_part *part, const size_t tap[ULNA_MAX_SPATIAL_RANK],
                             size_t merged);

/* Decodes evenly spaced weights. */
void ulna_read_weights(const ulna_part *part, const ulna_tensor *weights, size_t first,
                       ulna_span span, float *values);

/* Decodes consecutive weights of each of some channels, and makes a row of each depth. */
void ulna_turn_weights(const ulna_part *part, const ulna_tensor *weights, size_t first,
                       ulna_runs rows);

bool ulna_has_one_zero_point(const ulna_tensor *weights);

/* What is xored into a weight to make it signed. */
static inline uint8_t ulna_weight_flip(const ulna_tensor *weights) {
    return weights->type == ULNA_UINT8 ? 0x80 : 0;
}

/* Fills the part's `packed` and `arrays`, now or by stages. */
void ulna_part_prepare(ulna_compiler *compiler, ulna_part *part);

/* Points a tile at the weights and arrays of one set. */
void ulna_part_select_weights(const ulna_part *part, const ulna_frame *frame, size_t set,
                              ulna_tile *tile, ulna_rescaling *rescaling);

/* ---- Tiles (tiling.c cuts them, and tiles.c runs them) ---- */

/* The size of each of the fewest equal pieces of `count` that are at most `most`, as a multiple. */
size_t ulna_even_piece(size_t count, size_t most, size_t multiple);

/* The pointwise layer that made such an image was most likely shared out by channels. */
static inline bool ulna_has_few_pixels(const ulna_part *part) {
    return part->axes[ULNA_HEIGHT].input * part->axes[ULNA_WIDTH].input < part->channels;
}

/* Cuts the tiles smaller, until the threads can share them evenly. */
void ulna_part_share_out(const ulna_compiler *compiler, ulna_part *part, bool prefers_channels);

size_t ulna_count_tiles(const ulna_part *part);

size_t ulna_most_slices(const ulna_part *part);

/* The first channel of one of so many slices, or the end of the last. */
size_t ulna_slice_start(const ulna_part *part, size_t slice, size_t slices);

/* Sets a tile's channels. */
void ulna_slice_tile(const ulna_part *part, size_t slice, ulna_tile *tile);

/* Sets where the tile of that number lies, and returns its batch. */
size_t ulna_place_tile(const ulna_part *part, size_t number, ulna_tile *tile);

void ulna_part_emit(ulna_compiler *compiler, const ulna_part *part);

/* Offsets in a rectangle, row by row. Returns their count. */
size_t ulna_list_offsets(uint32_t *offsets, size_t first, ulna_span rows, ulna_span columns);

/* ---- Bands (band.c): the input that a tile meets, padded and in the kernels' form ---- */

/* Along one axis a band holds every place that the windows span or, where that would be more,
 * one run of places for each tap. */
typedef struct ulna_band_axis {
    bool is_by_tap;
    size_t places; /* for a whole tile */
    size_t window_pitch;
    size_t tap_pitch;
} ulna_band_axis;

ulna_band_axis ulna_band_axis_of(const ulna_part_axis *axis, size_t windows, bool is_by_tap);

/* Whether a band by tap is the smaller, however many windows it holds. */
bool ulna_taps_are_sparse(const ulna_part_axis *axis);

/* The input place that a place of the band holds, from the first window's. */
size_t ulna_band_source(const ulna_part_axis *axis, const ulna_band_axis *band, size_t place);

/* That for each place of the band, in memory that lives as long as the workload. */
const uint32_t *ulna_list_band_sources(ulna_compiler *compiler, const ulna_part_axis *axis,
                                       const ulna_band_axis *band);

/* Some lines of a band, each as wide as the tile needs. */
typedef struct ulna_band_lines {
    ulna_staging_kernel stage;
    uint8_t *target;
    size_t pixel_size; /* in the target */
    size_t line_size;
    size_t count;
    const uint8_t *source; /* a plane of the input, at its first channel; null if it is padding */
    size_t channels;
    const uint32_t *rows; /* each line's first, counted from the tile's first tap */
} ulna_band_lines;

/* It may write ULNA_STAGING_SLACK bytes past the last line. */
void ulna_stage_lines(const ulna_part *part, const ulna_tile *tile, const ulna_band_axis *band,
                      const ulna_band_lines *lines);

#endif
