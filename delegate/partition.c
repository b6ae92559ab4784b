/* Building a partition's model and plan, and foreseeing its outputs' shapes. */
#include "partition.h"

#include <stdio.h>
#include <string.h>
#include <ulna/inspect.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "runtime/plan.h"

/* ---- Its operations ---- */

static void mark_constant_makers(const claims *all, const lite_node *reader, bool *is_needed) {
    for (int place = 0; place < reader->inputs->count; place++) {
        const int index = reader->inputs->items[place];
        const claim *maker = index < 0 ? nullptr : all->makers[index];
        if (maker != nullptr && maker->makes_constants) {
            is_needed[maker - all->list] = true;
        }
    }
}

/* The subset's nodes, and those that make their weights, in running order. */
static bool copy_operations(partition *self, const claims *all, const lite_integers *nodes) {
    size_t index_count = 0;
    for (size_t place = 0; place < all->count; place++) {
        index_count = ulna_max_size(index_count, (size_t)all->list[place].index + 1);
    }
    ulna_region workspace = {.allocator = self->region.allocator};
    bool *is_member = ulna_region_array(&workspace, index_count, sizeof(bool));
    bool *is_needed = ulna_region_array(&workspace, all->count, sizeof(bool));
    if (is_member != nullptr && is_needed != nullptr) {
        for (int place = 0; place < nodes->count; place++) {
            is_member[nodes->items[place]] = true;
        }
        for (size_t place = all->count; place-- > 0;) {
            is_needed[place] |= is_member[all->list[place].index];
            if (is_needed[place]) {
                self->operation_count++;
                mark_constant_makers(all, &all->list[place].operation.node, is_needed);
            }
        }
        self->operations =
            ulna_region_array(&self->region, self->operation_count, sizeof(operation));
        for (size_t place = 0, next = 0; self->operations != nullptr && place < all->count;
             place++) {
            if (is_needed[place]) {
                self->operations[next++] = all->list[place].operation;
            }
        }
    }
    ulna_region_clear(&workspace);
    return self->operations != nullptr;
}

partition *ulna_delegate_partition_create(delegate *owner, const lite_subset *subset) {
    partition *self = ulna_allocate(&owner->allocator, sizeof *self);
    if (self == nullptr) {
        return nullptr;
    }
    atomic_fetch_add(&owner->holders, 1);
    *self = (partition){.owner = owner,
                        .region.allocator = &owner->allocator,
                        .number = owner->partition_count++,
                        .result_count = (size_t)subset->outputs->count};
    self->results =
        ulna_region_copy(&self->region, subset->outputs->items, self->result_count * sizeof(int));
    self->profile = owner->settings.profiles ? ulna_armnn_profile_create() : nullptr;
    if (self->results == nullptr || (owner->settings.profiles && self->profile == nullptr) ||
        !copy_operations(self, owner->claims, subset->nodes)) {
        ulna_delegate_partition_free(self);
        return nullptr;
    }
    return self;
}

static void clear(compiled *old) {
    ulna_session_free(old->session);
    ulna_plan_free(old->plan);
    ulna_model_free(old->model);
    *old = (compiled){};
}

void ulna_delegate_partition_free(partition *self) {
    delegate *owner = self->owner;
    clear(&self->current);
    ulna_armnn_profile_free(self->profile);
    ulna_region_clear(&self->region);
    ulna_release(&owner->allocator, self);
    ulna_delegate_release(owner);
}

/* ---- Its model ---- */

typedef struct declaration {
    const lite_context *context;
    const compiled *earlier;
    bool is_exact;
} declaration;

/* A size that has changed once is left open, so that its next change keeps the packed weights. */
static ulna_shape declared_shape(const void *user, int tensor) {
    const declaration *how = user;
    const lite_tensor *input = &how->context->tensors[tensor];
    if (how->is_exact || input->is_variable) {
        return ulna_delegate_shape(input);
    }
    ulna_shape shape = ulna_delegate_open_shape(input);
    for (size_t place = 0; place < how->earlier->input_count; place++) {
        const ulna_shape *old = &ulna_model_signature(how->earlier->model, 0)->inputs[place].shape;
        for (int32_t axis = 0;
             how->earlier->inputs[place] == tensor && old->rank == shape.rank && axis < old->rank;
             axis++) {
            shape.dims[axis] = old->dims[axis] == shape.dims[axis] ? old->dims[axis] : ULNA_UNKNOWN;
        }
    }
    return shape;
}

static void add_outputs(const partition *self, const translation *graph, compiled *made) {
    ulna_builder *builder = graph->builder;
    made->outputs =
        ulna_builder_array(builder, self->result_count + graph->input_count, sizeof(int));
    if (ulna_builder_failed(builder)) {
        return;
    }
    memcpy(made->outputs, self->results, self->result_count * sizeof(int));
    made->output_count = self->result_count;
    for (size_t place = 0; place < graph->input_count; place++) {
        if (graph->values[graph->inputs[place]] != builder->graph->inputs[place]) {
            made->outputs[made->output_count++] = graph->inputs[place];
        }
    }
    for (size_t place = 0; place < made->output_count; place++) {
        const int index = made->outputs[place];
        ulna_add_output(builder, graph->values[index], graph->context->tensors[index].name);
    }
    made->input_count = graph->input_count;
    made->inputs = graph->inputs;
    made->feed = ulna_builder_array(builder, made->input_count, sizeof *made->feed);
    made->targets = ulna_builder_array(builder, made->output_count, sizeof *made->targets);
    made->output_shapes = ulna_builder_array(builder, made->output_count, sizeof(ulna_shape));
}

