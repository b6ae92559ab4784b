/* Memory beside an inaccessible page, so that a stray access stops the test. */
#include "support/guard.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/graphs.h"

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void allow(const guarded *memory, int access) {
    const size_t page = page_size();
    assert_int_equal(mprotect(memory->mapping + page, memory->mapped - 2 * page, access), 0);
}

guarded guard(size_t size, bool touches_end) {
    const size_t page = page_size();
    const size_t usable = ulna_round_up(size + 1, page);
    guarded memory = {
        mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        usable + 2 * page};
    assert_true(memory.mapping != MAP_FAILED);
    allow(&memory, PROT_READ | PROT_WRITE);
    memory.data = memory.mapping + page + (touches_end ? usable - size : 0);
    return memory;
}

guarded guard_copy(const void *data, size_t size, bool touches_end) {
    const guarded memory = guard(size, touches_end);
    memcpy(memory.data, data, size);
    allow(&memory, PROT_READ);
    return memory;
}

void unguard(guarded *memory) {
    if (memory->mapping != nullptr) {
        munmap(memory->mapping, memory->mapped);
    }
    *memory = (guarded){};
}
