/* SCATTER_ELEMENTS and SCATTER_ND: x with updates, in their order, at the places that indices name.
 */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/indices.h"

enum { INPUT, INDICES, UPDATES, INPUT_COUNT };

static ulna_status infer_updated(const ulna_node *node, ulna_shape updates, ulna_error *error) {
    const ulna_scatter_attributes *scatter = &node->attributes.scatter;
    ulna_tensor *y = ulna_output(node, 0);
    y->shape = ulna_input(node, INPUT)->shape;
    ULNA_TRY(ulna_check_shape(ulna_input(node, UPDATES), updates, "the updates", error));
    return scatter->combines
               ? ulna_check_binary(scatter->function, y, ulna_input(node, UPDATES), error)
               : ULNA_OK;
}

static void copy_input(const ulna_evaluation *evaluation) {
    ulna_convert_elements((ulna_element){&evaluation->inputs[INPUT], 0},
                          (ulna_element){&evaluation->outputs[0], 0},
                          ulna_shape_count(&evaluation->outputs[0].shape));
}

static ulna_status update(const ulna_evaluation *evaluation, size_t source, size_t target,
                          size_t count) {
    const ulna_scatter_attributes *scatter = &evaluation->node->attributes.scatter;
    ulna_element change = {&evaluation->inputs[UPDATES], source};
    ulna_element old = {&evaluation->outputs[0], target};
    if (!scatter->combines) {
        ulna_convert_elements(change, old, count);
        return ULNA_OK;
    }
    for (; old.index < target + count; old.index++, change.index++) {
        ULNA_TRY(ulna_binary_element(scatter->function, old, change, old, evaluation->error));
    }
    return ULNA_OK;
}

static ulna_status infer_elements(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *indices = ulna_input(node, INDICES);
    ULNA_TRY(ulna_check_element_indices(ulna_input(node, INPUT), indices,
                                        node->attributes.scatter.axis, error));
    return infer_updated(node, indices->shape, error);
}

static ulna_status evaluate_elements(const ulna_evaluation *evaluation) {
    const ulna_tensor *indices = &evaluation->inputs[INDICES];
    ulna_element_walk elements = ulna_element_walk_start(&evaluation->inputs[INPUT], indices,
                                                         evaluation->node->attributes.scatter.axis);
    copy_input(evaluation);
    const size_t count = ulna_shape_count(&indices->shape);
    for (size_t source = 0; source < count; source++) {
        size_t target = 0;
        ULNA_TRY(ulna_element_walk_next(&elements, &target, evaluation->error));
        ULNA_TRY(update(evaluation, source, target, 1));
    }
    return ULNA_OK;
}

static ulna_status infer_nd(const ulna_node *node, ulna_error *error) {
    const ulna_slices slices = {&ulna_input(node, INPUT)->shape, ulna_input(node, INDICES)};
    ulna_shape updates;
    ULNA_TRY(ulna_infer_slices(&slices, &updates, error));
    return infer_updated(node, updates, error);
}

static ulna_status evaluate_nd(const ulna_evaluation *evaluation) {
    const ulna_slices slices = {&evaluation->inputs[INPUT].shape, &evaluation->inputs[INDICES]};
    const size_t length = ulna_slice_length(&slices);
    const size_t count = length == 0 ? 0 : ulna_slice_count(&slices);
    copy_input(evaluation);
    for (size_t slice = 0; slice < count; slice++) {
        size_t target = 0;
        ULNA_TRY(ulna_slice_offset(&slices, slice, &target, evaluation->error));
        ULNA_TRY(update(evaluation, slice * length, target, length));
    }
    return ULNA_OK;
}

const ulna_primitive ulna_scatter_elements_primitive = {
    .name = "SCATTER_ELEMENTS",
    .required_inputs = INPUT_COUNT,
    .most_inputs = INPUT_COUNT,
    .infer = infer_elements,
    .evaluate = evaluate_elements,
};

const ulna_primitive ulna_scatter_nd_primitive = {
    .name = "SCATTER_ND",
    .required_inputs = INPUT_COUNT,
    .most_inputs = INPUT_COUNT,
    .infer = infer_nd,
    .evaluate = evaluate_nd,
};
