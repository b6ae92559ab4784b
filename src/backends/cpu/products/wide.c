/* Integer products that are finished in 64 bits. A 16-bit operand is split into its high and its
 * low bytes, and the 8-bit products of those give the exact sum. */
#include "backends/cpu/folds.h"
#include "backends/cpu/products/encodings.h"
#include "graph/elements.h"
#include "ops/products.h"

enum { LOW, HIGH, HALVES, MOST_TERMS = HALVES * HALVES, BYTE_BITS = 8 };

typedef struct split {
    ulna_slot whole;
    size_t count; /* 1 if it is of bytes already */
    ulna_slot halves[HALVES];
} split;

typedef struct wide_plan {
    const ulna_kernels *kernels;
    size_t channels;
    size_t term_count;
    ulna_slot sums[MOST_TERMS];
    int64_t factors[MOST_TERMS];
    ulna_slot bias;
    ulna_slot output;
    const float *scales;
    size_t pixels_together;
    const ulna_chain *chain;
} wide_plan;

static void split_bytes(const void *state, const ulna_turns *turns) {
    const split *operand = state;
    const uint16_t *restrict whole = ulna_slot_data(&operand->whole, turns->frame);
    uint8_t *restrict high = ulna_slot_data(&operand->halves[HIGH], turns->frame);
    uint8_t *restrict low = ulna_slot_data(&operand->halves[LOW], turns->frame);
    const size_t end = turns->end;
    for (size_t index = turns->first; index < end; index++) {
        high[index] = (uint8_t)(whole[index] >> BYTE_BITS);
        low[index] = (uint8_t)whole[index];
    }
}

/* Zero points are split in the same way. */
static split split_operand(ulna_compiler *compiler, const ulna_slot *whole) {
    split operand = {*whole, 1, {*whole}};
    if (whole->tensor.type != ULNA_INT16) {
        return operand;
    }
    const size_t slices = whole->tensor.quantization.count;
    for (size_t half = LOW; half < HALVES; half++) {
        int32_t *zero_points = ulna_cpu_allocate(compiler, slices, sizeof *zero_points);
        for (size_t slice = 0; zero_points != nullptr && slice < slices; slice++) {
            const int32_t zero_point = ulna_zero_point(&whole->tensor, slice);
            zero_points[slice] = half == HIGH ? zero_point >> BYTE_BITS : zero_point & UINT8_MAX;
        }
        operand.halves[half] =
            ulna_cpu_scratch(compiler, half == HIGH ? ULNA_INT8 : ULNA_UINT8, &whole->tensor.shape);
        operand.halves[half].tensor.quantization = whole->tensor.quantization;
        operand.halves[half].tensor.quantization.zero_points = zero_points;
    }
    operand.count = HALVES;
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){split_bytes, ulna_cpu_keep(compiler, &operand, sizeof operand),
                                    ulna_shape_count(&whole->tensor.shape), 1});
    return operand;
}

static void finish_plain(const void *state, const ulna_turns *turns) {
    const wide_plan *plan = state;
    const ulna_tensor bias = ulna_slot_tensor(&plan->bias, turns->frame);
    const ulna_tensor output = ulna_slot_tensor(&plan->output, turns->frame);
    for (size_t index = turns->first * plan->channels; index < turns->end * plan->channels;
         index++) {
        uint64_t sum = ulna_slot_is_absent(&plan->bias)
                           ? 0
                           : (uint64_t)ulna_get_integer(&bias, index % plan->channels);
        for (size_t term = 0; term < plan->term_count; term++) {
            const int32_t *sums = ulna_slot_data(&plan->sums[term], turns->frame);
            sum += (uint64_t)(sums[index] * plan->factors[term]);
        }
        ulna_set_integer(&output, index, (int64_t)sum);
    }
}

