/* The float depthwise kernel. It slides along a row, so each input is loaded once a row of taps. */
#include "epilogue.h"
#include "tables.h"

enum { PIXELS = 8, MOST_TAPS = 7 };

/* One vector of channels of up to PIXELS neighbouring outputs. */
typedef struct strip {
    size_t pixel;
    size_t pixels;
    size_t channel;
    size_t channels;
    bool is_inside;   /* it has all its pixels, and they meet no padding */
    uint32_t present; /* if it is not: a bit for each column that it spans and the image has */
} strip;

/* For a window whose taps and stride are constant, and whose dilation is 1. */
INLINE void slide(const ulna_depthwise_row *row, strip place, size_t taps, size_t stride,
                  vfloat *sums) {
    const size_t column_size = row->column_stride * sizeof(float);
    uintptr_t start = (uintptr_t)(row->input + place.channel) +
                      ((size_t)row->first_column + place.pixel * stride) * column_size;
    const float *next_weights = row->weights + place.channel;
    for (size_t tap_row = 0; tap_row < row->tap_rows; tap_row++) {
        vfloat weights[MOST_TAPS];
        UNROLLED for (size_t tap = 0; tap < taps; tap++, next_weights += row->weight_stride) {
            KEEP_AS_IS(next_weights);
            weights[tap] = vfloat_load(next_weights);
        }
        uintptr_t address = start;
        UNROLLED for (size_t column = 0; column < (PIXELS - 1) * stride + taps;
                      column++, address += column_size) {
#if !defined(__aarch64__) /* which has the registers to make each address well before its load */
            KEEP_AS_IS(address);
#endif
            if (__builtin_expect((place.present >> column & 1) | place.is_inside, 1)) {
                /* NOLINTNEXTLINE(performance-no-int-to-ptr): the first may lie before the image */
                vfloat value = vfloat_load_upto((const void *)address, place.channels);
                KEEP_IN_REGISTER(value);
                UNROLLED for (size_t tap = 0; tap < taps; tap++) {
                    if (column >= tap && (column - tap) % stride == 0 &&
                        (column - tap) / stride < PIXELS) {
                        sums[(column - tap) / stride] =
                            vfloat_fma(value, weights[tap], sums[(column - tap) / stride]);
                    }
                }
            }
        }
        start += row->tap_row_stride * sizeof(float);
        if (!place.is_inside) {
            KEEP_AS_IS(place.present);
        }
    }
}

/* For any window. */
INLINE void visit_taps(const ulna_depthwise_row *row, strip place, vfloat *sums) {
    const float *weights = row->weights + place.channel;
    for (size_t tap_row = 0; tap_row < row->tap_rows; tap_row++) {
        const float *input = row->input + tap_row * row->tap_row_stride + place.channel;
        for (size_t tap = 0; tap < row->taps; tap++, weights += row->weight_stride) {
            const vfloat weight = vfloat_load(weights);
            const size_t first_column =
                (size_t)row->first_column + place.pixel * row->stride + tap * row->dilation;
            UNROLLED for (size_t pixel = 0; pixel < PIXELS; pixel++) {
                const size_t column = first_column + pixel * row->stride;
                if (place.is_inside || (pixel < place.pixels && column < row->columns)) {
                    sums[pixel] = vfloat_fma(
                        vfloat_load_upto(input + column * row->column_stride, place.channels),
                        weight, sums[pixel]);
                }
            }
        }
    }
}

/* A strip hops between pixels, which hardware prefetchers follow poorly. So each vector of channels
 * asks for its share of a later strip, in order: of the output, and of the rows that are new. */
INLINE void fetch_ahead(const ulna_depthwise_row *row, strip place, size_t stride) {
    const size_t ahead =
        ((place.pixel + 2 * PIXELS) * row->output_stride + place.channel * PIXELS) * sizeof(float);
    const uintptr_t last_row = (uintptr_t)row->input +
                               ((row->tap_rows - 1) * row->tap_row_stride) * sizeof(float) +
                               (size_t)row->first_column * row->column_stride * sizeof(float);
    UNROLLED for (size_t line = 0; line < PIXELS * VECTOR_BYTES; line += CACHE_LINE) {
        prefetch_for_writing((uintptr_t)row->output + ahead + line);
        if (row->residual != nullptr) {
            prefetch((uintptr_t)row->residual + ahead + line);
        }
        UNROLLED for (size_t part = 0; part < stride * stride; part++) {
            prefetch(last_row - part / stride * row->tap_row_stride * sizeof(float) +
                     (ahead + line) * stride + part % stride * CACHE_LINE);
        }
    }
}

