/* Shapes that take other paths on Arm, or whose offsets pass a 32-bit address space. */
#include "support/agreement.h"

/* Every mix of element size, count of planes and direction, in turn. */
static ulna_value *build_planes(cpu_trial *trial) {
    static const ulna_type TYPES[] = {ULNA_UINT8, ULNA_INT16, ULNA_FLOAT32};
    const int64_t planes = 2 + (int64_t)(trial->seed / 3 % 3);
    const int64_t pixels = random_integer(trial, 3, 70);
    const ulna_shape shape = trial->seed / 9 % 2 == 0 ? (ulna_shape){3, {2, planes, pixels}}
                                                      : (ulna_shape){3, {2, pixels, planes}};
    trial->kernel = "copy";
    ulna_value *x = random_input(trial, (ulna_tensor){.type = TYPES[trial->seed % 3]}, shape);
    return ulna_emit_transpose(trial->builder, x, ulna_emit_list(trial->builder, 0, 2, 1));
}

static void a_few_planes_become_pixels_and_back(void **state) {
    (void)state;
    run_trials(72, build_planes);
}

/* Two windows along each axis, of which one lies far out in the padding. Its offset in bytes may be
 * a multiple of 2^32, which would wrap onto the image. */
static ulna_window far_window(cpu_trial *trial) {
    ulna_window window = {};
    for (size_t axis = 0; axis < 2; axis++) {
        const int32_t distance = 1 << random_integer(trial, 4, 30);
        window.strides[axis] = distance;
        (one_in(trial, 2) ? window.before : window.after)[axis] = distance;
    }
    return window;
}

static ulna_value *build_far(cpu_trial *trial) {
    const int64_t channels = RANDOM_CHOICE(trial, 1, 4, 16, 64);
    const int32_t size = (int32_t)RANDOM_CHOICE(trial, 1, 3);
    const ulna_type type = one_in(trial, 2) ? ULNA_FLOAT32 : ULNA_INT8;
    const ulna_window window = far_window(trial);
    ulna_value *x =
        random_input(trial, random_encoding(trial, type, 2), (ulna_shape){4, {1, 4, 4, channels}});
    if (trial->seed % 3 == 0) {
        const ulna_attributes pool = {.pool = {ULNA_POOL_MAXIMUM, {size, size}, window}};
        return ulna_emit(trial->builder, ULNA_OP_POOL, &pool, &x, 1, nullptr);
    }
    const int64_t depth = trial->seed % 3 == 1 ? channels : 1;
    ulna_value *weights = random_constant(trial, random_encoding(trial, type, 2),
                                          (ulna_shape){4, {channels, size, size, depth}});
    const ulna_tensor result = random_encoding(trial, type, 16);
    return ulna_emit(trial->builder, ULNA_OP_CONVOLUTION,
                     &(ulna_attributes){.convolution = {window}}, ULNA_VALUES(x, weights), &result);
}

static void windows_far_out_in_the_padding_meet_only_padding(void **state) {
    (void)state;
    run_trials(150, build_far);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_planes_become_pixels_and_back),
        cmocka_unit_test(windows_far_out_in_the_padding_meet_only_padding),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
