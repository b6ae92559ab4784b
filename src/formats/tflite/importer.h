/* What the parts of the TFLite file importer share. */
#ifndef ULNA_FORMATS_TFLITE_IMPORTER_H
#define ULNA_FORMATS_TFLITE_IMPORTER_H

#include "base/names.h"
#include "formats/tflite/lowering.h"

/* The schema's field numbers that more than one part reads. */
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS, SUBGRAPH_NAME };
enum { OPERATOR_CODE_INDEX, OPERATOR_INPUTS, OPERATOR_OUTPUTS };
enum { TENSOR_NAME = 3 };

/* What opening a table and reading a field or two counts for, in the model's allowance. */
enum { WORK_FOR_EACH_GLANCE = 32 };

/* One of the file's operator codes. */
typedef struct ulna_tflite_code {
    int64_t builtin;
    ulna_flat_vector name; /* empty for a built-in that is newer than Ulna */
    const ulna_tflite_row *row;
    size_t use_count; /* once ulna_tflite_count_operators has run */
} ulna_tflite_code;

/* Which variable is meant: a resource by its two names, or else by a number of the file's. */
typedef struct ulna_tflite_variable_key {
    enum { ULNA_TFLITE_RESOURCE, ULNA_TFLITE_VARIABLE_TENSOR, ULNA_TFLITE_ONCE_FLAG } kind;
    ulna_flat_vector container;
    ulna_flat_vector name;
    size_t subgraph;
    size_t tensor;
} ulna_tflite_variable_key;

typedef struct ulna_tflite_variable {
    ulna_tflite_variable_key key;
    bool has_state; /* a resource gets its state, and its shape, where it is first used */
    size_t state;
    size_t initializer; /* the place in the file of the assignment that gave its first value */
} ulna_tflite_variable;

typedef struct ulna_tflite_file {
    ulna_model *model;
    ulna_region scratch; /* for what the import alone needs */
    ulna_flatbuffer buffer;
    bool is_surveyed; /* and not imported, so a type that Ulna lacks is no failure */
    ulna_flat_tables subgraphs;
    ulna_flat_tables buffers;
    size_t code_count;
    ulna_tflite_code *codes;
    size_t variable_count;
    ulna_tflite_variable *variables;
    ulna_names variable_places;
    size_t depth;          /* of the sub-graph being read */
    size_t place;          /* of the operator being lowered */
    ulna_builder *builder; /* of the signature being read */
} ulna_tflite_file;

/* A state as one graph sees it. In a body, `first` has yet to be made one of its inputs. */
typedef struct ulna_tflite_binding {
    size_t state;
    ulna_value *first;
    ulna_value *current;
} ulna_tflite_binding;

/* A graph being built: a signature's or a body's, with all that is inlined into it. */
typedef struct ulna_tflite_scope {
    ulna_tflite_file *file;
    ulna_builder *builder;
    size_t binding_count;
    ulna_tflite_binding *bindings;
    ulna_names binding_places;
    bool is_initializing; /* within CALL_ONCE */
} ulna_tflite_scope;

typedef struct ulna_tflite_values {
    ulna_value **values;
    size_t count;
} ulna_tflite_values;

/* ---- import.c ---- */

/* Reads the file's root. Close the file whether or not this succeeds. */
ulna_status ulna_tflite_open(ulna_tflite_file *file, ulna_model *model, const void *bytes,
                             size_t size, ulna_error *error);

/* Gives `status`, unless the file has proved damaged. */
ulna_status ulna_tflite_close(ulna_tflite_file *file, ulna_status status, ulna_error *error);

/* ---- operator_codes.c ---- */

enum { ULNA_TFLITE_LONGEST_CODE_NAME = 60 };

typedef struct ulna_tflite_code_name {
    char text[ULNA_TFLITE_LONGEST_CODE_NAME + sizeof "custom ''"];
} ulna_tflite_code_name;

ulna_status ulna_tflite_read_codes(ulna_tflite_file *file, ulna_flat_tables tables,
                                   ulna_error *error);
bool ulna_tflite_is_for_validation(ulna_flat_table subgraph);
void ulna_tflite_count_operators(ulna_tflite_file *file);
ulna_tflite_code_name ulna_tflite_name_code(const ulna_tflite_code *code);

/* Replaces the error's message, if the file uses any operator that Ulna lacks. */
void ulna_tflite_report_unsupported(ulna_tflite_file *file, ulna_error *error);

/* ---- subgraph.c ---- */

/* Zeroed memory for the length of the import; null once the scope's builder has failed. */
void *ulna_tflite_scratch(const ulna_tflite_scope *scope, size_t count, size_t size);

/* Goes one level deeper, unless it fails. The caller then lowers the file's depth again. */
bool ulna_tflite_enter(const ulna_tflite_scope *scope);

/* Adds a sub-graph's operators to the scope, and stores its outputs. False on failure. */
bool ulna_tflite_inline(ulna_tflite_scope *scope, int64_t subgraph, ulna_tflite_values arguments,
                        ulna_tflite_values outputs);

/* ---- tensors.c ---- */

/* A tensor's name, encoding and shape, in scratch memory. False on failure. */
bool ulna_tflite_describe(const ulna_tflite_scope *scope, ulna_flat_table tensor,
                          ulna_tensor *description);

/* The same for a graph's input, whose shape may leave dimensions open. */
bool ulna_tflite_describe_input(const ulna_tflite_scope *scope, ulna_flat_table tensor,
                                ulna_tensor *description);

/* Bytes that a table holds in a field or, as a FlatBuffer ends at 2 GB, at an offset in the file.
 */
ulna_flat_vector ulna_tflite_bytes(ulna_flat_table table, size_t field, size_t offset_field,
                                   size_t size_field);

/* The schema's name for the tensor's type if Ulna lacks that, or else null. */
const char *ulna_tflite_foreign_type(ulna_flat_table tensor);

bool ulna_tflite_is_complex(ulna_flat_table tensor);
bool ulna_tflite_is_variable(ulna_flat_table tensor);

/* The constant that a tensor holds. Its scales may lie in others of its sub-graph's tensors. */
ulna_value *ulna_tflite_constant(const ulna_tflite_scope *scope, ulna_flat_tables tensors,
                                 size_t index);

/* ---- variables.c ---- */

/* The variable with that key, which is added if it is new. Valid until the next is added; null on
 * failure. */
ulna_tflite_variable *ulna_tflite_variable_of(const ulna_tflite_scope *scope,
                                              ulna_tflite_variable_key key);

/* Gives a variable its state, unless it has one. With no data it starts as zeros. */
bool ulna_tflite_declare(const ulna_tflite_scope *scope, ulna_tflite_variable *variable,
                         const ulna_tensor *initial);

/* A value that is to become an input of a body, once the order of its inputs is known. */
ulna_value *ulna_tflite_parameter(const ulna_tflite_scope *scope, const ulna_tensor *like);

/* The scope's binding of a state, which is added if it is new. Valid until the next is added; null
 * on failure. */
ulna_tflite_binding *ulna_tflite_bind(ulna_tflite_scope *scope, size_t state);

ulna_value *ulna_tflite_read_state(ulna_tflite_scope *scope, size_t state);
void ulna_tflite_write_state(ulna_tflite_scope *scope, size_t state, ulna_value *value);

#endif
