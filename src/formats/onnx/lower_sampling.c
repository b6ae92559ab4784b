/* Resizing, and sampling an image between its pixels. */
#include <math.h>

#include "formats/onnx/lowering.h"

static ulna_interpolation interpolation_of(ulna_onnx_call *call, bool defaults_to_linear) {
    static const ulna_onnx_choice modes[] = {
        {"nearest", ULNA_INTERPOLATE_NEAREST}, {"linear", ULNA_INTERPOLATE_LINEAR},
        {"bilinear", ULNA_INTERPOLATE_LINEAR}, {"cubic", ULNA_INTERPOLATE_CUBIC},
        {"bicubic", ULNA_INTERPOLATE_CUBIC},   {}};
    return defaults_to_linear && ulna_onnx_find(call, "mode") == nullptr
               ? ULNA_INTERPOLATE_LINEAR
               : (ulna_interpolation)ulna_onnx_choose(call, "mode", modes);
}

/* ---- Resize ---- */

/* One element for each axis. */
typedef struct target {
    ulna_value *sizes;
    ulna_value *scales; /* null where they follow from the sizes */
} target;

static ulna_value *float_shape(ulna_onnx_call *call, ulna_value *x) {
    return cast(call, shape_of(call, x), ULNA_FLOAT32);
}

static target scale_by(ulna_onnx_call *call, ulna_value *x, ulna_value *scales, float rounding) {
    ulna_value *exact = multiply(call, float_shape(call, x), scales);
    return (target){cast(call, with_number(call, ULNA_ADD, exact, rounding), ULNA_INT64), scales};
}

static ulna_value *resize(ulna_onnx_call *call, ulna_value *x, target goal,
                          ulna_resize_attributes resizing) {
    const ulna_attributes attributes = {.resize = resizing};
    /* Corners are aligned by the whole sizes, whatever scales gave them. */
    goal.scales = resizing.alignment == ULNA_ALIGN_CORNERS ? nullptr : goal.scales;
    if (rank_of(x) != 4) {
        return emit(call, ULNA_OP_RESIZE, &attributes, x, goal.sizes, goal.scales);
    }
    ulna_value *order = list(call, 0, 2, 3, 1);
    ulna_value *image = transpose(call, x, order);
    ulna_value *sizes = gather(call, goal.sizes, 0, order);
    ulna_value *scales = goal.scales == nullptr ? nullptr : gather(call, goal.scales, 0, order);
    return ulna_emit_channels_first(
        call->builder, emit(call, ULNA_OP_RESIZE, &attributes, image, sizes, scales), 4);
}

static ulna_value *given_scales(ulna_onnx_call *call) {
    const ulna_onnx_attribute *listed = ulna_onnx_find(call, "scales");
    if (listed == nullptr || listed->reals.count > ULNA_MAX_RANK) {
        return input(call, 1) != nullptr ? input(call, 1)
                                         : invalid(call, "it needs a scale an axis");
    }
    return ulna_add_constant(call->builder,
                             &(ulna_tensor){.type = ULNA_FLOAT32,
                                            .shape = {1, {(int64_t)listed->reals.count}},
                                            .data = listed->reals.items});
}

/* Also Resize of opset 10, whose nearest pixel is the next one up along an axis that shrinks. */
static ulna_value *lower_upsample(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *scales = given_scales(call);
    ulna_resize_attributes resizing = {interpolation_of(call, false), ULNA_ALIGN_ORIGIN,
                                       ULNA_ROUND_UP};
    if (resizing.interpolation == ULNA_INTERPOLATE_NEAREST && call->scope->opset == 10 &&
        !ulna_onnx_is_at_least(scales, 1)) {
        x = resize(call, x, scale_by(call, x, with_number(call, ULNA_MINIMUM, scales, 1), 0),
                   resizing);
        scales = with_number(call, ULNA_MAXIMUM, scales, 1);
    }
    resizing.rounding = ULNA_ROUND_DOWN;
    return resize(call, x, scale_by(call, x, scales, 0), resizing);
}

