/* What the parts of the ONNX importer share.
 *
 * The file is read into structures (messages.h), each node is linked to an operator's row or a
 * function (link.c), and the graph is walked (walk.c), calling one lowering for each node
 * (lower_*.c). Failures are recorded in the builder, which then ignores every call and hands out a
 * placeholder of unknown rank; so a lowering checks only what it needs to stay within its arrays.
 */
#ifndef ULNA_FORMATS_ONNX_IMPORTER_H
#define ULNA_FORMATS_ONNX_IMPORTER_H

#include "builder/emit.h"
#include "formats/onnx/messages.h"
#include "formats/surveyor.h"

enum { ULNA_ONNX_OLDEST_OPSET = 7, ULNA_ONNX_NEWEST_OPSET = 29 };

typedef struct ulna_onnx_importer {
    ulna_model *model;
    ulna_surveyor *surveyor; /* null unless the file is only surveyed */
    const char *path;
    ulna_region scratch;       /* freed when the import ends */
    ulna_names external_files; /* by their locations */
    ulna_names mapped_files;   /* the same, by their real paths */
    size_t depth;
    size_t random_streams;
} ulna_onnx_importer;

/* What a name stands for: a tensor, a sequence of them whose length is known, or nothing. */
typedef struct ulna_onnx_item {
    ulna_value *value;
    bool is_sequence;
    size_t length;
    ulna_value **elements;
    const struct ulna_onnx_dynamic
        *dynamic; /* its part in a dynamically quantised product, if any */
} ulna_onnx_item;

/* The bodies of an IF or LOOP under construction, and the values handed to them so far. */
typedef struct ulna_onnx_bodies {
    ulna_builder *builders[ULNA_MAX_BODIES];
    size_t argument_count;
    ulna_value **arguments;
} ulna_onnx_bodies;

/* The names of one graph or function body, and where its nodes go. */
typedef struct ulna_onnx_scope {
    ulna_onnx_importer *importer;
    ulna_builder *builder;
    int64_t opset;
    ulna_names items;
    struct ulna_onnx_scope *outer;       /* whose names are visible too */
    ulna_onnx_bodies *bodies;            /* through which they pass, if its builder is another */
    const struct ulna_onnx_call *caller; /* of the enclosing function */
} ulna_onnx_scope;

/* One node being lowered. */
typedef struct ulna_onnx_call {
    ulna_onnx_scope *scope;
    ulna_builder *builder;
    const ulna_onnx_node *node;
    int variant; /* from the operator's row */
    size_t input_count;
    ulna_onnx_item *inputs;
    size_t output_count;
    ulna_onnx_item *outputs;
} ulna_onnx_call;

enum {
    /* Computes in float32 when the first input is a narrower float, and rounds once at the end. */
    ULNA_ONNX_WIDENS = 1,
    ULNA_ONNX_TAKES_SEQUENCES = 2,
};

/* A row of an operator table. The lowering returns the first output, or null if it has set that
 * itself. Its first `required_inputs` inputs are present. */
typedef struct ulna_onnx_operator {
    const char *name; /* with any domain but the standard's before it, as in "com.microsoft.Gelu" */
    ulna_value *(*lower)(ulna_onnx_call *call);
    size_t required_inputs;
    int variant; /* tells apart the operators that share a lowering */
    unsigned traits;
} ulna_onnx_operator;

/* ---- link.c ---- */

/* Finds what each reachable node calls. One failure lists all the operators that are missing. */
void ulna_onnx_link(ulna_onnx_scope *scope, ulna_onnx_file *file);

/* A survey: of each node as it is linked under its full name, and then of the rest. */
void ulna_onnx_survey_node(ulna_surveyor *surveyor, const ulna_onnx_node *node, const char *name);
ulna_status ulna_onnx_survey_file(ulna_onnx_scope *scope, const ulna_onnx_file *file,
                                  ulna_error *error);

/* ---- scope.c ---- */

/* Zeroed memory for the length of the import; null, with a failure recorded, if there is none. */
void *ulna_onnx_array(ulna_onnx_scope *scope, size_t count, size_t size);

/* Enters a name in a table, or records a failure. */
void ulna_onnx_remember(ulna_onnx_scope *scope, ulna_names *names, const char *name, void *value);

/* Counts work that can outgrow the file, as in calls of functions, by its nodes, inputs, outputs
 * and attributes. False once there is too much. */
bool ulna_onnx_spend(ulna_onnx_scope *scope, size_t work);

void ulna_onnx_define(ulna_onnx_scope *scope, const char *name, ulna_onnx_item item);
ulna_onnx_item ulna_onnx_look_up(ulna_onnx_scope *scope, const char *name);

/* Hands a value to the bodies as their next input, and returns it as the scope's own body sees it.
 */
ulna_value *ulna_onnx_hand_over(ulna_onnx_scope *scope, ulna_value *value);

/* The same for a value that never changes, so that a constant can stay one. */
ulna_value *ulna_onnx_capture(ulna_onnx_scope *scope, ulna_value *value);

/* A scope inside `outer`, for one of the bodies or, if they are null, for a sub-graph inlined. */
ulna_onnx_scope ulna_onnx_inner_scope(ulna_onnx_scope *outer, ulna_onnx_bodies *bodies,
                                      size_t index);

/* Adds the IF or LOOP that runs the bodies. Their arguments follow the description's inputs. */
ulna_value *ulna_onnx_add_control(ulna_onnx_scope *scope, const ulna_onnx_bodies *bodies,
                                  ulna_node_description description);

/* ---- walk.c ---- */

/* Defines the graph's initializers in the scope. */
void ulna_onnx_add_initializers(ulna_onnx_scope *scope, const ulna_onnx_graph *graph);

/* Lowers the nodes of a graph whose inputs the scope has. */
void ulna_onnx_lower_nodes(ulna_onnx_scope *scope, const ulna_onnx_graph *graph);

/* Lowers a sub-graph or function body on these inputs, in a fresh scope. Returns its outputs, or
 * null on failure. */
ulna_onnx_item *ulna_onnx_apply(ulna_onnx_scope *scope, const ulna_onnx_graph *graph,
                                const ulna_onnx_item *inputs, size_t input_count);

/* ---- dynamic_products.c ---- */

/* Looks at a node that has just been lowered, and gives it a better output if it ends a dynamically
 * quantised product. */
void ulna_onnx_follow_dynamic_products(ulna_onnx_call *call);

/* ---- fold.c ---- */

/* Replaces small computations on constants, among the nodes after `last_settled`, by their results.
 */
void ulna_onnx_fold(ulna_onnx_scope *scope, const ulna_node *last_settled);

/* ---- tensors.c and external.c ---- */

/* The type for a TensorProto.DataType. One that Ulna lacks is a failure. */
ulna_type ulna_onnx_type(ulna_builder *builder, int64_t code);

/* The name of a TensorProto.DataType that Ulna lacks, or else null. */
const char *ulna_onnx_foreign_type(int64_t code);

/* A negative dimension becomes ULNA_UNKNOWN. */
ulna_shape ulna_onnx_shape(ulna_builder *builder, ulna_onnx_integers dims);

ulna_value *ulna_onnx_constant(ulna_onnx_scope *scope, const ulna_onnx_tensor *tensor);

/* The `size` bytes of a tensor that is kept in another file, or null on failure. */
const void *ulna_onnx_external_data(ulna_onnx_scope *scope, const ulna_onnx_tensor *tensor,
                                    size_t size);

#endif
