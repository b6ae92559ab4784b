/* The rewrites that recognise what converters spell out: activations, norms and quantisation. */
#include <math.h>

#include "support/trial.h"

static ulna_value *times(ulna_builder *b, ulna_value *x, ulna_value *y) {
    return combine(b, ULNA_MULTIPLY, x, y);
}

static ulna_value *scaled(ulna_builder *b, ulna_value *x, double number) {
    return with_number(b, ULNA_MULTIPLY, x, number);
}

static ulna_value *one_plus(ulna_builder *b, ulna_unary_function function, ulna_value *x) {
    return with_number(b, ULNA_ADD, apply(b, function, x), 1);
}

static ulna_value *tanh_gate(ulna_builder *b, ulna_value *x, ulna_value *cube, double weight) {
    ulna_value *sum = combine(b, ULNA_ADD, x, scaled(b, cube, weight));
    return one_plus(b, ULNA_TANH, scaled(b, sum, 0.7978845608));
}

static ulna_value *six_gate(ulna_builder *b, ulna_value *x, double shift) {
    return bounded(b, with_number(b, ULNA_ADD, x, shift), 0, 6);
}

static ulna_value *spell_activation(ulna_builder *b, ulna_value *x, size_t spelling) {
    switch (spelling) {
    case 0:
        return times(b, apply(b, ULNA_SIGMOID, x), x);
    case 1:
        return times(b, x,
                     ulna_emit_unary(b, (ulna_unary_attributes){ULNA_HARD_SIGMOID, 1.0F / 6, 0.5F},
                                     x, nullptr));
    case 2:
        return with_number(b, ULNA_DIVIDE, times(b, x, six_gate(b, x, 3)), 6);
    case 3:
        return times(b, x, scaled(b, six_gate(b, x, 3), 0.16666667));
    case 4:
        return scaled(
            b, times(b, x, one_plus(b, ULNA_ERF, with_number(b, ULNA_DIVIDE, x, M_SQRT2))), 0.5);
    case 5:
        return times(b, scaled(b, x, 0.5), one_plus(b, ULNA_ERF, scaled(b, x, M_SQRT1_2)));
    case 6:
        return times(b, scaled(b, x, 0.5),
                     tanh_gate(b, x, with_number(b, ULNA_POWER, x, 3), 0.044715));
    default:
        return times(b, x, scaled(b, tanh_gate(b, x, times(b, x, times(b, x, x)), 0.044715), 0.5));
    }
}

static void activations_are_found_in_each_spelling(void **state) {
    (void)state;
    for (size_t spelling = 0; spelling < 8; spelling++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = scaled(b, float_input(b, DIMS(-1, 20)), 5);
        assert_rewrites(b, spell_activation(b, x, spelling), "find-activations", "BINARY UNARY");
    }
}

static ulna_value *guard_against_nan(ulna_builder *b, ulna_value *x, ulna_value *tested) {
    ulna_value *is_nan = combine(b, ULNA_NOT_EQUAL, tested, tested);
    return ulna_emit(b, ULNA_OP_SELECT, nullptr,
                     ULNA_VALUES(is_nan, ulna_emit_scalar(b, 3, &x->tensor), x), nullptr);
}

static void a_guard_against_nan_is_one_function(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = apply(b, ULNA_SQRT, float_input(b, DIMS(20)));
    assert_rewrites(b, guard_against_nan(b, x, x), "find-activations", "UNARY UNARY");
    b = start_model(nullptr);
    x = float_input(b, DIMS(20));
    assert_leaves(b, guard_against_nan(b, x, apply(b, ULNA_SQRT, x)), "find-activations");
}

static void other_gates_are_not_taken_for_them(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(20));
    ulna_add_output(b, times(b, x, apply(b, ULNA_SIGMOID, scaled(b, x, 1.702))), nullptr);
    ulna_add_output(b, times(b, x, apply(b, ULNA_SIGMOID, float_input(b, DIMS(20)))), nullptr);
    ulna_add_output(b, times(b, x, scaled(b, six_gate(b, x, 2), 1.0 / 6)), nullptr);
    ulna_add_output(b, times(b, x, scaled(b, six_gate(b, x, 3), 0.2)), nullptr);
    assert_leaves(
        b, times(b, scaled(b, x, 0.5), tanh_gate(b, x, with_number(b, ULNA_POWER, x, 3), 0.05)),
        "find-activations");
}

