/* What plans and sessions allocate, keep and reuse, and how they take a failure to allocate. */
#include "backends/arena.h"
#include "backends/weight_cache.h"
#include "runtime/executor.h"
#include "support/trial.h"

enum { MEGABYTE = 1 << 20, LENGTH = MEGABYTE / sizeof(float) };

static const float ZEROS[LENGTH];

static void run_on_zeros(trial *tried, ulna_shape shape) {
    const ulna_tensor x = float_tensor(shape, ZEROS);
    run_trial(tried, &x, 1);
}

static void recent_shapes_allocate_nothing_and_old_ones_are_forgotten(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    ulna_builder *b = start_model(context);
    trial tried = start_trial(b, convolved(b, float_input(b, DIMS(1, -1, 3, 4)), 1, 4), nullptr);
    run_on_zeros(&tried, DIMS(1, 200, 3, 4));
    size_t blocks = 0;
    for (int64_t rows = 199; rows >= 100; rows--) {
        run_on_zeros(&tried, DIMS(1, rows, 3, 4));
        const size_t calls = counts.calls;
        run_on_zeros(&tried, DIMS(1, rows, 3, 4));
        run_on_zeros(&tried, DIMS(1, 200, 3, 4));
        run_on_zeros(&tried, DIMS(1, rows + 1, 3, 4));
        assert_int_equal(counts.calls, calls);
        blocks = rows == 200 - ULNA_CACHED_SHAPES ? counts.live_blocks : blocks;
    }
    assert_true(counts.live_blocks <= blocks);
    end_trial(&tried);
    ulna_context_free(context);
    assert_int_equal(counts.live_blocks, 0);
}

static size_t bytes_for_first_run(ulna_builder *b, ulna_value *y, ledger *counts) {
    trial tried = start_trial(b, y, &(ulna_plan_options){.backends = "reference"});
    const size_t before = counts->live_bytes;
    run_on_zeros(&tried, DIMS(LENGTH));
    const size_t taken = counts->live_bytes - before;
    end_trial(&tried);
    return taken;
}

static void a_chain_needs_two_tensors_and_views_need_none(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    ulna_builder *b = start_model(context);
    ulna_value *x = float_input(b, DIMS(LENGTH));
    for (int64_t link = 0; link < 6; link++) {
        x = ulna_emit_unsqueeze(b, apply(b, ULNA_NEGATE, x), 0);
    }
    assert_in_range(bytes_for_first_run(b, x, &counts), 2 * MEGABYTE, 2 * MEGABYTE + MEGABYTE / 4);
    ulna_context_free(context);
}

static void the_parts_of_a_concatenation_are_made_in_place(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    ulna_builder *b = start_model(context);
    ulna_value *x = float_input(b, DIMS(LENGTH));
    ulna_value *pair =
        ulna_emit_concat(b, 0, ULNA_VALUES(apply(b, ULNA_ABS, x), apply(b, ULNA_NEGATE, x)));
    ulna_value *y = ulna_emit_concat(b, 0, ULNA_VALUES(apply(b, ULNA_SQUARE, x), pair));
    assert_in_range(bytes_for_first_run(b, y, &counts), 3 * MEGABYTE, 3 * MEGABYTE + MEGABYTE / 4);
    ulna_context_free(context);
}

static void a_plan_keeps_one_form_of_folded_weights(void **state) {
    (void)state;
    enum { LAYERS = 12, SIDE = 512 };
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    ulna_builder *b = start_model(context);
    ulna_value *x = float_input(b, DIMS(1, SIDE));
    for (size_t layer = 0; layer < LAYERS; layer++) {
        ulna_value *weights = ulna_add_blank_constant(
            b, &(ulna_tensor){.type = ULNA_FLOAT16, .shape = DIMS(SIDE, SIDE)});
        weights = ulna_emit_transpose(b, ulna_emit_cast(b, weights, ULNA_FLOAT32),
                                      ulna_emit_list(b, 1, 0));
        x = with_number(b, ULNA_MULTIPLY,
                        ulna_emit(b, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, weights), nullptr), 3);
    }
    const size_t before = counts.live_bytes;
    trial tried = start_trial(b, x, nullptr);
    assert_in_range(counts.live_bytes - before, LAYERS * MEGABYTE, (LAYERS + 1) * MEGABYTE);
    end_trial(&tried);
    ulna_context_free(context);
}

