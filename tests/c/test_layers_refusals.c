/* Layers that are given bad parameters, or none, fail their builder with the cause. */
#include "support/graphs.h"

typedef struct fixture {
    ulna_builder *builder;
    ulna_value *x; /* [2,4,4,6] */
    ulna_value *parts[3];
} fixture;

static fixture start(void) {
    ulna_builder *builder = graph_start();
    return (fixture){builder, graph_floats(builder, 2, 4, 4, 6)};
}

static void expect_refusal(fixture *graph, const char *words) {
    graph_expect_refusal(graph->builder, words);
    *graph = start();
}

static void bad_image_parameters_are_named(void **state) {
    (void)state;
    fixture at = start();
    /* NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): that is the mistake */
    ulna_add_activation(at.builder, at.x, (ulna_activation){ULNA_ACTIVATION_GELU + 1}, nullptr);
    expect_refusal(&at, "no activation function");
    ulna_add_depth_to_space(at.builder, at.x, 1, ULNA_CHANNELS_FIRST + 1);
    expect_refusal(&at, "no layout");
    /* NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange) */
    ulna_add_space_to_depth(at.builder, at.x, 3, ULNA_CHANNELS_LAST);
    expect_refusal(&at, "the height, 4, must be a multiple of 3");
    ulna_add_batch_to_space(at.builder, at.x, ulna_emit_list(at.builder, 2),
                            ulna_emit_list(at.builder, -1, 0), ULNA_CHANNELS_LAST);
    expect_refusal(&at, "cannot be negative");
    ulna_add_space_to_batch(at.builder, at.x, ulna_emit_list(at.builder, 2, 2),
                            ulna_emit_list(at.builder, 0, 0), ULNA_CHANNELS_LAST);
    expect_refusal(&at, "two pads or crops for each");
    ulna_add_convolution(at.builder, at.x,
                         &(ulna_convolution_layer){at.x, nullptr, ULNA_WEIGHTS_DEPTHWISE}, nullptr);
    expect_refusal(&at, "does not suit their order");
    ulna_add_resize(at.builder, at.x, ulna_emit_list(at.builder, 2, 2),
                    &(ulna_resize_layer){false, true, true}, nullptr);
    expect_refusal(&at, "both corners and centres");
    ulna_add_l2_normalization(at.builder,
                              graph_input(at.builder, ULNA_FLOAT32, (ulna_shape){ULNA_UNKNOWN}), 0,
                              ULNA_CHANNELS_FIRST, nullptr);
    graph_expect_refusal(at.builder, "needs to know its inputs' ranks");
}

static void bad_slices_and_splits_are_named(void **state) {
    (void)state;
    fixture at = start();
    ulna_add_slice(at.builder, at.x, ulna_emit_list(at.builder, 0, 3, 0, 0),
                   ulna_emit_list(at.builder, 1, 2, 1, 1));
    expect_refusal(&at, "2 places from 3 leave axis 1");
    ulna_value *bounds = ulna_emit_list(at.builder, 0, 0);
    ulna_add_strided_slice(at.builder, at.x,
                           &(ulna_strided_slice_layer){bounds, bounds, .ellipsis_mask = 3});
    expect_refusal(&at, "only one ellipsis");
    bounds = ulna_emit_list(at.builder, 2);
    ulna_add_strided_slice(at.builder, at.x,
                           &(ulna_strided_slice_layer){bounds, bounds, .shrink_mask = 1});
    expect_refusal(&at, "cannot be dropped");
    ulna_add_split(at.builder, at.x, 1, nullptr, at.parts, 3);
    expect_refusal(&at, "do not make up an axis of size 4");
    ulna_add_split(at.builder, at.x, 1, ulna_emit_list(at.builder, -1, -1), at.parts, 2);
    expect_refusal(&at, "do not make up");
    ulna_add_unstack(at.builder, at.x, 0, at.parts, 3);
    expect_refusal(&at, "does not hold 3 parts");
    ulna_add_channel_shuffle(at.builder, at.x, -1, 4);
    graph_expect_refusal(at.builder, "do not fill");
}

/* Every call goes on after the first has failed, and must still give values that are safe to use.
 */
static void missing_values_crash_no_layer(void **state) {
    (void)state;
    fixture at = start();
    ulna_builder *builder = at.builder;
    const ulna_layout layout = ULNA_CHANNELS_FIRST;
    const ulna_lstm_layer no_lstm = {};
    const ulna_pool_attributes no_pool = {};
    ulna_add_split(builder, nullptr, 0, nullptr, at.parts, 2);
    ulna_add_unstack(builder, nullptr, 0, &at.parts[2], 1);
    const ulna_value *values[] = {
        at.parts[1],
        at.parts[2],
        ulna_add_activation(builder, nullptr, (ulna_activation){.a = 1}, nullptr),
        ulna_add_depth_to_space(builder, nullptr, 2, layout),
        ulna_add_space_to_batch(builder, nullptr, nullptr, at.x, layout),
        ulna_add_batch_to_space(builder, nullptr, nullptr, nullptr, layout),
        ulna_add_convolution(builder, nullptr,
                             &(ulna_convolution_layer){.weight_order = ULNA_WEIGHTS_DEPTHWISE},
                             nullptr),
        ulna_add_fully_connected(builder, nullptr, &(ulna_fully_connected_layer){}, nullptr),
        ulna_add_pool(builder, nullptr, &no_pool, layout, nullptr),
        ulna_add_resize(builder, nullptr, nullptr, &(ulna_resize_layer){}, nullptr),
        ulna_add_instance_normalization(builder, nullptr, &(ulna_normalization_layer){}, nullptr),
        ulna_add_batch_normalization(builder, nullptr, &(ulna_normalization_layer){}, nullptr),
        ulna_add_strided_slice(builder, nullptr, &(ulna_strided_slice_layer){}),
        ulna_add_slice(builder, at.x, nullptr, nullptr),
        ulna_add_stack(builder, ULNA_VALUES(nullptr, at.x), 0, nullptr),
        ulna_add_concat(builder, nullptr, 0, 0, nullptr),
        ulna_add_reverse(builder, nullptr, nullptr),
        ulna_add_channel_shuffle(builder, nullptr, 0, 2),
        ulna_add_fill(builder, nullptr, nullptr),
        ulna_add_rank(builder, nullptr),
        ulna_add_one_hot(builder, nullptr, &(ulna_one_hot_layer){}),
        ulna_add_lstm(builder, at.x, &no_lstm).cell,
        ulna_add_lstm(builder, nullptr, &no_lstm).sequence,
    };
    for (size_t index = 0; index < ULNA_COUNT(values); index++) {
        assert_int_equal(ulna_value_tensor(values[index])->shape.rank, ULNA_UNKNOWN);
    }
    graph_expect_refusal(builder, "a value is missing");
}

static void a_channels_first_result_keeps_its_name(void **state) {
    (void)state;
    fixture at = start();
    const ulna_value *y =
        ulna_add_l2_normalization(at.builder, at.x, 0, ULNA_CHANNELS_FIRST, &(ulna_tensor){"y"});
    graph_expect_shape(at.builder, y, "[2,4,4,6]");
    assert_string_equal(ulna_value_tensor(y)->name, "y");
    ulna_builder_free(at.builder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_image_parameters_are_named),
        cmocka_unit_test(bad_slices_and_splits_are_named),
        cmocka_unit_test(missing_values_crash_no_layer),
        cmocka_unit_test(a_channels_first_result_keeps_its_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
