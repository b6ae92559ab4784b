/* A builder that is misused keeps its first failure, and reports it when it is finished. */
#include "support/trial.h"

static void assert_refused(ulna_builder *b, ulna_status status, const char *words) {
    ulna_model *model = nullptr;
    ulna_error error;
    assert_failure(ulna_builder_finish(b, &model, &error), &error, status, words);
    assert_null(model);
}

static void the_first_failure_is_kept_under_its_label(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_builder_label(b, "first", "Add");
    ulna_value *x = combine(b, ULNA_ADD, float_input(b, DIMS(2)), float_input(b, DIMS(3)));
    assert_int_equal(ulna_builder_status(b, nullptr), ULNA_INVALID_MODEL);
    ulna_builder_label(b, "second", "Squeeze");
    ulna_add_output(b, ulna_value_sibling(b, ulna_emit_squeeze(b, x, 7), 3), nullptr);
    assert_refused(b, ULNA_INVALID_MODEL, "node 'first' (Add of float32[2], float32[3])");
}

static void values_must_be_present_and_of_this_graph(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_builder *other = start_model(nullptr);
    apply(b, ULNA_ABS, float_input(other, DIMS(2)));
    assert_refused(b, ULNA_INVALID_ARGUMENT, "another graph");
    apply(ulna_add_body(other), ULNA_ABS, float_input(other, DIMS(2)));
    assert_refused(other, ULNA_INVALID_ARGUMENT, "another graph");
    b = start_model(nullptr);
    ulna_add_output(b, nullptr, "y");
    assert_refused(b, ULNA_INVALID_ARGUMENT, "missing");
    b = start_model(nullptr);
    apply(b, ULNA_ABS, nullptr);
    assert_refused(b, ULNA_INVALID_MODEL, "needs its input 0");
}

static void a_node_must_be_a_primitive_with_the_right_counts(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_emit(b, ULNA_OP_COUNT, nullptr, nullptr, 0, nullptr);
    assert_refused(b, ULNA_INVALID_ARGUMENT, "no primitive");
    b = start_model(nullptr);
    ulna_emit(b, ULNA_OP_BINARY, nullptr, ULNA_VALUES(float_input(b, DIMS(2))), nullptr);
    assert_refused(b, ULNA_INVALID_MODEL, "cannot take 1 inputs");
    b = start_model(nullptr);
    ulna_value_sibling(b, apply(b, ULNA_ABS, float_input(b, DIMS(2))), 1);
    assert_refused(b, ULNA_INVALID_ARGUMENT, "no output 1");
}

static void constants_must_be_whole(void **state) {
    (void)state;
    const struct {
        ulna_tensor tensor;
        ulna_status status;
        const char *words;
    } cases[] = {
        {{.shape = DIMS(2)}, ULNA_INVALID_ARGUMENT, "has no data"},
        {{.shape = DIMS(-1)}, ULNA_INVALID_MODEL, "no fixed shape"},
        {{.shape = {.rank = 9}}, ULNA_INVALID_MODEL, "rank 9"},
        {{.shape = DIMS(INT64_MAX, 4)}, ULNA_INVALID_MODEL, "past the limit"},
        {{.type = ULNA_TYPE_COUNT}, ULNA_INVALID_MODEL, "no element type"},
        {{.type = ULNA_INT8, .quantization = {1}}, ULNA_INVALID_ARGUMENT, "no scales"},
        {{.quantization = {1, FLOATS(1)}}, ULNA_INVALID_MODEL, "cannot be quantised"},
    };
    for (size_t index = 0; index < ULNA_COUNT(cases); index++) {
        ulna_builder *b = start_model(nullptr);
        ulna_add_constant(b, &cases[index].tensor);
        assert_refused(b, cases[index].status, cases[index].words);
    }
}

static void only_a_state_can_be_assigned_and_only_its_like(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(2));
    ulna_assign_state(b, x, x);
    assert_refused(b, ULNA_INVALID_ARGUMENT, "only a state");
    b = start_model(nullptr);
    ulna_assign_state(b, ulna_add_state(b, &(ulna_tensor){.shape = DIMS(3)}),
                      float_input(b, DIMS(2)));
    assert_refused(b, ULNA_INVALID_MODEL, "cannot hold float32[2]");
}

static void a_body_is_closed_once_a_node_has_it(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_builder *body = ulna_add_body(b);
    ulna_add_output(body, seeded_floats(body, DIMS(1)), nullptr);
    assert_refused(body, ULNA_INVALID_ARGUMENT, "finished by the node");
    ulna_value *condition = typed_input(b, ULNA_BOOL, NO_DIMS);
    ulna_add_node(
        b, &(ulna_node_description){
               .op = ULNA_OP_IF, .inputs = &condition, .input_count = 1, .bodies = {body, body}});
    assert_int_equal(ulna_builder_status(b, nullptr), ULNA_OK);
    float_input(body, DIMS(1));
    assert_refused(b, ULNA_INVALID_ARGUMENT, "cannot change");
}

static void what_a_builder_is_given_is_copied(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    float data[] = {1, 2};
    ulna_value *constant = float_constant(b, DIMS(2), data);
    data[0] = 9;
    trial tried = start_trial(b, constant, nullptr);
    assert_holds(run_trial(&tried, nullptr, 0), DIMS(2), FLOATS(1, 2));
    end_trial(&tried);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_failure_is_kept_under_its_label),
        cmocka_unit_test(values_must_be_present_and_of_this_graph),
        cmocka_unit_test(a_node_must_be_a_primitive_with_the_right_counts),
        cmocka_unit_test(constants_must_be_whole),
        cmocka_unit_test(only_a_state_can_be_assigned_and_only_its_like),
        cmocka_unit_test(a_body_is_closed_once_a_node_has_it),
        cmocka_unit_test(what_a_builder_is_given_is_copied),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
