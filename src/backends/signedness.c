/* Keeping 8-bit values in the signedness that a back end's products take. */
#include "backends/signedness.h"

#include "backends/fusion.h"
#include "ops/products.h"

enum { SIGN_BIT = 0x80 };

/* Marks go by the position of a value's maker, since each of those has one output. */
typedef struct survey {
    const ulna_compilation *compilation;
    bool *is_chosen;
    const ulna_value **dropped; /* whose neighbours are still to be dropped too */
    size_t dropped_count;
} survey;

static bool is_product(const ulna_node *node) {
    return (node->op == ULNA_OP_CONVOLUTION || node->op == ULNA_OP_TRANSPOSED_CONVOLUTION ||
            node->op == ULNA_OP_MATMUL) &&
           ulna_product_kind_of(node) == ULNA_PRODUCT_INTEGER;
}

/* Such a node is quickest, and joins a product's epilogue, only if its bytes are of one type. */
static bool ties_values(const ulna_node *node) {
    return node->op == ULNA_OP_UNARY || node->op == ULNA_OP_BINARY;
}

/* Other nodes may copy bytes, or round them by a rule that knows their sign. */
static bool goes_by_reals(const ulna_compilation *compilation, const ulna_node *node) {
    return ulna_position_of(compilation, node) < compilation->node_count &&
           (is_product(node) || ties_values(node) || node->op == ULNA_OP_CONVERT);
}

static bool is_free(const ulna_compilation *compilation, const ulna_value *value, ulna_type type) {
    bool is_free = value->tensor.type == type && value->tensor.quantization.count == 1 &&
                   goes_by_reals(compilation, value->producer);
    for (const ulna_use *use = value->uses; is_free && use != nullptr; use = use->next) {
        is_free = goes_by_reals(compilation, use->node) &&
                  (use->index == ULNA_PRODUCT_INPUT || !is_product(use->node));
    }
    return is_free;
}

static bool *choice_of(const survey *all, const ulna_value *value) {
    return &all->is_chosen[value->producer == nullptr
                               ? all->compilation->node_count
                               : ulna_position_of(all->compilation, value->producer)];
}

static ulna_value *value_of(const ulna_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : node->outputs[0];
}

/* Drops all the values of a node that ties them, if any of that type is not chosen. */
static void settle(survey *all, const ulna_node *node, ulna_type type) {
    bool is_held = false;
    for (size_t index = 0; ties_values(node) && index <= node->input_count; index++) {
        const ulna_value *value = value_of(node, index);
        is_held |=
            value->tensor.type == type && !ulna_is_constant(value) && !*choice_of(all, value);
    }
    for (size_t index = 0; is_held && index <= node->input_count; index++) {
        bool *is_chosen = choice_of(all, value_of(node, index));
        if (*is_chosen) {
            *is_chosen = false;
            all->dropped[all->dropped_count++] = value_of(node, index);
        }
    }
}

static bool retype(ulna_region *region, ulna_value *value, ulna_type type) {
    const int32_t zero_point =
        ulna_zero_point(&value->tensor, 0) + (type == ULNA_UINT8 ? SIGN_BIT : -SIGN_BIT);
    const int32_t *kept = ulna_region_copy(region, &zero_point, sizeof zero_point);
    value->declared =
        kept == nullptr ? nullptr : ulna_region_copy(region, &value->tensor, sizeof value->tensor);
    if (value->declared != nullptr) {
        value->tensor.type = type;
        value->tensor.quantization.zero_points = kept;
    }
    return value->declared != nullptr;
}

bool ulna_prefer_bytes(const ulna_compilation *compilation, ulna_type type) {
    const ulna_type other = type == ULNA_UINT8 ? ULNA_INT8 : ULNA_UINT8;
    const size_t count = compilation->node_count;
    survey all = {compilation, ulna_region_array(compilation->region, count + 1, sizeof(bool)),
                  ulna_region_array(compilation->region, count, sizeof(ulna_value *))};
    bool has_memory = all.is_chosen != nullptr && all.dropped != nullptr;
    for (size_t position = 0; has_memory && position < count; position++) {
        const ulna_node *node = compilation->nodes[position];
        all.is_chosen[position] =
            node->output_count == 1 && is_free(compilation, node->outputs[0], other);
    }
    for (size_t position = 0; has_memory && position < count; position++) {
        settle(&all, compilation->nodes[position], other);
    }
    while (all.dropped_count > 0) {
        const ulna_value *value = all.dropped[--all.dropped_count];
        settle(&all, value->producer, other);
        for (const ulna_use *use = value->uses; use != nullptr; use = use->next) {
            settle(&all, use->node, other);
        }
    }
    for (size_t position = 0; has_memory && position < count; position++) {
        has_memory = !all.is_chosen[position] ||
                     retype(compilation->region, compilation->nodes[position]->outputs[0], type);
    }
    return has_memory;
}

static void swap_tensor(const ulna_value *value, ulna_tensor *tensor, bool owns_data) {
    if (value == nullptr || value->declared == nullptr) {
        return;
    }
    uint8_t *bytes = tensor->data;
    *tensor = tensor->type == value->tensor.type ? *value->declared : value->tensor;
    tensor->data = bytes;
    for (size_t left = owns_data && bytes != nullptr ? ulna_tensor_size(tensor) : 0; left > 0;
         left--) {
        *bytes++ ^= SIGN_BIT;
    }
}

void ulna_swap_declared(const ulna_workload *workload, ulna_tensor *inputs, ulna_tensor *outputs) {
    for (size_t index = 0; index < workload->input_count; index++) {
        const ulna_value *value = workload->inputs[index];
        size_t first = 0;
        while (value != nullptr && value->declared != nullptr && workload->inputs[first] != value) {
            first++;
        }
        swap_tensor(value, &inputs[index], first == index);
    }
    for (size_t index = 0; index < workload->output_count; index++) {
        swap_tensor(workload->outputs[index], &outputs[index], true);
    }
}
