/* Worker threads that share out the numbered tasks of one job at a time.
 *
 * Each thread is dealt a contiguous share of the tasks, so from layer to layer it meets the rows
 * that are already in its cache. One that runs out steals from the far end of another's share. The
 * caller waits for tasks, never for workers, so a worker that is asleep or has lost its core holds
 * nothing up. Workers spin briefly between jobs, then sleep.
 *
 * A task that a slow core has begun cannot be taken back. So a worker on one is dealt only the
 * tasks that it can finish before the others finish theirs, which may be none, and it never steals.
 *
 * Ordering, in C11's terms, so that it holds on weakly ordered processors:
 * 1. The caller writes the job and `unfinished`, then stores each share with release. Every later
 *    change to a share is a read-modify-write, and so continues that release sequence. A claim
 *    acquires, and therefore sees the job and all that the caller wrote or saw before it. That
 * holds even for a late worker whose old value happens to match the next job's share: its exchange
 * reads the new store, and it reads the job only afterwards.
 * 2. A thread subtracts its tasks from `unfinished` with release, after its last use of the job.
 * The subtractions form one release sequence, so the caller's acquiring load of 0 sees every task's
 *    writes, and the next job's writes cannot overtake any task's reads. With 1, that also orders
 *    one job's tasks before the next job's on any other thread.
 * 3. `in_use` is a lock, which passes all this on from one caller to the next.
 * 4. `generation` and `sleepers` only wake workers, and carry no data: see `announce`.
 */
#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/memory.h"

enum {
    SPIN_NANOSECONDS = 200000, /* bridges the serial steps of a run, but not two camera frames */
    SPINS_BETWEEN_YIELDS = 256,
    SHARE_BITS = 32,
};

typedef struct member {
    /* The tasks left in its share: the first in the low half, the end in the high half. */
    alignas(ULNA_ALIGNMENT) _Atomic uint64_t share;
    ulna_thread_pool *pool;
    pthread_t thread;
    cpu_set_t own_cores;
    cpu_set_t given_cores; /* those, less the caller's */
} member;

struct ulna_thread_pool {
    const ulna_allocator *allocator;
    size_t threads;
    size_t fast_threads; /* the first members, the caller included; the rest are on slow cores */
    double slow_portion; /* of a job, for each of the rest */
    ulna_topology topology;
    int avoided_core; /* that the workers are kept off, or -1 */
    size_t started;   /* members that are running, the caller included */
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    alignas(ULNA_ALIGNMENT) atomic_bool in_use;
    alignas(ULNA_ALIGNMENT) atomic_uint generation; /* rises with each job */
    atomic_uint sleepers;
    atomic_bool stopping;
    ulna_task_function function;
    const void *job;
    alignas(ULNA_ALIGNMENT) _Atomic uint32_t unfinished;
    member members[];
};

/* Yielding now and then lets a thread with real work have the core when there are too few. */
static void relax(unsigned spins) {
    if (spins % SPINS_BETWEEN_YIELDS == 0) {
        sched_yield();
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#elif defined(__arm__) && __ARM_ARCH >= 7
    __asm__ volatile("yield");
#endif
}

static bool claim(member *owner, bool from_front, uint32_t *task) {
    uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed);
    for (;;) {
        const uint32_t first = (uint32_t)share;
        const uint32_t end = (uint32_t)(share >> SHARE_BITS);
        if (first == end) {
            return false;
        }
        const uint64_t rest = from_front ? share + 1 : share - (UINT64_C(1) << SHARE_BITS);
        if (atomic_compare_exchange_weak_explicit(&owner->share, &share, rest, memory_order_acquire,
                                                  memory_order_relaxed)) {
            *task = from_front ? first : end - 1;
            return true;
        }
    }
}

static void work(ulna_thread_pool *pool, size_t self) {
    uint32_t done = 0;
    const size_t shares = self < pool->fast_threads ? pool->threads : 1;
    for (size_t distance = 0; distance < shares; distance++) {
        member *owner = &pool->members[(self + distance) % pool->threads];
        uint32_t task = 0;
        while (claim(owner, distance == 0, &task)) {
            pool->function(pool->job, task, self);
            done++;
        }
    }
    if (done > 0) {
        atomic_fetch_sub_explicit(&pool->unfinished, done, memory_order_release);
    }
}

static void await_generation_after(ulna_thread_pool *pool, unsigned seen) {
    uint64_t deadline = 0;
    for (unsigned spins = 1; atomic_load(&pool->generation) == seen; spins++) {
        relax(spins);
        if (spins == SPINS_BETWEEN_YIELDS) {
            deadline = ulna_nanoseconds() + SPIN_NANOSECONDS;
        } else if (spins % SPINS_BETWEEN_YIELDS == 0 && ulna_nanoseconds() > deadline) {
            pthread_mutex_lock(&pool->mutex);
            atomic_fetch_add(&pool->sleepers, 1);
            while (atomic_load(&pool->generation) == seen) {
                pthread_cond_wait(&pool->wake, &pool->mutex);
            }
            atomic_fetch_sub(&pool->sleepers, 1);
            pthread_mutex_unlock(&pool->mutex);
        }
    }
}

/* Both counters are sequentially consistent: either a worker that is about to sleep sees the new
 * generation, or this sees the sleeper. */
static void announce(ulna_thread_pool *pool) {
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers) > 0) {
        pthread_mutex_lock(&pool->mutex);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->mutex);
    }
}

