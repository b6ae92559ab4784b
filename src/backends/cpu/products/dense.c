/* The dense method: a tile is a matrix product whose rows are windows on a band of the input, or on
 * the input itself where that needs no padding and no change of form. */
#include "backends/cpu/products/dense.h"

enum {
    ROW_MULTIPLE = 24, /* of every tile height that the kernels favour */
    LEAST_PIXELS = 48, /* to share the cost of bringing each weight into the cache */
    MOST_PIXELS = 1536,
    MOST_LEAST_ROWS = 32,
    MOST_STEPS_FOR_TALL_TILES = 1 << 16, /* so that offsets in a band fit 32 bits */
};

/* Where a tile's pixels lie, in bytes from its first. */
typedef struct pixel_list {
    size_t row_stride;
    size_t column_stride;
    const uint32_t *offsets; /* for a whole tile */
} pixel_list;

typedef struct dense_plan {
    ulna_dense_layout layout;
    ulna_band_axis band[ULNA_MAX_SPATIAL_RANK];
    size_t band_strides[ULNA_MAX_SPATIAL_RANK]; /* in bytes */
    size_t input_strides[ULNA_MAX_SPATIAL_RANK];
    const uint32_t *band_rows;
    const uint32_t *band_segments;
    const uint32_t *input_segments; /* null if the kernels cannot read the input as it is */
    pixel_list band_pixels;
    pixel_list input_pixels;
    pixel_list output_pixels;
    size_t band_offset;  /* in the scratch memory, after three lists by pixel */
    size_t panel_offset; /* of one that has been unpacked, after the band */
} dense_plan;

static size_t staged_size(const ulna_dense_layout *layout) {
    return sizeof(float) / layout->group_depth;
}

static void find_zero_points(ulna_part *part) {
    const ulna_tensor *weights = &part->convolution->weights.tensor;
    const bool are_equal = ulna_has_one_zero_point(weights);
    part->row_factor = are_equal ? ulna_weight_flip(weights) - ulna_zero_point(weights, 0) : 0;
    part->uses_row_sums = !are_equal || part->row_factor != 0;
}

/* A tile stays in the first-level cache if the weights fit beside it, or else in the second. */
static void choose_tile(ulna_part *part, const ulna_dense_layout *layout) {
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    const size_t inputs = ulna_min_size(height->stride, height->size) *
                          ulna_min_size(width->stride, width->size) * part->axes[ULNA_DEPTH].size;
    const size_t pixel_size =
        inputs * layout->depth * staged_size(layout) + part->channels * part->output_size;
    const size_t budget =
        part->packed_size <= ULNA_FIRST_CACHE / 2 ? ULNA_FIRST_CACHE / 2 : ULNA_SECOND_CACHE / 4;
    const size_t pixels =
        (size_t)ulna_clamp((int64_t)(budget / pixel_size), LEAST_PIXELS, MOST_PIXELS);
    /* Tall windows want tall tiles, or most of each band would be its margins. */
    const size_t window_rows = part->convolution->producer == nullptr ? height->size : 2;
    const bool band_is_bounded = layout->segments * layout->steps <= MOST_STEPS_FOR_TALL_TILES;
    const size_t least_rows =
        window_rows > 1 && height->count > 1 && band_is_bounded
            ? ulna_min_size(height->count, ulna_min_size(2 * window_rows, MOST_LEAST_ROWS))
            : 1;
    const size_t columns = ulna_max_size(pixels / least_rows, 2 * ROW_MULTIPLE);
    part->tile_columns = width->count <= columns + ROW_MULTIPLE
                             ? width->count
                             : ulna_even_piece(width->count, columns, ROW_MULTIPLE);
    part->tile_rows = ulna_even_piece(
        height->count, ulna_max_size(ulna_divide_up(pixels, part->tile_columns), least_rows), 1);
    part->channel_multiple = layout->panels.usual_vectors * part->convolution->kernels->lanes;
}

static const uint32_t *list_segments(ulna_compiler *compiler, const ulna_part *part,
                                     const ulna_dense_layout *layout,
                                     const size_t tap_strides[ULNA_MAX_SPATIAL_RANK]) {
    uint32_t *offsets = ulna_cpu_allocate(compiler, layout->segments, sizeof *offsets);
    const ulna_span rows = {part->axes[ULNA_HEIGHT].size, tap_strides[ULNA_HEIGHT]};
    const ulna_span columns = {part->axes[ULNA_WIDTH].size / layout->taps_a_segment,
                               tap_strides[ULNA_WIDTH]};
    size_t listed = 0;
    for (size_t plane = 0; offsets != nullptr && listed < layout->segments; plane++) {
        listed +=
            ulna_list_offsets(offsets + listed, plane * tap_strides[ULNA_DEPTH], rows, columns);
    }
    return offsets;
}

