/* Resizing one axis. */
#include "backends/cpu/resize_pass.h"

/* Every row gets the most taps that any has. One with fewer shares out its last, since a weight of
 * 0 would turn an infinity into NaN. */
bool ulna_list_resize_taps(ulna_compiler *compiler, const ulna_resize_axis *axis,
                           ulna_resize_pass *pass) {
    ulna_tap *taps = ulna_cpu_allocate(compiler, axis->most_taps, sizeof *taps);
    bool changes = axis->input != axis->output;
    pass->taps = 1;
    for (int64_t place = 0; taps != nullptr && place < axis->output; place++) {
        pass->taps = ulna_max_size(pass->taps, ulna_resize_taps(axis, place, taps));
        changes |= pass->taps > 1 || taps[0].place != place;
    }
    if (!changes || taps == nullptr) {
        return false;
    }
    pass->indices =
        ulna_cpu_allocate(compiler, (size_t)axis->output * pass->taps, sizeof *pass->indices);
    pass->weights =
        ulna_cpu_allocate(compiler, (size_t)axis->output * pass->taps, sizeof *pass->weights);
    for (size_t place = 0; !compiler->is_out_of_memory && place < (size_t)axis->output; place++) {
        const size_t last = ulna_resize_taps(axis, (int64_t)place, taps) - 1;
        for (size_t tap = 0; tap < pass->taps; tap++) {
            const ulna_tap *own = &taps[ulna_min_size(tap, last)];
            pass->indices[place * pass->taps + tap] = (int32_t)own->place;
            pass->weights[place * pass->taps + tap] =
                (float)(own->weight / (double)(tap < last ? 1 : pass->taps - last));
        }
    }
    return true;
}

/* Where in the source line a tap of one of the result's elements lies, or of the last. */
static size_t tap_of(const ulna_resize_pass *pass, size_t element, size_t tap) {
    return ulna_min_size(element / pass->inner, pass->output - 1) * pass->taps + tap;
}

static size_t source_of(const ulna_resize_pass *pass, size_t element, size_t tap) {
    return (size_t)pass->indices[tap_of(pass, element, tap)] * pass->inner + element % pass->inner;
}

void ulna_plan_spreading(ulna_compiler *compiler, ulna_resize_pass *pass) {
    const size_t lanes = pass->kernels->lanes;
    const size_t length = pass->output * pass->inner;
    const size_t vectors = ulna_divide_up(length, lanes);
    if (pass->size != sizeof(float) || 2 * pass->inner > lanes || pass->input > 2 * pass->output) {
        return;
    }
    const size_t count = pass->taps * lanes;
    uint32_t *starts = ulna_cpu_allocate(compiler, vectors, sizeof *starts);
    int32_t *orders = ulna_cpu_allocate(compiler, vectors * count, sizeof *orders);
    float *weights = pass->weights == nullptr
                         ? nullptr
                         : ulna_cpu_allocate(compiler, vectors * count, sizeof *weights);
    bool fits = !compiler->is_out_of_memory;
    bool needs_two_vectors = false;
    for (size_t vector = 0; fits && vector < vectors; vector++) {
        const size_t first = ulna_spread_place(vector, lanes, length);
        size_t start = SIZE_MAX;
        for (size_t index = 0; index < count; index++) {
            start = ulna_min_size(start, source_of(pass, first + index % lanes, index / lanes));
        }
        starts[vector] = (uint32_t)start;
        for (size_t index = 0; index < count; index++) {
            const size_t element = first + index % lanes;
            const size_t order = source_of(pass, element, index / lanes) - start;
            fits &= order < 2 * lanes;
            needs_two_vectors |= order >= lanes;
            orders[vector * count + index] = (int32_t)order;
            if (weights != nullptr) {
                weights[vector * count + index] =
                    pass->weights[tap_of(pass, element, index / lanes)];
            }
        }
    }
    pass->spreading = (ulna_spreading){.source_length = pass->input * pass->inner,
                                       .length = length,
                                       .taps = pass->taps,
                                       .needs_two_vectors = needs_two_vectors,
                                       .starts = fits ? starts : nullptr,
                                       .orders = orders,
                                       .weights = weights};
}

void ulna_resize_piece_of(const ulna_resize_pass *pass, const ulna_resize_piece *piece) {
    if (pass->weights == nullptr) {
        const ptrdiff_t stride = (ptrdiff_t)(pass->inner * pass->size);
        pass->kernels->movement->gather(&(ulna_runs){piece->results, piece->source,
                                                     piece->count * pass->size, piece->places,
                                                     stride, stride},
                                        piece->indices);
    } else {
        pass->kernels->movement->blend(&(ulna_row_blend){
            piece->source, piece->indices, pass->weights + piece->first_place * pass->taps,
            pass->taps, piece->places, pass->inner, piece->count, piece->results});
    }
}

void ulna_resize_lines(const ulna_resize_pass *pass, const void *source, size_t lines,
                       void *results) {
    if (pass->spreading.starts != nullptr) {
        ulna_spreading job = pass->spreading;
        job.source = source;
        job.results = results;
        job.lines = job.source_lines = lines;
        pass->kernels->spreading->spread(&job);
        return;
    }
    const size_t place_size = pass->inner * pass->size;
    for (size_t line = 0; line < lines; line++) {
        ulna_resize_piece_of(
            pass, &(ulna_resize_piece){(const uint8_t *)source + line * pass->input * place_size,
                                       pass->indices, 0, pass->output, pass->inner,
                                       (uint8_t *)results + line * pass->output * place_size});
    }
}
