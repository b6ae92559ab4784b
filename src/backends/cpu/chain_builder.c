/* Building chains from element-wise nodes. */
#include <string.h>

#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "backends/fusion.h"

/* Float32 holds each of its values exactly, and a block of it can be rounded out of place. */
static bool fits_float(const ulna_tensor *tensor) {
    const bool is_narrow = ulna_traits(tensor->type)->bits <= 16;
    return tensor->type == ULNA_FLOAT32 || (is_narrow && ulna_is_float(tensor)) ||
           tensor->type == ULNA_BOOL ||
           (is_narrow && tensor->quantization.count == 1 && ulna_type_size(tensor->type) > 0);
}

/* With one side in floats, a conversion rounds through float32 as the reference does. */
static bool can_convert(const ulna_tensor *input, const ulna_tensor *output) {
    if (fits_float(input)) {
        return ulna_type_size(output->type) > 0;
    }
    const bool is_exact = ulna_traits(input->type)->bits <= 16 && ulna_is_quantized(input);
    return output->type == ULNA_FLOAT32 || (is_exact && ulna_type_size(output->type) > 0);
}

bool ulna_chain_can_compute(const ulna_node *node) {
    if (node->op == ULNA_OP_CONVERT) {
        return can_convert(ulna_input(node, 0), ulna_output(node, 0));
    }
    bool fits =
        node->op == ULNA_OP_UNARY || node->op == ULNA_OP_BINARY || node->op == ULNA_OP_SELECT;
    for (size_t index = 0; fits && index < node->input_count; index++) {
        fits = fits_float(ulna_input(node, index));
    }
    return fits && fits_float(ulna_output(node, 0));
}

static size_t add_operand(ulna_chain *chain, const ulna_slot *slot, const ulna_shape *shape) {
    chain->operands[chain->operand_count] = ulna_broadcast_of(slot, shape);
    return chain->operand_count++;
}

ulna_chain ulna_chain_from(ulna_compiler *compiler, const ulna_slot *source,
                           const ulna_shape *shape) {
    ulna_chain chain = {.kernels = compiler->kernels, .target = ulna_cpu_output(compiler)};
    add_operand(&chain, source, shape);
    return chain;
}

void ulna_chain_add_unary(ulna_chain *chain, ulna_unary_attributes unary) {
    chain->steps[chain->step_count++] = (ulna_step){ULNA_STEP_UNARY, .unary = unary};
}

void ulna_chain_add_binary(ulna_chain *chain, ulna_binary_function function,
                           const ulna_slot *operand, const ulna_shape *shape) {
    chain->steps[chain->step_count++] =
        (ulna_step){ULNA_STEP_BINARY, .binary = function,
                    .arguments = {ULNA_LAST_RESULT, add_operand(chain, operand, shape)}};
}

/* `result` is the node's input that the chain has just computed. */
static void add_node(ulna_compiler *compiler, ulna_chain *chain, const ulna_node *node,
                     const ulna_value *result) {
    if (node->op == ULNA_OP_UNARY) {
        ulna_chain_add_unary(chain, node->attributes.unary);
    } else if (ulna_is_square(node) && node->inputs[0] == result) {
        ulna_chain_add_unary(chain, (ulna_unary_attributes){ULNA_SQUARE});
    } else if (node->op != ULNA_OP_CONVERT) {
        ulna_step step = {node->op == ULNA_OP_BINARY ? ULNA_STEP_BINARY : ULNA_STEP_SELECT,
                          .binary = node->attributes.binary.function};
        for (size_t index = 0; index < node->input_count; index++) {
            step.arguments[index] = ULNA_LAST_RESULT;
            if (node->inputs[index] != result) {
                const ulna_slot slot = ulna_cpu_read(compiler, node->inputs[index]);
                step.arguments[index] = add_operand(chain, &slot, &ulna_output(node, 0)->shape);
            }
        }
        chain->steps[chain->step_count++] = step;
    }
}

