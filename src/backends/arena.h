/* Placing blocks in one arena, so that those which are alive together never overlap. */
#ifndef ULNA_BACKENDS_ARENA_H
#define ULNA_BACKENDS_ARENA_H

#include "base/memory.h"

/* Alive from step `first` to step `last`, inclusive. A block of no size is passed over. */
typedef struct ulna_block {
    size_t size;
    size_t first;
    size_t last;
    size_t offset;
} ulna_block;

/* Sets each block's offset, a multiple of ULNA_ALIGNMENT, and the size of the whole, in linear
 * time. Steps are below `step_count`. Returns false when memory runs out or the size overflows. */
bool ulna_plan_arena(ulna_block *blocks, size_t count, size_t step_count, ulna_region *workspace,
                     size_t *size);

#endif
