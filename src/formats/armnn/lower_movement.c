/* Lowering the Arm NN layers that make, rearrange, join or index tensors. */
#include "formats/armnn/lowering.h"

enum { ORIGINS_AXIS = 0, ORIGINS_LIST = 3 };
enum { VECTOR_DATA };

/* ---- Making tensors ---- */

/* The constant stands where other layers have their descriptor. */
static ulna_value *lower_constant(const ulna_armnn_layer *layer) {
    return ulna_armnn_load_constant(layer->file, layer->descriptor,
                                    ulna_armnn_describe_constant(layer->file, layer->descriptor));
}

static ulna_value *lower_fill(const ulna_armnn_layer *layer) {
    enum { VALUE };
    ulna_builder *builder = layer->builder;
    const ulna_tensor *result = layer->results;
    return ulna_add_fill(builder,
                         ulna_shape_is_known(&result->shape)
                             ? ulna_armnn_shape(builder, &result->shape)
                             : ulna_armnn_raw(builder, layer->inputs[0]),
                         ulna_emit_scalar(builder, ulna_armnn_float(layer, VALUE, 0), result));
}

static ulna_value *lower_rank(const ulna_armnn_layer *layer) {
    return ulna_add_rank(layer->builder, layer->inputs[0]);
}

static ulna_value *lower_shape(const ulna_armnn_layer *layer) {
    return ulna_emit_shape(layer->builder, layer->inputs[0]);
}

/* ---- Rearranging ---- */

/* For the primitives that take x and one list, which is all that the descriptor holds. */
static ulna_value *lower_with_list(const ulna_armnn_layer *layer) {
    return ulna_emit(layer->builder, (ulna_op)layer->row->variant, nullptr,
                     ULNA_VALUES(layer->inputs[0], ulna_armnn_vector(layer, 0)), nullptr);
}

/* Its list says where each axis goes, and a transposition's where each comes from. */
static ulna_value *lower_permute(const ulna_armnn_layer *layer) {
    const ulna_armnn_list places = ulna_armnn_read_list(layer, layer->descriptor, 0);
    ulna_armnn_list order = {places.count};
    for (size_t place = 0; place < places.count; place++) {
        order.values[place] = (int64_t)places.count;
        for (size_t axis = 0; axis < places.count; axis++) {
            if (places.values[axis] == (int64_t)place) {
                order.values[place] = (int64_t)axis;
            }
        }
    }
    return ulna_emit_transpose(layer->builder, layer->inputs[0],
                               ulna_emit_integers(layer->builder, order.values, order.count));
}

/* A quantised layer's value is the integer to store. */
static ulna_value *lower_pad(const ulna_armnn_layer *layer) {
    enum { PADS, VALUE, MODE };
    ulna_builder *builder = layer->builder;
    const ulna_pad_mode mode =
        (ulna_pad_mode)ulna_armnn_choice(layer, MODE, ULNA_PAD_SYMMETRIC + 1);
    ulna_value *x = ulna_emit_convert(builder, layer->inputs[0], layer->results);
    ulna_value *inputs[] = {x, ulna_armnn_vector(layer, PADS), nullptr};
    if (mode == ULNA_PAD_CONSTANT) {
        ulna_value *stored = ulna_emit_scalar(builder, ulna_armnn_float(layer, VALUE, 0),
                                              &(ulna_tensor){.type = x->tensor.type});
        inputs[2] = ulna_armnn_reinterpret(builder, stored, &x->tensor);
    }
    return ulna_emit(builder, ULNA_OP_PAD, &(ulna_attributes){.pad = {mode}}, inputs,
                     ULNA_COUNT(inputs), nullptr);
}

static ulna_value *lower_slice(const ulna_armnn_layer *layer) {
    enum { BEGIN, SIZE };
    return ulna_add_slice(layer->builder, layer->inputs[0], ulna_armnn_vector(layer, BEGIN),
                          ulna_armnn_vector(layer, SIZE));
}

static ulna_value *lower_strided_slice(const ulna_armnn_layer *layer) {
    enum { BEGIN, END, STRIDES, BEGIN_MASK, END_MASK, SHRINK_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK };
    const ulna_strided_slice_layer slice = {
        .begin = ulna_armnn_vector(layer, BEGIN),
        .end = ulna_armnn_vector(layer, END),
        .strides = ulna_armnn_vector(layer, STRIDES),
        .begin_mask = (uint32_t)ulna_armnn_integer(layer, BEGIN_MASK, 0),
        .end_mask = (uint32_t)ulna_armnn_integer(layer, END_MASK, 0),
        .ellipsis_mask = (uint32_t)ulna_armnn_integer(layer, ELLIPSIS_MASK, 0),
        .new_axis_mask = (uint32_t)ulna_armnn_integer(layer, NEW_AXIS_MASK, 0),
        .shrink_mask = (uint32_t)ulna_armnn_integer(layer, SHRINK_MASK, 0)};
    return ulna_add_strided_slice(layer->builder, layer->inputs[0], &slice);
}

