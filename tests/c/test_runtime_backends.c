/* Loaded back ends, hints, the support query, and arenas that the caller gives. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/backend.h>
#include <unistd.h>

#include "support/graphs.h"

enum { COUNT = 6, LONG_CHAIN = 17 };

static float ramp[COUNT] = {-3, -2, -1, 1, 2, 3};
static const ulna_tensor RAMP = {.shape = {2, {2, 3}}, .data = ramp};

static ulna_model *finish(ulna_builder *builder, ulna_value *output) {
    ulna_model *model = nullptr;
    ulna_add_output(builder, output, nullptr);
    assert_int_equal(ulna_builder_finish(builder, &model, nullptr), ULNA_OK);
    return model;
}

/* x * x - clamp(x * x + x, 1, 10), with a reshape inside what the example back end takes. */
static ulna_model *mixed_model(void) {
    ulna_builder *builder = graph_start();
    ulna_value *x = graph_floats(builder, 2, 3);
    ulna_builder_label(builder, "square", nullptr);
    ulna_value *square = ulna_emit_binary(builder, ULNA_MULTIPLY, x, x, nullptr);
    ulna_builder_label(builder, "sum", nullptr);
    ulna_value *y = ulna_emit_binary(builder, ULNA_ADD, square, x, nullptr);
    y = ulna_emit_reshape(builder, y, ulna_emit_list(builder, COUNT));
    ulna_builder_label(builder, "clamp", nullptr);
    y = ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_CLAMP, 1, 10}, y, nullptr);
    ulna_builder_label(builder, "negate", nullptr);
    y = ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_NEGATE}, y, nullptr);
    ulna_builder_label(builder, "last", nullptr);
    y = ulna_emit_reshape(builder, y, ulna_emit_list(builder, 2, 3));
    return finish(builder, ulna_emit_binary(builder, ULNA_ADD, y, square, nullptr));
}

static const float MIXED_RESULT[COUNT] = {3, 2, 0, -1, -2, -1};

typedef struct trace {
    char text[ULNA_MESSAGE_SIZE];
} trace;

static bool note_step(void *user, const ulna_layer *layer) {
    trace *steps = user;
    const size_t length = strlen(steps->text);
    (void)snprintf(steps->text + length, sizeof steps->text - length, "%s:%s ", layer->name,
                   layer->backend);
    return true;
}

static ulna_plan_options on_path(const char *backends) {
    return (ulna_plan_options){.size = sizeof(ulna_plan_options),
                               .backends = backends,
                               .disabled_rewrites = "all",
                               .backend_path = "/nowhere::" BACKEND_FOLDER};
}

/* Gives each step's layer and back end. Frees the model. */
static trace expect_result(ulna_model *model, ulna_plan_options options, const float *expected) {
    ulna_plan *plan = nullptr;
    ulna_session *session = nullptr;
    trace steps = {""};
    const ulna_run_options watched = {
        .size = sizeof watched, .on_layer = note_step, .user = &steps};
    assert_int_equal(ulna_plan_create(model, &options, &plan, nullptr), ULNA_OK);
    assert_int_equal(ulna_session_create(plan, &session, nullptr), ULNA_OK);
    assert_int_equal(ulna_session_run(session, &RAMP, 1, &watched, nullptr), ULNA_OK);
    for (size_t index = 0; index < COUNT; index++) {
        assert_true(ulna_tensor_get(ulna_session_output(session, 0), index) ==
                    (double)expected[index]);
    }
    ulna_session_free(session);
    ulna_plan_free(plan);
    ulna_model_free(model);
    return steps;
}

static void expect_words(const ulna_error *error, const char *words) {
    if (strstr(error->message, words) == nullptr) {
        fail_msg("'%s' lacks '%s'", error->message, words);
    }
}

