/* Convolutions, transposed convolutions and matrix products, each described as a convolution. */
#include <math.h>
#include <stdlib.h>

#include "backends/cpu/layers.h"
#include "backends/cpu/movement.h"
#include "backends/cpu/products/encodings.h"
#include "backends/cpu/products/fused.h"
#include "graph/elements.h"
#include "ops/products.h"
#include "ops/walk.h"

enum { LEAST_REDUCED_DEPTH = 8 };

/* The weights that one output sums over. */
static size_t depth_of(const ulna_node *node) {
    const ulna_shape *weights = &ulna_input(node, ULNA_PRODUCT_WEIGHTS)->shape;
    return node->op == ULNA_OP_MATMUL ? ulna_matmul_geometry_of(node).depth
                                      : ulna_shape_span(weights, 1, weights->rank);
}

/* The furthest that a stored integer can be from its zero point. */
static int64_t reach_of(const ulna_tensor *tensor) {
    const ulna_type_traits *traits = ulna_traits(tensor->type);
    int32_t least = ulna_zero_point(tensor, 0);
    int32_t most = least;
    for (size_t slice = 1; slice < tensor->quantization.count; slice++) {
        const int32_t zero_point = tensor->quantization.zero_points[slice];
        least = zero_point < least ? zero_point : least;
        most = zero_point > most ? zero_point : most;
    }
    return ulna_max(traits->highest - least, most - traits->lowest);
}

/* Over all channels, the largest sum of the weights' distances from their zero point. */
static int64_t heaviest_channel(const ulna_node *node) {
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    const size_t depth = depth_of(node);
    const size_t count = ulna_shape_count(&weights->shape);
    const ulna_lines lines = {
        count / depth, depth,
        node->op == ULNA_OP_MATMUL ? ulna_matmul_geometry_of(node).b_depth_stride : 1};
    int64_t heaviest = 0;
    for (size_t line = 0; line < lines.count; line++) {
        const int32_t zero_point =
            ulna_zero_point(weights, line % ulna_max_size(weights->quantization.count, 1));
        int64_t total = 0;
        for (size_t place = 0; place < depth; place++) {
            total += llabs(ulna_get_integer(weights, ulna_line_element(&lines, line, place)) -
                           zero_point);
        }
        heaviest = ulna_max(heaviest, total);
    }
    return heaviest;
}

static int64_t largest_possible_sum(const ulna_node *node) {
    return UINT8_MAX * reach_of(ulna_input(node, ULNA_PRODUCT_WEIGHTS)) * (int64_t)depth_of(node);
}

/* A bound on the sums of an 8-bit input's products. It looks at the weights only if it must. */
static int64_t largest_sum(const ulna_node *node) {
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    if (weights->type == ULNA_INT16) {
        return (int64_t)UINT8_MAX * UINT8_MAX * (int64_t)depth_of(node); /* for each of its bytes */
    }
    const int64_t bound = largest_possible_sum(node);
    return bound <= INT32_MAX || weights->data == nullptr ? bound
                                                          : UINT8_MAX * heaviest_channel(node);
}

static bool is_byte(const ulna_tensor *tensor) {
    return tensor->type == ULNA_INT8 || tensor->type == ULNA_UINT8;
}

/* Whether int32 holds each sum with its bias, both before scaling and after. */
static bool sums_fit(const ulna_node *node) {
    const ulna_tensor *bias = ulna_input(node, ULNA_PRODUCT_BIAS);
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    if (bias != nullptr && bias->data == nullptr) {
        return false;
    }
    double largest_bias = 0;
    for (size_t channel = bias == nullptr ? 0 : ulna_shape_count(&bias->shape); channel-- > 0;) {
        const double size = fabs((double)ulna_get_integer(bias, channel));
        largest_bias = size > largest_bias ? size : largest_bias;
    }
    size_t coarsest = 0;
    for (size_t channel = 1; channel < weights->quantization.count; channel++) {
        coarsest =
            ulna_scale(weights, channel) > ulna_scale(weights, coarsest) ? channel : coarsest;
    }
    const double largest = (double)largest_sum(node) + largest_bias;
    return largest <= INT32_MAX && (!is_byte(ulna_output(node, 0)) ||
                                    (float)largest * ulna_product_scale(node, coarsest) < 0x1p31F);
}

