/* What only a run can check, on every back end: indices, computed shapes, divisors and loop counts.
 *
 * With ULNA_TEST_OPENCL set, `opencl` is tried in place of `cpu` at each instruction set.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "graph/elements.h"
#include "support/guard.h"
#include "support/trial.h"

enum { MEGABYTE = 1 << 20, MOST_INPUTS = 3 };

/* The powers of two become small numbers if they are narrowed, or multiplied by a stride. */
static const int64_t HUGE_NUMBERS[] = {INT32_MAX,        INT32_MIN, INT64_C(1) << 32,
                                       INT64_C(1) << 62, INT64_MAX, INT64_MIN};

typedef struct machine {
    ulna_context *context;
    ulna_instruction_set best;
    ulna_device *device;
} machine;

/* One model on `reference`, which is the first, and on each other back end. */
typedef struct panel {
    const machine *host;
    ulna_model *model;
    size_t count;
    trial members[1 + ULNA_ISA_COUNT];
    ulna_tensor inputs[MOST_INPUTS];
    size_t input_count;
} panel;

static void choose_member(const panel *all, size_t index) {
    all->host->context->instruction_set = (ulna_instruction_set)(index == 0 ? 0 : index - 1);
}

/* Its elements count from `first` up to 4, again and again. */
static ulna_value *add_input(panel *all, ulna_builder *b, ulna_type type, ulna_shape shape,
                             size_t first) {
    ulna_tensor *input = &all->inputs[all->input_count++];
    *input = ulna_add_blank_constant(b, &(ulna_tensor){.type = type, .shape = shape})->tensor;
    for (size_t index = 0; index < ulna_shape_count(&shape); index++) {
        ulna_tensor_set(input, index, (double)(first + index % (5 - first)));
    }
    return ulna_add_input(b, input);
}

static void convene(panel *all, ulna_builder *b, ulna_value *output) {
    ulna_device *device = all->host->device;
    all->model = finish_model(b, output);
    all->count = 2 + (device != nullptr ? 0 : (size_t)all->host->best);
    for (size_t index = 0; index < all->count; index++) {
        trial *member = &all->members[index];
        const char *other = device != nullptr ? "opencl,reference" : "cpu";
        const ulna_plan_options options = {.backends = index == 0 ? "reference" : other,
                                           .device = device};
        choose_member(all, index);
        assert_success(ulna_plan_create(all->model, &options, &member->plan, &member->error),
                       &member->error);
        assert_success(ulna_session_create(member->plan, &member->session, &member->error),
                       &member->error);
    }
}

static void dismiss(panel *all) {
    for (size_t index = 0; index < all->count; index++) {
        end_trial(&all->members[index]);
    }
    ulna_model_free(all->model);
}

static const ulna_tensor *result_of(const panel *all) {
    return ulna_session_output(all->members[0].session, 0);
}

static void assert_same(const ulna_tensor *found, const ulna_tensor *wanted) {
    assert_true(ulna_same_shape(&found->shape, &wanted->shape));
    if (!ulna_is_float(wanted)) {
        assert_memory_equal(found->data, wanted->data, ulna_tensor_size(wanted));
    }
    for (size_t index = 0; ulna_is_float(wanted) && index < ulna_shape_count(&wanted->shape);
         index++) {
        assert_true(fabs(ulna_tensor_get(found, index) - ulna_tensor_get(wanted, index)) < 1e-5);
    }
}

