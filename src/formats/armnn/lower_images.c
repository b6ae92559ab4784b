/* Lowering Arm NN's layers on images: pools, resizing, normalisations, blocks and detection. */
#include "formats/armnn/lowering.h"

/* ---- Pools and resizing ---- */

/* Both descriptors hold the algorithm, pairs of pads, sizes and strides, the last three innermost
 * axis first, and then the rest. A stride of 0 marks a global pool, which has one window. */
static ulna_value *lower_pool(const ulna_armnn_layer *layer) {
    enum { ALGORITHM, PADS };
    enum { ROUNDING, PADDING_METHOD, LAYOUT };
    enum { FLOOR, CEILING, ROUNDING_COUNT };
    enum { IGNORE_VALUE, EXCLUDE, METHOD_COUNT };
    const size_t axes = (size_t)layer->row->variant;
    const size_t sizes = PADS + 2 * axes;
    const size_t strides = sizes + axes;
    const size_t rest = strides + axes;
    ulna_armnn_axis_fields fields[ULNA_MAX_SPATIAL_RANK];
    ulna_pool_attributes pool = {
        .pooling = (ulna_pooling)ulna_armnn_choice(layer, ALGORITHM, ULNA_POOL_L2 + 1),
        .round_up = ulna_armnn_choice(layer, rest + ROUNDING, ROUNDING_COUNT) == CEILING,
        .counts_padding =
            ulna_armnn_choice(layer, rest + PADDING_METHOD, METHOD_COUNT) == IGNORE_VALUE};
    for (size_t axis = 0; axis < axes; axis++) {
        const size_t place = axes - 1 - axis;
        fields[axis] =
            (ulna_armnn_axis_fields){PADS + 2 * place, strides + place, ULNA_ARMNN_NO_FIELD};
        pool.size[axis] = ulna_armnn_size(layer, sizes + place, 0);
    }
    pool.window = ulna_armnn_window(layer, fields, axes);
    const ulna_layout layout = ulna_armnn_layout(layer, rest + LAYOUT, ULNA_CHANNELS_LAST);
    ulna_value *pooled =
        ulna_add_pool(layer->builder, layer->inputs[0], &pool, layout, layer->results);
    for (size_t axis = 0; axis < axes; axis++) {
        if (pool.window.strides[axis] == 0) {
            const size_t first = layout == ULNA_CHANNELS_FIRST ? 2 : 1;
            pooled = ulna_emit_slice(layer->builder, pooled, (int64_t)(first + axis), 0, 1);
        }
    }
    return pooled;
}

/* In both descriptors the two flags follow the layout. */
static ulna_value *resize(const ulna_armnn_layer *layer, ulna_value *size, bool nearest,
                          size_t layout_field) {
    const ulna_resize_layer how = {
        .nearest = nearest,
        .align_corners = ulna_armnn_flag(layer, layout_field + 1, false),
        .half_pixel_centers = ulna_armnn_flag(layer, layout_field + 2, false),
        .layout = ulna_armnn_layout(layer, layout_field, ULNA_CHANNELS_LAST)};
    return ulna_add_resize(layer->builder, layer->inputs[0], size, &how, layer->results);
}

static ulna_value *size_in(const ulna_armnn_layer *layer, size_t height, size_t width) {
    return ulna_emit_list(layer->builder, ulna_armnn_size(layer, height, 0),
                          ulna_armnn_size(layer, width, 0));
}

static ulna_value *lower_resize(const ulna_armnn_layer *layer) {
    enum { HEIGHT, WIDTH, METHOD, LAYOUT };
    enum { NEAREST, BILINEAR, METHOD_COUNT };
    return resize(layer, size_in(layer, HEIGHT, WIDTH),
                  ulna_armnn_choice(layer, METHOD, METHOD_COUNT) == NEAREST, LAYOUT);
}

