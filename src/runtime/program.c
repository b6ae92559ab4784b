/* Runs steps on tensors that are made once. Only their addresses change between runs, and those
 * are patched only when the base that they hang from has moved. */
#include "runtime/program.h"

#include <string.h>

#include "backends/signedness.h"
#include "base/clock.h"
#include "ops/primitive.h"
#include "runtime/storage.h"

typedef struct binding {
    void **address;
    size_t offset;
    ulna_device_buffer **buffer; /* null for a user on the host */
    struct binding *next;
} binding;

typedef struct base {
    unsigned char *address;
    ulna_device_buffer *buffer;
    binding *bindings;
    size_t size;
    bool is_needed_on_host;
} base;

typedef struct result {
    size_t size;
    size_t arena_offset;
    void *made; /* where the steps leave it, if that is not the output's own place */
} result;

struct ulna_program {
    ulna_steps steps;
    size_t arena_size;
    size_t scratch_offset;
    size_t input_count;
    size_t output_count;
    base *bases;
    result *results;
    ulna_tensor *outputs;
};

typedef struct linker {
    ulna_program *program;
    ulna_region *region;
    ulna_storage storage;
} linker;

static bool bind(linker *self, void **address, ulna_device_buffer **buffer,
                 const ulna_value *value) {
    const ulna_location *location = &self->storage.values[value->id];
    *address = value->is_spent ? nullptr : location->fixed;
    if (location->base == ULNA_NO_BASE) {
        return true;
    }
    base *home = &self->program->bases[location->base];
    home->is_needed_on_host |= buffer == nullptr || location->offset != 0;
    home->bindings = ulna_region_copy(self->region,
                                      &(binding){address, location->offset, buffer, home->bindings},
                                      sizeof(binding));
    return home->bindings != nullptr;
}

static ulna_tensor *link_tensors(linker *self, ulna_value *const *values, size_t count,
                                 ulna_device_buffer **buffers) {
    ulna_tensor *tensors = ulna_region_array(self->region, count, sizeof *tensors);
    for (size_t index = 0; tensors != nullptr && index < count; index++) {
        tensors[index] =
            values[index] == nullptr ? (ulna_tensor){.name = ""} : values[index]->tensor;
        if (values[index] != nullptr &&
            !bind(self, &tensors[index].data, buffers == nullptr ? nullptr : &buffers[index],
                  values[index])) {
            return nullptr;
        }
    }
    return tensors;
}

static bool link_step(linker *self, ulna_step *step) {
    const ulna_workload *workload = &step->workload;
    ulna_device_buffer **output_buffers = nullptr;
    if (step->has_own_memory) {
        step->buffers =
            ulna_region_array(self->region, workload->input_count + workload->output_count,
                              sizeof(ulna_device_buffer *));
        if (step->buffers == nullptr) {
            return false;
        }
        output_buffers = step->buffers + workload->input_count;
    }
    step->inputs = link_tensors(self, workload->inputs, workload->input_count, step->buffers);
    step->outputs = link_tensors(self, workload->outputs, workload->output_count, output_buffers);
    return step->inputs != nullptr && step->outputs != nullptr;
}

static bool link_steps(linker *self) {
    for (size_t index = 0; index < self->program->steps.count; index++) {
        if (!link_step(self, &self->program->steps.list[index])) {
            return false;
        }
    }
    return true;
}

static bool link_results(linker *self, const ulna_graph *graph) {
    ulna_program *program = self->program;
    for (size_t index = 0; index < program->output_count; index++) {
        const ulna_value *value = graph->results.inputs[index];
        program->outputs[index] = value->tensor;
        program->results[index] = (result){.size = ulna_tensor_size(&value->tensor),
                                           .arena_offset = self->storage.output_offsets[index]};
        const size_t own = ULNA_FIRST_INPUT_BASE + program->input_count + index;
        program->bases[own].size = program->results[index].size;
        if (self->storage.values[value->id].base == own) {
            continue;
        }
        program->bases[own].is_needed_on_host = true;
        if (!bind(self, &program->results[index].made, nullptr, value)) {
            return false;
        }
    }
    return true;
}

