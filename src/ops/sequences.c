/* The shapes and the order of steps that RECURRENCE and INTEGER_LSTM share. */
#include "graph/elements.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/products.h"
#include "ops/recurrence.h"

static const int64_t GATE_COUNTS[] = {
    [ULNA_CELL_SIMPLE] = 1, [ULNA_CELL_GRU] = 3,          [ULNA_CELL_GRU_RESET_AFTER] = 3,
    [ULNA_CELL_LSTM] = 4,   [ULNA_CELL_COUPLED_LSTM] = 3,
};

static bool is_lstm(const ulna_node *node) {
    return node->attributes.recurrence.cell >= ULNA_CELL_LSTM;
}

size_t ulna_count_recurrence_outputs(const ulna_node *node) {
    return is_lstm(node) ? ULNA_LAST_CELL + 1 : ULNA_LAST_CELL;
}

static const ulna_tensor *state_behind(const ulna_node *node, size_t output) {
    return ulna_input(node,
                      output == ULNA_LAST_CELL ? ULNA_RECURRENCE_CELL : ULNA_RECURRENCE_HIDDEN);
}

void ulna_default_recurrence_encodings(const ulna_node *node) {
    for (size_t index = 0; index < node->output_count; index++) {
        const ulna_tensor *state = state_behind(node, index);
        if (state != nullptr) {
            ulna_output(node, index)->type = state->type;
            ulna_output(node, index)->quantization = state->quantization;
        }
    }
}

static bool has(const ulna_node *node, size_t input) {
    return ulna_input(node, input) != nullptr;
}

static ulna_status check_presence(const ulna_node *node, ulna_error *error) {
    const bool is_gru = !is_lstm(node) && node->attributes.recurrence.cell != ULNA_CELL_SIMPLE;
    if (has(node, ULNA_RECURRENCE_CELL) != is_lstm(node)) {
        return ulna_refuse(error, "an LSTM needs a cell state, and no other cell has one");
    }
    for (size_t input = ULNA_RECURRENCE_CANDIDATE_BIAS; input < node->input_count; input++) {
        if (has(node, input) &&
            !(input == ULNA_RECURRENCE_CANDIDATE_BIAS ? is_gru : is_lstm(node))) {
            return ulna_refuse(error, "this kind of cell has no use for input %zu", input);
        }
    }
    if (has(node, ULNA_RECURRENCE_NORM_SCALE) != has(node, ULNA_RECURRENCE_NORM_BIAS)) {
        return ulna_refuse(error, "layer normalisation needs both a scale and a bias");
    }
    if (has(node, ULNA_RECURRENCE_PROJECTION_BIAS) && !has(node, ULNA_RECURRENCE_PROJECTION)) {
        return ulna_refuse(error, "a projection's bias needs its weights");
    }
    return ULNA_OK;
}

static ulna_status check_shapes(const ulna_node *node, int64_t batch, int64_t units,
                                int64_t outputs, ulna_error *error) {
    const int64_t gates = GATE_COUNTS[node->attributes.recurrence.cell];
    const struct {
        const char *what;
        ulna_shape shape;
    } expected[ULNA_RECURRENCE_INPUT_COUNT] = {
        {"the gates", {3, {ULNA_UNKNOWN, ULNA_UNKNOWN, ulna_dimension_product(gates, units)}}},
        {"the recurrent weights", {2, {ULNA_UNKNOWN, outputs}}},
        {"the hidden state", {2, {batch, outputs}}},
        {"the cell state", {2, {batch, units}}},
        {"the lengths", {1, {batch}}},
        {"the candidate's bias", {1, {units}}},
        {"the peepholes", {2, {gates, units}}},
        {"the normalisation's scale", {2, {gates, units}}},
        {"the normalisation's bias", {2, {gates, units}}},
        {"the projection", {2, {outputs, units}}},
        {"the projection's bias", {1, {outputs}}},
    };
    for (size_t input = 0; input < node->input_count; input++) {
        ULNA_TRY(ulna_check_shape(ulna_input(node, input), expected[input].shape,
                                  expected[input].what, error));
    }
    return units == 0 || outputs == 0 ? ulna_refuse(error, "a cell needs at least one unit")
                                      : ULNA_OK;
}