static ulna_value *spread_scales(ulna_onnx_call *call, ulna_value *axes, ulna_value *scales) {
    ulna_value *rank = shape_of(call, shape_of(call, input(call, 0)));
    return ulna_onnx_replace_rows(call, broadcast(call, number(call, 1, scales), rank), axes,
                                  scales);
}

static target resize_target(ulna_onnx_call *call) {
    enum { SCALES = 2, SIZES = 3, STRETCHES = -1 };
    static const ulna_onnx_choice policies[] = {{"stretch", STRETCHES},
                                                {"not_larger", ULNA_REDUCE_MINIMUM},
                                                {"not_smaller", ULNA_REDUCE_MAXIMUM},
                                                {}};
    ulna_value *x = input(call, 0);
    ulna_value *axes = ulna_onnx_listed(call, "axes");
    ulna_value *sizes = input(call, SIZES);
    if (sizes == nullptr || ulna_onnx_known_size(sizes, 0) == 0) {
        ulna_value *scales = input(call, SCALES);
        scales = scales != nullptr ? scales : invalid(call, "it needs scales or sizes");
        return scale_by(call, x, spread_scales(call, axes, scales), 0);
    }
    const int policy = ulna_onnx_choose(call, "keep_aspect_ratio_policy", policies);
    if (policy == STRETCHES) {
        return (target){ulna_onnx_replace_rows(call, shape_of(call, x), axes, sizes)};
    }
    ulna_value *old =
        axes == nullptr ? float_shape(call, x) : gather(call, float_shape(call, x), 0, axes);
    ulna_value *ratios = divide(call, cast(call, sizes, ULNA_FLOAT32), old);
    ulna_value *scale = reduce(call, (ulna_reduction)policy, ratios, nullptr, true);
    return scale_by(call, x,
                    spread_scales(call, axes, broadcast(call, scale, shape_of(call, sizes))), 0.5F);
}

/* Where an axis's output places lie in x, between two fractions of its length. */
static ulna_value *cropped_places(ulna_onnx_call *call, ulna_value *last, ulna_value *size,
                                  ulna_value *start, ulna_value *end) {
    ulna_value *steps = with_number(call, ULNA_SUBTRACT, cast(call, size, type_of(last)), 1);
    ulna_value *indices = cast(call, count_to(call, size), type_of(last));
    ulna_value *shares = where(call, with_number(call, ULNA_GREATER, steps, 0),
                               divide(call, indices, steps), number(call, 0.5, last));
    ulna_value *span = multiply(call, subtract(call, end, start), last);
    return add(call, multiply(call, start, last), multiply(call, shares, span));
}

static ulna_value *rounded_places(ulna_onnx_call *call, ulna_value *at, ulna_rounding rounding) {
    const bool is_half = rounding == ULNA_ROUND_HALF_DOWN || rounding == ULNA_ROUND_HALF_UP;
    const bool goes_down = rounding == ULNA_ROUND_DOWN || rounding == ULNA_ROUND_HALF_UP;
    at = is_half ? with_number(call, ULNA_ADD, at, goes_down ? 0.5 : -0.5) : at;
    return unary(call, goes_down ? ULNA_FLOOR : ULNA_CEIL, at);
}

/* One axis of x at places that lie within it. */
static ulna_value *sample_axis(ulna_onnx_call *call, ulna_value *x, int32_t axis, ulna_value *at,
                               const ulna_resize_attributes *resizing) {
    if (resizing->interpolation == ULNA_INTERPOLATE_NEAREST) {
        return gather(call, x, axis,
                      cast(call, rounded_places(call, at, resizing->rounding), ULNA_INT64));
    }
    ulna_value *below = unary(call, ULNA_FLOOR, at);
    ulna_value *low = gather(call, x, axis, cast(call, below, ULNA_INT64));
    ulna_value *high = gather(call, x, axis, cast(call, unary(call, ULNA_CEIL, at), ULNA_INT64));
    ulna_value *share =
        ulna_onnx_along(call, cast(call, subtract(call, at, below), type_of(x)), x, axis);
    return add(call, low, multiply(call, subtract(call, high, low), share));
}

