/* Turning built graphs into a model's entries, with their signatures and state. */
#include "base/limits.h"
#include "builder/builder.h"

ulna_status ulna_builder_open(ulna_model *model, ulna_builder **builder, ulna_error *error) {
    ulna_builder *made = ulna_region_array(&model->region, 1, sizeof *made);
    ulna_construction *construction = ulna_region_array(&model->region, 1, sizeof *construction);
    ulna_graph *graph = ulna_graph_create(&model->region);
    if (made == nullptr || construction == nullptr || graph == nullptr) {
        return ulna_fail_memory(error);
    }
    construction->model = model;
    graph->model = model;
    *made = (ulna_builder){.construction = construction, .graph = graph, .name = ""};
    *builder = made;
    ulna_builder_spend(made, sizeof *made + sizeof *construction + sizeof *graph);
    return ULNA_OK;
}

ulna_status ulna_builder_create(ulna_context *context, ulna_builder **builder, ulna_error *error) {
    *builder = nullptr;
    ulna_model *model = nullptr;
    ULNA_TRY(ulna_model_create(context, &model, error));
    const ulna_status status = ulna_builder_open(model, builder, error);
    if (status != ULNA_OK) {
        ulna_model_free(model);
    }
    return status;
}

void ulna_builder_free(ulna_builder *builder) {
    if (builder != nullptr && !builder->is_body) {
        ulna_model_free(builder->construction->model);
    }
}

static ulna_value *new_state_value(ulna_graph *graph, const ulna_tensor *state) {
    ulna_tensor description = *state;
    description.data = nullptr;
    return ulna_graph_new_value(graph, &description);
}

ulna_value *ulna_builder_state(ulna_builder *builder, size_t index) {
    const ulna_model *model = builder->construction->model;
    if (builder->is_body || index >= model->state_count) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "this graph has no state %zu",
                                 index);
    }
    while (builder->state_count <= index) {
        struct ulna_state_values *states = ulna_region_grow(builder->graph->region, builder->states,
                                                            builder->state_count, sizeof *states);
        ulna_value *value = new_state_value(builder->graph, &model->states[builder->state_count]);
        if (states == nullptr || value == nullptr) {
            return ulna_builder_fail(builder, ULNA_OUT_OF_MEMORY, "out of memory");
        }
        states[builder->state_count++] = (struct ulna_state_values){value, value};
        builder->states = states;
    }
    return builder->states[index].current;
}

ulna_value *ulna_add_state(ulna_builder *builder, const ulna_tensor *initial) {
    ulna_value *start = initial->data == nullptr ? ulna_add_blank_constant(builder, initial)
                                                 : ulna_add_constant(builder, initial);
    if (ulna_builder_failed(builder)) {
        return start;
    }
    if (initial->data == nullptr && ulna_is_quantized(&start->tensor)) {
        for (size_t index = 0; index < ulna_shape_count(&start->tensor.shape); index++) {
            ulna_tensor_set(&start->tensor, index, 0);
        }
    }
    ulna_model *model = builder->construction->model;
    ulna_tensor *states =
        ulna_region_grow(&model->region, model->states, model->state_count, sizeof *states);
    if (states == nullptr) {
        return ulna_builder_fail(builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    states[model->state_count++] = start->tensor;
    model->states = states;
    return ulna_builder_state(builder, model->state_count - 1);
}

/* A state's index, or their count if the value is none. Their ids rise, as they are made in order.
 */
static size_t find_state(const ulna_builder *builder, const ulna_value *value) {
    size_t low = 0;
    for (size_t end = builder->state_count; value != nullptr && low < end;) {
        const size_t middle = low + (end - low) / 2;
        const ulna_value *state = builder->states[middle].current;
        if (state == value) {
            return middle;
        }
        if (state->id < value->id) {
            low = middle + 1;
        } else {
            end = middle;
        }
    }
    return builder->state_count;
}

void ulna_assign_state(ulna_builder *builder, ulna_value *state, ulna_value *next) {
    const size_t index = find_state(builder, state);
    if (index == builder->state_count || next == nullptr || next->graph != builder->graph) {
        ulna_builder_fail(
            builder, ULNA_INVALID_ARGUMENT,
            "only a state of this graph can be assigned, and only a value of this graph");
    } else if (!ulna_same_encoding(&state->tensor, &next->tensor) ||
               !ulna_shapes_compatible(&state->tensor.shape, &next->tensor.shape)) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                          "state '%.200s' is %s%s, and cannot hold %s%s or change its quantisation",
                          state->tensor.name, ulna_type_name(state->tensor.type),
                          ulna_shape_format(&state->tensor.shape).text,
                          ulna_type_name(next->tensor.type),
                          ulna_shape_format(&next->tensor.shape).text);
    } else {
        builder->states[index].next = next;
    }
}

