/* Kernels that reduce along an axis: folds, softmax, moments and the search for extremes. */
#include "tables.h"
#include "vector_math.h"

enum { FOLD_VECTORS = 4 };

/* Integers travel in float vectors here, so that both kinds share every loop. */
typedef struct folding {
    ulna_fold_function function;
    ulna_type type;
    size_t size;
} folding;

static const folding FLOAT_SUM = {ULNA_FOLD_SUM, ULNA_FLOAT32, sizeof(float)};
static const folding FLOAT_MAXIMUM = {ULNA_FOLD_MAXIMUM, ULNA_FLOAT32, sizeof(float)};
static const folding INTEGER_MAXIMUM = {ULNA_FOLD_MAXIMUM, ULNA_INT32, sizeof(int32_t)};

INLINE vfloat identity(folding how) {
    const bool is_float = how.type == ULNA_FLOAT32;
    switch (how.function) {
    case ULNA_FOLD_MINIMUM:
        return is_float ? vfloat_splat(INFINITY) : (vfloat)vint_splat(INT32_MAX);
    case ULNA_FOLD_MAXIMUM:
        return is_float ? vfloat_splat(-INFINITY) : (vfloat)vint_splat(INT32_MIN);
    default:
        return vfloat_splat(how.function == ULNA_FOLD_PRODUCT ? 1 : 0);
    }
}

INLINE vfloat combine(folding how, vfloat a, vfloat b) {
    const bool is_float = how.type == ULNA_FLOAT32;
    switch (how.function) {
    case ULNA_FOLD_MINIMUM:
        return is_float ? vfloat_minimum(b, a) : (vfloat)vint_min((vint)a, (vint)b);
    case ULNA_FOLD_MAXIMUM:
        return is_float ? vfloat_maximum(b, a) : (vfloat)vint_max((vint)a, (vint)b);
    case ULNA_FOLD_PRODUCT:
        return a * b;
    default:
        return is_float ? a + b : (vfloat)((vint)a + (vint)b);
    }
}

INLINE vfloat load_term(folding how, const uint8_t *source, size_t count) {
    const vfloat term = how.type == ULNA_FLOAT32
                            ? vfloat_load_upto(source, count)
                            : (vfloat)vint_load_widened(how.type, source, count);
    return how.function == ULNA_FOLD_SQUARES ? term * term : term;
}

/* Every lane becomes the fold of all. */
INLINE vfloat fold_lanes(folding how, vfloat lanes) {
    UNROLLED for (size_t distance = LANES / 2; distance > 0; distance /= 2) {
        lanes = combine(how, lanes, (vfloat)vint_swap_lanes((vint)lanes, distance));
    }
    return lanes;
}

/* Lanes from `count` on become the identity. */
INLINE vfloat only_first(folding how, vfloat terms, size_t count) {
    return count >= LANES ? terms : vfloat_select(vint_first_lanes(count), terms, identity(how));
}

INLINE vfloat fold_run(folding how, const uint8_t *source, size_t count) {
    vfloat totals[FOLD_VECTORS] = {identity(how), identity(how), identity(how), identity(how)};
    size_t done = 0;
    for (; done + FOLD_VECTORS * LANES <= count; done += FOLD_VECTORS * LANES) {
        UNROLLED for (size_t vector = 0; vector < FOLD_VECTORS; vector++) {
            totals[vector] =
                combine(how, totals[vector],
                        load_term(how, source + (done + vector * LANES) * how.size, LANES));
        }
    }
    vfloat total =
        combine(how, combine(how, totals[0], totals[1]), combine(how, totals[2], totals[3]));
    for (; done < count; done += LANES) {
        total = combine(
            how, total,
            only_first(how, load_term(how, source + done * how.size, count - done), count - done));
    }
    return fold_lanes(how, total);
}

