/* Running a group of workloads band by band. See row_group.h. */
#include "backends/cpu/row_group.h"

#include <string.h>

#include "backends/signedness.h"
#include "base/clock.h"

enum { TURNS_A_THREAD = 4 };

/* What a thread's buffers hold. */
typedef struct progress {
    alignas(ULNA_ALIGNMENT) size_t next_band; /* counted through the batch */
    ulna_rows windows[ULNA_MOST_MEMBERS];
} progress;

typedef struct group_plan {
    ulna_row_group group;
    ulna_workload workloads[ULNA_MOST_MEMBERS];
    size_t positions[ULNA_MOST_MEMBERS][ULNA_MOST_MEMBER_INPUTS]; /* of inputs from outside */
    size_t buffers[ULNA_MOST_MEMBERS]; /* in a thread's scratch memory, after the members' own */
    size_t bands_an_image;
    size_t bands;
    size_t turns;
    size_t threads;
    ulna_slot progress;
} group_plan;

static size_t reached_row(const ulna_row_reach *reach, size_t row, int64_t offset, size_t height) {
    const int64_t place = (int64_t)row * reach->stride + offset;
    return place < 0 ? 0 : ulna_min_size((size_t)(place / reach->divisor), height);
}

/* The rows of an input that some rows of a member read. A residual may be the first input too. */
static ulna_rows rows_read(const ulna_member *member, size_t input, size_t height, ulna_rows rows) {
    const ulna_row_reach *reach = &member->stages->reach;
    if (input > 0 || reach->stride == 0) {
        return rows;
    }
    ulna_rows read = {
        reached_row(reach, rows.first, reach->lowest, height),
        reached_row(reach, rows.end, reach->highest - reach->stride + reach->divisor, height)};
    if (height == member->height) {
        read =
            (ulna_rows){ulna_min_size(read.first, rows.first), ulna_max_size(read.end, rows.end)};
    }
    return read;
}

void ulna_advance_windows(const ulna_row_group *group, size_t band, ulna_rows *windows,
                          ulna_rows *computed) {
    ulna_rows needs[ULNA_MOST_MEMBERS];
    for (size_t index = 0; index < group->count; index++) {
        needs[index] = index + 1 < group->count
                           ? (ulna_rows){SIZE_MAX, 0}
                           : (ulna_rows){band * group->band_rows, (band + 1) * group->band_rows};
    }
    for (size_t index = group->count; index-- > 0;) {
        const ulna_member *member = &group->members[index];
        const size_t multiple = ulna_max_size(member->stages->reach.multiple, 1);
        const size_t first = needs[index].first - needs[index].first % multiple;
        const size_t start = ulna_max_size(windows[index].end, first);
        const size_t end = ulna_min_size(ulna_round_up(needs[index].end, multiple), member->height);
        computed[index] = (ulna_rows){start, ulna_max_size(start, end)};
        windows[index] = (ulna_rows){first, computed[index].end};
        for (size_t input = 0; input < member->workload->input_count; input++) {
            const int maker = member->makers[input];
            if (maker != ULNA_OUTSIDE) {
                const ulna_rows read =
                    rows_read(member, input, group->members[maker].height, computed[index]);
                needs[maker].first = ulna_min_size(needs[maker].first, read.first);
                needs[maker].end = ulna_max_size(needs[maker].end, end > start ? read.end : 0);
            }
        }
    }
}

/* The frame of one member, given where each member's output starts. */
static ulna_frame frame_of(const group_plan *plan, size_t index, const ulna_frame *whole,
                           void *const *outputs, ulna_tensor *tensors) {
    const ulna_member *member = &plan->group.members[index];
    const size_t count = member->workload->input_count;
    for (size_t input = 0; input < count; input++) {
        const int maker = member->makers[input];
        tensors[input].data = maker == ULNA_OUTSIDE
                                  ? whole->inputs[plan->positions[index][input]].data
                                  : outputs[maker];
    }
    tensors[count].data = outputs[index];
    return (ulna_frame){.context = whole->context, .inputs = tensors, .outputs = &tensors[count]};
}

