/* The thread pool, and the context that owns it. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/trial.h"

enum { THREADS = 3, MOST_TASKS = 70, JOBS = 300 };

typedef struct tally {
    ulna_thread_pool *pool;
    atomic_int runs[MOST_TASKS];
    atomic_bool is_busy[THREADS];
    atomic_int faults;
} tally;

static void count_task(const void *job, size_t task, size_t thread) {
    tally *counts = *(tally *const *)job;
    if (thread >= THREADS || task >= MOST_TASKS ||
        atomic_exchange(&counts->is_busy[thread], true)) {
        counts->faults++;
        return;
    }
    counts->runs[task]++;
    counts->is_busy[thread] = false;
}

static void *run_jobs(void *argument) {
    tally *counts = argument;
    for (uint32_t job = 0; job < JOBS; job++) {
        const uint32_t task_count = job % MOST_TASKS;
        ulna_thread_pool_run(counts->pool, count_task, &counts, task_count);
        for (uint32_t task = 0; task < MOST_TASKS; task++) {
            counts->faults += atomic_exchange(&counts->runs[task], 0) != (task < task_count);
        }
    }
    return nullptr;
}

static ulna_context *context_with(size_t threads) {
    ulna_context *context = nullptr;
    ulna_error error;
    assert_success(
        ulna_context_create(&(ulna_context_options){.threads = threads}, &context, &error), &error);
    assert_int_equal(ulna_context_threads(context), threads);
    return context;
}

static void each_task_runs_once_before_the_call_returns(void **state) {
    (void)state;
    for (size_t threads = 1; threads <= THREADS; threads++) {
        ulna_context *context = context_with(threads);
        tally counts = {.pool = context->pool};
        run_jobs(&counts);
        assert_int_equal(counts.faults, 0);
        ulna_context_free(context);
    }
}

static void two_callers_may_share_a_pool(void **state) {
    (void)state;
    ulna_context *context = context_with(THREADS);
    tally counts[] = {{.pool = context->pool}, {.pool = context->pool}};
    pthread_t other;
    assert_int_equal(pthread_create(&other, nullptr, run_jobs, &counts[0]), 0);
    run_jobs(&counts[1]);
    pthread_join(other, nullptr);
    assert_int_equal(counts[0].faults + counts[1].faults, 0);
    ulna_context_free(context);
}

/* Plain memory, so that ThreadSanitizer judges the pool's ordering by C11's rules. */
typedef struct relay {
    const int *before;
    int *after;
    size_t *threads;   /* by task */
    cpu_set_t *places; /* by thread */
} relay;

static void pass_on(const void *job, size_t task, size_t thread) {
    const relay *leg = job;
    leg->after[task] = leg->before[MOST_TASKS - 1 - task] + 1;
    leg->threads[task] = thread;
    sched_getaffinity(0, sizeof leg->places[thread], &leg->places[thread]);
    sched_yield();
}

static void a_job_sees_all_that_the_one_before_wrote(void **state) {
    (void)state;
    ulna_context *context = context_with(THREADS);
    int values[2][MOST_TASKS] = {};
    size_t threads[MOST_TASKS];
    cpu_set_t places[THREADS];
    for (int job = 0; job < JOBS; job++) {
        const relay leg = {values[job % 2], values[1 - job % 2], threads, places};
        ulna_thread_pool_run(context->pool, pass_on, &leg, MOST_TASKS);
        for (size_t task = 0; task < MOST_TASKS; task++) {
            assert_int_equal(leg.after[task], job + 1);
        }
    }
    ulna_context_free(context);
}

/* One allowed core poses as a slow one, with half the capacity of each of two fast ones. */
static ulna_topology uneven_topology(void) {
    ulna_topology topology = {.fast = {.count = 2, .capacity = 2048},
                              .slow = {.count = 1, .capacity = 512}};
    assert_int_equal(sched_getaffinity(0, sizeof topology.fast.set, &topology.fast.set), 0);
    CPU_SET((size_t)sched_getcpu(), &topology.slow.set);
    return topology;
}