/* All run beside guard pages, and must give the reference's status and result. */
static ulna_status run_everywhere(panel *all) {
    guarded memory[MOST_INPUTS + 1] = {};
    ulna_tensor inputs[MOST_INPUTS];
    for (size_t index = 0; index < all->input_count; index++) {
        inputs[index] = all->inputs[index];
        memory[index] = guard_copy(inputs[index].data, ulna_tensor_size(&inputs[index]), true);
        inputs[index].data = memory[index].data;
    }
    ulna_buffer buffer = {.size = ulna_tensor_size(ulna_model_signature(all->model, 0)->outputs)};
    memory[MOST_INPUTS] = guard(buffer.size, true);
    ulna_status wanted = ULNA_OK;
    for (size_t index = 0; index < all->count; index++) {
        trial *member = &all->members[index];
        buffer.data = index > 0 && buffer.size > 0 ? memory[MOST_INPUTS].data : nullptr;
        choose_member(all, index);
        const ulna_status status =
            ulna_session_run(member->session, inputs, all->input_count,
                             &(ulna_run_options){.output_buffers = &buffer}, &member->error);
        wanted = index == 0 ? status : wanted;
        if (status != wanted) {
            fail_msg("back end %zu gave status %d, not %d: %s", index, status, wanted,
                     (status != ULNA_OK ? member : all->members)->error.message);
        }
        if (index > 0 && status == ULNA_OK) {
            assert_same(ulna_session_output(member->session, 0), result_of(all));
        }
    }
    for (size_t index = 0; index < ULNA_COUNT(memory); index++) {
        unguard(&memory[index]);
    }
    return wanted;
}

/* With one element of the last input changed for that run. */
static ulna_status run_with(panel *all, size_t place, int64_t number) {
    const ulna_tensor *input = &all->inputs[all->input_count - 1];
    const int64_t before = ulna_get_integer(input, place);
    ulna_set_integer(input, place, number);
    const ulna_status status = run_everywhere(all);
    ulna_set_integer(input, place, before);
    return status;
}

static void assert_all_refuse(const panel *all, ulna_status status, const char *words) {
    for (size_t index = 0; index < all->count; index++) {
        assert_failure(status, &all->members[index].error, ULNA_INVALID_ARGUMENT, words);
    }
}

/* ---- Indices ---- */

/* There are enough of them for threads to share. */
static void convene_indexing(panel *all, ulna_op op, ulna_type type, ulna_type index_type) {
    enum { COUNT = 601, WIDTH = 40 };
    ulna_builder *b = start_model(all->host->context);
    const bool is_by_element = op == ULNA_OP_GATHER_ELEMENTS || op == ULNA_OP_SCATTER_ELEMENTS;
    const bool scatters = op == ULNA_OP_SCATTER_ELEMENTS || op == ULNA_OP_SCATTER_ND;
    ulna_value *inputs[3] = {add_input(all, b, type, DIMS(5, WIDTH), 1)};
    inputs[2] = scatters ? add_input(all, b, type, DIMS(COUNT, WIDTH), 2) : nullptr;
    inputs[1] = add_input(all, b, index_type, DIMS(COUNT, is_by_element ? WIDTH : 1), 0);
    convene(all, b, ulna_emit(b, op, nullptr, inputs, scatters ? 3 : 2, nullptr));
}

static void try_indices(const machine *host, ulna_op op, ulna_type type, ulna_type index_type) {
    panel all = {host};
    convene_indexing(&all, op, type, index_type);
    const size_t last = ulna_shape_count(&all.inputs[all.input_count - 1].shape) - 1;
    for (size_t index = 0; index < ULNA_COUNT(HUGE_NUMBERS); index++) {
        if (index_type == ULNA_INT64 || HUGE_NUMBERS[index] == (int32_t)HUGE_NUMBERS[index]) {
            assert_all_refuse(&all, run_with(&all, last / (index + 1), HUGE_NUMBERS[index]),
                              "outside");
        }
    }
    assert_all_refuse(&all, run_with(&all, last, 5), "outside");
    assert_all_refuse(&all, run_with(&all, 0, -6), "outside");
    assert_int_equal(run_with(&all, last, 4), ULNA_OK);
    assert_int_equal(run_with(&all, last, -5), ULNA_OK);
    dismiss(&all);
}

static void an_index_outside_its_axis_fails_only_that_run(void **state) {
    for (ulna_op op = ULNA_OP_GATHER; op <= ULNA_OP_SCATTER_ND; op++) {
        try_indices(*state, op, ULNA_FLOAT32, ULNA_INT64);
        try_indices(*state, op, ULNA_INT8, ULNA_INT32);
    }
}