static ulna_value *lower_reverse(const ulna_armnn_layer *layer) {
    return ulna_add_reverse(layer->builder, layer->inputs[0],
                            ulna_armnn_raw(layer->builder, layer->inputs[1]));
}

static ulna_value *lower_channel_shuffle(const ulna_armnn_layer *layer) {
    enum { AXIS, GROUPS };
    return ulna_add_channel_shuffle(layer->builder, layer->inputs[0],
                                    ulna_armnn_integer(layer, AXIS, 0),
                                    ulna_armnn_size(layer, GROUPS, 0));
}

/* ---- Joining and splitting, where each part is a box with an origin ---- */

static ulna_armnn_list list_at(const ulna_armnn_layer *layer, ulna_flat_tables lists,
                               size_t index) {
    if (index >= lists.count) {
        ulna_armnn_refuse(layer, "its descriptor has no view %zu", index);
        return (ulna_armnn_list){};
    }
    return ulna_armnn_read_list(layer, ulna_flat_table_at(lists, index), VECTOR_DATA);
}

/* Whether each input starts where the one before it ends, as far as their shapes are known. */
static bool lie_in_a_row(const ulna_armnn_layer *layer, ulna_flat_tables origins, size_t axis) {
    int64_t end = 0;
    for (size_t input = 0; input < layer->input_count; input++) {
        const ulna_armnn_list origin = list_at(layer, origins, input);
        const ulna_shape *shape = &layer->inputs[input]->tensor.shape;
        if (!ulna_shape_is_known(shape)) {
            return true;
        }
        if (axis >= (size_t)shape->rank) {
            return false;
        }
        for (size_t place = 0; place < origin.count; place++) {
            if (origin.values[place] != (place == axis ? end : 0)) {
                return false;
            }
        }
        end += shape->dims[axis];
    }
    return true;
}

static ulna_shape extent_of_boxes(const ulna_armnn_layer *layer, ulna_flat_tables origins) {
    ulna_shape extent = {.rank = layer->inputs[0]->tensor.shape.rank};
    for (size_t input = 0; input < layer->input_count; input++) {
        const ulna_armnn_list origin = list_at(layer, origins, input);
        const ulna_shape *shape = &layer->inputs[input]->tensor.shape;
        if (!ulna_shape_is_known(shape) || shape->rank != extent.rank) {
            ulna_armnn_refuse(layer, "views that are not in a row need fixed shapes of one rank");
            break;
        }
        for (int32_t axis = 0; axis < extent.rank; axis++) {
            extent.dims[axis] =
                ulna_max(extent.dims[axis], (uint32_t)origin.values[axis] + shape->dims[axis]);
        }
    }
    return extent;
}

/* Pads each input out to the whole, and selects it within its own box. */
static ulna_value *join_boxes(const ulna_armnn_layer *layer, ulna_flat_tables origins) {
    ulna_builder *builder = layer->builder;
    const ulna_shape extent = extent_of_boxes(layer, origins);
    ulna_value *yes = ulna_emit_scalar(builder, 1, &(ulna_tensor){.type = ULNA_BOOL});
    ulna_value *whole = yes;
    for (size_t input = 0; input < layer->input_count && !ulna_builder_failed(builder); input++) {
        const ulna_armnn_list origin = list_at(layer, origins, input);
        ulna_value *part = ulna_emit_convert(builder, layer->inputs[input], layer->results);
        int64_t margins[ULNA_MAX_RANK][2] = {};
        for (int32_t axis = 0; axis < extent.rank; axis++) {
            margins[axis][0] = (uint32_t)origin.values[axis];
            margins[axis][1] = extent.dims[axis] - margins[axis][0] - part->tensor.shape.dims[axis];
        }
        ulna_value *pads = ulna_emit_integers(builder, margins[0], 2 * (size_t)extent.rank);
        ulna_value *inside = ulna_add_fill(builder, ulna_emit_shape(builder, part), yes);
        inside = ulna_emit(builder, ULNA_OP_PAD, nullptr, ULNA_VALUES(inside, pads), nullptr);
        part = ulna_emit(builder, ULNA_OP_PAD, nullptr, ULNA_VALUES(part, pads), nullptr);
        whole = input == 0 ? part
                           : ulna_emit(builder, ULNA_OP_SELECT, nullptr,
                                       ULNA_VALUES(inside, part, whole), layer->results);
    }
    return whole;
}

/* The origins are what counts: a descriptor's own axis is often left unset. */
static ulna_value *lower_concat(const ulna_armnn_layer *layer) {
    const ulna_flat_tables origins = ulna_flat_children(layer->descriptor, ORIGINS_LIST);
    const ulna_armnn_list last = list_at(layer, origins, layer->input_count - 1);
    size_t axis = layer->input_count == 1 ? 0 : (size_t)ulna_armnn_size(layer, ORIGINS_AXIS, 0);
    for (size_t place = 0; place < last.count; place++) {
        axis = last.values[place] != 0 ? place : axis;
    }
    return lie_in_a_row(layer, origins, axis)
               ? ulna_add_concat(layer->builder, layer->inputs, layer->input_count, (int32_t)axis,
                                 layer->results)
               : join_boxes(layer, origins);
}

