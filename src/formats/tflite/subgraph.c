/* Reading a sub-graph's operators in turn, and handing each to its lowering. */
#include <inttypes.h>

#include "formats/tflite/importer.h"

enum {
    OPERATOR_OPTIONS = 4,
    OPERATOR_CUSTOM_OPTIONS = 5,
    OPERATOR_INTERMEDIATES = 8,
    OPERATOR_LARGE_CUSTOM_OFFSET = 9,
    OPERATOR_LARGE_CUSTOM_SIZE = 10,
    OPERATOR_MORE_OPTIONS = 12,
};

enum { ABSENT_TENSOR = -1, WORK_FOR_EACH_OPERATOR = 256, WORK_FOR_EACH_CALL = 256 };

/* One call of a sub-graph. */
typedef struct frame {
    ulna_tflite_scope *scope;
    size_t subgraph;
    ulna_flat_tables tensors;
    ulna_value **values; /* by tensor; null until it is written or, for a constant, first read */
} frame;

void *ulna_tflite_scratch(const ulna_tflite_scope *scope, size_t count, size_t size) {
    return ulna_builder_failed(scope->builder)
               ? nullptr
               : ulna_builder_scratch(scope->builder, &scope->file->scratch, count, size);
}

static bool has_tensor(const frame *call, int64_t index) {
    if (index < 0 || (uint64_t)index >= call->tensors.count) {
        ulna_builder_fail(call->scope->builder, ULNA_INVALID_MODEL,
                          "sub-graph %zu has no tensor %" PRId64, call->subgraph, index);
    }
    return !ulna_builder_failed(call->scope->builder);
}

/* A variable tensor that the graph takes as an input is the caller's to keep. */
static bool is_state(const frame *call, size_t index) {
    return call->values[index] == nullptr &&
           ulna_tflite_is_variable(ulna_flat_table_at(call->tensors, index));
}

/* After a failure the state is of no account, as nothing reads or writes one. */
static size_t state_of(const frame *call, size_t index) {
    ulna_tflite_variable *variable = ulna_tflite_variable_of(
        call->scope, (ulna_tflite_variable_key){.kind = ULNA_TFLITE_VARIABLE_TENSOR,
                                                .subgraph = call->subgraph,
                                                .tensor = index});
    ulna_tensor description;
    return variable != nullptr &&
                   ulna_tflite_describe(call->scope, ulna_flat_table_at(call->tensors, index),
                                        &description) &&
                   ulna_tflite_declare(call->scope, variable, &description)
               ? variable->state
               : 0;
}

static ulna_value *read_tensor(const frame *call, int64_t signed_index) {
    if (!has_tensor(call, signed_index)) {
        return nullptr;
    }
    const size_t index = (size_t)signed_index;
    if (is_state(call, index)) {
        return ulna_tflite_read_state(call->scope, state_of(call, index));
    }
    if (call->values[index] == nullptr) {
        call->values[index] = ulna_tflite_constant(call->scope, call->tensors, index);
    }
    return call->values[index];
}

static void write_tensor(const frame *call, size_t index, ulna_value *value) {
    if (is_state(call, index)) {
        ulna_tflite_write_state(call->scope, state_of(call, index), value);
    } else {
        call->values[index] = value;
    }
}

static bool any_complex(const frame *call, ulna_flat_vector indices) {
    for (size_t place = 0; place < indices.count; place++) {
        const uint64_t index = ulna_flat_unsigned_at(indices, place);
        if (index < call->tensors.count &&
            ulna_tflite_is_complex(ulna_flat_table_at(call->tensors, (size_t)index))) {
            return true;
        }
    }
    return false;
}

static const ulna_tensor *describe_all(const frame *call, ulna_flat_vector indices) {
    ulna_tensor *descriptions =
        ulna_tflite_scratch(call->scope, indices.count, sizeof(ulna_tensor));
    for (size_t place = 0; descriptions != nullptr && place < indices.count; place++) {
        const int64_t index = ulna_flat_integer_at(indices, place);
        if (!has_tensor(call, index) ||
            !ulna_tflite_describe(call->scope, ulna_flat_table_at(call->tensors, (size_t)index),
                                  &descriptions[place])) {
            return nullptr;
        }
    }
    return descriptions;
}

