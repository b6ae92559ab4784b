/* Turns an output that has a picture's shape into a PNG file. */
#ifndef ULNA_CLI_PICTURE_OUTPUT_H
#define ULNA_CLI_PICTURE_OUTPUT_H

#include <glib.h>
#include <ulna/ulna.h>

/* The real numbers that are drawn as black and as white. */
typedef struct pixel_range {
    double black;
    double white;
} pixel_range;

bool ulna_cli_is_picture_shaped(const ulna_tensor *tensor);

/* The range that the tensor's type and values suggest. */
pixel_range ulna_cli_guess_range(const ulna_tensor *tensor);

/* A whole file, or null. Values outside the range are clipped, and NaN is black. */
GString *ulna_cli_picture_output(const ulna_tensor *tensor, pixel_range range, GError **error);

#endif