static void expect_no_plan(ulna_plan_options options, const char *words) {
    ulna_model *model = mixed_model();
    ulna_plan *plan = nullptr;
    ulna_error error;
    assert_int_not_equal(ulna_plan_create(model, &options, &plan, &error), ULNA_OK);
    expect_words(&error, words);
    ulna_model_free(model);
}

static void a_loaded_back_end_takes_sub_graphs_and_the_next_gets_what_it_refuses(void **state) {
    (void)state;
    const trace steps = expect_result(mixed_model(), on_path("npu,reference"), MIXED_RESULT);
    assert_string_equal(steps.text, "clamp:npu negate:reference last:npu ");
}

static void a_sub_graph_that_it_cannot_compile_falls_to_the_next(void **state) {
    (void)state;
    ulna_builder *builder = graph_start();
    ulna_value *x = graph_floats(builder, 2, 3);
    ulna_value *y = x;
    for (size_t index = 0; index < LONG_CHAIN; index++) {
        y = ulna_emit_binary(builder, ULNA_ADD, y, x, nullptr);
    }
    y = ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_ABS}, y, nullptr);
    ulna_builder_label(builder, "short", nullptr);
    ulna_model *model = finish(builder, ulna_emit_binary(builder, ULNA_ADD, y, x, nullptr));
    const trace steps =
        expect_result(model, on_path("npu,reference"), (float[]){51, 34, 17, 19, 38, 57});
    assert_string_equal(strstr(steps.text, "npu") - strlen("short:"), "short:npu ");
}

static void it_is_found_only_on_the_callers_path(void **state) {
    (void)state;
    ulna_plan_options options = on_path("npu");
    assert_int_equal(chdir(BACKEND_FOLDER), 0);
    options.backend_path = nullptr;
    expect_no_plan(options, "there is no back end 'npu'");
    options.backend_path = ":/nowhere:";
    expect_no_plan(options, "NAME_backend.so in :/nowhere:");
    expect_no_plan(on_path("pu"), "there is no back end 'pu'");
}

static void another_version_or_name_is_refused(void **state) {
    (void)state;
    expect_no_plan(on_path("future"), "Example_future_backend.so: it has version 2");
    expect_no_plan(on_path("Example_npu"), "must have the name 'Example_npu'");
}

static void a_hint_comes_first_and_is_passed_over_if_it_is_refused(void **state) {
    (void)state;
    const ulna_backend_hint hints[] = {{"sum", "npu"}, {"negate", "npu"}, {"last", "CpuAcc"}};
    ulna_plan_options options = on_path("reference");
    options.hints = hints;
    options.hint_count = ULNA_COUNT(hints);
    assert_string_equal(expect_result(mixed_model(), options, MIXED_RESULT).text,
                        "square:reference sum:npu clamp:reference negate:reference last:cpu ");
}

static void a_hint_must_name_a_layer_and_a_back_end_that_exist(void **state) {
    (void)state;
    ulna_plan_options options = on_path("cpu");
    options.hint_count = 1;
    options.hints = &(ulna_backend_hint){"summ", "npu"};
    expect_no_plan(options, "'summ', but the model has no such layer");
    options.hints = &(ulna_backend_hint){"sum", "tpu"};
    expect_no_plan(options, "there is no back end 'tpu'");
}

static ulna_status ask(const char *backend, ulna_type type, ulna_shape second, ulna_error *error) {
    ulna_builder *builder = graph_start();
    ulna_value *a = graph_input(builder, type, GRAPH_SHAPE(2, 3));
    ulna_builder_label(builder, "sum", "Addition");
    ulna_model *model =
        finish(builder,
               ulna_emit_binary(builder, ULNA_ADD, a, graph_input(builder, type, second), nullptr));
    const ulna_plan_options options = on_path(nullptr);
    const ulna_status status = ulna_backend_supports(backend, model, &options, error);
    ulna_model_free(model);
    return status;
}

