/* Plans and sessions as a caller sees them: options, inputs, outputs, state and callbacks. */
#include <pthread.h>
#include <string.h>

#include "support/trial.h"

static trial start_doubler(ulna_shape shape, const ulna_plan_options *options) {
    ulna_builder *b = start_model(nullptr);
    ulna_builder_label(b, "double", "Mul");
    return start_trial(b, with_number(b, ULNA_MULTIPLY, float_input(b, shape), 2), options);
}

static void assert_run_fails(trial *tried, const ulna_tensor *inputs, size_t count,
                             const ulna_run_options *options, const char *words) {
    assert_failure(ulna_session_run(tried->session, inputs, count, options, &tried->error),
                   &tried->error, ULNA_INVALID_ARGUMENT, words);
    assert_null(ulna_session_output(tried->session, 0));
}

static void assert_plan_fails(const ulna_model *model, ulna_plan_options options,
                              const char *words) {
    ulna_plan *plan = nullptr;
    ulna_error error;
    assert_failure(ulna_plan_create(model, &options, &plan, &error), &error, ULNA_INVALID_ARGUMENT,
                   words);
    assert_null(plan);
}

typedef struct diary {
    size_t count;
    ulna_layer last;
    const char *last_output;
    void *last_data;
    bool overwrites;
    bool cancels;
} diary;

static bool note_layer(void *user, const ulna_layer *layer) {
    diary *notes = user;
    if (notes->overwrites && notes->count == 0) {
        ulna_tensor_set(&layer->outputs[0], 0, 100);
    }
    notes->count++;
    notes->last = *layer;
    notes->last_output = layer->outputs[0].name;
    notes->last_data = layer->outputs[0].data;
    return !notes->cancels;
}

static ulna_status run_watched(trial *tried, const ulna_tensor *input, diary *notes) {
    const ulna_run_options options = {.on_layer = note_layer, .user = notes};
    return ulna_session_run(tried->session, input, 1, &options, &tried->error);
}

static void a_run_gives_named_outputs(void **state) {
    (void)state;
    trial tried = start_doubler(DIMS(3), nullptr);
    assert_null(ulna_session_output(tried.session, 0));
    const ulna_tensor x = float_tensor(DIMS(3), FLOATS(1, 2, 3));
    assert_holds(run_trial(&tried, &x, 1), DIMS(3), FLOATS(2, 4, 6));
    assert_string_equal(ulna_session_output(tried.session, 0)->name, "y");
    assert_null(ulna_session_output(tried.session, 1));
    end_trial(&tried);
}

static void wrong_inputs_are_named_with_their_remedy(void **state) {
    (void)state;
    trial tried = start_doubler(DIMS(2), nullptr);
    float data[4] = {};
    ulna_tensor x = float_tensor(DIMS(2), data);
    run_trial(&tried, &x, 1);
    assert_run_fails(&tried, &x, 0, nullptr, "takes 1 input, but was given 0");
    assert_run_fails(&tried, &x, 1, &(ulna_run_options){.signature = 1}, "no signature 1");
    x.type = ULNA_INT32;
    assert_run_fails(&tried, &x, 1, nullptr, "input 'x' must be float32, but is int32; convert");
    x = float_tensor(DIMS(1, 2), data);
    assert_run_fails(&tried, &x, 1, nullptr, "must have shape [2], but has [1,2]; reshape");
    x = float_tensor(DIMS(-1), data);
    assert_run_fails(&tried, &x, 1, nullptr, "the real size");
    x.shape.rank = 99;
    assert_run_fails(&tried, &x, 1, nullptr, "a rank of 0 to 8");
    x = float_tensor(DIMS(2), nullptr);
    assert_run_fails(&tried, &x, 1, nullptr, "has no data");
    x.data = (char *)data + 1;
    assert_run_fails(&tried, &x, 1, nullptr, "not aligned");
    assert_int_equal(ulna_session_run(tried.session, &x, 1, nullptr, nullptr),
                     ULNA_INVALID_ARGUMENT);
    end_trial(&tried);
}

