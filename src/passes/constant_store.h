/* Owns the large constants that rewrites make, so that those which are used up can be freed. */
#ifndef ULNA_PASSES_CONSTANT_STORE_H
#define ULNA_PASSES_CONSTANT_STORE_H

#include "graph/graph.h"

/* Start one as {.allocator = ...}. */
typedef struct ulna_constant_store {
    const ulna_allocator *allocator;
    ulna_buffer entries;
    size_t count;
    size_t sealed_count; /* the first few belong to finished graphs */
    size_t fresh_size;   /* bytes taken since the last collection */
    size_t kept_size;    /* bytes that it kept */
} ulna_constant_store;

/* Uninitialised memory, or NULL when there is none. */
void *ulna_constant_store_take(ulna_constant_store *store, size_t size);

/* Frees the unsealed memory that the graph and its bodies no longer read, if enough may have
 * gathered to pay for the search. */
void ulna_constant_store_tidy(ulna_constant_store *store, const ulna_graph *graph);

/* Frees all such memory, keeps the rest for good, and marks the graph's constants as lasting. */
void ulna_constant_store_seal(ulna_constant_store *store, const ulna_graph *graph);

void ulna_constant_store_clear(ulna_constant_store *store);

#endif
