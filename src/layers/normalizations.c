/* Instance, batch, L2 and local response normalisation, in either layout. */
#include "layers/lowering.h"

static ulna_value *normalize(ulna_builder *builder, ulna_value *x,
                             ulna_normalize_attributes statistics,
                             const ulna_normalization_layer *layer, const ulna_tensor *result) {
    ulna_value *image = ulna_enter_layout(builder, x, layer->layout);
    statistics.epsilon = layer->epsilon;
    image = ulna_emit(builder, ULNA_OP_NORMALIZE, &(ulna_attributes){.normalize = statistics},
                      ULNA_VALUES(image, layer->scale, layer->bias), result);
    return ulna_leave_layout(builder, image, layer->layout);
}

ulna_value *ulna_add_instance_normalization(ulna_builder *builder, ulna_value *x,
                                            const ulna_normalization_layer *layer,
                                            const ulna_tensor *result) {
    return normalize(builder, x, (ulna_normalize_attributes){ULNA_NORMALIZE_VARIANCE, 1, -2}, layer,
                     result);
}

ulna_value *ulna_add_l2_normalization(ulna_builder *builder, ulna_value *x, float epsilon,
                                      ulna_layout layout, const ulna_tensor *result) {
    return normalize(builder, x, (ulna_normalize_attributes){ULNA_NORMALIZE_LENGTH, -1, -1},
                     &(ulna_normalization_layer){.epsilon = epsilon, .layout = layout}, result);
}

/* An absent parameter is its neutral value. */
static ulna_value *parameter(ulna_builder *builder, ulna_value *value, double neutral) {
    const ulna_tensor wide = {.type = ULNA_FLOAT64};
    return value == nullptr ? ulna_emit_scalar(builder, neutral, &wide)
                            : ulna_emit_convert(builder, value, &wide);
}

/* One multiply and one add, whose operands fold to constants, and from there into a convolution. */
ulna_value *ulna_add_batch_normalization(ulna_builder *builder, ulna_value *x,
                                         const ulna_normalization_layer *layer,
                                         const ulna_tensor *result) {
    if (layer->mean == nullptr || layer->variance == nullptr) {
        return ulna_refuse_layer(builder, "batch normalisation needs a mean and a variance");
    }
    const ulna_tensor encoding = ulna_layer_result(builder, x, result);
    const ulna_tensor real = {.type = encoding.type == ULNA_FLOAT64 ? ULNA_FLOAT64 : ULNA_FLOAT32};
    ulna_value *spread =
        ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_LINEAR, 1, layer->epsilon},
                        parameter(builder, layer->variance, 1), nullptr);
    spread = ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_SQRT}, spread, nullptr);
    ulna_value *factor =
        ulna_emit_binary(builder, ULNA_DIVIDE, parameter(builder, layer->scale, 1), spread, &real);
    ulna_value *shift = ulna_emit_binary(builder, ULNA_MULTIPLY, parameter(builder, layer->mean, 0),
                                         factor, nullptr);
    shift =
        ulna_emit_binary(builder, ULNA_SUBTRACT, parameter(builder, layer->bias, 0), shift, &real);
    ulna_value *image =
        ulna_emit_convert(builder, ulna_enter_layout(builder, x, layer->layout), &real);
    image = ulna_emit_binary(builder, ULNA_MULTIPLY, image, factor, nullptr);
    image = ulna_emit_binary(builder, ULNA_ADD, image, shift, &encoding);
    return ulna_leave_layout(builder, image, layer->layout);
}

ulna_value *ulna_add_local_normalization(ulna_builder *builder, ulna_value *x,
                                         const ulna_local_normalize_attributes *window,
                                         ulna_layout layout, const ulna_tensor *result) {
    ulna_value *image = ulna_enter_layout(builder, x, layout);
    image = ulna_emit(builder, ULNA_OP_LOCAL_NORMALIZE,
                      &(ulna_attributes){.local_normalize = *window}, &image, 1, result);
    return ulna_leave_layout(builder, image, layout);
}
