/* The self-check of NVIDIA's PTX. One warp copies a tile of 16 rows by 16 halves, multiplies it by
 * its own first 8 rows on the tensor cores, and compares that with plain sums. */
__kernel IN_GROUPS void run(__global const uint4 *halves, __global int *matches) {
    __local uint4 tile[16 * CHUNKS] IN_LINES;
    const int lane = get_local_id(0);
    copy_chunk(tile + chunk_at(lane / 2, lane % 2), halves + lane, true);
    END_COPIES();
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint4 a = load_fragments(tile + chunk_at(lane % 16, lane / 16));
    float sums[2][2] = {{0}};
    multiply_fragments(a, a.even, sums[0], sums[1]);
    int count = 0;
    for (int index = 0; index < 4; index++) {
        const int row = lane / 4 + index / 2 * 8;
        const int column = lane % 4 * 2 + index % 2;
        float expected = 0;
        for (int depth = 0; depth < 16; depth++) {
            expected += widen_1(((__global const ushort *)halves)[16 * row + depth]) *
                        widen_1(((__global const ushort *)halves)[16 * column + depth]);
        }
        count += sums[index / 2][index % 2] == expected;
    }
    matches[lane] = count;
}
