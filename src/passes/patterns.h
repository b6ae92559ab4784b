/* Questions that several rules ask of a graph. A `value` may be null, and then matches nothing. */
#ifndef ULNA_PASSES_PATTERNS_H
#define ULNA_PASSES_PATTERNS_H

#include "passes/rewriter.h"

static inline int32_t ulna_rank_of(const ulna_value *value) {
    return value->tensor.shape.rank;
}

static inline int32_t ulna_positive_axis(int64_t axis, int32_t rank) {
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

/* Such a tensor's encoding is tied to its shape, so it cannot be moved about. */
static inline bool ulna_has_many_scales(const ulna_tensor *tensor) {
    return tensor->quantization.count > 1;
}

static inline bool ulna_is_reshaping(const ulna_node *node) {
    return node != nullptr && (node->op == ULNA_OP_RESHAPE || node->op == ULNA_OP_SQUEEZE ||
                               node->op == ULNA_OP_UNSQUEEZE);
}

/* Whether the node is a REINTERPRET that leaves the shape as it is. */
bool ulna_is_relabelling(const ulna_node *node);

/* The node that makes the value, if it is of that kind and one input alone reads the value. */
static inline ulna_node *ulna_made_only_by(const ulna_value *value, ulna_op op) {
    ulna_node *node = ulna_made_by(value, op);
    return node != nullptr && ulna_sole_reader(value) != nullptr ? node : nullptr;
}

/* The node that makes the value by that function, if its inputs are floats of its output's type. */
const ulna_node *ulna_match_unary(const ulna_value *value, ulna_unary_function function);
const ulna_node *ulna_match_binary(const ulna_value *value, ulna_binary_function function);

/* Reads a constant of up to `room` integers. */
bool ulna_match_integers(const ulna_value *value, int64_t *integers, size_t room, size_t *count);

/* The axes that a REDUCE or the like names in its second input, as bits; all, if it has none. */
bool ulna_match_axes(const ulna_node *node, uint32_t *axes);

/* Whether the bits are neighbours, and the first and last of them. */
bool ulna_match_span(uint32_t axes, int32_t *first, int32_t *last);

/* Reads a BINARY's operand, if it is a constant number that leaves the other's shape as it is. */
bool ulna_match_scalar(const ulna_node *node, size_t side, double *number);

/* Whether a constant broadcasts to a tensor without enlarging it. */
bool ulna_is_constant_within(const ulna_value *value, const ulna_value *whole);

/* value = scale * x + offset, in floats. */
typedef struct ulna_line {
    ulna_value *x;
    double scale;
    double offset;
} ulna_line;

/* Matches one node that adds, subtracts, multiplies or divides by a number, or negates. */
bool ulna_match_line(const ulna_value *value, ulna_line *line);

/* Whether the window has no padding of any kind over that many axes. */
bool ulna_is_unpadded(const ulna_window *window, int32_t spatial_rank);

#endif