static void a_slow_core_takes_no_more_than_its_fifth_of_a_job(void **state) {
    (void)state;
    enum { SLOW = THREADS - 1 };
    const ulna_topology topology = uneven_topology();
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_thread_pool *pool = nullptr;
    assert_int_equal(ulna_thread_pool_create(&allocator, THREADS, &topology, &pool, nullptr),
                     ULNA_OK);
    int values[2][MOST_TASKS] = {};
    size_t threads[MOST_TASKS];
    cpu_set_t places[THREADS];
    const relay leg = {values[0], values[1], threads, places};
    bool slow_core_has_worked = false;
    for (uint32_t job = 0; job < JOBS || !slow_core_has_worked; job++) {
        const uint32_t count = job % MOST_TASKS;
        ulna_thread_pool_run(pool, pass_on, &leg, count);
        for (uint32_t task = 0; task < count; task++) {
            assert_true(threads[task] != SLOW || task >= count - count / 5);
            slow_core_has_worked |= threads[task] == SLOW;
        }
    }
    assert_true(CPU_EQUAL(&places[SLOW], &topology.slow.set));

    tally counts = {.pool = pool};
    run_jobs(&counts);
    assert_int_equal(counts.faults, 0);
    ulna_thread_pool_free(pool);
}

/* A worker is moved only as it wakes, and shows where it may run only when it takes a task. */
static bool worker_comes_to_have(ulna_thread_pool *pool, const cpu_set_t *cores) {
    enum { MOST_TRIES = 30000, PAUSE_MICROSECONDS = 1000 };
    int values[2][MOST_TASKS] = {};
    size_t threads[MOST_TASKS];
    cpu_set_t places[THREADS] = {};
    const relay leg = {values[0], values[1], threads, places};
    for (int tried = 0; tried < MOST_TRIES && !CPU_EQUAL(&places[1], cores); tried++) {
        usleep(PAUSE_MICROSECONDS);
        ulna_thread_pool_run(pool, pass_on, &leg, MOST_TASKS);
    }
    return CPU_EQUAL(&places[1], cores);
}

static void a_worker_gets_back_the_core_that_a_pinned_caller_has_left(void **state) {
    (void)state;
    const ulna_topology topology = ulna_own_topology();
    const cpu_set_t *all = &topology.fast.set;
    if (CPU_COUNT(all) < 2 || topology.slow.count > 0) {
        skip();
    }
    ulna_context *context = context_with(2);
    bool has_followed = true;
    for (size_t core = 0, tried = 0; tried < 2; core++) {
        if (CPU_ISSET(core, all)) {
            cpu_set_t own = {};
            cpu_set_t others = *all;
            CPU_SET(core, &own);
            CPU_CLR(core, &others);
            assert_int_equal(sched_setaffinity(0, sizeof own, &own), 0);
            has_followed &= worker_comes_to_have(context->pool, &others);
            tried++;
        }
    }
    assert_int_equal(sched_setaffinity(0, sizeof *all, all), 0);
    ulna_context_free(context);
    assert_true(has_followed);
}

static void a_context_refuses_wrong_options(void **state) {
    (void)state;
    ulna_context *context = nullptr;
    ulna_error error;
    ulna_context_options options = {.threads = ULNA_MAX_THREADS + 1};
    assert_failure(ulna_context_create(&options, &context, &error), &error, ULNA_INVALID_ARGUMENT,
                   "the most is");
    options = (ulna_context_options){.allocator.allocate = ulna_system_allocator().allocate};
    assert_failure(ulna_context_create(&options, &context, &error), &error, ULNA_INVALID_ARGUMENT,
                   "both");
    assert_null(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_before_the_call_returns),
        cmocka_unit_test(two_callers_may_share_a_pool),
        cmocka_unit_test(a_job_sees_all_that_the_one_before_wrote),
        cmocka_unit_test(a_slow_core_takes_no_more_than_its_fifth_of_a_job),
        cmocka_unit_test(a_worker_gets_back_the_core_that_a_pinned_caller_has_left),
        cmocka_unit_test(a_context_refuses_wrong_options),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
