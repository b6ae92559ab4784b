/* The cpu back end's data movement, pools, reductions and resizing against the reference. */
#include "support/agreement.h"

static ulna_tensor any_encoding(cpu_trial *trial, double span) {
    return random_encoding(trial,
                           (ulna_type)RANDOM_CHOICE(trial, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT16,
                                                    ULNA_INT8, ULNA_UINT8, ULNA_INT16),
                           span);
}

static ulna_value *any_input(cpu_trial *trial, int32_t least_rank) {
    const ulna_shape shape = random_shape(trial, (int32_t)random_integer(trial, least_rank, 4),
                                          RANDOM_CHOICE(trial, 500, 5000, 50000));
    return random_input(trial, any_encoding(trial, 2), shape);
}

static int32_t any_axis(cpu_trial *trial, const ulna_value *x) {
    return (int32_t)random_integer(trial, 0, x->tensor.shape.rank - 1);
}

static ulna_value *transpose(cpu_trial *trial, ulna_value *x) {
    int64_t order[ULNA_MAX_RANK] = {};
    for (int64_t axis = 0; axis < x->tensor.shape.rank; axis++) {
        const int64_t place = random_integer(trial, 0, axis);
        order[axis] = order[place];
        order[place] = axis;
    }
    return ulna_emit_transpose(
        trial->builder, x, ulna_emit_integers(trial->builder, order, (size_t)x->tensor.shape.rank));
}

static ulna_value *slice(cpu_trial *trial, ulna_value *x) {
    ulna_builder *builder = trial->builder;
    const int64_t step = RANDOM_CHOICE(trial, 1, 2, 3, -1, -2);
    const int64_t axis = any_axis(trial, x);
    const int64_t start = random_integer(trial, 0, x->tensor.shape.dims[axis] - 1);
    const int64_t end = step > 0 ? INT32_MAX : INT32_MIN;
    return ulna_emit(
        builder, ULNA_OP_SLICE, nullptr,
        ULNA_VALUES(x, ulna_emit_integers(builder, &start, 1), ulna_emit_integers(builder, &end, 1),
                    ulna_emit_integers(builder, &axis, 1), ulna_emit_integers(builder, &step, 1)),
        nullptr);
}

static ulna_value *concatenate(cpu_trial *trial, ulna_value *x) {
    const int32_t axis = any_axis(trial, x);
    ulna_shape shape = x->tensor.shape;
    shape.dims[axis] = random_integer(trial, 1, 3);
    ulna_value *other = random_parameter(trial, x->tensor, shape);
    return ulna_emit_concat(trial->builder, axis, ULNA_VALUES(other, x, other));
}

static ulna_value *pad(cpu_trial *trial, ulna_value *x) {
    const ulna_shape *shape = &x->tensor.shape;
    int64_t pads[2 * ULNA_MAX_RANK];
    for (int32_t index = 0; index < 2 * shape->rank; index++) {
        pads[index] = one_in(trial, 2)
                          ? 0
                          : random_integer(trial, 0, ulna_min(shape->dims[index / 2] - 1, 3));
    }
    const ulna_attributes attributes = {
        .pad = {(ulna_pad_mode)random_integer(trial, ULNA_PAD_CONSTANT, ULNA_PAD_WRAP)}};
    ulna_value *amounts = ulna_add_constant(
        trial->builder,
        &(ulna_tensor){.type = ULNA_INT64, .shape = {2, {shape->rank, 2}}, .data = pads});
    return ulna_emit(trial->builder, ULNA_OP_PAD, &attributes, ULNA_VALUES(x, amounts), nullptr);
}

static ulna_value *tile(cpu_trial *trial, ulna_value *x) {
    int64_t repeats[] = {1, 1, 1, 1};
    repeats[any_axis(trial, x)] = random_integer(trial, 2, 5);
    return ulna_emit(
        trial->builder, ULNA_OP_TILE, nullptr,
        ULNA_VALUES(x, ulna_emit_integers(trial->builder, repeats, (size_t)x->tensor.shape.rank)),
        nullptr);
}

static ulna_value *build_movement(cpu_trial *trial) {
    static ulna_value *(*const MOVES[])(cpu_trial *, ulna_value *) = {transpose,   transpose, slice,
                                                                      concatenate, pad,       tile};
    trial->kernel = "copy";
    trial->compares_each = true;
    const ulna_shape shape =
        random_shape(trial, (int32_t)random_integer(trial, 1, 4), RANDOM_CHOICE(trial, 500, 30000));
    const ulna_tensor encoding =
        one_in(trial, 6) ? (ulna_tensor){.type = ULNA_INT64} : any_encoding(trial, 2);
    return MOVES[trial->seed % ULNA_COUNT(MOVES)](trial, random_input(trial, encoding, shape));
}

