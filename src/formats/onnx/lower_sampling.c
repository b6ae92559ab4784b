/* Resizing, and sampling an image between its pixels. */
#include "formats/onnx/lowering.h"

static ulna_interpolation interpolation_of(ulna_onnx_call *call, bool defaults_to_linear) {
    static const ulna_onnx_choice modes[] = {
        {"nearest", ULNA_INTERPOLATE_NEAREST}, {"linear", ULNA_INTERPOLATE_LINEAR},
        {"bilinear", ULNA_INTERPOLATE_LINEAR}, {"cubic", ULNA_INTERPOLATE_CUBIC},
        {"bicubic", ULNA_INTERPOLATE_CUBIC},   {0}};
    return defaults_to_linear && ulna_onnx_find(call, "mode") == NULL
               ? ULNA_INTERPOLATE_LINEAR
               : (ulna_interpolation)ulna_onnx_choose(call, "mode", modes);
}

/* ---- Resize ---- */

/* One element for each axis. */
typedef struct target {
    ulna_value *sizes;
    ulna_value *scales; /* NULL where they follow from the sizes */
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
    goal.scales = resizing.alignment == ULNA_ALIGN_CORNERS ? NULL : goal.scales;
    if (rank_of(x) != 4) {
        return emit(call, ULNA_OP_RESIZE, &attributes, x, goal.sizes, goal.scales);
    }
    ulna_value *order = list(call, 0, 2, 3, 1);
    ulna_value *image = transpose(call, x, order);
    ulna_value *sizes = gather(call, goal.sizes, 0, order);
    ulna_value *scales = goal.scales == NULL ? NULL : gather(call, goal.scales, 0, order);
    return ulna_emit_channels_first(
        call->builder, emit(call, ULNA_OP_RESIZE, &attributes, image, sizes, scales), 4);
}

static bool may_shrink(const ulna_value *scales) {
    const size_t count = ulna_is_constant(scales) ? ulna_shape_count(&scales->tensor.shape) : 0;
    size_t index = 0;
    while (index < ulna_min_size(count, ULNA_MAX_RANK) &&
           ulna_tensor_get(&scales->tensor, index) >= 1) {
        index++;
    }
    return count == 0 || index < count;
}

static ulna_value *given_scales(ulna_onnx_call *call) {
    const ulna_onnx_attribute *listed = ulna_onnx_find(call, "scales");
    if (listed == NULL || listed->reals.count > ULNA_MAX_RANK) {
        return input(call, 1) != NULL ? input(call, 1) : invalid(call, "it needs a scale an axis");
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
        may_shrink(scales)) {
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
                                                {0}};
    ulna_value *x = input(call, 0);
    ulna_value *axes = ulna_onnx_listed(call, "axes");
    ulna_value *sizes = input(call, SIZES);
    if (sizes == NULL || ulna_onnx_known_size(sizes, 0) == 0) {
        ulna_value *scales = input(call, SCALES);
        scales = scales != NULL ? scales : invalid(call, "it needs scales or sizes");
        return scale_by(call, x, spread_scales(call, axes, scales), 0);
    }
    const int policy = ulna_onnx_choose(call, "keep_aspect_ratio_policy", policies);
    if (policy == STRETCHES) {
        return (target){ulna_onnx_replace_rows(call, shape_of(call, x), axes, sizes)};
    }
    ulna_value *old =
        axes == NULL ? float_shape(call, x) : gather(call, float_shape(call, x), 0, axes);
    ulna_value *ratios = divide(call, cast(call, sizes, ULNA_FLOAT32), old);
    ulna_value *scale = reduce(call, (ulna_reduction)policy, ratios, NULL, true);
    return scale_by(call, x,
                    spread_scales(call, axes, broadcast(call, scale, shape_of(call, sizes))), 0.5F);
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
        {0}};
    static const ulna_onnx_choice roundings[] = {{"round_prefer_floor", ULNA_ROUND_HALF_DOWN},
                                                 {"round_prefer_ceil", ULNA_ROUND_HALF_UP},
                                                 {"floor", ULNA_ROUND_DOWN},
                                                 {"ceil", ULNA_ROUND_UP},
                                                 {0}};
    if (call->scope->opset < 11) {
        return lower_upsample(call);
    }
    const int alignment = ulna_onnx_choose(call, "coordinate_transformation_mode", alignments);
    if (alignment == CROPS) {
        return unsupported(call, "tf_crop_and_resize is not supported; use RoiAlign or GridSample");
    }
    const ulna_resize_attributes resizing = {
        .interpolation = interpolation_of(call, false),
        .alignment = (ulna_alignment)alignment,
        .rounding = (ulna_rounding)ulna_onnx_choose(call, "nearest_mode", roundings),
        .cubic_coefficient = ulna_onnx_real(call, "cubic_coeff_a", -0.75F),
        .excludes_outside = ulna_onnx_flag(call, "exclude_outside", false),
        .antialias = ulna_onnx_flag(call, "antialias", false)};
    return resize(call, input(call, 0), resize_target(call), resizing);
}

/* ---- Grids and regions ---- */

static ulna_value *lower_grid_sample(ulna_onnx_call *call) {
    static const ulna_onnx_choice borders[] = {{"zeros", ULNA_BORDER_ZEROS},
                                               {"border", ULNA_BORDER_EDGE},
                                               {"reflection", ULNA_BORDER_REFLECT},
                                               {0}};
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
    static const ulna_onnx_choice modes[] = {{"avg", false}, {"max", true}, {0}};
    static const ulna_onnx_choice shifts[] = {
        {"half_pixel", true}, {"output_half_pixel", false}, {0}};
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

const ulna_onnx_operator ULNA_ONNX_SAMPLING[] = {
    {"AffineGrid", lower_affine_grid, 2, .traits = ULNA_ONNX_WIDENS},
    {"GridSample", lower_grid_sample, 2},
    {"Resize", lower_resize, 1},
    {"RoiAlign", lower_roi_align, 3},
    {"Upsample", lower_upsample, 1},
    {0},
};
