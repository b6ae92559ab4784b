/* Lowering Arm NN's convolutions and matrix products. */
#include "formats/armnn/lowering.h"

/* Where a layer holds its constants and, in later files, which of its inputs they are. */
enum { LAYER_WEIGHTS = 2, LAYER_BIASES = 3 };
enum { INPUT_WEIGHTS = 1, INPUT_BIASES = 2 };

static ulna_value *operand(const ulna_armnn_layer *layer, size_t field, size_t input) {
    ulna_value *value = ulna_armnn_constant(layer, layer->table, field);
    if (value == nullptr && input >= layer->input_count) {
        return ulna_armnn_refuse(layer, "its %s are missing",
                                 input == INPUT_WEIGHTS ? "weights" : "biases");
    }
    return ulna_armnn_weights(layer, value == nullptr ? layer->inputs[input] : value);
}

static ulna_value *weights_of(const ulna_armnn_layer *layer) {
    return operand(layer, LAYER_WEIGHTS, INPUT_WEIGHTS);
}

static ulna_value *bias_of(const ulna_armnn_layer *layer, size_t flag_field) {
    if (!ulna_armnn_flag(layer, flag_field, false)) {
        return nullptr;
    }
    ulna_value *bias = operand(layer, LAYER_BIASES, INPUT_BIASES);
    return bias->tensor.shape.rank == 1
               ? bias
               : ulna_emit_reshape(layer->builder, bias, ulna_emit_list(layer->builder, -1));
}

/* ---- Convolutions ---- */

static ulna_convolution_layer read_convolution(const ulna_armnn_layer *layer) {
    enum { LEFT, RIGHT, TOP, BOTTOM, STRIDE_X, STRIDE_Y, DILATION_X, DILATION_Y, BIAS, LAYOUT };
    static const ulna_armnn_axis_fields AXES[] = {{TOP, STRIDE_Y, DILATION_Y},
                                                  {LEFT, STRIDE_X, DILATION_X}};
    return (ulna_convolution_layer){.bias = bias_of(layer, BIAS),
                                    .window = ulna_armnn_window(layer, AXES, ULNA_COUNT(AXES)),
                                    .layout =
                                        ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_FIRST)};
}

static ulna_value *lower_convolution(const ulna_armnn_layer *layer) {
    ulna_convolution_layer convolution = read_convolution(layer);
    convolution.weights = weights_of(layer);
    return ulna_add_convolution(layer->builder, layer->inputs[0], &convolution, layer->results);
}

/* From [multiplier, inputs, height, width], whose scales follow the output channels whatever axis
 * they name, to [1, height, width, inputs * multiplier]. */
static ulna_value *old_depthwise_weights(const ulna_armnn_layer *layer, ulna_flat_table constant) {
    enum { RANK = 4 };
    ulna_builder *builder = layer->builder;
    ulna_tensor stored = ulna_armnn_describe_constant(layer->file, constant);
    if (stored.shape.rank != RANK) {
        return ulna_armnn_refuse(layer, "its weights must have four axes");
    }
    ulna_value *weights = ulna_armnn_load_constant(
        layer->file, constant, (ulna_tensor){.type = stored.type, .shape = stored.shape});
    weights = ulna_emit_transpose(builder, weights, ulna_emit_list(builder, 2, 3, 1, 0));
    weights = ulna_emit_reshape(
        builder, weights,
        ulna_emit_list(builder, 1, stored.shape.dims[2], stored.shape.dims[3], -1));
    stored.quantization.axis = RANK - 1;
    return ulna_armnn_weights(layer, ulna_armnn_reinterpret(builder, weights, &stored));
}

static ulna_value *lower_depthwise(const ulna_armnn_layer *layer) {
    const ulna_flat_table held = ulna_flat_child(layer->table, LAYER_WEIGHTS);
    ulna_convolution_layer convolution = read_convolution(layer);
    convolution.weight_order = ULNA_WEIGHTS_DEPTHWISE;
    convolution.weights = layer->file->has_old_depthwise_weights && held.position != 0
                              ? old_depthwise_weights(layer, held)
                              : weights_of(layer);
    return ulna_add_convolution(layer->builder, layer->inputs[0], &convolution, layer->results);
}

