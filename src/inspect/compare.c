/* Comparing two plans through their layer callbacks.
 *
 * Names cannot pair the two runs' tensors: many have none, and back ends fuse differently. But both
 * plans have the same graph, so each value is given a slot, and the address of that slot's tag as
 * its name. A callback then finds the slot from the tensor that it is shown.
 */
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "inspect/deviation.h"
#include "ops/primitive.h"
#include "runtime/plan.h"

static const double LAYER_BOUND = 1e-5;
static const double MODEL_BOUND = 1e-4;
static const double HALF_BOUND = 1e-2;
static const double DYNAMIC_RANGE_BOUND = 3e-2;
static const double BFLOAT16_BOUND = 5e-2;

/* What the baseline made of a value, on one turn of any loop around it. */
typedef struct recording {
    ulna_tensor tensor;
    ulna_deviation end_to_end;
    struct recording *next;
} recording;

typedef struct slot {
    char tag; /* an empty string */
    const char *name;
    recording *first;
    recording *last;
    recording *awaited; /* by the candidate's current run */
} slot;

typedef enum phase { RECORDING, END_TO_END, ISOLATED } phase;

typedef struct side {
    ulna_plan *plan;
    ulna_session *session;
} side;

typedef struct comparison {
    ulna_compare_options options;
    ulna_region region;
    side baseline;
    side candidate;
    size_t slot_count;
    slot *slots;
    phase phase;
    bool is_out_of_memory;
    bool has_dynamic_range;
    /* An integer tensor has differed. Steps compound without any bound, so from there on only the
     * isolated figures can be judged. */
    bool has_stepped;
} comparison;

/* ---- Slots ---- */

static size_t count_values(const ulna_graph *graph) {
    size_t count = 0;
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        count += node->output_count;
        for (size_t index = 0; index < ULNA_MAX_BODIES && node->bodies[index] != nullptr; index++) {
            count += count_values(node->bodies[index]);
        }
    }
    return count;
}

static slot *slot_of(const comparison *self, const ulna_tensor *tensor) {
    const uintptr_t offset = (uintptr_t)tensor->name - (uintptr_t)self->slots;
    return offset < self->slot_count * sizeof(slot) ? &self->slots[offset / sizeof(slot)] : nullptr;
}

static bool is_dynamic_range(const ulna_node *node) {
    return ulna_primitive_of(node->op)->multiply_adds != nullptr &&
           ulna_input(node, 1) != nullptr && ulna_is_float(ulna_input(node, 0)) &&
           ulna_is_quantized(ulna_input(node, 1));
}

static void tag_outputs(comparison *self, const ulna_node *node, const ulna_node *twin) {
    for (size_t index = 0; index < node->output_count; index++) {
        ulna_tensor *output = ulna_output(node, index);
        /* A view takes no step of its own, but may be the end of a fused one. */
        const bool is_same = ulna_is_alias(node) && ulna_same_encoding(output, ulna_input(node, 0));
        slot *chosen = is_same ? slot_of(self, ulna_input(node, 0)) : nullptr;
        if (chosen == nullptr) {
            chosen = &self->slots[self->slot_count++];
            chosen->name = output->name;
        }
        output->name = ulna_output(twin, index)->name = &chosen->tag;
    }
}

/* False if the two graphs are not alike. */
static bool tag_values(comparison *self, const ulna_graph *graph, const ulna_graph *other) {
    const ulna_node *twin = other->first;
    for (const ulna_node *node = graph->first; node != nullptr;
         node = node->next, twin = twin->next) {
        if (twin == nullptr || twin->op != node->op || twin->output_count != node->output_count) {
            return false;
        }
        self->has_dynamic_range |= is_dynamic_range(node);
        tag_outputs(self, node, twin);
        for (size_t index = 0; index < ULNA_MAX_BODIES && node->bodies[index] != nullptr; index++) {
            if (!tag_values(self, node->bodies[index], twin->bodies[index])) {
                return false;
            }
        }
    }
    return twin == nullptr;
}

/* ---- Judging ---- */

static double bound_of_precision(ulna_precision precision) {
    if (precision == ULNA_PRECISION_FP32) {
        return 0;
    }
    return precision == ULNA_PRECISION_BF16 ? BFLOAT16_BOUND : HALF_BOUND;
}

