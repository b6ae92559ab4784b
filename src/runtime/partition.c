/* Gives each node to the first back end that takes it, and compiles each run of such nodes. */
#include "runtime/partition.h"

#include <string.h>

#include "ops/primitive.h"
#include "runtime/roster.h"

typedef struct partitioner {
    const ulna_plan *plan;
    ulna_steps *steps;
    void *const *sessions;
    size_t backend;    /* of the nodes that wait */
    unsigned declined; /* see first_taker */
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
        some_are_made |= node->inputs[index]->producer != nullptr;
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

/* `declined` has a bit for each back end that has failed to compile the node. The search ends at
 * `reference` at the latest, which takes everything. */
static size_t first_taker(const ulna_plan *plan, const ulna_node *node, unsigned declined,
                          const char **reason) {
    const size_t hinted = ulna_hinted_backend(plan, node);
    for (size_t turn = hinted == plan->backend_count;; turn++) {
        const size_t index = turn == 0 ? hinted : turn - 1;
        const char *refusal = (declined >> index & 1) != 0 ? "its sub-graph could not be compiled"
                                                           : plan->backends[index]->refuses(node);
        if (refusal == nullptr) {
            return index;
        }
        *reason = refusal;
    }
}

size_t ulna_choose_backend(const ulna_plan *plan, const ulna_node *node, const char **reason) {
    *reason = nullptr;
    return first_taker(plan, node, 0, reason);
}

static size_t choose_backend(const partitioner *self, const ulna_node *node) {
    const ulna_plan *plan = self->plan;
    const char *reason = nullptr;
    const size_t index = first_taker(plan, node, self->declined, &reason);
    const size_t hinted = ulna_hinted_backend(plan, node);
    if (index != hinted && (index >= plan->listed_backend_count || hinted < plan->backend_count)) {
        ulna_log(plan->context, ULNA_LOG_WARNING, "node '%.200s' (%.60s) falls back to %s: %s",
                 node->name, node->operator_name, plan->backends[index]->name, reason);
    }
    return index;
}

static ulna_status compile_waiting(partitioner *self);

static ulna_status add_to_backend(partitioner *self, ulna_node *node) {
    const size_t backend = choose_backend(self, node);
    if (backend != self->backend) {
        ULNA_TRY(compile_waiting(self));
        self->backend = backend;
    }
    self->waiting[self->compilation.node_count++] = node;
    return ULNA_OK;
}

/* Shares the waiting nodes out again, among the others. They go back into the same array, each no
 * later than where it was. */
static ulna_status reassign_waiting(partitioner *self) {
    const size_t count = self->compilation.node_count;
    const unsigned declined = self->declined;
    self->declined |= 1U << self->backend;
    self->compilation.node_count = 0;
    for (size_t index = 0; index < count; index++) {
        ULNA_TRY(add_to_backend(self, self->waiting[index]));
    }
    ULNA_TRY(compile_waiting(self));
    self->declined = declined;
    return ULNA_OK;
}

static ulna_status compile_waiting(partitioner *self) {
    ulna_compilation *compilation = &self->compilation;
    if (compilation->node_count == 0) {
        return ULNA_OK;
    }
    const ulna_backend *backend = self->plan->backends[self->backend];
    compilation->session = self->sessions[self->backend];
    const ulna_status status = backend->compile(compilation);
    if (status == ULNA_UNSUPPORTED && compilation->workload_count == 0 &&
        backend != &ulna_reference_backend) {
        return reassign_waiting(self);
    }
    ULNA_TRY(status);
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
    const bool stays_on_device = preferred->has_own_memory && preferred->refuses(node) == nullptr;
    const bool is_hinted = ulna_hinted_backend(self->plan, node) < self->plan->backend_count;
    if (!stays_on_device && (ulna_primitive_of(node->op)->is_view ||
                             (!is_hinted && joins_in_place(self->plan, node)))) {
        ULNA_TRY(compile_waiting(self));
        add_join(self->steps, node);
        return ULNA_OK;
    }
    return add_to_backend(self, node);
}

ulna_status ulna_partition(const ulna_plan *plan, void *const *sessions, ulna_graph *graph,
                           ulna_region *workspace, ulna_steps *steps, ulna_error *error) {
    size_t count = 0;
    for (ulna_node *node = graph->first; node != nullptr; node = node->next) {
        node->id = ++count;
    }
    *steps = (ulna_steps){.list = ulna_region_array(graph->region, count, sizeof(ulna_step))};
    ulna_node **waiting = ulna_region_array(workspace, count, sizeof(ulna_node *));
    ulna_workload *workloads = ulna_region_array(workspace, count, sizeof *workloads);
    if (steps->list == nullptr || waiting == nullptr || workloads == nullptr) {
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
    for (ulna_node *node = graph->first; node != nullptr; node = node->next) {
        ULNA_TRY(add_node(&self, node));
    }
    return compile_waiting(&self);
}
