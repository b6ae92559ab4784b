/* Turning an interpreter's nodes into one of Ulna's graphs, by the file importer's lowerings. */
#ifndef ULNA_DELEGATE_TRANSLATION_H
#define ULNA_DELEGATE_TRANSLATION_H

#include "formats/tflite/lowering.h"
#include "tflite_abi.h"

/* What is kept of a node. All that it points at lasts as long as the interpreter. */
typedef struct operation {
    lite_node node;
    int32_t code;
    int version;
    const char *custom_name;
} operation;

operation ulna_delegate_operation(const lite_node *node, const lite_kernel *kernel);
const char *ulna_delegate_operation_name(const operation *which);

/* One graph being built. A tensor that nothing has written becomes a constant or an input when it
 * is first read. Failures go to the builder. */
typedef struct translation {
    const lite_context *context;
    ulna_builder *builder;
    ulna_region *scratch;
    ulna_value **values; /* by tensor, and all null at first */
    /* The shape that an input is to be declared with. */
    ulna_shape (*shape_of)(const void *user, int tensor);
    const void *user;
    size_t input_count;
    int *inputs; /* the tensors that became inputs, in the scratch region */
} translation;

/* A variable tensor that the operation assigns gets its new value in `values`. */
void ulna_delegate_translate(translation *self, const operation *which);

/* The shape that a tensor has now, and the same with the sizes that may change left open. A rank
 * that is past Ulna's limit is given as it is, which no check passes. */
ulna_shape ulna_delegate_shape(const lite_tensor *tensor);
ulna_shape ulna_delegate_open_shape(const lite_tensor *tensor);

#endif
