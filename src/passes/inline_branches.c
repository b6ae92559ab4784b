/* inline-branches: an IF on a constant becomes the nodes of the body that it would run. */
#include "passes/patterns.h"

static ulna_value *copy_in(const ulna_node *node, const ulna_graph *body, ulna_value **copies,
                           ulna_builder *builder) {
    for (size_t index = 0; index < body->input_count; index++) {
        copies[body->inputs[index]->id] = node->inputs[1 + index];
    }
    for (const ulna_node *inner = body->first; inner != nullptr; inner = inner->next) {
        if (ulna_graph_copy_node(builder->graph, inner, copies, builder->before) == nullptr) {
            return nullptr;
        }
    }
    ulna_value *result = nullptr;
    for (size_t index = node->output_count; index-- > 0;) {
        result = ulna_graph_copy_value(builder->graph, body->results.inputs[index], copies);
        if (result == nullptr) {
            return nullptr;
        }
        ulna_value_replace_uses(node->outputs[index], result);
    }
    return result;
}

ulna_value *ulna_inline_branches(ulna_rewriter *rewriter, const ulna_node *node) {
    int64_t condition = 0;
    size_t count = 0;
    if (!ulna_match_integers(node->inputs[0], &condition, 1, &count) || count != 1) {
        return nullptr;
    }
    const ulna_graph *body = node->bodies[condition != 0 ? 0 : 1];
    const ulna_allocator *allocator = rewriter->builder.graph->region->allocator;
    ulna_value **copies = ulna_allocate_zeroed(allocator, body->value_count, sizeof(ulna_value *));
    ulna_value *result =
        copies == nullptr ? nullptr : copy_in(node, body, copies, &rewriter->builder);
    ulna_release(allocator, copies);
    return ulna_rewriter_check(rewriter, result);
}
