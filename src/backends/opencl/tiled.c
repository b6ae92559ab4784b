/* Launching the product kernel that works through local memory, alone or with the depthwise
 * convolution after it. */
#include "backends/opencl/product.h"

enum { LANE_COLUMNS = 8, LEAST_COLUMNS = 8, FILTER_SIZE = 3, MOST_EXPANDED_DEPTH = 256 };

static bool choose_core(const ulna_cl_compiler *compiler, const ulna_cl_product *product,
                        ulna_cl_core *core) {
    const ulna_node *node = product->node;
    const ulna_tensor *weights = ulna_input(node, ULNA_PRODUCT_WEIGHTS);
    const ulna_tensor *bias = ulna_input(node, ULNA_PRODUCT_BIAS);
    const ulna_type input = product->input_rows.operand.encoding.type;
    if (product->kind == ULNA_PRODUCT_REAL) {
        const ulna_precision precision = compiler->compilation->precision;
        const bool is_rounded =
            precision != ULNA_PRECISION_FP32 && compiler->device->has[ULNA_CL_TENSOR_CORES];
        *core = is_rounded ? ULNA_CL_TENSOR_FLOATS : ULNA_CL_SINGLES;
        if (precision == ULNA_PRECISION_FP16 ||
            (input == ULNA_FLOAT16 && weights->type == ULNA_FLOAT16)) {
            *core = ULNA_CL_HALVES;
        }
        return true;
    }
    *core = input == ULNA_INT8 ? ULNA_CL_SIGNED_BYTES : ULNA_CL_UNSIGNED_BYTES;
    return product->kind == ULNA_PRODUCT_INTEGER && !product->is_wide &&
           ulna_type_size(input) == 1 && ulna_traits(weights->type)->bits <= 8 &&
           weights->data != nullptr && (bias == nullptr || bias->data != nullptr) &&
           (product->channel_set_step != 0 || product->sets == 1);
}

/* The depthwise convolution that follows the node, after at most one function of each element. */
static const ulna_node *find_depthwise(const ulna_cl_compiler *compiler,
                                       const ulna_cl_product *product, const ulna_node **between) {
    const ulna_node *node = product->node;
    const ulna_node *next =
        ulna_free_reader(compiler->compilation, compiler->is_claimed, node->outputs[0]);
    *between = next != nullptr && next->op == ULNA_OP_UNARY ? next : nullptr;
    const ulna_value *middle = (*between != nullptr ? *between : node)->outputs[0];
    next = ulna_free_reader(compiler->compilation, compiler->is_claimed, middle);
    if (next == nullptr || !ulna_cl_is_depthwise(next) || next->inputs[0] != middle ||
        node->op != ULNA_OP_CONVOLUTION || product->kind != ULNA_PRODUCT_REAL ||
        ulna_product_kind_of(next) != ULNA_PRODUCT_REAL || product->sets > 1 ||
        middle->tensor.type != ULNA_FLOAT32 || middle->tensor.shape.rank != 4 ||
        product->columns % LANE_COLUMNS != 0 ||
        product->taps * product->depth > MOST_EXPANDED_DEPTH ||
        !ulna_cl_fits_patches(compiler->device) || ulna_input(next, ULNA_PRODUCT_BIAS) == nullptr ||
        !ulna_is_constant(next->inputs[ULNA_PRODUCT_BIAS])) {
        return nullptr;
    }
    const ulna_geometry geometry = ulna_node_geometry(next);
    const ulna_window_axis *y = &geometry.axes[ULNA_HEIGHT];
    const ulna_window_axis *x = &geometry.axes[ULNA_WIDTH];
    const bool is_usual = y->size == FILTER_SIZE && x->size == FILTER_SIZE && y->dilation == 1 &&
                          x->dilation == 1 && y->stride == x->stride && x->stride <= 2;
    return is_usual ? next : nullptr;
}

static void define_depthwise(ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling,
                             const ulna_node *between, const ulna_node *node) {
    const ulna_tensor middle = {.type = ulna_cl_core_type(tiling->core)};
    ulna_value *first = tiling->product->node->outputs[0];
    ulna_cl_chain chain = ulna_cl_chain_begin(compiler, "between", "RESULT", &first->tensor, first);
    if (between != nullptr) {
        ulna_cl_claim(compiler, between);
        ulna_cl_chain_add(compiler, &chain, between);
    }
    ulna_cl_chain_end(compiler, &chain, &middle);
    ulna_cl_encoding(compiler, "MIDDLE", &middle);
    ulna_cl_claim(compiler, node);
    const ulna_cl_product depthwise = ulna_cl_describe_product(node);
    const ulna_cl_layout layout = {ulna_cl_weight_type(compiler, &depthwise),
                                   {1, 1, depthwise.sets}};
    ulna_cl_read(compiler, "FILTER", ulna_cl_pack_weights(compiler, &depthwise, &layout));
    ulna_cl_read(compiler, "FILTER_BIAS", ulna_cl_input(compiler, node->inputs[ULNA_PRODUCT_BIAS]));
    const ulna_window_axis *y = &tiling->depthwise->axes[ULNA_HEIGHT];
    const ulna_window_axis *x = &tiling->depthwise->axes[ULNA_WIDTH];
    ulna_cl_macro(compiler, "FILTER_SIZE", FILTER_SIZE);
    ulna_cl_macro(compiler, "FILTER_STRIDE", x->stride);
    ulna_cl_integer(compiler, "FILTER_BEFORE_Y", y->before);
    ulna_cl_integer(compiler, "FILTER_BEFORE_X", x->before);
    ulna_cl_integer(compiler, "MIDDLE_Y", y->input);
    ulna_cl_integer(compiler, "MIDDLE_X", x->input);
    ulna_cl_integer(compiler, "FILTERED_Y", y->output);
    ulna_cl_integer(compiler, "FILTERED_X", x->output);
    chain =
        ulna_cl_chain_begin(compiler, "finish", "FILTERED", ulna_output(node, 0), node->outputs[0]);
    ulna_cl_chain_store(compiler, &chain);
}

