/* Softmax and the search for extremes, which both work along the lines of one axis. */
#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "graph/elements.h"
#include "ops/checks.h"
#include "ops/walk.h"

enum { TURN_ELEMENTS = 2048, SIDE_BY_SIDE = 64 };

/* A turn takes some lines that follow one another, which it decodes itself, or some that lie side
 * by side in floats. */
typedef struct line_plan {
    const ulna_kernels *kernels;
    ulna_attributes attributes;
    ulna_slot source;
    ulna_slot target;
    ulna_lines lines;
    size_t lines_a_turn;
    size_t lines_a_block; /* no turn spans two blocks */
} line_plan;

typedef struct line_turn {
    ulna_float_lines lines;
    size_t first_line;
    size_t first_element;
} line_turn;

static line_turn place_turn(const line_plan *plan, const ulna_turns *turns, size_t number) {
    const size_t turns_a_block = ulna_divide_up(plan->lines_a_block, plan->lines_a_turn);
    const size_t place = number % turns_a_block * plan->lines_a_turn;
    line_turn turn = {{turns->scratch,
                       ulna_min_size(plan->lines_a_turn, plan->lines_a_block - place),
                       plan->lines.length, plan->lines.stride},
                      number / turns_a_block * plan->lines_a_block + place};
    turn.first_element = ulna_line_element(&plan->lines, turn.first_line, 0);
    return turn;
}

static line_turn read_turn(const line_plan *plan, const ulna_turns *turns, size_t number) {
    line_turn turn = place_turn(plan, turns, number);
    const ulna_tensor source = ulna_slot_tensor(&plan->source, turns->frame);
    if (source.type == ULNA_FLOAT32) {
        turn.lines.values = (const float *)source.data + turn.first_element;
    } else {
        plan->kernels->coding->decode(&source, turn.first_element,
                                      turn.lines.count * turn.lines.length, turns->scratch);
    }
    return turn;
}

static line_plan plan_lines(ulna_compiler *compiler, ulna_slot source, int32_t axis) {
    line_plan plan = {compiler->kernels, compiler->workload.node->attributes, source,
                      ulna_cpu_output(compiler)};
    const ulna_shape *shape = &plan.source.tensor.shape;
    plan.lines =
        ulna_lines_through(shape, ulna_axis(axis, shape->rank), ulna_axis(axis, shape->rank));
    if (plan.lines.stride == 1) {
        const size_t lines = ulna_divide_up(TURN_ELEMENTS, plan.lines.length);
        plan.lines_a_turn = 2 * lines > compiler->kernels->lanes
                                ? ulna_round_up(lines, compiler->kernels->lanes)
                                : lines;
        plan.lines_a_block = plan.lines.count;
    } else {
        plan.source = ulna_cpu_as_floats(compiler, &plan.source);
        plan.lines_a_turn = SIDE_BY_SIDE;
        plan.lines_a_block = plan.lines.stride;
    }
    return plan;
}

/* A thread's scratch memory holds a turn's floats, and then an int32 for each of its lines. */
static size_t floats_a_turn(const line_plan *plan) {
    return plan->lines.stride == 1 ? plan->lines_a_turn * plan->lines.length : 0;
}

static void emit_lines(ulna_compiler *compiler, const line_plan *plan,
                       void (*run)(const void *, const ulna_turns *)) {
    const size_t lines = ulna_min_size(plan->lines_a_turn, plan->lines_a_block);
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){
            .run = run,
            .state = ulna_cpu_keep(compiler, plan, sizeof *plan),
            .turns = (plan->lines.stride > 1 ? plan->lines.count / plan->lines.stride : 1) *
                     ulna_divide_up(plan->lines_a_block, plan->lines_a_turn),
            .turn_cycles = lines * (20 + 10 * plan->lines.length / compiler->kernels->lanes),
            .scratch_size = (floats_a_turn(plan) + plan->lines_a_turn) * sizeof(float)});
}

