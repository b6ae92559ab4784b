/* A hash table from names to pointers, with open addressing. */
#include "base/names.h"

#include <string.h>

#include "base/arithmetic.h"

enum { LEAST_CAPACITY = 8 };

typedef struct ulna_names_slot {
    const char *name;
    void *value;
} slot;

/* The slot that holds the name, or the free one where it belongs. */
static slot *locate(const ulna_names *names, const char *name) {
    /* Seeded by an address, so that a file cannot be written to make its names collide. */
    uint64_t hash = (uintptr_t)names->slots;
    for (const char *letter = name; *letter != '\0'; letter++) {
        hash = (hash ^ (unsigned char)*letter) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    for (;; hash++) {
        slot *candidate = &names->slots[hash & (names->capacity - 1)];
        if (candidate->name == nullptr || strcmp(candidate->name, name) == 0) {
            return candidate;
        }
    }
}

static bool grow(ulna_names *names, ulna_region *region) {
    ulna_names grown = {names->count, ulna_max_size(2 * names->capacity, LEAST_CAPACITY)};
    grown.slots = ulna_region_array(region, grown.capacity, sizeof(slot));
    if (grown.slots == nullptr) {
        return false;
    }
    for (size_t index = 0; index < names->capacity; index++) {
        if (names->slots[index].name != nullptr) {
            *locate(&grown, names->slots[index].name) = names->slots[index];
        }
    }
    *names = grown;
    return true;
}

void *ulna_names_find(const ulna_names *names, const char *name) {
    return names->count == 0 ? nullptr : locate(names, name)->value;
}

bool ulna_names_put(ulna_names *names, ulna_region *region, const char *name, void *value) {
    if (2 * names->count >= names->capacity && !grow(names, region)) {
        return false;
    }
    slot *place = locate(names, name);
    names->count += place->name == nullptr;
    *place = (slot){name, value};
    return true;
}
