/* Products whose tiles pass through local memory, STAGES of them under way at once.
 *
 * A work-group is WARPS_DOWN by WARPS_ACROSS warps, times SLICES that share each stage's depth. A
 * warp sums 8 LANE_ROWS rows by 4 LANE_COLUMNS columns. With PTX, the second dimension of the grid
 * also splits the depth between work-groups.
 */

#define TILE_ROWS (WARPS_DOWN * LANE_ROWS * 8)
#define TILE_COLUMNS (WARPS_ACROSS * LANE_COLUMNS * 4)
#define STAGE_SIZE ((TILE_ROWS + TILE_COLUMNS) * CHUNKS)
#define SLICE_THREADS (GROUP / SLICES)
#define ROWS_A_PASS (GROUP / CHUNKS)
#define INPUT_PASSES DIVIDE_UP(TILE_ROWS, ROWS_A_PASS)
#define WEIGHT_PASSES DIVIDE_UP(TILE_COLUMNS, ROWS_A_PASS)
#define QUADS (LANE_ROWS * LANE_COLUMNS / 4)
#define WHOLE_DEPTH (TAPS * DEPTH)
#define ONES 0x01010101U

typedef VECTOR(SUM_TYPE, 4) quad;

#if CORE >= SIGNED_BYTES
typedef uchar element;
#define TO_ELEMENT(X, index) ((uchar)GET(X, 1, index))
#define PADDING ((uchar)INPUT_ZERO)
#elif CORE == HALVES
typedef ushort element;
#define TO_ELEMENT(X, index) narrow_1(LOAD(X, 1, index))
#define PADDING 0
#else
typedef float element;
#define TO_ELEMENT(X, index) LOAD(X, 1, index)
#define PADDING 0
#endif

typedef union chunk {
    uint4 bits;
    element elements[ELEMENTS];
} chunk;

/* What one work-item copies at every stage: one chunk of each of a few rows and columns. Those past
 * the edge are not read, since many reads of one address would queue up for it. */
typedef struct loader {
    place rows[INPUT_PASSES];
    bool has_row[INPUT_PASSES];
    int columns[WEIGHT_PASSES];
    bool has_column[WEIGHT_PASSES];
} loader;

/* The column that a row of the weights' tile holds, so that each lane sums 8 neighbours. */
INLINE int column_of(int row) {
    return (row & ~31) | (row & 6) << 2 | (row & 24) >> 2 | (row & 1);
}

INLINE place depth_place(PARAMETERS, int depth) {
    const int tap = IS_WINDOWED ? DIVIDE(depth, DEPTH) : 0;
    return tap_place(ARGUMENTS, tap, depth - tap * DEPTH);
}

INLINE void load_input(PARAMETERS, const loader *from, int depth, __local uint4 *tile) {
    const int thread = get_local_id(0);
#if GATHERS_INPUT
    chunk gathered[INPUT_PASSES];
    UNROLL for (int step = 0; step < ELEMENTS; step++) {
        const bool is_within = depth + step < WHOLE_DEPTH;
        const place tap = depth_place(ARGUMENTS, depth + step);
        UNROLL for (int pass = 0; pass < INPUT_PASSES; pass++) {
            int index;
            const bool is_read = meet(ARGUMENTS, from->rows[pass], tap, &index) & is_within;
            const element x = TO_ELEMENT(INPUT, is_read ? index : 0);
            gathered[pass].elements[step] = is_read ? x : is_within ? PADDING : 0;
        }
    }
#else
    const bool is_within = depth < WHOLE_DEPTH;
    const place tap = depth_place(ARGUMENTS, depth);
#endif
    UNROLL for (int pass = 0; pass < INPUT_PASSES; pass++) {
        const int row = thread / CHUNKS + pass * ROWS_A_PASS;
        if (TILE_ROWS % ROWS_A_PASS != 0 && row >= TILE_ROWS) {
            break;
        }
        __local uint4 *target = tile + chunk_at(row, thread % CHUNKS);
#if GATHERS_INPUT
        *target = gathered[pass].bits;
#else
        int index;
        const bool meets = meet(ARGUMENTS, from->rows[pass], tap, &index);
        if (CORE >= SIGNED_BYTES && is_within && !meets) {
            *target = (uint4)((uint)PADDING * ONES);
        } else {
            copy_chunk(target, INPUT_DATA + index, is_within & meets & from->has_row[pass]);
        }
#endif
    }
}

