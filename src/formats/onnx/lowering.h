/* The vocabulary of lowerings: a node's inputs, attributes and outputs, and short names for the
 * nodes that they add.
 *
 * A plan may be given other input shapes than the file's, so a lowering reads sizes through
 * `dimension` and its kin, which fold away later, and not from the shapes known at import.
 */
#ifndef ULNA_FORMATS_ONNX_LOWERING_H
#define ULNA_FORMATS_ONNX_LOWERING_H

#include <ulna/layers.h>

#include "formats/onnx/importer.h"

/* The operator tables, one for each lower_*.c. Each ends with a row of zeros. */
extern const ulna_onnx_operator ULNA_ONNX_ATTENTION[], ULNA_ONNX_CONTROL[], ULNA_ONNX_EINSUM[],
    ULNA_ONNX_ELEMENTWISE[], ULNA_ONNX_GENERATORS[], ULNA_ONNX_INDEXING[], ULNA_ONNX_MATRICES[],
    ULNA_ONNX_NORMALIZATION[], ULNA_ONNX_PACKING[], ULNA_ONNX_QUANTIZED[], ULNA_ONNX_RECURRENT[],
    ULNA_ONNX_REDUCTION[], ULNA_ONNX_SAMPLING[], ULNA_ONNX_SEQUENCES[], ULNA_ONNX_SHAPES[],
    ULNA_ONNX_SIGNAL[], ULNA_ONNX_WINDOWS[];

/* ---- Failing ---- */

#define invalid(call, ...) ulna_builder_fail((call)->builder, ULNA_INVALID_MODEL, __VA_ARGS__)
#define unsupported(call, ...) ulna_builder_fail((call)->builder, ULNA_UNSUPPORTED, __VA_ARGS__)

static inline bool failed(const ulna_onnx_call *call) {
    return ulna_builder_failed(call->builder);
}

/* ---- Inputs and outputs ---- */

/* null if it is absent. */
static inline ulna_value *input(const ulna_onnx_call *call, size_t index) {
    return index < call->input_count ? call->inputs[index].value : nullptr;
}

static inline bool wants_output(const ulna_onnx_call *call, size_t index) {
    return index < call->output_count && call->node->outputs.items[index][0] != '\0';
}

static inline void set_output(const ulna_onnx_call *call, size_t index, ulna_value *value) {
    if (index < call->output_count) {
        call->outputs[index] = (ulna_onnx_item){value};
    }
}

static inline ulna_type type_of(const ulna_value *value) {
    return value->tensor.type;
}

static inline int32_t rank_of(const ulna_value *value) {
    return value->tensor.shape.rank;
}

/* The size of an axis as far as it is known now; ULNA_UNKNOWN if there is no such axis. */
int64_t ulna_onnx_known_size(const ulna_value *value, int32_t axis);

/* Whether the value is a constant of one element. */
bool ulna_onnx_known_number(const ulna_value *value, double *number);

/* Whether the value is a constant with a number for some axes, none of which is below `least`. */
bool ulna_onnx_is_at_least(const ulna_value *value, double least);

/* The rank, for a lowering that cannot do without it. A failure, and 0, if it is unknown. */
int32_t ulna_onnx_needed_rank(ulna_onnx_call *call, const ulna_value *value);

/* ---- Attributes. One of the wrong kind is a failure. ---- */

/* null if the node does not have it. */
const ulna_onnx_attribute *ulna_onnx_find(const ulna_onnx_call *call, const char *name);

int64_t ulna_onnx_long(ulna_onnx_call *call, const char *name, int64_t absent);
float ulna_onnx_real(ulna_onnx_call *call, const char *name, float absent);
const char *ulna_onnx_text(ulna_onnx_call *call, const char *name, const char *absent);
ulna_onnx_integers ulna_onnx_list(ulna_onnx_call *call, const char *name);

/* An integer, held to half the range of its type so that small sums cannot overflow. */
int32_t ulna_onnx_integer(ulna_onnx_call *call, const char *name, int32_t absent);
bool ulna_onnx_flag(ulna_onnx_call *call, const char *name, bool absent);

