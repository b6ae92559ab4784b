/* A hash table of packed weights, behind one lock. */
#include "backends/weight_cache.h"

#include <pthread.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/hash.h"

enum {
    FIRST_CAPACITY = 64,
    /* Packing would only fault most of a smaller file in again. */
    LEAST_SPARED_FILE_SIZE = 1 << 20,
};

typedef struct entry {
    const void *source;
    void (*pack)(const void *job, void *packed);
    int64_t parameters[ULNA_PACKING_PARAMETERS];
    size_t size;
    void *packed; /* null in a vacant entry */
} entry;

struct ulna_weight_cache {
    ulna_constant_store *store; /* or null */
    pthread_mutex_t lock;
    ulna_region region;
    size_t count;
    size_t capacity; /* a power of two, and at least twice the count */
    entry *entries;
};

ulna_weight_cache *ulna_weight_cache_create(const ulna_allocator *allocator) {
    ulna_weight_cache *cache = ulna_allocate_zeroed(allocator, 1, sizeof *cache);
    if (cache == nullptr || pthread_mutex_init(&cache->lock, nullptr) != 0) {
        ulna_release(allocator, cache);
        return nullptr;
    }
    cache->region.allocator = allocator;
    return cache;
}

void ulna_weight_cache_adopt(ulna_weight_cache *cache, ulna_constant_store *store) {
    cache->store = store;
    for (size_t index = 0; index < store->file_count; index++) {
        const ulna_mapped_file *file = &store->files[index];
        if (file->size >= LEAST_SPARED_FILE_SIZE) {
            ulna_release_pages(file, file->data, file->size);
        }
    }
}

void ulna_weight_cache_spend(ulna_weight_cache *cache, ulna_value *source) {
    /* One that is not lasting may have been given the address of one that was spent. */
    if (cache->store != nullptr && source->is_lasting) {
        pthread_mutex_lock(&cache->lock);
        source->is_spent = ulna_constant_store_spend(cache->store, source->tensor.data);
        pthread_mutex_unlock(&cache->lock);
    }
}

void ulna_weight_cache_free(ulna_weight_cache *cache) {
    if (cache != nullptr) {
        pthread_mutex_destroy(&cache->lock);
        ulna_region_clear(&cache->region);
        ulna_release(cache->region.allocator, cache->entries);
        ulna_release(cache->region.allocator, cache);
    }
}

static bool same_key(const entry *a, const entry *b) {
    return a->source == b->source && a->pack == b->pack && a->size == b->size &&
           memcmp(a->parameters, b->parameters, sizeof a->parameters) == 0;
}

/* The entry with that key, or the vacant one where it belongs. */
static entry *find(entry *entries, size_t capacity, const entry *key) {
    uint64_t hash = ulna_hash((uintptr_t)key->source, (uintptr_t)key->pack);
    for (size_t index = 0; index < ULNA_PACKING_PARAMETERS; index++) {
        hash = ulna_hash(hash, (uint64_t)key->parameters[index]);
    }
    size_t place = (size_t)hash & (capacity - 1);
    while (entries[place].packed != nullptr && !same_key(&entries[place], key)) {
        place = (place + 1) & (capacity - 1);
    }
    return &entries[place];
}

static bool grow(ulna_weight_cache *cache) {
    const size_t capacity = ulna_max_size(2 * cache->capacity, FIRST_CAPACITY);
    entry *entries = ulna_allocate_zeroed(cache->region.allocator, capacity, sizeof *entries);
    if (entries == nullptr) {
        return false;
    }
    for (size_t index = 0; index < cache->capacity; index++) {
        if (cache->entries[index].packed != nullptr) {
            *find(entries, capacity, &cache->entries[index]) = cache->entries[index];
        }
    }
    ulna_release(cache->region.allocator, cache->entries);
    cache->entries = entries;
    cache->capacity = capacity;
    return true;
}

static void *pack_into(ulna_region *region, const ulna_packing *packing) {
    void *packed = ulna_region_bytes(region, packing->size);
    if (packed != nullptr) {
        packing->pack(packing->job, packed);
    }
    return packed;
}

static const void *find_or_pack(ulna_weight_cache *cache, const ulna_packing *packing) {
    if (2 * cache->count >= cache->capacity && !grow(cache)) {
        return nullptr;
    }
    entry key = {
        .source = packing->source->tensor.data, .pack = packing->pack, .size = packing->size};
    memcpy(key.parameters, packing->parameters, sizeof key.parameters);
    entry *found = find(cache->entries, cache->capacity, &key);
    /* A compilation that has run out of memory may go on to ask for a packing of its own. */
    if (found->packed != nullptr ||
        (cache->store != nullptr && ulna_constant_store_is_spent(cache->store, key.source))) {
        return found->packed;
    }
    key.packed = pack_into(&cache->region, packing);
    cache->count += key.packed != nullptr;
    *found = key;
    if (cache->store != nullptr) {
        ulna_constant_store_spare_pages(cache->store, key.source,
                                        ulna_tensor_size(&packing->source->tensor));
    }
    return found->packed;
}

bool ulna_weight_cache_expect(ulna_weight_cache *cache, size_t size) {
    pthread_mutex_lock(&cache->lock);
    const bool has_room =
        size == 0 || cache->region.blocks != nullptr || ulna_region_reserve(&cache->region, size);
    pthread_mutex_unlock(&cache->lock);
    return has_room;
}

const void *ulna_weight_cache_get(ulna_weight_cache *cache, const ulna_packing *packing,
                                  ulna_region *region) {
    if (!packing->source->is_lasting) {
        return pack_into(region, packing);
    }
    pthread_mutex_lock(&cache->lock);
    const void *packed = find_or_pack(cache, packing);
    pthread_mutex_unlock(&cache->lock);
    return packed;
}
