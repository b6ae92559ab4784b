/* Whatever folds the lines of a tensor [outer, LENGTH, INNER] and then stores the folds or uses
 * them on each element: reductions, softmax, normalisation and dynamic quantisation.
 *
 * THREADS work-items share a line. Vectors run ALONG it if it is dense, and otherwise across WIDTH
 * lines. Long lines are cut into parts, the grid's second dimension: one launch WRITES_FOLDS for
 * each part, and the next READS_FOLDS, FOLD_COUNT of them a line.
 */

#define SUM 0
#define PRODUCT 1
#define MINIMUM 2
#define MAXIMUM 3
#define PLACE_OF_EXTREME 4
#define SOFTMAX 5
#define VARIANCE 6
#define SQUARES 7
#define RANGE 8

#define FOLDS (ALONG ? 1 : WIDTH)
#define SIDE_BY_SIDE (GROUP / THREADS)
#define PLACES_A_STEP (ALONG ? WIDTH : 1)

typedef NUMBER_TYPE number;

/*                    value          other
 * PLACE_OF_EXTREME   the extreme    -              with its place as `count`
 * SOFTMAX            the largest    the other terms, over the largest one
 * VARIANCE           the mean       the sum of squared deviations
 * RANGE              the lowest     the highest */
typedef struct fold {
    number value;
    float other;
    int count;
} fold;

INLINE bool is_above(number a, number b) {
    return a > b || (a != a && b == b);
}

INLINE fold merge(PARAMETERS, fold a, fold b) {
#if FOLD == SUM || FOLD == SQUARES
    a.value += b.value;
#elif FOLD == PRODUCT
    a.value *= b.value;
#elif FOLD == MINIMUM
    a.value = a.value < b.value || a.value != a.value ? a.value : b.value;
#elif FOLD == MAXIMUM
    a.value = a.value > b.value || a.value != a.value ? a.value : b.value;
#elif FOLD == PLACE_OF_EXTREME
    const bool wins = SEEKS_SMALLEST ? is_above(a.value, b.value) : is_above(b.value, a.value);
    const bool loses = SEEKS_SMALLEST ? is_above(b.value, a.value) : is_above(a.value, b.value);
    const bool wins_tie = LAST_WINS ? b.count > a.count : b.count < a.count;
    a = a.count < 0 || (b.count >= 0 && (wins || (!loses && wins_tie))) ? b : a;
#elif FOLD == SOFTMAX
    const fold low = a.value > b.value ? b : a;
    a = a.value > b.value ? a : b;
    a.other += low.value == -INFINITY ? low.other * 0 : exp(low.value - a.value) * (1 + low.other);
#elif FOLD == VARIANCE
    const float gap = b.value - a.value;
    const float share = b.count == 0 ? 0 : (float)b.count / (a.count + b.count);
    a.other += b.other + (a.count == 0 || b.count == 0 ? 0 : gap * gap * share * a.count);
    a.value = a.count == 0 ? b.value : a.value + gap * share;
    a.count += b.count;
#else
    a.value = fmin(a.value, b.value);
    a.other = fmax(a.other, b.other);
#endif
    return a;
}

#if IS_WHOLE
#define NUMBERS(index) (CONVERT(NUMBER_TYPE, WIDTH, GET(INPUT, WIDTH, index)) - INPUT_ZERO)
#else
#define NUMBERS(index) (LOAD(INPUT, WIDTH, index) * FACTOR)
#endif

/* The places of a line that a work-item takes. */
typedef struct stretch {
    int start; /* the index of the line's first element */
    int first;
    int end;
} stretch;

#if FOLD == VARIANCE
#define BLOCK_STEPS 4

/* Deviations are summed about a pivot, which moves to the mean after each short block, so that a
 * first value far from the others cancels little. */