static void shapes_that_do_not_suit_a_node_are_the_callers_fault(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(-1));
    ulna_builder_label(b, "sum", "Add");
    trial tried = start_trial(b, combine(b, ULNA_ADD, x, seeded_floats(b, DIMS(3))), nullptr);
    ulna_tensor input = float_tensor(DIMS(2), FLOATS(1, 2));
    assert_run_fails(&tried, &input, 1, nullptr, "node 'sum' (Add of float32[2], float32[3])");
    input.shape = DIMS(INT64_MAX);
    assert_run_fails(&tried, &input, 1, nullptr, "past the limit");
    input.name = "x";
    input.shape = DIMS(2);
    assert_plan_fails(tried.model,
                      (ulna_plan_options){.input_shapes = &input, .input_shape_count = 1},
                      "node 'sum'");
    end_trial(&tried);
}

static void unknown_options_are_refused_by_name(void **state) {
    (void)state;
    trial tried = start_doubler(DIMS(2), nullptr);
    assert_plan_fails(tried.model, (ulna_plan_options){.backends = "cpu,vulkan"}, "'vulkan'");
    assert_plan_fails(tried.model, (ulna_plan_options){.backends = "cp"}, "'cp'");
    assert_plan_fails(tried.model, (ulna_plan_options){.disabled_rewrites = "fold-pads,fold"},
                      "no rewrite 'fold'; choose from all, fuse-layers");
    const ulna_tensor shapes[] = {{.name = "z"}, {.name = "x", .shape = {1, {-7}}}};
    assert_plan_fails(tried.model,
                      (ulna_plan_options){.input_shapes = &shapes[0], .input_shape_count = 1},
                      "'z'");
    assert_plan_fails(tried.model,
                      (ulna_plan_options){.input_shapes = &shapes[1], .input_shape_count = 1},
                      "negative");
    end_trial(&tried);
}

static void back_ends_answer_to_both_names_in_order_of_preference(void **state) {
    (void)state;
    const char *const cases[][2] = {{nullptr, "cpu"},
                                    {"CpuAcc", "cpu"},
                                    {"CpuRef, cpu", "reference"},
                                    {"cpu,cpu,reference", "cpu"}};
    const ulna_tensor x = float_tensor(DIMS(1), FLOATS(1));
    for (size_t index = 0; index < ULNA_COUNT(cases); index++) {
        trial tried = start_doubler(DIMS(1), &(ulna_plan_options){.backends = cases[index][0]});
        diary notes = {};
        assert_success(run_watched(&tried, &x, &notes), &tried.error);
        assert_string_equal(notes.last.backend, cases[index][1]);
        end_trial(&tried);
    }
}

static void keep_warning(void *user, ulna_log_level level, const char *message) {
    if (level == ULNA_LOG_WARNING) {
        ulna_error_set(user, ULNA_UNSUPPORTED, "%s", message);
    }
}

static void falling_back_is_logged_unless_the_back_end_was_listed(void **state) {
    (void)state;
    const char *const lists[] = {"cpu,reference", "cpu"};
    ulna_error warning = {ULNA_OK};
    const ulna_context_options options = {.log = keep_warning, .log_user = &warning};
    ulna_context *context = nullptr;
    assert_int_equal(ulna_context_create(&options, &context, nullptr), ULNA_OK);
    for (size_t index = 0; index < ULNA_COUNT(lists); index++) {
        assert_int_equal(warning.status, ULNA_OK);
        ulna_builder *b = start_model(context);
        ulna_builder_label(b, "wide", "Gemm");
        ulna_value *x = typed_input(b, ULNA_FLOAT64, DIMS(1));
        ulna_value *y = ulna_emit(b, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, x), nullptr);
        trial tried = start_trial(b, y, &(ulna_plan_options){.backends = lists[index]});
        run_trial(&tried,
                  &(ulna_tensor){.type = ULNA_FLOAT64, .shape = DIMS(1), .data = &(double){1}}, 1);
        end_trial(&tried);
    }
    assert_failure(warning.status, &warning, ULNA_UNSUPPORTED,
                   "node 'wide' (Gemm) falls back to reference: ");
    ulna_context_free(context);
}

