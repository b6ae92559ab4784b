/* INTEGER_LSTM: an LSTM in fixed point.
 *
 * The gates arrive as int32 sums. They, the 8-bit weights, and the int16 peepholes and
 * normalisation scales each have one scale for each gate. The cell state's scale is a power of two.
 */
#include <math.h>
#include <string.h>

#include "graph/elements.h"
#include "ops/catalog.h"
#include "ops/checks.h"
#include "ops/recurrence.h"
#include "ops/walk.h"

enum {
    GATE_FRACTION_BITS = ULNA_FRACTION_BITS - ULNA_GATE_INTEGER_BITS,
    NORM_BITS = 10,       /* after the point of a normalised value */
    MOST_UNITS = 1 << 15, /* so that no sum of 8-bit products leaves an int32 */
};

/* One run. */
typedef struct lstm {
    const ulna_evaluation *evaluation;
    const ulna_integer_lstm_kernels *kernels;
    ulna_recurrence_sizes sizes;
    ulna_lstm_constants constants;
    /* A row for each item of the batch. The first two are less their zero points. */
    int16_t *hidden;
    int16_t *inner; /* the hidden state before any projection */
    int32_t *products;
    int32_t *projected;
    /* For one item at a time. */
    int16_t *values; /* of all its gates */
    int32_t *wide;
} lstm;

static lstm lay_out(const ulna_node *node, ulna_carver *carver) {
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(node);
    lstm run = {.sizes = sizes};
    run.hidden = ulna_carve(carver, sizes.batch * sizes.outputs, sizeof(int16_t));
    run.inner = ulna_carve(carver, sizes.batch * sizes.units, sizeof(int16_t));
    run.products = ulna_carve(carver, sizes.batch * sizes.gates * sizes.units, sizeof(int32_t));
    run.projected = ulna_carve(carver, sizes.batch * sizes.outputs, sizeof(int32_t));
    run.values = ulna_carve(carver, ULNA_GATE_COUNT * sizes.units, sizeof(int16_t));
    run.wide = ulna_carve(carver, sizes.units, sizeof(int32_t));
    return run;
}

size_t ulna_integer_lstm_scratch_size(const ulna_node *node) {
    ulna_carver carver = {};
    lay_out(node, &carver);
    return carver.size;
}

/* Of an input's only slice, or the first of one of its `gates`. */
static float scale_of(const ulna_node *node, size_t input, size_t place, size_t gates) {
    const ulna_tensor *tensor = ulna_input(node, input);
    return tensor == nullptr ? 0 : ulna_scale(tensor, tensor->quantization.count / gates * place);
}

static float sole_scale(const ulna_node *node, size_t input) {
    return scale_of(node, input, 0, 1);
}

ulna_fixed_function ulna_cell_tanh(const ulna_node *node) {
    const double bits =
        round(log2((double)sole_scale(node, ULNA_RECURRENCE_CELL))) + (double)ULNA_FRACTION_BITS;
    return (ulna_fixed_function){true, (int32_t)fmin(fmax(bits, 0), ULNA_MOST_INTEGER_BITS)};
}

static double cell_scale(const ulna_node *node) {
    return ldexp(1, ulna_cell_tanh(node).integer_bits - ULNA_FRACTION_BITS);
}

static bool has(const lstm *run, size_t input) {
    return ulna_input(run->evaluation->node, input) != nullptr;
}

static ulna_gate_multipliers multipliers_of(const ulna_node *node,
                                            const ulna_recurrence_sizes *sizes, ulna_gate gate) {
    const double flat_variance_ratio = 10000;
    const size_t place = ulna_gate_place(sizes, gate);
    const size_t gates = sizes->gates;
    const float step = ulna_input(node, ULNA_RECURRENCE_NORM_SCALE) != nullptr
                           ? node->attributes.recurrence.scales.gates[gate]
                           : 1.0F / (1 << GATE_FRACTION_BITS);
    const float recurrent = scale_of(node, ULNA_RECURRENCE_WEIGHTS, place, gates) *
                            sole_scale(node, ULNA_RECURRENCE_HIDDEN);
    const double peephole =
        scale_of(node, ULNA_RECURRENCE_PEEPHOLES, place, gates) * cell_scale(node);
    const double norm = scale_of(node, ULNA_RECURRENCE_NORM_SCALE, place, gates);
    return (ulna_gate_multipliers){
        .input = ulna_multiplier_of(scale_of(node, ULNA_RECURRENCE_GATES, place, gates) / step),
        .recurrent = ulna_multiplier_of(recurrent / step),
        .peephole = ulna_multiplier_of((float)(peephole / step)),
        .norm = ulna_multiplier_of(ldexp(norm, GATE_FRACTION_BITS)),
        .flat_variance = (int64_t)fmin(fmax(flat_variance_ratio * norm, 1), INT32_MAX)};
}

