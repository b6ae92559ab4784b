/* Tiles in local memory, and their products: on NVIDIA's tensor cores, or portably.
 *
 * A tile's row is CHUNKS chunks of 16 bytes along the depth. A warp is any 32 work-items in a row;
 * only the PTX needs them to be the hardware's. Lane l sums rows l / 4 + 8 i and, of each 8 rows of
 * the other tile, the two from 2 (l % 4): the layout of mma.sync.
 */

#define SINGLES 0
#define TENSOR_FLOATS 1
#define HALVES 2
#define SIGNED_BYTES 3
#define UNSIGNED_BYTES 4

/* Tiles start where local memory's banks do, so that no row straddles two of its lines. */
#define IN_LINES __attribute__((aligned(128)))

#define WARP 32
#define ELEMENTS (CORE >= SIGNED_BYTES ? 16 : CORE == HALVES ? 8 : 4)
#define USES_MMA (HAS_PTX && CORE != SINGLES)

/* Chunks change places within a row, so that eight rows' chunks fall in different banks. */
INLINE int chunk_at(int row, int chunk) {
    return row * CHUNKS + (chunk ^ (CHUNKS == 4 ? row >> 1 & 3 : row & 7));
}

#if HAS_PTX
#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))

/* Starts to copy a chunk, or zeros. */
INLINE void copy_chunk(__local uint4 *target, __global const void *source, bool is_read) {
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(LOCAL_ADDRESS(target)),
                     "l"((ulong)source), "r"(is_read ? 16 : 0)
                     : "memory");
}

#define PREFETCH(X, index)                                                                         \
    __asm__ volatile("prefetch.global.L1 [%0];" ::"l"((ulong)(X##_DATA + (index))))
#define END_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(unfinished)                                                                   \
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(unfinished) : "memory")

#define DEFINE_LOAD(name, instruction)                                                             \
    INLINE uint4 name(__local const uint4 *row) {                                                  \
        uint a, b, c, d;                                                                           \
        __asm__ volatile(instruction " {%0, %1, %2, %3}, [%4];"                                    \
                         : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                      \
                         : "r"(LOCAL_ADDRESS(row))                                                 \
                         : "memory");                                                              \
        return (uint4)(a, b, c, d);                                                                \
    }
DEFINE_LOAD(load_matrices, "ldmatrix.sync.aligned.m8n8.x4.shared.b16")
DEFINE_LOAD(load_transposed, "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16")
#else
INLINE void copy_chunk(__local uint4 *target, __global const void *source, bool is_read) {
    *target = is_read ? *(__global const uint4 *)source : (uint4)0;
}

#define PREFETCH(X, index)
#define END_COPIES()
#define AWAIT_COPIES(unfinished)
#endif

#if USES_MMA
#if CORE == TENSOR_FLOATS
#define MMA "m16n8k8.row.col.f32.tf32.tf32.f32"
#elif CORE == HALVES
#define MMA "m16n8k16.row.col.f32.f16.f16.f32"
#elif CORE == SIGNED_BYTES
#define MMA "m16n8k32.row.col.s32.s8.s8.s32"
#else
#define MMA "m16n8k32.row.col.s32.u8.s8.s32"
#endif
#if CORE >= SIGNED_BYTES
#define UPDATED "+r"
#else
#define UPDATED "+f"
#endif

/* Adds 16 rows by 8 columns over two chunks: a pair of sums in each of two rows. */
INLINE void multiply_fragments(uint4 a, uint2 b, SUM_TYPE *upper, SUM_TYPE *lower) {
    __asm__("mma.sync.aligned." MMA
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : UPDATED(upper[0]), UPDATED(upper[1]), UPDATED(lower[0]), UPDATED(lower[1])
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

/* The tensor cores would cut the low bits off, which shrinks every sum. */
INLINE uint round_operand(uint x) {
#if CORE == TENSOR_FLOATS
    __asm__("cvt.rna.tf32.f32 %0, %1;" : "=r"(x) : "f"(as_float(x)));
#endif
    return x;
}

INLINE uint4 load_fragments(__local const uint4 *row) {
    const uint4 x = load_matrices(row);
    return (uint4)(round_operand(x.x), round_operand(x.y), round_operand(x.z), round_operand(x.w));
}
#else
INLINE float add_dot(float4 a, float4 b, float total) {
    return mad(a.w, b.w, mad(a.z, b.z, mad(a.y, b.y, mad(a.x, b.x, total))));
}

INLINE SUM_TYPE multiply_chunks(uint4 a, uint4 b, SUM_TYPE total) {
#if CORE >= SIGNED_BYTES
    const int16 x =
        CORE == SIGNED_BYTES ? convert_int16(as_char16(a)) : convert_int16(as_uchar16(a));
    const int16 products = x * convert_int16(as_char16(b));
    const int4 quarters = products.s0123 + products.s4567 + products.s89ab + products.scdef;
    return total + quarters.x + quarters.y + quarters.z + quarters.w;
#elif CORE == HALVES
    const float8 x = widen_8(as_ushort8(a));
    const float8 y = widen_8(as_ushort8(b));
    return add_dot(x.hi, y.hi, add_dot(x.lo, y.lo, total));
#else
    return add_dot(as_float4(a), as_float4(b), total);
#endif
}
#endif
