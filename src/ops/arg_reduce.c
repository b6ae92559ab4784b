/* ARG_REDUCE: where along an axis the largest or smallest element lies. NaN counts as largest. */
#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/ranking.h"
#include "ops/walk.h"

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, 0, 1, ULNA_INT64);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_arg_reduce_attributes *reduce = &node->attributes.arg_reduce;
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    ULNA_TRY(ulna_check_axis(reduce->axis, x->rank, error));
    const int32_t axis = ulna_axis(reduce->axis, x->rank);
    if (x->dims[axis] == 0) {
        return ulna_refuse(error, "an empty axis has no extreme");
    }
    ulna_output(node, 0)->shape = ulna_reduce_shape(x, 1U << axis, reduce->keep_axis);
    return ulna_check_plain_integer(ulna_output(node, 0), "the result", error);
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_arg_reduce_attributes *reduce = &evaluation->node->attributes.arg_reduce;
    const ulna_tensor *x = &evaluation->inputs[0];
    const int32_t axis = ulna_axis(reduce->axis, x->shape.rank);
    const ulna_lines lines = ulna_lines_through(&x->shape, axis, axis);
    const uint64_t flip = reduce->smallest ? UINT64_MAX : 0;
    for (size_t line = 0; line < lines.count; line++) {
        const size_t first = ulna_line_element(&lines, line, 0);
        ulna_ranked best = {};
        for (size_t place = 0; place < lines.length; place++) {
            const uint64_t key = ulna_element_key(x, first + place * lines.stride) ^ flip;
            if (key > best.key || (key == best.key && reduce->last_wins)) {
                best = (ulna_ranked){key, place};
            }
        }
        ulna_set_integer(&evaluation->outputs[0], line, (int64_t)best.index);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_arg_reduce_primitive = {
    .name = "ARG_REDUCE",
    .required_inputs = 1,
    .most_inputs = 1,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
};
