/* The limit on a context's memory, and stopping a run by a deadline or from another thread. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/trial.h"

enum { MEGABYTE = 1 << 20, MILLISECOND = 1000000 };

static ulna_context *limited_context(ledger *counts, size_t memory) {
    const ulna_context_options options = {
        .threads = 1, .allocator = ledger_allocator(counts), .limits.memory = memory};
    ulna_context *context = nullptr;
    ulna_error error;
    assert_success(ulna_context_create(&options, &context, &error), &error);
    return context;
}

/* Spreads one float over as many places as its second input asks for. */
static trial start_spreading(ulna_context *context) {
    ulna_builder *b = start_model(context);
    ulna_value *x = float_input(b, NO_DIMS);
    ulna_value *shape = typed_input(b, ULNA_INT64, DIMS(1));
    return start_trial(b, ulna_emit(b, ULNA_OP_BROADCAST, nullptr, ULNA_VALUES(x, shape), nullptr),
                       nullptr);
}

static ulna_status spread(trial *tried, int64_t count) {
    const ulna_tensor inputs[] = {float_tensor(NO_DIMS, FLOATS(1)),
                                  {.type = ULNA_INT64, .shape = DIMS(1), .data = &count}};
    return ulna_session_run(tried->session, inputs, ULNA_COUNT(inputs), nullptr, &tried->error);
}

static void the_default_limit_is_within_the_machines_memory(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = limited_context(&counts, 0);
    const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    assert_in_range(ulna_context_limits(context)->memory, 16 * MEGABYTE, machine);
    ulna_context_free(context);
}

static void a_run_past_the_limit_is_refused_and_a_smaller_one_goes_on(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = limited_context(&counts, 8 * MEGABYTE);
    trial tried = start_spreading(context);
    assert_failure(spread(&tried, 2 * MEGABYTE), &tried.error, ULNA_OUT_OF_MEMORY,
                   "the limit on memory is 8388608 bytes");
    assert_true(counts.live_bytes < MEGABYTE);
    assert_success(spread(&tried, MEGABYTE), &tried.error);
    end_trial(&tried);
    ulna_context_free(context);
    assert_int_equal(counts.live_blocks, 0);
}

/* The memory for the smaller run must not count against the larger. */
static void a_session_grows_right_up_to_the_limit(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = limited_context(&counts, 8 * MEGABYTE);
    ulna_builder *b = start_model(context);
    ulna_value *rows = ulna_emit_list(b, 1, MEGABYTE / 4);
    trial tried = start_trial(b,
                              ulna_emit(b, ULNA_OP_TILE, nullptr,
                                        ULNA_VALUES(float_input(b, DIMS(-1, 1)), rows), nullptr),
                              nullptr);
    for (int64_t megabytes = 5; megabytes <= 7; megabytes++) {
        const ulna_tensor x = float_tensor(DIMS(megabytes, 1), FLOATS(1, 2, 3, 4, 5, 6, 7));
        run_trial(&tried, &x, 1);
    }
    end_trial(&tried);
    ulna_context_free(context);
}

static void all_the_models_of_a_context_share_its_limit(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = limited_context(&counts, 8 * MEGABYTE);
    const size_t at_first = ulna_context_memory(context);
    trial first = start_spreading(context);
    trial second = start_spreading(context);
    assert_success(spread(&first, MEGABYTE), &first.error);
    assert_in_range(ulna_context_memory(context), counts.live_bytes - 256, counts.live_bytes);
    assert_failure(spread(&second, MEGABYTE), &second.error, ULNA_OUT_OF_MEMORY, "limit");
    end_trial(&first);
    assert_success(spread(&second, MEGABYTE), &second.error);
    end_trial(&second);
    assert_int_equal(ulna_context_memory(context), at_first);
    ulna_context_free(context);
}

static void the_limit_is_blamed_only_when_it_is_the_cause(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = nullptr;
    ulna_error error;
    const ulna_context_options tiny = {.allocator = ledger_allocator(&counts), .limits.memory = 1};
    assert_failure(ulna_context_create(&tiny, &context, &error), &error, ULNA_OUT_OF_MEMORY,
                   "the limit on memory is 1 bytes");
    assert_int_equal(counts.live_blocks, 0);

    context = limited_context(&counts, MEGABYTE);
    trial tried = start_spreading(context);
    assert_failure(spread(&tried, MEGABYTE), &tried.error, ULNA_OUT_OF_MEMORY, "limit");
    counts.failing_call = counts.calls + 1;
    assert_int_equal(spread(&tried, 2), ULNA_OUT_OF_MEMORY);
    assert_string_equal(tried.error.message, "out of memory");
    end_trial(&tried);
    ulna_context_free(context);
}

