/* Makers of the layers that sum, blend or rank an axis or a window. */
#include "support/random/makers.h"
#include "support/trial.h"

ulna_value *add_pool(generator *g, ulna_value *x) {
    ulna_pool_attributes pool = {
        .pooling = (ulna_pooling)RANDOM_CHOICE(g->trial, ULNA_POOL_MAXIMUM, ULNA_POOL_MAXIMUM,
                                               ULNA_POOL_AVERAGE, ULNA_POOL_AVERAGE, ULNA_POOL_L2)};
    pool.counts_padding = one_in(g->trial, 2);
    pool.round_up = one_in(g->trial, 4);
    pool.window.padding = one_in(g->trial, 3) ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT;
    const bool is_global = pool.window.padding == ULNA_PADDING_EXPLICIT && one_in(g->trial, 6);
    for (int32_t axis = 0; axis < 2; axis++) {
        const int64_t size = size_of(x, 1 + axis);
        pool.size[axis] = is_global && size > 0 ? (int32_t)size : 1 + below(g, 3);
        pool.window.strides[axis] = below(g, 3);
        if (pool.window.padding == ULNA_PADDING_EXPLICIT &&
            (size < pool.size[axis] || !is_global)) {
            pool.window.before[axis] = below(g, pool.size[axis]);
            pool.window.after[axis] =
                size < pool.size[axis] ? pool.size[axis] - 1 - pool.window.before[axis] : 0;
        }
    }
    return inexact_if(
        pool.pooling == ULNA_POOL_L2,
        ulna_emit(g->b, ULNA_OP_POOL, &(ulna_attributes){.pool = pool}, &x, 1, nullptr));
}

ulna_value *add_resize(generator *g, ulna_value *x) {
    ulna_attributes resize = {.resize = {.cubic_coefficient = -0.75F}};
    resize.resize.interpolation = (ulna_interpolation)below(g, ULNA_INTERPOLATE_CUBIC + 1);
    resize.resize.alignment = (ulna_alignment)below(g, ULNA_ALIGN_CENTERS_UNSHIFTED + 1);
    resize.resize.rounding = (ulna_rounding)below(g, ULNA_ROUND_HALF_UP + 1);
    int64_t factors[IMAGE_RANK] = {1, 1, 1, 1};
    int64_t extra[IMAGE_RANK] = {};
    for (int32_t axis = 1; axis <= 2; axis++) {
        factors[axis] = 1 + below(g, 2);
        extra[axis] = RANDOM_CHOICE(g->trial, 0, 0, 1, size_of(x, axis) > 2 ? -2 : 0);
    }
    if (!may_grow(g, x, 2 * factors[1] * factors[2])) {
        return x;
    }
    ulna_value *sizes = combine(g->b, ULNA_MULTIPLY, ulna_emit_shape(g->b, x),
                                ulna_emit_integers(g->b, factors, IMAGE_RANK));
    sizes = combine(g->b, ULNA_ADD, sizes, ulna_emit_integers(g->b, extra, IMAGE_RANK));
    return inexact_if(resize.resize.interpolation != ULNA_INTERPOLATE_NEAREST,
                      ulna_emit(g->b, ULNA_OP_RESIZE, &resize, ULNA_VALUES(x, sizes), nullptr));
}

ulna_value *add_reduce(generator *g, ulna_value *x) {
    const int32_t axis = any_axis(g, x);
    ulna_attributes reduce = {.reduce = {ULNA_REDUCE_SUM, rank_of(x) == 1 || one_in(g->trial, 2)}};
    if (size_of(x, axis) != 0) {
        reduce.reduce.reduction = (ulna_reduction)RANDOM_CHOICE(
            g->trial, ULNA_REDUCE_SUM, ULNA_REDUCE_MEAN, ULNA_REDUCE_MEAN, ULNA_REDUCE_MINIMUM,
            ULNA_REDUCE_MAXIMUM);
    }
    const ulna_tensor result = encoding_like(g, x);
    return ulna_emit(g->b, ULNA_OP_REDUCE, &reduce, ULNA_VALUES(x, ulna_emit_list(g->b, axis)),
                     &result);
}

