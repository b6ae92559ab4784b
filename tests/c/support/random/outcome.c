/* Running a random graph one way, and judging what it gave against what the reference gives.
 *
 * Floats must agree within the bound for a model, and integers exactly. But a random graph may
 * magnify a rounding without limit, as when it quantises or ranks floats. So a result that is past
 * those bounds gets a second hearing: the reference is run again with each layer's output disturbed
 * by the error that docs/numerics.md allows that layer, and the result may lie twice as far off as
 * that moves it. Layers that must be exact are not disturbed, so what only they feed gets no slack.
 */
#include "support/random/outcome.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/elements.h"
#include "support/trial.h"

enum { POISON = 0xFF, DISTURBED_RUNS = 16 };

static const double LAYER_BOUND = 1e-5;
static const double MODEL_BOUND = 1e-4;
static const double HALF_STEP = 0x1p-10;
static const double ABSOLUTE_BOUND = 1e-6;
static const double LARGEST_FLOAT = 1e15; /* whose square, in a sum, still fits float32 */
static const double LARGEST_SCALE = 1e12;

static const ulna_plan_options PLAIN = {.backends = "reference", .disabled_rewrites = "all"};

/* ---- Running ---- */

static void require(const judge *self, ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK) {
        fail_msg("seed %" PRIu64 ": %s", self->graph->seed, error->message);
    }
}

static void run_once(const judge *self, const way *chosen, ulna_session *session, size_t run,
                     outcome *result) {
    const random_graph *graph = self->graph;
    ulna_buffer buffers[MOST_GRAPH_OUTPUTS] = {};
    for (size_t index = 0; index < result->output_count; index++) {
        void *data = self->buffers[run][index].data;
        if (data != nullptr) {
            const size_t size = ulna_tensor_size(&self->expected.outputs[run][index]);
            buffers[index] = (ulna_buffer){memset(data, POISON, size), size};
        }
    }
    ulna_run_options options = {
        .output_buffers = buffers, .on_layer = chosen->on_layer, .user = chosen->user};
    guarded arena = {};
    size_t size = 0;
    if (chosen->lends_arena &&
        ulna_session_measure(session, 0, graph->inputs[run], graph->input_count, &size, nullptr) ==
            ULNA_OK) {
        arena = guard(ulna_round_up(size, ULNA_ALIGNMENT), graph->seed % 3 != 0);
        options.arena = (ulna_buffer){memset(arena.data, POISON, size), size};
    }
    const ulna_status status = ulna_session_run(session, graph->inputs[run], graph->input_count,
                                                &options, &result->errors[run]);
    result->errors[run].status = status;
    for (size_t index = 0; status == ULNA_OK && index < result->output_count; index++) {
        ulna_tensor *kept = &result->outputs[run][index];
        *kept = *ulna_session_output(session, index);
        const ulna_tensor *declared = &ulna_model_signature(graph->model, 0)->outputs[index];
        kept->name = declared->name;
        kept->quantization = declared->quantization;
        void *copy = malloc(ulna_tensor_size(kept) + 1);
        assert_non_null(copy);
        kept->data = memcpy(copy, kept->data, ulna_tensor_size(kept));
    }
    unguard(&arena);
}

void run_one_way(const judge *self, const way *chosen, outcome *result) {
    const ulna_model *model = chosen->model != nullptr ? chosen->model : self->graph->model;
    *result = (outcome){ulna_model_signature(model, 0)->output_count};
    ulna_plan *plan = nullptr;
    ulna_session *session = nullptr;
    ulna_error error;
    const ulna_status status = chosen->plan != nullptr
                                   ? ULNA_OK
                                   : ulna_plan_create(model, &chosen->options, &plan, &error);
    /* Its rewrites have found that every run would fail. */
    if (status == ULNA_INVALID_MODEL) {
        error.status = ULNA_INVALID_ARGUMENT;
        for (size_t run = 0; run < MOST_GRAPH_RUNS; run++) {
            result->errors[run] = error;
        }
        return;
    }
    require(self, status, &error);
    require(self, ulna_session_create(plan != nullptr ? plan : chosen->plan, &session, &error),
            &error);
    for (size_t run = 0; run < self->graph->run_count; run++) {
        run_once(self, chosen, session, run, result);
    }
    ulna_session_free(session);
    ulna_plan_free(plan);
}

void free_outcome(outcome *result) {
    for (size_t run = 0; run < MOST_GRAPH_RUNS; run++) {
        for (size_t index = 0; index < result->output_count; index++) {
            free(result->outputs[run][index].data);
        }
    }
}

/* ---- The reference ---- */

static double element(const ulna_tensor *tensor, size_t index) {
    return ulna_is_float(tensor) ? ulna_tensor_get(tensor, index)
                                 : (double)ulna_get_integer(tensor, index);
}

static double norm(const ulna_tensor *tensor) {
    double squares = 0;
    for (size_t index = 0, count = ulna_shape_count(&tensor->shape); index < count; index++) {
        squares += element(tensor, index) * element(tensor, index);
    }
    return sqrt(squares);
}

