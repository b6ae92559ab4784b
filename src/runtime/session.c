/* The session: an executor for each signature, and the state that they share. */
#include <string.h>

#include "base/options.h"
#include "runtime/checks.h"
#include "runtime/executor.h"

/* A run reads `current` and writes `next`, and they swap only once it has succeeded. */
typedef struct state {
    size_t size;
    void *current;
    void *next;
} state;

struct ulna_session {
    const ulna_plan *plan;
    ulna_region region;
    ulna_executor *executors;
    state *states;
    void *backend_states[ULNA_MOST_BACKENDS];
    size_t begun_backend_count;
    /* These have room for any signature's graph. */
    ulna_device_buffer **buffers; /* for the inputs and then the outputs, where they stand in */
    ulna_device_buffer **mapped;  /* the same, where the host needs their contents instead */
    ulna_tensor *inputs;
    ulna_buffer *targets;
    ulna_tensor *outputs;
    size_t output_count; /* of the last run, if it succeeded */
};

static bool make_states(ulna_session *session) {
    const ulna_model *model = session->plan->model;
    session->states = ulna_region_array(&session->region, model->state_count, sizeof(state));
    for (size_t index = 0; session->states != nullptr && index < model->state_count; index++) {
        const size_t size = ulna_tensor_size(&model->states[index]);
        session->states[index] = (state){size, ulna_region_bytes(&session->region, size),
                                         ulna_region_bytes(&session->region, size)};
        if (session->states[index].current == nullptr || session->states[index].next == nullptr) {
            return false;
        }
    }
    return session->states != nullptr;
}

static bool make_executors(ulna_session *session) {
    const ulna_plan *plan = session->plan;
    ulna_region *region = &session->region;
    session->executors = ulna_region_array(region, plan->model->entry_count, sizeof(ulna_executor));
    if (session->executors == nullptr) {
        return false;
    }
    size_t most_inputs = 0;
    size_t most_outputs = 0;
    for (size_t index = 0; index < plan->model->entry_count; index++) {
        const ulna_graph *graph = plan->entries[index].graph;
        session->executors[index].graph = graph;
        most_inputs = ulna_max_size(most_inputs, graph->input_count);
        most_outputs = ulna_max_size(most_outputs, graph->results.input_count);
    }
    session->inputs = ulna_region_array(region, most_inputs, sizeof *session->inputs);
    session->targets = ulna_region_array(region, most_outputs, sizeof *session->targets);
    session->outputs = ulna_region_array(region, most_outputs, sizeof *session->outputs);
    const size_t most = most_inputs + most_outputs;
    session->buffers = ulna_region_array(region, most, sizeof(ulna_device_buffer *));
    session->mapped = ulna_region_array(region, most, sizeof(ulna_device_buffer *));
    return session->inputs != nullptr && session->targets != nullptr &&
           session->outputs != nullptr && session->buffers != nullptr && session->mapped != nullptr;
}

static ulna_status prepare(ulna_session *session, ulna_error *error) {
    const ulna_plan *plan = session->plan;
    if (!make_executors(session) || !make_states(session)) {
        return ulna_fail_memory(error);
    }
    for (size_t index = 0; index < plan->backend_count; index++) {
        if (plan->backends[index]->begin_session != nullptr) {
            ULNA_TRY(plan->backends[index]->begin_session(plan->backend_states[index],
                                                          &session->backend_states[index], error));
        }
        session->begun_backend_count++;
    }
    return ULNA_OK;
}

ulna_status ulna_session_create(const ulna_plan *plan, ulna_session **session, ulna_error *error) {
    *session = nullptr;
    const ulna_allocator *allocator = &plan->context->allocator;
    ulna_session *made = ulna_allocate(allocator, sizeof *made);
    if (made == nullptr) {
        return ulna_explain_memory(plan->context, ulna_fail_memory(error), error);
    }
    *made = (ulna_session){.plan = plan, .region.allocator = allocator};
    const ulna_status status = prepare(made, error);
    if (status != ULNA_OK) {
        ulna_session_free(made);
        return ulna_explain_memory(plan->context, status, error);
    }
    ulna_session_reset(made);
    *session = made;
    return ULNA_OK;
}

void ulna_session_free(ulna_session *session) {
    if (session == nullptr) {
        return;
    }
    const ulna_allocator *allocator = session->region.allocator;
    for (size_t index = 0;
         session->executors != nullptr && index < session->plan->model->entry_count; index++) {
        ulna_executor_clear(&session->executors[index], allocator);
    }
    for (size_t index = 0; index < session->begun_backend_count; index++) {
        if (session->plan->backends[index]->end_session != nullptr) {
            session->plan->backends[index]->end_session(session->backend_states[index]);
        }
    }
    ulna_region_clear(&session->region);
    ulna_release(allocator, session);
}

