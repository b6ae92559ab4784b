/* Making, editing and copying graphs. */
#include "graph/graph.h"

#include <stdio.h>

#include "base/arithmetic.h"
#include "base/error.h"

ulna_graph *ulna_graph_create(ulna_region *region) {
    ulna_graph *graph = ulna_region_array(region, 1, sizeof *graph);
    if (graph != nullptr) {
        graph->region = region;
        graph->results = (ulna_node){.op = ULNA_OP_COUNT, .name = "", .operator_name = ""};
        graph->node_count = 1;
    }
    return graph;
}

ulna_value *ulna_graph_new_value(ulna_graph *graph, const ulna_tensor *tensor) {
    ulna_value *value = ulna_region_array(graph->region, 1, sizeof *value);
    if (value != nullptr) {
        *value = (ulna_value){.tensor = *tensor, .graph = graph, .id = graph->value_count++};
        value->tensor.name = tensor->name == nullptr ? "" : tensor->name;
    }
    return value;
}

bool ulna_graph_append_input(ulna_graph *graph, ulna_value *value) {
    ulna_value **inputs =
        ulna_region_grow(graph->region, graph->inputs, graph->input_count, sizeof(ulna_value *));
    if (inputs == nullptr) {
        return false;
    }
    graph->inputs = inputs;
    inputs[graph->input_count++] = value;
    return true;
}

bool ulna_graph_append_output(ulna_graph *graph, ulna_value *value) {
    ulna_node *results = &graph->results;
    const size_t count = results->input_count;
    ulna_value **inputs =
        ulna_region_grow(graph->region, results->inputs, count, sizeof(ulna_value *));
    ulna_use *uses = ulna_region_grow(graph->region, results->uses, count, sizeof *uses);
    if (inputs == nullptr || uses == nullptr) {
        return false;
    }
    if (uses != results->uses) {
        /* The uses have moved, so each is linked anew at its new address. */
        for (size_t index = 0; index < count; index++) {
            ulna_node_set_input(results, index, nullptr);
        }
        results->inputs = inputs;
        results->uses = uses;
        for (size_t index = 0; index < count; index++) {
            ulna_value *output = inputs[index];
            inputs[index] = nullptr;
            ulna_node_set_input(results, index, output);
        }
    }
    ulna_node_set_input(results, results->input_count++, value);
    return true;
}

static void link_node(ulna_graph *graph, ulna_node *node, ulna_node *before) {
    node->next = before;
    node->previous = before == nullptr ? graph->last : before->previous;
    *(node->previous == nullptr ? &graph->first : &node->previous->next) = node;
    *(before == nullptr ? &graph->last : &before->previous) = node;
}

ulna_node *ulna_graph_new_node(ulna_graph *graph, const ulna_node *pattern, ulna_node *before) {
    ulna_node *node = ulna_region_copy(graph->region, pattern, sizeof *node);
    if (node == nullptr) {
        return nullptr;
    }
    node->id = graph->node_count++;
    node->inputs = ulna_region_array(graph->region, node->input_count, sizeof(ulna_value *));
    node->uses = ulna_region_array(graph->region, node->input_count, sizeof *node->uses);
    node->outputs = ulna_region_array(graph->region, node->output_count, sizeof(ulna_value *));
    if (node->inputs == nullptr || node->uses == nullptr || node->outputs == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < node->output_count; index++) {
        node->outputs[index] =
            ulna_graph_new_value(graph, &(ulna_tensor){.shape.rank = ULNA_UNKNOWN});
        if (node->outputs[index] == nullptr) {
            return nullptr;
        }
        node->outputs[index]->producer = node;
    }
    link_node(graph, node, before);
    return node;
}

void ulna_graph_remove_node(ulna_graph *graph, ulna_node *node) {
    for (size_t index = 0; index < node->input_count; index++) {
        ulna_node_set_input(node, index, nullptr);
    }
    *(node->previous == nullptr ? &graph->first : &node->previous->next) = node->next;
    *(node->next == nullptr ? &graph->last : &node->next->previous) = node->previous;
}

