/* Reading FlatBuffers in place, with every access checked. */
#include "formats/flatbuffer.h"

enum { OFFSET_SIZE = 4, IDENTIFIER_SIZE = 4, VTABLE_ENTRY_SIZE = 2, VTABLE_HEADER_SIZE = 4 };

bool ulna_flat_equals(ulna_flat_vector string, const char *text) {
    return string.count == strlen(text) &&
           (string.count == 0 || memcmp(string.data, text, string.count) == 0);
}

bool ulna_flat_has_identifier(const void *bytes, size_t size, const char *identifier) {
    return size >= OFFSET_SIZE + IDENTIFIER_SIZE &&
           memcmp((const uint8_t *)bytes + OFFSET_SIZE, identifier, IDENTIFIER_SIZE) == 0;
}

/* The one place where bounds are checked. */
static ulna_flat_vector elements(ulna_flatbuffer *buffer, uint64_t position, uint64_t count,
                                 size_t width) {
    if (position > buffer->size || count > (buffer->size - position) / width) {
        buffer->is_damaged = true;
        return (ulna_flat_vector){.width = width};
    }
    return (ulna_flat_vector){buffer->bytes + position, (size_t)count, width};
}

ulna_flat_vector ulna_flat_span(ulna_flatbuffer *buffer, uint64_t offset, uint64_t size) {
    return elements(buffer, offset, size, 1);
}

static uint64_t read_unsigned(ulna_flatbuffer *buffer, uint64_t position, size_t width) {
    return ulna_flat_unsigned_at(elements(buffer, position, 1, width), 0);
}

static uint64_t follow(ulna_flatbuffer *buffer, uint64_t position) {
    return position + read_unsigned(buffer, position, OFFSET_SIZE);
}

static ulna_flat_table open_table(ulna_flatbuffer *buffer, uint64_t position) {
    const int64_t distance = ulna_flat_integer_at(elements(buffer, position, 1, OFFSET_SIZE), 0);
    const uint64_t vtable = position - (uint64_t)distance;
    const uint64_t size = read_unsigned(buffer, vtable, VTABLE_ENTRY_SIZE);
    if (distance == 0 || size < VTABLE_HEADER_SIZE ||
        elements(buffer, vtable, size, 1).count == 0) {
        buffer->is_damaged = true;
        return (ulna_flat_table){.buffer = buffer};
    }
    return (ulna_flat_table){buffer, (size_t)position, (size_t)vtable,
                             (size_t)(size - VTABLE_HEADER_SIZE) / VTABLE_ENTRY_SIZE};
}

ulna_flat_table ulna_flat_root(ulna_flatbuffer *buffer) {
    return open_table(buffer, follow(buffer, 0));
}

/* Where a field lies, or 0 if it is absent. */
static uint64_t locate(ulna_flat_table table, size_t field) {
    if (field >= table.field_count) {
        return 0;
    }
    const uint64_t offset =
        read_unsigned(table.buffer, table.vtable + VTABLE_HEADER_SIZE + field * VTABLE_ENTRY_SIZE,
                      VTABLE_ENTRY_SIZE);
    return offset == 0 ? 0 : table.position + offset;
}

ulna_flat_vector ulna_flat_scalar(ulna_flat_table table, size_t field, size_t width) {
    const uint64_t position = locate(table, field);
    return position == 0 ? (ulna_flat_vector){.width = width}
                         : elements(table.buffer, position, 1, width);
}

int64_t ulna_flat_integer(ulna_flat_table table, size_t field, size_t width, int64_t fallback) {
    const ulna_flat_vector scalar = ulna_flat_scalar(table, field, width);
    return scalar.count == 0 ? fallback : ulna_flat_integer_at(scalar, 0);
}

ulna_flat_table ulna_flat_child(ulna_flat_table table, size_t field) {
    const uint64_t position = locate(table, field);
    return position == 0 ? (ulna_flat_table){.buffer = table.buffer}
                         : open_table(table.buffer, follow(table.buffer, position));
}

ulna_flat_vector ulna_flat_list(ulna_flat_table table, size_t field, size_t width) {
    const uint64_t position = locate(table, field);
    if (position == 0) {
        return (ulna_flat_vector){.width = width};
    }
    const uint64_t start = follow(table.buffer, position);
    return elements(table.buffer, start + OFFSET_SIZE,
                    read_unsigned(table.buffer, start, OFFSET_SIZE), width);
}

ulna_flat_tables ulna_flat_children(ulna_flat_table table, size_t field) {
    const ulna_flat_vector offsets = ulna_flat_list(table, field, OFFSET_SIZE);
    return (ulna_flat_tables){table.buffer,
                              offsets.count == 0 ? 0 : (size_t)(offsets.data - table.buffer->bytes),
                              offsets.count};
}

ulna_flat_table ulna_flat_table_at(ulna_flat_tables tables, size_t index) {
    if (index >= tables.count) {
        tables.buffer->is_damaged = true;
        return (ulna_flat_table){.buffer = tables.buffer};
    }
    return open_table(tables.buffer, follow(tables.buffer, tables.position + index * OFFSET_SIZE));
}
