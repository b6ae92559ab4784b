/* Lowering TFLite's operators that read or write at indices, or search for them. */
#include <float.h>
#include <ulna/layers.h>

#include "formats/tflite/shorthand.h"

static ulna_value *scatter_into(ulna_builder *builder, ulna_value *x, ulna_value *indices,
                                ulna_value *updates, ulna_binary_function function) {
    const ulna_attributes attributes = {.scatter = {.combines = true, .function = function}};
    return ulna_emit(builder, ULNA_OP_SCATTER_ND, &attributes, ULNA_VALUES(x, indices, updates),
                     nullptr);
}

/* ---- Reading ---- */

static ulna_value *lower_gather(ulna_tflite_operator *op) {
    enum { AXIS, BATCH_AXES };
    int32_t batch_axes = ulna_tflite_integer(op, BATCH_AXES, 0);
    if (batch_axes < 0) {
        batch_axes += ulna_tflite_rank(op, op->inputs[1]);
    }
    const ulna_attributes attributes = {.gather = {ulna_tflite_integer(op, AXIS, 0), batch_axes}};
    return ulna_emit(op->builder, ULNA_OP_GATHER, &attributes, op->inputs, 2, nullptr);
}

static ulna_value *lower_gather_nd(ulna_tflite_operator *op) {
    return ulna_emit(op->builder, ULNA_OP_GATHER_ND, nullptr, op->inputs, 2, nullptr);
}

static ulna_value *lower_embedding_lookup(ulna_tflite_operator *op) {
    ulna_value *table = ulna_tflite_weights(op->builder, op->inputs[1], op->results);
    return ulna_emit(op->builder, ULNA_OP_GATHER, nullptr, ULNA_VALUES(table, op->inputs[0]),
                     table->tensor.type == op->results->type ? nullptr : op->results);
}

/* Wanted keys, the table's keys and its rows give the rows found, and which keys were. */
static ulna_value *lower_hashtable_lookup(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *table = ulna_tflite_raw(builder, op->inputs[2]);
    ulna_value *matches =
        combine(builder, ULNA_EQUAL, append_axes(builder, op->inputs[0], 1), op->inputs[1]);
    ulna_value *rows =
        ulna_emit(builder, ULNA_OP_ARG_REDUCE, &(ulna_attributes){.arg_reduce = {.axis = -1}},
                  &matches, 1, nullptr);
    ulna_value *hits = reduce(builder, ULNA_REDUCE_MAXIMUM, matches, -1);
    op->outputs[1] = ulna_emit_cast(builder, hits, op->results[1].type);
    return choose(builder, append_axes(builder, hits, ulna_tflite_rank(op, table) - 1),
                  gather(builder, table, rows, 0), ulna_emit_scalar(builder, 0, &table->tensor));
}

/* A vector turned to lie along one axis of a tensor of that rank. */
static ulna_value *along(ulna_builder *builder, ulna_value *vector, int32_t axis, int32_t rank) {
    return append_axes(builder, vector, rank - 1 - axis);
}

static ulna_value *lower_reverse_sequence(ulna_tflite_operator *op) {
    enum { SEQUENCE_AXIS, BATCH_AXIS };
    ulna_builder *builder = op->builder;
    ulna_value *x = op->inputs[0];
    const int32_t rank = ulna_tflite_rank(op, x);
    const int32_t axis = ulna_tflite_integer(op, SEQUENCE_AXIS, 0);
    const int32_t batch_axis = ulna_tflite_integer(op, BATCH_AXIS, 0);
    if (axis < 0 || axis >= rank || batch_axis < 0 || batch_axis >= rank || axis == batch_axis) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL, "it needs two of its input's axes");
    }
    ulna_value *steps = along(builder, places(builder, x, axis), axis, rank);
    ulna_value *lengths =
        along(builder, ulna_tflite_vector(builder, op->inputs[1]), batch_axis, rank);
    ulna_value *mirrored =
        combine(builder, ULNA_SUBTRACT, combine_with(builder, ULNA_SUBTRACT, lengths, 1), steps);
    ulna_value *sources =
        choose(builder, combine(builder, ULNA_LESS, steps, lengths), mirrored, steps);
    sources = ulna_emit(builder, ULNA_OP_BROADCAST, nullptr,
                        ULNA_VALUES(sources, ulna_emit_shape(builder, x)), nullptr);
    return ulna_emit(builder, ULNA_OP_GATHER_ELEMENTS, &(ulna_attributes){.gather = {.axis = axis}},
                     ULNA_VALUES(x, sources), nullptr);
}

