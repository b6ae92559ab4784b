/* Threads that share a context, a model or a plan get the bits that one thread gets alone.
 * `make test-threads` runs this under ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>
#include <ulna/inspect.h>

#include "support/files.h"
#include "support/random/outcome.h"
#include "support/trial.h"

enum { CALLERS = 4, WORKERS = 3, GRAPHS = 24, ROUNDS = 3 };

#define MODEL_PATH SOURCE_FOLDER "/examples/shapes/shapes-int8.tflite"

typedef struct specimen {
    random_graph graph;
    judge reference; /* without output buffers, which threads could not share */
    outcome alone;
    ulna_byte_stream file;
    ulna_plan *plan;
} specimen;

typedef struct scene {
    ulna_allocator allocator;
    ulna_context *context;
    specimen specimens[GRAPHS];
    pthread_barrier_t barrier;
    atomic_size_t next_role;
    atomic_size_t busy_count;
} scene;

/* A failed assertion on one of these threads ends the program. */
static void run_together(scene *all, void *(*job)(void *)) {
    pthread_t threads[CALLERS];
    for (size_t index = 0; index < CALLERS; index++) {
        assert_int_equal(pthread_create(&threads[index], nullptr, job, all), 0);
    }
    for (size_t index = 0; index < CALLERS; index++) {
        pthread_join(threads[index], nullptr);
    }
}

static size_t take_role(scene *all) {
    return atomic_fetch_add(&all->next_role, 1) % CALLERS;
}

static void run_as_alone(const specimen *each, const way *chosen) {
    outcome result;
    run_one_way(&each->reference, chosen, &result);
    require_same_bits(&each->reference, &result, &each->alone, "among threads");
    free_outcome(&result);
}

static void describe(const ulna_plan *plan) {
    ulna_report *report = nullptr;
    ulna_error error;
    assert_success(ulna_plan_report(plan, 0, &report, &error), &error);
    ulna_report_free(report);
}

/* All meet each new plan together, and so race to pack its weights. */
static void *use_each_plan(void *user) {
    scene *all = user;
    const size_t role = take_role(all);
    for (specimen *each = all->specimens; each < all->specimens + GRAPHS; each++) {
        pthread_barrier_wait(&all->barrier);
        if (role == 0) {
            describe(each->plan);
        }
        run_as_alone(each, &(way){.plan = each->plan, .lends_arena = role == 1});
    }
    return nullptr;
}

static void many_sessions_run_on_one_plan(void **state) {
    run_together(*state, use_each_plan);
}

static void *load_each_model(void *user) {
    scene *all = user;
    for (size_t index = take_role(all); index < GRAPHS; index += CALLERS) {
        const specimen *each = &all->specimens[index];
        ulna_model *model = nullptr;
        ulna_error error;
        assert_success(ulna_model_load_bytes(all->context, each->file.buffer.data, each->file.size,
                                             &model, &error),
                       &error);
        run_as_alone(each, &(way){model});
        ulna_model_free(model);
    }
    return nullptr;
}

static void many_models_run_in_one_context(void **state) {
    const scene *all = *state;
    const size_t held = ulna_context_memory(all->context);
    run_together(*state, load_each_model);
    assert_int_equal(ulna_context_memory(all->context), held);
}

static uint64_t load_run_and_free(const scene *all, ulna_context *context) {
    ulna_region region = {.allocator = &all->allocator};
    trial tried = {};
    assert_success(ulna_model_load(context, MODEL_PATH, &tried.model, &tried.error), &tried.error);
    assert_success(ulna_plan_create(tried.model, nullptr, &tried.plan, &tried.error), &tried.error);
    assert_success(ulna_session_create(tried.plan, &tried.session, &tried.error), &tried.error);
    run_trial(&tried, inputs_for(tried.model, &region), 1);
    const uint64_t digest = output_digest(tried.session);
    end_trial(&tried);
    ulna_region_clear(&region);
    return digest;
}

/* Two callers keep to the shared plans. One makes and frees others of the same models, and saves
 * those; and one loads a file, into the shared context and into contexts of its own. */
static void *run_or_churn(void *user) {
    scene *all = user;
    const size_t role = take_role(all);
    for (size_t turn = 0; role < 2 && atomic_load(&all->busy_count) > 0; turn++) {
        const specimen *each = &all->specimens[turn % GRAPHS];
        run_as_alone(each, &(way){.plan = each->plan});
    }
    for (size_t index = 0; role == 2 && index < GRAPHS; index++) {
        ulna_byte_stream file = {&all->allocator};
        run_as_alone(&all->specimens[index], &(way){});
        write_model(all->specimens[index].graph.model, &file);
        assert_memory_equal(file.buffer.data, all->specimens[index].file.buffer.data, file.size);
        ulna_stream_clear(&file);
    }
    for (size_t turn = 0; role == 3 && turn < ROUNDS; turn++) {
        assert_int_equal(load_run_and_free(all, nullptr), load_run_and_free(all, all->context));
    }
    atomic_fetch_sub(&all->busy_count, role >= 2);
    return nullptr;
}

static void objects_are_made_and_freed_while_others_run(void **state) {
    scene *all = *state;
    atomic_store(&all->busy_count, 2);
    run_together(all, run_or_churn);
}

static int set_up(void **state) {
    static scene all;
    ulna_error error;
    all.allocator = ulna_system_allocator();
    assert_success(
        ulna_context_create(&(ulna_context_options){.threads = WORKERS}, &all.context, &error),
        &error);
    pthread_barrier_init(&all.barrier, nullptr, CALLERS);
    for (size_t index = 0; index < GRAPHS; index++) {
        /* Every fourth has layers that the workers share. */
        specimen *each = &all.specimens[index];
        make_random_graph(all.context, index % 4 == 0 ? 7 + 4 * index : 8 * index, &each->graph);
        each->reference = (judge){&each->graph};
        run_one_way(&each->reference, &(way){}, &each->alone);
        each->reference.expected = each->alone;
        each->file = (ulna_byte_stream){&all.allocator};
        write_model(each->graph.model, &each->file);
        assert_success(ulna_plan_create(each->graph.model, nullptr, &each->plan, &error), &error);
    }
    *state = &all;
    return 0;
}

static int tear_down(void **state) {
    scene *all = *state;
    for (specimen *each = all->specimens; each < all->specimens + GRAPHS; each++) {
        ulna_plan_free(each->plan);
        ulna_stream_clear(&each->file);
        free_outcome(&each->alone);
        free_random_graph(&each->graph);
    }
    pthread_barrier_destroy(&all->barrier);
    ulna_context_free(all->context);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_sessions_run_on_one_plan),
        cmocka_unit_test(many_models_run_in_one_context),
        cmocka_unit_test(objects_are_made_and_freed_while_others_run),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
