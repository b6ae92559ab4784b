/* Makers of what cuts a graph into stages, and of state. */
#include "support/random/graph.h"
#include "support/random/makers.h"
#include "support/trial.h"

enum { MOST_DEPTH = 2 };

/* Adds an input like x to the body, and gives a function of it that is like it again. */
static ulna_value *fill_body(generator *g, ulna_builder *body, const ulna_value *x) {
    ulna_builder *outer = g->b;
    g->b = g->trial->builder = body;
    g->depth++;
    ulna_value *y = ulna_add_input(body, &x->tensor);
    for (int32_t count = below(g, 3); count > 0; count--) {
        y = add_alike(g, y);
    }
    g->depth--;
    g->b = g->trial->builder = outer;
    return y;
}

ulna_value *add_branches(generator *g, ulna_value *x) {
    if (g->depth == MOST_DEPTH) {
        return x;
    }
    ulna_value *choice = integers_between(g, NO_DIMS, 0, 1, !one_in(g->trial, 3));
    ulna_value *inputs[] = {ulna_emit_cast(g->b, choice, ULNA_BOOL), x};
    ulna_node_description node = {ULNA_OP_IF, .inputs = inputs, .input_count = ULNA_COUNT(inputs)};
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        node.bodies[index] = ulna_add_body(g->b);
        ulna_add_output(node.bodies[index], fill_body(g, node.bodies[index], x), nullptr);
    }
    return ulna_add_node(g->b, &node);
}

/* It carries x, and stacks what each turn makes of it. */
ulna_value *add_loop(generator *g, ulna_value *x) {
    if (g->depth == MOST_DEPTH) {
        return x;
    }
    ulna_builder *body = ulna_add_body(g->b);
    ulna_value *turn = typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_value *next = fill_body(g, body, x);
    ulna_add_output(body, with_number(body, ULNA_LESS, turn, 1 + below(g, 2)), nullptr);
    ulna_add_output(body, next, nullptr);
    ulna_add_output(body, next, nullptr);
    ulna_value *inputs[] = {integers_between(g, NO_DIMS, -1, 4, one_in(g->trial, 2)), nullptr, x};
    x = ulna_add_node(
        g->b,
        &(ulna_node_description){
            ULNA_OP_LOOP, {.loop.carried_count = 1}, inputs, ULNA_COUNT(inputs), .bodies = {body}});
    if (one_in(g->trial, 2)) {
        ulna_value *stack = ulna_value_sibling(g->b, x, 1);
        stack->tensor.name = STACK_LABEL;
        offer_output(g, stack);
    }
    return x;
}

/* Not beside unknown sizes: a run that fails there on one plan alone would set the states apart. */
ulna_value *add_state(generator *g, ulna_value *x) {
    if (g->depth > 0 || !ulna_shape_is_known(&g->values[0]->tensor.shape) ||
        !ulna_shape_is_known(&x->tensor.shape)) {
        return x;
    }
    ulna_value *state = ulna_add_state(g->b, &x->tensor);
    ulna_value *y = combine(g->b, ULNA_SUBTRACT, x, state);
    ulna_assign_state(g->b, state, one_in(g->trial, 2) ? x : y);
    return y;
}

/* A slice whose end only the run knows. */
ulna_value *add_trimming(generator *g, ulna_value *x) {
    const int32_t axis = below(g, rank_of(x));
    ulna_value *end = integers_between(g, DIMS(1), 1, ulna_max(size_of(x, axis), 2), true);
    return ulna_emit(g->b, ULNA_OP_SLICE, nullptr,
                     ULNA_VALUES(x, ulna_emit_list(g->b, 0), end, ulna_emit_list(g->b, axis)),
                     nullptr);
}
