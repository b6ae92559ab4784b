/* Operators that read shapes, or rearrange elements without looking at them. */
#include "formats/onnx/lowering.h"

static ulna_value *lower_shape(ulna_onnx_call *call) {
    const int64_t start = ulna_onnx_long(call, "start", 0);
    const int64_t end = ulna_onnx_long(call, "end", INT64_MAX);
    return start == 0 && end == INT64_MAX ? shape_of(call, input(call, 0))
                                          : dimensions(call, input(call, 0), start, end);
}

static ulna_value *lower_size(ulna_onnx_call *call) {
    return reduce(call, ULNA_REDUCE_PRODUCT, shape_of(call, input(call, 0)), nullptr, false);
}

static ulna_value *lower_reshape(ulna_onnx_call *call) {
    return ulna_onnx_flag(call, "allowzero", false) ? reshape(call, input(call, 0), input(call, 1))
                                                    : regroup(call, input(call, 0), input(call, 1));
}

static ulna_value *lower_flatten(ulna_onnx_call *call) {
    return ulna_onnx_flatten(call, input(call, 0), ulna_onnx_integer(call, "axis", 1));
}

static ulna_value *lower_squeezing(ulna_onnx_call *call) {
    ulna_value *axes = ulna_onnx_argument(call, 1, "axes");
    return emit(call, (ulna_op)call->variant, nullptr, input(call, 0),
                axes == nullptr ? nullptr : as_vector(call, axes));
}

static ulna_value *lower_transpose(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *permutation = ulna_onnx_listed(call, "perm");
    if (permutation == nullptr) {
        permutation = ulna_add_reverse(call->builder, axes_from(call, x, 0), list(call, 0));
    }
    return transpose(call, x, permutation);
}

static ulna_value *lower_repetition(ulna_onnx_call *call) {
    return emit(call, (ulna_op)call->variant, nullptr, input(call, 0), input(call, 1));
}

/* A backward slice that starts before the first element takes it, where in NumPy it is empty. */
static ulna_value *clamp_starts(ulna_onnx_call *call, ulna_value *starts, ulna_value *axes) {
    ulna_value *sizes = gather(call, shape_of(call, input(call, 0)), 0,
                               axes != nullptr ? axes : places(call, starts, 0));
    ulna_value *least = with_number(call, ULNA_MINIMUM, unary(call, ULNA_NEGATE, sizes), -1);
    return binary(call, ULNA_MAXIMUM, starts, cast(call, least, type_of(starts)));
}

static ulna_value *lower_slice(ulna_onnx_call *call) {
    ulna_value *starts = ulna_onnx_argument(call, 1, "starts");
    ulna_value *ends = ulna_onnx_argument(call, 2, "ends");
    ulna_value *axes = ulna_onnx_argument(call, 3, "axes");
    ulna_value *steps = input(call, 4);
    if (starts != nullptr && steps != nullptr && !ulna_onnx_is_at_least(steps, 0) &&
        !ulna_onnx_is_at_least(starts, -1)) {
        starts = clamp_starts(call, starts, axes);
    }
    return emit(call, ULNA_OP_SLICE, nullptr, input(call, 0), starts, ends, axes, steps);
}

static ulna_value *lower_concat(ulna_onnx_call *call) {
    ulna_value **parts = ulna_onnx_array(call->scope, call->input_count, sizeof(ulna_value *));
    for (size_t index = 0; parts != nullptr && index < call->input_count; index++) {
        parts[index] = input(call, index);
    }
    return ulna_emit_concat(call->builder, ulna_onnx_integer(call, "axis", 1), parts,
                            call->input_count);
}

/* From opset 18, the last part is smaller where the count does not divide the axis. */
static ulna_value *rounded_up_sizes(ulna_onnx_call *call, int32_t axis, int64_t count) {
    ulna_value *whole = dimension(call, input(call, 0), axis);
    ulna_value *each = divide(call, add(call, whole, list(call, count - 1)), list(call, count));
    return join(call, 0, broadcast(call, each, list(call, count - 1)), list(call, -1));
}