static void no_index_lies_inside_an_empty_axis(void **state) {
    for (ulna_op op = ULNA_OP_GATHER; op <= ULNA_OP_GATHER_ND; op++) {
        panel all = {*state};
        ulna_builder *b = start_model(all.host->context);
        ulna_value *x = add_input(&all, b, ULNA_FLOAT32, DIMS(0, 3), 0);
        ulna_value *indices = add_input(&all, b, ULNA_INT32, DIMS(1, 1), 0);
        convene(&all, b, ulna_emit(b, op, nullptr, ULNA_VALUES(x, indices), nullptr));
        assert_all_refuse(&all, run_everywhere(&all), "outside");
        dismiss(&all);
    }
}

/* ---- Division ---- */

static void try_division(const machine *host, ulna_binary_function function, ulna_type type,
                         ulna_shape divisors) {
    panel all = {host};
    ulna_builder *b = start_model(host->context);
    ulna_value *x = add_input(&all, b, type, DIMS(37), 0);
    convene(&all, b, combine(b, function, x, add_input(&all, b, type, divisors, 1)));
    assert_all_refuse(&all, run_with(&all, ulna_shape_count(&divisors) - 1, 0), "by zero");
    const int64_t lowest = ulna_traits(type)->lowest;
    ulna_set_integer(&all.inputs[0], 0, lowest);
    assert_int_equal(run_with(&all, 0, -1), ULNA_OK);
    assert_int_equal(ulna_get_integer(result_of(&all), 0),
                     function <= ULNA_FLOOR_DIVIDE ? lowest : 0);
    dismiss(&all);
}

static void dividing_by_zero_fails_and_the_lowest_number_over_minus_one_wraps(void **state) {
    const machine *host = *state;
    for (ulna_binary_function function = ULNA_DIVIDE; function <= ULNA_REMAINDER; function++) {
        if (host->device != nullptr) {
            try_division(host, function, function % 2 == 0 ? ULNA_INT32 : ULNA_INT64, DIMS(37));
            continue;
        }
        for (ulna_type type = ULNA_INT8; type <= ULNA_UINT64; type++) {
            try_division(host, function, type, DIMS(37));
            try_division(host, function, type, NO_DIMS);
        }
    }
}

static void any_shift_and_any_power_has_one_result(void **state) {
    static const ulna_binary_function FUNCTIONS[] = {ULNA_SHIFT_LEFT, ULNA_SHIFT_RIGHT, ULNA_POWER};
    static const int64_t AMOUNTS[] = {-1, 31, 32, 63, 64, INT32_MAX, INT64_MAX, INT64_MIN};
    for (size_t index = 0; index < 2 * ULNA_COUNT(FUNCTIONS); index++) {
        panel all = {*state};
        const ulna_type type = index % 2 == 0 ? ULNA_INT32 : ULNA_INT64;
        ulna_builder *b = start_model(all.host->context);
        ulna_value *x = add_input(&all, b, type, DIMS(5), 1);
        ulna_set_integer(&all.inputs[0], 0, -3);
        convene(&all, b, combine(b, FUNCTIONS[index / 2], x, add_input(&all, b, type, DIMS(1), 0)));
        for (size_t each = 0; each < ULNA_COUNT(AMOUNTS); each++) {
            assert_int_equal(run_with(&all, 0, AMOUNTS[each]), ULNA_OK);
        }
        dismiss(&all);
    }
}

/* ---- Shapes ---- */

/* A node on an image of [1,2,4,3], whose other inputs are consecutive parts of one list. */
typedef struct shaping {
    ulna_op op;
    int64_t lengths[4];
    int64_t numbers[8];
    ulna_attributes attributes;
} shaping;

