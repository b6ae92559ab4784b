/* Finding the fields of a message by their numbers. Each search reads the message once. */
#include "formats/ulna/reader.h"

static void *allocated(ulna_native_reader *reader, void *memory) {
    reader->is_out_of_memory |= memory == nullptr;
    reader->is_damaged |= memory == nullptr; /* which stops every cursor */
    return memory;
}

void *ulna_native_array(ulna_native_reader *reader, size_t count, size_t size) {
    return allocated(reader, ulna_region_array(&reader->scratch, count, size));
}

bool ulna_native_require(ulna_native_reader *reader, bool condition) {
    reader->is_damaged |= !condition;
    return condition && !reader->is_damaged;
}

void ulna_native_check_fields(ulna_native_reader *reader, ulna_protobuf message, uint32_t end) {
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        ulna_native_require(reader, field.number < end);
    }
}

static bool next_numbered(ulna_protobuf *message, uint32_t number, ulna_protobuf_field *field) {
    while (ulna_protobuf_next(message, field)) {
        if (field->number == number) {
            return true;
        }
    }
    return false;
}

ulna_native_messages ulna_native_children(ulna_native_reader *reader, ulna_protobuf message,
                                          uint32_t field) {
    ulna_native_messages list = {};
    for (ulna_protobuf_field found; next_numbered(&message, field, &found);) {
        list.items = allocated(
            reader, ulna_region_grow(&reader->scratch, list.items, list.count, sizeof *list.items));
        if (list.items == nullptr) {
            return (ulna_native_messages){};
        }
        list.items[list.count++] = ulna_protobuf_bytes(found);
    }
    return list;
}

ulna_protobuf ulna_native_child(ulna_native_reader *reader, ulna_protobuf message, uint32_t field) {
    ulna_protobuf child = {.is_damaged = &reader->is_damaged};
    for (ulna_protobuf_field found; next_numbered(&message, field, &found);) {
        ulna_native_require(reader, child.data == nullptr);
        child = ulna_protobuf_bytes(found);
    }
    return child;
}

ulna_native_numbers ulna_native_list(ulna_native_reader *reader, ulna_protobuf message,
                                     uint32_t field, ulna_wire_type wire_type) {
    ulna_native_numbers list = {};
    for (ulna_protobuf_field found; next_numbered(&message, field, &found);) {
        for (uint64_t bits = 0; ulna_protobuf_take(&found, wire_type, &bits);) {
            list.items = allocated(
                reader, ulna_region_grow(&reader->scratch, list.items, list.count, sizeof bits));
            if (list.items == nullptr) {
                return (ulna_native_numbers){};
            }
            list.items[list.count++] = bits;
        }
    }
    return list;
}

uint64_t ulna_native_number(ulna_native_reader *reader, ulna_protobuf message, uint32_t field,
                            ulna_wire_type wire_type) {
    const ulna_native_numbers list = ulna_native_list(reader, message, field, wire_type);
    ulna_native_require(reader, list.count <= 1);
    return list.count == 0 ? 0 : list.items[0];
}

const char *ulna_native_text(ulna_native_reader *reader, ulna_protobuf message, uint32_t field) {
    const ulna_protobuf bytes = ulna_native_child(reader, message, field);
    const char *text =
        bytes.size == 0 ? nullptr
                        : allocated(reader, ulna_region_text(&reader->scratch,
                                                             (const char *)bytes.data, bytes.size));
    return text == nullptr ? "" : text;
}
