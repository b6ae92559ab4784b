/* Seeded trials of the cpu back end against the reference. */
#include "support/agreement.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/elements.h"
#include "support/guard.h"

enum {
    THREADS = 3,
    RUNS = 3,     /* the reference, then cpu on one thread and on several */
    POISON = 0xFF /* NaN in every float type */
};

static uint64_t next_random(cpu_trial *trial) {
    trial->random = trial->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return trial->random >> 32;
}

int64_t random_integer(cpu_trial *trial, int64_t lowest, int64_t highest) {
    return lowest + (int64_t)(next_random(trial) % (uint64_t)(highest - lowest + 1));
}

double random_real(cpu_trial *trial, double lowest, double highest) {
    return lowest + (highest - lowest) * ((double)next_random(trial) * 0x1p-32);
}

ulna_tensor random_encoding(cpu_trial *trial, ulna_type type, double span) {
    const ulna_type_traits *traits = ulna_traits(type);
    if (traits->is_float) {
        return (ulna_tensor){.type = type};
    }
    float *scale = ulna_builder_array(trial->builder, 1, sizeof *scale);
    int32_t *zero_point = ulna_builder_array(trial->builder, 1, sizeof *zero_point);
    *scale =
        (float)(span * random_real(trial, 0.5, 1.5) / (double)(traits->highest - traits->lowest));
    const int64_t middle = (traits->lowest + traits->highest + 1) / 2;
    const int64_t any = random_integer(trial, traits->lowest, traits->highest);
    *zero_point =
        (int32_t)RANDOM_CHOICE(trial, traits->lowest, traits->highest, middle, middle, any, any);
    return (ulna_tensor){.type = type, .quantization = {1, scale, zero_point}};
}

ulna_shape random_shape(cpu_trial *trial, int32_t rank, int64_t most_elements) {
    ulna_shape shape = {rank};
    const int64_t first = rank == 0 ? 0 : random_integer(trial, 0, rank - 1);
    for (int32_t turn = 0; turn < rank; turn++) {
        const int64_t most = ulna_min(most_elements, RANDOM_CHOICE(trial, 1, 4, 20, 70, 1200));
        int64_t *dimension = &shape.dims[(first + turn) % rank];
        *dimension = random_integer(trial, 1, most);
        most_elements /= *dimension;
    }
    return shape;
}

static double extreme_real(cpu_trial *trial) {
    static const double EXTREMES[] = {0,    INFINITY, NAN,   FLT_MAX, 5e29, 110.6, 4095.7, 4100,
                                      88.5, 87,       1e-20, 0.5,     1.5,  2.5,   1,      8388609};
    const double magnitude = one_in(trial, 2)
                                 ? EXTREMES[random_integer(trial, 0, ULNA_COUNT(EXTREMES) - 1)]
                                 : exp(random_real(trial, -12, 6));
    return one_in(trial, 2) ? magnitude : -magnitude;
}

/* A reduced precision holds these exactly. Float16 holds the sum of a block of their products too.
 */
static double usual_real(cpu_trial *trial) {
    enum { BFLOAT16_STEPS = 256, FLOAT16_STEPS = 4 };
    const double real = random_real(trial, -trial->magnitude, trial->magnitude);
    const double steps = trial->precision == ULNA_PRECISION_FP16 ? FLOAT16_STEPS : BFLOAT16_STEPS;
    return trial->precision == ULNA_PRECISION_FP32 ? real : round(real * steps) / steps;
}

static void fill_randomly(cpu_trial *trial, const ulna_tensor *tensor) {
    const ulna_type_traits *traits = ulna_traits(tensor->type);
    const int64_t lowest = ulna_max(traits->lowest, INT32_MIN);
    const int64_t highest = ulna_min(traits->highest, INT32_MAX);
    const size_t count = ulna_shape_count(&tensor->shape);
    const int64_t favourite = RANDOM_CHOICE(trial, lowest, highest);
    for (size_t index = 0; index < count; index++) {
        if (traits->is_float) {
            ulna_tensor_set(tensor, index,
                            trial->is_extreme ? extreme_real(trial) : usual_real(trial));
        } else {
            ulna_set_integer(tensor, index,
                             trial->is_extreme && !one_in(trial, 8)
                                 ? favourite
                                 : random_integer(trial, lowest, highest));
        }
    }
}

