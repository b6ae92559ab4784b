/* Products whose tensors are not in a form that a convolution takes, built from ones that are. */
#ifndef ULNA_BACKENDS_CPU_ENCODINGS_H
#define ULNA_BACKENDS_CPU_ENCODINGS_H

#include "backends/cpu/products/convolution.h"

/* Replaces the float input by its 8-bit steps, and sets the ranges that they are taken in. */
void ulna_quantize_dynamically(ulna_compiler *compiler, ulna_convolution *convolution);

/* An integer product whose input or weights have 16 bits, whose sums may outgrow 32 bits with their
 * bias, or whose output is of an unusual type. Returns the kernel's name. */
const char *ulna_emit_wide_product(ulna_compiler *compiler, const ulna_convolution *convolution);

#endif
