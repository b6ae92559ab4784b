/* SELECT: each element from one of two tensors. */
#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/walk.h"

enum { CONDITION, IF_TRUE, IF_FALSE, INPUT_COUNT };

static void default_encodings(const ulna_node *node) {
    ulna_output(node, 0)->type = ulna_input(node, IF_TRUE)->type;
    ulna_output(node, 0)->quantization = ulna_input(node, IF_TRUE)->quantization;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    ULNA_TRY(ulna_check_type(ulna_input(node, CONDITION), ULNA_BOOL, "the condition", error));
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = ulna_input(node, CONDITION)->shape;
    ULNA_TRY(ulna_broadcast_shapes(shape, &ulna_input(node, IF_TRUE)->shape, error));
    return ulna_broadcast_shapes(shape, &ulna_input(node, IF_FALSE)->shape, error);
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *inputs = evaluation->inputs;
    const ulna_tensor *y = &evaluation->outputs[0];
    ulna_walk walks[INPUT_COUNT];
    for (size_t input = 0; input < INPUT_COUNT; input++) {
        walks[input] = ulna_walk_start(&y->shape, &inputs[input].shape);
    }
    const size_t count = ulna_shape_count(&y->shape);
    for (size_t index = 0; index < count; index++) {
        const size_t chosen =
            ulna_get_integer(&inputs[CONDITION], walks[CONDITION].offset) ? IF_TRUE : IF_FALSE;
        ulna_convert_elements((ulna_element){&inputs[chosen], walks[chosen].offset},
                              (ulna_element){y, index}, 1);
        for (size_t input = 0; input < INPUT_COUNT; input++) {
            ulna_walk_next(&walks[input]);
        }
    }
    return ULNA_OK;
}

const ulna_primitive ulna_select_primitive = {
    .name = "SELECT",
    .required_inputs = INPUT_COUNT,
    .most_inputs = INPUT_COUNT,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
};