static void finish_scaled(const void *state, const ulna_turns *turns) {
    const wide_plan *plan = state;
    const ulna_tensor bias = ulna_slot_tensor(&plan->bias, turns->frame);
    const ulna_tensor output = ulna_slot_tensor(&plan->output, turns->frame);
    const ulna_tensor steps = ulna_in_steps(&output);
    const size_t channels = plan->channels;
    double *biases = turns->scratch;
    float *values = (float *)(biases + channels);
    for (size_t channel = 0; channel < channels; channel++) {
        biases[channel] =
            ulna_slot_is_absent(&plan->bias) ? 0 : (double)ulna_get_integer(&bias, channel);
    }
    ulna_widening widening = {plan->term_count, .bias = biases, .scales = plan->scales};
    for (size_t term = 0; term < plan->term_count; term++) {
        widening.factors[term] = (double)plan->factors[term];
    }
    for (size_t first = turns->first; first < turns->end; first += plan->pixels_together) {
        const size_t count = ulna_min_size(plan->pixels_together, turns->end - first) * channels;
        for (size_t done = 0; done < count; done += channels) {
            for (size_t term = 0; term < plan->term_count; term++) {
                widening.sums[term] =
                    (const int32_t *)ulna_slot_data(&plan->sums[term], turns->frame) +
                    first * channels + done;
            }
            plan->kernels->integer_products->widen(&widening, channels, values + done);
        }
        plan->kernels->coding->encode(&steps, first * channels, count, values);
        if (plan->chain != nullptr) {
            ulna_chain_run(plan->chain, turns->frame,
                           (ulna_chain_range){first * channels, count, {1}, {1}});
        }
    }
}

static void emit_terms(ulna_compiler *compiler, const ulna_convolution *convolution,
                       wide_plan *plan) {
    const split input = split_operand(compiler, &convolution->input);
    const split weights = split_operand(compiler, &convolution->weights);
    for (size_t input_half = 0; input_half < input.count; input_half++) {
        for (size_t half = 0; half < weights.count && !compiler->is_out_of_memory; half++) {
            ulna_convolution narrow = *convolution;
            narrow.finish = ULNA_FINISH_SUMS;
            narrow.input = input.halves[input_half];
            narrow.weights = weights.halves[half];
            narrow.bias = (ulna_slot){ULNA_SLOT_FIXED};
            narrow.output = ulna_cpu_scratch(compiler, ULNA_INT32, &plan->output.tensor.shape);
            ulna_convolution_emit(compiler, &narrow);
            plan->sums[plan->term_count] = narrow.output;
            plan->factors[plan->term_count++] = INT64_C(1) << BYTE_BITS * (input_half + half);
        }
    }
}

const char *ulna_emit_wide_product(ulna_compiler *compiler, const ulna_convolution *convolution) {
    const size_t channels = (size_t)convolution->geometry.output_channels;
    const size_t pixels = ulna_shape_count(&convolution->output.tensor.shape) / channels;
    float *scales = ulna_cpu_allocate(compiler, channels, sizeof *scales);
    for (size_t channel = 0; scales != nullptr && channel < channels; channel++) {
        scales[channel] = ulna_product_scale(convolution->node, channel);
    }
    wide_plan plan = {compiler->kernels, channels, .bias = convolution->bias,
                      .output = convolution->output, .scales = scales};
    emit_terms(compiler, convolution, &plan);
    plan.pixels_together = ulna_divide_up(ULNA_BLOCK, channels);
    plan.chain =
        ulna_is_plain_integer(&plan.output.tensor) ? nullptr : ulna_chain_in_place(compiler);
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){
            .run = ulna_is_plain_integer(&plan.output.tensor) ? finish_plain : finish_scaled,
            .state = ulna_cpu_keep(compiler, &plan, sizeof plan),
            .turns = pixels,
            .turn_cycles = 30 + channels,
            .scratch_size = channels * (sizeof(double) + plan.pixels_together * sizeof(float))});
    return "wide-int8";
}
