/* fold-constants: runs a node whose inputs are all constant, and SHAPE of a known shape. */
#include <string.h>

#include "ops/products.h"
#include "passes/permutation.h"

enum {
    /* A result may have as many elements as its inputs together, or this many. */
    MOST_GROWTH = 1 << 16,
    MOST_MULTIPLY_ADDS = 1 << 26,
    MOST_OUTPUTS = 8,
    /* Most nodes that fold are shape arithmetic, whose tensors fit on the stack. */
    USUAL_TENSORS = 8,
};

static bool has_known_shapes(const ulna_node *node) {
    for (size_t index = 0; index < node->output_count; index++) {
        if (!ulna_shape_is_known(&ulna_output(node, index)->shape)) {
            return false;
        }
    }
    return true;
}

/* An input's data, or null. A TRANSPOSE moves bytes, aligned or not, so it reads through a
 * REINTERPRET of a constant, which spares the aligned copy. */
static void *data_of(const ulna_node *node, size_t index) {
    const ulna_node *view = ulna_made_by(node->inputs[index], ULNA_OP_REINTERPRET);
    return view != nullptr && node->op == ULNA_OP_TRANSPOSE && index == 0
               ? ulna_input(view, 0)->data
               : ulna_input(node, index)->data;
}

static bool is_left_to_transpose(const ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_node *reader =
        rewriter->phase == ULNA_PHASE_SETTLE && node->op == ULNA_OP_REINTERPRET
            ? ulna_sole_reader(node->outputs[0])
            : nullptr;
    return reader != nullptr && reader->op == ULNA_OP_TRANSPOSE &&
           ulna_is_constant(reader->inputs[1]);
}

static bool has_constant_inputs(const ulna_node *node) {
    if (node->op == ULNA_OP_SHAPE) {
        return ulna_shape_is_known(&ulna_input(node, 0)->shape);
    }
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] != nullptr && data_of(node, index) == nullptr) {
            return false;
        }
    }
    return true;
}

/* Weights stay quantised until their readers have had the chance to take them so. */
static bool is_early_dequantization(const ulna_rewriter *rewriter, const ulna_node *node) {
    return node->op == ULNA_OP_CONVERT && ulna_is_quantized(ulna_input(node, 0)) &&
           ulna_is_float(ulna_output(node, 0)) && rewriter->phase <= ULNA_PHASE_QUANTIZED;
}

/* Products read 16-bit weights as they are, which spares a wider copy of each. */
static bool only_widens_weights(const ulna_rewriter *rewriter, const ulna_node *node) {
    bool only = rewriter->phase == ULNA_PHASE_SETTLE && node->op == ULNA_OP_CONVERT &&
                ulna_input(node, 0)->type == ULNA_FLOAT16 &&
                ulna_output(node, 0)->type == ULNA_FLOAT32;
    for (const ulna_use *use = node->outputs[0]->uses; only && use != nullptr; use = use->next) {
        only = use->index == ULNA_PRODUCT_WEIGHTS &&
               (use->node->op == ULNA_OP_CONVOLUTION || use->node->op == ULNA_OP_MATMUL);
    }
    return only;
}

static bool is_affordable(const ulna_node *node) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    size_t read = 0;
    for (size_t index = 0; index < node->input_count; index++) {
        read +=
            node->inputs[index] == nullptr ? 0 : ulna_shape_count(&ulna_input(node, index)->shape);
    }
    for (size_t index = 0; index < node->output_count; index++) {
        if (ulna_shape_count(&ulna_output(node, index)->shape) > ulna_max_size(read, MOST_GROWTH)) {
            return false;
        }
    }
    return node->output_count <= MOST_OUTPUTS &&
           (primitive->multiply_adds == nullptr ||
            primitive->multiply_adds(node) <= MOST_MULTIPLY_ADDS);
}

static bool keeps_bytes(const ulna_node *node) {
    ulna_permutation permutation;
    const ulna_value *source = ulna_match_transpose(node->outputs[0], &permutation);
    return source != nullptr ? ulna_moves_nothing(&permutation, &source->tensor.shape)
                             : ulna_primitive_of(node->op)->is_view;
}

