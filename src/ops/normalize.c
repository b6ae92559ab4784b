/* NORMALIZE: x divided by its spread over a run of axes, then scaled and shifted. */
#include <math.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/walk.h"

enum { INPUT, SCALE, BIAS, INPUT_COUNT };

typedef struct statistics {
    double mean;
    double spread;
} statistics;

static ulna_status check_broadcasts_to(const ulna_tensor *tensor, const ulna_shape *x,
                                       const char *what, ulna_error *error) {
    if (tensor == nullptr) {
        return ULNA_OK;
    }
    ulna_shape widened = *x;
    ULNA_TRY(ulna_broadcast_shapes(&widened, &tensor->shape, error));
    return ulna_shapes_compatible(&widened, x)
               ? ULNA_OK
               : ulna_refuse(error, "%s is larger than the input", what);
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_normalize_attributes *normalize = &node->attributes.normalize;
    const ulna_shape *x = &ulna_input(node, INPUT)->shape;
    ULNA_TRY(
        ulna_check_choice(normalize->normalization, ULNA_NORMALIZE_LENGTH, "normalisation", error));
    ULNA_TRY(ulna_check_axis(normalize->first_axis, x->rank, error));
    ULNA_TRY(ulna_check_axis(normalize->last_axis, x->rank, error));
    if (ulna_axis(normalize->first_axis, x->rank) > ulna_axis(normalize->last_axis, x->rank)) {
        return ulna_refuse(error, "the first axis comes after the last");
    }
    ulna_output(node, 0)->shape = *x;
    ULNA_TRY(check_broadcasts_to(ulna_input(node, SCALE), x, "the scale", error));
    return check_broadcasts_to(ulna_input(node, BIAS), x, "the bias", error);
}

static ulna_lines lines_of(const ulna_node *node) {
    const ulna_normalize_attributes *normalize = &node->attributes.normalize;
    const ulna_shape *x = &ulna_input(node, INPUT)->shape;
    return ulna_lines_through(x, ulna_axis(normalize->first_axis, x->rank),
                              ulna_axis(normalize->last_axis, x->rank));
}

static ulna_shape shape_of_statistics(const ulna_node *node) {
    const ulna_normalize_attributes *normalize = &node->attributes.normalize;
    const ulna_shape *x = &node->inputs[INPUT]->tensor.shape;
    const uint32_t up_to_last = (2U << ulna_axis(normalize->last_axis, x->rank)) - 1;
    return ulna_reduce_shape(
        x, up_to_last & UINT32_MAX << ulna_axis(normalize->first_axis, x->rank), true);
}

static size_t scratch_size(const ulna_node *node) {
    return lines_of(node).count * sizeof(statistics);
}

static statistics measure(const ulna_normalize_attributes *normalize, const ulna_tensor *x,
                          const ulna_lines *lines, size_t line) {
    const size_t first = ulna_line_element(lines, line, 0);
    const size_t end = first + lines->length * lines->stride;
    double mean = 0;
    if (normalize->normalization == ULNA_NORMALIZE_VARIANCE) {
        for (size_t index = first; index < end; index += lines->stride) {
            mean += ulna_tensor_get(x, index);
        }
        mean /= (double)lines->length;
    }
    double squares = 0;
    for (size_t index = first; index < end; index += lines->stride) {
        const double deviation = ulna_tensor_get(x, index) - mean;
        squares += deviation * deviation;
    }
    if (normalize->normalization == ULNA_NORMALIZE_LENGTH) {
        return (statistics){0, sqrt(squares < normalize->epsilon ? normalize->epsilon : squares)};
    }
    return (statistics){mean, sqrt(squares / (double)lines->length + normalize->epsilon)};
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_node *node = evaluation->node;
    const ulna_tensor *x = &evaluation->inputs[INPUT];
    const ulna_lines lines = lines_of(node);
    statistics *measured = evaluation->scratch;
    for (size_t line = 0; line < lines.count; line++) {
        measured[line] = measure(&node->attributes.normalize, x, &lines, line);
    }
    double neutral[] = {1, 0};
    const ulna_tensor scale = ulna_input(node, SCALE) != nullptr
                                  ? evaluation->inputs[SCALE]
                                  : (ulna_tensor){.type = ULNA_FLOAT64, .data = &neutral[0]};
    const ulna_tensor bias = ulna_input(node, BIAS) != nullptr
                                 ? evaluation->inputs[BIAS]
                                 : (ulna_tensor){.type = ULNA_FLOAT64, .data = &neutral[1]};
    const ulna_shape reduced = shape_of_statistics(node);
    ulna_walk in_lines = ulna_walk_start(&x->shape, &reduced);
    ulna_walk in_scale = ulna_walk_start(&x->shape, &scale.shape);
    ulna_walk in_bias = ulna_walk_start(&x->shape, &bias.shape);
    for (size_t index = 0; index < lines.count * lines.length; index++) {
        const statistics *line = &measured[in_lines.offset];
        const double normal = (ulna_tensor_get(x, index) - line->mean) / line->spread;
        ulna_tensor_set(&evaluation->outputs[0], index,
                        normal * ulna_tensor_get(&scale, in_scale.offset) +
                            ulna_tensor_get(&bias, in_bias.offset));
        ulna_walk_next(&in_lines);
        ulna_walk_next(&in_scale);
        ulna_walk_next(&in_bias);
    }
    return ULNA_OK;
}

const ulna_primitive ulna_normalize_primitive = {
    .name = "NORMALIZE",
    .required_inputs = 1,
    .most_inputs = INPUT_COUNT,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
};