/* The target still has the encoding of what the chain has computed so far. */
static bool needs_rounding(const ulna_chain *chain, const ulna_node *follower) {
    const ulna_tensor *result = &chain->target.tensor;
    const bool is_encoded =
        chain->step_count == 0 && ulna_same_encoding(&chain->operands[0].slot.tensor, result);
    /* Rounding keeps order, so where there is no NaN a clamp may come before it. */
    const bool is_number = chain->step_count == 1 && chain->steps[0].kind == ULNA_STEP_BINARY &&
                           chain->steps[0].binary == ULNA_ADD && chain->operand_count == 2 &&
                           ulna_is_quantized(&chain->operands[0].slot.tensor) &&
                           ulna_is_quantized(&chain->operands[1].slot.tensor);
    const bool only_clamps = is_number && follower->op == ULNA_OP_UNARY &&
                             follower->attributes.unary.function == ULNA_CLAMP &&
                             ulna_same_encoding(result, ulna_output(follower, 0));
    return result->type != ULNA_FLOAT32 && !is_encoded && !only_clamps;
}

static bool can_follow(const ulna_chain *chain, const ulna_node *follower,
                       const ulna_tensor *result) {
    const ulna_tensor *output = ulna_output(follower, 0);
    const bool is_in_place = chain->operands[0].slot.place == ULNA_SLOT_OUTPUT;
    return ulna_chain_can_compute(follower) &&
           ulna_shape_count(&output->shape) == ulna_shape_count(&result->shape) &&
           (!is_in_place || ulna_type_size(output->type) == ulna_type_size(result->type));
}

static bool can_add_steps(const ulna_chain *chain, const ulna_node *follower,
                          const ulna_value *result) {
    /* A function of bytes is left to a table, which alone gives the reference's exact bits. */
    const bool is_exact =
        follower->op == ULNA_OP_CONVERT ||
        (follower->op == ULNA_OP_UNARY && follower->attributes.unary.function == ULNA_CLAMP);
    return chain->table == nullptr && fits_float(&result->tensor) &&
           (is_exact || !ulna_chain_maps_bytes(follower, result)) &&
           chain->step_count + 2 <= ULNA_MOST_STEPS &&
           chain->operand_count + follower->input_count - 1 <= ULNA_MOST_OPERANDS;
}

static bool try_to_add(ulna_compiler *compiler, ulna_chain *chain, const ulna_node *follower,
                       const ulna_value *result) {
    if (ulna_chain_holds_bytes(chain, result) && ulna_chain_maps_bytes(follower, result)) {
        ulna_chain_extend_table(compiler, chain, follower, result);
        return true;
    }
    if (!can_add_steps(chain, follower, result)) {
        return false;
    }
    if (needs_rounding(chain, follower)) {
        chain->steps[chain->step_count++] =
            (ulna_step){ULNA_STEP_ROUND, .encoding = &result->tensor};
    }
    add_node(compiler, chain, follower, result);
    return true;
}

static bool absorb_follower(ulna_compiler *compiler, ulna_chain *chain) {
    ulna_node *follower = ulna_cpu_follower(compiler);
    const ulna_value *result = compiler->workload.outputs[0];
    if (follower == nullptr || !can_follow(chain, follower, &result->tensor) ||
        !try_to_add(compiler, chain, follower, result)) {
        return false;
    }
    ulna_cpu_absorb(compiler, follower);
    chain->target = ulna_cpu_output(compiler);
    return true;
}

void ulna_chain_absorb_followers(ulna_compiler *compiler, ulna_chain *chain) {
    while (absorb_follower(compiler, chain) || ulna_chain_absorb_gate(compiler, chain)) {
    }
}

const ulna_chain *ulna_chain_in_place(ulna_compiler *compiler) {
    const ulna_slot result = ulna_cpu_output(compiler);
    const size_t position = compiler->position;
    ulna_chain chain = ulna_chain_from(compiler, &result, &result.tensor.shape);
    ulna_chain_absorb_followers(compiler, &chain);
    return compiler->position == position ? nullptr : ulna_cpu_keep(compiler, &chain, sizeof chain);
}

