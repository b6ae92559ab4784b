/* Short names for the small steps that longer lowerings are spelled in. Each gives the primitive's
 * default encoding. A lowering computes dimensions with these, in the graph, and never reads them
 * from a value, since inputs may be resized. */
#ifndef ULNA_FORMATS_TFLITE_SHORTHAND_H
#define ULNA_FORMATS_TFLITE_SHORTHAND_H

#include "formats/tflite/lowering.h"

static inline ulna_value *map(ulna_builder *builder, ulna_unary_function function, ulna_value *x) {
    return ulna_emit_unary(builder, (ulna_unary_attributes){.function = function}, x, nullptr);
}

static inline ulna_value *combine(ulna_builder *builder, ulna_binary_function function,
                                  ulna_value *a, ulna_value *b) {
    return ulna_emit_binary(builder, function, a, b, nullptr);
}

static inline ulna_value *combine_with(ulna_builder *builder, ulna_binary_function function,
                                       ulna_value *a, double b) {
    return combine(builder, function, a, ulna_emit_scalar(builder, b, &a->tensor));
}

static inline ulna_value *choose(ulna_builder *builder, ulna_value *condition, ulna_value *if_true,
                                 ulna_value *if_false) {
    return ulna_emit(builder, ULNA_OP_SELECT, nullptr, ULNA_VALUES(condition, if_true, if_false),
                     nullptr);
}

static inline ulna_value *reduce(ulna_builder *builder, ulna_reduction reduction, ulna_value *x,
                                 int64_t axis) {
    return ulna_emit(builder, ULNA_OP_REDUCE,
                     &(ulna_attributes){.reduce = {.reduction = reduction}},
                     ULNA_VALUES(x, ulna_emit_integers(builder, &axis, 1)), nullptr);
}

static inline ulna_value *flatten(ulna_builder *builder, ulna_value *x) {
    return ulna_emit_reshape(builder, x, ulna_emit_list(builder, -1));
}

static inline ulna_value *append_axes(ulna_builder *builder, ulna_value *x, int32_t count) {
    for (int32_t added = 0; added < count; added++) {
        x = ulna_emit_unsqueeze(builder, x, -1);
    }
    return x;
}

/* One place of x's last axis, without that axis. */
static inline ulna_value *element(ulna_builder *builder, ulna_value *x, int64_t place) {
    return ulna_emit_squeeze(builder, ulna_emit_slice(builder, x, -1, place, place + 1), -1);
}

/* 0, 1, 2 and so on, below a scalar. */
static inline ulna_value *count_to(ulna_builder *builder, ulna_value *limit) {
    return ulna_emit(builder, ULNA_OP_RANGE, nullptr,
                     ULNA_VALUES(ulna_emit_scalar(builder, 0, &limit->tensor), limit,
                                 ulna_emit_scalar(builder, 1, &limit->tensor)),
                     nullptr);
}

/* The same, along one of x's axes. */
static inline ulna_value *places(ulna_builder *builder, ulna_value *x, int64_t axis) {
    return count_to(builder, ulna_emit_squeeze(builder, ulna_emit_dimension(builder, x, axis), 0));
}

static inline ulna_value *gather(ulna_builder *builder, ulna_value *x, ulna_value *indices,
                                 int32_t axis) {
    return ulna_emit(builder, ULNA_OP_GATHER, &(ulna_attributes){.gather = {.axis = axis}},
                     ULNA_VALUES(x, indices), nullptr);
}

/* The permutation that moves one of x's axes to the end, where only a run reveals which. */
static inline ulna_value *order_with_last(ulna_builder *builder, ulna_value *x, ulna_value *axis) {
    ulna_value *axes = places(builder, ulna_emit_shape(builder, x), 0);
    ulna_value *last =
        gather(builder, axes, ulna_emit_reshape(builder, axis, ulna_emit_list(builder, 1)), 0);
    ulna_value *before = ulna_emit_slice(builder, axes, 0, 0, -1);
    ulna_value *after = ulna_emit_slice(builder, axes, 0, 1, INT64_MAX);
    ulna_value *others = choose(builder, combine(builder, ULNA_LESS, before, last), before, after);
    return ulna_emit_concat(builder, 0, ULNA_VALUES(others, last));
}

/* The value, if any, is stored as x's elements are, whatever quantisation it claims. */
static inline ulna_value *pad_with(ulna_builder *builder, ulna_value *x, ulna_value *pads,
                                   ulna_value *value) {
    if (value != nullptr && value->tensor.type == x->tensor.type) {
        value = ulna_tflite_reinterpret(builder, value, &x->tensor);
    }
    return ulna_emit(builder, ULNA_OP_PAD, nullptr, ULNA_VALUES(x, pads, value), nullptr);
}

#endif
