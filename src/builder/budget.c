/* Keeping a model within the context's limits as it is built. Rewrites have a budget of their own.
 */
#include <string.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "builder/builder.h"

bool ulna_builder_afford(ulna_builder *builder, uint64_t count, uint64_t size) {
    ulna_model *model = builder->construction->model;
    uint64_t cost = 0;
    if (model == nullptr) {
        return true;
    }
    if (!ulna_checked_multiply(count, size, &cost) || cost > model->allowance - model->cost) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                          "the file describes a graph that is out of all proportion to its size; "
                          "the limit on expansion is %zu bytes",
                          ulna_builder_limits(builder)->expansion);
        return false;
    }
    model->cost += cost;
    builder->extent.cost += cost;
    return true;
}

bool ulna_builder_spend(ulna_builder *builder, uint64_t cost) {
    return ulna_builder_afford(builder, 1, cost) && !ulna_builder_failed(builder);
}

const ulna_limits *ulna_builder_limits(const ulna_builder *builder) {
    return ulna_limits_of(builder->graph->region->allocator);
}

bool ulna_builder_may_nest(ulna_builder *builder, size_t depth) {
    const size_t most = ulna_builder_limits(builder)->nesting;
    if (depth > most) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                          "graphs call themselves, or nest too deeply: the limit on nesting is %zu",
                          most);
    }
    return !ulna_builder_failed(builder);
}

bool ulna_builder_may_hold(ulna_builder *builder, size_t count) {
    const size_t most = ulna_builder_limits(builder)->nodes;
    if (count > most - builder->construction->model->node_count) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED, "the model is past the limit of %zu nodes",
                          most);
    }
    return !ulna_builder_failed(builder);
}

static void count_nodes(ulna_builder *builder, size_t count) {
    if (ulna_builder_may_hold(builder, count)) {
        builder->construction->model->node_count += count;
        builder->extent.nodes += count;
    }
}

void ulna_builder_count_body(ulna_builder *builder, const ulna_builder *body) {
    if (builder->construction->model == nullptr ||
        !ulna_builder_may_nest(builder, body->extent.depth + 1)) {
        return;
    }
    builder->extent.depth = ulna_max_size(builder->extent.depth, body->extent.depth + 1);
    if (body->is_sealed) {
        /* Each node that shares it gets a copy in a plan. */
        count_nodes(builder, body->extent.nodes);
        ulna_builder_spend(builder, body->extent.cost);
    } else {
        builder->extent.nodes += body->extent.nodes;
        builder->extent.cost += body->extent.cost;
    }
}

static uint64_t count_scales(ulna_value *const *values, size_t count) {
    uint64_t scales = 0;
    for (size_t index = 0; index < count; index++) {
        scales += values[index] == nullptr ? 0 : values[index]->tensor.quantization.count;
    }
    return scales;
}

void ulna_builder_count_uses(ulna_builder *builder, ulna_value *const *values, size_t count) {
    enum { WORK_FOR_EACH_SCALE = 16 };
    ulna_builder_afford(builder, count_scales(values, count), WORK_FOR_EACH_SCALE);
}

bool ulna_builder_count_node(ulna_builder *builder, const ulna_node *node) {
    if (builder->construction->model == nullptr) {
        return true;
    }
    count_nodes(builder, 1);
    /* Nodes share a name, but a report or a saved file has it for each. */
    return ulna_builder_spend(builder, ulna_node_size(node) + strlen(node->name));
}