static void run_blocks(const void *state, const ulna_turns *turns) {
    const ulna_chain *chain = state;
    const size_t first = turns->first * ULNA_BLOCK;
    const size_t end =
        ulna_min_size(turns->end * ULNA_BLOCK, ulna_shape_count(&chain->target.tensor.shape));
    ulna_chain_run(chain, turns->frame, (ulna_chain_range){first, end - first, {1}, {1}});
}

static void run_rows(const void *state, const ulna_turns *turns) {
    const ulna_chain *chain = state;
    const size_t length = ulna_shape_span(&chain->target.tensor.shape, 2, 4);
    ulna_chain_run(
        chain, turns->frame,
        (ulna_chain_range){turns->first * length, (turns->end - turns->first) * length, {1}, {1}});
}

void ulna_chain_emit(ulna_compiler *compiler, const ulna_chain *chain) {
    const size_t vectors = ULNA_BLOCK / compiler->kernels->lanes;
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){.run = run_blocks,
                                    .state = ulna_cpu_keep(compiler, chain, sizeof *chain),
                                    .turns = ulna_divide_up(
                                        ulna_shape_count(&chain->target.tensor.shape), ULNA_BLOCK),
                                    .turn_cycles = 2 * vectors * (chain->step_count + 1),
                                    .run_rows = run_rows});
}

void ulna_cpu_convert(ulna_compiler *compiler, const ulna_slot *source, const ulna_slot *target) {
    ulna_chain chain = ulna_chain_from(compiler, source, &source->tensor.shape);
    chain.target = *target;
    ulna_chain_emit(compiler, &chain);
}

bool ulna_computes_in_floats(const ulna_node *node) {
    bool computes = ulna_type_size(ulna_output(node, 0)->type) > 0 &&
                    ulna_output(node, 0)->type != ULNA_FLOAT64;
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        computes &= input == nullptr ||
                    (ulna_is_exact_in_float(input) && ulna_shape_count(&input->shape) <= INT32_MAX);
    }
    return computes;
}

ulna_slot ulna_cpu_as_floats(ulna_compiler *compiler, const ulna_slot *slot) {
    if (slot->tensor.type == ULNA_FLOAT32) {
        return *slot;
    }
    const ulna_slot floats = ulna_cpu_scratch(compiler, ULNA_FLOAT32, &slot->tensor.shape);
    ulna_cpu_convert(compiler, slot, &floats);
    return floats;
}

ulna_slot ulna_cpu_float_result(ulna_compiler *compiler) {
    const ulna_slot output = ulna_cpu_output(compiler);
    return output.tensor.type == ULNA_FLOAT32
               ? output
               : ulna_cpu_scratch(compiler, ULNA_FLOAT32, &output.tensor.shape);
}

void ulna_cpu_store_result(ulna_compiler *compiler, const ulna_slot *result) {
    if (result->place != ULNA_SLOT_OUTPUT) {
        ulna_chain chain = ulna_chain_from(compiler, result, &result->tensor.shape);
        ulna_chain_absorb_followers(compiler, &chain);
        ulna_chain_emit(compiler, &chain);
    }
}

bool ulna_cpu_compile_elementwise(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    if (!ulna_chain_can_compute(node)) {
        return ulna_cpu_compile_integers(compiler);
    }
    const size_t varying = node->input_count > 1 && ulna_is_constant(node->inputs[0]) ? 1 : 0;
    const ulna_slot source = ulna_cpu_input(compiler, varying);
    ulna_chain chain = ulna_chain_from(compiler, &source, &ulna_output(node, 0)->shape);
    if (ulna_chain_maps_bytes(node, node->inputs[varying])) {
        ulna_chain_extend_table(compiler, &chain, node, node->inputs[varying]);
    } else {
        add_node(compiler, &chain, node, node->inputs[varying]);
    }
    ulna_chain_absorb_followers(compiler, &chain);
    ulna_chain_tabulate(compiler, &chain);
    ulna_chain_emit(compiler, &chain);
    for (size_t index = 0; index < chain.operand_count; index++) {
        ulna_broadcast_allow_reuse(compiler, &chain.operands[index]);
    }
    compiler->workload.kernel = chain.table == nullptr ? "elementwise" : "table";
    return true;
}