/* ---- Writing ---- */

static ulna_value *lower_one_hot(ulna_tflite_operator *op) {
    enum { AXIS };
    const ulna_one_hot_layer layer = {op->inputs[1], op->inputs[2], op->inputs[3],
                                      ulna_tflite_integer(op, AXIS, 0)};
    return ulna_add_one_hot(op->builder, op->inputs[0], &layer);
}

static ulna_value *sum_into(ulna_builder *builder, ulna_value *shape, ulna_value *indices,
                            ulna_value *updates) {
    ulna_value *zeros =
        ulna_add_fill(builder, shape, ulna_emit_scalar(builder, 0, &updates->tensor));
    return scatter_into(builder, zeros, indices, updates,
                        updates->tensor.type == ULNA_BOOL ? ULNA_OR : ULNA_ADD);
}

/* Updates to one place add up, as the integers that they are stored as. */
static ulna_value *lower_scatter_nd(ulna_tflite_operator *op) {
    return sum_into(op->builder, op->inputs[2], op->inputs[0],
                    ulna_tflite_raw(op->builder, op->inputs[1]));
}

/* Each entry of a sparse tensor names a row of the table and gives it a weight. The rows are summed
 * along that tensor's last axis, and perhaps divided by the weights' sum or length. */
static ulna_value *lower_embedding_lookup_sparse(ulna_tflite_operator *op) {
    enum { ROWS, ENTRIES, SHAPE, WEIGHTS, TABLE };
    enum { COMBINER };
    enum { SUM, MEAN, ROOT };
    ulna_builder *builder = op->builder;
    ulna_value *table = op->inputs[TABLE];
    const int32_t row_rank = ulna_tflite_rank(op, table) - 1;
    ulna_value *groups = ulna_emit_slice(builder, op->inputs[ENTRIES], 1, 0, -1);
    ulna_value *outer =
        ulna_emit_slice(builder, ulna_tflite_vector(builder, op->inputs[SHAPE]), 0, 0, -1);
    ulna_value *inner = ulna_emit_slice(builder, ulna_emit_shape(builder, table), 0, 1, INT64_MAX);
    ulna_value *weights = op->inputs[WEIGHTS];
    ulna_value *rows = combine(builder, ULNA_MULTIPLY, gather(builder, table, op->inputs[ROWS], 0),
                               append_axes(builder, weights, row_rank));
    ulna_value *sums =
        sum_into(builder, ulna_emit_concat(builder, 0, ULNA_VALUES(outer, inner)), groups, rows);
    const int32_t combiner = ulna_tflite_byte(op, COMBINER, SUM);
    if (combiner == SUM) {
        return sums;
    }
    ulna_value *divisors =
        combiner == ROOT ? map(builder, ULNA_SQRT,
                               sum_into(builder, outer, groups, map(builder, ULNA_SQUARE, weights)))
                         : sum_into(builder, outer, groups, weights);
    divisors = choose(builder, combine_with(builder, ULNA_EQUAL, divisors, 0),
                      ulna_emit_scalar(builder, 1, &divisors->tensor), divisors);
    return combine(builder, ULNA_DIVIDE, sums, append_axes(builder, divisors, row_rank));
}

static ulna_value *lower_sparse_to_dense(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *indices = op->inputs[0];
    indices = append_axes(builder, indices, 2 - ulna_tflite_rank(op, indices));
    ulna_value *dense =
        ulna_add_fill(builder, op->inputs[1], ulna_tflite_raw(builder, op->inputs[3]));
    ulna_value *values = ulna_emit(builder, ULNA_OP_BROADCAST, nullptr,
                                   ULNA_VALUES(ulna_tflite_raw(builder, op->inputs[2]),
                                               ulna_emit_dimension(builder, indices, 0)),
                                   nullptr);
    return ulna_emit(builder, ULNA_OP_SCATTER_ND, nullptr, ULNA_VALUES(dense, indices, values),
                     nullptr);
}