static void a_very_long_graph_is_planned_and_run(void **state) {
    (void)state;
    enum { LINKS = 5001 };
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(-1, 2));
    for (size_t link = 0; link < LINKS; link++) {
        x = apply(b, ULNA_NEGATE, ulna_emit_transpose(b, x, ulna_emit_list(b, 1, 0)));
    }
    trial tried = start_trial(b, x, nullptr);
    const ulna_tensor input = float_tensor(DIMS(2, 2), FLOATS(1, 2, 3, 4));
    assert_holds(run_trial(&tried, &input, 1), DIMS(2, 2), FLOATS(-1, -3, -2, -4));
    end_trial(&tried);
}

/* Has state, folding, a channels-first layer, a loop, and a shape that waits on data. */
static void add_varied_graph(ulna_builder *b) {
    ulna_value *x = float_input(b, DIMS(1, 3, -1, 4));
    ulna_value *weights =
        seeded_constant(b, (ulna_tensor){.type = ULNA_FLOAT16, .shape = DIMS(96, 1, 1, 3)});
    x = ulna_emit(
        b, ULNA_OP_CONVOLUTION, nullptr,
        ULNA_VALUES(ulna_emit_channels_last(b, x, 4), ulna_emit_cast(b, weights, ULNA_FLOAT32)),
        nullptr);
    x = with_number(b, ULNA_MULTIPLY, ulna_emit_channels_first(b, x, 4), 2);
    ulna_builder *body = ulna_add_body(b);
    ulna_value *turn = typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_value *carried = apply(body, ULNA_TANH, float_input(body, DIMS(1, 96, -1, 4)));
    ulna_add_output(body, with_number(body, ULNA_LESS, turn, 2), nullptr);
    ulna_add_output(body, carried, nullptr);
    ulna_add_output(body, turn, nullptr);
    x = ulna_add_node(b, &(ulna_node_description){.op = ULNA_OP_LOOP,
                                                  .attributes.loop.carried_count = 1,
                                                  .inputs = (ulna_value *[]){nullptr, nullptr, x},
                                                  .input_count = 3,
                                                  .bodies = {body}});
    ulna_value *shape =
        ulna_emit_concat(b, 0,
                         ULNA_VALUES(ulna_emit_slice(b, ulna_value_sibling(b, x, 1), 0, 1, 3),
                                     ulna_emit_list(b, -1)));
    ulna_value *runs = ulna_add_state(b, &(ulna_tensor){});
    ulna_assign_state(b, runs, with_number(b, ULNA_ADD, runs, 1));
    ulna_add_output(b, runs, nullptr);
    ulna_add_output(b, ulna_emit_reshape(b, x, shape), nullptr);
}

static ulna_status build_plan_and_run(const ulna_context_options *options, ulna_context **context,
                                      trial *tried) {
    ulna_builder *b = nullptr;
    ULNA_TRY(ulna_context_create(options, context, &tried->error));
    ULNA_TRY(ulna_builder_create(*context, &b, &tried->error));
    add_varied_graph(b);
    ULNA_TRY(ulna_builder_finish(b, &tried->model, &tried->error));
    ULNA_TRY(ulna_plan_create(tried->model, nullptr, &tried->plan, &tried->error));
    ULNA_TRY(ulna_session_create(tried->plan, &tried->session, &tried->error));
    const ulna_tensor x = float_tensor(DIMS(1, 3, 2, 4), ZEROS);
    return ulna_session_run(tried->session, &x, 1, nullptr, &tried->error);
}

static void each_allocation_may_fail_with_an_error_and_no_leak(void **state) {
    (void)state;
    bool has_failed = true;
    for (size_t call = 1; has_failed; call++) {
        ledger counts = {.failing_call = call};
        const ulna_context_options options = {.threads = 1, .allocator = ledger_allocator(&counts)};
        ulna_context *context = nullptr;
        trial tried = {};
        const ulna_status status = build_plan_and_run(&options, &context, &tried);
        has_failed = counts.calls >= call;
        if (has_failed) {
            assert_failure(status, &tried.error, ULNA_OUT_OF_MEMORY, "out of memory");
        } else {
            assert_success(status, &tried.error);
        }
        if (has_failed && tried.session != nullptr) {
            run_on_zeros(&tried, DIMS(1, 3, 2, 4));
            assert_holds(ulna_session_output(tried.session, 0), NO_DIMS, FLOATS(0));
        }
        end_trial(&tried);
        ulna_context_free(context);
        assert_int_equal(counts.live_blocks, 0);
    }
}

