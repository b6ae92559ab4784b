/* Control flow, and shapes that wait on data, each with the rewrites on and off. */
#include "support/trial.h"

static const ulna_plan_options PLANS[] = {{.disabled_rewrites = nullptr},
                                          {.disabled_rewrites = "all"}};

static ulna_tensor integer_tensor(ulna_shape shape, const int64_t *values) {
    return (ulna_tensor){.type = ULNA_INT64, .shape = shape, .data = (void *)values};
}

static ulna_value *truth(ulna_builder *b) {
    return ulna_emit_scalar(b, 1, &(ulna_tensor){.type = ULNA_BOOL});
}

static ulna_value *add_loop(ulna_builder *b, ulna_builder *body, ulna_value *const *inputs,
                            size_t count) {
    return ulna_add_node(b, &(ulna_node_description){.op = ULNA_OP_LOOP,
                                                     .attributes.loop.carried_count = 1,
                                                     .inputs = inputs,
                                                     .input_count = count,
                                                     .bodies = {body}});
}

static ulna_value *add_if(ulna_builder *b, ulna_builder *yes, ulna_builder *no,
                          ulna_value *condition, ulna_value *x) {
    return ulna_add_node(b, &(ulna_node_description){.op = ULNA_OP_IF,
                                                     .inputs = (ulna_value *[]){condition, x},
                                                     .input_count = 2,
                                                     .bodies = {yes, no}});
}

static void a_shape_may_come_from_an_input(void **state) {
    (void)state;
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = apply(b, ULNA_NEGATE, float_input(b, DIMS(4)));
        ulna_add_output(b, ulna_emit_reshape(b, x, typed_input(b, ULNA_INT64, DIMS(2))), "y");
        trial tried = start_trial(b, x, &PLANS[plan]);
        int64_t shape[] = {1, -1};
        const ulna_tensor inputs[] = {float_tensor(DIMS(4), FLOATS(1, 2, 3, 4)),
                                      integer_tensor(DIMS(2), shape)};
        assert_holds(run_trial(&tried, inputs, 2), DIMS(1, 4), FLOATS(-1, -2, -3, -4));
        shape[0] = 3;
        assert_failure(ulna_session_run(tried.session, inputs, 2, nullptr, &tried.error),
                       &tried.error, ULNA_INVALID_ARGUMENT, "do not fill");
        shape[0] = 2;
        assert_holds(run_trial(&tried, inputs, 2), DIMS(2, 2), FLOATS(-1, -2, -3, -4));
        assert_holds(ulna_session_output(tried.session, 1), DIMS(4), FLOATS(-1, -2, -3, -4));
        end_trial(&tried);
    }
}

static ulna_value *without_zeros(ulna_builder *b, ulna_value *x) {
    ulna_value *places = ulna_emit(b, ULNA_OP_NONZERO, nullptr, &x, 1, nullptr);
    ulna_value *count = ulna_emit_unsqueeze(b, ulna_value_sibling(b, places, 1), 0);
    places = ulna_emit(b, ULNA_OP_SLICE, nullptr, ULNA_VALUES(places, ulna_emit_list(b, 0), count),
                       nullptr);
    return ulna_emit(b, ULNA_OP_GATHER_ND, nullptr, ULNA_VALUES(x, places), nullptr);
}

static void a_chain_of_shapes_that_wait_on_data_needs_no_nesting(void **state) {
    (void)state;
    enum { LINKS = 300 };
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = float_input(b, DIMS(3));
        for (size_t link = 0; link < LINKS; link++) {
            x = with_number(b, ULNA_SUBTRACT, without_zeros(b, x), 1);
            x = ulna_emit_reshape(b, x, ulna_emit_shape(b, x));
        }
        trial tried = start_trial(b, x, &PLANS[plan]);
        ulna_tensor input = float_tensor(DIMS(3), FLOATS(7, LINKS + 5, 200));
        assert_holds(run_trial(&tried, &input, 1), DIMS(1), FLOATS(5));
        input.data = FLOATS(1, 2, 3);
        assert_holds(run_trial(&tried, &input, 1), DIMS(0), nullptr);
        end_trial(&tried);
    }
}