/* A start is moved so that the update fits. As a scatter, no shape depends on where that is. */
static ulna_value *lower_dynamic_update_slice(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *x = ulna_tflite_raw(builder, op->inputs[0]);
    ulna_value *update = ulna_tflite_raw(builder, op->inputs[1]);
    ulna_value *shape = ulna_emit_shape(builder, x);
    ulna_value *slack = combine(builder, ULNA_SUBTRACT, shape, ulna_emit_shape(builder, update));
    ulna_value *starts =
        combine(builder, ULNA_MINIMUM, ulna_tflite_vector(builder, op->inputs[2]), slack);
    starts = combine_with(builder, ULNA_MAXIMUM, starts, 0);
    ulna_value *offsets = ulna_emit_scalar(builder, 0, &shape->tensor);
    for (int32_t axis = 0; axis < ulna_tflite_rank(op, x); axis++) {
        ulna_value *rows = combine(builder, ULNA_MULTIPLY, append_axes(builder, offsets, 1),
                                   ulna_emit_dimension(builder, x, axis));
        ulna_value *columns = combine(builder, ULNA_ADD, places(builder, update, axis),
                                      element(builder, starts, axis));
        offsets = combine(builder, ULNA_ADD, rows, columns);
    }
    ulna_value *updated = ulna_emit(
        builder, ULNA_OP_SCATTER_ELEMENTS, nullptr,
        ULNA_VALUES(flatten(builder, x), flatten(builder, offsets), flatten(builder, update)),
        nullptr);
    return ulna_emit_reshape(builder, updated, shape);
}

static ulna_value *is_diagonal(ulna_builder *builder, ulna_value *rows, ulna_value *columns) {
    return combine(builder, ULNA_EQUAL, append_axes(builder, rows, 1), columns);
}

static ulna_value *lower_matrix_diag(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *diagonal = ulna_tflite_raw(builder, op->inputs[0]);
    ulna_value *side = places(builder, diagonal, -1);
    return choose(builder, is_diagonal(builder, side, side), append_axes(builder, diagonal, 1),
                  ulna_emit_scalar(builder, 0, &diagonal->tensor));
}

/* A tall matrix has rows past its diagonal's end, which take any element and never use it. */
static ulna_value *lower_matrix_set_diag(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *x = ulna_tflite_raw(builder, op->inputs[0]);
    ulna_value *diagonal = ulna_tflite_raw(builder, op->inputs[1]);
    ulna_value *rows = places(builder, x, -2);
    ulna_value *sources =
        combine(builder, ULNA_MODULO, rows, ulna_emit_dimension(builder, diagonal, -1));
    return choose(builder, is_diagonal(builder, rows, places(builder, x, -1)),
                  append_axes(builder, gather(builder, diagonal, sources, -1), 1), x);
}

/* What a segment with no members holds. */
static double empty_segment(ulna_binary_function function) {
    switch (function) {
    case ULNA_MULTIPLY:
        return 1;
    case ULNA_MAXIMUM:
        return -FLT_MAX;
    case ULNA_MINIMUM:
        return FLT_MAX;
    default:
        return 0;
    }
}

/* Members with a negative segment go to a spare first one, which is then dropped. */
static ulna_value *reduce_segments(const ulna_tflite_operator *op, ulna_value *count) {
    ulna_builder *builder = op->builder;
    const ulna_binary_function function = (ulna_binary_function)op->row->variant;
    ulna_value *x = op->inputs[0];
    ulna_value *segments = ulna_emit_cast(builder, op->inputs[1], ULNA_INT64);
    segments = combine_with(builder, ULNA_MAXIMUM, combine_with(builder, ULNA_ADD, segments, 1), 0);
    ulna_value *member_shape = ulna_emit_slice(builder, ulna_emit_shape(builder, x), 0,
                                               ulna_tflite_rank(op, segments), INT64_MAX);
    ulna_value *room = combine_with(builder, ULNA_ADD, ulna_tflite_vector(builder, count), 1);
    ulna_value *empty =
        ulna_add_fill(builder, ulna_emit_concat(builder, 0, ULNA_VALUES(room, member_shape)),
                      ulna_emit_scalar(builder, empty_segment(function), &x->tensor));
    ulna_value *reduced =
        scatter_into(builder, empty, append_axes(builder, segments, 1), x, function);
    return ulna_emit_slice(builder, reduced, 0, 1, INT64_MAX);
}

