/* Kernels along the lines of one axis: softmax, normalisation and the search for extremes.
 *
 * Each takes a group of lines at a time, with one line's statistic in each lane. Lines that lie
 * side by side are one walk, a lane each. Lines that follow one another are a walk each, in
 * vectors, whose lanes are folded for the whole group at once.
 */
#include "folding.h"
#include "tables.h"

enum { GROUP_ELEMENTS = 4096, SUMS = 4, TERMS_BETWEEN_CARRIES = 128 };

static const folding FLOAT_MAXIMUM = {ULNA_FOLD_MAXIMUM, ULNA_FLOAT32, sizeof(float)};
static const folding INTEGER_MAXIMUM = {ULNA_FOLD_MAXIMUM, ULNA_INT32, sizeof(int32_t)};

/* Offsets count floats. */
typedef struct group {
    bool is_along;
    size_t line; /* its first */
    size_t lines;
    size_t walks;
    size_t first;
    size_t reach; /* of a walk, which is also the distance to the next */
    size_t step;
} group;

INLINE group group_from(const ulna_float_lines *lines, bool is_along, size_t line) {
    const size_t most = is_along && lines->length > GROUP_ELEMENTS / LANES ? 1 : LANES;
    const size_t count = ulna_min_size(most, lines->count - line);
    if (is_along) {
        return (group){true, line, count, count, line * lines->length, lines->length, LANES};
    }
    return (group){false, line, count, 1, line, lines->length * lines->stride, lines->stride};
}

/* The lanes that hold values so far into a walk, or more if all do. */
INLINE size_t lanes_at(group own, size_t at) {
    return own.is_along ? own.reach - at : own.lines;
}

INLINE vfloat load_at(group own, const float *values, size_t walk, size_t at) {
    return vfloat_load_upto(values + own.first + walk * own.reach + at, lanes_at(own, at));
}

INLINE void store_at(group own, float *values, size_t walk, size_t at, vfloat value) {
    vfloat_store_upto(values + own.first + walk * own.reach + at, value, lanes_at(own, at));
}

/* A term with the identity in any lanes past the end of a walk. */
INLINE vfloat trimmed(folding how, group own, size_t at, vfloat term) {
    return own.is_along ? only_first(how, term, own.reach - at) : term;
}

INLINE vfloat finish_group(folding how, group own, const vfloat *totals) {
    return own.is_along ? fold_each(how, totals, own.walks) : totals[0];
}

/* A walk's statistic, in every lane that it concerns. */
INLINE vfloat for_walk(group own, const vfloat *statistic, size_t walk) {
    return own.is_along ? vfloat_splat_from((const float *)statistic + walk) : *statistic;
}

/* A sum that is carried over every so many terms, so that its error stays small on long lines. */
typedef struct long_sum {
    vfloat carried;
    vfloat recent;
    size_t terms;
} long_sum;

INLINE void carry(long_sum *sum) {
    sum->carried += sum->recent;
    sum->recent = (vfloat){};
}

INLINE void add_term(long_sum *sum, vfloat term) {
    sum->recent += term;
    if (__builtin_expect(++sum->terms % TERMS_BETWEEN_CARRIES == 0, 0)) {
        carry(sum);
    }
}

/* Where whole bundles of SUMS vectors end. Those have no lanes to trim, and no chain of sums. */
INLINE bool has_bundle(group own, size_t at) {
    return at + SUMS * own.step <= own.reach;
}

INLINE vfloat load_bundled(group own, const float *values, size_t walk, size_t at) {
    return vfloat_load_upto(values + own.first + walk * own.reach + at,
                            own.is_along ? LANES : own.lines);
}

/* The largest of factor * value. A NaN may be lost here, and still spoils the sum. */
INLINE vfloat largest_of(const float *values, group own, size_t walk, float factor) {
    vfloat largest = identity(FLOAT_MAXIMUM);
    size_t at = 0;
    for (; has_bundle(own, at); at += SUMS * own.step) {
        vfloat terms[SUMS];
        UNROLLED for (size_t index = 0; index < SUMS; index++) {
            terms[index] = load_bundled(own, values, walk, at + index * own.step) * factor;
        }
        largest = vfloat_max(
            largest, vfloat_max(vfloat_max(terms[0], terms[1]), vfloat_max(terms[2], terms[3])));
    }
    for (; at < own.reach; at += own.step) {
        largest = vfloat_max(
            largest, trimmed(FLOAT_MAXIMUM, own, at, load_at(own, values, walk, at) * factor));
    }
    return largest;
}

