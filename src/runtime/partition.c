/* Gives each node to the first back end that takes it, and compiles each run of such nodes. */
#include "runtime/partition.h"

#include <string.h>

#include "ops/primitive.h"

typedef struct partitioner {
    const ulna_plan *plan;
    ulna_steps *steps;
    void *const *sessions;
    size_t backend; /* of the nodes that wait */
    ulna_node **waiting;
    ulna_compilation compilation;
} partitioner;

static bool computes_nothing(const ulna_node *node) {
    for (size_t index = 0; index < node->output_count; index++) {
        if (ulna_shape_count(&ulna_output(node, index)->shape) > 0) {
            return false;
        }
    }
    return true;
}

/* Whether the inputs are whole stretches of the output, and some could be made right there. */
static bool joins_in_place(const ulna_plan *plan, const ulna_node *node) {
    if (node->op != ULNA_OP_CONCAT || !ulna_is_enabled(plan->rewrites, ULNA_SHARE_MEMORY)) {
        return false;
    }
    const ulna_tensor *output = ulna_output(node, 0);
    const int32_t axis = node->attributes.concat.axis;
    bool some_are_made = false;
    for (size_t index = 0; index < node->input_count; index++) {
        some_are_made |= node->inputs[index]->producer != NULL;
    }
    return some_are_made && ulna_type_size(output->type) > 0 &&
           ulna_shape_span(&output->shape, 0, axis < 0 ? axis + output->shape.rank : axis) == 1;
}

static ulna_status run_join(const ulna_workload *workload, const ulna_frame *frame) {
    unsigned char *target = frame->outputs[0].data;
    for (size_t index = 0; index < workload->input_count; index++) {
        const size_t size = ulna_tensor_size(&frame->inputs[index]);
        if (frame->inputs[index].data != target) {
            memcpy(target, frame->inputs[index].data, size);
        }
        target += size;
    }
    return ULNA_OK;
}

static void add_join(ulna_steps *steps, const ulna_node *node) {
    steps->list[steps->count++] = (ulna_step){.workload = {.node = node,
                                                           .kernel = "join",
                                                           .input_count = node->input_count,
                                                           .inputs = node->inputs,
                                                           .output_count = 1,
                                                           .outputs = node->outputs,
                                                           .run = run_join},
                                              .backend = ULNA_RUNTIME_NAME,
                                              .is_join = true};
}

size_t ulna_choose_backend(const ulna_plan *plan, const ulna_node *node, const char **reason) {
    size_t index = 0;
    for (*reason = NULL; index + 1 < plan->backend_count; index++) {
        const char *refusal = plan->backends[index]->refuses(node);
        if (refusal == NULL) {
            break;
        }
        *reason = refusal;
    }
    return index;
}

static size_t choose_backend(const ulna_plan *plan, const ulna_node *node) {
    const char *reason = NULL;
    const size_t index = ulna_choose_backend(plan, node, &reason);
    if (index >= plan->listed_backend_count) {
        ulna_log(plan->context, ULNA_LOG_WARNING, "node '%.200s' (%.60s) falls back to %s: %s",
                 node->name, node->operator_name, plan->backends[index]->name, reason);
    }
    return index;
}

static ulna_status compile_waiting(partitioner *self) {
    ulna_compilation *compilation = &self->compilation;
    if (compilation->node_count == 0) {
        return ULNA_OK;
    }
    const ulna_backend *backend = self->plan->backends[self->backend];
    compilation->session = self->sessions[self->backend];
    ULNA_TRY(backend->compile(compilation));
    for (size_t index = 0; index < compilation->workload_count; index++) {
        self->steps->list[self->steps->count++] =
            (ulna_step){.workload = compilation->workloads[index],
                        .backend = backend->name,
                        .has_own_memory = backend->has_own_memory};
    }
    compilation->node_count = 0;
    compilation->workload_count = 0;
    return ULNA_OK;
}

static ulna_status add_node(partitioner *self, ulna_node *node) {
    if (ulna_is_alias(node) || computes_nothing(node)) {
        return ULNA_OK;
    }
    const ulna_backend *preferred = self->plan->backends[0];
    const bool stays_on_device = preferred->has_own_memory && preferred->refuses(node) == NULL;
    if (!stays_on_device &&
        (ulna_primitive_of(node->op)->is_view || joins_in_place(self->plan, node))) {
        ULNA_TRY(compile_waiting(self));
        add_join(self->steps, node);
        return ULNA_OK;
    }
    const size_t backend = choose_backend(self->plan, node);
    if (backend != self->backend) {
        ULNA_TRY(compile_waiting(self));
        self->backend = backend;
    }
    self->waiting[self->compilation.node_count++] = node;
    return ULNA_OK;
}

ulna_status ulna_partition(const ulna_plan *plan, void *const *sessions, ulna_graph *graph,
                           ulna_region *workspace, ulna_steps *steps, ulna_error *error) {
    size_t count = 0;
    for (ulna_node *node = graph->first; node != NULL; node = node->next) {
        node->id = ++count;
    }
    *steps = (ulna_steps){.list = ulna_region_array(graph->region, count, sizeof(ulna_step))};
    ulna_node **waiting = ulna_region_array(workspace, count, sizeof(ulna_node *));
    ulna_workload *workloads = ulna_region_array(workspace, count, sizeof *workloads);
    if (steps->list == NULL || waiting == NULL || workloads == NULL) {
        return ulna_fail_memory(error);
    }
    partitioner self = {
        .plan = plan,
        .steps = steps,
        .sessions = sessions,
        .waiting = waiting,
        .compilation = {.context = plan->context,
                        .region = graph->region,
                        .weights = plan->weights,
                        .precision = plan->precision,
                        .may_fuse = ulna_is_enabled(plan->rewrites, ULNA_FUSE_LAYERS),
                        .nodes = waiting,
                        .workloads = workloads,
                        .error = error}};
    for (ulna_node *node = graph->first; node != NULL; node = node->next) {
        ULNA_TRY(add_node(&self, node));
    }
    return compile_waiting(&self);
}
