/* REDUCE: a sum, mean, product or extreme over some axes. */
#include "ops/reduce.h"

#include <math.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/walk.h"

static const struct {
    ulna_binary_function function;
    double identity;
} REDUCTIONS[] = {
    [ULNA_REDUCE_SUM] = {ULNA_ADD, 0},
    [ULNA_REDUCE_MEAN] = {ULNA_ADD, 0},
    [ULNA_REDUCE_PRODUCT] = {ULNA_MULTIPLY, 1},
    [ULNA_REDUCE_MINIMUM] = {ULNA_MINIMUM, INFINITY},
    [ULNA_REDUCE_MAXIMUM] = {ULNA_MAXIMUM, -INFINITY},
};

float ulna_sum_scale(const ulna_tensor *x, const ulna_tensor *y, int64_t divisor) {
    return ulna_scale(x, 0) / ulna_scale(y, 0) / (float)divisor;
}

void ulna_store_sum(const ulna_tensor *y, size_t index, int64_t sum, float scale) {
    ulna_set_integer(y, index,
                     ulna_round_and_clamp((float)sum * scale, ulna_zero_point(y, 0), y->type));
}

static ulna_status read_axes(const ulna_node *node, uint32_t *mask, ulna_error *error) {
    const int32_t rank = ulna_input(node, 0)->shape.rank;
    if (ulna_input(node, 1) == nullptr) {
        *mask = (1U << rank) - 1;
        return ULNA_OK;
    }
    const ulna_list axes = ulna_list_of(node, 1);
    return ulna_list_to_mask(&axes, rank, mask, error);
}

uint32_t ulna_reduced_axes(const ulna_node *node) {
    uint32_t mask = 0;
    (void)read_axes(node, &mask, nullptr);
    return mask;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_reduce_attributes *reduce = &node->attributes.reduce;
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    ulna_list axes;
    ULNA_TRY(ulna_check_choice(reduce->reduction, ULNA_REDUCE_MAXIMUM, "reduction", error));
    ULNA_TRY(ulna_read_list(node, 1, ULNA_MAX_LIST, &axes, error));
    if (!axes.is_known) {
        ulna_output(node, 0)->shape =
            ulna_unknown_shape(reduce->keep_axes ? x->rank : ULNA_UNKNOWN);
        return ULNA_OK;
    }
    uint32_t mask = 0;
    ULNA_TRY(read_axes(node, &mask, error));
    ulna_output(node, 0)->shape = ulna_reduce_shape(x, mask, reduce->keep_axes);
    return ULNA_OK;
}

/* The elements of x that make one of the result. */
typedef struct group {
    ulna_reduction reduction;
    const ulna_tensor *x;
    size_t first;
    size_t count;
    ulna_walk members;
} group;

static size_t next_member(group *elements) {
    const size_t index = elements->first + elements->members.offset;
    ulna_walk_next(&elements->members);
    return index;
}

static double reduce_reals(group *elements) {
    double result = REDUCTIONS[elements->reduction].identity;
    for (size_t index = 0; index < elements->count; index++) {
        result = ulna_binary_real(REDUCTIONS[elements->reduction].function, result,
                                  ulna_tensor_get(elements->x, next_member(elements)));
    }
    return elements->reduction == ULNA_REDUCE_MEAN ? result / (double)elements->count : result;
}

/* Of stored integers less their zero point, in a group that is not empty. */
static int64_t combine_integers(group *elements) {
    const int32_t zero_point = ulna_zero_point(elements->x, 0);
    int64_t result = ulna_get_integer(elements->x, next_member(elements)) - zero_point;
    for (size_t index = 1; index < elements->count; index++) {
        (void)ulna_binary_integer(REDUCTIONS[elements->reduction].function, result,
                                  ulna_get_integer(elements->x, next_member(elements)) - zero_point,
                                  elements->x->type == ULNA_UINT64, &result);
    }
    return result;
}

static void reduce_group(group *elements, const ulna_tensor *y, size_t index) {
    const ulna_tensor *x = elements->x;
    const bool is_mean = elements->reduction == ULNA_REDUCE_MEAN;
    const bool adds = is_mean || elements->reduction == ULNA_REDUCE_SUM;
    const int64_t divisor = is_mean ? (int64_t)elements->count : 1;
    if (elements->count > 0 && adds && ulna_sums_exactly(x, y)) {
        ulna_store_sum(y, index, combine_integers(elements), ulna_sum_scale(x, y, divisor));
    } else if (elements->count > 0 && ulna_is_plain_integer(x) && ulna_is_plain_integer(y)) {
        int64_t result = 0;
        (void)ulna_binary_integer(ULNA_DIVIDE, combine_integers(elements), divisor,
                                  x->type == ULNA_UINT64, &result);
        ulna_set_integer(y, index, result);
    } else {
        const double result = reduce_reals(elements);
        ulna_tensor_set(y, index, y->type == ULNA_BOOL ? fmax(result, 0) : result);
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *x = &evaluation->inputs[0];
    const uint32_t mask = ulna_reduced_axes(evaluation->node);
    const ulna_shape kept = ulna_reduce_shape(&x->shape, mask, true);
    const ulna_shape reduced = ulna_reduce_shape(&x->shape, ~mask, true);
    ulna_walk groups = ulna_walk_start(&kept, &x->shape);
    group elements = {.reduction = evaluation->node->attributes.reduce.reduction,
                      .x = x,
                      .count = ulna_shape_count(&reduced),
                      .members = ulna_walk_start(&reduced, &x->shape)};
    const size_t count = ulna_shape_count(&kept);
    for (size_t index = 0; index < count; index++) {
        elements.first = groups.offset;
        reduce_group(&elements, &evaluation->outputs[0], index);
        ulna_walk_next(&groups);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_reduce_primitive = {
    .name = "REDUCE",
    .required_inputs = 1,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .infer = infer,
    .evaluate = evaluate,
};
