/* A context's limits on a model: each admits what is at it, and refuses what is just past it. */
#include <ulna/save.h>

#include "base/byte_stream.h"
#include "runtime/plan.h"
#include "support/trial.h"

static ulna_context *limited_context(ulna_limits limits) {
    ulna_context *context = nullptr;
    ulna_error error;
    assert_success(ulna_context_create(&(ulna_context_options){.threads = 1, .limits = limits},
                                       &context, &error),
                   &error);
    return context;
}

typedef ulna_value *model_maker(ulna_builder *b, size_t size);

static void assert_largest(ulna_limits limits, model_maker *make, size_t size, const char *words) {
    ulna_context *context = limited_context(limits);
    ulna_builder *b = start_model(context);
    trial tried = start_trial(b, make(b, size), nullptr);
    end_trial(&tried);

    b = start_model(context);
    ulna_add_output(b, make(b, size + 1), nullptr);
    assert_failure(ulna_builder_finish(b, &tried.model, &tried.error), &tried.error,
                   ULNA_UNSUPPORTED, words);
    ulna_context_free(context);
}

static ulna_value *chain(ulna_builder *b, size_t length) {
    ulna_value *x = float_input(b, DIMS(1));
    for (size_t index = 0; index < length; index++) {
        x = apply(b, ULNA_SIN, x);
    }
    return x;
}

static ulna_value *spread(ulna_builder *b, size_t count) {
    return ulna_emit(b, ULNA_OP_BROADCAST, nullptr,
                     ULNA_VALUES(float_input(b, DIMS(1)), ulna_emit_list(b, (int64_t)count)),
                     nullptr);
}

static ulna_builder *passing_body(ulna_builder *b) {
    ulna_builder *body = ulna_add_body(b);
    ulna_add_output(body, typed_input(body, ULNA_BOOL, NO_DIMS), nullptr);
    return body;
}

/* At each level the second branch is the first again, or else an empty one. */
static ulna_value *nest(ulna_builder *b, size_t depth, bool shares_bodies) {
    ulna_builder *inner = passing_body(b);
    for (size_t level = 1;; level++) {
        ulna_builder *outer = level == depth ? b : ulna_add_body(b);
        ulna_value *x = typed_input(outer, ULNA_BOOL, NO_DIMS);
        ulna_value *y = ulna_add_node(
            outer,
            &(ulna_node_description){.op = ULNA_OP_IF,
                                     .inputs = (ulna_value *[]){x, x},
                                     .input_count = 2,
                                     .bodies = {inner, shares_bodies ? inner : passing_body(b)}});
        if (level == depth) {
            return y;
        }
        ulna_add_output(outer, y, nullptr);
        inner = outer;
    }
}

static ulna_value *ladder(ulna_builder *b, size_t depth) {
    return nest(b, depth, false);
}

static ulna_value *tree(ulna_builder *b, size_t depth) {
    return nest(b, depth, true);
}

static void nodes_are_limited(void **state) {
    (void)state;
    assert_largest((ulna_limits){.nodes = 10}, chain, 10, "limit of 10 nodes");
}

static void a_shared_body_counts_at_each_use(void **state) {
    (void)state;
    assert_largest((ulna_limits){.nodes = 31}, tree, 5, "limit of 31 nodes");
}

static void a_tensors_size_is_limited(void **state) {
    (void)state;
    assert_largest((ulna_limits){.tensor_size = 400}, spread, 100, "limit of 400 bytes");
}

static void nesting_is_limited(void **state) {
    (void)state;
    assert_largest((ulna_limits){.nesting = 3}, ladder, 3, "limit on nesting is 3");
    assert_largest((ulna_limits){}, ladder, 64, "limit on nesting is 64");
    assert_largest((ulna_limits){.nesting = SIZE_MAX}, ladder, 256, "limit on nesting is 256");
}

static void a_tensor_that_grows_in_a_run_is_limited(void **state) {
    (void)state;
    ulna_context *context = limited_context((ulna_limits){.tensor_size = 400});
    ulna_builder *b = start_model(context);
    ulna_value *x = float_input(b, NO_DIMS);
    ulna_value *shape = typed_input(b, ULNA_INT64, DIMS(1));
    trial tried = start_trial(
        b, ulna_emit(b, ULNA_OP_BROADCAST, nullptr, ULNA_VALUES(x, shape), nullptr), nullptr);
    int64_t count = 100;
    const ulna_tensor inputs[] = {float_tensor(NO_DIMS, FLOATS(1)),
                                  {.type = ULNA_INT64, .shape = DIMS(1), .data = &count}};
    run_trial(&tried, inputs, 2);
    count++;
    assert_failure(ulna_session_run(tried.session, inputs, 2, nullptr, &tried.error), &tried.error,
                   ULNA_UNSUPPORTED, "limit of 400 bytes");
    end_trial(&tried);
    ulna_context_free(context);
}

static bool keep_bytes(void *stream, const void *bytes, size_t size) {
    ulna_stream_append(stream, bytes, size);
    return true;
}

static ulna_status load_within(size_t expansion, const ulna_byte_stream *file, ulna_error *error) {
    ulna_context *context = limited_context((ulna_limits){.expansion = expansion});
    ulna_model *model = nullptr;
    const ulna_status status =
        ulna_model_load_bytes(context, file->buffer.data, file->size, &model, error);
    ulna_model_free(model);
    ulna_context_free(context);
    return status;
}

static void what_a_file_expands_to_is_limited(void **state) {
    (void)state;
    ulna_builder *b = start_model(nullptr);
    ulna_model *model = finish_model(b, tree(b, 12));
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_byte_stream file = {.allocator = &allocator};
    ulna_error error;
    assert_success(ulna_model_write(model, keep_bytes, &file, &error), &error);
    assert_success(load_within(0, &file, &error), &error);
    assert_failure(load_within(1000, &file, &error), &error, ULNA_UNSUPPORTED,
                   "limit on expansion is 1000 bytes");
    ulna_stream_clear(&file);
    ulna_model_free(model);
}

/* Whether the plan has the sines of many zeros ready. Either way a run gives them. */
static bool folds_within(size_t folding) {
    ulna_context *context = limited_context((ulna_limits){.folding = folding});
    ulna_builder *b = start_model(context);
    ulna_value *zeros = ulna_emit(
        b, ULNA_OP_BROADCAST, nullptr,
        ULNA_VALUES(float_constant(b, NO_DIMS, FLOATS(0)), ulna_emit_list(b, 10000)), nullptr);
    trial tried = start_trial(b, apply(b, ULNA_SIN, zeros), nullptr);
    static const float EXPECTED[10000];
    assert_holds(run_trial(&tried, nullptr, 0), DIMS(10000), EXPECTED);
    const bool is_folded = tried.plan->entries[0].graph->first == nullptr;
    end_trial(&tried);
    ulna_context_free(context);
    return is_folded;
}

static void what_a_plan_cannot_afford_to_fold_is_left_to_the_run(void **state) {
    (void)state;
    assert_true(folds_within(0));
    assert_false(folds_within(1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_are_limited),
        cmocka_unit_test(a_shared_body_counts_at_each_use),
        cmocka_unit_test(a_tensors_size_is_limited),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(a_tensor_that_grows_in_a_run_is_limited),
        cmocka_unit_test(what_a_file_expands_to_is_limited),
        cmocka_unit_test(what_a_plan_cannot_afford_to_fold_is_left_to_the_run),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
