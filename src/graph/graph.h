/* The graph: nodes in an order that can run, and values that each know their readers.
 *
 * Everything lives in the graph's region, so a removed node stays readable. A value is a constant
 * (it has data), a graph input, or a node's output. The graph's outputs are the inputs of
 * `results`, a node outside the list, so they count as uses and follow a replacement like any
 * other.
 */
#ifndef ULNA_GRAPH_GRAPH_H
#define ULNA_GRAPH_GRAPH_H

#include <ulna/graph.h>

#include "base/memory.h"
#include "graph/tensor.h"

typedef struct ulna_graph ulna_graph;
typedef struct ulna_node ulna_node;

/* One input of one node, linked to the other uses of its value. */
typedef struct ulna_use {
    ulna_node *node;
    size_t index;
    struct ulna_use *previous;
    struct ulna_use *next;
} ulna_use;

struct ulna_value {
    ulna_tensor tensor; /* its name is never null, but may be empty */
    ulna_graph *graph;
    size_t id; /* below the graph's value_count, for side tables */
    ulna_node *producer;
    ulna_use *uses;
    /* Its data lives as long as the plan, so what is packed from it may be kept by its address. */
    bool is_lasting;
    /* In a session's graph: it is packed and its data freed, so that the address is only a name. */
    bool is_spent;
    /* In a session's graph: what its tensor was, if a back end changed its bytes' signedness. */
    const ulna_tensor *declared;
};

struct ulna_node {
    ulna_op op;
    ulna_attributes attributes;
    const char *name;          /* the model's own; never null */
    const char *operator_name; /* as the model's format spells it; never null */
    size_t id;                 /* below the graph's node_count, for side tables */
    size_t input_count;
    ulna_value **inputs; /* null where absent; change them only by ulna_node_set_input */
    ulna_use *uses;      /* one for each input */
    size_t output_count;
    ulna_value **outputs;
    ulna_graph *bodies[ULNA_MAX_BODIES];
    ulna_node *previous;
    ulna_node *next;
};

struct ulna_graph {
    ulna_region *region;
    const ulna_model *model; /* of an entry's graph and its copies; else null */
    size_t input_count;
    ulna_value **inputs;
    ulna_node results;
    ulna_node *first;
    ulna_node *last;
    size_t value_count; /* ever made */
    size_t node_count;
};

/* Functions here that allocate return null or false when memory runs out. They check nothing else,
 * and borrow what the tensors and nodes given to them point at. */
ulna_graph *ulna_graph_create(ulna_region *region);
ulna_value *ulna_graph_new_value(ulna_graph *graph, const ulna_tensor *tensor);
bool ulna_graph_append_input(ulna_graph *graph, ulna_value *value);
bool ulna_graph_append_output(ulna_graph *graph, ulna_value *value);

/* A node like `pattern` in op, attributes, names, bodies and counts, whose inputs are absent and
 * whose outputs are new and blank. It stands before `before`, or last if that is null. */
ulna_node *ulna_graph_new_node(ulna_graph *graph, const ulna_node *pattern, ulna_node *before);

/* Takes a node out of the list and drops its uses. Its own `next` and `previous` stay. */
void ulna_graph_remove_node(ulna_graph *graph, ulna_node *node);

void ulna_node_set_input(ulna_node *node, size_t index, ulna_value *value);
void ulna_value_replace_uses(ulna_value *value, ulna_value *replacement);

/* Copies one node of another graph. `copies` maps that graph's value ids to values of this one: it
 * must hold the node's inputs, but for constants, and gains those and the node's outputs. */
ulna_node *ulna_graph_copy_node(ulna_graph *graph, const ulna_node *node, ulna_value **copies,
                                ulna_node *before);

/* The copy of a value: the one in `copies`, or a new one, which is entered there. */
ulna_value *ulna_graph_copy_value(ulna_graph *graph, const ulna_value *value, ulna_value **copies);

/* A copy that borrows the original's names, constants and bodies. */
ulna_graph *ulna_graph_clone(const ulna_graph *graph, ulna_region *region);

/* The bytes that a node takes, with its outputs. */
static inline uint64_t ulna_node_size(const ulna_node *node) {
    return sizeof *node + (uint64_t)node->input_count * (sizeof(ulna_use) + sizeof(ulna_value *)) +
           (uint64_t)node->output_count * (sizeof(ulna_value) + sizeof(ulna_value *));
}

/* The tensor of an input, or null if it is absent. */
static inline const ulna_tensor *ulna_input(const ulna_node *node, size_t index) {
    return index < node->input_count && node->inputs[index] != nullptr
               ? &node->inputs[index]->tensor
               : nullptr;
}

static inline ulna_tensor *ulna_output(const ulna_node *node, size_t index) {
    return &node->outputs[index]->tensor;
}

static inline bool ulna_is_constant(const ulna_value *value) {
    return value != nullptr && value->tensor.data != nullptr;
}

/* The node that reads the value, if one does so once and the value is no output of the graph. */
static inline ulna_node *ulna_sole_reader(const ulna_value *value) {
    const ulna_use *use = value->uses;
    return use != nullptr && use->next == nullptr && use->node != &value->graph->results ? use->node
                                                                                         : nullptr;
}

/* The node that makes the value, if it is of that kind. */
static inline ulna_node *ulna_made_by(const ulna_value *value, ulna_op op) {
    return value != nullptr && value->producer != nullptr && value->producer->op == op
               ? value->producer
               : nullptr;
}

/* Puts the node's name, operator and input shapes before the error's message. */
void ulna_error_locate(ulna_error *error, const ulna_node *node);

#endif