static void strided_copies_agree(void **state) {
    (void)state;
    run_trials(180, build_movement);
}

static ulna_value *build_gather(cpu_trial *trial) {
    ulna_value *x = any_input(trial, 1);
    const int32_t axis = any_axis(trial, x);
    const ulna_gather_attributes gather = {axis, (int32_t)random_integer(trial, 0, axis)};
    const int64_t size = x->tensor.shape.dims[axis];
    ulna_shape shape = x->tensor.shape;
    shape.rank = gather.batch_axes + 1;
    shape.dims[gather.batch_axes] = random_integer(trial, 1, ulna_min(2 * size, 300));
    ulna_value *indices = random_constant(
        trial, (ulna_tensor){.type = (ulna_type)RANDOM_CHOICE(trial, ULNA_INT32, ULNA_INT64)},
        shape);
    for (size_t index = 0; index < ulna_shape_count(&shape); index++) {
        ulna_tensor_set(&indices->tensor, index, (double)random_integer(trial, -size, size - 1));
    }
    trial->kernel = "gather";
    return ulna_emit(trial->builder, ULNA_OP_GATHER, &(ulna_attributes){.gather = gather},
                     ULNA_VALUES(x, indices), nullptr);
}

static void gathers_agree(void **state) {
    (void)state;
    run_trials(40, build_gather);
}

static ulna_value *build_shuffle(cpu_trial *trial) {
    const int64_t block = random_integer(trial, 2, 3);
    const bool to_space = one_in(trial, 2);
    const bool is_depth = one_in(trial, 2);
    ulna_shape shape = random_shape(trial, 4, 3000);
    shape.dims[is_depth ? 3 : 0] *= to_space ? block * block : 1;
    shape.dims[1] *= to_space ? 1 : block;
    shape.dims[2] *= to_space ? 1 : block;
    trial->kernel = "copy";
    ulna_value *x = random_input(trial, any_encoding(trial, 2), shape);
    if (is_depth) {
        return ulna_emit(
            trial->builder, ULNA_OP_DEPTH_SHUFFLE,
            &(ulna_attributes){.depth_shuffle = {(int32_t)block, to_space, one_in(trial, 2)}}, &x,
            1, nullptr);
    }
    return ulna_emit(trial->builder, ULNA_OP_BATCH_SHUFFLE,
                     &(ulna_attributes){.batch_shuffle = {to_space}},
                     ULNA_VALUES(x, ulna_emit_list(trial->builder, block, block)), nullptr);
}

static void depth_and_batch_shuffles_agree(void **state) {
    (void)state;
    run_trials(40, build_shuffle);
}

static ulna_value *build_pool(cpu_trial *trial) {
    const int32_t spatial = (int32_t)RANDOM_CHOICE(trial, 1, 2, 2, 3);
    ulna_pool_attributes pool = {(ulna_pooling)(trial->seed % 3), .round_up = one_in(trial, 3),
                                 .counts_padding = one_in(trial, 3)};
    ulna_shape shape = {spatial + 2, {random_integer(trial, 1, 2)}};
    for (int32_t axis = 0; axis < spatial; axis++) {
        pool.size[axis] = (int32_t)random_integer(trial, 1, 3);
        pool.window.strides[axis] = (int32_t)random_integer(trial, 1, 3);
        pool.window.dilations[axis] = (int32_t)RANDOM_CHOICE(trial, 1, 1, 2);
        pool.window.before[axis] = (int32_t)RANDOM_CHOICE(trial, 0, 1, 2);
        pool.window.after[axis] = (int32_t)RANDOM_CHOICE(trial, 0, 1, 2);
        shape.dims[axis + 1] = random_integer(trial, 5, spatial == 3 ? 6 : 20);
    }
    shape.dims[spatial + 1] = random_integer(trial, 1, RANDOM_CHOICE(trial, 4, 90));
    const ulna_tensor encoding = any_encoding(trial, 2);
    const ulna_tensor result = random_encoding(trial, encoding.type, 2);
    trial->is_extreme =
        one_in(trial, 3) && (ulna_is_quantized(&encoding) || pool.pooling == ULNA_POOL_MAXIMUM);
    trial->steps = pool.pooling == ULNA_POOL_L2;
    trial->kernel = "pool";
    ulna_value *x = random_input(trial, encoding, shape);
    return ulna_emit(trial->builder, ULNA_OP_POOL, &(ulna_attributes){.pool = pool}, &x, 1,
                     one_in(trial, 2) ? &result : nullptr);
}