static ulna_status build_model(const partition *self, const declaration *how, compiled *made,
                               ulna_error *error) {
    translation graph = {.context = how->context, .shape_of = declared_shape, .user = how};
    ULNA_TRY(ulna_builder_create(self->owner->context, &graph.builder, error));
    graph.scratch = graph.builder->graph->region;
    graph.values =
        ulna_builder_array(graph.builder, how->context->tensor_count, sizeof(ulna_value *));
    for (size_t place = 0; place < self->operation_count && !ulna_builder_failed(graph.builder);
         place++) {
        ulna_delegate_translate(&graph, &self->operations[place]);
    }
    add_outputs(self, &graph, made);
    return ulna_builder_finish(graph.builder, &made->model, error);
}

/* The first partition's drawing has the name that was given, and each other's adds its number. */
static ulna_status save_drawing(const partition *self, ulna_error *error) {
    const char *given = self->owner->settings.dot_path;
    char path[FILENAME_MAX];
    (void)snprintf(path, sizeof path, "%s.%zu", given, self->number);
    ulna_report *report = nullptr;
    ULNA_TRY(ulna_plan_report(self->current.plan, 0, &report, error));
    const ulna_buffer text = {(void *)report->dot, strlen(report->dot)};
    const ulna_status status = ulna_replace_file(self->number == 0 ? given : path, &text, 1, error);
    ulna_report_free(report);
    return status;
}

static ulna_status compile(partition *self, const declaration *how, compiled *made,
                           ulna_error *error) {
    const uint64_t start = ulna_nanoseconds();
    ULNA_TRY(build_model(self, how, made, error));
    ULNA_TRY(ulna_plan_create(made->model, &self->owner->plan_options, &made->plan, error));
    const uint64_t planned = ulna_nanoseconds();
    ULNA_TRY(ulna_session_create(made->plan, &made->session, error));
    ulna_armnn_profile_add(self->profile, ARMNN_PHASE_OPTIMIZE, planned - start);
    ulna_armnn_profile_add(self->profile, ARMNN_PHASE_LOAD, ulna_nanoseconds() - planned);
    return ULNA_OK;
}

/* Some lowerings need a size that would be left open. */
static ulna_status recompile(partition *self, const lite_context *context, ulna_error *error) {
    compiled made = {};
    ulna_status status =
        compile(self, &(declaration){context, &self->current, false}, &made, error);
    if (status != ULNA_OK) {
        clear(&made);
        status = compile(self, &(declaration){context, &self->current, true}, &made, error);
    }
    if (status != ULNA_OK) {
        clear(&made);
    }
    clear(&self->current);
    self->current = made;
    ulna_error cause;
    if (status == ULNA_OK && self->owner->settings.dot_path != nullptr &&
        save_drawing(self, &cause) != ULNA_OK) {
        ulna_delegate_log(&self->owner->settings, SEVERITY_WARNING, "serialize-to-dot: %s",
                          cause.message);
    }
    return status;
}

/* ---- Its shapes ---- */

static bool allows_inputs(const compiled *current, const lite_context *context) {
    if (current->session == nullptr) {
        return false;
    }
    const ulna_signature *signature = ulna_model_signature(current->model, 0);
    for (size_t place = 0; place < current->input_count; place++) {
        const ulna_shape shape = ulna_delegate_shape(&context->tensors[current->inputs[place]]);
        if (!ulna_shapes_compatible(&signature->inputs[place].shape, &shape)) {
            return false;
        }
    }
    return true;
}

/* Settles a copy of the plan's graph as a session will, but compiles nothing. */
static ulna_status foresee_outputs(const compiled *current, ulna_region *workspace,
                                   ulna_error *error) {
    ulna_graph *graph = ulna_graph_clone(current->plan->entries[0].graph, workspace);
    if (graph == nullptr) {
        return ulna_fail_memory(error);
    }
    bool has_learned = false;
    for (size_t place = 0; place < current->input_count; place++) {
        has_learned |= !ulna_shape_is_known(&graph->inputs[place]->tensor.shape);
        graph->inputs[place]->tensor.shape = current->feed[place].shape;
    }
    ULNA_TRY(has_learned ? ulna_rewrite_for_shapes(graph, current->plan->rewrites, error)
                         : ULNA_OK);
    for (size_t place = 0; place < current->output_count; place++) {
        current->output_shapes[place] = graph->results.inputs[place]->tensor.shape;
    }
    return ULNA_OK;
}

ulna_status ulna_delegate_partition_fit(partition *self, const lite_context *context,
                                        ulna_error *error) {
    compiled *current = &self->current;
    if (!allows_inputs(current, context)) {
        ULNA_TRY(recompile(self, context, error));
    }
    const ulna_signature *signature = ulna_model_signature(current->model, 0);
    for (size_t place = 0; place < current->input_count; place++) {
        current->feed[place] = signature->inputs[place];
        current->feed[place].shape = ulna_delegate_shape(&context->tensors[current->inputs[place]]);
    }
    ulna_region workspace = {.allocator = self->region.allocator};
    const ulna_status status = foresee_outputs(current, &workspace, error);
    ulna_region_clear(&workspace);
    if (status != ULNA_OK) {
        clear(current);
    }
    return status;
}
