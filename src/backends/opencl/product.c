/* Describing convolutions and matrix products, and choosing their kernel. */
#include "backends/opencl/product.h"

#include <stdlib.h>

#include "graph/elements.h"

static constexpr double MOST_REACH = 1 << 29;

/* Places in the padding count too, since kernels work out their addresses before they drop them. */
const char *ulna_cl_window_refuses(const ulna_node *node) {
    const ulna_geometry geometry = ulna_node_geometry(node);
    double reach = (double)geometry.input_channels;
    for (const ulna_window_axis *axis = geometry.axes; axis < geometry.axes + ULNA_MAX_SPATIAL_RANK;
         axis++) {
        const double places = node->op == ULNA_OP_TRANSPOSED_CONVOLUTION
                                  ? (double)axis->output
                                  : (double)(axis->output - 1) * (double)axis->stride;
        reach *= (double)llabs(axis->before) + places +
                 (double)(axis->size - 1) * (double)axis->dilation + 1;
    }
    return reach <= MOST_REACH
               ? nullptr
               : "opencl takes only images of up to 2^29 elements, with their padding";
}

const char *ulna_cl_product_refuses(const ulna_node *node) {
    const ulna_tensor *bias = ulna_input(node, ULNA_PRODUCT_BIAS);
    const ulna_tensor *output = ulna_output(node, 0);
    const ulna_tensor *x = ulna_input(node, ULNA_PRODUCT_INPUT);
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    const bool is_real = ulna_product_kind_of(node) == ULNA_PRODUCT_REAL;
    if (!ulna_cl_can_store(x) || output->type == ULNA_BOOL || x->type == ULNA_BOOL ||
        weights->type == ULNA_BOOL || (is_real && ulna_is_plain_integer(output)) ||
        (bias != nullptr && ulna_type_size(bias->type) == 0)) {
        return "opencl has no product of these types";
    }
    return node->op == ULNA_OP_MATMUL ? nullptr : ulna_cl_window_refuses(node);
}

static ulna_cl_view one_axis(int64_t size, int64_t stride) {
    return (ulna_cl_view){.rank = 1, .axes = {{size, stride}}};
}

static void describe_convolution(ulna_cl_product *product) {
    const ulna_geometry geometry = ulna_node_geometry(product->node);
    product->geometry = geometry;
    product->sets = geometry.groups;
    product->rows = geometry.batches;
    product->columns = geometry.output_channels / geometry.groups;
    product->depth = geometry.input_channels / geometry.groups;
    for (const ulna_window_axis *axis = geometry.axes; axis < geometry.axes + ULNA_MAX_SPATIAL_RANK;
         axis++) {
        product->rows *= axis->output;
        product->taps *= axis->size;
        product->is_windowed |=
            axis->size > 1 || axis->stride > 1 || axis->before != 0 || axis->output != axis->input;
    }
    const int64_t filter = product->taps * product->depth;
    product->steps = (ulna_cl_weight_steps){product->columns * filter, filter, 1};
    product->weight_sets = one_axis(product->sets, 1);
    product->weight_set_count = product->sets;
    product->channel_set_step = product->columns;
}

/* Where all batches share their weights, they are only more rows. */
static void describe_matmul(ulna_cl_product *product) {
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(product->node);
    const int64_t batches = (int64_t)ulna_shape_count(&geometry.batches);
    product->weight_set_count = (int64_t)ulna_shape_count(&geometry.b_batches);
    product->sets = product->weight_set_count == 1 ? 1 : batches;
    product->rows = (int64_t)geometry.rows * batches / product->sets;
    product->columns = (int64_t)geometry.columns;
    product->depth = (int64_t)geometry.depth;
    product->steps =
        (ulna_cl_weight_steps){product->columns * product->depth, (int64_t)geometry.b_column_stride,
                               (int64_t)geometry.b_depth_stride};
    const ulna_copy sets =
        ulna_block_copy(&geometry.batches, &geometry.b_batches, &geometry.batches);
    product->weight_sets = ulna_cl_view_of_copy(nullptr, nullptr, &sets);
}

static double span_of(const ulna_tensor *tensor) {
    const ulna_type_traits *traits = ulna_traits(tensor->type);
    return (double)traits->highest - (double)traits->lowest;
}

