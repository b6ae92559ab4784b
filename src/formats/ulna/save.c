/* Laying out a .ulna file as a list of pieces, and sending those to a path or a callback. */
#include <endian.h>
#include <string.h>
#include <sys/stat.h>
#include <ulna/save.h>

#include "base/arithmetic.h"
#include "base/atomic_file.h"
#include "base/checksum.h"
#include "formats/ulna/native.h"
#include "formats/ulna/writer.h"

typedef struct layout {
    ulna_native_writer writer;
    ulna_native_header header;
    size_t piece_count;
    ulna_buffer *pieces;
} layout;

static ulna_status lay_out(layout *file, const ulna_model *model, ulna_error *error) {
    static const unsigned char ZEROS[BLOB_ALIGNMENT];
    const ulna_allocator *allocator = &model->context->allocator;
    *file = (layout){.writer = {.scratch.allocator = allocator,
                                .description.allocator = allocator,
                                .blob_list.allocator = allocator}};
    ulna_native_writer *writer = &file->writer;
    ULNA_TRY(ulna_native_describe(writer, model, error));
    const ulna_buffer description = {writer->description.buffer.data, writer->description.size};
    file->header = (ulna_native_header){
        .version = htole64(NATIVE_VERSION),
        .description_size = htole64(description.size),
        .description_checksum = htole64(ulna_checksum(description.data, description.size))};
    memcpy(file->header.magic, ULNA_NATIVE_MAGIC, sizeof file->header.magic);
    file->pieces =
        ulna_region_array(&writer->scratch, 2 * (1 + writer->blob_count), sizeof *file->pieces);
    if (file->pieces == nullptr) {
        return ulna_fail_memory(error);
    }
    file->pieces[file->piece_count++] = (ulna_buffer){&file->header, sizeof file->header};
    file->pieces[file->piece_count++] = description;
    for (size_t index = 0; index < writer->blob_count; index++) {
        const size_t last = file->pieces[file->piece_count - 1].size;
        file->pieces[file->piece_count++] =
            (ulna_buffer){(void *)ZEROS, ulna_round_up(last, BLOB_ALIGNMENT) - last};
        file->pieces[file->piece_count++] = writer->blobs[index];
    }
    return ULNA_OK;
}

static void clear(layout *file) {
    ulna_stream_clear(&file->writer.description);
    ulna_stream_clear(&file->writer.blob_list);
    ulna_region_clear(&file->writer.scratch);
}

ulna_status ulna_model_write(const ulna_model *model, ulna_write_callback write, void *user,
                             ulna_error *error) {
    layout file;
    ulna_status status = lay_out(&file, model, error);
    for (size_t index = 0; status == ULNA_OK && index < file.piece_count; index++) {
        const ulna_buffer piece = file.pieces[index];
        if (piece.size > 0 && !write(user, piece.data, piece.size)) {
            status = ulna_fail(error, ULNA_CANCELLED, "the callback cancelled the writing");
        }
    }
    clear(&file);
    return status;
}

/* A slip of the arguments must not cost the original of a model, which cannot be made again. */
static ulna_status check_replaceable(const char *path, ulna_error *error) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) {
        return ULNA_OK;
    }
    ulna_mapped_file earlier;
    ULNA_TRY(ulna_map_file(path, &earlier, error));
    const bool is_native = ulna_native_recognize(earlier.data, earlier.size);
    ulna_unmap_file(&earlier);
    if (!is_native) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "'%s' exists and is not a .ulna file; remove it, or choose another name",
                         path);
    }
    return ULNA_OK;
}

ulna_status ulna_model_save(const ulna_model *model, const char *path, ulna_error *error) {
    if (path == nullptr || path[0] == '\0') {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the path to save to is empty");
    }
    ULNA_TRY(check_replaceable(path, error));
    layout file;
    ulna_status status = lay_out(&file, model, error);
    if (status == ULNA_OK) {
        status = ulna_replace_file(path, file.pieces, file.piece_count, error);
    }
    clear(&file);
    return status;
}
