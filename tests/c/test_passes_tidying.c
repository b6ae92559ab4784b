/* The rewrites that fold, merge and remove nodes: when each applies, and when it must not. */
#include <math.h>

#include "support/trial.h"

static const ulna_tensor BYTES = {
    .type = ULNA_INT8, .quantization = {1, (const float[]){0.05F}, (const int32_t[]){-128}}};

static ulna_value *byte_input(ulna_builder *b, ulna_shape shape) {
    ulna_tensor description = BYTES;
    description.shape = shape;
    return ulna_add_input(b, &description);
}

static ulna_value *broadcast(ulna_builder *b, ulna_value *x, ulna_value *shape) {
    return ulna_emit(b, ULNA_OP_BROADCAST, nullptr, ULNA_VALUES(x, shape), nullptr);
}

static void constants_and_known_shapes_fold(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(2, 2));
    ulna_value *sizes = ulna_emit_cast(b, ulna_emit_shape(b, x), ULNA_FLOAT32);
    assert_rewrites(b, combine(b, ULNA_ADD, x, apply(b, ULNA_EXP, sizes)), "fold-constants",
                    "BINARY");
}

static void every_output_of_a_folded_node_is_replaced(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *top =
        ulna_emit(b, ULNA_OP_TOP_K, nullptr,
                  ULNA_VALUES(seeded_floats(b, DIMS(5)), ulna_emit_list(b, 2)), nullptr);
    ulna_add_output(b, ulna_value_sibling(b, top, 1), nullptr);
    assert_rewrites(b, top, "fold-constants", "");
}

static void a_constant_is_not_blown_up(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    assert_leaves(b, broadcast(b, seeded_floats(b, DIMS(1)), ulna_emit_list(b, 100000)),
                  "fold-constants");
}

static void a_fold_that_fails_is_left_to_the_run(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    trial tried = start_trial(b, with_number(b, ULNA_DIVIDE, ulna_emit_list(b, 1), 0), nullptr);
    assert_failure(ulna_session_run(tried.session, nullptr, 0, nullptr, &tried.error), &tried.error,
                   ULNA_INVALID_ARGUMENT, "zero");
    end_trial(&tried);
}

static void known_dimensions_of_an_unknown_shape_fold(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(-1, 3, 4));
    ulna_value *shape = ulna_emit_cast(b, ulna_emit_shape(b, x), ULNA_INT32);
    ulna_add_output(
        b,
        ulna_emit(b, ULNA_OP_GATHER, nullptr, ULNA_VALUES(shape, ulna_emit_list(b, 2, 1)), nullptr),
        nullptr);
    assert_rewrites(b, ulna_emit_dimension(b, x, 1), "fold-shapes", "");
    b = start_model(nullptr);
    assert_leaves(b, ulna_emit_dimension(b, float_input(b, DIMS(-1, 3)), 0), "fold-shapes");
}

static ulna_value *add_choice(ulna_builder *b, ulna_value *condition, ulna_value *x) {
    ulna_builder *yes = ulna_add_body(b);
    ulna_builder *no = ulna_add_body(b);
    ulna_add_output(yes, apply(yes, ULNA_EXP, float_input(yes, DIMS(2))), nullptr);
    ulna_add_output(no, with_number(no, ULNA_MULTIPLY, float_input(no, DIMS(2)), 1), nullptr);
    return ulna_add_node(b, &(ulna_node_description){.op = ULNA_OP_IF,
                                                     .inputs = (ulna_value *[]){condition, x},
                                                     .input_count = 2,
                                                     .bodies = {yes, no}});
}

static void a_branch_on_a_constant_is_inlined(void **state) {
    (void)state;
    for (int is_true = 0; is_true < 2; is_true++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *condition = ulna_emit_scalar(b, is_true, &(ulna_tensor){.type = ULNA_BOOL});
        assert_rewrites(b, add_choice(b, condition, float_input(b, DIMS(2))), "inline-branches",
                        is_true ? "UNARY" : "");
    }
}

static void bodies_are_rewritten_and_know_their_constant_arguments(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *condition = typed_input(b, ULNA_BOOL, NO_DIMS);
    assert_rewrites(b, add_choice(b, condition, float_input(b, DIMS(2))), "remove-identities",
                    "IF(UNARY)()");
    b = start_model(nullptr);
    condition = typed_input(b, ULNA_BOOL, NO_DIMS);
    assert_rewrites(b, add_choice(b, condition, seeded_floats(b, DIMS(2))), "fold-constants",
                    "IF()()");
}

