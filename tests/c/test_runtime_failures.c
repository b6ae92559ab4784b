/* Each allocation and each start of a thread fails in turn, through load, plan and run. The call
 * then gives an error or the usual result, can be made again, and leaks nothing.
 *
 * Arguments name the model files to try in place of the usual tests. With ULNA_TEST_OPENCL set, it
 * is `opencl` that runs them. Under the address sanitizer a region's every allocation is a block of
 * its own, so only that build makes them all fail.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/files.h"
#include "support/random/graph.h"
#include "support/trial.h"

/* ---- Allocations ---- */

/* The cost grows as the square of a step's calls. So a large model is tried up to its refusal, and
 * a long step's later calls are only sampled. */
static const ulna_limits LIMITS = {.tensor_size = 1 << 20, .nodes = 200, .expansion = 1 << 18};
enum { MOST_STEPS = 500, MOST_CALLS_IN_TURN = 2000 };

typedef enum phase { LOADING, PLANNING, OPENING, RUNNING, PHASES } phase;

typedef struct subject {
    const char *name; /* a path, unless there are bytes */
    ulna_buffer bytes;
    const ulna_tensor *inputs;
    ledger counts;
    ulna_context *context;
    ulna_plan_options options;
    trial tried;
} subject;

static size_t failure_count;

/* A file's loop may be endless on the inputs that it is given here. */
static bool has_run_enough(void *steps) {
    return ++*(size_t *)steps > MOST_STEPS;
}

static ulna_status take_step(subject *self, phase step) {
    size_t steps = 0;
    const ulna_run_options bounded_run = {.should_stop = has_run_enough, .user = &steps};
    trial *tried = &self->tried;
    switch (step) {
    case LOADING:
        return self->bytes.data == nullptr
                   ? ulna_model_load(self->context, self->name, &tried->model, &tried->error)
                   : ulna_model_load_bytes(self->context, self->bytes.data, self->bytes.size,
                                           &tried->model, &tried->error);
    case PLANNING:
        return ulna_plan_create(tried->model, &self->options, &tried->plan, &tried->error);
    case OPENING:
        return ulna_session_create(tried->plan, &tried->session, &tried->error);
    default:
        return ulna_session_run(tried->session, self->inputs,
                                ulna_model_signature(tried->model, 0)->input_count, &bounded_run,
                                &tried->error);
    }
}

/* What a model comes to: a digest of its outputs, or the status that stopped it. */
static uint64_t finish_from(subject *self, phase step) {
    ulna_status status = ULNA_OK;
    for (; step < PHASES && status == ULNA_OK; step++) {
        status = take_step(self, step);
    }
    return status == ULNA_OK ? output_digest(self->tried.session) : status;
}

/* A run packs weights into the plan, so only the model can be kept for the next attempt. */
static void go_back_to(subject *self, phase step) {
    ulna_model *model = step > LOADING ? self->tried.model : nullptr;
    self->tried.model = step > LOADING ? nullptr : self->tried.model;
    end_trial(&self->tried);
    self->tried = (trial){model};
    for (phase earlier = model == nullptr ? LOADING : PLANNING; earlier < step; earlier++) {
        assert_success(take_step(self, earlier), &self->tried.error);
    }
}

/* Returns false if the step makes fewer calls than that. */
static bool fail_one(subject *self, phase step, size_t call, bool keeps_failing, uint64_t usual) {
    go_back_to(self, step);
    ledger *counts = &self->counts;
    counts->failing_call = counts->calls + call;
    counts->keeps_failing = keeps_failing;
    const ulna_status status = take_step(self, step);
    const bool has_failed = counts->calls >= counts->failing_call;
    counts->failing_call = 0;
    counts->keeps_failing = false;
    const ulna_error *error = &self->tried.error;
    if (status == ULNA_OUT_OF_MEMORY ? !has_failed || strstr(error->message, "memory") == nullptr
                                     : status != ULNA_OK && status != usual) {
        fail_msg("%s, step %d, call %zu: status %d, %s", self->name, step, call, status,
                 error->message);
    }
    /* A load that fails leaves nothing behind for the next to depend on. */
    if ((status == ULNA_OK || step > PLANNING) &&
        finish_from(self, status == ULNA_OK ? step + 1 : step) != usual) {
        fail_msg("%s, step %d, call %zu: the result has changed", self->name, step, call);
    }
    failure_count += has_failed;
    return has_failed;
}

static bool has_reached(const trial *tried, phase step) {
    const void *const made[] = {tried, tried->model, tried->plan, tried->session};
    return made[step] != nullptr;
}

