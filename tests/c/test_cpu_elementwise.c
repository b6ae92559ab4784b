/* The cpu back end's element-wise kernels and chains against the reference. */
#include <stdlib.h>

#include "support/agreement.h"

static ulna_tensor any_real_encoding(cpu_trial *trial, double span) {
    return random_encoding(trial,
                           (ulna_type)RANDOM_CHOICE(trial, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT16,
                                                    ULNA_INT8, ULNA_UINT8, ULNA_INT16),
                           span);
}

static ulna_shape any_shape(cpu_trial *trial) {
    return random_shape(trial, (int32_t)random_integer(trial, 0, 5),
                        RANDOM_CHOICE(trial, 100, 3000, 40000));
}

/* A shape that broadcasts to the given one. */
static ulna_shape narrower(cpu_trial *trial, const ulna_shape *shape) {
    ulna_shape narrow = {};
    for (int64_t axis = one_in(trial, 2) ? 0 : random_integer(trial, 0, shape->rank);
         axis < shape->rank; axis++) {
        narrow.dims[narrow.rank++] = one_in(trial, 3) ? 1 : shape->dims[axis];
    }
    return narrow;
}

static ulna_unary_attributes numbered_unary(uint64_t number) {
    const ulna_unary_function function = (ulna_unary_function)(number % ULNA_UNARY_COUNT);
    return (ulna_unary_attributes){function == ULNA_NOT ? ULNA_CLAMP : function, 0.25F, 1.5F};
}

static ulna_value *build_float_function(cpu_trial *trial) {
    trial->is_extreme = trial->seed / ULNA_UNARY_COUNT % 2 == 0;
    trial->magnitude = 12;
    trial->compares_each = true;
    trial->kernel = "elementwise";
    ulna_value *x =
        random_input(trial, (ulna_tensor){}, (ulna_shape){1, {random_integer(trial, 600, 1200)}});
    return ulna_emit_unary(trial->builder, numbered_unary(trial->seed), x, nullptr);
}

static void functions_hold_over_the_whole_float_range(void **state) {
    (void)state;
    run_trials((size_t)2 * ULNA_UNARY_COUNT, build_float_function);
}

static ulna_value *build_byte_function(cpu_trial *trial) {
    trial->kernel = "table";
    trial->step_count = 1;
    ulna_value *x = random_input(
        trial, random_encoding(trial, (ulna_type)RANDOM_CHOICE(trial, ULNA_INT8, ULNA_UINT8), 12),
        any_shape(trial));
    for (int64_t count = random_integer(trial, 1, 3); count > 0; count--) {
        const ulna_tensor result =
            random_encoding(trial, (ulna_type)RANDOM_CHOICE(trial, ULNA_INT8, ULNA_UINT8), 8);
        x = one_in(trial, 4)
                ? ulna_emit_binary(trial->builder, ULNA_SUBTRACT,
                                   random_constant(trial, result, (ulna_shape){}), x, &result)
                : ulna_emit_unary(trial->builder,
                                  numbered_unary((uint64_t)random_integer(trial, 0, 1000)), x,
                                  &result);
    }
    return x;
}

static void functions_of_bytes_become_one_exact_table(void **state) {
    (void)state;
    run_trials(40, build_byte_function);
}

static ulna_value *build_real_binary(cpu_trial *trial) {
    ulna_binary_function function = (ulna_binary_function)(trial->seed % ULNA_BINARY_COUNT);
    function = function >= ULNA_AND && function <= ULNA_SHIFT_RIGHT ? ULNA_ADD : function;
    const ulna_tensor encoding = any_real_encoding(trial, 8);
    const ulna_shape shape = any_shape(trial);
    trial->is_extreme = encoding.type == ULNA_FLOAT32 && one_in(trial, 2);
    trial->compares_each = true;
    /* This one alone rounds twice in float32. */
    trial->steps = function == ULNA_SQUARED_DIFFERENCE;
    ulna_value *a = random_input(trial, encoding, narrower(trial, &shape));
    ulna_value *b =
        random_parameter(trial, random_encoding(trial, encoding.type, 4), narrower(trial, &shape));
    const ulna_tensor result = random_encoding(trial, encoding.type, 10);
    return ulna_emit_binary(trial->builder, function, a, b,
                            function >= ULNA_EQUAL ? nullptr : &result);
}

static void binary_functions_broadcast_and_agree(void **state) {
    (void)state;
    run_trials((size_t)8 * ULNA_BINARY_COUNT, build_real_binary);
}

static ulna_tensor plain_encoding(cpu_trial *trial) {
    return (ulna_tensor){.type = (ulna_type)RANDOM_CHOICE(trial, ULNA_INT8, ULNA_UINT8, ULNA_INT16,
                                                          ULNA_UINT16, ULNA_INT32, ULNA_UINT32,
                                                          ULNA_INT64, ULNA_BOOL)};
}

static ulna_value *build_integer_binary(cpu_trial *trial) {
    const ulna_tensor encoding = plain_encoding(trial);
    const int64_t arithmetic =
        RANDOM_CHOICE(trial, ULNA_ADD, ULNA_SUBTRACT, ULNA_MULTIPLY, ULNA_MINIMUM, ULNA_MAXIMUM);
    const int64_t logic = one_in(trial, 2) ? random_integer(trial, ULNA_AND, ULNA_XOR)
                                           : random_integer(trial, ULNA_EQUAL, ULNA_GREATER_EQUAL);
    const ulna_shape shape = any_shape(trial);
    trial->is_extreme = one_in(trial, 3);
    trial->kernel = encoding.type == ULNA_BOOL ? nullptr : "integers";
    ulna_value *a = random_input(trial, encoding, narrower(trial, &shape));
    ulna_value *b = random_input(trial, encoding, narrower(trial, &shape));
    return ulna_emit_binary(
        trial->builder,
        (ulna_binary_function)(encoding.type == ULNA_BOOL || one_in(trial, 2) ? logic : arithmetic),
        a, b, nullptr);
}

