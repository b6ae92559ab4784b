/* Convolutions, pools and the other operators that slide a window. */
#include "formats/onnx/windows.h"

static ulna_value *lower_conv(ulna_onnx_call *call) {
    return ulna_onnx_convolve(call, input(call, 0), input(call, 1), input(call, 2), nullptr);
}

/* From [inputs, outputs / groups, window...] to [outputs, inputs / groups, window...]. */
static ulna_value *swap_weight_channels(ulna_onnx_call *call, ulna_value *weights) {
    const int32_t groups = ulna_onnx_integer(call, "group", 1);
    if (groups == 1) {
        return ulna_onnx_move_first_axis(call, weights, 1);
    }
    ulna_value *depth = divide(call, dimension(call, weights, 0), list(call, groups));
    ulna_value *grouped = reshape(
        call, weights,
        join(call, 0, list(call, groups), depth, dimension(call, weights, 1), list(call, -1)));
    return reshape(call, transpose(call, grouped, list(call, 0, 2, 1, 3)),
                   join(call, 0, list(call, -1), depth, spatial_sizes(call, weights)));
}

/* Crops or extends an unpadded result to the size that the node asks for, and adds the bias. */
static ulna_value *fit_transposed(ulna_onnx_call *call, ulna_value *full, ulna_value *wanted,
                                  bool odd_goes_after) {
    ulna_onnx_padding padding = ulna_onnx_share_pads(
        call, subtract(call, spatial_sizes(call, full), wanted), odd_goes_after);
    padding.before = unary(call, ULNA_NEGATE, padding.before);
    padding.after = unary(call, ULNA_NEGATE, padding.after);
    padding.axes = axes_from(call, full, 2);
    ulna_value *fitted = ulna_onnx_pad(call, full, padding);
    return input(call, 2) == nullptr
               ? fitted
               : add(call, fitted, ulna_onnx_along(call, input(call, 2), full, 1));
}

static ulna_value *lower_conv_transpose(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_onnx_window window = ulna_onnx_convolution_window(call, input(call, 1));
    const ulna_padding padding = window.sliding.padding;
    ulna_value *wanted = ulna_onnx_listed(call, "output_shape");
    if (wanted != nullptr) {
        wanted = slice(call, wanted, 0, -window.axis_count, INT64_MAX);
    } else if (padding != ULNA_PADDING_EXPLICIT) {
        wanted = multiply(call, spatial_sizes(call, x), ulna_onnx_strides(call, &window));
    }
    const ulna_onnx_integers extra = ulna_onnx_list(call, "output_padding");
    window.sliding.padding = ULNA_PADDING_EXPLICIT;
    for (size_t axis = 0; axis < (size_t)window.axis_count; axis++) {
        if (wanted != nullptr) {
            window.sliding.before[axis] = 0;
            window.sliding.after[axis] = 0;
        }
        if (axis < extra.count) {
            window.sliding.after[axis] -= (int32_t)ulna_clamp(extra.items[axis], 0, INT32_MAX);
        }
    }
    ulna_value *const inputs[] = {x, swap_weight_channels(call, input(call, 1)),
                                  wanted == nullptr ? input(call, 2) : nullptr};
    ulna_value *result =
        ulna_onnx_slide(call, &window, ULNA_OP_TRANSPOSED_CONVOLUTION, inputs, nullptr);
    return wanted == nullptr ? result
                             : fit_transposed(call, result, wanted, padding == ULNA_PADDING_SAME);
}

static ulna_value *lower_causal_conv(ulna_onnx_call *call) {
    static const ulna_onnx_choice activations[] = {
        {"none", false}, {"silu", true}, {"swish", true}, {}};
    ulna_value *x = input(call, 0);
    ulna_onnx_window window = ulna_onnx_convolution_window(call, input(call, 1));
    window.sliding.dilations[0] =
        ulna_onnx_find(call, "dilation") == nullptr ? 1 : ulna_onnx_positive(call, "dilation");
    ulna_value *past = input(call, 3);
    if (past == nullptr) {
        ulna_value *history = with_number(call, ULNA_SUBTRACT, ulna_onnx_spans(call, &window), 1);
        past =
            broadcast(call, number(call, 0, x), join(call, 0, dimensions(call, x, 0, 2), history));
    }
    /* One place of padding, cut off again below, lets the window fit even if x is empty. */
    window.sliding.after[0] = 1;
    ulna_value *whole = join(call, 2, past, x);
    set_output(call, 1,
               emit(call, ULNA_OP_SLICE, nullptr, whole, dimension(call, x, 2),
                    list(call, INT64_MAX), list(call, 2)));
    ulna_value *result =
        ulna_onnx_slide(call, &window, ULNA_OP_CONVOLUTION,
                        (ulna_value *[]){whole, input(call, 1), input(call, 2)}, nullptr);
    result = slice(call, result, 2, 0, -1);
    return ulna_onnx_choose(call, "activation", activations) ? unary(call, ULNA_SILU, result)
                                                             : result;
}

