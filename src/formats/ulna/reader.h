/* What the parts of the .ulna reader share. */
#ifndef ULNA_FORMATS_ULNA_READER_H
#define ULNA_FORMATS_ULNA_READER_H

#include "base/error.h"
#include "formats/protobuf.h"
#include "formats/ulna/layout.h"
#include "formats/ulna/native.h"

typedef struct ulna_native_blob {
    const unsigned char *data;
    size_t size;
    bool holds_truths; /* each byte is known to be 0 or 1 */
} ulna_native_blob;

/* Once the file proves damaged or memory runs out, every list is empty and every text is "". */
typedef struct ulna_native_reader {
    ulna_region scratch;
    bool is_damaged;
    bool is_out_of_memory;
    ulna_protobuf description;
    size_t blob_count;
    ulna_native_blob *blobs;
} ulna_native_reader;

/* ---- container.c ---- */

/* Checks every byte of the file, and finds its description and blobs. */
ulna_status ulna_native_open(ulna_native_reader *reader, const void *bytes, size_t size,
                             ulna_error *error);

/* Frees the reader's memory. Gives the reader's own failure, if it has one, or else `status`. */
ulna_status ulna_native_close(ulna_native_reader *reader, ulna_status status, ulna_error *error);

/* ---- messages.c: what these return lives in the reader's scratch ---- */

typedef struct ulna_native_messages {
    size_t count;
    ulna_protobuf *items;
} ulna_native_messages;

typedef struct ulna_native_numbers {
    size_t count;
    uint64_t *items;
} ulna_native_numbers;

void *ulna_native_array(ulna_native_reader *reader, size_t count, size_t size);

/* Unless the condition holds, the file is damaged. Gives whether it is sound so far. */
bool ulna_native_require(ulna_native_reader *reader, bool condition);

/* Passing over an unknown field could change a model's meaning, so one counts as damage. */
void ulna_native_check_fields(ulna_native_reader *reader, ulna_protobuf message, uint32_t end);

/* The values of one of a message's fields: all of them, or its only one, which may be absent. */
ulna_native_messages ulna_native_children(ulna_native_reader *reader, ulna_protobuf message,
                                          uint32_t field);
ulna_protobuf ulna_native_child(ulna_native_reader *reader, ulna_protobuf message, uint32_t field);
ulna_native_numbers ulna_native_list(ulna_native_reader *reader, ulna_protobuf message,
                                     uint32_t field, ulna_wire_type wire_type);
uint64_t ulna_native_number(ulna_native_reader *reader, ulna_protobuf message, uint32_t field,
                            ulna_wire_type wire_type);
const char *ulna_native_text(ulna_native_reader *reader, ulna_protobuf message, uint32_t field);

/* ---- decode.c ---- */

/* A tensor, with its data if it has a blob. */
ulna_port ulna_native_tensor(ulna_native_reader *reader, ulna_protobuf message);

/* Sets a node's primitive and attributes. If this release lacks any of them, it fails with
 * ULNA_UNSUPPORTED and a message such as "primitive FOO". */
ulna_status ulna_native_operation(ulna_native_reader *reader, ulna_protobuf message,
                                  ulna_node_description *node, ulna_error *lack);

#endif
