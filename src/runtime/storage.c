/* Gathers values into blocks of memory, finds how long each block lives, and places the blocks.
 *
 * Values share a block in three ways: a view lies on its input, an input of a join lies inside the
 * join's output, and a step's output takes over an input that nothing reads afterwards.
 */
#include "runtime/storage.h"

#include "backends/arena.h"
#include "base/arithmetic.h"

typedef struct holding {
    ulna_block block;
    bool is_touched;
    size_t base;           /* ULNA_ARENA_BASE, unless it is an output's own */
    struct holding *taken; /* the block that this one took over, and now stands for */
} holding;

/* What is known of a value that is no view. */
typedef struct tenant {
    holding *holding; /* null for inputs, constants and empty values */
    size_t offset;
    size_t input_base;
    bool is_output;
} tenant;

typedef struct planner {
    const ulna_graph *graph;
    ulna_steps *steps;
    const ulna_value **sources; /* by id: what a view lies on; null for other values */
    tenant *tenants;            /* by id */
    holding *holdings;
    size_t holding_count;
} planner;

static const ulna_value *source_of(const planner *self, const ulna_value *value) {
    return self->sources[value->id] == nullptr ? value : self->sources[value->id];
}

static tenant *tenant_of(const planner *self, const ulna_value *value) {
    return &self->tenants[source_of(self, value)->id];
}

static holding *holding_of(const planner *self, const ulna_value *value) {
    holding *found = value == nullptr ? nullptr : tenant_of(self, value)->holding;
    return found != nullptr && found->taken != nullptr ? found->taken : found;
}

static holding *add_holding(planner *self, size_t size) {
    holding *added = &self->holdings[self->holding_count++];
    added->block.size = size;
    return added;
}

static void find_sources(planner *self) {
    const ulna_graph *graph = self->graph;
    for (size_t index = 0; index < graph->input_count; index++) {
        self->tenants[graph->inputs[index]->id].input_base = ULNA_FIRST_INPUT_BASE + index;
    }
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        if (ulna_is_alias(node)) {
            self->sources[node->outputs[0]->id] = source_of(self, node->inputs[0]);
        }
    }
    for (size_t index = 0; index < graph->results.input_count; index++) {
        tenant_of(self, graph->results.inputs[index])->is_output = true;
    }
}

/* Has the inputs of a join made inside its output. Returns whether they all are. */
static bool house_parts(planner *self, const ulna_workload *join) {
    const tenant *whole = tenant_of(self, join->outputs[0]);
    size_t offset = whole->offset;
    bool are_all_housed = true;
    for (size_t index = 0; index < join->input_count; index++) {
        const ulna_value *source = source_of(self, join->inputs[index]);
        const size_t size = ulna_tensor_size(&source->tensor);
        tenant *part = &self->tenants[source->id];
        if (size > 0 && source->producer != nullptr && part->holding == nullptr &&
            !part->is_output) {
            *part = (tenant){.holding = whole->holding, .offset = offset};
        } else {
            are_all_housed &= size == 0;
        }
        offset += size;
    }
    return are_all_housed;
}

/* Goes backwards, so that a join's output has its place before its inputs ask for theirs. */
static void house_values(planner *self) {
    ulna_steps *steps = self->steps;
    size_t first_kept = steps->count;
    for (size_t place = steps->count; place-- > 0;) {
        const ulna_step *step = &steps->list[place];
        for (size_t index = 0; index < step->workload.output_count; index++) {
            const ulna_value *output = step->workload.outputs[index];
            const size_t size = ulna_tensor_size(&output->tensor);
            if (size > 0 && tenant_of(self, output)->holding == nullptr) {
                tenant_of(self, output)->holding = add_holding(self, size);
            }
        }
        const bool is_concat = step->is_join && step->workload.node->op == ULNA_OP_CONCAT;
        if (!is_concat || !house_parts(self, &step->workload)) {
            steps->list[--first_kept] = *step;
        }
    }
    steps->list += first_kept;
    steps->count -= first_kept;
}

static void touch(holding *touched, size_t step) {
    if (touched != nullptr) {
        touched->block.first = touched->is_touched ? touched->block.first : step;
        touched->block.last = step;
        touched->is_touched = true;
    }
}

static void touch_all(const planner *self, ulna_value *const *values, size_t count, size_t step) {
    for (size_t index = 0; index < count; index++) {
        touch(holding_of(self, values[index]), step);
    }
}

static void find_lifetimes(const planner *self) {
    for (size_t step = 0; step < self->steps->count; step++) {
        const ulna_workload *workload = &self->steps->list[step].workload;
        touch_all(self, workload->inputs, workload->input_count, step);
        touch_all(self, workload->outputs, workload->output_count, step);
    }
    const ulna_node *results = &self->graph->results;
    touch_all(self, results->inputs, results->input_count, self->steps->count);
}

static bool is_reusable(const ulna_workload *workload, size_t index) {
    const ulna_tensor *input = &workload->inputs[index]->tensor;
    const ulna_tensor *output = &workload->outputs[0]->tensor;
    return index < 8 * sizeof workload->reusable_inputs &&
           (workload->reusable_inputs >> index & 1) != 0 &&
           ulna_tensor_size(input) == ulna_tensor_size(output) &&
           ulna_type_size(input->type) == ulna_type_size(output->type);
}

/* Whether every way in which the workload reads the block lets it be overwritten. */
static bool may_overwrite(const planner *self, const ulna_workload *workload, const holding *read) {
    for (size_t index = 0; index < workload->input_count; index++) {
        if (holding_of(self, workload->inputs[index]) == read && !is_reusable(workload, index)) {
            return false;
        }
    }
    return true;
}