static ulna_bound bound_for(const comparison *self, const ulna_tensor *tensor) {
    const bool is_isolated = self->phase == ISOLATED;
    if (!is_isolated && self->has_stepped) {
        return (ulna_bound){INFINITY, INFINITY};
    }
    double relative = is_isolated ? LAYER_BOUND : MODEL_BOUND;
    relative = fmax(relative, bound_of_precision(self->baseline.plan->precision));
    relative = fmax(relative, bound_of_precision(self->candidate.plan->precision));
    relative = fmax(relative, tensor->type == ULNA_FLOAT16 ? HALF_BOUND : 0);
    relative = fmax(relative, tensor->type == ULNA_BFLOAT16 ? BFLOAT16_BOUND : 0);
    relative = fmax(relative, self->has_dynamic_range && !is_isolated ? DYNAMIC_RANGE_BOUND : 0);
    const double steps = ulna_is_quantized(tensor) ? 1 : 0;
    return (ulna_bound){self->options.tolerance > 0 ? self->options.tolerance : relative,
                        is_isolated ? steps : INFINITY};
}

static bool is_comparable(const ulna_tensor *tensor, const ulna_tensor *baseline) {
    return tensor->data != nullptr && baseline->data != nullptr && tensor->type == baseline->type &&
           ulna_tensor_size(tensor) == ulna_tensor_size(baseline);
}

static ulna_deviation measure(comparison *self, const ulna_tensor *tensor,
                              const ulna_tensor *baseline) {
    if (!is_comparable(tensor, baseline)) {
        return (ulna_deviation){};
    }
    const ulna_deviation deviation =
        ulna_measure_deviation(tensor, baseline->data, bound_for(self, tensor));
    self->has_stepped |= deviation.steps > 0;
    return deviation;
}

/* ---- The three runs ---- */

static bool record(comparison *self, slot *place, const ulna_tensor *tensor) {
    recording *made = ulna_region_array(&self->region, 1, sizeof *made);
    void *data = ulna_region_copy(&self->region, tensor->data, ulna_tensor_size(tensor));
    self->is_out_of_memory = made == nullptr || data == nullptr;
    if (self->is_out_of_memory) {
        return false;
    }
    made->tensor = *tensor;
    made->tensor.data = data;
    *(place->last == nullptr ? &place->first : &place->last->next) = made;
    place->last = made;
    return true;
}

/* Reports the step's own error, and then mends it for the steps that follow. */
static bool isolate(comparison *self, const ulna_layer *layer, const ulna_tensor *output,
                    const recording *expected) {
    ulna_difference difference = {layer->name, layer->operator_name, layer->backend, layer->kernel,
                                  *output};
    difference.tensor.name = slot_of(self, output)->name;
    difference.tensor.data = nullptr;
    if (expected != nullptr) {
        difference.baseline_nan_count = ulna_count_nans(&expected->tensor);
        difference.end_to_end = expected->end_to_end;
        difference.isolated = measure(self, output, &expected->tensor);
        if (difference.isolated.is_measured) {
            memcpy(output->data, expected->tensor.data, ulna_tensor_size(output));
        }
    }
    return self->options.on_difference(self->options.user, &difference);
}

static bool watch_output(comparison *self, const ulna_layer *layer, const ulna_tensor *output) {
    slot *place = slot_of(self, output);
    if (place == nullptr || output->data == nullptr) {
        return true;
    }
    if (self->phase == RECORDING) {
        return record(self, place, output);
    }
    recording *expected = place->awaited;
    place->awaited = expected == nullptr ? nullptr : expected->next;
    if (self->phase == ISOLATED) {
        return isolate(self, layer, output, expected);
    }
    if (expected != nullptr) {
        expected->end_to_end = measure(self, output, &expected->tensor);
    }
    return true;
}

static bool watch(void *user, const ulna_layer *layer) {
    for (size_t index = 0; index < layer->output_count; index++) {
        if (!watch_output(user, layer, &layer->outputs[index])) {
            return false;
        }
    }
    return true;
}

static bool should_stop(void *user) {
    const ulna_compare_options *options = &((const comparison *)user)->options;
    return options->should_stop != nullptr && options->should_stop(options->user);
}