static void branches_may_give_different_shapes(void **state) {
    (void)state;
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        ulna_builder *b = start_model(nullptr);
        ulna_builder *yes = ulna_add_body(b);
        ulna_builder *no = ulna_add_body(b);
        ulna_value *part = float_input(yes, DIMS(1));
        ulna_add_output(yes, ulna_emit_concat(yes, 0, ULNA_VALUES(part, part)), nullptr);
        ulna_add_output(no, float_input(no, DIMS(1)), nullptr);
        ulna_value *x = float_input(b, DIMS(1));
        ulna_value *y = add_if(b, yes, no, with_number(b, ULNA_GREATER, x, 0), x);
        ulna_add_output(b, apply(b, ULNA_NEGATE, y), nullptr);
        trial tried = start_trial(b, y, &PLANS[plan]);
        ulna_tensor input = float_tensor(DIMS(1), FLOATS(3));
        assert_holds(run_trial(&tried, &input, 1), DIMS(2), FLOATS(-3, -3));
        input.data = FLOATS(-4);
        float data[2] = {};
        const ulna_buffer buffers[] = {{&data[0], sizeof(float)}, {&data[1], sizeof(float)}};
        assert_success(ulna_session_run(tried.session, &input, 1,
                                        &(ulna_run_options){.output_buffers = buffers},
                                        &tried.error),
                       &tried.error);
        assert_true(data[0] == 4 && data[1] == -4);
        end_trial(&tried);
    }
}

static void a_branch_that_does_not_suit_its_argument_fails_only_when_taken(void **state) {
    (void)state;
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        ulna_builder *b = start_model(nullptr);
        ulna_builder *yes = ulna_add_body(b);
        ulna_builder *no = ulna_add_body(b);
        ulna_add_output(yes, ulna_emit_squeeze(yes, float_input(yes, DIMS(-1)), 0), nullptr);
        ulna_add_output(no, float_input(no, DIMS(-1)), nullptr);
        ulna_value *condition = typed_input(b, ULNA_BOOL, NO_DIMS);
        ulna_builder_label(b, "choice", "If");
        trial tried =
            start_trial(b, add_if(b, yes, no, condition, float_input(b, DIMS(2))), &PLANS[plan]);
        bool is_taken = false;
        const ulna_tensor inputs[] = {{.type = ULNA_BOOL, .data = &is_taken},
                                      float_tensor(DIMS(2), FLOATS(1, 2))};
        assert_holds(run_trial(&tried, inputs, 2), DIMS(2), FLOATS(1, 2));
        is_taken = true;
        assert_failure(ulna_session_run(tried.session, inputs, 2, nullptr, &tried.error),
                       &tried.error, ULNA_INVALID_ARGUMENT, "in node 'choice' (If)");
        end_trial(&tried);
    }
}

/* Adds a constant to x at each turn, and stacks what x was. */
static trial start_counter(ulna_context *context, const ulna_plan_options *options) {
    ulna_builder *b = start_model(context);
    ulna_builder *body = ulna_add_body(b);
    typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_value *sum = float_input(body, DIMS(2));
    ulna_add_output(body, truth(body), nullptr);
    ulna_add_output(body, combine(body, ULNA_ADD, sum, float_input(body, DIMS(2))), nullptr);
    ulna_add_output(body, sum, nullptr);
    ulna_value *limit = typed_input(b, ULNA_INT64, NO_DIMS);
    ulna_value *x = float_input(b, DIMS(2));
    ulna_value *y = add_loop(
        b, body, ULNA_VALUES(limit, nullptr, x, float_constant(b, DIMS(2), FLOATS(1, 10))));
    ulna_add_output(b, y, nullptr);
    return start_trial(b, ulna_value_sibling(b, y, 1), options);
}

static void a_loop_carries_and_stacks_for_any_number_of_turns(void **state) {
    (void)state;
    const float steps[] = {0, 5, 1, 15, 2, 25, 3, 35};
    const int64_t limits[] = {3, 0, 1, 2, 3};
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        trial tried = start_counter(nullptr, &PLANS[plan]);
        for (size_t index = 0; index < ULNA_COUNT(limits); index++) {
            const ulna_tensor inputs[] = {integer_tensor(NO_DIMS, &limits[index]),
                                          float_tensor(DIMS(2), steps)};
            assert_holds(run_trial(&tried, inputs, 2), DIMS(2), &steps[2 * limits[index]]);
            assert_holds(ulna_session_output(tried.session, 1), DIMS(limits[index], 2), steps);
        }
        end_trial(&tried);
    }
}

