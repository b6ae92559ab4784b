/* A hash table from names to pointers. */
#ifndef ULNA_BASE_NAMES_H
#define ULNA_BASE_NAMES_H

#include "base/memory.h"

/* Start one zeroed. It borrows its keys. */
typedef struct ulna_names {
    size_t count;
    size_t capacity;
    struct ulna_names_slot *slots;
} ulna_names;

/* null if the name is not there. */
void *ulna_names_find(const ulna_names *names, const char *name);

/* Adds or replaces an entry. False if memory runs out. */
bool ulna_names_put(ulna_names *names, ulna_region *region, const char *name, void *value);

#endif
