/* Short runs of nodes that several families of operators use. */
#include "formats/onnx/lowering.h"

ulna_value *ulna_onnx_along(ulna_onnx_call *call, ulna_value *vector, ulna_value *x, int32_t axis) {
    if (axis < 0 || rank_of(x) != ULNA_UNKNOWN) {
        const int64_t shape[ULNA_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
        const int64_t rank = ulna_clamp(axis < 0 ? -axis : rank_of(x) - axis, 1, ULNA_MAX_RANK);
        return reshape(call, vector, ulna_emit_integers(call->builder, shape, (size_t)rank));
    }
    ulna_value *later_axes = axes_from(call, x, axis + 1);
    ulna_value *ones = broadcast(call, integer(call, 1), shape_of(call, later_axes));
    return reshape(call, vector, join(call, 0, list(call, -1), ones));
}

ulna_value *ulna_onnx_flatten(ulna_onnx_call *call, ulna_value *x, int32_t axis) {
    if (rank_of(x) != ULNA_UNKNOWN && (axis < -rank_of(x) || axis > rank_of(x))) {
        return invalid(call, "axis %d is out of range for rank %d", axis, rank_of(x));
    }
    ulna_value *rows = product_of(call, dimensions(call, x, 0, axis));
    ulna_value *columns = product_of(call, dimensions(call, x, axis, INT64_MAX));
    return reshape(call, x, join(call, 0, rows, columns));
}

ulna_value *ulna_onnx_move_first_axis(ulna_onnx_call *call, ulna_value *x, int32_t to) {
    if (to == 0) {
        return x;
    }
    ulna_value *others = axes_from(call, x, 1);
    const int64_t cut = to > 0 ? to : to == -1 ? INT64_MAX : to + 1;
    ulna_value *before = slice(call, others, 0, 0, cut);
    ulna_value *after = slice(call, others, 0, cut, INT64_MAX);
    return transpose(call, x, join(call, 0, before, list(call, 0), after));
}

ulna_value *ulna_onnx_bring_axis_first(ulna_onnx_call *call, ulna_value *x, int32_t axis) {
    ulna_value *axes = axes_from(call, x, 0);
    ulna_value *from_axis = axes_from(call, x, axis);
    return transpose(call, x,
                     join(call, 0, gather(call, axes, 0, list(call, axis)),
                          slice(call, axes, 0, 0, axis), slice(call, from_axis, 0, 1, INT64_MAX)));
}

ulna_value *ulna_onnx_found(ulna_onnx_call *call, ulna_value *search, size_t output) {
    if (failed(call)) {
        return search;
    }
    ulna_value *count = as_vector(call, sibling(call, search, search->producer->output_count - 1));
    return emit(call, ULNA_OP_SLICE, nullptr, sibling(call, search, output), list(call, 0), count);
}

ulna_value *ulna_onnx_replace_rows(ulna_onnx_call *call, ulna_value *whole, ulna_value *places,
                                   ulna_value *rows) {
    if (places == nullptr) {
        return rows;
    }
    return emit(call, ULNA_OP_SCATTER_ND, nullptr, whole, unsqueeze(call, places, 1), rows);
}

ulna_value *ulna_onnx_pad(ulna_onnx_call *call, ulna_value *x, ulna_onnx_padding padding) {
    ulna_value *pads =
        join(call, 1, unsqueeze(call, padding.before, 1), unsqueeze(call, padding.after, 1));
    if (padding.axes != nullptr) {
        ulna_value *shape = join(call, 0, shape_of(call, shape_of(call, x)), list(call, 2));
        ulna_value *none = broadcast(call, number(call, 0, pads), shape);
        pads = ulna_onnx_replace_rows(call, none, padding.axes, pads);
    }
    ulna_value *value = padding.value == nullptr ? nullptr : as_scalar(call, padding.value);
    return emit(call, ULNA_OP_PAD, &(ulna_attributes){.pad = {padding.mode}}, x, pads, value);
}

ulna_value *ulna_onnx_softmax(ulna_onnx_call *call, ulna_value *x, int64_t opset, bool logarithm) {
    const int32_t axis = ulna_onnx_integer(call, "axis", opset < 13 ? 1 : -1);
    if (opset >= 13 || axis == -1 || (axis >= 0 && axis == rank_of(x) - 1)) {
        return softmax(call, x, axis, logarithm);
    }
    ulna_value *rows = softmax(call, ulna_onnx_flatten(call, x, axis), 1, logarithm);
    return reshape(call, rows, shape_of(call, x));
}