static void a_plan_may_change_and_free_an_inputs_shape(void **state) {
    (void)state;
    const ulna_tensor shape = {.name = "x", .shape = DIMS(-1, 2)};
    trial tried = start_doubler(
        DIMS(1, 3), &(ulna_plan_options){.input_shapes = &shape, .input_shape_count = 1});
    assert_true(
        ulna_same_shape(&ulna_plan_signature(tried.plan, 0)->outputs[0].shape, &shape.shape));
    assert_int_equal(ulna_model_signature(tried.model, 0)->outputs[0].shape.dims[1], 3);
    assert_null(ulna_plan_signature(tried.plan, 1));
    const float data[] = {1, 2, 3, 4};
    for (int64_t rows = 2; rows >= 0; rows--) {
        const ulna_tensor x = float_tensor(DIMS(rows, 2), rows == 0 ? nullptr : data);
        assert_holds(run_trial(&tried, &x, 1), x.shape, FLOATS(2, 4, 6, 8));
    }
    end_trial(&tried);
}

static void a_kernel_writes_straight_to_the_callers_buffer_through_a_view(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *y = apply(b, ULNA_NEGATE, float_input(b, DIMS(2)));
    trial tried = start_trial(b, ulna_emit_unsqueeze(b, y, 0), nullptr);
    const ulna_tensor x = float_tensor(DIMS(2), FLOATS(1, 2));
    float data[2][2] = {};
    for (size_t turn = 0; turn < 2; turn++) {
        diary notes = {};
        const ulna_run_options options = {.output_buffers = &(ulna_buffer){data[turn], 8},
                                          .on_layer = note_layer,
                                          .user = &notes};
        assert_success(ulna_session_run(tried.session, &x, 1, &options, &tried.error),
                       &tried.error);
        assert_int_equal(notes.count, 1);
        assert_ptr_equal(notes.last_data, data[turn]);
        assert_ptr_equal(ulna_session_output(tried.session, 0)->data, data[turn]);
        assert_true(data[turn][1] == -2);
    }
    data[1][1] = 7;
    assert_holds(run_trial(&tried, &x, 1), DIMS(1, 2), FLOATS(-1, -2));
    assert_true(data[1][1] == 7);
    end_trial(&tried);
}

static void a_buffer_that_is_too_small_is_left_alone(void **state) {
    (void)state;
    const int64_t sizes[] = {2, ULNA_UNKNOWN};
    for (size_t index = 0; index < ULNA_COUNT(sizes); index++) {
        trial tried = start_doubler(DIMS(sizes[index]), nullptr);
        const ulna_tensor x = float_tensor(DIMS(2), FLOATS(1, 2));
        float data[3] = {};
        ulna_buffer buffer = {data, 7};
        const ulna_run_options options = {.output_buffers = &buffer};
        assert_run_fails(&tried, &x, 1, &options, "needs 8 bytes, but its buffer has 7");
        buffer = (ulna_buffer){(char *)data + 1, 8};
        assert_run_fails(&tried, &x, 1, &options, "not aligned");
        assert_true(data[0] == 0);
        end_trial(&tried);
    }
}

static void outputs_that_are_inputs_constants_or_repeats_are_copies(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *input = float_input(b, DIMS(1));
    ulna_value *negated = apply(b, ULNA_NEGATE, input);
    ulna_value *outputs[] = {input, float_constant(b, DIMS(1), FLOATS(5)), negated, negated};
    for (size_t index = 0; index < ULNA_COUNT(outputs); index++) {
        ulna_add_output(b, outputs[index], nullptr);
    }
    trial tried = start_trial(b, nullptr, nullptr);
    const float expected[] = {3, 5, -3, -3};
    const ulna_tensor x = float_tensor(DIMS(1), FLOATS(3));
    for (size_t turn = 0; turn < 2; turn++) {
        run_trial(&tried, &x, 1);
        for (size_t index = 0; index < ULNA_COUNT(outputs); index++) {
            assert_holds(ulna_session_output(tried.session, index), DIMS(1), &expected[index]);
            ulna_tensor_set(ulna_session_output(tried.session, index), 0, 99);
        }
    }
    end_trial(&tried);
}

static void a_wider_view_of_a_misaligned_input_is_copied(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *bytes = typed_input(b, ULNA_UINT8, DIMS(4));
    ulna_value *number = ulna_emit(b, ULNA_OP_REINTERPRET, nullptr, &bytes, 1, &(ulna_tensor){});
    trial tried = start_trial(b, apply(b, ULNA_NEGATE, number), nullptr);
    float room[2] = {};
    memcpy((char *)room + 1, FLOATS(1.5F), sizeof(float));
    const ulna_tensor x = {.type = ULNA_UINT8, .shape = DIMS(4), .data = (char *)room + 1};
    assert_holds(run_trial(&tried, &x, 1), DIMS(1), FLOATS(-1.5F));
    end_trial(&tried);
}