/* A clip in steps of a scale, or else the most that there can be. */
static int32_t limit_of(float clip, float scale, int32_t most) {
    const float steps = clip / scale;
    return steps >= 1 && steps < (float)most ? (int32_t)steps : most;
}

ulna_lstm_constants ulna_lstm_constants_of(const ulna_node *node) {
    const ulna_recurrence_attributes *recurrence = &node->attributes.recurrence;
    const ulna_lstm_scales *scales = &recurrence->scales;
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(node);
    const ulna_tensor *hidden = ulna_input(node, ULNA_RECURRENCE_HIDDEN);
    const float inner = scales->hidden > 0 ? scales->hidden : ulna_scale(hidden, 0);
    const float step = ulna_scale(ulna_output(node, ULNA_LAST_HIDDEN), 0);
    const float clip = recurrence->projection_clip;
    ulna_lstm_constants constants = {
        .to_inner = ulna_multiplier_of((float)(ldexp(1, -2 * ULNA_FRACTION_BITS) / inner)),
        .to_hidden = ulna_multiplier_of(sole_scale(node, ULNA_RECURRENCE_PROJECTION) * inner /
                                        ulna_scale(hidden, 0)),
        .inner_zero_point =
            scales->hidden > 0 ? scales->hidden_zero_point : ulna_zero_point(hidden, 0),
        .cell_limit =
            limit_of(recurrence->cell_clip, sole_scale(node, ULNA_RECURRENCE_CELL), -INT16_MIN),
        .projection_limit = clip >= step ? limit_of(clip, step, INT8_MAX) : INT16_MAX};
    for (size_t gate = ULNA_GATE_COUNT - sizes.gates; gate < ULNA_GATE_COUNT; gate++) {
        constants.gates[gate] = multipliers_of(node, &sizes, (ulna_gate)gate);
    }
    return constants;
}

/* 1 / sqrt(x), with a fraction of 28 or 29 bits. */
static ulna_multiplier inverse_root(int64_t x) {
    const int32_t shift = (int32_t)ulna_max((ilogb((double)x) + 1) / 2 - 3, 0);
    return (ulna_multiplier){
        (int32_t)fmin(round(ldexp(1 / sqrt((double)x), 31 + shift)), INT32_MAX), -shift};
}

static void normalize(const lstm *run, ulna_gate gate, int16_t *values) {
    const size_t units = run->sizes.units;
    const size_t first = ulna_gate_place(&run->sizes, gate) * units;
    const int16_t *scales = ulna_recurrence_data(run->evaluation, ULNA_RECURRENCE_NORM_SCALE);
    const int32_t *biases = ulna_recurrence_data(run->evaluation, ULNA_RECURRENCE_NORM_BIAS);
    int64_t sum = 0;
    int64_t squares = 0;
    for (size_t unit = 0; unit < units; unit++) {
        sum += values[unit];
        squares += (int64_t)values[unit] * values[unit];
    }
    const int64_t one = 1 << NORM_BITS;
    const int64_t count = ulna_max((int64_t)units, 1);
    const int64_t mean = sum * one / count;
    const int64_t variance = (squares * (one * one / count) - mean * mean) / (one * one);
    const ulna_multiplier inverse_spread =
        inverse_root(variance < 1 ? run->constants.gates[gate].flat_variance : variance);
    for (size_t unit = 0; unit < units; unit++) {
        const int64_t normal = ulna_rescale((int32_t)(values[unit] * one - mean), inverse_spread);
        const int64_t scaled =
            ulna_rounding_shift(normal * scales[first + unit] + biases[first + unit], NORM_BITS);
        values[unit] = ulna_saturate16(ulna_rescale(
            (int32_t)ulna_clamp(scaled, INT32_MIN, INT32_MAX), run->constants.gates[gate].norm));
    }
}

