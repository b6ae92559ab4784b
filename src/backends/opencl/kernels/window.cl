/* Depthwise convolutions and pools. A work-item makes WIDTH channels of PIXELS results in a row.
 * Where the window's row IS_FIXED, each input is loaded once for all the results that it meets. */

#define DEPTHWISE 0
#define MAXIMUM 1
#define AVERAGE 2
#define ROOT_MEAN_SQUARE 3

INLINE sums weight_at(PARAMETERS, int tap, int channel) {
#if WINDOW == DEPTHWISE
    return OPERAND(WEIGHTS, WIDTH, tap * CHANNELS + channel);
#else
    return 0;
#endif
}

INLINE sums fold(sums total, sums x, sums weight, bool is_inside) {
#if WINDOW == MAXIMUM
    const sums larger = total > x || isnan(total) ? total : x;
    return is_inside ? larger : total;
#else
    x = is_inside ? x : (sums)0;
    return WINDOW == AVERAGE ? total + x : MULTIPLY_ADD(x, WINDOW == DEPTHWISE ? weight : x, total);
#endif
}

/* Adds one row of the window, which starts at input place `left` of the line at `start`. */
INLINE void add_row(PARAMETERS, int start, bool is_inside, int left, int first_tap, int channel,
                    sums *totals) {
#if IS_FIXED
    sums weights[WINDOW_X];
    UNROLL for (int tap = 0; tap < WINDOW_X; tap++) {
        weights[tap] = weight_at(ARGUMENTS, first_tap + tap, channel);
    }
    UNROLL for (int across = 0; across < (PIXELS - 1) * STRIDE_X + WINDOW_X; across++) {
        const bool meets = is_inside & ((uint)(left + across) < (uint)INPUT_X);
        const sums x = OPERAND(INPUT, WIDTH, meets ? start + (left + across) * CHANNELS : 0);
        UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) {
            const int tap = across - pixel * STRIDE_X;
            if (tap >= 0 && tap < WINDOW_X) {
                totals[pixel] = fold(totals[pixel], x, weights[tap], meets);
            }
        }
    }
#else
    /* A large pool keeps what rounding loses in totals[1], and makes up for it in the next sum. */
    const int first = left < 0 ? DIVIDE_UP(-left, DILATION_X) : 0;
    for (int tap = first; is_inside && tap < WINDOW_X && left + tap * DILATION_X < INPUT_X; tap++) {
        const sums x = OPERAND(INPUT, WIDTH, start + (left + tap * DILATION_X) * CHANNELS);
#if WINDOW >= AVERAGE && ARITHMETIC == REAL_SUMS
        const real term = fold(totals[1], x, x, true);
        const real total = totals[0] + term;
        totals[1] = isfinite(total) ? term - (total - totals[0]) : (real)0;
        totals[0] = total;
#else
        totals[0] = fold(totals[0], x, weight_at(ARGUMENTS, first_tap + tap, channel), true);
#endif
    }
#endif
}

INLINE STORED(RESULT, WIDTH)
    result_of(PARAMETERS, sums total, int row, int z, int y, int x, int channel) {
#if WINDOW == DEPTHWISE
    return complete(ARGUMENTS, total, row, channel);
#else
    /* Each axis's factor of the divisor, which is 0 for a window that misses the input. */
    const float divisor = GET(DIVISORS, 1, z) * GET(DIVISORS, 1, OUTPUT_Z + y) *
                          GET(DIVISORS, 1, OUTPUT_Z + OUTPUT_Y + x);
#if ARITHMETIC == INTEGER_SUMS
    return ROUND_STEPS(RESULT, WIDTH,
                       CONVERT(float, WIDTH, total) *
                           scalar_quotient(SUM_SCALE, fmax(divisor, 1.0f)));
#else
    const real pooled = WINDOW == MAXIMUM ? total
                        : WINDOW == AVERAGE ? total / divisor
                                            : sqrt(total / divisor);
    return ENCODE(RESULT, WIDTH, divisor == 0 ? (real)0 : pooled);
#endif
#endif
}

__kernel void run(KERNEL_PARAMETERS) {
    const int item = get_global_id(0);
    const int block = DIVIDE(item, VECTORS);
    const int channel = (item - block * VECTORS) * WIDTH;
    const uint blocks = DIVIDE_UP((uint)OUTPUT_X, PIXELS);
    const int line = (uint)block / blocks;
    const int x = (block - line * blocks) * PIXELS;
    const int plane = DIVIDE(line, OUTPUT_Y);
    const int y = line - plane * OUTPUT_Y;
    const int image = IS_VOLUME ? DIVIDE(plane, OUTPUT_Z) : plane;
    const int z = IS_VOLUME ? plane - image * OUTPUT_Z : 0;
    if (image >= IMAGES) {
        return;
    }
    sums totals[PIXELS + 1];
    totals[PIXELS] = 0;
    UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) {
#if WINDOW == MAXIMUM
        totals[pixel] = -INFINITY;
#else
        totals[pixel] = 0;
#endif
    }
    for (int deep = 0; deep < (IS_VOLUME ? WINDOW_Z : 1); deep++) {
        const int input_z = IS_VOLUME ? z * STRIDE_Z - BEFORE_Z + deep * DILATION_Z : 0;
#if IS_FIXED
        UNROLL
#endif
        for (int down = 0; down < WINDOW_Y; down++) {
            const int input_y = y * STRIDE_Y - BEFORE_Y + down * DILATION_Y;
            const bool is_inside =
                ((uint)input_z < (uint)INPUT_Z) & ((uint)input_y < (uint)INPUT_Y);
            const int start =
                is_inside ? ((image * INPUT_Z + input_z) * INPUT_Y + input_y) * INPUT_X * CHANNELS +
                                channel
                          : 0;
            add_row(ARGUMENTS, start, is_inside, x * STRIDE_X - BEFORE_X,
                    (deep * WINDOW_Y + down) * WINDOW_X, channel, totals);
        }
    }
    UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) {
        const int row = line * OUTPUT_X + x + pixel;
        if (x + pixel < OUTPUT_X) {
            FINISH(result_of(ARGUMENTS, totals[pixel], row, z, y, x + pixel, channel),
                   row * CHANNELS + channel);
        }
    }
}
