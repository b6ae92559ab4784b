/* The builder's inner face, for importers, layers and rewrites. */
#ifndef ULNA_BUILDER_BUILDER_H
#define ULNA_BUILDER_BUILDER_H

#include "base/error.h"
#include "graph/model.h"

/* What a builder shares with its bodies. */
typedef struct ulna_construction {
    ulna_model *model; /* null while a rewrite edits a graph */
    ulna_error failure;
    /* What a failed call returns: a float32 of unknown rank with no data. */
    ulna_value placeholder;
} ulna_construction;

struct ulna_builder {
    ulna_construction *construction;
    ulna_graph *graph;
    ulna_node *before; /* new nodes go before this one, or last if it is null */
    const char *name;
    const char *operator_name;
    bool is_body;
    bool is_sealed;      /* a body that a node has taken */
    struct ulna_extent { /* of its graph, with the bodies in it written out */
        size_t nodes;
        size_t depth;
        uint64_t cost;
    } extent;
    const char **output_names;
    /* By the model's state index: the value that a run starts with, and the one it leaves. */
    size_t state_count;
    struct ulna_state_values {
        ulna_value *current;
        ulna_value *next;
    } *states;
};

static inline bool ulna_builder_failed(const ulna_builder *builder) {
    return builder->construction->failure.status != ULNA_OK;
}

/* Records a failure under the current label, unless there is one already. Returns the placeholder.
 */
ulna_value *ulna_builder_fail(ulna_builder *builder, ulna_status status, const char *format, ...)
    ULNA_PRINTF(3, 4);

/* Memory that lives as long as the graph. They record a failure, and return null, if there is none.
 */
void *ulna_builder_array(ulna_builder *builder, size_t count, size_t size);
const char *ulna_builder_text(ulna_builder *builder, const char *text, size_t length);

/* The same from another region. */
void *ulna_builder_scratch(ulna_builder *builder, ulna_region *region, size_t count, size_t size);

/* A validated copy of a description, with its own name and quantisation. Data is not copied. */
bool ulna_builder_adopt(ulna_builder *builder, const ulna_tensor *tensor, ulna_tensor *copy);

/* A constant whose data outlives the graph, and is copied only if it is misaligned. */
ulna_value *ulna_add_borrowed_constant(ulna_builder *builder, const ulna_tensor *tensor);

/* A constant with fresh, zeroed data for the caller to fill, unless the builder has failed. */
ulna_value *ulna_add_blank_constant(ulna_builder *builder, const ulna_tensor *description);

/* A builder that inserts nodes before `node`, under its label. It needs no freeing. */
ulna_builder ulna_builder_before(ulna_construction *construction, ulna_graph *graph,
                                 ulna_node *node);

/* ---- budget.c: each records a failure, and gives false, past a limit ---- */

const ulna_limits *ulna_builder_limits(const ulna_builder *builder);

/* Counts memory, or as many bytes' worth of time, against the model's allowance. Only the second is
 * false after an earlier failure too. */
bool ulna_builder_afford(ulna_builder *builder, uint64_t count, uint64_t size);
bool ulna_builder_spend(ulna_builder *builder, uint64_t cost);

/* Whether a graph may lie within so many others. */
bool ulna_builder_may_nest(ulna_builder *builder, size_t depth);

/* Whether the model has room for a list of so many of a file's operators, before any is read. */
bool ulna_builder_may_hold(ulna_builder *builder, size_t count);

/* Values share their scales, but each node or signature that has one goes over them again. */
void ulna_builder_count_uses(ulna_builder *builder, ulna_value *const *values, size_t count);

/* For a node that is about to be added, and each body that it is about to take. */
bool ulna_builder_count_node(ulna_builder *builder, const ulna_node *node);
void ulna_builder_count_body(ulna_builder *builder, const ulna_builder *body);

/* ---- For importers, which may give a model several signatures ---- */

/* Starts the next graph of a model that the caller owns. The builder lives in the model's region.
 */
ulna_status ulna_builder_open(ulna_model *model, ulna_builder **builder, ulna_error *error);

/* This graph's view of a state that ulna_add_state made in any graph of the model. */
ulna_value *ulna_builder_state(ulna_builder *builder, size_t index);

/* Makes the graph the model's next entry. The names are borrowed; keys may be null. */
ulna_status ulna_builder_close(ulna_builder *builder, const char *name,
                               const char *const *input_keys, const char *const *output_keys,
                               ulna_error *error);

#endif
