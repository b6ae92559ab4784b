/* Writing Protocol Buffers messages. */
#include "formats/protobuf_writer.h"

#include <endian.h>
#include <string.h>

enum { LONGEST_VARINT = 10 };

static void insert_varint(ulna_byte_stream *stream, size_t place, uint64_t bits) {
    unsigned char bytes[LONGEST_VARINT];
    size_t size = 0;
    for (; bits >= ULNA_VARINT_CONTINUES; bits >>= ULNA_VARINT_BITS) {
        bytes[size++] = (unsigned char)(bits | ULNA_VARINT_CONTINUES);
    }
    bytes[size++] = (unsigned char)bits;
    ulna_stream_insert(stream, place, bytes, size);
}

static void put_tag(ulna_byte_stream *stream, uint32_t field, ulna_wire_type wire_type) {
    insert_varint(stream, stream->size, (uint64_t)field << ULNA_WIRE_TYPE_BITS | wire_type);
}

size_t ulna_protobuf_begin(ulna_byte_stream *stream, uint32_t field) {
    put_tag(stream, field, ULNA_WIRE_BYTES);
    return stream->size;
}

void ulna_protobuf_end(ulna_byte_stream *stream, size_t start) {
    insert_varint(stream, start, stream->size - start);
}

void ulna_protobuf_pack(ulna_byte_stream *stream, ulna_wire_type wire_type, uint64_t bits) {
    if (wire_type == ULNA_WIRE_VARINT) {
        insert_varint(stream, stream->size, bits);
        return;
    }
    const uint64_t little = htole64(bits);
    ulna_stream_append(stream, &little,
                       wire_type == ULNA_WIRE_FIXED32 ? sizeof(uint32_t) : sizeof(uint64_t));
}

void ulna_protobuf_pack_float(ulna_byte_stream *stream, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    ulna_protobuf_pack(stream, ULNA_WIRE_FIXED32, bits);
}

void ulna_protobuf_put(ulna_byte_stream *stream, uint32_t field, ulna_wire_type wire_type,
                       uint64_t bits) {
    put_tag(stream, field, wire_type);
    ulna_protobuf_pack(stream, wire_type, bits);
}

void ulna_protobuf_put_text(ulna_byte_stream *stream, uint32_t field, const char *text) {
    const size_t start = ulna_protobuf_begin(stream, field);
    ulna_stream_append(stream, text, strlen(text));
    ulna_protobuf_end(stream, start);
}
