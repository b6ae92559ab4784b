/* A context's limits, and the allocator that keeps it within the one on memory. */
#include "base/limits.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/context.h"
#include "base/memory.h"
#include "base/quotas.h"
#include "base/sanitizer.h"

/* That on memory is the machine's, which is looked up only when it matters. */
static const ulna_limits DEFAULT_LIMITS = {
    .memory = SIZE_MAX,
    .tensor_size = (size_t)1 << (SIZE_MAX > UINT32_MAX ? 34 : 30),
    .nodes = 1 << 22,
    .nesting = 64,
    .expansion = 128 << 20,
    .folding = 1 << 23,
};

/* Each level takes room on the stack. */
enum { DEEPEST_NESTING = 256 };

/* Looking the machine's memory up takes some 40 system calls, which a small model is spared. */
enum { SURE_MEMORY = 16 << 20 };

/* A header stands before each block. It starts with the size of the two together. */
enum { HEADER_SIZE = ULNA_ALIGNMENT };

typedef struct account {
    ulna_allocator source;
    ulna_limits limits;
    pthread_mutex_t settling; /* guards limits.memory, which is 0 until it is known */
    atomic_size_t bound;      /* that limit or, until then, SURE_MEMORY */
    atomic_size_t held;
    atomic_size_t refused; /* the size of the last block that failed, if the limit was the cause */
} account;

static size_t machine_memory(void) {
    size_t size = 0;
    const bool fits = ulna_checked_multiply(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE), &size);
    return ulna_min_size(fits ? size : SIZE_MAX, ulna_memory_quota(""));
}

static size_t given_or(size_t given, size_t usual) {
    return given != 0 ? given : usual;
}

static ulna_limits complete(const ulna_limits *given) {
    return (ulna_limits){
        .memory = given->memory,
        .tensor_size = given_or(given->tensor_size, DEFAULT_LIMITS.tensor_size),
        .nodes = given_or(given->nodes, DEFAULT_LIMITS.nodes),
        .nesting = ulna_min_size(given_or(given->nesting, DEFAULT_LIMITS.nesting), DEEPEST_NESTING),
        .expansion = given_or(given->expansion, DEFAULT_LIMITS.expansion),
        .folding = given_or(given->folding, DEFAULT_LIMITS.folding),
    };
}

static const ulna_limits *settle(account *books) {
    pthread_mutex_lock(&books->settling);
    if (books->limits.memory == 0) {
        books->limits.memory = ulna_max_size(machine_memory(), SURE_MEMORY);
        atomic_store(&books->bound, books->limits.memory);
    }
    pthread_mutex_unlock(&books->settling);
    return &books->limits;
}

static bool charge(account *books, size_t size) {
    size_t held = atomic_load(&books->held);
    do {
        if (size > atomic_load(&books->bound) - held && size > settle(books)->memory - held) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&books->held, &held, held + size));
    return true;
}

static void *allocate_within_limit(void *user, size_t size, size_t alignment) {
    account *books = user;
    const size_t total = HEADER_SIZE + size;
    if (!charge(books, total)) {
        atomic_store(&books->refused, size);
        return nullptr;
    }
    size_t *header = books->source.allocate(books->source.user, total, alignment);
    if (header == nullptr) {
        atomic_fetch_sub(&books->held, total);
        atomic_store(&books->refused, 0);
        return nullptr;
    }
    *header = total;
    ULNA_POISON(header + 1, HEADER_SIZE - sizeof *header);
    return (unsigned char *)header + HEADER_SIZE;
}

static void release_to_source(void *user, void *memory) {
    account *books = user;
    const ulna_allocator source = books->source;
    size_t *header = (void *)((unsigned char *)memory - HEADER_SIZE);
    const size_t total = *header;
    ULNA_UNPOISON(header, HEADER_SIZE);
    ulna_release(&source, header);
    if (atomic_fetch_sub(&books->held, total) == total) {
        ulna_release(&source, books);
    }
}

static ulna_status explain(account *books, ulna_status status, ulna_error *error) {
    const size_t refused = status == ULNA_OUT_OF_MEMORY ? atomic_load(&books->refused) : 0;
    if (refused != 0 && error != nullptr) {
        const ulna_error cause = *error;
        ulna_error_set(error, status,
                       "%.800s; the limit on memory is %zu bytes, and left no room for %zu more",
                       cause.message, atomic_load(&books->bound), refused);
    }
    return status;
}

ulna_status ulna_limited_allocator_create(const ulna_allocator *source, const ulna_limits *limits,
                                          size_t size, void **first, ulna_allocator *limited,
                                          ulna_error *error) {
    account *books = ulna_allocate(source, sizeof *books);
    if (books == nullptr) {
        return ulna_fail_memory(error);
    }
    *books = (account){*source, complete(limits), PTHREAD_MUTEX_INITIALIZER,
                       given_or(limits->memory, SURE_MEMORY)};
    *limited = (ulna_allocator){allocate_within_limit, release_to_source, books};
    *first = ulna_allocate(limited, size);
    if (*first != nullptr) {
        return ULNA_OK;
    }
    const ulna_status status = explain(books, ulna_fail_memory(error), error);
    ulna_release(source, books);
    return status;
}

static const account *account_of(const ulna_allocator *allocator) {
    return allocator->allocate == allocate_within_limit ? allocator->user : nullptr;
}

const ulna_limits *ulna_limits_of(const ulna_allocator *allocator) {
    const account *books = account_of(allocator);
    return books == nullptr ? &DEFAULT_LIMITS : &books->limits;
}

const ulna_limits *ulna_settled_limits(const ulna_allocator *limited) {
    return settle(limited->user);
}

size_t ulna_memory_held(const ulna_allocator *limited) {
    account *books = limited->user;
    return atomic_load(&books->held);
}

ulna_status ulna_explain_memory(const ulna_context *context, ulna_status status,
                                ulna_error *error) {
    return explain(context->allocator.user, status, error);
}

const ulna_allocator *ulna_source_of(const ulna_allocator *allocator) {
    const account *books = account_of(allocator);
    return books == nullptr ? allocator : &books->source;
}