static void a_callback_sees_each_layer_and_may_overwrite_it(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *negated = apply(b, ULNA_NEGATE, float_input(b, DIMS(1, 2)));
    ulna_builder_label(b, "dense", "Gemm");
    ulna_value *y = ulna_emit(b, ULNA_OP_MATMUL, nullptr,
                              ULNA_VALUES(negated, float_constant(b, DIMS(2, 1), FLOATS(1, 1))),
                              &(ulna_tensor){.name = "sum"});
    trial tried = start_trial(b, y, &(ulna_plan_options){.disabled_rewrites = "all"});
    const ulna_tensor x = float_tensor(DIMS(1, 2), FLOATS(1, 2));
    diary notes = {.overwrites = true};
    assert_success(run_watched(&tried, &x, &notes), &tried.error);
    assert_int_equal(notes.count, 2);
    assert_string_equal(notes.last.name, "dense");
    assert_string_equal(notes.last.operator_name, "Gemm");
    assert_string_equal(notes.last_output, "sum");
    assert_int_equal(notes.last.multiply_adds, 2);
    assert_holds(ulna_session_output(tried.session, 0), DIMS(1, 1), FLOATS(98));
    end_trial(&tried);
}

static bool count_hidden_inputs(void *user, const ulna_layer *layer) {
    assert_ptr_not_equal(layer->inputs[0].data, layer->outputs[0].data);
    *(size_t *)user += layer->inputs[0].data == nullptr;
    return true;
}

static void an_overwritten_input_is_shown_with_no_data(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *y = apply(b, ULNA_NEGATE, apply(b, ULNA_SQUARE, float_input(b, DIMS(2))));
    trial tried = start_trial(b, y, &(ulna_plan_options){.disabled_rewrites = "fuse-layers"});
    const ulna_tensor x = float_tensor(DIMS(2), FLOATS(1, 2));
    size_t hidden = 0;
    const ulna_run_options options = {.on_layer = count_hidden_inputs, .user = &hidden};
    assert_success(ulna_session_run(tried.session, &x, 1, &options, &tried.error), &tried.error);
    assert_int_equal(hidden, 1);
    assert_holds(run_trial(&tried, &x, 1), DIMS(2), FLOATS(-1, -4));
    end_trial(&tried);
}

static void state_moves_on_only_with_a_run_that_succeeds(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    const ulna_tensor first = float_tensor(DIMS(1), FLOATS(10));
    ulna_value *total = ulna_add_state(b, &first);
    ulna_assign_state(b, total, combine(b, ULNA_ADD, total, float_input(b, DIMS(-1))));
    trial tried = start_trial(b, total, nullptr);
    const ulna_tensor x = float_tensor(DIMS(1), FLOATS(1));
    assert_holds(run_trial(&tried, &x, 1), DIMS(1), FLOATS(10));
    assert_failure(run_watched(&tried, &x, &(diary){.cancels = true}), &tried.error, ULNA_CANCELLED,
                   "cancelled");
    const ulna_tensor longer = float_tensor(DIMS(2), FLOATS(1, 2));
    assert_run_fails(&tried, &longer, 1, nullptr, "would make it [2]");
    assert_holds(run_trial(&tried, &x, 1), DIMS(1), FLOATS(11));
    const ulna_tensor *last = run_trial(&tried, &x, 1);
    ulna_session_reset(tried.session);
    assert_holds(last, DIMS(1), FLOATS(12));
    assert_holds(run_trial(&tried, &x, 1), DIMS(1), FLOATS(10));
    end_trial(&tried);
}

