/* Running one node uncompiled, because its shapes or bounds are new at every turn of a loop. */
#ifndef ULNA_RUNTIME_INTERPRETER_H
#define ULNA_RUNTIME_INTERPRETER_H

#include "runtime/program.h"

typedef struct ulna_interpreter ulna_interpreter;

/* The node must only move data. The interpreter lives in the region, but is cleared first. Returns
 * null when memory runs out. */
ulna_interpreter *ulna_interpreter_create(const ulna_node *node, ulna_region *region);
void ulna_interpreter_clear(ulna_interpreter *interpreter, const ulna_allocator *allocator);

/* The output stays in its own memory: targets are not read. */
ulna_status ulna_interpreter_run(ulna_interpreter *interpreter, ulna_arguments *arguments,
                                 const ulna_run_scope *run);

#endif
