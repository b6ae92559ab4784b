/* The messages of onnx.proto, read into plain structures. Texts are never null. */
#ifndef ULNA_FORMATS_ONNX_MESSAGES_H
#define ULNA_FORMATS_ONNX_MESSAGES_H

#include "base/memory.h"
#include "formats/protobuf.h"

typedef struct ulna_onnx_integers {
    size_t count;
    int64_t *items;
} ulna_onnx_integers;

typedef struct ulna_onnx_reals {
    size_t count;
    float *items;
} ulna_onnx_reals;

typedef struct ulna_onnx_texts {
    size_t count;
    const char **items;
} ulna_onnx_texts;

typedef struct ulna_onnx_tensor {
    const char *name;
    int64_t element_type;
    ulna_onnx_integers dims;
    ulna_protobuf message; /* for the fields that list elements one by one */
    ulna_protobuf raw;     /* has no data where absent */
    bool is_external;
    const char *location;
    const char *offset;
    const char *length;
    /* A sparse tensor has its dims, and these two in place of data. */
    struct ulna_onnx_tensor *values;
    struct ulna_onnx_tensor *indices;
} ulna_onnx_tensor;

/* A single number or text is held as a list of one. */
typedef struct ulna_onnx_attribute {
    const char *name;
    const char *reference; /* to an attribute of the enclosing function; else empty */
    ulna_onnx_integers integers;
    ulna_onnx_reals reals;
    ulna_onnx_texts texts;
    ulna_onnx_tensor *tensor;
    struct ulna_onnx_graph *graph;
} ulna_onnx_attribute;

typedef struct ulna_onnx_attributes {
    size_t count;
    ulna_onnx_attribute *items;
} ulna_onnx_attributes;

typedef struct ulna_onnx_node {
    const char *name;
    const char *operator_name;
    const char *domain; /* empty for the standard's */
    const char *overload;
    ulna_onnx_texts inputs; /* an empty name stands for an absent value */
    ulna_onnx_texts outputs;
    ulna_onnx_attributes attributes;
    /* What it calls: ulna_onnx_link sets one of the two. */
    const struct ulna_onnx_operator *row;
    struct ulna_onnx_function *function;
} ulna_onnx_node;

typedef struct ulna_onnx_input {
    const char *name;
    const char *kind; /* "sequence", "map" and so on; null for a tensor */
    int64_t element_type;
    bool has_shape;
    ulna_onnx_integers dims; /* negative where symbolic */
} ulna_onnx_input;

typedef struct ulna_onnx_graph {
    size_t node_count;
    ulna_onnx_node *nodes;
    size_t initializer_count;
    ulna_onnx_tensor *initializers;
    size_t input_count;
    ulna_onnx_input *inputs;
    ulna_onnx_texts outputs;
    size_t declaration_count; /* what the file says of the outputs, which only a survey reads */
    ulna_onnx_input *declarations;
} ulna_onnx_graph;

typedef struct ulna_onnx_function {
    const char *name;
    const char *domain;
    const char *overload;
    int64_t opset; /* of the standard's domain; 0 where none is named */
    ulna_onnx_attributes defaults;
    ulna_onnx_graph body;
    bool is_linked;
} ulna_onnx_function;

typedef struct ulna_onnx_file {
    int64_t opset;
    ulna_onnx_graph *graph;
    size_t function_count;
    ulna_onnx_function *functions;
    ulna_onnx_texts metadata; /* each key is followed by its value */
} ulna_onnx_file;

/* Reads a ModelProto. The result lives in the region, and borrows tensors' data from the bytes. */
ulna_status ulna_onnx_read(ulna_protobuf message, ulna_region *region, ulna_onnx_file *file,
                           ulna_error *error);

#endif
