/* Running sums or products along the lines of a tensor [outer, LENGTH, INNER], one a work-item. */
__kernel void run(KERNEL_PARAMETERS) {
    const int line = get_global_id(0);
    if (line >= ITEMS) {
        return;
    }
    const int start = line / INNER * LENGTH * INNER + line % INNER;
    NUMBER_TYPE total = IS_PRODUCT;
    NUMBER_TYPE lost = 0; /* to rounding, and made up for in the next sum */
    for (int step = 0; step < LENGTH; step++) {
        const int index = start + (IS_REVERSE ? LENGTH - 1 - step : step) * INNER;
        const NUMBER_TYPE before = total;
#if IS_WHOLE
        const long x = TO_WHOLE(INPUT, 1, GET(INPUT, 1, index));
        total = IS_PRODUCT ? WRAPPING(total, *, x) : WRAPPING(total, +, x);
        FINISH(FROM_WHOLE(RESULT, 1, IS_EXCLUSIVE ? before : total), index);
#else
        const float x = LOAD(INPUT, 1, index) + lost;
        total = IS_PRODUCT ? total * x : total + x;
        lost = IS_PRODUCT || !isfinite(total) ? 0 : x - (total - before);
        FINISH(ENCODE(RESULT, 1, IS_EXCLUSIVE ? before : total), index);
#endif
    }
}
