/* Reporting on a model's graph or a plan's: each node, where it runs and why, and the totals. */
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/names.h"
#include "inspect/dot.h"
#include "ops/attributes.h"
#include "ops/primitive.h"
#include "runtime/roster.h"
#include "runtime/schedule.h"

/* It lives in its own region. */
typedef struct reporter {
    ulna_report report;
    ulna_region region;
    const ulna_plan *plan; /* null in a model's report */
    ulna_byte_stream dot;
    ulna_byte_stream phrase;
    ulna_names met; /* the numbers of the bodies and constants met so far, by address */
    ulna_error *error;
} reporter;

/* Numbers what lies at an address, from 1, and says whether it is new. */
static ulna_status meet(reporter *self, const void *address, size_t *number, bool *is_new) {
    char key[sizeof "0xffffffffffffffff"];
    (void)snprintf(key, sizeof key, "%p", address);
    const size_t *known = ulna_names_find(&self->met, key);
    *is_new = known == nullptr;
    *number = known == nullptr ? self->met.count + 1 : *known;
    if (known != nullptr) {
        return ULNA_OK;
    }
    const char *kept_key = ulna_region_copy(&self->region, key, sizeof key);
    size_t *kept = ulna_region_copy(&self->region, number, sizeof *number);
    return kept_key != nullptr && kept != nullptr &&
                   ulna_names_put(&self->met, &self->region, kept_key, kept)
               ? ULNA_OK
               : ulna_fail_memory(self->error);
}

static ulna_status count_constants(reporter *self, const ulna_node *node) {
    for (size_t index = 0; index < node->input_count; index++) {
        size_t number = 0;
        bool is_new = false;
        const size_t size =
            ulna_is_constant(node->inputs[index]) ? ulna_tensor_size(ulna_input(node, index)) : 0;
        if (size > 0) {
            ULNA_TRY(meet(self, ulna_input(node, index)->data, &number, &is_new));
        }
        self->report.constant_bytes += is_new ? size : 0;
    }
    return ULNA_OK;
}

static bool is_fully_known(const ulna_node *node) {
    bool is_known = true;
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        is_known &= input == nullptr ||
                    (ulna_shape_is_known(&input->shape) && !ulna_waits_on_input(node, index));
    }
    for (size_t index = 0; index < node->output_count; index++) {
        is_known &= ulna_shape_is_known(&ulna_output(node, index)->shape);
    }
    return is_known;
}

static const char *explain_choice(reporter *self, const ulna_node *node, size_t chosen) {
    if (chosen == ulna_hinted_backend(self->plan, node)) {
        return "as hinted";
    }
    if (chosen == 0) {
        return "the first choice";
    }
    for (size_t index = 0; index < chosen; index++) {
        const ulna_backend *backend = self->plan->backends[index];
        ulna_stream_print(&self->phrase, "%s%s refuses: %s", index == 0 ? "" : "; ", backend->name,
                          backend->refuses(node));
    }
    return ulna_stream_take_text(&self->phrase, &self->region);
}

static void place(reporter *self, const ulna_node *node, ulna_node_report *report) {
    report->backend = ULNA_RUNTIME_NAME;
    if (node->bodies[0] != nullptr) {
        report->reason = "control flow";
    } else if (ulna_primitive_of(node->op)->is_view) {
        report->reason = "a view, which computes nothing";
    } else if (!is_fully_known(node)) {
        report->backend = nullptr;
        report->reason = "chosen once a run settles its shapes";
    } else {
        const char *last_refusal = nullptr;
        const size_t chosen = ulna_choose_backend(self->plan, node, &last_refusal);
        report->backend = self->plan->backends[chosen]->name;
        report->reason = explain_choice(self, node, chosen);
    }
}

