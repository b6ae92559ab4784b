/* Winograd's transforms for 3x3 windows, on blocks of 2x2 or 4x4 outputs, a vector of channels at a
 * time. The points are 0, 1, -1 and infinity, with 2 and -2 for the larger block. */
#include "epilogue.h"
#include "requantize.h"
#include "tables.h"

enum { MOST_SIDE = 6 };

INLINE vfloat plus_times(vfloat sum, float factor, vfloat x) {
    return vfloat_fma(vfloat_splat(factor), x, sum);
}

INLINE void transform_inputs(size_t block, const vfloat *d, vfloat *v) {
    if (block == 2) {
        v[0] = d[0] - d[2];
        v[1] = d[1] + d[2];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    const vfloat even_at_one = plus_times(d[4], -4, d[2]);
    const vfloat odd_at_one = plus_times(d[3], -4, d[1]);
    const vfloat even_at_two = d[4] - d[2];
    const vfloat odd_at_two = d[3] - d[1];
    v[0] = plus_times(even_at_two, 4, d[0] - d[2]);
    v[1] = even_at_one + odd_at_one;
    v[2] = even_at_one - odd_at_one;
    v[3] = plus_times(even_at_two, 2, odd_at_two);
    v[4] = plus_times(even_at_two, -2, odd_at_two);
    v[5] = plus_times(d[5] - d[3], -4, odd_at_two);
}

INLINE void transform_weights(size_t block, const vfloat *g, vfloat *u) {
    const float at_one = block == 2 ? 0.5F : -1.0F / 6;
    u[0] = block == 2 ? g[0] : g[0] * 0.25F;
    u[1] = (g[0] + g[2] + g[1]) * at_one;
    u[2] = (g[0] + g[2] - g[1]) * at_one;
    if (block == 4) {
        const vfloat even = plus_times(g[0], 4, g[2]);
        u[3] = plus_times(even, 2, g[1]) * (1.0F / 24);
        u[4] = plus_times(even, -2, g[1]) * (1.0F / 24);
    }
    u[block + 1] = g[2];
}

INLINE void transform_outputs(size_t block, const vfloat *m, vfloat *y) {
    const vfloat even_at_one = m[1] + m[2];
    const vfloat odd_at_one = m[1] - m[2];
    if (block == 2) {
        y[0] = m[0] + even_at_one;
        y[1] = odd_at_one + m[3];
        return;
    }
    const vfloat even_at_two = m[3] + m[4];
    const vfloat odd_at_two = m[3] - m[4];
    y[0] = m[0] + even_at_one + even_at_two;
    y[1] = plus_times(odd_at_one, 2, odd_at_two);
    y[2] = plus_times(even_at_one, 4, even_at_two);
    y[3] = plus_times(odd_at_one + m[5], 8, odd_at_two);
}

typedef void (*line_transform)(size_t block, const vfloat *line, vfloat *result);

/* A square of `from` vectors a side becomes one of `to`: along its columns, then its rows. */
INLINE void transform_square(line_transform transform, size_t block, size_t from, size_t to,
                             const ulna_squares *squares, size_t channel,
                             vfloat results[MOST_SIDE][MOST_SIDE]) {
    vfloat halfway[MOST_SIDE][MOST_SIDE];
    const float *source = squares->source + channel;
    UNROLLED for (size_t column = 0; column < from; column++) {
        vfloat line[MOST_SIDE];
        vfloat result[MOST_SIDE];
        UNROLLED for (size_t row = 0; row < from; row++) {
            line[row] = vfloat_load(source + row * squares->source_row);
        }
        source += squares->source_column;
        KEEP_AS_IS(source);
        transform(block, line, result);
        UNROLLED for (size_t row = 0; row < to; row++) {
            halfway[row][column] = result[row];
        }
    }
    UNROLLED for (size_t row = 0; row < to; row++) {
        transform(block, halfway[row], results[row]);
    }
}

INLINE void spread(line_transform transform, size_t block, size_t from, ulna_squares squares) {
    const size_t side = block + 2;
    for (size_t channel = 0; channel < squares.channels; channel += LANES) {
        vfloat results[MOST_SIDE][MOST_SIDE];
        transform_square(transform, block, from, side, &squares, channel, results);
        float *target = (float *)squares.target + channel;
        UNROLLED for (size_t point = 0; point < side * side; point++) {
            vfloat_store(target, results[point / side][point % side]);
            target += squares.target_column;
            KEEP_AS_IS(target);
        }
    }
}

static void spread_inputs(const ulna_squares *squares) {
    if (squares->block == 2) {
        spread(transform_inputs, 2, 4, *squares);
    } else {
        spread(transform_inputs, 4, 6, *squares);
    }
}

static void spread_weights(const ulna_squares *squares) {
    if (squares->block == 2) {
        spread(transform_weights, 2, 3, *squares);
    } else {
        spread(transform_weights, 4, 3, *squares);
    }
}

INLINE void gather(size_t block, ulna_squares squares, ulna_square_finish finish) {
    const ulna_float_epilogue epilogue = *finish.floats;
    for (size_t done = 0; done < squares.channels; done += LANES) {
        vfloat results[MOST_SIDE][MOST_SIDE];
        transform_square(transform_outputs, block, block + 2, block, &squares, done, results);
        const size_t channel = finish.first_channel + done;
        const vfloat bias = vfloat_load(epilogue.bias + channel);
        UNROLLED for (size_t row = 0; row < block; row++) {
            UNROLLED for (size_t column = 0; column < block; column++) {
                results[row][column] += bias;
            }
            const pixel_run run = {squares.target,
                                   finish.residual,
                                   row * finish.target_row + done,
                                   squares.target_column,
                                   row < finish.rows ? finish.columns : 0,
                                   channel,
                                   squares.channels - done};
            finish_pixels(&epilogue, run, block, results[row]);
        }
    }
}

static void gather_outputs(const ulna_squares *squares, const ulna_square_finish *finish) {
    if (squares->block == 2) {
        gather(2, *squares, *finish);
    } else {
        gather(4, *squares, *finish);
    }
}

#if defined(ULNA_TARGET_AVX2)

/* The smaller block's transforms only add and subtract, so they are exact in integers. */
INLINE void transform_pairs([[maybe_unused]] size_t block, const vfloat *d, vfloat *v) {
    typedef int16_t vshorts __attribute__((vector_size(VECTOR_BYTES)));
    v[0] = (vfloat)((vshorts)d[0] - (vshorts)d[2]);
    v[1] = (vfloat)((vshorts)d[1] + (vshorts)d[2]);
    v[2] = (vfloat)((vshorts)d[2] - (vshorts)d[1]);
    v[3] = (vfloat)((vshorts)d[3] - (vshorts)d[1]);
}

INLINE void transform_sums([[maybe_unused]] size_t block, const vfloat *m, vfloat *y) {
    y[0] = (vfloat)((vint)m[0] + (vint)m[1] + (vint)m[2]);
    y[1] = (vfloat)((vint)m[1] - (vint)m[2] + (vint)m[3]);
}

static void spread_pairs(const ulna_squares *squares) {
    spread(transform_pairs, 2, 4, *squares);
}

static void gather_bytes(const ulna_squares *given, const ulna_square_finish *part) {
    const ulna_squares squares = *given;
    const ulna_square_finish finish = *part;
    const ulna_integer_epilogue epilogue = *finish.integers;
    for (size_t done = 0; done < squares.channels; done += LANES) {
        vfloat results[MOST_SIDE][MOST_SIDE];
        transform_square(transform_sums, 2, 4, 2, &squares, done, results);
        const size_t channel = finish.first_channel + done;
        vint steps[4];
        UNROLLED for (size_t pixel = 0; pixel < 4; pixel++) {
            const vint sums =
                ((vint)results[pixel / 2][pixel % 2] >> 2) + vint_load(epilogue.bias + channel);
            steps[pixel] = scale_sums(sums, vfloat_load(epilogue.scales + channel));
        }
        vbytes bytes;
        narrow_steps(&epilogue, byte_finish_of(&epilogue), false, steps, 1, &bytes);
        UNROLLED for (size_t pixel = 0; pixel < 4; pixel++) {
            if (pixel / 2 < finish.rows && pixel % 2 < finish.columns) {
                vbytes_store_quarters((uint8_t *)squares.target + pixel / 2 * finish.target_row +
                                          pixel % 2 * squares.target_column + done,
                                      bytes, pixel, 1);
            }
        }
    }
}

#endif

const ulna_winograd_kernels TARGETED(winograd) = {
    spread_inputs,
    spread_weights,
    gather_outputs,
#if defined(ULNA_TARGET_AVX2)
    &TARGETED(reduced_products),
    spread_pairs,
    gather_bytes,
#endif
};
