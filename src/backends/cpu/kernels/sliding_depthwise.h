/* The 8-bit 3x3 depthwise kernel that needs no band. It zips each column of the image in registers,
 * and keeps it there for every window that meets it. That needs 32 registers, quick zips and free
 * moves between registers, and so is for AVX-512 alone. */
#ifndef ULNA_KERNELS_SLIDING_DEPTHWISE_H
#define ULNA_KERNELS_SLIDING_DEPTHWISE_H

#include "depthwise_panel.h"

#if !defined(ULNA_TARGET_AVX512)
#define SLIDE_KERNEL nullptr
#else
#define SLIDE_KERNEL slide

enum { SIDE = HELD_SEGMENTS };

/* It is constant once inlined. A whole panel stays undealt, and has its weights dealt instead. */
typedef struct slide_form {
    size_t stride;
    size_t vectors;
    weight_place kept;
} slide_form;

/* The next column of the rows that a window meets. A row of padding stays where it is. */
typedef struct column_reader {
    uintptr_t rows[SIDE];
    size_t steps[SIDE];
    size_t x; /* may wrap below 0 */
} column_reader;

INLINE column_reader start_columns(const panel *own, const ulna_depthwise_image *image,
                                   const vbytes *padding, size_t row, size_t place) {
    column_reader reader = {.x = image->left + place};
    UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
        const size_t y = image->top + row * image->row_stride + tap * image->row_dilation;
        const bool is_inside = y < image->height;
        reader.rows[tap] = is_inside ? (uintptr_t)own->band.input + y * own->band.input_row +
                                           reader.x * own->band.input_place
                                     : (uintptr_t)padding;
        reader.steps[tap] = is_inside ? image->dilation * own->band.input_place : 0;
    }
    return reader;
}

INLINE void read_column(slide_form form, const panel *own, const ulna_depthwise_image *image,
                        const vbytes *padding, column_reader *reader, vgroups groups[PANEL]) {
    vbytes rows[4];
    if (__builtin_expect(reader->x < image->width, 1)) {
        UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            rows[tap] = vbytes_load_first((const void *)reader->rows[tap], own->band.channels);
        }
    } else {
        UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
            rows[tap] = *padding;
        }
    }
    if (image->flips) {
        UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
            rows[tap] ^= 0x80;
        }
    }
    UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
        rows[tap] = form.vectors == PANEL ? rows[tap] : vbytes_deal(rows[tap]);
        reader->rows[tap] += reader->steps[tap];
    }
    reader->x += image->dilation;
    rows[SIDE] = rows[SIDE - 1]; /* its weights are 0 */
    vgroups_zip(rows, groups);
}

INLINE void add_column(slide_form form, const panel *own, size_t tap, const vgroups *groups,
                       vint *sums) {
    vdot_each(sums, groups, own->shared, form.kept == HELD_WITH_SHARED ? form.vectors : 0);
    vdot_each(sums, groups, own->held[tap], form.vectors);
}

/* The places of a row from that one on, a dilation apart, which are those that share columns. */
INLINE void slide_along(slide_form form, const panel *own, const ulna_depthwise_image *image,
                        const vbytes *padding, size_t row, size_t first_place) {
    column_reader reader = start_columns(own, image, padding, row, first_place);
    uint8_t *output = (uint8_t *)own->band.output + row * own->band.output_row +
                      first_place * own->band.output_place;
    vgroups window[SIDE][PANEL];
    UNROLLED for (size_t tap = 0; tap < SIDE - form.stride; tap++) {
        read_column(form, own, image, padding, &reader, window[tap]);
    }
    for (size_t place = first_place; place < own->band.places; place += image->dilation) {
        vint sums[PANEL];
        UNROLLED for (size_t vector = 0; vector < form.vectors; vector++) {
            sums[vector] = own->bias[vector];
        }
        UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
            if (tap >= SIDE - form.stride) {
                read_column(form, own, image, padding, &reader, window[tap]);
            }
            add_column(form, own, tap, window[tap], sums);
        }
        finish_bytes(own, form.vectors, form.vectors == PANEL, sums, output);
        output += image->dilation * own->band.output_place;
        UNROLLED for (size_t index = 0; index < (SIDE - form.stride) * PANEL; index++) {
            window[index / PANEL][index % PANEL] =
                window[index / PANEL + form.stride][index % PANEL];
        }
    }
}

INLINE void slide_panel(slide_form form, const ulna_depthwise_band *band,
                        const ulna_depthwise_image *given) {
    const ulna_depthwise_image image = *given;
    const vbytes padding = vbytes_splat(image.padding);
    panel own;
    start_panel(band, form.kept, form.vectors, &own);
    if (form.vectors == PANEL) {
        vint_deal(own.bias);
        vint scales[PANEL];
        memcpy(scales, own.scales, sizeof scales);
        vint_deal(scales);
        memcpy(own.scales, scales, sizeof scales);
        UNROLLED for (size_t tap = 0; tap < SIDE; tap++) {
            vint_deal(own.held[tap]);
        }
    }
    for (size_t row = 0; row < own.band.rows; row++) {
        for (size_t place = 0; place < image.dilation && place < own.band.places; place++) {
            slide_along(form, &own, &image, &padding, row, place);
        }
    }
}

INLINE void slide_vectors(size_t vectors, const ulna_depthwise_band *band,
                          const ulna_depthwise_image *image) {
    if (band->shared_weights == 0 && image->stride == 1) {
        slide_panel((slide_form){1, vectors, HELD}, band, image);
    } else if (band->shared_weights == 0) {
        slide_panel((slide_form){2, vectors, HELD}, band, image);
    } else if (image->stride == 1) {
        slide_panel((slide_form){1, vectors, HELD_WITH_SHARED}, band, image);
    } else {
        slide_panel((slide_form){2, vectors, HELD_WITH_SHARED}, band, image);
    }
}

static void slide(const ulna_depthwise_band *band, const ulna_depthwise_image *image) {
    if (band->channels <= LANES) {
        slide_vectors(1, band, image);
    } else if (band->channels <= 2 * LANES) {
        slide_vectors(2, band, image);
    } else {
        slide_vectors(PANEL, band, image);
    }
}

#endif

#endif
