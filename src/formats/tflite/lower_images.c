/* Lowering TFLite's pools, resizes and shuffles of pixels. */
#include <ulna/layers.h>

#include "formats/flexbuffer.h"
#include "formats/tflite/lowering.h"

static ulna_value *lower_pool(ulna_tflite_operator *op) {
    enum { PADDING, STRIDE_W, STRIDE_H, WIDTH, HEIGHT, ACTIVATION };
    const ulna_pool_attributes pool = {
        .pooling = (ulna_pooling)op->row->variant,
        .size = {ulna_tflite_integer(op, HEIGHT, 0), ulna_tflite_integer(op, WIDTH, 0)},
        .window = ulna_tflite_window(op, PADDING, 2, (size_t[]){STRIDE_H, STRIDE_W}, nullptr),
    };
    const ulna_tensor encoding = ulna_tflite_encoding(op);
    ulna_value *x = ulna_tflite_unscaled_input(op, 0);
    return ulna_tflite_activate(
        op, ACTIVATION, ulna_add_pool(op->builder, x, &pool, ULNA_CHANNELS_LAST, &encoding));
}

/* TensorFlow gives a number for each axis of the image, with 1 for the batch and the channels. */
static bool read_spatial(ulna_flat_vector options, const char *key, int32_t *spatial) {
    enum { RANK = 5 };
    double numbers[RANK];
    if (ulna_flex_numbers(options, key, numbers, RANK) != RANK || numbers[0] != 1 ||
        numbers[RANK - 1] != 1) {
        return false;
    }
    for (size_t axis = 1; axis < RANK - 1; axis++) {
        if (!(numbers[axis] >= 1 && numbers[axis] <= INT32_MAX)) {
            return false;
        }
        spatial[axis - 1] = (int32_t)numbers[axis];
    }
    return true;
}

static ulna_value *lower_pool_3d(ulna_tflite_operator *op) {
    const ulna_flat_vector options = op->custom_options;
    const ulna_flat_vector padding = ulna_flex_string(options, "padding");
    const bool is_same = ulna_flat_equals(padding, "SAME");
    ulna_pool_attributes pool = {
        .pooling = (ulna_pooling)op->row->variant,
        .window.padding = is_same ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT,
    };
    if (!ulna_flat_equals(ulna_flex_string(options, "data_format"), "NDHWC") ||
        (!is_same && !ulna_flat_equals(padding, "VALID")) ||
        !read_spatial(options, "ksize", pool.size) ||
        !read_spatial(options, "strides", pool.window.strides)) {
        return ulna_builder_fail(op->builder, ULNA_INVALID_MODEL,
                                 "its options need a data_format of NDHWC, a padding of SAME or "
                                 "VALID, and ksize and strides as [1, depth, height, width, 1]");
    }
    return ulna_add_pool(op->builder, op->inputs[0], &pool, ULNA_CHANNELS_LAST, op->results);
}

static ulna_value *lower_resize_bilinear(ulna_tflite_operator *op) {
    enum { ALIGN_CORNERS = 2, HALF_PIXEL_CENTERS };
    const ulna_resize_layer layer = {.align_corners = ulna_tflite_flag(op, ALIGN_CORNERS),
                                     .half_pixel_centers =
                                         ulna_tflite_flag(op, HALF_PIXEL_CENTERS)};
    return ulna_add_resize(op->builder, ulna_tflite_unscaled_input(op, 0), op->inputs[1], &layer,
                           op->results);
}

static ulna_value *lower_resize_nearest(ulna_tflite_operator *op) {
    enum { ALIGN_CORNERS, HALF_PIXEL_CENTERS };
    const ulna_resize_layer layer = {.nearest = true,
                                     .align_corners = ulna_tflite_flag(op, ALIGN_CORNERS),
                                     .half_pixel_centers =
                                         ulna_tflite_flag(op, HALF_PIXEL_CENTERS)};
    return ulna_add_resize(op->builder, op->inputs[0], op->inputs[1], &layer, nullptr);
}

enum { BLOCK_SIZE };

static ulna_value *lower_depth_to_space(ulna_tflite_operator *op) {
    return ulna_add_depth_to_space(op->builder, op->inputs[0],
                                   ulna_tflite_integer(op, BLOCK_SIZE, 0), ULNA_CHANNELS_LAST);
}

static ulna_value *lower_space_to_depth(ulna_tflite_operator *op) {
    return ulna_add_space_to_depth(op->builder, op->inputs[0],
                                   ulna_tflite_integer(op, BLOCK_SIZE, 0), ULNA_CHANNELS_LAST);
}

static ulna_value *lower_batch_to_space(ulna_tflite_operator *op) {
    return ulna_add_batch_to_space(op->builder, op->inputs[0], op->inputs[1], op->inputs[2],
                                   ULNA_CHANNELS_LAST);
}

static ulna_value *lower_space_to_batch(ulna_tflite_operator *op) {
    return ulna_add_space_to_batch(op->builder, op->inputs[0], op->inputs[1], op->inputs[2],
                                   ULNA_CHANNELS_LAST);
}

const ulna_tflite_row ULNA_TFLITE_IMAGES[] = {
    {"AVERAGE_POOL_2D", lower_pool, 1, 1, 0, ULNA_POOL_AVERAGE},
    {"MAX_POOL_2D", lower_pool, 1, 1, 0, ULNA_POOL_MAXIMUM},
    {"L2_POOL_2D", lower_pool, 1, 1, 0, ULNA_POOL_L2},
    {"AveragePool3D", lower_pool_3d, 1, 1, ULNA_TFLITE_CUSTOM, ULNA_POOL_AVERAGE},
    {"MaxPool3D", lower_pool_3d, 1, 1, ULNA_TFLITE_CUSTOM, ULNA_POOL_MAXIMUM},
    {"RESIZE_BILINEAR", lower_resize_bilinear, 2, 1, 0, 0},
    {"RESIZE_NEAREST_NEIGHBOR", lower_resize_nearest, 2, 1, 0, 0},
    {"DEPTH_TO_SPACE", lower_depth_to_space, 1, 1, 0, 0},
    {"SPACE_TO_DEPTH", lower_space_to_depth, 1, 1, 0, 0},
    {"BATCH_TO_SPACE_ND", lower_batch_to_space, 3, 1, 0, 0},
    {"SPACE_TO_BATCH_ND", lower_space_to_batch, 3, 1, 0, 0},
    {},
};
