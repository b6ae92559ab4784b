/* What primitives infer from shapes that are partly unknown, and the nodes that they refuse. */
#include "support/graphs.h"

enum { MOST_INPUTS = 4, ANY = ULNA_UNKNOWN };

/* An input of a node. A list is a constant whose integers are the shape's dimensions. */
typedef struct operand {
    enum { ABSENT, FLOATS, INTEGERS, LIST } kind;
    ulna_shape shape;
} operand;

#define OPERAND(kind, ...)                                                                         \
    {                                                                                              \
        kind, {                                                                                    \
            (int32_t)ULNA_COUNT(((int64_t[]){__VA_ARGS__})), {                                     \
                __VA_ARGS__                                                                        \
            }                                                                                      \
        }                                                                                          \
    }
#define F(...) OPERAND(FLOATS, __VA_ARGS__)
#define I(...) OPERAND(INTEGERS, __VA_ARGS__)
#define L(...) OPERAND(LIST, __VA_ARGS__)
#define ANY_RANK                                                                                   \
    {                                                                                              \
        FLOATS, {                                                                                  \
            ANY                                                                                    \
        }                                                                                          \
    }

typedef struct example {
    const char *expected; /* the result's shape, or words of the refusal */
    ulna_op op;
    operand inputs[MOST_INPUTS];
    ulna_attributes attributes;
} example;

static const example PARTIAL[] = {
    {"[?,3,4]", ULNA_OP_BINARY, {F(ANY, ANY, 1), F(3, 4)}},
    {"[?,12]", ULNA_OP_RESHAPE, {F(ANY, 3, 4), L(0, -1)}, {.reshape = {true}}},
    {"[?,4]", ULNA_OP_RESHAPE, {ANY_RANK, L(-1, 4)}},
    {"[?,?,?]", ULNA_OP_RESHAPE, {F(6), I(3)}},
    {"[...]", ULNA_OP_SQUEEZE, {F(ANY, 1)}},
    {"[?,1,3]", ULNA_OP_UNSQUEEZE, {F(ANY, 3), L(-2)}},
    {"[?,?]", ULNA_OP_TRANSPOSE, {ANY_RANK, L(1, 0)}},
    {"[5,?]", ULNA_OP_SLICE, {F(5, 6), I(1), I(1), L(1)}},
    {"[?,3]", ULNA_OP_CONCAT, {F(ANY, ANY), F(2, 3)}},
    {"[?,6]", ULNA_OP_PAD, {F(ANY, 3), L(1, 1, 1, 2)}},
    {"[?,4]", ULNA_OP_BROADCAST, {F(1, 4), I(2)}},
    {"[2,?,7,4]", ULNA_OP_GATHER, {F(2, 3, 4), I(ANY, 7)}, {.gather = {1}}},
    {"[?]", ULNA_OP_SHAPE, {ANY_RANK}},
    {"[?,1]", ULNA_OP_REDUCE, {F(ANY, ANY), L(1)}, {.reduce.keep_axes = true}},
    {"[?,?,6,8]", ULNA_OP_CONVOLUTION, {F(ANY, ANY, 8, ANY), F(8, 3, 3, 2)}},
    {"[?,20,2]", ULNA_OP_MATMUL, {F(ANY, 20, ANY), F(8, 2)}},
    {"[?,2,4]", ULNA_OP_RECURRENCE, {F(ANY, 2, 4), F(4, 4), F(ANY, 4)}},
    {"[?,5,2]", ULNA_OP_FOURIER, {F(ANY, ANY, 1), L(8)}, {.fourier = {1, false, true}}},
};

