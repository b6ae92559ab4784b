/* Seeing a picture in a tensor's shape. */
#ifndef ULNA_CLI_IMAGE_LAYOUT_H
#define ULNA_CLI_IMAGE_LAYOUT_H

#include <ulna/ulna.h>

typedef struct image_layout {
    int32_t height_axis; /* the width's follows it */
    size_t channels;
    bool is_channels_last;
} image_layout;

/* Knows [H,W], [H,W,C] and [C,H,W] with 1 or 3 channels, after any leading axes that may be 1. */
bool ulna_cli_find_layout(const ulna_shape *shape, image_layout *found);

/* The element that holds one channel of one of a picture's `area` pixels. */
static inline size_t element_of(const image_layout *axes, size_t area, size_t place,
                                size_t channel) {
    return axes->is_channels_last ? place * axes->channels + channel : channel * area + place;
}

#endif
