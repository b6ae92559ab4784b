/* Choosing the runs of workloads that go band by band. A run saves the trips that its inner images
 * would make to a far cache or to memory, if its windows and weights fit the core's own cache. */
#include "backends/cpu/row_fusion.h"

#include "backends/cpu/row_group.h"
#include "backends/fusion.h"

enum {
    /* A thread's share of a smaller image stays in its cache anyway. */
    LEAST_SHARE_SIZE = ULNA_SECOND_CACHE / 2,
    BUDGET = ULNA_SECOND_CACHE,
    LEAST_BAND_ROWS = 2,
    MOST_BAND_ROWS = 32,
    LEAST_BANDS_A_THREAD = 4,
    /* Of all the work, at most one part in this many is done twice where threads' shares meet. */
    REPEATED_PART = 16,
};

typedef struct choice {
    size_t count; /* of the run that starts here; 0 or 1 if there is none */
    size_t band_rows;
    double saving; /* in bytes, by this run and all after it */
} choice;

typedef struct survey {
    ulna_compiler *compiler;
    size_t count;
    ulna_workload **workloads; /* in order */
    size_t *
        last_readers; /* of each one's output: a workload, or SIZE_MAX if it leaves the partition */
    choice *choices;
} survey;

static const ulna_tensor *output_of(const ulna_workload *workload) {
    return &workload->outputs[0]->tensor;
}

/* Followers can add axes to the first node's result, whose own shape its stages go by. */
static bool goes_by_rows(const ulna_workload *workload) {
    if (workload->node == nullptr || workload->run != ulna_cpu_run_workload ||
        workload->output_count != 1 || output_of(workload)->shape.rank != 4 ||
        ulna_output(workload->node, 0)->shape.rank != 4 ||
        workload->input_count > ULNA_MOST_MEMBER_INPUTS) {
        return false;
    }
    const ulna_cpu_stages *stages = workload->state;
    bool goes = !stages->shares_scratch;
    for (size_t index = 0; index < stages->count; index++) {
        goes &= stages->stages[index].stage.run_rows != nullptr;
    }
    return goes;
}

static bool can_follow_rows(const ulna_member *member, size_t input) {
    const ulna_shape *read = &member->workload->inputs[input]->tensor.shape;
    const ulna_shape *written = &output_of(member->workload)->shape;
    const ulna_row_reach *reach = &member->stages->reach;
    return !reach->is_unbounded &&
           ((input == 0 && reach->stride != 0) ||
            (read->dims[0] == written->dims[0] && read->dims[1] == written->dims[1] &&
             read->dims[2] == written->dims[2]));
}

/* Returns false if the workload cannot join. */
static bool add_member(ulna_row_group *group, const ulna_workload *workload) {
    if (group->count == ULNA_MOST_MEMBERS || !goes_by_rows(workload)) {
        return false;
    }
    const ulna_tensor *output = output_of(workload);
    ulna_member *member = &group->members[group->count];
    *member = (ulna_member){workload, workload->state, (size_t)output->shape.dims[1],
                            ulna_shape_span(&output->shape, 2, 4) * ulna_type_size(output->type)};
    for (size_t input = 0; input < workload->input_count; input++) {
        int maker = (int)group->count - 1;
        while (maker != ULNA_OUTSIDE &&
               group->members[maker].workload->outputs[0] != workload->inputs[input]) {
            maker--;
        }
        member->makers[input] = maker;
        if (maker != ULNA_OUTSIDE && !can_follow_rows(member, input)) {
            return false;
        }
    }
    group->count++;
    return true;
}

static double cycles_a_row(const ulna_member *member) {
    double cycles = 0;
    for (size_t index = 0; index < member->stages->count; index++) {
        const ulna_stage *stage = &member->stages->stages[index].stage;
        cycles += (double)stage->turns * (double)stage->turn_cycles;
    }
    return cycles / (double)ulna_shape_span(&output_of(member->workload)->shape, 0, 2);
}

