/* Slices as TensorFlow spells them, and reversals. */
#include "layers/lowering.h"

enum { MOST_PARTS = 2 * ULNA_MAX_RANK };
enum { STARTS, ENDS, AXES, STEPS, ARGUMENT_COUNT };

/* A strided slice as a SLICE, each of whose arguments is made of one-element vectors, a SQUEEZE and
 * an UNSQUEEZE. */
typedef struct slicing {
    ulna_builder *builder;
    const ulna_strided_slice_layer *layer;
    ulna_value *begin;
    ulna_value *end;
    ulna_value *strides;
    size_t count;
    ulna_value *arguments[ARGUMENT_COUNT][MOST_PARTS];
    size_t dropped_count;
    int64_t dropped[MOST_PARTS];
    size_t added_count;
    int64_t added[MOST_PARTS];
} slicing;

static bool has_bit(uint32_t mask, int32_t bit) {
    return bit >= 0 && mask >> bit & 1U;
}

/* `if_true` where a one-element vector compares so with `bound`, and else `if_false`. */
static ulna_value *choose(ulna_builder *builder, ulna_value *tested, ulna_binary_function function,
                          int64_t bound, ulna_value *if_true, ulna_value *if_false) {
    int64_t value[MOST_PARTS] = {};
    if (ulna_layer_integers(tested, value)) {
        return (function == ULNA_LESS ? value[0] < bound : value[0] == bound) ? if_true : if_false;
    }
    ulna_value *condition =
        ulna_emit_binary(builder, function, tested, ulna_emit_list(builder, bound), nullptr);
    return ulna_emit(builder, ULNA_OP_SELECT, nullptr, ULNA_VALUES(condition, if_true, if_false),
                     nullptr);
}

/* Of one-element vectors. */
static ulna_value *sum_of(ulna_builder *builder, ulna_value *a, ulna_value *b) {
    int64_t first[MOST_PARTS] = {};
    int64_t second[MOST_PARTS] = {};
    int64_t sum = 0;
    if (ulna_layer_integers(a, first) && ulna_layer_integers(b, second)) {
        sum = ulna_checked_add(first[0], second[0], &sum) ? sum : INT64_MAX;
        return ulna_emit_list(builder, sum);
    }
    return ulna_emit_binary(builder, ULNA_ADD, a, b, nullptr);
}

static ulna_value *element(ulna_builder *builder, ulna_value *vector, int64_t index) {
    return ulna_layer_part(builder, vector, index, index + 1);
}

static void take_range(slicing *slice, int32_t index, int32_t axis) {
    ulna_builder *builder = slice->builder;
    ulna_value *lowest = ulna_emit_list(builder, INT64_MIN);
    ulna_value *highest = ulna_emit_list(builder, INT64_MAX);
    ulna_value *start = element(builder, slice->begin, index);
    ulna_value *end = element(builder, slice->end, index);
    ulna_value *one = ulna_emit_list(builder, 1);
    ulna_value *step = slice->strides == nullptr ? one : element(builder, slice->strides, index);
    if (has_bit(slice->layer->begin_mask, index)) {
        start = choose(builder, step, ULNA_LESS, 0, ulna_emit_list(builder, -1),
                       ulna_emit_list(builder, 0));
    }
    if (has_bit(slice->layer->shrink_mask, index)) {
        end = choose(builder, start, ULNA_EQUAL, -1, highest, sum_of(builder, start, one));
        step = one;
        slice->dropped[slice->dropped_count++] = axis;
    } else if (has_bit(slice->layer->end_mask, index)) {
        end = choose(builder, step, ULNA_LESS, 0, lowest, highest);
    }
    slice->arguments[STARTS][slice->count] = start;
    slice->arguments[ENDS][slice->count] = end;
    slice->arguments[AXES][slice->count] = ulna_emit_list(builder, axis);
    slice->arguments[STEPS][slice->count++] = step;
}

/* Reads the elements from `first` towards `end`. Those after an ellipsis are read backwards, and
 * count axes from the last, so that x's rank need not be known. */
