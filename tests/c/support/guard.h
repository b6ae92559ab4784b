/* Memory beside an inaccessible page, so that a stray access stops the test. */
#ifndef ULNA_TESTS_GUARD_H
#define ULNA_TESTS_GUARD_H

#include <stddef.h>

typedef struct guarded {
    unsigned char *mapping;
    size_t mapped;
    void *data;
} guarded;

/* There is such a page on both sides. The data touches the one at its end, or else at its start. */
guarded guard(size_t size, bool touches_end);

/* A copy that cannot be written. */
guarded guard_copy(const void *data, size_t size, bool touches_end);

/* Accepts a zeroed one. */
void unguard(guarded *memory);

#endif