static void dead_code_goes(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(2));
    apply(b, ULNA_ABS, apply(b, ULNA_EXP, x));
    assert_rewrites(b, apply(b, ULNA_TANH, x), "remove-dead-code", "UNARY");
}

static void equal_siblings_merge_and_unequal_ones_do_not(void **state) {
    (void)state;
    for (int64_t second = 0; second < 2; second++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = float_input(b, DIMS(2));
        ulna_value *y =
            combine(b, ULNA_ADD, ulna_emit_unsqueeze(b, x, 0), ulna_emit_unsqueeze(b, x, second));
        if (second == 0) {
            assert_rewrites(b, y, "merge-duplicates", "UNSQUEEZE BINARY");
        } else {
            assert_leaves(b, y, "merge-duplicates");
        }
    }
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(2));
    ulna_add_output(b, ulna_emit_cast(b, x, ULNA_FLOAT16), nullptr);
    assert_leaves(b, ulna_emit_cast(b, x, ULNA_INT32), "merge-duplicates");
}

static void identities_go(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(2, 3));
    x = ulna_emit_reshape(b, x, ulna_emit_list(b, 2, -1));
    x = ulna_emit_transpose(b, x, ulna_emit_list(b, 0, 1));
    x = ulna_emit_slice(b, x, 1, 0, 9);
    x = ulna_emit(b, ULNA_OP_PAD, nullptr, ULNA_VALUES(x, ulna_emit_list(b, 0, 0, 0, 0)), nullptr);
    x = ulna_emit(b, ULNA_OP_RESIZE, nullptr, ULNA_VALUES(x, ulna_emit_list(b, 2, 3)), nullptr);
    x = ulna_emit(b, ULNA_OP_CONVERT, nullptr, &x, 1, nullptr);
    x = ulna_emit_concat(b, 0, ULNA_VALUES(broadcast(b, x, ulna_emit_list(b, 3))));
    x = bounded(b, with_number(b, ULNA_ADD, x, 0), -INFINITY, INFINITY);
    x = combine(b, ULNA_MULTIPLY, float_constant(b, DIMS(3), FLOATS(1, 1, 1)), x);
    assert_rewrites(b, x, "remove-identities", "");
    b = start_model(nullptr);
    assert_rewrites(b, bounded(b, byte_input(b, DIMS(300)), 0, 13), "remove-identities", "");
}

static void near_identities_stay(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(3));
    ulna_value *reversal[] = {x, ulna_emit_list(b, -1), ulna_emit_list(b, -9), nullptr,
                              ulna_emit_list(b, -1)};
    ulna_add_output(
        b, ulna_emit(b, ULNA_OP_SLICE, nullptr, reversal, ULNA_COUNT(reversal), nullptr), nullptr);
    ulna_add_output(
        b, ulna_emit(b, ULNA_OP_PAD, nullptr, ULNA_VALUES(x, ulna_emit_list(b, 1, -1)), nullptr),
        nullptr);
    ulna_add_output(b, combine(b, ULNA_SUBTRACT, float_constant(b, NO_DIMS, FLOATS(0)), x),
                    nullptr);
    ulna_add_output(b, combine(b, ULNA_ADD, x, float_constant(b, DIMS(1, 1), FLOATS(0))), nullptr);
    ulna_add_output(b, ulna_emit_unary(b, (ulna_unary_attributes){ULNA_LINEAR, 1, 0}, x, &BYTES),
                    nullptr);
    assert_leaves(b, bounded(b, byte_input(b, DIMS(300)), 0, 6), "remove-identities");
}

static void views_of_views_merge_unless_the_second_reads_the_firsts_shape(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = ulna_emit_unsqueeze(b, float_input(b, DIMS(-1, 4)), 0);
    assert_rewrites(b, ulna_emit_reshape(b, x, ulna_emit_list(b, -1)), "merge-reshapes", "RESHAPE");
    b = start_model(nullptr);
    x = ulna_emit_unsqueeze(b, float_input(b, DIMS(-1, 4)), 0);
    const ulna_attributes copying = {.reshape.zero_keeps_dimension = true};
    assert_leaves(
        b,
        ulna_emit(b, ULNA_OP_RESHAPE, &copying, ULNA_VALUES(x, ulna_emit_list(b, 0, -1)), nullptr),
        "merge-reshapes");
}

