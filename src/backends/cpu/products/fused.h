/* Workloads that cover more than one product. Each returns false, having added nothing, unless the
 * workload's node starts its pattern. */
#ifndef ULNA_BACKENDS_CPU_FUSED_H
#define ULNA_BACKENDS_CPU_FUSED_H

#include "backends/cpu/products/convolution.h"

bool ulna_emit_attention(ulna_compiler *compiler);

/* The convolution is the workload's, with its followers absorbed. */
bool ulna_emit_separable(ulna_compiler *compiler, const ulna_convolution *depthwise);

/* Whether the back end takes the product, and it is from float32 to float32. */
bool ulna_is_float_product(const ulna_node *node);

/* A product node as a convolution from that input to the workload's output so far. */
ulna_convolution ulna_describe_product(ulna_compiler *compiler, const ulna_node *node,
                                       ulna_slot input);

#endif
