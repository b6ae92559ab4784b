/* Resizing along an axis whose places are shorter than a vector, by shuffles. */
#include "tables.h"

/* It is constant once inlined. */
typedef struct form {
    size_t taps;
    bool has_weights;
    bool needs_two_vectors;
    bool is_careful; /* a vector may pass the end of the source or of a result */
} form;

INLINE vfloat pick(form how, const vfloat *window, const int32_t *order) {
    return how.needs_two_vectors ? vfloat_shuffle(window[0], window[1], vint_load(order))
                                 : vfloat_permute(window[0], vint_load(order));
}

/* `room` counts the words that may be read from the line's start. */
INLINE vfloat spread_vector(form how, const ulna_spreading *job, const float *line, size_t room,
                            size_t vector) {
    const size_t start = job->starts[vector];
    const size_t rest = how.is_careful ? room - start : 2 * LANES;
    vfloat window[2] = {vfloat_load_upto(line + start, rest)};
    if (how.needs_two_vectors && rest > LANES) {
        window[1] = vfloat_load_upto(line + start + LANES, rest - LANES);
    }
    const size_t first = vector * how.taps * LANES;
    vfloat sum = pick(how, window, job->orders + first);
    if (how.has_weights) {
        sum *= vfloat_load(job->weights + first);
    }
    for (size_t at = first + LANES; at < first + how.taps * LANES; at += LANES) {
        sum += pick(how, window, job->orders + at) * vfloat_load(job->weights + at);
    }
    return sum;
}

/* Two results that come from one source line are made together. Returns how many were made. */
INLINE size_t spread_line(form how, const ulna_spreading *job, size_t number, size_t source) {
    const bool is_doubled = !how.has_weights && job->sources != nullptr &&
                            number + 1 < job->lines && (size_t)job->sources[number + 1] == source;
    const float *line = job->source + source * job->source_length;
    const size_t room = (job->source_lines - source) * job->source_length;
    const size_t lanes = how.is_careful ? job->length : LANES;
    const size_t last = (job->length - 1) / LANES;
    float *results = job->results + number * job->length;
    for (size_t vector = 0; vector <= last; vector++) {
        const vfloat sum = spread_vector(how, job, line, room, vector);
        float *place = results + (vector < last ? vector * LANES
                                                : ulna_spread_place(last, LANES, job->length));
        vfloat_store_upto(place, sum, lanes);
        if (is_doubled) {
            vfloat_store_upto(place + job->length, sum, lanes);
        }
    }
    return is_doubled ? 2 : 1;
}

INLINE void spread_lines(ulna_spreading job, size_t taps, bool has_weights,
                         bool needs_two_vectors) {
    for (size_t number = 0; number < job.lines;) {
        const size_t source = job.sources == nullptr ? number : (size_t)job.sources[number];
        const bool is_careful =
            job.length < LANES || (job.source_lines - source - 1) * job.source_length < 2 * LANES;
        number += is_careful ? spread_line((form){taps, has_weights, needs_two_vectors, true}, &job,
                                           number, source)
                             : spread_line((form){taps, has_weights, needs_two_vectors, false},
                                           &job, number, source);
    }
}

INLINE void spread_taps(const ulna_spreading *job, size_t taps, bool has_weights) {
    if (job->needs_two_vectors) {
        spread_lines(*job, taps, has_weights, true);
    } else {
        spread_lines(*job, taps, has_weights, false);
    }
}

static void spread(const ulna_spreading *job) {
    if (job->weights == nullptr) {
        spread_taps(job, 1, false);
    } else if (job->taps == 2) {
        spread_taps(job, 2, true);
    } else {
        spread_lines(*job, job->taps, true, true);
    }
}

const ulna_spreading_kernels TARGETED(spreading) = {spread};
