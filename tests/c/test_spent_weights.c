/* A plan frees its own copy of a weight once that is packed, but only where nothing can read it.
 *
 * The allocator here spoils what it frees, so that a later read shows in the results.
 */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "backends/weight_cache.h"
#include "graph/elements.h"
#include "support/trial.h"

enum { SIDE = 64, WEIGHTS_SIZE = sizeof(float) * SIDE * SIDE, MOST_INPUT = 1 << 18, SPOILT = 0x7F };

static void spoil_and_release(void *user, void *memory) {
    /* The ledger keeps each block's size ahead of it. */
    const size_t size = *(const size_t *)((char *)memory - ULNA_ALIGNMENT);
    ledger_allocator(user).release(user, memset(memory, SPOILT, size));
}

static ulna_context *spoiling_context(ledger *counts) {
    ulna_context_options options = {.threads = 1, .allocator = ledger_allocator(counts)};
    options.allocator.release = spoil_and_release;
    ulna_context *context = nullptr;
    ulna_error error;
    assert_success(ulna_context_create(&options, &context, &error), &error);
    return context;
}

/* Folding it gives a constant that the plan owns. */
static ulna_value *folded_floats(ulna_builder *b, ulna_shape shape) {
    return apply(b, ULNA_NEGATE, seeded_floats(b, shape));
}

static ulna_value *product(ulna_builder *b, ulna_op op, ulna_value *x, ulna_value *weights) {
    return ulna_emit(b, op, nullptr, ULNA_VALUES(x, weights), nullptr);
}

static ulna_value *dense(ulna_builder *b, ulna_value *x) {
    return product(b, ULNA_OP_MATMUL, x, folded_floats(b, DIMS(SIDE, SIDE)));
}

static ulna_tensor input_for(const ulna_plan *plan, int64_t open_size) {
    static float values[MOST_INPUT];
    ulna_tensor x = ulna_plan_signature(plan, 0)->inputs[0];
    for (int32_t axis = 0; axis < x.shape.rank; axis++) {
        x.shape.dims[axis] = x.shape.dims[axis] == ULNA_UNKNOWN ? open_size : x.shape.dims[axis];
    }
    assert_true(ulna_shape_count(&x.shape) <= MOST_INPUT);
    x.data = values;
    uint64_t seed = 1;
    for (size_t index = 0; index < ulna_shape_count(&x.shape); index++) {
        ulna_tensor_set(&x, index, (double)(next_random(&seed) % 64) / 64);
    }
    return x;
}

static trial plan_again(ulna_model *model, const ulna_plan_options *options) {
    trial made = {.model = nullptr};
    assert_success(ulna_plan_create(model, options, &made.plan, &made.error), &made.error);
    assert_success(ulna_session_create(made.plan, &made.session, &made.error), &made.error);
    return made;
}

static void assert_right(const trial *tried, const ulna_session *session, const ulna_tensor *x) {
    trial judge = plan_again(tried->model, &(ulna_plan_options){.backends = "reference"});
    const ulna_tensor *expected = run_trial(&judge, x, 1);
    const ulna_tensor *actual = ulna_session_output(session, 0);
    double largest = 0;
    for (size_t index = 0; index < ulna_shape_count(&expected->shape); index++) {
        largest = fmax(largest, fabs(ulna_tensor_get(expected, index)));
    }
    assert_true(largest > 0 && largest < 1e9);
    for (size_t index = 0; index < ulna_shape_count(&expected->shape); index++) {
        assert_true(fabs(ulna_tensor_get(actual, index) - ulna_tensor_get(expected, index)) <=
                    1e-4 * largest);
    }
    end_trial(&judge);
}

/* Reads all that it is shown, and counts the weights that have no data. */
static bool count_spent(void *user, const ulna_layer *layer) {
    for (size_t index = 0; index < layer->input_count; index++) {
        const ulna_tensor *input = &layer->inputs[index];
        if (input->data == nullptr) {
            *(size_t *)user += index > 0 && input->shape.rank >= 2;
        } else if (input->type == ULNA_FLOAT32) {
            assert_true(ulna_tensor_get(input, ulna_shape_count(&input->shape) - 1) < 1e30);
        }
    }
    return true;
}

