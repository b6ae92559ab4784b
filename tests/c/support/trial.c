/* Building small models, planning and running them, and looking at what the rewrites did. */
#include "support/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/elements.h"
#include "ops/primitive.h"
#include "runtime/plan.h"

enum { MOST_INPUTS = 8, LISTING_SIZE = 2048, USUAL_SIZE = 6 };

/* Each block's size is kept just before it. */
static void *ledger_allocate(void *user, size_t size, size_t alignment) {
    ledger *counts = user;
    void *block = nullptr;
    assert_true(alignment <= ULNA_ALIGNMENT);
    counts->calls++;
    if (counts->calls == counts->failing_call ||
        (counts->keeps_failing && counts->calls > counts->failing_call) ||
        posix_memalign(&block, ULNA_ALIGNMENT, ULNA_ALIGNMENT + size) != 0) {
        return nullptr;
    }
    *(size_t *)block = size;
    counts->live_bytes += size;
    counts->live_blocks++;
    return (char *)block + ULNA_ALIGNMENT;
}

static void ledger_release(void *user, void *memory) {
    ledger *counts = user;
    void *block = (char *)memory - ULNA_ALIGNMENT;
    counts->live_bytes -= *(size_t *)block;
    counts->live_blocks--;
    free(block);
}

ulna_allocator ledger_allocator(ledger *counts) {
    return (ulna_allocator){ledger_allocate, ledger_release, counts};
}

ulna_context *ledger_context(ledger *counts) {
    const ulna_context_options options = {.threads = 1, .allocator = ledger_allocator(counts)};
    ulna_context *context = nullptr;
    ulna_error error;
    assert_success(ulna_context_create(&options, &context, &error), &error);
    return context;
}

void assert_success(ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK) {
        fail_msg("%s", error->message);
    }
}

void assert_failure(ulna_status status, const ulna_error *error, ulna_status expected,
                    const char *words) {
    assert_int_equal(status, expected);
    assert_int_equal(error->status, expected);
    if (strstr(error->message, words) == nullptr) {
        fail_msg("\"%s\" lacks \"%s\"", error->message, words);
    }
}

void assert_holds(const ulna_tensor *tensor, ulna_shape shape, const float *values) {
    assert_non_null(tensor);
    const ulna_shape_text found = ulna_shape_format(&tensor->shape);
    const ulna_shape_text wanted = ulna_shape_format(&shape);
    assert_string_equal(found.text, wanted.text);
    for (size_t index = 0; index < ulna_shape_count(&shape); index++) {
        if (ulna_tensor_get(tensor, index) != values[index]) {
            fail_msg("element %zu is %g, not %g", index, ulna_tensor_get(tensor, index),
                     (double)values[index]);
        }
    }
}

ulna_builder *start_model(ulna_context *context) {
    ulna_builder *builder = nullptr;
    ulna_error error;
    assert_success(ulna_builder_create(context, &builder, &error), &error);
    return builder;
}

ulna_model *finish_model(ulna_builder *builder, ulna_value *output) {
    if (output != nullptr) {
        ulna_add_output(builder, output, "y");
    }
    ulna_model *model = nullptr;
    ulna_error error;
    assert_success(ulna_builder_finish(builder, &model, &error), &error);
    return model;
}

static trial plan_trial(const ulna_model *model, const ulna_plan_options *options) {
    trial tried = {};
    assert_success(ulna_plan_create(model, options, &tried.plan, &tried.error), &tried.error);
    assert_success(ulna_session_create(tried.plan, &tried.session, &tried.error), &tried.error);
    return tried;
}

trial start_trial(ulna_builder *builder, ulna_value *output, const ulna_plan_options *options) {
    ulna_model *model = finish_model(builder, output);
    trial tried = plan_trial(model, options);
    tried.model = model;
    return tried;
}

void end_trial(trial *tried) {
    ulna_session_free(tried->session);
    ulna_plan_free(tried->plan);
    ulna_model_free(tried->model);
}

