/* RESIZE: x interpolated to new sizes. */
#include <math.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/taps.h"
#include "ops/walk.h"

enum { INPUT, SIZES, SCALES, INPUT_COUNT };

/* A scale that is the sizes' own ratio, but for its rounding, counts as that ratio. */
static double extent_of(const ulna_node *node, int32_t axis) {
    const ulna_tensor *scales = ulna_input(node, SCALES);
    const double input = (double)ulna_input(node, INPUT)->shape.dims[axis];
    const double output = (double)ulna_output(node, 0)->shape.dims[axis];
    if (scales == nullptr) {
        return output;
    }
    const double scale = ulna_tensor_get(scales, (size_t)axis);
    return (float)scale == (float)(output / input) ? output : input * scale;
}

/* Bounding the scales by the sizes bounds both the positions and the number of taps. */
static ulna_status check_axis(const ulna_node *node, int32_t axis, ulna_error *error) {
    const int64_t input = ulna_input(node, INPUT)->shape.dims[axis];
    const int64_t output = ulna_output(node, 0)->shape.dims[axis];
    const ulna_tensor *scales = ulna_input(node, SCALES);
    if (input == 0 && output > 0) {
        return ulna_refuse(error, "an empty axis cannot grow");
    }
    if (input <= 0 || output <= 0 || scales == nullptr || scales->data == nullptr) {
        return ULNA_OK;
    }
    const double ratio = extent_of(node, axis) / (double)output;
    if (!(ratio > 0.25 && ratio < 4)) {
        return ulna_refuse(error, "the scale %g does not take %" PRId64 " places to %" PRId64,
                           ulna_tensor_get(scales, (size_t)axis), input, output);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_resize_attributes *resize = &node->attributes.resize;
    const int32_t rank = ulna_input(node, INPUT)->shape.rank;
    ulna_list sizes;
    ULNA_TRY(
        ulna_check_choice(resize->interpolation, ULNA_INTERPOLATE_CUBIC, "interpolation", error));
    ULNA_TRY(
        ulna_check_choice(resize->alignment, ULNA_ALIGN_CENTERS_UNSHIFTED, "alignment", error));
    ULNA_TRY(ulna_check_choice(resize->rounding, ULNA_ROUND_HALF_UP, "rounding", error));
    ULNA_TRY(
        ulna_check_shape(ulna_input(node, SCALES), (ulna_shape){1, {rank}}, "the scales", error));
    ULNA_TRY(ulna_read_list(node, SIZES, ULNA_MAX_RANK, &sizes, error));
    ULNA_TRY(ulna_check_list_length(&sizes, rank, "the sizes", error));
    sizes.count = rank;
    ULNA_TRY(ulna_list_to_shape(&sizes, &ulna_output(node, 0)->shape, error));
    for (int32_t axis = 0; axis < rank; axis++) {
        ULNA_TRY(check_axis(node, axis, error));
    }
    return ULNA_OK;
}

ulna_resize_axis ulna_resize_axis_of(const ulna_node *node, int32_t axis) {
    const ulna_resize_attributes *resize = &node->attributes.resize;
    ulna_resize_axis found = {.resize = resize,
                              .input = ulna_input(node, INPUT)->shape.dims[axis],
                              .output = ulna_output(node, 0)->shape.dims[axis],
                              .extent = extent_of(node, axis),
                              .filter = {resize->interpolation, resize->cubic_coefficient, 1}};
    if (resize->antialias && found.output > 0) {
        found.filter.scale = fmin(found.extent / (double)found.input, 1);
    }
    found.most_taps =
        resize->interpolation == ULNA_INTERPOLATE_NEAREST ? 1 : ulna_most_taps(&found.filter);
    return found;
}

/* Multiplying before dividing keeps ties exact. */
static double stretch(const ulna_resize_axis *axis, double place, double input, double output) {
    return axis->resize->float_ratio ? (float)place * ((float)input / (float)output)
                                     : place * input / output;
}

static double position_of(const ulna_resize_axis *axis, double place) {
    const double input = (double)axis->input;
    const double centre = stretch(axis, place + 0.5, input, axis->extent);
    switch (axis->resize->alignment) {
    case ULNA_ALIGN_ORIGIN:
        return stretch(axis, place, input, axis->extent);
    case ULNA_ALIGN_CORNERS:
        return axis->extent > 1 ? fmin(stretch(axis, place, input - 1, axis->extent - 1), input)
                                : 0;
    case ULNA_ALIGN_CENTERS_OR_ORIGIN:
        return axis->output > 1 ? centre - 0.5 : 0;
    case ULNA_ALIGN_CENTERS_SYMMETRIC:
        return input / 2 * (1 - (double)axis->output / axis->extent) + centre - 0.5;
    case ULNA_ALIGN_CENTERS_UNSHIFTED:
        return centre;
    default:
        return centre - 0.5;
    }
}

static double round_position(double position, ulna_rounding rounding) {
    switch (rounding) {
    case ULNA_ROUND_DOWN:
        return floor(position);
    case ULNA_ROUND_UP:
        return ceil(position);
    case ULNA_ROUND_HALF_DOWN:
        return ceil(position - 0.5);
    default:
        return floor(position + 0.5);
    }
}

/* Brings the taps within the input, and gives how many are left. */
static size_t confine(const ulna_resize_axis *axis, ulna_tap *taps, size_t count) {
    size_t kept = 0;
    double total = 0;
    for (size_t index = 0; index < count; index++) {
        const int64_t place = ulna_clamp(taps[index].place, 0, axis->input - 1);
        if (place == taps[index].place || !axis->resize->excludes_outside) {
            total += taps[index].weight;
            taps[kept++] = (ulna_tap){place, taps[index].weight};
        }
    }
    for (size_t index = 0; index < kept; index++) {
        taps[index].weight /= total;
    }
    return kept;
}

static bool is_untouched(const ulna_resize_axis *axis) {
    return axis->input == axis->output && axis->extent == (double)axis->output;
}

size_t ulna_resize_taps(const ulna_resize_axis *axis, int64_t place, ulna_tap *taps) {
    const double position = is_untouched(axis) ? (double)place : position_of(axis, (double)place);
    if (!is_untouched(axis) && axis->resize->interpolation != ULNA_INTERPOLATE_NEAREST) {
        const size_t count = confine(axis, taps, ulna_filter_taps(&axis->filter, position, taps));
        if (count > 0) {
            return count;
        }
    }
    const int64_t nearest = (int64_t)round_position(position, axis->resize->rounding);
    taps[0] = (ulna_tap){ulna_clamp(nearest, 0, axis->input - 1), 1};
    return 1;
}

typedef struct workspace {
    int32_t rank;
    ulna_resize_axis axes[ULNA_MAX_RANK];
    ulna_tap *taps[ULNA_MAX_RANK];
} workspace;

static workspace lay_out(const ulna_node *node, ulna_carver *carver) {
    workspace space = {.rank = ulna_input(node, INPUT)->shape.rank};
    for (int32_t axis = 0; axis < space.rank; axis++) {
        space.axes[axis] = ulna_resize_axis_of(node, axis);
        space.taps[axis] = ulna_carve(carver, space.axes[axis].most_taps, sizeof(ulna_tap));
    }
    return space;
}

static size_t scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

/* The nearest element is copied, since a double cannot hold every integer. */
static void store(const ulna_evaluation *evaluation, const ulna_axis_taps *axes, size_t rank,
                  size_t index) {
    const ulna_tensor *x = &evaluation->inputs[INPUT];
    const ulna_tensor *y = &evaluation->outputs[0];
    if (evaluation->node->attributes.resize.interpolation != ULNA_INTERPOLATE_NEAREST) {
        ulna_tensor_set(y, index, ulna_blend(x, 0, axes, rank));
        return;
    }
    size_t source = 0;
    for (size_t axis = 0; axis < rank; axis++) {
        source += (size_t)axes[axis].taps->place * axes[axis].stride;
    }
    ulna_convert_elements((ulna_element){x, source}, (ulna_element){y, index}, 1);
}

/* Makes the part of the result whose axes before `axis` have their taps listed. */
static void resize_from(const ulna_evaluation *evaluation, const workspace *space,
                        ulna_axis_taps *listed, int32_t axis, size_t part) {
    if (axis >= space->rank) {
        store(evaluation, listed, (size_t)axis, part);
        return;
    }
    const ulna_resize_axis *along = &space->axes[axis];
    const size_t stride = ulna_shape_span(&evaluation->inputs[INPUT].shape, axis + 1, space->rank);
    for (int64_t place = 0; place < along->output; place++) {
        ulna_tap *taps = space->taps[axis];
        listed[axis] = (ulna_axis_taps){taps, ulna_resize_taps(along, place, taps), stride};
        resize_from(evaluation, space, listed, axis + 1,
                    part * (size_t)along->output + (size_t)place);
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const workspace space = lay_out(evaluation->node, &(ulna_carver){evaluation->scratch});
    ulna_axis_taps listed[ULNA_MAX_RANK];
    if (ulna_shape_count(&evaluation->outputs[0].shape) > 0) {
        resize_from(evaluation, &space, listed, 0, 0);
    }
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    double taps = 1;
    for (int32_t axis = 0; axis < ulna_input(node, INPUT)->shape.rank; axis++) {
        const ulna_resize_axis along = ulna_resize_axis_of(node, axis);
        taps *= is_untouched(&along) ? 1 : (double)along.most_taps;
    }
    return taps;
}

const ulna_primitive ulna_resize_primitive = {
    .name = "RESIZE",
    .required_inputs = 2,
    .most_inputs = INPUT_COUNT,
    .shape_inputs = 1U << SIZES | 1U << SCALES,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .steps_per_element = steps_per_element,
};
