/* Layers on large images that run together, band by band, against the same layers one by one. */
#include <stdlib.h>
#include <string.h>

#include "support/agreement.h"

enum { MOST_LAYERS = 7 };

static ulna_value *convolve(cpu_trial *trial, ulna_value *x, ulna_op op, int64_t channels,
                            bool is_depthwise, int64_t size, int32_t stride) {
    const bool is_float = x->tensor.type == ULNA_FLOAT32;
    const int32_t dilation = op == ULNA_OP_CONVOLUTION && stride == 1 && one_in(trial, 6) ? 2 : 1;
    const ulna_attributes attributes = {.convolution.window = {{stride, stride},
                                                               {dilation, dilation},
                                                               .padding = ULNA_PADDING_SAME}};
    const ulna_shape weights = {4,
                                {channels, size, size, is_depthwise ? 1 : x->tensor.shape.dims[3]}};
    const ulna_tensor result = random_encoding(trial, x->tensor.type, 8);
    return ulna_emit(
        trial->builder, op, &attributes,
        ULNA_VALUES(x, random_constant(
                           trial, random_encoding(trial, is_float ? ULNA_FLOAT32 : ULNA_INT8, 0.5),
                           weights)),
        &result);
}

static ulna_value *add_layer(cpu_trial *trial, ulna_value *x) {
    ulna_builder *builder = trial->builder;
    const int64_t channels = x->tensor.shape.dims[3];
    const int32_t stride = (int32_t)RANDOM_CHOICE(trial, 1, 1, 1, 2);
    switch (random_integer(trial, 0, 8)) {
    case 0:
        return convolve(trial, x, ULNA_OP_CONVOLUTION, RANDOM_CHOICE(trial, 8, 16, 32), false, 3,
                        stride);
    case 1:
        return convolve(trial, x, ULNA_OP_CONVOLUTION, RANDOM_CHOICE(trial, 12, 16, 40), false, 1,
                        stride);
    case 2:
        return convolve(trial, x, ULNA_OP_CONVOLUTION, channels, true, RANDOM_CHOICE(trial, 3, 5),
                        stride);
    case 3:
        return x->tensor.shape.dims[1] > 200 ? x
                                             : convolve(trial, x, ULNA_OP_TRANSPOSED_CONVOLUTION, 8,
                                                        false, random_integer(trial, 1, 4), 2);
    case 4:
        return ulna_emit(
            builder, ULNA_OP_POOL,
            &(ulna_attributes){.pool = {.window = {{stride, stride}, .padding = ULNA_PADDING_SAME},
                                        .size = {3, 3}}},
            &x, 1, nullptr);
    case 5:
        return ulna_emit_concat(
            builder, 3,
            ULNA_VALUES(x,
                        ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_ABS}, x, nullptr)));
    case 6: /* wide enough for the depthwise kernel that slides */
        return convolve(trial, convolve(trial, x, ULNA_OP_CONVOLUTION, 64, false, 1, 1),
                        ULNA_OP_CONVOLUTION, 64, true, 3, stride);
    default: {
        ulna_value *branch =
            convolve(trial, x, ULNA_OP_CONVOLUTION, channels, one_in(trial, 2), 3, 1);
        branch = one_in(trial, 2)
                     ? branch
                     : convolve(trial, branch, ULNA_OP_CONVOLUTION, channels, true, 3, 1);
        return ulna_emit_binary(builder, ULNA_ADD, x, branch, &x->tensor);
    }
    }
}

static ulna_value *build_network(cpu_trial *trial) {
    const ulna_type type = one_in(trial, 2) ? ULNA_FLOAT32 : ULNA_INT8;
    const bool has_planes = type == ULNA_FLOAT32 && one_in(trial, 2);
    const int64_t width = random_integer(trial, 60, 80) * (type == ULNA_INT8 ? 4 : 1);
    const int64_t height = random_integer(trial, 190, 260);
    ulna_value *x = random_input(
        trial, random_encoding(trial, type, 2),
        has_planes ? (ulna_shape){4, {1, 16, height, width}}
                   : (ulna_shape){4, {RANDOM_CHOICE(trial, 1, 1, 2), height, width, 16}});
    if (has_planes) {
        x = ulna_emit_transpose(trial->builder, x,
                                ulna_emit_integers(trial->builder, (int64_t[]){0, 2, 3, 1}, 4));
    }
    for (int64_t count = random_integer(trial, 2, MOST_LAYERS); count > 0; count--) {
        x = x->tensor.shape.dims[3] > 40 ? convolve(trial, x, ULNA_OP_CONVOLUTION, 16, false, 1, 1)
                                         : add_layer(trial, x);
    }
    return x;
}

static void count_groups(void *user, ulna_log_level level, const char *message) {
    (void)level;
    *(size_t *)user += strstr(message, "run together") != nullptr;
}

static bool watch(void *user, const ulna_layer *layer) {
    (void)user;
    assert_non_null(layer->outputs[0].data);
    return true;
}

/* A watched run takes each layer whole. */
static void compare_with_a_watched_run(cpu_trial *trial) {
    ulna_model *model = nullptr;
    ulna_plan *plan = nullptr;
    ulna_session *session = nullptr;
    ulna_add_output(trial->builder, build_network(trial), "result");
    assert_int_equal(ulna_builder_finish(trial->builder, &model, nullptr), ULNA_OK);
    assert_int_equal(ulna_plan_create(model,
                                      &(ulna_plan_options){.disabled_rewrites = "sink-transposes"},
                                      &plan, nullptr),
                     ULNA_OK);
    assert_int_equal(ulna_session_create(plan, &session, nullptr), ULNA_OK);
    const size_t size = ulna_tensor_size(&ulna_plan_signature(plan, 0)->outputs[0]);
    const ulna_buffer results[2] = {{test_malloc(size), size}, {test_malloc(size), size}};
    for (size_t run = 0; run < 2; run++) {
        const ulna_run_options options = {.output_buffers = &results[run],
                                          .on_layer = run == 0 ? nullptr : watch};
        memset(results[run].data, (int)run, size);
        assert_int_equal(ulna_session_run(session, trial->inputs, 1, &options, nullptr), ULNA_OK);
    }
    assert_true(memcmp(results[0].data, results[1].data, size) == 0);
    test_free(results[0].data);
    test_free(results[1].data);
    ulna_session_free(session);
    ulna_plan_free(plan);
    ulna_model_free(model);
}

static void bands_give_the_same_bits_as_whole_layers(void **state) {
    (void)state;
    const char *rounds = getenv("ULNA_TEST_ROUNDS");
    const uint64_t count = 24 * (rounds == nullptr ? 1 : strtoul(rounds, nullptr, 10));
    size_t groups = 0;
    for (uint64_t seed = 0; seed < count; seed++) {
        cpu_trial trial = {seed, seed * UINT64_C(0x9E3779B97F4A7C15), .magnitude = 0.5};
        const ulna_context_options options = {
            .threads = 1 + (size_t)(seed % 3), .log = count_groups, .log_user = &groups};
        assert_int_equal(ulna_context_create(&options, &trial.context, nullptr), ULNA_OK);
        assert_int_equal(ulna_builder_create(trial.context, &trial.builder, nullptr), ULNA_OK);
        compare_with_a_watched_run(&trial);
        ulna_context_free(trial.context);
    }
    assert_true(groups >= count / 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(bands_give_the_same_bits_as_whole_layers)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
