/* Lowering Arm NN's element-wise layers, its reductions, and Switch and Merge. */
#include "formats/armnn/lowering.h"

/* The older kinds of layer name their function in their row. */
enum { OPERATION, FROM_DESCRIPTOR = -1 };

static ulna_value *lower_activation(const ulna_armnn_layer *layer) {
    enum { FUNCTION, A, B };
    const ulna_activation activation = {
        (ulna_activation_function)ulna_armnn_choice(layer, FUNCTION, ULNA_ACTIVATION_GELU + 1),
        ulna_armnn_float(layer, A, 0), ulna_armnn_float(layer, B, 0)};
    return ulna_add_activation(layer->builder, layer->inputs[0], activation, layer->results);
}

static ulna_value *lower_unary(const ulna_armnn_layer *layer) {
    static const ulna_unary_function FUNCTIONS[] = {ULNA_ABS, ULNA_RSQRT,  ULNA_SQRT,
                                                    ULNA_EXP, ULNA_NEGATE, ULNA_NOT,
                                                    ULNA_LOG, ULNA_SIN,    ULNA_CEIL};
    const ulna_unary_function function =
        layer->row->variant == FROM_DESCRIPTOR
            ? FUNCTIONS[ulna_armnn_choice(layer, OPERATION, ULNA_COUNT(FUNCTIONS))]
            : (ulna_unary_function)layer->row->variant;
    return ulna_emit_unary(layer->builder, (ulna_unary_attributes){function}, layer->inputs[0],
                           layer->results);
}

/* Early files declare a comparison's result as bytes. */
static ulna_value *combine(const ulna_armnn_layer *layer, ulna_binary_function function) {
    return ulna_emit_binary(layer->builder, function, layer->inputs[0], layer->inputs[1],
                            function >= ULNA_EQUAL ? nullptr : layer->results);
}

static ulna_value *lower_binary(const ulna_armnn_layer *layer) {
    static const ulna_binary_function FUNCTIONS[] = {ULNA_ADD,
                                                     ULNA_DIVIDE,
                                                     ULNA_MAXIMUM,
                                                     ULNA_MINIMUM,
                                                     ULNA_MULTIPLY,
                                                     ULNA_SUBTRACT,
                                                     ULNA_SQUARED_DIFFERENCE,
                                                     ULNA_POWER,
                                                     ULNA_FLOOR_DIVIDE};
    return combine(layer,
                   layer->row->variant == FROM_DESCRIPTOR
                       ? FUNCTIONS[ulna_armnn_choice(layer, OPERATION, ULNA_COUNT(FUNCTIONS))]
                       : (ulna_binary_function)layer->row->variant);
}

static ulna_value *lower_comparison(const ulna_armnn_layer *layer) {
    static const ulna_binary_function FUNCTIONS[] = {
        ULNA_EQUAL, ULNA_GREATER, ULNA_GREATER_EQUAL, ULNA_LESS, ULNA_LESS_EQUAL, ULNA_NOT_EQUAL};
    return combine(layer, FUNCTIONS[ulna_armnn_choice(layer, OPERATION, ULNA_COUNT(FUNCTIONS))]);
}

static ulna_value *lower_logical(const ulna_armnn_layer *layer) {
    static const ulna_binary_function FUNCTIONS[] = {ULNA_AND, ULNA_OR};
    return combine(layer, FUNCTIONS[ulna_armnn_choice(layer, OPERATION, ULNA_COUNT(FUNCTIONS))]);
}

static ulna_value *lower_requantize(const ulna_armnn_layer *layer) {
    return ulna_emit_convert(layer->builder, layer->inputs[0], layer->results);
}

/* A cast acts on the stored numbers. */
static ulna_value *lower_cast(const ulna_armnn_layer *layer) {
    return ulna_emit_cast(layer->builder, ulna_armnn_raw(layer->builder, layer->inputs[0]),
                          layer->results->type);
}

/* ---- Reductions ---- */

static ulna_value *lower_softmax(const ulna_armnn_layer *layer) {
    enum { BETA, AXIS };
    const bool logarithm = layer->row->variant;
    const ulna_softmax_attributes softmax = {ulna_armnn_integer(layer, AXIS, -1),
                                             ulna_armnn_float(layer, BETA, logarithm ? 1 : 0),
                                             logarithm};
    return ulna_emit(layer->builder, ULNA_OP_SOFTMAX, &(ulna_attributes){.softmax = softmax},
                     layer->inputs, 1, layer->results);
}

/* No axes means all of them. */
static ulna_value *reduce(const ulna_armnn_layer *layer, ulna_reduce_attributes how,
                          size_t axes_field) {
    ulna_value *axes = ulna_armnn_vector(layer, axes_field);
    ulna_value *inputs[] = {layer->inputs[0], axes};
    return ulna_emit(layer->builder, ULNA_OP_REDUCE, &(ulna_attributes){.reduce = how}, inputs,
                     ulna_shape_count(&axes->tensor.shape) == 0 ? 1 : 2, layer->results);
}

static ulna_value *lower_mean(const ulna_armnn_layer *layer) {
    enum { AXES, KEEP_AXES };
    return reduce(
        layer, (ulna_reduce_attributes){ULNA_REDUCE_MEAN, ulna_armnn_flag(layer, KEEP_AXES, false)},
        AXES);
}