const ulna_tensor *run_trial(trial *tried, const ulna_tensor *inputs, size_t count) {
    assert_success(ulna_session_run(tried->session, inputs, count, nullptr, &tried->error),
                   &tried->error);
    return ulna_session_output(tried->session, 0);
}

/* Knuth's linear congruential generator. */
uint32_t next_random(uint64_t *seed) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 33);
}

static void fill_seeded(const ulna_tensor *tensor, uint64_t seed) {
    for (size_t index = 0; index < ulna_shape_count(&tensor->shape); index++) {
        const int64_t byte = (int64_t)(next_random(&seed) % 256) - 128;
        if (ulna_is_float(tensor)) {
            ulna_tensor_set(tensor, index, ((double)byte + 0.5) / 128);
        } else {
            ulna_set_integer(tensor, index, byte);
        }
    }
}

ulna_tensor float_tensor(ulna_shape shape, const float *values) {
    return (ulna_tensor){.shape = shape, .data = (void *)values};
}

ulna_value *typed_input(ulna_builder *builder, ulna_type type, ulna_shape shape) {
    return ulna_add_input(builder, &(ulna_tensor){.name = "x", .type = type, .shape = shape});
}

ulna_value *float_input(ulna_builder *builder, ulna_shape shape) {
    return typed_input(builder, ULNA_FLOAT32, shape);
}

ulna_value *float_constant(ulna_builder *builder, ulna_shape shape, const float *values) {
    const ulna_tensor tensor = float_tensor(shape, values);
    return ulna_add_constant(builder, &tensor);
}

ulna_value *seeded_constant(ulna_builder *builder, ulna_tensor description) {
    ulna_value *constant = ulna_add_blank_constant(builder, &description);
    fill_seeded(&constant->tensor, constant->id);
    return constant;
}

ulna_value *seeded_floats(ulna_builder *builder, ulna_shape shape) {
    return seeded_constant(builder, (ulna_tensor){.shape = shape});
}

ulna_value *apply(ulna_builder *builder, ulna_unary_function function, ulna_value *x) {
    return ulna_emit_unary(builder, (ulna_unary_attributes){function}, x, nullptr);
}

ulna_value *bounded(ulna_builder *builder, ulna_value *x, float low, float high) {
    return ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_CLAMP, low, high}, x, nullptr);
}

ulna_value *combine(ulna_builder *builder, ulna_binary_function function, ulna_value *a,
                    ulna_value *b) {
    return ulna_emit_binary(builder, function, a, b, nullptr);
}

ulna_value *with_number(ulna_builder *builder, ulna_binary_function function, ulna_value *x,
                        double number) {
    return combine(builder, function, x, ulna_emit_scalar(builder, number, &x->tensor));
}

ulna_value *mean_over(ulna_builder *builder, ulna_value *x, ulna_value *axes) {
    const ulna_attributes mean = {.reduce = {ULNA_REDUCE_MEAN, .keep_axes = true}};
    return ulna_emit(builder, ULNA_OP_REDUCE, &mean, ULNA_VALUES(x, axes), nullptr);
}

ulna_value *convolved(ulna_builder *builder, ulna_value *image, int64_t size, int64_t channels) {
    ulna_value *weights =
        seeded_floats(builder, DIMS(channels, size, size, image->tensor.shape.dims[3]));
    return ulna_emit(builder, ULNA_OP_CONVOLUTION, nullptr, ULNA_VALUES(image, weights), nullptr);
}

