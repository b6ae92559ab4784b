/* Hashing for tables. */
#ifndef ULNA_BASE_HASH_H
#define ULNA_BASE_HASH_H

#include <stdint.h>

/* Mixes one more word into a hash. The multiplier is 2^64 over the golden ratio. */
static inline uint64_t ulna_hash(uint64_t hash, uint64_t word) {
    const uint64_t product = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return product ^ (product >> 32);
}

#endif