/* Squeeze and excite. */
ulna_value *add_gate(generator *g, ulna_value *x) {
    ulna_value *mean = mean_over(g->b, x, ulna_emit_list(g->b, 1, 2));
    return combine(g->b, ULNA_MULTIPLY, x, add_unary(g, mean));
}

ulna_value *add_softmax(generator *g, ulna_value *x) {
    const int32_t axis = one_in(g->trial, 2) ? -1 : any_axis(g, x);
    const ulna_attributes softmax = {.softmax = {axis, 1, one_in(g->trial, 4)}};
    const ulna_tensor result =
        encoding_of_span(g, x->tensor.type, softmax.softmax.logarithm ? 8 : 1);
    return inexact_if(true, ulna_emit(g->b, ULNA_OP_SOFTMAX, &softmax, &x, 1, &result));
}

ulna_value *add_normalize(generator *g, ulna_value *x) {
    const ulna_tensor result = encoding_of_span(g, x->tensor.type, 4);
    if (rank_of(x) == IMAGE_RANK && one_in(g->trial, 6)) {
        const ulna_attributes local = {.local_normalize = {1, 2, 1, 0.25F, 0.75F}};
        return inexact_if(true, ulna_emit(g->b, ULNA_OP_LOCAL_NORMALIZE, &local, &x, 1, &result));
    }
    ulna_attributes normalize = {.normalize = {.epsilon = 0.01F}};
    normalize.normalize.normalization = (ulna_normalization)below(g, ULNA_NORMALIZE_LENGTH + 1);
    normalize.normalize.first_axis = below(g, rank_of(x));
    normalize.normalize.last_axis =
        (int32_t)random_integer(g->trial, normalize.normalize.first_axis, rank_of(x) - 1);
    return inexact_if(true, ulna_emit(g->b, ULNA_OP_NORMALIZE, &normalize, &x, 1, &result));
}

/* Layer or RMS normalisation, as exporters spell it. */
ulna_value *add_spelled_normalize(generator *g, ulna_value *x) {
    if (!is_float32(x)) {
        return x;
    }
    ulna_builder *b = g->b;
    ulna_value *axes = ulna_emit_list(b, -1);
    x = one_in(g->trial, 3) ? x : combine(b, ULNA_SUBTRACT, x, mean_over(b, x, axes));
    ulna_value *variance = mean_over(b, apply(b, ULNA_SQUARE, x), axes);
    if (one_in(g->trial, 8)) {
        offer_output(g, variance);
    }
    return combine(b, ULNA_DIVIDE, x,
                   apply(b, ULNA_SQRT, with_number(b, ULNA_ADD, variance, 0.01)));
}

ulna_value *add_cumulate(generator *g, ulna_value *x) {
    ulna_attributes cumulate = {.cumulate.exclusive = one_in(g->trial, 2)};
    cumulate.cumulate.reverse = one_in(g->trial, 2);
    return ulna_emit(g->b, ULNA_OP_CUMULATE, &cumulate,
                     ULNA_VALUES(x, ulna_emit_list(g->b, any_axis(g, x))), nullptr);
}

ulna_value *add_ranking(generator *g, ulna_value *x) {
    const int32_t axis = any_axis(g, x);
    const bool is_smallest = one_in(g->trial, 2);
    if (one_in(g->trial, 2)) {
        const ulna_attributes extreme = {.arg_reduce = {axis, is_smallest, one_in(g->trial, 2)}};
        offer_output(g, ulna_emit(g->b, ULNA_OP_ARG_REDUCE, &extreme, &x, 1, nullptr));
        return x;
    }
    ulna_value *count = ulna_emit_list(g->b, 1 + below(g, ulna_max(size_of(x, axis), 1)));
    x = ulna_emit(g->b, ULNA_OP_TOP_K, &(ulna_attributes){.top_k = {axis, is_smallest}},
                  ULNA_VALUES(x, count), nullptr);
    if (one_in(g->trial, 2)) {
        offer_output(g, ulna_value_sibling(g->b, x, 1));
    }
    return x;
}