/* One coordinate of GRID_SAMPLE's grid, from offsets shaped [batches, windows, taps, axes]. */
static ulna_value *deformed_coordinate(ulna_onnx_call *call, const ulna_onnx_taps *taps,
                                       ulna_value *offsets, int32_t axis) {
    const ulna_type type = type_of(offsets);
    ulna_value *place = add(call, slice(call, offsets, 3, axis, axis + 1),
                            unsqueeze(call, cast(call, taps->coordinates[axis], type), 2));
    ulna_value *size = cast(call, dimension(call, input(call, 0), 2 + axis), type);
    ulna_value *share = divide(call, shaped_unary(call, ULNA_LINEAR, place, 2, 1), size);
    return with_number(call, ULNA_SUBTRACT, share, 1);
}

/* Samples each tap of each window, with each group of offsets as a batch of its own. The taps then
 * lie in a row, over which the weights slide just once. */
static ulna_value *lower_deform_conv(ulna_onnx_call *call) {
    enum { X, WEIGHTS, OFFSETS, BIAS, MASK };
    ulna_value *x = input(call, X);
    const ulna_onnx_window window = ulna_onnx_convolution_window(call, input(call, WEIGHTS));
    if (window.axis_count != 2) {
        return unsupported(call, "only two spatial axes are supported");
    }
    ulna_value *outputs = spatial_sizes(call, input(call, OFFSETS));
    const ulna_onnx_taps taps = ulna_onnx_list_taps(call, &window, spatial_sizes(call, x), outputs);
    ulna_value *any = list(call, -1);
    ulna_value *tap_count = product_of(call, window.sizes);
    ulna_value *window_count = product_of(call, outputs);
    ulna_value *offsets = reshape(call, input(call, OFFSETS),
                                  join(call, 0, any, tap_count, list(call, 2), window_count));
    offsets = transpose(call, offsets, list(call, 0, 3, 1, 2));
    ulna_value *grid = join(call, 3, deformed_coordinate(call, &taps, offsets, 1),
                            deformed_coordinate(call, &taps, offsets, 0));
    ulna_value *image =
        reshape(call, x, join(call, 0, dimension(call, grid, 0), any, spatial_sizes(call, x)));
    const ulna_attributes sampling = {.grid_sample = {ULNA_INTERPOLATE_LINEAR, ULNA_BORDER_ZEROS}};
    ulna_value *samples = emit(call, ULNA_OP_GRID_SAMPLE, &sampling,
                               ulna_emit_channels_last(call->builder, image, 4), grid);
    samples = ulna_emit_channels_first(call->builder, samples, 4);
    if (input(call, MASK) != nullptr) {
        ulna_value *mask = reshape(call, input(call, MASK),
                                   join(call, 0, list(call, -1, 1), tap_count, window_count));
        samples = multiply(call, samples, transpose(call, mask, list(call, 0, 1, 3, 2)));
    }
    ulna_value *const inputs[] = {
        reshape(call, samples, join(call, 0, dimensions(call, x, 0, 2), window_count, tap_count)),
        regroup(call, input(call, WEIGHTS), list(call, 0, 0, 1, -1)), input(call, BIAS)};
    ulna_value *result = ulna_onnx_slide(call, &(ulna_onnx_window){.axis_count = 2},
                                         ULNA_OP_CONVOLUTION, inputs, nullptr);
    return regroup(call, result, join(call, 0, list(call, 0, 0), outputs));
}

/* ---- Pools ---- */