static bool link_program(linker *self, const ulna_graph *graph) {
    ulna_program *program = self->program;
    program->arena_size = self->storage.arena_size;
    program->scratch_offset = self->storage.scratch_offset;
    program->input_count = graph->input_count;
    program->output_count = graph->results.input_count;
    const size_t base_count = ULNA_FIRST_INPUT_BASE + program->input_count + program->output_count;
    program->bases = ulna_region_array(self->region, base_count, sizeof(base));
    program->results = ulna_region_array(self->region, program->output_count, sizeof(result));
    program->outputs = ulna_region_array(self->region, program->output_count, sizeof(ulna_tensor));
    return program->bases != nullptr && program->results != nullptr &&
           program->outputs != nullptr && link_steps(self) && link_results(self, graph);
}

static ulna_status build(ulna_graph *graph, ulna_region *workspace, ulna_program *program,
                         const ulna_run_scope *run) {
    const ulna_plan *plan = run->plan;
    ulna_error *error = run->error;
    ULNA_TRY(ulna_partition(plan, run->sessions, graph, workspace, &program->steps, error));
    linker self = {.program = program, .region = graph->region};
    const bool may_share = ulna_is_enabled(plan->rewrites, ULNA_SHARE_MEMORY);
    return ulna_plan_storage(graph, &program->steps, may_share, workspace, &self.storage) &&
                   link_program(&self, graph)
               ? ULNA_OK
               : ulna_fail_memory(error);
}

ulna_status ulna_program_create(ulna_graph *graph, ulna_program **program,
                                const ulna_run_scope *run) {
    *program = ulna_region_array(graph->region, 1, sizeof **program);
    if (*program == nullptr) {
        return ulna_fail_memory(run->error);
    }
    ulna_region workspace = {.allocator = graph->region->allocator};
    const ulna_status status = build(graph, &workspace, *program, run);
    ulna_region_clear(&workspace);
    return status;
}

void ulna_program_clear(ulna_program *program) {
    for (size_t index = 0; program != nullptr && index < program->steps.count; index++) {
        const ulna_workload *workload = &program->steps.list[index].workload;
        if (workload->release != nullptr) {
            workload->release(workload);
        }
    }
}

size_t ulna_program_arena_size(const ulna_program *program) {
    return program->arena_size;
}

bool ulna_program_takes_buffer(const ulna_program *program, size_t index, size_t size) {
    const base *home = &program->bases[ULNA_FIRST_INPUT_BASE + index];
    return !home->is_needed_on_host && size >= home->size;
}

static void move_base(base *moved, unsigned char *address, ulna_device_buffer *buffer) {
    if (moved->address == address && moved->buffer == buffer) {
        return;
    }
    moved->address = address;
    moved->buffer = buffer;
    for (const binding *bound = moved->bindings; bound != nullptr; bound = bound->next) {
        *bound->address = buffer == nullptr ? address + bound->offset : nullptr;
        if (bound->buffer != nullptr) {
            *bound->buffer = buffer;
        }
    }
}

static ulna_device_buffer *buffer_at(const ulna_arguments *arguments, size_t index) {
    return arguments->buffers == nullptr ? nullptr : arguments->buffers[index];
}

static void settle_addresses(ulna_program *program, unsigned char *arena,
                             const ulna_arguments *arguments) {
    base *next = program->bases;
    move_base(next++, arena, nullptr);
    for (size_t index = 0; index < program->input_count; index++) {
        move_base(next++, arguments->inputs[index].data, buffer_at(arguments, index));
    }
    for (size_t index = 0; index < program->output_count; index++) {
        const result *output = &program->results[index];
        const ulna_buffer *target =
            arguments->targets == nullptr ? nullptr : &arguments->targets[index];
        const bool fits =
            target != nullptr && target->data != nullptr && target->size >= output->size;
        program->outputs[index].data = fits ? target->data : arena + output->arena_offset;
        move_base(next++, program->outputs[index].data,
                  buffer_at(arguments, program->input_count + index));
    }
}

ulna_status ulna_report_layer(const ulna_run_scope *run, const ulna_node *node, ulna_layer *layer) {
    const ulna_primitive *primitive = ulna_primitive_of(node->op);
    layer->name = node->name;
    layer->operator_name = node->operator_name;
    layer->multiply_adds +=
        primitive->multiply_adds == nullptr ? 0 : primitive->multiply_adds(node);
    if (!run->on_layer(run->user, layer)) {
        return ulna_fail(run->error, ULNA_CANCELLED,
                         "the layer callback cancelled the run after node '%.200s'", node->name);
    }
    return ULNA_OK;
}

