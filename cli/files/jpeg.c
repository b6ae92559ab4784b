/* JPEG, through libjpeg. */
#include "files/decoders.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

#include "terminal.h"

enum { EXIF_MARKER = JPEG_APP0 + 1, CMYK_CHANNELS = 4 };

/* libjpeg's error handler must not return. */
static void stop(j_common_ptr decoder) {
    longjmp(*(jmp_buf *)decoder->client_data, 1);
}

/* Cameras write much that draws a harmless warning. These ones mean that pixels are made up. */
static void stop_on_lost_pixels(j_common_ptr decoder, int level) {
    (void)level;
    int code = decoder->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC)
        stop(decoder);
}

static void copy_exif(j_decompress_ptr decoder, GByteArray *exif) {
    static const char header[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = decoder->marker_list; marker; marker = marker->next) {
        if (marker->data_length > sizeof header && memcmp(marker->data, header, sizeof header) == 0)
            g_byte_array_append(exif, marker->data + sizeof header,
                                marker->data_length - (guint)sizeof header);
    }
}

/* In place. Adobe's programs, whose convention all follow, store 255 for no ink. */
static void convert_cmyk(picture *image) {
    for (size_t place = 0; place < image->width * image->height; place++) {
        const uint8_t *inks = image->pixels + place * CMYK_CHANNELS;
        unsigned key = inks[COLOURS];
        for (size_t colour = 0; colour < COLOURS; colour++)
            image->pixels[place * COLOURS + colour] = (uint8_t)(inks[colour] * key / UINT8_MAX);
    }
    image->channels = COLOURS;
}

static bool read_pixels(j_decompress_ptr decoder, picture *image, GByteArray *exif,
                        GError **error) {
    jpeg_save_markers(decoder, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(decoder, TRUE);
    copy_exif(decoder, exif);
    bool is_cmyk = decoder->out_color_space == JCS_CMYK;
    if (!is_cmyk)
        decoder->out_color_space = JCS_RGB;
    *image =
        (picture){decoder->image_width, decoder->image_height, is_cmyk ? CMYK_CHANNELS : COLOURS};
    if (!ulna_cli_allocate_picture(image, error))
        return false;
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = image->pixels + decoder->output_scanline * image->width * image->channels;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    if (is_cmyk)
        convert_cmyk(image);
    return true;
}

static bool decode_or_stop(j_decompress_ptr decoder, const uint8_t *bytes, size_t size,
                           picture *image, GByteArray *exif, GError **error) {
    if (setjmp(*(jmp_buf *)decoder->client_data)) {
        char message[JMSG_LENGTH_MAX];
        decoder->err->format_message((j_common_ptr)decoder, message);
        return ulna_cli_fail(error, "%s", message);
    }
    jpeg_create_decompress(decoder);
    jpeg_mem_src(decoder, bytes, size);
    return read_pixels(decoder, image, exif, error);
}

bool ulna_cli_decode_jpeg(const uint8_t *bytes, size_t size, picture *image, GByteArray *exif,
                          GError **error) {
    jmp_buf on_error;
    struct jpeg_error_mgr handlers;
    struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&handlers),
                                             .client_data = &on_error};
    handlers.error_exit = stop;
    handlers.emit_message = stop_on_lost_pixels;
    bool done = decode_or_stop(&decoder, bytes, size, image, exif, error);
    jpeg_destroy_decompress(&decoder);
    return done;
}