static ulna_value *lower_average_pool(ulna_onnx_call *call) {
    return ulna_onnx_pool(call, input(call, 0), ULNA_POOL_AVERAGE, nullptr);
}

static ulna_value *flatten_image(ulna_onnx_call *call, ulna_value *x) {
    return regroup(call, x, list(call, 0, 0, -1));
}

static ulna_onnx_taps pooled_taps(ulna_onnx_call *call, ulna_value *x, ulna_value *pooled) {
    const ulna_onnx_window window = ulna_onnx_pool_window(call);
    return ulna_onnx_list_taps(call, &window, spatial_sizes(call, x), spatial_sizes(call, pooled));
}

/* For each place of a row-major image, its place in a column-major one. */
static ulna_value *column_major_places(ulna_onnx_call *call, ulna_value *sizes) {
    ulna_value *first = list(call, 0);
    ulna_value *table = reshape(call, count_to(call, product_of(call, sizes)),
                                ulna_add_reverse(call->builder, sizes, first));
    ulna_value *backwards = ulna_add_reverse(call->builder, places(call, sizes, 0), first);
    return as_vector(call, transpose(call, table, backwards));
}

static ulna_value *places_of_maxima(ulna_onnx_call *call, ulna_value *x, ulna_value *maxima) {
    const ulna_onnx_taps taps = pooled_taps(call, x, maxima);
    ulna_value *volume = product_of(call, spatial_sizes(call, x));
    ulna_value *tapped = gather(call, flatten_image(call, x), 2, taps.places);
    ulna_value *falls_short =
        binary(call, ULNA_LESS, tapped, unsqueeze(call, flatten_image(call, maxima), 3));
    ulna_value *candidates =
        where(call, falls_short, volume, where(call, taps.is_inside, taps.places, volume));
    ulna_value *found = reduce(call, ULNA_REDUCE_MINIMUM, candidates, list(call, 3), false);
    if (ulna_onnx_flag(call, "storage_order", false)) {
        found = gather(call, column_major_places(call, spatial_sizes(call, x)), 0, found);
    }
    ulna_value *planes = dimensions(call, x, 0, 2);
    ulna_value *starts = multiply(call, count_to(call, product_of(call, planes)), volume);
    found = add(call, found, unsqueeze(call, reshape(call, starts, planes), 2));
    return reshape(call, found, shape_of(call, maxima));
}

static ulna_value *lower_max_pool(ulna_onnx_call *call) {
    ulna_value *maxima = ulna_onnx_pool(call, input(call, 0), ULNA_POOL_MAXIMUM, nullptr);
    if (wants_output(call, 1)) {
        set_output(call, 1, places_of_maxima(call, input(call, 0), maxima));
    }
    return maxima;
}

static ulna_value *to_the_power_p(ulna_onnx_call *call, ulna_value *x, bool inverts) {
    const double order = (double)ulna_onnx_long(call, "p", 2);
    return with_number(call, ULNA_POWER, unary(call, ULNA_ABS, x), inverts ? 1 / order : order);
}

static ulna_value *lower_lp_pool(ulna_onnx_call *call) {
    ulna_value *powers = to_the_power_p(call, input(call, 0), false);
    /* Only this pool's shape is used. */
    ulna_value *pooled = ulna_onnx_pool(call, powers, ULNA_POOL_MAXIMUM, nullptr);
    const ulna_onnx_taps taps = pooled_taps(call, powers, pooled);
    ulna_value *terms =
        where(call, taps.is_inside, gather(call, flatten_image(call, powers), 2, taps.places),
              number(call, 0, powers));
    ulna_value *sums = reduce(call, ULNA_REDUCE_SUM, terms, list(call, 3), false);
    return reshape(call, to_the_power_p(call, sums, true), shape_of(call, pooled));
}

static ulna_value *lower_global_pool(ulna_onnx_call *call) {
    return ulna_onnx_pool_globally(call, input(call, 0), (ulna_reduction)call->variant, nullptr);
}

static ulna_value *lower_global_lp_pool(ulna_onnx_call *call) {
    ulna_value *powers = to_the_power_p(call, input(call, 0), false);
    return to_the_power_p(call, ulna_onnx_pool_globally(call, powers, ULNA_REDUCE_SUM, nullptr),
                          true);
}

/* ---- Undoing windows ---- */