/* One item at one step. */
typedef struct turn {
    const int32_t *input;
    const int32_t *products;
    int16_t *cell;
    int16_t *inner;
} turn;

static void accumulate_products(const lstm *run, ulna_multiplier multiplier, const int16_t *a,
                                const int16_t *b, int16_t *totals) {
    const size_t units = run->sizes.units;
    for (size_t unit = 0; unit < units; unit++) {
        run->wide[unit] = a[unit] * b[unit];
    }
    run->kernels->accumulate(multiplier, run->wide, totals, units);
}

static int16_t *make_gate(const lstm *run, const turn *at, ulna_gate gate) {
    const size_t units = run->sizes.units;
    const size_t first = ulna_gate_place(&run->sizes, gate) * units;
    const int16_t *peepholes = ulna_recurrence_data(run->evaluation, ULNA_RECURRENCE_PEEPHOLES);
    int16_t *values = run->values + gate * units;
    memset(values, 0, units * sizeof *values);
    run->kernels->accumulate(run->constants.gates[gate].input, at->input + first, values, units);
    run->kernels->accumulate(run->constants.gates[gate].recurrent, at->products + first, values,
                             units);
    if (peepholes != nullptr && gate != ULNA_GATE_CELL) {
        accumulate_products(run, run->constants.gates[gate].peephole, peepholes + first, at->cell,
                            values);
    }
    if (has(run, ULNA_RECURRENCE_NORM_SCALE)) {
        normalize(run, gate, values);
    }
    run->kernels->activate(run->kernels->user,
                           gate == ULNA_GATE_CELL ? ULNA_GATE_TANH : ULNA_GATE_SIGMOID, values,
                           units);
    return values;
}

/* These two keep to 32 bits, so that their loops become vector code. */
static int32_t shift_down(int32_t x, int32_t bits) {
    return (x + (1 << (bits - 1)) - (x < 0)) >> bits;
}

static int16_t confine(int32_t x, int32_t low, int32_t high) {
    const int32_t raised = x < low ? low : x;
    return (int16_t)(raised > high ? high : raised);
}

static void update_cell(const lstm *run, const turn *at, ulna_fixed_function cell_tanh) {
    const size_t units = run->sizes.units;
    const bool is_coupled = run->sizes.gates < ULNA_GATE_COUNT;
    const int16_t *forget = make_gate(run, at, ULNA_GATE_FORGET);
    const int16_t *candidate = make_gate(run, at, ULNA_GATE_CELL);
    int16_t *input = is_coupled ? run->values : make_gate(run, at, ULNA_GATE_INPUT);
    for (size_t unit = 0; is_coupled && unit < units; unit++) {
        input[unit] = (int16_t)(INT16_MAX - forget[unit]);
    }
    const int32_t limit = run->constants.cell_limit;
    const int32_t highest = (int32_t)ulna_min(limit, INT16_MAX);
    for (size_t unit = 0; unit < units; unit++) {
        const int32_t kept = shift_down(forget[unit] * at->cell[unit], ULNA_FRACTION_BITS);
        const int32_t added =
            shift_down(input[unit] * candidate[unit], ULNA_FRACTION_BITS + cell_tanh.integer_bits);
        at->cell[unit] = confine(kept + added, -limit, highest);
    }
}

/* Bounds values so that with their zero point they fit the hidden state's type and a limit. */
static void confine_hidden(const lstm *run, int16_t *values, size_t count, int32_t zero_point,
                           int32_t limit) {
    const ulna_type_traits *type = ulna_traits(run->evaluation->outputs[ULNA_SEQUENCE].type);
    const int32_t low = (int32_t)ulna_max(type->lowest, -limit) - zero_point;
    const int32_t high = (int32_t)ulna_min(type->highest, limit) - zero_point;
    for (size_t index = 0; index < count; index++) {
        values[index] = confine(values[index], low, high);
    }
}

