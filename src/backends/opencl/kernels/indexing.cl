/* Gathers and scatters. Each element of the result, or of the updates, has a tuple of TUPLE indices
 * at `tuple_of`, and names the element at `start_of` plus those places along their axes. */

/* Returns -1, and fails the run, for an index that is out of range. */
INLINE int locate(PARAMETERS, int index) {
    int found = start_of(ARGUMENTS, index);
    for (int axis = 0; axis < TUPLE; axis++) {
        const long place = GET(INDICES, 1, tuple_of(ARGUMENTS, index) + axis);
        const int2 size_and_step = GET(AXES, 2, 2 * axis);
        if (place < -size_and_step.x || place >= size_and_step.x) {
            RAISE_FAULT();
            return -1;
        }
        found += (int)(place < 0 ? place + size_and_step.x : place) * size_and_step.y;
    }
    return found;
}

__kernel void run(KERNEL_PARAMETERS) {
    const int item = get_global_id(0);
    if (item >= ITEMS) {
        return;
    }
#if SCATTERS
    /* Updates that could meet all belong to one work-item, which makes them in order. */
    const int outer = DIVIDE(item, INNER);
    for (int turn = 0; turn < TURNS; turn++) {
        const int index = (outer * TURNS + turn) * INNER + item - outer * INNER;
        const int target = locate(ARGUMENTS, index);
        if (target >= 0) {
#if COMBINES
            PUT(OUTPUT, 1, target, updated(ARGUMENTS, GET(OUTPUT, 1, target), index));
#else
            PUT(OUTPUT, 1, target, updated(ARGUMENTS, FETCH(UPDATES, index), index));
#endif
        }
    }
#else
    FINISH(GET(INPUT, WIDTH, max(locate(ARGUMENTS, item * WIDTH), 0)), item * WIDTH);
#endif
}
