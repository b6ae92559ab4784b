/* Building a model from primitives. <ulna/layers.h> builds familiar layers on top of this.
 *
 * A builder remembers its first failure and ignores every later call, so a whole graph can be
 * written without checks: ulna_builder_finish reports it. A call that fails still returns a value
 * that is safe to pass on. Everything given to a builder is copied. A builder serves one thread.
 */
#ifndef ULNA_GRAPH_H
#define ULNA_GRAPH_H

#include <ulna/ops.h>
#include <ulna/ulna.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ulna_builder ulna_builder;

/* A tensor in a graph. It belongs to the builder that made it. */
typedef struct ulna_value ulna_value;

/* With a NULL context the model gets a default one of its own. */
ULNA_API ulna_status ulna_builder_create(ulna_context *context, ulna_builder **builder,
                                         ulna_error *error);

/* Frees the builder, whether or not it succeeds, and gives the model. */
ULNA_API ulna_status ulna_builder_finish(ulna_builder *builder, ulna_model **model,
                                         ulna_error *error);

/* Abandons an unfinished builder. */
ULNA_API void ulna_builder_free(ulna_builder *builder);

/* The first failure so far. */
ULNA_API ulna_status ulna_builder_status(const ulna_builder *builder, ulna_error *error);

/* Names the nodes added from now on, in errors and profiles. Either name may be NULL. */
ULNA_API void ulna_builder_label(ulna_builder *builder, const char *name,
                                 const char *operator_name);

/* Dimensions, and the rank, may be ULNA_UNKNOWN. */
ULNA_API ulna_value *ulna_add_input(ulna_builder *builder, const ulna_tensor *description);
ULNA_API ulna_value *ulna_add_constant(ulna_builder *builder, const ulna_tensor *tensor);

/* With a NULL name the output takes the value's. */
ULNA_API void ulna_add_output(ulna_builder *builder, ulna_value *value, const char *name);

/* A tensor of fixed shape that a session keeps between runs. It starts as `initial` (real zeros if
 * that has no data), and each run leaves in it the last value that it was assigned. */
ULNA_API ulna_value *ulna_add_state(ulna_builder *builder, const ulna_tensor *initial);
ULNA_API void ulna_assign_state(ulna_builder *builder, ulna_value *state, ulna_value *next);

/* Starts a body for IF or LOOP. It is built like a model, from inputs to outputs, shares its
 * parent's failure, and is freed with it. */
ULNA_API ulna_builder *ulna_add_body(ulna_builder *builder);

enum { ULNA_MAX_BODIES = 2 };

typedef struct ulna_node_description {
    ulna_op op;
    ulna_attributes attributes;
    ulna_value *const *inputs;
    size_t input_count;
    /* Names, types and quantisation for the first `result_count` outputs; shapes are inferred. The
     * others take the primitive's default, which is mostly the encoding of its first input. */
    const ulna_tensor *results;
    size_t result_count;
    ulna_builder *bodies[ULNA_MAX_BODIES];
} ulna_node_description;

/* Checks a node and adds it. Returns its first output; ulna_value_sibling gives the others. */
ULNA_API ulna_value *ulna_add_node(ulna_builder *builder, const ulna_node_description *description);
ULNA_API ulna_value *ulna_value_sibling(ulna_builder *builder, ulna_value *value, size_t index);

/* What is known of a value so far. Only a constant has data. */
ULNA_API const ulna_tensor *ulna_value_tensor(const ulna_value *value);

#ifdef __cplusplus
}
#endif

#endif