static ulna_value *mean_plus_epsilon(ulna_builder *b, ulna_value *squares, ulna_value *axes) {
    return with_number(b, ULNA_ADD, mean_over(b, squares, axes), 0.01);
}

static ulna_value *as_pytorch(ulna_builder *b, ulna_value *x, ulna_value *axes,
                              ulna_value *variance_axes) {
    ulna_value *centered = combine(b, ULNA_SUBTRACT, x, mean_over(b, x, axes));
    ulna_value *variance =
        mean_plus_epsilon(b, with_number(b, ULNA_POWER, centered, 2), variance_axes);
    return combine(b, ULNA_DIVIDE, centered, apply(b, ULNA_SQRT, variance));
}

static void layer_norm_is_found_with_its_scale_and_bias(void **state) {
    (void)state;
    const char *const rewrites[] = {"find-normalizations", "fold-into-normalizations"};
    for (size_t index = 0; index < ULNA_COUNT(rewrites); index++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x =
            as_pytorch(b, float_input(b, DIMS(-1, 5)), ulna_emit_list(b, -1), ulna_emit_list(b, 1));
        x = combine(b, ULNA_ADD, times(b, x, seeded_floats(b, DIMS(5))), seeded_floats(b, DIMS(5)));
        assert_rewrites(b, x, rewrites[index], "NORMALIZE");
    }
}

static void instance_norm_is_found_as_keras_spells_it(void **state) {
    (void)state;
    for (int negates = 0; negates < 2; negates++) {
        ulna_builder *b = start_model(nullptr);
        ulna_value *x = float_input(b, DIMS(2, 3, 4, 5));
        ulna_value *axes = ulna_emit_list(b, 1, 2);
        ulna_value *mean = mean_over(b, x, axes);
        ulna_value *variance =
            mean_plus_epsilon(b, combine(b, ULNA_SQUARED_DIFFERENCE, x, mean), axes);
        ulna_value *m = times(b, apply(b, ULNA_RSQRT, variance), seeded_floats(b, DIMS(5)));
        ulna_value *bias = seeded_floats(b, DIMS(5));
        ulna_value *shift =
            negates ? combine(b, ULNA_ADD, times(b, apply(b, ULNA_NEGATE, mean), m), bias)
                    : combine(b, ULNA_SUBTRACT, bias, times(b, mean, m));
        assert_rewrites(b, combine(b, ULNA_ADD, times(b, x, m), shift), "find-normalizations",
                        "NORMALIZE");
    }
}

static void rms_norm_is_found(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = float_input(b, DIMS(2, 5));
    ulna_value *root =
        apply(b, ULNA_SQRT, mean_plus_epsilon(b, times(b, x, x), ulna_emit_list(b, 1)));
    ulna_value *inverse = combine(b, ULNA_DIVIDE, float_constant(b, NO_DIMS, FLOATS(1)), root);
    assert_rewrites(b, times(b, inverse, x), "find-normalizations", "NORMALIZE");
}

static void scattered_axes_and_enlarging_scales_are_left_alone(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *axes = ulna_emit_list(b, 0, 2);
    assert_leaves(b, as_pytorch(b, float_input(b, DIMS(2, 3, 4)), axes, axes),
                  "find-normalizations");
    b = start_model(nullptr);
    axes = ulna_emit_list(b, 1);
    ulna_value *y = as_pytorch(b, float_input(b, DIMS(1, 3)), axes, axes);
    assert_leaves(b, times(b, y, seeded_floats(b, DIMS(2, 3))), "fold-into-normalizations");
}

static const float WEIGHT_SCALES[] = {0.01F, 0.02F, 0.005F};
static const float BIAS_SCALES[] = {0.001F, 0.002F, 0.0005F};

static ulna_value *relabelled(ulna_builder *b, ulna_value *x, ulna_tensor encoding) {
    return ulna_emit(b, ULNA_OP_REINTERPRET, nullptr, &x, 1, &encoding);
}

static ulna_value *dequantized(ulna_builder *b, ulna_value *x, ulna_quantization quantization) {
    x = relabelled(b, x, (ulna_tensor){.type = x->tensor.type, .quantization = quantization});
    return ulna_emit_cast(b, x, ULNA_FLOAT32);
}

static ulna_value *activation_of(ulna_builder *b, ulna_value *bytes) {
    return dequantized(b, bytes, (ulna_quantization){1, FLOATS(0.1F), (int32_t[]){3}});
}

