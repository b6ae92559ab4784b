/* Owns the large constants that rewrites make, so that those which are used up can be freed. */
#ifndef ULNA_PASSES_CONSTANT_STORE_H
#define ULNA_PASSES_CONSTANT_STORE_H

#include "base/mapped_file.h"
#include "graph/graph.h"

/* What rewrites have spent. */
typedef struct ulna_effort {
    double steps;    /* on constants */
    uint64_t copied; /* bytes of bodies */
} ulna_effort;

/* Start one as {.allocator = ...}, with the model's files if it has any. */
typedef struct ulna_constant_store {
    const ulna_allocator *allocator;
    const ulna_mapped_file *files;
    size_t file_count;
    ulna_buffer entries;
    size_t count;
    size_t sealed_count; /* the first few belong to finished graphs */
    size_t fresh_size;   /* bytes taken since the last collection */
    size_t kept_size;    /* bytes that it kept */
    ulna_effort effort;  /* on all the plan's graphs */
} ulna_constant_store;

/* Uninitialised memory, or null when there is none. */
void *ulna_constant_store_take(ulna_constant_store *store, size_t size);

/* Frees the unsealed memory that the graph and its bodies no longer read, if enough may have
 * gathered to pay for the search. */
void ulna_constant_store_tidy(ulna_constant_store *store, const ulna_graph *graph);

/* Frees all such memory, keeps the rest for good, and marks the graph's constants as lasting. */
void ulna_constant_store_seal(ulna_constant_store *store, const ulna_graph *graph);

/* Gives back the pages of a range that lies in one of the files. They return if it is read. */
void ulna_constant_store_spare_pages(const ulna_constant_store *store, const void *data,
                                     size_t size);

/* Lets each of the store's constants be spent that has one use in this sealed graph. The graph must
 * have no bodies, and be compiled just as it is by every session. */
void ulna_constant_store_offer(ulna_constant_store *store, const ulna_graph *graph);

/* Frees a lasting constant's data if it is on offer. Returns whether it is gone, now or before. */
bool ulna_constant_store_spend(ulna_constant_store *store, const void *data);
bool ulna_constant_store_is_spent(const ulna_constant_store *store, const void *data);

void ulna_constant_store_clear(ulna_constant_store *store);

#endif