static const shaping SHAPINGS[] = {
    {ULNA_OP_RESHAPE, {2}, {6, 4}},
    {ULNA_OP_RESHAPE, {3}, {0, -1, 4}, {.reshape.zero_keeps_dimension = true}},
    {ULNA_OP_SQUEEZE, {1}, {0}},
    {ULNA_OP_UNSQUEEZE, {2}, {0, 2}},
    {ULNA_OP_TRANSPOSE, {4}, {0, 3, 1, 2}},
    {ULNA_OP_SLICE, {1, 1, 1, 1}, {0, 4, 2, 1}},
    {ULNA_OP_SLICE, {4, 4}, {0, 0, 1, 0, 1, 2, 3, 3}, {.slice.is_box = true}},
    {ULNA_OP_PAD, {8}, {0, 0, 1, 1}},
    {ULNA_OP_PAD, {8}, {0, 0, 1, 1}, {.pad = {ULNA_PAD_REFLECT}}},
    {ULNA_OP_BROADCAST, {5}, {2, 2, 1, 1, 1}},
    {ULNA_OP_TILE, {4}, {1, 2, 1, 2}},
    {ULNA_OP_BATCH_SHUFFLE, {2}, {2, 2}},
    {ULNA_OP_RESIZE, {4}, {1, 4, 8, 3}},
    {ULNA_OP_REDUCE, {2}, {1, 2}},
    {ULNA_OP_CUMULATE, {1}, {2}},
    {ULNA_OP_TOP_K, {1}, {2}, {.top_k.axis = 2}},
    {ULNA_OP_RANGE, {1, 1, 1}, {1, 7, 2}},
};

static void convene_shaping(panel *all, const shaping *chosen) {
    ulna_builder *b = start_model(all->host->context);
    ulna_value *inputs[1 + ULNA_COUNT(chosen->lengths)] = {
        add_input(all, b, ULNA_FLOAT32, DIMS(1, 2, 4, 3), 0)};
    const int64_t *lengths = chosen->lengths;
    ulna_value *list =
        add_input(all, b, ULNA_INT64, DIMS(lengths[0] + lengths[1] + lengths[2] + lengths[3]), 0);
    memcpy(all->inputs[1].data, chosen->numbers, ulna_tensor_size(&all->inputs[1]));
    size_t count = chosen->op != ULNA_OP_RANGE;
    for (int64_t part = 0, start = 0; part < 4 && lengths[part] > 0; start += lengths[part++]) {
        inputs[count++] = ulna_emit_slice(b, list, 0, start, start + lengths[part]);
    }
    convene(all, b, ulna_emit(b, chosen->op, &chosen->attributes, inputs, count, nullptr));
}

static void try_shape(panel *all, size_t place, int64_t number) {
    const ulna_status status = run_with(all, place, number);
    if (status == ULNA_OK) {
        assert_true(ulna_tensor_size(result_of(all)) <= MEGABYTE);
    } else if (status != ULNA_INVALID_ARGUMENT &&
               strstr(all->members[0].error.message, "limit") == nullptr) {
        fail_msg("%" PRId64 " at place %zu: %s", number, place, all->members[0].error.message);
    }
}

/* A device would compile a program for each of the small numbers. */
static void a_computed_shape_gives_a_result_or_an_error_whatever_it_holds(void **state) {
    for (const shaping *each = SHAPINGS; each < SHAPINGS + ULNA_COUNT(SHAPINGS); each++) {
        panel all = {*state};
        convene_shaping(&all, each);
        for (size_t place = 0; place < ulna_shape_count(&all.inputs[1].shape); place++) {
            for (size_t index = 0; index < ULNA_COUNT(HUGE_NUMBERS); index++) {
                try_shape(&all, place, HUGE_NUMBERS[index]);
            }
            for (int64_t number = -5; all.host->device == nullptr && number <= 5; number++) {
                try_shape(&all, place, number);
            }
        }
        assert_success(run_everywhere(&all), &all.members[0].error);
        dismiss(&all);
    }
}

/* ---- Counts ---- */