static ulna_status add_node(reporter *self, const ulna_drawing *drawing, const ulna_node *node,
                            size_t depth) {
    ulna_report *whole = &self->report;
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    ulna_node_report *nodes =
        ulna_region_grow(&self->region, (void *)whole->nodes, whole->node_count, sizeof *nodes);
    ulna_tensor *outputs = ulna_region_array(&self->region, node->output_count, sizeof *outputs);
    ulna_attributes_print(&self->phrase, node->op, &node->attributes);
    ulna_node_report report = {.name = node->name,
                               .operator_name = node->operator_name,
                               .primitive = primitive->name,
                               .attributes = ulna_stream_take_text(&self->phrase, &self->region),
                               .depth = depth,
                               .reason = "",
                               .output_count = node->output_count,
                               .outputs = outputs};
    if (self->plan != nullptr) {
        place(self, node, &report);
    }
    if (nodes == nullptr || outputs == nullptr || report.attributes == nullptr ||
        report.reason == nullptr) {
        return ulna_fail_memory(self->error);
    }
    for (size_t index = 0; index < node->output_count; index++) {
        outputs[index] = *ulna_output(node, index);
    }
    if (!is_fully_known(node)) {
        whole->open_node_count++;
    } else if (primitive->multiply_adds != nullptr) {
        report.multiply_adds = primitive->multiply_adds(node);
    }
    whole->multiply_adds += report.multiply_adds;
    whole->nodes = nodes;
    nodes[whole->node_count++] = report;
    ulna_dot_node(drawing, node, &report);
    return count_constants(self, node);
}

static ulna_status add_graph(reporter *self, const ulna_drawing *drawing, size_t depth) {
    ulna_dot_begin(drawing);
    for (const ulna_node *node = drawing->graph->first; node != nullptr; node = node->next) {
        ULNA_TRY(add_node(self, drawing, node, depth));
        for (size_t index = 0; index < ULNA_MAX_BODIES && node->bodies[index] != nullptr; index++) {
            ulna_drawing body = {drawing->text, node->bodies[index]};
            bool is_new = false;
            ULNA_TRY(meet(self, body.graph, &body.number, &is_new));
            ULNA_TRY(is_new ? add_graph(self, &body, depth + 1) : ULNA_OK);
            ulna_dot_call(drawing, node, index, body.number);
        }
    }
    ulna_dot_end(drawing);
    return count_constants(self, &drawing->graph->results);
}

static ulna_status fill(reporter *self, const ulna_entry *entry) {
    ULNA_TRY(add_graph(self, &(ulna_drawing){&self->dot, entry->graph, 0, &entry->signature}, 0));
    self->report.dot = ulna_stream_take_text(&self->dot, &self->region);
    return self->report.dot == nullptr ? ulna_fail_memory(self->error) : ULNA_OK;
}

static ulna_status make_report(const ulna_model *model, const ulna_plan *plan, size_t signature,
                               ulna_report **report, ulna_error *error) {
    *report = nullptr;
    if (signature >= model->entry_count) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "there is no signature %zu", signature);
    }
    const ulna_allocator *allocator = &model->context->allocator;
    ulna_region region = {.allocator = allocator};
    reporter *self = ulna_region_array(&region, 1, sizeof *self);
    if (self == nullptr) {
        return ulna_fail_memory(error);
    }
    *self = (reporter){{}, region, plan, {allocator}, {allocator}, .error = error};
    const ulna_status status =
        fill(self, &(plan != nullptr ? plan->entries : model->entries)[signature]);
    ulna_stream_clear(&self->dot);
    ulna_stream_clear(&self->phrase);
    if (status != ULNA_OK) {
        ulna_report_free(&self->report);
        return status;
    }
    *report = &self->report;
    return ULNA_OK;
}

ulna_status ulna_model_report(const ulna_model *model, size_t signature, ulna_report **report,
                              ulna_error *error) {
    return make_report(model, nullptr, signature, report, error);
}

ulna_status ulna_plan_report(const ulna_plan *plan, size_t signature, ulna_report **report,
                             ulna_error *error) {
    return make_report(plan->model, plan, signature, report, error);
}

void ulna_report_free(ulna_report *report) {
    if (report != nullptr) {
        ulna_region_clear(&((reporter *)report)->region);
    }
}

bool ulna_model_is_stateful(const ulna_model *model) {
    return model->state_count > 0;
}

uint64_t ulna_layer_bytes(const ulna_layer *layer) {
    uint64_t bytes = 0;
    for (size_t index = 0; index < layer->input_count; index++) {
        /* An absent input is described as a nameless scalar with no data. */
        const ulna_tensor *input = &layer->inputs[index];
        bytes += input->data == nullptr && input->shape.rank == 0 ? 0 : ulna_tensor_size(input);
    }
    for (size_t index = 0; index < layer->output_count; index++) {
        bytes += ulna_tensor_size(&layer->outputs[index]);
    }
    return bytes;
}