static ulna_status run_step(const ulna_step *step, ulna_frame *frame) {
    frame->inputs = step->inputs;
    frame->outputs = step->outputs;
    if (step->has_own_memory) {
        frame->input_buffers = step->buffers;
        frame->output_buffers = step->buffers + step->workload.input_count;
    }
    const ulna_status status = step->workload.run(&step->workload, frame);
    if (status != ULNA_OK && !step->has_own_memory) {
        ulna_error_locate(frame->error, step->workload.node);
    }
    return status;
}

/* Changes the address of each reusable input that has the old one. */
static void repoint_reused_inputs(const ulna_step *step, const void *old, void *address) {
    for (uint32_t bits = step->workload.reusable_inputs; bits != 0; bits &= bits - 1) {
        const size_t index = (size_t)__builtin_ctz(bits);
        if (index < step->workload.input_count && step->workload.inputs[index] != nullptr &&
            step->inputs[index].data == old) {
            step->inputs[index].data = address;
        }
    }
}

static ulna_status run_watched_step(const ulna_step *step, ulna_frame *frame,
                                    const ulna_run_scope *run) {
    const uint64_t start = ulna_nanoseconds();
    ULNA_TRY(run_step(step, frame));
    ulna_layer layer = {.nanoseconds = ulna_nanoseconds() - start,
                        .multiply_adds = step->workload.fused_multiply_adds,
                        .backend = step->backend,
                        .kernel = step->workload.kernel,
                        .input_count = step->workload.input_count,
                        .inputs = step->inputs,
                        .output_count = step->workload.output_count,
                        .outputs = step->outputs};
    /* An input that has been overwritten is shown with no data. */
    repoint_reused_inputs(step, step->outputs[0].data, nullptr);
    ulna_swap_declared(&step->workload, step->inputs, step->outputs);
    const ulna_status status = ulna_report_layer(run, step->workload.node, &layer);
    ulna_swap_declared(&step->workload, step->inputs, step->outputs);
    repoint_reused_inputs(step, nullptr, step->outputs[0].data);
    return status;
}

typedef struct relay {
    ulna_watcher watcher;
    const ulna_run_scope *run;
} relay;

static ulna_status pass_on(const ulna_watcher *watcher, const ulna_node *node, ulna_layer *layer) {
    return ulna_report_layer(((const relay *)watcher)->run, node, layer);
}

ulna_status ulna_program_run(ulna_program *program, ulna_buffer *arena, ulna_arguments *arguments,
                             const ulna_run_scope *run) {
    const ulna_context *context = run->plan->context;
    if (arguments->arena.data != nullptr) {
        arena = &arguments->arena;
        if (arena->size < program->arena_size || (uintptr_t)arena->data % ULNA_ALIGNMENT != 0) {
            return ulna_fail(run->error, ULNA_INVALID_ARGUMENT,
                             "the arena has %zu bytes; the run needs %zu, aligned to %d",
                             arena->size, program->arena_size, ULNA_ALIGNMENT);
        }
    } else if (!ulna_buffer_reserve(&context->allocator, arena, program->arena_size, 0)) {
        return ulna_fail(run->error, ULNA_OUT_OF_MEMORY,
                         "out of memory: the run needs %zu bytes for its tensors",
                         program->arena_size);
    }
    settle_addresses(program, arena->data, arguments);
    const relay callback = {{pass_on}, run};
    ulna_frame frame = {.context = context,
                        .watcher = run->on_layer == nullptr ? nullptr : &callback.watcher,
                        .scratch = (unsigned char *)arena->data + program->scratch_offset,
                        .error = run->error};
    for (size_t index = 0; index < program->steps.count; index++) {
        const ulna_step *step = &program->steps.list[index];
        ULNA_TRY(ulna_check_stop(run));
        ULNA_TRY(run->on_layer == nullptr || step->has_own_memory || step->workload.shows_own_layers
                     ? run_step(step, &frame)
                     : run_watched_step(step, &frame, run));
    }
    for (size_t index = 0; index < program->output_count; index++) {
        const result *output = &program->results[index];
        if (output->made != nullptr && output->made != program->outputs[index].data) {
            memcpy(program->outputs[index].data, output->made, output->size);
        }
    }
    arguments->outputs = program->outputs;
    return ULNA_OK;
}
