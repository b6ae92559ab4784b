/* The functions through which a loaded back end sees a graph. */
#include "backends/fusion.h"
#include "backends/loaded.h"

static ulna_node_view view(const ulna_node *node) {
    return (ulna_node_view){
        node->op,          &node->attributes, node->name,         node->operator_name,
        node->input_count, node->inputs,      node->output_count, node->outputs};
}

static void *allocate(const ulna_compilation *compilation, size_t count, size_t size) {
    void *memory = ulna_region_array(compilation->region, count, size);
    if (memory == nullptr) {
        (void)ulna_fail_memory(compilation->error);
    }
    return memory;
}

static bool is_inside(const ulna_compilation *compilation, const ulna_node *node) {
    return node != nullptr && ulna_position_of(compilation, node) < compilation->node_count;
}

static bool is_read_outside(const ulna_compilation *compilation, const ulna_value *value) {
    for (const ulna_use *use = value->uses; use != nullptr; use = use->next) {
        const bool is_view = use->node != &value->graph->results && ulna_is_alias(use->node);
        if (is_view ? is_read_outside(compilation, use->node->outputs[0])
                    : !is_inside(compilation, use->node)) {
            return true;
        }
    }
    return false;
}

typedef struct value_list {
    size_t count;
    ulna_value **values;
} value_list;

static bool add_once(ulna_region *region, value_list *list, ulna_value *value) {
    for (size_t index = 0; index < list->count; index++) {
        if (list->values[index] == value) {
            return true;
        }
    }
    list->values = ulna_region_grow(region, list->values, list->count, sizeof(ulna_value *));
    if (list->values != nullptr) {
        list->values[list->count++] = value;
    }
    return list->values != nullptr;
}

static bool add_edges(const ulna_compilation *compilation, const ulna_node *node,
                      value_list *inputs, value_list *outputs) {
    bool has_room = true;
    for (size_t index = 0; has_room && index < node->input_count; index++) {
        ulna_value *origin =
            node->inputs[index] == nullptr ? nullptr : ulna_origin_of(node->inputs[index]);
        has_room = origin == nullptr || is_inside(compilation, origin->producer) ||
                   add_once(compilation->region, inputs, origin);
    }
    /* A workload has some output, even where nothing reads any. */
    const bool needs_one = node == compilation->nodes[compilation->node_count - 1];
    for (size_t index = 0; has_room && index < node->output_count; index++) {
        has_room = !(is_read_outside(compilation, node->outputs[index]) ||
                     (needs_one && outputs->count == 0)) ||
                   add_once(compilation->region, outputs, node->outputs[index]);
    }
    return has_room;
}

static ulna_status enclose(const ulna_compilation *compilation, ulna_workload *workload) {
    value_list inputs = {};
    value_list outputs = {};
    for (size_t index = 0; index < compilation->node_count; index++) {
        if (!add_edges(compilation, compilation->nodes[index], &inputs, &outputs)) {
            return ulna_fail_memory(compilation->error);
        }
    }
    *workload = (ulna_workload){.node = compilation->nodes[compilation->node_count - 1],
                                .kernel = "sub-graph",
                                .input_count = inputs.count,
                                .inputs = inputs.values,
                                .output_count = outputs.count,
                                .outputs = outputs.values};
    return ULNA_OK;
}

const ulna_backend_host ulna_host = {.version = ULNA_BACKEND_VERSION,
                                     .view = view,
                                     .tensor = ulna_value_tensor,
                                     .origin = ulna_origin_of,
                                     .allocate = allocate,
                                     .enclose = enclose};