static ulna_value *fold_view(ulna_rewriter *rewriter, const ulna_node *node) {
    const ulna_value *source = node->inputs[0];
    ulna_tensor view = *ulna_output(node, 0);
    view.data = data_of(node, 0);
    const bool is_aligned = (uintptr_t)view.data % ulna_max_size(ulna_type_size(view.type), 1) == 0;
    ulna_value *folded =
        is_aligned ? ulna_borrow_constant(rewriter, &view) : ulna_new_constant(rewriter, &view);
    if (folded != nullptr && is_aligned) {
        folded->is_lasting = source->is_lasting;
    } else if (folded != nullptr) {
        memcpy(folded->tensor.data, view.data, ulna_tensor_size(&view));
        ulna_spare_constant(rewriter, &view);
    }
    return folded;
}

/* A kernel that fails is left to fail in the run, which may never reach it. */
static bool evaluate(ulna_rewriter *rewriter, const ulna_node *node, const ulna_tensor *outputs,
                     ulna_region *workspace) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    const size_t count = node->input_count;
    const size_t scratch_size =
        primitive->scratch_size == nullptr ? 0 : primitive->scratch_size(node);
    if (scratch_size > rewriter->allowance) {
        return false;
    }
    ulna_tensor usual[USUAL_TENSORS];
    ulna_tensor *tensors =
        count <= USUAL_TENSORS ? usual : ulna_region_array(workspace, count, sizeof *tensors);
    void *scratch = scratch_size == 0 ? usual : ulna_region_bytes(workspace, scratch_size);
    if (ulna_rewriter_check(rewriter, tensors) == nullptr ||
        ulna_rewriter_check(rewriter, scratch) == nullptr) {
        return false;
    }
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        tensors[index] = input == nullptr ? (ulna_tensor){.name = ""} : *input;
        tensors[index].data = input == nullptr ? nullptr : data_of(node, index);
    }
    size_t written = 0;
    for (size_t index = 0; index < node->output_count; index++) {
        written += ulna_shape_count(&outputs[index].shape);
    }
    const ulna_evaluation evaluation = {
        .node = node, .inputs = tensors, .outputs = outputs, .scratch = scratch};
    const bool has_run = written == 0 || primitive->evaluate(&evaluation) == ULNA_OK;
    for (size_t index = 0; index < node->input_count; index++) {
        ulna_spare_constant(rewriter, &tensors[index]);
    }
    return has_run;
}

static ulna_value *fold_kernel(ulna_rewriter *rewriter, const ulna_node *node) {
    ulna_value *results[MOST_OUTPUTS] = {nullptr};
    ulna_tensor outputs[MOST_OUTPUTS] = {};
    const size_t count = node->output_count;
    if (!ulna_rewriter_afford(rewriter, ulna_node_steps(node))) {
        return nullptr;
    }
    for (size_t index = 0; index < count; index++) {
        results[index] = ulna_new_constant(rewriter, ulna_output(node, index));
        if (results[index] == nullptr) {
            return nullptr;
        }
        outputs[index] = results[index]->tensor;
    }
    ulna_region workspace = {.allocator = rewriter->builder.graph->region->allocator};
    const bool has_run = evaluate(rewriter, node, outputs, &workspace);
    ulna_region_clear(&workspace);
    for (size_t index = 1; has_run && index < count; index++) {
        ulna_value_replace_uses(node->outputs[index], results[index]);
    }
    return has_run ? results[0] : nullptr;
}

ulna_value *ulna_fold_constants(ulna_rewriter *rewriter, const ulna_node *node) {
    if (node->bodies[0] != nullptr || !has_constant_inputs(node) || !has_known_shapes(node) ||
        is_early_dequantization(rewriter, node) || is_left_to_transpose(rewriter, node) ||
        !is_affordable(node)) {
        return nullptr;
    }
    if (only_widens_weights(rewriter, node)) {
        return node->inputs[0];
    }
    return keeps_bytes(node) ? fold_view(rewriter, node) : fold_kernel(rewriter, node);
}