static void take_over_input(const planner *self, size_t step) {
    const ulna_workload *workload = &self->steps->list[step].workload;
    if (workload->reusable_inputs == 0) {
        return;
    }
    const size_t size = ulna_tensor_size(&workload->outputs[0]->tensor);
    holding *written = holding_of(self, workload->outputs[0]);
    if (written == nullptr || written->block.size != size) {
        return;
    }
    for (size_t index = 0; index < workload->input_count; index++) {
        holding *read = holding_of(self, workload->inputs[index]);
        if (read != nullptr && read->block.last == step && read->block.size == size &&
            may_overwrite(self, workload, read)) {
            read->block.last = written->block.last;
            written->taken = read;
            written->block.size = 0;
            return;
        }
    }
}

/* Gives each output a block of its own: the one that it is made in, or else one to be copied to. */
static void claim_outputs(planner *self, holding **claimed) {
    const ulna_graph *graph = self->graph;
    for (size_t index = 0; index < graph->results.input_count; index++) {
        const ulna_value *output = graph->results.inputs[index];
        claimed[index] = holding_of(self, output);
        if (claimed[index] == nullptr || claimed[index]->base != ULNA_ARENA_BASE) {
            claimed[index] = add_holding(self, ulna_tensor_size(&output->tensor));
            touch(claimed[index], self->steps->count);
        }
        claimed[index]->base = ULNA_FIRST_INPUT_BASE + graph->input_count + index;
    }
}

static bool place_holdings(const planner *self, ulna_region *workspace, ulna_storage *storage) {
    ulna_block *blocks = ulna_region_array(workspace, self->holding_count, sizeof *blocks);
    if (blocks == nullptr) {
        return false;
    }
    for (size_t index = 0; index < self->holding_count; index++) {
        blocks[index] = self->holdings[index].block;
    }
    if (!ulna_plan_arena(blocks, self->holding_count, self->steps->count + 1, workspace,
                         &storage->scratch_offset)) {
        return false;
    }
    for (size_t index = 0; index < self->holding_count; index++) {
        self->holdings[index].block = blocks[index];
    }
    size_t scratch_size = 0;
    for (size_t step = 0; step < self->steps->count; step++) {
        scratch_size = ulna_max_size(scratch_size, self->steps->list[step].workload.scratch_size);
    }
    return ulna_checked_add(storage->scratch_offset, scratch_size, &storage->arena_size);
}

static ulna_location locate(const planner *self, const ulna_value *value) {
    const ulna_value *source = source_of(self, value);
    const tenant *lodged = tenant_of(self, value);
    const holding *held = holding_of(self, value);
    if (ulna_is_constant(source)) {
        return (ulna_location){.base = ULNA_NO_BASE, .fixed = source->tensor.data};
    }
    if (held == nullptr) {
        /* An empty value needs some address, since only an absent one has none. */
        const bool is_empty = ulna_tensor_size(&value->tensor) == 0;
        return (ulna_location){.base = is_empty ? ULNA_ARENA_BASE : lodged->input_base};
    }
    const size_t start = held->base == ULNA_ARENA_BASE ? held->block.offset : 0;
    return (ulna_location){.base = held->base, .offset = start + lodged->offset};
}

static void locate_all(const planner *self, ulna_value *const *values, size_t count,
                       ulna_storage *storage) {
    for (size_t index = 0; index < count; index++) {
        if (values[index] != nullptr) {
            storage->values[values[index]->id] = locate(self, values[index]);
        }
    }
}

static void locate_values(const planner *self, ulna_storage *storage) {
    for (size_t step = 0; step < self->steps->count; step++) {
        const ulna_workload *workload = &self->steps->list[step].workload;
        locate_all(self, workload->inputs, workload->input_count, storage);
        locate_all(self, workload->outputs, workload->output_count, storage);
    }
    locate_all(self, self->graph->results.inputs, self->graph->results.input_count, storage);
}

bool ulna_plan_storage(const ulna_graph *graph, ulna_steps *steps, bool may_share,
                       ulna_region *workspace, ulna_storage *storage) {
    const size_t output_count = graph->results.input_count;
    size_t most_holdings = output_count;
    for (size_t step = 0; step < steps->count; step++) {
        most_holdings += steps->list[step].workload.output_count;
    }
    planner self = {.graph = graph,
                    .steps = steps,
                    .sources =
                        ulna_region_array(workspace, graph->value_count, sizeof(ulna_value *)),
                    .tenants = ulna_region_array(workspace, graph->value_count, sizeof(tenant)),
                    .holdings = ulna_region_array(workspace, most_holdings, sizeof(holding))};
    holding **claimed = ulna_region_array(workspace, output_count, sizeof(holding *));
    storage->values = ulna_region_array(workspace, graph->value_count, sizeof(ulna_location));
    storage->output_offsets = ulna_region_array(workspace, output_count, sizeof(size_t));
    if (self.sources == nullptr || self.tenants == nullptr || self.holdings == nullptr ||
        claimed == nullptr || storage->values == nullptr || storage->output_offsets == nullptr) {
        return false;
    }
    find_sources(&self);
    house_values(&self);
    find_lifetimes(&self);
    for (size_t step = 0; may_share && step < steps->count; step++) {
        take_over_input(&self, step);
    }
    claim_outputs(&self, claimed);
    if (!place_holdings(&self, workspace, storage)) {
        return false;
    }
    locate_values(&self, storage);
    for (size_t index = 0; index < output_count; index++) {
        storage->output_offsets[index] = claimed[index]->block.offset;
    }
    return true;
}
