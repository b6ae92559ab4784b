/* What a primitive supplies: its checks, its shapes and its reference kernel. */
#ifndef ULNA_OPS_PRIMITIVE_H
#define ULNA_OPS_PRIMITIVE_H

#include "base/error.h"
#include "graph/graph.h"

/* One call of a reference kernel. Shapes are known, and an absent input has no data. */
typedef struct ulna_evaluation {
    const ulna_node *node;
    const ulna_tensor *inputs;
    const ulna_tensor *outputs;
    void *scratch;
    ulna_error *error;
} ulna_evaluation;

struct ulna_copy_sink;

typedef struct ulna_primitive {
    const char *name;
    size_t required_inputs; /* this many, from the first, must be present */
    size_t most_inputs;
    uint32_t shape_inputs;    /* a bit for each input whose contents settle the outputs' shapes */
    bool is_view;             /* the output is the first input's bytes, so it needs no kernel */
    bool takes_unknown_ranks; /* `infer` is called even while an input's rank is unknown */

    /* null: one. It sees the node's attributes, bodies and input count, but not yet its inputs. */
    size_t (*count_outputs)(const ulna_node *node);
    /* Changes outputs' encodings from the usual default, which is the first input's. May be null.
     */
    void (*default_encodings)(const ulna_node *node);
    /* Checks everything that is known of the node, and sets as much of its outputs' shapes as
     * follows; they start unknown. Inputs' ranks are known, but dimensions may not be, and shape
     * inputs may have no data yet. Given all of those, it must settle every shape (control flow
     * aside), and no kernel that it lets through may be able to stray from its tensors. */
    ulna_status (*infer)(const ulna_node *node, ulna_error *error);

    /* The rest see only nodes that are fully known. */
    ulna_status (*evaluate)(const ulna_evaluation *evaluation); /* null for views, control flow */
    size_t (*scratch_size)(const ulna_node *node);              /* bytes; null: none */
    uint64_t (*multiply_adds)(const ulna_node *node);           /* null: none */
    /* A bound on the kernel's steps for each element of its tensors, multiply-adds aside. null: 1.
     */
    double (*steps_per_element)(const ulna_node *node);
    /* For data movement: lists the copies that make the output. See copies.h. */
    void (*list_copies)(const ulna_node *node, struct ulna_copy_sink *sink);
} ulna_primitive;

const ulna_primitive *ulna_primitive_of(ulna_op op);

/* A bound on the time that a fully known node's reference kernel takes, in steps of about the cost
 * of reading or writing an element. */
double ulna_node_steps(const ulna_node *node);

/* Checks a node and infers its outputs' shapes anew. The error names the node. */
ulna_status ulna_node_infer(const ulna_node *node, ulna_error *error);

#endif
