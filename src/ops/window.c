/* The geometry of a window sliding over an image. */
#include "ops/window.h"

#include "ops/checks.h"

enum { OUTPUT_SHAPE = 3 };

static int32_t spatial_rank(const ulna_node *node) {
    return ulna_input(node, 0)->shape.rank - 2;
}

static const ulna_window *window_of(const ulna_node *node) {
    return node->op == ULNA_OP_POOL ? &node->attributes.pool.window
                                    : &node->attributes.convolution.window;
}

/* A spatial axis as the node states it, with no output yet. */
static ulna_window_axis stated_axis(const ulna_node *node, int32_t index) {
    const ulna_window *window = window_of(node);
    const bool is_explicit = window->padding == ULNA_PADDING_EXPLICIT;
    return (ulna_window_axis){
        .input = ulna_input(node, 0)->shape.dims[index + 1],
        .output = ULNA_UNKNOWN,
        .size = node->op == ULNA_OP_POOL ? node->attributes.pool.size[index]
                                         : ulna_input(node, 1)->shape.dims[index + 1],
        .stride = window->strides[index] == 0 ? 1 : window->strides[index],
        .dilation = window->dilations[index] == 0 ? 1 : window->dilations[index],
        .before = is_explicit ? window->before[index] : 0,
        .after = is_explicit ? window->after[index] : 0};
}

static int64_t extent_of(const ulna_window_axis *axis) {
    return ulna_dimension_product(axis->size - 1, axis->dilation) + 1;
}

static void share_padding(ulna_window_axis *axis, int64_t total, ulna_padding padding) {
    const int64_t shared = ulna_max(total, 0);
    axis->before = padding == ULNA_PADDING_SAME ? shared / 2 : shared - shared / 2;
    axis->after = shared - axis->before;
}

static ulna_status slide(const ulna_node *node, ulna_window_axis *axis, ulna_error *error) {
    const ulna_padding padding = window_of(node)->padding;
    const int64_t extent = extent_of(axis);
    if (padding != ULNA_PADDING_EXPLICIT) {
        axis->output = (axis->input + axis->stride - 1) / axis->stride;
        share_padding(axis, (axis->output - 1) * axis->stride + extent - axis->input, padding);
        return ULNA_OK;
    }
    const bool rounds_up = node->op == ULNA_OP_POOL && node->attributes.pool.round_up;
    const int64_t padded = axis->input + axis->before + axis->after;
    const int64_t room = padded - extent + (rounds_up ? axis->stride - 1 : 0);
    if (room < 0 && axis->input > 0) {
        return ulna_refuse(error, "a window of %" PRId64 " places does not fit in %" PRId64, extent,
                           padded);
    }
    axis->output = room < 0 ? 0 : room / axis->stride + 1;
    if (rounds_up && (axis->output - 1) * axis->stride >= axis->input + axis->before) {
        axis->output--;
    }
    return ULNA_OK;
}

static ulna_status spread(const ulna_node *node, int32_t index, ulna_window_axis *axis,
                          ulna_error *error) {
    const ulna_padding padding = window_of(node)->padding;
    const ulna_list shape = ulna_list_of(node, OUTPUT_SHAPE);
    const int64_t reach = ulna_dimension_product(axis->input, axis->stride);
    const int64_t whole = reach - axis->stride + extent_of(axis);
    if (!shape.is_known) {
        return ULNA_OK;
    }
    if (shape.count > 0) {
        axis->output = shape.values[index + 1];
    } else {
        axis->output =
            padding == ULNA_PADDING_EXPLICIT ? whole - axis->before - axis->after : reach;
    }
    if (axis->output < 0 || ulna_max(axis->output, reach) > ULNA_MAX_ELEMENTS) {
        return ulna_refuse(error, "the result cannot span %" PRId64 " places",
                           axis->output < 0 ? axis->output : ulna_max(axis->output, reach));
    }
    if (padding != ULNA_PADDING_EXPLICIT) {
        share_padding(axis, whole - axis->output, padding);
    }
    axis->after = whole - axis->output - axis->before;
    return ULNA_OK;
}

