/* Lowering one TFLite operator to primitives, whether it comes from a file or from an interpreter.
 *
 * An operator is one function and one row in its family's table. Failures go to the builder, which
 * then ignores every call and gives placeholders of unknown rank.
 */
#ifndef ULNA_FORMATS_TFLITE_LOWERING_H
#define ULNA_FORMATS_TFLITE_LOWERING_H

#include "builder/emit.h"
#include "formats/flatbuffer.h"

/* A complex64 travels as an opaque element of the same size, so that moving it needs no code. */
#define ULNA_TFLITE_COMPLEX ULNA_UINT64

typedef struct ulna_tflite_row ulna_tflite_row;

/* An operator's built-in options, by their field numbers in the schema. A scalar is a vector of one
 * element, and an absent field one of none. */
typedef struct ulna_tflite_options {
    ulna_flat_vector (*read)(const void *source, size_t field, size_t width, bool is_vector);
    const void *source;
} ulna_tflite_options;

typedef struct ulna_tflite_operator {
    ulna_builder *builder;
    const ulna_tflite_row *row;
    size_t input_count;
    ulna_value **inputs; /* null where absent; a variable tensor's is its present value */
    /* One for each input: store a variable tensor's new value here. Others' are ignored. */
    ulna_value **assigned;
    size_t output_count;
    const ulna_tensor *results; /* the outputs' names and encodings; their shapes are mere hints */
    ulna_value **outputs;
    size_t intermediate_count; /* tensors that only carry the quantisation of inner steps */
    const ulna_tensor *intermediates;
    ulna_tflite_options options;
    ulna_flat_vector custom_options;
    bool reads_complex;
    bool writes_complex;
    struct ulna_tflite_scope *scope; /* the file's sub-graphs and resources, if there is a file */
} ulna_tflite_operator;

enum {
    ULNA_TFLITE_CUSTOM = 1 << 0,        /* the name is a custom code */
    ULNA_TFLITE_TAKES_COMPLEX = 1 << 1, /* any other operator refuses complex tensors */
    ULNA_TFLITE_NEEDS_SCOPE = 1 << 2,
};

struct ulna_tflite_row {
    const char *name; /* as the schema spells it; null ends a table */
    /* Returns the first output and stores any others, or stores them all and returns null. A value
     * of its result's type is then taken as it stands, and one of another type is converted. */
    ulna_value *(*lower)(ulna_tflite_operator *op);
    size_t required_inputs;  /* so many of the first inputs are present */
    size_t required_outputs; /* there are at least so many results */
    unsigned flags;
    int variant; /* tells apart the operators that share a function */
};

extern const ulna_tflite_row ULNA_TFLITE_CONTROL[];
extern const ulna_tflite_row ULNA_TFLITE_DETECTION[];
extern const ulna_tflite_row ULNA_TFLITE_ELEMENTWISE[];
extern const ulna_tflite_row ULNA_TFLITE_IMAGES[];
extern const ulna_tflite_row ULNA_TFLITE_INDEXING[];
extern const ulna_tflite_row ULNA_TFLITE_MOVEMENT[];
extern const ulna_tflite_row ULNA_TFLITE_PRODUCTS[];
extern const ulna_tflite_row ULNA_TFLITE_RECURRENT[];
extern const ulna_tflite_row ULNA_TFLITE_REDUCTIONS[];
extern const ulna_tflite_row ULNA_TFLITE_RESOURCES[];
extern const ulna_tflite_row ULNA_TFLITE_SIGNAL[];
extern const ulna_tflite_row ULNA_TFLITE_WINDOWS[];

/* ---- For whoever holds the operators ---- */

/* The schema's name for a built-in code, or null if the code is newer than Ulna. */
const char *ulna_tflite_builtin_name(int64_t code);

/* The row of that name, or null. */
const ulna_tflite_row *ulna_tflite_find_row(ulna_flat_vector name, bool is_custom);

/* Checks the operator against its row, and lowers it. Unless the builder fails, every output then
 * has its result's encoding. */
void ulna_tflite_lower(ulna_tflite_operator *op);

/* A tensor's quantisation as it is stored. */
typedef struct ulna_tflite_quantization {
    ulna_flat_vector scales;
    ulna_flat_vector zero_points;
    int32_t axis;
} ulna_tflite_quantization;

