/* Launching depthwise convolutions and pools. */
#include "backends/opencl/product.h"
#include "ops/reduce.h"

/* As kernels/window.cl names them. The pools follow in the order of ulna_pooling. */
enum { DEPTHWISE, FIRST_POOL };
enum { MOST_FIXED_SIZE = 7, ITEMS_A_UNIT = 512 };

bool ulna_cl_is_depthwise(const ulna_node *node) {
    if (node->op != ULNA_OP_CONVOLUTION || !ulna_is_constant(node->inputs[ULNA_PRODUCT_WEIGHTS])) {
        return false;
    }
    const ulna_geometry geometry = ulna_node_geometry(node);
    return geometry.groups == geometry.input_channels &&
           geometry.groups == geometry.output_channels;
}

static void end_window(ulna_cl_compiler *compiler, const ulna_geometry *geometry) {
    static const char *const NAMES[] = {"PIXELS", nullptr};
    const ulna_window_axis *x = &geometry->axes[ULNA_WIDTH];
    const bool is_fixed = x->size <= MOST_FIXED_SIZE &&
                          geometry->axes[ULNA_HEIGHT].size <= MOST_FIXED_SIZE && x->dilation == 1 &&
                          x->stride <= 2;
    const int64_t vectors = geometry->output_channels / compiler->width;
    ulna_cl_macro(compiler, "IS_FIXED", is_fixed);
    ulna_cl_define_window(compiler, geometry, is_fixed);
    ulna_cl_integer(compiler, "IMAGES", geometry->batches);
    ulna_cl_integer(compiler, "CHANNELS", geometry->output_channels);
    ulna_cl_divisor(compiler, "VECTORS", vectors);
    ulna_cl_finish(compiler, compiler->node->outputs[0]);
    compiler->launch.setting_names = NAMES;
    const size_t lines = (size_t)(geometry->batches * geometry->axes[ULNA_DEPTH].output *
                                  geometry->axes[ULNA_HEIGHT].output * vectors);
    for (int32_t pixels = 1; pixels <= (is_fixed ? 4 : 1); pixels *= 2) {
        const size_t items = lines * ulna_divide_up((size_t)x->output, (size_t)pixels);
        const double loads = (double)((pixels - 1) * x->stride + 2 * x->size + pixels);
        const size_t capacity = compiler->device->info->compute_units * ITEMS_A_UNIT;
        ulna_cl_offer(
            compiler,
            (ulna_cl_choice){{pixels}, 0, {items}, loads * (double)ulna_max_size(items, capacity)},
            0);
    }
    ulna_cl_end(compiler,
                (const char *[]){ulna_cl_products_source, ulna_cl_window_source, nullptr});
}

void ulna_cl_emit_depthwise(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    const ulna_type input = product->input_rows.operand.encoding.type;
    ulna_cl_begin(compiler, "depthwise",
                  ulna_cl_width(product->sets, input == ULNA_FLOAT16 ? input : ULNA_FLOAT32));
    ulna_cl_macro(compiler, "WINDOW", DEPTHWISE);
    ulna_cl_define_sums(compiler, product, nullptr);
    ulna_cl_layout layout = {
        ulna_cl_weight_type(compiler, product), {1, 1, product->sets}, .takes_zero_points = true};
    layout.is_image = compiler->width >= 4 &&
                      ulna_cl_fits_image(compiler, product->taps * product->sets, layout.type);
    (layout.is_image ? ulna_cl_read_image : ulna_cl_read)(
        compiler, "WEIGHTS", ulna_cl_pack_weights(compiler, product, &layout));
    end_window(compiler, &product->geometry);
}

static ulna_cl_operand list_divisors(ulna_cl_compiler *compiler, const ulna_geometry *geometry,
                                     bool counts_padding) {
    const ulna_window_axis *axes = geometry->axes;
    const size_t count =
        (size_t)(axes[ULNA_DEPTH].output + axes[ULNA_HEIGHT].output + axes[ULNA_WIDTH].output);
    float *divisors = ulna_cl_temporary(compiler, count, sizeof *divisors);
    float *next = divisors;
    for (const ulna_window_axis *axis = axes;
         divisors != nullptr && axis < axes + ULNA_MAX_SPATIAL_RANK; axis++) {
        for (int64_t place = 0; place < axis->output; place++) {
            *next++ = ulna_pool_divisor(axis, place, false) == 0
                          ? 0
                          : (float)ulna_pool_divisor(axis, place, counts_padding);
        }
    }
    return ulna_cl_table(compiler, ULNA_FLOAT32, divisors, count);
}

const char *ulna_cl_pool_refuses(const ulna_node *node) {
    const char *reason = ulna_cl_float_refuses(ulna_input(node, 0));
    return reason != nullptr ? reason : ulna_cl_window_refuses(node);
}

void ulna_cl_compile_pool(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    const ulna_pool_attributes *pool = &node->attributes.pool;
    const ulna_geometry geometry = ulna_node_geometry(node);
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_cl_operand input = ulna_cl_input(compiler, node->inputs[0]);
    const bool is_exact =
        pool->pooling == ULNA_POOL_AVERAGE && ulna_sums_exactly(x, ulna_output(node, 0));
    const bool is_wide = is_exact && ulna_shape_span(&x->shape, 1, x->shape.rank - 1) >
                                         (size_t)INT32_MAX >> ulna_traits(x->type)->bits;
    const char *integers = is_wide ? "long" : "int";
    ulna_cl_begin(compiler, "pool", ulna_cl_width(geometry.output_channels, input.encoding.type));
    ulna_cl_macro(compiler, "WINDOW", FIRST_POOL + pool->pooling);
    ulna_cl_macro(compiler, "IS_POOL", true);
    ulna_cl_macro(compiler, "ARITHMETIC", is_exact ? ULNA_PRODUCT_INTEGER : ULNA_PRODUCT_REAL);
    ulna_cl_macro_text(compiler, "SUM_TYPE", is_exact ? integers : "float");
    ulna_cl_float(compiler, "SUM_SCALE", ulna_sum_scale(x, ulna_output(node, 0), 1));
    ulna_cl_read(compiler, "INPUT", input);
    ulna_cl_read(compiler, "DIVISORS", list_divisors(compiler, &geometry, pool->counts_padding));
    end_window(compiler, &geometry);
}
