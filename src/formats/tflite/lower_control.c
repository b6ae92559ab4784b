/* Lowering TFLite's operators that call sub-graphs: IF, CASE, WHILE and composites.
 *
 * A body sees nothing but its inputs. So the states that it touches become further inputs, and
 * those that it changes further outputs. Constants are not passed but copied in, where a back end
 * can pack them.
 */
#include "formats/tflite/importer.h"
#include "formats/tflite/shorthand.h"

/* What a control node is given, as it grows. */
typedef struct operand_list {
    ulna_tflite_scope *scope;
    ulna_value **values;
    size_t count;
} operand_list;

static void append(operand_list *list, ulna_value *value) {
    ulna_value **values = ulna_region_grow(&list->scope->file->scratch, list->values, list->count,
                                           sizeof(ulna_value *));
    if (values == nullptr) {
        ulna_builder_fail(list->scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
        return;
    }
    values[list->count++] = value;
    list->values = values;
}

static void add_parameter(const ulna_tflite_scope *body, ulna_value *parameter) {
    if (!ulna_builder_failed(body->builder) &&
        !ulna_graph_append_input(body->builder->graph, parameter)) {
        ulna_builder_fail(body->builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
}

static ulna_tflite_scope open_body(const ulna_tflite_operator *op) {
    return (ulna_tflite_scope){.file = op->scope->file, .builder = ulna_add_body(op->builder)};
}

static ulna_tflite_values new_values(const ulna_tflite_scope *scope, size_t count) {
    return (ulna_tflite_values){ulna_tflite_scratch(scope, count, sizeof(ulna_value *)), count};
}

static bool has_all_inputs(const ulna_tflite_operator *op) {
    for (size_t index = 0; index < op->input_count; index++) {
        if (op->inputs[index] == nullptr) {
            ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "its input %zu is missing", index);
        }
    }
    return !ulna_builder_failed(op->builder);
}

static ulna_value *as_scalar(ulna_builder *builder, ulna_value *condition) {
    return condition->tensor.shape.rank == 0
               ? condition
               : ulna_emit_reshape(builder, condition, ulna_emit_integers(builder, nullptr, 0));
}

static bool is_changed(const ulna_tflite_binding *binding) {
    return binding != nullptr && binding->current != binding->first;
}

/* ---- IF and CASE ---- */

static void add_choice(const ulna_tflite_operator *op, ulna_flat_vector subgraphs, size_t first);

/* A body that runs the sub-graph at `first` or, if it has a choice, one of those from there on. */
static ulna_tflite_scope import_branch(const ulna_tflite_operator *op, ulna_flat_vector subgraphs,
                                       size_t first, bool has_choice) {
    ulna_tflite_scope body = open_body(op);
    ulna_tflite_operator inner = *op;
    inner.builder = body.builder;
    inner.scope = &body;
    inner.inputs = new_values(&body, op->input_count).values;
    inner.outputs = new_values(&body, op->output_count).values;
    if (ulna_builder_failed(body.builder)) {
        return body;
    }
    for (size_t index = 0; index < op->input_count; index++) {
        const ulna_value *input = op->inputs[index];
        inner.inputs[index] = ulna_is_constant(input)
                                  ? ulna_add_borrowed_constant(body.builder, &input->tensor)
                                  : ulna_add_input(body.builder, &input->tensor);
    }
    if (!has_choice) {
        ulna_tflite_inline(&body, ulna_flat_integer_at(subgraphs, first),
                           (ulna_tflite_values){inner.inputs + 1, inner.input_count - 1},
                           (ulna_tflite_values){inner.outputs, inner.output_count});
    } else if (ulna_tflite_enter(&body)) {
        add_choice(&inner, subgraphs, first);
        body.file->depth--;
    }
    for (size_t index = 0; index < op->output_count && !ulna_builder_failed(body.builder);
         index++) {
        ulna_value *output = inner.outputs[index];
        if (output->tensor.type == op->results[index].type) {
            output = ulna_tflite_reinterpret(body.builder, output, &op->results[index]);
        }
        ulna_add_output(body.builder, output, nullptr);
    }
    return body;
}

/* Gives both branches each state that either touches, in the order of the first's bindings. */
static void share_states(ulna_tflite_scope *first, ulna_tflite_scope *second,
                         operand_list *operands) {
    for (size_t index = 0; index < second->binding_count; index++) {
        ulna_tflite_bind(first, second->bindings[index].state);
    }
    for (size_t index = 0; index < first->binding_count; index++) {
        const ulna_tflite_binding *here = &first->bindings[index];
        const ulna_tflite_binding *there = ulna_tflite_bind(second, here->state);
        if (there == nullptr) {
            return;
        }
        add_parameter(first, here->first);
        add_parameter(second, there->first);
        append(operands, ulna_tflite_read_state(operands->scope, here->state));
        if (is_changed(here) || is_changed(there)) {
            ulna_add_output(first->builder, here->current, nullptr);
            ulna_add_output(second->builder, there->current, nullptr);
        }
    }
}

/* The first input is a condition, or else the number of a branch, of which the last is the default.
 */
static void add_choice(const ulna_tflite_operator *op, ulna_flat_vector subgraphs, size_t first) {
    ulna_builder *builder = op->builder;
    ulna_tflite_scope if_true = import_branch(op, subgraphs, first, false);
    ulna_tflite_scope if_false = import_branch(
        op, subgraphs, ulna_min_size(first + 1, subgraphs.count - 1), first + 2 < subgraphs.count);
    ulna_value *selector = as_scalar(builder, op->inputs[0]);
    operand_list operands = {.scope = op->scope};
    append(&operands, selector->tensor.type == ULNA_BOOL
                          ? selector
                          : combine_with(builder, ULNA_EQUAL, selector, (double)first));
    for (size_t index = 0; index < op->input_count; index++) {
        if (!ulna_is_constant(op->inputs[index])) {
            append(&operands, op->inputs[index]);
        }
    }
    share_states(&if_true, &if_false, &operands);
    if (if_true.builder->graph->results.input_count == 0) {
        return;
    }
    ulna_value *results = ulna_add_node(
        builder, &(ulna_node_description){.op = ULNA_OP_IF,
                                          .inputs = operands.values,
                                          .input_count = operands.count,
                                          .bodies = {if_true.builder, if_false.builder}});
    size_t next = 0;
    for (; next < op->output_count; next++) {
        op->outputs[next] = ulna_value_sibling(builder, results, next);
    }
    for (size_t index = 0; index < if_true.binding_count; index++) {
        const size_t state = if_true.bindings[index].state;
        if (is_changed(&if_true.bindings[index]) ||
            is_changed(ulna_tflite_bind(&if_false, state))) {
            ulna_tflite_write_state(op->scope, state, ulna_value_sibling(builder, results, next++));
        }
    }
}

static ulna_value *lower_if(ulna_tflite_operator *op) {
    enum { THEN_SUBGRAPH, ELSE_SUBGRAPH };
    const int32_t subgraphs[] = {ulna_tflite_integer(op, THEN_SUBGRAPH, 0),
                                 ulna_tflite_integer(op, ELSE_SUBGRAPH, 0)};
    if (has_all_inputs(op)) {
        add_choice(
            op,
            (ulna_flat_vector){(const uint8_t *)subgraphs, ULNA_COUNT(subgraphs), sizeof(int32_t)},
            0);
    }
    return nullptr;
}

static ulna_value *lower_case(ulna_tflite_operator *op) {
    enum { SUBGRAPHS };
    const ulna_flat_vector subgraphs = ulna_tflite_list(op, SUBGRAPHS, sizeof(int32_t));
    if (subgraphs.count == 0) {
        return ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "it has no branch");
    }
    if (has_all_inputs(op)) {
        add_choice(op, subgraphs, 0);
    }
    return nullptr;
}

/* ---- WHILE ---- */

typedef struct loop {
    const ulna_tflite_operator *op;
    int32_t condition_subgraph;
    int32_t body_subgraph;
    struct loop_variable {
        bool is_carried;    /* else the body passes it on untouched */
        ulna_tensor holder; /* describes it on every turn */
    } *variables;
    ulna_tflite_scope body;
    ulna_tflite_values parameters;
    ulna_tflite_values results;
} loop;

static ulna_value *test_condition(const loop *self, ulna_tflite_scope *scope,
                                  ulna_tflite_values arguments) {
    ulna_value *condition = nullptr;
    return ulna_tflite_inline(scope, self->condition_subgraph, arguments,
                              (ulna_tflite_values){&condition, 1})
               ? as_scalar(scope->builder, condition)
               : nullptr;
}

static void find_carried(loop *self) {
    const ulna_flat_tables subgraphs = self->op->scope->file->subgraphs;
    const ulna_flat_table body = ulna_flat_table_at(subgraphs, (size_t)self->body_subgraph);
    const ulna_flat_vector inputs = ulna_flat_list(body, SUBGRAPH_INPUTS, sizeof(int32_t));
    const ulna_flat_vector outputs = ulna_flat_list(body, SUBGRAPH_OUTPUTS, sizeof(int32_t));
    for (size_t index = 0; index < self->op->input_count; index++) {
        self->variables[index] = (struct loop_variable){ulna_flat_integer_at(inputs, index) !=
                                                            ulna_flat_integer_at(outputs, index),
                                                        self->op->inputs[index]->tensor};
    }
}

static bool import_turn(loop *self) {
    self->body = open_body(self->op);
    for (size_t index = 0; index < self->parameters.count; index++) {
        const struct loop_variable *variable = &self->variables[index];
        self->parameters.values[index] =
            !variable->is_carried && variable->holder.data != nullptr
                ? ulna_add_borrowed_constant(self->body.builder, &variable->holder)
                : ulna_tflite_parameter(&self->body, &variable->holder);
    }
    return ulna_tflite_inline(&self->body, self->body_subgraph, self->parameters, self->results);
}

/* Forgets each dimension that a turn may change. False if there was none. */
static bool loosen_shapes(const loop *self) {
    bool has_loosened = false;
    for (size_t index = 0; index < self->results.count; index++) {
        ulna_shape *held = &self->variables[index].holder.shape;
        const ulna_shape *given = &self->results.values[index]->tensor.shape;
        if (held->rank != given->rank && held->rank != ULNA_UNKNOWN) {
            held->rank = ULNA_UNKNOWN;
            has_loosened = true;
        }
        for (int32_t axis = 0; axis < held->rank; axis++) {
            if (held->dims[axis] != given->dims[axis] && held->dims[axis] != ULNA_UNKNOWN) {
                held->dims[axis] = ULNA_UNKNOWN;
                has_loosened = true;
            }
        }
    }
    return has_loosened;
}

/* Passes the variables and states that are carried, or else the others. */
static void pass_operands(const loop *self, bool carried, operand_list *operands) {
    const ulna_tflite_scope *body = &self->body;
    for (size_t index = 0; index < self->parameters.count; index++) {
        ulna_value *parameter = self->parameters.values[index];
        if (self->variables[index].is_carried != carried || ulna_is_constant(parameter)) {
            continue;
        }
        add_parameter(body, parameter);
        append(operands, self->op->inputs[index]);
        if (carried) {
            ulna_add_output(body->builder,
                            ulna_tflite_reinterpret(body->builder, self->results.values[index],
                                                    &parameter->tensor),
                            nullptr);
        }
    }
    for (size_t index = 0; index < body->binding_count; index++) {
        const ulna_tflite_binding *binding = &body->bindings[index];
        if (is_changed(binding) != carried) {
            continue;
        }
        add_parameter(body, binding->first);
        append(operands, ulna_tflite_read_state(operands->scope, binding->state));
        if (carried) {
            ulna_add_output(body->builder, binding->current, nullptr);
        }
    }
}

static void add_loop(const loop *self, ulna_value *first_condition, ulna_value *next_condition) {
    const ulna_tflite_operator *op = self->op;
    operand_list operands = {.scope = op->scope};
    append(&operands, nullptr);
    append(&operands, first_condition);
    const size_t leading = operands.count;
    ulna_add_input(self->body.builder, &(ulna_tensor){.name = "turn", .type = ULNA_INT64});
    ulna_add_output(self->body.builder, next_condition, nullptr);
    pass_operands(self, true, &operands);
    const size_t carried_count = operands.count - leading;
    pass_operands(self, false, &operands);
    const ulna_node_description description = {.op = ULNA_OP_LOOP,
                                               .attributes.loop = {carried_count},
                                               .inputs = operands.values,
                                               .input_count = operands.count,
                                               .bodies = {self->body.builder}};
    ulna_value *first = carried_count == 0 ? nullptr : ulna_add_node(op->builder, &description);
    size_t next = 0;
    for (size_t index = 0; index < op->output_count; index++) {
        op->outputs[index] = self->variables[index].is_carried
                                 ? ulna_value_sibling(op->builder, first, next++)
                                 : op->inputs[index];
    }
    for (size_t index = 0; index < self->body.binding_count; index++) {
        if (is_changed(&self->body.bindings[index])) {
            ulna_tflite_write_state(op->scope, self->body.bindings[index].state,
                                    ulna_value_sibling(op->builder, first, next++));
        }
    }
}

/* The condition is read twice: before the loop, and at the end of its body. The body is read again
 * for as long as it turns out to change a shape that was taken for fixed. */
static ulna_value *lower_while(ulna_tflite_operator *op) {
    enum { CONDITION_SUBGRAPH, BODY_SUBGRAPH };
    if (op->input_count != op->output_count) {
        return ulna_builder_fail(op->builder, ULNA_INVALID_MODEL,
                                 "it has %zu inputs but %zu outputs", op->input_count,
                                 op->output_count);
    }
    loop self = {
        .op = op,
        .condition_subgraph = ulna_tflite_integer(op, CONDITION_SUBGRAPH, 0),
        .body_subgraph = ulna_tflite_integer(op, BODY_SUBGRAPH, 0),
        .variables = ulna_tflite_scratch(op->scope, op->input_count, sizeof *self.variables),
        .parameters = new_values(op->scope, op->input_count),
        .results = new_values(op->scope, op->input_count),
    };
    if (!has_all_inputs(op)) {
        return nullptr;
    }
    ulna_value *first_condition =
        test_condition(&self, op->scope, (ulna_tflite_values){op->inputs, op->input_count});
    find_carried(&self);
    do {
        if (!import_turn(&self)) {
            return nullptr;
        }
    } while (loosen_shapes(&self));
    add_loop(&self, first_condition, test_condition(&self, &self.body, self.results));
    return nullptr;
}

/* ---- Composites ---- */

static ulna_value *lower_composite(ulna_tflite_operator *op) {
    enum { NAME, DECOMPOSITION };
    ulna_tflite_inline(op->scope, ulna_tflite_integer(op, DECOMPOSITION, 0),
                       (ulna_tflite_values){op->inputs, op->input_count},
                       (ulna_tflite_values){op->outputs, op->output_count});
    return nullptr;
}

enum { SCOPED = ULNA_TFLITE_NEEDS_SCOPE | ULNA_TFLITE_TAKES_COMPLEX };

const ulna_tflite_row ULNA_TFLITE_CONTROL[] = {
    {"IF", lower_if, 1, 0, SCOPED, 0},
    {"STABLEHLO_CASE", lower_case, 1, 0, SCOPED, 0},
    {"WHILE", lower_while, 0, 0, SCOPED, 0},
    {"STABLEHLO_COMPOSITE", lower_composite, 0, 0, SCOPED, 0},
    {},
};
