/* The rewrites that move transposes and fold neighbours into layers. */
#include <math.h>

#include "support/trial.h"

static ulna_value *convolved_first(ulna_builder *b, ulna_value *x, int64_t channels) {
    return ulna_emit_channels_first(b, convolved(b, ulna_emit_channels_last(b, x, 4), 1, channels),
                                    4);
}

static ulna_value *padded(ulna_builder *b, ulna_value *x, ulna_value *pads, ulna_value *value) {
    return ulna_emit(b, ULNA_OP_PAD, nullptr, ULNA_VALUES(x, pads, value), nullptr);
}

static ulna_value *bordered(ulna_builder *b, ulna_value *x, ulna_value *value) {
    return padded(b, x, ulna_emit_list(b, 0, 0, 1, 0, 1, 1, 0, 0), value);
}

static ulna_value *pooled(ulna_builder *b, ulna_value *x, ulna_pooling pooling, int32_t size) {
    const ulna_attributes pool = {.pool = {pooling, {size, size}}};
    return ulna_emit(b, ULNA_OP_POOL, &pool, &x, 1, nullptr);
}

static ulna_value *multiplied(ulna_builder *b, ulna_value *x, ulna_value *weights) {
    return ulna_emit(b, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, weights), nullptr);
}

static ulna_value *shuffled(ulna_builder *b, ulna_value *x, bool to_space, int64_t block) {
    const ulna_attributes shuffle = {.batch_shuffle = {to_space}};
    return ulna_emit(b, ULNA_OP_BATCH_SHUFFLE, &shuffle,
                     ULNA_VALUES(x, ulna_emit_list(b, block, block)), nullptr);
}

static void transposes_merge_and_cancel(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = ulna_emit_channels_last(b, float_input(b, DIMS(2, 3, 4, 5)), 4);
    ulna_add_output(b, ulna_emit_channels_first(b, x, 4), nullptr);
    assert_rewrites(b, ulna_emit_transpose(b, x, ulna_emit_list(b, 1, 0, -1, 2)),
                    "merge-transposes", "TRANSPOSE");
}

static void transposes_merge_across_a_reshape_that_only_splits_and_joins(void **state) {
    (void)state;
    for (int64_t rows = 6; rows >= 4; rows -= 2) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x =
            ulna_emit_transpose(b, float_input(b, DIMS(4, 2, 3)), ulna_emit_list(b, 2, 1, 0));
        x = ulna_emit_transpose(b, ulna_emit_reshape(b, x, ulna_emit_list(b, rows, 2, -1)),
                                ulna_emit_list(b, 1, 0, 2));
        if (rows == 6) {
            assert_rewrites(b, x, "merge-transposes", "RESHAPE TRANSPOSE RESHAPE");
        } else {
            assert_leaves(b, x, "merge-transposes");
        }
    }
}

static void a_transpose_of_single_axes_is_a_view(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    assert_rewrites(b, ulna_emit_channels_last(b, float_input(b, DIMS(2, 3, 1, 1)), 4),
                    "transposes-as-reshapes", "RESHAPE");
    b = start_model(nullptr);
    assert_leaves(b, ulna_emit_channels_last(b, float_input(b, DIMS(2, 3, -1, 1)), 4),
                  "transposes-as-reshapes");
}

