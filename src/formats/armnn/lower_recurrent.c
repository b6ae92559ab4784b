/* Lowering Arm NN's four LSTMs. None keeps state: each takes it as inputs and gives it back. */
#include <math.h>

#include "formats/armnn/lowering.h"

#define NONE ULNA_ARMNN_NO_FIELD

/* The fields of a table of parameters; those of the gates are in the order of ulna_gate. */
typedef struct parameter_fields {
    size_t input_weights[ULNA_GATE_COUNT];
    size_t recurrent_weights[ULNA_GATE_COUNT];
    size_t biases[ULNA_GATE_COUNT];
    size_t peepholes[ULNA_GATE_COUNT];
    size_t norm_scales[ULNA_GATE_COUNT];
    size_t projection_weights; /* its bias follows */
} parameter_fields;

static const parameter_fields LSTM_PARAMETERS = {
    {9, 0, 1, 2}, {10, 3, 4, 5}, {12, 6, 7, 8}, {11, 15, NONE, 16}, {17, 18, 19, 20}, 13};
static const parameter_fields QLSTM_PARAMETERS = {
    {9, 0, 1, 2}, {10, 3, 4, 5}, {11, 6, 7, 8}, {14, 15, NONE, 16}, {17, 18, 19, 20}, 12};
static const parameter_fields QUANTIZED_LSTM_PARAMETERS = {
    {0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}};

enum { LAYER_PARAMETERS = 2 };

typedef struct features {
    bool is_coupled;
    bool has_peepholes;
    bool has_projection;
    bool normalizes;
} features;

/* Every descriptor has these four flags in a row. */
static features read_features(const ulna_armnn_layer *layer, size_t first) {
    return (features){ulna_armnn_flag(layer, first, true), ulna_armnn_flag(layer, first + 1, false),
                      ulna_armnn_flag(layer, first + 2, false),
                      ulna_armnn_flag(layer, first + 3, false)};
}

static ulna_lstm_layer read_parameters(const ulna_armnn_layer *layer, ulna_flat_table table,
                                       const parameter_fields *fields, features has) {
    ulna_lstm_layer lstm = {.activation = {ULNA_TANH}};
    for (size_t gate = has.is_coupled ? ULNA_GATE_FORGET : ULNA_GATE_INPUT; gate < ULNA_GATE_COUNT;
         gate++) {
        lstm.gates[gate] = (ulna_lstm_gate){
            ulna_armnn_weights(layer,
                               ulna_armnn_constant(layer, table, fields->input_weights[gate])),
            ulna_armnn_weights(layer,
                               ulna_armnn_constant(layer, table, fields->recurrent_weights[gate])),
            ulna_armnn_constant(layer, table, fields->biases[gate]),
            ulna_armnn_constant(layer, table, has.has_peepholes ? fields->peepholes[gate] : NONE),
            ulna_armnn_constant(layer, table, has.normalizes ? fields->norm_scales[gate] : NONE)};
    }
    if (has.has_projection) {
        lstm.projection_weights = ulna_armnn_weights(
            layer, ulna_armnn_constant(layer, table, fields->projection_weights));
        lstm.projection_bias = ulna_armnn_constant(layer, table, fields->projection_weights + 1);
    }
    return lstm;
}

/* Numbered as in Android's neural-network interface. */
static ulna_unary_attributes read_activation(const ulna_armnn_layer *layer, size_t field) {
    enum { IDENTITY = 0, RELU = 1, RELU6 = 3, TANH = 4, SIGMOID = 6 };
    switch (ulna_armnn_integer(layer, field, IDENTITY)) {
    case IDENTITY:
        return (ulna_unary_attributes){ULNA_LINEAR, 1, 0};
    case RELU:
        return (ulna_unary_attributes){ULNA_CLAMP, 0, INFINITY};
    case RELU6:
        return (ulna_unary_attributes){ULNA_CLAMP, 0, 6};
    case SIGMOID:
        return (ulna_unary_attributes){ULNA_SIGMOID};
    case TANH:
        break;
    default:
        ulna_armnn_refuse(layer, "its activation must be 0, 1, 3, 4 or 6");
    }
    return (ulna_unary_attributes){ULNA_TANH};
}