static void assert_alike(const ulna_tensor *a, const ulna_tensor *b) {
    assert_true(ulna_same_shape(&a->shape, &b->shape));
    assert_true(ulna_same_encoding(a, b));
    const size_t count = ulna_shape_count(&a->shape);
    double largest = 1;
    for (size_t index = 0; index < count; index++) {
        const double value = fabs(ulna_tensor_get(a, index));
        largest = isfinite(value) ? fmax(largest, value) : largest;
    }
    const double step = ulna_is_quantized(a) ? 1.001 * ulna_scale(a, 0) : 0;
    const double tolerance = ulna_is_float(a) ? 2e-5 * largest : step;
    for (size_t index = 0; index < count; index++) {
        const double left = ulna_tensor_get(a, index);
        const double right = ulna_tensor_get(b, index);
        if (left != right && !(fabs(left - right) <= tolerance)) {
            fail_msg("element %zu is %g one way and %g the other", index, left, right);
        }
    }
}

void assert_plans_agree(const ulna_model *model, const ulna_plan_options *first,
                        const ulna_plan_options *second, int64_t size) {
    const ulna_signature *signature = ulna_model_signature(model, 0);
    ulna_tensor inputs[MOST_INPUTS];
    assert_true(signature->input_count <= MOST_INPUTS);
    for (size_t index = 0; index < signature->input_count; index++) {
        ulna_tensor *input = &inputs[index];
        *input = signature->inputs[index];
        for (int32_t axis = 0; axis < input->shape.rank; axis++) {
            input->shape.dims[axis] = input->shape.dims[axis] < 0 ? size : input->shape.dims[axis];
        }
        input->data = test_malloc(ulna_tensor_size(input));
        fill_seeded(input, 1000 + index);
    }
    trial trials[] = {plan_trial(model, first), plan_trial(model, second)};
    run_trial(&trials[0], inputs, signature->input_count);
    run_trial(&trials[1], inputs, signature->input_count);
    for (size_t index = 0; index < signature->output_count; index++) {
        assert_alike(ulna_session_output(trials[0].session, index),
                     ulna_session_output(trials[1].session, index));
    }
    end_trial(&trials[0]);
    end_trial(&trials[1]);
    for (size_t index = 0; index < signature->input_count; index++) {
        test_free(inputs[index].data);
    }
}

typedef struct listing {
    char text[LISTING_SIZE];
    size_t length;
} listing;

static void append(listing *list, const char *before, const char *text) {
    list->length += (size_t)snprintf(list->text + list->length, sizeof list->text - list->length,
                                     "%s%s", before, text);
    assert_true(list->length < sizeof list->text);
}

static void list_graph(listing *list, const ulna_graph *graph) {
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        append(list, node == graph->first ? "" : " ", ulna_primitive_of(node->op)->name);
        for (size_t index = 0; index < ULNA_MAX_BODIES && node->bodies[index] != nullptr; index++) {
            append(list, "", "(");
            list_graph(list, node->bodies[index]);
            append(list, "", ")");
        }
    }
}

static listing list_primitives(const ulna_model *model, const char *disabled) {
    trial tried = plan_trial(model, &(ulna_plan_options){.disabled_rewrites = disabled});
    listing list = {.length = 0};
    list_graph(&list, tried.plan->entries[0].graph);
    end_trial(&tried);
    return list;
}

static void check_and_free(ulna_model *model) {
    assert_plans_agree(model, &(ulna_plan_options){.backends = "reference"},
                       &(ulna_plan_options){.backends = "reference", .disabled_rewrites = "all"},
                       USUAL_SIZE);
    ulna_model_free(model);
}

void assert_rewrites(ulna_builder *builder, ulna_value *output, const char *rewrite,
                     const char *primitives) {
    ulna_model *model = finish_model(builder, output);
    const listing with = list_primitives(model, nullptr);
    const listing without = list_primitives(model, rewrite);
    assert_string_equal(with.text, primitives);
    assert_string_not_equal(without.text, primitives);
    check_and_free(model);
}

void assert_leaves(ulna_builder *builder, ulna_value *output, const char *rewrite) {
    ulna_model *model = finish_model(builder, output);
    const listing with = list_primitives(model, nullptr);
    const listing without = list_primitives(model, rewrite);
    assert_string_equal(with.text, without.text);
    check_and_free(model);
}