ulna_value *random_constant(cpu_trial *trial, ulna_tensor encoding, ulna_shape shape) {
    encoding.shape = shape;
    ulna_value *constant = ulna_add_blank_constant(trial->builder, &encoding);
    fill_randomly(trial, &constant->tensor);
    return constant;
}

ulna_value *random_input(cpu_trial *trial, ulna_tensor encoding, ulna_shape shape) {
    assert_true(trial->input_count < MOST_TRIAL_INPUTS);
    trial->inputs[trial->input_count] = random_constant(trial, encoding, shape)->tensor;
    return ulna_add_input(trial->builder, &trial->inputs[trial->input_count++]);
}

ulna_value *random_parameter(cpu_trial *trial, ulna_tensor encoding, ulna_shape shape) {
    return (one_in(trial, 5) ? random_input : random_constant)(trial, encoding, shape);
}

static void require(const cpu_trial *trial, ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK) {
        fail_msg("seed %" PRIu64 ": %s", trial->seed, error->message);
    }
}

typedef struct observer {
    const cpu_trial *trial;
    size_t steps;
} observer;

static bool observe(void *user, const ulna_layer *layer) {
    observer *watcher = user;
    const char *kernel = watcher->trial->kernel;
    watcher->steps++;
    if (strcmp(layer->backend, "cpu") != 0 ||
        (kernel != nullptr && strncmp(layer->kernel, kernel, strlen(kernel)) != 0)) {
        fail_msg("seed %" PRIu64 ": %s ran on %s as %s", watcher->trial->seed, layer->operator_name,
                 layer->backend, layer->kernel);
    }
    return true;
}

static bool is_usual(const ulna_tensor *tensor) {
    return tensor->type == ULNA_FLOAT32 && ulna_shape_count(&tensor->shape) > 0;
}

/* The reference is there only for sorting, Fourier transforms and unusual types. */
static bool observe_device(void *user, const ulna_layer *layer) {
    const observer *watcher = user;
    const char *kernel = watcher->trial->kernel == nullptr ? "" : watcher->trial->kernel;
    if (strcmp(layer->backend, "reference") == 0 && layer->input_count > 0 &&
        is_usual(&layer->inputs[0]) && is_usual(&layer->outputs[0]) &&
        strcmp(kernel, "top-k") != 0 && strcmp(kernel, "fourier") != 0) {
        fail_msg("seed %" PRIu64 ": opencl did not take %s", watcher->trial->seed,
                 layer->operator_name);
    }
    return true;
}

