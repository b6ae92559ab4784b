/* The depthwise method for 8-bit data, on the same dot products as a dense layer.
 *
 * A line of the band interleaves several input rows, so that one dot product takes a column of
 * taps. Where windows overlap downwards, a line starts at every second row and serves the output
 * rows on both sides: the odd ones use weights shifted down by a row, which is their "phase".
 * Where channels are few, several neighbouring pixels are merged into one place to fill a panel.
 */
#include <limits.h>
#include <string.h>

#include "backends/cpu/products/part.h"
#include "graph/elements.h"

enum {
    GROUP_SIZE = 4,
    BAND_SIZE = ULNA_FIRST_CACHE * 3 / 4,
    LEAST_COLUMNS = 8,
    /* Whole rows are the quickest to stage, so channels are sliced only where they are many. */
    MOST_UNSLICED_CHANNELS = 256,
    SLICE_CHANNELS = 128,
    MOST_MERGED_PANELS = 3,
};

typedef struct depthwise_plan {
    size_t depth; /* rows in a line */
    size_t slice; /* channels in a band */
    size_t panel; /* channels that the kernel takes at once */
    size_t merged;
    bool shares_lines;
    size_t phases;
    size_t lines_a_window;
    /* A weight less its zero point may not fit a byte; it is then the sum of this many that do. */
    size_t pieces;
    /* Or else, if it is not 0, it is a byte plus this, which all the weights share. */
    int32_t shared;
    size_t segments;
    ulna_band_axis columns;
    size_t line_size;
    const uint32_t *line_rows;
    const uint32_t *segment_offsets;
    const uint32_t *vector_offsets;
} depthwise_plan;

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
static size_t first_line(const ulna_part *part, const depthwise_plan *plan, size_t row) {
    return plan->shares_lines ? row * part->axes[ULNA_HEIGHT].stride / 2
                              : row * plan->lines_a_window;
}

static size_t line_step(const depthwise_plan *plan) {
    return plan->shares_lines ? plan->depth / 2 : 1;
}

static size_t count_lines(const ulna_part *part, const depthwise_plan *plan, size_t rows) {
    return first_line(part, plan, rows - 1) + (plan->lines_a_window - 1) * line_step(plan) + 1;
}

static void lay_out_columns(const ulna_part *part, depthwise_plan *plan) {
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    plan->columns =
        ulna_band_axis_of(width, part->tile_columns,
                          ulna_taps_are_sparse(width) || width->dilation > part->tile_columns);
    plan->line_size =
        ulna_round_up(plan->columns.places * plan->slice * GROUP_SIZE, ULNA_ALIGNMENT);
}

/* The count that fills its panels best. A vector may span pixels only if they are adjacent. */
static size_t pixels_to_merge(const ulna_part *part, const depthwise_plan *plan) {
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
static void choose_tile(ulna_part *part, depthwise_plan *plan) {
    const size_t places = BAND_SIZE / (plan->slice * GROUP_SIZE * part->axes[ULNA_WIDTH].stride);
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

static void list_offsets(ulna_compiler *compiler, const ulna_part *part, depthwise_plan *plan) {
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
        *next++ = (uint32_t)((column * plan->slice + channel % plan->slice) * GROUP_SIZE);
    }
    plan->segment_offsets = next;
    for (size_t piece = 0; piece < plan->pieces; piece++) {
        next += ulna_list_offsets(
            next, 0, (ulna_span){plan->lines_a_window, line_step(plan) * plan->line_size},
            (ulna_span){part->axes[ULNA_WIDTH].size,
                        plan->columns.tap_pitch * plan->slice * GROUP_SIZE});
    }
}

static void plan_depthwise(ulna_compiler *compiler, ulna_part *part) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t taps = part->axes[ULNA_WIDTH].size;
    part->groups = 1;
    part->channels = (size_t)part->convolution->geometry.output_channels;
    depthwise_plan plan = {
        .depth = kernels->integer_products->depth,
        .slice = part->channels <= MOST_UNSLICED_CHANNELS ? part->channels : SLICE_CHANNELS,
        .panel = ULNA_DEPTHWISE_VECTORS * kernels->lanes,
        .shares_lines = height->size > 1 && height->dilation == 1 && height->stride <= 2};
    plan.merged = pixels_to_merge(part, &plan);
    part->padded_channels = ulna_round_up(plan.merged * part->channels, plan.panel);
    plan.phases = plan.shares_lines && height->stride == 1 ? 2 : 1;
    plan.lines_a_window = ulna_divide_up(height->size + plan.phases - 1, plan.depth);
    const ulna_tensor *weights = &part->convolution->weights.tensor;
    plan.pieces = count_pieces(weights, plan.depth);
    if (plan.pieces == 2 && plan.lines_a_window == 1 && taps == ULNA_HELD_SEGMENTS &&
        weights->quantization.count == 1) {
        plan.pieces = 1;
        plan.shared = ulna_weight_flip(weights) - ulna_zero_point(weights, 0);
    }
    plan.segments = plan.pieces * plan.lines_a_window * taps;
    part->packed_size = plan.phases * plan.segments * part->padded_channels * GROUP_SIZE;
    part->format = (int64_t)(plan.phases + 2 * plan.pieces);
    part->place_cycles = (plan.segments + 3) * part->channels / kernels->lanes / 2 + 1;
    choose_tile(part, &plan);
    ulna_part_share_out(compiler, part, ulna_has_few_pixels(part));
    lay_out_columns(part, &plan);

    list_offsets(compiler, part, &plan);
    part->scratch_size =
        count_lines(part, &plan, part->tile_rows) * plan.line_size + ULNA_STAGING_SLACK;
    part->details = ulna_cpu_keep(compiler, &plan, sizeof plan);
}