/* Kernels address one image, or some rows of a matrix, by 32-bit offsets. */
static bool is_addressable(const ulna_node *node) {
    enum { MOST_IMAGE_ELEMENTS = 1 << 29, MOST_ROW_ELEMENTS = 1 << 23 };
    if (node->op == ULNA_OP_MATMUL) {
        const ulna_matmul_geometry matmul = ulna_matmul_geometry_of(node);
        return matmul.depth <= MOST_ROW_ELEMENTS && matmul.columns <= MOST_ROW_ELEMENTS;
    }
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    const ulna_shape *y = &ulna_output(node, 0)->shape;
    return ulna_shape_span(x, 1, x->rank) <= MOST_IMAGE_ELEMENTS &&
           ulna_shape_span(y, 1, y->rank) <= MOST_IMAGE_ELEMENTS &&
           depth_of(node) <= MOST_ROW_ELEMENTS / 8 && y->dims[y->rank - 1] <= MOST_ROW_ELEMENTS;
}

bool ulna_cpu_takes_product(const ulna_node *node) {
    const ulna_tensor *x = ulna_input(node, ULNA_PRODUCT_INPUT);
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    const ulna_tensor *y = ulna_output(node, 0);
    if (ulna_shape_count(&x->shape) == 0 || !is_addressable(node) || ulna_type_size(x->type) == 0 ||
        ulna_type_size(y->type) == 0 || y->type == ULNA_FLOAT64) {
        return false;
    }
    const ulna_product_kind kind = ulna_product_kind_of(node);
    if (kind == ULNA_PRODUCT_REAL) {
        return ulna_is_exact_in_float(x) && ulna_is_exact_in_float(weights);
    }
    const bool input_fits = kind == ULNA_PRODUCT_DYNAMIC ? ulna_is_exact_in_float(x)
                                                         : is_byte(x) || x->type == ULNA_INT16;
    const bool output_fits = !ulna_is_quantized(y) || ulna_is_exact_in_float(y);
    return input_fits && output_fits &&
           (ulna_traits(weights->type)->bits <= 8 || weights->type == ULNA_INT16) &&
           weights->type != ULNA_BOOL && largest_sum(node) <= INT32_MAX;
}

static const ulna_batch *list_batches(ulna_compiler *compiler, const ulna_matmul_geometry *matmul) {
    const size_t count = ulna_shape_count(&matmul->batches);
    ulna_batch *batches = ulna_cpu_allocate(compiler, count, sizeof *batches);
    ulna_walk a = ulna_walk_start(&matmul->batches, &matmul->a_batches);
    ulna_walk b = ulna_walk_start(&matmul->batches, &matmul->b_batches);
    for (size_t index = 0; batches != nullptr && index < count; index++) {
        batches[index] = (ulna_batch){a.offset, b.offset};
        ulna_walk_next(&a);
        ulna_walk_next(&b);
    }
    return batches;
}

/* Replaces the input by a copy in scratch memory, in the same encoding. */
static void rearrange_input(ulna_compiler *compiler, ulna_convolution *convolution,
                            const ulna_shape *shape, const ulna_copy *copy) {
    ulna_slot source = convolution->input;
    if (source.tensor.quantization.count > 1) {
        source = ulna_cpu_as_floats(compiler, &source);
    }
    convolution->input = ulna_cpu_scratch(compiler, source.tensor.type, shape);
    convolution->input.tensor.quantization = source.tensor.quantization;
    ulna_cpu_copy(compiler, &source, &convolution->input, copy);
}

