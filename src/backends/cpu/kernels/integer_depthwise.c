/* The 8-bit depthwise kernel. It takes a panel of channels along each row of a band. */
#include "depthwise_panel.h"
#include "sliding_depthwise.h"
#include "staging.h"
#include "tables.h"

/* Where the weights are in memory, several places share each load of one. */
enum { MOST_PLACES = TILE_SUMS / PANEL < 4 ? TILE_SUMS / PANEL : 4, IS_CRAMPED = DOT_DEPTH == 2 };

INLINE void finish(const panel *own, size_t vectors, const vint *sums, uint8_t *output) {
    if (__builtin_expect(own->epilogue.scales == nullptr, 0)) {
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            vfloat_store_upto(output + vector * VECTOR_BYTES, (vfloat)sums[vector],
                              vector + 1 < vectors ? LANES : own->band.channels - vector * LANES);
        }
        return;
    }
    finish_bytes(own, vectors, false, sums, output);
}

INLINE void add_segment(const panel *own, const uint8_t *const *inputs, size_t offset,
                        const vgroups *weights, bool adds_shared, size_t places, size_t vectors,
                        vint *sums) {
    UNROLLED for (size_t place = 0; place < places; place++) {
        vgroups groups[PANEL];
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            groups[vector] = vgroups_load(inputs[vector] + offset);
        }
        vdot_each(sums + place * vectors, groups, own->shared, vectors * adds_shared);
        vdot_each(sums + place * vectors, groups, weights, vectors);
        offset += own->band.input_place;
    }
}

/* Where the sums leave no room for a whole panel's weights, each is taken through all the places.
 */
INLINE void add_stored_segment(const panel *own, const uint8_t *const *inputs, size_t offset,
                               const uint8_t *stored, size_t places, size_t vectors, vint *sums) {
    vgroups weights[PANEL];
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        weights[vector] = vgroups_load(stored + vector * VECTOR_BYTES);
        UNROLLED for (size_t place = 0; place < (IS_CRAMPED ? places : 0); place++) {
            vint *sum = &sums[place * vectors + vector];
            *sum = vdot(*sum, vgroups_load(inputs[vector] + offset + place * own->band.input_place),
                        weights[vector]);
        }
    }
    if (!IS_CRAMPED) {
        add_segment(own, inputs, offset, weights, false, places, vectors, sums);
    }
}

/* Computes some places, and moves the pointers past them. */
INLINE void convolve_places(const panel *own, const uint32_t *offsets, weight_place kept,
                            size_t places, size_t vectors, const uint8_t **inputs,
                            uint8_t **output) {
    vint sums[MOST_PLACES * PANEL];
    UNROLLED for (size_t index = 0; index < places * vectors; index++) {
        sums[index] = own->bias[index % vectors];
    }
    if (kept != IN_MEMORY) {
        UNROLLED for (size_t segment = 0; segment < HELD_SEGMENTS; segment++) {
            add_segment(own, inputs, offsets[segment], own->held[segment], kept == HELD_WITH_SHARED,
                        places, vectors, sums);
        }
    } else {
        const uint8_t *next = own->band.weights;
        const uint32_t *end = offsets + own->band.segment_count;
        do {
            add_stored_segment(own, inputs, *offsets, next, places, vectors, sums);
            next += PANEL * VECTOR_BYTES;
        } while (++offsets != end);
    }
    UNROLLED for (size_t place = 0; place < places; place++) {
        finish(own, vectors, sums + place * vectors, *output);
        *output += own->band.output_place;
    }
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        inputs[vector] += places * own->band.input_place;
        KEEP_AS_IS(inputs[vector]);
    }
}

INLINE void convolve_panel(const ulna_depthwise_band *band, weight_place kept, size_t vectors) {
    panel own;
    start_panel(band, kept, vectors, &own);
    uint32_t held_offsets[HELD_SEGMENTS] = {};
    if (kept != IN_MEMORY) {
        memcpy(held_offsets, band->segment_offsets, sizeof held_offsets);
    }
    const uint32_t *offsets = kept == IN_MEMORY ? band->segment_offsets : held_offsets;
    for (size_t row = 0; row < band->rows; row++) {
        const uint8_t *inputs[PANEL];
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            inputs[vector] =
                (const uint8_t *)band->input + row * band->input_row + band->vector_offsets[vector];
        }
        uint8_t *output = (uint8_t *)band->output + row * band->output_row;
        size_t left = band->places;
        for (; kept == IN_MEMORY && left >= MOST_PLACES; left -= MOST_PLACES) {
            convolve_places(&own, offsets, kept, MOST_PLACES, vectors, inputs, &output);
        }
        for (; left > 0; left--) {
            convolve_places(&own, offsets, kept, 1, vectors, inputs, &output);
        }
    }
}

INLINE void convolve_vectors(const ulna_depthwise_band *band, size_t vectors) {
    if (DOT_DEPTH != sizeof(int32_t) || band->segment_count != HELD_SEGMENTS) {
        convolve_panel(band, IN_MEMORY, vectors);
    } else if (band->shared_weights == 0) {
        convolve_panel(band, HELD, vectors);
    } else {
        convolve_panel(band, HELD_WITH_SHARED, vectors);
    }
}

#define PANEL_OF(vectors)                                                                          \
    OUT_OF_LINE void convolve_##vectors(const ulna_depthwise_band *band) {                         \
        convolve_vectors(band, vectors);                                                           \
    }
PANEL_OF(1)
PANEL_OF(2)
PANEL_OF(3)
PANEL_OF(4)

static void convolve(const ulna_depthwise_band *band) {
    static void (*const BY_VECTORS[PANEL])(const ulna_depthwise_band *) = {convolve_1, convolve_2,
                                                                           convolve_3, convolve_4};
    const size_t output_size = band->epilogue->scales == nullptr ? sizeof(int32_t) : 1;
    ulna_depthwise_band own = *band;
    for (size_t done = 0; done < band->channels; done += PANEL * LANES) {
        own.channels = ulna_min_size(PANEL * LANES, band->channels - done);
        BY_VECTORS[(own.channels - 1) / LANES](&own);
        own.vector_offsets += PANEL;
        own.weights = (const uint8_t *)own.weights + own.segment_count * PANEL * VECTOR_BYTES;
        own.output = (uint8_t *)own.output + PANEL * LANES * output_size;
        own.first_channel += PANEL * LANES;
    }
}

static void stage(const ulna_staging *staging) {
    stage_as(
        (staged_form){DOT_DEPTH, VECTOR_BYTES * sizeof(int32_t), true, vgroups_store_interleaved},
        staging);
}

const ulna_integer_depthwise_kernels TARGETED(integer_depthwise) = {convolve, stage, SLIDE_KERNEL};