static void pools_agree(void **state) {
    (void)state;
    run_trials(90, build_pool);
}

static ulna_value *build_flat_pool(cpu_trial *trial) {
    const ulna_pool_attributes pool = {ULNA_POOL_AVERAGE, {128, 128}};
    ulna_value *x = random_input(trial, (ulna_tensor){}, (ulna_shape){4, {1, 128, 129, 2}});
    for (size_t index = 0; index < ulna_shape_count(&x->tensor.shape); index++) {
        ulna_tensor_set(&trial->inputs[0], index, 0.7);
    }
    return ulna_emit(trial->builder, ULNA_OP_POOL, &(ulna_attributes){.pool = pool}, &x, 1,
                     nullptr);
}

static void a_large_window_of_equal_values_does_not_drift(void **state) {
    (void)state;
    run_trials(1, build_flat_pool);
}

static ulna_value *build_reduction(cpu_trial *trial) {
    const ulna_reduce_attributes reduce = {(ulna_reduction)(trial->seed % 5), one_in(trial, 2)};
    trial->is_extreme = reduce.reduction >= ULNA_REDUCE_MINIMUM && one_in(trial, 4);
    trial->steps = reduce.reduction == ULNA_REDUCE_PRODUCT;
    /* Long products of quantised values overflow, and a float sum's error grows with its terms. */
    const bool is_short = reduce.reduction == ULNA_REDUCE_PRODUCT;
    trial->magnitude = reduce.reduction == ULNA_REDUCE_SUM ? 0.05 : 1;
    ulna_value *x = is_short
                        ? random_input(trial, any_encoding(trial, 2), random_shape(trial, 3, 100))
                        : any_input(trial, 1);
    const int64_t axes[] = {any_axis(trial, x), any_axis(trial, x), any_axis(trial, x)};
    const ulna_tensor result =
        random_encoding(trial, x->tensor.type, reduce.reduction == ULNA_REDUCE_SUM ? 100 : 2);
    ulna_value *listed =
        ulna_emit_integers(trial->builder, axes, (size_t)random_integer(trial, 0, 3));
    return ulna_emit(trial->builder, ULNA_OP_REDUCE, &(ulna_attributes){.reduce = reduce},
                     ULNA_VALUES(x, listed), &result);
}

static void reductions_agree(void **state) {
    (void)state;
    run_trials(100, build_reduction);
}

static ulna_value *build_integer_reduction(cpu_trial *trial) {
    const ulna_reduce_attributes reduce = {(ulna_reduction)RANDOM_CHOICE(
        trial, ULNA_REDUCE_SUM, ULNA_REDUCE_MINIMUM, ULNA_REDUCE_MAXIMUM)};
    trial->kernel = "reduce";
    ulna_value *x =
        random_input(trial, (ulna_tensor){.type = ULNA_INT32}, random_shape(trial, 3, 20000));
    const int64_t axes[] = {any_axis(trial, x), any_axis(trial, x)};
    return ulna_emit(trial->builder, ULNA_OP_REDUCE, &(ulna_attributes){.reduce = reduce},
                     ULNA_VALUES(x, ulna_emit_integers(trial->builder, axes, 2)), nullptr);
}

static void int32_reductions_wrap_alike(void **state) {
    (void)state;
    run_trials(15, build_integer_reduction);
}

static ulna_value *build_cumulation(cpu_trial *trial) {
    const ulna_cumulate_attributes cumulate = {one_in(trial, 4), one_in(trial, 2),
                                               one_in(trial, 2)};
    trial->kernel = "cumulate";
    ulna_value *x = any_input(trial, 1);
    const int64_t axis = any_axis(trial, x);
    return ulna_emit(trial->builder, ULNA_OP_CUMULATE, &(ulna_attributes){.cumulate = cumulate},
                     ULNA_VALUES(x, ulna_emit_integers(trial->builder, &axis, 1)), nullptr);
}

static void running_sums_agree(void **state) {
    (void)state;
    run_trials(20, build_cumulation);
}

