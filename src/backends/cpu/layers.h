/* The layers that the cpu back end has vector code for. Each function adds the stages of the
 * workload that has just been begun and names its kernel, or returns false, having added nothing,
 * if it has no kernel for the node's types. */
#ifndef ULNA_BACKENDS_CPU_LAYERS_H
#define ULNA_BACKENDS_CPU_LAYERS_H

#include "backends/cpu/compiler.h"

bool ulna_cpu_compile_elementwise(ulna_compiler *compiler);
bool ulna_cpu_compile_integers(ulna_compiler *compiler);
bool ulna_cpu_compile_movement(ulna_compiler *compiler);
bool ulna_cpu_compile_gather(ulna_compiler *compiler);
bool ulna_cpu_compile_pool(ulna_compiler *compiler);
bool ulna_cpu_compile_reduce(ulna_compiler *compiler);
bool ulna_cpu_compile_resize(ulna_compiler *compiler);
bool ulna_cpu_compile_softmax(ulna_compiler *compiler);
bool ulna_cpu_compile_arg_reduce(ulna_compiler *compiler);
bool ulna_cpu_compile_normalize(ulna_compiler *compiler);
bool ulna_cpu_compile_local_normalize(ulna_compiler *compiler);
bool ulna_cpu_compile_cumulate(ulna_compiler *compiler);
bool ulna_cpu_compile_fourier(ulna_compiler *compiler);
bool ulna_cpu_compile_top_k(ulna_compiler *compiler);
bool ulna_cpu_compile_recurrence(ulna_compiler *compiler);

/* This one may be given only a node that it takes. */
bool ulna_cpu_takes_product(const ulna_node *node);
/* Whether nothing but packing reads the weights of a product that cpu takes. */
bool ulna_cpu_only_packs_weights(const ulna_node *node);
bool ulna_cpu_compile_product(ulna_compiler *compiler);

#endif