static ulna_status settle_axis(const ulna_node *node, int32_t index, ulna_window_axis *axis,
                               ulna_error *error) {
    const bool is_transposed = node->op == ULNA_OP_TRANSPOSED_CONVOLUTION;
    *axis = stated_axis(node, index);
    if (axis->stride < 0 || axis->dilation < 0) {
        return ulna_refuse(error, "strides and dilations cannot be negative");
    }
    if (!is_transposed && (axis->before < 0 || axis->after < 0)) {
        return ulna_refuse(error, "pads cannot be negative");
    }
    if (axis->size == ULNA_UNKNOWN && node->op != ULNA_OP_POOL) {
        return ULNA_OK;
    }
    if (axis->size < 1 || extent_of(axis) > ULNA_MAX_ELEMENTS) {
        return ulna_refuse(error, "a window cannot have %" PRId64 " taps at dilation %" PRId64,
                           axis->size, axis->dilation);
    }
    if (axis->input == ULNA_UNKNOWN) {
        return ULNA_OK;
    }
    return is_transposed ? spread(node, index, axis, error) : slide(node, axis, error);
}

ulna_status ulna_infer_window(const ulna_node *node, ulna_error *error) {
    const ulna_tensor *image = ulna_input(node, 0);
    const int32_t rank = image->shape.rank;
    ULNA_TRY(ulna_check_rank(image, 3, ULNA_MAX_SPATIAL_RANK + 2, "the image", error));
    ULNA_TRY(ulna_check_rank(ulna_input(node, 1), rank, rank, "the weights", error));
    ULNA_TRY(
        ulna_check_choice(window_of(node)->padding, ULNA_PADDING_SAME_LOWER, "padding", error));
    if (ulna_input(node, OUTPUT_SHAPE) != nullptr) {
        ulna_list sizes;
        ULNA_TRY(ulna_read_list(node, OUTPUT_SHAPE, rank, &sizes, error));
        ULNA_TRY(ulna_check_list_length(&sizes, rank, "the result's shape", error));
    }
    ulna_shape *shape = &ulna_output(node, 0)->shape;
    *shape = image->shape;
    for (int32_t index = 0; index < spatial_rank(node); index++) {
        ulna_window_axis axis;
        ULNA_TRY(settle_axis(node, index, &axis, error));
        shape->dims[index + 1] = axis.output;
    }
    return ULNA_OK;
}

ulna_geometry ulna_node_geometry(const ulna_node *node) {
    const ulna_shape *image = &ulna_input(node, 0)->shape;
    const int32_t last = image->rank - 1;
    const int64_t group_depth =
        node->op == ULNA_OP_POOL ? 1 : ulna_input(node, 1)->shape.dims[last];
    ulna_geometry geometry = {.batches = image->dims[0],
                              .input_channels = image->dims[last],
                              .output_channels = ulna_output(node, 0)->shape.dims[last],
                              .groups = image->dims[last] / group_depth};
    const int32_t missing = ULNA_MAX_SPATIAL_RANK - spatial_rank(node);
    for (int32_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        geometry.axes[axis] = (ulna_window_axis){1, 1, 1, 1, 1, 0, 0};
        if (axis >= missing) {
            (void)settle_axis(node, axis - missing, &geometry.axes[axis], nullptr);
        }
    }
    return geometry;
}

/* The taps that fall on places from `low` up to `high`. */
static ulna_tap_range taps_within(const ulna_window_axis *axis, int64_t place, int64_t low,
                                  int64_t high) {
    const int64_t start = place * axis->stride - axis->before;
    const int64_t first = (ulna_max(low - start, 0) + axis->dilation - 1) / axis->dilation;
    const int64_t end = (ulna_max(high - start, 0) + axis->dilation - 1) / axis->dilation;
    return (ulna_tap_range){ulna_min(first, axis->size), ulna_min(end, axis->size)};
}

ulna_tap_range ulna_window_taps(const ulna_window_axis *axis, int64_t place) {
    return taps_within(axis, place, 0, axis->input);
}

int64_t ulna_pool_divisor(const ulna_window_axis *axis, int64_t place, bool counts_padding) {
    const ulna_tap_range taps =
        counts_padding ? taps_within(axis, place, -axis->before, axis->input + axis->after)
                       : ulna_window_taps(axis, place);
    return taps.end - taps.first;
}

ulna_pixel ulna_output_pixel(const ulna_geometry *geometry, size_t index) {
    ulna_pixel pixel = {.batch = (int64_t)index};
    for (int32_t axis = ULNA_WIDTH; axis >= ULNA_DEPTH; axis--) {
        pixel.places[axis] = pixel.batch % geometry->axes[axis].output;
        pixel.batch /= geometry->axes[axis].output;
    }
    return pixel;
}

size_t ulna_input_offset(const ulna_geometry *geometry, const ulna_pixel *pixel) {
    int64_t offset = pixel->batch;
    for (int32_t axis = ULNA_DEPTH; axis <= ULNA_WIDTH; axis++) {
        offset = offset * geometry->axes[axis].input + pixel->places[axis];
    }
    return (size_t)(offset * geometry->input_channels);
}