static pixel_list list_pixels(ulna_compiler *compiler, const ulna_part *part, size_t row_stride,
                              size_t column_stride) {
    uint32_t *offsets =
        ulna_cpu_allocate(compiler, part->tile_rows * part->tile_columns, sizeof *offsets);
    if (offsets != nullptr) {
        ulna_list_offsets(offsets, 0, (ulna_span){part->tile_rows, row_stride},
                          (ulna_span){part->tile_columns, column_stride});
    }
    return (pixel_list){row_stride, column_stride, offsets};
}

/* A tile that is narrower than the others has its list made in the room given. */
static const uint32_t *offsets_of(const ulna_part *part, const ulna_tile *tile,
                                  const pixel_list *list, uint32_t *room) {
    if (tile->rows == 1 || tile->columns == part->tile_columns) {
        return list->offsets;
    }
    ulna_list_offsets(room, 0, (ulna_span){tile->rows, list->row_stride},
                      (ulna_span){tile->columns, list->column_stride});
    return room;
}

static bool can_read_input(const ulna_part *part, const ulna_dense_layout *layout) {
    const bool is_in_form = staged_size(layout) == part->input_size && part->input_flip == 0 &&
                            !part->uses_row_sums &&
                            layout->taps_a_segment * layout->depth % layout->group_depth == 0;
    return is_in_form && (part->groups == 1 || layout->taps_a_segment == 1);
}

static void lay_out_band(ulna_compiler *compiler, ulna_part *part, dense_plan *plan) {
    const ulna_dense_layout *layout = &plan->layout;
    const size_t windows[ULNA_MAX_SPATIAL_RANK] = {1, part->tile_rows, part->tile_columns};
    size_t band_size = layout->depth * staged_size(layout);
    size_t input_size = (size_t)part->convolution->geometry.input_channels * part->input_size;
    size_t band_taps[ULNA_MAX_SPATIAL_RANK];
    size_t input_taps[ULNA_MAX_SPATIAL_RANK];
    for (size_t index = ULNA_MAX_SPATIAL_RANK; index-- > 0;) {
        const ulna_part_axis *axis = &part->axes[index];
        const bool is_joined = index == ULNA_WIDTH && layout->taps_a_segment > 1;
        const bool is_by_tap =
            !is_joined && (ulna_taps_are_sparse(axis) || axis->dilation > windows[index]);
        plan->band[index] = ulna_band_axis_of(axis, windows[index], is_by_tap);
        plan->band_strides[index] = band_size;
        plan->input_strides[index] = input_size;
        band_taps[index] = plan->band[index].tap_pitch * band_size;
        input_taps[index] = axis->dilation * input_size;
        band_size *= plan->band[index].places;
        input_size *= axis->input;
    }
    plan->band_rows =
        ulna_list_band_sources(compiler, &part->axes[ULNA_HEIGHT], &plan->band[ULNA_HEIGHT]);
    plan->band_segments = list_segments(compiler, part, layout, band_taps);
    /* A producer leaves a tile's input as a band would hold it. */
    plan->band_pixels = list_pixels(
        compiler, part, plan->band[ULNA_HEIGHT].window_pitch * plan->band_strides[ULNA_HEIGHT],
        plan->band[ULNA_WIDTH].window_pitch * plan->band_strides[ULNA_WIDTH]);
    if (can_read_input(part, layout) && layout->segments > 0) {
        plan->input_segments = list_segments(compiler, part, layout, input_taps);
        plan->input_pixels = list_pixels(
            compiler, part, part->axes[ULNA_HEIGHT].stride * plan->input_strides[ULNA_HEIGHT],
            part->axes[ULNA_WIDTH].stride * plan->input_strides[ULNA_WIDTH]);
    }
    plan->output_pixels =
        list_pixels(compiler, part, part->output_strides[ULNA_HEIGHT] * part->output_size,
                    part->output_strides[ULNA_WIDTH] * part->output_size);
    plan->band_offset = ulna_round_up(3 * part->tile_rows * part->tile_columns * sizeof(uint32_t) +
                                          ULNA_MAX_VECTOR_BYTES,
                                      ULNA_ALIGNMENT);
    part->scratch_size = plan->band_offset + band_size + ULNA_STAGING_SLACK;
}