static void open_step(const lstm *run, const turn *at, ulna_fixed_function cell_tanh) {
    const size_t units = run->sizes.units;
    update_cell(run, at, cell_tanh);
    int16_t *squashed = memcpy(run->values, at->cell, units * sizeof *at->cell);
    run->kernels->activate(run->kernels->user, cell_tanh, squashed, units);
    memset(at->inner, 0, units * sizeof *at->inner);
    accumulate_products(run, run->constants.to_inner, make_gate(run, at, ULNA_GATE_OUTPUT),
                        squashed, at->inner);
    confine_hidden(run, at->inner, units, run->constants.inner_zero_point, INT16_MAX);
}

static void project(const lstm *run, int32_t *sums, int16_t *hidden) {
    const ulna_tensor *state = &run->evaluation->outputs[ULNA_LAST_HIDDEN];
    const int32_t *biases = ulna_recurrence_data(run->evaluation, ULNA_RECURRENCE_PROJECTION_BIAS);
    const size_t outputs = run->sizes.outputs;
    for (size_t index = 0; biases != nullptr && index < outputs; index++) {
        sums[index] = (int32_t)((uint32_t)sums[index] + (uint32_t)biases[index]);
    }
    memset(hidden, 0, outputs * sizeof *hidden);
    run->kernels->accumulate(run->constants.to_hidden, sums, hidden, outputs);
    confine_hidden(run, hidden, outputs, ulna_zero_point(state, 0),
                   run->constants.projection_limit);
}

static void close_step(const lstm *run, size_t item, size_t row) {
    const ulna_tensor *results = run->evaluation->outputs;
    const size_t outputs = run->sizes.outputs;
    const int32_t zero_point = ulna_zero_point(&results[ULNA_SEQUENCE], 0);
    int16_t *hidden = run->hidden + item * outputs;
    if (has(run, ULNA_RECURRENCE_PROJECTION)) {
        project(run, run->projected + item * outputs, hidden);
    } else {
        /* The bytes pass as they are, even where the two zero points differ. */
        for (size_t index = 0; index < outputs; index++) {
            hidden[index] = (int16_t)(run->inner[item * outputs + index] +
                                      run->constants.inner_zero_point - zero_point);
        }
    }
    uint8_t *stored = (uint8_t *)results[ULNA_SEQUENCE].data + row * outputs;
    for (size_t index = 0; index < outputs; index++) {
        stored[index] = (uint8_t)(hidden[index] + zero_point);
    }
    memcpy((uint8_t *)results[ULNA_LAST_HIDDEN].data + item * outputs, stored, outputs);
}

static void take_step(const lstm *run, size_t step, ulna_fixed_function cell_tanh) {
    const ulna_recurrence_sizes *sizes = &run->sizes;
    const size_t width = sizes->gates * sizes->units;
    const int32_t *inputs = ulna_recurrence_data(run->evaluation, ULNA_RECURRENCE_GATES);
    int16_t *cells = run->evaluation->outputs[ULNA_LAST_CELL].data;
    ulna_recurrent_product product = {ULNA_RECURRENCE_WEIGHTS, 0, width, sizes->outputs,
                                      sizes->batch};
    size_t row = 0;
    run->kernels->multiply(run->kernels->user, &product, run->hidden, run->products);
    for (size_t item = 0; item < sizes->batch; item++) {
        if (ulna_recurrence_row(run->evaluation, sizes, step, item, &row)) {
            const turn at = {inputs + row * width, run->products + item * width,
                             cells + item * sizes->units, run->inner + item * sizes->units};
            open_step(run, &at, cell_tanh);
        }
    }
    if (has(run, ULNA_RECURRENCE_PROJECTION)) {
        product = (ulna_recurrent_product){ULNA_RECURRENCE_PROJECTION, 0, sizes->outputs,
                                           sizes->units, sizes->batch};
        run->kernels->multiply(run->kernels->user, &product, run->inner, run->projected);
    }
    for (size_t item = 0; item < sizes->batch; item++) {
        if (ulna_recurrence_row(run->evaluation, sizes, step, item, &row)) {
            close_step(run, item, row);
        }
    }
}

