/* The instruction sets that the processor offers. */
#include "base/processor.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"

#if defined(__x86_64__)

static const char *const NAMES[ULNA_ISA_COUNT] = {"portable", "avx2", "avx512", "avx512bf16"};

/* The built-in also checks that the operating system saves the registers. */
static ulna_instruction_set detect(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        return ULNA_ISA_PORTABLE;
    }
    const bool has_avx512 =
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    if (!has_avx512) {
        return ULNA_ISA_AVX2;
    }
    return __builtin_cpu_supports("avx512bf16") ? ULNA_ISA_AVX512_BF16 : ULNA_ISA_AVX512;
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

/* The kernel's bits in its two words, some of which older C libraries do not name. */
enum {
    HAS_FLOAT16 = 1 << 9 | 1 << 10,
    HAS_ROUNDING_MULTIPLY = 1 << 12,
    HAS_DOT_PRODUCT = 1 << 20,
    HAS_WIDENING_FLOAT16 = 1 << 23,
    HAS_I8MM = 1 << 13,
    HAS_BFLOAT16 = 1 << 14,
};

static const char *const NAMES[ULNA_ISA_COUNT] = {"portable", "neon", "dotprod", "i8mm"};

static bool has_all(unsigned long word, unsigned long bits) {
    return (getauxval(word) & bits) == bits;
}

/* The kernel reports only what every core has, so a thread may move between them. */
static ulna_instruction_set detect(void) {
    if (!has_all(AT_HWCAP, HAS_FLOAT16 | HAS_ROUNDING_MULTIPLY | HAS_DOT_PRODUCT)) {
        return ULNA_ISA_NEON;
    }
    return has_all(AT_HWCAP2, HAS_I8MM | HAS_BFLOAT16) ? ULNA_ISA_I8MM : ULNA_ISA_DOTPROD;
}

#elif defined(__arm__)

#include <sys/auxv.h>

/* The kernel's bit, which each C library names in its own way. */
enum { HAS_NEON = 1 << 12 };

static const char *const NAMES[ULNA_ISA_COUNT] = {"portable", "neon"};

static ulna_instruction_set detect(void) {
    return getauxval(AT_HWCAP) & HAS_NEON ? ULNA_ISA_NEON : ULNA_ISA_PORTABLE;
}

#else

static const char *const NAMES[ULNA_ISA_COUNT] = {"portable"};

static ulna_instruction_set detect(void) {
    return ULNA_ISA_PORTABLE;
}

#endif

bool ulna_widens_float16_products(void) {
#if defined(__aarch64__)
    return has_all(AT_HWCAP, HAS_WIDENING_FLOAT16);
#else
    return false;
#endif
}

const char *ulna_instruction_set_name(ulna_instruction_set set) {
    return NAMES[set];
}

ulna_status ulna_choose_instruction_set(const char *cap, ulna_instruction_set *set,
                                        ulna_error *error) {
    *set = detect();
    if (cap == nullptr || cap[0] == '\0') {
        return ULNA_OK;
    }
    for (int candidate = 0; candidate < ULNA_ISA_COUNT; candidate++) {
        if (strcmp(cap, NAMES[candidate]) == 0) {
            *set = (ulna_instruction_set)ulna_min(*set, candidate);
            return ULNA_OK;
        }
    }
    return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                     "ULNA_MAX_ISA is '%s', which is no instruction set of this architecture; they "
                     "run from '%s' to '%s'",
                     cap, NAMES[0], NAMES[ULNA_ISA_COUNT - 1]);
}