void ulna_session_reset(ulna_session *session) {
    const ulna_model *model = session->plan->model;
    for (size_t index = 0; index < model->state_count; index++) {
        memcpy(session->states[index].current, model->states[index].data,
               session->states[index].size);
    }
}

const ulna_tensor *ulna_session_output(const ulna_session *session, size_t index) {
    return index < session->output_count ? &session->outputs[index] : nullptr;
}

static bool leaves_state_alone(const ulna_entry *entry, size_t index) {
    return entry->graph->results.inputs[entry->signature.output_count + index] ==
           entry->graph->inputs[entry->signature.input_count + index];
}

static void gather_inputs(ulna_session *session, const ulna_entry *entry,
                          const ulna_tensor *inputs) {
    const ulna_signature *signature = &entry->signature;
    for (size_t index = 0; index < signature->input_count; index++) {
        ulna_tensor *input = &session->inputs[index];
        *input = signature->inputs[index];
        input->shape = inputs[index].shape;
        /* An empty input needs some address, since only an absent one has none. */
        input->data = inputs[index].data != nullptr ? inputs[index].data : input;
    }
    const ulna_model *model = session->plan->model;
    for (size_t index = 0; index < model->state_count; index++) {
        const state *kept = &session->states[index];
        session->inputs[signature->input_count + index] = model->states[index];
        session->inputs[signature->input_count + index].data = kept->current;
        session->targets[signature->output_count + index] = (ulna_buffer){
            leaves_state_alone(entry, index) ? kept->current : kept->next, kept->size};
    }
}

static ulna_status gather_targets(ulna_session *session, const ulna_signature *signature,
                                  const ulna_buffer *buffers, ulna_error *error) {
    for (size_t index = 0; index < signature->output_count; index++) {
        session->targets[index] = buffers == nullptr ? (ulna_buffer){} : buffers[index];
        if (buffers != nullptr) {
            ULNA_TRY(ulna_check_output_buffer(&signature->outputs[index], &buffers[index], error));
        }
    }
    return ULNA_OK;
}

static ulna_status publish_outputs(ulna_session *session, const ulna_signature *signature,
                                   const ulna_tensor *outputs, ulna_error *error) {
    for (size_t index = 0; index < signature->output_count; index++) {
        ulna_tensor *output = &session->outputs[index];
        *output = outputs[index];
        output->name = signature->outputs[index].name;
        const ulna_buffer *target = &session->targets[index];
        if (target->data != nullptr && target->data != output->data) {
            ULNA_TRY(ulna_check_output_buffer(output, target, error));
        }
    }
    return ULNA_OK;
}

static ulna_status commit_states(ulna_session *session, const ulna_tensor *values,
                                 ulna_error *error) {
    const ulna_model *model = session->plan->model;
    for (size_t index = 0; index < model->state_count; index++) {
        const ulna_tensor *declared = &model->states[index];
        if (!ulna_same_shape(&declared->shape, &values[index].shape)) {
            return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                             "state '%.200s' has shape %s, but these inputs would make it %s",
                             declared->name, ulna_shape_format(&declared->shape).text,
                             ulna_shape_format(&values[index].shape).text);
        }
    }
    for (size_t index = 0; index < model->state_count; index++) {
        state *kept = &session->states[index];
        if (values[index].data == kept->next) {
            *kept = (state){kept->size, .current = kept->next, .next = kept->current};
        }
    }
    return ULNA_OK;
}

/* The caller's device buffer for an input or, counting on past the graph's inputs, an output. */
static ulna_device_buffer *given_buffer(const ulna_entry *entry, const ulna_run_options *options,
                                        size_t index) {
    if (index < entry->graph->input_count) {
        const bool is_given =
            options->device_inputs != nullptr && index < entry->signature.input_count;
        return is_given ? options->device_inputs[index] : nullptr;
    }
    index -= entry->graph->input_count;
    const bool is_given =
        options->device_outputs != nullptr && index < entry->signature.output_count;
    return is_given ? options->device_outputs[index] : nullptr;
}

/* Lets each device buffer stand in for its tensor if it can, and otherwise maps it. */
static ulna_status place_buffers(ulna_session *session, const ulna_run_options *options,
                                 const ulna_run_scope *run) {
    const ulna_entry *entry = &session->plan->entries[options->signature];
    ulna_executor *executor = &session->executors[options->signature];
    const ulna_graph *graph = nullptr;
    ULNA_TRY(ulna_executor_foresee(executor, session->inputs, &graph, run));
    for (size_t index = 0; index < graph->input_count + graph->results.input_count; index++) {
        ulna_device_buffer *buffer = given_buffer(entry, options, index);
        const size_t size = buffer == nullptr ? 0 : ulna_device_buffer_size(buffer);
        const bool needs_mapping =
            buffer != nullptr && !ulna_executor_takes_buffer(executor, index, size);
        session->buffers[index] = needs_mapping ? nullptr : buffer;
        void *data = nullptr;
        if (needs_mapping) {
            ULNA_TRY(ulna_device_buffer_map(buffer, &data, run->error));
            session->mapped[index] = buffer;
        }
        if (buffer != nullptr && index < graph->input_count) {
            session->inputs[index].data = data;
        } else if (buffer != nullptr) {
            session->targets[index - graph->input_count] = (ulna_buffer){data, size};
        }
    }
    return ULNA_OK;
}

