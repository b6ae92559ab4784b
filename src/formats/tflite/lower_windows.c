/* Lowering the general operators that TFLite takes from StableHLO, which pad, reduce, gather and
 * scatter windows of any rank. */
#include <ulna/layers.h>

#include "formats/tflite/importer.h"
#include "formats/tflite/shorthand.h"

static ulna_flat_vector list_option(const ulna_tflite_operator *op, size_t field) {
    return ulna_tflite_list(op, field, sizeof(int64_t));
}

static ulna_value *vector_option(const ulna_tflite_operator *op, size_t field) {
    return ulna_tflite_integers(op, list_option(op, field));
}

/* What a sub-graph does to its two inputs: one binary function, or else it gives the second. */
static ulna_scatter_attributes combination(const ulna_tflite_operator *op, size_t field) {
    ulna_tflite_scope body = {.file = op->scope->file, .builder = ulna_add_body(op->builder)};
    const ulna_tensor scalar = {.type = op->inputs[0]->tensor.type};
    ulna_value *pair[] = {ulna_add_input(body.builder, &scalar),
                          ulna_add_input(body.builder, &scalar)};
    ulna_value *result = nullptr;
    ulna_tflite_inline(&body, ulna_tflite_integer(op, field, 0), (ulna_tflite_values){pair, 2},
                       (ulna_tflite_values){&result, 1});
    const ulna_node *node = ulna_made_by(result, ULNA_OP_BINARY);
    if (node != nullptr && node->inputs[0] == pair[0] && node->inputs[1] == pair[1]) {
        return (ulna_scatter_attributes){.combines = true,
                                         .function = node->attributes.binary.function};
    }
    if (result != pair[1]) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED,
                          "its sub-graph must be one binary operator on its two inputs");
    }
    return (ulna_scatter_attributes){};
}

/* ---- Padding between elements ---- */

/* Pads that add `amount` after one axis of a tensor of that rank. */
static ulna_value *pads_after(ulna_builder *builder, int32_t rank, int32_t axis,
                              ulna_value *amount) {
    ulna_value *pads = ulna_add_blank_constant(
        builder, &(ulna_tensor){.type = ULNA_INT64, .shape = {2, {rank, 2}}});
    if (!ulna_builder_failed(builder)) {
        ulna_tensor_set(&pads->tensor, 2 * (size_t)axis + 1, 1);
    }
    return combine(builder, ULNA_MULTIPLY, pads, amount);
}

/* Puts `gaps[axis]` copies of the value between neighbours. Each element becomes a run along a new
 * axis, the runs are joined, and the last one's tail is cut off. */
static ulna_value *spread(const ulna_tflite_operator *op, ulna_value *x, ulna_value *gaps,
                          ulna_value *value) {
    ulna_builder *builder = op->builder;
    const int32_t rank = ulna_tflite_rank(op, x);
    for (int32_t axis = 0; axis < rank; axis++) {
        ulna_value *gap = element(builder, gaps, axis);
        ulna_value *shape = ulna_emit_shape(builder, x);
        ulna_value *joined = ulna_emit_concat(
            builder, 0,
            ULNA_VALUES(ulna_emit_slice(builder, shape, 0, 0, axis), ulna_emit_list(builder, -1),
                        ulna_emit_slice(builder, shape, 0, axis + 1, INT64_MAX)));
        ulna_value *runs = pad_with(builder, ulna_emit_unsqueeze(builder, x, axis + 1),
                                    pads_after(builder, rank + 1, axis + 1, gap), value);
        x = pad_with(builder, ulna_emit_reshape(builder, runs, joined),
                     pads_after(builder, rank, axis, map(builder, ULNA_NEGATE, gap)), nullptr);
    }
    return x;
}

static ulna_value *dilate(const ulna_tflite_operator *op, ulna_value *dilations,
                          ulna_value *value) {
    return spread(op, op->inputs[0], combine_with(op->builder, ULNA_SUBTRACT, dilations, 1), value);
}

static ulna_value *lower_dilate(ulna_tflite_operator *op) {
    return dilate(op, ulna_tflite_vector(op->builder, op->inputs[1]), op->inputs[2]);
}

static ulna_value *lower_pad(ulna_tflite_operator *op) {
    enum { BEFORE, AFTER, BETWEEN };
    ulna_value *pads = ulna_add_stack(
        op->builder, ULNA_VALUES(vector_option(op, BEFORE), vector_option(op, AFTER)), 1, nullptr);
    ulna_value *x = spread(op, op->inputs[0], vector_option(op, BETWEEN), op->inputs[1]);
    return pad_with(op->builder, x, pads, op->inputs[1]);
}

/* ---- Reducing windows ---- */