static void plain_integers_wrap_alike(void **state) {
    (void)state;
    run_trials(80, build_integer_binary);
}

static ulna_tensor any_encoding(cpu_trial *trial) {
    if (one_in(trial, 6)) {
        return (ulna_tensor){.type = ULNA_BFLOAT16};
    }
    return one_in(trial, 3) ? plain_encoding(trial) : any_real_encoding(trial, 8);
}

static ulna_value *build_conversion(cpu_trial *trial) {
    trial->is_extreme = one_in(trial, 2);
    trial->magnitude = 5;
    trial->compares_each = true;
    const ulna_tensor result = any_encoding(trial);
    ulna_value *x = random_input(trial, any_encoding(trial), any_shape(trial));
    return ulna_emit(trial->builder, ULNA_OP_CONVERT, nullptr, &x, 1, &result);
}

static void conversions_round_and_saturate_alike(void **state) {
    (void)state;
    run_trials(150, build_conversion);
}

static ulna_value *build_selection(cpu_trial *trial) {
    const ulna_tensor encoding = any_encoding(trial);
    const ulna_shape shape = any_shape(trial);
    ulna_value *condition =
        random_input(trial, (ulna_tensor){.type = ULNA_BOOL}, narrower(trial, &shape));
    ulna_value *if_true = random_parameter(trial, encoding, narrower(trial, &shape));
    ulna_value *if_false = random_input(trial, encoding, narrower(trial, &shape));
    return ulna_emit(trial->builder, ULNA_OP_SELECT, nullptr,
                     ULNA_VALUES(condition, if_true, if_false), nullptr);
}

static void selections_agree(void **state) {
    (void)state;
    run_trials(40, build_selection);
}

/* A float16 made from other types is rounded twice here and once by the reference. */
static ulna_tensor chain_encoding(cpu_trial *trial, bool is_half) {
    const ulna_type type = (ulna_type)RANDOM_CHOICE(trial, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_INT8,
                                                    ULNA_UINT8, ULNA_INT16);
    /* Bochs rounds a float16 tie away from zero, where processors round it to even. */
    const ulna_type half = getenv("ULNA_TEST_IN_BOCHS") == nullptr ? ULNA_FLOAT16 : ULNA_BFLOAT16;
    return random_encoding(trial, is_half ? half : type, 5);
}

/* Every function here is exactly rounded, so that a whole chain of them is identical. */
static ulna_value *build_chain(cpu_trial *trial) {
    const ulna_shape shape = any_shape(trial);
    const bool is_half = one_in(trial, 6);
    trial->is_extreme = !is_half && one_in(trial, 3);
    ulna_value *x = random_input(trial, chain_encoding(trial, is_half), shape);
    for (int64_t count = random_integer(trial, 2, 10); count > 0; count--) {
        const ulna_tensor result = chain_encoding(trial, is_half);
        if (one_in(trial, 4)) {
            x = ulna_emit_convert(trial->builder, x, &result);
        } else if (one_in(trial, 3)) {
            x = ulna_emit_unary(
                trial->builder,
                (ulna_unary_attributes){
                    (ulna_unary_function)RANDOM_CHOICE(trial, ULNA_CLAMP, ULNA_ABS, ULNA_NEGATE),
                    -1, 2},
                x, nullptr);
        } else {
            ulna_value *other =
                one_in(trial, 8)
                    ? x
                    : random_parameter(trial, random_encoding(trial, x->tensor.type, 2),
                                       narrower(trial, &shape));
            const bool is_first = one_in(trial, 2);
            const ulna_binary_function function = (ulna_binary_function)RANDOM_CHOICE(
                trial, ULNA_ADD, ULNA_SUBTRACT, ULNA_MULTIPLY, ULNA_MAXIMUM);
            x = ulna_emit_binary(trial->builder, function, is_first ? x : other,
                                 is_first ? other : x, &result);
        }
    }
    return x;
}

static void chains_round_between_their_nodes(void **state) {
    (void)state;
    run_trials(80, build_chain);
}

static ulna_value *build_float_detour(cpu_trial *trial) {
    ulna_builder *builder = trial->builder;
    const ulna_tensor result = random_encoding(trial, one_in(trial, 2) ? ULNA_INT8 : ULNA_UINT8, 2);
    ulna_value *x = random_input(trial, random_encoding(trial, ULNA_INT8, 2),
                                 (ulna_shape){2, {random_integer(trial, 3, 9), 100}});
    x = ulna_emit_cast(builder, x, ULNA_FLOAT32);
    x = ulna_emit_binary(builder, ULNA_SUBTRACT, ulna_emit_scalar(builder, 0.3, &x->tensor), x,
                         nullptr);
    trial->kernel = "table";
    trial->step_count = 1;
    return ulna_emit(builder, ULNA_OP_CONVERT, nullptr, &x, 1, &result);
}

static void bytes_to_bytes_through_floats_is_one_table(void **state) {
    (void)state;
    run_trials(6, build_float_detour);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_to_bytes_through_floats_is_one_table),
        cmocka_unit_test(functions_hold_over_the_whole_float_range),
        cmocka_unit_test(functions_of_bytes_become_one_exact_table),
        cmocka_unit_test(binary_functions_broadcast_and_agree),
        cmocka_unit_test(plain_integers_wrap_alike),
        cmocka_unit_test(conversions_round_and_saturate_alike),
        cmocka_unit_test(selections_agree),
        cmocka_unit_test(chains_round_between_their_nodes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