INLINE void fold_channels(folding how, const ulna_fold *fold, const uint8_t *source, size_t vectors,
                          size_t channels, float *results) {
    vfloat totals[FOLD_VECTORS] = {identity(how), identity(how), identity(how), identity(how)};
    const ulna_span *taps = fold->taps;
    for (size_t plane = 0; plane < taps[0].count; plane++) {
        for (size_t row = 0; row < taps[1].count; row++) {
            const uint8_t *line =
                source + (plane * taps[0].stride + row * taps[1].stride) * how.size;
            /* Float sums stay accurate over large windows if each row has its own. */
            vfloat own[FOLD_VECTORS] = {identity(how), identity(how), identity(how), identity(how)};
            vfloat *partial = how.type == ULNA_FLOAT32 && (how.function == ULNA_FOLD_SUM ||
                                                           how.function == ULNA_FOLD_SQUARES)
                                  ? own
                                  : totals;
            for (size_t column = 0; column < taps[2].count; column++) {
                UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
                    partial[vector] = combine(
                        how, partial[vector],
                        load_term(how, line + (column * taps[2].stride + vector * LANES) * how.size,
                                  channels));
                }
            }
            UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
                totals[vector] = partial == own ? totals[vector] + own[vector] : totals[vector];
            }
        }
    }
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        vfloat_store_upto(results + vector * LANES, totals[vector], channels);
    }
}

INLINE void fold_windows(folding how, const ulna_fold *given) {
    const ulna_fold fold = *given;
    for (size_t window = 0; window < fold.windows.count; window++) {
        const uint8_t *source =
            (const uint8_t *)fold.source + window * fold.windows.stride * how.size;
        float *results = (float *)fold.results + window * fold.result_stride;
        if (fold.channels == 0) {
            vfloat_store_part(results, fold_run(how, source, fold.taps[2].count), 1);
        }
        size_t done = 0;
        for (; done + FOLD_VECTORS * LANES <= fold.channels; done += FOLD_VECTORS * LANES) {
            fold_channels(how, &fold, source + done * how.size, FOLD_VECTORS, LANES,
                          results + done);
        }
        if (done + 2 * LANES <= fold.channels) {
            fold_channels(how, &fold, source + done * how.size, 2, LANES, results + done);
            done += 2 * LANES;
        }
        for (; done < fold.channels; done += LANES) {
            fold_channels(how, &fold, source + done * how.size, 1, fold.channels - done,
                          results + done);
        }
    }
}

INLINE void fold_type(ulna_type type, size_t size, const ulna_fold *fold) {
    if (fold->function == ULNA_FOLD_SUM) {
        fold_windows((folding){ULNA_FOLD_SUM, type, size}, fold);
    } else if (fold->function == ULNA_FOLD_MINIMUM) {
        fold_windows((folding){ULNA_FOLD_MINIMUM, type, size}, fold);
    } else if (fold->function == ULNA_FOLD_MAXIMUM) {
        fold_windows((folding){ULNA_FOLD_MAXIMUM, type, size}, fold);
    } else if (type == ULNA_FLOAT32 && fold->function == ULNA_FOLD_PRODUCT) {
        fold_windows((folding){ULNA_FOLD_PRODUCT, type, size}, fold);
    } else if (type == ULNA_FLOAT32) {
        fold_windows((folding){ULNA_FOLD_SQUARES, type, size}, fold);
    }
}

static void fold_any(const ulna_fold *fold) {
    switch (fold->type) {
    case ULNA_FLOAT32:
        fold_type(ULNA_FLOAT32, sizeof(float), fold);
        break;
    case ULNA_INT8:
        fold_type(ULNA_INT8, sizeof(int8_t), fold);
        break;
    case ULNA_UINT8:
        fold_type(ULNA_UINT8, sizeof(uint8_t), fold);
        break;
    case ULNA_INT16:
        fold_type(ULNA_INT16, sizeof(int16_t), fold);
        break;
    default:
        fold_type(ULNA_INT32, sizeof(int32_t), fold);
    }
}

/* A walk visits one line in vectors, or a vector of side-by-side lines in steps. The kernels below
 * are written once over it, and keep a line's statistics in every lane that belongs to the line. */
typedef struct walk {
    bool is_along;
    size_t line; /* the first that it visits */
    size_t lines;
    size_t first; /* offsets, in floats */
    size_t end;
    size_t step;
} walk;

INLINE walk start_walk(const ulna_float_lines *lines, bool is_along, size_t line) {
    if (is_along) {
        return (walk){true, line, 1, line * lines->length, (line + 1) * lines->length, LANES};
    }
    return (walk){false,
                  line,
                  ulna_min_size(LANES, lines->count - line),
                  line,
                  line + lines->length * lines->stride,
                  lines->stride};
}

