/* CUMULATE: running sums or products along an axis. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/walk.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    ulna_list axis;
    ULNA_TRY(ulna_read_list(node, 1, 1, &axis, error));
    ULNA_TRY(ulna_check_list_length(&axis, 1, "the axis", error));
    ulna_output(node, 0)->shape = *x;
    return axis.is_known ? ulna_check_axis(axis.values[0], x->rank, error) : ULNA_OK;
}

static void cumulate_line(const ulna_evaluation *evaluation, const ulna_lines *lines, size_t line) {
    const ulna_cumulate_attributes *cumulate = &evaluation->node->attributes.cumulate;
    const ulna_tensor *x = &evaluation->inputs[0];
    const ulna_tensor *y = &evaluation->outputs[0];
    const bool is_integer = ulna_is_plain_integer(x) && ulna_is_plain_integer(y);
    int64_t integer = cumulate->product;
    double real = cumulate->product;
    const ulna_tensor total = is_integer ? (ulna_tensor){.type = ULNA_INT64, .data = &integer}
                                         : (ulna_tensor){.type = ULNA_FLOAT64, .data = &real};
    const ulna_element so_far = {&total, 0};
    for (size_t step = 0; step < lines->length; step++) {
        const size_t index =
            ulna_line_element(lines, line, cumulate->reverse ? lines->length - 1 - step : step);
        if (cumulate->exclusive) {
            ulna_convert_elements(so_far, (ulna_element){y, index}, 1);
        }
        (void)ulna_binary_element(cumulate->product ? ULNA_MULTIPLY : ULNA_ADD, so_far,
                                  (ulna_element){x, index}, so_far, nullptr);
        if (!cumulate->exclusive) {
            ulna_convert_elements(so_far, (ulna_element){y, index}, 1);
        }
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_shape *shape = &evaluation->inputs[0].shape;
    const int32_t axis = ulna_axis(ulna_list_of(evaluation->node, 1).values[0], shape->rank);
    const ulna_lines lines = ulna_lines_through(shape, axis, axis);
    for (size_t line = 0; line < lines.count; line++) {
        cumulate_line(evaluation, &lines, line);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_cumulate_primitive = {
    .name = "CUMULATE",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape_inputs = 1U << 1,
    .infer = infer,
    .evaluate = evaluate,
};
