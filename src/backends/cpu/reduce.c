/* Reductions. Each run of neighbouring axes is folded in chunks, and the chunks' results again,
 * which shares a long axis between threads and keeps float sums accurate. */
#include "backends/cpu/folds.h"
#include "backends/cpu/layers.h"
#include "backends/cpu/movement.h"

enum { CHUNK_ROWS = 256, CHUNK_ELEMENTS = 8192, SLICE_CHANNELS = 512, MOST_SHORT_LENGTH = 4 };

/* Folds [outer, length, inner] to [outer, chunks, inner]. */
typedef struct fold_plan {
    const ulna_kernels *kernels;
    ulna_fold_function function;
    ulna_slot source;
    ulna_slot target;
    size_t length;
    size_t inner;
    size_t chunk;
    size_t chunks;
    size_t slices;
} fold_plan;

static void fold_chunks(const void *state, const ulna_turns *turns) {
    const fold_plan *plan = state;
    const ulna_type type = plan->source.tensor.type;
    const size_t windows = plan->chunks * plan->slices == 1 ? turns->end - turns->first : 1;
    for (size_t turn = turns->first; turn < turns->end; turn += windows) {
        const size_t channel = turn % plan->slices * SLICE_CHANNELS;
        const size_t row = turn / plan->slices % plan->chunks * plan->chunk;
        const size_t first =
            (turn / plan->slices / plan->chunks * plan->length + row) * plan->inner + channel;
        plan->kernels->reductions->fold(&(ulna_fold){
            .function = plan->function,
            .type = type,
            .source = (const uint8_t *)ulna_slot_data(&plan->source, turns->frame) +
                      first * ulna_type_size(type),
            .windows = {windows, plan->length * plan->inner},
            .taps = {{1}, {1}, {ulna_min_size(plan->chunk, plan->length - row), plan->inner}},
            .channels = plan->inner == 1 ? 0 : ulna_min_size(SLICE_CHANNELS, plan->inner - channel),
            .results = (float *)ulna_slot_data(&plan->target, turns->frame) +
                       turn / plan->slices * plan->inner + channel});
    }
}

/* Lines of a few floats would leave most lanes idle, so they are first turned to lie side by side.
 */
static void fold_short_lines(const void *state, const ulna_turns *turns) {
    const fold_plan *plan = state;
    const float *source = ulna_slot_data(&plan->source, turns->frame);
    float *results = ulna_slot_data(&plan->target, turns->frame);
    for (size_t first = turns->first; first < turns->end; first += SLICE_CHANNELS) {
        const size_t count = ulna_min_size(SLICE_CHANNELS, turns->end - first);
        plan->kernels->movement->transpose(
            &(ulna_runs){turns->scratch, source + first * plan->length, plan->length, count,
                         SLICE_CHANNELS * sizeof(float), (ptrdiff_t)(plan->length * sizeof(float))},
            sizeof(float));
        plan->kernels->reductions->fold(&(ulna_fold){plan->function,
                                                     ULNA_FLOAT32,
                                                     turns->scratch,
                                                     {1},
                                                     {{1}, {1}, {plan->length, SLICE_CHANNELS}},
                                                     count,
                                                     results + first});
    }
}

/* The source's last `length * inner` elements are a block, and so are all before them. */
static ulna_slot fold_axis(ulna_compiler *compiler, ulna_fold_function function, ulna_slot source,
                           size_t length, size_t inner) {
    const size_t outer = ulna_shape_count(&source.tensor.shape) / length / inner;
    do {
        fold_plan plan = {compiler->kernels, function, source, .length = length, .inner = inner};
        plan.chunk = ulna_min_size(length, inner == 1 ? CHUNK_ELEMENTS : CHUNK_ROWS);
        plan.chunks = ulna_divide_up(length, plan.chunk);
        plan.slices = ulna_divide_up(inner, SLICE_CHANNELS);
        plan.target = ulna_cpu_scratch(
            compiler, source.tensor.type == ULNA_FLOAT32 ? ULNA_FLOAT32 : ULNA_INT32,
            &(ulna_shape){1, {(int64_t)(outer * plan.chunks * inner)}});
        const size_t cycles =
            8 + plan.chunk * ulna_min_size(inner, SLICE_CHANNELS) / compiler->kernels->lanes;
        const fold_plan *kept = ulna_cpu_keep(compiler, &plan, sizeof plan);
        const bool is_short =
            inner == 1 && length <= MOST_SHORT_LENGTH && source.tensor.type == ULNA_FLOAT32;
        ulna_cpu_add_stage(compiler, is_short
                                         ? (ulna_stage){fold_short_lines, kept, outer, 1,
                                                        length * SLICE_CHANNELS * sizeof(float)}
                                         : (ulna_stage){fold_chunks, kept,
                                                        outer * plan.chunks * plan.slices, cycles});
        source = plan.target;
        length = plan.chunks;
    } while (length > 1);
    return source;
}

