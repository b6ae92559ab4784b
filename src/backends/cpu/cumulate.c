/* Running sums and products of floats, for many lines side by side. They are kept in doubles, since
 * every result carries all the errors before it. */
#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "ops/checks.h"
#include "ops/walk.h"

enum { SIDE_BY_SIDE = 256 };

typedef struct cumulate_plan {
    ulna_cumulate_attributes attributes;
    ulna_lines lines;
    ulna_slot source;
    ulna_slot target;
} cumulate_plan;

static inline void cumulate_lines(const cumulate_plan *plan, const float *restrict source,
                                  float *restrict target, size_t count) {
    const ulna_cumulate_attributes how = plan->attributes;
    double totals[SIDE_BY_SIDE];
    for (size_t line = 0; line < count; line++) {
        totals[line] = how.product ? 1 : 0;
    }
    for (size_t step = 0; step < plan->lines.length; step++) {
        const size_t first =
            (how.reverse ? plan->lines.length - 1 - step : step) * plan->lines.stride;
        for (size_t line = 0; line < count; line++) {
            const double before = totals[line];
            totals[line] =
                how.product ? before * source[first + line] : before + source[first + line];
            target[first + line] = (float)(how.exclusive ? before : totals[line]);
        }
    }
}

static void cumulate(const void *state, const ulna_turns *turns) {
    const cumulate_plan *plan = state;
    const size_t stride = plan->lines.stride;
    const size_t slices = ulna_divide_up(stride, SIDE_BY_SIDE);
    const float *source = ulna_slot_data(&plan->source, turns->frame);
    float *target = ulna_slot_data(&plan->target, turns->frame);
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        const size_t column = turn % slices * SIDE_BY_SIDE;
        const size_t first = turn / slices * plan->lines.length * stride + column;
        if (stride == 1) {
            cumulate_lines(plan, source + first, target + first, 1);
        } else {
            cumulate_lines(plan, source + first, target + first,
                           ulna_min_size(SIDE_BY_SIDE, stride - column));
        }
    }
}

bool ulna_cpu_compile_cumulate(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    const ulna_slot input = ulna_cpu_input(compiler, 0);
    if (!ulna_is_exact_in_float(&input.tensor) || ulna_is_plain_integer(&input.tensor) ||
        !ulna_same_encoding(&input.tensor, ulna_output(node, 0)) ||
        ulna_type_size(input.tensor.type) == 0) {
        return false;
    }
    const int32_t axis = ulna_axis(ulna_list_of(node, 1).values[0], input.tensor.shape.rank);
    cumulate_plan plan = {node->attributes.cumulate,
                          ulna_lines_through(&input.tensor.shape, axis, axis),
                          ulna_cpu_as_floats(compiler, &input)};
    plan.target = ulna_cpu_float_result(compiler);
    const size_t stride = plan.lines.stride;
    ulna_cpu_add_stage(
        compiler, (ulna_stage){cumulate, ulna_cpu_keep(compiler, &plan, sizeof plan),
                               plan.lines.count / stride * ulna_divide_up(stride, SIDE_BY_SIDE),
                               plan.lines.length * (3 + ulna_min_size(stride, SIDE_BY_SIDE))});
    ulna_cpu_store_result(compiler, &plan.target);
    compiler->workload.kernel = "cumulate";
    return true;
}
