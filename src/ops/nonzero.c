/* NONZERO: the coordinates of the elements that are not 0, in row-major order. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/searches.h"
#include "ops/walk.h"

enum { COORDINATES, COUNT, OUTPUT_COUNT };

static size_t count_outputs(const ulna_node *node) {
    (void)node;
    return OUTPUT_COUNT;
}

static void default_encodings(const ulna_node *node) {
    ulna_default_to(node, 0, OUTPUT_COUNT, ULNA_INT64);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    (void)error;
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    const int64_t room = ulna_shape_is_known(x) ? (int64_t)ulna_shape_count(x) : ULNA_UNKNOWN;
    ulna_output(node, COORDINATES)->shape = (ulna_shape){2, {room, x->rank}};
    ulna_output(node, COUNT)->shape = (ulna_shape){};
    return ULNA_OK;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *x = &evaluation->inputs[0];
    const size_t rank = (size_t)x->shape.rank;
    ulna_walk walk = ulna_walk_start(&x->shape, &x->shape);
    size_t found = 0;
    ulna_clear_outputs(evaluation);
    for (size_t left = ulna_shape_count(&x->shape); left > 0; left--) {
        if (ulna_tensor_get(x, walk.offset) != 0) {
            for (size_t axis = 0; axis < rank; axis++) {
                ulna_tensor_set(&evaluation->outputs[COORDINATES], found * rank + axis,
                                (double)walk.place[axis]);
            }
            found++;
        }
        ulna_walk_next(&walk);
    }
    ulna_tensor_set(&evaluation->outputs[COUNT], 0, (double)found);
    return ULNA_OK;
}

const ulna_primitive ulna_nonzero_primitive = {
    .name = "NONZERO",
    .required_inputs = 1,
    .most_inputs = 1,
    .count_outputs = count_outputs,
    .default_encodings = default_encodings,
    .infer = infer,
    .evaluate = evaluate,
};
