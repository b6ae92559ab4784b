/* The depthwise method for floats, which reads the input where it lies, row by row. */
#include "backends/cpu/products/part.h"

enum { STRIP_PIXELS = 8, SLICE_CHANNELS = 128, MOST_ROWS = 32 };

/* With too few channels to fill its vectors, a row is taken as fewer pixels of more channels. */
static size_t pixels_to_merge(const ulna_part *part) {
    const size_t lanes = part->convolution->kernels->lanes;
    size_t merged = 1;
    while (part->axes[ULNA_WIDTH].stride == 1 && part->channels < 2 * lanes &&
           merged * part->channels % lanes != 0) {
        merged *= 2;
    }
    return merged;
}

static bool is_far(const ulna_part *part) {
    return part->axes[ULNA_HEIGHT].input * part->axes[ULNA_WIDTH].input * part->channels *
               sizeof(float) >
           2 * ULNA_SECOND_CACHE;
}

static void plan_depthwise(ulna_compiler *compiler, ulna_part *part) {
    const size_t lanes = part->convolution->kernels->lanes;
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    part->groups = 1;
    part->channels = (size_t)part->convolution->geometry.output_channels;
    part->padded_channels = ulna_round_up(part->channels * pixels_to_merge(part), lanes);
    part->packed_size = height->size * width->size * part->padded_channels * sizeof(float);
    part->place_cycles = (height->size * width->size + 4) * part->channels / lanes / 2 + 1;
    /* The rows under the window stay in a cache while it slides down: the first, unless the image
     * comes from so far that long runs matter more. */
    part->slices = is_far(part) ? 1 : ulna_max_size(part->channels / SLICE_CHANNELS, 1);
    part->channel_multiple = 2 * lanes;
    const size_t column_size = ((height->size + height->stride) * width->stride + 1) *
                               part->channels / part->slices * sizeof(float);
    part->tile_columns = ulna_even_piece(
        width->count,
        ulna_max_size((is_far(part) ? ULNA_SECOND_CACHE : ULNA_FIRST_CACHE) / column_size,
                      2 * STRIP_PIXELS),
        STRIP_PIXELS);
    part->tile_rows = ulna_even_piece(height->count, is_far(part) ? 1 : MOST_ROWS, 1);
    ulna_part_share_out(compiler, part, ulna_has_few_pixels(part));
}

static void pack_depthwise(const ulna_part *part, const ulna_packed_group *group) {
    const size_t taps = part->axes[ULNA_HEIGHT].size * part->axes[ULNA_WIDTH].size;
    float *packed = (float *)group->packed;
    ulna_turn_weights(part, group->weights, 0,
                      (ulna_runs){packed, nullptr, taps, part->channels,
                                  (ptrdiff_t)(part->padded_channels * sizeof(float))});
    for (size_t tap = 0; tap < taps; tap++, packed += part->padded_channels) {
        for (size_t channel = part->channels; channel < part->padded_channels; channel++) {
            packed[channel] = packed[channel - part->channels];
        }
    }
}

/* Computes `count` places from pixel `first` of the row, each of `merged` pixels. */
static void convolve_run(const ulna_part *part, ulna_depthwise_row row, size_t first, size_t count,
                         size_t merged) {
    row.first_column += (ptrdiff_t)first;
    row.output += first * row.output_stride;
    row.residual = row.residual == nullptr ? nullptr : row.residual + first * row.output_stride;
    row.pixels = count;
    row.stride = merged;
    row.columns -= ulna_min_size(merged - 1, row.columns);
    row.output_stride *= merged;
    row.channels *= merged;
    part->convolution->kernels->depthwise->convolve_row(&row);
}

/* Only pixels that meet no padding can be merged. */
static void convolve_merged(const ulna_part *part, const ulna_depthwise_row *row, size_t merged) {
    const int64_t reach = (int64_t)((row->taps - 1) * row->dilation);
    const size_t begin = (size_t)ulna_clamp(-row->first_column, 0, (int64_t)row->pixels);
    const size_t end = (size_t)ulna_clamp((int64_t)row->columns - reach - row->first_column,
                                          (int64_t)begin, (int64_t)row->pixels);
    const size_t places = (end - begin) / merged;
    convolve_run(part, *row, 0, begin, 1);
    convolve_run(part, *row, begin, places, merged);
    convolve_run(part, *row, begin + places * merged, row->pixels - begin - places * merged, 1);
}

static void compute_depthwise(const ulna_part *part, const ulna_tile *tile) {
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    const size_t row_length = width->input * part->channels;
    const size_t merged = pixels_to_merge(part);
    ulna_float_epilogue epilogue = tile->floats;
    epilogue.bias += tile->first_channel;
    epilogue.slopes = epilogue.slopes == nullptr ? nullptr : epilogue.slopes + tile->first_channel;
    ulna_depthwise_row row = {.tap_row_stride = height->dilation * row_length,
                              .columns = width->input,
                              .column_stride = part->channels,
                              .first_column = width->origin +
                                              (ptrdiff_t)(tile->first[ULNA_WIDTH] * width->stride),
                              .stride = width->stride,
                              .dilation = width->dilation,
                              .taps = width->size,
                              .weight_stride = part->padded_channels,
                              .output_stride = part->channels,
                              .pixels = tile->columns,
                              .channels = tile->channels,
                              .is_far = is_far(part) && tile->channels == part->channels,
                              .epilogue = &epilogue};
    for (size_t index = 0; index < tile->rows; index++) {
        const ulna_tap_range taps = ulna_window_taps(&part->convolution->geometry.axes[ULNA_HEIGHT],
                                                     (int64_t)(tile->first[ULNA_HEIGHT] + index));
        const size_t first_tap = taps.first < taps.end ? (size_t)taps.first : 0;
        const size_t y = taps.first < taps.end
                             ? (size_t)height->origin +
                                   (tile->first[ULNA_HEIGHT] + index) * height->stride +
                                   first_tap * height->dilation
                             : 0;
        const size_t offset = index * tile->output_row;
        row.input = (const float *)tile->image + y * row_length + tile->first_channel;
        row.tap_rows = (size_t)ulna_max(taps.end - taps.first, 0);
        row.weights = (const float *)tile->weights + first_tap * width->size * row.weight_stride +
                      tile->first_channel;
        row.output = (float *)tile->output + offset;
        row.residual = tile->residual == nullptr ? nullptr : (const float *)tile->residual + offset;
        if (merged > 1) {
            convolve_merged(part, &row, merged);
        } else {
            part->convolution->kernels->depthwise->convolve_row(&row);
        }
    }
}

const ulna_method ulna_float_depthwise_method = {"depthwise-float", plan_depthwise, pack_depthwise,
                                                 compute_depthwise};