static const example REFUSED[] = {
    {"no unary function", ULNA_OP_UNARY, {F(1)}, {.unary = {ULNA_UNARY_COUNT}}},
    {"do not broadcast", ULNA_OP_BINARY, {F(2, 3), F(2)}},
    {"plain integers", ULNA_OP_BINARY, {F(2), F(2)}, {.binary = {ULNA_XOR}}},
    {"must be bool", ULNA_OP_SELECT, {F(2), F(2), F(2)}},
    {"do not fill", ULNA_OP_RESHAPE, {F(2, 3), L(4, -1)}},
    {"do not fill", ULNA_OP_RESHAPE, {F(2, 3), L(0, -1)}},
    {"only one", ULNA_OP_RESHAPE, {F(2, 3), L(-1, -1)}},
    {"is outside", ULNA_OP_RESHAPE, {F(2, 3), L(-2, -3)}},
    {"cannot be dropped", ULNA_OP_SQUEEZE, {F(2, 1), L(0)}},
    {"more than 8 axes", ULNA_OP_UNSQUEEZE, {F(1, 1, 1, 1, 1, 1, 1), L(0, 1)}},
    {"named twice", ULNA_OP_TRANSPOSE, {F(2, 3), L(1, -1)}},
    {"no axis 2", ULNA_OP_SLICE, {F(2, 3), L(0), L(1), L(2)}},
    {"must have shape [?,3]", ULNA_OP_CONCAT, {F(2, 3), F(2, 4)}},
    {"must be float32", ULNA_OP_CONCAT, {F(2), I(2)}},
    {"crop more", ULNA_OP_PAD, {F(2), L(-2, -1)}},
    {"too large", ULNA_OP_PAD, {F(2), L(INT64_MAX, INT64_MIN)}},
    {"only with a constant", ULNA_OP_PAD, {F(0), L(1, 1)}, {.pad = {ULNA_PAD_WRAP}}},
    {"past the limit", ULNA_OP_TILE, {F(1 << 25, 2), L(1 << 25, 1)}},
    {"multiple of 4", ULNA_OP_DEPTH_SHUFFLE, {F(1, 2, 2, 6)}, {.depth_shuffle = {2, true}}},
    {"at least 1", ULNA_OP_BATCH_SHUFFLE, {F(1, 2, 2), L(0)}},
    {"batch axes", ULNA_OP_GATHER, {F(2, 3), I(3, 1)}, {.gather = {1, 1}}},
    {"reach past", ULNA_OP_GATHER_ELEMENTS, {F(2, 3), I(5, 4)}},
    {"more axes", ULNA_OP_GATHER_ND, {F(2, 3), I(3)}},
    {"the updates", ULNA_OP_SCATTER_ND, {F(2, 3), I(4, 1), F(4, 2)}},
    {"step cannot be 0", ULNA_OP_RANGE, {L(0), L(1), L(0)}},
    {"cannot have", ULNA_OP_RANGE, {L(INT64_MIN), L(INT64_MAX), L(1)}},
    {"no extreme", ULNA_OP_ARG_REDUCE, {F(0, 2)}},
    {"no axis -3", ULNA_OP_SOFTMAX, {F(2, 2)}, {.softmax = {-3}}},
    {"larger than the input", ULNA_OP_NORMALIZE, {F(1, 2), F(3, 2)}},
    {"multiple of 4", ULNA_OP_CONVOLUTION, {F(1, 5, 6), F(2, 1, 4)}},
    {"number of filters", ULNA_OP_CONVOLUTION, {F(1, 5, 6), F(4, 1, 2)}},
    {"does not fit", ULNA_OP_CONVOLUTION, {F(1, 2, 1), F(1, 3, 1)}},
    {"the bias", ULNA_OP_CONVOLUTION, {F(1, 2, 1), F(3, 1, 1), F(2)}},
    {"cannot span",
     ULNA_OP_TRANSPOSED_CONVOLUTION,
     {F(1, 2, 1), F(1, 1, 1)},
     {.convolution.window.before = {3}}},
    {"cannot multiply", ULNA_OP_MATMUL, {F(2, 3), F(2, 3)}},
    {"0 taps", ULNA_OP_POOL, {F(1, 4, 1)}},
    {"cannot grow", ULNA_OP_RESIZE, {F(0), L(2)}},
    {"does not take", ULNA_OP_RESIZE, {F(4), L(2), L(1000)}},
    {"the grid", ULNA_OP_GRID_SAMPLE, {F(1, 2, 2, 1), F(1, 2, 2, 3)}},
    {"at least one bin", ULNA_OP_ROI_ALIGN, {F(1, 2, 2, 1), F(1, 4), I(1)}},
    {"one or two parts", ULNA_OP_FOURIER, {F(4, 3)}},
    {"the hidden state", ULNA_OP_RECURRENCE, {F(3, 2, 4), F(4, 4), F(1, 4)}},
    {"needs a cell state",
     ULNA_OP_RECURRENCE,
     {F(3, 2, 4), F(4, 1), F(2, 1)},
     {.recurrence = {ULNA_CELL_LSTM}}},
    {"must be int32",
     ULNA_OP_INTEGER_LSTM,
     {F(3, 2, 4), F(4, 1), F(2, 1), F(2, 1)},
     {.recurrence = {ULNA_CELL_LSTM}}},
    {"3 elements", ULNA_OP_TOP_K, {F(2), L(3)}},
    {"the boxes", ULNA_OP_SUPPRESS, {F(1, 5, 4), F(1, 1, 6), L(2)}},
    {"3 scores", ULNA_OP_DETECT, {F(1, 5, 4), F(1, 5, 2), F(5, 4)}, {.detect = {3, 1, 1}}},
};