/* Returns whether they must be gathered. Unsigned bytes are moved down to be signed. */
static bool define_weights(ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling) {
    const ulna_cl_product *product = tiling->product;
    ulna_value *weights = product->node->inputs[ULNA_PRODUCT_WEIGHTS];
    const int64_t elements = ULNA_CL_CHUNK_SIZE / tiling->element_size;
    const int64_t depth = product->taps * product->depth;
    const int64_t padded = (int64_t)ulna_round_up((size_t)depth, (size_t)elements);
    const ulna_cl_layout layout = {ulna_cl_core_type(tiling->core),
                                   {product->columns * padded, padded, 1},
                                   weights->tensor.type == ULNA_UINT8 ? -INT8_MIN : 0};
    ulna_cl_read_weights(compiler, product, ulna_is_constant(weights) ? &layout : nullptr);
    ulna_cl_macro(compiler, "HAS_ZEROS",
                  product->kind == ULNA_PRODUCT_INTEGER &&
                      ulna_cl_read_zero_points(compiler, product, layout.shift));
    return !ulna_is_constant(weights) &&
           (ulna_cl_input(compiler, weights).encoding.type != layout.type ||
            product->steps.depth != 1 || depth != padded);
}

bool ulna_cl_emit_tiled(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    ulna_cl_tiling tiling = {product};
    if (!compiler->device->has[ULNA_CL_LOCAL_MEMORY] || !ulna_cl_fits_tiles(compiler->device) ||
        product->columns < LEAST_COLUMNS || !choose_core(compiler, product, &tiling.core)) {
        return false;
    }
    if (compiler->device->has[ULNA_CL_TENSOR_CORES] && tiling.core != ULNA_CL_SINGLES &&
        !ulna_cl_passes_check(compiler->partition->session->plan->device, tiling.core)) {
        return false;
    }
    const bool is_integer = product->kind == ULNA_PRODUCT_INTEGER;
    tiling.element_size = (int64_t)ulna_type_size(ulna_cl_core_type(tiling.core));
    const bool gathers_input =
        !ulna_cl_reads_vectors(product, ULNA_CL_CHUNK_SIZE / tiling.element_size) ||
        (!is_integer &&
         product->input_rows.operand.encoding.type != ulna_cl_core_type(tiling.core));
    const ulna_node *between = nullptr;
    const ulna_node *depthwise = find_depthwise(compiler, product, &between);
    const bool is_half = tiling.core == ULNA_CL_HALVES;
    ulna_cl_begin(
        compiler, depthwise != nullptr ? "expansion" : "tiled",
        ulna_cl_width(product->columns, is_half || is_integer ? ULNA_FLOAT16 : ULNA_FLOAT32));
    ulna_cl_macro(compiler, "CORE", tiling.core);
    ulna_cl_macro(compiler, "HAS_DEPTHWISE", depthwise != nullptr);
    const ulna_cl_operand offsets =
        is_integer ? ulna_cl_pack_offsets(compiler, product) : (ulna_cl_operand){};
    ulna_cl_define_sums(compiler, product, is_integer ? &offsets : nullptr);
    ulna_cl_define_rows(compiler, product);
    const bool gathers_weights = define_weights(compiler, &tiling);
    ulna_cl_macro(compiler, "GATHERS_INPUT", gathers_input);
    ulna_cl_macro(compiler, "GATHERS_WEIGHTS", gathers_weights);
    tiling.gathers = gathers_input || gathers_weights;
    ulna_geometry geometry;
    if (depthwise != nullptr) {
        geometry = ulna_node_geometry(depthwise);
        tiling.depthwise = &geometry;
        define_depthwise(compiler, &tiling, between, depthwise);
    } else {
        ulna_cl_use_shared(compiler, nullptr);
        ulna_cl_macro(compiler, "FIRST_COUNTER", ULNA_CL_FIRST_COUNTER);
        ulna_cl_macro(compiler, "FIRST_SHARE", ULNA_CL_FIRST_SHARE);
        ulna_cl_finish(compiler, product->node->outputs[0]);
    }
    ulna_cl_offer_tiles(compiler, &tiling);
    ulna_cl_end(compiler, (const char *[]){
                              ulna_cl_products_source, ulna_cl_rows_source,
                              ulna_cl_fragments_source, ulna_cl_tiled_source,
                              depthwise != nullptr ? ulna_cl_expansion_source : nullptr, nullptr});
    return true;
}
