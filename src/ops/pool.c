/* POOL: the maximum, mean or root mean square of each window, channel by channel. */
#include <math.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/walk.h"
#include "ops/window.h"

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_pool_attributes *pool = &node->attributes.pool;
    ULNA_TRY(ulna_check_choice(pool->pooling, ULNA_POOL_L2, "pooling", error));
    ULNA_TRY(ulna_infer_window(node, error));
    int64_t taps = 1;
    for (int32_t axis = 0; axis < ulna_input(node, 0)->shape.rank - 2; axis++) {
        taps = ulna_dimension_product(taps, pool->size[axis]);
    }
    return taps <= ULNA_MAX_ELEMENTS ? ULNA_OK : ulna_refuse(error, "the window is too large");
}

/* The taps of one window that meet the image. */
typedef struct patch {
    ulna_walk taps;
    size_t first;
    size_t count;
    int64_t divisor;
} patch;

static patch patch_at(const ulna_geometry *geometry, bool counts_padding, size_t index) {
    const ulna_pixel output = ulna_output_pixel(geometry, index);
    ulna_pixel corner = {.batch = output.batch};
    patch found = {.taps.shape.rank = ULNA_MAX_SPATIAL_RANK, .divisor = 1};
    int64_t stride = geometry->input_channels;
    for (int32_t along = ULNA_WIDTH; along >= ULNA_DEPTH; along--) {
        const ulna_window_axis *axis = &geometry->axes[along];
        const int64_t place = output.places[along];
        const ulna_tap_range taps = ulna_window_taps(axis, place);
        if (taps.first == taps.end) {
            return (patch){.divisor = 1};
        }
        corner.places[along] = place * axis->stride + taps.first * axis->dilation - axis->before;
        found.taps.shape.dims[along] = taps.end - taps.first;
        found.taps.strides[along] = stride * ulna_min(axis->dilation, axis->input);
        found.divisor *= ulna_pool_divisor(axis, place, counts_padding);
        stride *= axis->input;
    }
    found.first = ulna_input_offset(geometry, &corner);
    found.count = ulna_shape_count(&found.taps.shape);
    return found;
}

static size_t next_tap(patch *window, size_t channel) {
    const size_t index = window->first + window->taps.offset + channel;
    ulna_walk_next(&window->taps);
    return index;
}

static double pool_reals(ulna_pooling pooling, const ulna_tensor *x, patch *window,
                         size_t channel) {
    const bool is_maximum = pooling == ULNA_POOL_MAXIMUM;
    double result = is_maximum && window->count > 0 ? -INFINITY : 0;
    for (size_t tap = 0; tap < window->count; tap++) {
        const double value = ulna_tensor_get(x, next_tap(window, channel));
        result = is_maximum ? ulna_binary_real(ULNA_MAXIMUM, result, value)
                            : result + (pooling == ULNA_POOL_L2 ? value * value : value);
    }
    if (is_maximum) {
        return result;
    }
    const double mean = result / (double)window->divisor;
    return pooling == ULNA_POOL_L2 ? sqrt(mean) : mean;
}

static int64_t sum_steps(const ulna_tensor *x, patch *window, size_t channel) {
    int64_t sum = 0;
    for (size_t tap = 0; tap < window->count; tap++) {
        sum += ulna_get_integer(x, next_tap(window, channel)) - ulna_zero_point(x, 0);
    }
    return sum;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_pool_attributes *pool = &evaluation->node->attributes.pool;
    const ulna_tensor *x = &evaluation->inputs[0];
    const ulna_tensor *y = &evaluation->outputs[0];
    const ulna_geometry geometry = ulna_node_geometry(evaluation->node);
    const bool is_exact = pool->pooling == ULNA_POOL_AVERAGE && ulna_sums_exactly(x, y);
    const size_t count = ulna_shape_count(&y->shape);
    for (size_t pixel = 0, index = 0; index < count; pixel++) {
        patch window = patch_at(&geometry, pool->counts_padding, pixel);
        for (size_t channel = 0; channel < (size_t)geometry.output_channels; channel++, index++) {
            if (is_exact) {
                ulna_store_sum(y, index, sum_steps(x, &window, channel),
                               ulna_sum_scale(x, y, window.divisor));
            } else {
                ulna_tensor_set(y, index, pool_reals(pool->pooling, x, &window, channel));
            }
        }
    }
    return ULNA_OK;
}

static double steps_per_element(const ulna_node *node) {
    const ulna_shape *image = &ulna_input(node, 0)->shape;
    double taps = 1;
    for (int32_t axis = 0; axis < image->rank - 2; axis++) {
        taps *= (double)ulna_clamp(image->dims[axis + 1], 1, node->attributes.pool.size[axis]);
    }
    return taps;
}

const ulna_primitive ulna_pool_primitive = {
    .name = "POOL",
    .required_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .evaluate = evaluate,
    .steps_per_element = steps_per_element,
};
