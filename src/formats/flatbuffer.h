/* Reading FlatBuffers in place, with every access checked.
 *
 * An access that would leave the buffer marks it as damaged and gives the field's default, an
 * absent table or an empty vector. So a reader needs no check at each step, only one before it
 * trusts what it has read.
 */
#ifndef ULNA_FORMATS_FLATBUFFER_H
#define ULNA_FORMATS_FLATBUFFER_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct ulna_flatbuffer {
    const uint8_t *bytes;
    size_t size;
    bool is_damaged;
} ulna_flatbuffer;

/* An absent table has position 0, and reads as one whose fields are all absent. */
typedef struct ulna_flat_table {
    ulna_flatbuffer *buffer;
    size_t position;
    size_t vtable;
    size_t field_count;
} ulna_flat_table;

/* Little-endian elements of `width` bytes that all lie within the buffer, aligned or not. An absent
 * vector has no data. A string is a vector of bytes. */
typedef struct ulna_flat_vector {
    const uint8_t *data;
    size_t count;
    size_t width;
} ulna_flat_vector;

/* Whether the bytes carry that four-letter file identifier. */
bool ulna_flat_has_identifier(const void *bytes, size_t size, const char *identifier);

ulna_flat_table ulna_flat_root(ulna_flatbuffer *buffer);

/* The `size` bytes at an offset from the buffer's start, as a vector of bytes. */
ulna_flat_vector ulna_flat_span(ulna_flatbuffer *buffer, uint64_t offset, uint64_t size);

/* Fields are numbered from 0 in the schema's order; a union takes two numbers. A scalar field is a
 * vector of one element. */
ulna_flat_vector ulna_flat_scalar(ulna_flat_table table, size_t field, size_t width);
int64_t ulna_flat_integer(ulna_flat_table table, size_t field, size_t width, int64_t fallback);
ulna_flat_table ulna_flat_child(ulna_flat_table table, size_t field);
ulna_flat_vector ulna_flat_list(ulna_flat_table table, size_t field, size_t width);

typedef struct ulna_flat_tables {
    ulna_flatbuffer *buffer;
    size_t position;
    size_t count;
} ulna_flat_tables;

ulna_flat_tables ulna_flat_children(ulna_flat_table table, size_t field);

/* An index past the end damages the buffer. */
ulna_flat_table ulna_flat_table_at(ulna_flat_tables tables, size_t index);

/* An index past the end gives 0. These are inline, and copy the usual widths by a constant size,
 * since a model has a scale and a zero point for each channel. */
static inline uint64_t ulna_flat_unsigned_at(ulna_flat_vector vector, size_t index) {
    if (index >= vector.count) {
        return 0;
    }
    const uint8_t *element = vector.data + index * vector.width;
    uint64_t value = 0;
    if (vector.width == sizeof(uint32_t)) {
        memcpy(&value, element, sizeof(uint32_t));
    } else if (vector.width == sizeof(uint64_t)) {
        memcpy(&value, element, sizeof(uint64_t));
    } else {
        for (size_t byte = 0; byte < vector.width; byte++) {
            value |= (uint64_t)element[byte] << (8 * byte);
        }
    }
    return value;
}

static inline int64_t ulna_flat_integer_at(ulna_flat_vector vector, size_t index) {
    if (index >= vector.count || vector.width == 0) {
        return 0;
    }
    const uint64_t sign = UINT64_C(1) << (8 * vector.width - 1);
    return (int64_t)((ulna_flat_unsigned_at(vector, index) ^ sign) - sign);
}

static inline double ulna_flat_float_at(ulna_flat_vector vector, size_t index) {
    const uint64_t bits = ulna_flat_unsigned_at(vector, index);
    if (vector.width == sizeof(double)) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    const uint32_t low_bits = (uint32_t)bits;
    float value = 0;
    memcpy(&value, &low_bits, sizeof value);
    return (double)value;
}

/* Whether a string is that text. */
bool ulna_flat_equals(ulna_flat_vector string, const char *text);

#endif
