/* Local response normalisation across channels, a pixel at a time. */
#include <string.h>

#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"

typedef struct local_plan {
    const ulna_kernels *kernels;
    ulna_local_normalize_attributes attributes;
    ulna_slot source;
    ulna_slot target;
    size_t channels;
    size_t before;
    size_t taps;
} local_plan;

static void normalize_pixels(const void *state, const ulna_turns *turns) {
    const local_plan *plan = state;
    const size_t channels = plan->channels;
    const ulna_unary_attributes power[] = {
        {ULNA_LINEAR, plan->attributes.alpha, plan->attributes.bias},
        {ULNA_LOG},
        {ULNA_LINEAR, -plan->attributes.beta},
        {ULNA_EXP}};
    const float *source = ulna_slot_data(&plan->source, turns->frame);
    float *target = ulna_slot_data(&plan->target, turns->frame);
    float *factors = turns->scratch;
    float *padded = memset(factors + channels, 0, (channels + plan->taps) * sizeof(float));
    const ulna_fold squares = {ULNA_FOLD_SQUARES,           ULNA_FLOAT32, padded, {1},
                               {{1}, {1}, {plan->taps, 1}}, channels,     factors};
    for (size_t first = turns->first * channels; first < turns->end * channels; first += channels) {
        memcpy(padded + plan->before, source + first, channels * sizeof(float));
        plan->kernels->reductions->fold(&squares);
        for (size_t step = 0; step < ULNA_COUNT(power); step++) {
            ulna_apply_unary(plan->kernels, &power[step], factors, channels, factors);
        }
        plan->kernels->elementwise->binary[ULNA_MULTIPLY](source + first, factors, channels,
                                                          target + first);
    }
}

bool ulna_cpu_compile_local_normalize(ulna_compiler *compiler) {
    const ulna_local_normalize_attributes *attributes =
        &compiler->workload.node->attributes.local_normalize;
    /* The power is taken through a logarithm, which needs a base above 0. */
    if (attributes->spatial || !(attributes->bias > 0 && attributes->alpha >= 0) ||
        !ulna_computes_in_floats(compiler->workload.node)) {
        return false;
    }
    const ulna_slot input = ulna_cpu_input(compiler, 0);
    const ulna_shape *shape = &input.tensor.shape;
    const int64_t channels = shape->dims[shape->rank - 1];
    local_plan plan = {compiler->kernels, *attributes, ulna_cpu_as_floats(compiler, &input),
                       .channels = (size_t)channels,
                       .before = (size_t)ulna_min(attributes->before, channels)};
    plan.target = ulna_cpu_float_result(compiler);
    plan.taps = plan.before + 1 + (size_t)ulna_min(attributes->after, channels);
    ulna_cpu_add_stage(
        compiler, (ulna_stage){.run = normalize_pixels,
                               .state = ulna_cpu_keep(compiler, &plan, sizeof plan),
                               .turns = ulna_shape_count(shape) / plan.channels,
                               .turn_cycles = 100 + (plan.taps + 30) * plan.channels /
                                                        compiler->kernels->lanes,
                               .scratch_size = (2 * plan.channels + plan.taps) * sizeof(float)});
    ulna_cpu_store_result(compiler, &plan.target);
    compiler->workload.kernel = "local-normalize";
    return true;
}
