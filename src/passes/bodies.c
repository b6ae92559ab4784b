/* Gives a node of a plan its own copy of each body, told the shapes of its arguments and the
 * contents of those that are constant. */
#include "passes/rewriter.h"

static void forget_dimensions(ulna_shape *shape) {
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = ULNA_UNKNOWN;
    }
}

/* A carried value may change, so only what its declaration and its first value agree on holds. */
static void keep_agreement(ulna_shape *declared, const ulna_shape *first) {
    if (declared->rank != first->rank) {
        declared->rank = ULNA_UNKNOWN;
    }
    for (int32_t axis = 0; axis < declared->rank; axis++) {
        if (declared->dims[axis] != first->dims[axis]) {
            declared->dims[axis] = ULNA_UNKNOWN;
        }
    }
}

static size_t carried_count(const ulna_node *node) {
    return node->op == ULNA_OP_LOOP ? node->attributes.loop.carried_count : 0;
}

/* A loop's body takes the turn first. Past that, a body's input i is its node's input i + 1. */
static size_t first_argument(const ulna_node *node) {
    return node->op == ULNA_OP_LOOP ? 1 : 0;
}

static void pass_arguments(ulna_rewriter *rewriter, const ulna_node *node, ulna_graph *body) {
    for (size_t index = first_argument(node); index < body->input_count; index++) {
        const ulna_value *argument = node->inputs[index + 1];
        ulna_value *input = body->inputs[index];
        if (argument->tensor.shape.rank == ULNA_UNKNOWN) {
            forget_dimensions(&input->tensor.shape);
        } else if (index < first_argument(node) + carried_count(node)) {
            keep_agreement(&input->tensor.shape, &argument->tensor.shape);
        } else {
            input->tensor.shape = argument->tensor.shape;
            ulna_value *constant =
                ulna_is_constant(argument)
                    ? ulna_rewriter_check(rewriter, ulna_graph_new_value(body, &argument->tensor))
                    : nullptr;
            ulna_value_replace_uses(input, constant == nullptr ? input : constant);
        }
    }
}

static void pass_nothing(const ulna_node *node, const ulna_graph *body) {
    for (size_t index = first_argument(node); index < body->input_count; index++) {
        body->inputs[index]->tensor.shape.rank = ULNA_UNKNOWN;
    }
}

static bool carries_as_declared(const ulna_node *node, const ulna_graph *body) {
    for (size_t index = 1; index <= carried_count(node); index++) {
        if (!ulna_shapes_compatible(&body->inputs[index]->tensor.shape,
                                    &body->results.inputs[index]->tensor.shape)) {
            return false;
        }
    }
    return true;
}

static uint64_t size_of(const ulna_graph *body) {
    uint64_t size = sizeof *body + (uint64_t)body->value_count * sizeof(ulna_value) +
                    ulna_node_size(&body->results);
    for (const ulna_node *node = body->first; node != nullptr; node = node->next) {
        size += ulna_node_size(node);
    }
    return size;
}

/* A body may be copied twice for each copy of the one around it, so the copies need a bound. */
static ulna_graph *copy_body(ulna_rewriter *rewriter, const ulna_node *node,
                             const ulna_graph *body) {
    rewriter->effort->copied += size_of(body);
    if (rewriter->effort->copied > rewriter->most_effort.copied) {
        ulna_error_set(
            &rewriter->construction.failure, ULNA_UNSUPPORTED,
            "the bodies of the model's control flow multiply past the limit on expansion");
        return nullptr;
    }
    return ulna_rewriter_check(rewriter, ulna_graph_clone(body, node->outputs[0]->graph->region));
}

static ulna_graph *settled_copy(ulna_rewriter *rewriter, const ulna_node *node,
                                const ulna_graph *original) {
    ulna_graph *body = copy_body(rewriter, node, original);
    if (body == nullptr) {
        return nullptr;
    }
    pass_arguments(rewriter, node, body);
    ulna_sweep(rewriter, body, ULNA_PHASE_SETTLE);
    ulna_status *status = &rewriter->construction.failure.status;
    if (*status == ULNA_OK ? carries_as_declared(node, body) : *status != ULNA_INVALID_MODEL) {
        return body;
    }
    /* The body does not suit these arguments, which is no fault unless it is run on them. */
    *status = ULNA_OK;
    body = copy_body(rewriter, node, original);
    if (body != nullptr) {
        pass_nothing(node, body);
        ulna_sweep(rewriter, body, ULNA_PHASE_SETTLE);
    }
    return body;
}

void ulna_settle_bodies(ulna_rewriter *rewriter, ulna_node *node) {
    rewriter->depth++;
    for (size_t index = 0; index < ULNA_MAX_BODIES && !ulna_rewriter_failed(rewriter); index++) {
        if (node->bodies[index] != nullptr) {
            node->bodies[index] = settled_copy(rewriter, node, node->bodies[index]);
        }
    }
    rewriter->depth--;
}
