/* RANGE: evenly spaced numbers, from a start up to but not including a limit. */
#include <math.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"

enum { START, LIMIT, STEP, INPUT_COUNT };

static bool is_integer(const ulna_node *node) {
    return ulna_is_plain_integer(ulna_input(node, START)) &&
           ulna_is_plain_integer(ulna_input(node, LIMIT)) &&
           ulna_is_plain_integer(ulna_input(node, STEP));
}

static double count_integers(const ulna_node *node) {
    const int64_t start = ulna_get_integer(ulna_input(node, START), 0);
    const int64_t limit = ulna_get_integer(ulna_input(node, LIMIT), 0);
    const int64_t step = ulna_get_integer(ulna_input(node, STEP), 0);
    if (step > 0 ? start >= limit : start <= limit) {
        return 0;
    }
    const uint64_t distance = (uint64_t)ulna_max(start, limit) - (uint64_t)ulna_min(start, limit);
    const uint64_t count = (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    return (double)count;
}

static double count_reals(const ulna_node *node) {
    const double distance =
        ulna_tensor_get(ulna_input(node, LIMIT), 0) - ulna_tensor_get(ulna_input(node, START), 0);
    const double steps = distance / ulna_tensor_get(ulna_input(node, STEP), 0);
    /* In float32, steps of 0.1 reach 0.3 exactly. */
    return ceil(ulna_input(node, START)->type == ULNA_FLOAT64 ? steps : (float)steps);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = ulna_unknown_shape(1);
    bool is_known = true;
    for (size_t input = 0; input < INPUT_COUNT; input++) {
        ULNA_TRY(ulna_check_single(ulna_input(node, input), "each input", error));
        is_known &= ulna_is_constant(node->inputs[input]);
    }
    if (!is_known) {
        return ULNA_OK;
    }
    if (ulna_tensor_get(ulna_input(node, STEP), 0) == 0) {
        return ulna_refuse(error, "the step cannot be 0");
    }
    const double count = is_integer(node) ? count_integers(node) : count_reals(node);
    if (isnan(count) || count > (double)ULNA_MAX_ELEMENTS) {
        return ulna_refuse(error, "a range cannot have %g elements", count);
    }
    shape->dims[0] = (int64_t)fmax(count, 0);
    return ULNA_OK;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *start = &evaluation->inputs[START];
    const ulna_tensor *step = &evaluation->inputs[STEP];
    const ulna_tensor *y = &evaluation->outputs[0];
    const bool is_exact = is_integer(evaluation->node) && ulna_is_plain_integer(y);
    for (size_t index = 0; index < (size_t)y->shape.dims[0]; index++) {
        if (is_exact) {
            const uint64_t distance = index * (uint64_t)ulna_get_integer(step, 0);
            ulna_set_integer(y, index, (int64_t)((uint64_t)ulna_get_integer(start, 0) + distance));
        } else {
            ulna_tensor_set(y, index,
                            ulna_tensor_get(start, 0) + (double)index * ulna_tensor_get(step, 0));
        }
    }
    return ULNA_OK;
}

const ulna_primitive ulna_range_primitive = {
    .name = "RANGE",
    .required_inputs = INPUT_COUNT,
    .most_inputs = INPUT_COUNT,
    .shape_inputs = 1U << START | 1U << LIMIT | 1U << STEP,
    .infer = infer,
    .evaluate = evaluate,
};