static ulna_value *lower_convolution_3d(const ulna_armnn_layer *layer) {
    enum { LEFT, RIGHT, TOP, BOTTOM, FRONT, BACK, STRIDE_X, STRIDE_Y, STRIDE_Z };
    enum { DILATION_X = STRIDE_Z + 1, DILATION_Y, DILATION_Z, BIAS, LAYOUT };
    static const ulna_armnn_axis_fields AXES[] = {
        {FRONT, STRIDE_Z, DILATION_Z}, {TOP, STRIDE_Y, DILATION_Y}, {LEFT, STRIDE_X, DILATION_X}};
    const ulna_convolution_layer convolution = {
        .weights = weights_of(layer),
        .bias = bias_of(layer, BIAS),
        .weight_order = ULNA_WEIGHTS_OUTPUTS_LAST,
        .window = ulna_armnn_window(layer, AXES, ULNA_COUNT(AXES)),
        .layout = ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_LAST)};
    return ulna_add_convolution(layer->builder, layer->inputs[0], &convolution, layer->results);
}

/* Files do not keep a descriptor's output shape, so the declared one settles the last pads. */
static void fit_declared_shape(const ulna_armnn_layer *layer, ulna_convolution_layer *convolution) {
    enum { RANK = 4 };
    const ulna_shape *shapes[] = {&layer->inputs[0]->tensor.shape,
                                  &convolution->weights->tensor.shape, &layer->results->shape};
    for (size_t index = 0; index < ULNA_COUNT(shapes); index++) {
        if (shapes[index]->rank != RANK || !ulna_shape_is_known(shapes[index])) {
            return;
        }
    }
    ulna_window *window = &convolution->window;
    for (int32_t axis = 0; axis < RANK - 2; axis++) {
        const int32_t place = axis + (convolution->layout == ULNA_CHANNELS_FIRST ? 2 : 1);
        const int64_t steps = ulna_min(shapes[0]->dims[place] - 1, INT32_MAX);
        const int64_t spread = steps * window->strides[axis] + shapes[1]->dims[place];
        window->after[axis] = (int32_t)ulna_clamp(
            spread - window->before[axis] - shapes[2]->dims[place], INT32_MIN, INT32_MAX);
    }
}

static ulna_value *lower_transposed_convolution(const ulna_armnn_layer *layer) {
    enum { LEFT, RIGHT, TOP, BOTTOM, STRIDE_X, STRIDE_Y, BIAS, LAYOUT };
    static const ulna_armnn_axis_fields AXES[] = {{TOP, STRIDE_Y, ULNA_ARMNN_NO_FIELD},
                                                  {LEFT, STRIDE_X, ULNA_ARMNN_NO_FIELD}};
    ulna_convolution_layer convolution = {
        .weights = weights_of(layer),
        .bias = bias_of(layer, BIAS),
        .window = ulna_armnn_window(layer, AXES, ULNA_COUNT(AXES)),
        .layout = ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_FIRST),
        .transposed = true};
    fit_declared_shape(layer, &convolution);
    return ulna_add_convolution(layer->builder, layer->inputs[0], &convolution, layer->results);
}

/* ---- Matrix products ---- */

static ulna_value *lower_fully_connected(const ulna_armnn_layer *layer) {
    enum { BIAS, TRANSPOSE_WEIGHTS };
    const ulna_fully_connected_layer product = {
        .weights = weights_of(layer),
        .bias = bias_of(layer, BIAS),
        .outputs_last = !ulna_armnn_flag(layer, TRANSPOSE_WEIGHTS, false)};
    return ulna_add_fully_connected(layer->builder, layer->inputs[0], &product, layer->results);
}

static ulna_value *rotate_last_three(const ulna_armnn_layer *layer, ulna_value *x, int32_t turn) {
    enum { AXES = 3 };
    const int32_t rank = x->tensor.shape.rank;
    if (rank < AXES) {
        return ulna_armnn_refuse(layer, "a channels-last operand needs at least three axes");
    }
    int64_t order[ULNA_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++) {
        const int32_t first = rank - AXES;
        order[axis] = axis < first ? axis : first + (axis - first + turn) % AXES;
    }
    return ulna_emit_transpose(layer->builder, x,
                               ulna_emit_integers(layer->builder, order, (size_t)rank));
}

/* Arm NN's adjoint is the adjugate, which the Faddeev-LeVerrier recurrence gives by products
 * alone. Its rounding errors grow quickly with the size. */
