/* The largest few of each row of floats. A vector pass finds a value that at least k elements reach
 * and few more do, so that only those have to be ranked. */
#include <math.h>

#include "backends/cpu/layers.h"
#include "ops/checks.h"
#include "ops/ranking.h"

enum { VALUES, INDICES, COLUMNS_A_RESULT = 3, BISECTIONS = 12 };

typedef struct top_plan {
    const ulna_reduction_kernels *kernels;
    size_t length;
    size_t k;
    size_t
        columns; /* the row is folded to this many maxima; 0 if it is too short for that to pay */
} top_plan;

static float fold_row(const top_plan *plan, ulna_fold_function function, const float *values) {
    float result = 0;
    plan->kernels->fold(&(ulna_fold){
        function, ULNA_FLOAT32, values, {1}, {{1}, {1}, {plan->columns, 1}}, .results = &result});
    return result;
}

/* NaN, which every element reaches, if the row has one among its maxima. */
static float find_threshold(const top_plan *plan, const float *row, float *maxima) {
    plan->kernels->fold(&(ulna_fold){ULNA_FOLD_MAXIMUM,
                                     ULNA_FLOAT32,
                                     row,
                                     {1},
                                     {{1}, {1}, {plan->length / plan->columns, plan->columns}},
                                     plan->columns,
                                     maxima});
    float low = fold_row(plan, ULNA_FOLD_MINIMUM, maxima);
    float high = fold_row(plan, ULNA_FOLD_MAXIMUM, maxima);
    for (size_t turn = 0; turn < BISECTIONS; turn++) {
        const float middle = low / 2 + high / 2;
        uint32_t reached = 0;
        for (size_t column = 0; column < plan->columns; column++) {
            reached += maxima[column] >= middle;
        }
        *(reached >= plan->k ? &low : &high) = middle;
    }
    return low;
}

static void rank_rows(const void *state, const ulna_turns *turns) {
    const top_plan *plan = state;
    const size_t length = plan->length;
    const ulna_tensor *outputs = turns->frame->outputs;
    for (size_t line = turns->first; line < turns->end; line++) {
        const float *row = (const float *)turns->frame->inputs[0].data + line * length;
        const float threshold =
            plan->columns == 0 ? -INFINITY : find_threshold(plan, row, turns->scratch);
        ulna_ranked *candidates = turns->scratch;
        size_t count = 0;
        for (size_t place = 0; place < length; place++) {
            candidates[count].index = place;
            count += !(row[place] < threshold);
        }
        for (size_t index = 0; index < count; index++) {
            candidates[index].key = ulna_real_key(row[candidates[index].index]);
        }
        ulna_heap heap = {candidates, count};
        ulna_heap_arrange(&heap);
        for (size_t rank = line * plan->k; rank < (line + 1) * plan->k; rank++) {
            const size_t place = ulna_heap_take(&heap).index;
            ((float *)outputs[VALUES].data)[rank] = row[place];
            ulna_set_integer(&outputs[INDICES], rank, (int64_t)place);
        }
    }
}

bool ulna_cpu_compile_top_k(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    const ulna_tensor *x = ulna_input(node, 0);
    const int32_t axis = ulna_axis(node->attributes.top_k.axis, x->shape.rank);
    if (x->type != ULNA_FLOAT32 || ulna_output(node, VALUES)->type != ULNA_FLOAT32 ||
        node->attributes.top_k.smallest ||
        ulna_shape_span(&x->shape, axis + 1, x->shape.rank) > 1 ||
        ulna_type_size(ulna_output(node, INDICES)->type) == 0) {
        return false;
    }
    top_plan plan = {compiler->kernels->reductions, (size_t)x->shape.dims[axis],
                     (size_t)ulna_output(node, VALUES)->shape.dims[axis]};
    const size_t columns = ulna_round_up(COLUMNS_A_RESULT * plan.k, 4 * compiler->kernels->lanes);
    plan.columns = plan.length >= 2 * columns ? columns : 0;
    ulna_cpu_add_stage(
        compiler, (ulna_stage){rank_rows, ulna_cpu_keep(compiler, &plan, sizeof plan),
                               ulna_shape_span(&x->shape, 0, axis), 2 * plan.length + 100 * plan.k,
                               plan.length * sizeof(ulna_ranked)});
    compiler->workload.kernel = "top-k";
    return true;
}
