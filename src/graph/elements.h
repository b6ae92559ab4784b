/* Decoding and encoding single elements: the one definition of rounding, which every back end
 * follows. ulna_tensor_get and ulna_tensor_set, in the public header, do so for real values:
 *
 *   decode: (q - zero_point) * scale, in float32 for types of up to 16 bits
 *   encode: x rounded to float32, times the float32 1 / scale, then ulna_round_and_clamp
 */
#ifndef ULNA_GRAPH_ELEMENTS_H
#define ULNA_GRAPH_ELEMENTS_H

#include "graph/tensor.h"

/* The stored integer itself, with no zero point or scale. A float truncates and saturates, and a
 * uint64 keeps its bits. */
int64_t ulna_get_integer(const ulna_tensor *tensor, size_t index);

/* Stores the low bits; a bool stores whether any is set, and a float the nearest value. */
void ulna_set_integer(const ulna_tensor *tensor, size_t index, int64_t value);

/* Rounds a count of quantisation steps to nearest even, adds the zero point and clamps to the
 * type. NaN gives the type's lowest value. */
int64_t ulna_round_and_clamp(double steps, int32_t zero_point, ulna_type type);

float ulna_float16_decode(uint16_t bits);
void ulna_float16_decode_all(const uint16_t *halves, float *floats, size_t count);
uint16_t ulna_float16_encode(double value);

#endif
