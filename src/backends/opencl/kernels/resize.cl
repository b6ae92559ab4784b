/* Resizing a tensor [outer, Z, Y, X, INNER] by the taps that the host listed: for each place of
 * each axis, TAPS_ of them, each an offset in the input and the bits of its weight. */

#define TAP(first, tap) GET(TAPS, 2, 2 * ((first) + (tap)))

__kernel void run(KERNEL_PARAMETERS) {
    const int item = get_global_id(0);
    if (item >= ITEMS) {
        return;
    }
    const int index = item * WIDTH;
    const int pixel = DIVIDE(index, INNER);
    const int line = DIVIDE(pixel, OUTPUT_X);
    const int plane = DIVIDE(line, OUTPUT_Y);
    const int outer = DIVIDE(plane, OUTPUT_Z);
    const int start = outer * OUTER_STEP + index - pixel * INNER;
    const int first_z = (plane - outer * OUTPUT_Z) * TAPS_Z;
    const int first_y = OUTPUT_Z * TAPS_Z + (line - plane * OUTPUT_Y) * TAPS_Y;
    const int first_x = OUTPUT_Z * TAPS_Z + OUTPUT_Y * TAPS_Y + (pixel - line * OUTPUT_X) * TAPS_X;
#if IS_COPY
    FINISH(GET(INPUT, WIDTH, start + TAP(first_z, 0).x + TAP(first_y, 0).x + TAP(first_x, 0).x),
           index);
#else
    real total = 0;
    for (int deep = 0; deep < TAPS_Z; deep++) {
        const int2 z = TAP(first_z, deep);
        for (int down = 0; down < TAPS_Y; down++) {
            const int2 y = TAP(first_y, down);
            for (int across = 0; across < TAPS_X; across++) {
                const int2 x = TAP(first_x, across);
                const float weight = as_float(z.y) * as_float(y.y) * as_float(x.y);
                const real value = LOAD(INPUT, WIDTH, start + z.x + y.x + x.x);
                total = weight == 0 ? total : mad(value, (real)weight, total);
            }
        }
    }
    FINISH(ENCODE(RESULT, WIDTH, total), index);
#endif
}
