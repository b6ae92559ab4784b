/* Lowering one Arm NN layer to primitives.
 *
 * A kind of layer is one function and one row in its family's table. Failures go to the builder,
 * which then ignores every call and gives placeholders of unknown rank.
 */
#ifndef ULNA_FORMATS_ARMNN_LOWERING_H
#define ULNA_FORMATS_ARMNN_LOWERING_H

#include <ulna/layers.h>

#include "formats/armnn/file.h"

/* The kinds that the importer itself must know. */
enum { ULNA_ARMNN_CONSTANT = 5, ULNA_ARMNN_INPUT = 9, ULNA_ARMNN_OUTPUT = 11 };

/* A layer's arrays of outputs have room for this many, however few the file gives it. */
enum { ULNA_ARMNN_MOST_FIXED_OUTPUTS = 4 };

typedef struct ulna_armnn_layer {
    ulna_builder *builder;
    ulna_armnn_file *file;
    const ulna_armnn_row *row;
    ulna_flat_table table;
    ulna_flat_table descriptor; /* the table's second field */
    size_t input_count;
    ulna_value **inputs;
    ulna_value **live_inputs; /* see ulna_armnn_slot */
    size_t output_count;      /* at least 1 */
    const ulna_tensor *results;
    ulna_value **outputs;
    ulna_value **live_outputs; /* at first, whether all the inputs are live */
} ulna_armnn_layer;

struct ulna_armnn_row {
    size_t kind; /* its place in the schema's union of layers; 0 ends a table */
    const char *name;
    /* Returns the first output and stores any others. Each then takes its result's encoding. */
    ulna_value *(*lower)(const ulna_armnn_layer *layer);
    size_t required_inputs;
    int variant;      /* tells apart the kinds that share a function */
    bool keeps_bytes; /* a result with another quantisation is not rescaled */
};

extern const ulna_armnn_row ULNA_ARMNN_ELEMENTWISE[];
extern const ulna_armnn_row ULNA_ARMNN_IMAGES[];
extern const ulna_armnn_row ULNA_ARMNN_MOVEMENT[];
extern const ulna_armnn_row ULNA_ARMNN_PRODUCTS[];
extern const ulna_armnn_row ULNA_ARMNN_RECURRENT[];

/* ---- For whoever holds the layers ---- */

typedef struct ulna_armnn_kind_name {
    char text[sizeof "UnidirectionalSequenceLstm"];
} ulna_armnn_kind_name;

/* null for a kind that is newer than Ulna. */
const ulna_armnn_row *ulna_armnn_find_row(uint8_t kind);
bool ulna_armnn_is_supported(uint8_t kind);
ulna_armnn_kind_name ulna_armnn_name_kind(uint8_t kind);

/* ---- For lowerings: the descriptor's fields ---- */

int32_t ulna_armnn_integer(const ulna_armnn_layer *layer, size_t field, int32_t fallback);
float ulna_armnn_float(const ulna_armnn_layer *layer, size_t field, float fallback);
bool ulna_armnn_flag(const ulna_armnn_layer *layer, size_t field, bool fallback);

/* An unsigned field, which must fit an int32_t. */
int32_t ulna_armnn_size(const ulna_armnn_layer *layer, size_t field, int32_t fallback);

/* An enumeration of `count` members, which is 0 when absent. One past them fails, and gives 0. */
size_t ulna_armnn_choice(const ulna_armnn_layer *layer, size_t field, size_t count);

ulna_layout ulna_armnn_layout(const ulna_armnn_layer *layer, size_t field, ulna_layout fallback);

/* A vector of integers, of which there are at most two for each axis. */
typedef struct ulna_armnn_list {
    size_t count;
    int64_t values[2 * ULNA_MAX_RANK];
} ulna_armnn_list;

ulna_armnn_list ulna_armnn_read_list(const ulna_armnn_layer *layer, ulna_flat_table table,
                                     size_t field);

/* The same from the descriptor, as a constant int64 vector. */
ulna_value *ulna_armnn_vector(const ulna_armnn_layer *layer, size_t field);

/* The fields that hold a window's numbers for one axis. An absent one is ULNA_ARMNN_NO_FIELD. */
typedef struct ulna_armnn_axis_fields {
    size_t before; /* the pad after follows it */
    size_t stride;
    size_t dilation;
} ulna_armnn_axis_fields;

#define ULNA_ARMNN_NO_FIELD SIZE_MAX

/* Outermost spatial axis first. */
ulna_window ulna_armnn_window(const ulna_armnn_layer *layer, const ulna_armnn_axis_fields *fields,
                              size_t axes);

/* ---- For lowerings: values ---- */

/* The ConstTensor in a field of a table, or null if it is absent. */
ulna_value *ulna_armnn_constant(const ulna_armnn_layer *layer, ulna_flat_table table, size_t field);

/* Weights as a product with the first input reads them: Arm NN decodes a float layer's. null stays
 * null. */
ulna_value *ulna_armnn_weights(const ulna_armnn_layer *layer, ulna_value *weights);

/* A known shape as a constant int64 vector. */
ulna_value *ulna_armnn_shape(ulna_builder *builder, const ulna_shape *shape);

/* The same bytes under another encoding, or as plain numbers; x itself if nothing changes. */
ulna_value *ulna_armnn_reinterpret(ulna_builder *builder, ulna_value *x, const ulna_tensor *like);
ulna_value *ulna_armnn_raw(ulna_builder *builder, ulna_value *x);

#endif