ulna_status ulna_infer_recurrence(const ulna_node *node, ulna_error *error) {
    const ulna_recurrence_attributes *recurrence = &node->attributes.recurrence;
    const ulna_tensor *gates = ulna_input(node, ULNA_RECURRENCE_GATES);
    const ulna_tensor *weights = ulna_input(node, ULNA_RECURRENCE_WEIGHTS);
    ULNA_TRY(ulna_check_choice(recurrence->cell, ULNA_CELL_COUPLED_LSTM, "cell", error));
    ULNA_TRY(check_presence(node, error));
    ULNA_TRY(ulna_check_rank(gates, 3, 3, "the gates", error));
    ULNA_TRY(ulna_check_rank(weights, 2, 2, "the recurrent weights", error));
    ULNA_TRY(
        ulna_check_plain_integer(ulna_input(node, ULNA_RECURRENCE_LENGTHS), "the lengths", error));
    int64_t units = weights->shape.dims[0];
    ULNA_TRY(
        ulna_divide_dimension(&units, GATE_COUNTS[recurrence->cell], "the weights' height", error));
    const int64_t batch = gates->shape.dims[!recurrence->batch_major];
    const int64_t outputs = has(node, ULNA_RECURRENCE_PROJECTION) ? weights->shape.dims[1] : units;
    ULNA_TRY(check_shapes(node, batch, units, outputs, error));
    const ulna_shape shapes[] = {{3, {gates->shape.dims[0], gates->shape.dims[1], outputs}},
                                 {2, {batch, outputs}},
                                 {2, {batch, units}}};
    for (size_t index = 0; index < ulna_count_recurrence_outputs(node); index++) {
        ulna_output(node, index)->shape = shapes[index];
        ULNA_TRY(ulna_check_same_encoding(ulna_output(node, index), state_behind(node, index),
                                          "a result", error));
    }
    return ULNA_OK;
}

ulna_recurrence_sizes ulna_recurrence_sizes_of(const ulna_node *node) {
    const ulna_recurrence_attributes *recurrence = &node->attributes.recurrence;
    const int64_t *dims = node->inputs[ULNA_RECURRENCE_GATES]->tensor.shape.dims;
    const int64_t gates = GATE_COUNTS[recurrence->cell];
    return (ulna_recurrence_sizes){.steps = (size_t)dims[recurrence->batch_major],
                                   .batch = (size_t)dims[!recurrence->batch_major],
                                   .gates = (size_t)gates,
                                   .units = (size_t)(dims[2] / gates),
                                   .outputs =
                                       (size_t)ulna_output(node, ULNA_SEQUENCE)->shape.dims[2]};
}

uint64_t ulna_recurrence_multiply_adds(const ulna_node *node) {
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(node);
    return ulna_count_products(ulna_output(node, ULNA_SEQUENCE),
                               (sizes.gates + has(node, ULNA_RECURRENCE_PROJECTION)) * sizes.units);
}

const void *ulna_recurrence_data(const ulna_evaluation *evaluation, ulna_recurrence_input input) {
    return has(evaluation->node, input) ? evaluation->inputs[input].data : nullptr;
}

static ulna_status start_lengths(const ulna_evaluation *evaluation) {
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(evaluation->node);
    const ulna_tensor *sequence = &evaluation->outputs[ULNA_SEQUENCE];
    for (size_t item = 0; item < sizes.batch; item++) {
        const int64_t length = ulna_get_integer(&evaluation->inputs[ULNA_RECURRENCE_LENGTHS], item);
        if (length < 0 || length > (int64_t)sizes.steps) {
            return ulna_fail(evaluation->error, ULNA_INVALID_ARGUMENT,
                             "the length %" PRId64 " is outside 0 to %zu", length, sizes.steps);
        }
    }
    for (size_t index = 0; index < sizes.steps * sizes.batch * sizes.outputs; index++) {
        ulna_set_integer(sequence, index, ulna_zero_point(sequence, 0));
    }
    return ULNA_OK;
}

ulna_status ulna_start_recurrence(const ulna_evaluation *evaluation) {
    for (size_t index = ULNA_LAST_HIDDEN; index < evaluation->node->output_count; index++) {
        const ulna_tensor *last = &evaluation->outputs[index];
        const ulna_tensor *first =
            &evaluation->inputs[ULNA_RECURRENCE_HIDDEN + index - ULNA_LAST_HIDDEN];
        ulna_convert_elements((ulna_element){first, 0}, (ulna_element){last, 0},
                              ulna_shape_count(&last->shape));
    }
    return has(evaluation->node, ULNA_RECURRENCE_LENGTHS) ? start_lengths(evaluation) : ULNA_OK;
}

bool ulna_recurrence_row(const ulna_evaluation *evaluation, const ulna_recurrence_sizes *sizes,
                         size_t step, size_t item, size_t *row) {
    const ulna_recurrence_attributes *recurrence = &evaluation->node->attributes.recurrence;
    const size_t length =
        has(evaluation->node, ULNA_RECURRENCE_LENGTHS)
            ? (size_t)ulna_get_integer(&evaluation->inputs[ULNA_RECURRENCE_LENGTHS], item)
            : sizes->steps;
    const size_t time = recurrence->reverse ? length - 1 - step : step;
    *row = recurrence->batch_major ? item * sizes->steps + time : time * sizes->batch + item;
    return step < length;
}