/* The lanes that hold values at that offset, or more if all do. */
INLINE size_t lanes_at(walk path, size_t offset) {
    return path.is_along ? path.end - offset : path.lines;
}

INLINE vfloat gather_term(folding how, walk path, size_t offset, vfloat total, vfloat term) {
    return combine(how, total, path.is_along ? only_first(how, term, path.end - offset) : term);
}

INLINE vfloat finish_walk(folding how, walk path, vfloat total) {
    return path.is_along ? fold_lanes(how, total) : total;
}

/* A sum that is carried over every so many terms, so that its error stays small on long lines. */
typedef struct long_sum {
    vfloat carried;
    vfloat recent;
    size_t terms;
} long_sum;

INLINE void add_term(long_sum *sum, walk path, size_t offset, vfloat term) {
    enum { TERMS_BETWEEN_CARRIES = 128 };
    sum->recent = gather_term(FLOAT_SUM, path, offset, sum->recent, term);
    if (__builtin_expect(++sum->terms % TERMS_BETWEEN_CARRIES == 0, 0)) {
        sum->carried += sum->recent;
        sum->recent = (vfloat){0};
    }
}

INLINE vfloat finish_sum(const long_sum *sum, walk path) {
    return finish_walk(FLOAT_SUM, path, sum->carried + sum->recent);
}

/* The largest of factor * value. A NaN may be lost here, and still spoils the sum. */
INLINE vfloat largest_of(const float *values, walk path, float factor) {
    vfloat largest = identity(FLOAT_MAXIMUM);
    for (size_t at = path.first; at < path.end; at += path.step) {
        const vfloat term = vfloat_load_upto(values + at, lanes_at(path, at)) * factor;
        largest = vfloat_max(largest,
                             path.is_along ? only_first(FLOAT_MAXIMUM, term, path.end - at) : term);
    }
    return finish_walk(FLOAT_MAXIMUM, path, largest);
}

INLINE void softmax_line(const float *values, walk path, vfloat extreme, float beta,
                         float *results) {
    long_sum sum = {0};
    for (size_t at = path.first; at < path.end; at += path.step) {
        const vfloat power = vfloat_exp_negative(
            (vfloat_load_upto(values + at, lanes_at(path, at)) - extreme) * beta);
        add_term(&sum, path, at, power);
        vfloat_store_upto(results + at, power, lanes_at(path, at));
    }
    const vfloat factor = 1 / finish_sum(&sum, path);
    for (size_t at = path.first; at < path.end; at += path.step) {
        vfloat_store_upto(results + at, vfloat_load_upto(results + at, lanes_at(path, at)) * factor,
                          lanes_at(path, at));
    }
}

/* The terms of 1 are counted apart, so that tiny ones are not lost beside them. */
INLINE void log_softmax_line(const float *values, walk path, vfloat extreme, float beta,
                             float *results) {
    long_sum sum = {0};
    vfloat ones = {0};
    for (size_t at = path.first; at < path.end; at += path.step) {
        const vfloat exponent =
            (vfloat_load_upto(values + at, lanes_at(path, at)) - extreme) * beta;
        const vfloat one = vfloat_select(exponent == 0, vfloat_splat(1), (vfloat){0});
        add_term(&sum, path, at, vfloat_exp_negative(exponent) - one);
        ones = gather_term(FLOAT_SUM, path, at, ones, one);
        vfloat_store_upto(results + at, exponent, lanes_at(path, at));
    }
    const vfloat excess = finish_sum(&sum, path) + (finish_walk(FLOAT_SUM, path, ones) - 1);
    const vfloat offset =
        vfloat_select(excess < 1, vfloat_log1p_small(excess), vfloat_log(excess + 1));
    for (size_t at = path.first; at < path.end; at += path.step) {
        vfloat_store_upto(results + at, vfloat_load_upto(results + at, lanes_at(path, at)) - offset,
                          lanes_at(path, at));
    }
}

