/* The depthwise method for 8-bit data, on the same dot products as a dense layer.
 *
 * A line of the band interleaves several input rows, so that one dot product takes a column of
 * taps. Where windows overlap downwards, a line starts at every second row and serves the output
 * rows on both sides: the odd ones use weights shifted down by a row, which is their "phase".
 * Where channels are few, several neighbouring pixels are merged into one place to fill a panel.
 * Where channels are many and the window is 3x3, a kernel may slide over the image instead.
 */
#include "backends/cpu/products/integer_depthwise.h"

#include "graph/elements.h"
#include <limits.h>

enum {

    BAND_SIZE = ULNA_FIRST_CACHE * 3 / 4,
    LEAST_COLUMNS = 8,
    /* Whole rows are the quickest to stage, so channels are sliced only where they are many. */
    MOST_UNSLICED_CHANNELS = 256,
    SLICE_CHANNELS = 128,
    MOST_MERGED_PANELS = 3,
    LEAST_SLID_PLACES = 96, /* to share the cost of taking up a panel's weights */
};

static size_t count_pieces(const ulna_tensor *weights, size_t depth) {
    const ulna_type_traits *traits = ulna_traits(weights->type);
    int64_t pieces = 1;
    for (size_t slice = 0;
         depth == ULNA_MAX_DOT_DEPTH && slice < ulna_max_size(weights->quantization.count, 1);
         slice++) {
        const int64_t zero_point = ulna_zero_point(weights, slice);
        pieces = ulna_max(pieces, (traits->highest - zero_point + INT8_MAX - 1) / INT8_MAX);
        pieces = ulna_max(pieces, (traits->lowest - zero_point + INT8_MIN + 1) / INT8_MIN);
    }
    return (size_t)pieces;
}

/* The first line that an output row of the tile reads. */
static size_t first_line(const ulna_part *part, const ulna_depthwise_plan *plan, size_t row) {
    return plan->shares_lines ? row * part->axes[ULNA_HEIGHT].stride / 2
                              : row * plan->lines_a_window;
}

static size_t line_step(const ulna_depthwise_plan *plan) {
    return plan->shares_lines ? plan->depth / 2 : 1;
}

static size_t count_lines(const ulna_part *part, const ulna_depthwise_plan *plan, size_t rows) {
    return first_line(part, plan, rows - 1) + (plan->lines_a_window - 1) * line_step(plan) + 1;
}

static void lay_out_columns(const ulna_part *part, ulna_depthwise_plan *plan) {
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    plan->columns =
        ulna_band_axis_of(width, part->tile_columns,
                          ulna_taps_are_sparse(width) || width->dilation > part->tile_columns);
    plan->line_size =
        ulna_round_up(plan->columns.places * plan->slice * ULNA_GROUP_SIZE, ULNA_ALIGNMENT);
}

/* The count that fills its panels best. A vector may span pixels only if they are adjacent. */
static size_t pixels_to_merge(const ulna_part *part, const ulna_depthwise_plan *plan) {
    const size_t channels = part->channels;
    if (channels >= plan->panel ||
        (part->axes[ULNA_WIDTH].stride > 1 && channels % part->convolution->kernels->lanes != 0)) {
        return 1;
    }
    size_t best = 1;
    for (size_t merged = 2; merged * channels <= MOST_MERGED_PANELS * plan->panel; merged++) {
        if (merged * ulna_divide_up(best * channels, plan->panel) >
            best * ulna_divide_up(merged * channels, plan->panel)) {
            best = merged;
        }
    }
    return best;
}

/* The band is as wide as it can be while it still serves several rows from each window's lines. */
static void choose_tile(ulna_part *part, ulna_depthwise_plan *plan) {
    const size_t places =
        BAND_SIZE / (plan->slice * ULNA_GROUP_SIZE * part->axes[ULNA_WIDTH].stride);
    size_t rows = 2 * plan->lines_a_window;
    const size_t columns = ulna_max_size(places / count_lines(part, plan, rows), LEAST_COLUMNS);
    part->tile_columns = ulna_even_piece(part->axes[ULNA_WIDTH].count, columns, plan->merged);
    lay_out_columns(part, plan);
    while (count_lines(part, plan, rows + 2) * plan->line_size <= BAND_SIZE &&
           rows < part->axes[ULNA_HEIGHT].count) {
        rows += 2;
    }
    part->tile_rows = ulna_even_piece(part->axes[ULNA_HEIGHT].count, rows, 2);
    part->channel_multiple = plan->slice;
    part->place_multiple = plan->phases;
}