static void run_softmax(const void *state, const ulna_turns *turns) {
    const line_plan *plan = state;
    const ulna_tensor target = ulna_slot_tensor(&plan->target, turns->frame);
    for (size_t number = turns->first; number < turns->end; number++) {
        const line_turn turn = read_turn(plan, turns, number);
        float *results = target.type == ULNA_FLOAT32 ? (float *)target.data + turn.first_element
                                                     : turns->scratch;
        plan->kernels->lines->softmax(&turn.lines, &plan->attributes.softmax, results);
        if (target.type != ULNA_FLOAT32) {
            plan->kernels->coding->encode(&target, turn.first_element,
                                          turn.lines.count * turn.lines.length, results);
        }
    }
}

bool ulna_cpu_compile_softmax(ulna_compiler *compiler) {
    if (!ulna_computes_in_floats(compiler->workload.node)) {
        return false;
    }
    line_plan plan = plan_lines(compiler, ulna_cpu_input(compiler, 0),
                                compiler->workload.node->attributes.softmax.axis);
    if (plan.lines.stride > 1) {
        plan.target = ulna_cpu_float_result(compiler);
    }
    emit_lines(compiler, &plan, run_softmax);
    ulna_cpu_store_result(compiler, &plan.target);
    compiler->workload.reusable_inputs = 1;
    compiler->workload.kernel = "softmax";
    return true;
}

static line_turn search_turn(const line_plan *plan, const ulna_turns *turns, size_t number,
                             int32_t *indices) {
    const ulna_tensor *source = &plan->source.tensor;
    const ulna_arg_reduce_attributes *search = &plan->attributes.arg_reduce;
    if ((source->type != ULNA_INT8 && source->type != ULNA_UINT8) || ulna_is_quantized(source) ||
        plan->lines.length > ULNA_MOST_SEARCHED_BYTES) {
        const line_turn turn = read_turn(plan, turns, number);
        plan->kernels->lines->find_extremes(&turn.lines, search, indices);
        return turn;
    }
    const line_turn turn = place_turn(plan, turns, number);
    const uint8_t *bytes = ulna_slot_data(&plan->source, turns->frame);
    plan->kernels->lines->find_extreme_bytes(&(ulna_runs){.source = bytes + turn.first_element,
                                                          .size = turn.lines.length,
                                                          .count = turn.lines.count},
                                             source->type, search, indices);
    return turn;
}

static void run_search(const void *state, const ulna_turns *turns) {
    const line_plan *plan = state;
    const ulna_tensor target = ulna_slot_tensor(&plan->target, turns->frame);
    int32_t *indices = (int32_t *)turns->scratch + floats_a_turn(plan);
    for (size_t number = turns->first; number < turns->end; number++) {
        const line_turn turn = search_turn(plan, turns, number, indices);
        for (size_t line = 0; target.type == ULNA_INT64 && line < turn.lines.count; line++) {
            ((int64_t *)target.data)[turn.first_line + line] = indices[line];
        }
        for (size_t line = 0; target.type != ULNA_INT64 && line < turn.lines.count; line++) {
            ulna_set_integer(&target, turn.first_line + line, indices[line]);
        }
    }
}

bool ulna_cpu_compile_arg_reduce(ulna_compiler *compiler) {
    if (!ulna_computes_in_floats(compiler->workload.node)) {
        return false;
    }
    ulna_slot source = ulna_cpu_input(compiler, 0);
    /* With one scale, the stored integers are already in order. */
    source.tensor.quantization.count =
        source.tensor.quantization.count == 1 ? 0 : source.tensor.quantization.count;
    const line_plan plan =
        plan_lines(compiler, source, compiler->workload.node->attributes.arg_reduce.axis);
    emit_lines(compiler, &plan, run_search);
    compiler->workload.kernel = "arg-reduce";
    return true;
}
