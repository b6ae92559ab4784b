/* Cuts a graph into one stage for each wave of its schedule. A stage is a lone node, or a
 * graph with an executor of its own. What a stage makes stays in its memory for later ones. */
#include "runtime/stages.h"

#include "runtime/control_flow.h"
#include "runtime/interpreter.h"
#include "runtime/schedule.h"

#define NO_RESULT SIZE_MAX

/* One output of one stage. */
typedef struct origin {
    const struct stage *stage; /* null for a constant */
    size_t index;
    const ulna_tensor *constant;
} origin;

typedef struct stage {
    /* It runs by the first of these three that it has. */
    ulna_control_flow *control_flow;
    ulna_interpreter *interpreter;
    ulna_executor executor;
    size_t input_count;
    origin *origins;
    ulna_tensor *inputs;
    size_t output_count;
    size_t *results; /* for each output: which of the whole graph's it is, or NO_RESULT */
    ulna_buffer *targets;
    const ulna_tensor *outputs;
    struct stage *next;
} stage;

struct ulna_stages {
    stage caller; /* its outputs are the graph's inputs, and the real stages follow it */
    ulna_tensor *outputs;
};

typedef struct cutter {
    const ulna_graph *graph;
    size_t depth;
    ulna_schedule schedule;
    origin *origins;     /* by value id */
    ulna_value **copies; /* by value id: in the latest stage that needed it */
    stage *last;
    ulna_graph *part; /* the last stage's graph */
} cutter;

bool ulna_needs_stages(const ulna_graph *graph) {
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        if (node->bodies[0] != nullptr) {
            return true;
        }
        for (size_t index = 0; index < node->input_count; index++) {
            if (ulna_waits_on_input(node, index)) {
                return true;
            }
        }
    }
    return false;
}

static bool add_stage(cutter *self) {
    self->last->next = ulna_region_array(self->graph->region, 1, sizeof(stage));
    if (self->last->next == nullptr) {
        return false;
    }
    self->last = self->last->next;
    return true;
}

static bool add_origin(cutter *self, const ulna_value *value) {
    static const ulna_tensor ABSENT = {.name = ""};
    stage *last = self->last;
    last->origins =
        ulna_region_grow(self->graph->region, last->origins, last->input_count, sizeof(origin));
    if (last->origins == nullptr) {
        return false;
    }
    origin *added = &last->origins[last->input_count++];
    if (value == nullptr || ulna_is_constant(value)) {
        *added = (origin){.constant = value == nullptr ? &ABSENT : &value->tensor};
    } else {
        *added = self->origins[value->id];
    }
    return true;
}

static bool finish_stage(cutter *self) {
    stage *last = self->last;
    ulna_region *region = self->graph->region;
    last->inputs = ulna_region_array(region, last->input_count, sizeof *last->inputs);
    last->targets = ulna_region_array(region, last->output_count, sizeof *last->targets);
    return last->inputs != nullptr && last->targets != nullptr;
}

static bool cut_lone_node(cutter *self, const ulna_node *node) {
    if (!add_stage(self)) {
        return false;
    }
    stage *last = self->last;
    if (node->bodies[0] != nullptr) {
        last->control_flow = ulna_control_flow_create(node, self->depth, self->graph->region);
    } else {
        last->interpreter = ulna_interpreter_create(node, self->graph->region);
    }
    for (size_t index = 0; index < node->input_count; index++) {
        if (!add_origin(self, node->inputs[index])) {
            return false;
        }
    }
    for (size_t index = 0; index < node->output_count; index++) {
        self->origins[node->outputs[index]->id] = (origin){.stage = last, .index = index};
    }
    return (last->control_flow != nullptr || last->interpreter != nullptr) && finish_stage(self);
}

static bool start_part(cutter *self) {
    self->part = ulna_graph_create(self->graph->region);
    return self->part != nullptr && add_stage(self);
}

