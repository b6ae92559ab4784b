/* The instruction sets that the processor offers. */
#ifndef ULNA_BASE_PROCESSOR_H
#define ULNA_BASE_PROCESSOR_H

#include <ulna/ulna.h>

/* Each includes those before it. */
typedef enum ulna_instruction_set {
    ULNA_ISA_PORTABLE,
#if defined(__x86_64__)
    ULNA_ISA_AVX2,   /* with FMA and F16C */
    ULNA_ISA_AVX512, /* F, BW, DQ, VL and VNNI */
    ULNA_ISA_AVX512_BF16,
#elif defined(__aarch64__)
    ULNA_ISA_NEON,
    ULNA_ISA_DOTPROD, /* with float16 arithmetic */
    ULNA_ISA_I8MM,    /* with bfloat16 */
#elif defined(__arm__)
    ULNA_ISA_NEON,
#endif
    ULNA_ISA_COUNT
} ulna_instruction_set;

const char *ulna_instruction_set_name(ulna_instruction_set set);

/* Whether the processor can add products of float16 to float32 sums, as Arm's FMLAL does. */
bool ulna_widens_float16_products(void);

/* The best that the processor has, but none above `cap`, a name that may be null or empty. */
ulna_status ulna_choose_instruction_set(const char *cap, ulna_instruction_set *set,
                                        ulna_error *error);

#endif