static void a_warm_loop_allocates_nothing(void **state) {
    (void)state;
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    trial tried = start_counter(context, nullptr);
    const ulna_tensor inputs[] = {integer_tensor(NO_DIMS, &(int64_t){1000}),
                                  float_tensor(DIMS(2), FLOATS(0, 0))};
    run_trial(&tried, inputs, 2);
    const size_t calls = counts.calls;
    assert_holds(run_trial(&tried, inputs, 2), DIMS(2), FLOATS(1000, 10000));
    assert_int_equal(counts.calls, calls);
    end_trial(&tried);
    ulna_context_free(context);
}

static void a_warm_loop_that_slices_by_its_turn_allocates_nothing(void **state) {
    (void)state;
    enum { TURNS = 1000 };
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    ulna_builder *b = start_model(context);
    ulna_builder *body = ulna_add_body(b);
    ulna_value *start = ulna_emit_unsqueeze(body, typed_input(body, ULNA_INT64, NO_DIMS), 0);
    ulna_value *sum = float_input(body, DIMS(1));
    ulna_value *row = float_input(body, DIMS(TURNS));
    ulna_value *item =
        ulna_emit(body, ULNA_OP_SLICE, nullptr,
                  ULNA_VALUES(row, start, with_number(body, ULNA_ADD, start, 1)), nullptr);
    ulna_add_output(body, truth(body), nullptr);
    ulna_add_output(body, combine(body, ULNA_ADD, sum, item), nullptr);
    ulna_value *zero = float_constant(b, DIMS(1), FLOATS(0));
    ulna_value *y = add_loop(
        b, body, ULNA_VALUES(ulna_emit_list(b, TURNS), nullptr, zero, float_input(b, DIMS(TURNS))));
    trial tried = start_trial(b, y, nullptr);
    const float data[TURNS] = {1, 2, [TURNS - 1] = 4};
    const ulna_tensor x = float_tensor(DIMS(TURNS), data);
    run_trial(&tried, &x, 1);
    const size_t calls = counts.calls;
    assert_holds(run_trial(&tried, &x, 1), DIMS(1), FLOATS(7));
    assert_int_equal(counts.calls, calls);
    end_trial(&tried);
    ulna_context_free(context);
}

/* Doubles x one row a turn, by joining the new row to those before and after it. */
static void a_warm_loop_that_replaces_a_row_a_turn_allocates_nothing(void **state) {
    (void)state;
    enum { TURNS = 600 };
    float data[TURNS];
    float doubled[TURNS];
    for (size_t index = 0; index < TURNS; index++) {
        data[index] = (float)index;
        doubled[index] = 2 * data[index];
    }
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        ledger counts = {};
        ulna_context *context = ledger_context(&counts);
        ulna_builder *b = start_model(context);
        ulna_builder *body = ulna_add_body(b);
        ulna_value *turn = ulna_emit_unsqueeze(body, typed_input(body, ULNA_INT64, NO_DIMS), 0);
        ulna_value *rows = float_input(body, DIMS(TURNS));
        ulna_value *bounds[] = {ulna_emit_list(body, 0), turn, with_number(body, ULNA_ADD, turn, 1),
                                ulna_emit_list(body, TURNS)};
        ulna_value *pieces[3];
        for (size_t index = 0; index < ULNA_COUNT(pieces); index++) {
            pieces[index] = ulna_emit(body, ULNA_OP_SLICE, nullptr,
                                      ULNA_VALUES(rows, bounds[index], bounds[index + 1]), nullptr);
        }
        pieces[1] = with_number(body, ULNA_MULTIPLY, pieces[1], 2);
        ulna_add_output(body, truth(body), nullptr);
        ulna_add_output(body, ulna_emit_concat(body, 0, pieces, ULNA_COUNT(pieces)), nullptr);
        ulna_value *y = add_loop(
            b, body, ULNA_VALUES(ulna_emit_list(b, TURNS), nullptr, float_input(b, DIMS(TURNS))));
        trial tried = start_trial(b, y, &PLANS[plan]);
        const ulna_tensor x = float_tensor(DIMS(TURNS), data);
        run_trial(&tried, &x, 1);
        const size_t calls = counts.calls;
        assert_holds(run_trial(&tried, &x, 1), DIMS(TURNS), doubled);
        assert_int_equal(counts.calls, calls);
        end_trial(&tried);
        ulna_context_free(context);
        assert_int_equal(counts.live_blocks, 0);
    }
}