static void clamps_merge_even_when_their_ranges_do_not_meet(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = with_number(b, ULNA_MAXIMUM, float_input(b, DIMS(50)), -0.25);
    assert_rewrites(b, with_number(b, ULNA_MINIMUM, x, 0.5), "merge-clamps", "UNARY");
    b = start_model(nullptr);
    x = bounded(b, float_input(b, DIMS(50)), -1, -0.5F);
    assert_rewrites(b, bounded(b, x, 0, 1), "merge-clamps", "UNARY");
}

static void clamps_that_round_or_broadcast_stay(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(50));
    ulna_add_output(b, combine(b, ULNA_MAXIMUM, x, float_constant(b, DIMS(1, 1), FLOATS(0))),
                    nullptr);
    x = ulna_emit_unary(b, (ulna_unary_attributes){ULNA_CLAMP, 0, 1}, x, &BYTES);
    assert_leaves(b, bounded(b, x, 0.25F, 0.5F), "merge-clamps");
}

static void only_exact_conversions_are_skipped(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = ulna_emit_cast(b, byte_input(b, DIMS(300)), ULNA_FLOAT32);
    assert_rewrites(b, ulna_emit_convert(b, x, &BYTES), "merge-converts", "");
    const ulna_type lossy[][3] = {{ULNA_FLOAT32, ULNA_FLOAT16, ULNA_FLOAT32},
                                  {ULNA_FLOAT32, ULNA_INT32, ULNA_FLOAT32},
                                  {ULNA_INT8, ULNA_UINT16, ULNA_INT32},
                                  {ULNA_INT8, ULNA_FLOAT32, ULNA_UINT8},
                                  {ULNA_INT32, ULNA_BOOL, ULNA_INT32}};
    for (size_t index = 0; index < ULNA_COUNT(lossy); index++) {
        b = start_model(nullptr);
        x = ulna_emit_cast(b, typed_input(b, lossy[index][0], DIMS(50)), lossy[index][1]);
        assert_leaves(b, ulna_emit_cast(b, x, lossy[index][2]), "merge-converts");
    }
}

static void a_broadcast_goes_only_if_the_other_operand_does_its_work(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *wide = broadcast(b, float_input(b, DIMS(3)), ulna_emit_list(b, 2, 3));
    assert_rewrites(b, combine(b, ULNA_ADD, wide, float_input(b, DIMS(2, 1))), "drop-broadcasts",
                    "BINARY");
    b = start_model(nullptr);
    wide = broadcast(b, float_input(b, DIMS(3)), ulna_emit_list(b, 2, 3));
    assert_leaves(b, combine(b, ULNA_ADD, wide, float_input(b, DIMS(1, 3))), "drop-broadcasts");
}

static void each_rewrite_can_be_left_out_by_its_name(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_model *model = finish_model(b, apply(b, ULNA_ABS, float_input(b, DIMS(2))));
    size_t count = 0;
    for (; ulna_rewrite_name(count) != nullptr; count++) {
        assert_plans_agree(model, nullptr,
                           &(ulna_plan_options){.disabled_rewrites = ulna_rewrite_name(count)}, 1);
    }
    assert_true(count > 0);
    assert_null(ulna_rewrite_name(SIZE_MAX));
    ulna_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_and_known_shapes_fold),
        cmocka_unit_test(every_output_of_a_folded_node_is_replaced),
        cmocka_unit_test(a_constant_is_not_blown_up),
        cmocka_unit_test(a_fold_that_fails_is_left_to_the_run),
        cmocka_unit_test(known_dimensions_of_an_unknown_shape_fold),
        cmocka_unit_test(a_branch_on_a_constant_is_inlined),
        cmocka_unit_test(bodies_are_rewritten_and_know_their_constant_arguments),
        cmocka_unit_test(dead_code_goes),
        cmocka_unit_test(equal_siblings_merge_and_unequal_ones_do_not),
        cmocka_unit_test(identities_go),
        cmocka_unit_test(near_identities_stay),
        cmocka_unit_test(views_of_views_merge_unless_the_second_reads_the_firsts_shape),
        cmocka_unit_test(clamps_merge_even_when_their_ranges_do_not_meet),
        cmocka_unit_test(clamps_that_round_or_broadcast_stay),
        cmocka_unit_test(only_exact_conversions_are_skipped),
        cmocka_unit_test(a_broadcast_goes_only_if_the_other_operand_does_its_work),
        cmocka_unit_test(each_rewrite_can_be_left_out_by_its_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
