/* BMP, through stb_image. */
#include "files/decoders.h"

#include <limits.h>
#include <stb_image.h>
#include <string.h>

#include "terminal.h"

/* stb_image makes up whatever a short file lacks, so its reads are watched. */
typedef struct source {
    const uint8_t *next;
    size_t remaining;
    bool ran_out;
} source;

static void skip_bytes(void *user, int wanted) {
    source *file = user;
    size_t count = MIN((size_t)wanted, file->remaining);
    file->next += count;
    file->remaining -= count;
}

static int read_bytes(void *user, char *bytes, int wanted) {
    source *file = user;
    int count = (int)MIN((size_t)wanted, file->remaining);
    file->ran_out = file->ran_out || count == 0;
    memcpy(bytes, file->next, (size_t)count);
    skip_bytes(file, count);
    return count;
}

static int is_at_end(void *user) {
    return ((const source *)user)->remaining == 0;
}

bool ulna_cli_decode_bmp(const uint8_t *bytes, size_t size, picture *image, GByteArray *exif,
                         GError **error) {
    (void)exif;
    static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, is_at_end};
    source file = {bytes, size};
    int width = 0;
    int height = 0;
    if (!stbi_info_from_callbacks(&callbacks, &file, &width, &height, nullptr))
        return ulna_cli_fail(error, "it is damaged, or compressed (RLE), which is not supported");
    /* Rows that run from the top down give a negative height. */
    *image = (picture){(size_t)width, (size_t)ABS((int64_t)height), STBI_rgb_alpha};
    if (!ulna_cli_allocate_picture(image, error))
        return false;
    /* Each pixel takes a bit at the least. This spares decoding millions that are not there. */
    if (image->width * image->height / CHAR_BIT > size)
        return ulna_cli_fail(error, "the file is cut short");

    file = (source){bytes, size};
    uint8_t *pixels =
        stbi_load_from_callbacks(&callbacks, &file, &width, &height, nullptr, STBI_rgb_alpha);
    if (!pixels)
        return ulna_cli_fail(error, "%s", stbi_failure_reason());
    memcpy(image->pixels, pixels, image->width * image->height * image->channels);
    stbi_image_free(pixels);
    return !file.ran_out || ulna_cli_fail(error, "the file is cut short");
}
