/* Cutting a convolution into parts, and choosing their method. */
#include <math.h>

#include "backends/cpu/products/part.h"

enum { MOST_MERGED = 16 };

ulna_geometry ulna_matrix_geometry(size_t batches, size_t rows, size_t depth, size_t columns) {
    const ulna_window_axis single = {
        .input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
    ulna_geometry geometry = {
        (int64_t)batches, (int64_t)depth, (int64_t)columns, 1, {single, single, single}};
    geometry.axes[ULNA_WIDTH].input = (int64_t)rows;
    geometry.axes[ULNA_WIDTH].output = (int64_t)rows;
    return geometry;
}

bool ulna_is_flat(const ulna_geometry *geometry) {
    const ulna_window_axis *depth = &geometry->axes[ULNA_DEPTH];
    return depth->size == 1 && depth->input == 1 && depth->output == 1 && depth->before == 0;
}

bool ulna_is_depthwise(const ulna_convolution *convolution) {
    const ulna_geometry *geometry = &convolution->geometry;
    return !convolution->is_transposed && geometry->groups > 1 &&
           geometry->groups == geometry->input_channels &&
           geometry->groups == geometry->output_channels && ulna_is_flat(geometry);
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Which outputs a part computes along one axis. */
typedef struct output_set {
    int64_t first;
    int64_t merged;
    int64_t step;
    int64_t count;
} output_set;

static void find_forward_taps(const ulna_window_axis *window, output_set outputs,
                              ulna_part_axis *axis) {
    axis->origin = (ptrdiff_t)(outputs.first * window->stride - window->before);
    axis->stride = (size_t)(outputs.step * window->stride);
    axis->size = (size_t)((outputs.merged - 1) * window->stride + window->size);
    axis->dilation = (size_t)window->dilation;
    axis->by_output = -window->stride;
    axis->by_tap = 1;
    axis->divisor = 1;
}

/* Output o takes input i through tap k where o + before = i * stride + k * dilation. */
static void find_transposed_taps(const ulna_window_axis *window, output_set outputs,
                                 ulna_part_axis *axis) {
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (int64_t output = outputs.first; output < outputs.first + outputs.merged; output++) {
        for (int64_t tap = 0; tap < window->size; tap++) {
            const int64_t place = output + window->before - tap * window->dilation;
            if (place % window->stride == 0) {
                lowest = ulna_min(lowest, place / window->stride);
                highest = ulna_max(highest, place / window->stride);
            }
        }
    }
    const int64_t dilation =
        window->dilation / greatest_common_divisor(window->dilation, window->stride);
    const bool has_taps = lowest <= highest;
    axis->origin = has_taps ? (ptrdiff_t)lowest : 0;
    axis->stride = 1;
    axis->size = has_taps ? (size_t)((highest - lowest) / dilation + 1) : 0;
    axis->dilation = (size_t)dilation;
    axis->base = outputs.first + window->before - axis->origin * window->stride;
    axis->by_output = 1;
    axis->by_tap = -dilation * window->stride;
    axis->divisor = window->dilation;
}

static ulna_part_axis part_axis(const ulna_convolution *convolution, size_t index,
                                output_set outputs) {
    const ulna_window_axis *window = &convolution->geometry.axes[index];
    ulna_part_axis axis = {.count = (size_t)outputs.count,
                           .merged = (size_t)outputs.merged,
                           .first_output = (size_t)outputs.first,
                           .output_step = (size_t)outputs.step,
                           .input = (size_t)window->input};
    (convolution->is_transposed ? find_transposed_taps : find_forward_taps)(window, outputs, &axis);
    return axis;
}

/* The time for one output, in steps of one vector. A lone vector loads more than it multiplies. */
static double merged_cost(const ulna_convolution *convolution, int64_t merged) {
    const ulna_window_axis *width = &convolution->geometry.axes[ULNA_WIDTH];
    const size_t vectors = ulna_divide_up((size_t)(merged * convolution->geometry.output_channels),
                                          convolution->kernels->lanes);
    const int64_t taps = (merged - 1) * width->stride + width->size;
    return (vectors == 1 ? 1.25 : (double)vectors) * (double)taps / (double)merged;
}

/* Whether vectors along the inputs take fewer cycles than vectors of channels would, with so many
 * outputs merged. Folding and storing a tile of those takes about FOLD_CYCLES. */
static bool suits_narrow(const ulna_convolution *convolution, int64_t merged) {
    constexpr double FOLD_CYCLES = 40;
    constexpr double LATENCY = 4;
    const ulna_geometry *geometry = &convolution->geometry;
    const ulna_window_axis *width = &geometry->axes[ULNA_WIDTH];
    const double lanes = (double)convolution->kernels->lanes;
    const int64_t own_merged = convolution->is_transposed ? merged : 1;
    const double channels =
        (double)(own_merged * geometry->output_channels) / (double)geometry->groups;
    if (convolution->finish != ULNA_FINISH_FLOATS || channels >= lanes || width->dilation > 1) {
        return false;
    }
    const double taps = convolution->is_transposed
                            ? ceil((double)width->size / (double)width->stride)
                            : (double)width->size;
    const double length = taps * (double)geometry->input_channels / (double)geometry->groups;
    const double segments =
        (double)geometry->axes[ULNA_HEIGHT].size /
        (convolution->is_transposed ? (double)geometry->axes[ULNA_HEIGHT].stride : 1);
    const double pixels =
        (double)(geometry->batches * geometry->axes[ULNA_HEIGHT].output * width->output);
    const double tiles =
        ceil(channels / 4) * ceil(pixels * fmin(channels + (channels == 3), 4) / lanes);
    const double narrow = tiles * (segments * ceil(length / lanes) * lanes * 0.6 + FOLD_CYCLES);
    const double share =
        convolution->is_transposed ? 1.25 : merged_cost(convolution, merged) / taps;
    return narrow < segments * length * fmax(pixels * share / 2, LATENCY) + 3 * pixels;
}

static int64_t best_merged(const ulna_convolution *convolution) {
    const ulna_geometry *geometry = &convolution->geometry;
    const ulna_window_axis *width = &geometry->axes[ULNA_WIDTH];
    if (geometry->groups > 1 || width->dilation > 1 ||
        (size_t)geometry->output_channels >= 2 * convolution->kernels->lanes ||
        ulna_suits_winograd(convolution)) {
        return 1;
    }
    if (convolution->is_transposed) {
        return width->stride <= MOST_MERGED ? width->stride : 1;
    }
    int64_t best = 1;
    for (int64_t merged = 2;
         merged <= MOST_MERGED && 8 * merged <= width->output && width->size > 1; merged++) {
        best =
            merged_cost(convolution, merged) < 0.9 * merged_cost(convolution, best) ? merged : best;
    }
    return best;
}

static bool is_narrow(const ulna_convolution *convolution) {
    return suits_narrow(convolution, best_merged(convolution));
}

static int64_t choose_merged(const ulna_convolution *convolution) {
    const int64_t merged = best_merged(convolution);
    return !convolution->is_transposed && merged > 1 && suits_narrow(convolution, merged) ? 1
                                                                                          : merged;
}

/* Returns false past the last set. */
static bool output_set_of(const ulna_convolution *convolution, size_t index, int64_t number,
                          output_set *outputs) {
    const ulna_window_axis *window = &convolution->geometry.axes[index];
    const int64_t merged =
        index == ULNA_WIDTH ? ulna_min(choose_merged(convolution), window->output) : 1;
    const int64_t step = convolution->is_transposed ? window->stride : merged;
    if (merged == 1) {
        *outputs = (output_set){number, 1, step, (window->output - number + step - 1) / step};
        return number < ulna_min(step, window->output);
    }
    const int64_t whole = window->output / merged;
    *outputs = number == 0 ? (output_set){0, merged, step, whole}
                           : (output_set){whole * merged, window->output % merged, step, 1};
    return number < 2 && outputs->merged > 0;
}

static const ulna_method *method_of(const ulna_convolution *convolution) {
    const bool is_float = convolution->finish == ULNA_FINISH_FLOATS;
    if (ulna_is_depthwise(convolution)) {
        return is_float ? &ulna_float_depthwise_method : &ulna_integer_depthwise_method;
    }
    if (ulna_suits_winograd(convolution)) {
        return is_float ? &ulna_float_winograd_method : &ulna_integer_winograd_method;
    }
    if (is_narrow(convolution)) {
        return &ulna_narrow_dense_method;
    }
    if (convolution->reduced_products != nullptr) {
        return &ulna_reduced_dense_method;
    }
    return is_float ? &ulna_float_dense_method : &ulna_integer_dense_method;
}

/* Returns null if memory runs out. */
static ulna_part *make_part(ulna_compiler *compiler, const ulna_convolution *convolution,
                            const output_set outputs[ULNA_MAX_SPATIAL_RANK]) {
    ulna_part *part = ulna_cpu_allocate(compiler, 1, sizeof *part);
    if (compiler->is_out_of_memory) {
        return nullptr;
    }
    *part =
        (ulna_part){.convolution = convolution,
                    .method = method_of(convolution),
                    .slices = 1,
                    .input_size = convolution->finish == ULNA_FINISH_FLOATS ? sizeof(float) : 1,
                    .output_size = convolution->finish == ULNA_FINISH_BYTES ? 1 : sizeof(float)};
    const ulna_geometry *geometry = &part->convolution->geometry;
    part->floats = part->method == &ulna_reduced_dense_method
                       ? convolution->reduced_products
                       : convolution->kernels->float_products;
    if (ulna_part_is_integer(part) &&
        (convolution->input.tensor.type == ULNA_INT8) !=
            convolution->kernels->integer_products->inputs_are_signed) {
        part->input_flip = 0x80;
    }
    size_t stride = (size_t)geometry->output_channels;
    for (size_t index = ULNA_MAX_SPATIAL_RANK; index-- > 0;) {
        part->axes[index] = part_axis(part->convolution, index, outputs[index]);
        part->output_strides[index] = stride * part->axes[index].output_step;
        stride *= (size_t)geometry->axes[index].output;
    }
    part->method->plan(compiler, part);
    if (!compiler->is_out_of_memory) {
        ulna_part_prepare(compiler, part);
    }
    return compiler->is_out_of_memory ? nullptr : part;
}

ulna_part *ulna_convolution_as_part(ulna_compiler *compiler, const ulna_convolution *convolution) {
    output_set outputs[ULNA_MAX_SPATIAL_RANK];
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        outputs[index] = (output_set){0, 1, 1, convolution->geometry.axes[index].output};
    }
    return make_part(compiler, ulna_cpu_keep(compiler, convolution, sizeof *convolution), outputs);
}

bool ulna_keeps_pixels(const ulna_geometry *geometry) {
    bool keeps = true;
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        const ulna_window_axis *axis = &geometry->axes[index];
        keeps &= axis->size == 1 && axis->stride == 1 && axis->before == 0 &&
                 axis->input == axis->output;
    }
    return keeps;
}

