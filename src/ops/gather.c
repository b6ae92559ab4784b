/* GATHER, GATHER_ELEMENTS and GATHER_ND: the parts of x that indices name. */
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/indices.h"

enum { INPUT, INDICES };

static void take(const ulna_evaluation *evaluation, size_t source, size_t target, size_t count) {
    ulna_convert_elements((ulna_element){&evaluation->inputs[INPUT], source},
                          (ulna_element){&evaluation->outputs[0], target}, count);
}

/* The scales of x's slices would not follow them to their new places. */
static void default_encodings(const ulna_node *node) {
    if (ulna_input(node, INPUT)->quantization.count > 1) {
        ulna_default_to(node, 0, 1, ULNA_FLOAT32);
    }
}

static ulna_status infer_gather(const ulna_node *node, ulna_error *error) {
    const ulna_gather_attributes *gather = &node->attributes.gather;
    const ulna_shape *x = &ulna_input(node, INPUT)->shape;
    const ulna_shape *indices = &ulna_input(node, INDICES)->shape;
    ULNA_TRY(ulna_check_plain_integer(ulna_input(node, INDICES), "the indices", error));
    ULNA_TRY(ulna_check_axis(gather->axis, x->rank, error));
    ULNA_TRY(ulna_check_batch_axes(x, indices, gather->batch_axes, error));
    const int32_t axis = ulna_axis(gather->axis, x->rank);
    if (axis < gather->batch_axes) {
        return ulna_refuse(error, "axis %" PRId32 " is a batch axis", axis);
    }
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = *x;
    shape->rank = axis;
    ULNA_TRY(ulna_append_dimensions(shape, indices, gather->batch_axes, indices->rank, error));
    return ulna_append_dimensions(shape, x, axis + 1, x->rank, error);
}

static ulna_status evaluate_gather(const ulna_evaluation *evaluation) {
    const ulna_gather_attributes *gather = &evaluation->node->attributes.gather;
    const ulna_shape *x = &evaluation->inputs[INPUT].shape;
    const ulna_tensor *indices = &evaluation->inputs[INDICES];
    const int32_t axis = ulna_axis(gather->axis, x->rank);
    const size_t blocks_a_batch = ulna_shape_span(x, gather->batch_axes, axis);
    const size_t picks = ulna_shape_span(&indices->shape, gather->batch_axes, indices->shape.rank);
    const size_t length = ulna_shape_span(x, axis + 1, x->rank);
    const size_t count = ulna_shape_count(&evaluation->outputs[0].shape);
    for (size_t block = 0, target = 0; target < count; block++) {
        const size_t first_pick = block / blocks_a_batch * picks;
        for (size_t pick = 0; pick < picks; pick++, target += length) {
            size_t place = 0;
            ULNA_TRY(ulna_read_index(indices, first_pick + pick, x->dims[axis], &place,
                                     evaluation->error));
            take(evaluation, (block * (size_t)x->dims[axis] + place) * length, target, length);
        }
    }
    return ULNA_OK;
}

static ulna_status infer_elements(const ulna_node *node, ulna_error *error) {
    ulna_output(node, 0)->shape = ulna_input(node, INDICES)->shape;
    return ulna_check_element_indices(ulna_input(node, INPUT), ulna_input(node, INDICES),
                                      node->attributes.gather.axis, error);
}

static ulna_status evaluate_elements(const ulna_evaluation *evaluation) {
    ulna_element_walk elements =
        ulna_element_walk_start(&evaluation->inputs[INPUT], &evaluation->inputs[INDICES],
                                evaluation->node->attributes.gather.axis);
    const size_t count = ulna_shape_count(&evaluation->outputs[0].shape);
    for (size_t target = 0; target < count; target++) {
        size_t source = 0;
        ULNA_TRY(ulna_element_walk_next(&elements, &source, evaluation->error));
        take(evaluation, source, target, 1);
    }
    return ULNA_OK;
}

static ulna_status infer_nd(const ulna_node *node, ulna_error *error) {
    const ulna_slices slices = {&ulna_input(node, INPUT)->shape, ulna_input(node, INDICES),
                                node->attributes.gather.batch_axes};
    return ulna_infer_slices(&slices, &ulna_output(node, 0)->shape, error);
}

static ulna_status evaluate_nd(const ulna_evaluation *evaluation) {
    const ulna_slices slices = {&evaluation->inputs[INPUT].shape, &evaluation->inputs[INDICES],
                                evaluation->node->attributes.gather.batch_axes};
    const size_t length = ulna_slice_length(&slices);
    const size_t count = length == 0 ? 0 : ulna_slice_count(&slices);
    for (size_t slice = 0; slice < count; slice++) {
        size_t source = 0;
        ULNA_TRY(ulna_slice_offset(&slices, slice, &source, evaluation->error));
        take(evaluation, source, slice * length, length);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_gather_primitive = {
    .name = "GATHER",
    .required_inputs = 2,
    .most_inputs = 2,
    .default_encodings = default_encodings,
    .infer = infer_gather,
    .evaluate = evaluate_gather,
};

const ulna_primitive ulna_gather_elements_primitive = {
    .name = "GATHER_ELEMENTS",
    .required_inputs = 2,
    .most_inputs = 2,
    .default_encodings = default_encodings,
    .infer = infer_elements,
    .evaluate = evaluate_elements,
};

const ulna_primitive ulna_gather_nd_primitive = {
    .name = "GATHER_ND",
    .required_inputs = 2,
    .most_inputs = 2,
    .default_encodings = default_encodings,
    .infer = infer_nd,
    .evaluate = evaluate_nd,
};