INLINE void load_weights(PARAMETERS, const loader *from, int depth, __local uint4 *tile) {
    const int thread = get_local_id(0);
    UNROLL for (int pass = 0; pass < WEIGHT_PASSES; pass++) {
        const int row = thread / CHUNKS + pass * ROWS_A_PASS;
        if (TILE_COLUMNS % ROWS_A_PASS != 0 && row >= TILE_COLUMNS) {
            break;
        }
        __local uint4 *target = tile + chunk_at(row, thread % CHUNKS);
#if GATHERS_WEIGHTS
        chunk gathered;
        UNROLL for (int step = 0; step < ELEMENTS; step++) {
            const int index =
                from->columns[pass] + min(depth + step, WHOLE_DEPTH - 1) * WEIGHT_DEPTH_STEP;
            const element x = TO_ELEMENT(WEIGHTS, index);
            gathered.elements[step] = depth + step < WHOLE_DEPTH ? x : 0;
        }
        *target = gathered.bits;
#else
        copy_chunk(target, WEIGHTS_DATA + (from->columns[pass] + depth),
                   (depth < WHOLE_DEPTH) & from->has_column[pass]);
#endif
    }
}

INLINE void load_stage(PARAMETERS, const loader *from, int turn, __local uint4 *stage) {
    const int depth = (turn * CHUNKS + (int)get_local_id(0) % CHUNKS) * ELEMENTS;
    load_weights(ARGUMENTS, from, depth, stage + TILE_ROWS * CHUNKS);
    load_input(ARGUMENTS, from, depth, stage);
}

/* A lane's sums, and where its warp's start in the tile. */
typedef struct summer {
    sum totals[LANE_ROWS][LANE_COLUMNS];
    sum inputs[LANE_ROWS][2]; /* the sum of each row's inputs, for weights with zero points */
    int row;
    int column;
} summer;

INLINE void multiply_stage(summer *self, __local const uint4 *inputs) {
    __local const uint4 *weights = inputs + TILE_ROWS * CHUNKS;
    const int lane = get_local_id(0) % WARP;
    const int first = SLICES == 1 ? 0 : (int)get_local_id(0) / SLICE_THREADS * (CHUNKS / SLICES);
#if USES_MMA
    UNROLL for (int step = 0; step < CHUNKS / SLICES; step += 2) {
        uint4 b[LANE_COLUMNS / 4];
        UNROLL for (int pair = 0; pair < LANE_COLUMNS / 4; pair++) {
            b[pair] = load_fragments(
                weights + pair * 16 * CHUNKS +
                chunk_at(self->column + lane / 16 * 8 + lane % 8, first + step + lane / 8 % 2));
        }
        UNROLL for (int row = 0; row < LANE_ROWS; row += 2) {
            const uint4 a =
                load_fragments(inputs + row * 8 * CHUNKS +
                               chunk_at(self->row + lane % 16, first + step + lane / 16));
            UNROLL for (int column = 0; column < LANE_COLUMNS; column += 2) {
                multiply_fragments(a, column % 4 == 0 ? b[column / 4].lo : b[column / 4].hi,
                                   &self->totals[row][column], &self->totals[row + 1][column]);
            }
            if (HAS_ZEROS) {
                multiply_fragments(a, (uint2)ONES, self->inputs[row], self->inputs[row + 1]);
            }
        }
    }
#else
    UNROLL for (int step = 0; step < CHUNKS / SLICES; step++) {
        uint4 b[LANE_COLUMNS];
        UNROLL for (int column = 0; column < LANE_COLUMNS; column++) {
            b[column] = weights[column / 2 * 8 * CHUNKS +
                                chunk_at(self->column + lane % 4 * 2 + column % 2, first + step)];
        }
        UNROLL for (int row = 0; row < LANE_ROWS; row++) {
            const uint4 a = inputs[row * 8 * CHUNKS + chunk_at(self->row + lane / 4, first + step)];
            UNROLL for (int column = 0; column < LANE_COLUMNS; column++) {
                self->totals[row][column] =
                    multiply_chunks(a, b[column], self->totals[row][column]);
            }
            if (HAS_ZEROS) {
                self->inputs[row][0] = multiply_chunks(a, (uint4)ONES, self->inputs[row][0]);
            }
        }
    }
#endif
}

