/* Pictures: decoded from JPEG, PNG or BMP to upright RGB, resized, and encoded as PNG. */
#ifndef ULNA_CLI_FILES_PICTURE_H
#define ULNA_CLI_FILES_PICTURE_H

#include <glib.h>
#include <stdint.h>

enum { COLOURS = 3 };

typedef struct picture {
    size_t width;
    size_t height;
    size_t channels; /* COLOURS; but a decoder may add alpha, and an encoder also takes 1 */
    uint8_t *pixels;
} picture;

bool ulna_cli_is_picture(const uint8_t *bytes, size_t size);

/* Appends to `steps` what the picture is and what was done to it, each after a comma. */
bool ulna_cli_decode_picture(const uint8_t *bytes, size_t size, picture *image, GString *steps,
                             GError **error);

/* Stretches the whole picture, filtering so that fine detail does not alias. */
bool ulna_cli_resize_picture(picture *image, size_t width, size_t height, GError **error);

/* A whole file, or null. */
GString *ulna_cli_encode_png(const picture *image, GError **error);

/* Allocates the pixels of a picture whose other fields are set, unless it is unreasonably large. */
bool ulna_cli_allocate_picture(picture *image, GError **error);

void ulna_cli_picture_clear(picture *image);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(picture, ulna_cli_picture_clear)

#endif