static ulna_value *lower_stack(const ulna_armnn_layer *layer) {
    enum { AXIS };
    return ulna_add_stack(layer->builder, layer->inputs, layer->input_count,
                          ulna_armnn_integer(layer, AXIS, 0), layer->results);
}

static ulna_value *lower_splitter(const ulna_armnn_layer *layer) {
    enum { ORIGINS, SIZES };
    ulna_builder *builder = layer->builder;
    const ulna_flat_tables origins =
        ulna_flat_children(ulna_flat_child(layer->descriptor, ORIGINS), ORIGINS_LIST);
    const ulna_flat_tables sizes = ulna_flat_children(layer->descriptor, SIZES);
    for (size_t slot = 0; slot < layer->output_count; slot++) {
        const ulna_armnn_list origin = list_at(layer, origins, slot);
        const ulna_armnn_list size = list_at(layer, sizes, slot);
        layer->outputs[slot] = ulna_add_slice(
            builder, layer->inputs[0], ulna_emit_integers(builder, origin.values, origin.count),
            ulna_emit_integers(builder, size.values, size.count));
    }
    return layer->outputs[0];
}

/* ---- Indexing ---- */

static ulna_value *lower_gather(const ulna_armnn_layer *layer) {
    enum { AXIS };
    const ulna_attributes gather = {.gather.axis = ulna_armnn_integer(layer, AXIS, 0)};
    return ulna_emit(
        layer->builder, (ulna_op)layer->row->variant, &gather,
        ULNA_VALUES(layer->inputs[0], ulna_armnn_raw(layer->builder, layer->inputs[1])), nullptr);
}

/* Without an input to start from, the first holds the shape of one that is all zeros. */
static ulna_value *lower_scatter(const ulna_armnn_layer *layer) {
    enum { FUNCTION, HAS_INPUT, AXIS, HAS_AXIS };
    enum { UPDATE };
    static const ulna_binary_function FUNCTIONS[] = {
        [UPDATE + 1] = ULNA_ADD, ULNA_SUBTRACT, ULNA_MAXIMUM, ULNA_MINIMUM, ULNA_MULTIPLY};
    ulna_builder *builder = layer->builder;
    if (ulna_armnn_flag(layer, HAS_AXIS, false)) {
        return ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                                 "scattering along an axis has no definition in Arm NN");
    }
    const size_t function = ulna_armnn_choice(layer, FUNCTION, ULNA_COUNT(FUNCTIONS));
    ulna_value *start = ulna_armnn_flag(layer, HAS_INPUT, true)
                            ? ulna_emit_convert(builder, layer->inputs[0], layer->results)
                            : ulna_add_fill(builder, ulna_armnn_raw(builder, layer->inputs[0]),
                                            ulna_emit_scalar(builder, 0, layer->results));
    ulna_value *inputs[] = {start, ulna_armnn_raw(builder, layer->inputs[1]),
                            ulna_emit_convert(builder, layer->inputs[2], layer->results)};
    const ulna_attributes scatter = {
        .scatter = {.combines = function != UPDATE, .function = FUNCTIONS[function]}};
    return ulna_emit(builder, ULNA_OP_SCATTER_ND, &scatter, inputs, ULNA_COUNT(inputs), nullptr);
}

const ulna_armnn_row ULNA_ARMNN_MOVEMENT[] = {
    {ULNA_ARMNN_CONSTANT, "Constant", lower_constant, 0, .keeps_bytes = true},
    {12, "Permute", lower_permute, 1, .keeps_bytes = true},
    {14, "Reshape", lower_with_list, 1, ULNA_OP_RESHAPE, .keeps_bytes = true},
    {22, "Pad", lower_pad, 1},
    {28, "StridedSlice", lower_strided_slice, 1, .keeps_bytes = true},
    {29, "Gather", lower_gather, 2, ULNA_OP_GATHER},
    {31, "Merger", lower_concat, 1},
    {33, "Splitter", lower_splitter, 1},
    {41, "Concat", lower_concat, 1},
    {46, "Stack", lower_stack, 1},
    {49, "Slice", lower_slice, 1, .keeps_bytes = true},
    {56, "Transpose", lower_with_list, 1, ULNA_OP_TRANSPOSE, .keeps_bytes = true},
    {58, "Fill", lower_fill, 1},
    {59, "Rank", lower_rank, 1},
    {63, "Shape", lower_shape, 1},
    {65, "ChannelShuffle", lower_channel_shuffle, 1},
    {68, "GatherNd", lower_gather, 2, ULNA_OP_GATHER_ND},
    {71, "ReverseV2", lower_reverse, 2},
    {72, "Tile", lower_with_list, 1, ULNA_OP_TILE},
    {73, "ScatterNd", lower_scatter, 3},
    {},
};
