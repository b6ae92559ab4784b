/* An open .armnn file: its layers, their connections, and its tensors. */
#ifndef ULNA_FORMATS_ARMNN_FILE_H
#define ULNA_FORMATS_ARMNN_FILE_H

#include "builder/emit.h"
#include "formats/flatbuffer.h"
#include "formats/surveyor.h"

typedef struct ulna_armnn_row ulna_armnn_row;

/* One output slot of a layer. */
typedef struct ulna_armnn_slot {
    bool is_read;
    ulna_value *value;
    ulna_value *is_live; /* downstream of a Switch, whether its branch is taken; else null */
} ulna_armnn_slot;

typedef struct ulna_armnn_node {
    uint8_t kind;              /* its place in the schema's union of layers */
    const ulna_armnn_row *row; /* null for a kind that is newer than Ulna */
    ulna_flat_table table;
    ulna_flat_table base;
    int64_t binding; /* of an Input or an Output */
    ulna_flat_tables inputs;
    ulna_flat_tables outputs;
    ulna_armnn_slot *slots;
} ulna_armnn_node;

/* Nodes sorted by a number that the file refers to them by. */
typedef struct ulna_armnn_index {
    size_t count;
    struct ulna_armnn_key {
        int64_t number;
        ulna_armnn_node *node;
    } *keys;
} ulna_armnn_index;

typedef struct ulna_armnn_port {
    ulna_armnn_node *node;
    const char *name;
    const char *key; /* its binding id */
} ulna_armnn_port;

/* Failures go to the builder. */
typedef struct ulna_armnn_file {
    ulna_builder *builder;
    ulna_region scratch;
    ulna_flatbuffer buffer;
    bool has_old_depthwise_weights;
    size_t node_count;
    ulna_armnn_node *nodes;
    ulna_armnn_index by_index;
    size_t port_counts[2]; /* by ulna_direction */
    ulna_armnn_port *ports[2];
} ulna_armnn_file;

#define ulna_armnn_refuse(holder, ...)                                                             \
    ulna_builder_fail((holder)->builder, ULNA_INVALID_MODEL, __VA_ARGS__)

/* ---- file.c ---- */

/* Close the file whether or not this succeeds. */
ulna_status ulna_armnn_open(ulna_armnn_file *file, ulna_model *model, const void *bytes,
                            size_t size, ulna_error *error);

/* Gives `status`, unless the file has proved damaged. */
ulna_status ulna_armnn_close(ulna_armnn_file *file, ulna_status status, ulna_error *error);

/* Each gives false or null once the builder has failed. */
void *ulna_armnn_scratch(ulna_armnn_file *file, size_t count, size_t size);

/* It lives as long as the model, and is never null. */
const char *ulna_armnn_name(ulna_armnn_file *file, const ulna_armnn_node *node);

/* The output slot that feeds one of a node's inputs. On failure its node is null. */
typedef struct ulna_armnn_source {
    ulna_armnn_node *node;
    size_t slot;
    ulna_flat_table override; /* a TensorInfo that the input reads it as, or an absent table */
} ulna_armnn_source;

ulna_armnn_source ulna_armnn_source_of(ulna_armnn_file *file, const ulna_armnn_node *node,
                                       size_t input);

/* What the file declares of an output slot. */
ulna_tensor ulna_armnn_result(ulna_armnn_file *file, const ulna_armnn_node *node, size_t slot);

/* ---- tensors.c ---- */

/* A TensorInfo, with its quantisation in scratch memory. It is not yet validated. */
ulna_tensor ulna_armnn_describe(ulna_armnn_file *file, ulna_flat_table info);

/* A ConstTensor's description, and its data under that or another description of as many bytes. */
ulna_tensor ulna_armnn_describe_constant(ulna_armnn_file *file, ulna_flat_table constant);
ulna_value *ulna_armnn_load_constant(ulna_armnn_file *file, ulna_flat_table constant,
                                     ulna_tensor description);

#endif