/* An integer that must be there, and above 0. A failure, and 1, otherwise. */
int32_t ulna_onnx_positive(ulna_onnx_call *call, const char *name);

/* The type that an attribute names. 0 counts as absent. */
ulna_type ulna_onnx_named_type(ulna_onnx_call *call, const char *name, ulna_type absent);

/* A graph that must be there. A failure, and an empty graph, otherwise. */
const ulna_onnx_graph *ulna_onnx_subgraph(ulna_onnx_call *call, const char *name);

/* A list of integers as a constant, or null if it is absent. */
ulna_value *ulna_onnx_listed(ulna_onnx_call *call, const char *name);

/* An input that older opsets give as a list of integers. null if the node has neither. */
ulna_value *ulna_onnx_argument(ulna_onnx_call *call, size_t index, const char *name);

typedef struct ulna_onnx_choice {
    const char *text;
    int meaning;
} ulna_onnx_choice;

/* The meaning of a text attribute. The first choice is the default, and zeros end the list. */
int ulna_onnx_choose(ulna_onnx_call *call, const char *name, const ulna_onnx_choice *choices);

/* ---- Single nodes ---- */

/* Each takes values, or for `list` integers, after its other arguments. */
#define list(call, ...) ulna_emit_list((call)->builder, __VA_ARGS__)
#define join(call, axis, ...) ulna_emit_concat((call)->builder, axis, ULNA_VALUES(__VA_ARGS__))
#define emit(call, op, attributes, ...)                                                            \
    ulna_emit((call)->builder, op, attributes, ULNA_VALUES(__VA_ARGS__), nullptr)

/* A scalar of the same type as `like`. */
static inline ulna_value *number(ulna_onnx_call *call, double value, const ulna_value *like) {
    return ulna_emit_scalar(call->builder, value, &(ulna_tensor){.type = type_of(like)});
}

/* An int64 scalar. */
static inline ulna_value *integer(ulna_onnx_call *call, int64_t value) {
    return ulna_add_constant(call->builder, &(ulna_tensor){.type = ULNA_INT64, .data = &value});
}

static inline ulna_value *truth(ulna_onnx_call *call) {
    return ulna_emit_scalar(call->builder, 1, &(ulna_tensor){.type = ULNA_BOOL});
}

static inline ulna_value *cast(ulna_onnx_call *call, ulna_value *x, ulna_type type) {
    return ulna_emit_cast(call->builder, x, type);
}

static inline ulna_value *shaped_unary(ulna_onnx_call *call, ulna_unary_function function,
                                       ulna_value *x, float alpha, float beta) {
    return ulna_emit_unary(call->builder, (ulna_unary_attributes){function, alpha, beta}, x,
                           nullptr);
}

static inline ulna_value *unary(ulna_onnx_call *call, ulna_unary_function function, ulna_value *x) {
    return shaped_unary(call, function, x, 0, 0);
}

static inline ulna_value *binary(ulna_onnx_call *call, ulna_binary_function function, ulna_value *a,
                                 ulna_value *b) {
    return ulna_emit_binary(call->builder, function, a, b, nullptr);
}

static inline ulna_value *with_number(ulna_onnx_call *call, ulna_binary_function function,
                                      ulna_value *a, double b) {
    return binary(call, function, a, number(call, b, a));
}

static inline ulna_value *add(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    return binary(call, ULNA_ADD, a, b);
}

static inline ulna_value *subtract(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    return binary(call, ULNA_SUBTRACT, a, b);
}

static inline ulna_value *multiply(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    return binary(call, ULNA_MULTIPLY, a, b);
}

static inline ulna_value *divide(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    return binary(call, ULNA_DIVIDE, a, b);
}

static inline ulna_value *scaled(ulna_onnx_call *call, ulna_value *x, double factor) {
    return factor == 1 ? x : with_number(call, ULNA_MULTIPLY, x, factor);
}

