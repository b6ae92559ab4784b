/* fold-shapes: a GATHER or SLICE that picks only known dimensions from a SHAPE is a constant. */
#include "graph/elements.h"
#include "passes/patterns.h"

/* The tensor whose dimensions the value holds, perhaps cast to another wide integer. */
static const ulna_tensor *measured_by(const ulna_value *value) {
    const ulna_node *cast = ulna_made_by(value, ULNA_OP_CONVERT);
    const ulna_node *shape = ulna_made_by(cast == nullptr ? value : cast->inputs[0], ULNA_OP_SHAPE);
    if (shape == nullptr || ulna_rank_of(shape->inputs[0]) == ULNA_UNKNOWN) {
        return nullptr;
    }
    const ulna_tensor *ends[] = {ulna_output(shape, 0), &value->tensor};
    for (size_t index = 0; index < ULNA_COUNT(ends); index++) {
        if (!ulna_is_plain_integer(ends[index]) ||
            (ends[index]->type != ULNA_INT32 && ends[index]->type != ULNA_INT64)) {
            return nullptr;
        }
    }
    return ulna_input(shape, 0);
}

/* Runs the node on the dimensions as they stand. An unknown one then shows in the result. */
static bool picks_known(const ulna_node *node, const ulna_shape *measured,
                        const ulna_tensor *result) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    ulna_tensor inputs[ULNA_MOST_REMADE_INPUTS] = {};
    for (size_t index = 1; index < node->input_count; index++) {
        if (node->inputs[index] == nullptr) {
            continue;
        }
        if (!ulna_is_constant(node->inputs[index])) {
            return false;
        }
        inputs[index] = *ulna_input(node, index);
    }
    union {
        int32_t narrow[ULNA_MAX_RANK];
        int64_t wide[ULNA_MAX_RANK];
    } dimensions;
    inputs[0] = *ulna_input(node, 0);
    inputs[0].data = &dimensions;
    for (int32_t axis = 0; axis < measured->rank; axis++) {
        ulna_set_integer(&inputs[0], (size_t)axis, measured->dims[axis]);
    }
    bool is_known = (primitive->scratch_size == nullptr || primitive->scratch_size(node) == 0) &&
                    primitive->evaluate(
                        &(ulna_evaluation){node, .inputs = inputs, .outputs = result}) == ULNA_OK;
    for (size_t index = 0; is_known && index < ulna_shape_count(&result->shape); index++) {
        is_known = ulna_get_integer(result, index) >= 0;
    }
    return is_known;
}

ulna_value *ulna_fold_shapes(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_tensor *measured = measured_by(node->inputs[0]);
    const ulna_tensor *output = ulna_output(node, 0);
    const size_t count = ulna_shape_count(&output->shape);
    if (measured == nullptr || count == 0 || count > ULNA_MAX_RANK ||
        !ulna_same_encoding(ulna_input(node, 0), output)) {
        return nullptr;
    }
    ulna_value *result = ulna_new_constant(rewriter, output);
    return result != nullptr && picks_known(node, &measured->shape, &result->tensor) ? result
                                                                                     : nullptr;
}
