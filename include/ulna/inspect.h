/* Seeing into a model without running it: what its file holds, and what becomes of its graph. */
#ifndef ULNA_INSPECT_H
#define ULNA_INSPECT_H

#include <ulna/ulna.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Surveys: a file in its own terms, whether or not Ulna can run it ---- */

/* An input or output of the main graph, as the file declares it. */
typedef struct ulna_port {
    ulna_tensor tensor;
    /* NULL, or what stands in place of the tensor's type, such as "string" or "undeclared". */
    const char *foreign_type;
} ulna_port;

typedef struct ulna_operator_count {
    const char *name; /* as the format spells it */
    size_t count;
    bool is_supported;
} ulna_operator_count;

typedef struct ulna_property {
    const char *key;
    const char *value;
} ulna_property;

typedef struct ulna_survey {
    const char *format; /* "TFLite", "ONNX" or "Ulna" */
    size_t file_size;
    size_t input_count;
    const ulna_port *inputs;
    size_t output_count;
    const ulna_port *outputs;
    size_t operator_count; /* of kinds, in all the file's graphs and functions */
    const ulna_operator_count *operators;
    /* Every operator and type that Ulna lacks, such as "operator Foo". Loading checks more: it may
     * still refuse an operator's attributes, or a rank. */
    size_t missing_count;
    const char *const *missing;
    size_t property_count; /* an ONNX file's metadata */
    const ulna_property *properties;
    /* The main graph's own layers in Graphviz's language, with the unsupported operators in red. */
    const char *dot;
} ulna_survey;

/* They fail only if the file is unreadable, damaged or foreign. The context may be NULL. */
ULNA_API ulna_status ulna_survey_file(ulna_context *context, const char *path, ulna_survey **survey,
                                      ulna_error *error);
ULNA_API ulna_status ulna_survey_bytes(ulna_context *context, const void *bytes, size_t size,
                                       ulna_survey **survey, ulna_error *error);
ULNA_API void ulna_survey_free(ulna_survey *survey);

/* ---- Reports: a signature's graph of primitives ---- */

typedef struct ulna_node_report {
    const char *name;          /* of the model's layer that it came from */
    const char *operator_name; /* of that layer, as the model's format spells it */
    const char *primitive;     /* such as "CONVOLUTION" */
    const char *attributes;    /* such as "function=clamp beta=6" */
    size_t depth;              /* of IF and LOOP nodes around it */
    /* In a plan's report, the back end that takes it and why; "runtime" for views and control flow.
     * The back end is NULL while the node's shapes are open, and in a model's report. */
    const char *backend;
    const char *reason;
    uint64_t multiply_adds; /* 0 while its shapes are open */
    size_t output_count;
    const ulna_tensor *outputs;
} ulna_node_report;

typedef struct ulna_report {
    size_t node_count;
    const ulna_node_report *nodes; /* in running order; a node's bodies follow it */
    size_t open_node_count;        /* whose shapes wait on a run's inputs or data */
    uint64_t multiply_adds;        /* with each body counted once */
    uint64_t constant_bytes;
    const char *dot; /* the graph in Graphviz's language; names in it are only ever text */
} ulna_report;

/* The graph as it was imported or built, and as the plan rewrote it. Back ends may then fuse nodes,
 * which only a layer callback shows. A report borrows from its model or plan. */
ULNA_API ulna_status ulna_model_report(const ulna_model *model, size_t signature,
                                       ulna_report **report, ulna_error *error);
ULNA_API ulna_status ulna_plan_report(const ulna_plan *plan, size_t signature, ulna_report **report,
                                      ulna_error *error);
ULNA_API void ulna_report_free(ulna_report *report);

/* Whether a run can leave recurrent state or variables for the next. */
ULNA_API bool ulna_model_is_stateful(const ulna_model *model);

/* The size of a step's inputs and outputs, with the weights that it lists among them. */
ULNA_API uint64_t ulna_layer_bytes(const ulna_layer *layer);

#ifdef __cplusplus
}
#endif

#endif
