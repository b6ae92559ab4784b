/* Pictures: decoded from JPEG, PNG or BMP to upright RGB, and resized. */
#ifndef ULNA_CLI_FILES_PICTURE_H
#define ULNA_CLI_FILES_PICTURE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { COLOURS = 3 };

typedef struct picture {
    size_t width;
    size_t height;
    size_t channels; /* COLOURS; one more, alpha, only on the way out of a decoder */
    uint8_t *pixels;
} picture;

bool ulna_cli_is_picture(const uint8_t *bytes, size_t size);

/* Appends to `steps` what the picture is and what was done to it, each after a comma. */
bool ulna_cli_decode_picture(const uint8_t *bytes, size_t size, picture *image, GString *steps,
                             GError **error);

/* Stretches the whole picture, filtering so that fine detail does not alias. */
bool ulna_cli_resize_picture(picture *image, size_t width, size_t height, GError **error);

void ulna_cli_picture_clear(picture *image);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(picture, ulna_cli_picture_clear)

#endif
