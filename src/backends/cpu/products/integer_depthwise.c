/* The depthwise method for 8-bit data, on the same dot products as a dense layer.
 *
 * A line of the band interleaves several input rows, so that one dot product takes a column of
 * taps. Where windows overlap downwards, a line starts at every second row and serves the output
 * rows on both sides: the odd ones use weights shifted down by a row, which is their "phase".
 */
#include <string.h>

#include "backends/cpu/products/part.h"
#include "graph/elements.h"

enum { GROUP_SIZE = 4, SLICE_VECTORS = 4, BAND_SIZE = ULNA_FIRST_CACHE * 5 / 8, MOST_COLUMNS = 64 };

typedef struct depthwise_plan {
    size_t depth; /* rows in a line */
    size_t slice; /* channels in a band */
    bool shares_lines;
    size_t phases;
    size_t lines_a_window;
    /* A weight less its zero point may not fit a byte; it is then the sum of this many that do. */
    size_t pieces;
    size_t segments;
    ulna_band_axis columns;
    size_t line_size;
    const uint32_t *segment_offsets;
    size_t band_offset; /* in the scratch memory, after two lists by pixel */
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
    plan->line_size = plan->columns.places * plan->slice * GROUP_SIZE;
}

/* The band is about as tall as it is wide, so that little of it is margin. */
static void choose_tile(ulna_part *part, depthwise_plan *plan) {
    const size_t places = BAND_SIZE / (plan->slice * GROUP_SIZE * part->axes[ULNA_WIDTH].stride);
    const size_t columns =
        (size_t)ulna_clamp((int64_t)(places / count_lines(part, plan, 4)), 16, MOST_COLUMNS);
    part->tile_columns = ulna_even_piece(part->axes[ULNA_WIDTH].count, columns, 1);
    lay_out_columns(part, plan);
    size_t rows = 4;
    while (count_lines(part, plan, rows + 2) * plan->line_size <= BAND_SIZE &&
           rows < part->axes[ULNA_HEIGHT].count) {
        rows += 2;
    }
    part->tile_rows = ulna_even_piece(part->axes[ULNA_HEIGHT].count, rows, 2);
    part->channel_multiple = plan->slice;
}

static void plan_depthwise(ulna_compiler *compiler, ulna_part *part) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t taps = part->axes[ULNA_WIDTH].size;
    part->groups = 1;
    part->channels = (size_t)part->convolution->geometry.output_channels;
    part->padded_channels = ulna_round_up(part->channels, kernels->lanes);
    depthwise_plan plan = {.depth = kernels->integer_products->depth,
                           .slice = ulna_min_size(part->channels, SLICE_VECTORS * kernels->lanes),
                           .shares_lines =
                               height->size > 1 && height->dilation == 1 && height->stride <= 2};
    plan.phases = plan.shares_lines && height->stride == 1 ? 2 : 1;
    plan.lines_a_window = ulna_divide_up(height->size + plan.phases - 1, plan.depth);
    plan.pieces = count_pieces(&part->convolution->weights.tensor, plan.depth);
    plan.segments = plan.pieces * plan.lines_a_window * taps;
    part->packed_size = plan.phases * plan.segments * part->padded_channels * GROUP_SIZE;
    part->format = (int64_t)plan.phases;
    part->place_cycles = (plan.segments + 6) * part->padded_channels / kernels->lanes;
    choose_tile(part, &plan);
    ulna_part_share_out(compiler, part, ulna_has_few_pixels(part));
    lay_out_columns(part, &plan);

    uint32_t *offsets = ulna_cpu_allocate(compiler, plan.segments, sizeof *offsets);
    for (size_t listed = 0; offsets != NULL && listed < plan.segments;) {
        listed +=
            ulna_list_offsets(offsets + listed, 0,
                              (ulna_span){plan.lines_a_window, line_step(&plan) * plan.line_size},
                              (ulna_span){taps, plan.columns.tap_pitch * plan.slice * GROUP_SIZE});
    }
    plan.segment_offsets = offsets;
    plan.band_offset = ulna_round_up(
        2 * plan.phases * part->tile_rows * part->tile_columns * sizeof(uint32_t), ULNA_ALIGNMENT);
    part->scratch_size = plan.band_offset +
                         count_lines(part, &plan, part->tile_rows) * plan.line_size +
                         ULNA_STAGING_SLACK;
    part->details = ulna_cpu_keep(compiler, &plan, sizeof plan);
}

/* The channels of one panel. */
typedef struct panel {
    size_t start;
    size_t width;
    size_t end;
} panel;

/* Enters one piece of each of a tap's weights at one row of the window. */
static void pack_piece(const ulna_part *part, uint8_t *segments, panel own, size_t row,
                       const int16_t *shares) {
    const depthwise_plan *plan = part->details;
    const size_t size = GROUP_SIZE / plan->depth;
    uint8_t *target = segments +
                      row / plan->depth * part->axes[ULNA_WIDTH].size * own.width * GROUP_SIZE +
                      row % plan->depth * size;
    for (size_t index = 0; index < own.end - own.start; index++) {
        target[index * GROUP_SIZE] = (uint8_t)shares[index];
        target[index * GROUP_SIZE + size - 1] = (uint8_t)(shares[index] >> 8 * (size - 1));
    }
}

