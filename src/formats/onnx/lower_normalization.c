/* Normalisations. */
#include <float.h>

#include "formats/onnx/lowering.h"

static float epsilon_of(ulna_onnx_call *call) {
    return ulna_onnx_real(call, "epsilon", 1e-5F);
}

/* An input that may be absent, or of another float type than the first. */
static ulna_value *parameter(ulna_onnx_call *call, size_t index) {
    ulna_value *value = input(call, index);
    return value == nullptr ? nullptr : cast(call, value, type_of(input(call, 0)));
}

static ulna_value *normalize(ulna_onnx_call *call, ulna_normalization normalization, int32_t axis,
                             ulna_value *const *inputs, size_t input_count) {
    const ulna_attributes attributes = {.normalize = {normalization, axis, -1, epsilon_of(call)}};
    return ulna_emit(call->builder, ULNA_OP_NORMALIZE, &attributes, inputs, input_count, nullptr);
}

/* For parameters that already broadcast against x. */
static ulna_value *spell_batch_normalization(ulna_onnx_call *call, ulna_value *x,
                                             const ulna_normalization_layer *layer) {
    ulna_value *variance = with_number(call, ULNA_ADD, layer->variance, layer->epsilon);
    ulna_value *factor = divide(call, layer->scale, unary(call, ULNA_SQRT, variance));
    return add(call, multiply(call, subtract(call, x, layer->mean), factor), layer->bias);
}

static ulna_value *lower_batch_normalization(ulna_onnx_call *call) {
    if (ulna_onnx_flag(call, "training_mode", false) || wants_output(call, 1)) {
        return unsupported(call, "training is out of scope; export the model in evaluation mode");
    }
    ulna_value *x = input(call, 0);
    const bool is_per_channel = ulna_onnx_flag(call, "spatial", true);
    const bool suits_layer = is_per_channel && rank_of(x) >= 2;
    ulna_value *parameters[4];
    for (size_t index = 0; index < ULNA_COUNT(parameters); index++) {
        parameters[index] = parameter(call, 1 + index);
        if (is_per_channel && !suits_layer) {
            parameters[index] = ulna_onnx_along(call, parameters[index], x, 1);
        }
    }
    const ulna_normalization_layer layer = {parameters[0], parameters[1],    parameters[2],
                                            parameters[3], epsilon_of(call), ULNA_CHANNELS_FIRST};
    return suits_layer ? ulna_add_batch_normalization(call->builder, x, &layer, nullptr)
                       : spell_batch_normalization(call, x, &layer);
}

static ulna_value *lower_instance_normalization(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    if (rank_of(x) >= 4) {
        const ulna_normalization_layer layer = {.scale = input(call, 1),
                                                .bias = input(call, 2),
                                                .epsilon = epsilon_of(call),
                                                .layout = ULNA_CHANNELS_FIRST};
        return ulna_add_instance_normalization(call->builder, x, &layer, nullptr);
    }
    /* Rank 3 is how exporters spell a group norm, whose rows are better left as they lie. */
    ulna_value *scale = ulna_onnx_along(call, input(call, 1), x, 1);
    ulna_value *bias = ulna_onnx_along(call, input(call, 2), x, 1);
    return normalize(call, ULNA_NORMALIZE_VARIANCE, 2, ULNA_VALUES(x, scale, bias));
}

static ulna_value *scale_channels(ulna_onnx_call *call, ulna_value *x) {
    ulna_value *product = multiply(call, x, ulna_onnx_along(call, input(call, 1), x, 1));
    return add(call, product, ulna_onnx_along(call, input(call, 2), x, 1));
}

static ulna_value *lower_group_normalization(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *groups =
        regroup(call, x, list(call, 0, ulna_onnx_positive(call, "num_groups"), -1));
    groups = normalize(call, ULNA_NORMALIZE_VARIANCE, 2, &groups, 1);
    /* Before opset 21 the scale and bias have an element for each group. */
    return call->scope->opset < 21 ? reshape(call, scale_channels(call, groups), shape_of(call, x))
                                   : scale_channels(call, reshape(call, groups, shape_of(call, x)));
}

typedef struct moments {
    ulna_value *mean;
    ulna_value *centered;
    ulna_value *variance;
} moments;

static moments moments_of(ulna_onnx_call *call, ulna_value *x, ulna_value *axes) {
    moments found = {.mean = reduce(call, ULNA_REDUCE_MEAN, x, axes, true)};
    found.centered = subtract(call, x, found.mean);
    found.variance =
        reduce(call, ULNA_REDUCE_MEAN, unary(call, ULNA_SQUARE, found.centered), axes, true);
    return found;
}

