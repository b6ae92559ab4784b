/* A panel of channels of an 8-bit depthwise convolution, as its kernels hold and finish it. */
#ifndef ULNA_KERNELS_DEPTHWISE_PANEL_H
#define ULNA_KERNELS_DEPTHWISE_PANEL_H

#include "requantize.h"

enum {
    PANEL = ULNA_DEPTHWISE_VECTORS,
    /* The weights of a 3x3 window stay in registers. */
    HELD_SEGMENTS = ULNA_HELD_SEGMENTS,
};

typedef enum weight_place { IN_MEMORY, HELD, HELD_WITH_SHARED } weight_place;

typedef struct panel {
    ulna_depthwise_band band;
    ulna_integer_epilogue epilogue;
    byte_finish finish;
    vint bias[PANEL];
    vfloat scales[PANEL];
    vgroups held[HELD_SEGMENTS][PANEL];
    vgroups shared[PANEL];
} panel;

INLINE void finish_bytes(const panel *own, size_t vectors, bool are_undealt, const vint *sums,
                         uint8_t *output) {
    const size_t channels = own->band.channels;
    vint steps[PANEL];
    UNROLLED for (size_t index = 0; index < PANEL; index++) {
        steps[index] = index < vectors ? scale_sums(sums[index], own->scales[index]) : steps[0];
    }
    vbytes bytes;
    narrow_steps(&own->epilogue, own->finish, are_undealt, steps, 1, &bytes);
    if (vectors == PANEL) {
        vbytes_store_upto(output, bytes, channels);
    } else if (vectors < 3 && channels == vectors * LANES) {
        vbytes_store_quarters(output, bytes, 0, vectors);
    } else {
        vbytes_store_part(output, bytes, channels);
    }
}

#if !defined(VECTORS_ARE_NEON)
INLINE void vdot_each(vint *sums, const vgroups *inputs, const vgroups *weights, size_t count) {
    UNROLLED for (size_t index = 0; index < count; index++) {
        sums[index] = vdot(sums[index], inputs[index], weights[index]);
    }
}
#endif

/* The band has at most a panel of channels, which take that many vectors. */
INLINE void start_panel(const ulna_depthwise_band *band, weight_place kept, size_t vectors,
                        panel *own) {
    own->band = *band;
    own->epilogue = *band->epilogue;
    own->finish = byte_finish_of(&own->epilogue);
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        const size_t channel = band->first_channel + vector * LANES;
        own->bias[vector] = vint_load(own->epilogue.bias + channel);
        own->scales[vector] = own->epilogue.scales == nullptr
                                  ? (vfloat){}
                                  : vfloat_load(own->epilogue.scales + channel);
    }
    if (kept != IN_MEMORY) {
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            own->shared[vector] = vgroups_splat(&band->shared_weights);
        }
        UNROLLED for (size_t index = 0; index < HELD_SEGMENTS * PANEL; index++) {
            own->held[index / PANEL][index % PANEL] =
                vgroups_load((const uint8_t *)band->weights + index * VECTOR_BYTES);
        }
    }
}

#endif
