/* The numbers of the .ulna format. Released files depend on every one of them. */
#ifndef ULNA_FORMATS_ULNA_LAYOUT_H
#define ULNA_FORMATS_ULNA_LAYOUT_H

#include <ulna/graph.h>

#define ULNA_NATIVE_MAGIC "\x89ULNA\r\n\x1a"

enum { NATIVE_VERSION = 1, BLOB_ALIGNMENT = 16 };

/* Its numbers are little-endian. */
typedef struct ulna_native_header {
    char magic[8];
    uint64_t version;
    uint64_t description_size;
    uint64_t description_checksum;
} ulna_native_header;

/* The fields of the description's messages. */
enum { MODEL_BLOB = 1, MODEL_STATE, MODEL_SIGNATURE, MODEL_END };
enum { BLOB_SIZE = 1, BLOB_CHECKSUM, BLOB_END };
enum {
    SIGNATURE_NAME = 1,
    SIGNATURE_BODY,
    SIGNATURE_GRAPH,
    SIGNATURE_INPUT_KEY,
    SIGNATURE_OUTPUT_KEY,
    SIGNATURE_OUTPUT,
    SIGNATURE_END
};
enum { GRAPH_INPUT = 1, GRAPH_CONSTANT, GRAPH_NODE, GRAPH_OUTPUT, GRAPH_END };
enum {
    NODE_PRIMITIVE = 1,
    NODE_NAME,
    NODE_OPERATOR,
    NODE_INPUT,
    NODE_OUTPUT,
    NODE_ATTRIBUTE,
    NODE_BODY,
    NODE_END
};
enum {
    TENSOR_NAME = 1,
    TENSOR_TYPE,
    TENSOR_SHAPE,
    TENSOR_SCALE,
    TENSOR_ZERO_POINT,
    TENSOR_AXIS,
    TENSOR_BLOB,
    TENSOR_END
};
enum { SHAPE_DIMENSION = 1, SHAPE_END };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER, ATTRIBUTE_REAL, ATTRIBUTE_CHOICE, ATTRIBUTE_END };

/* Enumerators that files hold as places in a list, and not by name. */
static_assert(ULNA_RECURRENCE_GATES == 0 && ULNA_RECURRENCE_WEIGHTS == 1 &&
                  ULNA_RECURRENCE_HIDDEN == 2 && ULNA_RECURRENCE_CELL == 3 &&
                  ULNA_RECURRENCE_LENGTHS == 4 && ULNA_RECURRENCE_CANDIDATE_BIAS == 5 &&
                  ULNA_RECURRENCE_PEEPHOLES == 6 && ULNA_RECURRENCE_NORM_SCALE == 7 &&
                  ULNA_RECURRENCE_NORM_BIAS == 8 && ULNA_RECURRENCE_PROJECTION == 9 &&
                  ULNA_RECURRENCE_PROJECTION_BIAS == 10,
              "files hold a recurrence's inputs in this order: add new ones at the end");
static_assert(ULNA_GATE_INPUT == 0 && ULNA_GATE_FORGET == 1 && ULNA_GATE_CELL == 2 &&
                  ULNA_GATE_OUTPUT == 3,
              "files hold an LSTM's weights in this order");
static_assert(ULNA_UNKNOWN + 1 == 0, "files hold an open dimension as -1");

#endif
