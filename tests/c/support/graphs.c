/* Shorthand for tests that build small graphs. */
#include "support/graphs.h"

#include <string.h>

ulna_builder *graph_start(void) {
    ulna_builder *builder = nullptr;
    assert_int_equal(ulna_builder_create(nullptr, &builder, nullptr), ULNA_OK);
    return builder;
}

ulna_value *graph_input(ulna_builder *builder, ulna_type type, ulna_shape shape) {
    return ulna_add_input(builder, &(ulna_tensor){.type = type, .shape = shape});
}

ulna_value *graph_hidden_integers(ulna_builder *builder, ulna_shape shape,
                                  const int64_t *integers) {
    return ulna_add_state(
        builder, &(ulna_tensor){.type = ULNA_INT64, .shape = shape, .data = (void *)integers});
}

void graph_expect_shape(const ulna_builder *builder, const ulna_value *value, const char *shape) {
    ulna_error error = {};
    (void)ulna_builder_status(builder, &error);
    assert_string_equal(error.message, "");
    const ulna_shape_text actual = ulna_shape_format(&ulna_value_tensor(value)->shape);
    assert_string_equal(actual.text, shape);
}

static void expect_words(const ulna_error *error, const char *words) {
    if (strstr(error->message, words) == nullptr) {
        fail_msg("expected a failure about \"%s\", not \"%s\"", words, error->message);
    }
}

void graph_expect_refusal(ulna_builder *builder, const char *words) {
    ulna_error error = {};
    (void)ulna_builder_status(builder, &error);
    ulna_builder_free(builder);
    expect_words(&error, words);
}

void graph_expect_failed_run(ulna_builder *builder, ulna_value *output, const char *words) {
    static const char *const BACKENDS[] = {"reference", "cpu"};
    ulna_model *model = nullptr;
    ulna_add_output(builder, output, nullptr);
    assert_int_equal(ulna_builder_finish(builder, &model, nullptr), ULNA_OK);
    for (size_t index = 0; index < ULNA_COUNT(BACKENDS); index++) {
        const ulna_plan_options options = {sizeof options, BACKENDS[index]};
        ulna_plan *plan = nullptr;
        ulna_session *session = nullptr;
        ulna_error error = {};
        assert_int_equal(ulna_plan_create(model, &options, &plan, nullptr), ULNA_OK);
        assert_int_equal(ulna_session_create(plan, &session, nullptr), ULNA_OK);
        assert_int_equal(ulna_session_run(session, nullptr, 0, nullptr, &error),
                         ULNA_INVALID_ARGUMENT);
        expect_words(&error, words);
        ulna_session_free(session);
        ulna_plan_free(plan);
    }
    ulna_model_free(model);
}