/* Each is a vector with an element for each axis. */
typedef struct sliding {
    ulna_value *sizes;
    ulna_value *strides;
    ulna_value *dilations;
} sliding;

/* In the order of the schema's ReduceWindowFunction, which starts at 1. */
static const struct {
    ulna_binary_function function;
    ulna_reduction reduction;
} REDUCERS[] = {
    {ULNA_ADD, ULNA_REDUCE_SUM},         {ULNA_MULTIPLY, ULNA_REDUCE_PRODUCT},
    {ULNA_MINIMUM, ULNA_REDUCE_MINIMUM}, {ULNA_MAXIMUM, ULNA_REDUCE_MAXIMUM},
    {ULNA_AND, ULNA_REDUCE_MINIMUM},     {ULNA_OR, ULNA_REDUCE_MAXIMUM},
};

/* The places that each window covers along one axis, as [windows, size]. */
static ulna_value *taps(ulna_builder *builder, ulna_value *x, sliding window, int32_t axis) {
    ulna_value *size = element(builder, window.sizes, axis);
    ulna_value *dilation = element(builder, window.dilations, axis);
    ulna_value *reach =
        combine(builder, ULNA_MULTIPLY, combine_with(builder, ULNA_SUBTRACT, size, 1), dilation);
    ulna_value *limit =
        combine(builder, ULNA_SUBTRACT, element(builder, ulna_emit_shape(builder, x), axis), reach);
    ulna_value *starts = ulna_emit(builder, ULNA_OP_RANGE, nullptr,
                                   ULNA_VALUES(ulna_emit_scalar(builder, 0, &limit->tensor), limit,
                                               element(builder, window.strides, axis)),
                                   nullptr);
    return combine(builder, ULNA_ADD, append_axes(builder, starts, 1),
                   combine(builder, ULNA_MULTIPLY, count_to(builder, size), dilation));
}

/* One axis at a time, and last with the operator's initial value. */
static ulna_value *reduce_windows(const ulna_tflite_operator *op, ulna_value *x, sliding window,
                                  size_t reducer) {
    ulna_builder *builder = op->builder;
    if (reducer >= ULNA_COUNT(REDUCERS)) {
        return ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                                 "its kind of reduction is not supported");
    }
    const int32_t rank = ulna_tflite_rank(op, x);
    for (int32_t axis = 0; axis < rank; axis++) {
        x = gather(builder, x, taps(builder, x, window, axis), axis);
        x = reduce(builder, REDUCERS[reducer].reduction, x, axis + 1);
    }
    return combine(builder, REDUCERS[reducer].function, x, op->inputs[1]);
}

static ulna_value *lower_reduce_window(ulna_tflite_operator *op) {
    enum { FUNCTION };
    const sliding window = {ulna_tflite_vector(op->builder, op->inputs[2]),
                            ulna_tflite_vector(op->builder, op->inputs[3]),
                            ulna_tflite_vector(op->builder, op->inputs[4])};
    return reduce_windows(op, op->inputs[0], window,
                          (size_t)ulna_tflite_integer(op, FUNCTION, 0) - 1);
}

