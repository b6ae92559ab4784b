/* Making one table of the steps of a chain that maps bytes to bytes. */
#include "backends/cpu/chain.h"
#include "backends/fusion.h"
#include "ops/primitive.h"

bool ulna_chain_maps_bytes(const ulna_node *node, const ulna_value *bytes) {
    return ulna_chain_can_compute(node) && ulna_maps_bytes(node, bytes);
}

void ulna_chain_extend_table(ulna_compiler *compiler, ulna_chain *chain, const ulna_node *node,
                             const ulna_value *bytes) {
    uint8_t *table = ulna_cpu_allocate(compiler, ULNA_TABLE_SIZE, 1);
    if (table != nullptr) {
        ulna_map_bytes(node, bytes, chain->table, table);
        chain->table = table;
    }
}

bool ulna_chain_holds_bytes(const ulna_chain *chain, const ulna_value *result) {
    const ulna_broadcast *source = &chain->operands[0];
    return chain->table != nullptr || (chain->step_count == 0 && ulna_broadcast_is_dense(source) &&
                                       ulna_same_encoding(&source->slot.tensor, &result->tensor) &&
                                       ulna_same_encoding(&chain->target.tensor, &result->tensor));
}

/* A gate and the node that joins it to its own argument, as in x * sigmoid(x), where the gate has
 * no other reader. Gives that second node if the two make a byte of that byte alone. */
static ulna_node *joiner_of(const ulna_compiler *compiler, const ulna_node *gate,
                            const ulna_value *bytes) {
    ulna_node *joiner = ulna_chain_maps_bytes(gate, bytes)
                            ? ulna_cpu_free_reader(compiler, gate->outputs[0])
                            : nullptr;
    const bool joins = joiner != nullptr && joiner->op == ULNA_OP_BINARY &&
                       ulna_chain_can_compute(joiner) &&
                       (joiner->inputs[0] == bytes || joiner->inputs[1] == bytes) &&
                       ulna_is_quantized(ulna_output(joiner, 0)) &&
                       ulna_type_size(ulna_output(joiner, 0)->type) == 1;
    return joins ? joiner : nullptr;
}

/* Passes the table of the gate's argument, and the chain's own of the gate, through the joiner. */
static void join_tables(ulna_compiler *compiler, ulna_chain *chain, ulna_node *joiner,
                        const ulna_value *bytes, const uint8_t *arguments) {
    uint8_t identity[ULNA_TABLE_SIZE];
    for (size_t index = 0; index < ULNA_TABLE_SIZE; index++) {
        identity[index] = (uint8_t)index;
    }
    ulna_tensor tensors[] = {*ulna_input(joiner, 0), *ulna_input(joiner, 1),
                             *ulna_output(joiner, 0)};
    uint8_t *table = ulna_cpu_allocate(compiler, ULNA_TABLE_SIZE, 1);
    if (compiler->is_out_of_memory) {
        return;
    }
    for (size_t index = 0; index < ULNA_COUNT(tensors); index++) {
        tensors[index].shape = (ulna_shape){1, {ULNA_TABLE_SIZE}};
        tensors[index].data = (void *)(index == 2                       ? table
                                       : joiner->inputs[index] != bytes ? chain->table
                                       : arguments == nullptr           ? identity
                                                                        : arguments);
    }
    (void)ulna_primitive_of(joiner->op)->evaluate(&(ulna_evaluation){joiner, tensors, &tensors[2]});
    chain->table = table;
    ulna_cpu_absorb(compiler, joiner);
    chain->target = ulna_cpu_output(compiler);
}

bool ulna_chain_absorb_gate(ulna_compiler *compiler, ulna_chain *chain) {
    const ulna_value *bytes = compiler->workload.outputs[0];
    const ulna_use *use = bytes->uses;
    if (use == nullptr || use->next == nullptr || use->next->next != nullptr ||
        !ulna_chain_holds_bytes(chain, bytes)) {
        return false;
    }
    ulna_node *gate = use->node->id < use->next->node->id ? use->node : use->next->node;
    const size_t position = ulna_position_of(compiler->compilation, gate);
    ulna_node *joiner =
        position == compiler->compilation->node_count || compiler->is_claimed[position]
            ? nullptr
            : joiner_of(compiler, gate, bytes);
    if (joiner == nullptr) {
        return false;
    }
    const uint8_t *arguments = chain->table;
    ulna_chain_extend_table(compiler, chain, gate, bytes);
    ulna_cpu_absorb(compiler, gate);
    join_tables(compiler, chain, joiner, bytes, arguments);
    return true;
}

static void run_on_table(const void *chain, const ulna_turns *turns) {
    ulna_chain_run_on(chain, turns->frame, turns->scratch, 0, ULNA_TABLE_SIZE);
}

void ulna_chain_tabulate(ulna_compiler *compiler, ulna_chain *chain) {
    const ulna_tensor *source = &chain->operands[0].slot.tensor;
    bool is_function = chain->step_count > 0 && ulna_broadcast_is_dense(&chain->operands[0]) &&
                       ulna_shape_count(&source->shape) > ULNA_TABLE_SIZE &&
                       ulna_type_size(source->type) == 1 && source->quantization.count == 1 &&
                       ulna_type_size(chain->target.tensor.type) == 1 &&
                       chain->target.tensor.quantization.count == 1;
    for (size_t index = 1; index < chain->operand_count; index++) {
        const ulna_slot *slot = &chain->operands[index].slot;
        is_function &= slot->place == ULNA_SLOT_FIXED && ulna_shape_count(&slot->tensor.shape) == 1;
    }
    uint8_t *table = is_function ? ulna_cpu_allocate(compiler, ULNA_TABLE_SIZE, 1) : nullptr;
    if (table != nullptr) {
        for (size_t index = 0; index < ULNA_TABLE_SIZE; index++) {
            table[index] = (uint8_t)index;
        }
        ulna_chain own = *chain;
        own.operands[0].slot.place = ULNA_SLOT_OUTPUT;
        own.operands[0].slot.position = 0;
        ulna_cpu_run_now(compiler, (ulna_stage){run_on_table, &own, 1}, table);
        chain->table = table;
    }
}
