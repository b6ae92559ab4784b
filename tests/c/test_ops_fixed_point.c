/* The integer LSTM's arithmetic, against the real functions that it stands for. */
#include <math.h>

#include "ops/fixed_point.h"
#include "support/graphs.h"

static void expect_near(ulna_fixed_function function) {
    const double tolerance = 0x1p-11; /* an eighth of a step of an 8-bit gate */
    for (int32_t stored = INT16_MIN; stored <= INT16_MAX; stored++) {
        const double x = ldexp(stored, function.integer_bits - ULNA_FRACTION_BITS);
        const double y =
            ldexp(ulna_fixed_activation(function, (int16_t)stored), -ULNA_FRACTION_BITS);
        assert_true(fabs(y - (function.is_tanh ? tanh(x) : 1 / (1 + exp(-x)))) < tolerance);
    }
}

static void tanh_and_the_sigmoid_hold_for_every_input(void **state) {
    (void)state;
    for (int32_t bits = 0; bits <= ULNA_MOST_INTEGER_BITS; bits++) {
        expect_near((ulna_fixed_function){true, bits});
        expect_near((ulna_fixed_function){false, bits});
    }
}

static void rescaling_rounds_twice_and_saturates(void **state) {
    (void)state;
    assert_int_equal(ulna_rescale(5, ulna_multiplier_of(0.25)), 2); /* 2.5 to 3, then 1.5 to 2 */
    assert_int_equal(ulna_rescale(-6, ulna_multiplier_of(0.25)), -2);
    assert_int_equal(ulna_rescale(1000, ulna_multiplier_of(3.5)), 3500);
    assert_int_equal(ulna_rescale(INT32_MAX, ulna_multiplier_of(NAN)), 0);
    int16_t totals[] = {1, -1};
    ulna_accumulate_rescaled(ulna_multiplier_of(INFINITY), (int32_t[]){INT32_MAX, INT32_MIN},
                             totals, 2);
    assert_memory_equal(totals, ((int16_t[]){INT16_MAX, INT16_MIN}), sizeof totals);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tanh_and_the_sigmoid_hold_for_every_input),
        cmocka_unit_test(rescaling_rounds_twice_and_saturates),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
