/* Kernels that move data: runs of bytes, transposes, and weighted sums of rows. */
#include "tables.h"
#include "vector.h"

enum { LONG_RUN = 1024, TRANSPOSE_BLOCK = 16 };

/* Runs of at least `width` bytes, in moves of that width of which the last may overlap. */
INLINE void copy_in_moves(ulna_runs runs, const int32_t *indices, size_t size, size_t width) {
    for (ptrdiff_t run = 0; run < (ptrdiff_t)runs.count; run++) {
        const uint8_t *source = (const uint8_t *)runs.source +
                                (indices == NULL ? run : indices[run]) * runs.source_stride;
        uint8_t *target = (uint8_t *)runs.target + run * runs.target_stride;
        for (size_t done = 0; done + width < size; done += width) {
            if (width == VECTOR_BYTES) {
                vbytes_store(target + done, vbytes_load(source + done));
            } else {
                memcpy(target + done, source + done, width);
                break;
            }
        }
        if (width == VECTOR_BYTES) {
            vbytes_store(target + size - width, vbytes_load(source + size - width));
        } else {
            memcpy(target + size - width, source + size - width, width);
        }
    }
}

INLINE void copy_runs(ulna_runs runs, const int32_t *indices) {
    if (runs.size >= LONG_RUN) {
        copy_in_moves(runs, indices, runs.size, runs.size);
        return;
    }
    UNROLLED for (size_t width = VECTOR_BYTES; width > 0; width /= 2) {
        if (runs.size == width) {
            copy_in_moves(runs, indices, width, width);
            return;
        }
        if (runs.size > width) {
            copy_in_moves(runs, indices, runs.size, width);
            return;
        }
    }
}

/* Repeats an element whose size divides a vector's. */
static void fill(const ulna_runs *runs) {
    uint64_t pattern = 0;
    for (size_t byte = 0; byte < runs->size; byte++) {
        pattern |= (uint64_t)((const uint8_t *)runs->source)[byte] << 8 * byte;
    }
    for (size_t size = runs->size; size < sizeof pattern; size *= 2) {
        pattern |= pattern << 8 * size;
    }
    typedef uint64_t vlongs __attribute__((vector_size(VECTOR_BYTES)));
    const vbytes repeated = (vbytes)(pattern + (vlongs){0});
    uint8_t *target = runs->target;
    const size_t total = runs->count * runs->size;
    for (size_t done = 0; done < total; done += VECTOR_BYTES) {
        vbytes_store_upto(target + done, repeated, total - done);
    }
}

static void copy(const ulna_runs *runs) {
    const bool is_element =
        runs->size == 1 || runs->size == 2 || runs->size == 4 || runs->size == 8;
    if (runs->source_stride == 0 && runs->target_stride == (ptrdiff_t)runs->size && is_element) {
        fill(runs);
    } else {
        copy_runs(*runs, NULL);
    }
}

static void gather(const ulna_runs *runs, const int32_t *indices) {
    if (indices != NULL) {
        copy_runs(*runs, indices);
    }
}

/* Transposes go in squares whose rows are 16 bytes, which every instruction set shuffles well. */
enum { SQUARE_BYTES = 16 };
typedef uint8_t square_row __attribute__((vector_size(SQUARE_BYTES)));

/* The elements of one half of `a` and of `b`, by turns. */
INLINE square_row zip(square_row a, square_row b, size_t size, size_t half) {
    square_row order = {0};
    UNROLLED for (size_t byte = 0; byte < SQUARE_BYTES; byte++) {
        const size_t element = byte / size;
        order[byte] = (uint8_t)(element % 2 * SQUARE_BYTES + half * SQUARE_BYTES / 2 +
                                element / 2 * size + byte % size);
    }
#if defined(__clang__)
    /* Clang has no shuffle by a vector of indices, but finds one in this loop. */
    square_row zipped = {0};
    UNROLLED for (size_t byte = 0; byte < SQUARE_BYTES; byte++) {
        zipped[byte] = order[byte] < SQUARE_BYTES ? a[order[byte]] : b[order[byte] - SQUARE_BYTES];
    }
    return zipped;
#else
    return __builtin_shuffle(a, b, order);
#endif
}

/* If the source has too few rows, the last is repeated. */
INLINE void transpose_square(ulna_runs square, size_t size) {
    const size_t side = SQUARE_BYTES / size;
    square_row rows[SQUARE_BYTES];
    UNROLLED for (size_t row = 0; row < side; row++) {
        memcpy(&rows[row],
               (const uint8_t *)square.source +
                   (ptrdiff_t)ulna_min_size(row, square.count - 1) * square.source_stride,
               SQUARE_BYTES);
    }
    const int rounds = __builtin_ctzl(side);
    UNROLLED for (int round = 0; round < rounds; round++) {
        square_row zipped[SQUARE_BYTES];
        UNROLLED for (size_t row = 0; row < side; row++) {
            zipped[row] = zip(rows[row / 2], rows[(row + side) / 2], size, row % 2);
        }
        UNROLLED for (size_t row = 0; row < side; row++) {
            rows[row] = zipped[row];
        }
    }
    UNROLLED for (size_t row = 0; row < side; row++) {
        memcpy((uint8_t *)square.target + (ptrdiff_t)row * square.target_stride, &rows[row],
               SQUARE_BYTES);
    }
}