/* Unmaps what the run mapped, and gives the first failure of all. */
static ulna_status return_buffers(ulna_session *session, const ulna_run_options *options,
                                  ulna_status status, ulna_error *error) {
    const ulna_entry *entry = &session->plan->entries[options->signature];
    const size_t input_count = entry->graph->input_count;
    for (size_t index = 0; index < input_count + entry->signature.output_count; index++) {
        if (session->mapped[index] != nullptr) {
            const ulna_status unmapped = ulna_device_buffer_unmap(
                session->mapped[index], status == ULNA_OK ? error : nullptr);
            status = status == ULNA_OK ? unmapped : status;
            session->mapped[index] = nullptr;
        }
        if (index >= input_count && given_buffer(entry, options, index) != nullptr) {
            session->outputs[index - input_count].data = nullptr;
        }
    }
    return status;
}

static uint64_t deadline_after(uint64_t timeout) {
    uint64_t deadline = 0;
    return timeout != 0 && ulna_checked_add(ulna_nanoseconds(), timeout, &deadline) ? deadline : 0;
}

static ulna_status execute(ulna_session *session, const ulna_run_options *options,
                           ulna_arguments *arguments, ulna_error *error) {
    const ulna_plan *plan = session->plan;
    const ulna_run_scope run = {plan,
                                options->on_layer,
                                options->user,
                                error,
                                .sessions = session->backend_states,
                                .should_stop = options->should_stop,
                                .deadline = deadline_after(options->timeout_nanoseconds)};
    if (arguments->buffers != nullptr) {
        ULNA_TRY(place_buffers(session, options, &run));
    }
    ULNA_TRY(ulna_executor_run(&session->executors[options->signature], arguments, &run));
    return publish_outputs(session, &plan->entries[options->signature].signature,
                           arguments->outputs, error);
}

static ulna_status check_signature(const ulna_plan *plan, size_t signature, ulna_error *error) {
    return signature < plan->model->entry_count
               ? ULNA_OK
               : ulna_fail(error, ULNA_INVALID_ARGUMENT,
                           "there is no signature %zu; the model's are 0 to %zu", signature,
                           plan->model->entry_count - 1);
}

ulna_status ulna_session_measure(ulna_session *session, size_t signature, const ulna_tensor *inputs,
                                 size_t input_count, size_t *arena_size, ulna_error *error) {
    *arena_size = 0;
    session->output_count = 0;
    ULNA_TRY(check_signature(session->plan, signature, error));
    const ulna_entry *entry = &session->plan->entries[signature];
    ULNA_TRY(ulna_check_input_descriptions(&entry->signature, inputs, input_count, error));
    gather_inputs(session, entry, inputs);
    const ulna_run_scope run = {session->plan, .error = error, .sessions = session->backend_states};
    const ulna_graph *graph = nullptr;
    const ulna_status status =
        ulna_executor_foresee(&session->executors[signature], session->inputs, &graph, &run);
    ULNA_TRY(ulna_explain_memory(session->plan->context, status, error));
    *arena_size = ulna_executor_arena_size(&session->executors[signature]);
    return ULNA_OK;
}

ulna_status ulna_session_run(ulna_session *session, const ulna_tensor *inputs, size_t input_count,
                             const ulna_run_options *options, ulna_error *error) {
    session->output_count = 0;
    ulna_run_options chosen;
    ulna_read_options(&chosen, sizeof chosen, options);
    const ulna_plan *plan = session->plan;
    ULNA_TRY(check_signature(plan, chosen.signature, error));
    const ulna_entry *entry = &plan->entries[chosen.signature];
    const ulna_signature *signature = &entry->signature;
    ULNA_TRY(ulna_check_inputs(signature, inputs, input_count, chosen.device_inputs, error));
    ULNA_TRY(gather_targets(session, signature, chosen.output_buffers, error));
    gather_inputs(session, entry, inputs);

    const bool has_buffers = chosen.device_inputs != nullptr || chosen.device_outputs != nullptr;
    ulna_arguments arguments = {.inputs = session->inputs,
                                .targets = session->targets,
                                .buffers = has_buffers ? session->buffers : nullptr,
                                .arena = chosen.arena};
    const ulna_status status =
        ulna_explain_memory(plan->context, execute(session, &chosen, &arguments, error), error);
    ULNA_TRY(has_buffers ? return_buffers(session, &chosen, status, error) : status);
    ULNA_TRY(commit_states(session, &arguments.outputs[signature->output_count], error));
    session->output_count = signature->output_count;
    return ULNA_OK;
}
