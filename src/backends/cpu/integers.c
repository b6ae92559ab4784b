/* Element-wise nodes on plain integers, which are widened to 64 bits block by block. */
#include "backends/cpu/broadcast.h"
#include "backends/cpu/layers.h"

enum { MOST_INPUTS = 3 };

typedef struct integer_plan {
    const ulna_kernels *kernels;
    const ulna_node *node;
    ulna_broadcast inputs[MOST_INPUTS];
    ulna_slot target;
} integer_plan;

static void run_blocks(const void *state, const ulna_turns *turns) {
    const integer_plan *plan = state;
    const ulna_node *node = plan->node;
    const ulna_integer_kernels *kernels = plan->kernels->integers;
    const ulna_tensor target = ulna_slot_tensor(&plan->target, turns->frame);
    const size_t end =
        ulna_min_size(turns->end * ULNA_INTEGER_BLOCK, ulna_shape_count(&target.shape));
    ulna_reader readers[MOST_INPUTS];
    for (size_t index = 0; index < node->input_count; index++) {
        ulna_reader_start(&readers[index], plan->kernels, &plan->inputs[index], turns->frame,
                          ULNA_INT64);
    }
    for (size_t first = turns->first * ULNA_INTEGER_BLOCK; first < end;
         first += ULNA_INTEGER_BLOCK) {
        const size_t count = ulna_min_size(ULNA_INTEGER_BLOCK, end - first);
        const int64_t *values[MOST_INPUTS] = {nullptr};
        for (size_t index = 0; index < node->input_count; index++) {
            values[index] = ulna_reader_get(&readers[index], first, count);
        }
        int64_t results[ULNA_INTEGER_BLOCK];
        if (node->op == ULNA_OP_BINARY) {
            kernels->binary[node->attributes.binary.function](values[0], values[1], count, results);
        } else if (node->op == ULNA_OP_SELECT) {
            kernels->select(values[0], values[1], values[2], count, results);
        }
        kernels->encode(&target, first, count, node->op == ULNA_OP_CONVERT ? values[0] : results);
    }
}

static bool fits(const ulna_tensor *tensor) {
    return ulna_is_plain_integer(tensor) && ulna_type_size(tensor->type) > 0 &&
           tensor->type != ULNA_UINT64;
}

bool ulna_cpu_compile_integers(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    bool has_kernel =
        node->op == ULNA_OP_BINARY
            ? compiler->kernels->integers->binary[node->attributes.binary.function] != nullptr
            : node->op != ULNA_OP_UNARY;
    for (size_t index = 0; index < node->input_count; index++) {
        has_kernel &= fits(ulna_input(node, index));
    }
    if (!has_kernel || !fits(ulna_output(node, 0))) {
        return false;
    }
    integer_plan plan = {compiler->kernels, node, .target = ulna_cpu_output(compiler)};
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_slot input = ulna_cpu_input(compiler, index);
        plan.inputs[index] = ulna_broadcast_of(&input, &plan.target.tensor.shape);
        ulna_broadcast_allow_reuse(compiler, &plan.inputs[index]);
    }
    const size_t blocks =
        ulna_divide_up(ulna_shape_count(&plan.target.tensor.shape), ULNA_INTEGER_BLOCK);
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){run_blocks, ulna_cpu_keep(compiler, &plan, sizeof plan), blocks,
                                    2 * ULNA_INTEGER_BLOCK});
    compiler->workload.kernel = "integers";
    return true;
}