/* The outputs end with the hidden state, the cell state and the result; a layer with fewer than
 * three has only the last. Any before them is Arm NN's scratch space, which reads as zeros. */
static ulna_value *add_lstm(const ulna_armnn_layer *layer, ulna_lstm_layer *lstm) {
    enum { X, HIDDEN, CELL };
    ulna_builder *builder = layer->builder;
    lstm->hidden = layer->inputs[HIDDEN];
    lstm->cell = layer->inputs[CELL];
    const ulna_lstm_outputs made = ulna_add_lstm(builder, layer->inputs[X], lstm);
    ulna_value *const last[] = {made.hidden, made.cell, made.sequence};
    if (layer->output_count < ULNA_COUNT(last)) {
        return made.sequence;
    }
    if (layer->output_count > ULNA_COUNT(last) && ulna_shape_is_known(&layer->results->shape)) {
        layer->outputs[0] =
            ulna_add_fill(builder, ulna_armnn_shape(builder, &layer->results->shape),
                          ulna_emit_scalar(builder, 0, layer->results));
    }
    for (size_t index = 0; index < ULNA_COUNT(last); index++) {
        layer->outputs[layer->output_count - ULNA_COUNT(last) + index] = last[index];
    }
    return layer->outputs[0];
}

static ulna_value *lower_lstm(const ulna_armnn_layer *layer) {
    enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP, FEATURES, TIME_MAJOR = FEATURES + 4 };
    ulna_lstm_layer lstm = read_parameters(layer, ulna_flat_child(layer->table, LAYER_PARAMETERS),
                                           &LSTM_PARAMETERS, read_features(layer, FEATURES));
    lstm.activation = read_activation(layer, ACTIVATION);
    lstm.cell_clip = ulna_armnn_float(layer, CELL_CLIP, 0);
    lstm.projection_clip = ulna_armnn_float(layer, PROJECTION_CLIP, 0);
    lstm.batch_major = !ulna_armnn_flag(layer, TIME_MAJOR, false);
    return add_lstm(layer, &lstm);
}

static ulna_value *lower_qlstm(const ulna_armnn_layer *layer) {
    enum { FEATURES, CELL_CLIP = FEATURES + 4, PROJECTION_CLIP, GATE_SCALES };
    enum { HIDDEN_ZERO_POINT = GATE_SCALES + ULNA_GATE_COUNT, HIDDEN_SCALE };
    ulna_lstm_layer lstm = read_parameters(layer, ulna_flat_child(layer->table, LAYER_PARAMETERS),
                                           &QLSTM_PARAMETERS, read_features(layer, FEATURES));
    lstm.cell_clip = ulna_armnn_float(layer, CELL_CLIP, 0);
    lstm.projection_clip = ulna_armnn_float(layer, PROJECTION_CLIP, 0);
    for (size_t gate = 0; gate < ULNA_GATE_COUNT; gate++) {
        lstm.scales.gates[gate] = ulna_armnn_float(layer, GATE_SCALES + gate, 0);
    }
    lstm.scales.hidden = ulna_armnn_float(layer, HIDDEN_SCALE, 0);
    lstm.scales.hidden_zero_point = ulna_armnn_integer(layer, HIDDEN_ZERO_POINT, 0);
    return add_lstm(layer, &lstm);
}

/* It has no descriptor, and puts the cell state before the hidden one. */
static ulna_value *lower_quantized_lstm(const ulna_armnn_layer *layer) {
    enum { X, CELL, HIDDEN };
    ulna_lstm_layer lstm =
        read_parameters(layer, layer->descriptor, &QUANTIZED_LSTM_PARAMETERS, (features){});
    lstm.hidden = layer->inputs[HIDDEN];
    lstm.cell = layer->inputs[CELL];
    const ulna_lstm_outputs made = ulna_add_lstm(layer->builder, layer->inputs[X], &lstm);
    layer->outputs[1] = made.hidden;
    return made.cell;
}

const ulna_armnn_row ULNA_ARMNN_RECURRENT[] = {
    {35, "Lstm", lower_lstm, 3},
    {36, "QuantizedLstm", lower_quantized_lstm, 3},
    {57, "QLstm", lower_qlstm, 3},
    {64, "UnidirectionalSequenceLstm", lower_lstm, 3},
    {},
};
