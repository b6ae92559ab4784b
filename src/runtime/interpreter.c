/* Gives a copy of a node each run's inputs, infers its shape, and calls its reference kernel. */
#include "runtime/interpreter.h"

#include "base/clock.h"
#include "ops/primitive.h"

struct ulna_interpreter {
    const ulna_node *node; /* alone in a graph, with a value of its own for each input */
    ulna_buffer buffer;
};

ulna_interpreter *ulna_interpreter_create(const ulna_node *node, ulna_region *region) {
    ulna_graph *graph = ulna_graph_create(region);
    ulna_node *copy = graph == nullptr ? nullptr : ulna_graph_new_node(graph, node, nullptr);
    if (copy == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] == nullptr) {
            continue;
        }
        ulna_value *input = ulna_graph_new_value(graph, ulna_input(node, index));
        if (input == nullptr) {
            return nullptr;
        }
        ulna_node_set_input(copy, index, input);
    }
    *ulna_output(copy, 0) = *ulna_output(node, 0);
    return ulna_region_copy(region, &(ulna_interpreter){.node = copy}, sizeof(ulna_interpreter));
}

void ulna_interpreter_clear(ulna_interpreter *interpreter, const ulna_allocator *allocator) {
    if (interpreter != nullptr) {
        ulna_release(allocator, interpreter->buffer.data);
    }
}

static ulna_status prepare_output(ulna_interpreter *self, const ulna_tensor *inputs,
                                  const ulna_run_scope *run) {
    const ulna_node *node = self->node;
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] != nullptr) {
            node->inputs[index]->tensor.shape = inputs[index].shape;
            node->inputs[index]->tensor.data = inputs[index].data;
        }
    }
    ULNA_TRY(ulna_blame_shapes(ulna_node_infer(node, run->error), run->error));
    ulna_tensor *output = ulna_output(node, 0);
    const ulna_allocator *allocator = &run->plan->context->allocator;
    if (!ulna_buffer_reserve(allocator, &self->buffer, ulna_tensor_size(output), 0)) {
        return ulna_fail_memory(run->error);
    }
    output->data = self->buffer.data;
    return ULNA_OK;
}

ulna_status ulna_interpreter_run(ulna_interpreter *interpreter, ulna_arguments *arguments,
                                 const ulna_run_scope *run) {
    const ulna_node *node = interpreter->node;
    const uint64_t start = run->on_layer == nullptr ? 0 : ulna_nanoseconds();
    ULNA_TRY(prepare_output(interpreter, arguments->inputs, run));
    arguments->outputs = ulna_output(node, 0);
    ULNA_TRY(ulna_primitive_of(node->op)->evaluate(
        &(ulna_evaluation){node, arguments->inputs, arguments->outputs, .error = run->error}));
    if (run->on_layer == nullptr) {
        return ULNA_OK;
    }
    ulna_layer layer = {.nanoseconds = ulna_nanoseconds() - start,
                        .backend = ULNA_RUNTIME_NAME,
                        .kernel = "copy",
                        .input_count = node->input_count,
                        .inputs = arguments->inputs,
                        .output_count = 1,
                        .outputs = arguments->outputs};
    return ulna_report_layer(run, node, &layer);
}