static void take_ranges(slicing *slice, int32_t first, int32_t end) {
    const int32_t direction = first <= end ? 1 : -1;
    int32_t axis = direction > 0 ? 0 : -1;
    int32_t result_axis = axis;
    for (int32_t index = first; index != end; index += direction) {
        if (has_bit(slice->layer->new_axis_mask, index)) {
            slice->added[slice->added_count++] = result_axis;
            result_axis += direction;
        } else {
            take_range(slice, index, axis);
            axis += direction;
            result_axis += has_bit(slice->layer->shrink_mask, index) ? 0 : direction;
        }
    }
}

static ulna_value *change_axes(ulna_builder *builder, ulna_op op, ulna_value *x,
                               const int64_t *axes, size_t count) {
    ulna_value *inputs[] = {x, ulna_emit_integers(builder, axes, count)};
    return count == 0 ? x : ulna_emit(builder, op, nullptr, inputs, ULNA_COUNT(inputs), nullptr);
}

static ulna_value *emit_slicing(const slicing *slice, ulna_value *x) {
    ulna_builder *builder = slice->builder;
    ulna_value *inputs[1 + ARGUMENT_COUNT] = {x};
    for (size_t argument = 0; argument < ARGUMENT_COUNT; argument++) {
        inputs[1 + argument] = ulna_layer_join(builder, slice->arguments[argument], slice->count);
    }
    ulna_value *y = ulna_emit(builder, ULNA_OP_SLICE, nullptr, inputs, ULNA_COUNT(inputs), nullptr);
    y = change_axes(builder, ULNA_OP_SQUEEZE, y, slice->dropped, slice->dropped_count);
    return change_axes(builder, ULNA_OP_UNSQUEEZE, y, slice->added, slice->added_count);
}

ulna_value *ulna_add_strided_slice(ulna_builder *builder, ulna_value *x,
                                   const ulna_strided_slice_layer *layer) {
    const int32_t length = ulna_layer_length(builder, layer->begin);
    const uint32_t ellipses = layer->ellipsis_mask & ((1U << length) - 1);
    if (ulna_layer_length(builder, layer->end) != length ||
        (layer->strides != nullptr && ulna_layer_length(builder, layer->strides) != length)) {
        return ulna_refuse_layer(builder, "begin, end and strides must be of one length");
    }
    if (__builtin_popcount(ellipses) > 1) {
        return ulna_refuse_layer(builder, "a slice can have only one ellipsis");
    }
    slicing slice = {builder, layer, ulna_layer_vector(builder, layer->begin)};
    slice.end = ulna_layer_vector(builder, layer->end);
    slice.strides =
        layer->strides == nullptr ? nullptr : ulna_layer_vector(builder, layer->strides);
    const int32_t ellipsis = ellipses == 0 ? length : __builtin_ctz(ellipses);
    take_ranges(&slice, 0, ellipsis);
    if (ellipses != 0) {
        take_ranges(&slice, length - 1, ellipsis);
    }
    return emit_slicing(&slice, x);
}

ulna_value *ulna_add_slice(ulna_builder *builder, ulna_value *x, ulna_value *begin,
                           ulna_value *size) {
    return ulna_emit(builder, ULNA_OP_SLICE, &(ulna_attributes){.slice.is_box = true},
                     ULNA_VALUES(x, begin, size), nullptr);
}

ulna_value *ulna_add_reverse(ulna_builder *builder, ulna_value *x, ulna_value *axes) {
    const size_t count = (size_t)ulna_layer_length(builder, axes);
    int64_t last[MOST_PARTS];
    int64_t past_first[MOST_PARTS];
    for (size_t index = 0; index < MOST_PARTS; index++) {
        last[index] = -1;
        past_first[index] = INT64_MIN;
    }
    ulna_value *backwards = ulna_emit_integers(builder, last, count);
    ulna_value *ends = ulna_emit_integers(builder, past_first, count);
    return ulna_emit(builder, ULNA_OP_SLICE, nullptr,
                     ULNA_VALUES(x, backwards, ends, axes, backwards), nullptr);
}
