/* Lowering TFLite's recurrent operators: the LSTMs, the RNNs and SVDF. */
#include <ulna/layers.h>

#include "formats/tflite/lowering.h"

/* No activation is the identity. */
static ulna_unary_attributes activation_of(const ulna_tflite_operator *op, size_t field) {
    ulna_unary_attributes function = {ULNA_LINEAR, 1, 0};
    (void)ulna_tflite_activation(op, field, &function);
    return function;
}

static ulna_value *weights_at(const ulna_tflite_operator *op, size_t index) {
    return ulna_tflite_weights(op->builder, ulna_tflite_input(op, index), &op->inputs[0]->tensor);
}

static void assign(ulna_tflite_operator *op, size_t index, ulna_value *value) {
    if (index < op->input_count) {
        op->assigned[index] = value;
    }
}

/* ---- Two directions, and their auxiliary input ---- */

enum { FORWARD, BACKWARD, DIRECTIONS };

static ulna_value *join_floats(ulna_builder *builder, ulna_value *a, ulna_value *b) {
    return ulna_add_concat(builder, ULNA_VALUES(a, b), -1, &(ulna_tensor){.type = ULNA_FLOAT32});
}

/* With weights of its own, the auxiliary input is more features for both directions. With none, it
 * is the backward direction's input. */
static ulna_value *input_of(const ulna_tflite_operator *op, size_t direction, size_t auxiliary,
                            bool has_weights) {
    ulna_value *extra = ulna_tflite_input(op, auxiliary);
    if (has_weights) {
        return join_floats(op->builder, op->inputs[0], extra);
    }
    return direction == BACKWARD && extra != nullptr ? extra : op->inputs[0];
}

static ulna_value *widen_weights(const ulna_tflite_operator *op, ulna_value *weights,
                                 size_t extra) {
    return weights == nullptr || ulna_tflite_input(op, extra) == nullptr
               ? weights
               : join_floats(op->builder, weights, weights_at(op, extra));
}

static ulna_value *give_both(ulna_tflite_operator *op, ulna_value *const sequences[DIRECTIONS],
                             bool merges) {
    if (merges) {
        return ulna_emit_concat(op->builder, -1, sequences, DIRECTIONS);
    }
    if (op->output_count > BACKWARD) {
        op->outputs[BACKWARD] = sequences[BACKWARD];
    }
    return sequences[FORWARD];
}

/* ---- LSTM ---- */

/* One direction's parameters, counted from the first. Each run is in the order of the gates. */
enum {
    INPUT_WEIGHTS = 0,
    RECURRENT_WEIGHTS = 4,
    PEEPHOLES = 8, /* the cell gate has none */
    BIASES = 11,
    PROJECTION_WEIGHTS = 15,
    PROJECTION_BIAS,
    LSTM_PARAMETERS,
};

enum { LSTM_ACTIVATION, CELL_CLIP, PROJECTION_CLIP };

/* Diagonal recurrent weights are stored as a vector. */
static ulna_value *as_matrix(ulna_builder *builder, ulna_value *weights) {
    if (weights == nullptr || weights->tensor.shape.rank != 1) {
        return weights;
    }
    ulna_value *diagonal = ulna_emit_cast(builder, weights, ULNA_FLOAT32);
    ulna_value *bounds[] = {ulna_emit_list(builder, 0), ulna_emit_shape(builder, diagonal),
                            ulna_emit_list(builder, 1)};
    ulna_value *columns =
        ulna_emit(builder, ULNA_OP_RANGE, nullptr, bounds, ULNA_COUNT(bounds), nullptr);
    ulna_value *inputs[] = {ulna_emit_binary(builder, ULNA_EQUAL,
                                             ulna_emit_unsqueeze(builder, columns, 1), columns,
                                             nullptr),
                            diagonal, ulna_emit_scalar(builder, 0, &diagonal->tensor)};
    return ulna_emit(builder, ULNA_OP_SELECT, nullptr, inputs, ULNA_COUNT(inputs), nullptr);
}

static ulna_lstm_layer read_lstm(const ulna_tflite_operator *op, size_t first) {
    ulna_lstm_layer layer = {.projection_weights = weights_at(op, first + PROJECTION_WEIGHTS),
                             .projection_bias = ulna_tflite_input(op, first + PROJECTION_BIAS),
                             .activation = activation_of(op, LSTM_ACTIVATION),
                             .cell_clip = ulna_tflite_float(op, CELL_CLIP, 0),
                             .projection_clip = ulna_tflite_float(op, PROJECTION_CLIP, 0)};
    for (size_t index = 0; index < ULNA_GATE_COUNT; index++) {
        ulna_lstm_gate *gate = &layer.gates[index];
        gate->input_weights = weights_at(op, first + INPUT_WEIGHTS + index);
        gate->recurrent_weights =
            as_matrix(op->builder, weights_at(op, first + RECURRENT_WEIGHTS + index));
        gate->bias = ulna_tflite_input(op, first + BIASES + index);
        if (index != ULNA_GATE_CELL) {
            gate->peephole = weights_at(op, first + PEEPHOLES + index - (index > ULNA_GATE_CELL));
        }
    }
    return layer;
}

