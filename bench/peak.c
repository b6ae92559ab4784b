/* Prints the instruction set that it was compiled for, and the fp32 and int8 multiply-adds a second
 * that one core does in registers alone. Integer sums are exact, so nothing may saturate. */
#include <stdio.h>
#include <time.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#else
#error "the peak is measured only on x86-64 and Arm with Neon"
#endif

/* Enough independent sums to cover the latency on every pipe, within the register file. */
#if defined(__aarch64__) || defined(__AVX512VNNI__)
enum { SUMS = 24 };
#else
enum { SUMS = 12 };
#endif

#if defined(__ARM_NEON)
#define VECTOR_REGISTER "+w"
#else
#define VECTOR_REGISTER "+v"
#endif

/* Makes the compiler forget what a register holds, so that it can neither hoist nor drop work. */
#define FORGET(vector) __asm__ volatile("" : VECTOR_REGISTER(vector))

#if defined(__AVX512VNNI__)
static const char NAME[] = "avx512-vnni";
enum { VECTOR_BYTES = 64, INTEGER_PRODUCTS = 64 };
#elif defined(__AVXVNNI__)
static const char NAME[] = "avx2-vnni";
enum { VECTOR_BYTES = 32, INTEGER_PRODUCTS = 32 };
#elif defined(__AVX2__)
static const char NAME[] = "avx2";
enum { VECTOR_BYTES = 32, INTEGER_PRODUCTS = 16 };
#elif defined(__x86_64__)
static const char NAME[] = "sse2";
enum { VECTOR_BYTES = 16, INTEGER_PRODUCTS = 8 };
#elif defined(__ARM_FEATURE_MATMUL_INT8)
static const char NAME[] = "neon-i8mm";
enum { VECTOR_BYTES = 16, INTEGER_PRODUCTS = 32 };
#elif defined(__ARM_FEATURE_DOTPROD)
static const char NAME[] = "neon-dot";
enum { VECTOR_BYTES = 16, INTEGER_PRODUCTS = 16 };
#else
static const char NAME[] = "neon";
enum { VECTOR_BYTES = 16, INTEGER_PRODUCTS = 8 };
#endif

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef int integers __attribute__((vector_size(VECTOR_BYTES)));

static inline integers add_products(integers sum, integers x) {
#if defined(__AVX512VNNI__)
    return (integers)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)x, (__m512i)x);
#elif defined(__AVXVNNI__)
    return (integers)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)x, (__m256i)x);
#elif defined(__AVX2__)
    return sum + (integers)_mm256_madd_epi16((__m256i)x, (__m256i)x);
#elif defined(__x86_64__)
    return sum + (integers)_mm_madd_epi16((__m128i)x, (__m128i)x);
#elif defined(__ARM_FEATURE_MATMUL_INT8)
    return vmmlaq_s32(sum, (int8x16_t)x, (int8x16_t)x);
#elif defined(__ARM_FEATURE_DOTPROD)
    return vdotq_s32(sum, (int8x16_t)x, (int8x16_t)x);
#else
    return vpadalq_s16(sum, vmull_s8(vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)x)));
#endif
}

/* The compiler fuses the multiply and the add wherever the processor can. On Armv7 it has to be
 * told to use Neon. */
static inline floats add_squares(floats sum, floats x) {
#if defined(__arm__)
    return vmlaq_f32(sum, x, x);
#else
    return sum + x * x;
#endif
}

enum { STEPS = 1 << 20, TRIALS = 20 };

static void multiply_floats(void) {
    floats sums[SUMS] = {};
    floats x = {1};
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int index = 0; index < SUMS; index++) {
            FORGET(x);
            floats sum = add_squares(sums[index], x);
            FORGET(sum);
            sums[index] = sum;
        }
    }
}

static void multiply_integers(void) {
    integers sums[SUMS] = {};
    integers x = {1};
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int index = 0; index < SUMS; index++) {
            FORGET(x);
            integers sum = add_products(sums[index], x);
            FORGET(sum);
            sums[index] = sum;
        }
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double best_rate(void (*loop)(void), double products) {
    double best = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const double start = now();
        loop();
        const double rate = products * SUMS * STEPS / (now() - start);
        best = rate > best ? rate : best;
    }
    return best;
}

int main(void) {
    const double fp32 = best_rate(multiply_floats, (double)VECTOR_BYTES / sizeof(float));
    const double int8 = best_rate(multiply_integers, INTEGER_PRODUCTS);
    return printf("%s %g %g\n", NAME, fp32, int8) < 0;
}
