/* A cursor over a Protocol Buffers message. */
#include "formats/protobuf.h"

static bool damage(const ulna_protobuf *cursor) {
    *cursor->is_damaged = true;
    return false;
}

static bool skip(ulna_protobuf *cursor, uint64_t size) {
    if (size > cursor->size) {
        return damage(cursor);
    }
    cursor->data += size;
    cursor->size -= (size_t)size;
    return true;
}

static bool read_varint(ulna_protobuf *cursor, uint64_t *bits) {
    *bits = 0;
    for (size_t index = 0; index < cursor->size && index * ULNA_VARINT_BITS < 64; index++) {
        const uint64_t byte = cursor->data[index];
        *bits |= (byte % ULNA_VARINT_CONTINUES) << (index * ULNA_VARINT_BITS);
        if (byte < ULNA_VARINT_CONTINUES) {
            return skip(cursor, index + 1);
        }
    }
    return damage(cursor);
}

static bool read_fixed(ulna_protobuf *cursor, size_t size, uint64_t *bits) {
    const unsigned char *bytes = cursor->data;
    *bits = 0;
    if (!skip(cursor, size)) {
        return false;
    }
    for (size_t index = 0; index < size; index++) {
        *bits |= (uint64_t)bytes[index] << (index * 8);
    }
    return true;
}

static bool read_number(ulna_protobuf *cursor, ulna_wire_type wire_type, uint64_t *bits) {
    switch (wire_type) {
    case ULNA_WIRE_VARINT:
        return read_varint(cursor, bits);
    case ULNA_WIRE_FIXED32:
        return read_fixed(cursor, sizeof(uint32_t), bits);
    case ULNA_WIRE_FIXED64:
        return read_fixed(cursor, sizeof(uint64_t), bits);
    default:
        return damage(cursor);
    }
}

static bool has_more(const ulna_protobuf *cursor) {
    return cursor->size > 0 && !*cursor->is_damaged;
}

bool ulna_protobuf_next(ulna_protobuf *message, ulna_protobuf_field *field) {
    uint64_t tag = 0;
    if (!has_more(message) || !read_varint(message, &tag)) {
        return false;
    }
    if (tag > UINT32_MAX || tag >> ULNA_WIRE_TYPE_BITS == 0) {
        return damage(message);
    }
    field->number = (uint32_t)(tag >> ULNA_WIRE_TYPE_BITS);
    field->wire_type = (ulna_wire_type)(tag % (1 << ULNA_WIRE_TYPE_BITS));
    const bool has_length = field->wire_type == ULNA_WIRE_BYTES;
    uint64_t number = 0;
    if (has_length && !read_varint(message, &number)) {
        return false;
    }
    field->contents = *message;
    const bool is_whole =
        has_length ? skip(message, number) : read_number(message, field->wire_type, &number);
    field->contents.size -= message->size;
    return is_whole;
}

bool ulna_protobuf_take(ulna_protobuf_field *field, ulna_wire_type wire_type, uint64_t *bits) {
    if (field->wire_type != wire_type && field->wire_type != ULNA_WIRE_BYTES) {
        return damage(&field->contents);
    }
    return has_more(&field->contents) && read_number(&field->contents, wire_type, bits);
}

int64_t ulna_protobuf_integer(ulna_protobuf_field field) {
    uint64_t bits = 0;
    if (field.wire_type != ULNA_WIRE_VARINT || !read_varint(&field.contents, &bits)) {
        damage(&field.contents);
    }
    return (int64_t)bits;
}

ulna_protobuf ulna_protobuf_bytes(ulna_protobuf_field field) {
    if (field.wire_type != ULNA_WIRE_BYTES) {
        damage(&field.contents);
    }
    return field.contents;
}