/* Runs three sessions in turn, each on another size if the shape is open. Frees the builder. */
static size_t spent_by(ulna_builder *b, ulna_value *y, const ulna_plan_options *options) {
    static const int64_t SIZES[] = {1, 40, 3};
    trial tried = start_trial(b, y, options);
    size_t spent[ULNA_COUNT(SIZES)] = {};
    for (size_t turn = 0; turn < ULNA_COUNT(SIZES); turn++) {
        ulna_session_free(tried.session);
        assert_success(ulna_session_create(tried.plan, &tried.session, &tried.error), &tried.error);
        const ulna_tensor x = input_for(tried.plan, SIZES[turn]);
        const ulna_run_options watched = {.on_layer = count_spent, .user = &spent[turn]};
        assert_success(ulna_session_run(tried.session, &x, 1, &watched, &tried.error),
                       &tried.error);
        assert_right(&tried, tried.session, &x);
        run_trial(&tried, &x, 1);
        assert_right(&tried, tried.session, &x);
        assert_int_equal(spent[turn], spent[0]);
    }
    end_trial(&tried);
    return spent[0];
}

typedef struct fixture {
    ledger counts;
    ulna_context *context;
} fixture;

static int set_up(void **state) {
    static fixture shared;
    shared = (fixture){};
    shared.context = spoiling_context(&shared.counts);
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    const fixture *shared = *state;
    ulna_context_free(shared->context);
    return shared->counts.live_blocks != 0;
}

static ulna_builder *start(void **state) {
    return start_model(((fixture *)*state)->context);
}

static ulna_value *two_layers(ulna_builder *b, int64_t rows) {
    return dense(b, apply(b, ULNA_ABS, dense(b, float_input(b, DIMS(rows, SIDE)))));
}

/* Without the header that a context puts before each block; the sanitizers' build has thousands. */
static size_t bytes_in_use(const ledger *counts) {
    return counts->live_bytes - counts->live_blocks * ULNA_ALIGNMENT;
}

static void the_packed_form_takes_the_place_of_the_folded_one(void **state) {
    enum { LAYERS = 32 };
    const ledger *counts = &((fixture *)*state)->counts;
    ulna_builder *b = start(state);
    ulna_value *y = float_input(b, DIMS(8, SIDE));
    for (size_t layer = 0; layer < LAYERS; layer++) {
        y = dense(b, y);
    }
    trial tried = start_trial(b, y, nullptr);
    const size_t planned = bytes_in_use(counts);
    const ulna_tensor x = input_for(tried.plan, 0);
    run_trial(&tried, &x, 1);
    assert_true(bytes_in_use(counts) < planned + LAYERS * WEIGHTS_SIZE / 2);
    end_trial(&tried);
}

static void later_sessions_need_only_the_packed_form(void **state) {
    const ulna_plan_options options[] = {{},
                                         {.disabled_rewrites = "fuse-layers,share-memory"},
                                         {.disabled_rewrites = "remove-dead-code"}};
    for (size_t index = 0; index < ULNA_COUNT(options); index++) {
        ulna_builder *b = start(state);
        assert_int_equal(spent_by(b, two_layers(b, 5), &options[index]), 2);
    }
}

static void weights_outlast_all_the_parts_of_their_layer(void **state) {
    ulna_builder *b = start(state);
    const ulna_attributes strided = {.convolution.window.strides = {2, 2}};
    ulna_value *x = float_input(b, DIMS(1, 5, 5, 8));
    ulna_value *weights = folded_floats(b, DIMS(SIDE, 3, 3, 8));
    ulna_value *y =
        ulna_emit(b, ULNA_OP_TRANSPOSED_CONVOLUTION, &strided, ULNA_VALUES(x, weights), nullptr);
    assert_int_equal(spent_by(b, y, nullptr), 1);
}

static void fused_layers_show_no_spent_weights(void **state) {
    ulna_builder *b = start(state);
    ulna_value *y = float_input(b, DIMS(1, 96, 96, 16));
    y = product(b, ULNA_OP_CONVOLUTION, y, folded_floats(b, DIMS(96, 1, 1, 16)));
    y = product(b, ULNA_OP_CONVOLUTION, y, folded_floats(b, DIMS(96, 3, 3, 1)));
    y = product(b, ULNA_OP_CONVOLUTION, y, folded_floats(b, DIMS(16, 1, 1, 96)));
    assert_int_equal(spent_by(b, y, nullptr), 3);
}

static void an_open_shape_keeps_the_weights(void **state) {
    ulna_builder *b = start(state);
    assert_int_equal(spent_by(b, two_layers(b, ULNA_UNKNOWN), nullptr), 0);
}

static void a_shape_that_waits_on_data_keeps_the_weights(void **state) {
    ulna_builder *b = start(state);
    ulna_value *x = float_input(b, DIMS(4, SIDE));
    ulna_value *zeros = ulna_emit_cast(b, mean_over(b, x, ulna_emit_list(b, 0, 1)), ULNA_INT64);
    ulna_value *shape = combine(b, ULNA_ADD, ulna_emit_reshape(b, zeros, ulna_emit_list(b, 1)),
                                ulna_emit_list(b, 4, SIDE));
    assert_int_equal(spent_by(b, dense(b, ulna_emit_reshape(b, x, shape)), nullptr), 0);
}

