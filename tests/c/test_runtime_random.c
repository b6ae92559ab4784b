/* Seeded random graphs give the reference's results however they are planned and run.
 *
 * ULNA_TEST_GRAPHS asks for more of them, and ULNA_TEST_SEED for another first seed. With
 * ULNA_TEST_OPENCL set, it is the opencl back end that is tried.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "support/random/outcome.h"
#include "support/trial.h"

enum { USUAL_GRAPHS = 2000, MOST_THREADS = 8 };

/* What the graphs are meant to reach in `cpu`. The first two are not kernels' names. */
enum { BANDS, EPILOGUE };
static const char *const FUSIONS[] = {
    "rows",           "epilogue",        "elementwise", "table",          "attention",
    "winograd-float", "separable-float", "dense-int8",  "depthwise-int8", "wide-int8"};

typedef struct campaign {
    ulna_context *context;
    ulna_thread_pool *pools[1 + MOST_THREADS]; /* of each size, for the context to use in turn */
    ulna_instruction_set best;
    ulna_device *device;
    size_t rewrite_count;
    uint64_t seed;
    random_graph graph;
    bool is_reached[ULNA_COUNT(FUSIONS)]; /* by the present graph */
    size_t reached[ULNA_COUNT(FUSIONS)];
    size_t magnifying;
    size_t unbounded;
    size_t refused;
    size_t device_steps;
} campaign;

static uint64_t setting(const char *name, uint64_t usual) {
    const char *text = getenv(name);
    return text == nullptr ? usual : strtoull(text, nullptr, 10);
}

/* A count that takes all values within each size of graph. */
static uint64_t turn_of(uint64_t seed) {
    return seed + seed / 16 + seed / 256;
}

static void use_threads(campaign *all, size_t threads) {
    all->context->threads = threads;
    all->context->pool = all->pools[threads];
}

static void note_bands(void *user, ulna_log_level level, const char *message) {
    (void)level;
    ((campaign *)user)->is_reached[BANDS] |= strstr(message, "run together") != nullptr;
}

/* A product reads more than its own three inputs only if it has taken over what follows it. */
static bool note_kernel(void *user, const ulna_layer *layer) {
    campaign *all = user;
    all->is_reached[EPILOGUE] |=
        strncmp(layer->kernel, "dense", strlen("dense")) == 0 && layer->input_count > 3;
    for (size_t index = 0; index < ULNA_COUNT(FUSIONS); index++) {
        all->is_reached[index] |= strcmp(layer->kernel, FUSIONS[index]) == 0;
    }
    return true;
}

static bool count_device_step(void *user, const ulna_layer *layer) {
    ((campaign *)user)->device_steps += strcmp(layer->backend, "opencl") == 0;
    return true;
}

static void try_agreement(judge *self, const way *chosen, const char *what) {
    outcome result;
    run_one_way(self, chosen, &result);
    require_agreement(self, &result, what);
    free_outcome(&result);
}

static void try_same_bits(const judge *self, const way *chosen, const outcome *first,
                          const char *what) {
    outcome result;
    run_one_way(self, chosen, &result);
    require_same_bits(self, &result, first, what);
    free_outcome(&result);
}

static void try_round_trip(const campaign *all, const judge *self, const outcome *first) {
    ulna_byte_stream file = {&all->context->allocator};
    write_model(self->graph->model, &file);
    guarded bytes = guard_copy(file.buffer.data, file.size, false);
    ulna_model *copy = nullptr;
    ulna_error error;
    assert_success(ulna_model_load_bytes(all->context, bytes.data, file.size, &copy, &error),
                   &error);
    try_same_bits(self, &(way){copy}, first, "through a .ulna file");
    ulna_model_free(copy);
    unguard(&bytes);
    ulna_stream_clear(&file);
}

/* Each set runs on one thread, and on a count that changes with the set and the seed. */
static void try_instruction_sets(campaign *all, judge *self) {
    ulna_context *context = all->context;
    const uint64_t turn = turn_of(all->seed);
    for (unsigned set = 0; set <= all->best; set++) {
        context->instruction_set = (ulna_instruction_set)set;
        char what[64];
        (void)snprintf(what, sizeof what, "on %s", ulna_context_instruction_set(context));
        use_threads(all, 1);
        outcome first;
        run_one_way(self, &(way){.lends_arena = (turn + set) % 2 == 0}, &first);
        require_agreement(self, &first, what);
        if (set == turn % (all->best + 1)) {
            try_round_trip(all, self, &first);
            try_same_bits(self, &(way){.on_layer = note_kernel, .user = all}, &first,
                          "when watched");
        }
        const size_t threads = 2 + (size_t)((turn + set) % (MOST_THREADS - 1));
        (void)snprintf(what, sizeof what, "on %s and %zu threads",
                       ulna_context_instruction_set(context), threads);
        use_threads(all, threads);
        try_same_bits(self, &(way){}, &first, what);
        free_outcome(&first);
    }
}