static void list_offsets(ulna_compiler *compiler, const ulna_part *part,
                         ulna_depthwise_plan *plan) {
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t lanes = part->convolution->kernels->lanes;
    const size_t lines = count_lines(part, plan, part->tile_rows);
    const size_t vectors = ulna_divide_up(plan->merged * plan->slice, lanes);
    uint32_t *next = ulna_cpu_allocate(compiler, lines + vectors + plan->segments, sizeof *next);
    if (next == nullptr) {
        return;
    }
    plan->line_rows = next;
    for (size_t line = 0; line < lines; line++) {
        *next++ = (uint32_t)(plan->shares_lines ? 2 * line
                                                : line / plan->lines_a_window * height->stride +
                                                      line % plan->lines_a_window * plan->depth *
                                                          height->dilation);
    }
    plan->vector_offsets = next;
    for (size_t channel = 0; channel < vectors * lanes; channel += lanes) {
        const size_t column = channel / plan->slice * plan->columns.window_pitch;
        *next++ = (uint32_t)((column * plan->slice + channel % plan->slice) * ULNA_GROUP_SIZE);
    }
    plan->segment_offsets = next;
    for (size_t piece = 0; piece < plan->pieces; piece++) {
        next += ulna_list_offsets(
            next, 0, (ulna_span){plan->lines_a_window, line_step(plan) * plan->line_size},
            (ulna_span){part->axes[ULNA_WIDTH].size,
                        plan->columns.tap_pitch * plan->slice * ULNA_GROUP_SIZE});
    }
}

/* Narrower images are quicker in a band, whose merged pixels fill the vectors. */
static bool can_slide(const ulna_part *part, const ulna_depthwise_plan *plan) {
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    const size_t least_channels = width->stride == 1 ? plan->panel * 3 / 4 : plan->panel / 2;
    return part->convolution->kernels->integer_depthwise->slide != nullptr &&
           part->convolution->finish == ULNA_FINISH_BYTES && plan->pieces == 1 &&
           part->axes[ULNA_HEIGHT].size == ULNA_HELD_SEGMENTS &&
           width->size == ULNA_HELD_SEGMENTS &&
           (width->stride == 1 || (width->stride == 2 && width->dilation == 1)) &&
           part->channels >= least_channels;
}

/* A tile's input stays in the first-level cache from one panel to the next. */
static void choose_sliding_tile(ulna_part *part, ulna_depthwise_plan *plan) {
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t row_size = part->axes[ULNA_WIDTH].input * part->channels * height->stride;
    part->tile_columns = part->axes[ULNA_WIDTH].count;
    part->tile_rows = ulna_even_piece(
        height->count,
        ulna_max_size(BAND_SIZE / row_size, ulna_divide_up(LEAST_SLID_PLACES, part->tile_columns)),
        1);
    part->channel_multiple = plan->panel;
}

static void plan_depthwise(ulna_compiler *compiler, ulna_part *part) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t taps = part->axes[ULNA_WIDTH].size;
    part->groups = 1;
    part->channels = (size_t)part->convolution->geometry.output_channels;
    ulna_depthwise_plan plan = {.depth = kernels->integer_products->depth,
                                .slice = part->channels <= MOST_UNSLICED_CHANNELS ? part->channels
                                                                                  : SLICE_CHANNELS,
                                .panel = ULNA_DEPTHWISE_VECTORS * kernels->lanes};
    const ulna_tensor *weights = &part->convolution->weights.tensor;
    plan.pieces = count_pieces(weights, plan.depth);
    if (plan.pieces == 2 && height->size < plan.depth && taps == ULNA_HELD_SEGMENTS &&
        weights->quantization.count == 1) {
        plan.pieces = 1;
        plan.shared = ulna_weight_flip(weights) - ulna_zero_point(weights, 0);
    }
    plan.slides = can_slide(part, &plan);
    plan.shares_lines =
        !plan.slides && height->size > 1 && height->dilation == 1 && height->stride <= 2;
    plan.merged = plan.slides ? 1 : pixels_to_merge(part, &plan);
    part->padded_channels = ulna_round_up(plan.merged * part->channels, plan.panel);
    plan.phases = plan.shares_lines && height->stride == 1 ? 2 : 1;
    plan.lines_a_window = ulna_divide_up(height->size + plan.phases - 1, plan.depth);
    plan.segments = plan.pieces * plan.lines_a_window * taps;
    part->packed_size = plan.phases * plan.segments * part->padded_channels * ULNA_GROUP_SIZE;
    part->format = (int64_t)(plan.phases + 2 * plan.pieces);
    part->place_cycles = (plan.segments + 3) * part->channels / kernels->lanes / 2 + 1;
    (plan.slides ? choose_sliding_tile : choose_tile)(part, &plan);
    ulna_part_share_out(compiler, part, ulna_has_few_pixels(part));
    if (!plan.slides) {
        lay_out_columns(part, &plan);
        list_offsets(compiler, part, &plan);
        part->scratch_size =
            count_lines(part, &plan, part->tile_rows) * plan.line_size + ULNA_STAGING_SLACK;
    }
    part->details = ulna_cpu_keep(compiler, &plan, sizeof plan);
}