static ulna_status run(comparison *self, phase next, const ulna_tensor *inputs, size_t count,
                       ulna_error *error) {
    ulna_session *session = next == RECORDING ? self->baseline.session : self->candidate.session;
    self->phase = next;
    for (size_t index = 0; index < self->slot_count; index++) {
        self->slots[index].awaited = self->slots[index].first;
    }
    ulna_session_reset(session);
    const ulna_run_options options = {.size = sizeof options,
                                      .signature = self->options.signature,
                                      .on_layer = watch,
                                      .should_stop = should_stop,
                                      .user = self};
    const ulna_status status = ulna_session_run(session, inputs, count, &options, error);
    if (self->is_out_of_memory) {
        return ulna_fail_memory(error);
    }
    return status;
}

static ulna_difference compare_output(comparison *self, size_t index) {
    const ulna_tensor *output = ulna_session_output(self->candidate.session, index);
    const ulna_tensor *expected = ulna_session_output(self->baseline.session, index);
    ulna_difference difference = {
        .name = output->name, .tensor = *output, .baseline_nan_count = ulna_count_nans(expected)};
    difference.tensor.data = nullptr;
    if (ulna_same_shape(&output->shape, &expected->shape)) {
        difference.end_to_end = measure(self, output, expected);
    } else {
        difference.end_to_end.diverges = !self->has_stepped;
    }
    return difference;
}

static ulna_status run_all(comparison *self, const ulna_tensor *inputs, size_t count,
                           ulna_error *error) {
    ULNA_TRY(run(self, RECORDING, inputs, count, error));
    ULNA_TRY(run(self, END_TO_END, inputs, count, error));
    const size_t output_count =
        ulna_plan_signature(self->candidate.plan, self->options.signature)->output_count;
    ulna_difference *outputs = ulna_region_array(&self->region, output_count, sizeof *outputs);
    if (outputs == nullptr) {
        return ulna_fail_memory(error);
    }
    for (size_t index = 0; index < output_count; index++) {
        outputs[index] = compare_output(self, index);
    }
    ULNA_TRY(run(self, ISOLATED, inputs, count, error));
    for (size_t index = 0; index < output_count; index++) {
        if (!self->options.on_difference(self->options.user, &outputs[index])) {
            return ulna_fail(error, ULNA_CANCELLED, "the callback cancelled the comparison");
        }
    }
    return ULNA_OK;
}

static ulna_status prepare(comparison *self, const ulna_model *model, ulna_error *error) {
    const ulna_compare_options *options = &self->options;
    if (options->on_difference == nullptr || options->signature >= model->entry_count) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a comparison needs a callback, and one of the model's signatures");
    }
    ulna_plan_options plan;
    ulna_read_options(&plan, sizeof plan, options->candidate);
    plan.size = sizeof plan;
    ULNA_TRY(ulna_plan_create(model, &plan, &self->candidate.plan, error));
    plan.backends =
        options->baseline_backends == nullptr ? "reference" : options->baseline_backends;
    plan.precision = options->baseline_precision;
    ULNA_TRY(ulna_plan_create(model, &plan, &self->baseline.plan, error));
    self->baseline.plan->rewrites &= ~((ulna_rewrite_set)1 << ULNA_FUSE_LAYERS);

    const ulna_graph *graph = self->candidate.plan->entries[options->signature].graph;
    self->slots = ulna_region_array(&self->region, count_values(graph), sizeof(slot));
    if (self->slots == nullptr) {
        return ulna_fail_memory(error);
    }
    if (!tag_values(self, graph, self->baseline.plan->entries[options->signature].graph)) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "the two plans rewrite the model differently; disable all rewrites");
    }
    ULNA_TRY(ulna_session_create(self->baseline.plan, &self->baseline.session, error));
    return ulna_session_create(self->candidate.plan, &self->candidate.session, error);
}

ulna_status ulna_compare(const ulna_model *model, const ulna_tensor *inputs, size_t input_count,
                         const ulna_compare_options *options, ulna_error *error) {
    comparison self = {.region.allocator = &model->context->allocator};
    ulna_read_options(&self.options, sizeof self.options, options);
    ulna_status status = prepare(&self, model, error);
    if (status == ULNA_OK) {
        status = run_all(&self, inputs, input_count, error);
    }
    ulna_session_free(self.candidate.session);
    ulna_session_free(self.baseline.session);
    ulna_plan_free(self.candidate.plan);
    ulna_plan_free(self.baseline.plan);
    ulna_region_clear(&self.region);
    return status;
}
