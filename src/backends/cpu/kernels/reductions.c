/* The kernel that folds windows of taps, for reductions and pools. */
#include "folding.h"
#include "tables.h"

enum { FOLD_VECTORS = 4 };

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
    return total;
}

/* Windows that are one contiguous run each. */
INLINE void fold_runs(folding how, const ulna_fold *fold) {
    for (size_t first = 0; first < fold->windows.count; first += LANES) {
        const size_t count = ulna_min_size(LANES, fold->windows.count - first);
        vfloat totals[LANES];
        for (size_t window = 0; window < count; window++) {
            totals[window] = fold_run(how,
                                      (const uint8_t *)fold->source +
                                          (first + window) * fold->windows.stride * how.size,
                                      fold->taps[2].count);
        }
        vfloat_store_upto((float *)fold->results + first, fold_each(how, totals, count), count);
    }
}

/* Some vectors that are folded together: of one window's channels, or one of each of several. */
typedef struct bundle {
    const uint8_t *source;
    size_t source_step; /* in elements, like the next */
    size_t result_step;
    float *results;
    size_t channels;
} bundle;

INLINE void fold_bundle(folding how, const ulna_span *taps, bundle own, size_t vectors) {
    vfloat totals[FOLD_VECTORS] = {identity(how), identity(how), identity(how), identity(how)};
    for (size_t plane = 0; plane < taps[0].count; plane++) {
        for (size_t row = 0; row < taps[1].count; row++) {
            const uint8_t *next =
                own.source + (plane * taps[0].stride + row * taps[1].stride) * how.size;
            /* Float sums stay accurate over large windows if each row has its own. */
            vfloat line[FOLD_VECTORS] = {identity(how), identity(how), identity(how),
                                         identity(how)};
            vfloat *partial = how.type == ULNA_FLOAT32 && (how.function == ULNA_FOLD_SUM ||
                                                           how.function == ULNA_FOLD_SQUARES)
                                  ? line
                                  : totals;
            for (size_t column = 0; column < taps[2].count; column++) {
                const uint8_t *tap = next + column * taps[2].stride * how.size;
                UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
                    partial[vector] = combine(
                        how, partial[vector],
                        load_term(how, tap + vector * own.source_step * how.size, own.channels));
                }
            }
            UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
                totals[vector] = partial == line ? totals[vector] + line[vector] : totals[vector];
            }
        }
    }
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        vfloat_store_upto(own.results + vector * own.result_step, totals[vector], own.channels);
    }
}

INLINE bundle bundle_at(folding how, const ulna_fold *fold, size_t window, size_t channel) {
    return (bundle){
        (const uint8_t *)fold->source + (window * fold->windows.stride + channel) * how.size, LANES,
        LANES, (float *)fold->results + window * fold->channels + channel, LANES};
}

INLINE void fold_windows(folding how, const ulna_fold *given) {
    const ulna_fold fold = *given;
    if (fold.channels == 0) {
        fold_runs(how, &fold);
        return;
    }
    const size_t wide = fold.channels - fold.channels % (FOLD_VECTORS * LANES);
    for (size_t first = 0; first < fold.windows.count; first += FOLD_VECTORS) {
        const size_t end = ulna_min_size(first + FOLD_VECTORS, fold.windows.count);
        for (size_t window = first; window < end; window++) {
            for (size_t channel = 0; channel < wide; channel += FOLD_VECTORS * LANES) {
                fold_bundle(how, fold.taps, bundle_at(how, &fold, window, channel), FOLD_VECTORS);
            }
        }
        for (size_t channel = wide; channel < fold.channels; channel += LANES) {
            bundle own = bundle_at(how, &fold, first, channel);
            own.source_step = fold.windows.stride;
            own.result_step = fold.channels;
            own.channels = fold.channels - channel;
            if (end - first == FOLD_VECTORS) {
                fold_bundle(how, fold.taps, own, FOLD_VECTORS);
                continue;
            }
            for (size_t window = first; window < end; window++) {
                const bundle single = bundle_at(how, &fold, window, channel);
                own.source = single.source;
                own.results = single.results;
                fold_bundle(how, fold.taps, own, 1);
            }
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

/* As one function, these take compilers several times as long. */
#define FOLD_OF(name, type, element)                                                               \
    OUT_OF_LINE void fold_##name(const ulna_fold *fold) {                                          \
        fold_type(type, sizeof(element), fold);                                                    \
    }
FOLD_OF(float32, ULNA_FLOAT32, float)
FOLD_OF(int8, ULNA_INT8, int8_t)
FOLD_OF(uint8, ULNA_UINT8, uint8_t)
FOLD_OF(int16, ULNA_INT16, int16_t)
FOLD_OF(int32, ULNA_INT32, int32_t)

static void fold_any(const ulna_fold *fold) {
    static void (*const BY_TYPE[ULNA_TYPE_COUNT])(const ulna_fold *) = {[ULNA_FLOAT32] =
                                                                            fold_float32,
                                                                        [ULNA_INT8] = fold_int8,
                                                                        [ULNA_UINT8] = fold_uint8,
                                                                        [ULNA_INT16] = fold_int16,
                                                                        [ULNA_INT32] = fold_int32};
    BY_TYPE[fold->type](fold);
}

INLINE void widen_range(vfloat bounds[2], vfloat values) {
    bounds[0] = vfloat_at_least(bounds[0], -values);
    bounds[1] = vfloat_at_least(bounds[1], values);
}

static void find_range(const float *values, size_t count, float extremes[2]) {
    /* The least is found as the greatest of the negated. */
    vfloat bounds[FOLD_VECTORS][2] = {{}};
    size_t done = 0;
    for (; done + FOLD_VECTORS * LANES <= count; done += FOLD_VECTORS * LANES) {
        UNROLLED for (size_t vector = 0; vector < FOLD_VECTORS; vector++) {
            widen_range(bounds[vector], vfloat_load(values + done + vector * LANES));
        }
    }
    for (; done < count; done += LANES) {
        widen_range(bounds[0], vfloat_load_upto(values + done, count - done));
    }
    UNROLLED for (size_t side = 0; side < 2; side++) {
        const vfloat bound = vfloat_max(vfloat_max(bounds[0][side], bounds[1][side]),
                                        vfloat_max(bounds[2][side], bounds[3][side]));
        /* Floats with no sign are in the order of their bits. */
        const float furthest =
            fold_lanes((folding){ULNA_FOLD_MAXIMUM, ULNA_INT32}, vfloat_abs(bound))[0];
        extremes[side] = side == 0 ? -furthest : furthest;
    }
}

const ulna_reduction_kernels TARGETED(reductions) = {fold_any, find_range};
