/* Any product, straight from global memory. A work-item sums ITEM_ROWS rows of LANES columns, and
 * reads the input RUN channels at a time. Where that leaves too few work-items, SLICES of them
 * share the depth, and only then is local memory used. */

typedef VECTOR(SUM_TYPE, LANES) lanes;

#define ITEMS_A_GROUP (GROUP / SLICES)
#define WEIGHT_LANE(X, index, lane) OPERAND(X, 1, (index) + lane * WEIGHT_COLUMN_STEP)

INLINE lanes load_weights(PARAMETERS, int index) {
#if GATHERS_WEIGHTS
    return BUILD(SUM_TYPE, LANES, WEIGHT_LANE, WEIGHTS, index);
#else
    return OPERAND(WEIGHTS, LANES, index);
#endif
}

INLINE void add_tap(PARAMETERS, const place *rows, int tap, int slice, int first_weight,
                    lanes *totals) {
    int starts[ITEM_ROWS];
    bool meets[ITEM_ROWS];
    const place way = tap_place(ARGUMENTS, tap, 0);
    bool any_meets = false;
    UNROLL for (int row = 0; row < ITEM_ROWS; row++) {
        meets[row] = meet(ARGUMENTS, rows[row], way, &starts[row]);
        any_meets |= meets[row];
    }
    for (int depth = slice * RUN; any_meets && depth < DEPTH; depth += SLICES * RUN) {
        lanes weights[RUN];
        UNROLL for (int step = 0; step < RUN; step++) {
            weights[step] =
                load_weights(ARGUMENTS, first_weight + (depth + step) * WEIGHT_DEPTH_STEP);
        }
        UNROLL for (int row = 0; row < ITEM_ROWS; row++) {
            SPREAD(SUM_TYPE, RUN) x;
            x.all = 0;
            if (meets[row]) {
                x.all = OPERAND(INPUT, RUN, starts[row] + depth * (RUN > 1 ? 1 : CHANNEL_STEP));
            }
            UNROLL for (int step = 0; step < RUN; step++) {
                totals[row] = MULTIPLY_ADD((lanes)x.lanes[step], weights[step], totals[row]);
            }
        }
    }
}

__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    const int thread = get_local_id(0);
    const int slice = thread / ITEMS_A_GROUP;
    const uint item = get_group_id(0) * ITEMS_A_GROUP + thread % ITEMS_A_GROUP;
    const uint column_blocks = DIVIDE_UP(COLUMNS, LANES);
    const uint row_blocks = DIVIDE_UP(ROWS, ITEM_ROWS);
    const int column = item % column_blocks * LANES;
    const int first_row = item / column_blocks % row_blocks * ITEM_ROWS;
    const int set = item / column_blocks / row_blocks;
    place rows[ITEM_ROWS];
    lanes totals[ITEM_ROWS];
    UNROLL for (int row = 0; row < ITEM_ROWS; row++) {
        rows[row] = row_place(ARGUMENTS, set, min(first_row + row, ROWS - 1));
        totals[row] = 0;
    }
    const int first_weight = weights_set(ARGUMENTS, set) + column * WEIGHT_COLUMN_STEP;
    for (int tap = 0; set < SETS && tap < TAPS; tap++) {
        add_tap(ARGUMENTS, rows, tap, slice, first_weight + tap * DEPTH * WEIGHT_DEPTH_STEP,
                totals);
    }
#if SLICES > 1
    __local lanes shares[ITEM_ROWS][GROUP];
    UNROLL for (int row = 0; row < ITEM_ROWS; row++) {
        shares[row][thread] = totals[row];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 1; slice == 0 && other < SLICES; other++) {
        UNROLL for (int row = 0; row < ITEM_ROWS; row++) {
            totals[row] += shares[row][thread + other * ITEMS_A_GROUP];
        }
    }
#endif
    if (slice != 0 || set >= SETS) {
        return;
    }
    UNROLL for (int row = 0; row < ITEM_ROWS; row++) {
        SPREAD(SUM_TYPE, LANES) total;
        total.all = totals[row];
        UNROLL for (int lane = 0; lane < LANES; lane += WIDTH) {
            finish_columns(ARGUMENTS, FROM_ARRAY(SUM_TYPE, WIDTH, total.lanes, lane), set,
                           first_row + row, column + lane);
        }
    }
}
