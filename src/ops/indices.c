/* Checking indices, and turning them to offsets. */
#include "ops/indices.h"

#include "graph/elements.h"
#include "ops/checks.h"

ulna_status ulna_read_index(const ulna_tensor *indices, size_t position, int64_t size,
                            size_t *place, ulna_error *error) {
    const int64_t index = ulna_get_integer(indices, position);
    const int64_t lowest = indices->type == ULNA_UINT64 ? 0 : -size;
    if (index < lowest || index >= size) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "index %" PRId64 " is outside an axis of size %" PRId64, index, size);
    }
    *place = (size_t)(index < 0 ? index + size : index);
    return ULNA_OK;
}

ulna_status ulna_check_batch_axes(const ulna_shape *x, const ulna_shape *indices,
                                  int32_t batch_axes, ulna_error *error) {
    bool agree = batch_axes >= 0 && batch_axes <= x->rank && batch_axes <= indices->rank;
    for (int32_t axis = 0; agree && axis < batch_axes; axis++) {
        agree = ulna_dimensions_agree(x->dims[axis], indices->dims[axis]);
    }
    return agree
               ? ULNA_OK
               : ulna_refuse(error, "the input and the indices do not share %" PRId32 " batch axes",
                             batch_axes);
}

/* The shape of the indices without the axis that holds the tuples. */
static ulna_shape tuples_shape(const ulna_slices *slices) {
    ulna_shape shape = slices->indices->shape;
    shape.rank--;
    return shape;
}

static int64_t tuple_length(const ulna_slices *slices) {
    return slices->indices->shape.dims[slices->indices->shape.rank - 1];
}

ulna_status ulna_infer_slices(const ulna_slices *slices, ulna_shape *shape, ulna_error *error) {
    ULNA_TRY(ulna_check_plain_integer(slices->indices, "the indices", error));
    ULNA_TRY(ulna_check_rank(slices->indices, 1, ULNA_MAX_RANK, "the indices", error));
    *shape = tuples_shape(slices);
    ULNA_TRY(ulna_check_batch_axes(slices->x, shape, slices->batch_axes, error));
    const int64_t length = tuple_length(slices);
    if (length == ULNA_UNKNOWN) {
        shape->rank = ULNA_UNKNOWN;
        return ULNA_OK;
    }
    if (length > slices->x->rank - slices->batch_axes) {
        return ulna_refuse(error, "tuples of %" PRId64 " indices name more axes than there are",
                           length);
    }
    return ulna_append_dimensions(shape, slices->x, slices->batch_axes + (int32_t)length,
                                  slices->x->rank, error);
}

size_t ulna_slice_count(const ulna_slices *slices) {
    const ulna_shape shape = tuples_shape(slices);
    return ulna_shape_count(&shape);
}

size_t ulna_slice_length(const ulna_slices *slices) {
    return ulna_shape_span(slices->x, slices->batch_axes + (int32_t)tuple_length(slices),
                           slices->x->rank);
}

ulna_status ulna_slice_offset(const ulna_slices *slices, size_t slice, size_t *offset,
                              ulna_error *error) {
    const ulna_shape *shape = &slices->indices->shape;
    const size_t length = (size_t)tuple_length(slices);
    const int64_t *sizes = &slices->x->dims[slices->batch_axes];
    size_t found = slice / ulna_shape_span(shape, slices->batch_axes, shape->rank - 1);
    for (size_t index = 0; index < length; index++) {
        size_t place = 0;
        ULNA_TRY(
            ulna_read_index(slices->indices, slice * length + index, sizes[index], &place, error));
        found = found * (size_t)sizes[index] + place;
    }
    *offset = found * ulna_slice_length(slices);
    return ULNA_OK;
}

ulna_status ulna_check_element_indices(const ulna_tensor *x, const ulna_tensor *indices,
                                       int32_t axis, ulna_error *error) {
    const int32_t rank = x->shape.rank;
    ULNA_TRY(ulna_check_axis(axis, rank, error));
    ULNA_TRY(ulna_check_plain_integer(indices, "the indices", error));
    ULNA_TRY(ulna_check_rank(indices, rank, rank, "the indices", error));
    for (int32_t other = 0; other < rank; other++) {
        if (other != ulna_axis(axis, rank) && x->shape.dims[other] != ULNA_UNKNOWN &&
            indices->shape.dims[other] > x->shape.dims[other]) {
            return ulna_refuse(error, "the indices reach past the input along axis %" PRId32,
                               other);
        }
    }
    return ULNA_OK;
}

ulna_element_walk ulna_element_walk_start(const ulna_tensor *x, const ulna_tensor *indices,
                                          int32_t axis) {
    const int32_t indexed = ulna_axis(axis, x->shape.rank);
    ulna_element_walk elements = {.indices = indices,
                                  .walk = ulna_walk_start(&indices->shape, &x->shape),
                                  .size = x->shape.dims[indexed]};
    elements.stride = (size_t)elements.walk.strides[indexed];
    elements.walk.strides[indexed] = 0;
    return elements;
}

ulna_status ulna_element_walk_next(ulna_element_walk *elements, size_t *offset, ulna_error *error) {
    size_t place = 0;
    ULNA_TRY(
        ulna_read_index(elements->indices, elements->position++, elements->size, &place, error));
    *offset = elements->walk.offset + place * elements->stride;
    ulna_walk_next(&elements->walk);
    return ULNA_OK;
}
