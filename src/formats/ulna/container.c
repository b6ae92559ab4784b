/* The outside of a .ulna file: its header, its description and its blobs, with their checksums. */
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/checksum.h"
#include "formats/ulna/reader.h"

/* The part of the file that has been checked. */
typedef struct progress {
    const unsigned char *bytes;
    size_t size;
    size_t checked;
} progress;

bool ulna_native_recognize(const void *bytes, size_t size) {
    /* The rest of the magic is there to show damage from a transfer as text. */
    static const char START[] = "\x89ULNA";
    return size >= strlen(START) && memcmp(bytes, START, strlen(START)) == 0;
}

static ulna_status fail_as_short(size_t size, ulna_error *error) {
    return ulna_fail(error, ULNA_INVALID_MODEL,
                     "the .ulna file is cut short: it describes more than its %zu bytes hold",
                     size);
}

/* Checks the padding before the next part, and the part itself. */
static ulna_status take_part(progress *file, uint64_t size, uint64_t checksum,
                             const unsigned char **part, ulna_error *error) {
    static const unsigned char ZEROS[BLOB_ALIGNMENT];
    const size_t start = ulna_round_up(file->checked, BLOB_ALIGNMENT);
    if (start > file->size || size > file->size - start) {
        return fail_as_short(file->size, error);
    }
    *part = file->bytes + start;
    const size_t end = start + (size_t)size;
    if (memcmp(file->bytes + file->checked, ZEROS, start - file->checked) != 0 ||
        ulna_checksum(*part, (size_t)size) != checksum) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the .ulna file is damaged: bytes %zu to %zu do not match their checksum",
                         file->checked, end);
    }
    file->checked = end;
    return ULNA_OK;
}

static ulna_status take_description(ulna_native_reader *reader, progress *file, ulna_error *error) {
    ulna_native_header header;
    if (file->size < sizeof header) {
        return fail_as_short(file->size, error);
    }
    memcpy(&header, file->bytes, sizeof header);
    if (memcmp(header.magic, ULNA_NATIVE_MAGIC, sizeof header.magic) != 0) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the .ulna file is damaged, as if it had been copied as text");
    }
    if (le64toh(header.version) != NATIVE_VERSION) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "the file has version %" PRIu64
                         " of the .ulna format, and Ulna %s reads %d; use a later release",
                         le64toh(header.version), ULNA_VERSION, NATIVE_VERSION);
    }
    file->checked = sizeof header;
    const uint64_t size = le64toh(header.description_size);
    const unsigned char *data = nullptr;
    ULNA_TRY(take_part(file, size, le64toh(header.description_checksum), &data, error));
    reader->description = (ulna_protobuf){data, (size_t)size, &reader->is_damaged};
    ulna_native_check_fields(reader, reader->description, MODEL_END);
    return ULNA_OK;
}

static ulna_status take_blobs(ulna_native_reader *reader, progress *file, ulna_error *error) {
    const ulna_native_messages blobs =
        ulna_native_children(reader, reader->description, MODEL_BLOB);
    reader->blobs = ulna_native_array(reader, blobs.count, sizeof *reader->blobs);
    for (size_t index = 0; reader->blobs != nullptr && index < blobs.count; index++) {
        const ulna_protobuf message = blobs.items[index];
        ulna_native_check_fields(reader, message, BLOB_END);
        const uint64_t size = ulna_native_number(reader, message, BLOB_SIZE, ULNA_WIRE_VARINT);
        const uint64_t checksum =
            ulna_native_number(reader, message, BLOB_CHECKSUM, ULNA_WIRE_FIXED64);
        ULNA_TRY(take_part(file, size, checksum, &reader->blobs[index].data, error));
        reader->blobs[reader->blob_count++].size = (size_t)size;
    }
    return ULNA_OK;
}

ulna_status ulna_native_open(ulna_native_reader *reader, const void *bytes, size_t size,
                             ulna_error *error) {
    progress file = {bytes, size};
    ULNA_TRY(take_description(reader, &file, error));
    ULNA_TRY(take_blobs(reader, &file, error));
    if (file.checked != size) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the .ulna file is damaged: %zu bytes follow its end",
                         size - file.checked);
    }
    return ULNA_OK;
}

ulna_status ulna_native_close(ulna_native_reader *reader, ulna_status status, ulna_error *error) {
    ulna_region_clear(&reader->scratch);
    if (reader->is_out_of_memory) {
        return ulna_fail_memory(error);
    }
    if (reader->is_damaged) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the .ulna file was written wrongly: its checksum holds, but its "
                         "description breaks the format's rules");
    }
    return status;
}
