/* How a product's rows meet its input, and how their results are stored. */

/* A row's first element, or a tap's way from there; and the same along each spatial axis. */
typedef struct place {
    int offset;
    int z;
    int y;
    int x;
} place;

#if IS_WINDOWED
INLINE place row_place(PARAMETERS, int set, int row) {
    const int line = DIVIDE(row, OUTPUT_X);
    const int plane = DIVIDE(line, OUTPUT_Y);
    const int image = IS_VOLUME ? DIVIDE(plane, OUTPUT_Z) : plane;
    place at = {input_set(ARGUMENTS, set) + image * IMAGE_STEP,
                IS_VOLUME ? plane - image * OUTPUT_Z : 0, line - plane * OUTPUT_Y,
                row - line * OUTPUT_X};
#if IS_TRANSPOSED
    at.z += BEFORE_Z;
    at.y += BEFORE_Y;
    at.x += BEFORE_X;
#else
    at.z = IS_VOLUME ? at.z * STRIDE_Z - BEFORE_Z : 0;
    at.y = at.y * STRIDE_Y - BEFORE_Y;
    at.x = at.x * STRIDE_X - BEFORE_X;
    at.offset += at.z * STEP_Z + at.y * STEP_Y + at.x * STEP_X;
#endif
    return at;
}

INLINE place tap_place(PARAMETERS, int tap, int channel) {
    const int line = DIVIDE(tap, WINDOW_X);
    const int plane = IS_VOLUME ? DIVIDE(line, WINDOW_Y) : 0;
    place at = {channel * CHANNEL_STEP, plane * DILATION_Z, (line - plane * WINDOW_Y) * DILATION_Y,
                (tap - line * WINDOW_X) * DILATION_X};
    at.offset += IS_TRANSPOSED ? 0 : at.z * STEP_Z + at.y * STEP_Y + at.x * STEP_X;
    return at;
}

/* The input place that a transposed convolution spreads to this one, or -1. */
INLINE int unspread(int spread, int stride) {
    return spread >= 0 && spread % stride == 0 ? spread / stride : -1;
}

/* Whether the tap lies on the input, and where. */
INLINE bool meet(PARAMETERS, place row, place tap, int *index) {
#if IS_TRANSPOSED
    const int z = unspread(row.z - tap.z, STRIDE_Z);
    const int y = unspread(row.y - tap.y, STRIDE_Y);
    const int x = unspread(row.x - tap.x, STRIDE_X);
    *index = row.offset + tap.offset + (IS_VOLUME ? z * STEP_Z : 0) + y * STEP_Y + x * STEP_X;
#else
    const int z = row.z + tap.z;
    const int y = row.y + tap.y;
    const int x = row.x + tap.x;
    *index = row.offset + tap.offset;
#endif
    return (!IS_VOLUME | ((uint)z < (uint)INPUT_Z)) & ((uint)y < (uint)INPUT_Y) &
           ((uint)x < (uint)INPUT_X);
}
#else
INLINE place row_place(PARAMETERS, int set, int row) {
    const place at = {input_set(ARGUMENTS, set) + input_row(ARGUMENTS, row), 0, 0, 0};
    return at;
}

INLINE place tap_place(PARAMETERS, int tap, int channel) {
    const place at = {channel * CHANNEL_STEP, 0, 0, 0};
    return at;
}

INLINE bool meet(PARAMETERS, place row, place tap, int *index) {
    *index = row.offset + tap.offset;
    return true;
}
#endif

#if !HAS_DEPTHWISE
/* Finishes WIDTH columns of a row. One past the edge is worked on too, at the edge, and only not
 * stored: with no branch before them, the loads of all rows can be under way together. */
INLINE void finish_columns(PARAMETERS, sums total, int set, int row, int column) {
    const bool is_inside = row < ROWS && column < COLUMNS;
    row = min(row, ROWS - 1);
    column = min(column, COLUMNS - WIDTH);
    const int index = set * OUTPUT_SET_STEP + row * OUTPUT_ROW_STEP + column;
    const STORED(OUTPUT, WIDTH) result = finish(
        ARGUMENTS, complete(ARGUMENTS, total, set * ROWS + row, set * CHANNEL_SET_STEP + column),
        index);
    if (is_inside) {
        PUT(OUTPUT, WIDTH, index, result);
    }
}
#endif
