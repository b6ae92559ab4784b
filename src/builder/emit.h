/* Shorthand for adding common nodes. Wherever `result` is null the primitive's default holds. */
#ifndef ULNA_BUILDER_EMIT_H
#define ULNA_BUILDER_EMIT_H

#include "base/arithmetic.h"
#include "builder/builder.h"

/* Expands to an array of values and its length. */
#define ULNA_VALUES(...) (ulna_value *[]){__VA_ARGS__}, ULNA_COUNT(((ulna_value *[]){__VA_ARGS__}))

/* A constant int64 vector of the arguments. */
#define ulna_emit_list(builder, ...)                                                               \
    ulna_emit_integers(builder, (int64_t[]){__VA_ARGS__}, ULNA_COUNT(((int64_t[]){__VA_ARGS__})))

/* A node with one output. `attributes` may be null. */
ulna_value *ulna_emit(ulna_builder *builder, ulna_op op, const ulna_attributes *attributes,
                      ulna_value *const *inputs, size_t input_count, const ulna_tensor *result);

ulna_value *ulna_emit_integers(ulna_builder *builder, const int64_t *integers, size_t count);

/* A constant scalar in the encoding of `like`. */
ulna_value *ulna_emit_scalar(ulna_builder *builder, double value, const ulna_tensor *like);

ulna_value *ulna_emit_unary(ulna_builder *builder, ulna_unary_attributes unary, ulna_value *x,
                            const ulna_tensor *result);
ulna_value *ulna_emit_binary(ulna_builder *builder, ulna_binary_function function, ulna_value *a,
                             ulna_value *b, const ulna_tensor *result);

/* Both give x itself if it has that encoding already. */
ulna_value *ulna_emit_convert(ulna_builder *builder, ulna_value *x, const ulna_tensor *result);
ulna_value *ulna_emit_cast(ulna_builder *builder, ulna_value *x, ulna_type type);

ulna_value *ulna_emit_reshape(ulna_builder *builder, ulna_value *x, ulna_value *shape);
ulna_value *ulna_emit_squeeze(ulna_builder *builder, ulna_value *x, int64_t axis);
ulna_value *ulna_emit_unsqueeze(ulna_builder *builder, ulna_value *x, int64_t axis);
ulna_value *ulna_emit_transpose(ulna_builder *builder, ulna_value *x, ulna_value *permutation);

/* Moves axis 1 of a tensor of that rank to the end, or back. */
ulna_value *ulna_emit_channels_last(ulna_builder *builder, ulna_value *x, int32_t rank);
ulna_value *ulna_emit_channels_first(ulna_builder *builder, ulna_value *x, int32_t rank);

/* Places `start` up to `end` of one axis; INT64_MAX stands for its end. */
ulna_value *ulna_emit_slice(ulna_builder *builder, ulna_value *x, int64_t axis, int64_t start,
                            int64_t end);
ulna_value *ulna_emit_concat(ulna_builder *builder, int32_t axis, ulna_value *const *inputs,
                             size_t input_count);

/* All of x's dimensions, or one of them, as an int64 vector. */
ulna_value *ulna_emit_shape(ulna_builder *builder, ulna_value *x);
ulna_value *ulna_emit_dimension(ulna_builder *builder, ulna_value *x, int64_t axis);

#endif
