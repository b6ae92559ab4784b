/* Making a plan from a model and the caller's options. */
#include "runtime/plan.h"

#include <string.h>

#include "base/options.h"
#include "runtime/roster.h"
#include "runtime/stages.h"

static ulna_status set_input_shape(ulna_plan *plan, const ulna_tensor *given, ulna_error *error) {
    if (given->name == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "an input shape needs its input's name");
    }
    bool is_found = false;
    for (size_t entry = 0; entry < plan->model->entry_count; entry++) {
        const ulna_signature *signature = &plan->entries[entry].signature;
        for (size_t index = 0; index < signature->input_count; index++) {
            if (strcmp(given->name, signature->inputs[index].name) != 0 &&
                strcmp(given->name, signature->input_keys[index]) != 0) {
                continue;
            }
            ulna_tensor *input = &plan->entries[entry].graph->inputs[index]->tensor;
            input->shape = given->shape;
            is_found = true;
            ulna_error cause;
            if (ulna_tensor_validate(input, &cause) != ULNA_OK) {
                return ulna_fail(error, ULNA_INVALID_ARGUMENT, "input '%.200s': %s", given->name,
                                 cause.message);
            }
        }
    }
    if (!is_found) {
        const ulna_signature *first = &plan->entries[0].signature;
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a shape was given for '%.200s', but the model has no such input; its "
                         "first is '%.200s'",
                         given->name, first->input_count == 0 ? "" : first->inputs[0].name);
    }
    return ULNA_OK;
}

/* The model's descriptions of some tensors, with the shapes that their values now have. */
static const ulna_tensor *reshaped(ulna_plan *plan, const ulna_tensor *descriptions,
                                   ulna_value *const *values, size_t count) {
    ulna_tensor *tensors = ulna_region_copy(&plan->region, descriptions, count * sizeof *tensors);
    for (size_t index = 0; tensors != nullptr && index < count; index++) {
        tensors[index].shape = values[index]->tensor.shape;
    }
    return tensors;
}

/* Whether each session will give cpu this very graph, and so ask for the same packed weights. */
static bool is_final(const ulna_plan *plan, const ulna_graph *graph) {
    for (size_t index = 0; index < graph->input_count; index++) {
        if (!ulna_shape_is_known(&graph->inputs[index]->tensor.shape)) {
            return false;
        }
    }
    return plan->backends[0] == &ulna_cpu_backend && !ulna_needs_stages(graph);
}

static ulna_status rewrite_entry(ulna_plan *plan, ulna_entry *entry, ulna_error *error) {
    ULNA_TRY(ulna_rewrite_for_plan(entry->graph, plan->rewrites, &plan->constants, error));
    if (is_final(plan, entry->graph)) {
        ulna_constant_store_offer(&plan->constants, entry->graph);
    }
    ulna_signature *signature = &entry->signature;
    signature->inputs =
        reshaped(plan, signature->inputs, entry->graph->inputs, signature->input_count);
    signature->outputs =
        reshaped(plan, signature->outputs, entry->graph->results.inputs, signature->output_count);
    return signature->inputs == nullptr || signature->outputs == nullptr ? ulna_fail_memory(error)
                                                                         : ULNA_OK;
}

static ulna_status copy_entries(ulna_plan *plan, ulna_error *error) {
    const ulna_model *model = plan->model;
    plan->entries =
        ulna_region_copy(&plan->region, model->entries, model->entry_count * sizeof(ulna_entry));
    if (plan->entries == nullptr) {
        return ulna_fail_memory(error);
    }
    for (size_t index = 0; index < model->entry_count; index++) {
        plan->entries[index].graph = ulna_graph_clone(model->entries[index].graph, &plan->region);
        if (plan->entries[index].graph == nullptr) {
            return ulna_fail_memory(error);
        }
    }
    return ULNA_OK;
}

const char *ulna_precision_name(ulna_precision precision) {
    static const char *const NAMES[ULNA_PRECISION_COUNT] = {"fp32", "fp16", "bf16", "tf32"};
    return (size_t)precision < ULNA_PRECISION_COUNT ? NAMES[precision] : nullptr;
}

static ulna_status prepare(ulna_plan *plan, const ulna_plan_options *options, ulna_error *error) {
    if (ulna_precision_name(options->precision) == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "there is no precision %d",
                         (int)options->precision);
    }
    plan->precision = options->precision;
    ULNA_TRY(ulna_enlist_backends(plan, options, error));
    ULNA_TRY(ulna_choose_rewrites(options->disabled_rewrites, &plan->rewrites, error));
    ULNA_TRY(copy_entries(plan, error));
    for (size_t index = 0; index < options->input_shape_count; index++) {
        ULNA_TRY(set_input_shape(plan, &options->input_shapes[index], error));
    }
    for (size_t index = 0; index < plan->model->entry_count; index++) {
        const ulna_status status = rewrite_entry(plan, &plan->entries[index], error);
        ULNA_TRY(options->input_shape_count > 0 ? ulna_blame_shapes(status, error) : status);
    }
    plan->weights = ulna_weight_cache_create(&plan->context->allocator);
    if (plan->weights == nullptr) {
        return ulna_fail_memory(error);
    }
    ulna_weight_cache_adopt(plan->weights, &plan->constants);
    return ULNA_OK;
}

ulna_status ulna_plan_create(const ulna_model *model, const ulna_plan_options *options,
                             ulna_plan **plan, ulna_error *error) {
    *plan = nullptr;
    ulna_plan_options chosen;
    ulna_read_options(&chosen, sizeof chosen, options);
    const ulna_allocator *allocator = &model->context->allocator;
    ulna_plan *made = ulna_allocate(allocator, sizeof *made);
    if (made == nullptr) {
        return ulna_explain_memory(model->context, ulna_fail_memory(error), error);
    }
    *made = (ulna_plan){.model = model,
                        .context = model->context,
                        .region.allocator = allocator,
                        .constants = {allocator, model->files, model->file_count}};
    const ulna_status status = prepare(made, &chosen, error);
    if (status != ULNA_OK) {
        ulna_plan_free(made);
        return ulna_explain_memory(model->context, status, error);
    }
    *plan = made;
    return ULNA_OK;
}

void ulna_plan_free(ulna_plan *plan) {
    if (plan != nullptr) {
        ulna_dismiss_backends(plan);
        ulna_weight_cache_free(plan->weights);
        ulna_constant_store_clear(&plan->constants);
        ulna_region_clear(&plan->region);
        ulna_release(&plan->context->allocator, plan);
    }
}

const ulna_signature *ulna_plan_signature(const ulna_plan *plan, size_t index) {
    return index < plan->model->entry_count ? &plan->entries[index].signature : nullptr;
}

ulna_device *ulna_plan_device(const ulna_plan *plan) {
    for (size_t index = 0; index < plan->backend_count; index++) {
        if (plan->backends[index]->device_of != nullptr) {
            return plan->backends[index]->device_of(plan->backend_states[index]);
        }
    }
    return nullptr;
}