/* `states` is the first of two variable inputs: the hidden state, then the cell's. */
static ulna_value *run_lstm(ulna_tflite_operator *op, ulna_value *x, ulna_lstm_layer *layer,
                            size_t states) {
    layer->hidden = ulna_tflite_input(op, states);
    layer->cell = ulna_tflite_input(op, states + 1);
    const ulna_lstm_outputs outputs = ulna_add_lstm(op->builder, x, layer);
    assign(op, states, outputs.hidden);
    assign(op, states + 1, outputs.cell);
    return outputs.sequence;
}

static ulna_lstm_scales read_scales(const ulna_tflite_operator *op) {
    ulna_lstm_scales scales = {};
    if (op->intermediate_count != ULNA_GATE_COUNT + 1) {
        ulna_builder_fail(op->builder, ULNA_UNSUPPORTED,
                          "an integer LSTM needs 5 intermediate tensors, for 16-bit gates, not %zu",
                          op->intermediate_count);
        return scales;
    }
    for (size_t gate = 0; gate < ULNA_GATE_COUNT; gate++) {
        const ulna_tensor *sums = &op->intermediates[gate];
        scales.gates[gate] = ulna_is_quantized(sums) ? ulna_scale(sums, 0) : 0;
    }
    const ulna_tensor *hidden = &op->intermediates[ULNA_GATE_COUNT];
    scales.hidden = ulna_is_quantized(hidden) ? ulna_scale(hidden, 0) : 0;
    scales.hidden_zero_point = ulna_zero_point(hidden, 0);
    return scales;
}

static ulna_value *lower_one_direction(ulna_tflite_operator *op, bool batch_major) {
    enum { STATES = 1 + LSTM_PARAMETERS, NORM_SCALES = STATES + 2 };
    ulna_lstm_layer layer = read_lstm(op, 1);
    layer.batch_major = batch_major;
    for (size_t gate = 0; gate < ULNA_GATE_COUNT; gate++) {
        layer.gates[gate].norm_scale = ulna_tflite_input(op, NORM_SCALES + gate);
    }
    if (ulna_type_size(op->inputs[0]->tensor.type) == sizeof(int8_t)) {
        layer.scales = read_scales(op);
    }
    return run_lstm(op, op->inputs[0], &layer, STATES);
}

/* The first, "basic" LSTM: one matrix for x and the hidden state side by side, and every gate. Its
 * last two outputs are those inputs joined, and the gates before their activations. */
static ulna_value *lower_basic_lstm(ulna_tflite_operator *op) {
    enum { INPUT, HIDDEN, WEIGHTS, BIAS, CELL, OUTPUT_COUNT = 4 };
    static const ulna_gate ORDER[] = {ULNA_GATE_INPUT, ULNA_GATE_CELL, ULNA_GATE_FORGET,
                                      ULNA_GATE_OUTPUT};
    ulna_builder *builder = op->builder;
    const ulna_fully_connected_layer whole = {ulna_tflite_input(op, WEIGHTS),
                                              ulna_tflite_input(op, BIAS)};
    ulna_lstm_layer layer = {.hidden = ulna_tflite_input(op, HIDDEN),
                             .cell = ulna_tflite_input(op, CELL),
                             .activation = {ULNA_TANH}};
    if (op->output_count != OUTPUT_COUNT || ulna_tflite_rank(op, op->inputs[INPUT]) != 2) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "a basic LSTM takes a matrix and has %d outputs", OUTPUT_COUNT);
    }
    const int64_t depth = op->inputs[INPUT]->tensor.shape.dims[1];
    ulna_value *weights[ULNA_GATE_COUNT];
    ulna_value *biases[ULNA_GATE_COUNT];
    ulna_add_split(builder, whole.weights, 0, nullptr, weights, ULNA_GATE_COUNT);
    ulna_add_split(builder, whole.bias, 0, nullptr, biases, ULNA_GATE_COUNT);
    for (size_t index = 0; index < ULNA_GATE_COUNT; index++) {
        ulna_lstm_gate *gate = &layer.gates[ORDER[index]];
        gate->input_weights = ulna_emit_slice(builder, weights[index], 1, 0, depth);
        gate->recurrent_weights = ulna_emit_slice(builder, weights[index], 1, depth, INT64_MAX);
        gate->bias = biases[index];
    }
    const ulna_lstm_outputs outputs = ulna_add_lstm(builder, op->inputs[INPUT], &layer);
    assign(op, HIDDEN, outputs.hidden);
    assign(op, CELL, outputs.cell);
    op->outputs[1] = outputs.cell;
    op->outputs[2] =
        ulna_add_concat(builder, ULNA_VALUES(op->inputs[INPUT], layer.hidden), 1, nullptr);
    op->outputs[3] = ulna_add_fully_connected(builder, op->outputs[2], &whole, &op->results[3]);
    return outputs.sequence;
}

