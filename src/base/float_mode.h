/* The floating-point mode that kernels run in: rounding to nearest, with no traps, and with
 * subnormals flushed, since some processors take a hundred cycles over each. */
#ifndef ULNA_BASE_FLOAT_MODE_H
#define ULNA_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

static const uint64_t ULNA_KERNEL_FLOAT_MODE = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | 0x40 /* DAZ */;

/* Returns the mode that it replaced. */
static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    const uint64_t old = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return old;
}

#elif defined(__aarch64__)

static const uint64_t ULNA_KERNEL_FLOAT_MODE = 1 << 24 /* FZ */;

static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    uint64_t old = 0;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(mode) : "memory");
    return old;
}

#elif defined(__arm__) && defined(__ARM_FP)

/* Neon always works in this mode. The register brings scalar code into line with it. */
static const uint64_t ULNA_KERNEL_FLOAT_MODE = 1 << 24 /* FZ */;

static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    uint32_t old = 0;
    __asm__ volatile("vmrs %0, fpscr\n\tvmsr fpscr, %1"
                     : "=&r"(old)
                     : "r"((uint32_t)mode)
                     : "memory");
    return old;
}

#else

#include <fenv.h>

static const uint64_t ULNA_KERNEL_FLOAT_MODE = FE_TONEAREST;

static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    const int old = fegetround();
    fesetround((int)mode);
    return (uint64_t)old;
}

#endif

#endif