static void a_channels_first_network_keeps_no_inner_transposes(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = convolved_first(b, float_input(b, DIMS(-1, 3, 4, 5)), 4);
    x = bounded(b, combine(b, ULNA_MULTIPLY, x, seeded_floats(b, DIMS(4, 1, 1))), 0, 6);
    x = combine(b, ULNA_ADD, x, convolved_first(b, x, 4));
    x = combine(b, ULNA_MULTIPLY, x, mean_over(b, x, ulna_emit_list(b, 2, 3)));
    x = ulna_emit_concat(b, 1, ULNA_VALUES(x, ulna_emit_slice(b, x, 1, 0, 2)));
    x = padded(b, x, ulna_emit_list(b, 0, 0, 0, 1, 0, 0, 2, 0), nullptr);
    x = ulna_emit(b, ULNA_OP_SOFTMAX, &(ulna_attributes){.softmax = {1, 1}}, &x, 1, nullptr);
    const ulna_attributes instance = {.normalize = {ULNA_NORMALIZE_VARIANCE, 2, 3, 0.1F}};
    x = ulna_emit(b, ULNA_OP_NORMALIZE, &instance, ULNA_VALUES(x, seeded_floats(b, DIMS(7, 1, 1))),
                  nullptr);
    assert_rewrites(b, convolved_first(b, x, 2), "sink-transposes",
                    "TRANSPOSE CONVOLUTION UNARY CONVOLUTION BINARY REDUCE BINARY SLICE CONCAT PAD "
                    "SOFTMAX NORMALIZE CONVOLUTION TRANSPOSE");
}

static void a_transpose_passes_a_resize_and_ends_in_a_reduction(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = convolved_first(b, float_input(b, DIMS(1, 3, 4, 5)), 4);
    x = ulna_emit(b, ULNA_OP_RESIZE, nullptr, ULNA_VALUES(x, ulna_emit_list(b, 1, 4, 8, 7)),
                  nullptr);
    x = ulna_emit(b, ULNA_OP_ARG_REDUCE, &(ulna_attributes){.arg_reduce = {1}}, &x, 1, nullptr);
    assert_rewrites(b, x, "sink-transposes", "TRANSPOSE CONVOLUTION RESIZE ARG_REDUCE");
}

static void a_transpose_passes_a_reshape_that_joins_neighbours(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *heads[2];
    for (int64_t index = 0; index < 2; index++) {
        ulna_value *x = ulna_emit_channels_first(b, float_input(b, DIMS(1, 2 + index, 4, 3)), 4);
        heads[index] = ulna_emit_reshape(b, x, ulna_emit_list(b, 1, 3, -1));
    }
    assert_rewrites(b, ulna_emit_channels_last(b, ulna_emit_concat(b, 2, heads, 2), 3),
                    "sink-transposes", "RESHAPE RESHAPE CONCAT");
}

static void a_transpose_stays_where_sinking_would_cost_more(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x =
        ulna_emit_transpose(b, float_input(b, DIMS(2, 3, 1)), ulna_emit_list(b, 1, 0, 2));
    ulna_add_output(b, combine(b, ULNA_ADD, x, float_input(b, DIMS(3, 2, 1))), nullptr);
    assert_leaves(b, combine(b, ULNA_ADD, x, seeded_floats(b, DIMS(9))), "sink-transposes");
}

static ulna_value *channels_shuffled(ulna_builder *b, ulna_value *x, ulna_value *permutation) {
    x = ulna_emit_reshape(b, x, ulna_emit_list(b, 2, 2, 3, 4, 5));
    return ulna_emit_reshape(b, ulna_emit_transpose(b, x, permutation),
                             ulna_emit_list(b, 2, 6, 4, 5));
}

static void channels_are_shuffled_channels_last(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = convolved_first(b, float_input(b, DIMS(2, 3, 4, 5)), 6);
    x = channels_shuffled(b, x, ulna_emit_list(b, 0, 2, 1, 3, 4));
    ulna_value *right = convolved_first(b, ulna_emit_slice(b, x, 1, 3, 6), 3);
    x = ulna_emit_concat(b, 1, ULNA_VALUES(ulna_emit_slice(b, x, 1, 0, 3), right));
    x = channels_shuffled(b, x, ulna_emit_list(b, 0, 2, 1, 3, 4));
    assert_rewrites(
        b, convolved_first(b, x, 2), "sink-transposes",
        "TRANSPOSE CONVOLUTION RESHAPE TRANSPOSE RESHAPE SLICE CONVOLUTION SLICE CONCAT "
        "RESHAPE TRANSPOSE RESHAPE CONVOLUTION TRANSPOSE");
}

