/* Attention, with the softmax kept running so that the scores are never stored. A set is one head
 * of one batch: ROWS queries, and LENGTH keys and values, each of DEPTH. */

/* The softmax's argument. A mask may make it the lowest float, so it stays in its own units until
 * the largest has been taken off. */
INLINE float exponent_of(PARAMETERS, float product, int set, int row, int key) {
    return scored(ARGUMENTS, product * FACTOR, (set * ROWS + row) * LENGTH + key) * BETA;
}

/* What exponents are taken from: a row that is masked so far has no largest one. */
INLINE float base_of(float largest) {
    return largest == -INFINITY ? 0 : largest;
}

INLINE float inverse_of(float total) {
    return ZEROES_MASKED_ROWS && total == 0 ? 0 : 1 / total;
}

#if IN_FRAGMENTS
/* On tensor cores. A warp takes 16 queries through tiles of keys and values, whose scores go from
 * the first product to the second in registers. */
#define KEYS 64
#define TILE_SIZE (KEYS * CHUNKS)

INLINE void load_stage(PARAMETERS, int set, int first_key, __local uint4 *stage) {
    const int keys = KEY_set(ARGUMENTS, set);
    const int values = VALUE_set(ARGUMENTS, set);
    UNROLL for (int pass = 0; pass < TILE_SIZE / GROUP; pass++) {
        const int row = (pass * GROUP + (int)get_local_id(0)) / CHUNKS;
        const int chunk = get_local_id(0) % CHUNKS;
        const bool is_read = first_key + row < LENGTH && chunk * 8 < DEPTH;
        copy_chunk(stage + chunk_at(row, chunk),
                   KEY_DATA + (is_read ? keys + (first_key + row) * KEY_STEP + chunk * 8 : 0),
                   is_read);
        copy_chunk(stage + TILE_SIZE + chunk_at(row, chunk),
                   VALUE_DATA + (is_read ? values + (first_key + row) * VALUE_STEP + chunk * 8 : 0),
                   is_read);
    }
}

INLINE float from_lane(float x, int flipped) {
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(flipped));
    return x;
}

INLINE float quick_exp(float x) {
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * M_LOG2E_F));
    return x;
}

/* A lane's part of two rows. */
typedef struct attender {
    uint4 queries[DEPTH / 16];
    int rows[2];
    float largest[2];
    float totals[2];
    float results[2][DEPTH / 4];
} attender;

INLINE void soften(PARAMETERS, attender *self, int set, int first_key, int side, float *scores) {
    float largest = self->largest[side];
    UNROLL for (int index = 0; index < KEYS / 4; index++) {
        const int key = first_key + index / 2 * 8 + (int)get_local_id(0) % 4 * 2 + index % 2;
        const float exponent =
            exponent_of(ARGUMENTS, scores[index], set, self->rows[side], min(key, LENGTH - 1));
        scores[index] = key < LENGTH ? exponent : -INFINITY;
        largest = fmax(largest, scores[index]);
    }
    largest = fmax(largest, from_lane(largest, 1));
    largest = fmax(largest, from_lane(largest, 2));
    const float base = base_of(largest);
    const float shrink = quick_exp(self->largest[side] - base);
    self->largest[side] = largest;
    self->totals[side] *= shrink;
    UNROLL for (int index = 0; index < KEYS / 4; index++) {
        scores[index] = quick_exp(scores[index] - base);
        self->totals[side] += scores[index];
    }
    UNROLL for (int index = 0; index < DEPTH / 4; index++) {
        self->results[side][index] *= shrink;
    }
}

#define PAIR(row, index) as_uint(narrow_2(FROM_ARRAY(float, 2, row, index)))

