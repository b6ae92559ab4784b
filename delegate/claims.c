/* Trying each node of a sub-graph by itself, to find those that the delegate can run. */
#include "claims.h"

typedef struct survey {
    const delegate *owner;
    const lite_context *context;
    claims *result;
    /* By tensor. A file's own shapes are mere hints, so those that Ulna infers replace them. */
    ulna_shape *shapes;
    ulna_value **values;
    size_t *reader_counts;
} survey;

static ulna_shape shape_of(const void *user, int tensor) {
    return ((const survey *)user)->shapes[tensor];
}

/* The interpreter orders partitions by the flow of data alone, which a variable escapes. */
static void check_storage(const survey *self, const lite_node *node, ulna_builder *builder) {
    for (int place = 0; place < node->inputs->count; place++) {
        const int index = node->inputs->items[place];
        if (index >= 0 && self->context->tensors[index].is_variable &&
            (self->reader_counts[index] > 1 || self->result->makers[index] != nullptr)) {
            ulna_builder_fail(builder, ULNA_UNSUPPORTED, "it shares a variable with another node");
        }
    }
    for (int place = 0; place < node->outputs->count; place++) {
        const int index = node->outputs->items[place];
        const lite_tensor *output = index < 0 ? nullptr : &self->context->tensors[index];
        if (output != nullptr && (output->is_variable || output->storage == LITE_SET_BEFORE_RUN ||
                                  output->storage == LITE_CONSTANT)) {
            ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                              "its output is a variable, or is needed before the run");
        }
    }
}

static void forget_values(const survey *self, const lite_integers *tensors) {
    for (int place = 0; place < tensors->count; place++) {
        if (tensors->items[place] >= 0) {
            self->values[tensors->items[place]] = nullptr;
        }
    }
}

static ulna_status try_operation(const survey *self, const operation *which, ulna_error *error) {
    const lite_node *node = &which->node;
    translation trial = {
        .context = self->context, .values = self->values, .shape_of = shape_of, .user = self};
    ULNA_TRY(ulna_builder_create(self->owner->context, &trial.builder, error));
    trial.scratch = trial.builder->graph->region;
    ulna_delegate_translate(&trial, which);
    check_storage(self, node, trial.builder);
    const ulna_status status = ulna_builder_status(trial.builder, error);
    for (int place = 0; status == ULNA_OK && place < node->outputs->count; place++) {
        const int index = node->outputs->items[place];
        self->shapes[index] = self->values[index]->tensor.shape;
    }
    forget_values(self, node->inputs);
    forget_values(self, node->outputs);
    ulna_builder_free(trial.builder);
    return status;
}

static bool reads_only_constants(const survey *self, const lite_node *node) {
    for (int place = 0; place < node->inputs->count; place++) {
        const int index = node->inputs->items[place];
        if (index >= 0 && self->context->tensors[index].storage != LITE_CONSTANT &&
            (self->result->makers[index] == nullptr ||
             !self->result->makers[index]->makes_constants)) {
            return false;
        }
    }
    return true;
}

static void judge(const survey *self, claim *judged) {
    claims *result = self->result;
    ulna_error refusal;
    judged->is_taken = try_operation(self, &judged->operation, &refusal) == ULNA_OK;
    judged->makes_constants =
        judged->is_taken && reads_only_constants(self, &judged->operation.node);
    if (!judged->is_taken) {
        ulna_delegate_log(&self->owner->settings, SEVERITY_INFO, "left to TFLite: %s",
                          refusal.message);
        if (result->refusal_count++ == 0) {
            result->first_refusal = refusal;
        }
    }
}

static void note_uses(const survey *self, const claim *user) {
    const lite_node *node = &user->operation.node;
    for (int place = 0; place < node->inputs->count; place++) {
        if (node->inputs->items[place] >= 0) {
            self->reader_counts[node->inputs->items[place]]++;
        }
    }
    for (int place = 0; place < node->outputs->count; place++) {
        if (node->outputs->items[place] >= 0) {
            self->result->makers[node->outputs->items[place]] = user;
        }
    }
}

static ulna_status list_nodes(const survey *self, lite_context *context, const lite_integers *plan,
                              ulna_error *error) {
    for (size_t place = 0; place < self->result->count; place++) {
        lite_node *node = nullptr;
        lite_kernel *kernel = nullptr;
        if (context->get_node(context, plan->items[place], &node, &kernel) != LITE_OK) {
            return ulna_fail(error, ULNA_INVALID_MODEL, "the interpreter does not show its nodes");
        }
        self->result->list[place] =
            (claim){plan->items[place], ulna_delegate_operation(node, kernel)};
        note_uses(self, &self->result->list[place]);
    }
    return ULNA_OK;
}

ulna_status ulna_delegate_claim(const delegate *owner, lite_context *context, ulna_region *region,
                                claims *result, ulna_error *error) {
    lite_integers *plan = nullptr;
    if (context->get_plan(context, &plan) != LITE_OK) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the interpreter does not show its nodes");
    }
    const size_t count = (size_t)plan->count;
    const size_t tensor_count = context->tensor_count;
    *result = (claims){count, ulna_region_array(region, count, sizeof(claim)),
                       ulna_region_array(region, tensor_count, sizeof(claim *)),
                       ulna_region_array(region, 1 + count, sizeof(int))};
    const survey self = {owner,
                         context,
                         result,
                         ulna_region_array(region, tensor_count, sizeof(ulna_shape)),
                         ulna_region_array(region, tensor_count, sizeof(ulna_value *)),
                         ulna_region_array(region, tensor_count, sizeof(size_t))};
    if (result->list == nullptr || result->makers == nullptr || result->taken == nullptr ||
        self.shapes == nullptr || self.values == nullptr || self.reader_counts == nullptr) {
        return ulna_fail_memory(error);
    }
    for (size_t index = 0; index < tensor_count; index++) {
        self.shapes[index] = ulna_delegate_shape(&context->tensors[index]);
    }
    ULNA_TRY(list_nodes(&self, context, plan, error));
    for (size_t place = 0; place < count; place++) {
        judge(&self, &result->list[place]);
    }
    /* TFLite's own kernels want their weights made once, and by its own kernels. */
    for (claim *each = result->list; each < result->list + count; each++) {
        each->is_taken &= result->refusal_count == 0 || !each->makes_constants;
        if (each->is_taken) {
            result->taken->items[result->taken->count++] = each->index;
        }
    }
    return ULNA_OK;
}
