/* Launching RECURRENCE and INTEGER_LSTM. */
#include "ops/recurrence.h"

#include "backends/opencl/compiler.h"
#include "graph/elements.h"

enum { GROUP_SIZE = 256, TABLE_SIZE = 1 << 16, TABLE_COUNT = 3 };

/* As the kernels name the inputs. */
static const char *const INPUTS[ULNA_RECURRENCE_INPUT_COUNT] = {
    "GATES",     "WEIGHTS",    "HIDDEN",    "FIRST_CELL", "LENGTHS",        "CANDIDATE_BIAS",
    "PEEPHOLES", "NORM_SCALE", "NORM_BIAS", "PROJECTION", "PROJECTION_BIAS"};

static bool is_weights(size_t input) {
    return input == ULNA_RECURRENCE_WEIGHTS || input == ULNA_RECURRENCE_PROJECTION;
}

const char *ulna_cl_recurrence_refuses(const ulna_node *node) {
    const bool is_integer = node->op == ULNA_OP_INTEGER_LSTM;
    if (is_integer && ulna_input(node, ULNA_RECURRENCE_NORM_SCALE) != nullptr) {
        return "opencl has no integer LSTM with layer normalisation";
    }
    for (size_t input = 0; input < node->input_count; input++) {
        const ulna_tensor *tensor = ulna_input(node, input);
        const bool must_be_plain =
            input == ULNA_RECURRENCE_LENGTHS ||
            (is_weights(input) && tensor != nullptr && tensor->data == nullptr);
        if (tensor != nullptr && must_be_plain &&
            (!ulna_cl_can_store(tensor) || (is_integer && is_weights(input)))) {
            return "opencl takes quantised recurrent weights only as constants";
        }
    }
    return nullptr;
}

typedef struct transposer {
    const ulna_tensor *weights;
    ulna_type type;
} transposer;

static void pack_transposed(const void *job, void *memory) {
    const transposer *self = job;
    const ulna_tensor *weights = self->weights;
    const size_t rows = (size_t)weights->shape.dims[0];
    const size_t depth = (size_t)weights->shape.dims[1];
    for (size_t index = 0; index < rows * depth; index++) {
        const size_t to = index % depth * rows + index / depth;
        if (self->type == ULNA_FLOAT32) {
            ((float *)memory)[to] = (float)ulna_tensor_get(weights, index);
        } else {
            ((int16_t *)memory)[to] = (int16_t)(ulna_get_integer(weights, index) -
                                                ulna_zero_point(weights, index / depth));
        }
    }
}

static ulna_cl_operand transposed(ulna_cl_compiler *compiler, ulna_value *value, ulna_type type) {
    const ulna_tensor *weights = &value->tensor;
    const int64_t *dims = weights->shape.dims;
    const size_t count = ulna_shape_count(&weights->shape);
    if (ulna_is_constant(value)) {
        return ulna_cl_packed(compiler, type,
                              &(ulna_packing){value,
                                              {dims[0]},
                                              count * ulna_type_size(type),
                                              pack_transposed,
                                              &(transposer){weights, type}},
                              false);
    }
    const ulna_cl_operand copy = ulna_cl_scratch(compiler, type, count);
    ulna_cl_copy_view(
        compiler,
        (ulna_cl_view){ulna_cl_input(compiler, value), 0, 2, {{dims[1], 1}, {dims[0], dims[1]}}},
        copy);
    return copy;
}

/* An integer LSTM reads stored integers, whose scales are in its multipliers. */
static ulna_cl_operand operand_of(ulna_cl_compiler *compiler, size_t input) {
    ulna_value *value = compiler->node->inputs[input];
    const ulna_tensor *tensor = &value->tensor;
    const bool is_integer = compiler->node->op == ULNA_OP_INTEGER_LSTM;
    if (is_weights(input)) {
        return transposed(compiler, value, is_integer ? ULNA_INT16 : ULNA_FLOAT32);
    }
    if (!is_integer || ulna_cl_can_store(tensor)) {
        return ulna_cl_input(compiler, value);
    }
    ulna_cl_operand operand =
        ulna_is_constant(value)
            ? ulna_cl_packed(
                  compiler, tensor->type,
                  &(ulna_packing){value, .size = ulna_tensor_size(tensor), .job = tensor->data},
                  false)
            : ulna_cl_input(compiler, value);
    operand.encoding.quantization = (ulna_quantization){};
    return operand;
}

static void pack_tables(const void *job, void *memory) {
    const ulna_fixed_function functions[TABLE_COUNT] = {ULNA_GATE_SIGMOID, ULNA_GATE_TANH,
                                                        ulna_cell_tanh(job)};
    for (size_t index = 0; index < (size_t)TABLE_COUNT * TABLE_SIZE; index++) {
        ((int16_t *)memory)[index] =
            ulna_fixed_activation(functions[index / TABLE_SIZE], (int16_t)(uint16_t)index);
    }
}

