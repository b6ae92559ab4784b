/* RNN, GRU and LSTM: a matrix product over all the steps, then a RECURRENCE, for each direction. */
#include <math.h>
#include <strings.h>

#include "formats/onnx/lowering.h"

enum { X, WEIGHTS, RECURRENT_WEIGHTS, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };
enum { SEQUENCE_OUTPUT, HIDDEN_OUTPUT, CELL_OUTPUT, OUTPUT_COUNT };

typedef struct cell_kind {
    int64_t file_gates; /* how many the file holds */
    size_t gate_count;
    int64_t gates[ULNA_GATE_COUNT]; /* the file's place for each of RECURRENCE's */
    int64_t peepholes[ULNA_GATE_COUNT];
    size_t activation_count;
    const char *activations[3];
} cell_kind;

/* The file's LSTM gates are input, output, forget and cell; its peepholes are the first three. */
static const cell_kind cell_kinds[] = {
    [ULNA_CELL_SIMPLE] = {1, 1, {}, {}, 1, {"Tanh"}},
    [ULNA_CELL_GRU] = {3, 3, {0, 1, 2}, {}, 2, {"Sigmoid", "Tanh"}},
    [ULNA_CELL_GRU_RESET_AFTER] = {3, 3, {0, 1, 2}, {}, 2, {"Sigmoid", "Tanh"}},
    [ULNA_CELL_LSTM] = {4, 4, {0, 2, 3, 1}, {0, 2, 0, 1}, 3, {"Sigmoid", "Tanh", "Tanh"}},
    [ULNA_CELL_COUPLED_LSTM] = {4, 3, {0, 3, 1}, {0, 0, 1}, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

typedef struct activation_row {
    const char *name;
    ulna_unary_attributes defaults;
    int parameter_count;
} activation_row;

static const activation_row activation_rows[] = {
    {"Relu", {ULNA_CLAMP, 0, INFINITY}, 0},
    {"Tanh", {ULNA_TANH}, 0},
    {"Sigmoid", {ULNA_SIGMOID}, 0},
    {"Softplus", {ULNA_SOFTPLUS}, 0},
    {"LeakyRelu", {ULNA_LEAKY_RELU, 0.01F}, 1},
    {"Elu", {ULNA_ELU, 1}, 1},
    {"Affine", {ULNA_LINEAR, 1, 0}, 2},
    {"ScaledTanh", {ULNA_SCALED_TANH, 1, 1}, 2},
    {"HardSigmoid", {ULNA_HARD_SIGMOID, 0.2F, 0.5F}, 2},
};

typedef struct layer {
    ulna_onnx_call *call;
    const cell_kind *kind;
    ulna_recurrence_attributes attributes;
    size_t direction;
    /* The activations that take an alpha or a beta use up those lists in turn. */
    size_t alphas_used;
    size_t betas_used;
} layer;

static float next_parameter(const layer *self, const char *name, size_t *used, float absent) {
    const ulna_onnx_attribute *given = ulna_onnx_find(self->call, name);
    return given != nullptr && *used < given->reals.count ? given->reals.items[(*used)++] : absent;
}

static ulna_unary_attributes read_activation(layer *self, size_t role) {
    const ulna_onnx_attribute *given = ulna_onnx_find(self->call, "activations");
    const size_t place = self->direction * self->kind->activation_count + role;
    const char *name = given != nullptr && place < given->texts.count
                           ? given->texts.items[place]
                           : self->kind->activations[role];
    for (size_t index = 0; index < ULNA_COUNT(activation_rows); index++) {
        const activation_row *row = &activation_rows[index];
        ulna_unary_attributes activation = row->defaults;
        if (strcasecmp(name, row->name) != 0) {
            continue;
        }
        if (row->parameter_count > 0) {
            activation.alpha =
                next_parameter(self, "activation_alpha", &self->alphas_used, activation.alpha);
        }
        if (row->parameter_count > 1) {
            activation.beta =
                next_parameter(self, "activation_beta", &self->betas_used, activation.beta);
        }
        return activation;
    }
    unsupported(self->call, "the activation '%.60s' is not supported here", name);
    return (ulna_unary_attributes){};
}

/* This direction's part of an input, or null if it is absent. */
static ulna_value *own_part(const layer *self, size_t index, int32_t axis) {
    ulna_onnx_call *call = self->call;
    return input(call, index) == nullptr
               ? nullptr
               : gather(call, input(call, index), axis, integer(call, (int64_t)self->direction));
}

/* One row for each of RECURRENCE's gates. ONNX couples the forget gate to the input gate, the other
 * way round; negating that gate's row makes up for it, since 1 - sigmoid(a) = sigmoid(-a). */
static ulna_value *pick_rows(const layer *self, ulna_value *x, int64_t file_rows,
                             const int64_t *order) {
    ulna_onnx_call *call = self->call;
    ulna_value *rows = gather(call, reshape(call, x, list(call, file_rows, -1)), 0,
                              ulna_emit_integers(call->builder, order, self->kind->gate_count));
    if (self->attributes.cell != ULNA_CELL_COUPLED_LSTM) {
        return rows;
    }
    return multiply(call, rows, unsqueeze(call, cast(call, list(call, -1, 1, 1), type_of(x)), 1));
}

static ulna_value *order_gates(const layer *self, ulna_value *x) {
    ulna_onnx_call *call = self->call;
    return reshape(call, pick_rows(self, x, self->kind->file_gates, self->kind->gates),
                   join(call, 0, list(call, -1), dimensions(call, x, 1, INT64_MAX)));
}

/* The file has a bias for each of the two products. All but a late-reset candidate's can be added.
 */
static ulna_value *merge_biases(const layer *self, ulna_value **candidate_bias) {
    ulna_onnx_call *call = self->call;
    if (input(call, BIAS) == nullptr) {
        return nullptr;
    }
    ulna_value *both =
        reshape(call, own_part(self, BIAS, 0), list(call, 2, self->kind->file_gates, -1));
    ulna_value *recurrent = gather(call, both, 0, integer(call, 1));
    if (self->attributes.cell == ULNA_CELL_GRU_RESET_AFTER) {
        *candidate_bias = gather(call, recurrent, 0, integer(call, 2));
        ulna_value *is_early = unsqueeze(call, cast(call, list(call, 1, 1, 0), ULNA_BOOL), 1);
        recurrent = where(call, is_early, recurrent, number(call, 0, recurrent));
    }
    return order_gates(
        self, as_vector(call, add(call, gather(call, both, 0, integer(call, 0)), recurrent)));
}

static ulna_value *first_state(const layer *self, size_t index) {
    ulna_onnx_call *call = self->call;
    const bool batch_major = self->attributes.batch_major;
    if (input(call, index) != nullptr) {
        return own_part(self, index, batch_major ? 1 : 0);
    }
    ulna_value *batches = dimension(call, input(call, X), batch_major ? 0 : 1);
    return broadcast(call, number(call, 0, input(call, X)),
                     join(call, 0, batches, dimension(call, input(call, RECURRENT_WEIGHTS), 2)));
}

static bool has_cell(const layer *self) {
    return self->call->variant == ULNA_CELL_LSTM;
}

static ulna_value *run_direction(layer *self) {
    ulna_onnx_call *call = self->call;
    for (size_t role = 0; role < self->kind->activation_count; role++) {
        self->attributes.activations[role] = read_activation(self, role);
    }
    if (self->attributes.cell == ULNA_CELL_COUPLED_LSTM &&
        self->attributes.activations[0].function != ULNA_SIGMOID) {
        return unsupported(call, "input_forget is supported only with Sigmoid gates");
    }
    ulna_value *inputs[ULNA_RECURRENCE_INPUT_COUNT] = {};
    ulna_value *bias = merge_biases(self, &inputs[ULNA_RECURRENCE_CANDIDATE_BIAS]);
    const ulna_attributes attributes = {.matmul = {false, true}};
    inputs[ULNA_RECURRENCE_GATES] = emit(call, ULNA_OP_MATMUL, &attributes, input(call, X),
                                         order_gates(self, own_part(self, WEIGHTS, 0)), bias);
    inputs[ULNA_RECURRENCE_WEIGHTS] = order_gates(self, own_part(self, RECURRENT_WEIGHTS, 0));
    inputs[ULNA_RECURRENCE_HIDDEN] = first_state(self, HIDDEN);
    inputs[ULNA_RECURRENCE_CELL] = has_cell(self) ? first_state(self, CELL) : nullptr;
    inputs[ULNA_RECURRENCE_LENGTHS] = input(call, LENGTHS);
    if (has_cell(self) && input(call, PEEPHOLES) != nullptr) {
        inputs[ULNA_RECURRENCE_PEEPHOLES] =
            pick_rows(self, own_part(self, PEEPHOLES, 0), 3, self->kind->peepholes);
    }
    return ulna_emit(call->builder, ULNA_OP_RECURRENCE,
                     &(ulna_attributes){.recurrence = self->attributes}, inputs, ULNA_COUNT(inputs),
                     nullptr);
}

static ulna_cell cell_of(ulna_onnx_call *call) {
    if (call->variant == ULNA_CELL_GRU && ulna_onnx_flag(call, "linear_before_reset", false)) {
        return ULNA_CELL_GRU_RESET_AFTER;
    }
    if (call->variant == ULNA_CELL_LSTM && ulna_onnx_flag(call, "input_forget", false)) {
        return ULNA_CELL_COUPLED_LSTM;
    }
    return (ulna_cell)call->variant;
}

static ulna_value *lower_recurrence(ulna_onnx_call *call) {
    enum { FORWARD, REVERSE, BOTH };
    static const ulna_onnx_choice directions[] = {
        {"forward", FORWARD}, {"reverse", REVERSE}, {"bidirectional", BOTH}, {}};
    const int direction = ulna_onnx_choose(call, "direction", directions);
    layer self = {.call = call,
                  .kind = &cell_kinds[cell_of(call)],
                  .attributes = {.cell = cell_of(call),
                                 .batch_major = ulna_onnx_flag(call, "layout", false),
                                 .gate_clip = ulna_onnx_real(call, "clip", 0)}};
    ulna_value *outputs[OUTPUT_COUNT] = {};
    for (; self.direction < (direction == BOTH ? 2 : 1); self.direction++) {
        self.attributes.reverse = direction == REVERSE || self.direction == 1;
        ulna_value *first = run_direction(&self);
        for (size_t index = 0; index < (has_cell(&self) ? OUTPUT_COUNT : CELL_OUTPUT); index++) {
            const int32_t axis = (index == SEQUENCE_OUTPUT) + self.attributes.batch_major;
            ulna_value *part = unsqueeze(call, sibling(call, first, index), axis);
            outputs[index] =
                outputs[index] == nullptr ? part : join(call, axis, outputs[index], part);
            set_output(call, index, outputs[index]);
        }
    }
    return nullptr;
}

/* From 8 bits shaped [directions, inputs, gates], with a scale for each direction or each gate. */
static void restore_weights(ulna_onnx_call *call, size_t index, size_t scale_index) {
    ulna_value *by_gate = regroup(call, input(call, scale_index), list(call, 0, 1, -1));
    ulna_value *zero_points = regroup(call, input(call, scale_index + 1), list(call, 0, 1, -1));
    ulna_value *steps = subtract(call, cast(call, input(call, index), ULNA_FLOAT32),
                                 cast(call, zero_points, ULNA_FLOAT32));
    call->inputs[index].value =
        transpose(call, multiply(call, steps, by_gate), list(call, 0, 2, 1));
}

static ulna_value *lower_quantized_lstm(ulna_onnx_call *call) {
    enum { WEIGHT_SCALE = 8, RECURRENT_SCALE = 10 };
    restore_weights(call, WEIGHTS, WEIGHT_SCALE);
    restore_weights(call, RECURRENT_WEIGHTS, RECURRENT_SCALE);
    return lower_recurrence(call);
}

const ulna_onnx_operator ULNA_ONNX_RECURRENT[] = {
    {"GRU", lower_recurrence, 3, ULNA_CELL_GRU, ULNA_ONNX_WIDENS},
    {"LSTM", lower_recurrence, 3, ULNA_CELL_LSTM, ULNA_ONNX_WIDENS},
    {"RNN", lower_recurrence, 3, ULNA_CELL_SIMPLE, ULNA_ONNX_WIDENS},
    {"com.microsoft.DynamicQuantizeLSTM", lower_quantized_lstm, 3, ULNA_CELL_LSTM},
    {},
};