static void run(const cpu_trial *trial, const ulna_model *model, const ulna_tensor *inputs,
                const ulna_tensor *output, const char *backend) {
    ulna_error error;
    ulna_plan *plan = nullptr;
    ulna_session *session = nullptr;
    /* Rewrites would take away the very cases that the kernels are to meet. */
    char rewrites[1024] = "";
    for (size_t index = 0; ulna_rewrite_name(index) != nullptr; index++) {
        if (strcmp(ulna_rewrite_name(index), "fuse-layers") != 0) {
            const size_t length = strlen(rewrites);
            (void)snprintf(rewrites + length, sizeof rewrites - length, "%s%s",
                           length == 0 ? "" : ",", ulna_rewrite_name(index));
        }
    }
    require(trial,
            ulna_plan_create(model,
                             &(ulna_plan_options){.backends = backend,
                                                  .disabled_rewrites = rewrites,
                                                  .precision = trial->precision,
                                                  .device = trial->device},
                             &plan, &error),
            &error);
    require(trial, ulna_session_create(plan, &session, &error), &error);
    const bool is_cpu = strcmp(backend, "cpu") == 0;
    observer watcher = {trial};
    const ulna_buffer buffer = {memset(output->data, POISON, ulna_tensor_size(output)),
                                ulna_tensor_size(output)};
    ulna_run_options options = {
        .output_buffers = &buffer, .on_layer = is_cpu ? observe : nullptr, .user = &watcher};
    /* A watched run waits after each layer, so every other trial is left unwatched. */
    if (strstr(backend, "opencl") != nullptr && trial->seed % 2 == 0) {
        options.on_layer = observe_device;
    }
    require(trial, ulna_session_run(session, inputs, trial->input_count, &options, &error), &error);
    if (is_cpu && trial->step_count != 0 && watcher.steps != trial->step_count) {
        fail_msg("seed %" PRIu64 ": %zu steps ran, not %zu", trial->seed, watcher.steps,
                 trial->step_count);
    }
    ulna_session_free(session);
    ulna_plan_free(plan);
}

static void report(const cpu_trial *trial, const ulna_tensor *actual, const ulna_tensor *expected,
                   size_t index) {
    fail_msg("seed %" PRIu64 " on %s: element %zu of %s%s is %.9g, not %.9g", trial->seed,
             ulna_context_instruction_set(trial->context), index, ulna_type_name(actual->type),
             ulna_shape_format(&actual->shape).text, ulna_tensor_get(actual, index),
             ulna_tensor_get(expected, index));
}

/* A 16-bit float is allowed its own last place, where the two sides round apart. */
static void compare_floats(const cpu_trial *trial, const ulna_tensor *actual,
                           const ulna_tensor *expected) {
    const double relative = actual->type == ULNA_FLOAT32   ? 1e-5
                            : actual->type == ULNA_FLOAT16 ? 0x1p-10
                                                           : 0x1p-7;
    const double absolute = 1e-6;
    const size_t count = ulna_shape_count(&actual->shape);
    double errors = 0;
    double squares = 0;
    double worst_error = 0;
    size_t worst = 0;
    for (size_t index = 0; index < count; index++) {
        const double found = ulna_tensor_get(actual, index);
        const double wanted = ulna_tensor_get(expected, index);
        if (found == wanted || (isnan(found) && isnan(wanted))) {
            squares += isfinite(wanted) ? wanted * wanted : 0;
            continue;
        }
        const double error = fabs(found - wanted);
        if (!isfinite(error) ||
            (trial->compares_each && error > relative * fabs(wanted) + absolute)) {
            report(trial, actual, expected, index);
        }
        worst = error > worst_error ? index : worst;
        worst_error = fmax(error, worst_error);
        errors += error * error;
        squares += wanted * wanted;
    }
    if (sqrt(errors) > relative * sqrt(squares) + absolute * sqrt((double)count)) {
        report(trial, actual, expected, worst);
    }
}

static void compare(const cpu_trial *trial, const ulna_tensor *actual,
                    const ulna_tensor *expected) {
    if (ulna_is_float(actual)) {
        compare_floats(trial, actual, expected);
        return;
    }
    const size_t count = ulna_shape_count(&actual->shape);
    for (size_t index = 0; index < count; index++) {
        const int64_t found = ulna_get_integer(actual, index);
        const int64_t wanted = ulna_get_integer(expected, index);
        if (found != wanted && (trial->steps == 0 || llabs(found - wanted) > trial->steps)) {
            report(trial, actual, expected, index);
        }
    }
}