/* An absent list stands for ones. */
static ulna_value *steps_option(const ulna_tflite_operator *op, size_t field) {
    static const int64_t ONES[ULNA_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    return list_option(op, field).count > 0
               ? vector_option(op, field)
               : ulna_emit_integers(op->builder, ONES, (size_t)ulna_tflite_rank(op, op->inputs[0]));
}

static ulna_value *lower_padded_reduce_window(ulna_tflite_operator *op) {
    enum { SIZES, STRIDES, INPUT_DILATIONS, DILATIONS, PADS, SUBGRAPH };
    ulna_builder *builder = op->builder;
    const ulna_scatter_attributes body = combination(op, SUBGRAPH);
    size_t reducer = 0;
    while (reducer < ULNA_COUNT(REDUCERS) &&
           !(body.combines && REDUCERS[reducer].function == body.function)) {
        reducer++;
    }
    ulna_value *x = dilate(op, steps_option(op, INPUT_DILATIONS), op->inputs[1]);
    const ulna_flat_vector pads = list_option(op, PADS);
    if (pads.count > 0) {
        const ulna_tensor pairs = {.type = ULNA_INT64,
                                   .shape = {2, {(int64_t)pads.count / 2, 2}},
                                   .data = (void *)pads.data};
        x = pad_with(builder, x, ulna_add_borrowed_constant(builder, &pairs), op->inputs[1]);
    }
    const sliding window = {vector_option(op, SIZES), steps_option(op, STRIDES),
                            steps_option(op, DILATIONS)};
    return reduce_windows(op, x, window, reducer);
}

/* ---- Gathering and scattering windows ---- */

/* Both operators number these options alike, but for an offset. */
typedef struct addressing {
    ulna_flat_vector window_axes;    /* of the windows' own tensor; its others are batch axes */
    ulna_flat_vector collapsed_axes; /* of x, along which a window has one place and no axis */
    ulna_flat_vector start_axes;     /* of x, for each element of a start */
    ulna_value *starts;              /* [batch..., start axes] */
    int32_t rank;                    /* of the windows' own tensor */
    int64_t batches_first[ULNA_MAX_RANK]; /* that tensor's axes, with the batch axes first */
} addressing;

/* The place of a number in a list, or else the list's length. */
static size_t place_in(ulna_flat_vector list, int64_t number) {
    size_t place = 0;
    while (place < list.count && ulna_flat_integer_at(list, place) != number) {
        place++;
    }
    return place;
}

static bool contains(ulna_flat_vector list, int64_t number) {
    return place_in(list, number) < list.count;
}

/* The indices with each start along their last axis. */
static ulna_value *starts_last(const ulna_tflite_operator *op, int32_t start_axis) {
    ulna_value *indices = ulna_emit_cast(op->builder, op->inputs[1], ULNA_INT64);
    const int32_t rank = ulna_tflite_rank(op, indices);
    if (start_axis == rank) {
        return append_axes(op->builder, indices, 1);
    }
    int64_t order[ULNA_MAX_RANK] = {};
    for (int32_t axis = 0; axis < rank; axis++) {
        order[axis] = axis == rank - 1 ? start_axis : axis + (axis >= start_axis);
    }
    return ulna_emit_transpose(op->builder, indices,
                               ulna_emit_integers(op->builder, order, (size_t)rank));
}

static bool read_addressing(const ulna_tflite_operator *op, size_t first_field,
                            addressing *address) {
    enum { WINDOW_AXES, COLLAPSED_AXES, START_AXES, START_AXIS };
    const ulna_flat_vector start_axis =
        op->options.read(op->options.source, first_field + START_AXIS, sizeof(int64_t), false);
    *address = (addressing){
        .window_axes = list_option(op, first_field + WINDOW_AXES),
        .collapsed_axes = list_option(op, first_field + COLLAPSED_AXES),
        .start_axes = list_option(op, first_field + START_AXES),
        .starts = starts_last(
            op, (int32_t)ulna_clamp(ulna_flat_integer_at(start_axis, 0), -1, INT32_MAX)),
    };
    const size_t rank = (size_t)ulna_tflite_rank(op, op->inputs[0]);
    const size_t batch_rank = (size_t)ulna_tflite_rank(op, address->starts) - 1;
    if (address->window_axes.count + address->collapsed_axes.count != rank ||
        address->start_axes.count > rank ||
        batch_rank + address->window_axes.count > ULNA_MAX_RANK) {
        ulna_builder_fail(op->builder, ULNA_INVALID_MODEL,
                          "its lists of axes do not fit its input");
    }
    if (ulna_builder_failed(op->builder)) {
        return false;
    }
    address->rank = (int32_t)(batch_rank + address->window_axes.count);
    size_t next = 0;
    for (int in_window = 0; in_window <= 1; in_window++) {
        for (int32_t axis = 0; axis < address->rank; axis++) {
            if (contains(address->window_axes, axis) == in_window) {
                address->batches_first[next++] = axis;
            }
        }
    }
    return true;
}

/* Where each window starts along one of x's axes, as [batch..., 1...]. */
static ulna_value *start_along(ulna_builder *builder, const addressing *address, int32_t axis) {
    const size_t place = place_in(address->start_axes, axis);
    ulna_value *start =
        place < address->start_axes.count
            ? element(builder, address->starts, (int64_t)place)
            : combine_with(builder, ULNA_MULTIPLY, element(builder, address->starts, 0), 0);
    return append_axes(builder, start, (int32_t)address->window_axes.count);
}

/* The coordinates that a window covers from there: `size` of them, along its own axis `nth`. */
static ulna_value *cover(ulna_builder *builder, const addressing *address, ulna_value *start,
                         ulna_value *size, int32_t nth) {
    const int32_t later_axes = (int32_t)address->window_axes.count - 1 - nth;
    return combine(builder, ULNA_ADD, start,
                   append_axes(builder, count_to(builder, size), later_axes));
}

static ulna_value *next_offsets(ulna_builder *builder, ulna_value *offsets, ulna_value *extent,
                                ulna_value *coordinates) {
    return combine(builder, ULNA_ADD, combine(builder, ULNA_MULTIPLY, offsets, extent),
                   coordinates);
}

/* A window that would overhang is moved inside. */
static ulna_value *lower_gather(ulna_tflite_operator *op) {
    enum { SIZES = 4 };
    ulna_builder *builder = op->builder;
    addressing address;
    if (!read_addressing(op, 0, &address)) {
        return nullptr;
    }
    ulna_value *x = op->inputs[0];
    ulna_value *shape = ulna_emit_shape(builder, x);
    ulna_value *sizes = vector_option(op, SIZES);
    ulna_value *slack = combine(builder, ULNA_SUBTRACT, shape, sizes);
    ulna_value *offsets = ulna_emit_scalar(builder, 0, &shape->tensor);
    for (int32_t axis = 0, nth = 0; axis < x->tensor.shape.rank; axis++) {
        ulna_value *at = combine(builder, ULNA_MINIMUM, start_along(builder, &address, axis),
                                 element(builder, slack, axis));
        at = combine_with(builder, ULNA_MAXIMUM, at, 0);
        if (!contains(address.collapsed_axes, axis)) {
            at = cover(builder, &address, at, element(builder, sizes, axis), nth++);
        }
        offsets = next_offsets(builder, offsets, element(builder, shape, axis), at);
    }
    int64_t order[ULNA_MAX_RANK] = {};
    for (int32_t axis = 0; axis < address.rank; axis++) {
        order[address.batches_first[axis]] = axis;
    }
    return ulna_emit_transpose(builder, gather(builder, flatten(builder, x), offsets, 0),
                               ulna_emit_integers(builder, order, (size_t)address.rank));
}

/* Updates that fall outside x go to a spare last element, which is then dropped. */
static ulna_value *lower_scatter(ulna_tflite_operator *op) {
    enum { FIRST_ADDRESSING_FIELD = 1, SUBGRAPH = 6 };
    ulna_builder *builder = op->builder;
    addressing address;
    if (!read_addressing(op, FIRST_ADDRESSING_FIELD, &address)) {
        return nullptr;
    }
    ulna_value *x = op->inputs[0];
    ulna_value *shape = ulna_emit_shape(builder, x);
    ulna_value *updates = ulna_emit_transpose(
        builder, op->inputs[2],
        ulna_emit_integers(builder, address.batches_first, (size_t)address.rank));
    ulna_value *sizes =
        ulna_emit_slice(builder, ulna_emit_shape(builder, updates), 0,
                        address.rank - (int64_t)address.window_axes.count, INT64_MAX);
    ulna_value *offsets = ulna_emit_scalar(builder, 0, &shape->tensor);
    ulna_value *is_inside = ulna_emit_scalar(builder, 1, &(ulna_tensor){.type = ULNA_BOOL});
    for (int32_t axis = 0, nth = 0; axis < x->tensor.shape.rank; axis++) {
        ulna_value *extent = element(builder, shape, axis);
        ulna_value *at = start_along(builder, &address, axis);
        if (!contains(address.collapsed_axes, axis)) {
            at = cover(builder, &address, at, element(builder, sizes, nth), nth);
            nth++;
        }
        is_inside = combine(builder, ULNA_AND, is_inside, combine(builder, ULNA_LESS, at, extent));
        is_inside =
            combine(builder, ULNA_AND, is_inside, combine_with(builder, ULNA_GREATER_EQUAL, at, 0));
        offsets = next_offsets(builder, offsets, extent, at);
    }
    offsets = choose(builder, is_inside, offsets, ulna_emit_scalar(builder, -1, &shape->tensor));
    ulna_value *roomy = pad_with(builder, flatten(builder, x),
                                 pads_after(builder, 1, 0, ulna_emit_list(builder, 1)), nullptr);
    roomy = ulna_emit(
        builder, ULNA_OP_SCATTER_ELEMENTS, &(ulna_attributes){.scatter = combination(op, SUBGRAPH)},
        ULNA_VALUES(roomy, flatten(builder, offsets), flatten(builder, updates)), nullptr);
    return ulna_emit_reshape(builder, ulna_emit_slice(builder, roomy, 0, 0, -1), shape);
}

const ulna_tflite_row ULNA_TFLITE_WINDOWS[] = {
    {"DILATE", lower_dilate, 3, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"STABLEHLO_PAD", lower_pad, 2, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"REDUCE_WINDOW", lower_reduce_window, 5, 1, 0, 0},
    {"STABLEHLO_REDUCE_WINDOW", lower_padded_reduce_window, 2, 1, ULNA_TFLITE_NEEDS_SCOPE, 0},
    {"STABLEHLO_GATHER", lower_gather, 2, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"STABLEHLO_SCATTER", lower_scatter, 3, 1, ULNA_TFLITE_NEEDS_SCOPE, 0},
    {},
};
