/* The self-check of NVIDIA's PTX. One warp copies a tile of 16 rows by two chunks, multiplies it by
 * its own first 8 rows on the tensor cores, and compares that with plain sums. */

#if CORE >= SIGNED_BYTES
#define WEIGHT_AT(index) ((__global const char *)chunks)[index]
#elif CORE == HALVES
#define WEIGHT_AT(index) widen_1(((__global const ushort *)chunks)[index])
#else
#define WEIGHT_AT(index) ((__global const float *)chunks)[index]
#endif
#if CORE == UNSIGNED_BYTES
#define INPUT_AT(index) ((__global const uchar *)chunks)[index]
#else
#define INPUT_AT WEIGHT_AT
#endif

__kernel IN_GROUPS void run(__global const uint4 *chunks, __global int *matches) {
    __local uint4 tile[16 * CHUNKS] IN_LINES;
    const int lane = get_local_id(0);
    copy_chunk(tile + chunk_at(lane / 2, lane % 2), chunks + lane, true);
    END_COPIES();
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint4 a = load_fragments(tile + chunk_at(lane % 16, lane / 16));
    SUM_TYPE sums[2][2] = {{0}};
    multiply_fragments(a, a.even, sums[0], sums[1]);
    int count = 0;
    for (int index = 0; index < 4; index++) {
        const int row = lane / 4 + index / 2 * 8;
        const int column = lane % 4 * 2 + index % 2;
        float expected = 0;
        for (int depth = 0; depth < 2 * ELEMENTS; depth++) {
            expected +=
                INPUT_AT(2 * ELEMENTS * row + depth) * WEIGHT_AT(2 * ELEMENTS * column + depth);
        }
        count += sums[index / 2][index % 2] == expected;
    }
    matches[lane] = count;
}
