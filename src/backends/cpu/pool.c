/* Pooling: each row of the output is folded in runs of pixels whose windows are clipped alike. */
#include <string.h>

#include "backends/cpu/folds.h"
#include "backends/cpu/layers.h"
#include "backends/cpu/row_fusion.h"

enum { RUN_ELEMENTS = 2048 };

typedef struct pool_plan {
    const ulna_kernels *kernels;
    ulna_geometry geometry;
    ulna_pool_attributes pool;
    ulna_fold_function function;
    ulna_slot source;
    ulna_slot target;
    size_t most_pixels;
    /* The output columns whose windows lie wholly in the input. */
    int64_t first_inside;
    int64_t end_inside;
} pool_plan;

static ulna_fold_function function_of(const ulna_node *node) {
    static const ulna_fold_function FUNCTIONS[] = {[ULNA_POOL_MAXIMUM] = ULNA_FOLD_MAXIMUM,
                                                   [ULNA_POOL_AVERAGE] = ULNA_FOLD_SUM,
                                                   [ULNA_POOL_L2] = ULNA_FOLD_SQUARES};
    return FUNCTIONS[node->attributes.pool.pooling];
}

static size_t most_terms(const ulna_geometry *geometry) {
    size_t terms = 1;
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        terms *= (size_t)ulna_min(geometry->axes[index].size, geometry->axes[index].input);
    }
    return terms;
}

/* Folded windows, which become the output's elements from `first` on. */
typedef struct pooled_run {
    float *values;
    size_t first;
    size_t count;
    size_t terms;
    int64_t divisor;
} pooled_run;

static void finish_floats(const pool_plan *plan, const pooled_run *run) {
    const ulna_elementwise_kernels *elementwise = plan->kernels->elementwise;
    const ulna_unary_attributes mean = {ULNA_LINEAR, 1.0F / (float)run->divisor};
    if (plan->function != ULNA_FOLD_MAXIMUM) {
        elementwise->unary[ULNA_LINEAR](&mean, run->values, run->count, run->values);
    }
    if (plan->function == ULNA_FOLD_SQUARES) {
        elementwise->unary[ULNA_SQRT](&mean, run->values, run->count, run->values);
    }
}

/* Gives the encoding in which the values are then to be stored. */
static ulna_tensor finish_integers(const pool_plan *plan, const pooled_run *run,
                                   const ulna_tensor *target) {
    const ulna_tensor *x = &plan->source.tensor;
    const bool is_sum = plan->function == ULNA_FOLD_SUM;
    const float scale = is_sum ? ulna_sum_scale(x, target, run->divisor) : ulna_scale(x, 0);
    const int32_t zero_point = ulna_zero_point(x, 0) * (int32_t)(is_sum ? run->terms : 1);
    const ulna_tensor totals = {
        .type = ULNA_INT32, .quantization = {1, &scale, &zero_point}, .data = run->values};
    plan->kernels->coding->decode(&totals, 0, run->count, run->values);
    return is_sum ? ulna_in_steps(target) : *target;
}