static uint32_t shared_group(const ulna_part *part, size_t phase) {
    const ulna_depthwise_plan *plan = part->details;
    uint32_t group = 0;
    for (size_t row = 0; plan->shared != 0 && row < part->axes[ULNA_HEIGHT].size; row++) {
        group |= (uint32_t)(uint8_t)plan->shared << CHAR_BIT * (row + phase);
    }
    return group;
}

/* The tile's rows of one phase, for the channels that the band holds. */
static void convolve_phase(const ulna_part *part, const ulna_tile *tile, size_t phase, size_t done,
                           size_t channels) {
    const ulna_depthwise_plan *plan = part->details;
    const size_t channel = tile->first_channel + done;
    const size_t row_size = tile->output_row * part->output_size;
    ulna_depthwise_band band = {
        .input = tile->scratch,
        .input_row = first_line(part, plan, plan->phases) * plan->line_size,
        .input_place = plan->merged * plan->columns.window_pitch * plan->slice * ULNA_GROUP_SIZE,
        .vector_offsets = plan->vector_offsets,
        .segment_offsets = plan->segment_offsets,
        .segment_count = plan->segments,
        .weights = tile->weights +
                   (phase * part->padded_channels + channel) * plan->segments * ULNA_GROUP_SIZE,
        .shared_weights = shared_group(part, phase),
        .output = tile->output + phase * row_size + done * part->output_size,
        .output_row = plan->phases * row_size,
        .output_place = plan->merged * part->channels * part->output_size,
        .rows = plan->phases == 1 ? tile->rows : (tile->rows + 1 - phase) / 2,
        .places = tile->columns / plan->merged,
        .first_channel = channel,
        .channels = plan->merged * channels,
        .epilogue = &tile->integers};
    const ulna_integer_depthwise_kernels *kernels = part->convolution->kernels->integer_depthwise;
    kernels->convolve(&band);
    if (tile->columns % plan->merged != 0) {
        band.input = (const uint8_t *)band.input + band.places * band.input_place;
        band.output = (uint8_t *)band.output + band.places * band.output_place;
        band.places = 1;
        band.channels = tile->columns % plan->merged * channels;
        kernels->convolve(&band);
    }
}

static void slide_tile(const ulna_part *part, const ulna_tile *tile) {
    const ulna_depthwise_plan *plan = part->details;
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    const ulna_depthwise_image image = {
        .height = height->input,
        .width = width->input,
        .top = (size_t)height->origin + tile->first[ULNA_HEIGHT] * height->stride,
        .left = (size_t)width->origin + tile->first[ULNA_WIDTH] * width->stride,
        .row_stride = height->stride,
        .row_dilation = height->dilation,
        .stride = width->stride,
        .dilation = width->dilation,
        .padding = tile->padding,
        .flips = part->input_flip != 0};
    ulna_depthwise_band band = {.input_row = width->input * part->channels,
                                .input_place = part->channels,
                                .shared_weights = shared_group(part, 0),
                                .output_row = tile->output_row,
                                .output_place = part->channels,
                                .rows = tile->rows,
                                .places = tile->columns,
                                .epilogue = &tile->integers};
    for (size_t done = 0; done < tile->channels; done += plan->panel) {
        band.first_channel = tile->first_channel + done;
        band.channels = ulna_min_size(plan->panel, tile->channels - done);
        band.input = tile->image + band.first_channel;
        band.weights = tile->weights + band.first_channel * plan->segments * ULNA_GROUP_SIZE;
        band.output = tile->output + done;
        part->convolution->kernels->integer_depthwise->slide(&band, &image);
    }
}

static void compute_depthwise(const ulna_part *part, const ulna_tile *tile) {
    const ulna_depthwise_plan *plan = part->details;
    if (plan->slides) {
        slide_tile(part, tile);
        return;
    }
    ulna_band_lines lines = {.stage = part->convolution->kernels->integer_depthwise->stage,
                             .target = tile->scratch,
                             .pixel_size = plan->slice * ULNA_GROUP_SIZE,
                             .line_size = plan->line_size,
                             .count = count_lines(part, plan, tile->rows),
                             .rows = plan->line_rows};
    for (size_t done = 0; done < tile->channels; done += plan->slice) {
        lines.source = tile->image + tile->first_channel + done;
        lines.channels = ulna_min_size(plan->slice, tile->channels - done);
        ulna_stage_lines(part, tile, &plan->columns, &lines);
        for (size_t phase = 0; phase < plan->phases; phase++) {
            convolve_phase(part, tile, phase, done, lines.channels);
        }
    }
}

const ulna_method ulna_integer_depthwise_method = {"depthwise-int8", plan_depthwise,
                                                   ulna_pack_integer_depthwise, compute_depthwise};
