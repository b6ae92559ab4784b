/* Joining tensors and splitting them, along an axis that they have or a new one. */
#include "graph/elements.h"
#include "layers/lowering.h"

static ulna_value *join(ulna_builder *builder, ulna_value *const *inputs, size_t count,
                        int32_t axis, bool is_new_axis, const ulna_tensor *result) {
    ulna_value **parts =
        count == 0 ? nullptr : ulna_builder_array(builder, count, sizeof(ulna_value *));
    if (parts == nullptr) {
        return ulna_refuse_layer(builder, "there is nothing to join");
    }
    const ulna_tensor named = ulna_layer_result(builder, inputs[0], result);
    const ulna_tensor encoding = {.type = named.type, .quantization = named.quantization};
    for (size_t index = 0; index < count; index++) {
        parts[index] = ulna_emit_convert(builder, inputs[index], &encoding);
        parts[index] =
            is_new_axis ? ulna_emit_unsqueeze(builder, parts[index], axis) : parts[index];
    }
    return ulna_emit(builder, ULNA_OP_CONCAT, &(ulna_attributes){.concat = {axis}}, parts, count,
                     &named);
}

ulna_value *ulna_add_concat(ulna_builder *builder, ulna_value *const *inputs, size_t count,
                            int32_t axis, const ulna_tensor *result) {
    return join(builder, inputs, count, axis, false, result);
}

ulna_value *ulna_add_stack(ulna_builder *builder, ulna_value *const *inputs, size_t count,
                           int32_t axis, const ulna_tensor *result) {
    return join(builder, inputs, count, axis, true, result);
}

typedef struct splitting {
    ulna_builder *builder;
    ulna_value *x;
    int32_t axis;
    int64_t size; /* of that axis, or ULNA_UNKNOWN */
    size_t count;
    ulna_value **parts;
} splitting;

static splitting start_splitting(ulna_builder *builder, ulna_value *x, int32_t axis,
                                 ulna_value **parts, size_t count) {
    const ulna_shape *shape = &ulna_layer_tensor(builder, x)->shape;
    const int64_t size = shape->rank == ULNA_UNKNOWN
                             ? ULNA_UNKNOWN
                             : shape->dims[ulna_layer_axis(builder, axis, shape->rank)];
    return (splitting){builder, x, axis, size, count, parts};
}

static int64_t size_of_part(const ulna_value *sizes, size_t index, int64_t rest) {
    const int64_t size = sizes == nullptr ? -1 : ulna_get_integer(&sizes->tensor, index);
    return size == -1 ? rest : size;
}

/* What the stated sizes leave for each part that has none. */
static int64_t share_rest(const splitting *split, const ulna_value *sizes) {
    int64_t rest = split->size;
    int64_t takers = 0;
    for (size_t index = 0; index < split->count && rest >= 0; index++) {
        const int64_t size = size_of_part(sizes, index, -1);
        takers += size == -1;
        rest = size < -1 ? -1 : rest - ulna_max(size, 0);
    }
    if (rest < 0 || (takers == 0 ? rest != 0 : rest % takers != 0) ||
        (sizes != nullptr && takers > 1)) {
        ulna_refuse_layer(split->builder, "the %zu parts do not make up an axis of size %" PRId64,
                          split->count, split->size);
        return 0;
    }
    return takers == 0 ? 0 : rest / takers;
}

static void split_now(const splitting *split, const ulna_value *sizes) {
    const int64_t rest = share_rest(split, sizes);
    int64_t start = 0;
    for (size_t index = 0; index < split->count; index++) {
        const int64_t size =
            ulna_builder_failed(split->builder) ? 0 : size_of_part(sizes, index, rest);
        split->parts[index] =
            ulna_emit_slice(split->builder, split->x, split->axis, start, start + size);
        start += size;
    }
}