/* If the system refuses, the worker runs wherever it is put, which costs only time. */
static void give_place(const ulna_thread_pool *pool, size_t index) {
    const ulna_topology *topology = &pool->topology;
    if (topology->slow.count > 0) {
        const ulna_cores *cores = index < pool->fast_threads ? &topology->fast : &topology->slow;
        (void)pthread_setaffinity_np(pool->members[index].thread, sizeof cores->set, &cores->set);
    }
}

/* Cores that differ from those last given were set from outside, and become the worker's own. */
static void keep_off(member *worker, size_t core) {
    cpu_set_t cores;
    if (pthread_getaffinity_np(worker->thread, sizeof cores, &cores) != 0) {
        return;
    }
    if (!CPU_EQUAL(&cores, &worker->given_cores)) {
        worker->own_cores = cores;
    }
    cores = worker->own_cores;
    if (CPU_COUNT(&cores) > 1) {
        CPU_CLR(core, &cores);
    }
    if (pthread_setaffinity_np(worker->thread, sizeof cores, &cores) == 0) {
        worker->given_cores = cores;
    }
}

/* A scheduler often wakes a thread on its waker's core, above all in a virtual machine, and takes
 * milliseconds to part them. So the workers may use each of their cores but the caller's. */
static void keep_workers_off_own_core(ulna_thread_pool *pool) {
    const int core = sched_getcpu();
    if (core == pool->avoided_core || core < 0) {
        return;
    }
    for (size_t index = 1; index < pool->fast_threads; index++) {
        keep_off(&pool->members[index], (size_t)core);
    }
    pool->avoided_core = core;
}

static void *serve(void *argument) {
    member *self = argument;
    ulna_thread_pool *pool = self->pool;
    const size_t number = (size_t)(self - pool->members);
    ulna_swap_float_mode(ULNA_KERNEL_FLOAT_MODE);
    for (;;) {
        const unsigned seen = atomic_load(&pool->generation);
        if (atomic_load(&pool->stopping)) {
            return nullptr;
        }
        work(pool, number);
        await_generation_after(pool, seen);
    }
}

/* Threads beyond the count of cores go with the fast ones. */
static void divide_threads(ulna_thread_pool *pool) {
    const ulna_cores *fast = &pool->topology.fast;
    const ulna_cores *slow = &pool->topology.slow;
    const size_t slow_threads =
        ulna_min_size(pool->threads - ulna_min_size(pool->threads, fast->count), slow->count);
    pool->fast_threads = pool->threads - slow_threads;
    if (slow_threads > 0) {
        const double each = (double)slow->capacity / (double)slow->count;
        pool->slow_portion = each / ((double)fast->capacity + (double)slow_threads * each);
    }
}

ulna_status ulna_thread_pool_create(const ulna_allocator *allocator, size_t threads,
                                    const ulna_topology *topology, ulna_thread_pool **pool,
                                    ulna_error *error) {
    ulna_thread_pool *made =
        ulna_allocate_zeroed(allocator, 1, sizeof *made + threads * sizeof(member));
    if (made == nullptr) {
        return ulna_fail_memory(error);
    }
    made->allocator = allocator;
    made->threads = threads;
    made->avoided_core = -1;
    made->topology = *topology;
    divide_threads(made);
    made->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    made->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (made->started = 1; made->started < threads; made->started++) {
        member *worker = &made->members[made->started];
        worker->pool = made;
        const int cause = pthread_create(&worker->thread, nullptr, serve, worker);
        if (cause != 0) {
            ulna_thread_pool_free(made);
            return ulna_fail(error, ULNA_SYSTEM_ERROR, "cannot start %zu threads: %s", threads,
                             strerror(cause));
        }
        give_place(made, made->started);
    }
    *pool = made;
    return ULNA_OK;
}

void ulna_thread_pool_free(ulna_thread_pool *pool) {
    if (pool == nullptr) {
        return;
    }
    atomic_store(&pool->stopping, true);
    announce(pool);
    for (size_t index = 1; index < pool->started; index++) {
        pthread_join(pool->members[index].thread, nullptr);
    }
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
    ulna_release(pool->allocator, pool);
}

static void deal(ulna_thread_pool *pool, uint32_t count) {
    const uint64_t slow_share = (uint64_t)(count * pool->slow_portion);
    const uint64_t fast_tasks = count - slow_share * (pool->threads - pool->fast_threads);
    uint64_t first = 0;
    for (size_t index = 0; index < pool->threads; index++) {
        const uint64_t end = index < pool->fast_threads
                                 ? fast_tasks * (index + 1) / pool->fast_threads
                                 : first + slow_share;
        atomic_store_explicit(&pool->members[index].share, end << SHARE_BITS | first,
                              memory_order_release);
        first = end;
    }
}

void ulna_thread_pool_run(ulna_thread_pool *pool, ulna_task_function function, const void *job,
                          uint32_t count) {
    if (count < 2 || pool->threads == 1 ||
        atomic_exchange_explicit(&pool->in_use, true, memory_order_acquire)) {
        for (uint32_t task = 0; task < count; task++) {
            function(job, task, 0);
        }
        return;
    }
    pool->function = function;
    pool->job = job;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    deal(pool, count);
    if (pool->avoided_core < 0 || atomic_load_explicit(&pool->sleepers, memory_order_relaxed) > 0) {
        keep_workers_off_own_core(pool);
    }
    announce(pool);
    work(pool, 0);
    for (unsigned spins = 1; atomic_load_explicit(&pool->unfinished, memory_order_acquire) != 0;
         spins++) {
        relax(spins);
    }
    atomic_store_explicit(&pool->in_use, false, memory_order_release);
}
