/* Reading, setting and printing attributes through their descriptions. */
#include "ops/attributes.h"

#include <math.h>

static size_t element_size(const ulna_attribute *attribute) {
    switch (attribute->kind) {
    case ULNA_ATTRIBUTE_BOOL:
        return sizeof(bool);
    case ULNA_ATTRIBUTE_SIZE:
        return sizeof(size_t);
    default:
        return sizeof(int32_t);
    }
}

size_t ulna_attribute_length(const ulna_attribute *attribute) {
    return attribute->size / element_size(attribute);
}

double ulna_attribute_get(const ulna_attributes *values, const ulna_attribute *attribute,
                          size_t index) {
    const void *elements = (const char *)values + attribute->offset;
    switch (attribute->kind) {
    case ULNA_ATTRIBUTE_BOOL:
        return ((const bool *)elements)[index];
    case ULNA_ATTRIBUTE_SIZE:
        return (double)((const size_t *)elements)[index];
    case ULNA_ATTRIBUTE_FLOAT:
        return ((const float *)elements)[index];
    default:
        return ((const int32_t *)elements)[index];
    }
}

bool ulna_attribute_set(ulna_attributes *values, const ulna_attribute *attribute, size_t index,
                        double number) {
    void *elements = (char *)values + attribute->offset;
    if (index >= ulna_attribute_length(attribute)) {
        return false;
    }
    if (attribute->kind == ULNA_ATTRIBUTE_FLOAT) {
        ((float *)elements)[index] = (float)number;
        return true;
    }
    const int32_t integer = (int32_t)fmin(fmax(number, INT32_MIN), INT32_MAX);
    if (attribute->kind == ULNA_ATTRIBUTE_BOOL) {
        ((bool *)elements)[index] = integer != 0;
    } else if (attribute->kind == ULNA_ATTRIBUTE_SIZE) {
        ((size_t *)elements)[index] = (size_t)integer;
    } else {
        ((int32_t *)elements)[index] = integer;
    }
    return ulna_attribute_get(values, attribute, index) == number;
}

size_t ulna_attribute_extent(const ulna_attributes *values, const ulna_attribute *attribute) {
    size_t extent = 0;
    for (size_t index = 0; index < ulna_attribute_length(attribute); index++) {
        const double number = ulna_attribute_get(values, attribute, index);
        extent = number != 0 || signbit(number) ? index + 1 : extent;
    }
    return extent;
}

const char *ulna_attribute_choice(const ulna_attributes *values, const ulna_attribute *attribute) {
    const ulna_choice *choice = attribute->choices;
    while (choice->name != nullptr && choice->value != ulna_attribute_get(values, attribute, 0)) {
        choice++;
    }
    return choice->name;
}

void ulna_attributes_print(ulna_byte_stream *text, ulna_op op, const ulna_attributes *values) {
    const char *gap = "";
    for (const ulna_attribute *each = ulna_attributes_of(op); each->name != nullptr; each++) {
        const char *choice =
            each->choices == nullptr ? nullptr : ulna_attribute_choice(values, each);
        const size_t extent = ulna_attribute_extent(values, each);
        if (choice == nullptr && extent == 0) {
            continue;
        }
        ulna_stream_print(text, "%s%s", gap, each->name);
        gap = " ";
        if (choice != nullptr) {
            ulna_stream_print(text, "=%s", choice);
        } else if (each->kind != ULNA_ATTRIBUTE_BOOL) {
            for (size_t index = 0; index < extent; index++) {
                ulna_stream_print(text, "%c%g", index == 0 ? '=' : ',',
                                  ulna_attribute_get(values, each, index));
            }
        }
    }
}