static void plan_dense(ulna_compiler *compiler, ulna_part *part) {
    const ulna_convolution *convolution = part->convolution;
    const size_t lanes = convolution->kernels->lanes;
    dense_plan plan = {.layout = ulna_dense_layout_of(part)};
    const size_t steps = plan.layout.segments * plan.layout.steps;
    part->groups = (size_t)convolution->geometry.groups;
    part->channels = part->axes[ULNA_WIDTH].merged * (size_t)convolution->geometry.output_channels /
                     part->groups;
    part->padded_channels = ulna_round_up(part->channels, lanes);
    part->packed_size =
        ulna_dense_size(&plan.layout, part->padded_channels) >> plan.layout.has_nibbles;
    if (part->method == &ulna_narrow_dense_method) {
        part->packed_size = part->channels * plan.layout.segments *
                            ulna_round_up(plan.layout.steps, lanes) * sizeof(float);
    }
    part->format = (int64_t)plan.layout.taps_a_segment;
    if (ulna_part_is_integer(part)) {
        find_zero_points(part);
    }
    const size_t pixels = part->axes[ULNA_HEIGHT].count * part->axes[ULNA_WIDTH].count;
    /* Two multiplies a cycle, unless there are too few pixels to hide the loading of floats. */
    part->place_cycles = (steps + 4) * (part->padded_channels / lanes) *
                         (pixels < 4 && !ulna_part_is_integer(part) ? 3 : 1) / 2;
    choose_tile(part, &plan.layout);
    const bool weights_are_larger =
        convolution->producer == nullptr &&
        part->channels * plan.layout.segments * plan.layout.taps_a_segment > pixels;
    ulna_part_share_out(compiler, part, weights_are_larger);
    lay_out_band(compiler, part, &plan);
    if (plan.layout.has_nibbles) {
        const size_t panel_size =
            ulna_dense_size(&plan.layout, plan.layout.panels.most_vectors * lanes);
        part->packing_room = ulna_cpu_allocate(compiler, panel_size, 1);
        plan.panel_offset = ulna_round_up(part->scratch_size, ULNA_ALIGNMENT);
        part->scratch_size = plan.panel_offset + panel_size;
    }
    part->details = ulna_cpu_keep(compiler, &plan, sizeof plan);
}

static ptrdiff_t first_input(const ulna_part *part, const ulna_tile *tile, size_t index) {
    return part->axes[index].origin + (ptrdiff_t)(tile->first[index] * part->axes[index].stride);
}

/* The input at the tile's first tap, or null if any of its taps meets padding. */
static const uint8_t *unpadded_input(const ulna_part *part, const dense_plan *plan,
                                     const ulna_tile *tile) {
    const size_t windows[ULNA_MAX_SPATIAL_RANK] = {1, tile->rows, tile->columns};
    size_t offset = tile->group * plan->layout.depth * part->input_size;
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        const ulna_part_axis *axis = &part->axes[index];
        const ptrdiff_t first = first_input(part, tile, index);
        if (first < 0 ||
            (size_t)first + ulna_band_axis_of(axis, windows[index], false).places > axis->input) {
            return nullptr;
        }
        offset += (size_t)first * plan->input_strides[index];
    }
    return tile->image + offset;
}

static void stage_band(const ulna_part *part, const dense_plan *plan, const ulna_tile *tile,
                       void *band) {
    const ulna_part_axis *depth = &part->axes[ULNA_DEPTH];
    const ulna_band_axis *rows = &plan->band[ULNA_HEIGHT];
    ulna_band_lines lines = {
        .stage = ulna_part_is_integer(part) ? part->convolution->kernels->integer_products->stage
                                            : part->floats->stage,
        .target = band,
        .pixel_size = plan->band_strides[ULNA_WIDTH],
        .line_size = plan->band_strides[ULNA_HEIGHT],
        .count = rows->places - (part->tile_rows - tile->rows) * rows->window_pitch,
        .channels = plan->layout.depth,
        .rows = plan->band_rows};
    const uint8_t *image = tile->image + tile->group * lines.channels * part->input_size;
    for (size_t plane = 0; plane < plan->band[ULNA_DEPTH].places; plane++) {
        const size_t z = (size_t)first_input(part, tile, ULNA_DEPTH) +
                         ulna_band_source(depth, &plan->band[ULNA_DEPTH], plane);
        lines.source = z < depth->input ? image + z * plan->input_strides[ULNA_DEPTH] : nullptr;
        ulna_stage_lines(part, tile, &plan->band[ULNA_WIDTH], &lines);
        lines.target += plan->band_strides[ULNA_DEPTH];
    }
}