static void signatures_share_their_state(void **state) {
    (void)state;
    trial tried = {};
    ulna_builder *b = nullptr;
    assert_success(ulna_model_create(nullptr, &tried.model, &tried.error), &tried.error);
    assert_success(ulna_builder_open(tried.model, &b, &tried.error), &tried.error);
    ulna_assign_state(b, ulna_add_state(b, &(ulna_tensor){}), float_input(b, NO_DIMS));
    assert_success(ulna_builder_close(b, "write", nullptr, nullptr, &tried.error), &tried.error);
    assert_success(ulna_builder_open(tried.model, &b, &tried.error), &tried.error);
    ulna_add_output(b, ulna_builder_state(b, 0), "y");
    assert_success(ulna_builder_close(b, "read", nullptr, nullptr, &tried.error), &tried.error);
    assert_success(ulna_plan_create(tried.model, nullptr, &tried.plan, &tried.error), &tried.error);
    assert_success(ulna_session_create(tried.plan, &tried.session, &tried.error), &tried.error);

    const ulna_tensor x = float_tensor(NO_DIMS, FLOATS(4));
    assert_null(run_trial(&tried, &x, 1));
    const ulna_run_options reading = {.signature = 1};
    for (size_t turn = 0; turn < 2; turn++) {
        assert_success(ulna_session_run(tried.session, nullptr, 0, &reading, &tried.error),
                       &tried.error);
        assert_holds(ulna_session_output(tried.session, 0), NO_DIMS, FLOATS(4));
    }
    end_trial(&tried);
}

enum { SESSIONS = 4, MOST_ROWS = 40, COLUMNS = 8 };

typedef struct worker {
    pthread_t thread;
    const ulna_plan *plan;
    size_t right_count;
} worker;

static void *run_every_length(void *argument) {
    worker *self = argument;
    float data[MOST_ROWS * COLUMNS];
    for (size_t index = 0; index < ULNA_COUNT(data); index++) {
        data[index] = 1;
    }
    ulna_session *session = nullptr;
    ulna_session_create(self->plan, &session, nullptr);
    for (int64_t rows = 1; session != nullptr && rows <= MOST_ROWS; rows++) {
        const ulna_tensor x = float_tensor(DIMS(rows, COLUMNS), data);
        self->right_count +=
            ulna_session_run(session, &x, 1, nullptr, nullptr) == ULNA_OK &&
            ulna_tensor_get(ulna_session_output(session, 0), (size_t)rows - 1) == 36;
    }
    ulna_session_free(session);
    return nullptr;
}

static void sessions_of_one_plan_run_at_once(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(-1, COLUMNS));
    ulna_value *weights = float_constant(b, DIMS(COLUMNS, 1), FLOATS(1, 2, 3, 4, 5, 6, 7, 8));
    trial tried = start_trial(
        b, ulna_emit(b, ULNA_OP_MATMUL, nullptr, ULNA_VALUES(x, weights), nullptr), nullptr);
    worker workers[SESSIONS];
    for (size_t index = 0; index < SESSIONS; index++) {
        workers[index] = (worker){.plan = tried.plan};
        assert_int_equal(
            pthread_create(&workers[index].thread, nullptr, run_every_length, &workers[index]), 0);
    }
    for (size_t index = 0; index < SESSIONS; index++) {
        pthread_join(workers[index].thread, nullptr);
        assert_int_equal(workers[index].right_count, MOST_ROWS);
    }
    end_trial(&tried);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_gives_named_outputs),
        cmocka_unit_test(wrong_inputs_are_named_with_their_remedy),
        cmocka_unit_test(shapes_that_do_not_suit_a_node_are_the_callers_fault),
        cmocka_unit_test(unknown_options_are_refused_by_name),
        cmocka_unit_test(back_ends_answer_to_both_names_in_order_of_preference),
        cmocka_unit_test(falling_back_is_logged_unless_the_back_end_was_listed),
        cmocka_unit_test(a_plan_may_change_and_free_an_inputs_shape),
        cmocka_unit_test(a_kernel_writes_straight_to_the_callers_buffer_through_a_view),
        cmocka_unit_test(a_buffer_that_is_too_small_is_left_alone),
        cmocka_unit_test(outputs_that_are_inputs_constants_or_repeats_are_copies),
        cmocka_unit_test(a_wider_view_of_a_misaligned_input_is_copied),
        cmocka_unit_test(a_callback_sees_each_layer_and_may_overwrite_it),
        cmocka_unit_test(an_overwritten_input_is_shown_with_no_data),
        cmocka_unit_test(state_moves_on_only_with_a_run_that_succeeds),
        cmocka_unit_test(signatures_share_their_state),
        cmocka_unit_test(sessions_of_one_plan_run_at_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
