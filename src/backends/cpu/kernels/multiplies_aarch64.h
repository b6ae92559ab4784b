/* The multiplies of AArch64's product kernels. Sums of every type travel as vint.
 *
 * Each is one instruction that keeps its place and its sum's register. As intrinsics, GCC makes
 * a lane that is used twice into a register of its own, and then has too few.
 */
#ifndef ULNA_KERNELS_MULTIPLIES_AARCH64_H
#define ULNA_KERNELS_MULTIPLIES_AARCH64_H

enum { PENDING_PRODUCTS = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses): instructions and constraints must be bare literals */
#define MULTIPLY(instruction, sum, x, kind, y)                                                     \
    __asm__ volatile(instruction : "+w"(sum) : "w"(x), kind(y))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The lane is constant once inlined, but must be a literal to compile without optimisation. */
#define LANE_CASE(lane, instruction, ...)                                                          \
    case lane:                                                                                     \
        MULTIPLY(instruction "[" #lane "]", __VA_ARGS__);                                          \
        break;
#define FOUR_LANES(...)                                                                            \
    LANE_CASE(0, __VA_ARGS__)                                                                      \
    LANE_CASE(1, __VA_ARGS__) LANE_CASE(2, __VA_ARGS__) LANE_CASE(3, __VA_ARGS__)
#define EIGHT_LANES(...)                                                                           \
    FOUR_LANES(__VA_ARGS__)                                                                        \
    LANE_CASE(4, __VA_ARGS__)                                                                      \
    LANE_CASE(5, __VA_ARGS__) LANE_CASE(6, __VA_ARGS__) LANE_CASE(7, __VA_ARGS__)
#define AT_LANE(lane, CASES, ...)                                                                  \
    switch (lane) { CASES(__VA_ARGS__) default : __builtin_unreachable(); }

/* NOLINTBEGIN(bugprone-branch-clone): it takes any two instructions for the same */

/* Only the first 16 registers, which are the kind "x", can give a multiply a lane of 16 bits. This
 * keeps the sums out of enough of those for a tile's inputs and two weights. */
INLINE void make_room_for_lanes(ulna_type type, size_t rows) {
    if (type == ULNA_FLOAT16) {
        __asm__ volatile("" : : : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7");
    }
    if (type == ULNA_FLOAT16 && rows > 6) {
        __asm__ volatile("" : : : "v8", "v9");
    }
}

/* One step or four, from any address. */
INLINE vint load_lanes(const void *source, size_t steps) {
    typedef float any_word __attribute__((aligned(1), may_alias));
    vint lanes;
    if (steps == 1) {
        __asm__ volatile("ldr %s0, %1" : "=x"(lanes) : "m"(*(const any_word *)source));
    } else {
        lanes = vint_load(source);
        KEEP_ORDER(lanes);
    }
    return lanes;
}

/* Adds the products of the weights with one lane of the inputs. */
INLINE vint multiply_lane(ulna_type type, vint sum, vint weights, vint inputs, size_t lane) {
    if (type == ULNA_FLOAT32) {
        AT_LANE(lane, FOUR_LANES, "fmla %0.4s, %1.4s, %2.s", sum, weights, "w", inputs)
    }
#if defined(__ARM_FEATURE_DOTPROD)
    if (type == ULNA_INT8) {
        AT_LANE(lane, FOUR_LANES, "sdot %0.4s, %1.16b, %2.4b", sum, weights, "w", inputs)
    }
#endif
#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
    if (type == ULNA_BFLOAT16) {
        AT_LANE(lane, FOUR_LANES, "bfdot %0.4s, %1.8h, %2.2h", sum, weights, "w", inputs)
    }
#elif defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
    if (type == ULNA_FLOAT16) {
        AT_LANE(lane, EIGHT_LANES, "fmla %0.8h, %1.8h, %2.h", sum, weights, "x", inputs)
    }
#endif
    return sum;
}

INLINE vint multiply_pairs(ulna_type type, vint sum, vint inputs, vint weights) {
#if defined(__ARM_FEATURE_MATMUL_INT8)
    if (type == ULNA_INT8) {
        MULTIPLY("smmla %0.4s, %1.16b, %2.16b", sum, inputs, "w", weights);
    } else {
        MULTIPLY("bfmmla %0.4s, %1.8h, %2.8h", sum, inputs, "w", weights);
    }
    return sum;
#else
    (void)type, (void)sum, (void)inputs, (void)weights;
    __builtin_unreachable();
#endif
}

/* Transposes the halves of two vectors, taken as a matrix of two by two. Clang would make the first
 * shuffle a copy and an insertion. */
INLINE void swap_halves(vint *a, vint *b) {
    vint lows;
    __asm__ volatile("zip1 %0.2d, %1.2d, %2.2d" : "=w"(lows) : "w"(*a), "w"(*b));
    __asm__ volatile("zip2 %0.2d, %1.2d, %2.2d" : "=w"(*b) : "w"(*a), "w"(*b));
    *a = lows;
}

/* The same from memory to memory, by way of integer registers. */
INLINE void relay_pair(const void *first, const void *second, vint pair[2]) {
    typedef uint64_t any_halves[2] __attribute__((aligned(1), may_alias));
    uint64_t halves[4];
    __asm__ volatile(
        "ldp %[a], %[b], %[first]\n"
        "ldp %[c], %[d], %[second]\n"
        "stp %[a], %[c], [%[pair]]\n"
        "stp %[b], %[d], [%[pair], #16]"
        : [a] "=&r"(halves[0]), [b] "=&r"(halves[1]), [c] "=&r"(halves[2]), [d] "=&r"(halves[3]),
          "=m"(pair[0]), "=m"(pair[1])
        : [first] "Q"(*(const any_halves *)first), [second] "Q"(*(const any_halves *)second),
          [pair] "r"(pair));
}

/* Repeats them across a register, and moves the pointer past them. */
INLINE vint take_two_bytes(const uint8_t **source) {
    vint bytes;
    __asm__ volatile("ld1r {%0.8h}, [%1], #2" : "=w"(bytes), "+r"(*source) : : "memory");
    return bytes;
}

/* The products of the bytes in one half of each. */
INLINE int16x8_t multiply_bytes(vint x, vint y, size_t half) {
    int16x8_t products;
    if (half == 0) {
        __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(x), "w"(y));
    } else {
        __asm__ volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(products) : "w"(x), "w"(y));
    }
    return products;
}

/* NOLINTEND(bugprone-branch-clone) */

INLINE vint add_products(vint sum, int16x8_t products) {
    __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products));
    return sum;
}

INLINE vint add_float16(vint sum, vint term) {
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
    __asm__ volatile("fadd %0.8h, %0.8h, %1.8h" : "+w"(sum) : "w"(term));
#endif
    (void)term;
    return sum;
}

INLINE vfloat widen_float16(vint halves, size_t half) {
    const float16x8_t values = vreinterpretq_f16_s32(halves);
    return half == 0 ? vcvt_f32_f16(vget_low_f16(values)) : vcvt_high_f32_f16(values);
}

#endif
