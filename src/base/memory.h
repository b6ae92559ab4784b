/* Allocation: single blocks, buffers that grow, and regions that are freed as a whole. */
#ifndef ULNA_BASE_MEMORY_H
#define ULNA_BASE_MEMORY_H

#include <ulna/ulna.h>

/* A cache line, and the widest vector. */
enum { ULNA_ALIGNMENT = 64 };

ulna_allocator ulna_system_allocator(void);

/* Gives madvise the whole pages of a range. */
void ulna_advise_pages(const void *memory, size_t size, int advice);

/* Uninitialised memory aligned to ULNA_ALIGNMENT; null only on failure, even for no bytes. */
void *ulna_allocate(const ulna_allocator *allocator, size_t size);
void *ulna_allocate_zeroed(const ulna_allocator *allocator, size_t count, size_t size);
void ulna_release(const ulna_allocator *allocator, void *memory);

/* The same for a block that nothing is likely to reuse, whose pages the C library might keep. */
void ulna_release_for_good(const ulna_allocator *allocator, void *memory, size_t size);

/* Makes a buffer hold at least `size` bytes, keeping its first `kept`. On failure it is unchanged
 * or, if nothing was to be kept, empty. */
bool ulna_buffer_reserve(const ulna_allocator *allocator, ulna_buffer *buffer, size_t size,
                         size_t kept);

/* Owns many allocations with one lifetime. Start one as {.allocator = ...}. */
typedef struct ulna_region {
    const ulna_allocator *allocator;
    struct ulna_region_block *blocks;
    unsigned char *next;
    size_t remaining;
} ulna_region;

/* Each returns null only on failure. Zeroed memory for `count` objects, aligned for any of them: */
void *ulna_region_array(ulna_region *region, size_t count, size_t size);
/* Uninitialised memory aligned to ULNA_ALIGNMENT: */
void *ulna_region_bytes(ulna_region *region, size_t size);
void *ulna_region_copy(ulna_region *region, const void *source, size_t size);
char *ulna_region_text(ulna_region *region, const char *text, size_t length);

/* Starts a block that so many bytes of what follows can share. */
bool ulna_region_reserve(ulna_region *region, size_t size);

/* Returns an array with room for one more than the `count` elements that it holds. The array must
 * have been grown from null by this call alone. */
void *ulna_region_grow(ulna_region *region, void *array, size_t count, size_t size);

/* Frees everything, and leaves the region ready for use. */
void ulna_region_clear(ulna_region *region);

#endif