static ulna_value *lower_split(ulna_onnx_call *call) {
    const int32_t axis = ulna_onnx_integer(call, "axis", 0);
    const size_t count = call->output_count;
    ulna_value *sizes = ulna_onnx_argument(call, 1, "split");
    if (sizes == nullptr && call->scope->opset >= 18) {
        sizes = rounded_up_sizes(call, axis, (int64_t)count);
    }
    ulna_value **parts = ulna_onnx_array(call->scope, count, sizeof(ulna_value *));
    if (failed(call)) {
        return nullptr;
    }
    ulna_add_split(call->builder, input(call, 0), axis, sizes, parts, count);
    for (size_t index = 0; index < count; index++) {
        set_output(call, index, parts[index]);
    }
    return nullptr;
}

static ulna_value *lower_pad(ulna_onnx_call *call) {
    static const ulna_onnx_choice modes[] = {{"constant", ULNA_PAD_CONSTANT},
                                             {"reflect", ULNA_PAD_REFLECT},
                                             {"edge", ULNA_PAD_EDGE},
                                             {"wrap", ULNA_PAD_WRAP},
                                             {}};
    ulna_value *x = input(call, 0);
    ulna_value *halves = reshape(call, ulna_onnx_argument(call, 1, "pads"), list(call, 2, -1));
    ulna_onnx_padding padding = {.value = input(call, 2), .axes = input(call, 3)};
    padding.before = gather(call, halves, 0, integer(call, 0));
    padding.after = gather(call, halves, 0, integer(call, 1));
    padding.mode = (ulna_pad_mode)ulna_onnx_choose(call, "mode", modes);
    if (ulna_onnx_find(call, "value") != nullptr) {
        padding.value = number(call, ulna_onnx_real(call, "value", 0), x);
    }
    return ulna_onnx_pad(call, x, padding);
}

static ulna_value *lower_center_crop_pad(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_onnx_padding padding = {.axes = ulna_onnx_listed(call, "axes")};
    ulna_value *sizes = shape_of(call, x);
    sizes = padding.axes == nullptr ? sizes : gather(call, sizes, 0, padding.axes);
    ulna_value *growth = subtract(call, cast(call, input(call, 1), ULNA_INT64), sizes);
    padding.before = with_number(call, ULNA_DIVIDE, growth, 2);
    padding.after = subtract(call, growth, padding.before);
    return ulna_onnx_pad(call, x, padding);
}

static ulna_value *lower_depth_shuffle(ulna_onnx_call *call) {
    static const ulna_onnx_choice orders[] = {{"DCR", false}, {"CRD", true}, {}};
    const ulna_attributes attributes = {
        .depth_shuffle = {.block = ulna_onnx_positive(call, "blocksize"),
                          .to_space = call->variant,
                          .channel_major = ulna_onnx_choose(call, "mode", orders)}};
    ulna_value *image = ulna_emit_channels_last(call->builder, input(call, 0), 4);
    ulna_value *shuffled = emit(call, ULNA_OP_DEPTH_SHUFFLE, &attributes, image);
    return ulna_emit_channels_first(call->builder, shuffled, 4);
}

const ulna_onnx_operator ULNA_ONNX_SHAPES[] = {
    {"CenterCropPad", lower_center_crop_pad, 2},
    {"Concat", lower_concat, 1},
    {"DepthToSpace", lower_depth_shuffle, 1, true},
    {"Expand", lower_repetition, 2, ULNA_OP_BROADCAST},
    {"Flatten", lower_flatten, 1},
    {"Pad", lower_pad, 1},
    {"Reshape", lower_reshape, 2},
    {"Shape", lower_shape, 1},
    {"Size", lower_size, 1},
    {"Slice", lower_slice, 1},
    {"SpaceToDepth", lower_depth_shuffle, 1, false},
    {"Split", lower_split, 1},
    {"Squeeze", lower_squeezing, 1, ULNA_OP_SQUEEZE},
    {"Tile", lower_repetition, 2, ULNA_OP_TILE},
    {"Transpose", lower_transpose, 1},
    {"Unsqueeze", lower_squeezing, 1, ULNA_OP_UNSQUEEZE},
    {},
};
