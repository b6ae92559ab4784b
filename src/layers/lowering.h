/* What the layers' lowerings share. */
#ifndef ULNA_LAYERS_LOWERING_H
#define ULNA_LAYERS_LOWERING_H

#include <inttypes.h>
#include <ulna/layers.h>

#include "builder/emit.h"

#define ulna_refuse_layer(builder, ...) ulna_builder_fail(builder, ULNA_INVALID_MODEL, __VA_ARGS__)

/* A value's tensor. A missing value fails the builder, and gives a tensor of unknown rank. */
const ulna_tensor *ulna_layer_tensor(ulna_builder *builder, const ulna_value *value);

/* Each fails the builder, and gives 0, if what it asks is not known. An axis may be negative. */
int32_t ulna_layer_rank(ulna_builder *builder, const ulna_value *value);
int32_t ulna_layer_axis(ulna_builder *builder, int32_t axis, int32_t rank);
int32_t ulna_layer_length(ulna_builder *builder, const ulna_value *list); /* at most twice a rank */

/* One dimension as an int64 vector: a constant where it is known, so that shapes follow at once. */
ulna_value *ulna_layer_dimension(ulna_builder *builder, ulna_value *x, int32_t axis);

/* The integers of a constant list of known length. False if it is no constant. */
bool ulna_layer_integers(const ulna_value *list, int64_t *integers);

/* A list of any shape and integer type, as an int64 vector. */
ulna_value *ulna_layer_vector(ulna_builder *builder, ulna_value *list);

/* Int64 vectors joined: a constant if they all are. */
ulna_value *ulna_layer_join(ulna_builder *builder, ulna_value *const *vectors, size_t count);

/* Places `start` up to `end` of an int64 vector: a constant if it is. */
ulna_value *ulna_layer_part(ulna_builder *builder, ulna_value *vector, int64_t start, int64_t end);

/* Between a layout and channels-last. The way back keeps the name. */
ulna_value *ulna_enter_layout(ulna_builder *builder, ulna_value *x, ulna_layout layout);
ulna_value *ulna_leave_layout(ulna_builder *builder, ulna_value *x, ulna_layout layout);

/* The result, or else x's encoding with no name. */
ulna_tensor ulna_layer_result(ulna_builder *builder, const ulna_value *x,
                              const ulna_tensor *result);

#endif