/* Gives the part its copy of a value: a constant, or else an input. */
static bool import_value(cutter *self, const ulna_value *value) {
    if (value == nullptr ||
        (self->copies[value->id] != nullptr && self->copies[value->id]->graph == self->part)) {
        return true;
    }
    self->copies[value->id] = nullptr;
    ulna_value *copy = ulna_graph_copy_value(self->part, value, self->copies);
    return copy != nullptr &&
           (ulna_is_constant(value) ||
            (ulna_graph_append_input(self->part, copy) && add_origin(self, value)));
}

static bool export_value(cutter *self, const ulna_value *value, size_t result) {
    stage *last = self->last;
    last->results =
        ulna_region_grow(self->graph->region, last->results, last->output_count, sizeof(size_t));
    if (last->results == nullptr ||
        !ulna_graph_append_output(self->part, self->copies[value->id])) {
        return false;
    }
    self->origins[value->id] = (origin){.stage = last, .index = last->output_count};
    last->results[last->output_count++] = result;
    return true;
}

/* Exports a value once for each output of the graph that it is, or else once if it is read later.
 */
static bool export_if_needed(cutter *self, const ulna_value *value) {
    const size_t *waves = self->schedule.waves;
    bool is_read_later = false;
    for (const ulna_use *use = value->uses; use != nullptr; use = use->next) {
        if (use->node == &self->graph->results && !export_value(self, value, use->index)) {
            return false;
        }
        is_read_later |= waves[use->node->id] > waves[value->producer->id];
    }
    return !is_read_later || self->origins[value->id].stage != nullptr ||
           export_value(self, value, NO_RESULT);
}

static bool move_node(cutter *self, const ulna_node *node) {
    for (size_t index = 0; index < node->input_count; index++) {
        if (!import_value(self, node->inputs[index])) {
            return false;
        }
    }
    if (ulna_graph_copy_node(self->part, node, self->copies, nullptr) == nullptr) {
        return false;
    }
    for (size_t index = 0; index < node->output_count; index++) {
        if (!export_if_needed(self, node->outputs[index])) {
            return false;
        }
    }
    return true;
}

static bool finish_part(cutter *self) {
    const ulna_graph *part = self->part;
    bool *is_baked = ulna_region_array(part->region, part->input_count, sizeof *is_baked);
    for (size_t index = 0; is_baked != nullptr && index < part->input_count; index++) {
        for (const ulna_use *use = part->inputs[index]->uses; use != nullptr; use = use->next) {
            is_baked[index] |=
                use->node != &part->results && ulna_waits_on_input(use->node, use->index);
        }
    }
    self->last->executor =
        (ulna_executor){.graph = part, .is_baked = is_baked, .depth = self->depth};
    return is_baked != nullptr && finish_stage(self);
}

static bool cut_wave(cutter *self, const ulna_node *const *nodes, size_t count) {
    if (self->schedule.is_lone[nodes[0]->id]) {
        return cut_lone_node(self, nodes[0]);
    }
    if (!start_part(self)) {
        return false;
    }
    for (size_t index = 0; index < count; index++) {
        if (!move_node(self, nodes[index])) {
            return false;
        }
    }
    return finish_part(self);
}

/* A last stage delivers the outputs that no part makes: inputs, constants, lone nodes' results. */
static bool cut_deliveries(cutter *self) {
    const ulna_node *results = &self->graph->results;
    self->part = nullptr;
    for (size_t index = 0; index < results->input_count; index++) {
        const ulna_value *value = results->inputs[index];
        if (value->producer != nullptr && !self->schedule.is_lone[value->producer->id]) {
            continue;
        }
        if ((self->part == nullptr && !start_part(self)) || !import_value(self, value) ||
            !export_value(self, value, index)) {
            return false;
        }
    }
    return self->part == nullptr || finish_part(self);
}