static ulna_value *lower_lstm(ulna_tflite_operator *op) {
    enum { IS_BASIC = PROJECTION_CLIP + 1 };
    return ulna_tflite_flag(op, IS_BASIC) ? lower_basic_lstm(op) : lower_one_direction(op, false);
}

static ulna_value *lower_sequence_lstm(ulna_tflite_operator *op) {
    enum { TIME_MAJOR = PROJECTION_CLIP + 1 };
    return lower_one_direction(op, !ulna_tflite_flag(op, TIME_MAJOR));
}

static ulna_value *lower_bidirectional_lstm(ulna_tflite_operator *op) {
    enum { MERGES = PROJECTION_CLIP + 1, TIME_MAJOR };
    enum { STATES = 1 + DIRECTIONS * LSTM_PARAMETERS, AUXILIARY = STATES + 4, AUXILIARY_WEIGHTS };
    const bool has_weights = ulna_tflite_input(op, AUXILIARY_WEIGHTS + ULNA_GATE_FORGET) != nullptr;
    ulna_value *sequences[DIRECTIONS];
    for (size_t direction = FORWARD; direction < DIRECTIONS; direction++) {
        ulna_lstm_layer layer = read_lstm(op, 1 + direction * LSTM_PARAMETERS);
        layer.batch_major = !ulna_tflite_byte(op, TIME_MAJOR, true);
        layer.reverse = direction == BACKWARD;
        for (size_t gate = 0; gate < ULNA_GATE_COUNT; gate++) {
            layer.gates[gate].input_weights =
                widen_weights(op, layer.gates[gate].input_weights,
                              AUXILIARY_WEIGHTS + direction * ULNA_GATE_COUNT + gate);
        }
        sequences[direction] = run_lstm(op, input_of(op, direction, AUXILIARY, has_weights), &layer,
                                        STATES + 2 * direction);
    }
    return give_both(op, sequences, ulna_tflite_flag(op, MERGES));
}

/* ---- RNN ---- */

enum { RNN_WEIGHTS, RNN_RECURRENT_WEIGHTS, RNN_BIAS, RNN_STATE, RNN_PARAMETERS };
enum { RNN_TIME_MAJOR, RNN_ACTIVATION, RNN_MERGES };

static ulna_value *run_rnn(ulna_tflite_operator *op, ulna_value *x, ulna_value *weights,
                           size_t first, ulna_recurrence_attributes recurrence) {
    ulna_builder *builder = op->builder;
    const ulna_fully_connected_layer product = {weights, op->inputs[first + RNN_BIAS],
                                                .keep_rank = true};
    ulna_value *inputs[] = {ulna_add_fully_connected(builder, x, &product, nullptr),
                            weights_at(op, first + RNN_RECURRENT_WEIGHTS),
                            op->inputs[first + RNN_STATE]};
    ulna_value *sequence =
        ulna_emit(builder, ULNA_OP_RECURRENCE, &(ulna_attributes){.recurrence = recurrence}, inputs,
                  ULNA_COUNT(inputs), nullptr);
    assign(op, first + RNN_STATE, ulna_value_sibling(builder, sequence, 1));
    return sequence;
}

static ulna_value *lower_rnn(ulna_tflite_operator *op) {
    enum { ACTIVATION };
    const ulna_recurrence_attributes recurrence = {.activations = {activation_of(op, ACTIVATION)}};
    ulna_value *step = ulna_emit_unsqueeze(op->builder, op->inputs[0], 0);
    return ulna_emit_squeeze(op->builder, run_rnn(op, step, weights_at(op, 1), 1, recurrence), 0);
}

static ulna_recurrence_attributes read_sequence_rnn(const ulna_tflite_operator *op,
                                                    size_t direction) {
    return (ulna_recurrence_attributes){.batch_major = !ulna_tflite_flag(op, RNN_TIME_MAJOR),
                                        .reverse = direction == BACKWARD,
                                        .activations = {activation_of(op, RNN_ACTIVATION)}};
}