static void try_rewrites(const campaign *all, judge *self) {
    const ulna_tensor open = {.name = "image", .shape = DIMS(-1, -1, -1, -1)};
    const char *one = ulna_rewrite_name((size_t)(turn_of(all->seed) % all->rewrite_count));
    try_agreement(self, &(way){.options.disabled_rewrites = "all"}, "with no rewrites");
    try_agreement(self, &(way){.options.disabled_rewrites = one}, "without one rewrite");
    try_agreement(self, &(way){.options = {.input_shapes = &open, .input_shape_count = 1}},
                  "planned for any shape");
    if (is_small_seed(all->seed)) {
        try_agreement(self, &(way){.options.backends = "reference"}, "on reference, rewritten");
    }
}

static void try_graph(campaign *all) {
    judge self;
    make_random_graph(all->context, all->seed, &all->graph);
    start_judging(&all->graph, &self);
    memset(all->is_reached, 0, sizeof all->is_reached);
    if (all->device != nullptr) {
        try_agreement(&self,
                      &(way){.options = {.backends = "opencl,reference", .device = all->device},
                             .on_layer = all->seed % 2 == 0 ? count_device_step : nullptr,
                             .user = all},
                      "on opencl");
    } else {
        try_instruction_sets(all, &self);
        try_rewrites(all, &self);
    }
    for (size_t index = 0; index < ULNA_COUNT(FUSIONS); index++) {
        all->reached[index] += all->is_reached[index];
    }
    all->magnifying += self.has_measured_spreads;
    all->unbounded += self.is_unbounded[0];
    all->refused += self.expected.errors[0].status != ULNA_OK;
    end_judging(&self);
    free_random_graph(&all->graph);
}

static void random_graphs_give_the_references_results(void **state) {
    campaign *all = *state;
    const uint64_t first = setting("ULNA_TEST_SEED", 0);
    const uint64_t count = setting("ULNA_TEST_GRAPHS", USUAL_GRAPHS);
    for (all->seed = first; all->seed < first + count; all->seed++) {
        try_graph(all);
    }
    print_message("%" PRIu64 " graphs: %zu magnify a rounding, %zu overflow, %zu are refused\n",
                  count, all->magnifying, all->unbounded, all->refused);
    assert_true(all->unbounded + all->refused <= 1 + count / 10);
    for (size_t index = 0; all->device == nullptr && index < ULNA_COUNT(FUSIONS); index++) {
        print_message("%zu reach %s\n", all->reached[index], FUSIONS[index]);
        assert_true(all->reached[index] > 0 || count < USUAL_GRAPHS);
    }
    assert_true(all->device == nullptr || count < 4 || all->device_steps > 0);
    all->seed = UINT64_MAX;
}

static int set_up(void **state) {
    campaign *all = *state;
    ulna_error error;
    const ulna_context_options options = {.threads = 1, .log = note_bands, .log_user = all};
    assert_success(ulna_context_create(&options, &all->context, &error), &error);
    all->best = all->context->instruction_set;
    all->pools[1] = all->context->pool;
    for (size_t threads = 2; threads <= MOST_THREADS; threads++) {
        assert_success(ulna_thread_pool_create(&all->context->allocator, threads,
                                               &(ulna_topology){}, &all->pools[threads], &error),
                       &error);
    }
    while (ulna_rewrite_name(all->rewrite_count) != nullptr) {
        all->rewrite_count++;
    }
    if (getenv("ULNA_TEST_OPENCL") != nullptr) {
        assert_success(ulna_device_open(all->context, nullptr, &all->device, &error), &error);
    }
    return 0;
}

/* A stray access has no message of its own. */
static int tear_down(void **state) {
    campaign *all = *state;
    if (all->seed != UINT64_MAX) {
        if (all->graph.model != nullptr) {
            print_random_graph(&all->graph);
        }
        print_error("to see it again: ULNA_TEST_SEED=%" PRIu64 " ULNA_TEST_GRAPHS=1\n", all->seed);
        return 0;
    }
    use_threads(all, 1);
    for (size_t threads = 2; threads <= MOST_THREADS; threads++) {
        ulna_thread_pool_free(all->pools[threads]);
    }
    ulna_device_free(all->device);
    ulna_context_free(all->context);
    return 0;
}

int main(void) {
    campaign all = {};
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate_setup_teardown(
        random_graphs_give_the_references_results, set_up, tear_down, &all)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
