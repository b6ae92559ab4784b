/* Reading a FlexBuffers map in place, with every access checked. */
#ifndef ULNA_FORMATS_FLEXBUFFER_H
#define ULNA_FORMATS_FLEXBUFFER_H

#include "formats/flatbuffer.h"

/* Each looks up a key in the map that the bytes hold. A key that is missing, or whose value is of
 * another kind, gives the fallback or nothing; so does every key of a damaged map. */

/* An integer, a float or a bool. */
double ulna_flex_number(ulna_flat_vector map, const char *key, double fallback);

ulna_flat_vector ulna_flex_string(ulna_flat_vector map, const char *key);

/* Stores up to `room` elements of a vector of numbers, and returns how many it has. */
size_t ulna_flex_numbers(ulna_flat_vector map, const char *key, double *numbers, size_t room);

#endif