static bool needs_wide_sums(const ulna_cl_product *product) {
    const ulna_node *node = product->node;
    const ulna_tensor *bias =
        product->kind == ULNA_PRODUCT_INTEGER ? ulna_input(node, ULNA_PRODUCT_BIAS) : nullptr;
    double most_bias = bias != nullptr && bias->data == nullptr ? span_of(bias) : 0;
    for (size_t index = 0;
         bias != nullptr && bias->data != nullptr && index < ulna_shape_count(&bias->shape);
         index++) {
        const double magnitude = __builtin_fabs((double)ulna_get_integer(bias, index));
        most_bias = magnitude > most_bias ? magnitude : most_bias;
    }
    const double input = product->kind == ULNA_PRODUCT_DYNAMIC
                             ? UINT8_MAX
                             : span_of(ulna_input(node, ULNA_PRODUCT_INPUT));
    return (double)(product->taps * product->depth) * input *
                   span_of(ulna_input(node, ULNA_PRODUCT_WEIGHTS)) +
               most_bias >
           INT32_MAX;
}

ulna_cl_product ulna_cl_describe_product(const ulna_node *node) {
    ulna_cl_product product = {node, ulna_product_kind_of(node), .taps = 1};
    if (node->op == ULNA_OP_MATMUL) {
        describe_matmul(&product);
    } else {
        describe_convolution(&product);
    }
    product.is_wide = product.kind != ULNA_PRODUCT_REAL && needs_wide_sums(&product);
    return product;
}

/* The input with its own axes. Channels that are too few for vectors may lie any way. */
static ulna_cl_view view_input(ulna_cl_compiler *compiler, ulna_cl_product *product,
                               bool is_depth_last) {
    ulna_value *value = product->node->inputs[ULNA_PRODUCT_INPUT];
    const ulna_shape *shape = &value->tensor.shape;
    if (product->kind != ULNA_PRODUCT_DYNAMIC && !ulna_cl_is_depthwise(product->node)) {
        return ulna_cl_view_of(
            compiler, value,
            (ulna_cl_view_rules){product->depth % 4 == 0 && is_depth_last ? -1 : 0});
    }
    const ulna_copy whole = ulna_block_copy(shape, shape, shape);
    ulna_cl_view view = ulna_cl_view_of_copy(nullptr, nullptr, &whole);
    view.operand = ulna_cl_input(compiler, value);
    if (product->kind == ULNA_PRODUCT_DYNAMIC) {
        const int64_t count = (int64_t)ulna_shape_count(shape);
        const bool is_shared = ulna_shares_range(product->node);
        const int64_t line =
            product->node->op == ULNA_OP_MATMUL ? product->depth : count / shape->dims[0];
        const int64_t length = is_shared ? count : line;
        view.operand = ulna_cl_quantize_lines(
            compiler, view.operand, count / length, length,
            is_depth_last || is_shared ? 1 : shape->dims[shape->rank - 1], &product->ranges);
    }
    return view;
}

static void find_image(ulna_cl_compiler *compiler, ulna_cl_product *product) {
    ulna_cl_view view = view_input(compiler, product, true);
    product->channel_step = view.axes[--view.rank].source_stride;
    product->input_sets = one_axis(product->sets, product->depth * product->channel_step);
    product->input_sets.offset = view.offset;
    view.offset = 0;
    product->input_rows = view;
    const int64_t images = ulna_max(product->geometry.batches, 1);
    product->range_rows = (ulna_cl_view){
        .rank = 3, .axes = {{product->sets, 0}, {images, 1}, {product->rows / images, 0}}};
}

