/* A plan's packed weights: each is packed once, then shared by all sessions and all shapes. */
#ifndef ULNA_BACKENDS_WEIGHT_CACHE_H
#define ULNA_BACKENDS_WEIGHT_CACHE_H

#include "passes/constant_store.h"

typedef struct ulna_weight_cache ulna_weight_cache;

enum { ULNA_PACKING_PARAMETERS = 40 };

/* The source's data, the function and the parameters must together determine the packed bytes. */
typedef struct ulna_packing {
    const ulna_value *source;
    int64_t parameters[ULNA_PACKING_PARAMETERS];
    size_t size;
    void (*pack)(const void *job, void *packed);
    const void *job;
} ulna_packing;

/* Returns null when memory runs out. */
ulna_weight_cache *ulna_weight_cache_create(const ulna_allocator *allocator);
void ulna_weight_cache_free(ulna_weight_cache *cache);

/* Takes charge of a store that the rewrites are done with. The pages of its files are given back:
 * now, since the rewrites have copied what they read, and then each source's once it is packed. */
void ulna_weight_cache_adopt(ulna_weight_cache *cache, ulna_constant_store *store);

/* Says that a constant's reader is compiled, and that compiling it again would only ask for the
 * same packings. If the store has it on offer, its data is freed and the value marked as spent. */
void ulna_weight_cache_spend(ulna_weight_cache *cache, ulna_value *source);

/* Makes one block for an empty cache's first weights, so that they can lie in huge pages. Returns
 * false when memory runs out. */
bool ulna_weight_cache_expect(ulna_weight_cache *cache, size_t size);

/* The packed bytes, aligned to ULNA_ALIGNMENT, or null when memory runs out. A source that is not
 * lasting is packed into `region` instead. Any thread may call. */
const void *ulna_weight_cache_get(ulna_weight_cache *cache, const ulna_packing *packing,
                                  ulna_region *region);

#endif