static ulna_value *adjugate(const ulna_armnn_layer *layer, ulna_value *x) {
    enum { LARGEST_SIZE = 16 };
    ulna_builder *builder = layer->builder;
    const ulna_shape *shape = &x->tensor.shape;
    const int64_t size = shape->rank < 2 ? 0 : shape->dims[shape->rank - 1];
    if (size < 1 || size > LARGEST_SIZE || shape->dims[shape->rank - 2] != size) {
        return ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                                 "an adjoint needs square matrices of at most %d rows",
                                 LARGEST_SIZE);
    }
    ulna_value *identity = ulna_add_blank_constant(
        builder, &(ulna_tensor){.type = ULNA_FLOAT64, .shape = {2, {size, size}}});
    for (int64_t row = 0; row < size && !ulna_builder_failed(builder); row++) {
        ulna_tensor_set(&identity->tensor, (size_t)(row * (size + 1)), 1);
    }
    ulna_value *matrix = ulna_emit_cast(builder, x, ULNA_FLOAT64);
    ulna_value *term = ulna_add_fill(builder, ulna_emit_shape(builder, x),
                                     ulna_emit_scalar(builder, 0, &matrix->tensor));
    term = ulna_emit_binary(builder, ULNA_ADD, term, identity, nullptr);
    for (int64_t step = 1; step < size; step++) {
        ulna_value *product =
            ulna_emit(builder, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(matrix, term), nullptr);
        ulna_value *diagonal = ulna_emit_binary(builder, ULNA_MULTIPLY, product, identity, nullptr);
        ulna_value *trace = ulna_emit(
            builder, ULNA_OP_REDUCE, &(ulna_attributes){.reduce = {ULNA_REDUCE_SUM, true}},
            ULNA_VALUES(diagonal, ulna_emit_list(builder, -2, -1)), nullptr);
        trace = ulna_emit_binary(builder, ULNA_DIVIDE, trace,
                                 ulna_emit_scalar(builder, (double)step, &matrix->tensor), nullptr);
        term = ulna_emit_binary(builder, ULNA_SUBTRACT,
                                ulna_emit_binary(builder, ULNA_MULTIPLY, trace, identity, nullptr),
                                product, nullptr);
    }
    return ulna_emit_cast(builder, term, ULNA_FLOAT32);
}

/* Channels-last matrices lie in the two axes before the last. */
static ulna_value *lower_batch_matmul(const ulna_armnn_layer *layer) {
    enum { TRANSPOSE_X, TRANSPOSE_Y, ADJOINT_X, ADJOINT_Y, LAYOUT_X, LAYOUT_Y };
    enum { CHANNELS_FORWARD = 2, CHANNELS_BACK = 1 };
    ulna_value *operands[2];
    bool is_channels_last[2];
    for (size_t side = 0; side < ULNA_COUNT(operands); side++) {
        ulna_value *x = layer->inputs[side];
        is_channels_last[side] =
            ulna_armnn_layout(layer, LAYOUT_X + side, ULNA_CHANNELS_FIRST) == ULNA_CHANNELS_LAST;
        x = is_channels_last[side] ? rotate_last_three(layer, x, CHANNELS_FORWARD) : x;
        operands[side] = ulna_armnn_flag(layer, ADJOINT_X + side, false) ? adjugate(layer, x) : x;
    }
    if (ulna_is_float(&operands[0]->tensor) && !ulna_is_float(&operands[1]->tensor)) {
        operands[1] = ulna_emit_cast(layer->builder, operands[1], ULNA_FLOAT32);
    }
    const ulna_matmul_attributes matmul = {ulna_armnn_flag(layer, TRANSPOSE_X, false),
                                           ulna_armnn_flag(layer, TRANSPOSE_Y, false)};
    ulna_value *product =
        ulna_emit(layer->builder, ULNA_OP_MATMUL, &(ulna_attributes){.matmul = matmul}, operands,
                  ULNA_COUNT(operands), layer->results);
    return is_channels_last[0] ? rotate_last_three(layer, product, CHANNELS_BACK) : product;
}

const ulna_armnn_row ULNA_ARMNN_PRODUCTS[] = {
    {6, "Convolution2d", lower_convolution, 1},
    {7, "DepthwiseConvolution2d", lower_depthwise, 1},
    {8, "FullyConnected", lower_fully_connected, 1},
    {44, "TransposeConvolution2d", lower_transposed_convolution, 1},
    {66, "Convolution3d", lower_convolution_3d, 2},
    {69, "BatchMatMul", lower_batch_matmul, 2},
    {},
};
