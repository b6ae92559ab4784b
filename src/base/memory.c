/* Allocation: single blocks, buffers that grow, and regions that are freed as a whole. */
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/sanitizer.h"

enum {
    REGION_BLOCK_SIZE = 16384,
    FIRST_ARRAY_CAPACITY = 4,
    HUGE_PAGE_SIZE = 2 << 20,
    LEAST_POPULATED_SIZE = 32 << 10,
    LEAST_DISCARDED_SIZE = 256 << 10, /* a smaller block soon finds another use */
    POPULATE_WRITE = 23, /* Linux's MADV_POPULATE_WRITE, which older C libraries do not name */
};

/* Stands in the first ULNA_ALIGNMENT bytes of each block. */
struct ulna_region_block {
    struct ulna_region_block *previous;
    size_t size;
};

void ulna_advise_pages(const void *memory, size_t size, int advice) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t gap = -(uintptr_t)memory % page;
    if (size >= gap + page) {
        (void)madvise((char *)memory + gap, (size - gap) / page * page, advice);
    }
}

/* Large blocks ask for huge pages, which fault in faster and spare kernels most misses of the
 * address cache. Their other pages, and a middling block's, are fetched in one call, not in a fault
 * each. Where the system declines, nothing is lost. */
static void *system_allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    const size_t huge = size - size % HUGE_PAGE_SIZE;
    void *memory = nullptr;
    if (posix_memalign(&memory, huge > 0 ? HUGE_PAGE_SIZE : alignment, size) != 0) {
        return nullptr;
    }
    if (huge > 0) {
        (void)madvise(memory, huge, MADV_HUGEPAGE);
    }
    if (size - huge >= LEAST_POPULATED_SIZE) {
        ulna_advise_pages((char *)memory + huge, size - huge, POPULATE_WRITE);
    }
    return memory;
}

static void system_release(void *user, void *memory) {
    (void)user;
    free(memory);
}

ulna_allocator ulna_system_allocator(void) {
    return (ulna_allocator){.allocate = system_allocate, .release = system_release};
}

void *ulna_allocate(const ulna_allocator *allocator, size_t size) {
    if (size > PTRDIFF_MAX) {
        return nullptr;
    }
    return allocator->allocate(allocator->user, ulna_max_size(size, 1), ULNA_ALIGNMENT);
}

void *ulna_allocate_zeroed(const ulna_allocator *allocator, size_t count, size_t size) {
    size_t total = 0;
    void *memory =
        ulna_checked_multiply(count, size, &total) ? ulna_allocate(allocator, total) : nullptr;
    return memory == nullptr ? nullptr : memset(memory, 0, total);
}

void ulna_release(const ulna_allocator *allocator, void *memory) {
    if (memory != nullptr) {
        allocator->release(allocator->user, memory);
    }
}

void ulna_release_for_good(const ulna_allocator *allocator, void *memory, size_t size) {
    if (size >= LEAST_DISCARDED_SIZE && ulna_source_of(allocator)->release == system_release) {
        ulna_advise_pages(memory, size, MADV_DONTNEED);
    }
    ulna_release(allocator, memory);
}

bool ulna_buffer_reserve(const ulna_allocator *allocator, ulna_buffer *buffer, size_t size,
                         size_t kept) {
    if (buffer->data != nullptr && size <= buffer->size) {
        return true;
    }
    if (kept == 0) {
        /* The old block goes first, so that the two never count towards the limit together. */
        ulna_release(allocator, buffer->data);
        *buffer = (ulna_buffer){};
    }
    /* A buffer that is being appended to doubles, so that appending stays linear. */
    const size_t capacity = ulna_max_size(size, 2 * kept);
    void *data = ulna_allocate(allocator, capacity);
    if (data == nullptr) {
        return false;
    }
    if (buffer->data != nullptr) {
        memcpy(data, buffer->data, kept);
    }
    ulna_release(allocator, buffer->data);
    *buffer = (ulna_buffer){data, capacity};
    return true;
}

static unsigned char *add_block(ulna_region *region, size_t size) {
    size_t total = 0;
    if (!ulna_checked_add(size, (size_t)ULNA_ALIGNMENT, &total)) {
        return nullptr;
    }
    struct ulna_region_block *block = ulna_allocate(region->allocator, total);
    if (block == nullptr) {
        return nullptr;
    }
    *block = (struct ulna_region_block){region->blocks, total};
    region->blocks = block;
    return (unsigned char *)block + ULNA_ALIGNMENT;
}

/* The sanitizer sees an overrun only where it crosses the end of a block. */
enum { SHARES_BLOCKS = !ULNA_CHECKS_ADDRESSES };

bool ulna_region_reserve(ulna_region *region, size_t size) {
    unsigned char *block = SHARES_BLOCKS ? add_block(region, size) : nullptr;
    if (block != nullptr) {
        region->next = block;
        region->remaining = size;
    }
    return block != nullptr || !SHARES_BLOCKS;
}

static void *take(ulna_region *region, size_t size, size_t alignment) {
    size_t gap = -(uintptr_t)region->next % alignment;
    if (region->next == nullptr || size > region->remaining || gap > region->remaining - size) {
        if (!SHARES_BLOCKS || size > REGION_BLOCK_SIZE / 4) {
            return add_block(region, size);
        }
        if (!ulna_region_reserve(region, REGION_BLOCK_SIZE)) {
            return nullptr;
        }
        gap = 0;
    }
    unsigned char *memory = region->next + gap;
    region->next = memory + size;
    region->remaining -= gap + size;
    return memory;
}

void *ulna_region_array(ulna_region *region, size_t count, size_t size) {
    size_t total = 0;
    if (!ulna_checked_multiply(count, size, &total)) {
        return nullptr;
    }
    void *memory = take(region, total, alignof(max_align_t));
    return memory == nullptr ? nullptr : memset(memory, 0, total);
}

void *ulna_region_bytes(ulna_region *region, size_t size) {
    return take(region, size, ULNA_ALIGNMENT);
}

void *ulna_region_copy(ulna_region *region, const void *source, size_t size) {
    void *memory = take(region, size, alignof(max_align_t));
    return memory == nullptr || size == 0 ? memory : memcpy(memory, source, size);
}

char *ulna_region_text(ulna_region *region, const char *text, size_t length) {
    char *copy = ulna_region_array(region, length + 1, 1);
    return copy == nullptr || length == 0 ? copy : memcpy(copy, text, length);
}

void *ulna_region_grow(ulna_region *region, void *array, size_t count, size_t size) {
    /* Capacities are powers of two, so the count alone says when the array is full. */
    const bool is_full =
        count == 0 || (count >= FIRST_ARRAY_CAPACITY && (count & (count - 1)) == 0);
    if (!is_full) {
        return array;
    }
    void *larger = ulna_region_array(region, ulna_max_size(2 * count, FIRST_ARRAY_CAPACITY), size);
    return larger == nullptr || count == 0 ? larger : memcpy(larger, array, count * size);
}

void ulna_region_clear(ulna_region *region) {
    /* The region itself may live in one of its blocks. */
    const ulna_allocator *allocator = region->allocator;
    struct ulna_region_block *block = region->blocks;
    *region = (ulna_region){.allocator = allocator};
    while (block != nullptr) {
        struct ulna_region_block *previous = block->previous;
        ulna_release_for_good(allocator, block, block->size);
        block = previous;
    }
}
