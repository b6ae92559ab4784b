/* The target for models: a file is surveyed, loaded, described, saved, planned and run. Its own
 * checksum chooses the back end, the instruction set, the open sizes and the data. */
#include <stdlib.h>
#include <string.h>
#include <ulna/inspect.h>
#include <ulna/save.h>

#include "base/arithmetic.h"
#include "base/checksum.h"
#include "base/processor.h"
#include "fuzz.h"
#include "graph/elements.h"
#include "ops/primitive.h"
#include "runtime/plan.h"

/* Small, so that each file is quick. */
static const ulna_limits LIMITS = {.memory = 32 << 20,
                                   .tensor_size = 32 << 10,
                                   .nodes = 4096,
                                   .expansion = 1 << 20,
                                   .folding = 1 << 16};
static constexpr double MOST_WORK = 1 << 18;
enum { MOST_STEPS = 512, MOST_SIGNATURES = 3, LARGEST_OPEN_SIZE = 5 };

static ulna_error error;

static bool succeeds(ulna_status status) {
    require(status == ULNA_OK || (error.status == status && error.message[0] != '\0'),
            "a failure comes with its message");
    error = (ulna_error){};
    return status == ULNA_OK;
}

/* What Ulna finds in each new block. */
static uint8_t litter;

static void *allocate_littered(void *user, size_t size, size_t alignment) {
    (void)user;
    void *memory = nullptr;
    return posix_memalign(&memory, alignment, size) == 0 ? memset(memory, litter, size) : nullptr;
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

static ulna_context *some_context(fuzz_random *random) {
    static ulna_context *contexts[ULNA_ISA_COUNT];
    const size_t set = random_below(random, ULNA_ISA_COUNT);
    if (contexts[set] == nullptr) {
        const ulna_context_options options = {sizeof options, .threads = 1,
                                              .allocator = {allocate_littered, release},
                                              .limits = LIMITS};
        setenv("ULNA_MAX_ISA", ulna_instruction_set_name((ulna_instruction_set)set), true);
        require(succeeds(ulna_context_create(&options, &contexts[set], &error)),
                "there is a context");
    }
    return contexts[set];
}

/* Mostly numbers that suit an index or a count, and sometimes any bits. */
static void fill(fuzz_random *random, const ulna_tensor *tensor) {
    enum { PERIOD = 64 };
    const size_t size = ulna_tensor_size(tensor);
    const size_t count = ulna_min_size(ulna_shape_count(&tensor->shape), PERIOD);
    const size_t bound = one_in(random, 2) ? 2 : LARGEST_OPEN_SIZE;
    memset(tensor->data, 0, size);
    for (size_t index = 0; index < count; index++) {
        ulna_tensor_set(tensor, index, (double)random_below(random, bound));
    }
    while (tensor->type != ULNA_BOOL && one_in(random, 3)) {
        change_word(random, tensor->data, size);
    }
}

static bool make_input(fuzz_random *random, ulna_tensor *input) {
    if (input->shape.rank == ULNA_UNKNOWN) {
        input->shape.rank = (int32_t)random_below(random, LARGEST_OPEN_SIZE);
        memset(input->shape.dims, ULNA_UNKNOWN, sizeof input->shape.dims);
    }
    const size_t usual = 1 + random_below(random, LARGEST_OPEN_SIZE);
    for (int32_t axis = 0; axis < input->shape.rank; axis++) {
        if (input->shape.dims[axis] == ULNA_UNKNOWN) {
            input->shape.dims[axis] =
                (int64_t)(one_in(random, 4) ? random_below(random, LARGEST_OPEN_SIZE) : usual);
        }
    }
    if (ulna_tensor_size(input) > LIMITS.tensor_size) {
        return false;
    }
    input->data = malloc(ulna_max_size(ulna_tensor_size(input), 1));
    fill(random, input);
    return true;
}

static bool has_run_enough(void *steps) {
    return ++*(size_t *)steps > MOST_STEPS;
}

/* The byte that ends an odd number of 4-bit elements counts by its element alone. */
static uint64_t checksum_of(const ulna_tensor *tensor) {
    const size_t count = ulna_shape_count(&tensor->shape);
    const size_t size = ulna_tensor_size(tensor) - (ulna_type_size(tensor->type) == 0 && count % 2);
    return count == 0 ? 0
                      : ulna_hash(ulna_checksum(tensor->data, size),
                                  (uint64_t)ulna_get_integer(tensor, count - 1));
}

/* Gives a checksum of the outputs. Each input and output is a block of its own, whose ends the
 * sanitizer guards. */
static uint64_t run(fuzz_random *random, ulna_session *session, const ulna_plan *plan,
                    size_t entry) {
    const ulna_signature *signature = ulna_plan_signature(plan, entry);
    ulna_tensor *inputs = calloc(signature->input_count + 1, sizeof *inputs);
    ulna_buffer *buffers = calloc(signature->output_count + 1, sizeof *buffers);
    bool is_small = true;
    for (size_t index = 0; index < signature->input_count && is_small; index++) {
        inputs[index] = signature->inputs[index];
        is_small = make_input(random, &inputs[index]);
    }
    for (size_t index = 0; index < signature->output_count; index++) {
        const size_t size = ulna_tensor_size(&signature->outputs[index]);
        buffers[index] =
            (ulna_buffer){size == 0 ? nullptr : memset(malloc(size), litter, size), size};
    }
    uint64_t checksum = 0;
    size_t steps = 0;
    const ulna_run_options options = {sizeof options, entry, buffers, .user = &steps,
                                      .should_stop = has_run_enough};
    if (is_small &&
        succeeds(ulna_session_run(session, inputs, signature->input_count, &options, &error))) {
        for (size_t index = 0; index < signature->output_count; index++) {
            const ulna_tensor *output = ulna_session_output(session, index);
            require(output->type == signature->outputs[index].type &&
                        ulna_shape_is_known(&output->shape) &&
                        ulna_shapes_compatible(&output->shape, &signature->outputs[index].shape),
                    "an output is what the plan said");
            checksum = ulna_hash(checksum, checksum_of(output));
        }
    }
    for (size_t index = 0; index < signature->input_count; index++) {
        free(inputs[index].data);
    }
    for (size_t index = 0; index < signature->output_count; index++) {
        free(buffers[index].data);
    }
    free(inputs);
    free(buffers);
    return checksum;
}

static bool is_known(ulna_value *const *values, size_t count, uint32_t needs_data) {
    for (size_t index = 0; index < count; index++, needs_data >>= 1) {
        if (values[index] != nullptr &&
            (!ulna_shape_is_known(&values[index]->tensor.shape) ||
             ((needs_data & 1) != 0 && !ulna_is_constant(values[index])))) {
            return false;
        }
    }
    return true;
}

/* One step is not interrupted. A region's samples depend on data, and are usually few. */
static bool is_quick(const ulna_graph *graph) {
    double steps = 0;
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        const bool adapts =
            node->op == ULNA_OP_ROI_ALIGN && node->attributes.roi_align.samples == 0;
        if (!adapts && is_known(node->outputs, node->output_count, 0) &&
            is_known(node->inputs, node->input_count, ulna_primitive_of(node->op)->shape_inputs)) {
            steps += ulna_node_steps(node);
        }
    }
    return steps <= MOST_WORK;
}

