/* Convolutions, fully connected layers, pools and resizing, in either layout. */
#include "layers/lowering.h"

/* As [outputs, window..., inputs / groups]. */
static ulna_value *order_weights(ulna_builder *builder, const ulna_convolution_layer *layer) {
    if (layer->weight_order == ULNA_WEIGHTS_LIKE_INPUT) {
        return ulna_enter_layout(builder, layer->weights, layer->layout);
    }
    const bool is_depthwise = layer->weight_order == ULNA_WEIGHTS_DEPTHWISE;
    if (!is_depthwise && layer->weight_order != ULNA_WEIGHTS_OUTPUTS_LAST) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "%d is no order of weights",
                                 (int)layer->weight_order);
    }
    const int32_t rank = ulna_layer_rank(builder, layer->weights);
    if (rank == 0 || (is_depthwise && layer->weights->tensor.shape.dims[0] > 1)) {
        return ulna_refuse_layer(
            builder, "the weights' shape %s does not suit their order",
            ulna_shape_format(&ulna_layer_tensor(builder, layer->weights)->shape).text);
    }
    int64_t order[ULNA_MAX_RANK] = {rank - 1};
    for (int32_t axis = 1; axis < rank; axis++) {
        order[axis] = is_depthwise ? axis % (rank - 1) : axis - 1;
    }
    return ulna_emit_transpose(builder, layer->weights,
                               ulna_emit_integers(builder, order, (size_t)rank));
}

static ulna_value *order_shape(ulna_builder *builder, ulna_value *shape, ulna_layout layout) {
    if (shape == nullptr || layout == ULNA_CHANNELS_LAST) {
        return shape;
    }
    const int32_t rank = ulna_layer_length(builder, shape);
    ulna_value *sizes = ulna_layer_vector(builder, shape);
    ulna_value *parts[] = {ulna_layer_part(builder, sizes, 0, 1),
                           ulna_layer_part(builder, sizes, 2, rank),
                           ulna_layer_part(builder, sizes, 1, 2)};
    return ulna_layer_join(builder, parts, ULNA_COUNT(parts));
}

ulna_value *ulna_add_convolution(ulna_builder *builder, ulna_value *x,
                                 const ulna_convolution_layer *layer, const ulna_tensor *result) {
    ulna_value *image =
        layer->layout == ULNA_CHANNELS_FIRST
            ? ulna_emit_channels_last(builder, x, ulna_layer_rank(builder, layer->weights))
            : ulna_enter_layout(builder, x, layer->layout);
    ulna_value *weights = order_weights(builder, layer);
    ulna_value *inputs[] = {image, weights, layer->bias,
                            order_shape(builder, layer->output_shape, layer->layout)};
    size_t count = ULNA_COUNT(inputs);
    while (count > 2 && inputs[count - 1] == nullptr) {
        count--;
    }
    ulna_value *y =
        ulna_emit(builder, layer->transposed ? ULNA_OP_TRANSPOSED_CONVOLUTION : ULNA_OP_CONVOLUTION,
                  &(ulna_attributes){.convolution = {layer->window}}, inputs, count, result);
    return ulna_leave_layout(builder, y, layer->layout);
}

ulna_value *ulna_add_fully_connected(ulna_builder *builder, ulna_value *x,
                                     const ulna_fully_connected_layer *layer,
                                     const ulna_tensor *result) {
    if (ulna_layer_rank(builder, layer->weights) != 2) {
        return ulna_refuse_layer(builder, "the weights must be a matrix");
    }
    const int32_t depth_axis = layer->outputs_last ? 0 : 1;
    const int64_t depth = layer->weights->tensor.shape.dims[depth_axis];
    const ulna_shape *shape = &ulna_layer_tensor(builder, x)->shape;
    ulna_value *inputs[] = {x, layer->weights, layer->bias};
    if (!layer->keep_rank &&
        (shape->rank != 2 || shape->dims[1] != depth || depth == ULNA_UNKNOWN)) {
        ulna_value *sizes[] = {ulna_emit_list(builder, -1),
                               ulna_layer_dimension(builder, layer->weights, depth_axis)};
        inputs[0] =
            ulna_emit_reshape(builder, x, ulna_layer_join(builder, sizes, ULNA_COUNT(sizes)));
    }
    return ulna_emit(builder, ULNA_OP_MATMUL,
                     &(ulna_attributes){.matmul.transpose_b = !layer->outputs_last}, inputs,
                     layer->bias == nullptr ? 2 : 3, result);
}

ulna_value *ulna_add_pool(ulna_builder *builder, ulna_value *x, const ulna_pool_attributes *pool,
                          ulna_layout layout, const ulna_tensor *result) {
    ulna_value *image = ulna_enter_layout(builder, x, layout);
    image = ulna_emit(builder, ULNA_OP_POOL, &(ulna_attributes){.pool = *pool}, &image, 1, result);
    return ulna_leave_layout(builder, image, layout);
}

static ulna_resize_attributes resize_of(const ulna_resize_layer *layer) {
    ulna_resize_attributes resize = {.interpolation = layer->nearest ? ULNA_INTERPOLATE_NEAREST
                                                                     : ULNA_INTERPOLATE_LINEAR};
    resize.float_ratio = layer->nearest;
    if (layer->align_corners) {
        resize.alignment = ULNA_ALIGN_CORNERS;
        resize.rounding = ULNA_ROUND_HALF_UP;
    } else if (layer->half_pixel_centers) {
        resize.alignment = layer->nearest ? ULNA_ALIGN_CENTERS_UNSHIFTED : ULNA_ALIGN_CENTERS;
    }
    return resize;
}

ulna_value *ulna_add_resize(ulna_builder *builder, ulna_value *x, ulna_value *size,
                            const ulna_resize_layer *layer, const ulna_tensor *result) {
    if (layer->align_corners && layer->half_pixel_centers) {
        return ulna_refuse_layer(builder, "a resize cannot align both corners and centres");
    }
    ulna_value *image = ulna_enter_layout(builder, x, layer->layout);
    ulna_value *parts[] = {ulna_layer_dimension(builder, image, 0),
                           ulna_layer_vector(builder, size),
                           ulna_layer_dimension(builder, image, -1)};
    ulna_value *sizes = ulna_layer_join(builder, parts, ULNA_COUNT(parts));
    image = ulna_emit(builder, ULNA_OP_RESIZE, &(ulna_attributes){.resize = resize_of(layer)},
                      ULNA_VALUES(image, sizes), result);
    return ulna_leave_layout(builder, image, layer->layout);
}
