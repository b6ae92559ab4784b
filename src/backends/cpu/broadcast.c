/* Reading blocks of a tensor, broadcast to a larger shape. */
#include "backends/cpu/broadcast.h"

#include <limits.h>
#include <string.h>

ulna_broadcast ulna_broadcast_of(const ulna_slot *slot, const ulna_shape *shape) {
    ulna_broadcast broadcast = {.slot = *slot};
    const ulna_shape *own = &slot->tensor.shape;
    size_t stride = 1;
    for (int32_t depth = 1; depth <= shape->rank; depth++) {
        const size_t count = (size_t)shape->dims[shape->rank - depth];
        const bool repeats = depth > own->rank || own->dims[own->rank - depth] == 1;
        if (count == 1) {
            continue;
        }
        if (broadcast.rank > 0 && repeats == (broadcast.axes[broadcast.rank - 1].stride == 0)) {
            broadcast.axes[broadcast.rank - 1].count *= count;
        } else {
            broadcast.axes[broadcast.rank++] = (ulna_span){count, repeats ? 0 : stride};
        }
        stride *= repeats ? 1 : count;
    }
    if (broadcast.rank == 0) {
        broadcast.axes[broadcast.rank++] = (ulna_span){1, 1};
    }
    return broadcast;
}

void ulna_broadcast_allow_reuse(ulna_compiler *compiler, const ulna_broadcast *broadcast) {
    const ulna_slot *slot = &broadcast->slot;
    if (slot->place == ULNA_SLOT_INPUT && ulna_broadcast_is_dense(broadcast) &&
        slot->position < CHAR_BIT * sizeof compiler->workload.reusable_inputs) {
        compiler->workload.reusable_inputs |= UINT32_C(1) << slot->position;
    }
}

void ulna_reader_start(ulna_reader *reader, const ulna_kernels *kernels,
                       const ulna_broadcast *broadcast, const ulna_frame *frame, ulna_type type) {
    reader->kernels = kernels;
    reader->broadcast = broadcast;
    reader->tensor = ulna_slot_tensor(&broadcast->slot, frame);
    reader->type = type;
    reader->size = type == ULNA_FLOAT32 ? sizeof(float) : sizeof(int64_t);
    reader->repeated = 0;
    reader->repeated_from = 0;
}

size_t ulna_broadcast_index(const ulna_broadcast *broadcast, size_t index) {
    size_t source = 0;
    for (int32_t axis = 0; axis < broadcast->rank - 1; axis++) {
        source += index % broadcast->axes[axis].count * broadcast->axes[axis].stride;
        index /= broadcast->axes[axis].count;
    }
    return source + index * broadcast->axes[broadcast->rank - 1].stride;
}

static void decode(const ulna_reader *reader, size_t source, size_t count, void *values) {
    if (reader->type == ULNA_FLOAT32) {
        reader->kernels->coding->decode(&reader->tensor, source, count, values);
    } else {
        reader->kernels->integers->decode(&reader->tensor, source, count, values);
    }
}

/* Copies the first value over the others. */
static void repeat_first(const ulna_reader *reader, unsigned char *values, size_t count) {
    reader->kernels->movement->copy(
        &(ulna_runs){values, values, reader->size, count, (ptrdiff_t)reader->size, 0});
}

static const void *get_run(ulna_reader *reader, size_t source, size_t count) {
    if (reader->tensor.type == reader->type) {
        return (const unsigned char *)reader->tensor.data + source * reader->size;
    }
    reader->repeated = 0;
    decode(reader, source, count, reader->values);
    return reader->values;
}

/* The period is laid out again and again, once, and each block is a window on that. */
static const void *get_repeating(ulna_reader *reader, size_t period, size_t first, size_t count) {
    const size_t phase = first % period;
    const size_t source = ulna_broadcast_index(reader->broadcast, first - phase);
    if (reader->repeated == 0 || reader->repeated_from != source) {
        decode(reader, source, period, reader->values);
        reader->repeated = period;
        reader->repeated_from = source;
    }
    if (period == 1 && reader->repeated < count) {
        repeat_first(reader, reader->values, count);
        reader->repeated = count;
    }
    while (reader->repeated < phase + count) {
        const size_t size = reader->repeated * reader->size;
        const size_t more = ulna_min_size(size, sizeof reader->values - size);
        memcpy(reader->values + size, reader->values, more);
        reader->repeated += more / reader->size;
    }
    return reader->values + phase * reader->size;
}

static const void *get_by_runs(ulna_reader *reader, size_t first, size_t count) {
    const ulna_span inner = reader->broadcast->axes[0];
    reader->repeated = 0;
    for (size_t done = 0, run = inner.count - first % inner.count; done < count;
         done += run, run = inner.count) {
        const size_t length = ulna_min_size(run, count - done);
        unsigned char *values = reader->values + done * reader->size;
        decode(reader, ulna_broadcast_index(reader->broadcast, first + done),
               inner.stride == 0 ? 1 : length, values);
        if (inner.stride == 0) {
            repeat_first(reader, values, length);
        }
    }
    return reader->values;
}

const void *ulna_reader_get(ulna_reader *reader, size_t first, size_t count) {
    const ulna_broadcast *broadcast = reader->broadcast;
    const ulna_span inner = broadcast->axes[0];
    if (ulna_broadcast_is_dense(broadcast)) {
        return get_run(reader, first, count);
    }
    if (first % inner.count + count <= inner.count) {
        return inner.stride == 0 ? get_repeating(reader, 1, first, count)
                                 : get_run(reader, ulna_broadcast_index(broadcast, first), count);
    }
    if (inner.stride == 1 && 2 * inner.count * reader->size <= sizeof reader->values) {
        const size_t repetition = inner.count * broadcast->axes[1].count;
        if (first % repetition + count <= repetition) {
            return get_repeating(reader, inner.count, first, count);
        }
    }
    return get_by_runs(reader, first, count);
}