/* Holds a group's values between two passes. A load that overlaps a recent partial store stalls,
 * so short lines wait here in whole vectors, and others in the results. */
typedef struct holding {
    float *results;
    float *local; /* null for long lines */
    size_t pitch;
} holding;

INLINE void hold(const holding *held, group own, size_t walk, size_t at, vfloat value) {
    if (held->local != nullptr) {
        vfloat_store(held->local + walk * held->pitch + at, value);
    } else {
        store_at(own, held->results, walk, at, value);
    }
}

INLINE vfloat take_back(const holding *held, group own, size_t walk, size_t at) {
    return held->local != nullptr ? vfloat_load(held->local + walk * held->pitch + at)
                                  : load_at(own, held->results, walk, at);
}

/* One walk's exponentials. For a logarithm the terms of 1 are counted apart, so that tiny ones are
 * not lost beside them. */
typedef struct powers {
    bool is_logarithm;
    float rate;
    vfloat extreme;
    vfloat ones;
} powers;

/* The term of the sum, and in `kept` what the last pass needs. */
INLINE vfloat power_of(const powers *walk, vfloat value, vfloat *kept, vfloat *one) {
    const vfloat exponent = (value - walk->extreme) * walk->rate;
    if (!walk->is_logarithm) {
        *one = (vfloat){};
        return *kept = vfloat_exp2_negative(exponent);
    }
    *kept = exponent;
    *one = vfloat_select(exponent == 0, vfloat_splat(1), (vfloat){});
    return vfloat_exp_negative(exponent) - *one;
}

/* The other two passes would only wait for memory, so this one fetches for them: the next group's
 * values, and this one's results. */
INLINE void fetch_ahead(const float *values, group own, size_t walk, size_t at,
                        const holding *held) {
    const size_t offset = (own.first + walk * own.reach + at) * sizeof(float);
    UNROLLED for (size_t done = 0; done < SUMS * VECTOR_BYTES; done += CACHE_LINE) {
        prefetch((uintptr_t)values + offset + own.walks * own.reach * sizeof(float) + done);
        prefetch_for_writing((uintptr_t)held->results + offset + done);
    }
}

/* Softmax sums along a line in as many lanes as the widest vectors have, and folds those in one
 * order, so that its results do not depend on the width of a vector. */
enum { PARTS = ULNA_MAX_VECTOR_BYTES / VECTOR_BYTES };

INLINE vfloat total_of_parts(const long_sum *sums) {
    vfloat totals[SUMS];
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
        totals[part] = sums[part].carried + sums[part].recent;
    }
    if (PARTS == 4) {
        return (totals[0] + totals[2]) + (totals[1] + totals[3]);
    }
    return PARTS == 2 ? totals[0] + totals[1] : totals[0];
}

INLINE vfloat sum_powers(const float *values, group own, size_t walk, powers *state,
                         const holding *held) {
    const size_t parts = own.is_along ? PARTS : 1;
    long_sum sums[PARTS] = {};
    size_t at = 0;
    for (size_t bundles = 1; has_bundle(own, at); at += SUMS * own.step, bundles++) {
        vfloat terms[SUMS];
        vfloat kept[SUMS];
        UNROLLED for (size_t index = 0; index < SUMS; index++) {
            vfloat one;
            terms[index] = power_of(state, load_bundled(own, values, walk, at + index * own.step),
                                    &kept[index], &one);
            state->ones += one;
        }
        UNROLLED for (size_t index = 0; index < SUMS; index++) {
            hold(held, own, walk, at + index * own.step, kept[index]);
            sums[index % parts].recent += terms[index];
        }
        if (own.is_along) {
            fetch_ahead(values, own, walk, at, held);
        }
        if (__builtin_expect(bundles * SUMS % (TERMS_BETWEEN_CARRIES * parts) == 0, 0)) {
            UNROLLED for (size_t part = 0; part < parts; part++) {
                carry(&sums[part]);
            }
        }
    }
    /* Each of the last vectors goes to the first part, and the parts then move round. Their total
     * is the same from any start. */
    for (; at < own.reach; at += own.step) {
        vfloat kept;
        vfloat one;
        long_sum first = sums[0];
        first.recent += trimmed(FLOAT_SUM, own, at,
                                power_of(state, load_at(own, values, walk, at), &kept, &one));
        state->ones += trimmed(FLOAT_SUM, own, at, one);
        hold(held, own, walk, at, kept);
        UNROLLED for (size_t part = 0; part < parts; part++) {
            sums[part] = part + 1 < parts ? sums[part + 1] : first;
        }
    }
    return total_of_parts(sums);
}

