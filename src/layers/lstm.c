/* An LSTM from its gates' separate weights: one product for the whole sequence, then a recurrence.
 */
#include "layers/lowering.h"

typedef enum part { INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIAS, PEEPHOLE, NORM_SCALE } part;

/* Bounds the scales that are listed as the model loads. */
enum { MOST_QUANTIZED_UNITS = 1 << 15 };

typedef struct lowering {
    ulna_builder *builder;
    const ulna_lstm_layer *layer;
    bool is_integer;
    bool is_int16;
    size_t first_gate;
} lowering;

/* A gate's part. The cell gate has no peephole, so the forget gate's fills its unused row. */
static ulna_value *part_of(const lowering *lstm, size_t index, part which) {
    const bool borrows = which == PEEPHOLE && index == ULNA_GATE_CELL;
    const ulna_lstm_gate *gate = &lstm->layer->gates[borrows ? ULNA_GATE_FORGET : index];
    ulna_value *const parts[] = {gate->input_weights, gate->recurrent_weights, gate->bias,
                                 gate->peephole, gate->norm_scale};
    return parts[which];
}

static ulna_value *reinterpret(ulna_builder *builder, ulna_value *x,
                               ulna_quantization quantization) {
    return ulna_emit(builder, ULNA_OP_REINTERPRET, nullptr, &x, 1,
                     &(ulna_tensor){.type = x->tensor.type, .quantization = quantization});
}

/* Joins quantised matrices without requantising them, by giving each row its own scale. */
static ulna_value *join_quantized(ulna_builder *builder, ulna_value **parts, size_t count) {
    const int64_t height = parts[0]->tensor.shape.dims[0];
    if (height > MOST_QUANTIZED_UNITS) {
        return ulna_builder_fail(builder, ULNA_UNSUPPORTED, "a quantised LSTM has at most %d units",
                                 MOST_QUANTIZED_UNITS);
    }
    for (size_t index = 0; index < count; index++) {
        const ulna_tensor *tensor = &parts[index]->tensor;
        if (tensor->shape.rank != 2 || height < 1 || tensor->shape.dims[0] != height ||
            !ulna_is_quantized(tensor) || tensor->quantization.axis != 0) {
            return ulna_refuse_layer(builder,
                                     "the gates' quantised weights must be alike in shape, "
                                     "with scales for the whole or for each row");
        }
    }
    const size_t rows = (size_t)height;
    float *scales = ulna_builder_array(builder, count * rows, sizeof *scales);
    int32_t *zero_points = ulna_builder_array(builder, count * rows, sizeof *zero_points);
    for (size_t row = 0; scales != nullptr && zero_points != nullptr && row < count * rows; row++) {
        scales[row] = ulna_scale(&parts[row / rows]->tensor, row % rows);
        zero_points[row] = ulna_zero_point(&parts[row / rows]->tensor, row % rows);
    }
    for (size_t index = 0; index < count; index++) {
        parts[index] = reinterpret(builder, parts[index], (ulna_quantization){});
    }
    return reinterpret(builder, ulna_emit_concat(builder, 0, parts, count),
                       (ulna_quantization){count * rows, scales, zero_points, 0});
}

/* An integer layer's biases are in units that it knows already; a float one's are real. */
static ulna_value *as_bias(const lowering *lstm, ulna_value *bias) {
    if (bias == nullptr) {
        return nullptr;
    }
    return lstm->is_integer ? reinterpret(lstm->builder, bias, (ulna_quantization){})
                            : ulna_emit_cast(lstm->builder, bias, ULNA_FLOAT32);
}

/* Left quantised, they would cut an int16 layer's activations to 8 bits. */
static ulna_value *as_weights(const lowering *lstm, ulna_value *weights) {
    return weights == nullptr || (ulna_is_quantized(&weights->tensor) && !lstm->is_int16)
               ? weights
               : ulna_emit_cast(lstm->builder, weights, ULNA_FLOAT32);
}

/* One part of every gate, as a matrix. null if no gate has it. */
static ulna_value *join_gates(const lowering *lstm, part which) {
    ulna_builder *builder = lstm->builder;
    ulna_value *parts[ULNA_GATE_COUNT];
    size_t count = 0;
    for (size_t gate = lstm->first_gate; gate < ULNA_GATE_COUNT; gate++) {
        ulna_value *value = part_of(lstm, gate, which);
        if (value != nullptr && which < BIAS) {
            parts[count++] = as_weights(lstm, value);
        } else if (value != nullptr) {
            value = which == BIAS || !lstm->is_integer ? as_bias(lstm, value) : value;
            parts[count++] = ulna_emit_unsqueeze(builder, value, 0);
        }
    }
    if (count == 0 && which >= BIAS) {
        return nullptr;
    }
    if (count == 0 || count != ULNA_GATE_COUNT - lstm->first_gate) {
        return ulna_refuse_layer(builder, "a gate lacks weights, or a part that the others have");
    }
    return ulna_is_quantized(&parts[0]->tensor) ? join_quantized(builder, parts, count)
                                                : ulna_emit_concat(builder, 0, parts, count);
}

/* Gives exact sums their scales, which are those of x times those of the weights' rows. */
static ulna_value *scale_sums(ulna_builder *builder, ulna_value *sums, const ulna_tensor *x,
                              const ulna_tensor *weights) {
    const size_t count = weights->quantization.count;
    float *scales = ulna_builder_array(builder, count, sizeof *scales);
    if (scales == nullptr || count == 0 || x->quantization.count != 1) {
        return ulna_refuse_layer(builder,
                                 "an integer LSTM needs quantised weights, and one scale for x");
    }
    for (size_t row = 0; row < count; row++) {
        scales[row] = ulna_scale(weights, row) * ulna_scale(x, 0);
    }
    return reinterpret(builder, sums, (ulna_quantization){count, scales, nullptr, 2});
}

