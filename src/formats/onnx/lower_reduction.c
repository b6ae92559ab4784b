/* Reductions, running totals, softmax and the losses. */
#include <math.h>

#include "formats/onnx/lowering.h"

/* As REDUCE takes them: null for all. In ONNX an empty list also means all, unless a flag says not.
 */
static ulna_value *reduced_axes(ulna_onnx_call *call) {
    ulna_value *axes = ulna_onnx_argument(call, 1, "axes");
    if (ulna_onnx_flag(call, "noop_with_empty_axes", false)) {
        return axes == nullptr ? ulna_emit_integers(call->builder, nullptr, 0)
                               : as_vector(call, axes);
    }
    if (axes == nullptr || ulna_onnx_known_size(axes, 0) == 0) {
        return nullptr;
    }
    axes = as_vector(call, axes);
    if (ulna_onnx_known_size(axes, 0) != ULNA_UNKNOWN) {
        return axes;
    }
    ulna_value *is_empty = with_number(call, ULNA_EQUAL, shape_of(call, axes), 0);
    ulna_value *end = where(call, is_empty, list(call, ULNA_MAX_RANK), list(call, 0));
    ulna_value *all = axes_from(call, input(call, 0), 0);
    return join(call, 0, axes, emit(call, ULNA_OP_SLICE, nullptr, all, list(call, 0), end));
}

static ulna_value *reduce_as_asked(ulna_onnx_call *call, ulna_reduction reduction, ulna_value *x) {
    return reduce(call, reduction, x, reduced_axes(call), ulna_onnx_flag(call, "keepdims", true));
}

static ulna_value *lower_reduce(ulna_onnx_call *call) {
    return reduce_as_asked(call, (ulna_reduction)call->variant, input(call, 0));
}

static ulna_value *lower_sum_of(ulna_onnx_call *call) {
    ulna_value *terms = unary(call, (ulna_unary_function)call->variant, input(call, 0));
    return reduce_as_asked(call, ULNA_REDUCE_SUM, terms);
}

static ulna_value *lower_reduce_l2(ulna_onnx_call *call) {
    return unary(call, ULNA_SQRT, lower_sum_of(call));
}

static ulna_value *lower_reduce_log_sum(ulna_onnx_call *call) {
    return unary(call, ULNA_LOG, lower_reduce(call));
}

static ulna_value *lower_reduce_log_sum_exp(ulna_onnx_call *call) {
    ulna_value *given = input(call, 0);
    ulna_value *x = ulna_is_float(&given->tensor) ? given : cast(call, given, ULNA_FLOAT64);
    ulna_value *largest = reduce(call, ULNA_REDUCE_MAXIMUM, x, reduced_axes(call), true);
    ulna_value *is_finite = with_number(call, ULNA_LESS, unary(call, ULNA_ABS, largest), INFINITY);
    ulna_value *shift = where(call, is_finite, largest, number(call, 0, x));
    ulna_value *terms = unary(call, ULNA_EXP, subtract(call, x, shift));
    ulna_value *logarithm = unary(call, ULNA_LOG, reduce_as_asked(call, ULNA_REDUCE_SUM, terms));
    return cast(call, add(call, logarithm, reshape(call, shift, shape_of(call, logarithm))),
                type_of(given));
}

static ulna_value *lower_arg_reduce(ulna_onnx_call *call) {
    const ulna_attributes attributes = {
        .arg_reduce = {.axis = ulna_onnx_integer(call, "axis", 0),
                       .smallest = call->variant,
                       .last_wins = ulna_onnx_flag(call, "select_last_index", false),
                       .keep_axis = ulna_onnx_flag(call, "keepdims", true)}};
    return emit(call, ULNA_OP_ARG_REDUCE, &attributes, input(call, 0));
}

static ulna_value *lower_cumulate(ulna_onnx_call *call) {
    const ulna_attributes attributes = {
        .cumulate = {.product = call->variant,
                     .exclusive = ulna_onnx_flag(call, "exclusive", false),
                     .reverse = ulna_onnx_flag(call, "reverse", false)}};
    return emit(call, ULNA_OP_CUMULATE, &attributes, input(call, 0), input(call, 1));
}

/* log(exp(a) + exp(b)). Equal infinities have no difference, so a tie's gap is set to 0. */
static ulna_value *log_add_exp(ulna_onnx_call *call, ulna_value *a, ulna_value *b) {
    ulna_value *gap = where(call, binary(call, ULNA_EQUAL, a, b), number(call, 0, a),
                            unary(call, ULNA_ABS, subtract(call, a, b)));
    return add(call, binary(call, ULNA_MAXIMUM, a, b),
               unary(call, ULNA_SOFTPLUS, unary(call, ULNA_NEGATE, gap)));
}

static ulna_value *lower_log_cum_sum_exp(ulna_onnx_call *call) {
    const int32_t axis = ulna_onnx_integer(call, "axis", 0);
    ulna_value *x = input(call, 0);
    ulna_value *one_slice = reduce(call, ULNA_REDUCE_SUM, x, list(call, axis), false);
    ulna_value *start = broadcast(call, number(call, -INFINITY, x), shape_of(call, one_slice));
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    ulna_value *total = ulna_onnx_loop_carry(&loop, start);
    total = log_add_exp(&loop.inner, total, ulna_onnx_loop_scan(&loop, x, axis));
    ulna_onnx_loop_proceed(&loop, nullptr);
    ulna_onnx_loop_yield(&loop, total);
    ulna_onnx_loop_yield(&loop, total);
    ulna_value *totals =
        sibling(call, ulna_onnx_loop_close(&loop, dimension(call, x, axis), nullptr), 1);
    return reshape(call, ulna_onnx_move_first_axis(call, totals, axis), shape_of(call, x));
}

