/* Operators that pick, place or search for elements. */
#include "formats/onnx/lowering.h"

static ulna_value *lower_gather(ulna_onnx_call *call) {
    const ulna_attributes attributes = {
        .gather = {ulna_onnx_integer(call, "axis", 0), ulna_onnx_integer(call, "batch_dims", 0)}};
    return emit(call, (ulna_op)call->variant, &attributes, input(call, 0), input(call, 1));
}

enum { REPLACES = -1, AVERAGES = -2 };

static ulna_value *scatter(ulna_onnx_call *call, int reduction, ulna_value *x,
                           ulna_value *updates) {
    ulna_attributes attributes = {.scatter.axis = ulna_onnx_integer(call, "axis", 0)};
    if (reduction != REPLACES) {
        attributes.scatter.combines = true;
        attributes.scatter.function = (ulna_binary_function)reduction;
    }
    return emit(call, (ulna_op)call->variant, &attributes, x, input(call, 1), updates);
}

/* The mean of each element and its updates, summed in 64 bits. Integers round down. */
static ulna_value *scatter_means(ulna_onnx_call *call, ulna_value *x, ulna_value *updates) {
    const bool is_float = ulna_is_float(&x->tensor);
    const ulna_type wide = is_float                    ? ULNA_FLOAT64
                           : type_of(x) == ULNA_UINT64 ? ULNA_UINT64
                                                       : ULNA_INT64;
    ulna_value *sums = scatter(call, ULNA_ADD, cast(call, x, wide), cast(call, updates, wide));
    ulna_value *one = number(call, 1, sums);
    ulna_value *counts = scatter(call, ULNA_ADD, broadcast(call, one, shape_of(call, x)),
                                 broadcast(call, one, shape_of(call, updates)));
    return cast(call, binary(call, is_float ? ULNA_DIVIDE : ULNA_FLOOR_DIVIDE, sums, counts),
                type_of(x));
}

static ulna_value *lower_scatter(ulna_onnx_call *call) {
    static const ulna_onnx_choice reductions[] = {{"none", REPLACES},
                                                  {"add", ULNA_ADD},
                                                  {"mul", ULNA_MULTIPLY},
                                                  {"max", ULNA_MAXIMUM},
                                                  {"min", ULNA_MINIMUM},
                                                  {"mean", AVERAGES},
                                                  {}};
    const int reduction = ulna_onnx_choose(call, "reduction", reductions);
    return reduction == AVERAGES ? scatter_means(call, input(call, 0), input(call, 2))
                                 : scatter(call, reduction, input(call, 0), input(call, 2));
}

static ulna_value *lower_tensor_scatter(ulna_onnx_call *call) {
    static const ulna_onnx_choice modes[] = {{"linear", false}, {"circular", true}, {}};
    const int32_t axis = ulna_onnx_integer(call, "axis", -2);
    ulna_value *cache = input(call, 0);
    ulna_value *update = input(call, 1);
    ulna_value *indices = ulna_onnx_along(call, places(call, update, axis), update, axis);
    if (input(call, 2) != nullptr) {
        indices = add(call, indices, ulna_onnx_along(call, input(call, 2), update, 0));
    }
    if (ulna_onnx_choose(call, "mode", modes)) {
        indices = binary(call, ULNA_MODULO, indices, dimension(call, cache, axis));
    }
    return emit(call, ULNA_OP_SCATTER_ELEMENTS, &(ulna_attributes){.scatter = {axis}}, cache,
                broadcast(call, indices, shape_of(call, update)), update);
}

static ulna_value *lower_reverse_sequence(ulna_onnx_call *call) {
    const int32_t batch_axis = ulna_onnx_integer(call, "batch_axis", 1);
    if (batch_axis < 0 || batch_axis > 1 ||
        ulna_onnx_integer(call, "time_axis", 0) != 1 - batch_axis) {
        return invalid(call, "one of batch_axis and time_axis must be 0, and the other 1");
    }
    ulna_value *x = ulna_onnx_move_first_axis(call, input(call, 0), batch_axis);
    ulna_value *times = places(call, x, 1);
    ulna_value *last = with_number(call, ULNA_SUBTRACT, unsqueeze(call, input(call, 1), 1), 1);
    ulna_value *sources =
        where(call, binary(call, ULNA_LESS_EQUAL, times, last), subtract(call, last, times), times);
    const ulna_attributes attributes = {.gather = {1, 1}};
    ulna_value *reversed = emit(call, ULNA_OP_GATHER, &attributes, x, sources);
    return ulna_onnx_move_first_axis(call, reversed, batch_axis);
}

static ulna_value *lower_trilu(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *diagonals =
        subtract(call, places(call, x, -1), unsqueeze(call, places(call, x, -2), 1));
    const bool is_upper = ulna_onnx_flag(call, "upper", true);
    ulna_value *kept = binary(call, is_upper ? ULNA_GREATER_EQUAL : ULNA_LESS_EQUAL, diagonals,
                              input(call, 1) != nullptr ? input(call, 1) : integer(call, 0));
    return where(call, kept, x, number(call, 0, x));
}

