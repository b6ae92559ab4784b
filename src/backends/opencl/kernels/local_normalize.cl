/* Local response normalisation over the axes Z, Y and X of a tensor [outer, Z, Y, X, INNER]. */

/* The first and last neighbour along an axis, counted from the place itself. */
INLINE int2 reach_of(PARAMETERS, int place, int size) {
    return (int2)(-min(place, BEFORE), min(size - 1 - place, AFTER));
}

__kernel void run(KERNEL_PARAMETERS) {
    const int index = get_global_id(0);
    if (index >= ITEMS) {
        return;
    }
    const int pixel = index / INNER;
    const int2 across = reach_of(ARGUMENTS, pixel % SIZE_X, SIZE_X);
    const int2 down = reach_of(ARGUMENTS, pixel / SIZE_X % SIZE_Y, SIZE_Y);
    const int2 deep = reach_of(ARGUMENTS, pixel / SIZE_X / SIZE_Y % SIZE_Z, SIZE_Z);
    float squares = 0;
    for (int z = deep.x; z <= deep.y; z++) {
        for (int y = down.x; y <= down.y; y++) {
            for (int x = across.x; x <= across.y; x++) {
                const float neighbour =
                    LOAD(INPUT, 1, index + ((z * SIZE_Y + y) * SIZE_X + x) * INNER);
                squares = mad(neighbour, neighbour, squares);
            }
        }
    }
    FINISH(ENCODE(RESULT, 1, LOAD(INPUT, 1, index) / pow(OFFSET + ALPHA * squares, BETA)), index);
}
