/* Integer products that are finished in 64 bits. A 16-bit input is split into its high and its low
 * bytes, whose two 8-bit products give the exact sum. */
#include "backends/cpu/folds.h"
#include "backends/cpu/products/encodings.h"
#include "graph/elements.h"
#include "ops/products.h"

enum { HIGH, LOW, HALVES, HIGH_FACTOR = 256 };

typedef struct wide_plan {
    const ulna_kernels *kernels;
    size_t channels;
    ulna_slot input;
    ulna_slot halves[HALVES];
    ulna_slot sums[HALVES];
    ulna_slot bias;
    ulna_slot output;
    const float *scales;
} wide_plan;

static void split_bytes(const void *state, const ulna_turns *turns) {
    const wide_plan *plan = state;
    const uint16_t *restrict input = ulna_slot_data(&plan->input, turns->frame);
    uint8_t *restrict high = ulna_slot_data(&plan->halves[HIGH], turns->frame);
    uint8_t *restrict low = ulna_slot_data(&plan->halves[LOW], turns->frame);
    const size_t end = turns->end;
    for (size_t index = turns->first; index < end; index++) {
        high[index] = (uint8_t)(input[index] >> 8);
        low[index] = (uint8_t)input[index];
    }
}

static void finish_plain(const void *state, const ulna_turns *turns) {
    const wide_plan *plan = state;
    const int32_t *high = ulna_slot_data(&plan->sums[HIGH], turns->frame);
    const int32_t *low = ulna_slot_data(&plan->sums[LOW], turns->frame);
    const ulna_tensor bias = ulna_slot_tensor(&plan->bias, turns->frame);
    const ulna_tensor output = ulna_slot_tensor(&plan->output, turns->frame);
    for (size_t index = turns->first * plan->channels; index < turns->end * plan->channels;
         index++) {
        const int64_t product =
            low[index] + (high == NULL ? 0 : (int64_t)high[index] * HIGH_FACTOR);
        const int64_t term =
            bias.data == NULL ? 0 : ulna_get_integer(&bias, index % plan->channels);
        ulna_set_integer(&output, index, (int64_t)((uint64_t)product + (uint64_t)term));
    }
}

static void finish_scaled(const void *state, const ulna_turns *turns) {
    const wide_plan *plan = state;
    const int32_t *high = ulna_slot_data(&plan->sums[HIGH], turns->frame);
    const int32_t *low = ulna_slot_data(&plan->sums[LOW], turns->frame);
    const ulna_tensor bias = ulna_slot_tensor(&plan->bias, turns->frame);
    const ulna_tensor output = ulna_slot_tensor(&plan->output, turns->frame);
    const ulna_tensor steps = ulna_in_steps(&output);
    const size_t channels = plan->channels;
    double *terms = turns->scratch;
    float *values = (float *)(terms + channels);
    for (size_t channel = 0; channel < channels; channel++) {
        terms[channel] = bias.data == NULL ? 0 : (double)ulna_get_integer(&bias, channel);
    }
    for (size_t first = turns->first * channels; first < turns->end * channels; first += channels) {
        const ulna_widening widening = {(high == NULL ? low : high) + first,
                                        high == NULL ? 0 : HIGH_FACTOR, low + first, terms,
                                        plan->scales};
        plan->kernels->integer_products->widen(&widening, channels, values);
        plan->kernels->coding->encode(&steps, first, channels, values);
    }
}

static ulna_slot byte_plane(ulna_compiler *compiler, const ulna_slot *input, ulna_type type,
                            int32_t zero_point) {
    ulna_slot plane = ulna_cpu_scratch(compiler, type, &input->tensor.shape);
    plane.tensor.quantization =
        (ulna_quantization){1, NULL, ulna_cpu_keep(compiler, &zero_point, sizeof zero_point)};
    return plane;
}

const char *ulna_emit_wide_product(ulna_compiler *compiler, const ulna_convolution *convolution) {
    wide_plan *plan = ulna_cpu_allocate(compiler, 1, sizeof *plan);
    const size_t channels = (size_t)convolution->geometry.output_channels;
    const size_t pixels = ulna_shape_count(&convolution->output.tensor.shape) / channels;
    float *scales = ulna_cpu_allocate(compiler, channels, sizeof *scales);
    if (compiler->is_out_of_memory) {
        return "";
    }
    for (size_t channel = 0; channel < channels; channel++) {
        scales[channel] = ulna_product_scale(convolution->node, channel);
    }
    const ulna_slot *input = &convolution->input;
    *plan = (wide_plan){compiler->kernels,
                        channels,
                        *input,
                        .halves[LOW] = *input,
                        .bias = convolution->bias,
                        .output = convolution->output,
                        .scales = scales};
    const bool is_split = input->tensor.type == ULNA_INT16;
    if (is_split) {
        const int32_t zero_point = ulna_zero_point(&input->tensor, 0);
        plan->halves[HIGH] = byte_plane(compiler, input, ULNA_INT8, zero_point >> 8);
        plan->halves[LOW] = byte_plane(compiler, input, ULNA_UINT8, zero_point & UINT8_MAX);
        ulna_cpu_add_stage(
            compiler, (ulna_stage){split_bytes, plan, ulna_shape_count(&input->tensor.shape), 1});
    }
    for (size_t half = is_split ? HIGH : LOW; half < HALVES && !compiler->is_out_of_memory;
         half++) {
        ulna_convolution narrow = *convolution;
        narrow.finish = ULNA_FINISH_SUMS;
        narrow.input = plan->halves[half];
        narrow.bias = (ulna_slot){ULNA_SLOT_FIXED};
        narrow.output = ulna_cpu_scratch(compiler, ULNA_INT32, &plan->output.tensor.shape);
        plan->sums[half] = narrow.output;
        ulna_convolution_emit(compiler, &narrow);
    }
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){ulna_is_plain_integer(&plan->output.tensor) ? finish_plain : finish_scaled,
                     plan, pixels, 30 + channels, channels * (sizeof(double) + sizeof(float))});
    return "wide-int8";
}
