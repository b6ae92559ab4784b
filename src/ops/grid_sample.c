/* GRID_SAMPLE: an image interpolated at given points. */
#include <math.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/taps.h"

enum { IMAGE, GRID, MOST_TAPS = 4 };

static const double CUBIC_COEFFICIENT = -0.75;

/* Past any image, yet exact in a double and safe in an int64. A NaN goes there too. */
static const double FAR_AWAY = 0x1p50;

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_grid_sample_attributes *sample = &node->attributes.grid_sample;
    const ulna_tensor *image = ulna_input(node, IMAGE);
    const int32_t last = image->shape.rank - 1;
    ULNA_TRY(
        ulna_check_choice(sample->interpolation, ULNA_INTERPOLATE_CUBIC, "interpolation", error));
    ULNA_TRY(ulna_check_choice(sample->border, ULNA_BORDER_REFLECT, "border", error));
    ULNA_TRY(ulna_check_rank(image, 3, ULNA_MAX_SPATIAL_RANK + 2, "the image", error));
    if (ulna_shape_span(&image->shape, 1, last) == 0) {
        return ulna_refuse(error, "an image with no pixels cannot be sampled");
    }
    ulna_shape expected = ulna_unknown_shape(image->shape.rank);
    expected.dims[0] = image->shape.dims[0];
    expected.dims[last] = last - 1;
    ULNA_TRY(ulna_check_shape(ulna_input(node, GRID), expected, "the grid", error));
    ulna_output(node, 0)->shape = ulna_input(node, GRID)->shape;
    ulna_output(node, 0)->shape.dims[last] = image->shape.dims[last];
    return ULNA_OK;
}

static int64_t reflect(int64_t place, int64_t size, bool about_centres) {
    const int64_t period = ulna_max(about_centres ? 2 * size - 2 : 2 * size, 1);
    const int64_t phase = (place % period + period) % period;
    return phase < size ? phase : period - phase - !about_centres;
}

static size_t list_taps(const ulna_grid_sample_attributes *sample, double coordinate, int64_t size,
                        ulna_tap taps[MOST_TAPS]) {
    const double unbounded = sample->align_corners ? (coordinate + 1) / 2 * (double)(size - 1)
                                                   : ((coordinate + 1) * (double)size - 1) / 2;
    const double position = fmin(fmax(unbounded, -FAR_AWAY), FAR_AWAY);
    const ulna_filter filter = {sample->interpolation, CUBIC_COEFFICIENT, 1};
    const bool is_nearest = sample->interpolation == ULNA_INTERPOLATE_NEAREST;
    const size_t count =
        ulna_filter_taps(&filter, is_nearest ? nearbyint(position) : position, taps);
    size_t kept = 0;
    for (size_t index = 0; index < count; index++) {
        const ulna_tap tap = taps[index];
        const int64_t place = sample->border == ULNA_BORDER_REFLECT
                                  ? reflect(tap.place, size, sample->align_corners)
                                  : ulna_clamp(tap.place, 0, size - 1);
        if (place == tap.place || sample->border != ULNA_BORDER_ZEROS) {
            taps[kept++] = (ulna_tap){place, tap.weight};
        }
    }
    return kept;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_tensor *image = &evaluation->inputs[IMAGE];
    const ulna_tensor *y = &evaluation->outputs[0];
    const int32_t rank = image->shape.rank;
    const size_t spatial_rank = (size_t)rank - 2;
    const size_t channels = (size_t)image->shape.dims[rank - 1];
    const size_t count = ulna_shape_count(&y->shape);
    for (size_t point = 0; point * channels < count; point++) {
        ulna_tap taps[ULNA_MAX_SPATIAL_RANK][MOST_TAPS];
        ulna_axis_taps axes[ULNA_MAX_SPATIAL_RANK];
        for (size_t axis = 0; axis < spatial_rank; axis++) {
            const double coordinate =
                ulna_tensor_get(&evaluation->inputs[GRID], (point + 1) * spatial_rank - 1 - axis);
            axes[axis] =
                (ulna_axis_taps){taps[axis],
                                 list_taps(&evaluation->node->attributes.grid_sample, coordinate,
                                           image->shape.dims[axis + 1], taps[axis]),
                                 ulna_shape_span(&image->shape, (int32_t)axis + 2, rank)};
        }
        const size_t batch = point / ulna_shape_span(&y->shape, 1, rank - 1);
        const size_t first = batch * ulna_shape_span(&image->shape, 1, rank);
        for (size_t channel = 0; channel < channels; channel++) {
            ulna_tensor_set(y, point * channels + channel,
                            ulna_blend(image, first + channel, axes, spatial_rank));
        }
    }
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    return pow(MOST_TAPS, ulna_input(node, IMAGE)->shape.rank - 2);
}

const ulna_primitive ulna_grid_sample_primitive = {
    .name = "GRID_SAMPLE",
    .required_inputs = 2,
    .most_inputs = 2,
    .infer = infer,
    .evaluate = evaluate,
    .steps_per_element = steps_per_element,
};