/* Adds 1 to its state at each of as many turns as its input asks for. */
static trial start_counting(void) {
    ulna_builder *b = start_model(nullptr);
    ulna_builder *body = ulna_add_body(b);
    ulna_value *turn = typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_value *sum = with_number(body, ULNA_ADD, float_input(body, NO_DIMS), 1);
    ulna_add_output(body, with_number(body, ULNA_GREATER_EQUAL, turn, 0), nullptr);
    ulna_add_output(body, sum, nullptr);
    ulna_value *total = ulna_add_state(b, &(ulna_tensor){});
    ulna_value *inputs[] = {typed_input(b, ULNA_INT64, NO_DIMS), nullptr, total};
    ulna_value *next = ulna_add_node(b, &(ulna_node_description){.op = ULNA_OP_LOOP,
                                                                 .attributes.loop.carried_count = 1,
                                                                 .inputs = inputs,
                                                                 .input_count = ULNA_COUNT(inputs),
                                                                 .bodies = {body}});
    ulna_assign_state(b, total, next);
    return start_trial(b, next, nullptr);
}

static ulna_status count(trial *tried, int64_t turns, ulna_run_options options) {
    const ulna_tensor limit = {.type = ULNA_INT64, .data = &turns};
    return ulna_session_run(tried->session, &limit, 1, &options, &tried->error);
}

static void an_endless_loop_ends_at_its_deadline_and_leaves_the_state(void **state) {
    (void)state;
    trial tried = start_counting();
    const uint64_t start = ulna_nanoseconds();
    const ulna_run_options brief = {.timeout_nanoseconds = 20 * MILLISECOND};
    assert_failure(count(&tried, INT64_MAX, brief), &tried.error, ULNA_TIMED_OUT, "deadline");
    assert_true(ulna_nanoseconds() - start >= brief.timeout_nanoseconds);
    assert_null(ulna_session_output(tried.session, 0));
    assert_success(count(&tried, 3, (ulna_run_options){.timeout_nanoseconds = UINT64_MAX}),
                   &tried.error);
    assert_holds(ulna_session_output(tried.session, 0), NO_DIMS, FLOATS(3));
    end_trial(&tried);
}

typedef struct flags {
    atomic_bool is_running;
    atomic_bool is_cancelled;
} flags;

static bool is_cancelled(void *user) {
    flags *shared = user;
    atomic_store(&shared->is_running, true);
    return atomic_load(&shared->is_cancelled);
}

static void *cancel_once_running(void *user) {
    flags *shared = user;
    while (!atomic_load(&shared->is_running)) {
        usleep(100);
    }
    atomic_store(&shared->is_cancelled, true);
    return nullptr;
}

static void another_thread_cancels_an_endless_loop(void **state) {
    (void)state;
    trial tried = start_counting();
    flags shared = {false, false};
    pthread_t canceller;
    assert_int_equal(pthread_create(&canceller, nullptr, cancel_once_running, &shared), 0);
    const ulna_run_options options = {.should_stop = is_cancelled, .user = &shared};
    assert_failure(count(&tried, INT64_MAX, options), &tried.error, ULNA_CANCELLED, "stop");
    pthread_join(canceller, nullptr);
    assert_success(count(&tried, 2, (ulna_run_options){}), &tried.error);
    assert_holds(ulna_session_output(tried.session, 0), NO_DIMS, FLOATS(2));
    end_trial(&tried);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_limit_is_within_the_machines_memory),
        cmocka_unit_test(a_run_past_the_limit_is_refused_and_a_smaller_one_goes_on),
        cmocka_unit_test(a_session_grows_right_up_to_the_limit),
        cmocka_unit_test(all_the_models_of_a_context_share_its_limit),
        cmocka_unit_test(the_limit_is_blamed_only_when_it_is_the_cause),
        cmocka_unit_test(an_endless_loop_ends_at_its_deadline_and_leaves_the_state),
        cmocka_unit_test(another_thread_cancels_an_endless_loop),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
