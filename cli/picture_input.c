/* Fitting a picture to a model's input. */
#include "picture_input.h"

#include <math.h>

#include "image_layout.h"
#include "tensors.h"
#include "terminal.h"

static void settle_shape(ulna_shape *shape, const image_layout *axes, const picture *image) {
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != ULNA_UNKNOWN)
            continue;
        if (axis == axes->height_axis)
            shape->dims[axis] = (int64_t)image->height;
        else if (axis == axes->height_axis + 1)
            shape->dims[axis] = (int64_t)image->width;
        else
            shape->dims[axis] = 1;
    }
}

static pixel_scaling scaling_onto(double low, double high) {
    double std = UINT8_MAX / (high - low);
    double mean = -low * std;
    return (pixel_scaling){.mean = {mean, mean, mean}, .std = {std, std, std}};
}

/* The real number nearest to `value` that the input can hold. */
static double nearest_held(const ulna_tensor *input, double value) {
    uint64_t element = 0;
    ulna_tensor probe = *input;
    probe.data = &element;
    ulna_tensor_set(&probe, 0, value);
    return ulna_tensor_get(&probe, 0);
}

/* An integer input's range tells what its model expects. A float one tells nothing, so the habits
 * of the frameworks that use each layout stand in. */
static pixel_scaling default_scaling(const ulna_tensor *input, const image_layout *axes,
                                     GString *steps) {
    double low = 0;
    double high = UINT8_MAX;
    const char *remark = "";
    if (ulna_cli_is_float(input->type)) {
        low = axes->is_channels_last && axes->channels == COLOURS ? -1 : 0;
        high = 1;
        remark = " (a guess: see --mean and --std)";
    } else if (input->quantization.count || input->type == ULNA_INT8) {
        low = nearest_held(input, -INFINITY);
        high = nearest_held(input, INFINITY);
        remark = " (the input's whole range)";
    }
    g_string_append_printf(steps, ", scaled to %.3g..%.3g%s", low, high, remark);
    return scaling_onto(low, high);
}

static bool is_uniform(const double values[COLOURS]) {
    return values[0] == values[1] && values[1] == values[2];
}

static void append_values(GString *text, const double values[COLOURS]) {
    if (is_uniform(values))
        g_string_append_printf(text, "%g", values[0]);
    else
        g_string_append_printf(text, "[%g,%g,%g]", values[0], values[1], values[2]);
}

static void describe_given_scaling(const pixel_scaling *scaling, const ulna_tensor *input,
                                   GString *steps) {
    g_string_append(steps, ", scaled as (pixel - ");
    append_values(steps, scaling->mean);
    g_string_append(steps, ") / ");
    append_values(steps, scaling->std);
    if (ulna_cli_is_float(input->type))
        return;
    g_string_append_printf(steps, ", rounded into the input's range of %.3g..%.3g",
                           nearest_held(input, -INFINITY), nearest_held(input, INFINITY));
}

/* Luma, as ITU-R BT.601 weighs the colours. */
static double grey_of(const uint8_t *pixel) {
    return (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000.0;
}

static void fill(const ulna_tensor *tensor, const image_layout *axes, const picture *image,
                 const pixel_scaling *scaling) {
    size_t area = image->width * image->height;
    for (size_t place = 0; place < area; place++) {
        const uint8_t *pixel = image->pixels + place * COLOURS;
        for (size_t channel = 0; channel < axes->channels; channel++) {
            double level = axes->channels == 1 ? grey_of(pixel) : pixel[channel];
            ulna_tensor_set(tensor, element_of(axes, area, place, channel),
                            (level - scaling->mean[channel]) / scaling->std[channel]);
        }
    }
}

bool ulna_cli_picture_input(const uint8_t *bytes, size_t size, const pixel_scaling *scaling,
                            ulna_tensor *tensor, GString *steps, GError **error) {
    image_layout axes = {};
    if (!ulna_cli_find_layout(&tensor->shape, &axes)) {
        g_autofree char *input = ulna_cli_describe_tensor(tensor);
        return ulna_cli_fail(
            error, "input %s is not one picture of 1 or 3 channels; give it a .npy file", input);
    }
    if (axes.channels == 1 && !(is_uniform(scaling->mean) && is_uniform(scaling->std)))
        return ulna_cli_fail(error, "input \"%s\" is grey, so --mean and --std take one number",
                             tensor->name);

    g_auto(picture) image = {};
    if (!ulna_cli_decode_picture(bytes, size, &image, steps, error))
        return false;
    settle_shape(&tensor->shape, &axes, &image);
    size_t height = (size_t)tensor->shape.dims[axes.height_axis];
    size_t width = (size_t)tensor->shape.dims[axes.height_axis + 1];
    if (width != image.width || height != image.height) {
        if (!ulna_cli_resize_picture(&image, width, height, error))
            return false;
        g_string_append_printf(steps, ", resized to %zux%zu", width, height);
    }
    if (axes.channels == 1)
        g_string_append(steps, ", as grey");
    else
        g_string_append(steps, axes.is_channels_last ? ", as RGB" : ", as RGB planes");

    if (scaling->is_given)
        describe_given_scaling(scaling, tensor, steps);
    pixel_scaling chosen = scaling->is_given ? *scaling : default_scaling(tensor, &axes, steps);
    if (!ulna_cli_allocate(tensor, error))
        return false;
    fill(tensor, &axes, &image, &chosen);
    return true;
}