static ulna_tensor *describe(ulna_builder *builder, ulna_value *const *values, size_t count,
                             const char *const *names) {
    ulna_tensor *tensors = ulna_builder_array(builder, count, sizeof *tensors);
    for (size_t index = 0; tensors != nullptr && index < count; index++) {
        tensors[index] = values[index]->tensor;
        tensors[index].data = nullptr;
        tensors[index].name = names == nullptr ? tensors[index].name : names[index];
    }
    return tensors;
}

static const char *const *default_keys(ulna_builder *builder, const ulna_tensor *tensors,
                                       size_t count) {
    const char **keys = ulna_builder_array(builder, count, sizeof *keys);
    for (size_t index = 0; keys != nullptr && tensors != nullptr && index < count; index++) {
        keys[index] = tensors[index].name;
    }
    return keys;
}

static size_t states_of(const ulna_entry *entry) {
    return entry->graph->input_count - entry->signature.input_count;
}

static ulna_status fail_to_close(ulna_builder *builder, ulna_error *error) {
    ulna_builder_fail(builder, ULNA_OUT_OF_MEMORY, "out of memory");
    return ulna_builder_status(builder, error);
}

/* Gives an entry its part in the states that it does not have yet: the builder's values, or else
 * ones that it passes through. */
static bool append_states(const ulna_model *model, ulna_entry *entry, ulna_builder *builder) {
    ulna_graph *graph = entry->graph;
    if (!ulna_builder_afford(builder, model->state_count - states_of(entry),
                             sizeof(ulna_value) + sizeof(ulna_use))) {
        return false;
    }
    for (size_t index = states_of(entry); index < model->state_count; index++) {
        const bool is_built = graph == builder->graph && index < builder->state_count;
        ulna_value *current = is_built ? builder->states[index].current
                                       : new_state_value(graph, &model->states[index]);
        if (current == nullptr || !ulna_graph_append_input(graph, current) ||
            !ulna_graph_append_output(graph, is_built ? builder->states[index].next : current)) {
            return false;
        }
    }
    return true;
}

ulna_status ulna_builder_close(ulna_builder *builder, const char *name,
                               const char *const *input_keys, const char *const *output_keys,
                               ulna_error *error) {
    ULNA_TRY(ulna_builder_status(builder, error));
    ulna_model *model = builder->construction->model;
    ulna_graph *graph = builder->graph;
    ulna_signature signature = {.name = name,
                                .input_count = graph->input_count,
                                .output_count = graph->results.input_count};
    signature.inputs = describe(builder, graph->inputs, signature.input_count, nullptr);
    signature.outputs =
        describe(builder, graph->results.inputs, signature.output_count, builder->output_names);
    signature.input_keys = input_keys != nullptr
                               ? input_keys
                               : default_keys(builder, signature.inputs, signature.input_count);
    signature.output_keys = output_keys != nullptr
                                ? output_keys
                                : default_keys(builder, signature.outputs, signature.output_count);
    ulna_entry *entries =
        ulna_region_grow(&model->region, model->entries, model->entry_count, sizeof *entries);
    if (entries == nullptr || ulna_builder_failed(builder)) {
        return fail_to_close(builder, error);
    }
    entries[model->entry_count++] = (ulna_entry){signature, graph};
    model->entries = entries;
    const bool has_new_states = states_of(&entries[0]) < model->state_count;
    for (size_t index = has_new_states ? 0 : model->entry_count - 1; index < model->entry_count;
         index++) {
        if (!append_states(model, &entries[index], builder)) {
            return fail_to_close(builder, error);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_builder_finish(ulna_builder *builder, ulna_model **model, ulna_error *error) {
    *model = nullptr;
    if (builder->is_body) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a body is finished by the node that takes it");
    }
    const ulna_status status =
        ulna_explain_memory(builder->construction->model->context,
                            ulna_builder_close(builder, "main", nullptr, nullptr, error), error);
    if (status != ULNA_OK) {
        ulna_builder_free(builder);
        return status;
    }
    *model = builder->construction->model;
    return ULNA_OK;
}