static ulna_value *project_input(const lowering *lstm, ulna_value *x, ulna_value *bias) {
    ulna_builder *builder = lstm->builder;
    const ulna_fully_connected_layer product = {
        .weights = join_gates(lstm, INPUT_WEIGHTS),
        .bias = bias == nullptr ? nullptr
                                : ulna_emit_reshape(builder, bias, ulna_emit_list(builder, -1)),
        .keep_rank = true};
    ulna_value *gates = ulna_add_fully_connected(
        builder, x, &product, &(ulna_tensor){.type = lstm->is_integer ? ULNA_INT32 : ULNA_FLOAT32});
    return lstm->is_integer ? scale_sums(builder, gates, &x->tensor, &product.weights->tensor)
                            : gates;
}

/* Between the caller's encoding and the float32 that the recurrence works in. */
static ulna_value *encode(const lowering *lstm, ulna_value *value, const ulna_value *like) {
    const ulna_tensor encoding = like == nullptr ? (ulna_tensor){.type = ULNA_FLOAT32}
                                                 : ulna_layer_result(lstm->builder, like, nullptr);
    return lstm->is_integer ? value : ulna_emit_convert(lstm->builder, value, &encoding);
}

static ulna_value *add_recurrence(const lowering *lstm, ulna_value *x, bool batch_major) {
    const ulna_lstm_layer *layer = lstm->layer;
    ulna_value *inputs[ULNA_RECURRENCE_INPUT_COUNT] = {};
    ulna_value *bias = join_gates(lstm, BIAS);
    inputs[ULNA_RECURRENCE_NORM_SCALE] = join_gates(lstm, NORM_SCALE);
    const bool normalizes = inputs[ULNA_RECURRENCE_NORM_SCALE] != nullptr;
    inputs[ULNA_RECURRENCE_NORM_BIAS] = normalizes ? bias : nullptr;
    inputs[ULNA_RECURRENCE_GATES] =
        project_input(lstm, encode(lstm, x, nullptr), normalizes ? nullptr : bias);
    inputs[ULNA_RECURRENCE_WEIGHTS] = join_gates(lstm, RECURRENT_WEIGHTS);
    inputs[ULNA_RECURRENCE_HIDDEN] = encode(lstm, layer->hidden, nullptr);
    inputs[ULNA_RECURRENCE_CELL] = encode(lstm, layer->cell, nullptr);
    inputs[ULNA_RECURRENCE_PEEPHOLES] = join_gates(lstm, PEEPHOLE);
    inputs[ULNA_RECURRENCE_PROJECTION] = as_weights(lstm, layer->projection_weights);
    inputs[ULNA_RECURRENCE_PROJECTION_BIAS] = as_bias(lstm, layer->projection_bias);
    const ulna_recurrence_attributes recurrence = {
        .cell = lstm->first_gate == ULNA_GATE_INPUT ? ULNA_CELL_LSTM : ULNA_CELL_COUPLED_LSTM,
        .batch_major = batch_major,
        .reverse = layer->reverse,
        .activations = {{ULNA_SIGMOID}, layer->activation, layer->activation},
        .cell_clip = layer->cell_clip,
        .projection_clip = layer->projection_clip,
        .scales = layer->scales};
    return ulna_emit(lstm->builder, lstm->is_integer ? ULNA_OP_INTEGER_LSTM : ULNA_OP_RECURRENCE,
                     &(ulna_attributes){.recurrence = recurrence}, inputs, ULNA_COUNT(inputs),
                     nullptr);
}

ulna_lstm_outputs ulna_add_lstm(ulna_builder *builder, ulna_value *x,
                                const ulna_lstm_layer *layer) {
    const bool is_one_step = ulna_layer_rank(builder, x) == 2;
    const ulna_tensor *input = ulna_layer_tensor(builder, x);
    const bool is_coupled = layer->gates[ULNA_GATE_INPUT].input_weights == nullptr;
    const bool is_int16 = input->type == ULNA_INT16 && ulna_is_quantized(input);
    const lowering lstm = {builder, layer, !ulna_is_float(input) && !is_int16, is_int16,
                           is_coupled ? ULNA_GATE_FORGET : ULNA_GATE_INPUT};
    if (x == nullptr || (lstm.is_integer && ulna_type_size(input->type) != 1)) {
        ulna_value *failed = ulna_builder_fail(
            builder, ULNA_UNSUPPORTED, "an LSTM takes floats or quantised 8 or 16 bits, not %s",
            ulna_type_name(input->type));
        return (ulna_lstm_outputs){failed, failed, failed};
    }
    ulna_value *steps = is_one_step ? ulna_emit_unsqueeze(builder, x, 0) : x;
    ulna_value *sequence = add_recurrence(&lstm, steps, layer->batch_major && !is_one_step);
    ulna_lstm_outputs outputs;
    outputs.hidden = encode(&lstm, ulna_value_sibling(builder, sequence, 1), layer->hidden);
    outputs.cell = encode(&lstm, ulna_value_sibling(builder, sequence, 2), layer->cell);
    outputs.sequence =
        encode(&lstm, is_one_step ? ulna_emit_squeeze(builder, sequence, 0) : sequence,
               is_int16 ? layer->hidden : x);
    return outputs;
}