static void a_last_shuffle_of_channels_or_of_more_takes_one_transpose(void **state) {
    (void)state;
    for (int64_t rows = 3; rows <= 4; rows++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = ulna_emit_channels_first(b, float_input(b, DIMS(2, 4, 5, 6)), 4);
        assert_rewrites(b, channels_shuffled(b, x, ulna_emit_list(b, 0, 2, 1, rows, 7 - rows)),
                        "merge-transposes", "RESHAPE TRANSPOSE RESHAPE");
    }
}

static void a_transpose_that_meets_no_inverse_moves_the_narrower_type(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = ulna_emit_channels_first(b, typed_input(b, ULNA_UINT8, DIMS(2, 3, 4, 5)), 4);
    assert_rewrites(b, ulna_emit_cast(b, x, ULNA_FLOAT32), "narrow-transposes",
                    "TRANSPOSE CONVERT");
    b = start_model(nullptr);
    x = ulna_emit_cast(b, float_input(b, DIMS(2, 3, 4, 5)), ULNA_INT8);
    assert_leaves(b, ulna_emit_channels_first(b, x, 4), "narrow-transposes");
}

static void quantising_moves_before_a_reshape_that_nothing_else_reads(void **state) {
    (void)state;
    const ulna_tensor bytes = {.type = ULNA_INT8, .quantization = {1, FLOATS(0.01F)}};
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = ulna_emit_reshape(b, apply(b, ULNA_ABS, float_input(b, DIMS(2, 6))),
                                          ulna_emit_list(b, 3, 4));
        ulna_value *quantized = ulna_emit(b, ULNA_OP_CONVERT, nullptr, &x, 1, &bytes);
        if (is_shared) {
            ulna_add_output(b, x, nullptr);
            assert_leaves(b, quantized, "hoist-quantization");
        } else {
            assert_rewrites(b, quantized, "hoist-quantization", "UNARY CONVERT RESHAPE");
        }
    }
}

static void a_depth_shuffle_of_planes_moves_its_data_once(void **state) {
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        const ulna_attributes shuffle = {.depth_shuffle = {2, kind % 2 == 1, kind / 2 == 1}};
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = ulna_emit_channels_last(b, float_input(b, DIMS(2, 12, 4, 6)), 4);
        x = ulna_emit(b, ULNA_OP_DEPTH_SHUFFLE, &shuffle, &x, 1, nullptr);
        assert_rewrites(b, ulna_emit_channels_first(b, x, 4), "spell-depth-shuffles",
                        "RESHAPE TRANSPOSE RESHAPE");
        b = start_model(nullptr);
        x = float_input(b, DIMS(2, 4, 6, 12));
        assert_leaves(b, ulna_emit(b, ULNA_OP_DEPTH_SHUFFLE, &shuffle, &x, 1, nullptr),
                      "spell-depth-shuffles");
    }
}

static void a_scale_folds_into_a_product_across_a_view_that_nothing_else_reads(void **state) {
    (void)state;
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = multiplied(b, float_input(b, DIMS(-1, 3)), seeded_floats(b, DIMS(3, 6)));
        x = ulna_emit_reshape(b, x, ulna_emit_list(b, -1, 2, 3));
        ulna_value *scaled = with_number(b, ULNA_MULTIPLY, x, 0.3);
        if (is_shared) {
            ulna_add_output(b, x, nullptr);
            assert_leaves(b, scaled, "fold-into-products");
        } else {
            assert_rewrites(b, scaled, "fold-into-products", "MATMUL RESHAPE");
        }
    }
}

static void only_a_swap_of_the_matrix_axes_becomes_a_flag(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x =
        ulna_emit_transpose(b, float_input(b, DIMS(2, 3, 3)), ulna_emit_list(b, 0, 2, 1));
    assert_rewrites(b, multiplied(b, x, x), "fold-transposes", "MATMUL");
    b = start_model(nullptr);
    x = ulna_emit_transpose(b, float_input(b, DIMS(3, 3, 3)), ulna_emit_list(b, 1, 2, 0));
    assert_leaves(b, multiplied(b, x, x), "fold-transposes");
}

