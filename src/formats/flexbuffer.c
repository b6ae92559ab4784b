/* Reading a FlexBuffers map in place, with every access checked. */
#include "formats/flexbuffer.h"

#include <string.h>

enum {
    TYPE_NULL = 0,
    TYPE_INT = 1,
    TYPE_UINT = 2,
    TYPE_FLOAT = 3,
    TYPE_STRING = 5,
    TYPE_INDIRECT_INT = 6,
    TYPE_INDIRECT_FLOAT = 8,
    TYPE_MAP = 9,
    TYPE_VECTOR = 10,
    TYPE_VECTOR_INT = 11,
    TYPE_VECTOR_FLOAT = 13,
    TYPE_VECTOR_INT2 = 16, /* then the unsigned and the float, and the same three of 3 and of 4 */
    TYPE_VECTOR_FLOAT4 = 24,
    TYPE_BOOL = 26,
    NUMBER_TYPES = 3,
    WIDTH_BITS = 2,
};

/* A value lies in a slot of its parent's width. If it is too large for one, the slot holds the
 * distance back to it, and its parts have a width of their own. */
typedef struct reference {
    ulna_flatbuffer *buffer;
    uint64_t slot;
    size_t slot_width;
    size_t width;
    int type;
} reference;

static ulna_flat_vector read_slot(ulna_flatbuffer *buffer, uint64_t position, size_t width) {
    if (width != 1 && width != 2 && width != 4 && width != 8) {
        buffer->is_damaged = true;
        return (ulna_flat_vector){};
    }
    const ulna_flat_vector bytes = ulna_flat_span(buffer, position, width);
    return (ulna_flat_vector){bytes.data, bytes.count / width, width};
}

static uint64_t read_unsigned(ulna_flatbuffer *buffer, uint64_t position, size_t width) {
    return ulna_flat_unsigned_at(read_slot(buffer, position, width), 0);
}

static uint64_t follow(ulna_flatbuffer *buffer, uint64_t slot, size_t width) {
    return slot - read_unsigned(buffer, slot, width);
}

static uint64_t start_of(reference value) {
    return follow(value.buffer, value.slot, value.slot_width);
}

/* The count that goes before a string, vector or map. */
static uint64_t count_of(reference value) {
    return read_unsigned(value.buffer, start_of(value) - value.width, value.width);
}

static reference refer(ulna_flatbuffer *buffer, uint64_t slot, size_t width, uint64_t type_byte) {
    const uint64_t packed = read_unsigned(buffer, type_byte, 1);
    return (reference){buffer, slot, width, (size_t)1 << (packed & ((1U << WIDTH_BITS) - 1)),
                       (int)(packed >> WIDTH_BITS)};
}

/* An element of a map or of an untyped vector, whose types follow its slots. */
static reference element_of(reference parent, uint64_t index) {
    const uint64_t start = start_of(parent);
    return refer(parent.buffer, start + index * parent.width, parent.width,
                 start + count_of(parent) * parent.width + index);
}

static bool key_is(const ulna_flatbuffer *buffer, uint64_t position, const char *key) {
    const size_t size = strlen(key) + 1;
    return position < buffer->size && size <= buffer->size - position &&
           memcmp(buffer->bytes + position, key, size) == 0;
}

static reference find(ulna_flatbuffer *buffer, const char *key) {
    const uint64_t end = buffer->size;
    const size_t root_width = (size_t)read_unsigned(buffer, end - 1, 1);
    const reference map = refer(buffer, end - 2 - root_width, root_width, end - 2);
    const uint64_t count = map.type == TYPE_MAP ? count_of(map) : 0;
    const uint64_t keys = follow(buffer, start_of(map) - 3 * map.width, map.width);
    const size_t key_width =
        (size_t)read_unsigned(buffer, start_of(map) - 2 * map.width, map.width);
    for (uint64_t index = 0; index < count && !buffer->is_damaged; index++) {
        if (key_is(buffer, follow(buffer, keys + index * key_width, key_width), key)) {
            return element_of(map, index);
        }
    }
    return (reference){.buffer = buffer, .type = TYPE_NULL};
}

static double as_number(reference value, double fallback) {
    if (value.type >= TYPE_INDIRECT_INT && value.type <= TYPE_INDIRECT_FLOAT) {
        value = (reference){value.buffer, start_of(value), value.width, value.width,
                            value.type - TYPE_INDIRECT_INT + TYPE_INT};
    }
    const ulna_flat_vector slot = read_slot(value.buffer, value.slot, value.slot_width);
    switch (value.buffer->is_damaged ? TYPE_NULL : value.type) {
    case TYPE_INT:
        return (double)ulna_flat_integer_at(slot, 0);
    case TYPE_UINT:
    case TYPE_BOOL:
        return (double)ulna_flat_unsigned_at(slot, 0);
    case TYPE_FLOAT:
        return ulna_flat_float_at(slot, 0);
    default:
        return fallback;
    }
}

double ulna_flex_number(ulna_flat_vector map, const char *key, double fallback) {
    ulna_flatbuffer buffer = {.bytes = map.data, .size = map.count};
    return as_number(find(&buffer, key), fallback);
}

ulna_flat_vector ulna_flex_string(ulna_flat_vector map, const char *key) {
    ulna_flatbuffer buffer = {.bytes = map.data, .size = map.count};
    const reference value = find(&buffer, key);
    return value.type == TYPE_STRING ? ulna_flat_span(&buffer, start_of(value), count_of(value))
                                     : (ulna_flat_vector){};
}

size_t ulna_flex_numbers(ulna_flat_vector map, const char *key, double *numbers, size_t room) {
    ulna_flatbuffer buffer = {.bytes = map.data, .size = map.count};
    const reference vector = find(&buffer, key);
    const bool is_fixed = vector.type >= TYPE_VECTOR_INT2 && vector.type <= TYPE_VECTOR_FLOAT4;
    if (!is_fixed && (vector.type < TYPE_VECTOR || vector.type > TYPE_VECTOR_FLOAT)) {
        return 0;
    }
    const int kind = vector.type - (is_fixed ? TYPE_VECTOR_INT2 : TYPE_VECTOR_INT);
    const uint64_t count = is_fixed ? (uint64_t)(2 + kind / NUMBER_TYPES) : count_of(vector);
    for (size_t index = 0; index < count && index < room; index++) {
        const reference typed = {&buffer, start_of(vector) + index * vector.width, vector.width,
                                 vector.width, TYPE_INT + kind % NUMBER_TYPES};
        numbers[index] =
            as_number(vector.type == TYPE_VECTOR ? element_of(vector, index) : typed, 0);
    }
    return buffer.is_damaged || count > buffer.size ? 0 : (size_t)count;
}