static uint64_t plan_and_run(fuzz_random *random, const ulna_model *model) {
    const ulna_plan_options options = {
        sizeof options, .backends = one_in(random, 4) ? "reference" : "cpu",
        .disabled_rewrites = one_in(random, 4) ? "all" : nullptr,
        .precision = one_in(random, 8) ? (ulna_precision)random_below(random, ULNA_PRECISION_COUNT)
                                       : ULNA_PRECISION_FP32};
    ulna_plan *plan = nullptr;
    ulna_session *session = nullptr;
    uint64_t checksum = 0;
    if (succeeds(ulna_plan_create(model, &options, &plan, &error)) &&
        succeeds(ulna_session_create(plan, &session, &error))) {
        for (size_t entry = 0;
             entry < MOST_SIGNATURES && ulna_plan_signature(plan, entry) != nullptr; entry++) {
            ulna_report *report = nullptr;
            if (one_in(random, 16)) {
                succeeds(ulna_plan_report(plan, entry, &report, &error));
            }
            ulna_report_free(report);
            for (bool again = is_quick(plan->entries[entry].graph); again;
                 again = one_in(random, 3)) {
                checksum = ulna_hash(checksum, run(random, session, plan, entry));
            }
        }
    }
    ulna_session_free(session);
    ulna_plan_free(plan);
    return checksum;
}

static bool keep_bytes(void *stream, const void *bytes, size_t size) {
    ulna_stream_append(stream, bytes, size);
    return true;
}

static void describe_and_save(ulna_context *context, const ulna_model *model) {
    ulna_report *report = nullptr;
    succeeds(ulna_model_report(model, 0, &report, &error));
    ulna_report_free(report);
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_byte_stream saved = {.allocator = &allocator};
    if (succeeds(ulna_model_write(model, keep_bytes, &saved, &error))) {
        ulna_model *copy = nullptr;
        const ulna_status status =
            ulna_model_load_bytes(context, saved.buffer.data, saved.size, &copy, &error);
        require(status != ULNA_INVALID_MODEL, error.message);
        succeeds(status);
        ulna_model_free(copy);
    }
    ulna_stream_clear(&saved);
}

/* An ONNX file that names other files finds one, called as the tests call it. */
static ulna_status load(ulna_context *context, fuzz_bytes file, ulna_model **model) {
    static const uint8_t WEIGHTS[4096];
    if (memmem(file.data, file.size, "location", strlen("location")) == nullptr) {
        return ulna_model_load_bytes(context, file.data, file.size, model, &error);
    }
    scratch_file("weights.bin", (fuzz_bytes){WEIGHTS, sizeof WEIGHTS});
    return ulna_model_load(context, scratch_file("model", file), model, &error);
}

void try_model(fuzz_bytes file) {
    fuzz_random random = {ulna_checksum(file.data, file.size)};
    ulna_context *context = some_context(&random);
    ulna_survey *survey = nullptr;
    if (one_in(&random, 8)) {
        succeeds(ulna_survey_bytes(context, file.data, file.size, &survey, &error));
    }
    ulna_survey_free(survey);
    ulna_model *model = nullptr;
    if (succeeds(load(context, file, &model))) {
        if (one_in(&random, 8)) {
            describe_and_save(context, model);
        }
        fuzz_random again = random;
        litter = 0xA5;
        const uint64_t checksum = plan_and_run(&random, model);
        litter = 0x4B;
        require(!one_in(&random, 4) || plan_and_run(&again, model) == checksum,
                "no output depends on what its memory held before");
    }
    ulna_model_free(model);
}