/* tf_crop_and_resize. The region has a start for each resized axis, and then an end for each. */
static ulna_value *crop_and_resize(ulna_onnx_call *call, const ulna_resize_attributes *resizing) {
    enum { REGION = 1, SIZES = 3 };
    if (resizing->interpolation == ULNA_INTERPOLATE_CUBIC || resizing->antialias ||
        input(call, SIZES) == nullptr || ulna_onnx_known_size(input(call, SIZES), 0) == 0) {
        return unsupported(call, "tf_crop_and_resize must be nearest or linear, to given sizes, "
                                 "and without antialiasing");
    }
    if (input(call, REGION) == nullptr) {
        return invalid(call, "tf_crop_and_resize needs a region");
    }
    ulna_value *x = input(call, 0);
    const ulna_onnx_integers axes = ulna_onnx_list(call, "axes");
    const int32_t rank = ulna_onnx_needed_rank(call, x);
    const int64_t count =
        axes.count == 0 ? rank : (int64_t)ulna_min_size(axes.count, ULNA_MAX_RANK);
    ulna_value *sizes = resize_target(call).sizes;
    ulna_value *region = cast(call, input(call, REGION), ULNA_FLOAT64);
    const bool is_exact =
        resizing->interpolation == ULNA_INTERPOLATE_NEAREST || type_of(x) == ULNA_FLOAT64;
    x = is_exact ? x : cast(call, x, ULNA_FLOAT32);
    ulna_value *is_inside = truth(call);
    for (int64_t index = 0; index < count; index++) {
        const int64_t named = axes.count == 0 ? index : axes.items[index];
        if (named < -rank || named >= rank) {
            return invalid(call, "one of its axes is out of range");
        }
        const int32_t axis = (int32_t)(named < 0 ? named + rank : named);
        ulna_value *last =
            with_number(call, ULNA_SUBTRACT, cast(call, dimension(call, x, axis), ULNA_FLOAT64), 1);
        ulna_value *at = cropped_places(call, last, slice(call, sizes, 0, axis, axis + 1),
                                        slice(call, region, 0, index, index + 1),
                                        slice(call, region, 0, count + index, count + index + 1));
        ulna_value *within =
            binary(call, ULNA_MINIMUM, with_number(call, ULNA_MAXIMUM, at, 0), last);
        is_inside = binary(call, ULNA_AND, is_inside,
                           ulna_onnx_along(call, binary(call, ULNA_EQUAL, at, within), x, axis));
        x = sample_axis(call, x, axis, within, resizing);
    }
    ulna_value *outside = number(call, ulna_onnx_real(call, "extrapolation_value", 0), x);
    return cast(call, where(call, is_inside, x, outside), type_of(input(call, 0)));
}

static ulna_value *lower_resize(ulna_onnx_call *call) {
    enum { CROPS = -1 };
    static const ulna_onnx_choice alignments[] = {
        {"half_pixel", ULNA_ALIGN_CENTERS},
        {"half_pixel_symmetric", ULNA_ALIGN_CENTERS_SYMMETRIC},
        {"pytorch_half_pixel", ULNA_ALIGN_CENTERS_OR_ORIGIN},
        {"align_corners", ULNA_ALIGN_CORNERS},
        {"asymmetric", ULNA_ALIGN_ORIGIN},
        {"tf_half_pixel_for_nn", ULNA_ALIGN_CENTERS_UNSHIFTED},
        {"tf_crop_and_resize", CROPS},
        {}};
    static const ulna_onnx_choice roundings[] = {{"round_prefer_floor", ULNA_ROUND_HALF_DOWN},
                                                 {"round_prefer_ceil", ULNA_ROUND_HALF_UP},
                                                 {"floor", ULNA_ROUND_DOWN},
                                                 {"ceil", ULNA_ROUND_UP},
                                                 {}};
    if (call->scope->opset < 11) {
        return lower_upsample(call);
    }
    const int alignment = ulna_onnx_choose(call, "coordinate_transformation_mode", alignments);
    const ulna_resize_attributes resizing = {
        .interpolation = interpolation_of(call, false),
        .alignment = alignment == CROPS ? ULNA_ALIGN_CORNERS : (ulna_alignment)alignment,
        .rounding = (ulna_rounding)ulna_onnx_choose(call, "nearest_mode", roundings),
        .cubic_coefficient = ulna_onnx_real(call, "cubic_coeff_a", -0.75F),
        .excludes_outside = ulna_onnx_flag(call, "exclude_outside", false),
        .antialias = ulna_onnx_flag(call, "antialias", false)};
    return alignment == CROPS ? crop_and_resize(call, &resizing)
                              : resize(call, input(call, 0), resize_target(call), resizing);
}