static size_t plan_blocks(ulna_block *blocks, size_t count, size_t step_count) {
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_region workspace = {.allocator = &allocator};
    size_t size = 0;
    assert_true(ulna_plan_arena(blocks, count, step_count, &workspace, &size));
    ulna_region_clear(&workspace);
    return size;
}

static void blocks_that_live_together_never_overlap(void **state) {
    (void)state;
    enum { COUNT = 300, STEPS = 100 };
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round;
        ulna_block blocks[COUNT];
        for (size_t index = 0; index < COUNT; index++) {
            const size_t first = next_random(&seed) % STEPS;
            const size_t last =
                ulna_min_size(first + next_random(&seed) % (1 + 3 * (size_t)round), STEPS - 1);
            blocks[index] = (ulna_block){1 + next_random(&seed) % 5000, first, last};
        }
        const size_t size = plan_blocks(blocks, COUNT, STEPS);
        for (const ulna_block *a = blocks; a < blocks + COUNT; a++) {
            assert_true(a->offset % ULNA_ALIGNMENT == 0 && a->offset + a->size <= size);
            for (const ulna_block *b = blocks; b < a; b++) {
                assert_true(a->last < b->first || b->last < a->first ||
                            a->offset + a->size <= b->offset || b->offset + b->size <= a->offset);
            }
        }
    }
}

static void the_arena_prefers_the_gap_freed_last_and_joins_gaps(void **state) {
    (void)state;
    ulna_block blocks[] = {{64, 0, 2}, {64, 1, 4}, {64, 2, 3}, {64, 4, 4}, {192, 5, 5}};
    assert_int_equal(plan_blocks(blocks, ULNA_COUNT(blocks), 6), 192);
    assert_int_equal(blocks[3].offset, blocks[2].offset);
}

static void count_packing(const void *job, void *packed) {
    size_t *count = *(size_t *const *)job;
    *(size_t *)packed = (*count)++;
}

static void lasting_weights_are_packed_once_for_each_layout(void **state) {
    (void)state;
    enum { LAYOUTS = 200 };
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_weight_cache *cache = ulna_weight_cache_create(&allocator);
    ulna_region region = {.allocator = &allocator};
    size_t count = 0;
    size_t *counter = &count;
    ulna_value weights = {.tensor = float_tensor(DIMS(1), ZEROS), .is_lasting = true};
    ulna_packing packing = {&weights, .size = sizeof count, .pack = count_packing, .job = &counter};
    for (int64_t turn = 0; turn < 2 * LAYOUTS; turn++) {
        packing.parameters[ULNA_PACKING_PARAMETERS - 1] = turn % LAYOUTS;
        const size_t *packed = ulna_weight_cache_get(cache, &packing, &region);
        assert_int_equal(*packed, turn % LAYOUTS);
    }
    assert_null(region.blocks);
    weights.is_lasting = false;
    assert_int_equal(*(const size_t *)ulna_weight_cache_get(cache, &packing, &region), LAYOUTS);
    ulna_region_clear(&region);
    ulna_weight_cache_free(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recent_shapes_allocate_nothing_and_old_ones_are_forgotten),
        cmocka_unit_test(a_chain_needs_two_tensors_and_views_need_none),
        cmocka_unit_test(the_parts_of_a_concatenation_are_made_in_place),
        cmocka_unit_test(a_plan_keeps_one_form_of_folded_weights),
        cmocka_unit_test(a_very_long_graph_is_planned_and_run),
        cmocka_unit_test(each_allocation_may_fail_with_an_error_and_no_leak),
        cmocka_unit_test(blocks_that_live_together_never_overlap),
        cmocka_unit_test(the_arena_prefers_the_gap_freed_last_and_joins_gaps),
        cmocka_unit_test(lasting_weights_are_packed_once_for_each_layout),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