static void fail_each_allocation(subject self) {
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_region region = {.allocator = &allocator};
    const ulna_context_options options = {
        .threads = 1, .allocator = ledger_allocator(&self.counts), .limits = LIMITS};
    assert_success(ulna_context_create(&options, &self.context, &self.tried.error),
                   &self.tried.error);
    if (getenv("ULNA_TEST_OPENCL") != nullptr) {
        assert_success(
            ulna_device_open(self.context, nullptr, &self.options.device, &self.tried.error),
            &self.tried.error);
        self.options.backends = "opencl,cpu";
    }
    uint64_t usual = take_step(&self, LOADING);
    if (usual == ULNA_OK) {
        self.inputs = self.inputs != nullptr ? self.inputs : inputs_for(self.tried.model, &region);
        usual = finish_from(&self, PLANNING);
    }
    const trial reached = self.tried;
    for (phase step = LOADING; step < PHASES && has_reached(&reached, step); step++) {
        for (size_t call = 1; fail_one(&self, step, call, false, usual);
             call += call < MOST_CALLS_IN_TURN ? 1 : call / 4) {
            fail_one(&self, step, call, true, usual);
        }
    }
    end_trial(&self.tried);
    ulna_device_free(self.options.device);
    ulna_context_free(self.context);
    ulna_region_clear(&region);
    if (self.counts.live_blocks != 0) {
        fail_msg("%s: %zu blocks have leaked", self.name, self.counts.live_blocks);
    }
}

static void any_allocation_may_fail_for_a_file(void **state) {
    size_t count = 0;
    failure_count = 0;
    for (char **paths = *state; paths[count] != nullptr; count++) {
        fail_each_allocation((subject){paths[count]});
    }
    print_message("%zu failures in %zu files\n", failure_count, count);
    assert_true(failure_count > count);
}

/* The even seeds give small graphs. */
static void any_allocation_may_fail_for_a_random_graph(void **state) {
    (void)state;
    const char *asked = getenv("ULNA_TEST_GRAPHS");
    const uint64_t count = asked == nullptr ? 40 : strtoull(asked, nullptr, 10);
    const ulna_allocator allocator = ulna_system_allocator();
    failure_count = 0;
    for (uint64_t seed = 0; seed < 2 * count; seed += 2) {
        random_graph graph;
        ulna_byte_stream file = {&allocator};
        char name[32];
        (void)snprintf(name, sizeof name, "seed %zu", (size_t)seed);
        ledger counts = {};
        ulna_context *context = ledger_context(&counts);
        make_random_graph(context, seed, &graph);
        write_model(graph.model, &file);
        fail_each_allocation((subject){name, {file.buffer.data, file.size}, graph.inputs[0]});
        ulna_stream_clear(&file);
        free_random_graph(&graph);
        ulna_context_free(context);
    }
    print_message("%zu failures\n", failure_count);
}

/* ---- Threads ---- */

static size_t starts_left = SIZE_MAX;
static size_t live_threads;

/* NOLINTBEGIN(misc-use-internal-linkage,readability-identifier-naming): the linker's names. */
typedef int starter(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
typedef int joiner(pthread_t, void **);
starter __real_pthread_create, __wrap_pthread_create;
joiner __real_pthread_join, __wrap_pthread_join;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    if (starts_left-- == 0) {
        return EAGAIN;
    }
    live_threads++;
    return __real_pthread_create(thread, attributes, start, argument);
}

int __wrap_pthread_join(pthread_t thread, void **result) {
    live_threads--;
    return __real_pthread_join(thread, result);
}
/* NOLINTEND(misc-use-internal-linkage,readability-identifier-naming) */

static void any_thread_may_fail_to_start(void **state) {
    (void)state;
    enum { THREADS = 6 };
    for (size_t started = 0; started < THREADS - 1; started++) {
        ledger counts = {};
        const ulna_context_options options = {.threads = THREADS,
                                              .allocator = ledger_allocator(&counts)};
        ulna_context *context = nullptr;
        ulna_error error;
        starts_left = started;
        assert_failure(ulna_context_create(&options, &context, &error), &error, ULNA_SYSTEM_ERROR,
                       "cannot start 6 threads");
        assert_null(context);
        assert_int_equal(live_threads, 0);
        assert_int_equal(counts.live_blocks, 0);
    }
}

/* On one processor such a context starts no thread, and the load succeeds. */
static void a_models_own_context_may_fail_to_start(void **state) {
    ulna_model *model = nullptr;
    ulna_error error;
    starts_left = 0;
    const ulna_status status = ulna_model_load(nullptr, *(char **)*state, &model, &error);
    assert_int_equal(status, starts_left == 0 ? ULNA_OK : ULNA_SYSTEM_ERROR);
    assert_true((model != nullptr) == (status == ULNA_OK));
    starts_left = SIZE_MAX;
    ulna_model_free(model);
    assert_int_equal(live_threads, 0);
}

int main(int count, char **arguments) {
    char *usual[] = {SOURCE_FOLDER "/examples/shapes/shapes-int8.tflite",
                     SOURCE_FOLDER "/tests/fixtures/version-1-signatures.ulna", nullptr};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(any_allocation_may_fail_for_a_file,
                                  count > 1 ? arguments + 1 : usual),
        cmocka_unit_test(any_allocation_may_fail_for_a_random_graph),
        cmocka_unit_test(any_thread_may_fail_to_start),
        cmocka_unit_test_prestate(a_models_own_context_may_fail_to_start, usual),
    };
    cmocka_set_test_filter(count > 1                               ? "*_for_a_file"
                           : getenv("ULNA_TEST_OPENCL") != nullptr ? "*_graph"
                                                                   : "*");
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
