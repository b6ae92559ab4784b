/* The decoders behind picture.c, one for each format. */
#ifndef ULNA_CLI_FILES_DECODERS_H
#define ULNA_CLI_FILES_DECODERS_H

#include "files/picture.h"

/* Each fills `image` as the file stores it, and appends any Exif block to `exif`, without the
 * "Exif" header. The caller clears `image` even after a failure. */
typedef bool picture_decoder(const uint8_t *bytes, size_t size, picture *image, GByteArray *exif,
                             GError **error);

picture_decoder ulna_cli_decode_jpeg;
picture_decoder ulna_cli_decode_png;
picture_decoder ulna_cli_decode_bmp;

#endif