INLINE vfloat finished(bool is_logarithm, vfloat value, vfloat finish) {
    return is_logarithm ? value - finish : value * finish;
}

INLINE void finish_walk(group own, size_t walk, bool is_logarithm, vfloat finish,
                        const holding *held) {
    size_t at = 0;
    for (; own.is_along && has_bundle(own, at); at += SUMS * LANES) {
        UNROLLED for (size_t index = 0; index < SUMS; index++) {
            const size_t done = at + index * LANES;
            vfloat_store(held->results + own.first + walk * own.reach + done,
                         finished(is_logarithm, take_back(held, own, walk, done), finish));
        }
    }
    for (; at < own.reach; at += own.step) {
        store_at(own, held->results, walk, at,
                 finished(is_logarithm, take_back(held, own, walk, at), finish));
    }
}

INLINE void softmax_group(const float *values, group own, float beta, bool is_logarithm,
                          const holding *held) {
    const float sign = beta < 0 ? -1 : 1;
    vfloat totals[LANES];
    vfloat ones[LANES];
    for (size_t walk = 0; walk < own.walks; walk++) {
        totals[walk] = largest_of(values, own, walk, sign);
    }
    const vfloat extremes = finish_group(FLOAT_MAXIMUM, own, totals) * sign;
    for (size_t walk = 0; walk < own.walks; walk++) {
        powers state = {is_logarithm, is_logarithm ? beta : beta * (float)M_LOG2E,
                        for_walk(own, &extremes, walk)};
        totals[walk] = sum_powers(values, own, walk, &state, held);
        ones[walk] = state.ones;
    }
    vfloat finishes = finish_group(FLOAT_SUM, own, totals);
    if (is_logarithm) {
        const vfloat excess = finishes + (finish_group(FLOAT_SUM, own, ones) - 1);
        finishes = vfloat_select(excess < 1, vfloat_log1p_small(excess), vfloat_log(excess + 1));
    } else {
        finishes = 1 / finishes;
    }
    for (size_t walk = 0; walk < own.walks; walk++) {
        finish_walk(own, walk, is_logarithm, for_walk(own, &finishes, walk), held);
    }
}

INLINE void softmax_lines(ulna_float_lines lines, bool is_along, ulna_softmax_attributes softmax,
                          holding held) {
    for (size_t line = 0; line < lines.count;) {
        const group own = group_from(&lines, is_along, line);
        if (softmax.logarithm) {
            softmax_group(lines.values, own, softmax.beta, true, &held);
        } else {
            softmax_group(lines.values, own, softmax.beta, false, &held);
        }
        line += own.lines;
    }
}

static void softmax(const ulna_float_lines *lines, const ulna_softmax_attributes *attributes,
                    float *results) {
    alignas(VECTOR_BYTES) float local[GROUP_ELEMENTS];
    if (lines->stride != 1) {
        softmax_lines(*lines, false, *attributes, (holding){results});
    } else if (lines->length > GROUP_ELEMENTS) {
        softmax_lines(*lines, true, *attributes, (holding){results});
    } else {
        softmax_lines(*lines, true, *attributes,
                      (holding){results, local, ulna_round_up(lines->length, LANES)});
    }
}

INLINE vfloat moment_term(vfloat value, vfloat origin, bool squares) {
    return squares ? (value - origin) * (value - origin) : value - origin;
}