static ulna_value *lower_layer_normalization(ulna_onnx_call *call) {
    const int32_t axis = ulna_onnx_integer(call, "axis", -1);
    ulna_value *x = input(call, 0);
    if (wants_output(call, 1) || wants_output(call, 2)) {
        ulna_value *wide = cast(call, x, ulna_onnx_named_type(call, "stash_type", ULNA_FLOAT32));
        const moments found = moments_of(call, wide, axes_from(call, x, axis));
        ulna_value *variance = with_number(call, ULNA_ADD, found.variance, epsilon_of(call));
        set_output(call, 1, found.mean);
        set_output(call, 2, unary(call, ULNA_RSQRT, variance));
    }
    return normalize(call, ULNA_NORMALIZE_VARIANCE, axis,
                     ULNA_VALUES(x, input(call, 1), input(call, 2)));
}

static ulna_value *lower_rms_normalization(ulna_onnx_call *call) {
    ulna_value *scale = parameter(call, 1);
    ulna_value *normal = normalize(call, ULNA_NORMALIZE_RMS, ulna_onnx_integer(call, "axis", -1),
                                   ULNA_VALUES(input(call, 0), scale));
    return cast(call, normal, type_of(input(call, 1)));
}

static ulna_value *lower_mean_variance_normalization(ulna_onnx_call *call) {
    ulna_value *axes = ulna_onnx_listed(call, "axes");
    axes = axes == nullptr ? list(call, 0, 2, 3) : axes;
    const moments found =
        moments_of(call, input(call, 0), ulna_onnx_known_size(axes, 0) == 0 ? nullptr : axes);
    ulna_value *deviation = unary(call, ULNA_SQRT, found.variance);
    return divide(call, found.centered,
                  with_number(call, ULNA_ADD, deviation, ulna_onnx_real(call, "epsilon", 1e-9F)));
}

/* In both norms a vector of zeros stays as it is. */
static ulna_value *lower_lp_normalization(ulna_onnx_call *call) {
    const int32_t axis = ulna_onnx_integer(call, "axis", -1);
    const int32_t order = ulna_onnx_integer(call, "p", 2);
    ulna_value *x = input(call, 0);
    /* The primitive's least length is a float, and a double may be far smaller. */
    if (order == 2 && type_of(x) != ULNA_FLOAT64) {
        const ulna_attributes length = {.normalize = {ULNA_NORMALIZE_LENGTH, axis, axis, FLT_MIN}};
        return emit(call, ULNA_OP_NORMALIZE, &length, x);
    }
    if (order != 1 && order != 2) {
        return invalid(call, "attribute 'p' must be 1 or 2");
    }
    ulna_value *terms = unary(call, order == 1 ? ULNA_ABS : ULNA_SQUARE, x);
    ulna_value *norm = reduce(call, ULNA_REDUCE_SUM, terms, list(call, axis), true);
    norm = order == 1 ? norm : unary(call, ULNA_SQRT, norm);
    return divide(call, x,
                  where(call, with_number(call, ULNA_EQUAL, norm, 0), number(call, 1, x), norm));
}

static ulna_value *lower_lrn(ulna_onnx_call *call) {
    const int32_t size = ulna_onnx_positive(call, "size");
    const ulna_local_normalize_attributes window = {.before = (size - 1) / 2,
                                                    .after = size / 2,
                                                    .bias = ulna_onnx_real(call, "bias", 1),
                                                    .alpha = ulna_onnx_real(call, "alpha", 1e-4F) /
                                                             (float)size,
                                                    .beta = ulna_onnx_real(call, "beta", 0.75F)};
    return ulna_add_local_normalization(call->builder, input(call, 0), &window, ULNA_CHANNELS_FIRST,
                                        nullptr);
}

const ulna_onnx_operator ULNA_ONNX_NORMALIZATION[] = {
    {"BatchNormalization", lower_batch_normalization, 5},
    {"GroupNormalization", lower_group_normalization, 3, .traits = ULNA_ONNX_WIDENS},
    {"InstanceNormalization", lower_instance_normalization, 3},
    {"LRN", lower_lrn, 1},
    {"LayerNormalization", lower_layer_normalization, 2},
    {"LpNormalization", lower_lp_normalization, 1, .traits = ULNA_ONNX_WIDENS},
    {"MeanVarianceNormalization", lower_mean_variance_normalization, 1, .traits = ULNA_ONNX_WIDENS},
    {"RMSNormalization", lower_rms_normalization, 2},
    {},
};
