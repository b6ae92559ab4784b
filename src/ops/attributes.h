/* Each primitive's attributes by name, for whatever saves or prints a node.
 *
 * .ulna files hold these names, and no number that the compiler assigns. So a name, once released,
 * stays; and a new attribute's zero, or its first choice, must mean what the primitive did before.
 */
#ifndef ULNA_OPS_ATTRIBUTES_H
#define ULNA_OPS_ATTRIBUTES_H

#include <ulna/ops.h>

#include "base/byte_stream.h"

typedef enum ulna_attribute_kind {
    ULNA_ATTRIBUTE_BOOL,
    ULNA_ATTRIBUTE_INT32,
    ULNA_ATTRIBUTE_SIZE,
    ULNA_ATTRIBUTE_FLOAT,
    ULNA_ATTRIBUTE_CHOICE,
} ulna_attribute_kind;

typedef struct ulna_choice {
    const char *name;
    int32_t value;
} ulna_choice;

typedef struct ulna_attribute {
    const char *name;
    ulna_attribute_kind kind;
    size_t offset;              /* in ulna_attributes */
    size_t size;                /* in bytes, of all its elements */
    const ulna_choice *choices; /* they end with one that has no name */
} ulna_attribute;

/* They end with one that has no name. */
const ulna_attribute *ulna_attributes_of(ulna_op op);

size_t ulna_attribute_length(const ulna_attribute *attribute);

/* An element as a number; a choice is its enumerator. Setting fails if the number does not fit. */
double ulna_attribute_get(const ulna_attributes *values, const ulna_attribute *attribute,
                          size_t index);
bool ulna_attribute_set(ulna_attributes *values, const ulna_attribute *attribute, size_t index,
                        double number);

/* The length without the zeros at the end. */
size_t ulna_attribute_extent(const ulna_attributes *values, const ulna_attribute *attribute);

/* null if the value is none of the choices, as one that the node never reads may be. */
const char *ulna_attribute_choice(const ulna_attributes *values, const ulna_attribute *attribute);

/* Prints those that are not zero, and the choices, as in "function=clamp beta=6". */
void ulna_attributes_print(ulna_byte_stream *text, ulna_op op, const ulna_attributes *values);

#endif
