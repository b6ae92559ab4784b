/* A convolution and the depthwise one after it. A tile's rows are a patch of the image between
 * them, PATCH_Y by PATCH_X, which is kept in local memory and so never written out. Neighbouring
 * patches overlap by the window's reach. */

#define BLOCK_Y ((PATCH_Y - FILTER_SIZE) / FILTER_STRIDE + 1)
#define BLOCK_X ((PATCH_X - FILTER_SIZE) / FILTER_STRIDE + 1)
#define VECTORS (TILE_COLUMNS / WIDTH)

typedef STORED(MIDDLE, WIDTH) middle;

typedef struct patch {
    int image;
    int y; /* of its first result */
    int x;
    int column;
} patch;

/* The product's row for a pixel of the patch. Returns false for one in the padding. */
INLINE bool row_of(PARAMETERS, patch at, int pixel, int *row) {
    const int y = at.y * FILTER_STRIDE - FILTER_BEFORE_Y + pixel / PATCH_X;
    const int x = at.x * FILTER_STRIDE - FILTER_BEFORE_X + pixel % PATCH_X;
    *row = (at.image * MIDDLE_Y + clamp(y, 0, MIDDLE_Y - 1)) * MIDDLE_X + clamp(x, 0, MIDDLE_X - 1);
    return (uint)y < (uint)MIDDLE_Y && (uint)x < (uint)MIDDLE_X;
}

INLINE void keep_patch(PARAMETERS, patch at, const summer *self, __local middle *pixels) {
    UNROLL for (int index = 0; index < LANE_ROWS; index++) {
        const int pixel = tile_row(self, index);
        int row;
        const bool is_inside = row_of(ARGUMENTS, at, pixel, &row);
        UNROLL for (int column = 0; column < LANE_COLUMNS; column += WIDTH) {
            const int channel = min(at.column + tile_column(self, column), COLUMNS - WIDTH);
            const sums total = FROM_ARRAY(SUM_TYPE, WIDTH, self->totals[index], column);
            const middle value = between(ARGUMENTS, complete(ARGUMENTS, total, row, channel),
                                         row * COLUMNS + channel);
            pixels[pixel * VECTORS + tile_column(self, column) / WIDTH] =
                is_inside ? value : (middle)0;
        }
    }
}

/* A work-item keeps its channels' filter, and makes two results side by side at a time. */
INLINE void filter_patch(PARAMETERS, patch at, __local const middle *pixels) {
    const int vector = get_local_id(0) % VECTORS;
    const int channel = at.column + vector * WIDTH;
    if (channel >= COLUMNS) {
        return;
    }
    real filter[FILTER_SIZE * FILTER_SIZE];
    UNROLL for (int tap = 0; tap < FILTER_SIZE * FILTER_SIZE; tap++) {
        filter[tap] = LOAD(FILTER, WIDTH, tap * COLUMNS + channel);
    }
    const real bias = LOAD(FILTER_BIAS, WIDTH, channel);
    for (int pair = get_local_id(0) / VECTORS; pair < BLOCK_Y * DIVIDE_UP(BLOCK_X, 2);
         pair += GROUP / VECTORS) {
        const int y = pair / DIVIDE_UP(BLOCK_X, 2);
        const int x = pair % DIVIDE_UP(BLOCK_X, 2) * 2;
        real totals[2] = {bias, bias};
        UNROLL for (int down = 0; down < FILTER_SIZE; down++) {
            UNROLL for (int across = 0; across < FILTER_SIZE + FILTER_STRIDE; across++) {
                const int column = min(x * FILTER_STRIDE + across, PATCH_X - 1);
                const real value = DECODE(
                    MIDDLE, WIDTH,
                    pixels[((y * FILTER_STRIDE + down) * PATCH_X + column) * VECTORS + vector]);
                UNROLL for (int side = 0; side < 2; side++) {
                    const int tap = across - side * FILTER_STRIDE;
                    if (tap >= 0 && tap < FILTER_SIZE) {
                        totals[side] = mad(value, filter[down * FILTER_SIZE + tap], totals[side]);
                    }
                }
            }
        }
        UNROLL for (int side = 0; side < 2; side++) {
            if (x + side < BLOCK_X && at.y + y < FILTERED_Y && at.x + x + side < FILTERED_X) {
                const int pixel = (at.image * FILTERED_Y + at.y + y) * FILTERED_X + at.x + x + side;
                FINISH(ENCODE(FILTERED, WIDTH, totals[side]), pixel * COLUMNS + channel);
            }
        }
    }
}

__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    __local uint4 memory[LOCAL_CHUNKS] IN_LINES;
    const uint column_tiles = DIVIDE_UP((uint)COLUMNS, TILE_COLUMNS);
    const uint across = DIVIDE_UP((uint)FILTERED_X, BLOCK_X);
    const uint down = DIVIDE_UP((uint)FILTERED_Y, BLOCK_Y);
    const uint block = (uint)get_group_id(0) / column_tiles;
    const patch at = {block / across / down, block / across % down * BLOCK_Y,
                      block % across * BLOCK_X,
                      (uint)get_group_id(0) % column_tiles * TILE_COLUMNS};
    loader from;
    UNROLL for (int pass = 0; pass < INPUT_PASSES; pass++) {
        int row;
        from.has_row[pass] =
            row_of(ARGUMENTS, at, (int)get_local_id(0) / CHUNKS + pass * ROWS_A_PASS, &row);
        from.rows[pass] = row_place(ARGUMENTS, 0, row);
    }
    const int channel = min(at.column + (int)get_local_id(0) % VECTORS * WIDTH, COLUMNS - 1);
    PREFETCH(FILTER,
             (int)get_local_id(0) / VECTORS % (FILTER_SIZE * FILTER_SIZE) * COLUMNS + channel);
    PREFETCH(FILTER_BIAS, channel);
    summer self;
    sum_tile(ARGUMENTS, &from, 0, at.column, &self, memory);
    barrier(CLK_LOCAL_MEM_FENCE);
    keep_patch(ARGUMENTS, at, &self, (__local middle *)memory);
    barrier(CLK_LOCAL_MEM_FENCE);
    filter_patch(ARGUMENTS, at, (__local const middle *)memory);
}
