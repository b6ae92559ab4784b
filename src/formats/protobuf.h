/* A cursor over a Protocol Buffers message, which reads in place and checks every access. */
#ifndef ULNA_FORMATS_PROTOBUF_H
#define ULNA_FORMATS_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

enum { ULNA_VARINT_BITS = 7, ULNA_VARINT_CONTINUES = 0x80, ULNA_WIRE_TYPE_BITS = 3 };

typedef enum ulna_wire_type {
    ULNA_WIRE_VARINT = 0,
    ULNA_WIRE_FIXED64 = 1,
    ULNA_WIRE_BYTES = 2,
    ULNA_WIRE_FIXED32 = 5,
} ulna_wire_type;

/* The bytes not yet read. Cursors over one file share `is_damaged`: once any of them meets bytes
 * that break the format it is set, and none yields anything more. */
typedef struct ulna_protobuf {
    const unsigned char *data;
    size_t size;
    bool *is_damaged;
} ulna_protobuf;

typedef struct ulna_protobuf_field {
    uint32_t number;
    ulna_wire_type wire_type;
    ulna_protobuf contents; /* the value's bytes, without any length */
} ulna_protobuf_field;

/* Steps over the next field of a message. False at its end. */
bool ulna_protobuf_next(ulna_protobuf *message, ulna_protobuf_field *field);

/* Takes the next number out of a field that holds one, or several packed. False at its end. */
bool ulna_protobuf_take(ulna_protobuf_field *field, ulna_wire_type wire_type, uint64_t *bits);

/* A field's value. One of another wire type counts as damage. */
int64_t ulna_protobuf_integer(ulna_protobuf_field field);
ulna_protobuf ulna_protobuf_bytes(ulna_protobuf_field field);

#endif