/* Completes a description that has its name, type and shape, with memory from the region. */
void ulna_tflite_quantize(ulna_builder *builder, ulna_region *region,
                          ulna_tflite_quantization stored, ulna_tensor *description);

enum { ULNA_TFLITE_MOST_LEVELS = 2 * ULNA_MAX_RANK };

/* The schema's SparsityParameters. Levels past those that there is room for are only counted. */
typedef struct ulna_tflite_sparsity {
    ulna_flat_vector order;
    ulna_flat_vector blocked_axes;
    size_t level_count;
    struct ulna_tflite_level {
        bool is_sparse;
        int32_t dense_size;
        ulna_flat_vector segments;
        ulna_flat_vector places;
    } levels[ULNA_TFLITE_MOST_LEVELS];
} ulna_tflite_sparsity;

/* The dense constant that a sparse one's stored bytes stand for. */
ulna_value *ulna_tflite_densify(ulna_builder *builder, const ulna_tensor *description,
                                const ulna_tflite_sparsity *sparsity, ulna_flat_vector stored);

/* ---- For lowerings ---- */

/* An input, or null if it is absent or left off. */
ulna_value *ulna_tflite_input(const ulna_tflite_operator *op, size_t index);

/* The rank of a value. If it is unknown, this fails and gives 0. */
int32_t ulna_tflite_rank(const ulna_tflite_operator *op, const ulna_value *value);

/* An input that must be a constant of one integer. */
int32_t ulna_tflite_constant_input(const ulna_tflite_operator *op, size_t index);

/* Options. An enumeration or a bool is a byte. */
int32_t ulna_tflite_byte(const ulna_tflite_operator *op, size_t field, int32_t fallback);
int32_t ulna_tflite_integer(const ulna_tflite_operator *op, size_t field, int32_t fallback);
float ulna_tflite_float(const ulna_tflite_operator *op, size_t field, float fallback);
bool ulna_tflite_flag(const ulna_tflite_operator *op, size_t field); /* false by default */
ulna_flat_vector ulna_tflite_list(const ulna_tflite_operator *op, size_t field, size_t width);

/* A constant int64 vector of a list's integers. */
ulna_value *ulna_tflite_integers(const ulna_tflite_operator *op, ulna_flat_vector list);

/* The function that the ActivationFunctionType in a field names. False if it names none. */
bool ulna_tflite_activation(const ulna_tflite_operator *op, size_t field,
                            ulna_unary_attributes *function);

/* Applies that activation, if any, to x, which has the first result's encoding. */
ulna_value *ulna_tflite_activate(const ulna_tflite_operator *op, size_t field, ulna_value *x);

/* The first result's encoding without its name, for a value that an activation may follow. */
ulna_tensor ulna_tflite_encoding(const ulna_tflite_operator *op);

/* The same bytes under another encoding, or as plain numbers; x itself if nothing changes. */
ulna_value *ulna_tflite_reinterpret(ulna_builder *builder, ulna_value *x, const ulna_tensor *like);
ulna_value *ulna_tflite_raw(ulna_builder *builder, ulna_value *x);

/* An input of an operator whose kernel in LiteRT never rescales: its stored integers, read in the
 * first result's quantisation. */
ulna_value *ulna_tflite_unscaled_input(const ulna_tflite_operator *op, size_t index);

/* Weights as a product with x reads them: old converters stored the int8 weights of a float layer
 * under the type uint8. null stays null. */
ulna_value *ulna_tflite_weights(ulna_builder *builder, ulna_value *weights, const ulna_tensor *x);

/* The window that options describe: `padding` is their Padding, and each step is a field's number,
 * outermost spatial axis first. `dilations` may be null. */
ulna_window ulna_tflite_window(const ulna_tflite_operator *op, size_t padding, size_t axes,
                               const size_t *strides, const size_t *dilations);

/* Any integers as an int64 vector. */
ulna_value *ulna_tflite_vector(ulna_builder *builder, ulna_value *integers);

/* Between complex numbers and float32 with a last axis of [real, imaginary]. */
ulna_value *ulna_tflite_split_complex(ulna_builder *builder, ulna_value *complex);
ulna_value *ulna_tflite_join_complex(ulna_builder *builder, ulna_value *pairs);

#endif