static ulna_value *add_example(ulna_builder *builder, const example *node) {
    ulna_value *inputs[MOST_INPUTS];
    size_t count = 0;
    for (; count < MOST_INPUTS && node->inputs[count].kind != ABSENT; count++) {
        const operand *input = &node->inputs[count];
        inputs[count] =
            input->kind == LIST
                ? ulna_emit_integers(builder, input->shape.dims, (size_t)input->shape.rank)
                : graph_input(builder, input->kind == FLOATS ? ULNA_FLOAT32 : ULNA_INT64,
                              input->shape);
    }
    return ulna_emit(builder, node->op, &node->attributes, inputs, count, nullptr);
}

static void what_follows_from_partial_shapes_is_inferred(void **state) {
    (void)state;
    for (size_t index = 0; index < ULNA_COUNT(PARTIAL); index++) {
        ulna_builder *builder = graph_start();
        graph_expect_shape(builder, add_example(builder, &PARTIAL[index]), PARTIAL[index].expected);
        ulna_builder_free(builder);
    }
}

static void bad_nodes_are_refused_with_their_cause(void **state) {
    (void)state;
    for (size_t index = 0; index < ULNA_COUNT(REFUSED); index++) {
        ulna_builder *builder = graph_start();
        add_example(builder, &REFUSED[index]);
        graph_expect_refusal(builder, REFUSED[index].expected);
    }
}

/* A branch that takes a [2,3] and gives its first `rows` rows. */
static ulna_builder *add_branch(ulna_builder *builder, int64_t rows, ulna_type type) {
    ulna_builder *body = ulna_add_body(builder);
    ulna_value *taken = ulna_emit_slice(body, graph_floats(body, 2, 3), 0, 0, rows);
    ulna_add_output(body, ulna_emit_cast(body, taken, type), nullptr);
    return body;
}

static ulna_value *add_if(ulna_builder *builder, ulna_value *argument, ulna_builder *otherwise) {
    ulna_value *inputs[] = {graph_input(builder, ULNA_BOOL, (ulna_shape){}), argument};
    return ulna_add_node(builder, &(ulna_node_description){
                                      .op = ULNA_OP_IF,
                                      .inputs = inputs,
                                      .input_count = ULNA_COUNT(inputs),
                                      .bodies = {add_branch(builder, 2, ULNA_FLOAT32), otherwise}});
}

static void an_if_keeps_the_dimensions_that_its_branches_share(void **state) {
    (void)state;
    ulna_builder *builder = graph_start();
    ulna_value *y =
        add_if(builder, graph_floats(builder, 2, 3), add_branch(builder, 1, ULNA_FLOAT32));
    graph_expect_shape(builder, y, "[?,3]");
    ulna_builder_free(builder);
}

