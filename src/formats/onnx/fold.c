/* Folding small computations as they are lowered.
 *
 * Exporters compute many an operator's parameters from constants, and lowerings choose better nodes
 * when they can see the result. Weights are left to the plan's rewrites, and so are shapes, which a
 * plan may change; a rank it may not.
 */
#include "formats/onnx/importer.h"
#include "ops/primitive.h"

enum { MOST_ELEMENTS = 64 };

static bool is_small(const ulna_tensor *tensor) {
    return ulna_shape_is_known(&tensor->shape) && !ulna_is_quantized(tensor) &&
           ulna_shape_count(&tensor->shape) <= MOST_ELEMENTS;
}

static bool is_foldable(const ulna_node *node) {
    /* The primitives up to here take time in proportion to their tensors, and have one output. */
    if (node->op > ULNA_OP_REDUCE || !is_small(ulna_output(node, 0))) {
        return false;
    }
    if (node->op == ULNA_OP_SHAPE) {
        const ulna_value *x = node->inputs[0];
        return ulna_is_constant(x) ||
               (ulna_made_by(x, ULNA_OP_SHAPE) != nullptr && ulna_shape_is_known(&x->tensor.shape));
    }
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        if (input != nullptr && (input->data == nullptr || !is_small(input))) {
            return false;
        }
    }
    return true;
}

/* The output's data, or null if computing it fails, which is then left for a run to report. */
static void *evaluate(ulna_onnx_scope *scope, const ulna_node *node) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    if (primitive->is_view) {
        return ulna_input(node, 0)->data;
    }
    ulna_tensor *inputs = ulna_onnx_array(scope, node->input_count, sizeof *inputs);
    for (size_t index = 0; inputs != nullptr && index < node->input_count; index++) {
        if (node->inputs[index] != nullptr) {
            inputs[index] = *ulna_input(node, index);
        }
    }
    ulna_tensor output = *ulna_output(node, 0);
    output.data = ulna_builder_array(scope->builder, ulna_tensor_size(&output), 1);
    const size_t scratch_size =
        primitive->scratch_size == nullptr ? 0 : primitive->scratch_size(node);
    const ulna_evaluation evaluation = {node, inputs, &output,
                                        ulna_onnx_array(scope, scratch_size, 1)};
    return !ulna_builder_failed(scope->builder) && primitive->evaluate(&evaluation) == ULNA_OK
               ? output.data
               : nullptr;
}

void ulna_onnx_fold(ulna_onnx_scope *scope, const ulna_node *last_settled) {
    ulna_builder *builder = scope->builder;
    bool has_folded = false;
    for (ulna_node *node = last_settled == nullptr ? builder->graph->first : last_settled->next;
         node != nullptr && !ulna_builder_failed(builder); node = node->next) {
        if (has_folded && ulna_node_infer(node, &builder->construction->failure) != ULNA_OK) {
            return;
        }
        void *data = is_foldable(node) ? evaluate(scope, node) : nullptr;
        if (data != nullptr) {
            node->outputs[0]->tensor.data = data;
            node->outputs[0]->producer = nullptr;
            ulna_graph_remove_node(builder->graph, node);
            has_folded = true;
        }
    }
}