/* Normalisations and L2 pools square in float32, as docs/kernels.md says. */
static bool squares_out_of_range(const ulna_layer *layer) {
    const ulna_tensor *input = &layer->inputs[0];
    const bool squares =
        strstr(layer->operator_name, "NORMALIZE") != nullptr ||
        (strcmp(layer->operator_name, "POOL") == 0 && strcmp(layer->name, INEXACT_LABEL) == 0);
    return squares && ulna_is_quantized(input) &&
           fabs(log((double)ulna_scale(input, 0))) > log(LARGEST_SCALE);
}

/* The first run that has given nothing is the one in progress. */
static bool note_overflow(void *user, const ulna_layer *layer) {
    judge *self = user;
    size_t run = 0;
    while (self->expected.outputs[run][0].data != nullptr ||
           self->expected.errors[run].status != ULNA_OK) {
        run++;
    }
    const ulna_tensor *output = &layer->outputs[0];
    if ((ulna_is_float(output) && !(norm(output) < LARGEST_FLOAT)) || squares_out_of_range(layer)) {
        for (; run < MOST_GRAPH_RUNS; run++) {
            self->is_unbounded[run] = true;
        }
    }
    return true;
}

void start_judging(const random_graph *graph, judge *self) {
    *self = (judge){graph};
    run_one_way(self, &(way){nullptr, PLAIN, note_overflow, self}, &self->expected);
    for (size_t run = 0; run < graph->run_count; run++) {
        const ulna_error *error = &self->expected.errors[run];
        /* Not every layer suits a size that only the run knows. */
        if (error->status != ULNA_INVALID_ARGUMENT) {
            require(self, error->status, error);
        }
        for (size_t index = 0; error->status == ULNA_OK && index < self->expected.output_count;
             index++) {
            if ((graph->seed + run + index) % 4 != 0) {
                self->buffers[run][index] = guard(
                    ulna_tensor_size(&self->expected.outputs[run][index]), graph->seed % 3 != 0);
            }
        }
    }
}

void end_judging(judge *self) {
    for (size_t run = 0; run < MOST_GRAPH_RUNS; run++) {
        for (size_t index = 0; index < MOST_GRAPH_OUTPUTS; index++) {
            unguard(&self->buffers[run][index]);
        }
    }
    free_outcome(&self->expected);
}

/* ---- Disturbing it ---- */

typedef struct disturbance {
    uint64_t random;
    double sign;   /* Runs come in opposite pairs, so that one crosses any edge that is near. */
    uint32_t odds; /* against a quantised element's moving */
} disturbance;

static bool is_among(const char *name, const char *const *names, size_t count) {
    while (count > 0 && strcmp(name, names[count - 1]) != 0) {
        count--;
    }
    return count > 0;
}

/* The callback is not told a layer's function, so the generator labels those that may step. */
static bool may_step(const ulna_layer *layer) {
    return ulna_is_quantized(&layer->outputs[0]) &&
           (layer->outputs[0].type == ULNA_INT16 || strcmp(layer->name, INEXACT_LABEL) == 0);
}

static bool only_moves(const ulna_layer *layer) {
    static const char *const MOVES[] = {"TRANSPOSE",
                                        "SLICE",
                                        "CONCAT",
                                        "PAD",
                                        "BROADCAST",
                                        "TILE",
                                        "DEPTH_SHUFFLE",
                                        "BATCH_SHUFFLE",
                                        "GATHER",
                                        "GATHER_ELEMENTS",
                                        "SELECT",
                                        "TOP_K",
                                        "IF",
                                        "LOOP",
                                        "RESHAPE",
                                        "UNSQUEEZE",
                                        "REINTERPRET"};
    return is_among(layer->operator_name, MOVES, ULNA_COUNT(MOVES));
}

static bool disturb(void *user, const ulna_layer *layer) {
    disturbance *noise = user;
    const ulna_tensor *output = &layer->outputs[0];
    const size_t count = ulna_shape_count(&output->shape);
    const bool is_float = ulna_is_float(output);
    if (count == 0 || only_moves(layer) || !(is_float || may_step(layer))) {
        return true;
    }
    const ulna_type_traits *traits = ulna_traits(output->type);
    const double typical = norm(output) / sqrt((double)count);
    const double relative = output->type == ULNA_FLOAT16 ? HALF_STEP : LAYER_BOUND;
    for (size_t index = 0; index < count; index++) {
        const double direction = next_random(&noise->random) % 2 == 0 ? noise->sign : -noise->sign;
        const double value = element(output, index);
        if (is_float) {
            ulna_tensor_set(output, index,
                            value + direction *
                                        (relative * fmax(typical, fabs(value)) + ABSOLUTE_BOUND));
        } else if (next_random(&noise->random) % noise->odds == 0) {
            ulna_set_integer(
                output, index,
                ulna_clamp((int64_t)(value + direction), traits->lowest, traits->highest));
        }
    }
    return true;
}

static double distance(const ulna_tensor *a, const ulna_tensor *b) {
    const size_t count = ulna_shape_count(&a->shape);
    double squares = 0;
    if (memcmp(a->data, b->data, ulna_tensor_size(a)) == 0) {
        return 0;
    }
    for (size_t index = 0; index < count; index++) {
        const double difference = element(a, index) - element(b, index);
        squares += difference * difference;
    }
    return isnan(squares) ? INFINITY : sqrt(squares);
}

