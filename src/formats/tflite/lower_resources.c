/* Lowering TFLite's resource variables, and the sub-graphs that initialise them.
 *
 * A handle is a constant that holds its variable's number. Bodies are given copies of constants, so
 * which variable an operator means is always known as the file is read.
 */
#include "formats/tflite/importer.h"

static ulna_value *lower_var_handle(ulna_tflite_operator *op) {
    enum { CONTAINER, NAME };
    const ulna_tflite_variable *variable = ulna_tflite_variable_of(
        op->scope, (ulna_tflite_variable_key){.kind = ULNA_TFLITE_RESOURCE,
                                              .container = ulna_tflite_list(op, CONTAINER, 1),
                                              .name = ulna_tflite_list(op, NAME, 1)});
    return variable == nullptr
               ? nullptr
               : ulna_emit_scalar(op->builder, (double)(variable - op->scope->file->variables),
                                  &(ulna_tensor){.type = ULNA_INT32});
}

static ulna_tflite_variable *handled_variable(const ulna_tflite_operator *op) {
    const ulna_tflite_file *file = op->scope->file;
    if (!ulna_is_constant(op->inputs[0])) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED, "which variable it means depends on data");
    }
    const size_t index = (size_t)ulna_tflite_constant_input(op, 0);
    if (index >= file->variable_count || file->variables[index].key.kind != ULNA_TFLITE_RESOURCE) {
        ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "its input is no variable's handle");
    }
    return ulna_builder_failed(op->builder) ? nullptr : &file->variables[index];
}

static ulna_value *lower_read_variable(ulna_tflite_operator *op) {
    ulna_tflite_variable *variable = handled_variable(op);
    return variable != nullptr && ulna_tflite_declare(op->scope, variable, op->results)
               ? ulna_tflite_read_state(op->scope, variable->state)
               : nullptr;
}

/* A constant that CALL_ONCE assigns first is simply the state's first value, at no cost to a run.
 */
static ulna_value *lower_assign_variable(ulna_tflite_operator *op) {
    ulna_tflite_scope *scope = op->scope;
    ulna_tflite_variable *variable = handled_variable(op);
    if (variable == nullptr) {
        return nullptr;
    }
    ulna_tensor initial = op->inputs[1]->tensor;
    if (scope->is_initializing && !variable->has_state && initial.data != nullptr) {
        variable->initializer = scope->file->place;
    }
    const bool is_first_value =
        scope->is_initializing && variable->initializer == scope->file->place;
    initial.data = is_first_value ? initial.data : nullptr;
    if (ulna_tflite_declare(scope, variable, &initial) && !is_first_value) {
        ulna_tflite_write_state(scope, variable->state, op->inputs[1]);
    }
    return nullptr;
}

/* Whether an earlier call has run that sub-graph. From here on, one has. */
static ulna_value *test_and_set(ulna_tflite_scope *scope, int32_t subgraph) {
    const ulna_tensor flag = {.type = ULNA_BOOL};
    ulna_tflite_variable *variable =
        ulna_tflite_variable_of(scope, (ulna_tflite_variable_key){.kind = ULNA_TFLITE_ONCE_FLAG,
                                                                  .subgraph = (size_t)subgraph});
    if (variable == nullptr || !ulna_tflite_declare(scope, variable, &flag)) {
        return nullptr;
    }
    ulna_value *has_run = ulna_tflite_read_state(scope, variable->state);
    ulna_tflite_write_state(scope, variable->state, ulna_emit_scalar(scope->builder, 1, &flag));
    return has_run;
}

/* Whatever else the sub-graph assigns is computed on every run, and kept only on the first. */
static ulna_value *lower_call_once(ulna_tflite_operator *op) {
    enum { SUBGRAPH };
    ulna_tflite_scope *scope = op->scope;
    const int32_t subgraph = ulna_tflite_integer(op, SUBGRAPH, 0);
    const size_t earlier_count = scope->binding_count;
    ulna_value **earlier = ulna_tflite_scratch(scope, earlier_count, sizeof(ulna_value *));
    if (earlier == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < earlier_count; index++) {
        earlier[index] = scope->bindings[index].current;
    }
    const bool was_initializing = scope->is_initializing;
    scope->is_initializing = true;
    ulna_tflite_inline(scope, subgraph, (ulna_tflite_values){}, (ulna_tflite_values){});
    scope->is_initializing = was_initializing;

    ulna_value *has_run = nullptr;
    const size_t count = scope->binding_count;
    for (size_t index = 0; index < count; index++) {
        ulna_value *before = index < earlier_count ? earlier[index] : scope->bindings[index].first;
        ulna_value *after = scope->bindings[index].current;
        if (after != before) {
            has_run = has_run != nullptr ? has_run : test_and_set(scope, subgraph);
            ulna_value *kept = ulna_emit(op->builder, ULNA_OP_SELECT, nullptr,
                                         ULNA_VALUES(has_run, before, after), nullptr);
            scope->bindings[index].current = kept;
        }
    }
    return nullptr;
}

enum { SCOPED = ULNA_TFLITE_NEEDS_SCOPE | ULNA_TFLITE_TAKES_COMPLEX };

const ulna_tflite_row ULNA_TFLITE_RESOURCES[] = {
    {"VAR_HANDLE", lower_var_handle, 0, 1, SCOPED, 0},
    {"READ_VARIABLE", lower_read_variable, 1, 1, SCOPED, 0},
    {"ASSIGN_VARIABLE", lower_assign_variable, 2, 0, SCOPED, 0},
    {"CALL_ONCE", lower_call_once, 0, 0, SCOPED, 0},
    {},
};
