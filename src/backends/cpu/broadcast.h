/* Reading blocks of a tensor, broadcast to a larger shape, as floats or as 64-bit integers. */
#ifndef ULNA_BACKENDS_CPU_BROADCAST_H
#define ULNA_BACKENDS_CPU_BROADCAST_H

#include "backends/cpu/compiler.h"

/* Elements in a block: few enough that a chain's blocks all stay in the first-level cache. */
enum { ULNA_BLOCK = 512, ULNA_INTEGER_BLOCK = ULNA_BLOCK / 2 };

static inline bool ulna_is_exact_in_float(const ulna_tensor *tensor) {
    return tensor->type == ULNA_FLOAT32 || ulna_traits(tensor->type)->bits <= 16;
}

/* The broadcast shape with neighbouring axes merged where they behave alike, innermost first. */
typedef struct ulna_broadcast {
    ulna_slot slot;
    int32_t rank;
    ulna_span axes[ULNA_MAX_RANK];
} ulna_broadcast;

ulna_broadcast ulna_broadcast_of(const ulna_slot *slot, const ulna_shape *shape);

static inline bool ulna_broadcast_is_dense(const ulna_broadcast *broadcast) {
    return broadcast->rank == 1 && broadcast->axes[0].stride == 1;
}

/* The tensor's element that stands at a place of the broadcast shape. */
size_t ulna_broadcast_index(const ulna_broadcast *broadcast, size_t index);

/* Lets the workload's output take the tensor's memory, if each element is read only for itself. */
void ulna_broadcast_allow_reuse(ulna_compiler *compiler, const ulna_broadcast *broadcast);

/* One thread's use of a broadcast tensor. */
typedef struct ulna_reader {
    alignas(ULNA_ALIGNMENT) unsigned char values[sizeof(float) * 2 * ULNA_BLOCK];
    const ulna_kernels *kernels;
    const ulna_broadcast *broadcast;
    ulna_tensor tensor;
    ulna_type type; /* of the values: float32 or int64 */
    size_t size;
    /* How many repeating values it holds, if any, and where their period starts in the tensor. */
    size_t repeated;
    size_t repeated_from;
} ulna_reader;

void ulna_reader_start(ulna_reader *reader, const ulna_kernels *kernels,
                       const ulna_broadcast *broadcast, const ulna_frame *frame, ulna_type type);

/* Up to a block of values, or any number from a dense tensor of the reader's own type, valid until
 * the next call. */
const void *ulna_reader_get(ulna_reader *reader, size_t first, size_t count);

#endif
