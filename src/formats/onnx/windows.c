/* Sliding windows, as ONNX's convolutions and pools describe them. */
#include "formats/onnx/windows.h"

/* Copies `count` numbers of a list of `length`, from `first` on. An absent list changes nothing. */
static void read_part(ulna_onnx_call *call, const char *name, int32_t least, size_t length,
                      size_t first, size_t count, int32_t *numbers) {
    const ulna_onnx_integers given = ulna_onnx_list(call, name);
    if (given.count != 0 && given.count != length) {
        invalid(call, "attribute '%s' must have %zu numbers, not %zu", name, length, given.count);
        return;
    }
    for (size_t index = 0; given.count != 0 && index < count; index++) {
        const int64_t item = given.items[first + index];
        if (item < least || item > INT32_MAX) {
            invalid(call, "attribute '%s' holds a number out of range", name);
            return;
        }
        numbers[index] = (int32_t)item;
    }
}

static ulna_value *as_constant(ulna_onnx_call *call, const int32_t *numbers, int32_t count) {
    const int64_t wide[] = {numbers[0], numbers[1], numbers[2]};
    return ulna_emit_integers(call->builder, wide, (size_t)count);
}

ulna_onnx_window ulna_onnx_read_window(ulna_onnx_call *call, int64_t axis_count,
                                       ulna_value *sizes) {
    static const ulna_onnx_choice paddings[] = {
        {"NOTSET", ULNA_PADDING_EXPLICIT},       {"", ULNA_PADDING_EXPLICIT},
        {"VALID", ULNA_PADDING_EXPLICIT},        {"SAME_UPPER", ULNA_PADDING_SAME},
        {"SAME_LOWER", ULNA_PADDING_SAME_LOWER}, {}};
    if (axis_count < 1 || axis_count > ULNA_MAX_SPATIAL_RANK) {
        unsupported(call, "its window must be known to have one to three axes");
        axis_count = 1;
    }
    const size_t count = (size_t)axis_count;
    ulna_onnx_window window = {.axis_count = (int32_t)axis_count,
                               .sliding = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}}};
    ulna_window *sliding = &window.sliding;
    sliding->padding = (ulna_padding)ulna_onnx_choose(call, "auto_pad", paddings);
    read_part(call, "strides", 1, count, 0, count, sliding->strides);
    read_part(call, "dilations", 1, count, 0, count, sliding->dilations);
    if (sliding->padding == ULNA_PADDING_EXPLICIT) {
        read_part(call, "pads", 0, 2 * count, 0, count, sliding->before);
        read_part(call, "pads", 0, 2 * count, count, count, sliding->after);
    }
    window.sizes = sizes != nullptr ? sizes : ulna_onnx_listed(call, "kernel_shape");
    window.sizes = window.sizes != nullptr ? window.sizes : invalid(call, "it has no kernel_shape");
    return window;
}

ulna_value *ulna_onnx_strides(ulna_onnx_call *call, const ulna_onnx_window *window) {
    return as_constant(call, window->sliding.strides, window->axis_count);
}

ulna_value *ulna_onnx_spans(ulna_onnx_call *call, const ulna_onnx_window *window) {
    ulna_value *gaps = with_number(call, ULNA_SUBTRACT, window->sizes, 1);
    ulna_value *dilations = as_constant(call, window->sliding.dilations, window->axis_count);
    return with_number(call, ULNA_ADD, multiply(call, gaps, dilations), 1);
}

ulna_onnx_window ulna_onnx_convolution_window(ulna_onnx_call *call, ulna_value *weights) {
    const int64_t axis_count = rank_of(weights) == ULNA_UNKNOWN
                                   ? (int64_t)ulna_onnx_list(call, "kernel_shape").count
                                   : rank_of(weights) - 2;
    return ulna_onnx_read_window(call, axis_count, spatial_sizes(call, weights));
}

ulna_onnx_padding ulna_onnx_share_pads(ulna_onnx_call *call, ulna_value *total,
                                       bool odd_goes_after) {
    ulna_value *needed = with_number(call, ULNA_MAXIMUM, total, 0);
    ulna_value *before =
        with_number(call, ULNA_DIVIDE, with_number(call, ULNA_ADD, needed, !odd_goes_after), 2);
    return (ulna_onnx_padding){.before = before, .after = subtract(call, total, before)};
}

ulna_onnx_padding ulna_onnx_window_pads(ulna_onnx_call *call, const ulna_onnx_window *window,
                                        ulna_value *image_sizes) {
    const ulna_window *sliding = &window->sliding;
    if (sliding->padding == ULNA_PADDING_EXPLICIT) {
        return (ulna_onnx_padding){.before = as_constant(call, sliding->before, window->axis_count),
                                   .after = as_constant(call, sliding->after, window->axis_count)};
    }
    /* The last window starts this many places before the image's last. */
    ulna_value *slack = binary(call, ULNA_MODULO, with_number(call, ULNA_SUBTRACT, image_sizes, 1),
                               ulna_onnx_strides(call, window));
    ulna_value *total =
        with_number(call, ULNA_SUBTRACT, subtract(call, ulna_onnx_spans(call, window), slack), 1);
    return ulna_onnx_share_pads(call, with_number(call, ULNA_MAXIMUM, total, 0),
                                sliding->padding == ULNA_PADDING_SAME);
}