static ulna_value *build_local_normalization(cpu_trial *trial) {
    const ulna_local_normalize_attributes normalize = {
        (int32_t)random_integer(trial, 0, 6), (int32_t)random_integer(trial, 0, 6), 2, 0.3F, 0.75F};
    trial->steps = 1;
    trial->kernel = "local-normalize";
    ulna_value *x = random_input(trial, any_encoding(trial, 2), random_shape(trial, 4, 5000));
    return ulna_emit(trial->builder, ULNA_OP_LOCAL_NORMALIZE,
                     &(ulna_attributes){.local_normalize = normalize}, &x, 1, nullptr);
}

static void local_normalizations_agree(void **state) {
    (void)state;
    run_trials(20, build_local_normalization);
}

static ulna_value *build_search(cpu_trial *trial) {
    trial->is_extreme = one_in(trial, 3);
    trial->kernel = "arg-reduce";
    ulna_value *x = any_input(trial, 1);
    const ulna_arg_reduce_attributes search = {any_axis(trial, x), one_in(trial, 2),
                                               one_in(trial, 2)};
    return ulna_emit(
        trial->builder, ULNA_OP_ARG_REDUCE, &(ulna_attributes){.arg_reduce = search}, &x, 1,
        &(ulna_tensor){.type = (ulna_type)RANDOM_CHOICE(trial, ULNA_INT32, ULNA_INT64)});
}

static void searches_break_ties_alike(void **state) {
    (void)state;
    run_trials(60, build_search);
}

static ulna_value *build_top_k(cpu_trial *trial) {
    const int64_t length = random_integer(trial, 1, RANDOM_CHOICE(trial, 50, 3000));
    const int64_t k = random_integer(trial, 1, ulna_min(length, RANDOM_CHOICE(trial, 5, 200)));
    trial->is_extreme = one_in(trial, 3);
    trial->kernel = "top-k";
    ulna_value *x = random_input(trial, (ulna_tensor){},
                                 (ulna_shape){2, {random_integer(trial, 1, 5), length}});
    ulna_value *values =
        ulna_emit(trial->builder, ULNA_OP_TOP_K, &(ulna_attributes){.top_k = {-1}},
                  ULNA_VALUES(x, ulna_emit_integers(trial->builder, &k, 1)), nullptr);
    return ulna_value_sibling(trial->builder, values, trial->seed % 2);
}

static void the_largest_few_are_the_same(void **state) {
    (void)state;
    run_trials(40, build_top_k);
}

static ulna_value *build_softmax(cpu_trial *trial) {
    trial->magnitude = (double)RANDOM_CHOICE(trial, 1, 10, 1000);
    trial->steps = 1;
    trial->kernel = "softmax";
    ulna_value *x = any_input(trial, 1);
    const ulna_softmax_attributes softmax = {
        any_axis(trial, x), (float)RANDOM_CHOICE(trial, 1, 1, 3, -1), one_in(trial, 3)};
    const ulna_tensor result = random_encoding(trial, x->tensor.type, softmax.logarithm ? 16 : 1);
    return ulna_emit(trial->builder, ULNA_OP_SOFTMAX, &(ulna_attributes){.softmax = softmax}, &x, 1,
                     &result);
}

static void softmaxes_agree(void **state) {
    (void)state;
    run_trials(60, build_softmax);
}

static ulna_value *build_normalization(cpu_trial *trial) {
    trial->steps = 1;
    trial->kernel = "normalize";
    ulna_value *x = any_input(trial, 1);
    const ulna_shape *shape = &x->tensor.shape;
    const int32_t first = any_axis(trial, x);
    const ulna_normalize_attributes normalize = {
        (ulna_normalization)(trial->seed % 3), first,
        (int32_t)random_integer(trial, first, shape->rank - 1), 1e-3F};
    ulna_shape channels = {1, {one_in(trial, 3) ? 1 : shape->dims[shape->rank - 1]}};
    if (one_in(trial, 2)) {
        channels = *shape;
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            channels.dims[axis] = one_in(trial, 2) ? 1 : shape->dims[axis];
        }
    }
    ulna_value *scale =
        one_in(trial, 3) ? nullptr : random_parameter(trial, (ulna_tensor){}, channels);
    ulna_value *bias =
        one_in(trial, 3) ? nullptr : random_parameter(trial, (ulna_tensor){}, channels);
    const ulna_tensor result = random_encoding(trial, x->tensor.type, 6);
    return ulna_emit(trial->builder, ULNA_OP_NORMALIZE, &(ulna_attributes){.normalize = normalize},
                     ULNA_VALUES(x, scale, bias), &result);
}