static void support_depends_on_the_tensors_and_a_refusal_says_why(void **state) {
    (void)state;
    ulna_error error;
    assert_int_equal(ask("npu", ULNA_FLOAT32, GRAPH_SHAPE(2, 3), &error), ULNA_OK);
    assert_int_equal(ask("CpuAcc", ULNA_FLOAT32, GRAPH_SHAPE(3), &error), ULNA_OK);
    assert_int_equal(ask("npu", ULNA_FLOAT32, GRAPH_SHAPE(3), &error), ULNA_UNSUPPORTED);
    expect_words(&error, "node 'sum' (Addition): npu refuses: the NPU does not broadcast");
    assert_int_equal(ask("npu", ULNA_INT32, GRAPH_SHAPE(2, 3), &error), ULNA_UNSUPPORTED);
    expect_words(&error, "float32 alone");
    assert_int_equal(ask("npu", ULNA_FLOAT32, GRAPH_SHAPE(ULNA_UNKNOWN, 3), &error),
                     ULNA_INVALID_ARGUMENT);
    assert_int_equal(ask("npu,cpu", ULNA_FLOAT32, GRAPH_SHAPE(3), &error), ULNA_INVALID_ARGUMENT);
}

static void sessions_share_an_arena_that_the_caller_gives(void **state) {
    (void)state;
    ulna_model *model = mixed_model();
    ulna_plan *plan = nullptr;
    ulna_session *sessions[2];
    ulna_error error;
    ulna_run_options options = {.size = sizeof options};
    assert_int_equal(ulna_plan_create(model, nullptr, &plan, nullptr), ULNA_OK);
    for (size_t index = 0; index < ULNA_COUNT(sessions); index++) {
        assert_int_equal(ulna_session_create(plan, &sessions[index], nullptr), ULNA_OK);
    }
    const ulna_tensor description = {.shape = RAMP.shape};
    assert_int_equal(
        ulna_session_measure(sessions[0], 0, &description, 1, &options.arena.size, nullptr),
        ULNA_OK);
    assert_int_equal(posix_memalign(&options.arena.data, ULNA_ALIGNMENT, options.arena.size), 0);
    for (size_t index = 0; index < ULNA_COUNT(sessions); index++) {
        memset(options.arena.data, -1, options.arena.size);
        assert_int_equal(ulna_session_run(sessions[index], &RAMP, 1, &options, nullptr), ULNA_OK);
        const char *output = ulna_session_output(sessions[index], 0)->data;
        assert_in_range(output - (char *)options.arena.data, 0, options.arena.size - sizeof ramp);
        assert_memory_equal(output, MIXED_RESULT, sizeof MIXED_RESULT);
    }
    options.arena.size--;
    assert_int_equal(ulna_session_run(sessions[0], &RAMP, 1, &options, &error),
                     ULNA_INVALID_ARGUMENT);
    expect_words(&error, "the arena has");
    assert_int_equal(ulna_session_measure(sessions[0], 0, &description, 0, &(size_t){}, nullptr),
                     ULNA_INVALID_ARGUMENT);
    free(options.arena.data);
    for (size_t index = 0; index < ULNA_COUNT(sessions); index++) {
        ulna_session_free(sessions[index]);
    }
    ulna_plan_free(plan);
    ulna_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loaded_back_end_takes_sub_graphs_and_the_next_gets_what_it_refuses),
        cmocka_unit_test(a_sub_graph_that_it_cannot_compile_falls_to_the_next),
        cmocka_unit_test(it_is_found_only_on_the_callers_path),
        cmocka_unit_test(another_version_or_name_is_refused),
        cmocka_unit_test(a_hint_comes_first_and_is_passed_over_if_it_is_refused),
        cmocka_unit_test(a_hint_must_name_a_layer_and_a_back_end_that_exist),
        cmocka_unit_test(support_depends_on_the_tensors_and_a_refusal_says_why),
        cmocka_unit_test(sessions_share_an_arena_that_the_caller_gives),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