static const uint8_t *reduce_own_image(const ulna_part *part, const ulna_tile *tile,
                                       uint8_t *band) {
    static const uint32_t ONLY_ROW = 0;
    const size_t size = tile->rows * tile->columns *
                        (size_t)part->convolution->geometry.input_channels * sizeof(float);
    part->floats->stage(&(ulna_staging){.runs = {band, tile->image, size, 1},
                                        .limit = tile->image + size,
                                        .height = 1,
                                        .rows = &ONLY_ROW,
                                        .lines = 1});
    return band;
}

static void choose_input(const ulna_part *part, const dense_plan *plan, const ulna_tile *tile,
                         uint32_t *room, ulna_product_block *block) {
    block->segment_offsets = plan->band_segments;
    uint8_t *band = (uint8_t *)tile->scratch + plan->band_offset;
    if (tile->has_own_image) {
        block->input = part->floats->depth == 1 ? tile->image : reduce_own_image(part, tile, band);
        block->input_offsets = plan->band_pixels.offsets;
        return;
    }
    block->input = plan->input_segments == nullptr ? nullptr : unpadded_input(part, plan, tile);
    if (block->input != nullptr) {
        block->segment_offsets = plan->input_segments;
        block->input_offsets = offsets_of(part, tile, &plan->input_pixels, room);
        return;
    }
    if (block->segment_count > 0) {
        stage_band(part, plan, tile, band);
    }
    block->input = band;
    block->input_offsets = offsets_of(part, tile, &plan->band_pixels, room);
}

static void multiply_nibbles(const ulna_part *part, const ulna_tile *tile,
                             ulna_product_block block) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const dense_plan *plan = part->details;
    const uint8_t *nibbles = block.weights;
    int8_t *panel = (int8_t *)tile->scratch + plan->panel_offset;
    block.weights = panel;
    for (size_t done = 0; done < tile->channels; done += block.channels) {
        const size_t width = ulna_panel_width(part, tile->channels - done);
        const size_t size = ulna_dense_size(&plan->layout, width) / 2;
        kernels->integer_products->unpack_nibbles(nibbles, size, panel);
        nibbles += size;
        block.output = tile->output + done * part->output_size;
        block.first_channel = tile->first_channel + done;
        block.channels = ulna_min_size(width, tile->channels - done);
        kernels->integer_products->multiply(&block);
    }
}

static void compute_dense(const ulna_part *part, const ulna_tile *tile) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const dense_plan *plan = part->details;
    const ulna_dense_layout *layout = &plan->layout;
    uint32_t *lists = tile->scratch;
    ulna_product_block block = {
        .segment_count = layout->segments,
        .steps = layout->steps,
        .weights =
            tile->weights + (ulna_dense_size(layout, tile->first_channel) >> layout->has_nibbles),
        .output = tile->output,
        .output_offsets = offsets_of(part, tile, &plan->output_pixels, lists),
        .residual = tile->residual,
        .rows = tile->rows * tile->columns,
        .first_channel = tile->first_channel,
        .channels = tile->channels,
        .floats = &tile->floats,
        .integers = &tile->integers};
    choose_input(part, plan, tile, lists + block.rows, &block);
    if (!ulna_part_is_integer(part)) {
        (part->method == &ulna_narrow_dense_method ? kernels->narrow_products->multiply
                                                   : part->floats->multiply)(&block);
        return;
    }
    if (part->uses_row_sums && layout->segments > 0) {
        int32_t *row_sums = (int32_t *)lists + 2 * block.rows;
        kernels->integer_products->sum_rows(&block, layout->taps_a_segment * layout->depth,
                                            part->row_factor == 0 ? 1 : part->row_factor, row_sums);
        block.row_sums = row_sums;
    }
    if (layout->has_nibbles) {
        multiply_nibbles(part, tile, block);
    } else {
        kernels->integer_products->multiply(&block);
    }
}

const ulna_method ulna_float_dense_method = {"dense-float", plan_dense, ulna_pack_dense,
                                             compute_dense, true};
const ulna_method ulna_narrow_dense_method = {"dense-narrow", plan_dense, ulna_pack_narrow,
                                              compute_dense};
const ulna_method ulna_reduced_dense_method = {"dense-reduced", plan_dense, ulna_pack_dense,
                                               compute_dense, true};
const ulna_method ulna_integer_dense_method = {"dense-int8", plan_dense, ulna_pack_dense,
                                               compute_dense, true};
