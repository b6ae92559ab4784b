/* RECURRENCE: simple, GRU and LSTM cells in float32. */
#include "ops/recurrence.h"

#include <math.h>
#include <string.h>

#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/walk.h"

enum { OF_GATES, OF_CANDIDATE, OF_CELL };

static const double NORM_EPSILON = 1e-8;

/* One run. Each array has a row for each item of the batch. */
typedef struct recurrence {
    const ulna_evaluation *evaluation;
    const ulna_recurrence_kernels *kernels;
    const ulna_recurrence_attributes *attributes;
    ulna_recurrence_sizes sizes;
    size_t first_rows; /* of the weights, that multiply the hidden state itself */
    float *products;   /* of those rows; they become the gates */
    float *inner;      /* [units]: what the step has made so far */
    float *second;     /* [outputs]: `inner` times a GRU's last rows, or projected */
} recurrence;

/* One item at one step. */
typedef struct turn {
    const float *input;
    float *gates;
    float *inner;
    float *second;
    float *hidden;
    float *cell;
} turn;

static recurrence lay_out(const ulna_node *node, ulna_carver *carver) {
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(node);
    recurrence run = {.attributes = &node->attributes.recurrence, .sizes = sizes};
    run.first_rows = (sizes.gates - (run.attributes->cell == ULNA_CELL_GRU)) * sizes.units;
    run.products = ulna_carve(carver, sizes.batch * run.first_rows, sizeof(float));
    run.inner = ulna_carve(carver, sizes.batch * sizes.units, sizeof(float));
    run.second = ulna_carve(carver, sizes.batch * sizes.outputs, sizeof(float));
    return run;
}

size_t ulna_recurrence_scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

static const float *floats_of(const recurrence *run, ulna_recurrence_input input) {
    return ulna_recurrence_data(run->evaluation, input);
}

/* The addend may be absent. */
static void add(float *restrict values, const float *restrict addend, size_t count) {
    for (size_t index = 0; addend != nullptr && index < count; index++) {
        values[index] += addend[index];
    }
}

static void multiply(float *restrict values, const float *restrict factors, size_t count) {
    for (size_t index = 0; index < count; index++) {
        values[index] *= factors[index];
    }
}

static void clip(float *values, size_t count, float limit) {
    for (size_t index = 0; limit > 0 && index < count; index++) {
        const float raised = values[index] < -limit ? -limit : values[index];
        values[index] = raised > limit ? limit : raised;
    }
}

static void normalize(float *values, size_t count) {
    double mean = 0;
    double squares = 0;
    for (size_t index = 0; index < count; index++) {
        mean += values[index];
    }
    mean /= (double)count;
    for (size_t index = 0; index < count; index++) {
        squares += (values[index] - mean) * (values[index] - mean);
    }
    const double inverse_spread = 1 / sqrt(squares / (double)count + NORM_EPSILON);
    for (size_t index = 0; index < count; index++) {
        values[index] = (float)((values[index] - mean) * inverse_spread);
    }
}

static void activate(const recurrence *run, size_t activation, float *values, size_t count) {
    clip(values, count, activation == OF_CELL ? 0 : run->attributes->gate_clip);
    run->kernels->activate(run->kernels->user, &run->attributes->activations[activation], values,
                           count);
}

static void step_simple(const recurrence *run, const turn *at) {
    add(at->gates, at->input, run->sizes.units);
    activate(run, OF_GATES, at->gates, run->sizes.units);
    memcpy(at->hidden, at->gates, run->sizes.units * sizeof(float));
}

/* Makes the update and reset gates, and the hidden state as the latter lets it through. */
static void open_gru(const recurrence *run, const turn *at) {
    const size_t units = run->sizes.units;
    add(at->gates, at->input, 2 * units);
    activate(run, OF_GATES, at->gates, 2 * units);
    memcpy(at->inner, at->hidden, units * sizeof(float));
    multiply(at->inner, at->gates + units, units);
}

static void close_gru(const recurrence *run, const turn *at) {
    const size_t units = run->sizes.units;
    const bool resets_after = run->attributes->cell == ULNA_CELL_GRU_RESET_AFTER;
    float *candidate = resets_after ? at->gates + 2 * units : at->second;
    add(candidate, floats_of(run, ULNA_RECURRENCE_CANDIDATE_BIAS), units);
    if (resets_after) {
        multiply(candidate, at->gates + units, units);
    }
    add(candidate, at->input + 2 * units, units);
    activate(run, OF_CANDIDATE, candidate, units);
    for (size_t unit = 0; unit < units; unit++) {
        const float update = at->gates[unit];
        at->hidden[unit] = (1 - update) * candidate[unit] + update * at->hidden[unit];
    }
}

