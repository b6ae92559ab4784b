/* Copying rows of an image, with their padding, into the forms that products take. */
#ifndef ULNA_KERNELS_STAGING_H
#define ULNA_KERNELS_STAGING_H

#include "vector.h"

/* A constant, so that `stage_as` is compiled for it. */
typedef struct staged_form {
    size_t rows;        /* that a line interleaves */
    size_t vector_size; /* the bytes that a vector of each of those rows becomes */
    bool is_of_bytes;
    void (*store)(void *target, const vbytes *rows);
} staged_form;

/* The rows that one line takes. For one of padding the last row is read, and then masked. */
typedef struct line_rows {
    vbytes kept[DOT_DEPTH];
    vbytes flipped[DOT_DEPTH];
    size_t offsets[DOT_DEPTH];
    size_t furthest;
    bool has_pixels;
} line_rows;

INLINE void fill(uint8_t *target, size_t size, vbytes padding) {
    for (size_t done = 0; done < size; done += VECTOR_BYTES) {
        vbytes_store(target + done, padding);
        KEEP_AS_IS(done);
    }
}

INLINE line_rows find_rows(staged_form form, const ulna_staging *staging, size_t line) {
    line_rows found = {};
    UNROLLED for (size_t row = 0; row < form.rows; row++) {
        const size_t y = staging->top + staging->rows[line] + row * staging->dilation;
        const bool is_inside = y < staging->height;
        found.offsets[row] = (is_inside ? y : staging->height - 1) * staging->row_size;
        found.furthest = ulna_max_size(found.furthest, found.offsets[row]);
        found.kept[row] = vbytes_splat(is_inside ? UINT8_MAX : 0);
        found.flipped[row] = vbytes_splat(staging->flip ^ (is_inside ? 0 : staging->padding));
        found.has_pixels |= is_inside;
    }
    return found;
}

INLINE void stage_vector(staged_form form, const line_rows *rows, const uint8_t *source,
                         size_t size, uint8_t *target) {
    vbytes bytes[DOT_DEPTH];
    UNROLLED for (size_t row = 0; row < form.rows; row++) {
        bytes[row] = vbytes_load_upto(source + rows->offsets[row], size);
        if (form.rows > 1) {
            bytes[row] &= rows->kept[row];
        }
        if (form.is_of_bytes) {
            bytes[row] ^= rows->flipped[row];
        }
    }
    form.store(target, bytes);
}

INLINE void stage_runs(staged_form form, const ulna_staging *staging, const line_rows *rows,
                       uint8_t *line) {
    const ulna_runs *runs = &staging->runs;
    for (ptrdiff_t run = 0; run < (ptrdiff_t)runs->count; run++) {
        const uint8_t *source = (const uint8_t *)runs->source + run * runs->source_stride;
        uint8_t *target = line + run * runs->target_stride;
        const size_t room = (size_t)((const uint8_t *)staging->limit - source) - rows->furthest;
        const size_t whole = ulna_min_size(runs->size, room - room % VECTOR_BYTES);
        size_t done = 0;
        for (; done < whole; done += VECTOR_BYTES, target += form.vector_size) {
            stage_vector(form, rows, source + done, VECTOR_BYTES, target);
        }
        if (done < runs->size) {
            stage_vector(form, rows, source + done, runs->size - done, target);
        }
    }
}

/* Everything is written in rising order, because each store may spill past its place. */
INLINE void stage_as(staged_form form, const ulna_staging *given) {
    const ulna_staging staging = *given;
    vbytes same[DOT_DEPTH];
    UNROLLED for (size_t row = 0; row < DOT_DEPTH; row++) {
        same[row] = vbytes_splat(staging.padding ^ staging.flip);
    }
    uint8_t staged[ULNA_STAGING_SLACK];
    memset(staged, 0, VECTOR_BYTES);
    form.store(staged, same);
    const vbytes padding = vbytes_load(staged);
    const size_t size = staging.runs.count * (size_t)staging.runs.target_stride;
    for (size_t line = 0; line < staging.lines; line++) {
        uint8_t *pixels = (uint8_t *)staging.runs.target + line * staging.line_size;
        const line_rows rows = find_rows(form, &staging, line);
        fill(pixels - staging.before, staging.before, padding);
        if (rows.has_pixels) {
            stage_runs(form, &staging, &rows, pixels);
        } else {
            fill(pixels, size, padding);
        }
        fill(pixels + size, staging.after, padding);
    }
}

#endif
