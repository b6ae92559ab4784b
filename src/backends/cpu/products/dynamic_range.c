/* Quantising a float input to 8 bits as it arrives, each image or row in a range of its own. */
#include "backends/cpu/products/encodings.h"
#include "ops/products.h"

typedef struct quantizing {
    const ulna_kernels *kernels;
    ulna_slot floats;
    ulna_slot steps;
    ulna_slot ranges;
    size_t length;
} quantizing;

static float extreme_of(const quantizing *plan, ulna_fold_function function, const float *values) {
    float extreme = 0;
    plan->kernels->reductions->fold(&(ulna_fold){function, ULNA_FLOAT32, values, .windows = {1},
                                                 .taps[ULNA_WIDTH] = {plan->length, 1},
                                                 .results = &extreme});
    return extreme;
}

static void quantize_in_turns(const void *state, const ulna_turns *turns) {
    const quantizing *plan = state;
    const float *floats = ulna_slot_data(&plan->floats, turns->frame);
    ulna_dynamic_range *ranges = ulna_slot_data(&plan->ranges, turns->frame);
    ulna_tensor steps = ulna_slot_tensor(&plan->steps, turns->frame);
    for (size_t index = turns->first; index < turns->end; index++) {
        const float *values = floats + index * plan->length;
        ranges[index] = ulna_choose_dynamic_range(extreme_of(plan, ULNA_FOLD_MINIMUM, values),
                                                  extreme_of(plan, ULNA_FOLD_MAXIMUM, values));
        steps.quantization =
            (ulna_quantization){1, &ranges[index].scale, &ranges[index].zero_point};
        plan->kernels->coding->encode(&steps, index * plan->length, plan->length, values);
    }
}

void ulna_quantize_dynamically(ulna_compiler *compiler, ulna_convolution *convolution) {
    const ulna_shape *shape = &convolution->input.tensor.shape;
    convolution->has_range_a_pixel = convolution->node->op == ULNA_OP_MATMUL;
    const size_t length = convolution->has_range_a_pixel
                              ? (size_t)convolution->geometry.input_channels
                              : ulna_shape_span(shape, 1, shape->rank);
    const size_t count = ulna_shape_count(shape) / length;
    const quantizing plan = {
        .kernels = compiler->kernels,
        .floats = ulna_cpu_as_floats(compiler, &convolution->input),
        .steps = ulna_cpu_scratch(compiler, ULNA_INT8, shape),
        .ranges = ulna_cpu_scratch_bytes(compiler, count * sizeof(ulna_dynamic_range)),
        .length = length};
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){quantize_in_turns, ulna_cpu_keep(compiler, &plan, sizeof plan),
                                    count, 100 + 4 * length / compiler->kernels->lanes});
    convolution->input = plan.steps;
    convolution->ranges = plan.ranges;
}
