/* Stepping through the elements of tensors, and through scratch memory. */
#ifndef ULNA_OPS_WALK_H
#define ULNA_OPS_WALK_H

#include "base/arithmetic.h"
#include "base/memory.h"
#include "graph/tensor.h"

/* Visits the places of a shape in row-major order. After the last it is back at the first. */
typedef struct ulna_walk {
    ulna_shape shape;
    int64_t strides[ULNA_MAX_RANK];
    int64_t place[ULNA_MAX_RANK];
    size_t offset; /* of that place in the tensor that is walked */
} ulna_walk;

/* Over `places`, in a tensor of shape `tensor`. The two are matched from their last axes, and the
 * tensor broadcasts. */
ulna_walk ulna_walk_start(const ulna_shape *places, const ulna_shape *tensor);
void ulna_walk_next(ulna_walk *walk);

/* A tensor seen as `count` lines of `length` elements, which lie `stride` apart. */
typedef struct ulna_lines {
    size_t count;
    size_t length;
    size_t stride;
} ulna_lines;

/* Lines that run through the axes from `first` to `last`, inclusive. */
ulna_lines ulna_lines_through(const ulna_shape *shape, int32_t first, int32_t last);

static inline size_t ulna_line_element(const ulna_lines *lines, size_t line, size_t place) {
    return (line / lines->stride * lines->length + place) * lines->stride + line % lines->stride;
}

/* Cuts arrays from scratch memory. With no memory it only measures, so one function can both size
 * and lay out a kernel's scratch. A size that overflows becomes one that cannot be allocated. */
typedef struct ulna_carver {
    unsigned char *memory;
    size_t size;
} ulna_carver;

void *ulna_carve(ulna_carver *carver, size_t count, size_t size);

#endif
