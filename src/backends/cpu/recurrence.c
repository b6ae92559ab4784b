/* Recurrent layers: the primitives' own time steps, with packed weights and vector gates. */
#include "ops/recurrence.h"

#include <math.h>

#include "backends/cpu/layers.h"
#include "backends/cpu/products/convolution.h"
#include "base/float_mode.h"

/* A step's products: the hidden state's, and a GRU's candidate or an LSTM's projection. */
enum { FIRST_PRODUCT, SECOND_PRODUCT, PRODUCT_COUNT };

typedef struct recurrence_plan {
    const ulna_kernels *kernels;
    const ulna_cpu_stages *products[PRODUCT_COUNT]; /* from input 0 to output 0 */
    int32_t zero_points[PRODUCT_COUNT];             /* of their inputs */
    ulna_slot bytes;                                /* one of those inputs */
} recurrence_plan;

typedef struct recurrence_run {
    const recurrence_plan *plan;
    const ulna_frame *frame;
} recurrence_run;

static size_t which_product(const ulna_recurrent_product *product) {
    return product->weights == ULNA_RECURRENCE_WEIGHTS && product->first_row == 0 ? FIRST_PRODUCT
                                                                                  : SECOND_PRODUCT;
}

static void run_product(const recurrence_run *run, size_t which, const void *x, void *y) {
    /* Stages read nothing of a frame's tensors but their data. */
    ulna_tensor input;
    ulna_tensor output;
    input.data = (void *)x;
    output.data = y;
    ulna_cpu_run_stages(run->plan->products[which],
                        &(ulna_frame){run->frame->context, &input, &output, run->frame->scratch});
}

static void multiply_floats(const void *user, const ulna_recurrent_product *product, const float *x,
                            float *y) {
    run_product(user, which_product(product), x, y);
}

static void multiply_integers(const void *user, const ulna_recurrent_product *product,
                              const int16_t *x, int32_t *y) {
    const recurrence_run *run = user;
    const int32_t zero_point = run->plan->zero_points[which_product(product)];
    const size_t count = product->batch * product->depth;
    uint8_t *restrict bytes = ulna_slot_data(&run->plan->bytes, run->frame);
    for (size_t index = 0; index < count; index++) {
        bytes[index] = (uint8_t)(x[index] + zero_point);
    }
    run_product(run, which_product(product), bytes, y);
}

static void activate_floats(const void *user, const ulna_unary_attributes *function, float *values,
                            size_t count) {
    ulna_apply_unary(((const recurrence_run *)user)->plan->kernels, function, values, count,
                     values);
}

static void activate_integers(const void *user, ulna_fixed_function function, int16_t *values,
                              size_t count) {
    ((const recurrence_run *)user)->plan->kernels->fixed_point->activate(function, values, count);
}

static ulna_status run_recurrence(const ulna_workload *workload, const ulna_frame *frame) {
    const recurrence_run run = {workload->state, frame};
    const ulna_evaluation evaluation = {workload->node, frame->inputs, frame->outputs,
                                        frame->scratch, frame->error};
    const uint64_t mode = ulna_swap_float_mode(ULNA_KERNEL_FLOAT_MODE);
    const ulna_status status =
        workload->node->op == ULNA_OP_RECURRENCE
            ? ulna_run_recurrence(
                  &evaluation, &(ulna_recurrence_kernels){multiply_floats, activate_floats, &run})
            : ulna_run_integer_lstm(
                  &evaluation,
                  &(ulna_integer_lstm_kernels){multiply_integers, activate_integers,
                                               run.plan->kernels->fixed_point->accumulate, &run});
    ulna_swap_float_mode(mode);
    return status;
}

static void compile_product(ulna_compiler *compiler, recurrence_plan *plan,
                            ulna_recurrent_product product) {
    const ulna_node *node = compiler->workload.node;
    const size_t which = which_product(&product);
    const bool is_integer = node->op == ULNA_OP_INTEGER_LSTM;
    ulna_convolution convolution = {
        .kernels = compiler->kernels,
        .weights_value = node->inputs[product.weights],
        .geometry = ulna_matrix_geometry(1, product.batch, product.depth, product.rows),
        .layout = {.first_channel = product.first_row,
                   .channel = product.depth,
                   .depth = 1,
                   .set_count = 1},
        .finish = is_integer ? ULNA_FINISH_SUMS : ULNA_FINISH_FLOATS,
        .input = {ULNA_SLOT_INPUT,
                  0,
                  {.type = ulna_input(node, ULNA_RECURRENCE_HIDDEN)->type,
                   .quantization = {1, nullptr, &plan->zero_points[which]}}},
        .weights = ulna_cpu_input(compiler, product.weights),
        .output = {ULNA_SLOT_OUTPUT, 0, {.type = is_integer ? ULNA_INT32 : ULNA_FLOAT32}},
        .lowest = -INFINITY,
        .highest = INFINITY};
    plan->products[which] = ulna_cpu_begin_stages(compiler);
    ulna_convolution_emit(compiler, &convolution);
}

/* Weights that change between runs would have to be packed at every step. */
bool ulna_cpu_compile_recurrence(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    const ulna_recurrence_attributes *attributes = &node->attributes.recurrence;
    const ulna_recurrence_sizes sizes = ulna_recurrence_sizes_of(node);
    const ulna_tensor *projection = ulna_input(node, ULNA_RECURRENCE_PROJECTION);
    if (!ulna_is_constant(node->inputs[ULNA_RECURRENCE_WEIGHTS]) ||
        (projection != nullptr && projection->data == nullptr) ||
        sizes.batch * sizes.units * sizes.outputs == 0) {
        return false;
    }
    recurrence_plan *plan = ulna_cpu_allocate(compiler, 1, sizeof *plan);
    if (plan == nullptr) {
        return true;
    }
    /* The time steps' own scratch memory comes first. */
    ulna_cpu_scratch_bytes(compiler, ulna_primitive_of(node->op)->scratch_size(node));
    const int32_t zero_point = ulna_zero_point(ulna_input(node, ULNA_RECURRENCE_HIDDEN), 0);
    *plan =
        (recurrence_plan){.kernels = compiler->kernels,
                          .zero_points = {zero_point, attributes->scales.hidden > 0
                                                          ? attributes->scales.hidden_zero_point
                                                          : zero_point},
                          .bytes = ulna_cpu_scratch_bytes(
                              compiler, sizes.batch * ulna_max_size(sizes.units, sizes.outputs))};
    const size_t rows = (sizes.gates - (attributes->cell == ULNA_CELL_GRU)) * sizes.units;
    compile_product(
        compiler, plan,
        (ulna_recurrent_product){ULNA_RECURRENCE_WEIGHTS, 0, rows, sizes.outputs, sizes.batch});
    if (attributes->cell == ULNA_CELL_GRU) {
        compile_product(compiler, plan,
                        (ulna_recurrent_product){ULNA_RECURRENCE_WEIGHTS, rows, sizes.units,
                                                 sizes.outputs, sizes.batch});
    } else if (projection != nullptr) {
        compile_product(compiler, plan,
                        (ulna_recurrent_product){ULNA_RECURRENCE_PROJECTION, 0, sizes.outputs,
                                                 sizes.units, sizes.batch});
    }
    compiler->workload.run = run_recurrence;
    compiler->workload.state = plan;
    compiler->workload.kernel = "recurrence";
    return true;
}
