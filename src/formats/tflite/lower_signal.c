/* Lowering TFLite's Fourier transform, and the operators that read its complex numbers. */
#include "formats/tflite/shorthand.h"
#include "graph/elements.h"

static ulna_value *transform(ulna_builder *builder, ulna_value *x, ulna_value *lengths,
                             int32_t which) {
    const ulna_attributes attributes = {.fourier = {.axis = which - 3, .one_sided = which == 1}};
    ulna_value *length = element(builder, lengths, which);
    return ulna_emit(builder, ULNA_OP_FOURIER, &attributes, ULNA_VALUES(x, length), nullptr);
}

/* Converters spell a transform along one axis as one along two, the first of length 1. */
static ulna_value *lower_rfft_2d(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *lengths = op->inputs[1];
    const bool is_one_row = ulna_is_constant(lengths) &&
                            ulna_shape_count(&lengths->tensor.shape) == 2 &&
                            ulna_get_integer(&lengths->tensor, 0) == 1;
    ulna_value *x = is_one_row ? ulna_emit_slice(builder, op->inputs[0], -2, 0, 1) : op->inputs[0];
    x = ulna_emit_unsqueeze(builder, ulna_emit_cast(builder, x, ULNA_FLOAT32), -1);
    x = transform(builder, x, lengths, 1);
    return ulna_tflite_join_complex(builder, is_one_row ? x : transform(builder, x, lengths, 0));
}

static ulna_value *complex_input(const ulna_tflite_operator *op) {
    return op->reads_complex
               ? ulna_tflite_split_complex(op->builder, op->inputs[0])
               : ulna_builder_fail(op->builder, ULNA_INVALID_MODEL, "its input is not complex");
}

/* The variant is the part's place in a pair. */
static ulna_value *lower_part(ulna_tflite_operator *op) {
    return element(op->builder, complex_input(op), op->row->variant);
}

static ulna_value *lower_complex_abs(ulna_tflite_operator *op) {
    ulna_builder *builder = op->builder;
    ulna_value *squares = map(builder, ULNA_SQUARE, complex_input(op));
    return map(builder, ULNA_SQRT, reduce(builder, ULNA_REDUCE_SUM, squares, -1));
}

const ulna_tflite_row ULNA_TFLITE_SIGNAL[] = {
    {"RFFT2D", lower_rfft_2d, 2, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"REAL", lower_part, 1, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {"IMAG", lower_part, 1, 1, ULNA_TFLITE_TAKES_COMPLEX, 1},
    {"COMPLEX_ABS", lower_complex_abs, 1, 1, ULNA_TFLITE_TAKES_COMPLEX, 0},
    {},
};
