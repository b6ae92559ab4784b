/* Checking the indices that gathers and scatters read at run time, and turning them to offsets. */
#ifndef ULNA_OPS_INDICES_H
#define ULNA_OPS_INDICES_H

#include "ops/primitive.h"
#include "ops/walk.h"

/* The place along an axis of `size` that an element of `indices` names. */
ulna_status ulna_read_index(const ulna_tensor *indices, size_t position, int64_t size,
                            size_t *place, ulna_error *error);

/* For GATHER_ND and SCATTER_ND. The last axis of the indices holds places along x's axes after the
 * first `batch_axes`, so each such tuple names a slice of x. */
typedef struct ulna_slices {
    const ulna_shape *x;
    const ulna_tensor *indices;
    int32_t batch_axes;
} ulna_slices;

/* The shape of all the slices together, whose rank is unknown while the tuples' length is. */
ulna_status ulna_infer_slices(const ulna_slices *slices, ulna_shape *shape, ulna_error *error);
size_t ulna_slice_count(const ulna_slices *slices);
size_t ulna_slice_length(const ulna_slices *slices);
ulna_status ulna_slice_offset(const ulna_slices *slices, size_t slice, size_t *offset,
                              ulna_error *error);

/* For GATHER_ELEMENTS and SCATTER_ELEMENTS. Each index names the element of x at its own place, but
 * for one axis. */
typedef struct ulna_element_walk {
    const ulna_tensor *indices;
    ulna_walk walk;
    size_t position;
    int64_t size; /* of x, along the axis */
    size_t stride;
} ulna_element_walk;

ulna_status ulna_check_element_indices(const ulna_tensor *x, const ulna_tensor *indices,
                                       int32_t axis, ulna_error *error);
ulna_element_walk ulna_element_walk_start(const ulna_tensor *x, const ulna_tensor *indices,
                                          int32_t axis);

/* The offset in x that the next index names. */
ulna_status ulna_element_walk_next(ulna_element_walk *elements, size_t *offset, ulna_error *error);

/* That x and the indices agree on their first `batch_axes` dimensions, which both have. */
ulna_status ulna_check_batch_axes(const ulna_shape *x, const ulna_shape *indices,
                                  int32_t batch_axes, ulna_error *error);

#endif
