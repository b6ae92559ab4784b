/* Strided copies as stages. */
#ifndef ULNA_BACKENDS_CPU_MOVEMENT_H
#define ULNA_BACKENDS_CPU_MOVEMENT_H

#include "backends/cpu/compiler.h"
#include "ops/copies.h"

/* The copy's own `source` is ignored. */
void ulna_cpu_copy(ulna_compiler *compiler, const ulna_slot *source, const ulna_slot *target,
                   const ulna_copy *copy);

/* As many elements as the target has. */
void ulna_cpu_copy_all(ulna_compiler *compiler, const ulna_slot *source, const ulna_slot *target);

#endif
