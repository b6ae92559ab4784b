/* Keeping 8-bit values in the signedness that a back end's products take.
 *
 * An int8 tensor is a uint8 one with 128 added to each byte and to the zero point. So a value that
 * never leaves a partition may be either, and a product need not convert it as it reads it.
 */
#ifndef ULNA_BACKENDS_SIGNEDNESS_H
#define ULNA_BACKENDS_SIGNEDNESS_H

#include "backends/backend.h"

/* Gives that type to each value that only products and element-wise nodes of the partition make and
 * read. Returns false if memory runs out. */
bool ulna_prefer_bytes(const ulna_compilation *compilation, ulna_type type);

/* Turns a workload's tensors, data included, into what the model declared, for a caller to see. A
 * second call turns them back. */
void ulna_swap_declared(const ulna_workload *workload, ulna_tensor *inputs, ulna_tensor *outputs);

#endif