/* A tap's weights less their zero points, for the panel from that channel. */
static void read_tap(const ulna_part *part, const ulna_tensor *weights, size_t start, size_t tap,
                     int16_t *values) {
    const ulna_weight_layout *layout = &part->convolution->layout;
    const depthwise_plan *plan = part->details;
    size_t channel = start % part->channels;
    for (size_t index = 0; index < plan->panel; index++) {
        const size_t element = channel * layout->channel + tap * layout->tap;
        const int64_t weight = weights->type == ULNA_INT8 ? ((const int8_t *)weights->data)[element]
                                                          : ulna_get_integer(weights, element);
        values[index] = (int16_t)(weight - ulna_zero_point(weights, channel));
        channel = channel + 1 == part->channels ? 0 : channel + 1;
    }
}

static void pack_tap(const ulna_part *part, const ulna_packed_group *group, size_t start,
                     size_t tap) {
    const depthwise_plan *plan = part->details;
    const size_t taps = part->axes[ULNA_WIDTH].size;
    const size_t panel = plan->panel;
    const int32_t bits = (int32_t)(CHAR_BIT * GROUP_SIZE / plan->depth);
    const int16_t highest = (int16_t)((1 << (bits - 1)) - 1);
    int16_t rest[ULNA_MOST_PANEL_CHANNELS];
    read_tap(part, group->weights, start, tap, rest);
    for (size_t index = 0; index < panel; index++) {
        group->sums[start + index] += rest[index];
        rest[index] = (int16_t)(rest[index] - plan->shared);
    }
    for (size_t piece = 0; piece < plan->pieces; piece++) {
        uint32_t shares[ULNA_MOST_PANEL_CHANNELS];
        for (size_t index = 0; index < panel; index++) {
            const int16_t share = (int16_t)ulna_clamp(rest[index], -highest - 1, highest);
            shares[index] = (uint32_t)share & ((1U << bits) - 1);
            rest[index] = (int16_t)(rest[index] - share);
        }
        for (size_t phase = 0; phase < plan->phases; phase++) {
            const size_t row = tap / taps + phase;
            const size_t segment =
                (piece * plan->lines_a_window + row / plan->depth) * taps + tap % taps;
            uint32_t *groups = (uint32_t *)group->packed +
                               (phase * part->padded_channels + start) * plan->segments +
                               segment * panel;
            const int32_t shift = (int32_t)(row % plan->depth) * bits;
            for (size_t index = 0; index < panel; index++) {
                groups[index] |= shares[index] << shift;
            }
        }
    }
}

static void pack_depthwise(const ulna_part *part, const ulna_packed_group *group) {
    const depthwise_plan *plan = part->details;
    memset(group->packed, 0, part->packed_size);
    memset(group->sums, 0, part->padded_channels * sizeof *group->sums);
    for (size_t start = 0; start < part->padded_channels; start += plan->panel) {
        for (size_t tap = 0; tap < part->axes[ULNA_HEIGHT].size * part->axes[ULNA_WIDTH].size;
             tap++) {
            pack_tap(part, group, start, tap);
        }
    }
}

static uint32_t shared_group(const ulna_part *part, size_t phase) {
    const depthwise_plan *plan = part->details;
    uint32_t group = 0;
    for (size_t row = 0; plan->shared != 0 && row < part->axes[ULNA_HEIGHT].size; row++) {
        group |= (uint32_t)(uint8_t)plan->shared << CHAR_BIT * (row + phase);
    }
    return group;
}

/* The tile's rows of one phase, for the channels that the band holds. */
static void convolve_phase(const ulna_part *part, const ulna_tile *tile, size_t phase, size_t done,
                           size_t channels) {
    const depthwise_plan *plan = part->details;
    const size_t channel = tile->first_channel + done;
    const size_t row_size = tile->output_row * part->output_size;
    ulna_depthwise_band band = {
        .input = tile->scratch,
        .input_row = first_line(part, plan, plan->phases) * plan->line_size,
        .input_place = plan->merged * plan->columns.window_pitch * plan->slice * GROUP_SIZE,
        .vector_offsets = plan->vector_offsets,
        .segment_offsets = plan->segment_offsets,
        .segment_count = plan->segments,
        .weights =
            tile->weights + (phase * part->padded_channels + channel) * plan->segments * GROUP_SIZE,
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

static void compute_depthwise(const ulna_part *part, const ulna_tile *tile) {
    const depthwise_plan *plan = part->details;
    ulna_band_lines lines = {.stage = part->convolution->kernels->integer_depthwise->stage,
                             .target = tile->scratch,
                             .pixel_size = plan->slice * GROUP_SIZE,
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

const ulna_method ulna_integer_depthwise_method = {"depthwise-int8", plan_depthwise, pack_depthwise,
                                                   compute_depthwise};