/* ---- Grids and regions ---- */

static ulna_value *lower_grid_sample(ulna_onnx_call *call) {
    static const ulna_onnx_choice borders[] = {{"zeros", ULNA_BORDER_ZEROS},
                                               {"border", ULNA_BORDER_EDGE},
                                               {"reflection", ULNA_BORDER_REFLECT},
                                               {}};
    const ulna_attributes attributes = {
        .grid_sample = {interpolation_of(call, true),
                        (ulna_border)ulna_onnx_choose(call, "padding_mode", borders),
                        ulna_onnx_flag(call, "align_corners", false)}};
    const int32_t rank = call->scope->opset < 20 ? 4 : ulna_onnx_needed_rank(call, input(call, 0));
    ulna_value *image = ulna_emit_channels_last(call->builder, input(call, 0), rank);
    ulna_value *samples = emit(call, ULNA_OP_GRID_SAMPLE, &attributes, image, input(call, 1));
    return ulna_emit_channels_first(call->builder, samples, rank);
}

/* The centres of `size` pixels, on a scale from -1 to 1. */
static ulna_value *grid_line(ulna_onnx_call *call, ulna_value *size, ulna_type type) {
    ulna_value *doubled = cast(call, scaled(call, count_to(call, size), 2), type);
    if (ulna_onnx_flag(call, "align_corners", false)) {
        size = with_number(call, ULNA_MAXIMUM, with_number(call, ULNA_SUBTRACT, size, 1), 1);
    } else {
        doubled = with_number(call, ULNA_ADD, doubled, 1);
    }
    return with_number(call, ULNA_SUBTRACT, divide(call, doubled, cast(call, size, type)), 1);
}

static ulna_value *lower_affine_grid(ulna_onnx_call *call) {
    ulna_value *theta = input(call, 0);
    const int64_t axis_count =
        ulna_max(ulna_onnx_known_size(input(call, 1), 0) - 2, ulna_onnx_known_size(theta, 1));
    if (axis_count < 1 || axis_count > ULNA_MAX_SPATIAL_RANK) {
        return unsupported(call, "the grid must be known to have one to three axes");
    }
    ulna_value *sizes = slice(call, input(call, 1), 0, 2, INT64_MAX);
    ulna_value *ones = broadcast(call, number(call, 1, theta), sizes);
    ulna_value *points = reshape(call, ones, list(call, -1, 1));
    for (int32_t axis = 0; axis < axis_count; axis++) {
        ulna_value *line = grid_line(call, slice(call, sizes, 0, axis, axis + 1), type_of(theta));
        ulna_value *coordinates = broadcast(call, ulna_onnx_along(call, line, ones, axis), sizes);
        points = join(call, 1, reshape(call, coordinates, list(call, -1, 1)), points);
    }
    return regroup(call, matmul_transposed(call, points, theta),
                   join(call, 0, list(call, 0), sizes, list(call, axis_count)));
}

static ulna_value *lower_roi_align(ulna_onnx_call *call) {
    static const ulna_onnx_choice modes[] = {{"avg", false}, {"max", true}, {}};
    static const ulna_onnx_choice shifts[] = {
        {"half_pixel", true}, {"output_half_pixel", false}, {}};
    const ulna_attributes attributes = {
        .roi_align = {.height = ulna_onnx_integer(call, "output_height", 1),
                      .width = ulna_onnx_integer(call, "output_width", 1),
                      .samples = ulna_onnx_integer(call, "sampling_ratio", 0),
                      .scale = ulna_onnx_real(call, "spatial_scale", 1),
                      .half_pixel =
                          call->scope->opset >= 16 &&
                          ulna_onnx_choose(call, "coordinate_transformation_mode", shifts),
                      .maximum = ulna_onnx_choose(call, "mode", modes)}};
    ulna_value *image = ulna_emit_channels_last(call->builder, input(call, 0), 4);
    ulna_value *bins =
        emit(call, ULNA_OP_ROI_ALIGN, &attributes, image, input(call, 1), input(call, 2));
    return ulna_emit_channels_first(call->builder, bins, 4);
}

