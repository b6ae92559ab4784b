/* Normalisation: each line's mean and factor are found, and then applied with its scale and offset.
 *
 * Lines that follow one another are finished while they are in the cache. Lines that lie side by
 * side are measured in chunks of rows, combined, and finished in a second pass.
 */
#include <math.h>

#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "ops/checks.h"
#include "ops/walk.h"

enum { SCALE, OFFSET, PARAMETERS };
enum { MEANS, FACTORS, OFFSETS, STATISTICS };
enum { CHUNK_ELEMENTS = 4096, LEAST_CHUNK_ROWS = 16, LEAST_ROW_VECTORS = 4 };

typedef struct normalize_plan {
    const ulna_line_kernels *kernels;
    ulna_normalize_attributes normalize;
    ulna_lines lines;
    ulna_slot source;
    ulna_slot target;
    /* The scale and the offset: where they are the same all along a line, or else dense along each
     * one. Any others are absent here, and left to the chain. */
    ulna_broadcast by_line[PARAMETERS];
    ulna_slot along_line[PARAMETERS];
    const ulna_chain *chain; /* from the target to the output, which may be the same */
    size_t chunk;            /* lines that follow one another, or rows of the others */
    /* Of lines side by side. A row takes several of their places, if that helps to fill vectors. */
    size_t merged;
    size_t rows;
    size_t width;
    size_t chunks;
    ulna_slot chunk_means;
    ulna_slot chunk_squares;
    ulna_slot statistics; /* [block of lines][STATISTICS][width] */
} normalize_plan;

static bool is_centered(const normalize_plan *plan) {
    return plan->normalize.normalization == ULNA_NORMALIZE_VARIANCE;
}

static float parameter_of(const normalize_plan *plan, const ulna_frame *frame, size_t which,
                          size_t line) {
    const ulna_broadcast *parameter = &plan->by_line[which];
    const float *values = ulna_slot_data(&parameter->slot, frame);
    if (values == nullptr) {
        return which == SCALE ? 1 : 0;
    }
    return values[ulna_broadcast_index(parameter, ulna_line_element(&plan->lines, line, 0))];
}

static float factor_of(const normalize_plan *plan, float squares) {
    const float epsilon = plan->normalize.epsilon;
    if (plan->normalize.normalization == ULNA_NORMALIZE_LENGTH) {
        return 1 / sqrtf(squares < epsilon ? epsilon : squares);
    }
    return 1 / sqrtf(squares / (float)plan->lines.length + epsilon);
}

static void finish(const normalize_plan *plan, const ulna_frame *frame, size_t first,
                   ulna_standardizing job) {
    job.values = (const float *)ulna_slot_data(&plan->source, frame) + first;
    job.results = (float *)ulna_slot_data(&plan->target, frame) + first;
    plan->kernels->standardize(&job);
    if (plan->chain != nullptr) {
        ulna_chain_run(plan->chain, frame,
                       (ulna_chain_range){first, job.rows * job.length, {1}, {1}});
    }
}

static void normalize_lines(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    const ulna_frame *frame = turns->frame;
    const size_t length = plan->lines.length;
    float *means = turns->scratch;
    float *factors = means + plan->chunk;
    float *offsets = factors + plan->chunk;
    const float *scales = ulna_slot_data(&plan->along_line[SCALE], frame);
    for (size_t first = turns->first; first < turns->end; first += plan->chunk) {
        const size_t count = ulna_min_size(plan->chunk, turns->end - first);
        const float *values = (const float *)ulna_slot_data(&plan->source, frame) + first * length;
        plan->kernels->moments(&(ulna_float_lines){values, count, length, 1}, is_centered(plan),
                               means, factors);
        for (size_t line = 0; line < count; line++) {
            factors[line] = factor_of(plan, factors[line]);
        }
        for (size_t line = 0; scales == nullptr && line < count; line++) {
            factors[line] *= parameter_of(plan, frame, SCALE, first + line);
            offsets[line] = parameter_of(plan, frame, OFFSET, first + line);
        }
        finish(plan, frame, first * length,
               (ulna_standardizing){.rows = count,
                                    .length = length,
                                    .is_by_row = true,
                                    .means = means,
                                    .factors = factors,
                                    .scales = scales,
                                    .offsets =
                                        scales == nullptr
                                            ? offsets
                                            : ulna_slot_data(&plan->along_line[OFFSET], frame)});
    }
}

static size_t chunk_rows(const normalize_plan *plan, size_t chunk) {
    return ulna_min_size(plan->chunk, plan->rows - chunk * plan->chunk);
}

static size_t chunk_start(const normalize_plan *plan, size_t turn) {
    return (turn / plan->chunks * plan->rows + turn % plan->chunks * plan->chunk) * plan->width;
}