static void pads_fold_into_convolutions_and_pools(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(1, 4, 4, 2));
    ulna_add_output(b, convolved(b, bordered(b, x, nullptr), 3, 2), nullptr);
    ulna_add_output(b, pooled(b, bordered(b, x, nullptr), ULNA_POOL_AVERAGE, 2), nullptr);
    ulna_value *least = float_constant(b, NO_DIMS, FLOATS(-INFINITY));
    ulna_add_output(b, pooled(b, bordered(b, x, least), ULNA_POOL_MAXIMUM, 2), nullptr);
    x = bordered(b, bounded(b, x, 0, 6), nullptr);
    assert_rewrites(b, pooled(b, x, ULNA_POOL_MAXIMUM, 2), "fold-pads",
                    "CONVOLUTION POOL POOL UNARY POOL");
}

static void pads_that_a_layer_cannot_do_stay(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(1, 4, 4, 2));
    ulna_value *one = float_constant(b, NO_DIMS, FLOATS(1));
    ulna_add_output(b, convolved(b, bordered(b, x, one), 3, 2), nullptr);
    ulna_add_output(
        b, convolved(b, padded(b, x, ulna_emit_list(b, 0, 0, 0, 0, 0, 0, 0, 1), nullptr), 3, 2),
        nullptr);
    ulna_add_output(
        b, convolved(b, padded(b, x, ulna_emit_list(b, 0, 0, -1, 1, 0, 0, 0, 0), nullptr), 3, 2),
        nullptr);
    assert_leaves(b, pooled(b, bordered(b, x, nullptr), ULNA_POOL_MAXIMUM, 2), "fold-pads");
}

static void batch_normalization_folds_into_each_kind_of_product(void **state) {
    (void)state;
    const ulna_op ops[] = {ULNA_OP_CONVOLUTION, ULNA_OP_TRANSPOSED_CONVOLUTION, ULNA_OP_MATMUL};
    const char *const names[] = {"CONVOLUTION", "TRANSPOSED_CONVOLUTION", "MATMUL"};
    for (size_t index = 0; index < ULNA_COUNT(ops); index++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = float_input(b, DIMS(1, -1, 4, 2));
        ulna_value *weights =
            seeded_floats(b, ops[index] == ULNA_OP_MATMUL ? DIMS(2, 3) : DIMS(3, 2, 2, 2));
        x = ulna_emit(b, ops[index], nullptr, ULNA_VALUES(x, weights), nullptr);
        x = combine(b, ULNA_SUBTRACT, x, seeded_floats(b, DIMS(3)));
        x = combine(b, ULNA_DIVIDE, x, seeded_floats(b, DIMS(1, 3)));
        x = combine(b, ULNA_MULTIPLY, seeded_floats(b, DIMS(3)), x);
        assert_rewrites(b, with_number(b, ULNA_ADD, x, 2), "fold-into-products", names[index]);
    }
}

static void what_is_no_channels_own_constant_stays_out_of_a_product(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(1, 3, 3, 3));
    ulna_value *shared = convolved(b, x, 1, 3);
    ulna_add_output(b, shared, nullptr);
    ulna_add_output(b, with_number(b, ULNA_MULTIPLY, shared, 2), nullptr);
    ulna_add_output(b, combine(b, ULNA_ADD, convolved(b, x, 1, 3), seeded_floats(b, DIMS(3, 1))),
                    nullptr);
    ulna_add_output(b, combine(b, ULNA_ADD, convolved(b, x, 1, 1), seeded_floats(b, DIMS(3))),
                    nullptr);
    ulna_add_output(b, combine(b, ULNA_DIVIDE, seeded_floats(b, DIMS(3)), convolved(b, x, 1, 3)),
                    nullptr);
    ulna_add_output(b, with_number(b, ULNA_DIVIDE, convolved(b, x, 1, 3), 0), nullptr);
    ulna_add_output(b, with_number(b, ULNA_MULTIPLY, multiplied(b, x, x), 2), nullptr);
    assert_leaves(b,
                  combine(b, ULNA_ADD, multiplied(b, x, seeded_floats(b, DIMS(3))),
                          seeded_floats(b, DIMS(3))),
                  "fold-into-products");
}