static void a_second_reader_keeps_the_weights(void **state) {
    enum { PRODUCT, VIEW, OWN_INPUT, OUTPUT, KINDS };
    for (int kind = 0; kind < KINDS; kind++) {
        ulna_builder *b = start(state);
        ulna_value *weights = folded_floats(b, DIMS(SIDE, SIDE));
        ulna_value *y = product(b, ULNA_OP_MATMUL, float_input(b, DIMS(SIDE, SIDE)), weights);
        if (kind == PRODUCT) {
            const ulna_attributes turned = {.matmul.transpose_b = true};
            y = ulna_emit(b, ULNA_OP_MATMUL, &turned, ULNA_VALUES(y, weights), nullptr);
        } else if (kind == VIEW) {
            y = combine(b, ULNA_ADD, y, ulna_emit_unsqueeze(b, weights, 0));
        } else if (kind == OWN_INPUT) {
            y = product(b, ULNA_OP_MATMUL, weights, y);
        } else {
            ulna_add_output(b, weights, "weights");
        }
        assert_int_equal(spent_by(b, y, nullptr), 0);
    }
}

static void other_plans_keep_the_weights(void **state) {
    const ulna_plan_options options[] = {{.backends = "reference,cpu"},
                                         {.disabled_rewrites = "fold-constants,share-memory"},
                                         {.disabled_rewrites = "all"}};
    for (size_t index = 0; index < ULNA_COUNT(options); index++) {
        ulna_builder *b = start(state);
        assert_int_equal(spent_by(b, two_layers(b, 5), &options[index]), 0);
    }
}

static ulna_value *quantized_layer(ulna_builder *b, ulna_type type, ulna_shape image,
                                   ulna_shape filter) {
    static const float SCALE = 1.0F / 64;
    static const int32_t ZERO = 0;
    const ulna_quantization steps = {1, &SCALE, &ZERO};
    ulna_value *x =
        ulna_add_input(b, &(ulna_tensor){.type = ULNA_INT8, .shape = image, .quantization = steps});
    ulna_value *stored =
        seeded_constant(b, (ulna_tensor){.type = type, .shape = filter, .quantization = steps});
    ulna_value *weights = ulna_emit_transpose(b, stored, ulna_emit_list(b, 0, 2, 1, 3));
    return ulna_emit(b, ULNA_OP_CONVOLUTION, nullptr, ULNA_VALUES(x, weights),
                     &(ulna_tensor){.type = ULNA_FLOAT32});
}

static void integer_weights_stay_if_more_than_packing_reads_them(void **state) {
    const struct {
        ulna_type type;
        ulna_shape image;
        ulna_shape filter;
        size_t spent;
    } cases[] = {{ULNA_INT8, DIMS(1, 4, 4, 16), DIMS(16, 3, 3, 16), 1},
                 {ULNA_INT16, DIMS(1, 4, 4, 16), DIMS(16, 3, 3, 16), 0},
                 {ULNA_INT8, DIMS(1, 4, 4, 128), DIMS(128, 3, 3, 1), 0},
                 {ULNA_INT8, DIMS(1, 3, 3, 8192), DIMS(2, 3, 3, 8192), 0}};
    for (size_t index = 0; index < ULNA_COUNT(cases); index++) {
        ulna_builder *b = start(state);
        ulna_value *y =
            quantized_layer(b, cases[index].type, cases[index].image, cases[index].filter);
        assert_int_equal(spent_by(b, y, nullptr), cases[index].spent);
    }
}

static void a_run_that_found_no_memory_can_be_tried_again(void **state) {
    ledger *counts = &((fixture *)*state)->counts;
    ulna_status status = ULNA_OUT_OF_MEMORY;
    for (size_t call = 1; status != ULNA_OK; call++) {
        ulna_builder *b = start(state);
        trial tried = start_trial(b, two_layers(b, 5), nullptr);
        const ulna_tensor x = input_for(tried.plan, 0);
        counts->failing_call = counts->calls + call;
        status = ulna_session_run(tried.session, &x, 1, nullptr, &tried.error);
        counts->failing_call = 0;
        assert_true(status == ULNA_OUT_OF_MEMORY || (status == ULNA_OK && call > 1));
        run_trial(&tried, &x, 1);
        assert_right(&tried, tried.session, &x);
        end_trial(&tried);
    }
}

typedef struct racer {
    pthread_t thread;
    ulna_session *session;
    const ulna_tensor *x;
    ulna_status status;
} racer;

