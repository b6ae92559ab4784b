/* Fits a picture to a model's input: its size, its channels, its layout and its range. */
#ifndef ULNA_CLI_PICTURE_INPUT_H
#define ULNA_CLI_PICTURE_INPUT_H

#include <ulna/ulna.h>

#include "files/picture.h"

/* A pixel p, from 0 to 255, stands for the real number (p - mean) / std. */
typedef struct pixel_scaling {
    bool is_given; /* if not, the input's type and layout decide */
    double mean[COLOURS];
    double std[COLOURS];
} pixel_scaling;

/* Gives data to `tensor`, which describes the input, and settles its unknown dimensions. Appends to
 * `steps` what was done, each step after a comma. */
bool ulna_cli_picture_input(const uint8_t *bytes, size_t size, const pixel_scaling *scaling,
                            ulna_tensor *tensor, GString *steps, GError **error);

#endif