static void find_matrices(ulna_cl_compiler *compiler, ulna_cl_product *product) {
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(product->node);
    const bool is_vector = ulna_input(product->node, ULNA_PRODUCT_INPUT)->shape.rank == 1;
    const bool is_depth_last = is_vector || !product->node->attributes.matmul.transpose_a;
    const ulna_cl_view view = view_input(compiler, product, is_depth_last);
    const ulna_copy_axis row =
        is_vector ? (ulna_copy_axis){1, 0} : view.axes[view.rank - 1 - is_depth_last];
    product->channel_step = view.axes[view.rank - 2 + is_depth_last].source_stride;
    ulna_cl_view batches =
        ulna_cl_leading_axes(&view, is_vector ? 0 : view.rank - 2, &geometry.batches);
    if (product->sets == 1) {
        product->input_sets = (ulna_cl_view){.offset = view.offset};
        batches.offset = 0;
        product->input_rows = batches;
    } else {
        product->input_sets = batches;
        product->input_rows = (ulna_cl_view){view.operand};
    }
    product->input_rows.axes[product->input_rows.rank++] = row;
    ulna_copy lines = ulna_block_copy(&geometry.batches, &geometry.a_batches, &geometry.batches);
    for (int32_t axis = 0; axis < lines.rank; axis++) {
        lines.axes[axis].source_stride *= row.size;
    }
    lines.axes[lines.rank++] = (ulna_copy_axis){row.size, 1};
    product->range_rows = ulna_cl_view_of_copy(nullptr, nullptr, &lines);
}

bool ulna_cl_reads_vectors(const ulna_cl_product *product, int64_t width) {
    return product->depth % width == 0 && product->channel_step == 1 &&
           ulna_cl_is_aligned(&product->input_sets, product->input_sets.rank, width) &&
           ulna_cl_is_aligned(&product->input_rows, product->input_rows.rank, width);
}

static ulna_cl_operand scales_of(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    const size_t count = ulna_cl_channel_count(product);
    float *scales = ulna_cl_temporary(compiler, count, sizeof *scales);
    for (size_t channel = 0; scales != nullptr && channel < count; channel++) {
        scales[channel] = product->kind == ULNA_PRODUCT_DYNAMIC
                              ? ulna_scale(ulna_input(product->node, ULNA_PRODUCT_WEIGHTS), channel)
                              : ulna_product_scale(product->node, channel);
    }
    return ulna_cl_table(compiler, ULNA_FLOAT32, scales, count);
}

/* An integer bias counts as it is stored, whatever scale it states. */
static ulna_cl_operand bias_of(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    ulna_value *value = product->node->inputs[ULNA_PRODUCT_BIAS];
    if (product->kind != ULNA_PRODUCT_INTEGER || !ulna_is_constant(value)) {
        return ulna_cl_input(compiler, value);
    }
    return ulna_cl_packed(
        compiler, value->tensor.type,
        &(ulna_packing){value, .size = ulna_tensor_size(&value->tensor), .job = value->tensor.data},
        false);
}

void ulna_cl_define_sums(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                         const ulna_cl_operand *bias) {
    const char *integers = product->is_wide ? "long" : "int";
    const bool has_bias =
        bias != nullptr || ulna_input(product->node, ULNA_PRODUCT_BIAS) != nullptr;
    ulna_cl_macro(compiler, "ARITHMETIC", product->kind);
    ulna_cl_macro_text(compiler, "SUM_TYPE",
                       product->kind == ULNA_PRODUCT_REAL ? "float" : integers);
    ulna_cl_macro(compiler, "GIVES_SUMS", ulna_is_plain_integer(ulna_output(product->node, 0)));
    ulna_cl_macro(compiler, "HAS_BIAS", has_bias);
    ulna_cl_read(compiler, "INPUT", product->input_rows.operand);
    if (has_bias) {
        ulna_cl_read(compiler, "BIAS", bias != nullptr ? *bias : bias_of(compiler, product));
    }
    if (product->kind != ULNA_PRODUCT_REAL) {
        ulna_cl_read(compiler, "SCALES", scales_of(compiler, product));
    }
    if (product->kind == ULNA_PRODUCT_DYNAMIC) {
        ulna_cl_read(compiler, "RANGES", product->ranges);
        ulna_cl_define_walk(compiler, "range_of",
                            ulna_shares_range(product->node) ? (ulna_cl_view){}
                                                             : product->range_rows);
    }
}

static const char *const AXES[ULNA_MAX_SPATIAL_RANK] = {"Z", "Y", "X"};