INLINE void multiply(PARAMETERS, const loader *from, summer *self, __local uint4 *memory) {
    const int all_turns = DIVIDE_UP(WHOLE_DEPTH, CHUNKS * ELEMENTS);
    const int share = DIVIDE_UP((uint)all_turns, (uint)get_num_groups(1));
    const int first = (int)get_group_id(1) * share;
    const int end = min(first + share, all_turns);
    /* The first turns only load, so that the loader's code is there once. */
    int loaded = 0;
    int summed = 0;
    for (int turn = first + 1 - STAGES; turn < end; turn++) {
        if (turn >= first) {
            AWAIT_COPIES(LARGER(STAGES - 2, 0));
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (turn + STAGES - 1 < end) {
            load_stage(ARGUMENTS, from, turn + STAGES - 1, memory + loaded);
        }
        END_COPIES();
        loaded = loaded == (STAGES - 1) * STAGE_SIZE ? 0 : loaded + STAGE_SIZE;
        if (STAGES == 1) {
            AWAIT_COPIES(0);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (turn >= first) {
            multiply_stage(self, memory + summed);
            summed = summed == (STAGES - 1) * STAGE_SIZE ? 0 : summed + STAGE_SIZE;
        }
    }
}

#define QUAD_AT(self, index)                                                                       \
    (&(self)->totals[(index) / (LANE_COLUMNS / 4)][(index) % (LANE_COLUMNS / 4) * 4])

INLINE quad get_quad(const summer *self, int index) {
    return FROM_ARRAY(SUM_TYPE, 4, QUAD_AT(self, index), 0);
}

INLINE void set_quad(summer *self, int index, quad value) {
    sum *totals = QUAD_AT(self, index);
    totals[0] = value.x;
    totals[1] = value.y;
    totals[2] = value.z;
    totals[3] = value.w;
}

/* Leaves the sums of all slices with the first. */
INLINE void add_slices(summer *self, __local quad *memory) {
    const int thread = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread >= SLICE_THREADS) {
        UNROLL for (int index = 0; index < QUADS; index++) {
            memory[index * (GROUP - SLICE_THREADS) + thread - SLICE_THREADS] =
                get_quad(self, index);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread < SLICE_THREADS) {
        UNROLL for (int index = 0; index < QUADS; index++) {
            quad total = get_quad(self, index);
            UNROLL for (int slice = 0; slice < SLICES - 1; slice++) {
                total += memory[index * (GROUP - SLICE_THREADS) + slice * SLICE_THREADS + thread];
            }
            set_quad(self, index, total);
        }
    }
}

#if IS_SPLIT
INLINE quad load_coherently(__global const quad *address) {
    uint a, b, c, d;
    __asm__ volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "l"((ulong)address)
                     : "memory");
    return AS(SUM_TYPE, 4, (uint4)(a, b, c, d));
}

/* Each work-group of a tile leaves its sums in global memory. The last to do so adds them all, in a
 * fixed order, and alone gets true. */
INLINE bool add_splits(PARAMETERS, summer *self, __local int *ticket) {
    const int thread = get_local_id(0);
    const int splits = get_num_groups(1);
    __global int *counter = SHARED_DATA + FIRST_COUNTER + get_group_id(0);
    __global quad *shares = (__global quad *)(SHARED_DATA + FIRST_SHARE) +
                            get_group_id(0) * splits * QUADS * SLICE_THREADS + thread;
    if (thread < SLICE_THREADS) {
        UNROLL for (int index = 0; index < QUADS; index++) {
            shares[((int)get_group_id(1) * QUADS + index) * SLICE_THREADS] = get_quad(self, index);
            set_quad(self, index, (quad)0);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (thread == 0) {
        int drawn;
        __asm__ volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                         : "=r"(drawn)
                         : "l"((ulong)counter), "r"(splits - 1)
                         : "memory");
        *ticket = drawn;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (*ticket != splits - 1 || thread >= SLICE_THREADS) {
        return false;
    }
    /* Two at a time, to wait for memory half as often. Their number is even. */
    for (int split = 0; split < splits; split += 2) {
        quad loaded[2 * QUADS];
        UNROLL for (int index = 0; index < 2 * QUADS; index++) {
            loaded[index] = load_coherently(shares + (split * QUADS + index) * SLICE_THREADS);
        }
        UNROLL for (int index = 0; index < QUADS; index++) {
            set_quad(self, index, get_quad(self, index) + loaded[index] + loaded[QUADS + index]);
        }
    }
    return true;
}
#endif

/* Where in the tile one of a lane's rows or columns is. */
INLINE int tile_row(const summer *self, int row) {
    return self->row + row * 8 + (int)get_local_id(0) % WARP / 4;
}

INLINE int tile_column(const summer *self, int column) {
    return self->column + column / 8 * 32 + (int)get_local_id(0) % 4 * 8 + column % 8;
}

/* Sums a tile, given the places of its rows. Returns whether this work-item holds whole sums. */
INLINE bool sum_tile(PARAMETERS, loader *from, int set, int first_column, summer *self,
                     __local uint4 *memory) {
    const int thread = get_local_id(0);
    UNROLL for (int pass = 0; pass < WEIGHT_PASSES; pass++) {
        const int column = first_column + column_of(thread / CHUNKS + pass * ROWS_A_PASS);
        from->columns[pass] =
            weights_set(ARGUMENTS, set) + min(column, COLUMNS - 1) * WEIGHT_COLUMN_STEP;
        from->has_column[pass] = column < COLUMNS;
    }
    self->row = thread % SLICE_THREADS / WARP / WARPS_ACROSS * LANE_ROWS * 8;
    self->column = thread / WARP % WARPS_ACROSS * LANE_COLUMNS * 4;
    UNROLL for (int row = 0; row < LANE_ROWS; row++) {
        self->inputs[row][0] = self->inputs[row][1] = 0;
        UNROLL for (int column = 0; column < LANE_COLUMNS; column++) {
            self->totals[row][column] = 0;
        }
    }
#if HAS_BIAS
    PREFETCH(BIAS,
             set * CHANNEL_SET_STEP + min(first_column + thread * 8 % TILE_COLUMNS, COLUMNS - 1));
#endif
    multiply(ARGUMENTS, from, self, memory);
#if HAS_ZEROS
    UNROLL for (int column = 0; column < LANE_COLUMNS; column++) {
        const int channel =
            set * CHANNEL_SET_STEP + min(first_column + tile_column(self, column), COLUMNS - 1);
        UNROLL for (int row = 0; row < LANE_ROWS; row++) {
            self->totals[row][column] -= GET(ZEROS, 1, channel) * self->inputs[row][0];
        }
    }
#endif
#if SLICES > 1
    add_slices(self, (__local quad *)memory);
#endif
#if IS_SPLIT
    return add_splits(ARGUMENTS, self, (__local int *)memory);
#else
    return thread < SLICE_THREADS;
#endif
}

#if !HAS_DEPTHWISE
__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    __local uint4 memory[LOCAL_CHUNKS] IN_LINES;
    const uint column_tiles = DIVIDE_UP((uint)COLUMNS, TILE_COLUMNS);
    const uint row_tiles = DIVIDE_UP((uint)ROWS, TILE_ROWS);
    const uint band = (uint)get_group_id(0) / column_tiles;
    const int set = HAS_SETS ? band / row_tiles : 0;
    const int first_row = (band - set * row_tiles) * TILE_ROWS;
    const int first_column = ((uint)get_group_id(0) - band * column_tiles) * TILE_COLUMNS;
    loader from;
    UNROLL for (int pass = 0; pass < INPUT_PASSES; pass++) {
        const int row = first_row + (int)get_local_id(0) / CHUNKS + pass * ROWS_A_PASS;
        from.rows[pass] = row_place(ARGUMENTS, set, min(row, ROWS - 1));
        from.has_row[pass] = row < ROWS;
    }
    summer self;
    if (!sum_tile(ARGUMENTS, &from, set, first_column, &self, memory)) {
        return;
    }
    UNROLL for (int row = 0; row < LANE_ROWS; row++) {
        UNROLL for (int column = 0; column < LANE_COLUMNS; column += WIDTH) {
            finish_columns(ARGUMENTS, FROM_ARRAY(SUM_TYPE, WIDTH, self.totals[row], column), set,
                           first_row + tile_row(&self, row),
                           first_column + tile_column(&self, column));
        }
    }
}
#endif
