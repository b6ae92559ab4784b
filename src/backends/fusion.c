/* Finding the nodes that a back end may run as one step. */
#include "backends/fusion.h"

#include "ops/checks.h"

enum { MOST_ARGUMENTS = 3 };

size_t ulna_position_of(const ulna_compilation *compilation, const ulna_node *node) {
    size_t first = 0;
    size_t end = compilation->node_count;
    while (first < end) {
        const size_t middle = first + (end - first) / 2;
        if (compilation->nodes[middle] == node) {
            return middle;
        }
        if (compilation->nodes[middle]->id < node->id) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return compilation->node_count;
}

ulna_node *ulna_free_reader(const ulna_compilation *compilation, const bool *is_claimed,
                            const ulna_value *value) {
    ulna_node *reader = ulna_sole_reader(value);
    if (!compilation->may_fuse || reader == nullptr) {
        return nullptr;
    }
    const size_t position = ulna_position_of(compilation, reader);
    return position < compilation->node_count && !is_claimed[position] ? reader : nullptr;
}

bool ulna_is_square(const ulna_node *node) {
    const ulna_tensor *exponent = ulna_input(node, 1);
    return node->op == ULNA_OP_BINARY && node->attributes.binary.function == ULNA_POWER &&
           exponent->data != nullptr && ulna_shape_count(&exponent->shape) == 1 &&
           ulna_tensor_get(exponent, 0) == 2;
}

/* Plain integers are left out, since dividing them can fail. */
static bool is_byte(const ulna_tensor *tensor) {
    return ulna_type_size(tensor->type) == 1 &&
           (tensor->quantization.count == 1 || tensor->type == ULNA_BOOL);
}

bool ulna_maps_bytes(const ulna_node *node, const ulna_value *bytes) {
    const bool divides_bools = node->op == ULNA_OP_BINARY &&
                               ulna_output(node, 0)->type == ULNA_BOOL &&
                               node->attributes.binary.function < ULNA_AND;
    bool maps = is_byte(&bytes->tensor) && is_byte(ulna_output(node, 0)) && !divides_bools;
    for (size_t index = 0; maps && index < node->input_count; index++) {
        const ulna_value *input = node->inputs[index];
        maps = input == bytes ||
               (ulna_is_constant(input) && ulna_shape_count(&input->tensor.shape) == 1);
    }
    return maps;
}

void ulna_map_bytes(const ulna_node *node, const ulna_value *bytes, const uint8_t *before,
                    uint8_t after[ULNA_TABLE_SIZE]) {
    uint8_t arguments[ULNA_TABLE_SIZE];
    for (size_t index = 0; index < ULNA_TABLE_SIZE; index++) {
        arguments[index] = before == nullptr ? (uint8_t)index : before[index];
    }
    ulna_tensor inputs[MOST_ARGUMENTS];
    for (size_t index = 0; index < node->input_count; index++) {
        const bool varies = node->inputs[index] == bytes;
        inputs[index] = *ulna_input(node, index);
        inputs[index].shape = (ulna_shape){1, {varies ? ULNA_TABLE_SIZE : 1}};
        inputs[index].data = varies ? arguments : inputs[index].data;
    }
    ulna_tensor output = *ulna_output(node, 0);
    output.shape = (ulna_shape){1, {ULNA_TABLE_SIZE}};
    output.data = after;
    (void)ulna_primitive_of(node->op)->evaluate(&(ulna_evaluation){node, inputs, &output});
}

static bool is_plain_matmul(const ulna_node *node, const ulna_attention_rules *rules) {
    return node != nullptr && node->op == ULNA_OP_MATMUL && !node->attributes.matmul.transpose_a &&
           rules->takes_product(node) && ulna_input(node, 0)->shape.rank >= 2 &&
           ulna_input(node, 1)->shape.rank >= 2;
}

const ulna_node *ulna_find_attention(const ulna_node *first, const ulna_attention_rules *rules) {
    const ulna_value *value = first->outputs[0];
    const ulna_node *softmax =
        is_plain_matmul(first, rules) ? rules->past_chain(rules->compiler, &value) : nullptr;
    const ulna_shape *shape = &value->tensor.shape;
    if (softmax == nullptr || softmax->op != ULNA_OP_SOFTMAX ||
        ulna_output(softmax, 0)->type != ULNA_FLOAT32 ||
        ulna_axis(softmax->attributes.softmax.axis, shape->rank) != shape->rank - 1) {
        return nullptr;
    }
    value = softmax->outputs[0];
    const ulna_node *second = rules->past_chain(rules->compiler, &value);
    if (!is_plain_matmul(second, rules) || second->inputs[0] != value) {
        return nullptr;
    }
    const ulna_shape *result = &ulna_output(second, 0)->shape;
    return ulna_shape_span(result, 0, result->rank - 1) ==
                   ulna_shape_span(shape, 0, shape->rank - 1)
               ? second
               : nullptr;
}
