/* The checks and the shape arithmetic from which primitives' `infer` functions are written.
 *
 * Each lets an unknown dimension pass. `what` names the thing in the message, as in "the bias".
 */
#ifndef ULNA_OPS_CHECKS_H
#define ULNA_OPS_CHECKS_H

#include <inttypes.h>

#include "base/arithmetic.h"
#include "ops/primitive.h"

#define ulna_refuse(error, ...) ulna_fail(error, ULNA_INVALID_MODEL, __VA_ARGS__)

/* That an attribute is a member of its enumeration, which runs from 0 to `last`. */
ulna_status ulna_check_choice(unsigned value, unsigned last, const char *what, ulna_error *error);

ulna_status ulna_check_axis(int64_t axis, int32_t rank, ulna_error *error);

/* A checked axis, counted from the first. */
static inline int32_t ulna_axis(int64_t axis, int32_t rank) {
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

/* These let an absent tensor, which is null, pass. */
ulna_status ulna_check_rank(const ulna_tensor *tensor, int32_t lowest, int32_t highest,
                            const char *what, ulna_error *error);
ulna_status ulna_check_shape(const ulna_tensor *tensor, ulna_shape expected, const char *what,
                             ulna_error *error);
ulna_status ulna_check_single(const ulna_tensor *tensor, const char *what, ulna_error *error);
ulna_status ulna_check_plain_integer(const ulna_tensor *tensor, const char *what,
                                     ulna_error *error);
ulna_status ulna_check_type(const ulna_tensor *tensor, ulna_type type, const char *what,
                            ulna_error *error);
ulna_status ulna_check_same_encoding(const ulna_tensor *tensor, const ulna_tensor *like,
                                     const char *what, ulna_error *error);

/* That the output is encoded as input 0 is. Where that has a scale for each slice of an axis,
 * `axis` is where that axis now lies, or ULNA_UNKNOWN if it does not survive. */
ulna_status ulna_keep_encoding(const ulna_node *node, int32_t axis, ulna_error *error);

/* For `default_encodings`: makes the outputs from `first` up to `end` plain numbers of that type.
 */
void ulna_default_to(const ulna_node *node, size_t first, size_t end, ulna_type type);

/* ---- Dimensions ---- */

static inline bool ulna_dimensions_agree(int64_t a, int64_t b) {
    return a == b || a == ULNA_UNKNOWN || b == ULNA_UNKNOWN;
}

/* Unknown if either is. A result past the limit stays just past it, for validation to report. */
int64_t ulna_dimension_sum(int64_t a, int64_t b);
int64_t ulna_dimension_product(int64_t a, int64_t b);

/* Fails unless the positive `divisor` divides it. */
ulna_status ulna_divide_dimension(int64_t *dimension, int64_t divisor, const char *what,
                                  ulna_error *error);

/* A shape of that rank, which may itself be unknown, with no dimension known. */
ulna_shape ulna_unknown_shape(int32_t rank);

/* Appends the dimensions of `source` from `first` up to `end`. */
ulna_status ulna_append_dimensions(ulna_shape *shape, const ulna_shape *source, int32_t first,
                                   int32_t end, ulna_error *error);

/* Widens `shape` so that `other` broadcasts to it too. */
ulna_status ulna_broadcast_shapes(ulna_shape *shape, const ulna_shape *other, ulna_error *error);

/* The shape with the axes in the mask dropped, or kept with size 1. */
ulna_shape ulna_reduce_shape(const ulna_shape *shape, uint32_t mask, bool keep_axes);

/* ---- Shape inputs ---- */

enum { ULNA_MAX_LIST = 2 * ULNA_MAX_RANK };

/* What is known of a short list of integers. An absent input is known to be empty. */
typedef struct ulna_list {
    int32_t count; /* or ULNA_UNKNOWN */
    bool is_known; /* the values too */
    int64_t values[ULNA_MAX_LIST];
} ulna_list;

/* Reads an input of at most `most` integers, which is no more than ULNA_MAX_LIST. */
ulna_status ulna_read_list(const ulna_node *node, size_t input, int32_t most, ulna_list *list,
                           ulna_error *error);

/* The same for an input that has passed that check. */
ulna_list ulna_list_of(const ulna_node *node, size_t input);

ulna_status ulna_check_list_length(const ulna_list *list, int32_t count, const char *what,
                                   ulna_error *error);

/* A list of dimensions as a shape, which is unknown where the list is. */
ulna_status ulna_list_to_shape(const ulna_list *list, ulna_shape *shape, ulna_error *error);

/* A bit for each axis of a known list. */
ulna_status ulna_list_to_mask(const ulna_list *axes, int32_t rank, uint32_t *mask,
                              ulna_error *error);

/* The same, where no axis may be named twice. */
ulna_status ulna_distinct_axes(const ulna_list *axes, int32_t rank, uint32_t *mask,
                               ulna_error *error);

#endif