static void pack_tap(const ulna_part *part, const ulna_packed_group *group, panel own, size_t tap) {
    const ulna_weight_layout *layout = &part->convolution->layout;
    const depthwise_plan *plan = part->details;
    const size_t taps = part->axes[ULNA_WIDTH].size;
    int16_t rest[ULNA_MAX_VECTOR_BYTES];
    int16_t shares[ULNA_MAX_VECTOR_BYTES];
    for (size_t index = 0; index < own.end - own.start; index++) {
        const size_t channel = own.start + index;
        rest[index] = (int16_t)(ulna_get_integer(group->weights,
                                                 channel * layout->channel + tap * layout->tap) -
                                ulna_zero_point(group->weights, channel));
        group->sums[channel] += rest[index];
    }
    for (size_t piece = 0; piece < plan->pieces; piece++) {
        for (size_t index = 0; index < own.end - own.start; index++) {
            shares[index] =
                (int16_t)(plan->depth == GROUP_SIZE ? ulna_clamp(rest[index], INT8_MIN, INT8_MAX)
                                                    : rest[index]);
            rest[index] = (int16_t)(rest[index] - shares[index]);
        }
        for (size_t phase = 0; phase < plan->phases; phase++) {
            const size_t first = (phase * part->padded_channels + own.start) * plan->segments +
                                 (piece * plan->lines_a_window * taps + tap % taps) * own.width;
            pack_piece(part, group->packed + first * GROUP_SIZE, own, tap / taps + phase, shares);
        }
    }
}

static void pack_depthwise(const ulna_part *part, const ulna_packed_group *group) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const size_t slice = SLICE_VECTORS * kernels->lanes;
    memset(group->packed, 0, part->packed_size);
    memset(group->sums, 0, part->padded_channels * sizeof *group->sums);
    for (panel own = {0}; own.start < part->channels; own.start += own.width) {
        const size_t remaining =
            ulna_min_size(slice - own.start % slice, part->padded_channels - own.start);
        own.width = ulna_panel_width(part, remaining);
        own.end = ulna_min_size(own.start + own.width, part->channels);
        for (size_t tap = 0; tap < part->axes[ULNA_HEIGHT].size * part->axes[ULNA_WIDTH].size;
             tap++) {
            pack_tap(part, group, own, tap);
        }
    }
}

static void stage_band(const ulna_part *part, const ulna_tile *tile, size_t first_channel,
                       size_t channels) {
    const depthwise_plan *plan = part->details;
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t row_size = part->axes[ULNA_WIDTH].input * part->channels;
    const size_t top = (size_t)height->origin + tile->first[ULNA_HEIGHT] * height->stride;
    ulna_interleaved_rows rows = {.padding = tile->padding};
    ulna_band_line line = {(uint8_t *)tile->scratch + plan->band_offset, plan->slice * GROUP_SIZE,
                           tile->image + first_channel, channels, &rows};
    for (size_t index = 0; index < count_lines(part, plan, tile->rows);
         index++, line.target += plan->line_size) {
        const size_t first =
            plan->shares_lines ? 2 * index
                               : index / plan->lines_a_window * height->stride +
                                     index % plan->lines_a_window * plan->depth * height->dilation;
        for (size_t row = 0; row < plan->depth; row++) {
            const size_t y = top + first + row * height->dilation;
            rows.is_padding[row] = y >= height->input;
            rows.offsets[row] = rows.is_padding[row] ? 0 : (ptrdiff_t)(y * row_size);
        }
        ulna_stage_line(part, tile, &plan->columns, &line);
    }
}

/* The tile's rows of one phase, but for its channels. */
static ulna_product_block block_of(const ulna_part *part, const ulna_tile *tile, size_t phase) {
    const depthwise_plan *plan = part->details;
    const size_t pixels = tile->rows * tile->columns;
    const size_t rows = ulna_divide_up(tile->rows - phase, plan->phases);
    const size_t row_size = part->output_strides[ULNA_HEIGHT] * part->output_size;
    uint32_t *inputs = (uint32_t *)tile->scratch + 2 * phase * pixels;
    uint32_t *outputs = inputs + pixels;
    ulna_list_offsets(
        inputs, 0, (ulna_span){rows, first_line(part, plan, plan->phases) * plan->line_size},
        (ulna_span){tile->columns, plan->columns.window_pitch * plan->slice * GROUP_SIZE});
    ulna_list_offsets(outputs, phase * row_size, (ulna_span){rows, plan->phases * row_size},
                      (ulna_span){tile->columns, part->channels * part->output_size});
    return (ulna_product_block){.input = (const uint8_t *)tile->scratch + plan->band_offset,
                                .input_offsets = inputs,
                                .segment_offsets = plan->segment_offsets,
                                .segment_count = plan->segments,
                                .steps = 1,
                                .output_offsets = outputs,
                                .rows = rows * tile->columns,
                                .integers = &tile->integers};
}

static void compute_depthwise(const ulna_part *part, const ulna_tile *tile) {
    const depthwise_plan *plan = part->details;
    const size_t phases = ulna_min_size(plan->phases, tile->rows);
    ulna_product_block blocks[2];
    for (size_t phase = 0; phase < phases; phase++) {
        blocks[phase] = block_of(part, tile, phase);
    }
    for (size_t done = 0; done < tile->channels; done += plan->slice) {
        const size_t channel = tile->first_channel + done;
        const size_t channels = ulna_min_size(plan->slice, tile->channels - done);
        stage_band(part, tile, channel, channels);
        for (size_t phase = 0; phase < phases; phase++) {
            ulna_product_block *block = &blocks[phase];
            block->weights = tile->weights + (phase * part->padded_channels + channel) *
                                                 plan->segments * GROUP_SIZE;
            block->output = tile->output + done * part->output_size;
            block->first_channel = channel;
            block->channels = channels;
            part->convolution->kernels->integer_products->multiply_depthwise(block);
        }
    }
}

const ulna_method ulna_integer_depthwise_method = {"depthwise-int8", plan_depthwise, pack_depthwise,
                                                   compute_depthwise};
