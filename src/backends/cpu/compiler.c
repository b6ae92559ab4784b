/* Building a cpu workload, and running its stages. */
#include "backends/cpu/compiler.h"

#include <math.h>

#include "backends/fusion.h"
#include "base/float_mode.h"
#include "ops/primitive.h"

static constexpr double LEAST_SHARE_CYCLES =
    2000; /* less work is not worth handing to another core */
/* Several tasks a thread let a fast one make up for a slow one, if each is this long. */
static constexpr double LEAST_SPARE_CYCLES = 20000;
static constexpr double MOST_TASKS_A_THREAD = 8;

typedef struct stage_job {
    const ulna_scheduled_stage *scheduled;
    const ulna_frame *frame;
} stage_job;

static void run_task(const void *argument, size_t task, size_t thread) {
    const stage_job *job = argument;
    const ulna_stage *stage = &job->scheduled->stage;
    const uint64_t turns = stage->turns;
    const uint32_t tasks = job->scheduled->tasks;
    uint8_t *scratch = (uint8_t *)job->frame->scratch + job->scheduled->scratch_offset;
    stage->run(stage->state, &(ulna_turns){.frame = job->frame,
                                           .first = (size_t)(turns * task / tasks),
                                           .end = (size_t)(turns * (task + 1) / tasks),
                                           .thread = thread,
                                           .scratch = scratch + thread * stage->scratch_size});
}

void ulna_cpu_run_stages(const ulna_cpu_stages *list, const ulna_frame *frame) {
    for (size_t index = 0; index < list->count; index++) {
        const stage_job job = {&list->stages[index], frame};
        const ulna_stage *stage = &job.scheduled->stage;
        if (job.scheduled->tasks == 1) {
            stage->run(stage->state,
                       &(ulna_turns){frame, 0, stage->turns, 0,
                                     (uint8_t *)frame->scratch + job.scheduled->scratch_offset});
        } else {
            ulna_thread_pool_run(frame->context->pool, run_task, &job, job.scheduled->tasks);
        }
    }
}

ulna_status ulna_cpu_run_workload(const ulna_workload *workload, const ulna_frame *frame) {
    const uint64_t mode = ulna_swap_float_mode(ULNA_KERNEL_FLOAT_MODE);
    ulna_cpu_run_stages(workload->state, frame);
    ulna_swap_float_mode(mode);
    return ULNA_OK;
}

static void *allocated(ulna_compiler *compiler, void *memory) {
    compiler->is_out_of_memory |= memory == nullptr;
    return memory;
}

void *ulna_cpu_allocate(ulna_compiler *compiler, size_t count, size_t size) {
    return allocated(compiler, ulna_region_array(compiler->compilation->region, count, size));
}

void *ulna_cpu_keep(ulna_compiler *compiler, const void *source, size_t size) {
    return allocated(compiler, ulna_region_copy(compiler->compilation->region, source, size));
}

static size_t append_input(ulna_compiler *compiler, ulna_value *value) {
    ulna_workload *workload = &compiler->workload;
    ulna_value **inputs =
        allocated(compiler, ulna_region_grow(compiler->compilation->region, compiler->inputs,
                                             workload->input_count, sizeof(ulna_value *)));
    if (compiler->is_out_of_memory) {
        return 0;
    }
    inputs[workload->input_count] = value;
    compiler->inputs = inputs;
    workload->inputs = inputs;
    return workload->input_count++;
}

const ulna_cpu_stages *ulna_cpu_begin_stages(ulna_compiler *compiler) {
    compiler->stages = ulna_cpu_allocate(compiler, 1, sizeof *compiler->stages);
    return compiler->stages;
}

bool ulna_cpu_begin(ulna_compiler *compiler, size_t position) {
    const ulna_node *node = compiler->compilation->nodes[position];
    compiler->position = position;
    compiler->inputs = nullptr;
    compiler->workload = (ulna_workload){.node = node,
                                         .output_count = node->output_count,
                                         .outputs = node->outputs,
                                         .run = ulna_cpu_run_workload,
                                         .state = ulna_cpu_begin_stages(compiler)};
    for (size_t index = 0; index < node->input_count; index++) {
        append_input(compiler, node->inputs[index]);
    }
    return !compiler->is_out_of_memory;
}

static ulna_slot slot_of(const ulna_value *value, size_t index) {
    if (value == nullptr) {
        return (ulna_slot){ULNA_SLOT_FIXED};
    }
    return (ulna_slot){ulna_is_constant(value) ? ULNA_SLOT_FIXED : ULNA_SLOT_INPUT, index,
                       value->tensor};
}

ulna_slot ulna_cpu_input(ulna_compiler *compiler, size_t index) {
    const ulna_node *node = compiler->workload.node;
    return slot_of(index < node->input_count ? node->inputs[index] : nullptr, index);
}