static void only_a_pool_over_the_whole_image_is_a_mean(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    assert_rewrites(b, pooled(b, float_input(b, DIMS(-1, 3, 3, 2)), ULNA_POOL_AVERAGE, 3),
                    "pools-as-means", "REDUCE");
    b = start_model(nullptr);
    assert_leaves(b, pooled(b, float_input(b, DIMS(1, 3, 4, 2)), ULNA_POOL_AVERAGE, 3),
                  "pools-as-means");
}

static void channels_spread_through_batches_are_a_depth_shuffle(void **state) {
    (void)state;
    for (int64_t channels = 4; channels <= 8; channels += 4) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = float_input(b, DIMS(1, 2, 3, channels));
        x = shuffled(b, ulna_emit_transpose(b, x, ulna_emit_list(b, 3, 1, 2, 0)), true, 2);
        if (channels == 4) {
            assert_rewrites(b, x, "find-depth-to-space", "DEPTH_SHUFFLE");
        } else {
            assert_leaves(b, x, "find-depth-to-space");
        }
    }
}

static void a_convolution_over_shuffled_batches_is_dilated(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = padded(b, float_input(b, DIMS(2, 5, 5, 2)),
                           ulna_emit_list(b, 0, 0, 2, 3, 2, 3, 0, 0), nullptr);
    x = shuffled(b, bounded(b, convolved(b, shuffled(b, x, false, 2), 3, 2), 0, 6), true, 2);
    assert_rewrites(b, padded(b, x, ulna_emit_list(b, 0, 0, 0, -1, 0, -1, 0, 0), nullptr),
                    "find-dilated-convolutions", "CONVOLUTION UNARY");
    b = start_model(nullptr);
    x = convolved(b, shuffled(b, float_input(b, DIMS(1, 8, 8, 2)), false, 4), 2, 2);
    assert_leaves(b, shuffled(b, x, true, 2), "find-dilated-convolutions");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_merge_and_cancel),
        cmocka_unit_test(transposes_merge_across_a_reshape_that_only_splits_and_joins),
        cmocka_unit_test(a_transpose_of_single_axes_is_a_view),
        cmocka_unit_test(a_channels_first_network_keeps_no_inner_transposes),
        cmocka_unit_test(a_transpose_passes_a_resize_and_ends_in_a_reduction),
        cmocka_unit_test(a_transpose_passes_a_reshape_that_joins_neighbours),
        cmocka_unit_test(a_transpose_stays_where_sinking_would_cost_more),
        cmocka_unit_test(channels_are_shuffled_channels_last),
        cmocka_unit_test(a_last_shuffle_of_channels_or_of_more_takes_one_transpose),
        cmocka_unit_test(a_transpose_that_meets_no_inverse_moves_the_narrower_type),
        cmocka_unit_test(quantising_moves_before_a_reshape_that_nothing_else_reads),
        cmocka_unit_test(a_depth_shuffle_of_planes_moves_its_data_once),
        cmocka_unit_test(a_scale_folds_into_a_product_across_a_view_that_nothing_else_reads),
        cmocka_unit_test(only_a_swap_of_the_matrix_axes_becomes_a_flag),
        cmocka_unit_test(pads_fold_into_convolutions_and_pools),
        cmocka_unit_test(pads_that_a_layer_cannot_do_stay),
        cmocka_unit_test(batch_normalization_folds_into_each_kind_of_product),
        cmocka_unit_test(what_is_no_channels_own_constant_stays_out_of_a_product),
        cmocka_unit_test(only_a_pool_over_the_whole_image_is_a_mean),
        cmocka_unit_test(channels_spread_through_batches_are_a_depth_shuffle),
        cmocka_unit_test(a_convolution_over_shuffled_batches_is_dilated),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