/* The parts' sizes, as a vector that is made at run time. */
static ulna_value *compute_sizes(const splitting *split, ulna_value *sizes) {
    ulna_builder *builder = split->builder;
    ulna_value *whole = ulna_layer_dimension(builder, split->x, split->axis);
    ulna_value *count = ulna_emit_list(builder, (int64_t)split->count);
    if (sizes == nullptr) {
        ulna_value *share = ulna_emit_binary(builder, ULNA_DIVIDE, whole, count, nullptr);
        return ulna_emit(builder, ULNA_OP_BROADCAST, nullptr, ULNA_VALUES(share, count), nullptr);
    }
    ulna_value *stated =
        ulna_emit_reshape(builder, ulna_emit_cast(builder, sizes, ULNA_INT64), count);
    ulna_value *zero = ulna_emit_list(builder, 0);
    ulna_value *taken = ulna_emit_binary(builder, ULNA_MAXIMUM, stated, zero, nullptr);
    taken = ulna_emit(builder, ULNA_OP_REDUCE, nullptr, &taken, 1, nullptr);
    ulna_value *rest = ulna_emit_binary(builder, ULNA_SUBTRACT, whole, taken, nullptr);
    ulna_value *takes_rest = ulna_emit_binary(builder, ULNA_LESS, stated, zero, nullptr);
    return ulna_emit(builder, ULNA_OP_SELECT, nullptr, ULNA_VALUES(takes_rest, rest, stated),
                     nullptr);
}

/* A 0 that can be computed only if the sizes add up to the axis, since SLICE would not object. */
static ulna_value *checked_start(const splitting *split, ulna_value *sizes) {
    const ulna_attributes sum = {.reduce = {ULNA_REDUCE_SUM, true}};
    ulna_builder *builder = split->builder;
    ulna_value *whole = ulna_layer_dimension(builder, split->x, split->axis);
    ulna_value *zeros = ulna_add_fill(builder, whole, ulna_emit_list(builder, 0));
    zeros = ulna_emit_reshape(builder, zeros,
                              ulna_emit(builder, ULNA_OP_REDUCE, &sum, &sizes, 1, nullptr));
    return ulna_emit(builder, ULNA_OP_REDUCE, &sum, &zeros, 1, nullptr);
}

static void split_later(const splitting *split, ulna_value *sizes) {
    ulna_builder *builder = split->builder;
    ulna_value *axes = ulna_emit_list(builder, split->axis);
    ulna_value *computed = compute_sizes(split, sizes);
    ulna_value *start = checked_start(split, computed);
    ulna_value *ends =
        ulna_emit(builder, ULNA_OP_CUMULATE, nullptr, ULNA_VALUES(computed, start), nullptr);
    for (size_t index = 0; index < split->count; index++) {
        ulna_value *end = ulna_emit_slice(builder, ends, 0, (int64_t)index, (int64_t)index + 1);
        split->parts[index] = ulna_emit(builder, ULNA_OP_SLICE, nullptr,
                                        ULNA_VALUES(split->x, start, end, axes), nullptr);
        start = end;
    }
}

void ulna_add_split(ulna_builder *builder, ulna_value *x, int32_t axis, ulna_value *sizes,
                    ulna_value **parts, size_t count) {
    const splitting split = start_splitting(builder, x, axis, parts, count);
    if (ulna_is_constant(sizes) && (!ulna_is_plain_integer(&sizes->tensor) ||
                                    ulna_shape_count(&sizes->tensor.shape) != count)) {
        ulna_refuse_layer(builder, "the sizes must be %zu integers", count);
    }
    if (!ulna_builder_failed(builder) && split.size != ULNA_UNKNOWN &&
        (sizes == nullptr || ulna_is_constant(sizes))) {
        split_now(&split, sizes);
    } else {
        split_later(&split, sizes);
    }
}

void ulna_add_unstack(ulna_builder *builder, ulna_value *x, int32_t axis, ulna_value **parts,
                      size_t count) {
    const int64_t size = start_splitting(builder, x, axis, parts, count).size;
    if (size != ULNA_UNKNOWN && (size_t)size != count) {
        ulna_refuse_layer(builder, "an axis of size %" PRId64 " does not hold %zu parts", size,
                          count);
    }
    for (size_t index = 0; index < count; index++) {
        /* The last runs to the end, so that an axis that proves too long fails the squeeze. */
        const int64_t end = index + 1 < count ? (int64_t)index + 1 : INT64_MAX;
        parts[index] = ulna_emit_squeeze(
            builder, ulna_emit_slice(builder, x, axis, (int64_t)index, end), axis);
    }
}
