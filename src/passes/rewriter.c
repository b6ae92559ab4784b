/* The sweep that shows nodes to rules, and the calls with which rules add to the graph. */
#include "passes/rewriter.h"

#include <string.h>

enum {
    /* Smaller constants are not worth freeing one by one. */
    LEAST_STORED_SIZE = 1024,
    /* Keeps a sweep linear, whatever the rules make of each other's work. */
    REWRITES_PER_VALUE = 16,
};

/* So shape arithmetic always folds. */
static constexpr double FREE_STEPS = 256;

void *ulna_rewriter_check(ulna_rewriter *rewriter, void *memory) {
    if (memory == nullptr && !ulna_rewriter_failed(rewriter)) {
        ulna_error_set(&rewriter->construction.failure, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    return memory;
}

bool ulna_rewriter_afford(ulna_rewriter *rewriter, double steps) {
    if (steps <= FREE_STEPS) {
        return true;
    }
    const bool has_room = rewriter->effort->steps + steps <= rewriter->most_effort.steps;
    rewriter->effort->steps += has_room ? steps : 0;
    return has_room;
}

ulna_value *ulna_borrow_constant(ulna_rewriter *rewriter, const ulna_tensor *tensor) {
    return ulna_rewriter_check(rewriter, ulna_graph_new_value(rewriter->builder.graph, tensor));
}

ulna_value *ulna_new_constant(ulna_rewriter *rewriter, const ulna_tensor *description) {
    const size_t size = ulna_tensor_size(description);
    const bool is_large = size >= LEAST_STORED_SIZE;
    if (is_large &&
        (size > rewriter->allowance ||
         !ulna_rewriter_afford(rewriter, (double)ulna_shape_count(&description->shape)))) {
        return nullptr;
    }
    rewriter->allowance -= is_large ? size : 0;
    ulna_tensor tensor = *description;
    tensor.data = is_large && rewriter->store != nullptr
                      ? ulna_constant_store_take(rewriter->store, size)
                      : ulna_region_array(rewriter->builder.graph->region, size, 1);
    return ulna_rewriter_check(rewriter, tensor.data) == nullptr
               ? nullptr
               : ulna_borrow_constant(rewriter, &tensor);
}

void ulna_spare_constant(const ulna_rewriter *rewriter, const ulna_tensor *tensor) {
    if (rewriter->store != nullptr && tensor->data != nullptr) {
        ulna_constant_store_spare_pages(rewriter->store, tensor->data, ulna_tensor_size(tensor));
    }
}

ulna_remake ulna_remake_of(const ulna_node *node) {
    ulna_remake remake = {.label = node,
                          .op = node->op,
                          .attributes = node->attributes,
                          .input_count = node->input_count,
                          .result = *ulna_output(node, 0)};
    memcpy(remake.inputs, node->inputs, node->input_count * sizeof(ulna_value *));
    /* The name goes only to a value that takes the old one's place. */
    remake.result.name = "";
    return remake;
}

ulna_value *ulna_emit_remake(ulna_rewriter *rewriter, const ulna_remake *remake) {
    ulna_builder builder = rewriter->builder;
    builder.name = remake->label->name;
    builder.operator_name = remake->label->operator_name;
    return ulna_emit(&builder, remake->op, &remake->attributes, remake->inputs, remake->input_count,
                     &remake->result);
}

ulna_value *ulna_emit_on(ulna_rewriter *rewriter, const ulna_node *node, ulna_value *x) {
    ulna_remake remake = ulna_remake_of(node);
    remake.inputs[0] = x;
    return ulna_emit_remake(rewriter, &remake);
}

ulna_value *ulna_emit_reshape_to(ulna_rewriter *rewriter, ulna_value *x, const ulna_shape *shape) {
    ulna_builder *builder = &rewriter->builder;
    return ulna_emit_reshape(builder, x,
                             ulna_emit_integers(builder, shape->dims, (size_t)shape->rank));
}

bool ulna_is_unread(const ulna_node *node) {
    for (size_t index = 0; index < node->output_count; index++) {
        if (node->outputs[index]->uses != nullptr) {
            return false;
        }
    }
    return true;
}

static void push(ulna_rewriter *rewriter, size_t *count, ulna_node *node) {
    const size_t used = *count * sizeof(ulna_node *);
    if (ulna_buffer_reserve(rewriter->builder.graph->region->allocator, &rewriter->stack,
                            used + sizeof(ulna_node *), used)) {
        ((ulna_node **)rewriter->stack.data)[(*count)++] = node;
    } else {
        ulna_rewriter_check(rewriter, nullptr);
    }
}

/* Removes a node, and every node that ran only for its sake. */
static void remove_with_feeders(ulna_rewriter *rewriter, ulna_node *node) {
    size_t count = 0;
    while (node != nullptr) {
        for (size_t index = 0; index < node->input_count; index++) {
            ulna_node *feeder =
                node->inputs[index] == nullptr ? nullptr : node->inputs[index]->producer;
            ulna_node_set_input(node, index, nullptr);
            if (feeder != nullptr && ulna_is_unread(feeder)) {
                push(rewriter, &count, feeder);
            }
        }
        ulna_graph_remove_node(rewriter->builder.graph, node);
        node = count == 0 ? nullptr : ((ulna_node **)rewriter->stack.data)[--count];
    }
}

static ulna_value *try_rules(ulna_rewriter *rewriter, const ulna_node *node,
                             ulna_rewrite_set candidates) {
    for (; candidates != 0 && !ulna_rewriter_failed(rewriter); candidates &= candidates - 1) {
        ulna_value *replacement = ulna_rewrites[__builtin_ctz(candidates)].rule(rewriter, node);
        if (replacement != nullptr) {
            return ulna_rewriter_failed(rewriter) ? nullptr : replacement;
        }
    }
    return nullptr;
}

/* Returns whether the node was replaced, and sets the one to visit next. */
static bool visit(ulna_rewriter *rewriter, ulna_node *node, ulna_rewrite_set candidates,
                  ulna_node **next) {
    ulna_graph *graph = rewriter->builder.graph;
    const size_t first_new_node = graph->node_count;
    const size_t first_new_value = graph->value_count;
    *next = node->next;
    ulna_value *replacement = try_rules(rewriter, node, candidates);
    if (replacement == nullptr) {
        return false;
    }
    if (replacement->id >= first_new_value) {
        replacement->tensor.name = ulna_output(node, 0)->name;
    }
    ulna_value_replace_uses(node->outputs[0], replacement);
    remove_with_feeders(rewriter, node);
    for (ulna_node *added = *next == nullptr ? graph->last : (*next)->previous;
         added != nullptr && added->id >= first_new_node; added = added->previous) {
        *next = added;
    }
    return true;
}

static void choose_candidates(const ulna_rewriter *rewriter, ulna_rewrite_set *by_op) {
    for (size_t index = 0; ulna_rewrites[index].name != nullptr; index++) {
        const ulna_rewrite *rewrite = &ulna_rewrites[index];
        if (!ulna_is_enabled(rewriter->rewrites, index) ||
            (rewrite->phases & rewriter->phase) == 0) {
            continue;
        }
        for (size_t op = 0; op < ULNA_OP_COUNT; op++) {
            by_op[op] |= (ulna_rewrite_set)(rewrite->ops >> op & 1) << index;
        }
    }
}

bool ulna_sweep(ulna_rewriter *rewriter, ulna_graph *graph, ulna_phase phase) {
    rewriter->phase = phase;
    rewriter->first_new_node = graph->node_count;
    ulna_rewrite_set by_op[ULNA_OP_COUNT] = {};
    choose_candidates(rewriter, by_op);
    const size_t most_changes = REWRITES_PER_VALUE * graph->value_count;
    size_t changes = 0;
    ulna_error *failure = &rewriter->construction.failure;
    for (ulna_node *node = graph->first; node != nullptr && !ulna_rewriter_failed(rewriter);) {
        if (phase == ULNA_PHASE_SETTLE) {
            ulna_settle_bodies(rewriter, node);
        }
        if (ulna_rewriter_failed(rewriter) || ulna_node_infer(node, failure) != ULNA_OK) {
            break;
        }
        const ulna_rewrite_set allowed = changes < most_changes ? ~0U : 1U << ULNA_FOLD_CONSTANTS;
        rewriter->builder = ulna_builder_before(&rewriter->construction, graph, node);
        changes += visit(rewriter, node, by_op[node->op] & allowed, &node);
        if (rewriter->store != nullptr && rewriter->depth == 0) {
            ulna_constant_store_tidy(rewriter->store, graph);
        }
    }
    return changes > 0;
}
