/* GATHER: the indices are checked first, and the threads then copy the rows that they name. */
#include "backends/cpu/broadcast.h"
#include "backends/cpu/layers.h"
#include "ops/checks.h"
#include "ops/indices.h"

enum { INPUT, INDICES };

/* From [blocks, rows, row] to [blocks, picks, row]. */
typedef struct gather_plan {
    const ulna_kernels *kernels;
    const ulna_cpu_stages *stages;
    ulna_slot places;
    size_t blocks_a_batch;
    size_t rows;
    size_t picks;
    size_t row_size;
} gather_plan;

static void copy_rows(const void *state, const ulna_turns *turns) {
    const gather_plan *plan = state;
    const int32_t *places = ulna_slot_data(&plan->places, turns->frame);
    const ptrdiff_t stride = (ptrdiff_t)plan->row_size;
    for (size_t first = turns->first; first < turns->end;) {
        const size_t block = first / plan->picks;
        const size_t pick = first % plan->picks;
        const size_t count = ulna_min_size(plan->picks - pick, turns->end - first);
        const ulna_runs rows = {(uint8_t *)turns->frame->outputs[0].data + first * plan->row_size,
                                (const uint8_t *)turns->frame->inputs[INPUT].data +
                                    block * plan->rows * plan->row_size,
                                plan->row_size,
                                count,
                                stride,
                                stride};
        plan->kernels->movement->gather(&rows,
                                        places + block / plan->blocks_a_batch * plan->picks + pick);
        first += count;
    }
}

static ulna_status run_gather(const ulna_workload *workload, const ulna_frame *frame) {
    const gather_plan *plan = workload->state;
    const ulna_tensor *indices = &frame->inputs[INDICES];
    const size_t count = ulna_shape_count(&indices->shape);
    int32_t *places = ulna_slot_data(&plan->places, frame);
    for (size_t first = 0; first < count; first += ULNA_INTEGER_BLOCK) {
        int64_t block[ULNA_INTEGER_BLOCK];
        const size_t length = ulna_min_size(ULNA_INTEGER_BLOCK, count - first);
        plan->kernels->integers->decode(indices, first, length, block);
        for (size_t index = 0; index < length; index++) {
            size_t place = (size_t)block[index];
            if ((uint64_t)block[index] >= plan->rows) {
                ULNA_TRY(ulna_read_index(indices, first + index, (int64_t)plan->rows, &place,
                                         frame->error));
            }
            places[first + index] = (int32_t)place;
        }
    }
    ulna_cpu_run_stages(plan->stages, frame);
    return ULNA_OK;
}

bool ulna_cpu_compile_gather(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    const ulna_tensor *x = ulna_input(node, INPUT);
    const ulna_tensor *indices = ulna_input(node, INDICES);
    const int32_t axis = ulna_axis(node->attributes.gather.axis, x->shape.rank);
    const int32_t batch_axes = node->attributes.gather.batch_axes;
    if (!ulna_same_encoding(x, ulna_output(node, 0)) || x->quantization.count > 1 ||
        ulna_type_size(x->type) == 0 ||
        (indices->type != ULNA_INT32 && indices->type != ULNA_INT64) ||
        x->shape.dims[axis] > INT32_MAX) {
        return false;
    }
    gather_plan *plan = ulna_cpu_allocate(compiler, 1, sizeof *plan);
    if (plan == nullptr) {
        return true;
    }
    *plan = (gather_plan){
        .kernels = compiler->kernels,
        .stages = compiler->stages,
        .places = ulna_cpu_scratch(compiler, ULNA_INT32, &indices->shape),
        .blocks_a_batch = ulna_shape_span(&x->shape, batch_axes, axis),
        .rows = (size_t)x->shape.dims[axis],
        .picks = ulna_shape_span(&indices->shape, batch_axes, indices->shape.rank),
        .row_size = ulna_shape_span(&x->shape, axis + 1, x->shape.rank) * ulna_type_size(x->type)};
    ulna_cpu_add_stage(compiler, (ulna_stage){copy_rows, plan,
                                              ulna_shape_span(&x->shape, 0, axis) * plan->picks,
                                              2 + plan->row_size / 16});
    compiler->workload.run = run_gather;
    compiler->workload.state = plan;
    compiler->workload.kernel = "gather";
    return true;
}
