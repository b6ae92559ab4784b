/* Normalisation: one pass finds each line's mean and factor, and a chain applies them. */
#include <math.h>

#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "ops/checks.h"
#include "ops/walk.h"

enum { CHUNK_SIZE = 16384, LEAST_CHUNK_ROWS = 16 };

/* Lines that lie side by side are measured in chunks of rows that fit the cache, and combined. */
typedef struct normalize_plan {
    const ulna_reduction_kernels *kernels;
    ulna_normalize_attributes normalize;
    ulna_lines lines;
    size_t chunk;
    size_t chunks;
    ulna_slot source;
    ulna_slot chunk_means;
    ulna_slot chunk_squares;
    ulna_slot means;
    ulna_slot factors;
} normalize_plan;

static bool is_centered(const normalize_plan *plan) {
    return plan->normalize.normalization == ULNA_NORMALIZE_VARIANCE;
}

static float factor_of(const normalize_plan *plan, double squares) {
    const double epsilon = plan->normalize.epsilon;
    const bool is_length = plan->normalize.normalization == ULNA_NORMALIZE_LENGTH;
    return (float)(1 / sqrt(is_length ? fmax(squares, epsilon)
                                      : squares / (double)plan->lines.length + epsilon));
}

static void measure_lines(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    const float *source = ulna_slot_data(&plan->source, turns->frame);
    float *means = ulna_slot_data(&plan->means, turns->frame);
    float *factors = ulna_slot_data(&plan->factors, turns->frame);
    const ulna_float_lines lines = {source + turns->first * plan->lines.length,
                                    turns->end - turns->first, plan->lines.length, 1};
    plan->kernels->moments(&lines, is_centered(plan), means + turns->first, factors + turns->first);
    for (size_t line = turns->first; line < turns->end; line++) {
        factors[line] = factor_of(plan, factors[line]);
    }
}

static size_t chunk_rows(const normalize_plan *plan, size_t chunk) {
    return ulna_min_size(plan->chunk, plan->lines.length - chunk * plan->chunk);
}

static void measure_chunks(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    const size_t stride = plan->lines.stride;
    const float *source = ulna_slot_data(&plan->source, turns->frame);
    float *means = ulna_slot_data(&plan->chunk_means, turns->frame);
    float *squares = ulna_slot_data(&plan->chunk_squares, turns->frame);
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        const size_t row =
            turn / plan->chunks * plan->lines.length + turn % plan->chunks * plan->chunk;
        const ulna_float_lines lines = {source + row * stride, stride,
                                        chunk_rows(plan, turn % plan->chunks), stride};
        plan->kernels->moments(&lines, is_centered(plan), means + turn * stride,
                               squares + turn * stride);
    }
}

static void combine_chunks(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    const size_t stride = plan->lines.stride;
    const float *means = ulna_slot_data(&plan->chunk_means, turns->frame);
    const float *squares = ulna_slot_data(&plan->chunk_squares, turns->frame);
    for (size_t line = turns->first; line < turns->end; line++) {
        const size_t first = line / stride * plan->chunks * stride + line % stride;
        double mean = 0;
        for (size_t chunk = 0; chunk < plan->chunks; chunk++) {
            mean += (double)chunk_rows(plan, chunk) * means[first + chunk * stride];
        }
        mean /= (double)plan->lines.length;
        double total = 0;
        for (size_t chunk = 0; chunk < plan->chunks; chunk++) {
            const double distance = means[first + chunk * stride] - mean;
            total += squares[first + chunk * stride] +
                     (double)chunk_rows(plan, chunk) * distance * distance;
        }
        ((float *)ulna_slot_data(&plan->means, turns->frame))[line] = (float)mean;
        ((float *)ulna_slot_data(&plan->factors, turns->frame))[line] = factor_of(plan, total);
    }
}

static void emit_measuring(ulna_compiler *compiler, normalize_plan *plan) {
    const ulna_lines *lines = &plan->lines;
    const size_t lanes = compiler->kernels->lanes;
    if (lines->stride == 1) {
        ulna_cpu_add_stage(compiler,
                           (ulna_stage){measure_lines, ulna_cpu_keep(compiler, plan, sizeof *plan),
                                        lines->count, 60 + 6 * lines->length / lanes});
        return;
    }
    plan->chunk = ulna_min_size(
        lines->length, ulna_max_size(CHUNK_SIZE / sizeof(float) / lines->stride, LEAST_CHUNK_ROWS));
    plan->chunks = ulna_divide_up(lines->length, plan->chunk);
    const ulna_shape partial = {1, {(int64_t)(lines->count * plan->chunks)}};
    plan->chunk_means = ulna_cpu_scratch(compiler, ULNA_FLOAT32, &partial);
    plan->chunk_squares = ulna_cpu_scratch(compiler, ULNA_FLOAT32, &partial);
    const normalize_plan *kept = ulna_cpu_keep(compiler, plan, sizeof *plan);
    ulna_cpu_add_stage(
        compiler, (ulna_stage){measure_chunks, kept, lines->count / lines->stride * plan->chunks,
                               6 * plan->chunk * ulna_divide_up(lines->stride, lanes)});
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){combine_chunks, kept, lines->count, 40 + 10 * plan->chunks});
}

bool ulna_cpu_compile_normalize(ulna_compiler *compiler) {
    if (!ulna_computes_in_floats(compiler->workload.node)) {
        return false;
    }
    static const ulna_binary_function AFFINE[] = {ULNA_MULTIPLY, ULNA_ADD};
    const ulna_node *node = compiler->workload.node;
    const ulna_slot input = ulna_cpu_input(compiler, 0);
    const ulna_shape *shape = &input.tensor.shape;
    normalize_plan plan = {compiler->kernels->reductions, node->attributes.normalize,
                           .source = ulna_cpu_as_floats(compiler, &input)};
    const int32_t first = ulna_axis(plan.normalize.first_axis, shape->rank);
    const int32_t last = ulna_axis(plan.normalize.last_axis, shape->rank);
    const ulna_shape statistics = ulna_reduce_shape(shape, (2U << last) - (1U << first), true);
    plan.lines = ulna_lines_through(shape, first, last);
    plan.means = ulna_cpu_scratch(compiler, ULNA_FLOAT32, &statistics);
    plan.factors = ulna_cpu_scratch(compiler, ULNA_FLOAT32, &statistics);
    emit_measuring(compiler, &plan);

    ulna_chain chain = ulna_chain_from(compiler, &plan.source, shape);
    if (is_centered(&plan)) {
        ulna_chain_add_binary(&chain, ULNA_SUBTRACT, &plan.means, shape);
    }
    ulna_chain_add_binary(&chain, ULNA_MULTIPLY, &plan.factors, shape);
    for (size_t index = 0; index < ULNA_COUNT(AFFINE); index++) {
        const ulna_slot operand = ulna_cpu_input(compiler, 1 + index);
        if (!ulna_slot_is_absent(&operand)) {
            ulna_chain_add_binary(&chain, AFFINE[index], &operand, shape);
        }
    }
    ulna_chain_absorb_followers(compiler, &chain);
    ulna_chain_emit(compiler, &chain);
    compiler->workload.reusable_inputs = 1;
    compiler->workload.kernel = "normalize";
    return true;
}