static ulna_value *lower_softmax(ulna_onnx_call *call) {
    return ulna_onnx_softmax(call, input(call, 0), call->scope->opset, call->variant);
}

static ulna_value *mark_largest(ulna_onnx_call *call, ulna_value *x, int32_t axis) {
    const ulna_attributes attributes = {.arg_reduce = {.axis = axis, .keep_axis = true}};
    ulna_value *largest = emit(call, ULNA_OP_ARG_REDUCE, &attributes, x);
    ulna_value *candidates = ulna_onnx_along(call, places(call, x, axis), x, axis);
    return cast(call, binary(call, ULNA_EQUAL, largest, candidates), type_of(x));
}

static ulna_value *lower_hardmax(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    if (call->scope->opset >= 13) {
        return mark_largest(call, x, ulna_onnx_integer(call, "axis", -1));
    }
    ulna_value *rows = ulna_onnx_flatten(call, x, ulna_onnx_integer(call, "axis", 1));
    return reshape(call, mark_largest(call, rows, 1), shape_of(call, x));
}

/* ---- Losses ---- */

static ulna_value *negative_log_likelihood(ulna_onnx_call *call, ulna_value *likelihoods) {
    enum { MEAN, SUM, NONE };
    static const ulna_onnx_choice reductions[] = {{"mean", MEAN}, {"sum", SUM}, {"none", NONE}, {}};
    ulna_value *targets = cast(call, input(call, 1), ULNA_INT64);
    ulna_value *counts = broadcast(call, truth(call), shape_of(call, targets));
    if (ulna_onnx_find(call, "ignore_index") != nullptr) {
        ulna_value *ignored = integer(call, ulna_onnx_long(call, "ignore_index", 0));
        counts = binary(call, ULNA_NOT_EQUAL, targets, ignored);
        targets = where(call, counts, targets, integer(call, 0));
    }
    ulna_value *zero = number(call, 0, likelihoods);
    ulna_value *weights = input(call, 2) == nullptr ? number(call, 1, likelihoods)
                                                    : gather(call, input(call, 2), 0, targets);
    ulna_value *picked = emit(call, ULNA_OP_GATHER_ELEMENTS, &(ulna_attributes){.gather = {1}},
                              likelihoods, unsqueeze(call, targets, 1));
    ulna_value *losses =
        multiply(call, unary(call, ULNA_NEGATE, squeeze(call, picked, 1)), weights);
    losses = where(call, counts, losses, zero);
    const int reduction = ulna_onnx_choose(call, "reduction", reductions);
    if (reduction == NONE) {
        return losses;
    }
    ulna_value *sum = reduce(call, ULNA_REDUCE_SUM, losses, nullptr, false);
    weights = where(call, counts, weights, zero);
    return reduction == SUM
               ? sum
               : divide(call, sum, reduce(call, ULNA_REDUCE_SUM, weights, nullptr, false));
}

static ulna_value *lower_likelihood_loss(ulna_onnx_call *call) {
    return negative_log_likelihood(call, input(call, 0));
}

static ulna_value *lower_cross_entropy_loss(ulna_onnx_call *call) {
    ulna_value *likelihoods = softmax(call, input(call, 0), 1, true);
    set_output(call, 1, likelihoods);
    return negative_log_likelihood(call, likelihoods);
}

const ulna_onnx_operator ULNA_ONNX_REDUCTION[] = {
    {"ArgMax", lower_arg_reduce, 1, false},
    {"ArgMin", lower_arg_reduce, 1, true},
    {"CumProd", lower_cumulate, 2, true},
    {"CumSum", lower_cumulate, 2, false},
    {"Hardmax", lower_hardmax, 1},
    {"LogCumSumExp", lower_log_cum_sum_exp, 1, .traits = ULNA_ONNX_WIDENS},
    {"LogSoftmax", lower_softmax, 1, true},
    {"NegativeLogLikelihoodLoss", lower_likelihood_loss, 2, .traits = ULNA_ONNX_WIDENS},
    {"ReduceL1", lower_sum_of, 1, ULNA_ABS},
    {"ReduceL2", lower_reduce_l2, 1, ULNA_SQUARE, ULNA_ONNX_WIDENS},
    {"ReduceLogSum", lower_reduce_log_sum, 1, ULNA_REDUCE_SUM, ULNA_ONNX_WIDENS},
    {"ReduceLogSumExp", lower_reduce_log_sum_exp, 1, .traits = ULNA_ONNX_WIDENS},
    {"ReduceMax", lower_reduce, 1, ULNA_REDUCE_MAXIMUM},
    {"ReduceMean", lower_reduce, 1, ULNA_REDUCE_MEAN},
    {"ReduceMin", lower_reduce, 1, ULNA_REDUCE_MINIMUM},
    {"ReduceProd", lower_reduce, 1, ULNA_REDUCE_PRODUCT},
    {"ReduceSum", lower_reduce, 1, ULNA_REDUCE_SUM},
    {"ReduceSumSquare", lower_sum_of, 1, ULNA_SQUARE, ULNA_ONNX_WIDENS},
    {"Softmax", lower_softmax, 1, false},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy_loss, 2, .traits = ULNA_ONNX_WIDENS},
    {},
};