static void *race(void *argument) {
    racer *self = argument;
    self->status = ulna_session_run(self->session, self->x, 1, nullptr, nullptr);
    return nullptr;
}

static void sessions_may_compile_at_once(void **state) {
    (void)state;
    enum { RACERS = 4 };
    ulna_builder *b = start_model(nullptr);
    trial tried = start_trial(b, dense(b, dense(b, two_layers(b, 5))), nullptr);
    const ulna_tensor x = input_for(tried.plan, 0);
    racer racers[RACERS];
    for (racer *each = racers; each < racers + RACERS; each++) {
        *each = (racer){.x = &x};
        assert_success(ulna_session_create(tried.plan, &each->session, &tried.error), &tried.error);
        assert_int_equal(pthread_create(&each->thread, nullptr, race, each), 0);
    }
    for (racer *each = racers; each < racers + RACERS; each++) {
        assert_int_equal(pthread_join(each->thread, nullptr), 0);
        assert_int_equal(each->status, ULNA_OK);
        assert_right(&tried, each->session, &x);
        ulna_session_free(each->session);
    }
    end_trial(&tried);
}

static void pack_nothing(const void *job, void *packed) {
    (void)job;
    (void)packed;
}

static void spent_weights_are_never_packed_anew(void **state) {
    const ulna_allocator allocator = ledger_allocator(&((fixture *)*state)->counts);
    ulna_region region = {.allocator = &allocator};
    ulna_constant_store store = {.allocator = &allocator};
    const ulna_tensor tensor =
        float_tensor(DIMS(SIDE, SIDE), ulna_constant_store_take(&store, WEIGHTS_SIZE));
    ulna_graph *graph = ulna_graph_create(&region);
    ulna_value *weights = ulna_graph_new_value(graph, &tensor);
    ulna_node_set_input(ulna_graph_new_node(graph, &(ulna_node){.input_count = 1}, nullptr), 0,
                        weights);
    ulna_constant_store_seal(&store, graph);
    ulna_constant_store_offer(&store, graph);
    ulna_weight_cache *cache = ulna_weight_cache_create(&allocator);
    ulna_weight_cache_adopt(cache, &store);
    ulna_packing packing = {weights, .size = 1, .pack = pack_nothing};
    const void *packed = ulna_weight_cache_get(cache, &packing, &region);

    ulna_value *namesake = ulna_graph_new_value(graph, &tensor);
    ulna_weight_cache_spend(cache, namesake);
    assert_false(namesake->is_spent);
    ulna_weight_cache_spend(cache, weights);
    assert_true(weights->is_spent);
    assert_ptr_equal(ulna_weight_cache_get(cache, &packing, &region), packed);
    packing.parameters[0] = 1;
    assert_null(ulna_weight_cache_get(cache, &packing, &region));
    ulna_weight_cache_free(cache);
    ulna_constant_store_clear(&store);
    ulna_region_clear(&region);
}

static void a_transpose_that_moves_nothing_copies_nothing(void **state) {
    enum { WIDE = 512 };
    const ledger *counts = &((fixture *)*state)->counts;
    ulna_builder *b = start(state);
    ulna_value *weights = ulna_emit_channels_last(b, seeded_floats(b, DIMS(WIDE, WIDE, 1, 1)), 4);
    ulna_value *y = product(b, ULNA_OP_CONVOLUTION, float_input(b, DIMS(1, 2, 2, WIDE)), weights);
    const size_t built = counts->live_bytes;
    trial tried = start_trial(b, y, nullptr);
    assert_true(counts->live_bytes - built < sizeof(float) * WIDE * WIDE / 2);
    end_trial(&tried);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_packed_form_takes_the_place_of_the_folded_one),
        cmocka_unit_test(later_sessions_need_only_the_packed_form),
        cmocka_unit_test(weights_outlast_all_the_parts_of_their_layer),
        cmocka_unit_test(fused_layers_show_no_spent_weights),
        cmocka_unit_test(an_open_shape_keeps_the_weights),
        cmocka_unit_test(a_shape_that_waits_on_data_keeps_the_weights),
        cmocka_unit_test(a_second_reader_keeps_the_weights),
        cmocka_unit_test(other_plans_keep_the_weights),
        cmocka_unit_test(integer_weights_stay_if_more_than_packing_reads_them),
        cmocka_unit_test(a_run_that_found_no_memory_can_be_tried_again),
        cmocka_unit_test(sessions_may_compile_at_once),
        cmocka_unit_test(spent_weights_are_never_packed_anew),
        cmocka_unit_test(a_transpose_that_moves_nothing_copies_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
