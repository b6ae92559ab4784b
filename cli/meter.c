/* An allocator that counts what the library holds. */
#include "meter.h"

#include <malloc.h>
#include <stdlib.h>

static void *allocate(void *user, size_t size, size_t alignment) {
    memory_meter *meter = user;
    void *memory = nullptr;
    if (posix_memalign(&memory, alignment, size) != 0)
        return nullptr;
    g_mutex_lock(&meter->lock);
    meter->held += malloc_usable_size(memory);
    meter->peak = MAX(meter->peak, meter->held);
    g_mutex_unlock(&meter->lock);
    return memory;
}

static void release(void *user, void *memory) {
    memory_meter *meter = user;
    g_mutex_lock(&meter->lock);
    meter->held -= malloc_usable_size(memory);
    g_mutex_unlock(&meter->lock);
    free(memory);
}

ulna_allocator ulna_cli_metered_allocator(memory_meter *meter) {
    return (ulna_allocator){allocate, release, meter};
}
