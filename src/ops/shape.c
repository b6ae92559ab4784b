/* SHAPE: a tensor's dimensions. The kernel reads none of its data. */
#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, 0, 1, ULNA_INT64);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    ulna_output(node, 0)->shape = (ulna_shape){1, {ulna_input(node, 0)->shape.rank}};
    return ulna_check_plain_integer(ulna_output(node, 0), "the result", error);
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_shape *shape = &evaluation->inputs[0].shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        ulna_set_integer(&evaluation->outputs[0], (size_t)axis, shape->dims[axis]);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_shape_primitive = {
    .name = "SHAPE",
    .required_inputs = 1,
    .most_inputs = 1,
    .takes_unknown_ranks = true,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
};