static void describe_matmul(ulna_compiler *compiler, ulna_convolution *convolution) {
    const ulna_matmul_geometry matmul = ulna_matmul_geometry_of(convolution->node);
    const int64_t rows = (int64_t)matmul.rows;
    const int64_t depth = (int64_t)matmul.depth;
    convolution->geometry = ulna_matrix_geometry(ulna_shape_count(&matmul.batches), matmul.rows,
                                                 matmul.depth, matmul.columns);
    convolution->layout = (ulna_weight_layout){.channel = matmul.b_column_stride,
                                               .depth = matmul.b_depth_stride,
                                               .set = matmul.columns * matmul.depth,
                                               .set_count = ulna_shape_count(&matmul.b_batches)};
    convolution->batches =
        convolution->layout.set_count > 1 ? list_batches(compiler, &matmul) : nullptr;
    if (rows > 1 && depth > 1 && matmul.a_depth_stride != 1) {
        const int64_t matrices = (int64_t)ulna_shape_count(&matmul.a_batches);
        rearrange_input(compiler, convolution, &(ulna_shape){3, {matrices, rows, depth}},
                        &(ulna_copy){.rank = 3,
                                     .axes = {{matrices, rows * depth, rows * depth},
                                              {rows, 1, depth},
                                              {depth, rows, 1}}});
    }
}

static void describe_convolution(ulna_compiler *compiler, ulna_convolution *convolution) {
    ulna_geometry *geometry = &convolution->geometry;
    *geometry = ulna_node_geometry(convolution->node);
    convolution->is_transposed = convolution->node->op == ULNA_OP_TRANSPOSED_CONVOLUTION;
    convolution->layout =
        (ulna_weight_layout){.channel = depth_of(convolution->node),
                             .tap = (size_t)(geometry->input_channels / geometry->groups),
                             .depth = 1,
                             .set_count = 1};
    /* Where each input channel has a few outputs, repeating it makes the layer depthwise. */
    const int64_t multiplier = geometry->output_channels / geometry->groups;
    ulna_convolution repeated = *convolution;
    repeated.geometry.input_channels = geometry->output_channels;
    repeated.geometry.groups = geometry->output_channels;
    ulna_shape shape = convolution->input.tensor.shape;
    const int64_t count = (int64_t)ulna_shape_count(&shape);
    if (geometry->groups > 1 && geometry->groups == geometry->input_channels && multiplier > 1 &&
        multiplier < (int64_t)compiler->kernels->lanes && ulna_is_depthwise(&repeated) &&
        count * multiplier < INT32_MAX / 4) {
        *convolution = repeated;
        shape.dims[shape.rank - 1] *= multiplier;
        rearrange_input(
            compiler, convolution, &shape,
            &(ulna_copy){.rank = 2, .axes = {{count, 1, multiplier}, {multiplier, 0, 1}}});
    }
}

static const char *emit_fused(ulna_compiler *compiler, ulna_convolution *convolution) {
    if (convolution->output.place == ULNA_SLOT_OUTPUT) {
        ulna_convolution_absorb_followers(compiler, convolution);
        if (ulna_emit_separable(compiler, convolution)) {
            return "separable-float";
        }
    }
    const char *kernel = ulna_convolution_emit(compiler, convolution);
    ulna_cpu_store_result(compiler, &convolution->output);
    return kernel;
}

static const char *emit_integer_product(ulna_compiler *compiler, ulna_convolution *convolution) {
    const ulna_tensor *y = &convolution->output.tensor;
    const bool is_requantized =
        is_byte(y) && ulna_is_quantized(y) && isfinite(1 / ulna_scale(y, 0));
    const bool is_usual = is_requantized || y->type == ULNA_FLOAT32 ||
                          (y->type == ULNA_INT32 && !ulna_is_quantized(y));
    if (!is_byte(&convolution->input.tensor) || convolution->weights.tensor.type == ULNA_INT16 ||
        !is_usual || !sums_fit(convolution->node)) {
        return ulna_emit_wide_product(compiler, convolution);
    }
    convolution->finish = y->type == ULNA_FLOAT32 ? ULNA_FINISH_RESCALED : ULNA_FINISH_SUMS;
    if (is_requantized) {
        convolution->finish = ULNA_FINISH_BYTES;
        convolution->lowest = (float)ulna_traits(y->type)->lowest;
        convolution->highest = (float)ulna_traits(y->type)->highest;
    }
    return emit_fused(compiler, convolution);
}