INLINE void fold_elements(PARAMETERS, stretch mine, fold *folds) {
    const int step = THREADS * PLACES_A_STEP;
    SPREAD(float, WIDTH) pivots;
    pivots.all = mine.first < mine.end ? NUMBERS(mine.start + mine.first * INNER) : 0;
    for (int first = mine.first; first < mine.end; first += BLOCK_STEPS * step) {
        UNROLL for (int block = 0; block < BLOCK_STEPS; block++) {
            const bool is_inside = first + block * step < mine.end;
            SPREAD(float, WIDTH) x;
            x.all = NUMBERS(mine.start + (is_inside ? first + block * step : first) * INNER);
            UNROLL for (int lane = 0; lane < WIDTH; lane++) {
                fold *own = &folds[lane % FOLDS];
                const float deviation = is_inside ? x.lanes[lane] - pivots.lanes[lane % FOLDS] : 0;
                own->value += deviation;
                own->other = mad(deviation, deviation, own->other);
                own->count += is_inside;
            }
        }
        UNROLL for (int lane = 0; lane < FOLDS; lane++) {
            fold *own = &folds[lane];
            const float pivot = pivots.lanes[lane] + own->value / folds[0].count;
            const float shift = pivot - pivots.lanes[lane];
            const float left = fma(-shift, folds[0].count, own->value);
            own->other -= shift * (own->value + left);
            own->value = left;
            pivots.lanes[lane] = pivot;
        }
    }
    UNROLL for (int lane = 0; lane < FOLDS; lane++) {
        const float shift = folds[lane].value / max(folds[lane].count, 1);
        folds[lane].other = fdim(folds[lane].other, shift * folds[lane].value);
        folds[lane].value = pivots.lanes[lane] + shift;
    }
}
#else
INLINE void fold_elements(PARAMETERS, stretch mine, fold *folds) {
    _Pragma("unroll 4") for (int place = mine.first; place < mine.end;
                             place += THREADS * PLACES_A_STEP) {
        SPREAD(NUMBER_TYPE, WIDTH) x;
        x.all = NUMBERS(mine.start + place * INNER);
        UNROLL for (int lane = 0; lane < WIDTH; lane++) {
            const number value = x.lanes[lane];
            const fold one = {FOLD == SQUARES ? value * value : value, FOLD == RANGE ? value : 0,
                              place + (ALONG ? lane : 0)};
            folds[lane % FOLDS] = merge(ARGUMENTS, folds[lane % FOLDS], one);
        }
    }
}
#endif