static void check_instruction_sets(const cpu_trial *trial, const ulna_model *model,
                                   const ulna_tensor *inputs, const ulna_tensor outputs[RUNS]) {
    ulna_context *context = trial->context;
    const ulna_instruction_set best = context->instruction_set;
    const char *only = getenv("ULNA_TEST_ISA");
    size_t checked = 0;
    run(trial, model, inputs, &outputs[0], "reference");
    for (unsigned set = 0; set <= best; set++) {
        context->instruction_set = (ulna_instruction_set)set;
        if (only != nullptr && strcmp(only, ulna_context_instruction_set(context)) != 0) {
            continue;
        }
        context->threads = 1;
        run(trial, model, inputs, &outputs[1], "cpu");
        context->threads = THREADS;
        run(trial, model, inputs, &outputs[2], "cpu");
        compare(trial, &outputs[1], &outputs[0]);
        if (memcmp(outputs[1].data, outputs[2].data, ulna_tensor_size(&outputs[0])) != 0) {
            fail_msg("seed %" PRIu64 " on %s: the result depends on the threads", trial->seed,
                     ulna_context_instruction_set(context));
        }
        checked++;
    }
    if (checked == 0) {
        fail_msg("this processor lacks %s", only);
    }
}

/* How a device fuses layers is left to its own tests. */
static void check_device(const cpu_trial *trial, const ulna_model *model, const ulna_tensor *inputs,
                         const ulna_tensor outputs[RUNS]) {
    run(trial, model, inputs, &outputs[0], "reference");
    run(trial, model, inputs, &outputs[1], "opencl,reference");
    compare(trial, &outputs[1], &outputs[0]);
}

static void check(cpu_trial *trial, ulna_value *result) {
    ulna_error error;
    ulna_model *model = nullptr;
    ulna_add_output(trial->builder, result, "result");
    require(trial, ulna_builder_finish(trial->builder, &model, &error), &error);
    ulna_tensor inputs[MOST_TRIAL_INPUTS];
    ulna_tensor outputs[RUNS];
    guarded memory[RUNS + MOST_TRIAL_INPUTS];
    const bool touches_end = trial->seed % 2 == 0;
    for (size_t index = 0; index < RUNS; index++) {
        outputs[index] = result->tensor;
        memory[index] = guard(ulna_tensor_size(&result->tensor), touches_end);
        outputs[index].data = memory[index].data;
    }
    size_t count = RUNS;
    for (size_t index = 0; index < trial->input_count; index++, count++) {
        inputs[index] = trial->inputs[index];
        memory[count] =
            guard_copy(inputs[index].data, ulna_tensor_size(&inputs[index]), touches_end);
        inputs[index].data = memory[count].data;
    }
    (trial->device != nullptr ? check_device : check_instruction_sets)(trial, model, inputs,
                                                                       outputs);
    for (size_t index = 0; index < count; index++) {
        unguard(&memory[index]);
    }
    ulna_model_free(model);
}

void run_trials(size_t count, ulna_value *(*build)(cpu_trial *)) {
    const char *rounds = getenv("ULNA_TEST_ROUNDS");
    ulna_context *context = nullptr;
    assert_int_equal(
        ulna_context_create(&(ulna_context_options){.threads = THREADS}, &context, nullptr),
        ULNA_OK);
    count *= rounds == nullptr ? 1 : strtoul(rounds, nullptr, 10);
    const char *device_trials = getenv("ULNA_TEST_OPENCL");
    ulna_device *device = nullptr;
    size_t stride = 1;
    if (device_trials != nullptr) {
        ulna_error error;
        require(&(cpu_trial){}, ulna_device_open(context, nullptr, &device, &error), &error);
        stride = ulna_divide_up(count, ulna_max_size(strtoul(device_trials, nullptr, 10), 1)) | 1;
    }
    for (uint64_t seed = 0; seed < count; seed += stride) {
        cpu_trial trial = {seed, seed * UINT64_C(0x9E3779B97F4A7C15), context, .magnitude = 1,
                           .device = device};
        assert_int_equal(ulna_builder_create(context, &trial.builder, nullptr), ULNA_OK);
        check(&trial, build(&trial));
    }
    ulna_device_free(device);
    ulna_context_free(context);
}