static const float *lstm_gate(const recurrence *run, const turn *at, ulna_gate gate) {
    const size_t units = run->sizes.units;
    const size_t first = ulna_gate_place(&run->sizes, gate) * units;
    const float *peepholes = floats_of(run, ULNA_RECURRENCE_PEEPHOLES);
    const float *norm_scale = floats_of(run, ULNA_RECURRENCE_NORM_SCALE);
    float *values = at->gates + first;
    add(values, at->input + first, units);
    for (size_t unit = 0; peepholes != nullptr && gate != ULNA_GATE_CELL && unit < units; unit++) {
        values[unit] += peepholes[first + unit] * at->cell[unit];
    }
    if (norm_scale != nullptr) {
        normalize(values, units);
        multiply(values, norm_scale + first, units);
        add(values, floats_of(run, ULNA_RECURRENCE_NORM_BIAS) + first, units);
    }
    activate(run, gate == ULNA_GATE_CELL ? OF_CANDIDATE : OF_GATES, values, units);
    return values;
}

static void open_lstm(const recurrence *run, const turn *at) {
    const size_t units = run->sizes.units;
    const bool is_coupled = run->attributes->cell == ULNA_CELL_COUPLED_LSTM;
    const float *forget = lstm_gate(run, at, ULNA_GATE_FORGET);
    const float *candidate = lstm_gate(run, at, ULNA_GATE_CELL);
    const float *input = is_coupled ? at->inner : lstm_gate(run, at, ULNA_GATE_INPUT);
    for (size_t unit = 0; is_coupled && unit < units; unit++) {
        at->inner[unit] = 1 - forget[unit];
    }
    for (size_t unit = 0; unit < units; unit++) {
        at->cell[unit] = forget[unit] * at->cell[unit] + input[unit] * candidate[unit];
    }
    clip(at->cell, units, run->attributes->cell_clip);
    memcpy(at->inner, at->cell, units * sizeof(float));
    activate(run, OF_CELL, at->inner, units);
    multiply(at->inner, lstm_gate(run, at, ULNA_GATE_OUTPUT), units);
}

static bool projects(const recurrence *run) {
    return ulna_input(run->evaluation->node, ULNA_RECURRENCE_PROJECTION) != nullptr;
}

static void close_lstm(const recurrence *run, const turn *at) {
    const size_t outputs = run->sizes.outputs;
    memcpy(at->hidden, projects(run) ? at->second : at->inner, outputs * sizeof(float));
    add(at->hidden, floats_of(run, ULNA_RECURRENCE_PROJECTION_BIAS), outputs);
    clip(at->hidden, outputs, projects(run) ? run->attributes->projection_clip : 0);
}

/* A step's two halves, between which its second product is made for the whole batch. */
static const struct {
    void (*open)(const recurrence *run, const turn *at);
    void (*close)(const recurrence *run, const turn *at);
} CELLS[] = {
    [ULNA_CELL_SIMPLE] = {nullptr, step_simple},         [ULNA_CELL_GRU] = {open_gru, close_gru},
    [ULNA_CELL_GRU_RESET_AFTER] = {open_gru, close_gru}, [ULNA_CELL_LSTM] = {open_lstm, close_lstm},
    [ULNA_CELL_COUPLED_LSTM] = {open_lstm, close_lstm},
};

static turn turn_of(const recurrence *run, size_t item, size_t row) {
    const ulna_recurrence_sizes *sizes = &run->sizes;
    const ulna_tensor *outputs = run->evaluation->outputs;
    const bool has_cell = run->evaluation->node->output_count > ULNA_LAST_CELL;
    return (turn){
        .input = floats_of(run, ULNA_RECURRENCE_GATES) + row * sizes->gates * sizes->units,
        .gates = run->products + item * run->first_rows,
        .inner = run->inner + item * sizes->units,
        .second = run->second + item * sizes->outputs,
        .hidden = (float *)outputs[ULNA_LAST_HIDDEN].data + item * sizes->outputs,
        .cell = has_cell ? (float *)outputs[ULNA_LAST_CELL].data + item * sizes->units : nullptr};
}