static void measure_chunks(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    const float *source = ulna_slot_data(&plan->source, turns->frame);
    float *means = ulna_slot_data(&plan->chunk_means, turns->frame);
    float *squares = ulna_slot_data(&plan->chunk_squares, turns->frame);
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        const ulna_float_lines lines = {source + chunk_start(plan, turn), plan->width,
                                        chunk_rows(plan, turn % plan->chunks), plan->width};
        plan->kernels->moments(&lines, is_centered(plan), means + turn * plan->width,
                               squares + turn * plan->width);
    }
}

/* Distances are taken from the first part's mean, which is near enough for one pass in doubles. */
static void combine_chunks(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    const size_t stride = plan->lines.stride;
    const float *means = ulna_slot_data(&plan->chunk_means, turns->frame);
    const float *squares = ulna_slot_data(&plan->chunk_squares, turns->frame);
    for (size_t line = turns->first; line < turns->end; line++) {
        const size_t first = line / stride * plan->chunks * plan->width + line % stride;
        double shift = 0;
        double total = 0;
        for (size_t chunk = 0, part = first; chunk < plan->chunks; chunk++) {
            const double rows = (double)chunk_rows(plan, chunk);
            for (size_t place = 0; place < plan->merged; place++, part += stride) {
                const double distance = (double)means[part] - means[first];
                shift += rows * distance;
                total += squares[part] + rows * distance * distance;
            }
        }
        const double length = (double)plan->lines.length;
        const float values[STATISTICS] = {(float)(means[first] + shift / length),
                                          factor_of(plan, (float)(total - shift * shift / length)) *
                                              parameter_of(plan, turns->frame, SCALE, line),
                                          parameter_of(plan, turns->frame, OFFSET, line)};
        float *statistics = (float *)ulna_slot_data(&plan->statistics, turns->frame) +
                            line / stride * STATISTICS * plan->width + line % stride;
        for (size_t place = 0; place < STATISTICS * plan->merged; place++) {
            statistics[place * stride] = values[place / plan->merged];
        }
    }
}

/* Backwards, so that it begins with the chunks that measuring has left in the cache. */
static void finish_chunks(const void *state, const ulna_turns *turns) {
    const normalize_plan *plan = state;
    for (size_t turn = turns->end; turn-- > turns->first;) {
        const float *statistics = (const float *)ulna_slot_data(&plan->statistics, turns->frame) +
                                  turn / plan->chunks * STATISTICS * plan->width;
        finish(plan, turns->frame, chunk_start(plan, turn),
               (ulna_standardizing){.rows = chunk_rows(plan, turn % plan->chunks),
                                    .length = plan->width,
                                    .means = statistics + MEANS * plan->width,
                                    .factors = statistics + FACTORS * plan->width,
                                    .offsets = statistics + OFFSETS * plan->width});
    }
}

static void emit_along(ulna_compiler *compiler, normalize_plan *plan) {
    const size_t lanes = compiler->kernels->lanes;
    const size_t lines = ulna_divide_up(CHUNK_ELEMENTS, plan->lines.length);
    plan->chunk = lines > lanes ? lines - lines % lanes : lines;
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){normalize_lines, ulna_cpu_keep(compiler, plan, sizeof *plan),
                                    plan->lines.count, 20 + 5 * plan->lines.length / lanes,
                                    STATISTICS * plan->chunk * sizeof(float)});
}

static void emit_side_by_side(ulna_compiler *compiler, normalize_plan *plan) {
    const ulna_lines *lines = &plan->lines;
    const size_t lanes = compiler->kernels->lanes;
    plan->merged = 1;
    while (lines->length % (2 * plan->merged) == 0 && lines->stride < LEAST_ROW_VECTORS * lanes &&
           plan->merged * lines->stride % (2 * lanes) != 0) {
        plan->merged *= 2;
    }
    plan->rows = lines->length / plan->merged;
    plan->width = lines->stride * plan->merged;
    plan->chunk =
        ulna_min_size(plan->rows, ulna_max_size(CHUNK_ELEMENTS / plan->width, LEAST_CHUNK_ROWS));
    plan->chunks = ulna_divide_up(plan->rows, plan->chunk);
    const size_t blocks = lines->count / lines->stride;
    const size_t row_size = plan->width * sizeof(float);
    plan->chunk_means = ulna_cpu_scratch_bytes(compiler, blocks * plan->chunks * row_size);
    plan->chunk_squares = ulna_cpu_scratch_bytes(compiler, blocks * plan->chunks * row_size);
    plan->statistics = ulna_cpu_scratch_bytes(compiler, blocks * STATISTICS * row_size);
    const normalize_plan *kept = ulna_cpu_keep(compiler, plan, sizeof *plan);
    const size_t cycles = 3 * plan->chunk * ulna_divide_up(plan->width, lanes);
    ulna_cpu_add_stage(compiler, (ulna_stage){measure_chunks, kept, blocks * plan->chunks, cycles});
    ulna_cpu_add_stage(compiler, (ulna_stage){combine_chunks, kept, lines->count,
                                              80 + 4 * plan->chunks * plan->merged});
    ulna_cpu_add_stage(compiler, (ulna_stage){finish_chunks, kept, blocks * plan->chunks, cycles});
}

