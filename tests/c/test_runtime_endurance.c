/* As the system sees it, memory stays flat over many runs and loads, and comes back on free. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/files.h"
#include "support/trial.h"

/* The heap's gaps take some 200 KB before they settle. Leaking the least block at each run would
 * take three times this. */
enum { KILOBYTE = 1 << 10, MEGABYTE = 1 << 20, NOISE = MEGABYTE };

typedef struct footprint {
    int64_t mapped;
    int64_t resident;    /* but for files, such as the code that has run */
    int free_descriptor; /* the lowest */
} footprint;

static footprint measure(void) {
    char text[128] = "";
    const int descriptor = open("/proc/self/statm", O_RDONLY);
    assert_true(read(descriptor, text, sizeof text - 1) > 0);
    close(descriptor);
    char *rest = text;
    const int64_t mapped = strtoll(rest, &rest, 10);
    const int64_t resident = strtoll(rest, &rest, 10);
    const int64_t from_files = strtoll(rest, &rest, 10);
    const int64_t page = sysconf(_SC_PAGESIZE);
    return (footprint){mapped * page, (resident - from_files) * page, descriptor};
}

static void assert_flat_since(footprint before) {
    const footprint now = measure();
    print_message("resident memory grew by %lld KB\n",
                  (long long)(now.resident - before.resident) / KILOBYTE);
    assert_true(now.resident <= before.resident + NOISE);
    assert_true(now.mapped <= before.mapped + NOISE);
    assert_int_equal(now.free_descriptor, before.free_descriptor);
}

static ulna_context *create_context(size_t threads) {
    ulna_context *context = nullptr;
    ulna_error error;
    assert_success(
        ulna_context_create(&(ulna_context_options){.threads = threads}, &context, &error), &error);
    return context;
}

/* It has state, an open dimension and a shape that waits on data. */
static trial start_changeable(ulna_context *context) {
    ulna_builder *b = start_model(context);
    ulna_value *x = convolved(b, float_input(b, DIMS(1, -1, 3, 4)), 1, 4);
    ulna_value *end = typed_input(b, ULNA_INT64, DIMS(1));
    ulna_value *runs = ulna_add_state(b, &(ulna_tensor){});
    ulna_assign_state(b, runs, with_number(b, ULNA_ADD, runs, 1));
    ulna_add_output(b, runs, nullptr);
    x = ulna_emit(b, ULNA_OP_SLICE, nullptr,
                  ULNA_VALUES(x, ulna_emit_list(b, 0), end, ulna_emit_list(b, 1)), nullptr);
    return start_trial(b, apply(b, ULNA_TANH, x), nullptr);
}

/* There are more shapes than a session keeps, so it compiles and forgets them all along. */
static void memory_is_flat_over_a_hundred_thousand_runs(void **state) {
    (void)state;
    enum { RUNS = 100000, SHAPES = 25, RUNS_A_SHAPE = 20, SETTLING = 20 * SHAPES * RUNS_A_SHAPE };
    static const float PIXELS[SHAPES * 3 * 4];
    ulna_context *context = create_context(2);
    trial tried = start_changeable(context);
    footprint settled = {};
    size_t held = 0;
    for (int64_t run = 0; run < SETTLING + RUNS; run++) {
        if (run == SETTLING) {
            settled = measure();
            held = ulna_context_memory(context);
        }
        int64_t end = 1 + run % 3;
        const ulna_tensor inputs[] = {
            float_tensor(DIMS(1, 1 + run / RUNS_A_SHAPE % SHAPES, 3, 4), PIXELS),
            {.type = ULNA_INT64, .shape = DIMS(1), .data = &end}};
        assert_true(ulna_tensor_get(run_trial(&tried, inputs, 2), 0) == (double)run);
    }
    assert_flat_since(settled);
    assert_int_equal(ulna_context_memory(context), held);
    end_trial(&tried);
    ulna_context_free(context);
}

static void load_run_and_free(void) {
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_region region = {.allocator = &allocator};
    ulna_context *context = create_context(2);
    trial tried = {};
    assert_success(ulna_model_load(context, SOURCE_FOLDER "/examples/shapes/shapes-int8.tflite",
                                   &tried.model, &tried.error),
                   &tried.error);
    assert_success(ulna_plan_create(tried.model, nullptr, &tried.plan, &tried.error), &tried.error);
    assert_success(ulna_session_create(tried.plan, &tried.session, &tried.error), &tried.error);
    run_trial(&tried, inputs_for(tried.model, &region), 1);
    end_trial(&tried);
    ulna_context_free(context);
    ulna_region_clear(&region);
}

static void memory_is_flat_over_a_thousand_loads(void **state) {
    (void)state;
    enum { SETTLING = 50, CYCLES = 1000 };
    footprint settled = {};
    for (size_t cycle = 0; cycle < SETTLING + CYCLES; cycle++) {
        settled = cycle == SETTLING ? measure() : settled;
        load_run_and_free();
    }
    assert_flat_since(settled);
}

/* Layers of a megabyte each, and a tensor of several. */
static trial start_heavy(ulna_context *context, int64_t layers) {
    enum { SIDE = 512, ROWS = 4096 };
    ulna_builder *b = start_model(context);
    ulna_value *x = float_input(b, DIMS(1, 1));
    x = ulna_emit(b, ULNA_OP_BROADCAST, nullptr, ULNA_VALUES(x, ulna_emit_list(b, 1, SIDE)),
                  nullptr);
    for (int64_t layer = 0; layer < layers; layer++) {
        ulna_value *weights = ulna_add_blank_constant(b, &(ulna_tensor){.shape = DIMS(SIDE, SIDE)});
        ulna_tensor_set(&weights->tensor, 0, (double)layer);
        x = ulna_emit(b, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, weights), nullptr);
    }
    return start_trial(
        b, ulna_emit(b, ULNA_OP_TILE, nullptr, ULNA_VALUES(x, ulna_emit_list(b, ROWS, 1)), nullptr),
        nullptr);
}

/* The C library keeps freed blocks once it has seen their size come back, and cannot shrink its
 * heap past one that the program still holds. */
static void freeing_gives_memory_back_to_the_system(void **state) {
    (void)state;
    enum { ROUNDS = 3, LAYERS = 20 };
    void *volatile pins[ROUNDS];
    ulna_context *context = create_context(1);
    const footprint before = measure();
    for (size_t round = 0; round < ROUNDS; round++) {
        trial tried = start_heavy(context, LAYERS);
        const ulna_tensor x = float_tensor(DIMS(1, 1), FLOATS(1));
        run_trial(&tried, &x, 1);
        const int64_t taken = measure().resident - before.resident;
        pins[round] = malloc(8 * MEGABYTE);
        end_trial(&tried);
        const int64_t kept = measure().resident - before.resident;
        print_message("of %lld KB, %lld KB stay\n", (long long)taken / KILOBYTE,
                      (long long)kept / KILOBYTE);
        assert_true(taken > 2 * LAYERS * MEGABYTE && kept < taken / 20);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        free(pins[round]);
    }
    ulna_context_free(context);
}

int main(void) {
    /* The kernel gathers pages into huge ones at times of its own choosing. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_flat_over_a_hundred_thousand_runs),
        cmocka_unit_test(memory_is_flat_over_a_thousand_loads),
        cmocka_unit_test(freeing_gives_memory_back_to_the_system),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
