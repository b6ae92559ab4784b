/* What the two recurrences share. A work-group takes one item of the batch through all its steps,
 * and keeps its state in its own stretch of WORK. */

#define EACH(index, count)                                                                         \
    for (int index = get_local_id(0); index < (count); index += get_local_size(0))
#define SYNCHRONIZE() barrier(CLK_GLOBAL_MEM_FENCE)

/* An LSTM's gates. A coupled one lacks the first. */
#define INPUT_GATE 0
#define FORGET_GATE 1
#define CELL_GATE 2
#define OUTPUT_GATE 3
#define FIRST_OF(gate) (((gate) + GATE_COUNT - 4) * UNITS)

INLINE int length_of(PARAMETERS, int item) {
#if HAS_LENGTHS
    const long length = GET(LENGTHS, 1, item);
    if (length < 0 || length > STEPS) {
        RAISE_FAULT();
        return 0;
    }
    return length;
#else
    return STEPS;
#endif
}

INLINE int row_at(PARAMETERS, int item, int time) {
    return item * ITEM_STEP + time * TIME_STEP;
}

INLINE int row_of(PARAMETERS, int item, int step, int length) {
    return row_at(ARGUMENTS, item, IS_REVERSE ? length - 1 - step : step);
}

INLINE void clear_past(PARAMETERS, int item, int length) {
    for (int time = length; time < STEPS; time++) {
        EACH (index, OUTPUTS) {
            STORE(SEQUENCE, 1, row_at(ARGUMENTS, item, time) * OUTPUTS + index, 0.0f);
        }
    }
}
