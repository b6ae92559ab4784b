/* Turning an output into a picture. */
#include "picture_output.h"

#include <math.h>

#include "files/picture.h"
#include "image_layout.h"
#include "tensors.h"

bool ulna_cli_is_picture_shaped(const ulna_tensor *tensor) {
    image_layout axes;
    return ulna_cli_find_layout(&tensor->shape, &axes);
}

/* Models that make pictures overshoot, so some values may lie somewhat outside. */
static bool mostly_holds(const ulna_tensor *tensor, pixel_range range) {
    double margin = (range.white - range.black) / 10;
    size_t count = ulna_shape_count(&tensor->shape);
    size_t outside = 0;
    for (size_t i = 0; i < count; i++) {
        double value = ulna_tensor_get(tensor, i);
        outside += value < range.black - margin || value > range.white + margin;
    }
    return outside <= count / 20;
}

pixel_range ulna_cli_guess_range(const ulna_tensor *tensor) {
    static const pixel_range unit = {0, 1};
    static const pixel_range symmetric = {-1, 1};
    static const pixel_range levels = {0, UINT8_MAX};
    bool is_real = ulna_cli_is_float(tensor->type) || tensor->quantization.count;
    if (is_real && mostly_holds(tensor, unit))
        return unit;
    if (is_real && mostly_holds(tensor, symmetric))
        return symmetric;
    /* Small numbers, such as classes or depths, would look black as levels. */
    value_summary values = ulna_cli_summarize(tensor);
    if (values.highest > levels.white / 8 && mostly_holds(tensor, levels))
        return levels;
    return (pixel_range){values.lowest,
                         values.highest > values.lowest ? values.highest : values.lowest + 1};
}

GString *ulna_cli_picture_output(const ulna_tensor *tensor, pixel_range range, GError **error) {
    image_layout axes;
    ulna_cli_find_layout(&tensor->shape, &axes);
    g_auto(picture) image = {.width = (size_t)tensor->shape.dims[axes.height_axis + 1],
                             .height = (size_t)tensor->shape.dims[axes.height_axis],
                             .channels = axes.channels};
    if (!ulna_cli_allocate_picture(&image, error))
        return nullptr;
    size_t area = image.width * image.height;
    for (size_t place = 0; place < area; place++) {
        for (size_t channel = 0; channel < axes.channels; channel++) {
            double value = ulna_tensor_get(tensor, element_of(&axes, area, place, channel));
            double level = (value - range.black) / (range.white - range.black);
            image.pixels[place * axes.channels + channel] =
                (uint8_t)lrint(UINT8_MAX * fmin(fmax(level, 0), 1));
        }
    }
    return ulna_cli_encode_png(&image, error);
}
