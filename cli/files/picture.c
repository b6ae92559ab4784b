/* Choosing a picture's decoder, and all that is then done to pixels. */
#include "files/picture.h"

#include <libexif/exif-data.h>
#include <string.h>

/* Distributions ship one version or the other. */
#if __has_include(<stb_image_resize2.h>)
#include <stb_image_resize2.h>
#define resize_bytes stbir_resize_uint8_linear
#else
#include <stb_image_resize.h>
#define resize_bytes stbir_resize_uint8
#endif

#include "files/decoders.h"
#include "terminal.h"

enum { MOST_MEGAPIXELS = 250 };

typedef struct picture_format {
    const char *name;
    const char *magic;
    picture_decoder *decode;
} picture_format;

static const picture_format formats[] = {
    {"JPEG", "\xff\xd8\xff", ulna_cli_decode_jpeg},
    {"PNG", "\x89PNG", ulna_cli_decode_png},
    {"BMP", "BM", ulna_cli_decode_bmp},
};

/* Where an upright pixel is stored: mirror its coordinates, then perhaps swap them. */
typedef struct orientation {
    bool mirrors_x;
    bool mirrors_y;
    bool transposes;
} orientation;

/* By the value of Exif's Orientation tag. */
static const orientation orientations[] = {
    [2] = {true, false, false}, [3] = {true, true, false}, [4] = {false, true, false},
    [5] = {false, false, true}, [6] = {true, false, true}, [7] = {true, true, true},
    [8] = {false, true, true},
};

static const picture_format *find_format(const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        size_t length = strlen(formats[i].magic);
        if (size >= length && memcmp(bytes, formats[i].magic, length) == 0)
            return &formats[i];
    }
    return nullptr;
}

bool ulna_cli_is_picture(const uint8_t *bytes, size_t size) {
    return find_format(bytes, size) != nullptr;
}

bool ulna_cli_allocate_picture(picture *image, GError **error) {
    if (image->width == 0 || image->height == 0)
        return ulna_cli_fail(error, "it has no pixels");
    if (image->width > MOST_MEGAPIXELS * 1000000 / image->height)
        return ulna_cli_fail(error, "%zux%zu is over the limit of %d megapixels", image->width,
                             image->height, MOST_MEGAPIXELS);
    image->pixels = g_try_malloc_n(image->width * image->height, image->channels);
    return image->pixels || ulna_cli_fail(error, "not enough memory for %zux%zu pixels",
                                          image->width, image->height);
}

void ulna_cli_picture_clear(picture *image) {
    g_clear_pointer(&image->pixels, g_free);
}

/* Drops the alpha channel, in place. Returns whether any pixel was see-through. */
static bool lay_on_white(picture *image) {
    bool was_transparent = false;
    for (size_t place = 0; place < image->width * image->height; place++) {
        const uint8_t *pixel = image->pixels + place * image->channels;
        unsigned alpha = pixel[COLOURS];
        was_transparent = was_transparent || alpha != UINT8_MAX;
        for (size_t colour = 0; colour < COLOURS; colour++) {
            unsigned ink = ((UINT8_MAX - pixel[colour]) * alpha + UINT8_MAX / 2) / UINT8_MAX;
            image->pixels[place * COLOURS + colour] = (uint8_t)(UINT8_MAX - ink);
        }
    }
    image->channels = COLOURS;
    return was_transparent;
}

static orientation read_orientation(const GByteArray *exif) {
    ExifData *data = exif_data_new_from_data(exif->data, exif->len);
    const ExifEntry *entry =
        data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    size_t value = 0;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        value = exif_get_short(entry->data, exif_data_get_byte_order(data));
    exif_data_unref(data);
    return orientations[value < G_N_ELEMENTS(orientations) ? value : 0];
}

static bool turn_upright(picture *image, orientation stored, GError **error) {
    picture upright = {
        .width = stored.transposes ? image->height : image->width,
        .height = stored.transposes ? image->width : image->height,
        .channels = COLOURS,
    };
    if (!ulna_cli_allocate_picture(&upright, error))
        return false;
    for (size_t y = 0; y < upright.height; y++) {
        for (size_t x = 0; x < upright.width; x++) {
            size_t across = stored.mirrors_x ? upright.width - 1 - x : x;
            size_t down = stored.mirrors_y ? upright.height - 1 - y : y;
            size_t place =
                stored.transposes ? across * image->width + down : down * image->width + across;
            memcpy(upright.pixels + (y * upright.width + x) * COLOURS,
                   image->pixels + place * COLOURS, COLOURS);
        }
    }
    ulna_cli_picture_clear(image);
    *image = upright;
    return true;
}

bool ulna_cli_decode_picture(const uint8_t *bytes, size_t size, picture *image, GString *steps,
                             GError **error) {
    const picture_format *format = find_format(bytes, size);
    g_autoptr(GByteArray) exif = g_byte_array_new();
    g_byte_array_append(exif, (const uint8_t *)"Exif\0", sizeof "Exif\0");
    if (!format->decode(bytes, size, image, exif, error)) {
        g_prefix_error(error, "cannot read this %s: ", format->name);
        return false;
    }
    g_string_append_printf(steps, ", a %zux%zu %s", image->width, image->height, format->name);
    if (image->channels > COLOURS && lay_on_white(image))
        g_string_append(steps, ", laid on white");
    orientation stored = read_orientation(exif);
    if (!stored.mirrors_x && !stored.mirrors_y && !stored.transposes)
        return true;
    g_string_append(steps, ", turned upright by its Exif tag");
    return turn_upright(image, stored, error);
}

bool ulna_cli_resize_picture(picture *image, size_t width, size_t height, GError **error) {
    picture resized = {.width = width, .height = height, .channels = COLOURS};
    if (!ulna_cli_allocate_picture(&resized, error))
        return false;
    bool done = resize_bytes(image->pixels, (int)image->width, (int)image->height, 0,
                             resized.pixels, (int)width, (int)height, 0, COLOURS);
    ulna_cli_picture_clear(image);
    *image = resized;
    return done || ulna_cli_fail(error, "not enough memory to resize the picture");
}