/* Gives every work-item of a line the folds of them all. */
INLINE void share_folds(PARAMETERS, int thread, fold *folds, __local fold *memory) {
    const int step = ALONG ? 1 : SIDE_BY_SIDE;
    __local fold *mine = memory + get_local_id(0);
    /* Eight at a time, for fewer barriers. */
    UNROLL for (int left = THREADS; left > 1; left = DIVIDE_UP(left, 8)) {
        const int kept = DIVIDE_UP(left, 8);
        if (left != THREADS) {
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        UNROLL for (int lane = 0; lane < FOLDS; lane++) {
            if (thread < left) {
                mine[lane * GROUP] = folds[lane];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int lane = 0; lane < FOLDS; lane++) {
            if (thread < kept || kept == 1) {
                __local const fold *first = mine + lane * GROUP - (kept == 1 ? thread * step : 0);
                folds[lane] = first[0];
                UNROLL for (int other = 1; other < left / kept; other++) {
                    folds[lane] = merge(ARGUMENTS, folds[lane], first[other * kept * step]);
                }
            }
        }
    }
}

#if WRITES_FOLDS
/* A later launch applies them. */
#elif FOLD == RANGE
/* As ulna_choose_dynamic_range. The steps are stored less their zero point. */
INLINE void apply(PARAMETERS, stretch mine, int line, const fold *folds) {
    const float low = scalar_quotient(folds[0].value, 255);
    const float span = scalar_quotient(folds[0].other, 255) - low;
    const float scale = span < FLT_MIN ? 1 : span;
    const float zero =
        span < FLT_MIN
            ? 0
            : fmin(fmax(rint(scalar_quotient(-low, scale) * 255) - 128, -128.0f), 127.0f);
    const float inverse = scalar_quotient(1, scale);
    if (mine.first == 0) {
        PUT(RANGES, 1, line, scale);
    }
    for (int place = mine.first; place < mine.end; place += THREADS * PLACES_A_STEP) {
        const int index = mine.start + place * INNER;
        const real steps = fmin(fmax(rint(NUMBERS(index) * inverse) + zero, -128.0f), 127.0f);
        PUT(OUTPUT, WIDTH, index, CONVERT(short, WIDTH, steps - zero));
    }
}
#elif FOLD >= SOFTMAX
INLINE void apply(PARAMETERS, stretch mine, int line, const fold *folds) {
    SPREAD(float, WIDTH) centres, factors;
    UNROLL for (int lane = 0; lane < WIDTH; lane++) {
        const fold own = folds[lane % FOLDS];
        centres.lanes[lane] = FOLD == SQUARES ? 0 : own.value;
#if FOLD == SOFTMAX
        const float others = own.value == INFINITY ? NAN : own.other;
        factors.lanes[lane] = IS_LOGARITHM ? log1p(others) : 1 / (1 + others);
#else
        const float squares = FOLD == SQUARES ? own.value : own.other;
        factors.lanes[lane] =
            rsqrt(IS_LENGTH ? (squares < EPSILON ? EPSILON : squares) : squares / LENGTH + EPSILON);
#endif
    }
    _Pragma("unroll 2") for (int place = mine.first; place < mine.end;
                             place += THREADS * PLACES_A_STEP) {
        const int index = mine.start + place * INNER;
        const real x = NUMBERS(index) - centres.all;
#if FOLD == SOFTMAX
        FINISH(ENCODE(RESULT, WIDTH, IS_LOGARITHM ? x - factors.all : exp(x) * factors.all), index);
#else
        FINISH(ENCODE(RESULT, WIDTH, x * factors.all), index);
#endif
    }
}
#else
/* Along a line, the host makes WIDTH 1. */
INLINE void apply(PARAMETERS, stretch mine, int line, const fold *folds) {
    SPREAD(NUMBER_TYPE, WIDTH) values;
    SPREAD(long, WIDTH) places;
    UNROLL for (int lane = 0; lane < WIDTH; lane++) {
        values.lanes[lane] = folds[lane].value;
        places.lanes[lane] = folds[lane].count;
    }
    if (mine.first != 0) {
        return;
    }
#if FOLD == PLACE_OF_EXTREME
    FINISH(FROM_WHOLE(RESULT, WIDTH, places.all), line);
#elif IS_WHOLE && defined(RESULT_INVERSE)
    FINISH(ROUND_STEPS(RESULT, WIDTH, CONVERT(float, WIDTH, values.all) * SUM_SCALE), line);
#elif IS_WHOLE
    FINISH(FROM_WHOLE(RESULT, WIDTH, values.all / DIVISOR), line);
#else
    FINISH(ENCODE(RESULT, WIDTH, values.all / (float)DIVISOR), line);
#endif
}
#endif

__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    const int thread = ALONG ? get_local_id(0) % THREADS : get_local_id(0) / SIDE_BY_SIDE;
    const int side = ALONG ? get_local_id(0) / THREADS : get_local_id(0) % SIDE_BY_SIDE;
    const int line = ((int)get_group_id(0) * SIDE_BY_SIDE + side) * FOLDS;
    const int outer = DIVIDE(line, INNER);
    const int part = get_group_id(1);
    const bool exists = line < LINES;
    const stretch mine = {outer * LENGTH * INNER + line - outer * INNER,
                          part * PART_LENGTH + thread * PLACES_A_STEP,
                          exists ? min((part + 1) * PART_LENGTH, LENGTH) : 0};
    fold folds[FOLDS];
    UNROLL for (int lane = 0; lane < FOLDS; lane++) {
        const fold nothing = {IDENTITY, 0, FOLD == PLACE_OF_EXTREME ? -1 : 0};
        folds[lane] = nothing;
    }
#if READS_FOLDS
    __global const fold *earlier = (__global const fold *)EARLIER_DATA + line;
    for (int index = IS_MERGED ? 0 : thread; exists && index < FOLD_COUNT; index += THREADS) {
        UNROLL for (int lane = 0; lane < FOLDS; lane++) {
            folds[lane] = merge(ARGUMENTS, folds[lane], earlier[index * LINES + lane]);
        }
    }
#else
    fold_elements(ARGUMENTS, mine, folds);
#endif
#if THREADS > 1 && !IS_MERGED
    __local fold memory[FOLDS * GROUP];
    share_folds(ARGUMENTS, thread, folds, memory);
#endif
#if WRITES_FOLDS
    UNROLL for (int lane = 0; lane < FOLDS; lane++) {
        if (exists && thread == 0) {
            ((__global fold *)LATER_DATA)[part * LINES + line + lane] = folds[lane];
        }
    }
#else
    if (exists) {
        apply(ARGUMENTS, mine, line, folds);
    }
#endif
}
