/* A plan's packed weights: each is packed once, then shared by all sessions and all shapes. */
#ifndef ULNA_BACKENDS_WEIGHT_CACHE_H
#define ULNA_BACKENDS_WEIGHT_CACHE_H

#include "base/mapped_file.h"
#include "graph/graph.h"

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

/* Returns NULL when memory runs out. */
ulna_weight_cache *ulna_weight_cache_create(const ulna_allocator *allocator);
void ulna_weight_cache_free(ulna_weight_cache *cache);

/* Gives back the pages of the files: now, since the rewrites have copied what they read, and then
 * each source's once it is packed. */
void ulna_weight_cache_spare_files(ulna_weight_cache *cache, const ulna_mapped_file *files,
                                   size_t count);

/* Makes one block for an empty cache's first weights, so that they can lie in huge pages. Returns
 * false when memory runs out. */
bool ulna_weight_cache_expect(ulna_weight_cache *cache, size_t size);

/* The packed bytes, aligned to ULNA_ALIGNMENT, or NULL when memory runs out. A source that is not
 * lasting is packed into `region` instead. Any thread may call. */
const void *ulna_weight_cache_get(ulna_weight_cache *cache, const ulna_packing *packing,
                                  ulna_region *region);

#endif