static void a_loop_of_no_turns_shapes_its_stack_by_its_arguments(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_builder *body = ulna_add_body(b);
    typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_value *row = float_input(body, DIMS(-1));
    ulna_add_output(body, truth(body), nullptr);
    ulna_add_output(body, row, nullptr);
    ulna_add_output(body,
                    combine(body, ULNA_ADD, ulna_emit_concat(body, 0, ULNA_VALUES(row, row)),
                            float_input(body, DIMS(-1))),
                    nullptr);
    ulna_value *x = float_input(b, DIMS(-1));
    ulna_value *y =
        add_loop(b, body, ULNA_VALUES(ulna_emit_list(b, 0), nullptr, x, float_input(b, DIMS(-1))));
    trial tried = start_trial(b, ulna_value_sibling(b, y, 1), nullptr);
    const float data[3] = {};
    ulna_tensor inputs[] = {float_tensor(DIMS(3), data), float_tensor(DIMS(1), data)};
    assert_holds(run_trial(&tried, inputs, 2), DIMS(0, 6), data);
    /* The body could not run on these, but does not have to. */
    inputs[1].shape = DIMS(2);
    assert_holds(run_trial(&tried, inputs, 2), DIMS(0, 0), data);
    end_trial(&tried);
}

/* Appends the turn's number to x until the turn is 2, and perhaps stacks the result. */
static trial start_grower(bool stacks, const ulna_plan_options *options) {
    ulna_builder *b = start_model(nullptr);
    ulna_builder *body = ulna_add_body(b);
    ulna_value *turn = typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_value *number = ulna_emit_unsqueeze(body, ulna_emit_cast(body, turn, ULNA_FLOAT32), 0);
    ulna_value *list = ulna_emit_concat(body, 0, ULNA_VALUES(float_input(body, DIMS(-1)), number));
    ulna_add_output(body, with_number(body, ULNA_LESS, turn, 2), nullptr);
    ulna_add_output(body, list, nullptr);
    if (stacks) {
        ulna_add_output(body, list, nullptr);
    }
    return start_trial(
        b, add_loop(b, body, ULNA_VALUES(nullptr, truth(b), float_input(b, DIMS(1)))), options);
}

static void a_carried_value_may_grow_but_a_stacked_one_may_not(void **state) {
    (void)state;
    const ulna_tensor x = float_tensor(DIMS(1), FLOATS(9));
    for (size_t plan = 0; plan < ULNA_COUNT(PLANS); plan++) {
        trial tried = start_grower(false, &PLANS[plan]);
        assert_holds(run_trial(&tried, &x, 1), DIMS(4), FLOATS(9, 0, 1, 2));
        assert_holds(run_trial(&tried, &x, 1), DIMS(4), FLOATS(9, 0, 1, 2));
        end_trial(&tried);
        tried = start_grower(true, &PLANS[plan]);
        assert_failure(ulna_session_run(tried.session, &x, 1, nullptr, &tried.error), &tried.error,
                       ULNA_INVALID_ARGUMENT, "does not stack");
        end_trial(&tried);
    }
}

static void a_new_input_shape_reaches_into_bodies(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_builder *body = ulna_add_body(b);
    typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_add_output(body, truth(body), nullptr);
    ulna_add_output(body, with_number(body, ULNA_MULTIPLY, float_input(body, DIMS(1)), 2), nullptr);
    ulna_value *y =
        add_loop(b, body, ULNA_VALUES(ulna_emit_list(b, 3), nullptr, float_input(b, DIMS(1))));
    const ulna_tensor x = {.name = "x", .shape = DIMS(2), .data = FLOATS(1, 2)};
    trial tried =
        start_trial(b, y, &(ulna_plan_options){.input_shapes = &x, .input_shape_count = 1});
    assert_holds(run_trial(&tried, &x, 1), DIMS(2), FLOATS(8, 16));
    end_trial(&tried);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_may_come_from_an_input),
        cmocka_unit_test(a_chain_of_shapes_that_wait_on_data_needs_no_nesting),
        cmocka_unit_test(branches_may_give_different_shapes),
        cmocka_unit_test(a_branch_that_does_not_suit_its_argument_fails_only_when_taken),
        cmocka_unit_test(a_loop_carries_and_stacks_for_any_number_of_turns),
        cmocka_unit_test(a_warm_loop_allocates_nothing),
        cmocka_unit_test(a_warm_loop_that_slices_by_its_turn_allocates_nothing),
        cmocka_unit_test(a_warm_loop_that_replaces_a_row_a_turn_allocates_nothing),
        cmocka_unit_test(a_loop_of_no_turns_shapes_its_stack_by_its_arguments),
        cmocka_unit_test(a_carried_value_may_grow_but_a_stacked_one_may_not),
        cmocka_unit_test(a_new_input_shape_reaches_into_bodies),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