/* Takes all the pixels as one long row. */
static void flatten_pointwise(ulna_convolution *convolution) {
    ulna_geometry *geometry = &convolution->geometry;
    const int64_t batches =
        convolution->batches == nullptr && !convolution->has_range_an_image ? geometry->batches : 1;
    const int64_t pixels = batches * geometry->axes[ULNA_DEPTH].output *
                           geometry->axes[ULNA_HEIGHT].output * geometry->axes[ULNA_WIDTH].output;
    const int64_t groups = geometry->groups;
    *geometry =
        ulna_matrix_geometry((size_t)(geometry->batches / batches), (size_t)pixels,
                             (size_t)geometry->input_channels, (size_t)geometry->output_channels);
    geometry->groups = groups;
    convolution->is_flattened = true;
}

const char *ulna_convolution_emit(ulna_compiler *compiler, const ulna_convolution *given) {
    ulna_convolution *convolution = ulna_cpu_keep(compiler, given, sizeof *given);
    if (convolution == nullptr) {
        return "";
    }
    if (convolution->producer == nullptr && ulna_keeps_pixels(&convolution->geometry)) {
        flatten_pointwise(convolution);
    }
    output_set outputs[ULNA_MAX_SPATIAL_RANK];
    for (int64_t plane = 0; output_set_of(convolution, ULNA_DEPTH, plane, &outputs[ULNA_DEPTH]);
         plane++) {
        for (int64_t row = 0; output_set_of(convolution, ULNA_HEIGHT, row, &outputs[ULNA_HEIGHT]);
             row++) {
            for (int64_t column = 0;
                 output_set_of(convolution, ULNA_WIDTH, column, &outputs[ULNA_WIDTH]); column++) {
                const ulna_part *part = make_part(compiler, convolution, outputs);
                if (part == nullptr) {
                    return "";
                }
                ulna_part_emit(compiler, part);
            }
        }
    }
    return method_of(convolution)->name;
}