static void pool_run(const pool_plan *plan, const ulna_turns *turns, ulna_pixel pixel, size_t first,
                     size_t pixels) {
    const ulna_geometry *geometry = &plan->geometry;
    const size_t channels = (size_t)geometry->input_channels;
    ulna_tensor target = ulna_slot_tensor(&plan->target, turns->frame);
    pooled_run run = {target.type == ULNA_FLOAT32 ? (float *)target.data + first : turns->scratch,
                      first, pixels * channels, 1, 1};
    ulna_fold fold = {plan->function, plan->source.tensor.type,
                      .windows = {pixels, (size_t)geometry->axes[ULNA_WIDTH].stride * channels},
                      .channels = channels, .results = run.values};
    size_t stride = channels;
    for (size_t index = ULNA_MAX_SPATIAL_RANK; index-- > 0;) {
        const ulna_window_axis *axis = &geometry->axes[index];
        const ulna_tap_range taps = ulna_window_taps(axis, pixel.places[index]);
        fold.taps[index] =
            (ulna_span){(size_t)(taps.end - taps.first), (size_t)axis->dilation * stride};
        run.terms *= fold.taps[index].count;
        run.divisor *= ulna_pool_divisor(axis, pixel.places[index], plan->pool.counts_padding);
        pixel.places[index] =
            pixel.places[index] * axis->stride + taps.first * axis->dilation - axis->before;
        stride *= (size_t)axis->input;
    }
    if (run.terms == 0) {
        memset(run.values, 0, run.count * sizeof(float));
    } else {
        fold.source = (const uint8_t *)ulna_slot_data(&plan->source, turns->frame) +
                      ulna_input_offset(geometry, &pixel) * ulna_type_size(fold.type);
        plan->kernels->reductions->fold(&fold);
        if (fold.type == ULNA_FLOAT32) {
            finish_floats(plan, &run);
        } else {
            target = finish_integers(plan, &run, &target);
        }
    }
    if (target.type != ULNA_FLOAT32) {
        plan->kernels->coding->encode(&target, first, run.count, run.values);
    }
}

static void pool_rows(const void *state, const ulna_turns *turns) {
    const pool_plan *plan = state;
    const int64_t width = plan->geometry.axes[ULNA_WIDTH].output;
    for (size_t row = turns->first; row < turns->end; row++) {
        ulna_pixel pixel = ulna_output_pixel(&plan->geometry, row * (size_t)width);
        for (int64_t column = 0; column < width;) {
            const bool is_inside = column >= plan->first_inside && column < plan->end_inside;
            const size_t pixels =
                is_inside ? ulna_min_size((size_t)(plan->end_inside - column), plan->most_pixels)
                          : 1;
            pixel.places[ULNA_WIDTH] = column;
            pool_run(plan, turns, pixel,
                     (row * (size_t)width + (size_t)column) * (size_t)plan->geometry.input_channels,
                     pixels);
            column += (int64_t)pixels;
        }
    }
}

static bool has_kernel(const ulna_node *node) {
    const ulna_geometry geometry = ulna_node_geometry(node);
    return ulna_can_fold(function_of(node), ulna_input(node, 0), ulna_output(node, 0),
                         most_terms(&geometry));
}

bool ulna_cpu_compile_pool(ulna_compiler *compiler) {
    if (!has_kernel(compiler->workload.node)) {
        return false;
    }
    const ulna_node *node = compiler->workload.node;
    pool_plan plan = {compiler->kernels, ulna_node_geometry(node),    node->attributes.pool,
                      function_of(node), ulna_cpu_input(compiler, 0), ulna_cpu_output(compiler)};
    const size_t terms = most_terms(&plan.geometry);
    if (!ulna_folds_as_integers(plan.function, &plan.source.tensor, &plan.target.tensor, terms)) {
        plan.source = ulna_cpu_as_floats(compiler, &plan.source);
    }
    const ulna_window_axis *width = &plan.geometry.axes[ULNA_WIDTH];
    const size_t channels = (size_t)plan.geometry.input_channels;
    const int64_t last_start =
        width->input + width->before - (width->size - 1) * width->dilation - 1;
    plan.most_pixels = ulna_divide_up(RUN_ELEMENTS, channels);
    plan.first_inside = (width->before + width->stride - 1) / width->stride;
    plan.end_inside = last_start < 0 ? 0 : ulna_min(last_start / width->stride + 1, width->output);
    const size_t row_length = (size_t)width->output * channels;
    ulna_cpu_add_stage(
        compiler, (ulna_stage){.run = pool_rows,
                               .state = ulna_cpu_keep(compiler, &plan, sizeof plan),
                               .turns = ulna_shape_count(&plan.target.tensor.shape) / row_length,
                               .turn_cycles = (terms + 2) * row_length / compiler->kernels->lanes,
                               .scratch_size = plan.most_pixels * channels * sizeof(float),
                               .run_rows = pool_rows});
    compiler->stages->reach = ulna_reach_of_window(&plan.geometry.axes[ULNA_HEIGHT]);
    compiler->workload.kernel = "pool";
    return true;
}