static ulna_slot fold_axes(ulna_compiler *compiler, ulna_fold_function function, ulna_slot source) {
    const ulna_shape shape = source.tensor.shape;
    const uint32_t mask = ulna_reduced_axes(compiler->workload.node);
    size_t inner = 1;
    size_t length = 1;
    for (int32_t axis = shape.rank; axis-- > 0;) {
        if (mask >> axis & 1) {
            length *= (size_t)shape.dims[axis];
        } else if (shape.dims[axis] > 1) {
            source = length > 1 ? fold_axis(compiler, function, source, length, inner) : source;
            length = 1;
            inner *= (size_t)shape.dims[axis];
        }
    }
    const bool is_widened = source.tensor.type == ULNA_FLOAT32 || source.tensor.type == ULNA_INT32;
    return length > 1 || !is_widened ? fold_axis(compiler, function, source, length, inner)
                                     : source;
}

static ulna_fold_function function_of(const ulna_node *node) {
    static const ulna_fold_function FUNCTIONS[] = {
        [ULNA_REDUCE_SUM] = ULNA_FOLD_SUM,         [ULNA_REDUCE_MEAN] = ULNA_FOLD_SUM,
        [ULNA_REDUCE_PRODUCT] = ULNA_FOLD_PRODUCT, [ULNA_REDUCE_MINIMUM] = ULNA_FOLD_MINIMUM,
        [ULNA_REDUCE_MAXIMUM] = ULNA_FOLD_MAXIMUM,
    };
    return FUNCTIONS[node->attributes.reduce.reduction];
}

static size_t count_terms(const ulna_node *node) {
    return ulna_shape_count(&ulna_input(node, 0)->shape) /
           ulna_shape_count(&ulna_output(node, 0)->shape);
}

static bool has_kernel(const ulna_node *node) {
    return count_terms(node) > 0 && ulna_can_fold(function_of(node), ulna_input(node, 0),
                                                  ulna_output(node, 0), count_terms(node));
}

/* Its sums wrap, just as the kernel's do. */
static bool is_plain_int32(const ulna_node *node) {
    const ulna_reduction reduction = node->attributes.reduce.reduction;
    const ulna_tensor plain = {.type = ULNA_INT32};
    return ulna_same_encoding(ulna_input(node, 0), &plain) &&
           ulna_same_encoding(ulna_output(node, 0), &plain) && reduction != ULNA_REDUCE_MEAN &&
           reduction != ULNA_REDUCE_PRODUCT && count_terms(node) > 0;
}

bool ulna_cpu_compile_reduce(ulna_compiler *compiler) {
    compiler->workload.kernel = "reduce";
    if (is_plain_int32(compiler->workload.node)) {
        const ulna_slot totals =
            fold_axes(compiler, function_of(compiler->workload.node), ulna_cpu_input(compiler, 0));
        const ulna_slot output = ulna_cpu_output(compiler);
        ulna_cpu_copy_all(compiler, &totals, &output);
        return true;
    }
    if (!has_kernel(compiler->workload.node)) {
        return false;
    }
    const ulna_node *node = compiler->workload.node;
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_tensor *y = ulna_output(node, 0);
    const ulna_fold_function function = function_of(node);
    const size_t terms = count_terms(node);
    const size_t divisor = node->attributes.reduce.reduction == ULNA_REDUCE_MEAN ? terms : 1;
    const bool is_integer = ulna_folds_as_integers(function, x, y, terms);
    const bool is_exact_sum = is_integer && function == ULNA_FOLD_SUM;
    const ulna_slot input = ulna_cpu_input(compiler, 0);
    ulna_slot totals =
        fold_axes(compiler, function, is_integer ? input : ulna_cpu_as_floats(compiler, &input));
    totals.tensor.shape = y->shape;
    if (is_exact_sum) {
        const float scale = ulna_sum_scale(x, y, (int64_t)divisor);
        const int32_t zero_point = ulna_zero_point(x, 0) * (int32_t)terms;
        totals.tensor.quantization =
            (ulna_quantization){1, ulna_cpu_keep(compiler, &scale, sizeof scale),
                                ulna_cpu_keep(compiler, &zero_point, sizeof zero_point)};
    } else if (is_integer) {
        totals.tensor.quantization = x->quantization;
    }
    ulna_chain chain = ulna_chain_from(compiler, &totals, &y->shape);
    if (is_exact_sum) {
        chain.target.tensor = ulna_in_steps(y);
    } else {
        if (divisor > 1) {
            ulna_chain_add_unary(&chain,
                                 (ulna_unary_attributes){ULNA_LINEAR, 1.0F / (float)divisor});
        }
        ulna_chain_absorb_followers(compiler, &chain);
    }
    ulna_chain_emit(compiler, &chain);
    return true;
}