static ulna_value *lower_resize_bilinear(const ulna_armnn_layer *layer) {
    enum { WIDTH, HEIGHT, LAYOUT };
    return resize(layer, size_in(layer, HEIGHT, WIDTH), false, LAYOUT);
}

/* ---- Normalisations ---- */

static ulna_value *lower_batch_normalization(const ulna_armnn_layer *layer) {
    enum { EPSILON, LAYOUT };
    enum { MEAN = 2, VARIANCE, BETA, GAMMA };
    const ulna_normalization_layer normalization = {
        .scale = ulna_armnn_constant(layer, layer->table, GAMMA),
        .bias = ulna_armnn_constant(layer, layer->table, BETA),
        .mean = ulna_armnn_constant(layer, layer->table, MEAN),
        .variance = ulna_armnn_constant(layer, layer->table, VARIANCE),
        .epsilon = ulna_armnn_float(layer, EPSILON, 0),
        .layout = ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_LAST)};
    return ulna_add_batch_normalization(layer->builder, layer->inputs[0], &normalization,
                                        layer->results);
}

static ulna_value *lower_instance_normalization(const ulna_armnn_layer *layer) {
    enum { GAMMA, BETA, EPSILON, LAYOUT };
    const ulna_tensor real = {.type = ULNA_FLOAT32};
    const ulna_normalization_layer normalization = {
        .scale = ulna_emit_scalar(layer->builder, ulna_armnn_float(layer, GAMMA, 0), &real),
        .bias = ulna_emit_scalar(layer->builder, ulna_armnn_float(layer, BETA, 0), &real),
        .epsilon = ulna_armnn_float(layer, EPSILON, 0),
        .layout = ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_LAST)};
    return ulna_add_instance_normalization(layer->builder, layer->inputs[0], &normalization,
                                           layer->results);
}

/* Arm NN finds the channels of a tensor of lower rank as if it had leading axes of size 1. */
static ulna_value *lower_l2_normalization(const ulna_armnn_layer *layer) {
    enum { LAYOUT, EPSILON };
    enum { IMAGE_RANK = 4 };
    const float default_epsilon = 1e-12F;
    ulna_builder *builder = layer->builder;
    const ulna_layout layout = ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_FIRST);
    ulna_value *x = layer->inputs[0];
    const int32_t rank = x->tensor.shape.rank;
    const int32_t added = layout == ULNA_CHANNELS_FIRST && rank >= 0 ? IMAGE_RANK - rank : 0;
    for (int32_t axis = 0; axis < added; axis++) {
        x = ulna_emit_unsqueeze(builder, x, 0);
    }
    x = ulna_add_l2_normalization(builder, x, ulna_armnn_float(layer, EPSILON, default_epsilon),
                                  layout, layer->results);
    for (int32_t axis = 0; axis < added; axis++) {
        x = ulna_emit_squeeze(builder, x, 0);
    }
    return x;
}

static ulna_value *lower_local_normalization(const ulna_armnn_layer *layer) {
    enum { CHANNELS, METHOD, SIZE, ALPHA, BETA, K, LAYOUT };
    enum { ACROSS, WITHIN, CHANNELS_COUNT };
    enum { BRIGHTNESS, CONTRAST, METHOD_COUNT };
    if (ulna_armnn_choice(layer, METHOD, METHOD_COUNT) == CONTRAST) {
        return ulna_builder_fail(layer->builder, ULNA_UNSUPPORTED,
                                 "LocalContrast has no definition: no back end of Arm NN runs it");
    }
    const int32_t radius = ulna_armnn_size(layer, SIZE, 0) / 2;
    const ulna_local_normalize_attributes window = {
        .before = radius,
        .after = radius,
        .bias = ulna_armnn_float(layer, K, 0),
        .alpha = ulna_armnn_float(layer, ALPHA, 0),
        .beta = ulna_armnn_float(layer, BETA, 0),
        .spatial = ulna_armnn_choice(layer, CHANNELS, CHANNELS_COUNT) == WITHIN};
    return ulna_add_local_normalization(layer->builder, layer->inputs[0], &window,
                                        ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_FIRST),
                                        layer->results);
}

