/* LOCAL_NORMALIZE: each element divided by a power of its neighbours' sum of squares. */
#include <math.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/walk.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_local_normalize_attributes *window = &node->attributes.local_normalize;
    if (window->before < 0 || window->after < 0) {
        return ulna_refuse(error, "the window cannot reach a negative distance");
    }
    ulna_output(node, 0)->shape = ulna_input(node, 0)->shape;
    return ulna_check_rank(ulna_input(node, 0), 2, ULNA_MAX_RANK, "the image", error);
}

static double sum_squares(const ulna_local_normalize_attributes *window, const ulna_tensor *x,
                          const ulna_walk *centre) {
    const int32_t last = x->shape.rank - 1;
    ulna_shape block = {.rank = x->shape.rank};
    size_t first = 0;
    for (int32_t axis = 0; axis <= last; axis++) {
        const bool is_summed = window->spatial ? axis > 0 && axis < last : axis == last;
        const int64_t low = ulna_max(centre->place[axis] - (is_summed ? window->before : 0), 0);
        const int64_t high = centre->place[axis] + (is_summed ? window->after : 0);
        block.dims[axis] = ulna_min(high + 1, x->shape.dims[axis]) - low;
        first += (size_t)(low * centre->strides[axis]);
    }
    ulna_walk neighbours = ulna_walk_start(&block, &x->shape);
    double sum = 0;
    for (size_t left = ulna_shape_count(&block); left > 0; left--) {
        const double neighbour = ulna_tensor_get(x, first + neighbours.offset);
        sum += neighbour * neighbour;
        ulna_walk_next(&neighbours);
    }
    return sum;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_local_normalize_attributes *window = &evaluation->node->attributes.local_normalize;
    const ulna_tensor *x = &evaluation->inputs[0];
    ulna_walk centre = ulna_walk_start(&x->shape, &x->shape);
    const size_t count = ulna_shape_count(&x->shape);
    for (size_t index = 0; index < count; index++) {
        const double base = window->bias + window->alpha * sum_squares(window, x, &centre);
        ulna_tensor_set(&evaluation->outputs[0], index,
                        ulna_tensor_get(x, index) / pow(base, window->beta));
        ulna_walk_next(&centre);
    }
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    const ulna_local_normalize_attributes *window = &node->attributes.local_normalize;
    const ulna_shape *shape = &ulna_input(node, 0)->shape;
    const double side = 1.0 + window->before + window->after;
    return fmin(pow(side, window->spatial ? shape->rank - 2 : 1), (double)ulna_shape_bulk(shape));
}

const ulna_primitive ulna_local_normalize_primitive = {
    .name = "LOCAL_NORMALIZE",
    .required_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .evaluate = evaluate,
    .steps_per_element = steps_per_element,
};