/* Of the distances of each line's values from its origin, or of their squares. */
INLINE vfloat sum_group(const float *values, group own, const vfloat *origins, bool squares) {
    vfloat totals[LANES];
    for (size_t walk = 0; walk < own.walks; walk++) {
        const vfloat origin = for_walk(own, origins, walk);
        long_sum sum = {};
        size_t at = 0;
        for (; has_bundle(own, at); at += SUMS * own.step) {
            vfloat terms[SUMS];
            UNROLLED for (size_t index = 0; index < SUMS; index++) {
                terms[index] = moment_term(load_bundled(own, values, walk, at + index * own.step),
                                           origin, squares);
            }
            add_term(&sum, (terms[0] + terms[1]) + (terms[2] + terms[3]));
        }
        for (; at < own.reach; at += own.step) {
            sum.recent += trimmed(FLOAT_SUM, own, at,
                                  moment_term(load_at(own, values, walk, at), origin, squares));
        }
        totals[walk] = sum.carried + sum.recent;
    }
    return finish_group(FLOAT_SUM, own, totals);
}

/* It is measured from each line's first value, so that a constant line's is exact. */
INLINE vfloat mean_of_group(const float *values, group own, size_t length) {
    vfloat firsts = own.is_along ? (vfloat){} : load_at(own, values, 0, 0);
    for (size_t walk = 0; own.is_along && walk < own.walks; walk++) {
        firsts[walk] = values[own.first + walk * own.reach];
    }
    return firsts + sum_group(values, own, &firsts, false) / (float)length;
}

INLINE void moments_of_lines(ulna_float_lines lines, bool is_along, bool centered, float *means,
                             float *squares) {
    for (size_t line = 0; line < lines.count;) {
        const group own = group_from(&lines, is_along, line);
        const vfloat mean = centered ? mean_of_group(lines.values, own, lines.length) : (vfloat){};
        vfloat_store_upto(means + line, mean, own.lines);
        vfloat_store_upto(squares + line, sum_group(lines.values, own, &mean, true), own.lines);
        line += own.lines;
    }
}

static void moments(const ulna_float_lines *lines, bool centered, float *means, float *squares) {
    if (lines->stride == 1) {
        moments_of_lines(*lines, true, centered, means, squares);
    } else {
        moments_of_lines(*lines, false, centered, means, squares);
    }
}

INLINE void standardize_rows(ulna_standardizing job, bool is_by_row, bool has_scales) {
    for (size_t row = 0; row < job.rows; row++) {
        const float *values = job.values + row * job.length;
        float *results = job.results + row * job.length;
        vfloat mean = vfloat_splat(job.means[is_by_row ? row : 0]);
        vfloat factor = vfloat_splat(job.factors[is_by_row ? row : 0]);
        vfloat offset = vfloat_splat(job.offsets[is_by_row && !has_scales ? row : 0]);
        for (size_t done = 0; done < job.length; done += LANES) {
            const size_t rest = job.length - done;
            if (!is_by_row) {
                mean = vfloat_load_upto(job.means + done, rest);
                factor = vfloat_load_upto(job.factors + done, rest);
            }
            if (!is_by_row || has_scales) {
                offset = vfloat_load_upto(job.offsets + done, rest);
            }
            const vfloat distance = vfloat_load_upto(values + done, rest) - mean;
            vfloat_store_upto(results + done,
                              has_scales
                                  ? vfloat_fma(distance * factor,
                                               vfloat_load_upto(job.scales + done, rest), offset)
                                  : vfloat_fma(distance, factor, offset),
                              rest);
        }
    }
}

static void standardize(const ulna_standardizing *job) {
    if (!job->is_by_row) {
        standardize_rows(*job, false, false);
    } else if (job->scales == nullptr) {
        standardize_rows(*job, true, false);
    } else {
        standardize_rows(*job, true, true);
    }
}

/* Integers in the order of the floats, where the zeros are equal and NaN is above all. */
INLINE vint order_keys(vfloat x) {
    const vint magnitude = (vint)vfloat_abs(x);
    const vint sign = (vint)x >> 31;
    return vint_select(vfloat_is_nan(x), vint_splat(INT32_MAX), (magnitude ^ sign) - sign);
}