/* The largest element of each bin along axis 1 of x, as the last axis. An empty bin gives
 * -infinity. `first` and `last` are the region's whole coordinates. */
static ulna_value *pool_bins(ulna_onnx_call *call, ulna_value *x, int64_t bins, ulna_value *first,
                             ulna_value *last) {
    ulna_value *extent = with_number(
        call, ULNA_MAXIMUM, with_number(call, ULNA_ADD, subtract(call, last, first), 1), 1);
    ulna_value *width = with_number(call, ULNA_DIVIDE, extent, (double)bins);
    ulna_value *indices =
        unsqueeze(call, cast(call, count_to(call, list(call, bins)), ULNA_FLOAT32), 1);
    ulna_value *starts = unary(call, ULNA_FLOOR, multiply(call, indices, width));
    ulna_value *ends =
        unary(call, ULNA_CEIL, multiply(call, with_number(call, ULNA_ADD, indices, 1), width));
    ulna_value *at = subtract(call, cast(call, places(call, x, 1), ULNA_FLOAT32), first);
    ulna_value *is_inside = binary(call, ULNA_AND, binary(call, ULNA_GREATER_EQUAL, at, starts),
                                   binary(call, ULNA_LESS, at, ends));
    ulna_value *lines = unsqueeze(call, transpose(call, x, list(call, 0, 2, 1)), 2);
    return reduce(call, ULNA_REDUCE_MAXIMUM,
                  where(call, is_inside, lines, number(call, -INFINITY, x)), list(call, 3), false);
}

/* A region is (batch, left, top, right, bottom). */
static ulna_value *lower_max_roi_pool(ulna_onnx_call *outer) {
    const ulna_onnx_integers bins = ulna_onnx_list(outer, "pooled_shape");
    if (bins.count != 2 || bins.items[0] < 1 || bins.items[1] < 1) {
        return invalid(outer, "pooled_shape must be two positive sizes");
    }
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, outer);
    ulna_onnx_call *call = &loop.inner;
    ulna_value *region = cast(call, ulna_onnx_loop_scan(&loop, input(outer, 1), 0), ULNA_FLOAT32);
    ulna_value *batch = cast(call, gather(call, region, 0, integer(call, 0)), ULNA_INT64);
    ulna_value *x = gather(call, ulna_onnx_capture(&loop.scope, input(outer, 0)), 0, batch);
    ulna_value *exact = scaled(call, region, ulna_onnx_real(call, "spatial_scale", 1));
    /* Halves round away from zero. */
    ulna_value *corners =
        multiply(call, unary(call, ULNA_SIGN, exact),
                 rounded_places(call, unary(call, ULNA_ABS, exact), ULNA_ROUND_HALF_UP));
    for (int64_t axis = 0; axis < 2; axis++) {
        x = pool_bins(call, x, bins.items[axis], gather(call, corners, 0, integer(call, 2 - axis)),
                      gather(call, corners, 0, integer(call, 4 - axis)));
    }
    ulna_onnx_loop_proceed(&loop, nullptr);
    ulna_onnx_loop_yield(
        &loop, where(call, with_number(call, ULNA_EQUAL, x, -INFINITY), number(call, 0, x), x));
    ulna_value *count = dimension(outer, input(outer, 1), 0);
    return reshape(outer, ulna_onnx_loop_close(&loop, count, nullptr),
                   join(outer, 0, count, dimension(outer, input(outer, 0), 1),
                        list(outer, bins.items[0], bins.items[1])));
}

const ulna_onnx_operator ULNA_ONNX_SAMPLING[] = {
    {"AffineGrid", lower_affine_grid, 2, .traits = ULNA_ONNX_WIDENS},
    {"GridSample", lower_grid_sample, 2},
    {"MaxRoiPool", lower_max_roi_pool, 2},
    {"Resize", lower_resize, 1},
    {"RoiAlign", lower_roi_align, 3},
    {"Upsample", lower_upsample, 1},
    {},
};
