/* What Arm NN's options come to in Ulna. */
#ifndef ULNA_DELEGATE_ARMNN_OPTIONS_H
#define ULNA_DELEGATE_ARMNN_OPTIONS_H

#include <ulna/ulna.h>

/* Added to the path of a tuning or cache file, it names the folder that Ulna uses in its place. */
#define ARMNN_CACHE_SUFFIX ".cache"
#define ARMNN_ONE_CACHE "tuning results are kept with the cached network"

/* Fast math allows Winograd, which Ulna uses anyway, and bfloat16. */
static inline ulna_precision armnn_precision(bool allows_fp16, bool allows_fast_math) {
    if (allows_fp16) {
        return ULNA_PRECISION_FP16;
    }
    return allows_fast_math ? ULNA_PRECISION_BF16 : ULNA_PRECISION_FP32;
}

#endif
