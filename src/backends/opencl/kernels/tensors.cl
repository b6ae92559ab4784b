/* Access to tensors, for every kernel.
 *
 * A generated preamble defines the kernel's PARAMETERS and ARGUMENTS, its sizes, and its WIDTH: the
 * elements that it finishes at a time. For an encoding X it defines X_TYPE, which is stored, X_KIND
 * and any X_ZERO, X_SCALE and X_INVERSE. A tensor adds X_ACCESS and X_DATA. Indices count elements,
 * and a vector of n starts at a multiple of n.
 */
#pragma OPENCL FP_CONTRACT OFF

#define KERNEL_PARAMETERS PARAMETERS_AS(restrict)
#define PARAMETERS PARAMETERS_AS()
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define IN_GROUPS __attribute__((reqd_work_group_size(GROUP, 1, 1)))
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define DIVIDE_UP(a, b) (((a) + (b)-1) / (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

/* By a multiplier that the host worked out. `x` is not negative. */
#define DIVIDE(x, D) ((int)((mul_hi((uint)(x), (uint)D##_MAGIC) + (uint)(x)) >> D##_SHIFT))

/* ---- Vectors of 1, 2, 4 or 8 ---- */

#define SUFFIX_1
#define SUFFIX_2 2
#define SUFFIX_4 4
#define SUFFIX_8 8
#define VECTOR(type, n) JOIN(type, JOIN(SUFFIX_, n))
#define CONVERT(type, n, x) JOIN(convert_, VECTOR(type, n))(x)
#define SATURATE(type, n, x) JOIN(JOIN(convert_, VECTOR(type, n)), _sat)(x)
#define AS(type, n, x) JOIN(as_, VECTOR(type, n))(x)

/* The vector whose lane i is f(a, b, i). */
#define BUILD(type, n, f, a, b) ((VECTOR(type, n))(JOIN(LANES_, n)(f, a, b)))
#define LANES_1(f, a, b) f(a, b, 0)
#define LANES_2(f, a, b) LANES_1(f, a, b), f(a, b, 1)
#define LANES_4(f, a, b) LANES_2(f, a, b), f(a, b, 2), f(a, b, 3)
#define LANES_8(f, a, b) LANES_4(f, a, b), f(a, b, 4), f(a, b, 5), f(a, b, 6), f(a, b, 7)
#define ELEMENT(array, first, lane) (array)[(first) + lane]
#define FROM_ARRAY(type, n, array, first) BUILD(type, n, ELEMENT, array, first)

/* A vector whose lanes can be counted through. */
#define SPREAD(type, n)                                                                            \
    union {                                                                                        \
        VECTOR(type, n) all;                                                                       \
        type lanes[n];                                                                             \
    }

typedef VECTOR(float, WIDTH) real;
typedef VECTOR(long, WIDTH) whole;

/* ---- Float16, which is only stored, and so needs no extension ---- */

#if HAS_PTX
INLINE float widen_1(ushort bits) {
    float x;
    __asm__("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

INLINE ushort narrow_1(float x) {
    ushort bits;
    __asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

INLINE ushort2 narrow_2(float2 x) {
    uint bits;
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x.y), "f"(x.x));
    return as_ushort2(bits);
}
#else
INLINE float widen_1(ushort bits) {
    return vload_half(0, (const half *)&bits);
}

INLINE ushort narrow_1(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}

INLINE ushort2 narrow_2(float2 x) {
    return (ushort2)(narrow_1(x.x), narrow_1(x.y));
}
#endif

#define BY_HALVES(name, result, argument, of_half)                                                 \
    INLINE result name(argument x) {                                                               \
        return (result)(of_half(x.lo), of_half(x.hi));                                             \
    }
BY_HALVES(widen_2, float2, ushort2, widen_1)
BY_HALVES(widen_4, float4, ushort4, widen_2)
BY_HALVES(widen_8, float8, ushort8, widen_4)
BY_HALVES(narrow_4, ushort4, float4, narrow_2)
BY_HALVES(narrow_8, ushort8, float8, narrow_4)

/* ---- Stored elements ---- */

#define STORED(X, n) VECTOR(X##_TYPE, n)
#define GET(X, n, index) JOIN(get_, X##_ACCESS)(X, n, index)
#define PUT(X, n, index, stored) (*(__global STORED(X, n) *)(X##_DATA + (index)) = (stored))

#define get_buffer(X, n, index) (*(__global const STORED(X, n) *)(X##_DATA + (index)))
/* A texel holds the bits of four elements. */
#define get_image(X, n, index) JOIN(texels_, n)(X, index)
#define texels_4(X, index)                                                                         \
    AS(X##_TYPE, 4, CONVERT(X##_BITS, 4, read_imageui(X##_base, (index) / 4)))
#define texels_8(X, index) ((STORED(X, 8))(texels_4(X, index), texels_4(X, (index) + 4)))

/* A view X is read through X_index, in the way that X_LAYOUT names. */
#define FETCH(X, index) JOIN(fetch_, X##_LAYOUT)(X, index)
#define fetch_vector(X, index) GET(X, WIDTH, X##_index(ARGUMENTS, index))
#define fetch_repeat(X, index) ((STORED(X, WIDTH))(fetch_lane(X, index, 0)))
#define fetch_scatter(X, index) BUILD(X##_TYPE, WIDTH, fetch_lane, X, index)
#define fetch_lane(X, index, lane) GET(X, 1, X##_index(ARGUMENTS, (index) + lane))
#define OUTPUT_LANE(walk, index, lane) GET(OUTPUT, 1, walk(ARGUMENTS, (index) + lane))

/* ---- Real values, rounded as in graph/elements.h ---- */

#define DECODE(X, n, stored) JOIN(decode_, X##_KIND)(X, n, stored)
#define ENCODE(X, n, x) JOIN(encode_, X##_KIND)(X, n, x)
#define LOAD(X, n, index) DECODE(X, n, GET(X, n, index))
#define STORE(X, n, index, x) PUT(X, n, index, ENCODE(X, n, x))

#define decode_single(X, n, stored) (stored)
#define encode_single(X, n, x) (x)
#define decode_halved(X, n, stored) JOIN(widen_, n)(stored)
#define encode_halved(X, n, x) JOIN(narrow_, n)(x)
#define decode_integer(X, n, stored) CONVERT(float, n, stored)
#define encode_integer(X, n, x) SATURATE(X##_TYPE, n, isnan(x) ? (VECTOR(float, n))0 : (x))
#define decode_boolean(X, n, stored) fmin(CONVERT(float, n, stored), 1.0f)
#define encode_boolean(X, n, x) CONVERT(uchar, n, ((x) != 0) & 1)
#define decode_quantized(X, n, stored)                                                             \
    (CONVERT(float, n, CONVERT(int, n, stored) - X##_ZERO) * X##_SCALE)
#define encode_quantized(X, n, x) ROUND_STEPS(X, n, (x)*X##_INVERSE)

/* fmax passes over a NaN, which so becomes the lowest value. */
#define ROUND_STEPS(X, n, steps)                                                                   \
    CONVERT(X##_TYPE, n,                                                                           \
            fmin(fmax(rint(steps) + (float)X##_ZERO, (float)X##_LOWEST), (float)X##_HIGHEST))

/* ---- Plain integers, which wrap ---- */

#define TO_WHOLE(X, n, stored) JOIN(to_whole_, X##_KIND)(n, stored)
#define FROM_WHOLE(X, n, x) JOIN(from_whole_, X##_KIND)(X, n, x)
#define to_whole_integer(n, stored) CONVERT(long, n, stored)
#define to_whole_boolean(n, stored) CONVERT(long, n, ((stored) != (uchar)0) & (char)1)
#define from_whole_integer(X, n, x) CONVERT(X##_TYPE, n, x)
#define from_whole_boolean(X, n, x) CONVERT(uchar, n, ((x) != 0) & 1)

/* Passes a result through the chain that the host wrote, and stores it. */
#define FINISH(result, index) PUT(OUTPUT, WIDTH, index, finish(ARGUMENTS, result, index))

/* Fails the run once it has ended. Of several faults, the earliest layer's is reported. */
#define RAISE_FAULT() atomic_cmpxchg((volatile __global int *)SHARED_DATA, 0, FAULT_CODE)