INLINE void softmax_lines(const ulna_float_lines *lines, bool is_along,
                          ulna_softmax_attributes softmax, float *results) {
    const float sign = softmax.beta < 0 ? -1 : 1;
    for (size_t line = 0; line < lines->count; line += is_along ? 1 : LANES) {
        const walk path = start_walk(lines, is_along, line);
        const vfloat extreme = largest_of(lines->values, path, sign) * sign;
        if (softmax.logarithm) {
            log_softmax_line(lines->values, path, extreme, softmax.beta, results);
        } else {
            softmax_line(lines->values, path, extreme, softmax.beta, results);
        }
    }
}

static void softmax(const ulna_float_lines *lines, const ulna_softmax_attributes *attributes,
                    float *results) {
    if (lines->stride == 1) {
        softmax_lines(lines, true, *attributes, results);
    } else {
        softmax_lines(lines, false, *attributes, results);
    }
}

INLINE void moments_of_lines(const ulna_float_lines *lines, bool is_along, bool centered,
                             float *means, float *squares) {
    const float *values = lines->values;
    for (size_t line = 0; line < lines->count; line += is_along ? 1 : LANES) {
        const walk path = start_walk(lines, is_along, line);
        long_sum sum = {0};
        for (size_t at = path.first; centered && at < path.end; at += path.step) {
            add_term(&sum, path, at, vfloat_load_upto(values + at, lanes_at(path, at)));
        }
        const vfloat mean = finish_sum(&sum, path) / (float)lines->length;
        sum = (long_sum){0};
        for (size_t at = path.first; at < path.end; at += path.step) {
            const vfloat distance = vfloat_load_upto(values + at, lanes_at(path, at)) - mean;
            add_term(&sum, path, at, distance * distance);
        }
        vfloat_store_upto(means + line, mean, path.lines);
        vfloat_store_upto(squares + line, finish_sum(&sum, path), path.lines);
    }
}

static void moments(const ulna_float_lines *lines, bool centered, float *means, float *squares) {
    if (lines->stride == 1) {
        moments_of_lines(lines, true, centered, means, squares);
    } else {
        moments_of_lines(lines, false, centered, means, squares);
    }
}

/* Integers in the order of the floats, where the zeros are equal and NaN is above all. */
INLINE vint order_keys(vfloat x) {
    const vint magnitude = (vint)vfloat_abs(x);
    const vint sign = (vint)x >> 31;
    return vint_select(vfloat_is_nan(x), vint_splat(INT32_MAX), (magnitude ^ sign) - sign);
}

/* Each lane keeps its best key and that one's place. Places are negated if the first wins a tie. */
INLINE void find_in_lines(const ulna_float_lines *lines, bool is_along,
                          ulna_arg_reduce_attributes search, int32_t *indices) {
    const float *values = lines->values;
    const int32_t flip = search.smallest ? -1 : 0;
    const int32_t direction = search.last_wins ? 1 : -1;
    for (size_t line = 0; line < lines->count; line += is_along ? 1 : LANES) {
        const walk path = start_walk(lines, is_along, line);
        vint places = is_along ? vint_lane_numbers() * direction : (vint){0};
        vint best = vint_splat(INT32_MIN);
        vint best_places = best;
        for (size_t at = path.first; at < path.end; at += path.step) {
            vint keys =
                (order_keys(vfloat_load_upto(values + at, lanes_at(path, at))) ^ flip) - flip;
            keys = is_along ? (vint)only_first(INTEGER_MAXIMUM, (vfloat)keys, path.end - at) : keys;
            best_places = vint_select((keys > best) | ((keys == best) & -(int32_t)search.last_wins),
                                      places, best_places);
            best = vint_max(best, keys);
            places += direction * (is_along ? (int32_t)LANES : 1);
        }
        const vint extreme = (vint)finish_walk(INTEGER_MAXIMUM, path, (vfloat)best);
        const vint found = vint_select(best == extreme, best_places, vint_splat(INT32_MIN));
        vfloat_store_upto(
            indices + line,
            (vfloat)((vint)finish_walk(INTEGER_MAXIMUM, path, (vfloat)found) * direction),
            path.lines);
    }
}

static void find_extremes(const ulna_float_lines *lines, const ulna_arg_reduce_attributes *search,
                          int32_t *indices) {
    if (lines->stride == 1) {
        find_in_lines(lines, true, *search, indices);
    } else {
        find_in_lines(lines, false, *search, indices);
    }
}

const ulna_reduction_kernels TARGETED(reductions) = {fold_any, softmax, moments, find_extremes};