ulna_value *ulna_onnx_slide(ulna_onnx_call *call, const ulna_onnx_window *window, ulna_op op,
                            ulna_value *const inputs[3], const ulna_tensor *result) {
    ulna_builder *builder = call->builder;
    const int32_t rank = window->axis_count + 2;
    ulna_value *image = ulna_emit_channels_last(builder, inputs[0], rank);
    ulna_value *weights = ulna_emit_channels_last(builder, inputs[1], rank);
    ulna_value *product = ulna_emit(
        builder, op, &(ulna_attributes){.convolution = {window->sliding, window->shares_range}},
        ULNA_VALUES(image, weights, inputs[2]), result);
    return ulna_emit_channels_first(builder, product, rank);
}

ulna_value *ulna_onnx_convolve(ulna_onnx_call *call, ulna_value *x, ulna_value *weights,
                               ulna_value *bias, const ulna_tensor *result) {
    const ulna_onnx_window window = ulna_onnx_convolution_window(call, weights);
    const int64_t channels = ulna_onnx_known_size(x, 1);
    const int64_t depth = ulna_onnx_known_size(weights, 1);
    const int32_t groups = ulna_onnx_integer(call, "group", 1);
    if (channels > 0 && depth > 0 && channels / depth != groups) {
        return invalid(call, "input %s and weights %s do not make %d groups",
                       ulna_shape_format(&x->tensor.shape).text,
                       ulna_shape_format(&weights->tensor.shape).text, groups);
    }
    return ulna_onnx_slide(call, &window, ULNA_OP_CONVOLUTION, (ulna_value *[]){x, weights, bias},
                           result);
}

ulna_onnx_window ulna_onnx_pool_window(ulna_onnx_call *call) {
    return ulna_onnx_read_window(call, (int64_t)ulna_onnx_list(call, "kernel_shape").count,
                                 nullptr);
}

ulna_value *ulna_onnx_pool(ulna_onnx_call *call, ulna_value *x, ulna_pooling pooling,
                           const ulna_tensor *result) {
    const ulna_onnx_window window = ulna_onnx_pool_window(call);
    const size_t count = (size_t)window.axis_count;
    ulna_pool_attributes pool = {.pooling = pooling,
                                 .window = window.sliding,
                                 .round_up = ulna_onnx_flag(call, "ceil_mode", false),
                                 .counts_padding =
                                     ulna_onnx_flag(call, "count_include_pad", false)};
    read_part(call, "kernel_shape", 1, count, 0, count, pool.size);
    ulna_builder *builder = call->builder;
    ulna_value *image = ulna_emit_channels_last(builder, x, window.axis_count + 2);
    image = ulna_add_pool(builder, image, &pool, ULNA_CHANNELS_LAST, result);
    return ulna_emit_channels_first(builder, image, window.axis_count + 2);
}

ulna_value *ulna_onnx_pool_globally(ulna_onnx_call *call, ulna_value *x, ulna_reduction reduction,
                                    const ulna_tensor *result) {
    return ulna_emit(call->builder, ULNA_OP_REDUCE, &(ulna_attributes){.reduce = {reduction, true}},
                     ULNA_VALUES(x, axes_from(call, x, 2)), result);
}

/* Takes the innermost remaining coordinate off flat places in a block of these sizes. */
static ulna_value *peel(ulna_onnx_call *call, ulna_value **flat, ulna_value *sizes, int32_t axis) {
    ulna_value *size = slice(call, sizes, 0, axis, axis + 1);
    ulna_value *coordinate = binary(call, ULNA_MODULO, *flat, size);
    *flat = divide(call, *flat, size);
    return coordinate;
}

ulna_onnx_taps ulna_onnx_list_taps(ulna_onnx_call *call, const ulna_onnx_window *window,
                                   ulna_value *image_sizes, ulna_value *output_sizes) {
    ulna_value *before = ulna_onnx_window_pads(call, window, image_sizes).before;
    ulna_value *outputs = unsqueeze(call, count_to(call, product_of(call, output_sizes)), 1);
    ulna_value *offsets = count_to(call, product_of(call, window->sizes));
    ulna_value *step = integer(call, 1);
    ulna_onnx_taps taps = {.is_inside = truth(call), .places = integer(call, 0)};
    for (int32_t axis = window->axis_count - 1; axis >= 0; axis--) {
        ulna_value *size = slice(call, image_sizes, 0, axis, axis + 1);
        ulna_value *start =
            scaled(call, peel(call, &outputs, output_sizes, axis), window->sliding.strides[axis]);
        ulna_value *offset = scaled(call, peel(call, &offsets, window->sizes, axis),
                                    window->sliding.dilations[axis]);
        ulna_value *coordinate =
            add(call, subtract(call, start, slice(call, before, 0, axis, axis + 1)), offset);
        ulna_value *fits =
            binary(call, ULNA_AND, with_number(call, ULNA_GREATER_EQUAL, coordinate, 0),
                   binary(call, ULNA_LESS, coordinate, size));
        taps.coordinates[axis] = coordinate;
        taps.is_inside = binary(call, ULNA_AND, taps.is_inside, fits);
        taps.places = add(call, taps.places, multiply(call, coordinate, step));
        step = multiply(call, step, size);
    }
    taps.places = where(call, taps.is_inside, taps.places, integer(call, 0));
    return taps;
}