static ulna_value *lower_sequence_rnn(ulna_tflite_operator *op) {
    return run_rnn(op, op->inputs[0], weights_at(op, 1), 1, read_sequence_rnn(op, FORWARD));
}

static ulna_value *lower_bidirectional_rnn(ulna_tflite_operator *op) {
    enum { AUXILIARY = 1 + DIRECTIONS * RNN_PARAMETERS, AUXILIARY_WEIGHTS };
    const bool has_weights = ulna_tflite_input(op, AUXILIARY_WEIGHTS) != nullptr;
    ulna_value *sequences[DIRECTIONS];
    for (size_t direction = FORWARD; direction < DIRECTIONS; direction++) {
        const size_t first = 1 + direction * RNN_PARAMETERS;
        ulna_value *weights =
            widen_weights(op, weights_at(op, first + RNN_WEIGHTS), AUXILIARY_WEIGHTS + direction);
        sequences[direction] = run_rnn(op, input_of(op, direction, AUXILIARY, has_weights), weights,
                                       first, read_sequence_rnn(op, direction));
    }
    return give_both(op, sequences, ulna_tflite_flag(op, RNN_MERGES));
}

/* ---- SVDF ---- */

enum { SVDF_FEATURE_WEIGHTS = 1, SVDF_TIME_WEIGHTS, SVDF_BIAS, SVDF_STATE };
enum { SVDF_RANK, SVDF_ACTIVATION };

/* Each filter's memory drops its oldest feature and gains the newest. */
static ulna_value *remember(ulna_tflite_operator *op, ulna_value *state, int64_t filters,
                            int64_t length) {
    ulna_builder *builder = op->builder;
    const ulna_fully_connected_layer product = {weights_at(op, SVDF_FEATURE_WEIGHTS)};
    const ulna_tensor encoding = {.type = state->tensor.type,
                                  .quantization = state->tensor.quantization};
    ulna_value *features = ulna_add_fully_connected(builder, op->inputs[0], &product, &encoding);
    ulna_value *old =
        ulna_emit_reshape(builder, state, ulna_emit_list(builder, -1, filters, length));
    ulna_value *parts[] = {ulna_emit_slice(builder, old, -1, 1, INT64_MAX),
                           ulna_emit_unsqueeze(builder, features, -1)};
    return ulna_emit_concat(builder, -1, parts, ULNA_COUNT(parts));
}

/* Each unit weighs the memories of its own filters, which is a convolution with a group a unit. */
static ulna_value *lower_svdf(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *time = weights_at(op, SVDF_TIME_WEIGHTS);
    const int64_t rank = ulna_tflite_integer(op, SVDF_RANK, 0);
    const int64_t *dims = time->tensor.shape.dims;
    if (time->tensor.shape.rank != 2 || !ulna_shape_is_known(&time->tensor.shape) || rank < 1 ||
        dims[0] % rank != 0 || ulna_tflite_input(op, SVDF_STATE) == nullptr) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "it needs a state, and a matrix of time weights whose height is a "
                                 "multiple of its rank");
    }
    const bool is_float = ulna_is_float(&op->inputs[0]->tensor);
    const int64_t size = dims[0] * dims[1];
    ulna_value *memory = remember(op, op->inputs[SVDF_STATE], dims[0], dims[1]);
    assign(op, SVDF_STATE, ulna_emit_reshape(builder, memory, ulna_emit_list(builder, -1, size)));
    ulna_value *filters = is_float ? ulna_emit_cast(builder, time, ULNA_FLOAT32) : time;
    const ulna_convolution_layer weighing = {
        ulna_emit_reshape(builder, filters, ulna_emit_list(builder, dims[0] / rank, 1, -1)),
        op->inputs[SVDF_BIAS]};
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    ulna_value *y = ulna_emit_reshape(builder, memory, ulna_emit_list(builder, -1, 1, size));
    y = ulna_emit_squeeze(builder, ulna_add_convolution(builder, y, &weighing, &encoding), 1);
    /* TFLite's integer kernel leaves the activation to the range of its output. */
    return is_float ? ulna_tflite_activate(op, SVDF_ACTIVATION, y) : y;
}

const ulna_tflite_row ULNA_TFLITE_RECURRENT[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lower_bidirectional_lstm, 1, 1},
    {"BIDIRECTIONAL_SEQUENCE_RNN", lower_bidirectional_rnn, 9, 1},
    {"LSTM", lower_lstm, 1, 1},
    {"RNN", lower_rnn, 5, 1},
    {"SVDF", lower_svdf, 3, 1},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lower_sequence_lstm, 1, 1},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", lower_sequence_rnn, 5, 1},
    {},
};
