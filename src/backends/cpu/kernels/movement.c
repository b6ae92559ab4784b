/* Kernels that move data: runs of bytes, transposes, and weighted sums of rows. */
#include "tables.h"
#include "vector.h"

enum { LONG_RUN = 1024, TRANSPOSE_BLOCK = 16, WORD_SIZE = 4, MOST_PLANES = 4 };

/* Runs of at least `width` bytes, in moves of that width of which the last may overlap. */
INLINE void copy_in_moves(ulna_runs runs, const int32_t *indices, size_t size, size_t width) {
    for (ptrdiff_t run = 0; run < (ptrdiff_t)runs.count; run++) {
        const uint8_t *source = (const uint8_t *)runs.source +
                                (indices == nullptr ? run : indices[run]) * runs.source_stride;
        uint8_t *target = (uint8_t *)runs.target + run * runs.target_stride;
        for (size_t done = 0; done + width < size; done += width) {
            if (width == VECTOR_BYTES) {
                vbytes_store(target + done, vbytes_load(source + done));
                KEEP_AS_IS(done); /* or the loop becomes a call */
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

/* Returns false if the runs are shorter than a move of that width, or no vector is that wide. */
INLINE bool try_width(ulna_runs runs, const int32_t *indices, size_t width) {
    if (width > VECTOR_BYTES || runs.size < width) {
        return false;
    }
    if (runs.size == width) {
        copy_in_moves(runs, indices, width, width);
    } else {
        copy_in_moves(runs, indices, runs.size, width);
    }
    return true;
}

INLINE void copy_runs(ulna_runs runs, const int32_t *indices) {
    if (runs.size >= LONG_RUN) {
        copy_in_moves(runs, indices, runs.size, runs.size);
        return;
    }
    (void)(try_width(runs, indices, 64) || try_width(runs, indices, 32) ||
           try_width(runs, indices, 16) || try_width(runs, indices, 8) ||
           try_width(runs, indices, 4) || try_width(runs, indices, 2) ||
           try_width(runs, indices, 1));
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
    const vbytes repeated = (vbytes)(pattern + (vlongs){});
    uint8_t *target = runs->target;
    const size_t total = runs->count * runs->size;
    for (size_t done = 0; done < total; done += VECTOR_BYTES) {
        vbytes_store_upto(target + done, repeated, total - done);
    }
}

/* Every second word. It leaves the last few, since the word after them may not exist. */
static void copy_even_words(ulna_runs *runs) {
    for (; runs->count > LANES; runs->count -= LANES) {
        const uint8_t *source = runs->source;
        vfloat_store(runs->target,
                     vfloat_shuffle(vfloat_load(source), vfloat_load(source + VECTOR_BYTES),
                                    2 * vint_lane_numbers()));
        runs->source = source + 2 * VECTOR_BYTES;
        runs->target = (uint8_t *)runs->target + VECTOR_BYTES;
    }
}

static void copy(const ulna_runs *runs) {
    const bool is_element =
        runs->size == 1 || runs->size == 2 || runs->size == 4 || runs->size == 8;
    if (runs->source_stride == 0 && runs->target_stride == (ptrdiff_t)runs->size && is_element) {
        fill(runs);
        return;
    }
    ulna_runs rest = *runs;
    if (rest.size == WORD_SIZE && rest.target_stride == WORD_SIZE &&
        rest.source_stride == 2 * WORD_SIZE) {
        copy_even_words(&rest);
    }
    copy_runs(rest, nullptr);
}

static void gather(const ulna_runs *runs, const int32_t *indices) {
    if (indices != nullptr) {
        copy_runs(*runs, indices);
    }
}

/* Words are transposed in squares of whole vectors. */
INLINE void transpose_vectors(ulna_runs square, size_t size) {
    (void)size;
    vfloat rows[LANES];
    const uint8_t *source = square.source;
    UNROLLED for (size_t row = 0; row < LANES; row++, source += square.source_stride) {
        rows[row] = vfloat_load(source);
        KEEP_AS_IS(source);
    }
    UNROLLED for (size_t round = 0; round < LANE_BITS; round++) {
        UNROLLED for (size_t row = 0; row < LANES; row++) {
            const size_t bit = (size_t)1 << round;
            if ((row & bit) == 0) {
                exchange_lanes(&rows[row], &rows[row | bit], bit);
            }
        }
    }
    uint8_t *target = square.target;
    UNROLLED for (size_t row = 0; row < LANES; row++, target += square.target_stride) {
        vfloat_store(target, rows[row]);
        KEEP_AS_IS(target);
    }
}

/* Smaller ones have rows of 16 bytes, which every instruction set shuffles well. */
enum { SQUARE_BYTES = 16 };
typedef uint8_t square_row __attribute__((vector_size(SQUARE_BYTES)));

/* As vfloat_shuffle. */
INLINE square_row shuffle_bytes(square_row a, square_row b, square_row order) {
#if defined(__clang__)
    square_row result = {};
    UNROLLED for (size_t byte = 0; byte < SQUARE_BYTES; byte++) {
        result[byte] = order[byte] < SQUARE_BYTES ? a[order[byte]] : b[order[byte] - SQUARE_BYTES];
    }
    return result;
#else
    return __builtin_shuffle(a, b, order);
#endif
}

/* The elements of one half of `a` and of `b`, by turns. */
INLINE square_row zip(square_row a, square_row b, size_t size, size_t half) {
    square_row order = {};
    UNROLLED for (size_t byte = 0; byte < SQUARE_BYTES; byte++) {
        const size_t element = byte / size;
        order[byte] = (uint8_t)(element % 2 * SQUARE_BYTES + half * SQUARE_BYTES / 2 +
                                element / 2 * size + byte % size);
    }
    return shuffle_bytes(a, b, order);
}

INLINE void transpose_square(ulna_runs square, size_t size) {
    const size_t side = SQUARE_BYTES / size;
    square_row rows[SQUARE_BYTES];
    UNROLLED for (size_t row = 0; row < side; row++) {
        memcpy(&rows[row], (const uint8_t *)square.source + (ptrdiff_t)row * square.source_stride,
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
INLINE void transpose_in_squares(void (*transpose)(ulna_runs, size_t), size_t side, ulna_runs rows,
                                 size_t size) {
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
            transpose(square, size);
        }
    }
}

/* A few planes become pixels, or pixels become planes. It is constant once inlined. */
typedef struct regrouping {
    size_t size; /* of an element */
    size_t planes;
    bool makes_pixels;
} regrouping;

#if defined(VECTORS_ARE_NEON)

#include "planes_neon.h"

INLINE void regroup_rows(regrouping how, const uint8_t *source, ptrdiff_t source_step,
                         uint8_t *target, ptrdiff_t target_step) {
    if (how.makes_pixels) {
        store_as_pixels(how.size, how.planes, source, source_step, target);
    } else {
        store_as_planes(how.size, how.planes, source, target, target_step);
    }
}

#else

/* Of the bytes in one row of each plane, the one that a byte of an output row takes. */
INLINE size_t regrouped_byte(regrouping how, size_t row, size_t byte) {
    const size_t side = SQUARE_BYTES / how.size;
    const size_t element = row * side + byte / how.size;
    const size_t source = how.makes_pixels ? element % how.planes * side + element / how.planes
                                           : byte / how.size * how.planes + row;
    return source * how.size + byte % how.size;
}

/* Each shuffle brings in the bytes of one more input. */
INLINE square_row regroup(regrouping how, const square_row *inputs, size_t row) {
    square_row picked = inputs[0];
    UNROLLED for (size_t input = 1; input < how.planes; input++) {
        square_row order = {};
        UNROLLED for (size_t byte = 0; byte < SQUARE_BYTES; byte++) {
            const size_t from = regrouped_byte(how, row, byte);
            order[byte] =
                (uint8_t)(from / SQUARE_BYTES == input        ? SQUARE_BYTES + from % SQUARE_BYTES
                          : from < SQUARE_BYTES && input == 1 ? from
                                                              : byte);
        }
        picked = shuffle_bytes(picked, inputs[input], order);
    }
    return picked;
}

INLINE void regroup_rows(regrouping how, const uint8_t *source, ptrdiff_t source_step,
                         uint8_t *target, ptrdiff_t target_step) {
    square_row inputs[MOST_PLANES];
    UNROLLED for (size_t row = 0; row < how.planes; row++) {
        memcpy(&inputs[row], source + (ptrdiff_t)row * source_step, SQUARE_BYTES);
    }
    UNROLLED for (size_t row = 0; row < how.planes; row++) {
        const square_row output = regroup(how, inputs, row);
        memcpy(target + (ptrdiff_t)row * target_step, &output, SQUARE_BYTES);
    }
}

#endif

INLINE void regroup_planes(regrouping how, ulna_runs rows) {
    const size_t length = (how.makes_pixels ? rows.size : rows.count) * how.size;
    const ptrdiff_t source_step = how.makes_pixels ? rows.source_stride : SQUARE_BYTES;
    const ptrdiff_t target_step = how.makes_pixels ? SQUARE_BYTES : rows.target_stride;
    for (size_t next = 0; next < length; next += SQUARE_BYTES) {
        const size_t done = ulna_min_size(next, length - SQUARE_BYTES);
        const uint8_t *source =
            (const uint8_t *)rows.source + done * (how.makes_pixels ? 1 : how.planes);
        uint8_t *target = (uint8_t *)rows.target + done * (how.makes_pixels ? how.planes : 1);
        regroup_rows(how, source, source_step, target, target_step);
    }
}

INLINE bool try_planes(const ulna_runs *rows, size_t size, size_t planes) {
    const ptrdiff_t pixel_size = (ptrdiff_t)(planes * size);
    if (rows->count == planes && rows->target_stride == pixel_size &&
        rows->size * size >= SQUARE_BYTES) {
        regroup_planes((regrouping){size, planes, true}, *rows);
        return true;
    }
    if (rows->size == planes && rows->source_stride == pixel_size &&
        rows->count * size >= SQUARE_BYTES) {
        regroup_planes((regrouping){size, planes, false}, *rows);
        return true;
    }
    return false;
}

INLINE bool try_any_planes(const ulna_runs *rows, size_t size) {
    return try_planes(rows, size, 2) || try_planes(rows, size, 3) ||
           try_planes(rows, size, MOST_PLANES);
}

static void transpose_band(ulna_runs band, size_t element_size) {
    const size_t side_size = ulna_min_size(band.count, band.size) * element_size;
    if (side_size >= VECTOR_BYTES && element_size == WORD_SIZE) {
        transpose_in_squares(transpose_vectors, LANES, band, WORD_SIZE);
    } else if (side_size < SQUARE_BYTES || element_size > WORD_SIZE) {
        transpose_elements(band, element_size);
    } else if (element_size == WORD_SIZE) {
        transpose_in_squares(transpose_square, SQUARE_BYTES / WORD_SIZE, band, WORD_SIZE);
    } else if (element_size == 2) {
        transpose_in_squares(transpose_square, SQUARE_BYTES / 2, band, 2);
    } else {
        transpose_in_squares(transpose_square, SQUARE_BYTES, band, 1);
    }
}

/* In bands of source rows, so that each cache line on both sides is used whole while it is held. */
static void transpose(const ulna_runs *rows, size_t element_size) {
    if ((element_size == WORD_SIZE && try_any_planes(rows, WORD_SIZE)) ||
        (element_size == 2 && try_any_planes(rows, 2)) ||
        (element_size == 1 && try_any_planes(rows, 1))) {
        return;
    }
    const size_t band_rows = rows->size < TRANSPOSE_BLOCK
                                 ? LONG_RUN / WORD_SIZE
                                 : TRANSPOSE_BLOCK * ulna_max_size(WORD_SIZE / element_size, 1);
    ulna_runs band = *rows;
    for (size_t first = 0; first < rows->count; first += band.count) {
        /* The last band takes what would be too few rows for a square. */
        band.count = rows->count - first < 2 * band_rows ? rows->count - first : band_rows;
        band.source = (const uint8_t *)rows->source + (ptrdiff_t)first * rows->source_stride;
        band.target = (uint8_t *)rows->target + first * element_size;
        transpose_band(band, element_size);
    }
}

/* Two rows and their weights. */
typedef struct blended_pair {
    const float *rows[2];
    vfloat weights[2];
} blended_pair;

INLINE void blend_vector(const blended_pair *pair, bool has_second, bool is_first, size_t done,
                         size_t count, float *results) {
    vfloat sum = vfloat_load_upto(pair->rows[0] + done, count) * pair->weights[0];
    if (!is_first) {
        sum += vfloat_load_upto(results + done, count);
    }
    if (has_second) {
        sum += vfloat_load_upto(pair->rows[1] + done, count) * pair->weights[1];
    }
    vfloat_store_upto(results + done, sum, count);
}

/* Adds two taps to the results or, if they are the first, stores their sum. Taps are added in turn
 * and unfused, as in spreading.c, so that every instruction set gives the same bits. */
INLINE void blend_pair(const ulna_row_blend *blend, size_t tap, bool has_second, bool is_first,
                       float *results) {
    const size_t other = has_second ? tap + 1 : tap;
    const blended_pair pair = {
        {blend->source + (size_t)blend->indices[tap] * blend->row_length,
         blend->source + (size_t)blend->indices[other] * blend->row_length},
        {vfloat_splat(blend->weights[tap]), vfloat_splat(blend->weights[other])}};
    size_t done = 0;
    for (; done + 2 * LANES <= blend->count; done += 2 * LANES) {
        blend_vector(&pair, has_second, is_first, done, LANES, results);
        blend_vector(&pair, has_second, is_first, done + LANES, LANES, results);
    }
    for (; done < blend->count; done += LANES) {
        blend_vector(&pair, has_second, is_first, done, blend->count - done, results);
    }
}

static void blend(const ulna_row_blend *given) {
    const ulna_row_blend own = *given;
    for (size_t row = 0; row < own.rows; row++) {
        float *results = own.results + row * own.count;
        const size_t first = row * own.taps;
        const size_t last = first + own.taps - 1;
        if (own.taps == 2) {
            blend_pair(&own, first, true, true, results);
            continue;
        }
        for (size_t tap = first; tap <= last; tap += 2) {
            blend_pair(&own, tap, tap < last, tap == first, results);
        }
    }
}

const ulna_movement_kernels TARGETED(movement) = {copy, gather, transpose, blend};