size_t ulna_cpu_add_input(ulna_compiler *compiler, ulna_value *value) {
    size_t index = 0;
    while (index < compiler->workload.input_count && compiler->inputs[index] != value) {
        index++;
    }
    return index < compiler->workload.input_count ? index : append_input(compiler, value);
}

ulna_slot ulna_cpu_read(ulna_compiler *compiler, ulna_value *value) {
    return slot_of(value, ulna_cpu_add_input(compiler, value));
}

ulna_slot ulna_cpu_output(const ulna_compiler *compiler) {
    return (ulna_slot){ULNA_SLOT_OUTPUT, 0, compiler->workload.outputs[0]->tensor};
}

static size_t reserve_scratch(ulna_compiler *compiler, size_t count, size_t size) {
    const size_t offset = compiler->workload.scratch_size;
    size_t total = 0;
    compiler->is_out_of_memory |=
        !ulna_checked_multiply(count, ulna_round_up(size, ULNA_ALIGNMENT), &total) ||
        !ulna_checked_add(offset, total, &compiler->workload.scratch_size);
    return offset;
}

ulna_slot ulna_cpu_scratch(ulna_compiler *compiler, ulna_type type, const ulna_shape *shape) {
    const ulna_tensor tensor = {.type = type, .shape = *shape};
    if (!compiler->is_out_of_memory) {
        compiler->stages->shares_scratch = true;
    }
    return (ulna_slot){ULNA_SLOT_SCRATCH, reserve_scratch(compiler, 1, ulna_tensor_size(&tensor)),
                       tensor};
}

ulna_slot ulna_cpu_scratch_bytes(ulna_compiler *compiler, size_t size) {
    return ulna_cpu_scratch(compiler, ULNA_UINT8, &(ulna_shape){1, {(int64_t)size}});
}

ulna_node *ulna_cpu_free_reader(const ulna_compiler *compiler, const ulna_value *value) {
    return ulna_free_reader(compiler->compilation, compiler->is_claimed, value);
}

ulna_node *ulna_cpu_follower(const ulna_compiler *compiler) {
    return ulna_cpu_free_reader(compiler, compiler->workload.outputs[0]);
}

void ulna_cpu_absorb(ulna_compiler *compiler, ulna_node *follower) {
    compiler->position = ulna_position_of(compiler->compilation, follower);
    compiler->is_claimed[compiler->position] = true;
    compiler->workload.outputs = follower->outputs;
    if (ulna_primitive_of(follower->op)->multiply_adds != nullptr) {
        compiler->workload.fused_multiply_adds +=
            ulna_primitive_of(follower->op)->multiply_adds(follower);
    }
}

size_t ulna_cpu_useful_tasks(const ulna_compiler *compiler, double cycles) {
    const double threads = (double)compiler->threads;
    if (compiler->threads == 1 || cycles < threads * LEAST_SPARE_CYCLES) {
        return (size_t)fmin(fmax(cycles / LEAST_SHARE_CYCLES, 1), threads);
    }
    return compiler->threads *
           (size_t)fmin(cycles / threads / LEAST_SPARE_CYCLES, MOST_TASKS_A_THREAD);
}

/* Turns that are few for their tasks would make some tasks twice as long as others. */
static uint32_t count_tasks(const ulna_compiler *compiler, const ulna_stage *stage) {
    const size_t tasks =
        ulna_cpu_useful_tasks(compiler, (double)stage->turns * (double)stage->turn_cycles);
    return (uint32_t)(tasks > compiler->threads && stage->turns < 4 * tasks
                          ? stage->turns
                          : ulna_min_size(tasks, stage->turns));
}

void ulna_cpu_run_now(const ulna_compiler *compiler, ulna_stage stage, void *scratch) {
    ulna_scheduled_stage only = {stage, count_tasks(compiler, &stage)};
    (void)ulna_cpu_run_workload(
        &(ulna_workload){.state = &(ulna_cpu_stages){1, &only}},
        &(ulna_frame){.context = compiler->compilation->context, .scratch = scratch});
}

void ulna_cpu_add_stage(ulna_compiler *compiler, ulna_stage stage) {
    ulna_cpu_stages *list = compiler->stages;
    if (compiler->is_out_of_memory || stage.turns == 0) {
        return;
    }
    ulna_scheduled_stage *stages =
        allocated(compiler, ulna_region_grow(compiler->compilation->region, list->stages,
                                             list->count, sizeof *stages));
    if (stages == nullptr) {
        return;
    }
    const uint32_t tasks = count_tasks(compiler, &stage);
    stage.scratch_size = ulna_round_up(stage.scratch_size, ULNA_ALIGNMENT);
    const size_t offset =
        reserve_scratch(compiler, tasks == 1 ? 1 : compiler->threads, stage.scratch_size);
    stages[list->count++] = (ulna_scheduled_stage){stage, tasks, offset};
    list->stages = stages;
}