static ulna_value *quantized(ulna_builder *b, ulna_value *x, float scale) {
    return ulna_emit_convert(
        b, x, &(ulna_tensor){.type = ULNA_INT8, .quantization = {1, &scale, (int32_t[]){3}}});
}

static ulna_value *through_bytes(ulna_builder *b, ulna_value *x) {
    return activation_of(b, relabelled(b, quantized(b, x, 0.1F), (ulna_tensor){.type = ULNA_INT8}));
}

/* A channels-first convolution with its activation, as ONNX's quantiser leaves it. */
static ulna_value *spell_convolution(ulna_builder *b, int32_t scale_axis,
                                     const float *bias_scales) {
    ulna_value *x = activation_of(b, typed_input(b, ULNA_INT8, DIMS(1, 3, 4, 5)));
    ulna_value *weights =
        seeded_constant(b, (ulna_tensor){.type = ULNA_INT8, .shape = DIMS(3, 3, 2, 2)});
    weights = dequantized(b, weights, (ulna_quantization){3, WEIGHT_SCALES, nullptr, scale_axis});
    ulna_value *bias = seeded_constant(b, (ulna_tensor){.type = ULNA_INT32, .shape = DIMS(3)});
    bias = dequantized(b, bias, (ulna_quantization){3, bias_scales});
    x = ulna_emit(
        b, ULNA_OP_CONVOLUTION, nullptr,
        ULNA_VALUES(ulna_emit_channels_last(b, x, 4), ulna_emit_channels_last(b, weights, 4), bias),
        nullptr);
    return quantized(b, bounded(b, ulna_emit_channels_first(b, x, 4), 0, 20), 0.3F);
}

static void a_convolution_between_quantizations_runs_on_integers(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    assert_rewrites(b, spell_convolution(b, 0, BIAS_SCALES), "quantize-layers",
                    "REINTERPRET TRANSPOSE CONVOLUTION UNARY TRANSPOSE");
}

static void a_convolution_whose_scales_do_not_suit_integers_stays_in_floats(void **state) {
    (void)state;
    const char *floats = "REINTERPRET TRANSPOSE CONVERT CONVOLUTION UNARY CONVERT TRANSPOSE";
    ulna_builder *b = start_model(nullptr);
    assert_rewrites(b, spell_convolution(b, 1, BIAS_SCALES), "fold-constants", floats);
    b = start_model(nullptr);
    assert_rewrites(b, spell_convolution(b, 0, WEIGHT_SCALES), "fold-constants", floats);
}

static void other_layers_between_quantizations_run_on_integers(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *x = activation_of(b, typed_input(b, ULNA_INT8, DIMS(4, 6)));
    x = through_bytes(b, ulna_emit_reshape(b, x, ulna_emit_list(b, 6, 4)));
    x = through_bytes(
        b, ulna_emit_concat(b, 1, ULNA_VALUES(x, through_bytes(b, apply(b, ULNA_ABS, x)))));
    assert_rewrites(b, quantized(b, combine(b, ULNA_ADD, x, x), 0.3F), "quantize-layers",
                    "REINTERPRET RESHAPE UNARY CONCAT BINARY");
}

static void a_float_result_that_is_also_read_is_not_quantized_away(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_value *y = apply(b, ULNA_TANH, activation_of(b, typed_input(b, ULNA_INT8, DIMS(9))));
    ulna_add_output(b, y, nullptr);
    assert_leaves(b, quantized(b, y, 0.01F), "quantize-layers");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_are_found_in_each_spelling),
        cmocka_unit_test(a_guard_against_nan_is_one_function),
        cmocka_unit_test(other_gates_are_not_taken_for_them),
        cmocka_unit_test(layer_norm_is_found_with_its_scale_and_bias),
        cmocka_unit_test(instance_norm_is_found_as_keras_spells_it),
        cmocka_unit_test(rms_norm_is_found),
        cmocka_unit_test(scattered_axes_and_enlarging_scales_are_left_alone),
        cmocka_unit_test(a_convolution_between_quantizations_runs_on_integers),
        cmocka_unit_test(a_convolution_whose_scales_do_not_suit_integers_stays_in_floats),
        cmocka_unit_test(other_layers_between_quantizations_run_on_integers),
        cmocka_unit_test(a_float_result_that_is_also_read_is_not_quantized_away),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
