/* SOFTMAX: exponentials that sum to 1 along an axis, or their logarithms. */
#include <math.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/walk.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    ulna_output(node, 0)->shape = *x;
    return ulna_check_axis(node->attributes.softmax.axis, x->rank, error);
}

static void soften_line(const ulna_evaluation *evaluation, const ulna_lines *lines, size_t line) {
    const ulna_softmax_attributes *softmax = &evaluation->node->attributes.softmax;
    const ulna_tensor *x = &evaluation->inputs[0];
    const size_t first = ulna_line_element(lines, line, 0);
    const size_t end = first + lines->length * lines->stride;
    double highest = -INFINITY;
    for (size_t index = first; index < end; index += lines->stride) {
        highest = fmax(highest, softmax->beta * ulna_tensor_get(x, index));
    }
    /* The largest term is 1, and is kept apart so that the others do not vanish beside it. */
    double others = 0;
    bool has_met_largest = false;
    for (size_t index = first; index < end; index += lines->stride) {
        const double exponent = softmax->beta * ulna_tensor_get(x, index) - highest;
        others += exponent == 0 && !has_met_largest ? 0 : exp(exponent);
        has_met_largest |= exponent == 0;
    }
    const double logarithm_of_sum = log1p(others);
    for (size_t index = first; index < end; index += lines->stride) {
        const double shifted = softmax->beta * ulna_tensor_get(x, index) - highest;
        ulna_tensor_set(&evaluation->outputs[0], index,
                        softmax->logarithm ? shifted - logarithm_of_sum
                                           : exp(shifted) / (1 + others));
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_shape *shape = &evaluation->inputs[0].shape;
    const int32_t axis = ulna_axis(evaluation->node->attributes.softmax.axis, shape->rank);
    const ulna_lines lines = ulna_lines_through(shape, axis, axis);
    for (size_t line = 0; line < lines.count; line++) {
        soften_line(evaluation, &lines, line);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_softmax_primitive = {
    .name = "SOFTMAX",
    .required_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .evaluate = evaluate,
};