static bool cut(cutter *self, const ulna_run_scope *run, ulna_region *workspace) {
    const ulna_graph *graph = self->graph;
    const ulna_schedule *schedule = &self->schedule;
    self->origins = ulna_region_array(workspace, graph->value_count, sizeof(origin));
    self->copies = ulna_region_array(workspace, graph->value_count, sizeof(ulna_value *));
    if (self->origins == nullptr || self->copies == nullptr ||
        !ulna_schedule_graph(graph, run, workspace, &self->schedule)) {
        return false;
    }
    for (size_t index = 0; index < graph->input_count; index++) {
        self->origins[graph->inputs[index]->id] = (origin){.stage = self->last, .index = index};
    }
    for (size_t first = 0, end = 0; first < schedule->node_count; first = end) {
        const size_t wave = schedule->waves[schedule->nodes[first]->id];
        while (end < schedule->node_count && schedule->waves[schedule->nodes[end]->id] == wave) {
            end++;
        }
        if (!cut_wave(self, &schedule->nodes[first], end - first)) {
            return false;
        }
    }
    return cut_deliveries(self);
}

ulna_status ulna_stages_create(const ulna_graph *graph, size_t depth, ulna_stages **stages,
                               const ulna_run_scope *run) {
    ulna_stages *made = ulna_region_array(graph->region, 1, sizeof *made);
    *stages = made;
    if (made == nullptr) {
        return ulna_fail_memory(run->error);
    }
    made->outputs =
        ulna_region_array(graph->region, graph->results.input_count, sizeof(ulna_tensor));
    cutter self = {.graph = graph, .depth = depth, .last = &made->caller};
    ulna_region workspace = {.allocator = graph->region->allocator};
    const bool is_whole = made->outputs != nullptr && cut(&self, run, &workspace);
    ulna_region_clear(&workspace);
    return is_whole ? ULNA_OK : ulna_fail_memory(run->error);
}

void ulna_stages_clear(ulna_stages *stages, const ulna_allocator *allocator) {
    for (stage *each = stages == nullptr ? nullptr : stages->caller.next; each != nullptr;
         each = each->next) {
        ulna_control_flow_clear(each->control_flow, allocator);
        ulna_interpreter_clear(each->interpreter, allocator);
        ulna_executor_clear(&each->executor, allocator);
    }
}

static ulna_status run_stage(stage *self, const ulna_buffer *targets, const ulna_run_scope *run) {
    for (size_t index = 0; index < self->input_count; index++) {
        const origin *from = &self->origins[index];
        self->inputs[index] =
            from->stage == nullptr ? *from->constant : from->stage->outputs[from->index];
    }
    for (size_t index = 0; targets != nullptr && index < self->output_count; index++) {
        if (self->results[index] != NO_RESULT) {
            self->targets[index] = targets[self->results[index]];
        }
    }
    ulna_arguments arguments = {.inputs = self->inputs,
                                .targets = targets == nullptr ? nullptr : self->targets};
    if (self->control_flow != nullptr) {
        ULNA_TRY(ulna_control_flow_run(self->control_flow, &arguments, run));
    } else if (self->interpreter != nullptr) {
        ULNA_TRY(ulna_interpreter_run(self->interpreter, &arguments, run));
    } else {
        ULNA_TRY(ulna_executor_run(&self->executor, &arguments, run));
    }
    self->outputs = arguments.outputs;
    return ULNA_OK;
}

ulna_status ulna_stages_run(ulna_stages *stages, ulna_arguments *arguments,
                            const ulna_run_scope *run) {
    stages->caller.outputs = arguments->inputs;
    for (stage *each = stages->caller.next; each != nullptr; each = each->next) {
        ULNA_TRY(run_stage(each, arguments->targets, run));
        for (size_t index = 0; index < each->output_count; index++) {
            if (each->results[index] != NO_RESULT) {
                stages->outputs[each->results[index]] = each->outputs[index];
            }
        }
    }
    arguments->outputs = stages->outputs;
    return ULNA_OK;
}
