/* Bands: the input that a tile meets, copied with its padding into the kernels' form. */
#include "backends/cpu/products/part.h"

ulna_band_axis ulna_band_axis_of(const ulna_part_axis *axis, size_t windows, bool is_by_tap) {
    if (is_by_tap) {
        return (ulna_band_axis){true, axis->size * windows, 1, windows};
    }
    const size_t places = (windows - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
    return (ulna_band_axis){false, places, axis->stride, axis->dilation};
}

bool ulna_taps_are_sparse(const ulna_part_axis *axis) {
    return axis->size <= 1 || axis->stride > axis->size;
}

size_t ulna_band_source(const ulna_part_axis *axis, const ulna_band_axis *band, size_t place) {
    return band->is_by_tap
               ? place / band->tap_pitch * axis->dilation + place % band->tap_pitch * axis->stride
               : place;
}

static void stage_padding(const ulna_part *part, const ulna_tile *tile, const ulna_band_line *line,
                          uint8_t *target, size_t pixels) {
    if (pixels == 0) {
        return;
    }
    const ulna_kernels *kernels = part->convolution->kernels;
    uint16_t pattern = 0;
    if (ulna_part_is_integer(part)) {
        const uint8_t byte = tile->padding ^ ulna_input_flip(part);
        pattern =
            (uint16_t)(kernels->integer_products->depth == ULNA_MAX_DOT_DEPTH ? byte << 8 | byte
                                                                              : byte);
    }
    const size_t size = ulna_divide_up(pixels * line->pixel_size, sizeof pattern);
    kernels->movement->copy(
        &(ulna_runs){target, &pattern, sizeof pattern, size, sizeof pattern, 0});
}

static void stage_pixels(const ulna_part *part, const ulna_tile *tile, const ulna_band_line *line,
                         ulna_runs runs) {
    const ulna_kernels *kernels = part->convolution->kernels;
    if (runs.source_stride == (ptrdiff_t)runs.size) {
        runs.size *= runs.count;
        runs.count = 1;
    }
    const ulna_staging staging = {runs, tile->input_end, ulna_input_flip(part)};
    if (!ulna_part_is_integer(part)) {
        kernels->movement->copy(&runs);
    } else if (line->interleaved == NULL) {
        kernels->integer_products->stage(&staging);
    } else {
        kernels->integer_products->stage_interleaved(&staging, line->interleaved);
    }
}

/* How many of the columns come before one that is `distance` along from the first. */
static size_t columns_before(ptrdiff_t distance, ulna_span columns) {
    const size_t places = distance < 0 ? 0 : (size_t)distance;
    return ulna_min_size(columns.stride == 1 ? places : ulna_divide_up(places, columns.stride),
                         columns.count);
}

static void stage_run(const ulna_part *part, const ulna_tile *tile, const ulna_band_line *line,
                      uint8_t *target, ptrdiff_t first, ulna_span columns) {
    const size_t width = part->axes[ULNA_WIDTH].input;
    const size_t pixel_size = (size_t)part->convolution->geometry.input_channels * part->input_size;
    const size_t begin = columns_before(-first, columns);
    const size_t end =
        line->source == NULL ? begin : columns_before((ptrdiff_t)width - first, columns);
    stage_padding(part, tile, line, target, begin);
    if (begin < end) {
        stage_pixels(part, tile, line,
                     (ulna_runs){.target = target + begin * line->pixel_size,
                                 .source = line->source +
                                           ((size_t)first + begin * columns.stride) * pixel_size,
                                 .size = line->channels * part->input_size,
                                 .count = end - begin,
                                 .target_stride = (ptrdiff_t)line->pixel_size,
                                 .source_stride = (ptrdiff_t)(columns.stride * pixel_size)});
    }
    stage_padding(part, tile, line, target + end * line->pixel_size, columns.count - end);
}

void ulna_stage_line(const ulna_part *part, const ulna_tile *tile, const ulna_band_axis *band,
                     const ulna_band_line *line) {
    const ulna_part_axis *axis = &part->axes[ULNA_WIDTH];
    const ptrdiff_t first = axis->origin + (ptrdiff_t)(tile->first[ULNA_WIDTH] * axis->stride);
    if (!band->is_by_tap) {
        stage_run(part, tile, line, line->target, first,
                  (ulna_span){ulna_band_axis_of(axis, tile->columns, false).places, 1});
        return;
    }
    for (size_t tap = 0; tap < axis->size; tap++) {
        stage_run(part, tile, line, line->target + tap * band->tap_pitch * line->pixel_size,
                  first + (ptrdiff_t)(tap * axis->dilation),
                  (ulna_span){tile->columns, axis->stride});
    }
}