static void define_integers(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    const ulna_lstm_constants constants = ulna_lstm_constants_of(node);
    ulna_multiplier multipliers[3 * ULNA_GATE_COUNT + 2];
    ulna_multiplier *next = multipliers;
    for (const ulna_gate_multipliers *gate = constants.gates;
         gate < constants.gates + ULNA_GATE_COUNT; gate++) {
        *next++ = gate->input;
        *next++ = gate->recurrent;
        *next++ = gate->peephole;
    }
    *next++ = constants.to_inner;
    *next = constants.to_hidden;
    const int32_t bits = ulna_cell_tanh(node).integer_bits;
    const ulna_packing tables = {node->inputs[ULNA_RECURRENCE_WEIGHTS],
                                 {bits},
                                 sizeof(int16_t) * TABLE_COUNT * TABLE_SIZE,
                                 pack_tables,
                                 node};
    ulna_cl_read(compiler, "MULTIPLIERS",
                 ulna_cl_table(compiler, ULNA_INT32, multipliers, 2 * ULNA_COUNT(multipliers)));
    ulna_cl_read(compiler, "TABLES", ulna_cl_packed(compiler, ULNA_INT16, &tables, false));
    ulna_cl_integer(compiler, "CELL_INTEGER_BITS", bits);
    ulna_cl_integer(compiler, "CELL_LIMIT", constants.cell_limit);
    ulna_cl_integer(compiler, "HIDDEN_LIMIT", constants.projection_limit);
    ulna_cl_integer(compiler, "INNER_ZERO", constants.inner_zero_point);
}

static void define_floats(ulna_cl_compiler *compiler) {
    static const char *const FUNCTIONS[][2] = {{"activation_0", "FOR_GATES"},
                                               {"activation_1", "FOR_CANDIDATE"},
                                               {"activation_2", "FOR_CELL"}};
    static const ulna_tensor FLOATS = {.type = ULNA_FLOAT32};
    const ulna_recurrence_attributes *recurrence = &compiler->node->attributes.recurrence;
    ulna_cl_macro(compiler, "CELL", recurrence->cell);
    ulna_cl_float(compiler, "GATE_CLIP", recurrence->gate_clip);
    ulna_cl_float(compiler, "CELL_CLIP", recurrence->cell_clip);
    ulna_cl_float(compiler, "PROJECTION_CLIP", recurrence->projection_clip);
    for (size_t index = 0; index < ULNA_COUNT(FUNCTIONS); index++) {
        ulna_cl_chain chain = ulna_cl_chain_begin(compiler, FUNCTIONS[index][0],
                                                  FUNCTIONS[index][1], &FLOATS, nullptr);
        ulna_cl_chain_unary(compiler, &chain, &recurrence->activations[index]);
        ulna_cl_chain_end(compiler, &chain, &FLOATS);
    }
}

void ulna_cl_compile_recurrence(ulna_cl_compiler *compiler) {
    static const char *const OUTPUTS[] = {"SEQUENCE", "LAST_HIDDEN", "LAST_CELL"};
    const ulna_node *node = compiler->node;
    const ulna_recurrence_attributes *recurrence = &node->attributes.recurrence;
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(node);
    const bool is_integer = node->op == ULNA_OP_INTEGER_LSTM;
    ulna_cl_operand operands[ULNA_RECURRENCE_INPUT_COUNT] = {};
    for (size_t input = 0; input < node->input_count; input++) {
        const bool is_unused =
            input == ULNA_RECURRENCE_CELL && node->output_count <= ULNA_LAST_CELL;
        operands[input] = node->inputs[input] == nullptr || is_unused ? operands[input]
                                                                      : operand_of(compiler, input);
    }
    ulna_cl_begin(compiler, is_integer ? "integer_lstm" : "recurrence", 1);
    for (size_t input = 0; input < ULNA_RECURRENCE_INPUT_COUNT; input++) {
        ulna_stream_print(&compiler->macros, "#define HAS_%s %d\n", INPUTS[input],
                          operands[input].tensor != nullptr);
        if (operands[input].tensor != nullptr) {
            ulna_cl_read(compiler, INPUTS[input], operands[input]);
        }
    }
    if (operands[ULNA_RECURRENCE_LENGTHS].tensor != nullptr) {
        ulna_cl_use_shared(compiler, "a length is outside 0 to the number of steps");
    }
    for (size_t output = 0; output < node->output_count && output < ULNA_COUNT(OUTPUTS); output++) {
        ulna_cl_write(compiler, OUTPUTS[output], ulna_cl_output(compiler, node->outputs[output]));
    }
    const size_t work = sizes.outputs + (2 + sizes.gates) * sizes.units;
    ulna_cl_write(
        compiler, "WORK",
        ulna_cl_scratch(compiler, is_integer ? ULNA_INT32 : ULNA_FLOAT32, sizes.batch * work));
    ulna_cl_integer(compiler, "WORK_STEP", (int64_t)work);
    ulna_cl_macro(compiler, "GATE_COUNT", (int64_t)sizes.gates);
    ulna_cl_integer(compiler, "STEPS", (int64_t)sizes.steps);
    ulna_cl_integer(compiler, "UNITS", (int64_t)sizes.units);
    ulna_cl_integer(compiler, "OUTPUTS", (int64_t)sizes.outputs);
    ulna_cl_integer(compiler, "IS_REVERSE", recurrence->reverse);
    ulna_cl_integer(compiler, "ITEM_STEP", recurrence->batch_major ? (int64_t)sizes.steps : 1);
    ulna_cl_integer(compiler, "TIME_STEP", recurrence->batch_major ? 1 : (int64_t)sizes.batch);
    (is_integer ? define_integers : define_floats)(compiler);
    compiler->launch.adapts_to_group = true;
    ulna_cl_offer(
        compiler,
        (ulna_cl_choice){.group_size = ulna_min_size(GROUP_SIZE, compiler->device->most_group_size),
                         .groups = {sizes.batch}},
        0);
    ulna_cl_end(compiler, (const char *[]){ulna_cl_sequences_source,
                                           is_integer ? ulna_cl_integer_lstm_source
                                                      : ulna_cl_recurrence_source,
                                           nullptr});
}