INLINE void attend(PARAMETERS, attender *self, int set, int first_key, __local const uint4 *stage) {
    const int lane = get_local_id(0) % WARP;
    float scores[2][KEYS / 4] = {{0}};
    UNROLL for (int step = 0; step < DEPTH / 16; step++) {
        UNROLL for (int block = 0; block < KEYS / 16; block++) {
            const uint4 b = load_matrices(
                stage + chunk_at(block * 16 + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
            multiply_fragments(self->queries[step], b.lo, &scores[0][4 * block],
                               &scores[1][4 * block]);
            multiply_fragments(self->queries[step], b.hi, &scores[0][4 * block + 2],
                               &scores[1][4 * block + 2]);
        }
    }
    soften(ARGUMENTS, self, set, first_key, 0, scores[0]);
    soften(ARGUMENTS, self, set, first_key, 1, scores[1]);
    UNROLL for (int block = 0; block < KEYS / 16; block++) {
        const uint4 a = (uint4)(PAIR(scores[0], 4 * block), PAIR(scores[1], 4 * block),
                                PAIR(scores[0], 4 * block + 2), PAIR(scores[1], 4 * block + 2));
        UNROLL for (int step = 0; step < DEPTH / 16; step++) {
            const uint4 b = load_transposed(stage + TILE_SIZE +
                                            chunk_at(block * 16 + lane % 16, 2 * step + lane / 16));
            multiply_fragments(a, b.lo, &self->results[0][4 * step], &self->results[1][4 * step]);
            multiply_fragments(a, b.hi, &self->results[0][4 * step + 2],
                               &self->results[1][4 * step + 2]);
        }
    }
}

__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    __local uint4 memory[STAGES * 2 * TILE_SIZE] IN_LINES;
    const int lane = get_local_id(0) % WARP;
    const uint bands = DIVIDE_UP((uint)ROWS, GROUP / 2);
    const int set = (uint)get_group_id(0) / bands;
    const int warp_row =
        ((uint)get_group_id(0) % bands * GROUP + (uint)get_local_id(0)) / WARP * 16;
    attender self = {
        .rows = {min(warp_row + lane / 4, ROWS - 1), min(warp_row + lane / 4 + 8, ROWS - 1)},
        .largest = {-INFINITY, -INFINITY}};
    const int upper = QUERY_set(ARGUMENTS, set) + self.rows[0] * QUERY_STEP + lane % 4 * 2;
    const int lower = upper + (self.rows[1] - self.rows[0]) * QUERY_STEP;
    UNROLL for (int step = 0; step < DEPTH / 16; step++) {
        self.queries[step] = as_uint4(
            (ushort8)(GET(QUERY, 2, upper + 16 * step), GET(QUERY, 2, lower + 16 * step),
                      GET(QUERY, 2, upper + 16 * step + 8), GET(QUERY, 2, lower + 16 * step + 8)));
    }
    for (int turn = 1 - STAGES; turn * KEYS < LENGTH; turn++) {
        if (turn >= 0) {
            AWAIT_COPIES(STAGES - 2);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        const int ahead = turn + STAGES - 1;
        if (ahead * KEYS < LENGTH) {
            load_stage(ARGUMENTS, set, ahead * KEYS, memory + ahead % STAGES * 2 * TILE_SIZE);
        }
        END_COPIES();
        if (turn >= 0 && warp_row < ROWS) {
            attend(ARGUMENTS, &self, set, turn * KEYS, memory + turn % STAGES * 2 * TILE_SIZE);
        }
    }
    UNROLL for (int side = 0; side < 2; side++) {
        const float pair = self.totals[side] + from_lane(self.totals[side], 1);
        const float inverse = inverse_of(pair + from_lane(pair, 2));
        const int start = OUTPUT_set(ARGUMENTS, set) + self.rows[side] * OUTPUT_STEP + lane % 4 * 2;
        UNROLL for (int index = 0; index < DEPTH / 4; index += 2) {
            if (warp_row + lane / 4 + 8 * side < ROWS) {
                STORE(OUTPUT, 2, start + 4 * index,
                      FROM_ARRAY(float, 2, self.results[side], index) * inverse);
            }
        }
    }
}
#elif IN_TILES
/* In float32 through local memory. Eight neighbouring work-items share ITEM_ROWS queries: each
 * scores four of a tile's keys, and later sums an eighth of the values' depth. */
#define KEYS 32
#define ROW_STEP (GROUP / 8)
#define QUERIES (ROW_STEP * ITEM_ROWS)
#define OWN_CHUNKS (CHUNKS / 8)
#define SCORE_CHUNKS (KEYS / 4 + 1) /* The spare one spreads the rows over the banks. */

INLINE void load_tile(__local uint4 *tile, int rows, __global const float *first, int step,
                      int left) {
    UNROLL for (int pass = 0; pass < rows * CHUNKS / GROUP; pass++) {
        const int row = (pass * GROUP + (int)get_local_id(0)) / CHUNKS;
        const int chunk = get_local_id(0) % CHUNKS;
        copy_chunk(tile + chunk_at(row, chunk), first + (row * step + chunk * 4),
                   row < left && chunk * 4 < DEPTH);
    }
    END_COPIES();
}

INLINE void score_keys(PARAMETERS, int set, int first_row, int first_key,
                       __local const uint4 *queries, __local const uint4 *keys,
                       __local float *scores) {
    const int row = get_local_id(0) / 8;
    const int key = get_local_id(0) % 8;
    float products[ITEM_ROWS][4] = {{0}};
    UNROLL for (int chunk = 0; chunk < DEPTH / 4; chunk++) {
        UNROLL for (int down = 0; down < ITEM_ROWS; down++) {
            UNROLL for (int across = 0; across < 4; across++) {
                products[down][across] = multiply_chunks(
                    queries[down * ROW_STEP * CHUNKS + chunk_at(row, chunk)],
                    keys[across * 8 * CHUNKS + chunk_at(key, chunk)], products[down][across]);
            }
        }
    }
    UNROLL for (int down = 0; down < ITEM_ROWS; down++) {
        UNROLL for (int across = 0; across < 4; across++) {
            const int own_row = row + down * ROW_STEP;
            const int own_key = first_key + key + across * 8;
            const float exponent =
                exponent_of(ARGUMENTS, products[down][across], set,
                            min(first_row + own_row, ROWS - 1), min(own_key, LENGTH - 1));
            scores[own_row * SCORE_CHUNKS * 4 + key + across * 8] =
                own_key < LENGTH ? exponent : -INFINITY;
        }
    }
}

/* Turns a row of scores into weights. Its spare chunk gets how much the earlier ones shrink, and
 * the inverse of their sum so far. */
INLINE void soften(__local float4 *scores, float *largest, float *total) {
    float4 highest = *largest;
    UNROLL for (int chunk = 0; chunk < KEYS / 4; chunk++) {
        highest = fmax(highest, scores[chunk]);
    }
    const float next = fmax(fmax(highest.x, highest.y), fmax(highest.z, highest.w));
    const float shrink = exp(*largest - base_of(next));
    float4 sum = 0;
    UNROLL for (int chunk = 0; chunk < KEYS / 4; chunk++) {
        const float4 weights = exp(scores[chunk] - base_of(next));
        scores[chunk] = weights;
        sum += weights;
    }
    *largest = next;
    *total = *total * shrink + sum.x + sum.y + sum.z + sum.w;
    scores[KEYS / 4] = (float4)(shrink, inverse_of(*total), 0, 0);
}

INLINE void add_values(__local const float4 *weights, __local const uint4 *values,
                       float4 (*results)[OWN_CHUNKS]) {
    UNROLL for (int down = 0; down < ITEM_ROWS; down++) {
        __local const float4 *row = weights + down * ROW_STEP * SCORE_CHUNKS;
        UNROLL for (int own = 0; own < OWN_CHUNKS; own++) {
            results[down][own] *= row[KEYS / 4].x;
        }
    }
    UNROLL for (int key = 0; key < KEYS; key++) {
        UNROLL for (int down = 0; down < ITEM_ROWS; down++) {
            const SPREAD(float, 4) four = {weights[down * ROW_STEP * SCORE_CHUNKS + key / 4]};
            UNROLL for (int own = 0; own < OWN_CHUNKS; own++) {
                const float4 value =
                    as_float4(values[own * 8 + chunk_at(key, get_local_id(0) % 8)]);
                results[down][own] = mad((float4)four.lanes[key % 4], value, results[down][own]);
            }
        }
    }
}

__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    __local uint4 queries[QUERIES * CHUNKS] IN_LINES;
    __local uint4 keys[KEYS * CHUNKS] IN_LINES;
    __local uint4 values[KEYS * CHUNKS] IN_LINES;
    __local float4 scores[QUERIES * SCORE_CHUNKS];
    const int thread = get_local_id(0);
    const uint bands = DIVIDE_UP((uint)ROWS, QUERIES);
    const int set = (uint)get_group_id(0) / bands;
    const int first_row = (uint)get_group_id(0) % bands * QUERIES;
    __global const float *first_key = KEY_DATA + KEY_set(ARGUMENTS, set);
    __global const float *first_value = VALUE_DATA + VALUE_set(ARGUMENTS, set);
    load_tile(queries, QUERIES, QUERY_DATA + QUERY_set(ARGUMENTS, set) + first_row * QUERY_STEP,
              QUERY_STEP, ROWS - first_row);
    load_tile(keys, KEYS, first_key, KEY_STEP, LENGTH);
    __local const float4 *weights = scores + thread / 8 * SCORE_CHUNKS;
    float4 results[ITEM_ROWS][OWN_CHUNKS] = {{0}};
    float largest = -INFINITY;
    float total = 0;
    for (int key = 0; key < LENGTH; key += KEYS) {
        AWAIT_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        load_tile(values, KEYS, first_value + key * VALUE_STEP, VALUE_STEP, LENGTH - key);
        score_keys(ARGUMENTS, set, first_row, key, queries, keys, (__local float *)scores);
        barrier(CLK_LOCAL_MEM_FENCE);
        load_tile(keys, KEYS, first_key + (key + KEYS) * KEY_STEP, KEY_STEP, LENGTH - key - KEYS);
        if (thread < QUERIES) {
            soften(scores + thread * SCORE_CHUNKS, &largest, &total);
        }
        AWAIT_COPIES(1);
        barrier(CLK_LOCAL_MEM_FENCE);
        add_values(weights, values, results);
    }
    AWAIT_COPIES(0);
    UNROLL for (int down = 0; down < ITEM_ROWS; down++) {
        const int row = first_row + thread / 8 + down * ROW_STEP;
        UNROLL for (int own = 0; own < OWN_CHUNKS; own++) {
            const int depth = (own * 8 + thread % 8) * 4;
            if (row < ROWS && depth < DEPTH) {
                STORE(OUTPUT, 4, OUTPUT_set(ARGUMENTS, set) + row * OUTPUT_STEP + depth,
                      results[down][own] * weights[down * ROW_STEP * SCORE_CHUNKS + KEYS / 4].y);
            }
        }
    }
}
#else
/* With no need of local memory. A work-item keeps a query and its result in registers, and takes
 * every SLICES-th key. Neighbours have neighbouring queries, so they all read the same keys and
 * values. */
#define QUERIES (GROUP / SLICES)

__kernel IN_GROUPS void run(KERNEL_PARAMETERS) {
    const int thread = get_local_id(0);
    const uint bands = DIVIDE_UP((uint)ROWS, QUERIES);
    const int set = (uint)get_group_id(0) / bands;
    const int wanted = (uint)get_group_id(0) % bands * QUERIES + thread % QUERIES;
    const int row = min(wanted, ROWS - 1);
    const int keys = KEY_set(ARGUMENTS, set);
    const int values = VALUE_set(ARGUMENTS, set);
    float4 query[DEPTH / 4];
    float4 result[DEPTH / 4];
    UNROLL for (int index = 0; index < DEPTH / 4; index++) {
        query[index] = LOAD(QUERY, 4, QUERY_set(ARGUMENTS, set) + row * QUERY_STEP + 4 * index);
        result[index] = 0;
    }
    float largest = -INFINITY;
    float total = 0;
    for (int key = thread / QUERIES; key < LENGTH; key += SLICES) {
        float4 products = 0;
        UNROLL for (int index = 0; index < DEPTH / 4; index++) {
            products = mad(query[index], LOAD(KEY, 4, keys + key * KEY_STEP + 4 * index), products);
        }
        const float exponent = exponent_of(
            ARGUMENTS, products.x + products.y + products.z + products.w, set, row, key);
        if (exponent > largest) {
            const float shrink = exp(largest - exponent);
            largest = exponent;
            total *= shrink;
            UNROLL for (int index = 0; index < DEPTH / 4; index++) {
                result[index] *= shrink;
            }
        }
        const float weight = exp(exponent - base_of(largest));
        total += weight;
        UNROLL for (int index = 0; index < DEPTH / 4; index++) {
            result[index] =
                mad((float4)weight, LOAD(VALUE, 4, values + key * VALUE_STEP + 4 * index),
                    result[index]);
        }
    }
    const int start = OUTPUT_set(ARGUMENTS, set) + row * OUTPUT_STEP;
#if SLICES > 1
    __local float4 shares[GROUP];
    shares[thread] = (float4)(largest, total, 0, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    float highest = -INFINITY;
    for (int other = thread % QUERIES; other < GROUP; other += QUERIES) {
        highest = fmax(highest, shares[other].x);
    }
    total = 0;
    for (int other = thread % QUERIES; other < GROUP; other += QUERIES) {
        total += shares[other].y * exp(shares[other].x - base_of(highest));
    }
    const float factor = exp(largest - base_of(highest)) * inverse_of(total);
#else
    const float factor = inverse_of(total);
#endif
    UNROLL for (int index = 0; index < DEPTH / 4; index++) {
        float4 whole_result = result[index] * factor;
#if SLICES > 1
        barrier(CLK_LOCAL_MEM_FENCE);
        shares[thread] = whole_result;
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int slice = 1; slice < SLICES; slice++) {
            whole_result += thread < QUERIES ? shares[thread + slice * QUERIES] : 0;
        }
#endif
        if (thread < QUERIES && wanted < ROWS) {
            STORE(OUTPUT, 4, start + 4 * index, whole_result);
        }
    }
}
#endif