void ulna_node_set_input(ulna_node *node, size_t index, ulna_value *value) {
    ulna_use *use = &node->uses[index];
    ulna_value *old = node->inputs[index];
    if (old != nullptr) {
        *(use->previous == nullptr ? &old->uses : &use->previous->next) = use->next;
        if (use->next != nullptr) {
            use->next->previous = use->previous;
        }
    }
    node->inputs[index] = value;
    if (value != nullptr) {
        *use = (ulna_use){.node = node, .index = index, .next = value->uses};
        if (value->uses != nullptr) {
            value->uses->previous = use;
        }
        value->uses = use;
    }
}

void ulna_value_replace_uses(ulna_value *value, ulna_value *replacement) {
    while (value != replacement && value->uses != nullptr) {
        ulna_node_set_input(value->uses->node, value->uses->index, replacement);
    }
}

ulna_value *ulna_graph_copy_value(ulna_graph *graph, const ulna_value *value, ulna_value **copies) {
    if (copies[value->id] == nullptr) {
        ulna_value *copy = ulna_graph_new_value(graph, &value->tensor);
        if (copy != nullptr) {
            copy->is_lasting = value->is_lasting;
        }
        copies[value->id] = copy;
    }
    return copies[value->id];
}

ulna_node *ulna_graph_copy_node(ulna_graph *graph, const ulna_node *node, ulna_value **copies,
                                ulna_node *before) {
    ulna_node *copy = ulna_graph_new_node(graph, node, before);
    if (copy == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < node->input_count; index++) {
        if (node->inputs[index] == nullptr) {
            continue;
        }
        ulna_value *input = ulna_graph_copy_value(graph, node->inputs[index], copies);
        if (input == nullptr) {
            return nullptr;
        }
        ulna_node_set_input(copy, index, input);
    }
    for (size_t index = 0; index < node->output_count; index++) {
        copy->outputs[index]->tensor = node->outputs[index]->tensor;
        copies[node->outputs[index]->id] = copy->outputs[index];
    }
    return copy;
}

static bool copy_contents(ulna_graph *clone, const ulna_graph *graph, ulna_value **copies) {
    clone->model = graph->model;
    for (size_t index = 0; index < graph->input_count; index++) {
        ulna_value *input = ulna_graph_copy_value(clone, graph->inputs[index], copies);
        if (input == nullptr || !ulna_graph_append_input(clone, input)) {
            return false;
        }
    }
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        if (ulna_graph_copy_node(clone, node, copies, nullptr) == nullptr) {
            return false;
        }
    }
    for (size_t index = 0; index < graph->results.input_count; index++) {
        ulna_value *output = ulna_graph_copy_value(clone, graph->results.inputs[index], copies);
        if (output == nullptr || !ulna_graph_append_output(clone, output)) {
            return false;
        }
    }
    return true;
}

ulna_graph *ulna_graph_clone(const ulna_graph *graph, ulna_region *region) {
    ulna_graph *clone = ulna_graph_create(region);
    ulna_value **copies =
        ulna_allocate_zeroed(region->allocator, graph->value_count, sizeof(ulna_value *));
    const bool is_whole =
        clone != nullptr && copies != nullptr && copy_contents(clone, graph, copies);
    ulna_release(region->allocator, copies);
    return is_whole ? clone : nullptr;
}

void ulna_error_locate(ulna_error *error, const ulna_node *node) {
    enum { LISTED_INPUTS = 4 };
    char inputs[LISTED_INPUTS * (sizeof(ulna_shape_text) + sizeof ", bfloat16")] = "";
    size_t length = 0;
    for (size_t index = 0; index < ulna_min_size(node->input_count, LISTED_INPUTS); index++) {
        const ulna_tensor *input = ulna_input(node, index);
        if (input != nullptr) {
            length += (size_t)snprintf(inputs + length, sizeof inputs - length, "%s%s%s",
                                       length == 0 ? "" : ", ", ulna_type_name(input->type),
                                       ulna_shape_format(&input->shape).text);
        }
    }
    ulna_error_prefix(error, "node '%.200s' (%.60s of %s)", node->name, node->operator_name,
                      inputs);
}