/* A parameter's elements along some axes of the input, to which it broadcasts. */
static size_t extent_of(const ulna_slot *parameter, const ulna_shape *input, int32_t first,
                        int32_t end) {
    const ulna_shape *shape = &parameter->tensor.shape;
    const int32_t missing = input->rank - shape->rank;
    return ulna_shape_span(shape, (int32_t)ulna_max(first - missing, 0),
                           (int32_t)ulna_max(end - missing, 0));
}

static bool is_along_line(const normalize_plan *plan, const ulna_slot *parameter, size_t extent) {
    return plan->lines.stride == 1 && extent == plan->lines.length &&
           !ulna_slot_is_absent(parameter) && parameter->tensor.type == ULNA_FLOAT32 &&
           ulna_shape_count(&parameter->tensor.shape) == extent;
}

/* Gives the parameters to the kernel if it can take both, and otherwise to the chain. */
static void place_parameters(ulna_compiler *compiler, normalize_plan *plan, int32_t first,
                             int32_t end, ulna_chain *chain) {
    const ulna_shape *shape = &plan->source.tensor.shape;
    ulna_slot slots[PARAMETERS];
    size_t extents[PARAMETERS];
    bool are_by_line = true;
    for (size_t which = 0; which < PARAMETERS; which++) {
        slots[which] = ulna_cpu_input(compiler, 1 + which);
        extents[which] = extent_of(&slots[which], shape, first, end);
        are_by_line &= extents[which] == 1 && slots[which].tensor.type == ULNA_FLOAT32;
    }
    const bool has_offset = !ulna_slot_is_absent(&slots[OFFSET]);
    if (is_along_line(plan, &slots[SCALE], extents[SCALE]) &&
        (!has_offset || is_along_line(plan, &slots[OFFSET], extents[OFFSET]))) {
        plan->along_line[SCALE] = slots[SCALE];
        plan->along_line[OFFSET] = slots[OFFSET];
        if (!has_offset) {
            plan->along_line[OFFSET].tensor.data =
                ulna_cpu_allocate(compiler, plan->lines.length, sizeof(float));
        }
        return;
    }
    for (size_t which = 0; which < PARAMETERS; which++) {
        if (are_by_line) {
            plan->by_line[which] = ulna_broadcast_of(&slots[which], shape);
        } else if (!ulna_slot_is_absent(&slots[which])) {
            ulna_chain_add_binary(chain, which == SCALE ? ULNA_MULTIPLY : ULNA_ADD, &slots[which],
                                  shape);
        }
    }
}

bool ulna_cpu_compile_normalize(ulna_compiler *compiler) {
    if (!ulna_computes_in_floats(compiler->workload.node)) {
        return false;
    }
    const ulna_slot input = ulna_cpu_input(compiler, 0);
    const ulna_shape *shape = &input.tensor.shape;
    normalize_plan plan = {compiler->kernels->lines, compiler->workload.node->attributes.normalize,
                           .source = ulna_cpu_as_floats(compiler, &input)};
    const int32_t first = ulna_axis(plan.normalize.first_axis, shape->rank);
    const int32_t last = ulna_axis(plan.normalize.last_axis, shape->rank);
    plan.lines = ulna_lines_through(shape, first, last);

    /* Where the floats go depends on the type of the last follower. */
    const ulna_slot undecided = {ULNA_SLOT_SCRATCH,
                                 .tensor = {.type = ULNA_FLOAT32, .shape = *shape}};
    ulna_chain chain = ulna_chain_from(compiler, &undecided, shape);
    place_parameters(compiler, &plan, first, last + 1, &chain);
    ulna_chain_absorb_followers(compiler, &chain);
    plan.target = chain.operands[0].slot = ulna_cpu_float_result(compiler);
    if (chain.step_count > 0 || plan.target.place != ULNA_SLOT_OUTPUT) {
        plan.chain = ulna_cpu_keep(compiler, &chain, sizeof chain);
    }
    (plan.lines.stride == 1 ? emit_along : emit_side_by_side)(compiler, &plan);
    /* A chain that also reads the input would find it overwritten. */
    compiler->workload.reusable_inputs =
        chain.operand_count == 1 && plan.target.place == ULNA_SLOT_OUTPUT;
    compiler->workload.kernel = "normalize";
    return true;
}