static void run_band(const group_plan *plan, const ulna_turns *turns, size_t number,
                     progress *own) {
    const ulna_row_group *group = &plan->group;
    const size_t image = number / plan->bands_an_image;
    const size_t band = number % plan->bands_an_image;
    if (band == 0 || number != own->next_band) {
        memset(own->windows, 0, sizeof own->windows);
    }
    const progress before = *own;
    ulna_rows computed[ULNA_MOST_MEMBERS];
    ulna_advance_windows(group, band, own->windows, computed);
    own->next_band = number + 1;
    void *outputs[ULNA_MOST_MEMBERS];
    for (size_t index = 0; index < group->count; index++) {
        const ulna_member *member = &group->members[index];
        const size_t first = own->windows[index].first;
        const size_t top = image * member->height;
        uint8_t *buffer = (uint8_t *)turns->scratch + plan->buffers[index];
        outputs[index] = turns->frame->outputs[0].data;
        if (index + 1 < group->count) {
            if (first < computed[index].first && first != before.windows[index].first) {
                memmove(buffer, buffer + (first - before.windows[index].first) * member->row_size,
                        (computed[index].first - first) * member->row_size);
            }
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): it lies outside the buffer */
            outputs[index] = (void *)((uintptr_t)buffer - (top + first) * member->row_size);
        }
        ulna_tensor tensors[ULNA_MOST_MEMBER_INPUTS + 1];
        const ulna_frame frame = frame_of(plan, index, turns->frame, outputs, tensors);
        const ulna_turns rows = {&frame, top + computed[index].first, top + computed[index].end,
                                 turns->thread, turns->scratch};
        for (size_t stage = 0; rows.first < rows.end && stage < member->stages->count; stage++) {
            member->stages->stages[stage].stage.run_rows(member->stages->stages[stage].stage.state,
                                                         &rows);
        }
    }
}

static void forget_progress(const void *state, const ulna_turns *turns) {
    const group_plan *plan = state;
    progress *all = ulna_slot_data(&plan->progress, turns->frame);
    for (size_t thread = 0; thread < plan->threads; thread++) {
        all[thread].next_band = SIZE_MAX;
    }
}

static void run_bands(const void *state, const ulna_turns *turns) {
    const group_plan *plan = state;
    progress *own = (progress *)ulna_slot_data(&plan->progress, turns->frame) + turns->thread;
    for (size_t band = turns->first * plan->bands / plan->turns;
         band < turns->end * plan->bands / plan->turns; band++) {
        run_band(plan, turns, band, own);
    }
}

/* ---- A watched run, which shows each member with its tensors whole ---- */

static size_t whole_size(const ulna_workload *workload) {
    return ulna_round_up(ulna_tensor_size(&workload->outputs[0]->tensor), ULNA_ALIGNMENT);
}

static ulna_status show_member(const group_plan *plan, size_t index, const ulna_frame *whole,
                               void *const *outputs, void *scratch) {
    const ulna_workload *workload = &plan->workloads[index];
    ulna_tensor tensors[ULNA_MOST_MEMBER_INPUTS + 1];
    for (size_t input = 0; input < workload->input_count; input++) {
        tensors[input] = workload->inputs[input] == nullptr ? (ulna_tensor){.name = ""}
                                                            : workload->inputs[input]->tensor;
    }
    tensors[workload->input_count] = workload->outputs[0]->tensor;
    ulna_frame frame = frame_of(plan, index, whole, outputs, tensors);
    frame.scratch = scratch;
    const uint64_t start = ulna_nanoseconds();
    ULNA_TRY(workload->run(workload, &frame));
    ulna_layer layer = {.backend = ulna_cpu_backend.name,
                        .kernel = workload->kernel,
                        .nanoseconds = ulna_nanoseconds() - start,
                        .multiply_adds = workload->fused_multiply_adds,
                        .input_count = workload->input_count,
                        .inputs = frame.inputs,
                        .output_count = 1,
                        .outputs = frame.outputs};
    ulna_swap_declared(workload, tensors, tensors + workload->input_count);
    const ulna_status status = whole->watcher->show(whole->watcher, workload->node, &layer);
    ulna_swap_declared(workload, tensors, tensors + workload->input_count);
    return status;
}

