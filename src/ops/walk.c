/* Stepping through the elements of tensors, and through scratch memory. */
#include "ops/walk.h"

ulna_walk ulna_walk_start(const ulna_shape *places, const ulna_shape *tensor) {
    ulna_walk walk = {.shape = *places};
    int64_t stride = 1;
    for (int32_t back = 1; back <= tensor->rank; back++) {
        const int64_t size = tensor->dims[tensor->rank - back];
        walk.strides[places->rank - back] = size == 1 ? 0 : stride;
        stride *= size;
    }
    return walk;
}

void ulna_walk_next(ulna_walk *walk) {
    for (int32_t axis = walk->shape.rank - 1; axis >= 0; axis--) {
        walk->offset += (size_t)walk->strides[axis];
        if (++walk->place[axis] < walk->shape.dims[axis]) {
            return;
        }
        walk->offset -= (size_t)(walk->place[axis] * walk->strides[axis]);
        walk->place[axis] = 0;
    }
}

ulna_lines ulna_lines_through(const ulna_shape *shape, int32_t first, int32_t last) {
    const size_t stride = ulna_shape_span(shape, last + 1, shape->rank);
    return (ulna_lines){.count = ulna_shape_span(shape, 0, first) * stride,
                        .length = ulna_shape_span(shape, first, last + 1),
                        .stride = stride};
}

void *ulna_carve(ulna_carver *carver, size_t count, size_t size) {
    const size_t too_much = SIZE_MAX / 4 + 1;
    const size_t start = carver->size;
    size_t bytes = 0;
    if (!ulna_checked_multiply(count, size, &bytes) || bytes > too_much) {
        bytes = too_much;
    }
    carver->size = ulna_min_size(start + ulna_round_up(bytes, ULNA_ALIGNMENT), too_much);
    return carver->memory == nullptr ? nullptr : carver->memory + start;
}
