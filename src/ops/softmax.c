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
    double sum = 0;
    for (size_t index = first; index < end; index += lines->stride) {
        sum += exp(softmax->beta * ulna_tensor_get(x, index) - highest);
    }
    const double logarithm_of_sum = log(sum);
    for (size_t index = first; index < end; index += lines->stride) {
        const double shifted = softmax->beta * ulna_tensor_get(x, index) - highest;
        ulna_tensor_set(&evaluation->outputs[0], index,
                        softmax->logarithm ? shifted - logarithm_of_sum : exp(shifted) / sum);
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