static ulna_value *lower_segment_sum(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *segments = ulna_emit_concat(
        builder, 0,
        ULNA_VALUES(ulna_emit_list(builder, -1), ulna_tflite_vector(builder, op->inputs[1])));
    return reduce_segments(
        op, combine_with(builder, ULNA_ADD, reduce(builder, ULNA_REDUCE_MAXIMUM, segments, 0), 1));
}

static ulna_value *lower_unsorted_segments(ulna_tflite_operator *op) {
    return reduce_segments(op, op->inputs[2]);
}

/* ---- Searching ---- */

/* The part of a search's first output that its count, another output, says is filled. */
static ulna_value *trim(ulna_builder *builder, ulna_value *found, size_t count_output) {
    ulna_value *count =
        ulna_tflite_vector(builder, ulna_value_sibling(builder, found, count_output));
    return ulna_emit(builder, ULNA_OP_SLICE, nullptr,
                     ULNA_VALUES(found, ulna_emit_list(builder, 0), count), nullptr);
}

static ulna_value *lower_where(ulna_tflite_operator *op) {
    enum { COORDINATES, COUNT };
    ulna_value *x = ulna_tflite_raw(op->builder, op->inputs[0]);
    return trim(op->builder, ulna_emit(op->builder, ULNA_OP_NONZERO, nullptr, &x, 1, nullptr),
                COUNT);
}

static ulna_value *lower_unique(ulna_tflite_operator *op) {
    enum { DISTINCT, FIRST_USES, WHICH, USES, COUNT };
    ulna_value *distinct = ulna_emit(op->builder, ULNA_OP_UNIQUE, nullptr, op->inputs, 1, nullptr);
    op->outputs[1] = ulna_value_sibling(op->builder, distinct, WHICH);
    return trim(op->builder, distinct, COUNT);
}

static ulna_value *lower_top_k(ulna_tflite_operator *op) {
    ulna_value *values =
        ulna_emit(op->builder, ULNA_OP_TOP_K, &(ulna_attributes){.top_k = {.axis = -1}}, op->inputs,
                  2, nullptr);
    op->outputs[1] = ulna_value_sibling(op->builder, values, 1);
    return values;
}

const ulna_tflite_row ULNA_TFLITE_INDEXING[] = {
    {"GATHER", lower_gather, 2, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"GATHER_ND", lower_gather_nd, 2, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"EMBEDDING_LOOKUP", lower_embedding_lookup, 2, 1, 0, 0},
    {"EMBEDDING_LOOKUP_SPARSE", lower_embedding_lookup_sparse, 5, 1, 0, 0},
    {"HASHTABLE_LOOKUP", lower_hashtable_lookup, 3, 2, 0, 0},
    {"REVERSE_SEQUENCE", lower_reverse_sequence, 2, 1, 0, 0},
    {"ONE_HOT", lower_one_hot, 4, 1, 0, 0},
    {"SCATTER_ND", lower_scatter_nd, 3, 1, 0, 0},
    {"SPARSE_TO_DENSE", lower_sparse_to_dense, 4, 1, 0, 0},
    {"DYNAMIC_UPDATE_SLICE", lower_dynamic_update_slice, 3, 1, 0, 0},
    {"MATRIX_DIAG", lower_matrix_diag, 1, 1, 0, 0},
    {"MATRIX_SET_DIAG", lower_matrix_set_diag, 2, 1, 0, 0},
    {"SEGMENT_SUM", lower_segment_sum, 2, 1, 0, ULNA_ADD},
    {"UNSORTED_SEGMENT_SUM", lower_unsorted_segments, 3, 1, 0, ULNA_ADD},
    {"UNSORTED_SEGMENT_PROD", lower_unsorted_segments, 3, 1, 0, ULNA_MULTIPLY},
    {"UNSORTED_SEGMENT_MAX", lower_unsorted_segments, 3, 1, 0, ULNA_MAXIMUM},
    {"UNSORTED_SEGMENT_MIN", lower_unsorted_segments, 3, 1, 0, ULNA_MINIMUM},
    {"WHERE", lower_where, 1, 1, 0, 0},
    {"UNIQUE", lower_unique, 1, 2, 0, 0},
    {"TOPK_V2", lower_top_k, 2, 2, 0, 0},
    {},
};
