/* merge-duplicates: of the nodes that do the same to the same inputs, keeps the first. */
#include <string.h>

#include "base/hash.h"
#include "passes/rewriter.h"

enum {
    /* Constants up to this many bytes are compared by content, and larger ones by address. */
    MOST_COMPARED_SIZE = 128,
    /* Keeps the cost linear, however the hashes fall. */
    MOST_PROBES = 32,
};

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const unsigned char *)bytes + offset,
               ulna_min_size(size - offset, sizeof word));
        hash = ulna_hash(hash, word);
    }
    return hash;
}

static uint64_t hash_input(uint64_t hash, const ulna_value *input) {
    if (!ulna_is_constant(input)) {
        return ulna_hash(hash, input == nullptr ? 0 : input->id + 1);
    }
    const size_t size = ulna_tensor_size(&input->tensor);
    return size <= MOST_COMPARED_SIZE ? hash_bytes(hash, input->tensor.data, size)
                                      : ulna_hash(hash, size);
}

static uint64_t hash_node(const ulna_node *node) {
    uint64_t hash = hash_bytes(node->op, &node->attributes, sizeof node->attributes);
    for (size_t index = 0; index < node->input_count; index++) {
        hash = hash_input(hash, node->inputs[index]);
    }
    return hash;
}

static bool same_input(const ulna_value *a, const ulna_value *b) {
    if (a == b || !ulna_is_constant(a) || !ulna_is_constant(b)) {
        return a == b;
    }
    const size_t size = ulna_tensor_size(&a->tensor);
    return ulna_same_shape(&a->tensor.shape, &b->tensor.shape) &&
           ulna_same_encoding(&a->tensor, &b->tensor) &&
           (a->tensor.data == b->tensor.data ||
            (size <= MOST_COMPARED_SIZE && memcmp(a->tensor.data, b->tensor.data, size) == 0));
}

/* Attributes that differ only in their padding bytes count as different, which is safe. */
static bool same_node(const ulna_node *a, const ulna_node *b) {
    const unsigned char *a_bytes = (const unsigned char *)&a->attributes;
    const unsigned char *b_bytes = (const unsigned char *)&b->attributes;
    bool is_same = a->op == b->op && a->input_count == b->input_count &&
                   a->output_count == b->output_count &&
                   memcmp(a_bytes, b_bytes, sizeof a->attributes) == 0;
    for (size_t index = 0; is_same && index < a->input_count; index++) {
        is_same = same_input(a->inputs[index], b->inputs[index]);
    }
    for (size_t index = 0; is_same && index < a->output_count; index++) {
        is_same = ulna_same_encoding(ulna_output(a, index), ulna_output(b, index));
    }
    return is_same;
}

/* An earlier node that is the same; or else null, and this one is remembered. */
static const ulna_node *find_twin(const ulna_node **table, size_t capacity, const ulna_node *node) {
    const size_t first = (size_t)(hash_node(node) % capacity);
    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        const ulna_node **slot = &table[(first + probe) % capacity];
        if (*slot == nullptr) {
            *slot = node;
            return nullptr;
        }
        if (same_node(*slot, node)) {
            return *slot;
        }
    }
    return nullptr;
}

void ulna_merge_duplicates(ulna_rewriter *rewriter, ulna_graph *graph) {
    const ulna_allocator *allocator = graph->region->allocator;
    const size_t capacity = 2 * graph->node_count + 1;
    const ulna_node **table = ulna_rewriter_check(
        rewriter, ulna_allocate_zeroed(allocator, capacity, sizeof(ulna_node *)));
    for (ulna_node *node = graph->first; table != nullptr && node != nullptr; node = node->next) {
        const ulna_node *twin =
            node->bodies[0] == nullptr ? find_twin(table, capacity, node) : nullptr;
        if (twin == nullptr) {
            continue;
        }
        for (size_t index = 0; index < node->output_count; index++) {
            ulna_value_replace_uses(node->outputs[index], twin->outputs[index]);
        }
        ulna_graph_remove_node(graph, node);
    }
    ulna_release(allocator, table);
}