static ulna_value *lower_reduce(const ulna_armnn_layer *layer) {
    enum { KEEP_AXES, AXES, REDUCTION };
    static const ulna_reduction REDUCTIONS[] = {ULNA_REDUCE_SUM, ULNA_REDUCE_MAXIMUM,
                                                ULNA_REDUCE_MEAN, ULNA_REDUCE_MINIMUM,
                                                ULNA_REDUCE_PRODUCT};
    const ulna_reduce_attributes how = {
        REDUCTIONS[ulna_armnn_choice(layer, REDUCTION, ULNA_COUNT(REDUCTIONS))],
        ulna_armnn_flag(layer, KEEP_AXES, false)};
    return reduce(layer, how, AXES);
}

static ulna_value *lower_arg_reduce(const ulna_armnn_layer *layer) {
    enum { FUNCTION, AXIS };
    enum { MINIMUM, MAXIMUM, FUNCTION_COUNT };
    const ulna_arg_reduce_attributes search = {
        .axis = ulna_armnn_integer(layer, AXIS, 0),
        .smallest = ulna_armnn_choice(layer, FUNCTION, FUNCTION_COUNT) == MINIMUM};
    return ulna_emit(layer->builder, ULNA_OP_ARG_REDUCE, &(ulna_attributes){.arg_reduce = search},
                     layer->inputs, 1, layer->results);
}

/* ---- Switch and Merge, as in the TensorFlow graphs that they come from. Both branches are
 * computed, and Merge selects the live one. ---- */

static ulna_value *lower_switch(const ulna_armnn_layer *layer) {
    enum { IF_FALSE, IF_TRUE, BRANCH_COUNT };
    ulna_builder *builder = layer->builder;
    ulna_value *branches[BRANCH_COUNT];
    branches[IF_TRUE] = ulna_emit_reshape(
        builder, ulna_emit_cast(builder, layer->inputs[1], ULNA_BOOL), ulna_emit_list(builder, 1));
    branches[IF_FALSE] =
        ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_NOT}, branches[IF_TRUE], nullptr);
    for (size_t branch = 0; branch < BRANCH_COUNT; branch++) {
        ulna_value *outer = layer->live_outputs[branch];
        layer->live_outputs[branch] =
            outer == nullptr
                ? branches[branch]
                : ulna_emit_binary(builder, ULNA_AND, outer, branches[branch], nullptr);
    }
    layer->outputs[IF_TRUE] = layer->inputs[0];
    return layer->inputs[0];
}

static ulna_value *lower_merge(const ulna_armnn_layer *layer) {
    ulna_builder *builder = layer->builder;
    ulna_value *const *live = layer->live_inputs;
    layer->live_outputs[0] = live[0] == nullptr || live[1] == nullptr
                                 ? nullptr
                                 : ulna_emit_binary(builder, ULNA_OR, live[0], live[1], nullptr);
    if (live[0] == nullptr) {
        return layer->inputs[0];
    }
    return ulna_emit(builder, ULNA_OP_SELECT, nullptr,
                     ULNA_VALUES(live[0], layer->inputs[0], layer->inputs[1]), layer->results);
}

const ulna_armnn_row ULNA_ARMNN_ELEMENTWISE[] = {
    {1, "Activation", lower_activation, 1},
    {2, "Addition", lower_binary, 2, ULNA_ADD},
    {10, "Multiplication", lower_binary, 2, ULNA_MULTIPLY},
    {15, "Softmax", lower_softmax, 1, false},
    {17, "Division", lower_binary, 2, ULNA_DIVIDE},
    {18, "Minimum", lower_binary, 2, ULNA_MINIMUM},
    {19, "Equal", lower_binary, 2, ULNA_EQUAL},
    {20, "Maximum", lower_binary, 2, ULNA_MAXIMUM},
    {23, "Rsqrt", lower_unary, 1, ULNA_RSQRT},
    {24, "Floor", lower_unary, 1, ULNA_FLOOR},
    {25, "Greater", lower_binary, 2, ULNA_GREATER},
    {27, "Subtraction", lower_binary, 2, ULNA_SUBTRACT},
    {30, "Mean", lower_mean, 1},
    {37, "Quantize", lower_requantize, 1},
    {38, "Dequantize", lower_requantize, 1},
    {39, "Merge", lower_merge, 2},
    {40, "Switch", lower_switch, 2},
    {43, "Prelu", lower_binary, 2, ULNA_PRELU},
    {47, "Abs", lower_unary, 1, ULNA_ABS},
    {48, "ArgMinMax", lower_arg_reduce, 1},
    {52, "LogSoftmax", lower_softmax, 1, true},
    {53, "Comparison", lower_comparison, 2},
    {55, "ElementwiseUnary", lower_unary, 1, FROM_DESCRIPTOR},
    {60, "LogicalBinary", lower_logical, 2},
    {61, "Reduce", lower_reduce, 1},
    {62, "Cast", lower_cast, 1, .keeps_bytes = true},
    {70, "ElementwiseBinary", lower_binary, 2, FROM_DESCRIPTOR},
    {},
};