INLINE void convolve_strip(const ulna_depthwise_row *row, const ulna_float_epilogue *epilogue,
                           strip place, size_t taps, size_t stride) {
    /* Compilers otherwise keep a counter for every address, and spill them all. */
    KEEP_AS_IS(place.pixel);
    KEEP_AS_IS(place.channel);
    vfloat sums[PIXELS];
    UNROLLED for (size_t pixel = 0; pixel < PIXELS; pixel++) {
        sums[pixel] = vfloat_load(epilogue->bias + place.channel);
    }
    if (taps == 0) {
        visit_taps(row, place, sums);
    } else {
        if (place.is_inside && row->is_far) {
            fetch_ahead(row, place, stride);
        }
        slide(row, place, taps, stride, sums);
    }
    const pixel_run run = {row->output,
                           row->residual,
                           place.pixel * row->output_stride + place.channel,
                           row->output_stride,
                           place.is_inside ? PIXELS : place.pixels,
                           place.channel,
                           place.channels};
    finish_pixels(epilogue, run, PIXELS, sums);
}

/* The bits below a place, which may lie outside the word. */
INLINE uint32_t bits_before(ptrdiff_t place) {
    return (1U << ulna_clamp(place, 0, (PIXELS - 1) * 2 + MOST_TAPS)) - 1;
}

/* With no taps given, the window is the row's own. */
INLINE void convolve_with(const ulna_depthwise_row *given, size_t taps, size_t stride) {
    const ulna_depthwise_row row = *given;
    const ulna_float_epilogue epilogue = *row.epilogue;
    const size_t whole_channels = row.channels - row.channels % LANES;
    for (size_t pixel = 0; pixel < row.pixels; pixel += PIXELS) {
        const size_t pixels = ulna_min_size(PIXELS, row.pixels - pixel);
        const ptrdiff_t first = row.first_column + (ptrdiff_t)(pixel * row.stride);
        const size_t reach = (PIXELS - 1) * row.stride + (row.taps - 1) * row.dilation;
        const bool is_inside =
            pixels == PIXELS && first >= 0 && (size_t)first + reach < row.columns;
        for (size_t channel = 0; is_inside && channel < whole_channels; channel += LANES) {
            convolve_strip(&row, &epilogue, (strip){pixel, pixels, channel, LANES, true}, taps,
                           stride);
        }
        const uint32_t present =
            is_inside ? UINT32_MAX
                      : bits_before((ptrdiff_t)row.columns - first) & ~bits_before(-first);
        for (size_t channel = is_inside ? whole_channels : 0; channel < whole_channels;
             channel += LANES) {
            convolve_strip(&row, &epilogue, (strip){pixel, pixels, channel, LANES, false, present},
                           taps, stride);
        }
        if (whole_channels < row.channels) {
            convolve_strip(
                &row, &epilogue,
                (strip){pixel, pixels, whole_channels, row.channels % LANES, false, present}, taps,
                stride);
        }
    }
}

#define WINDOW(taps, stride)                                                                       \
    OUT_OF_LINE void convolve_##taps##_by_##stride(const ulna_depthwise_row *row) {                \
        convolve_with(row, taps, stride);                                                          \
    }
WINDOW(0, 0)
WINDOW(3, 1)
WINDOW(3, 2)
WINDOW(5, 1)
WINDOW(5, 2)
WINDOW(7, 1)

static void convolve_row(const ulna_depthwise_row *row) {
    static void (*const SLIDING[MOST_TAPS + 1][3])(const ulna_depthwise_row *) = {
        [3] = {nullptr, convolve_3_by_1, convolve_3_by_2},
        [5] = {nullptr, convolve_5_by_1, convolve_5_by_2},
        [7] = {nullptr, convolve_7_by_1},
    };
    if (row->dilation == 1 && row->taps <= MOST_TAPS && row->stride <= 2 &&
        SLIDING[row->taps][row->stride] != nullptr) {
        SLIDING[row->taps][row->stride](row);
    } else {
        convolve_0_by_0(row);
    }
}

const ulna_depthwise_kernels TARGETED(depthwise) = {convolve_row};
