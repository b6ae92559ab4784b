/* Data movement as strided copies, so that a back end implements all of it once. */
#ifndef ULNA_OPS_COPIES_H
#define ULNA_OPS_COPIES_H

#include "ops/primitive.h"

enum {
    ULNA_MAX_COPY_RANK = 2 * ULNA_MAX_RANK,
    ULNA_COPY_FROM_ZERO = -1,   /* the source is one element, the output's real zero */
    ULNA_COPY_FROM_OUTPUT = -2, /* the source is a part that an earlier copy wrote */
};

/* Offsets and strides count elements. A source stride may be zero or negative. */
typedef struct ulna_copy_axis {
    int64_t size;
    int64_t source_stride;
    int64_t target_stride;
} ulna_copy_axis;

typedef struct ulna_copy {
    int64_t source; /* an input's index, or a ULNA_COPY_FROM constant */
    int64_t source_offset;
    int64_t target_offset;
    int32_t rank;
    ulna_copy_axis axes[ULNA_MAX_COPY_RANK]; /* outermost first */
} ulna_copy;

/* Receives a node's copies in order. Between them they write each element of the output once. */
typedef struct ulna_copy_sink {
    void (*accept)(struct ulna_copy_sink *sink, const ulna_copy *copy);
} ulna_copy_sink;

/* A copy of a block of that shape from the start of input 0 to the start of the output, which have
 * the other two shapes. The source broadcasts. */
ulna_copy ulna_block_copy(const ulna_shape *block, const ulna_shape *source,
                          const ulna_shape *target);

/* Exchanges the strides of the source and the target. */
void ulna_reverse_copy(ulna_copy *copy);

/* Hands a copy to the sink in its simplest form: none if it is empty; otherwise of rank at least 1,
 * with axes in falling order of target stride, and none that could be dropped or merged. */
void ulna_emit_copy(ulna_copy_sink *sink, const ulna_copy *copy);

/* The reference kernel of every primitive that lists copies. */
ulna_status ulna_evaluate_copies(const ulna_evaluation *evaluation);

#endif