static ulna_value **read_inputs(const frame *call, ulna_flat_vector indices) {
    ulna_value **inputs = ulna_tflite_scratch(call->scope, indices.count, sizeof(ulna_value *));
    for (size_t place = 0; inputs != nullptr && place < indices.count; place++) {
        const int64_t index = ulna_flat_integer_at(indices, place);
        inputs[place] = index == ABSENT_TENSOR ? nullptr : read_tensor(call, index);
    }
    return inputs;
}

static ulna_flat_vector read_option(const void *source, size_t field, size_t width,
                                    bool is_vector) {
    const ulna_flat_table *options = source;
    return is_vector ? ulna_flat_list(*options, field, width)
                     : ulna_flat_scalar(*options, field, width);
}

static ulna_flat_table builtin_options(ulna_flat_table table) {
    const ulna_flat_table options = ulna_flat_child(table, OPERATOR_OPTIONS);
    return options.position != 0 ? options : ulna_flat_child(table, OPERATOR_MORE_OPTIONS);
}

static const ulna_tflite_row *row_of(const ulna_tflite_scope *scope, ulna_flat_table table) {
    const uint32_t index =
        (uint32_t)ulna_flat_integer(table, OPERATOR_CODE_INDEX, sizeof(uint32_t), 0);
    if (index >= scope->file->code_count) {
        ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL,
                          "the file has no operator code %" PRIu32, index);
        return nullptr;
    }
    if (scope->file->codes[index].row == nullptr) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED, "an operator is not supported");
    }
    return scope->file->codes[index].row;
}

static void store_results(const frame *call, const ulna_tflite_operator *op,
                          ulna_flat_vector inputs, ulna_flat_vector outputs) {
    for (size_t place = 0; place < op->input_count; place++) {
        const size_t index = (size_t)ulna_flat_unsigned_at(inputs, place);
        if (op->assigned[place] != nullptr && op->inputs[place] != nullptr &&
            ulna_tflite_is_variable(ulna_flat_table_at(call->tensors, index))) {
            write_tensor(call, index, op->assigned[place]);
        }
    }
    for (size_t place = 0; place < op->output_count; place++) {
        write_tensor(call, (size_t)ulna_flat_unsigned_at(outputs, place), op->outputs[place]);
    }
}

static void import_operator(const frame *call, ulna_flat_table table) {
    ulna_tflite_scope *scope = call->scope;
    ulna_builder *builder = scope->builder;
    const ulna_flat_vector inputs = ulna_flat_list(table, OPERATOR_INPUTS, sizeof(int32_t));
    const ulna_flat_vector outputs = ulna_flat_list(table, OPERATOR_OUTPUTS, sizeof(int32_t));
    const ulna_flat_vector intermediates =
        ulna_flat_list(table, OPERATOR_INTERMEDIATES, sizeof(int32_t));
    const ulna_flat_table options = builtin_options(table);
    ulna_tflite_operator op = {
        .builder = builder,
        .row = row_of(scope, table),
        .input_count = inputs.count,
        .assigned = ulna_tflite_scratch(scope, inputs.count, sizeof(ulna_value *)),
        .output_count = outputs.count,
        .results = describe_all(call, outputs),
        .outputs = ulna_tflite_scratch(scope, outputs.count, sizeof(ulna_value *)),
        .intermediate_count = intermediates.count,
        .intermediates = describe_all(call, intermediates),
        .options = {read_option, &options},
        .custom_options =
            ulna_tflite_bytes(table, OPERATOR_CUSTOM_OPTIONS, OPERATOR_LARGE_CUSTOM_OFFSET,
                              OPERATOR_LARGE_CUSTOM_SIZE),
        .reads_complex = any_complex(call, inputs),
        .writes_complex = any_complex(call, outputs),
        .scope = scope,
    };
    if (op.row == nullptr || op.results == nullptr ||
        !ulna_builder_spend(scope->builder, op.custom_options.count)) {
        return;
    }
    ulna_builder_label(builder, outputs.count > 0 ? op.results->name : nullptr, op.row->name);
    op.inputs = read_inputs(call, inputs);
    if (ulna_builder_failed(builder)) {
        return;
    }
    scope->file->place = table.position;
    ulna_tflite_lower(&op);
    if (ulna_builder_spend(scope->builder, WORK_FOR_EACH_OPERATOR)) {
        store_results(call, &op, inputs, outputs);
    }
}