/* ---- Blocks of pixels. The variant tells whether they move to space. ---- */

static ulna_value *lower_depth_shuffle(const ulna_armnn_layer *layer) {
    enum { BLOCK, LAYOUT };
    return (layer->row->variant ? ulna_add_depth_to_space : ulna_add_space_to_depth)(
        layer->builder, layer->inputs[0], ulna_armnn_size(layer, BLOCK, 0),
        ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_LAST));
}

static ulna_value *lower_batch_shuffle(const ulna_armnn_layer *layer) {
    enum { BLOCK, MARGINS, LAYOUT };
    return (layer->row->variant ? ulna_add_batch_to_space : ulna_add_space_to_batch)(
        layer->builder, layer->inputs[0], ulna_armnn_vector(layer, BLOCK),
        ulna_armnn_vector(layer, MARGINS), ulna_armnn_layout(layer, LAYOUT, ULNA_CHANNELS_LAST));
}

/* ---- Detection ---- */

static ulna_value *lower_detection(const ulna_armnn_layer *layer) {
    enum { MOST, CLASSES_EACH, EACH_CLASS, SCORE, OVERLAP, CLASSES, REGULAR, X, Y, WIDTH, HEIGHT };
    enum { ANCHORS = 2, OUTPUT_COUNT = 4 };
    const ulna_detect_attributes detect = {
        .classes = ulna_armnn_size(layer, CLASSES, 0),
        .most_detections = ulna_armnn_size(layer, MOST, 0),
        .classes_per_detection = ulna_armnn_size(layer, CLASSES_EACH, 0),
        .detections_per_class = ulna_armnn_size(layer, EACH_CLASS, 0),
        .regular = ulna_armnn_flag(layer, REGULAR, false),
        .score_threshold = ulna_armnn_float(layer, SCORE, 0),
        .overlap_threshold = ulna_armnn_float(layer, OVERLAP, 0),
        .scales = {ulna_armnn_float(layer, Y, 0), ulna_armnn_float(layer, X, 0),
                   ulna_armnn_float(layer, HEIGHT, 0), ulna_armnn_float(layer, WIDTH, 0)}};
    ulna_value *inputs[] = {layer->inputs[0], layer->inputs[1],
                            ulna_armnn_constant(layer, layer->table, ANCHORS)};
    ulna_value *boxes =
        ulna_emit(layer->builder, ULNA_OP_DETECT, &(ulna_attributes){.detect = detect}, inputs,
                  ULNA_COUNT(inputs), nullptr);
    for (size_t slot = 1; slot < OUTPUT_COUNT; slot++) {
        layer->outputs[slot] = ulna_value_sibling(layer->builder, boxes, slot);
    }
    return boxes;
}

const ulna_armnn_row ULNA_ARMNN_IMAGES[] = {
    {3, "BatchToSpaceNd", lower_batch_shuffle, 1, true},
    {4, "BatchNormalization", lower_batch_normalization, 1},
    {13, "Pooling2d", lower_pool, 1, 2},
    {16, "SpaceToBatchNd", lower_batch_shuffle, 1, false},
    {21, "Normalization", lower_local_normalization, 1},
    {26, "ResizeBilinear", lower_resize_bilinear, 1},
    {32, "L2Normalization", lower_l2_normalization, 1},
    {34, "DetectionPostProcess", lower_detection, 2},
    {42, "SpaceToDepth", lower_depth_shuffle, 1, false},
    {45, "Resize", lower_resize, 1},
    {50, "DepthToSpace", lower_depth_shuffle, 1, true, .keeps_bytes = true},
    {51, "InstanceNormalization", lower_instance_normalization, 1},
    {67, "Pooling3d", lower_pool, 1, 3},
    {},
};