ulna_status ulna_run_integer_lstm(const ulna_evaluation *evaluation,
                                  const ulna_integer_lstm_kernels *kernels) {
    lstm run = lay_out(evaluation->node, &(ulna_carver){evaluation->scratch});
    run.evaluation = evaluation;
    run.kernels = kernels;
    ULNA_TRY(ulna_start_recurrence(evaluation));
    if (run.sizes.batch == 0) {
        return ULNA_OK;
    }
    run.constants = ulna_lstm_constants_of(evaluation->node);
    const ulna_tensor *hidden = &evaluation->inputs[ULNA_RECURRENCE_HIDDEN];
    const int32_t zero_point = ulna_zero_point(hidden, 0);
    for (size_t index = 0; index < run.sizes.batch * run.sizes.outputs; index++) {
        run.hidden[index] = (int16_t)(ulna_get_integer(hidden, index) - zero_point);
    }
    memset(run.inner, 0, run.sizes.batch * run.sizes.units * sizeof *run.inner);
    const ulna_fixed_function cell_tanh = ulna_cell_tanh(evaluation->node);
    for (size_t step = 0; step < run.sizes.steps; step++) {
        take_step(&run, step, cell_tanh);
    }
    return ULNA_OK;
}

/* ---- Checks ---- */

typedef struct input_rule {
    const char *what;
    ulna_type type; /* int8 admits uint8 too */
    bool is_scaled;
    int32_t gate_axis; /* along which its scale may change from gate to gate; else ULNA_UNKNOWN */
} input_rule;

static const input_rule RULES[ULNA_RECURRENCE_INPUT_COUNT] = {
    [ULNA_RECURRENCE_GATES] = {"the gates", ULNA_INT32, true, 2},
    [ULNA_RECURRENCE_WEIGHTS] = {"the recurrent weights", ULNA_INT8, true, 0},
    [ULNA_RECURRENCE_HIDDEN] = {"the hidden state", ULNA_INT8, true, ULNA_UNKNOWN},
    [ULNA_RECURRENCE_CELL] = {"the cell state", ULNA_INT16, true, ULNA_UNKNOWN},
    [ULNA_RECURRENCE_PEEPHOLES] = {"the peepholes", ULNA_INT16, true, 0},
    [ULNA_RECURRENCE_NORM_SCALE] = {"the normalisation's scale", ULNA_INT16, true, 0},
    [ULNA_RECURRENCE_NORM_BIAS] = {"the normalisation's bias", ULNA_INT32},
    [ULNA_RECURRENCE_PROJECTION] = {"the projection", ULNA_INT8, true, ULNA_UNKNOWN},
    [ULNA_RECURRENCE_PROJECTION_BIAS] = {"the projection's bias", ULNA_INT32},
};

static ulna_status check_input(const ulna_tensor *tensor, const input_rule *rule, size_t gates,
                               ulna_error *error) {
    const bool is_byte = rule->type == ULNA_INT8;
    const size_t count = tensor->quantization.count;
    ULNA_TRY(ulna_check_type(tensor,
                             is_byte && tensor->type == ULNA_UINT8 ? ULNA_UINT8 : rule->type,
                             rule->what, error));
    bool fits = count == 1 ||
                (count > 1 && tensor->quantization.axis == rule->gate_axis && count % gates == 0);
    for (size_t slice = 0; fits && slice < count; slice++) {
        const size_t first = slice - slice % ulna_max_size(count / gates, 1);
        fits = ulna_scale(tensor, slice) == ulna_scale(tensor, first) &&
               (is_byte || ulna_zero_point(tensor, slice) == 0);
    }
    if (rule->is_scaled && !fits) {
        return ulna_fail(error, ULNA_UNSUPPORTED, "%s must have one scale%s%s", rule->what,
                         rule->gate_axis == ULNA_UNKNOWN ? "" : " for each gate",
                         is_byte ? "" : ", and the zero point 0");
    }
    return ULNA_OK;
}