bool ulna_is_float_product(const ulna_node *node) {
    return ulna_input(node, 0)->type == ULNA_FLOAT32 &&
           ulna_output(node, 0)->type == ULNA_FLOAT32 &&
           ulna_product_kind_of(node) == ULNA_PRODUCT_REAL && ulna_cpu_takes_product(node);
}

ulna_convolution ulna_describe_product(ulna_compiler *compiler, const ulna_node *node,
                                       ulna_slot input) {
    ulna_convolution convolution = {.kernels = compiler->kernels,
                                    .node = node,
                                    .weights_value = node->inputs[ULNA_PRODUCT_WEIGHTS],
                                    .input = input,
                                    .output = ulna_cpu_output(compiler),
                                    .lowest = -INFINITY,
                                    .highest = INFINITY};
    convolution.weights = ulna_cpu_read(compiler, node->inputs[ULNA_PRODUCT_WEIGHTS]);
    if (ulna_input(node, ULNA_PRODUCT_BIAS) != nullptr) {
        convolution.bias = ulna_cpu_read(compiler, node->inputs[ULNA_PRODUCT_BIAS]);
    }
    (node->op == ULNA_OP_MATMUL ? describe_matmul : describe_convolution)(compiler, &convolution);
    /* With few input channels, rounding the inputs costs more than it saves. */
    const int64_t depth = convolution.geometry.input_channels / convolution.geometry.groups;
    if (depth >= LEAST_REDUCED_DEPTH && depth % 2 == 0 &&
        ulna_product_kind_of(node) == ULNA_PRODUCT_REAL) {
        convolution.reduced_products = compiler->reduced_products;
    }
    return convolution;
}

/* Plans measure the padded image and the strides across it in bytes, which a narrow size_t may not
 * hold even though the image itself is small. */
static bool padded_image_fits(const ulna_node *node) {
    constexpr double MOST_BYTES_AN_ELEMENT = 16;
    if (node->op == ULNA_OP_MATMUL) {
        return true;
    }
    const ulna_geometry geometry = ulna_node_geometry(node);
    double elements = (double)geometry.input_channels;
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        const ulna_window_axis *axis = &geometry.axes[index];
        elements *=
            (double)ulna_max(axis->input + ulna_max(axis->before, 0) + ulna_max(axis->after, 0),
                             ulna_max(axis->stride, axis->dilation));
    }
    return elements * MOST_BYTES_AN_ELEMENT <= (double)PTRDIFF_MAX;
}

/* Integer weights are also read to split them, to bound their sums and to plan a depthwise layer.
 */
bool ulna_cpu_only_packs_weights(const ulna_node *node) {
    return padded_image_fits(node) &&
           (ulna_product_kind_of(node) == ULNA_PRODUCT_REAL ||
            (is_byte(ulna_input(node, ULNA_PRODUCT_WEIGHTS)) &&
             largest_possible_sum(node) <= INT32_MAX &&
             (node->op == ULNA_OP_MATMUL || ulna_node_geometry(node).groups == 1)));
}

bool ulna_cpu_compile_product(ulna_compiler *compiler) {
    if (!padded_image_fits(compiler->workload.node)) {
        return false;
    }
    if (ulna_emit_attention(compiler)) {
        return true;
    }
    const ulna_node *node = compiler->workload.node;
    ulna_convolution convolution =
        ulna_describe_product(compiler, node, ulna_cpu_input(compiler, ULNA_PRODUCT_INPUT));
    const ulna_product_kind kind = ulna_product_kind_of(node);
    if (kind == ULNA_PRODUCT_INTEGER) {
        compiler->workload.kernel = emit_integer_product(compiler, &convolution);
        return true;
    }
    if (kind == ULNA_PRODUCT_DYNAMIC) {
        convolution.finish = ULNA_FINISH_RESCALED;
        ulna_quantize_dynamically(compiler, &convolution);
    } else {
        convolution.input = ulna_cpu_as_floats(compiler, &convolution.input);
    }
    convolution.output = ulna_cpu_float_result(compiler);
    compiler->workload.kernel = emit_fused(compiler, &convolution);
    return true;
}