/* Element by element, with the longer side innermost. */
static void transpose_elements(ulna_runs rows, size_t element_size) {
    const ptrdiff_t size = (ptrdiff_t)element_size;
    const bool by_rows = rows.size > rows.count;
    ulna_runs line = {rows.target,
                      rows.source,
                      element_size,
                      by_rows ? rows.size : rows.count,
                      by_rows ? rows.target_stride : size,
                      by_rows ? size : rows.source_stride};
    for (ptrdiff_t index = 0; index < (ptrdiff_t)(by_rows ? rows.count : rows.size); index++) {
        line.source = (const uint8_t *)rows.source + index * (by_rows ? rows.source_stride : size);
        line.target = (uint8_t *)rows.target + index * (by_rows ? size : rows.target_stride);
        copy(&line);
    }
}

/* The last square in each direction may overlap the one before. */
INLINE void transpose_in_squares(ulna_runs rows, size_t size) {
    const size_t side = SQUARE_BYTES / size;
    ulna_runs square = rows;
    square.count = side;
    for (size_t next_column = 0; next_column < rows.size; next_column += side) {
        const size_t column = ulna_min_size(next_column, rows.size - side);
        for (size_t next_row = 0; next_row < rows.count; next_row += side) {
            const size_t row = ulna_min_size(next_row, rows.count - side);
            square.target =
                (uint8_t *)rows.target + (ptrdiff_t)column * rows.target_stride + row * size;
            square.source =
                (const uint8_t *)rows.source + (ptrdiff_t)row * rows.source_stride + column * size;
            transpose_square(square, size);
        }
    }
}

/* Two or three planes of words become pixels. Each store spills into the next pixel, which is
 * written after it, so the last few are left to be moved one by one. */
static void interleave_planes(ulna_runs rows) {
    for (; rows.size > 4; rows.size -= 4) {
        transpose_square(rows, 4);
        rows.source = (const uint8_t *)rows.source + SQUARE_BYTES;
        rows.target = (uint8_t *)rows.target + 4 * rows.target_stride;
    }
    transpose_elements(rows, 4);
}

/* In bands of source rows, so that each cache line on both sides is used whole while it is held. */
static void transpose(const ulna_runs *rows, size_t element_size) {
    const size_t band_rows = rows->size < TRANSPOSE_BLOCK
                                 ? LONG_RUN / 4
                                 : TRANSPOSE_BLOCK * ulna_max_size(4 / element_size, 1);
    for (size_t first = 0; first < rows->count; first += band_rows) {
        ulna_runs band = *rows;
        band.count = ulna_min_size(band_rows, rows->count - first);
        band.source = (const uint8_t *)rows->source + (ptrdiff_t)first * rows->source_stride;
        band.target = (uint8_t *)rows->target + first * element_size;
        const bool has_squares =
            ulna_min_size(band.count, band.size) * element_size >= SQUARE_BYTES;
        if (has_squares && element_size == 4) {
            transpose_in_squares(band, 4);
        } else if (has_squares && element_size == 2) {
            transpose_in_squares(band, 2);
        } else if (has_squares && element_size == 1) {
            transpose_in_squares(band, 1);
        } else if (element_size == 4 && (band.count == 2 || band.count == 3) &&
                   band.target_stride == 4 * (ptrdiff_t)band.count) {
            interleave_planes(band);
        } else {
            transpose_elements(band, element_size);
        }
    }
}

INLINE void blend_rows(ulna_row_blend blend, size_t taps) {
    for (size_t row = 0; row < blend.rows; row++) {
        const int32_t *restrict indices = blend.indices + row * taps;
        const float *restrict weights = blend.weights + row * taps;
        for (size_t done = 0; done < blend.count; done += LANES) {
            vfloat sum = {0};
            for (size_t tap = 0; tap < taps; tap++) {
                const vfloat value =
                    vfloat_load_upto(blend.source + (size_t)indices[tap] * blend.row_length + done,
                                     blend.count - done);
                sum = vfloat_fma(value, vfloat_splat(weights[tap]), sum);
            }
            vfloat_store_upto(blend.results + row * blend.count + done, sum, blend.count - done);
        }
    }
}

static void blend(const ulna_row_blend *given) {
    if (given->taps == 2) {
        blend_rows(*given, 2);
    } else {
        blend_rows(*given, given->taps);
    }
}

const ulna_movement_kernels TARGETED(movement) = {copy, gather, transpose, blend};
