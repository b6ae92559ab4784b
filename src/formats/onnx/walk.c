/* Walking a graph: each node's inputs are looked up, it is lowered, and its outputs are named. */
#include <string.h>

#include "formats/onnx/lowering.h"

enum { BYTES_PER_WORK = 64 }; /* of names */

static void check_inputs(ulna_onnx_call *call, const ulna_onnx_operator *row) {
    for (size_t index = 0; index < ulna_max_size(call->input_count, row->required_inputs);
         index++) {
        const bool is_sequence = index < call->input_count && call->inputs[index].is_sequence;
        if (is_sequence && (row->traits & ULNA_ONNX_TAKES_SEQUENCES) == 0) {
            invalid(call, "input %zu is a sequence, where a tensor is needed", index);
        } else if (!is_sequence && index < row->required_inputs && input(call, index) == nullptr) {
            invalid(call, "input %zu is missing", index);
        }
    }
}

static void recast(ulna_onnx_call *call, ulna_onnx_item *items, size_t count, ulna_type from,
                   ulna_type to) {
    for (size_t index = 0; index < count; index++) {
        if (items[index].value != nullptr && type_of(items[index].value) == from) {
            items[index].value = cast(call, items[index].value, to);
        }
    }
}

static void call_operator(ulna_onnx_call *call, const ulna_onnx_operator *row) {
    check_inputs(call, row);
    if (failed(call)) {
        return;
    }
    const ulna_type type =
        (row->traits & ULNA_ONNX_WIDENS) != 0 ? type_of(input(call, 0)) : ULNA_FLOAT32;
    const bool widens = type == ULNA_FLOAT16 || type == ULNA_BFLOAT16;
    if (widens) {
        recast(call, call->inputs, call->input_count, type, ULNA_FLOAT32);
    }
    call->variant = row->variant;
    ulna_value *first = row->lower(call);
    if (first != nullptr) {
        set_output(call, 0, first);
    }
    if (widens) {
        recast(call, call->outputs, call->output_count, ULNA_FLOAT32, type);
    }
}

static void call_function(ulna_onnx_call *call, const ulna_onnx_function *function) {
    ulna_onnx_scope scope = {.importer = call->scope->importer,
                             .builder = call->builder,
                             .opset = function->opset,
                             .caller = call};
    const ulna_onnx_item *outputs =
        ulna_onnx_apply(&scope, &function->body, call->inputs, call->input_count);
    if (outputs != nullptr) {
        memcpy(call->outputs, outputs,
               ulna_min_size(call->output_count, function->body.outputs.count) * sizeof *outputs);
    }
}

static void name_outputs(ulna_onnx_call *call) {
    for (size_t index = 0; index < call->output_count && !failed(call); index++) {
        const char *name = call->node->outputs.items[index];
        const ulna_onnx_item item = call->outputs[index];
        if (name[0] == '\0') {
            continue;
        }
        if (item.value == nullptr && !item.is_sequence) {
            invalid(call, "the operator has no output %zu", index);
        } else if (item.value != nullptr && item.value->tensor.name[0] == '\0') {
            const char *kept = ulna_builder_text(call->builder, name, strlen(name));
            item.value->tensor.name = kept == nullptr ? "" : kept;
        }
        ulna_onnx_define(call->scope, name, item);
    }
}

/* In bytes, since each call of a function goes over its nodes' names again. */
static size_t size_of_names(const ulna_onnx_texts *names) {
    size_t size = 0;
    for (size_t index = 0; index < names->count; index++) {
        size += strlen(names->items[index]);
    }
    return size;
}

static size_t size_of_ports(const ulna_onnx_graph *graph) {
    size_t size = size_of_names(&graph->outputs);
    for (size_t index = 0; index < graph->input_count; index++) {
        size += strlen(graph->inputs[index].name);
    }
    return size;
}