static void measure_spreads(judge *self) {
    for (uint32_t turn = 0; turn < DISTURBED_RUNS; turn++) {
        disturbance noise = {turn / 2, turn % 2 == 0 ? 1 : -1, 1 + turn / 2 % 2};
        outcome moved;
        run_one_way(self, &(way){nullptr, PLAIN, disturb, &noise}, &moved);
        for (size_t run = 0; run < self->graph->run_count; run++) {
            for (size_t index = 0;
                 moved.errors[run].status == ULNA_OK && index < moved.output_count; index++) {
                double *spread = &self->spreads[run][index];
                *spread = fmax(*spread, distance(&moved.outputs[run][index],
                                                 &self->expected.outputs[run][index]));
            }
        }
        free_outcome(&moved);
    }
    self->has_measured_spreads = true;
}

/* ---- Judging ---- */

static void report(const judge *self, const char *what, size_t run, size_t output,
                   const ulna_tensor *found, const ulna_tensor *wanted) {
    size_t worst = 0;
    size_t differing = 0;
    for (size_t index = 0; index < ulna_shape_count(&found->shape); index++) {
        const double error = fabs(element(found, index) - element(wanted, index));
        differing += error != 0;
        worst = error <= fabs(element(found, worst) - element(wanted, worst)) ? worst : index;
    }
    fail_msg(
        "seed %" PRIu64
        ", %s: in run %zu, %zu elements of output %zu, %s%s, differ; element %zu is %.9g, not %.9g",
        self->graph->seed, what, run, differing, output, ulna_type_name(found->type),
        ulna_shape_format(&found->shape).text, worst, element(found, worst),
        element(wanted, worst));
}

/* Its other dimensions are whatever the plan could tell of the body without running it. */
static bool is_empty_stack(const ulna_tensor *tensor) {
    return strncmp(tensor->name, STACK_LABEL, strlen(STACK_LABEL)) == 0 &&
           tensor->shape.dims[0] == 0;
}

/* Where the reference fails, a plan that has removed the node at fault need not. */
static bool has_results(const judge *self, const outcome *result, size_t run, const char *what) {
    const uint64_t seed = self->graph->seed;
    const ulna_error *error = &result->errors[run];
    if (self->expected.errors[run].status != ULNA_OK && error->status <= ULNA_INVALID_ARGUMENT) {
        return false;
    }
    if (error->status != ULNA_OK) {
        fail_msg("seed %" PRIu64 ", %s: run %zu failed: %s", seed, what, run, error->message);
    }
    for (size_t index = 0; index < result->output_count; index++) {
        const ulna_tensor *found = &result->outputs[run][index];
        const ulna_tensor *wanted = &self->expected.outputs[run][index];
        if (found->type != wanted->type || !(ulna_same_shape(&found->shape, &wanted->shape) ||
                                             (is_empty_stack(found) && is_empty_stack(wanted)))) {
            fail_msg("seed %" PRIu64 ", %s: in run %zu, output %zu is %s%s, not %s%s", seed, what,
                     run, index, ulna_type_name(found->type), ulna_shape_format(&found->shape).text,
                     ulna_type_name(wanted->type), ulna_shape_format(&wanted->shape).text);
        }
    }
    return true;
}

static bool agrees(judge *self, const outcome *result, size_t run, size_t index) {
    const ulna_tensor *wanted = &self->expected.outputs[run][index];
    const double error = distance(&result->outputs[run][index], wanted);
    if (error == 0) {
        return true;
    }
    const double count = (double)ulna_shape_count(&wanted->shape);
    const double bound =
        ulna_is_float(wanted) ? MODEL_BOUND * norm(wanted) + ABSOLUTE_BOUND * sqrt(count) : 0;
    if (error > bound && !self->has_measured_spreads) {
        measure_spreads(self);
    }
    return error <= bound + 2 * self->spreads[run][index];
}

void require_agreement(judge *self, const outcome *result, const char *what) {
    for (size_t run = 0; run < self->graph->run_count; run++) {
        if (!has_results(self, result, run, what) || self->is_unbounded[run]) {
            continue;
        }
        for (size_t index = 0; index < result->output_count; index++) {
            if (!agrees(self, result, run, index)) {
                report(self, what, run, index, &result->outputs[run][index],
                       &self->expected.outputs[run][index]);
            }
        }
    }
}

void require_same_bits(const judge *self, const outcome *a, const outcome *b, const char *what) {
    for (size_t run = 0; run < self->graph->run_count; run++) {
        if (!has_results(self, a, run, what) || !has_results(self, b, run, what)) {
            continue;
        }
        for (size_t index = 0; index < a->output_count; index++) {
            const ulna_tensor *found = &a->outputs[run][index];
            if (memcmp(found->data, b->outputs[run][index].data, ulna_tensor_size(found)) != 0) {
                report(self, what, run, index, found, &b->outputs[run][index]);
            }
        }
    }
}