static ulna_status check_ranges(const ulna_node *node, ulna_error *error) {
    const ulna_shape *weights = &ulna_input(node, ULNA_RECURRENCE_WEIGHTS)->shape;
    const ulna_type_traits *hidden = ulna_traits(ulna_input(node, ULNA_RECURRENCE_HIDDEN)->type);
    const int32_t zero_point = node->attributes.recurrence.scales.hidden_zero_point;
    const double scale = sole_scale(node, ULNA_RECURRENCE_CELL);
    const double tolerance = 1e-3;
    if (fabs(scale / cell_scale(node) - 1) > tolerance) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "the cell state's scale must be a power of two from 2^-15 to 2^-9, not %g",
                         scale);
    }
    if (ulna_max(weights->dims[1], ulna_output(node, ULNA_LAST_CELL)->shape.dims[1]) > MOST_UNITS) {
        return ulna_fail(error, ULNA_UNSUPPORTED, "an integer LSTM has at most %d units",
                         MOST_UNITS);
    }
    if (zero_point < hidden->lowest || zero_point > hidden->highest) {
        return ulna_refuse(error, "zero point %" PRId32 " does not fit %s", zero_point,
                           hidden->name);
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_node *node, ulna_error *error) {
    const ulna_recurrence_attributes *recurrence = &node->attributes.recurrence;
    ULNA_TRY(ulna_infer_recurrence(node, error));
    if (recurrence->cell < ULNA_CELL_LSTM || recurrence->gate_clip != 0) {
        return ulna_refuse(error, "only an LSTM whose gates are not clipped can run in integers");
    }
    const size_t gates = ULNA_GATE_COUNT - (recurrence->cell == ULNA_CELL_COUPLED_LSTM);
    for (size_t input = 0; input < node->input_count; input++) {
        if (RULES[input].what != nullptr && ulna_input(node, input) != nullptr) {
            ULNA_TRY(check_input(ulna_input(node, input), &RULES[input], gates, error));
        }
    }
    for (size_t gate = ULNA_GATE_COUNT - gates; gate < ULNA_GATE_COUNT; gate++) {
        if (ulna_input(node, ULNA_RECURRENCE_NORM_SCALE) && !(recurrence->scales.gates[gate] > 0)) {
            return ulna_refuse(error, "layer normalisation needs the scale of each gate");
        }
    }
    return check_ranges(node, error);
}

/* ---- The reference kernels, whose `user` is the inputs ---- */

static void multiply_plainly(const void *user, const ulna_recurrent_product *product,
                             const int16_t *x, int32_t *y) {
    const ulna_tensor *weights = (const ulna_tensor *)user + product->weights;
    for (size_t index = 0; index < product->batch * product->rows; index++) {
        const int16_t *vector = x + index / product->rows * product->depth;
        const size_t row = index % product->rows;
        const int32_t zero_point = ulna_zero_point(weights, row);
        int64_t sum = 0;
        for (size_t place = 0; place < product->depth; place++) {
            sum += vector[place] *
                   (ulna_get_integer(weights, row * product->depth + place) - zero_point);
        }
        y[index] = (int32_t)sum;
    }
}

static void activate_plainly(const void *user, ulna_fixed_function function, int16_t *values,
                             size_t count) {
    (void)user;
    for (size_t index = 0; index < count; index++) {
        values[index] = ulna_fixed_activation(function, values[index]);
    }
}

static ulna_status evaluate(const ulna_evaluation *evaluation) {
    const ulna_integer_lstm_kernels kernels = {multiply_plainly, activate_plainly,
                                               ulna_accumulate_rescaled, evaluation->inputs};
    return ulna_run_integer_lstm(evaluation, &kernels);
}

const ulna_primitive ulna_integer_lstm_primitive = {
    .name = "INTEGER_LSTM",
    .required_inputs = ULNA_RECURRENCE_LENGTHS,
    .most_inputs = ULNA_RECURRENCE_INPUT_COUNT,
    .count_outputs = ulna_count_recurrence_outputs,
    .default_encodings = ulna_default_recurrence_encodings,
    .infer = infer,
    .evaluate = evaluate,
    .scratch_size = ulna_integer_lstm_scratch_size,
    .multiply_adds = ulna_recurrence_multiply_adds,
};