static inline ulna_value *where(ulna_onnx_call *call, ulna_value *condition, ulna_value *if_true,
                                ulna_value *if_false) {
    return emit(call, ULNA_OP_SELECT, nullptr, condition, if_true, if_false);
}

static inline ulna_value *reshape(ulna_onnx_call *call, ulna_value *x, ulna_value *shape) {
    return ulna_emit_reshape(call->builder, x, shape);
}

/* A 0 in the shape keeps x's dimension at that place. */
static inline ulna_value *regroup(ulna_onnx_call *call, ulna_value *x, ulna_value *shape) {
    return emit(call, ULNA_OP_RESHAPE, &(ulna_attributes){.reshape = {true}}, x, shape);
}

static inline ulna_value *as_scalar(ulna_onnx_call *call, ulna_value *x) {
    return rank_of(x) == 0 ? x : reshape(call, x, ulna_emit_integers(call->builder, nullptr, 0));
}

static inline ulna_value *as_vector(ulna_onnx_call *call, ulna_value *x) {
    return rank_of(x) == 1 ? x : reshape(call, x, list(call, -1));
}

static inline ulna_value *squeeze(ulna_onnx_call *call, ulna_value *x, int64_t axis) {
    return ulna_emit_squeeze(call->builder, x, axis);
}

static inline ulna_value *unsqueeze(ulna_onnx_call *call, ulna_value *x, int64_t axis) {
    return ulna_emit_unsqueeze(call->builder, x, axis);
}

static inline ulna_value *transpose(ulna_onnx_call *call, ulna_value *x, ulna_value *permutation) {
    return ulna_emit_transpose(call->builder, x, permutation);
}

static inline ulna_value *slice(ulna_onnx_call *call, ulna_value *x, int64_t axis, int64_t start,
                                int64_t end) {
    return ulna_emit_slice(call->builder, x, axis, start, end);
}

static inline ulna_value *broadcast(ulna_onnx_call *call, ulna_value *x, ulna_value *shape) {
    return emit(call, ULNA_OP_BROADCAST, nullptr, x, shape);
}

static inline ulna_value *gather(ulna_onnx_call *call, ulna_value *x, int32_t axis,
                                 ulna_value *indices) {
    return emit(call, ULNA_OP_GATHER, &(ulna_attributes){.gather = {axis}}, x, indices);
}

/* With null axes, over all of them. */
static inline ulna_value *reduce(ulna_onnx_call *call, ulna_reduction reduction, ulna_value *x,
                                 ulna_value *axes, bool keep_axes) {
    const ulna_attributes attributes = {.reduce = {reduction, keep_axes}};
    return emit(call, ULNA_OP_REDUCE, &attributes, x, axes);
}

static inline ulna_value *matmul(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    return emit(call, ULNA_OP_MATMUL, nullptr, a, b);
}

static inline ulna_value *matmul_transposed(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    const ulna_attributes attributes = {.matmul = {false, true}};
    return emit(call, ULNA_OP_MATMUL, &attributes, a, b);
}

static inline ulna_value *softmax(ulna_onnx_call *call, ulna_value *x, int32_t axis,
                                  bool logarithm) {
    const ulna_attributes attributes = {.softmax = {axis, 1, logarithm}};
    return emit(call, ULNA_OP_SOFTMAX, &attributes, x);
}

/* ---- Arithmetic on shapes. Sizes are int64 vectors, even when there is one. ---- */

static inline ulna_value *shape_of(ulna_onnx_call *call, ulna_value *x) {
    return ulna_emit_shape(call->builder, x);
}

static inline ulna_value *dimension(ulna_onnx_call *call, ulna_value *x, int64_t axis) {
    return ulna_emit_dimension(call->builder, x, axis);
}

static inline ulna_value *dimensions(ulna_onnx_call *call, ulna_value *x, int64_t first,
                                     int64_t end) {
    return slice(call, shape_of(call, x), 0, first, end);
}

static inline ulna_value *product_of(ulna_onnx_call *call, ulna_value *sizes) {
    return reduce(call, ULNA_REDUCE_PRODUCT, sizes, nullptr, true);
}