/* Each lane keeps its best key and that one's place. Places are negated if the first wins a tie. */
INLINE vint find_in_group(const float *values, group own, ulna_arg_reduce_attributes search) {
    const int32_t flip = search.smallest ? -1 : 0;
    const int32_t direction = search.last_wins ? 1 : -1;
    vfloat bests[LANES];
    vfloat found[LANES];
    for (size_t walk = 0; walk < own.walks; walk++) {
        vint places = own.is_along ? vint_lane_numbers() * direction : (vint){};
        vint best = vint_splat(INT32_MIN);
        vint best_places = best;
        for (size_t at = 0; at < own.reach; at += own.step) {
            const vint all_keys = (order_keys(load_at(own, values, walk, at)) ^ flip) - flip;
            const vint keys = (vint)trimmed(INTEGER_MAXIMUM, own, at, (vfloat)all_keys);
            best_places = vint_select((keys > best) | ((keys == best) & -(int32_t)search.last_wins),
                                      places, best_places);
            best = vint_max(best, keys);
            places += direction * (own.is_along ? (int32_t)LANES : 1);
        }
        bests[walk] = (vfloat)best;
        found[walk] = (vfloat)best_places;
    }
    const vfloat extremes = finish_group(INTEGER_MAXIMUM, own, bests);
    for (size_t walk = 0; walk < own.walks; walk++) {
        found[walk] = vfloat_select((vint)bests[walk] == (vint)for_walk(own, &extremes, walk),
                                    found[walk], identity(INTEGER_MAXIMUM));
    }
    return (vint)finish_group(INTEGER_MAXIMUM, own, found) * direction;
}

INLINE void find_in_lines(ulna_float_lines lines, bool is_along, ulna_arg_reduce_attributes search,
                          int32_t *indices) {
    for (size_t line = 0; line < lines.count;) {
        const group own = group_from(&lines, is_along, line);
        vfloat_store_upto(indices + line, (vfloat)find_in_group(lines.values, own, search),
                          own.lines);
        line += own.lines;
    }
}

static void find_extremes(const ulna_float_lines *lines, const ulna_arg_reduce_attributes *search,
                          int32_t *indices) {
    if (lines->stride == 1) {
        find_in_lines(*lines, true, *search, indices);
    } else {
        find_in_lines(*lines, false, *search, indices);
    }
}

/* A key holds a byte above its place, each with its bits inverted if the lesser is to win. */
static void find_extreme_bytes(const ulna_runs *given, ulna_type type,
                               const ulna_arg_reduce_attributes *search, int32_t *indices) {
    enum {
        PLACE_BITS = __builtin_ctz(ULNA_MOST_SEARCHED_BYTES),
        PLACES = ULNA_MOST_SEARCHED_BYTES - 1
    };
    const ulna_runs runs = *given;
    const int32_t flip = ((type == ULNA_INT8 ? 0x80 : 0) ^ (search->smallest ? UINT8_MAX : 0))
                             << PLACE_BITS |
                         (search->last_wins ? 0 : PLACES);
    const size_t whole = (runs.size - 1) / LANES * LANES;
    const vint last_places = (vint_lane_numbers() + (int32_t)whole) ^ flip;
    const vint last_lanes = vint_first_lanes(runs.size - whole);
    for (size_t first = 0; first < runs.count; first += LANES) {
        const size_t count = ulna_min_size(LANES, runs.count - first);
        vfloat bests[LANES];
        for (size_t run = first; run < first + count; run++) {
            const uint8_t *bytes = (const uint8_t *)runs.source + run * runs.size;
            const vint last = vint_load_widened(ULNA_UINT8, bytes + whole,
                                                (runs.count - run) * runs.size - whole);
            vint best = (last << PLACE_BITS ^ last_places) & last_lanes;
            for (size_t done = 0; done < whole; done += LANES) {
                best = vint_max(best, vint_load_uint8(bytes + done) << PLACE_BITS ^
                                          (vint_lane_numbers() + (int32_t)done) ^ flip);
            }
            bests[run - first] = (vfloat)best;
        }
        vfloat_store_upto(
            indices + first,
            (vfloat)(((vint)fold_each(INTEGER_MAXIMUM, bests, count) ^ flip) & PLACES), count);
    }
}

const ulna_line_kernels TARGETED(lines) = {softmax, moments, standardize, find_extremes,
                                           find_extreme_bytes};