static size_t work_of(const ulna_onnx_node *node) {
    size_t bytes =
        strlen(node->name) + size_of_names(&node->inputs) + size_of_names(&node->outputs);
    return 1 + node->inputs.count + node->outputs.count + node->attributes.count +
           bytes / BYTES_PER_WORK;
}

static void lower_node(ulna_onnx_scope *scope, const ulna_onnx_node *node) {
    ulna_builder_label(scope->builder, node->name, node->operator_name);
    ulna_onnx_call call = {
        .scope = scope,
        .builder = scope->builder,
        .node = node,
        .input_count = node->inputs.count,
        .inputs = ulna_onnx_array(scope, node->inputs.count, sizeof(ulna_onnx_item)),
        .output_count = node->outputs.count,
        .outputs = ulna_onnx_array(scope, node->outputs.count, sizeof(ulna_onnx_item))};
    if (!ulna_onnx_spend(scope, work_of(node))) {
        return;
    }
    for (size_t index = 0; index < call.input_count; index++) {
        if (node->inputs.items[index][0] != '\0') {
            call.inputs[index] = ulna_onnx_look_up(scope, node->inputs.items[index]);
        }
    }
    if (node->function != nullptr) {
        call_function(&call, node->function);
    } else {
        const ulna_node *last_settled = scope->builder->graph->last;
        call_operator(&call, node->row);
        ulna_onnx_follow_dynamic_products(&call);
        ulna_onnx_fold(scope, last_settled);
    }
    name_outputs(&call);
}

void ulna_onnx_add_initializers(ulna_onnx_scope *scope, const ulna_onnx_graph *graph) {
    for (size_t index = 0; index < graph->initializer_count && ulna_onnx_spend(scope, 1); index++) {
        const ulna_onnx_tensor *tensor = &graph->initializers[index];
        ulna_onnx_define(scope, tensor->name, (ulna_onnx_item){ulna_onnx_constant(scope, tensor)});
    }
}

void ulna_onnx_lower_nodes(ulna_onnx_scope *scope, const ulna_onnx_graph *graph) {
    for (size_t index = 0; index < graph->node_count && !ulna_builder_failed(scope->builder);
         index++) {
        lower_node(scope, &graph->nodes[index]);
    }
}

static ulna_onnx_item *look_up_outputs(ulna_onnx_scope *scope, const ulna_onnx_graph *graph) {
    ulna_onnx_item *outputs = ulna_onnx_array(scope, graph->outputs.count, sizeof *outputs);
    for (size_t index = 0; outputs != nullptr && index < graph->outputs.count; index++) {
        outputs[index] = ulna_onnx_look_up(scope, graph->outputs.items[index]);
    }
    return ulna_builder_failed(scope->builder) ? nullptr : outputs;
}

ulna_onnx_item *ulna_onnx_apply(ulna_onnx_scope *scope, const ulna_onnx_graph *graph,
                                const ulna_onnx_item *inputs, size_t input_count) {
    ulna_builder *builder = scope->builder;
    if (input_count > graph->input_count) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL, "its body takes %zu inputs, not %zu",
                          graph->input_count, input_count);
    }
    if (!ulna_builder_may_nest(builder, scope->importer->depth + 1) ||
        !ulna_onnx_spend(scope, 1 + graph->input_count + graph->outputs.count +
                                    size_of_ports(graph) / BYTES_PER_WORK)) {
        return nullptr;
    }
    for (size_t index = 0; index < graph->input_count; index++) {
        ulna_onnx_define(scope, graph->inputs[index].name,
                         index < input_count ? inputs[index] : (ulna_onnx_item){});
    }
    const ulna_builder labelled = *builder;
    scope->importer->depth++;
    ulna_onnx_add_initializers(scope, graph);
    ulna_onnx_lower_nodes(scope, graph);
    scope->importer->depth--;
    builder->name = labelled.name;
    builder->operator_name = labelled.operator_name;
    return look_up_outputs(scope, graph);
}
