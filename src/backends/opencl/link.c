/* Making a workload of a partition's launches. */
#include "backends/opencl/compiler.h"

/* Goes backwards, keeping each launch that writes what an output or a later launch needs. */
static size_t keep_needed(ulna_cl_compiler *compiler) {
    ulna_cl_partition *partition = compiler->partition;
    size_t count = 0;
    for (ulna_cl_launch *launch = compiler->last; launch != nullptr; launch = launch->previous) {
        bool is_needed = launch->fault != nullptr;
        for (const ulna_cl_use *use = launch->uses; use < launch->uses + launch->use_count; use++) {
            is_needed |=
                use->is_written && (use->tensor->is_needed || use->tensor->place == ULNA_CL_OUTPUT);
        }
        for (size_t index = 0; is_needed && index < launch->use_count; index++) {
            if (launch->uses[index].tensor->place != ULNA_CL_SHARED) {
                launch->uses[index].tensor->is_needed = true;
            }
        }
        if (is_needed) {
            launch->next = partition->first;
            partition->first = launch;
            partition->can_fault |= launch->fault != nullptr;
            count++;
        }
    }
    return count;
}

static void find_lifetimes(const ulna_cl_partition *partition, size_t launch_count) {
    size_t step = 0;
    for (const ulna_cl_launch *launch = partition->first; launch != nullptr;
         launch = launch->next, step++) {
        for (const ulna_cl_use *use = launch->uses; use < launch->uses + launch->use_count; use++) {
            const ulna_cl_tensor *tensor = use->tensor;
            if (tensor->block != nullptr) {
                tensor->block->first =
                    tensor->place == ULNA_CL_INPUT ? 0 : ulna_min_size(tensor->block->first, step);
                tensor->block->last = tensor->place == ULNA_CL_OUTPUT ? launch_count : step;
            }
        }
    }
}

static bool plan_arena(ulna_cl_compiler *compiler, size_t launch_count) {
    size_t count = 0;
    for (const ulna_cl_tensor *tensor = compiler->first_tensor; tensor != nullptr;
         tensor = tensor->next) {
        count++;
    }
    ulna_block *blocks = ulna_cl_temporary(compiler, count, sizeof *blocks);
    if (blocks == nullptr) {
        return false;
    }
    ulna_block *next = blocks;
    for (ulna_cl_tensor *tensor = compiler->first_tensor; tensor != nullptr;
         tensor = tensor->next) {
        if (tensor->is_needed && tensor->place != ULNA_CL_CONSTANT) {
            tensor->block = next++;
            *tensor->block = (ulna_block){
                ulna_round_up(tensor->size, compiler->device->buffer_alignment), launch_count};
        }
    }
    find_lifetimes(compiler->partition, launch_count);
    if (!ulna_plan_arena(blocks, count, launch_count + 1, &compiler->workspace,
                         &compiler->partition->arena_size)) {
        return false;
    }
    for (ulna_cl_tensor *tensor = compiler->first_tensor; tensor != nullptr;
         tensor = tensor->next) {
        tensor->offset = tensor->block == nullptr ? 0 : tensor->block->offset;
        tensor->block = nullptr;
    }
    return true;
}

static bool list_edges(const ulna_cl_compiler *compiler, ulna_cl_place place) {
    ulna_cl_partition *partition = compiler->partition;
    for (ulna_cl_tensor *tensor = compiler->first_tensor; tensor != nullptr;
         tensor = tensor->next) {
        if (tensor->place == place && tensor->is_needed) {
            partition->edges = ulna_region_grow(compiler->compilation->region, partition->edges,
                                                partition->edge_count, sizeof(ulna_cl_tensor *));
            if (partition->edges == nullptr) {
                return false;
            }
            partition->edges[partition->edge_count++] = tensor;
            partition->input_count += place == ULNA_CL_INPUT;
        }
    }
    return true;
}

static void release(const ulna_workload *workload) {
    ulna_cl_release_partition((ulna_cl_partition *)workload->state);
}

ulna_status ulna_cl_link(ulna_cl_compiler *compiler) {
    ulna_compilation *compilation = compiler->compilation;
    ulna_cl_partition *partition = compiler->partition;
    if (!plan_arena(compiler, keep_needed(compiler)) || !list_edges(compiler, ULNA_CL_INPUT) ||
        !list_edges(compiler, ULNA_CL_OUTPUT)) {
        return ulna_fail_memory(compilation->error);
    }
    ulna_value **values =
        ulna_region_array(compilation->region, partition->edge_count, sizeof(ulna_value *));
    if (values == nullptr) {
        return ulna_fail_memory(compilation->error);
    }
    for (size_t index = 0; index < partition->edge_count; index++) {
        values[index] = partition->edges[index]->value;
    }
    ULNA_TRY(ulna_cl_choose_kernels(partition, &compiler->workspace, compilation->error));
    compilation->workloads[compilation->workload_count++] =
        (ulna_workload){.node = compilation->nodes[0],
                        .kernel = "partition",
                        .input_count = partition->input_count,
                        .inputs = values,
                        .output_count = partition->edge_count - partition->input_count,
                        .outputs = values + partition->input_count,
                        .run = ulna_cl_run,
                        .state = partition,
                        .release = release};
    return ULNA_OK;
}