static ulna_value *lower_one_hot(ulna_onnx_call *call) {
    ulna_value *indices = cast(call, input(call, 0), ULNA_INT64);
    ulna_one_hot_layer layer = {.axis = ulna_onnx_integer(call, "axis", -1)};
    layer.depth = as_scalar(call, cast(call, input(call, 1), ULNA_INT64));
    layer.off = gather(call, input(call, 2), 0, integer(call, 0));
    layer.on = gather(call, input(call, 2), 0, integer(call, 1));
    if (call->scope->opset >= 11) {
        indices = where(call, with_number(call, ULNA_LESS, indices, 0),
                        add(call, indices, layer.depth), indices);
    }
    return ulna_add_one_hot(call->builder, indices, &layer);
}

static ulna_value *nonzero_coordinates(ulna_onnx_call *call, ulna_value *x) {
    return ulna_onnx_found(call, emit(call, ULNA_OP_NONZERO, nullptr, x), 0);
}

static ulna_value *lower_nonzero(ulna_onnx_call *call) {
    return transpose(call, nonzero_coordinates(call, input(call, 0)), list(call, 1, 0));
}

static ulna_value *lower_compress(ulna_onnx_call *call) {
    const bool has_axis = ulna_onnx_find(call, "axis") != nullptr;
    ulna_value *x = has_axis ? input(call, 0) : as_vector(call, input(call, 0));
    ulna_value *indices = squeeze(call, nonzero_coordinates(call, input(call, 1)), 1);
    return gather(call, x, ulna_onnx_integer(call, "axis", 0), indices);
}

static ulna_value *lower_top_k(ulna_onnx_call *call) {
    const ulna_attributes attributes = {
        .top_k = {ulna_onnx_integer(call, "axis", -1), !ulna_onnx_flag(call, "largest", true)}};
    ulna_value *values =
        emit(call, ULNA_OP_TOP_K, &attributes, input(call, 0), ulna_onnx_argument(call, 1, "k"));
    set_output(call, 1, sibling(call, values, 1));
    return values;
}

static ulna_value *lower_unique(ulna_onnx_call *call) {
    enum { VALUES, FIRST_USES, INVERSE, COUNTS };
    const int32_t axis = ulna_onnx_integer(call, "axis", 0);
    ulna_value *x = ulna_onnx_find(call, "axis") == nullptr
                        ? as_vector(call, input(call, 0))
                        : ulna_onnx_bring_axis_first(call, input(call, 0), axis);
    const ulna_attributes attributes = {.unique = {ulna_onnx_flag(call, "sorted", true)}};
    ulna_value *search = emit(call, ULNA_OP_UNIQUE, &attributes, x);
    set_output(call, FIRST_USES, ulna_onnx_found(call, search, FIRST_USES));
    set_output(call, INVERSE, sibling(call, search, INVERSE));
    set_output(call, COUNTS, ulna_onnx_found(call, search, COUNTS));
    return ulna_onnx_move_first_axis(call, ulna_onnx_found(call, search, VALUES), axis);
}

static ulna_value *lower_non_max_suppression(ulna_onnx_call *call) {
    const ulna_attributes attributes = {.suppress.centered =
                                            ulna_onnx_flag(call, "center_point_box", false)};
    ulna_value *most = input(call, 2) == nullptr ? integer(call, 0) : input(call, 2);
    ulna_value *search =
        emit(call, ULNA_OP_SUPPRESS, &attributes, input(call, 0), input(call, 1),
             with_number(call, ULNA_MAXIMUM, most, 0), input(call, 3), input(call, 4));
    return ulna_onnx_found(call, search, 0);
}

const ulna_onnx_operator ULNA_ONNX_INDEXING[] = {
    {"Compress", lower_compress, 2},
    {"Gather", lower_gather, 2, ULNA_OP_GATHER},
    {"GatherElements", lower_gather, 2, ULNA_OP_GATHER_ELEMENTS},
    {"GatherND", lower_gather, 2, ULNA_OP_GATHER_ND},
    {"NonMaxSuppression", lower_non_max_suppression, 2},
    {"NonZero", lower_nonzero, 1},
    {"OneHot", lower_one_hot, 3},
    {"ReverseSequence", lower_reverse_sequence, 2},
    {"Scatter", lower_scatter, 3, ULNA_OP_SCATTER_ELEMENTS},
    {"ScatterElements", lower_scatter, 3, ULNA_OP_SCATTER_ELEMENTS},
    {"ScatterND", lower_scatter, 3, ULNA_OP_SCATTER_ND},
    {"TensorScatter", lower_tensor_scatter, 2},
    {"TopK", lower_top_k, 1},
    {"Trilu", lower_trilu, 1},
    {"Unique", lower_unique, 1},
    {},
};