bool ulna_tflite_enter(const ulna_tflite_scope *scope) {
    if (!ulna_builder_may_nest(scope->builder, scope->file->depth) ||
        !ulna_builder_spend(scope->builder, WORK_FOR_EACH_CALL)) {
        return false;
    }
    scope->file->depth++;
    return true;
}

/* An argument takes its parameter's quantisation, as an interpreter copies only its bytes. */
static void pass_arguments(const frame *call, ulna_flat_vector inputs, ulna_value **arguments) {
    ulna_builder *builder = call->scope->builder;
    const ulna_tensor *parameters = describe_all(call, inputs);
    for (size_t place = 0; parameters != nullptr && place < inputs.count; place++) {
        if (arguments[place] == nullptr ||
            arguments[place]->tensor.type != parameters[place].type) {
            ulna_builder_fail(builder, ULNA_INVALID_MODEL, "input %zu of sub-graph %zu must be %s",
                              place, call->subgraph, ulna_type_name(parameters[place].type));
            return;
        }
        call->values[ulna_flat_unsigned_at(inputs, place)] =
            ulna_tflite_reinterpret(builder, arguments[place], &parameters[place]);
    }
}

bool ulna_tflite_inline(ulna_tflite_scope *scope, int64_t subgraph, ulna_tflite_values arguments,
                        ulna_tflite_values outputs) {
    ulna_builder *builder = scope->builder;
    if (subgraph < 0 || (uint64_t)subgraph >= scope->file->subgraphs.count) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL, "the file has no sub-graph %" PRId64,
                          subgraph);
        return false;
    }
    const ulna_flat_table table = ulna_flat_table_at(scope->file->subgraphs, (size_t)subgraph);
    const ulna_flat_vector inputs = ulna_flat_list(table, SUBGRAPH_INPUTS, sizeof(int32_t));
    const ulna_flat_vector results = ulna_flat_list(table, SUBGRAPH_OUTPUTS, sizeof(int32_t));
    const ulna_flat_tables operators = ulna_flat_children(table, SUBGRAPH_OPERATORS);
    if (inputs.count != arguments.count || results.count != outputs.count) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                          "sub-graph %" PRId64 " has %zu inputs and %zu outputs, not %zu and %zu",
                          subgraph, inputs.count, results.count, arguments.count, outputs.count);
    }
    frame call = {scope, (size_t)subgraph, ulna_flat_children(table, SUBGRAPH_TENSORS), nullptr};
    call.values = ulna_tflite_scratch(scope, call.tensors.count, sizeof(ulna_value *));
    if (call.values == nullptr || !ulna_builder_may_hold(builder, operators.count) ||
        !ulna_tflite_enter(scope)) {
        return false;
    }
    pass_arguments(&call, inputs, arguments.values);

    const char *caller_name = builder->name;
    const char *caller_operator = builder->operator_name;
    for (size_t index = 0; index < operators.count && !ulna_builder_failed(builder); index++) {
        import_operator(&call, ulna_flat_table_at(operators, index));
        builder->name = caller_name;
        builder->operator_name = caller_operator;
    }
    scope->file->depth--;
    for (size_t place = 0; place < outputs.count; place++) {
        outputs.values[place] = read_tensor(&call, ulna_flat_integer_at(results, place));
    }
    return !ulna_builder_failed(builder);
}
