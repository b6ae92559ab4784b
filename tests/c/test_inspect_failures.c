/* Surveying, saving, reporting and comparing, when memory runs out or a callback says stop. They
 * also read the .ulna fixtures here, since these tests run on other processors too. */
#include <math.h>
#include <string.h>
#include <ulna/compare.h>
#include <ulna/inspect.h>
#include <ulna/save.h>

#include "base/byte_stream.h"
#include "inspect/deviation.h"
#include "support/trial.h"

#define PRIMITIVES FIXTURES "/version-1-primitives.ulna"
#define SIGNATURES FIXTURES "/version-1-signatures.ulna"

static bool keep_bytes(void *stream, const void *bytes, size_t size) {
    ulna_stream_append(stream, bytes, size);
    return true;
}

static bool count_divergence(void *count, const ulna_difference *difference) {
    *(size_t *)count += difference->isolated.diverges || difference->end_to_end.diverges;
    return true;
}

static ulna_status survey(ulna_context *context, ulna_model *model, ulna_error *error) {
    (void)model;
    ulna_survey *made = nullptr;
    const ulna_status status = ulna_survey_file(context, PRIMITIVES, &made, error);
    assert_true(status != ULNA_OK || (made->missing_count == 0 && made->operator_count >= 46));
    ulna_survey_free(made);
    return status;
}

static ulna_status write_and_reload(ulna_context *context, ulna_model *model, ulna_error *error) {
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_byte_stream file = {&allocator};
    ulna_model *copy = nullptr;
    ulna_status status = ulna_model_write(model, keep_bytes, &file, error);
    if (status == ULNA_OK) {
        status = ulna_model_load_bytes(context, file.buffer.data, file.size, &copy, error);
    }
    assert_true(status != ULNA_OK || ulna_model_signature(copy, 0)->output_count ==
                                         ulna_model_signature(model, 0)->output_count);
    ulna_model_free(copy);
    ulna_stream_clear(&file);
    return status;
}

static ulna_status report(ulna_context *context, ulna_model *model, ulna_error *error) {
    (void)context;
    ulna_report *made = nullptr;
    const ulna_status status = ulna_model_report(model, 0, &made, error);
    assert_true(status != ULNA_OK || strstr(made->dot, "INTEGER_LSTM") != nullptr);
    ulna_report_free(made);
    return status;
}

static ulna_status compare(ulna_context *context, ulna_model *model, ulna_error *error) {
    (void)context;
    size_t divergences = 0;
    const ulna_tensor input = float_tensor(DIMS(2), FLOATS(1, -2));
    const ulna_compare_options options = {.on_difference = count_divergence, .user = &divergences};
    const ulna_status status = ulna_compare(model, &input, 1, &options, error);
    assert_int_equal(divergences, 0);
    return status;
}

static void fail_each_allocation(const char *path,
                                 ulna_status (*job)(ulna_context *, ulna_model *, ulna_error *)) {
    ledger counts = {};
    ulna_context *context = ledger_context(&counts);
    ulna_model *model = nullptr;
    ulna_error error;
    assert_success(ulna_model_load(context, path, &model, &error), &error);
    const size_t blocks = counts.live_blocks;
    size_t failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        counts.failing_call = counts.calls + failures + 1;
        const ulna_status status = job(context, model, &error);
        has_failed = counts.calls >= counts.failing_call;
        assert_true(status == ULNA_OK || (has_failed && status == ULNA_OUT_OF_MEMORY));
        assert_int_equal(counts.live_blocks, blocks);
    }
    assert_true(failures > 3);
    ulna_model_free(model);
    ulna_context_free(context);
}

static void any_allocation_may_fail_and_nothing_leaks(void **state) {
    (void)state;
    fail_each_allocation(PRIMITIVES, survey);
    fail_each_allocation(PRIMITIVES, write_and_reload);
    fail_each_allocation(PRIMITIVES, report);
    fail_each_allocation(SIGNATURES, compare);
}

static bool refuse_bytes(void *user, const void *bytes, size_t size) {
    (void)user;
    return bytes == nullptr && size == 0;
}

static bool refuse_difference(void *user, const ulna_difference *difference) {
    (void)user;
    return difference == nullptr;
}

static void callbacks_cancel_and_wrong_arguments_are_named(void **state) {
    (void)state;
    ulna_model *model = nullptr;
    ulna_report *graph = nullptr;
    ulna_error error;
    assert_success(ulna_model_load(nullptr, SIGNATURES, &model, &error), &error);
    const ulna_tensor input = float_tensor(DIMS(2), FLOATS(1, -2));
    const ulna_compare_options refusing = {.on_difference = refuse_difference};
    assert_failure(ulna_compare(model, &input, 1, &refusing, &error), &error, ULNA_CANCELLED,
                   "cancel");
    assert_failure(ulna_compare(model, &input, 1, nullptr, &error), &error, ULNA_INVALID_ARGUMENT,
                   "callback");
    assert_failure(ulna_model_write(model, refuse_bytes, nullptr, &error), &error, ULNA_CANCELLED,
                   "cancel");
    assert_failure(ulna_model_save(model, nullptr, &error), &error, ULNA_INVALID_ARGUMENT, "empty");
    assert_failure(ulna_model_report(model, 2, &graph, &error), &error, ULNA_INVALID_ARGUMENT,
                   "signature 2");
    ulna_model_free(model);
}

static ulna_deviation deviation_of(const float *values, const float *baseline) {
    const ulna_tensor tensor = float_tensor(DIMS(3), values);
    return ulna_measure_deviation(&tensor, baseline, (ulna_bound){.relative = 0.1});
}

static void a_deviation_is_judged_by_its_norm_and_by_what_is_not_finite(void **state) {
    (void)state;
    const ulna_deviation near = deviation_of(FLOATS(3, 4.25F, NAN), FLOATS(3, 4, -NAN));
    assert_true(near.relative == 0.05 && near.largest == 0.25 && near.nan_count == 1);
    assert_false(near.diverges);
    assert_true(deviation_of(FLOATS(3, 4.75F, 0), FLOATS(3, 4, 0)).diverges);
    assert_false(deviation_of(FLOATS(1e-7F, 0, 0), FLOATS(0, 0, 0)).diverges);
    assert_true(deviation_of(FLOATS(3, 4, NAN), FLOATS(3, 4, 0)).diverges);
    assert_true(deviation_of(FLOATS(3, 4, INFINITY), FLOATS(3, 4, -INFINITY)).diverges);

    const ulna_tensor bytes = {.type = ULNA_INT8,
                               .shape = DIMS(2),
                               .quantization = {1, FLOATS(0.5F), (int32_t[]){0}},
                               .data = (int8_t[]){10, -3}};
    const ulna_bound one_step = {.steps = 1};
    assert_false(ulna_measure_deviation(&bytes, (int8_t[]){11, -4}, one_step).diverges);
    const ulna_deviation far = ulna_measure_deviation(&bytes, (int8_t[]){10, -1}, one_step);
    assert_true(far.diverges && far.steps == 2 && far.largest == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail_and_nothing_leaks),
        cmocka_unit_test(callbacks_cancel_and_wrong_arguments_are_named),
        cmocka_unit_test(a_deviation_is_judged_by_its_norm_and_by_what_is_not_finite),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