static void a_loop_takes_no_turns_below_one_and_stacks_only_within_the_limit(void **state) {
    enum { WIDTH = 1 << 14 };
    panel all = {*state};
    ulna_builder *b = start_model(all.host->context);
    ulna_builder *body = ulna_add_body(b);
    ulna_value *turn = typed_input(body, ULNA_INT64, NO_DIMS);
    ulna_add_output(body, with_number(body, ULNA_GREATER_EQUAL, turn, 0), nullptr);
    ulna_add_output(body, apply(body, ULNA_NEGATE, float_input(body, DIMS(WIDTH))), nullptr);
    ulna_value *inputs[] = {nullptr, nullptr, add_input(&all, b, ULNA_FLOAT32, DIMS(WIDTH), 0)};
    inputs[0] = add_input(&all, b, ULNA_INT64, NO_DIMS, 0);
    convene(&all, b,
            ulna_add_node(b, &(ulna_node_description){ULNA_OP_LOOP, .inputs = inputs,
                                                      .input_count = 3, .bodies = {body}}));
    for (size_t index = 0; index < ULNA_COUNT(HUGE_NUMBERS); index++) {
        const bool is_negative = HUGE_NUMBERS[index] < 0;
        assert_int_equal(run_with(&all, 0, HUGE_NUMBERS[index]),
                         is_negative ? ULNA_OK : ULNA_OUT_OF_MEMORY);
        assert_true(!is_negative || result_of(&all)->shape.dims[0] == 0);
    }
    assert_int_equal(run_with(&all, 0, 3), ULNA_OK);
    assert_int_equal(result_of(&all)->shape.dims[0], 3);
    dismiss(&all);
}

static void a_sequence_of_any_stated_length_keeps_to_its_steps(void **state) {
    panel all = {*state};
    ulna_builder *b = start_model(all.host->context);
    ulna_value *gates = add_input(&all, b, ULNA_FLOAT32, DIMS(3, 2, 4), 0);
    ulna_value *lengths = add_input(&all, b, ULNA_INT64, DIMS(2), 2);
    const ulna_attributes cell = {.recurrence = {.reverse = true, .activations = {{ULNA_TANH}}}};
    convene(&all, b,
            ulna_emit(b, ULNA_OP_RECURRENCE, &cell,
                      ULNA_VALUES(gates, seeded_floats(b, DIMS(4, 4)), seeded_floats(b, DIMS(2, 4)),
                                  nullptr, lengths),
                      nullptr));
    for (size_t index = 0; index < ULNA_COUNT(HUGE_NUMBERS); index++) {
        assert_in_range(run_with(&all, index % 2, HUGE_NUMBERS[index]), ULNA_OK,
                        ULNA_INVALID_ARGUMENT);
    }
    assert_int_equal(run_everywhere(&all), ULNA_OK);
    dismiss(&all);
}

static int set_up(void **state) {
    static machine host;
    ulna_error error;
    const ulna_context_options options = {
        .threads = 3, .limits = {.memory = 16 * MEGABYTE, .tensor_size = MEGABYTE}};
    assert_success(ulna_context_create(&options, &host.context, &error), &error);
    host.best = host.context->instruction_set;
    if (getenv("ULNA_TEST_OPENCL") != nullptr) {
        assert_success(ulna_device_open(host.context, nullptr, &host.device, &error), &error);
    }
    *state = &host;
    return 0;
}

static int tear_down(void **state) {
    const machine *host = *state;
    ulna_device_free(host->device);
    ulna_context_free(host->context);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_outside_its_axis_fails_only_that_run),
        cmocka_unit_test(no_index_lies_inside_an_empty_axis),
        cmocka_unit_test(dividing_by_zero_fails_and_the_lowest_number_over_minus_one_wraps),
        cmocka_unit_test(any_shift_and_any_power_has_one_result),
        cmocka_unit_test(a_computed_shape_gives_a_result_or_an_error_whatever_it_holds),
        cmocka_unit_test(a_loop_takes_no_turns_below_one_and_stacks_only_within_the_limit),
        cmocka_unit_test(a_sequence_of_any_stated_length_keeps_to_its_steps),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