static void take_step(const recurrence *run, size_t step) {
    const ulna_recurrence_sizes *sizes = &run->sizes;
    const ulna_tensor *outputs = run->evaluation->outputs;
    const ulna_cell cell = run->attributes->cell;
    const ulna_recurrent_product first = {ULNA_RECURRENCE_WEIGHTS, 0, run->first_rows,
                                          sizes->outputs, sizes->batch};
    size_t row = 0;
    run->kernels->multiply(run->kernels->user, &first, outputs[ULNA_LAST_HIDDEN].data,
                           run->products);
    for (size_t item = 0; CELLS[cell].open != nullptr && item < sizes->batch; item++) {
        if (ulna_recurrence_row(run->evaluation, sizes, step, item, &row)) {
            const turn at = turn_of(run, item, row);
            CELLS[cell].open(run, &at);
        }
    }
    if (cell == ULNA_CELL_GRU || projects(run)) {
        const ulna_recurrent_product second = {
            projects(run) ? ULNA_RECURRENCE_PROJECTION : ULNA_RECURRENCE_WEIGHTS,
            projects(run) ? 0 : run->first_rows, sizes->outputs, sizes->units, sizes->batch};
        run->kernels->multiply(run->kernels->user, &second, run->inner, run->second);
    }
    for (size_t item = 0; item < sizes->batch; item++) {
        if (ulna_recurrence_row(run->evaluation, sizes, step, item, &row)) {
            const turn at = turn_of(run, item, row);
            CELLS[cell].close(run, &at);
            memcpy((float *)outputs[ULNA_SEQUENCE].data + row * sizes->outputs, at.hidden,
                   sizes->outputs * sizeof(float));
        }
    }
}

ulna_status ulna_run_recurrence(const ulna_evaluation *evaluation,
                                const ulna_recurrence_kernels *kernels) {
    recurrence run = lay_out(evaluation->node, &(ulna_carver){evaluation->scratch});
    run.evaluation = evaluation;
    run.kernels = kernels;
    ULNA_TRY(ulna_start_recurrence(evaluation));
    if (run.sizes.batch > 0) {
        memset(run.inner, 0, run.sizes.batch * run.sizes.units * sizeof(float));
        for (size_t step = 0; step < run.sizes.steps; step++) {
            take_step(&run, step);
        }
    }
    return ULNA_OK;
}

static bool is_weights(size_t input) {
    return input == ULNA_RECURRENCE_WEIGHTS || input == ULNA_RECURRENCE_PROJECTION;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    ULNA_TRY(ulna_infer_recurrence(node, error));
    for (size_t index = OF_GATES; index <= OF_CELL; index++) {
        ULNA_TRY(ulna_check_choice(node->attributes.recurrence.activations[index].function,
                                   ULNA_NOT - 1, "activation", error));
    }
    for (size_t input = 0; input < node->input_count; input++) {
        if (!is_weights(input) && input != ULNA_RECURRENCE_LENGTHS) {
            ULNA_TRY(ulna_check_type(ulna_input(node, input), ULNA_FLOAT32,
                                     "each input but the weights and lengths", error));
        }
    }
    return ULNA_OK;
}

/* ---- The reference kernels, whose `user` holds the weights as floats, by input ---- */

static void multiply_plainly(const void *user, const ulna_recurrent_product *product,
                             const float *x, float *y) {
    const float *weights = ((float *const *)user)[product->weights];
    for (size_t index = 0; index < product->batch * product->rows; index++) {
        const float *vector = x + index / product->rows * product->depth;
        const float *row = weights + (product->first_row + index % product->rows) * product->depth;
        double sum = 0;
        for (size_t place = 0; place < product->depth; place++) {
            sum += (double)vector[place] * row[place];
        }
        y[index] = (float)sum;
    }
}

static void activate_plainly(const void *user, const ulna_unary_attributes *function, float *values,
                             size_t count) {
    (void)user;
    for (size_t index = 0; index < count; index++) {
        values[index] = (float)ulna_unary_real(function, values[index]);
    }
}

static void lay_out_weights(const ulna_node *node, ulna_carver *carver, float **weights) {
    lay_out(node, carver);
    for (size_t input = 0; input < node->input_count; input++) {
        if (is_weights(input) && ulna_input(node, input) != nullptr) {
            weights[input] = ulna_carve(carver, ulna_shape_count(&ulna_input(node, input)->shape),
                                        sizeof(float));
        }
    }
}

static size_t scratch_size(const ulna_node *node) {
    float *weights[ULNA_RECURRENCE_INPUT_COUNT];
    ulna_carver carver = {};
    lay_out_weights(node, &carver, weights);
    return carver.size;
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    float *weights[ULNA_RECURRENCE_INPUT_COUNT] = {};
    lay_out_weights(evaluation->node, &(ulna_carver){evaluation->scratch}, weights);
    for (size_t input = 0; input < ULNA_RECURRENCE_INPUT_COUNT; input++) {
        if (weights[input] != nullptr) {
            ulna_decode_floats(&evaluation->inputs[input], weights[input]);
        }
    }
    return ulna_run_recurrence(
        evaluation, &(ulna_recurrence_kernels){multiply_plainly, activate_plainly, weights});
}

const ulna_primitive ulna_recurrence_primitive = {
    .name = "RECURRENCE",
    .required_inputs = ULNA_RECURRENCE_CELL,
    .most_inputs = ULNA_RECURRENCE_INPUT_COUNT,
    .count_outputs = ulna_count_recurrence_outputs,
    .default_encodings = ulna_default_recurrence_encodings,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = scratch_size,
    .multiply_adds = ulna_recurrence_multiply_adds,
};