static void branches_must_suit_their_arguments_and_each_other(void **state) {
    (void)state;
    ulna_builder *builder = graph_start();
    add_if(builder, graph_floats(builder, 2, 3), nullptr);
    graph_expect_refusal(builder, "both branches");
    builder = graph_start();
    add_if(builder, graph_floats(builder, 2, 3), add_branch(builder, 1, ULNA_INT32));
    graph_expect_refusal(builder, "a branch's result must be float32");
    builder = graph_start();
    add_if(builder, graph_floats(builder, 2, 4), add_branch(builder, 1, ULNA_FLOAT32));
    graph_expect_refusal(builder, "an argument must have shape [2,3]");
}

/* A loop whose body gives its one argument back twice. */
static ulna_value *add_loop(ulna_builder *builder, size_t carried_count) {
    ulna_builder *body = ulna_add_body(builder);
    graph_input(body, ULNA_INT64, (ulna_shape){});
    ulna_value *x = graph_floats(body, 3);
    ulna_add_output(body, ulna_emit_scalar(body, 1, &(ulna_tensor){.type = ULNA_BOOL}), nullptr);
    ulna_add_output(body, x, nullptr);
    ulna_add_output(body, x, nullptr);
    ulna_value *inputs[] = {ulna_emit_list(builder, 4), nullptr, graph_floats(builder, 3)};
    return ulna_add_node(builder, &(ulna_node_description){.op = ULNA_OP_LOOP,
                                                           .attributes.loop = {carried_count},
                                                           .inputs = inputs,
                                                           .input_count = ULNA_COUNT(inputs),
                                                           .bodies = {body}});
}

static void a_loop_carries_only_what_it_is_given_and_stacks_the_rest(void **state) {
    (void)state;
    ulna_builder *builder = graph_start();
    ulna_value *carried = add_loop(builder, 1);
    graph_expect_shape(builder, carried, "[3]");
    graph_expect_shape(builder, ulna_value_sibling(builder, carried, 1), "[?,3]");
    add_loop(builder, 2);
    graph_expect_refusal(builder, "2 carried values");
}

static void bad_data_fails_the_run(void **state) {
    (void)state;
    static const ulna_op GATHERS[] = {ULNA_OP_GATHER, ULNA_OP_GATHER_ELEMENTS, ULNA_OP_GATHER_ND};
    static const int64_t OUTSIDE[] = {3, -4, INT64_MIN};
    for (size_t index = 0; index < ULNA_COUNT(GATHERS) * ULNA_COUNT(OUTSIDE); index++) {
        ulna_builder *builder = graph_start();
        ulna_value *inputs[] = {
            ulna_emit_list(builder, 1, 2, 3),
            graph_hidden_integers(builder, GRAPH_SHAPE(1), &OUTSIDE[index % ULNA_COUNT(OUTSIDE)])};
        ulna_value *y =
            ulna_emit(builder, GATHERS[index / ULNA_COUNT(OUTSIDE)], nullptr, inputs, 2, nullptr);
        graph_expect_failed_run(builder, y, "outside an axis of size 3");
    }
    ulna_builder *builder = graph_start();
    ulna_value *zero = graph_hidden_integers(builder, GRAPH_SHAPE(1), (int64_t[]){0});
    graph_expect_failed_run(builder, ulna_emit_binary(builder, ULNA_MODULO, zero, zero, nullptr),
                            "divided by zero");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_follows_from_partial_shapes_is_inferred),
        cmocka_unit_test(bad_nodes_are_refused_with_their_cause),
        cmocka_unit_test(an_if_keeps_the_dimensions_that_its_branches_share),
        cmocka_unit_test(branches_must_suit_their_arguments_and_each_other),
        cmocka_unit_test(a_loop_carries_only_what_it_is_given_and_stacks_the_rest),
        cmocka_unit_test(bad_data_fails_the_run),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
