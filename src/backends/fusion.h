/* Finding the nodes that a back end may run as one step. */
#ifndef ULNA_BACKENDS_FUSION_H
#define ULNA_BACKENDS_FUSION_H

#include "backends/backend.h"

/* The node's position in the partition, or the count of nodes if it lies outside. */
size_t ulna_position_of(const ulna_compilation *compilation, const ulna_node *node);

/* The node that alone reads the value, if it may be fused. `is_claimed` goes by position. */
ulna_node *ulna_free_reader(const ulna_compilation *compilation, const bool *is_claimed,
                            const ulna_value *value);

/* Whether the node raises its first input to the constant power 2. */
bool ulna_is_square(const ulna_node *node);

enum { ULNA_TABLE_SIZE = 256 };

/* Whether an element-wise node makes a byte of that input's byte alone, so that it is a table. */
bool ulna_maps_bytes(const ulna_node *node, const ulna_value *bytes);

/* Passes a table, or with null the identity, through such a node's reference kernel. */
void ulna_map_bytes(const ulna_node *node, const ulna_value *bytes, const uint8_t *before,
                    uint8_t after[ULNA_TABLE_SIZE]);

/* What a back end can make part of attention. */
typedef struct ulna_attention_rules {
    bool (*takes_product)(const ulna_node *node);
    /* Moves the value past the element-wise nodes that it can take, and gives its free reader. */
    const ulna_node *(*past_chain)(const void *compiler, const ulna_value **value);
    const void *compiler;
} ulna_attention_rules;

/* Attention is a matrix product, element-wise nodes, a softmax of each row, more such nodes and
 * another product. Gives that last one if the node starts it, and otherwise null. */
const ulna_node *ulna_find_attention(const ulna_node *first, const ulna_attention_rules *rules);

#endif