/* Judged on a fresh start in the middle of an image and the band after it. 0 if it does not fit. */
static double saving_of(const ulna_row_group *group, size_t threads) {
    const ulna_member *last = &group->members[group->count - 1];
    const size_t images = (size_t)output_of(last->workload)->shape.dims[0];
    const size_t bands = ulna_divide_up(last->height, group->band_rows);
    if (bands < LEAST_BANDS_A_THREAD || images * bands < LEAST_BANDS_A_THREAD * threads ||
        group->band_rows % ulna_max_size(last->stages->reach.multiple, 1) != 0) {
        return 0;
    }
    ulna_rows windows[ULNA_MOST_MEMBERS] = {};
    ulna_rows fresh[ULNA_MOST_MEMBERS];
    ulna_rows next[ULNA_MOST_MEMBERS];
    ulna_advance_windows(group, bands / 2 - 1, windows, fresh);
    ulna_advance_windows(group, bands / 2, windows, next);
    double held = 0;
    double saving = 0;
    double cycles = 0;
    double repeated = 0;
    for (size_t index = 0; index < group->count; index++) {
        const ulna_member *member = &group->members[index];
        const double size = (double)ulna_tensor_size(output_of(member->workload));
        const double rows = (double)(member->height * group->band_rows) / (double)last->height;
        const double kept = (double)(next[index].first - windows[index].first);
        held += (rows + kept) * (double)member->row_size + (double)member->stages->weight_size;
        cycles += cycles_a_row(member) * (double)(images * member->height);
        repeated += cycles_a_row(member) * ((double)(fresh[index].end - fresh[index].first) - rows);
        /* Moving the rows that are kept costs about a third of what a trip would. */
        const double trip = size > (double)(threads * LEAST_SHARE_SIZE) ? size : 0;
        saving += member == last ? 0 : trip - size * (0.1 + kept / rows / 3);
    }
    const bool fits =
        held <= (double)BUDGET && repeated * (double)((threads - 1) * REPEATED_PART) <= cycles;
    return fits ? saving : 0;
}

/* The best of going alone and of each run from a workload, given the choices after it. */
static choice choose_run(const survey *all, size_t first) {
    choice best = {.saving = all->choices[first + 1].saving};
    const size_t threads = all->compiler->threads;
    ulna_row_group group;
    group.count = 0;
    size_t last_reader = first;
    if (ulna_tensor_size(output_of(all->workloads[first])) <= threads * LEAST_SHARE_SIZE) {
        return best;
    }
    for (size_t last = first; last < all->count && add_member(&group, all->workloads[last]);
         last++) {
        const bool is_closed = last > first && last_reader <= last;
        for (group.band_rows = LEAST_BAND_ROWS; is_closed && group.band_rows <= MOST_BAND_ROWS;
             group.band_rows *= 2) {
            const double saving = saving_of(&group, threads);
            if (saving > 0 && saving + all->choices[last + 1].saving >= best.saving) {
                best =
                    (choice){group.count, group.band_rows, saving + all->choices[last + 1].saving};
            }
        }
        last_reader = ulna_max_size(last_reader, all->last_readers[last]);
    }
    return best;
}

/* Lists the workloads, and who last reads each. `numbers` has room for one a position. */
static void list_workloads(survey *all, ulna_workload *by_position, size_t *numbers) {
    const ulna_compilation *compilation = all->compiler->compilation;
    for (size_t position = 0; position < compilation->node_count; position++) {
        ulna_workload *workload = &by_position[position];
        numbers[position] = all->count;
        if (workload->node == nullptr) {
            continue;
        }
        for (size_t input = 0; input < workload->input_count; input++) {
            const ulna_node *maker =
                workload->inputs[input] == nullptr ? nullptr : workload->inputs[input]->producer;
            const size_t made = maker == nullptr ? position : ulna_position_of(compilation, maker);
            if (made < position && all->last_readers[numbers[made]] != SIZE_MAX) {
                all->last_readers[numbers[made]] = all->count;
            }
        }
        bool leaves = workload->outputs[0]->uses == nullptr;
        for (const ulna_use *use = workload->outputs[0]->uses; use != nullptr; use = use->next) {
            leaves |= ulna_position_of(compilation, use->node) == compilation->node_count;
        }
        all->last_readers[all->count] = leaves ? SIZE_MAX : all->count;
        all->workloads[all->count++] = workload;
    }
}

void ulna_fuse_rows(ulna_compiler *compiler, ulna_workload *workloads) {
    const size_t room = compiler->compilation->node_count + 1;
    survey all = {compiler, 0, ulna_cpu_allocate(compiler, room, sizeof(ulna_workload *)),
                  ulna_cpu_allocate(compiler, room, sizeof(size_t)),
                  ulna_cpu_allocate(compiler, room, sizeof(choice))};
    size_t *numbers = ulna_cpu_allocate(compiler, room, sizeof *numbers);
    if (compiler->is_out_of_memory) {
        return;
    }
    list_workloads(&all, workloads, numbers);
    for (size_t first = all.count; first-- > 0;) {
        all.choices[first] = choose_run(&all, first);
    }
    for (size_t first = 0; first < all.count; first += ulna_max_size(all.choices[first].count, 1)) {
        const choice *chosen = &all.choices[first];
        if (chosen->count > 1) {
            ulna_row_group group = {.band_rows = chosen->band_rows};
            while (group.count < chosen->count) {
                add_member(&group, all.workloads[first + group.count]);
            }
            ulna_row_group_emit(compiler, &group);
            ulna_log(compiler->compilation->context, ULNA_LOG_INFO,
                     "the %zu steps up to '%.200s' run together, %zu rows at a time", group.count,
                     compiler->workload.node->name, group.band_rows);
            for (size_t index = first; index < first + chosen->count; index++) {
                all.workloads[index]->node = nullptr;
            }
            *all.workloads[first + chosen->count - 1] = compiler->workload;
        }
    }
}