static ulna_status show_members(const group_plan *plan, const ulna_frame *frame) {
    const size_t last = plan->group.count - 1;
    size_t offsets[ULNA_MOST_MEMBERS] = {};
    size_t scratch_size = plan->workloads[last].scratch_size;
    for (size_t index = 0; index < last; index++) {
        offsets[index + 1] = offsets[index] + whole_size(&plan->workloads[index]);
        scratch_size = ulna_max_size(scratch_size, plan->workloads[index].scratch_size);
    }
    /* Zeroed, so that no layer's time includes the first touch of its pages. */
    uint8_t *memory =
        ulna_allocate_zeroed(&frame->context->allocator, 1, offsets[last] + scratch_size);
    ulna_status status = memory == nullptr ? ulna_fail_memory(frame->error) : ULNA_OK;
    void *outputs[ULNA_MOST_MEMBERS];
    for (size_t index = 0; index <= last && status == ULNA_OK; index++) {
        outputs[index] = index == last ? frame->outputs[0].data : memory + offsets[index];
        status = show_member(plan, index, frame, outputs, memory + offsets[last]);
    }
    ulna_release(&frame->context->allocator, memory);
    return status;
}

static ulna_status run_group(const ulna_workload *workload, const ulna_frame *frame) {
    const ulna_cpu_stages *stages = workload->state;
    return frame->watcher == nullptr ? ulna_cpu_run_workload(workload, frame)
                                     : show_members(stages->stages[0].stage.state, frame);
}

/* ---- Compiling ---- */

/* Returns the size of a thread's scratch memory. A window is widest where a thread starts afresh.
 */
static size_t lay_out_buffers(group_plan *plan) {
    const ulna_row_group *group = &plan->group;
    size_t capacities[ULNA_MOST_MEMBERS] = {};
    for (size_t band = 0; band < plan->bands_an_image; band++) {
        ulna_rows windows[ULNA_MOST_MEMBERS] = {};
        ulna_rows computed[ULNA_MOST_MEMBERS];
        ulna_advance_windows(group, band, windows, computed);
        for (size_t index = 0; index + 1 < group->count; index++) {
            capacities[index] =
                ulna_max_size(capacities[index], windows[index].end - windows[index].first);
        }
    }
    size_t size = 0;
    for (size_t index = 0; index < group->count; index++) {
        const ulna_cpu_stages *stages = group->members[index].stages;
        for (size_t stage = 0; stage < stages->count; stage++) {
            size = ulna_max_size(size, stages->stages[stage].stage.scratch_size);
        }
    }
    for (size_t index = 0; index < group->count; index++) {
        plan->buffers[index] = size;
        size += ulna_round_up(capacities[index] * group->members[index].row_size +
                                  ULNA_MAX_VECTOR_BYTES,
                              ULNA_ALIGNMENT);
    }
    return size;
}

void ulna_row_group_emit(ulna_compiler *compiler, const ulna_row_group *group) {
    group_plan *plan = ulna_cpu_allocate(compiler, 1, sizeof *plan);
    const ulna_member *last = &group->members[group->count - 1];
    compiler->inputs = nullptr;
    compiler->workload = (ulna_workload){.node = last->workload->node,
                                         .kernel = "rows",
                                         .output_count = 1,
                                         .outputs = last->workload->outputs,
                                         .shows_own_layers = true,
                                         .run = run_group,
                                         .state = ulna_cpu_begin_stages(compiler)};
    if (compiler->is_out_of_memory) {
        return;
    }
    plan->group = *group;
    for (size_t index = 0; index < group->count; index++) {
        const ulna_member *member = &group->members[index];
        plan->workloads[index] = *member->workload;
        plan->group.members[index].workload = &plan->workloads[index];
        for (size_t input = 0; input < member->workload->input_count; input++) {
            if (member->makers[input] == ULNA_OUTSIDE) {
                plan->positions[index][input] =
                    ulna_cpu_add_input(compiler, member->workload->inputs[input]);
            }
        }
    }
    plan->bands_an_image = ulna_divide_up(last->height, group->band_rows);
    plan->bands = plan->bands_an_image * (size_t)last->workload->outputs[0]->tensor.shape.dims[0];
    plan->threads = compiler->threads;
    plan->turns = ulna_min_size(plan->bands, TURNS_A_THREAD * plan->threads);
    plan->progress = ulna_cpu_scratch_bytes(compiler, plan->threads * sizeof(progress));
    ulna_cpu_add_stage(compiler, (ulna_stage){forget_progress, plan, 1});
    /* Its turns are long, since its images are large. */
    ulna_cpu_add_stage(
        compiler, (ulna_stage){run_bands, plan, plan->turns, INT32_MAX, lay_out_buffers(plan)});
}