/* 0, 1, 2 and so on, up to a count of one element. */
static inline ulna_value *count_to(ulna_onnx_call *call, ulna_value *count) {
    return emit(call, ULNA_OP_RANGE, nullptr, number(call, 0, count), as_scalar(call, count),
                number(call, 1, count));
}

/* The indices of one of x's axes. */
static inline ulna_value *places(ulna_onnx_call *call, ulna_value *x, int64_t axis) {
    return count_to(call, dimension(call, x, axis));
}

/* x's axes from `first` on. */
static inline ulna_value *axes_from(ulna_onnx_call *call, ulna_value *x, int64_t first) {
    ulna_value *all = count_to(call, shape_of(call, shape_of(call, x)));
    return slice(call, all, 0, first, INT64_MAX);
}

/* ---- Several nodes: patterns.c ---- */

/* A vector, shaped to broadcast along one of x's axes. */
ulna_value *ulna_onnx_along(ulna_onnx_call *call, ulna_value *vector, ulna_value *x, int32_t axis);

/* x as a matrix, whose columns are its axes from `axis` on. */
ulna_value *ulna_onnx_flatten(ulna_onnx_call *call, ulna_value *x, int32_t axis);

/* Each undoes the other. */
ulna_value *ulna_onnx_bring_axis_first(ulna_onnx_call *call, ulna_value *x, int32_t axis);
ulna_value *ulna_onnx_move_first_axis(ulna_onnx_call *call, ulna_value *x, int32_t to);

/* The rows that a search found: one of its outputs, trimmed by its last. */
ulna_value *ulna_onnx_found(ulna_onnx_call *call, ulna_value *search, size_t output);

/* A copy of `whole` whose rows at `places` are `rows`; with null places, `rows` itself. */
ulna_value *ulna_onnx_replace_rows(ulna_onnx_call *call, ulna_value *whole, ulna_value *places,
                                   ulna_value *rows);

/* Pads the given axes, or all of them. `axes` and `value` may be null. */
typedef struct ulna_onnx_padding {
    ulna_value *before;
    ulna_value *after;
    ulna_value *axes;
    ulna_value *value;
    ulna_pad_mode mode;
} ulna_onnx_padding;

ulna_value *ulna_onnx_pad(ulna_onnx_call *call, ulna_value *x, ulna_onnx_padding padding);

/* A softmax with the semantics of an opset: before 13 it spans every axis from `axis` on. */
ulna_value *ulna_onnx_softmax(ulna_onnx_call *call, ulna_value *x, int64_t opset, bool logarithm);

/* ---- Loops: loop.c ---- */

/* Open it, carry values, then pass others; build the body through `inner`; close it. */
typedef struct ulna_onnx_loop {
    ulna_onnx_call *outer;
    ulna_onnx_call inner;
    ulna_onnx_scope scope;
    ulna_onnx_bodies bodies;
    ulna_value *turn;
    size_t carried_count;
} ulna_onnx_loop;

void ulna_onnx_loop_open(ulna_onnx_loop *loop, ulna_onnx_call *call);
ulna_value *ulna_onnx_loop_carry(ulna_onnx_loop *loop, ulna_value *initial);

/* This turn's slice of one axis of a value from outside. */
ulna_value *ulna_onnx_loop_scan(ulna_onnx_loop *loop, ulna_value *x, int32_t axis);

/* The body's results: first whether to go on (null: always), then the carried and stacked ones. */
void ulna_onnx_loop_proceed(ulna_onnx_loop *loop, ulna_value *condition);
void ulna_onnx_loop_yield(ulna_onnx_loop *loop, ulna_value *result);

/* Returns the loop's first output. Either argument may be null. */
ulna_value *ulna_onnx_loop_close(ulna_onnx_loop *loop, ulna_value *limit, ulna_value *condition);

static inline ulna_value *sibling(ulna_onnx_call *call, ulna_value *value, size_t index) {
    return ulna_value_sibling(call->builder, value, index);
}

#endif