void ulna_cl_define_window(ulna_cl_compiler *compiler, const ulna_geometry *geometry,
                           bool is_fixed) {
    const ulna_window_axis *deep = &geometry->axes[ULNA_DEPTH];
    const bool is_volume =
        deep->input > 1 || deep->output > 1 || deep->size > 1 || deep->before != 0;
    ulna_cl_macro(compiler, "IS_VOLUME", is_volume);
    for (int32_t along = ULNA_DEPTH; along <= ULNA_WIDTH; along++) {
        const ulna_window_axis *axis = &geometry->axes[along];
        const char *ending = AXES[along];
        void (*const integer)(ulna_cl_compiler *, const char *, int64_t) =
            along == ULNA_DEPTH && !is_volume ? ulna_cl_macro : ulna_cl_integer;
        integer(compiler, ulna_cl_join("INPUT", ending).text, axis->input);
        integer(compiler, ulna_cl_join("BEFORE", ending).text, axis->before);
        integer(compiler, ulna_cl_join("DILATION", ending).text, axis->dilation);
        (is_fixed && along == ULNA_WIDTH ? ulna_cl_macro : integer)(
            compiler, ulna_cl_join("STRIDE", ending).text, axis->stride);
        ulna_cl_divisor(compiler, ulna_cl_join("OUTPUT", ending).text, axis->output);
        if (along == ULNA_DEPTH) {
            integer(compiler, "WINDOW_Z", axis->size);
        } else {
            (is_fixed ? ulna_cl_macro
                      : ulna_cl_divisor)(compiler, ulna_cl_join("WINDOW", ending).text, axis->size);
        }
    }
}

void ulna_cl_define_rows(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    const bool has_groups = product->channel_set_step != 0;
    ulna_cl_macro(compiler, "IS_WINDOWED", product->is_windowed);
    ulna_cl_macro(compiler, "IS_TRANSPOSED", product->node->op == ULNA_OP_TRANSPOSED_CONVOLUTION);
    ulna_cl_macro(compiler, "HAS_SETS", product->sets > 1);
    (product->channel_step == 1 ? ulna_cl_macro : ulna_cl_integer)(compiler, "CHANNEL_STEP",
                                                                   product->channel_step);
    ulna_cl_integer(compiler, "SETS", product->sets);
    ulna_cl_integer(compiler, "ROWS", product->rows);
    ulna_cl_integer(compiler, "COLUMNS", product->columns);
    ulna_cl_divisor(compiler, "DEPTH", product->depth);
    ulna_cl_integer(compiler, "CHANNEL_SET_STEP", product->channel_set_step);
    ulna_cl_integer(compiler, "OUTPUT_SET_STEP",
                    product->columns * (has_groups ? 1 : product->rows));
    ulna_cl_integer(compiler, "OUTPUT_ROW_STEP",
                    product->columns * (has_groups ? product->sets : 1));
    ulna_cl_define_walk(compiler, "input_set", product->input_sets);
    if (!product->is_windowed) {
        ulna_cl_macro(compiler, "TAPS", 1);
        ulna_cl_define_walk(compiler, "input_row", product->input_rows);
        return;
    }
    const ulna_cl_view *image = &product->input_rows;
    ulna_cl_integer(compiler, "TAPS", product->taps);
    ulna_cl_integer(compiler, "IMAGE_STEP", image->axes[0].source_stride);
    for (int32_t along = ULNA_DEPTH; along <= ULNA_WIDTH; along++) {
        const int32_t axis = along + image->rank - ULNA_MAX_SPATIAL_RANK;
        ulna_cl_integer(compiler, ulna_cl_join("STEP", AXES[along]).text,
                        axis < 1 ? 0 : image->axes[axis].source_stride);
    }
    ulna_cl_define_window(compiler, &product->geometry, false);
}

void ulna_cl_compile_product(ulna_cl_compiler *compiler) {
    ulna_cl_product product = ulna_cl_describe_product(compiler->node);
    if (compiler->node->op == ULNA_OP_MATMUL) {
        find_matrices(compiler, &product);
    } else {
        find_image(compiler, &product);
    }
    if (ulna_cl_is_depthwise(compiler->node)) {
        ulna_cl_emit_depthwise(compiler, &product);
    } else if (!ulna_cl_emit_tiled(compiler, &product)) {
        ulna_cl_emit_direct(compiler, &product);
    }
}
