/* PNG, through libpng. In reading, its simplified interface would apply gamma, and hides the Exif
 * block. */
#include "files/decoders.h"

#include <png.h>
#include <string.h>

#include "terminal.h"

typedef struct source {
    const uint8_t *next;
    size_t remaining;
} source;

static void read_bytes(png_structp decoder, png_bytep bytes, size_t count) {
    source *file = png_get_io_ptr(decoder);
    if (count > file->remaining)
        png_error(decoder, "the file is cut short");
    memcpy(bytes, file->next, count);
    file->next += count;
    file->remaining -= count;
}

static void stop(png_structp decoder, const char *message) {
    ulna_cli_fail(png_get_error_ptr(decoder), "%s", message);
    png_longjmp(decoder, 1);
}

/* Warnings concern chunks that do not change the pixels. */
static void ignore_warning(png_structp decoder, const char *message) {
    (void)decoder;
    (void)message;
}

static bool read_pixels(png_structp decoder, png_infop info, picture *image, GByteArray *exif,
                        GError **error) {
    png_read_info(decoder, info);
    png_set_expand(decoder);
    png_set_scale_16(decoder);
    png_set_gray_to_rgb(decoder);
    int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, info);
    *image = (picture){png_get_image_width(decoder, info), png_get_image_height(decoder, info),
                       png_get_channels(decoder, info)};
    if (!ulna_cli_allocate_picture(image, error))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < image->height; row++)
            png_read_row(decoder, image->pixels + row * image->width * image->channels, nullptr);
    png_read_end(decoder, info);

    png_bytep block = nullptr;
    png_uint_32 block_size = 0;
    if (png_get_eXIf_1(decoder, info, &block_size, &block))
        g_byte_array_append(exif, block, block_size);
    return true;
}

static bool decode_or_stop(png_structp decoder, png_infop info, picture *image, GByteArray *exif,
                           GError **error) {
    if (setjmp(png_jmpbuf(decoder)))
        return false;
    return read_pixels(decoder, info, image, exif, error);
}

bool ulna_cli_decode_png(const uint8_t *bytes, size_t size, picture *image, GByteArray *exif,
                         GError **error) {
    source file = {bytes, size};
    png_structp decoder =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, (void *)error, stop, ignore_warning);
    png_infop info = png_create_info_struct(decoder);
    png_set_read_fn(decoder, &file, read_bytes);
    bool done = info ? decode_or_stop(decoder, info, image, exif, error)
                     : ulna_cli_fail(error, "not enough memory");
    png_destroy_read_struct(&decoder, &info, nullptr);
    return done;
}

GString *ulna_cli_encode_png(const picture *image, GError **error) {
    png_image description = {.version = PNG_IMAGE_VERSION,
                             .width = (png_uint_32)image->width,
                             .height = (png_uint_32)image->height,
                             .format = image->channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(description);
    g_autoptr(GString) file = g_string_sized_new(size);
    if (!png_image_write_to_memory(&description, file->str, &size, 0, image->pixels, 0, nullptr)) {
        ulna_cli_fail(error, "cannot make a PNG file: %s", description.message);
        return nullptr;
    }
    return g_string_set_size(g_steal_pointer(&file), size);
}