static void normalizations_agree(void **state) {
    (void)state;
    run_trials(120, build_normalization);
}

static ulna_value *build_fourier(cpu_trial *trial) {
    const int64_t length = RANDOM_CHOICE(trial, 1, 2, 8, 15, 49, 128, 400, 512);
    const ulna_shape shape = {3,
                              {random_integer(trial, 1, 40),
                               one_in(trial, 2) ? length : random_integer(trial, 1, 2 * length),
                               random_integer(trial, 1, 2)}};
    const ulna_attributes attributes = {
        .fourier = {.axis = 1, .inverse = one_in(trial, 3), .one_sided = one_in(trial, 2)}};
    trial->kernel = "fourier";
    return ulna_emit(trial->builder, ULNA_OP_FOURIER, &attributes,
                     ULNA_VALUES(random_input(trial, (ulna_tensor){}, shape),
                                 ulna_emit_integers(trial->builder, &length, 1)),
                     nullptr);
}

static void fourier_transforms_agree(void **state) {
    (void)state;
    run_trials(40, build_fourier);
}

static ulna_value *build_resize(cpu_trial *trial) {
    const ulna_resize_attributes resize = {
        (ulna_interpolation)(trial->seed % 3),
        (ulna_alignment)random_integer(trial, ULNA_ALIGN_ORIGIN, ULNA_ALIGN_CENTERS_UNSHIFTED),
        (ulna_rounding)random_integer(trial, ULNA_ROUND_DOWN, ULNA_ROUND_HALF_UP),
        -0.75F,
        one_in(trial, 4),
        one_in(trial, 4)};
    trial->steps = resize.interpolation != ULNA_INTERPOLATE_NEAREST;
    trial->kernel = "resize";
    ulna_value *x = random_input(trial, any_encoding(trial, 2),
                                 random_shape(trial, 4, RANDOM_CHOICE(trial, 300, 6000)));
    ulna_shape sizes = x->tensor.shape;
    const bool enlarges_planes = one_in(trial, 2);
    const int32_t first = (int32_t)random_integer(trial, 0, 2);
    for (int32_t count = enlarges_planes ? 2 : (int32_t)random_integer(trial, 0, 3); count-- > 0;) {
        const int32_t axis = enlarges_planes ? first + count : any_axis(trial, x);
        const int64_t size = x->tensor.shape.dims[axis];
        sizes.dims[axis] = random_integer(trial, enlarges_planes ? size : 1, 2 * size + 3);
    }
    return ulna_emit(trial->builder, ULNA_OP_RESIZE, &(ulna_attributes){.resize = resize},
                     ULNA_VALUES(x, ulna_emit_integers(trial->builder, sizes.dims, 4)), nullptr);
}

static ulna_value *build_resize_into_int32(cpu_trial *trial) {
    static const float SCALE = 0.01F;
    const ulna_attributes linear = {.resize = {ULNA_INTERPOLATE_LINEAR}};
    trial->steps = 1;
    ulna_value *x =
        random_input(trial, (ulna_tensor){.type = ULNA_FLOAT32}, (ulna_shape){2, {3, 40}});
    return ulna_emit(trial->builder, ULNA_OP_RESIZE, &linear,
                     ULNA_VALUES(x, ulna_emit_integers(trial->builder, (int64_t[]){3, 80}, 2)),
                     &(ulna_tensor){.type = ULNA_INT32, .quantization = {1, &SCALE}});
}

static void resizes_agree(void **state) {
    (void)state;
    run_trials(90, build_resize);
    run_trials(1, build_resize_into_int32);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strided_copies_agree),
        cmocka_unit_test(depth_and_batch_shuffles_agree),
        cmocka_unit_test(gathers_agree),
        cmocka_unit_test(pools_agree),
        cmocka_unit_test(a_large_window_of_equal_values_does_not_drift),
        cmocka_unit_test(reductions_agree),
        cmocka_unit_test(int32_reductions_wrap_alike),
        cmocka_unit_test(running_sums_agree),
        cmocka_unit_test(local_normalizations_agree),
        cmocka_unit_test(searches_break_ties_alike),
        cmocka_unit_test(the_largest_few_are_the_same),
        cmocka_unit_test(softmaxes_agree),
        cmocka_unit_test(normalizations_agree),
        cmocka_unit_test(fourier_transforms_agree),
        cmocka_unit_test(resizes_agree),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
