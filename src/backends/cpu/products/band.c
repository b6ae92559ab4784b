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

const uint32_t *ulna_list_band_sources(ulna_compiler *compiler, const ulna_part_axis *axis,
                                       const ulna_band_axis *band) {
    uint32_t *sources = ulna_cpu_allocate(compiler, band->places, sizeof *sources);
    for (size_t place = 0; sources != nullptr && place < band->places; place++) {
        sources[place] = (uint32_t)ulna_band_source(axis, band, place);
    }
    return sources;
}

/* How many of the columns come before one that is `distance` along from the first. */
static size_t columns_before(ptrdiff_t distance, ulna_span columns) {
    const size_t places = distance < 0 ? 0 : (size_t)distance;
    return ulna_min_size(columns.stride == 1 ? places : ulna_divide_up(places, columns.stride),
                         columns.count);
}

static void stage_columns(const ulna_part *part, const ulna_tile *tile,
                          const ulna_band_lines *lines, ptrdiff_t first, ulna_span columns) {
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t width = part->axes[ULNA_WIDTH].input;
    const size_t pixel_size = (size_t)part->convolution->geometry.input_channels * part->input_size;
    const size_t begin = columns_before(-first, columns);
    const size_t end =
        lines->source == nullptr ? begin : columns_before((ptrdiff_t)width - first, columns);
    const ptrdiff_t top = height->origin + (ptrdiff_t)(tile->first[ULNA_HEIGHT] * height->stride);
    const ptrdiff_t bottom = top + (ptrdiff_t)ulna_band_axis_of(height, tile->rows, false).places;
    ulna_staging staging = {
        .runs = {.target = lines->target + begin * lines->pixel_size,
                 .source = begin == end ? nullptr
                                        : lines->source +
                                              ((size_t)first + begin * columns.stride) * pixel_size,
                 .size = lines->channels * part->input_size,
                 .count = end - begin,
                 .target_stride = (ptrdiff_t)lines->pixel_size,
                 .source_stride = (ptrdiff_t)(columns.stride * pixel_size)},
        .limit = tile->input_end,
        .row_size = width * pixel_size,
        .height = (size_t)ulna_clamp(bottom, 0, (int64_t)height->input),
        .top = (size_t)top,
        .rows = lines->rows,
        .dilation = height->dilation,
        .lines = lines->count,
        .line_size = lines->line_size,
        .before = begin * lines->pixel_size,
        .after = (columns.count - end) * lines->pixel_size,
        .padding = tile->padding,
        .flip = part->input_flip};
    ulna_runs *runs = &staging.runs;
    if (runs->source_stride == (ptrdiff_t)runs->size && runs->count > 1) {
        runs->size *= runs->count;
        runs->target_stride *= (ptrdiff_t)runs->count;
        runs->count = 1;
    }
    lines->stage(&staging);
}

void ulna_stage_lines(const ulna_part *part, const ulna_tile *tile, const ulna_band_axis *band,
                      const ulna_band_lines *lines) {
    const ulna_part_axis *axis = &part->axes[ULNA_WIDTH];
    const ptrdiff_t first = axis->origin + (ptrdiff_t)(tile->first[ULNA_WIDTH] * axis->stride);
    if (!band->is_by_tap) {
        stage_columns(part, tile, lines, first,
                      (ulna_span){ulna_band_axis_of(axis, tile->columns, false).places, 1});
        return;
    }
    /* Each run may spill into the next, so several taps have to be taken line by line. */
    ulna_band_lines run = *lines;
    run.count = axis->size == 1 ? lines->count : 1;
    for (size_t line = 0; line < lines->count; line += run.count, run.rows += run.count) {
        for (size_t tap = 0; tap < axis->size; tap++) {
            run.target =
                lines->target + line * lines->line_size + tap * band->tap_pitch * lines->pixel_size;
            stage_columns(part, tile, &run, first + (ptrdiff_t)(tap * axis->dilation),
                          (ulna_span){tile->columns, axis->stride});
        }
    }
}