/* How far the last window may start from the first, in an image of these sizes. */
static ulna_value *room_to_slide(ulna_onnx_call *call, const ulna_onnx_window *window,
                                 ulna_value *sizes) {
    const ulna_onnx_padding pads = ulna_onnx_window_pads(call, window, sizes);
    return subtract(call, add(call, sizes, add(call, pads.before, pads.after)),
                    ulna_onnx_spans(call, window));
}

/* It reads its own attributes, since it may have any number of axes. */
static ulna_value *unpooled_shape(ulna_onnx_call *call, ulna_value *x) {
    ulna_value *strides = ulna_onnx_listed(call, "strides");
    ulna_value *pads = ulna_onnx_listed(call, "pads");
    ulna_value *sizes = with_number(call, ULNA_SUBTRACT, spatial_sizes(call, x), 1);
    sizes = strides == nullptr ? sizes : multiply(call, sizes, strides);
    sizes = add(call, sizes, ulna_onnx_listed(call, "kernel_shape"));
    if (pads != nullptr) {
        ulna_value *halves = reshape(call, pads, list(call, 2, -1));
        sizes = subtract(call, sizes, reduce(call, ULNA_REDUCE_SUM, halves, list(call, 0), false));
    }
    return join(call, 0, dimensions(call, x, 0, 2), sizes);
}

static ulna_value *lower_max_unpool(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *shape = input(call, 2) != nullptr ? input(call, 2) : unpooled_shape(call, x);
    ulna_value *zeros = broadcast(call, number(call, 0, x), product_of(call, shape));
    ulna_value *flat =
        ulna_onnx_replace_rows(call, zeros, as_vector(call, input(call, 1)), as_vector(call, x));
    return reshape(call, flat, shape);
}

static ulna_value *lower_col2im(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *sizes = input(call, 1);
    const ulna_onnx_window window =
        ulna_onnx_read_window(call, ulna_onnx_known_size(sizes, 0), input(call, 2));
    ulna_value *steps =
        divide(call, room_to_slide(call, &window, sizes), ulna_onnx_strides(call, &window));
    const ulna_onnx_taps taps =
        ulna_onnx_list_taps(call, &window, sizes, with_number(call, ULNA_ADD, steps, 1));
    ulna_value *by_tap = list(call, 1, 0);
    ulna_value *targets = as_vector(call, transpose(call, taps.places, by_tap));
    ulna_value *terms = regroup(call, x, join(call, 0, list(call, 0, -1), shape_of(call, targets)));
    terms = where(call, as_vector(call, transpose(call, taps.is_inside, by_tap)), terms,
                  number(call, 0, x));
    ulna_value *planes = dimensions(call, terms, 0, 2);
    ulna_value *zeros =
        broadcast(call, number(call, 0, x), join(call, 0, planes, product_of(call, sizes)));
    const ulna_attributes attributes = {.scatter = {2, true, ULNA_ADD}};
    ulna_value *sums = emit(call, ULNA_OP_SCATTER_ELEMENTS, &attributes, zeros,
                            broadcast(call, targets, shape_of(call, terms)), terms);
    return reshape(call, sums, join(call, 0, planes, sizes));
}

const ulna_onnx_operator ULNA_ONNX_WINDOWS[] = {
    {"AveragePool", lower_average_pool, 1},
    {"CausalConvWithState", lower_causal_conv, 2, .traits = ULNA_ONNX_WIDENS},
    {"Col2Im", lower_col2im, 3},
    {"Conv", lower_conv, 2},
    {"ConvTranspose", lower_conv_transpose, 2},
    {"DeformConv", lower_deform_conv, 3, .traits = ULNA_ONNX_WIDENS},
    {"GlobalAveragePool", lower_global_pool, 1, ULNA_REDUCE_MEAN},
    {"GlobalLpPool", lower_global_lp_pool, 1, .traits = ULNA_ONNX_WIDENS},
    {"GlobalMaxPool", lower_global_pool, 1, ULNA_REDUCE_MAXIMUM},
    {"LpPool", lower_lp_pool, 1, .traits = ULNA_ONNX_WIDENS},
    {"MaxPool", lower_max_pool, 1},
    {"MaxUnpool", lower_max_unpool, 2},
    {},
};
