/* Data movement: each strided copy is a stage whose turns are planes of a few kilobytes. */
#include "backends/cpu/movement.h"

#include "backends/cpu/layers.h"
#include "graph/elements.h"

enum { PLANE_SIZE = 16384, TRANSPOSED_SIDE = 64, SHORT_AXIS = 8, MOST_ZEROS = 256 };

/* A plane is some `lines` by some of the elements that are contiguous in the source. In a transpose
 * the lines are contiguous in the target instead. */
typedef struct copy_plan {
    const ulna_movement_kernels *kernels;
    ulna_slot source;
    ulna_slot target;
    ptrdiff_t element_size;
    bool is_transpose;
    ulna_copy_axis run;
    ulna_copy_axis lines;
    size_t run_piece;
    size_t line_piece;
    ulna_copy outer;
} copy_plan;

/* The piece from element `first` of the run and from that line, in the plane at those offsets. */
static void copy_piece(const copy_plan *plan, const ulna_frame *frame, const ulna_copy *offsets,
                       int64_t first, int64_t line) {
    const int64_t from = offsets->source_offset + first + line * plan->lines.source_stride;
    const int64_t to =
        offsets->target_offset + first * plan->run.target_stride + line * plan->lines.target_stride;
    const ptrdiff_t size = plan->element_size;
    ulna_runs plane = {
        .target = (uint8_t *)ulna_slot_data(&plan->target, frame) + to * size,
        .source = (const uint8_t *)ulna_slot_data(&plan->source, frame) + from * size,
        .size = ulna_min_size(plan->run_piece, (size_t)(plan->run.size - first)),
        .count = ulna_min_size(plan->line_piece, (size_t)(plan->lines.size - line)),
        .target_stride =
            (ptrdiff_t)(plan->is_transpose ? plan->run : plan->lines).target_stride * size,
        .source_stride = (ptrdiff_t)plan->lines.source_stride * size};
    if (plan->is_transpose) {
        plan->kernels->transpose(&plane, (size_t)size);
    } else {
        plane.size *= (size_t)size;
        plan->kernels->copy(&plane);
    }
}

static void move_along(ulna_copy *copy, int32_t axis, int64_t distance) {
    copy->source_offset += distance * copy->axes[axis].source_stride;
    copy->target_offset += distance * copy->axes[axis].target_stride;
}

/* Planes may be tiny, so only the first is found by dividing. */
static void copy_planes(const void *state, const ulna_turns *turns) {
    const copy_plan *plan = state;
    ulna_copy at = plan->outer;
    int64_t places[ULNA_COUNT(at.axes)] = {};
    int64_t first = 0;
    int64_t line = 0;
    if (turns->first > 0) {
        const size_t runs = ulna_divide_up((size_t)plan->run.size, plan->run_piece);
        const size_t lines = ulna_divide_up((size_t)plan->lines.size, plan->line_piece);
        first = (int64_t)(turns->first % runs * plan->run_piece);
        line = (int64_t)(turns->first / runs % lines * plan->line_piece);
        int64_t rest = (int64_t)(turns->first / runs / lines);
        for (int32_t axis = at.rank; axis-- > 0; rest /= at.axes[axis].size) {
            places[axis] = rest % at.axes[axis].size;
            move_along(&at, axis, places[axis]);
        }
    }
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        copy_piece(plan, turns->frame, &at, first, line);
        first = first + (int64_t)plan->run_piece < plan->run.size ? first + (int64_t)plan->run_piece
                                                                  : 0;
        if (first == 0) {
            line = line + (int64_t)plan->line_piece < plan->lines.size
                       ? line + (int64_t)plan->line_piece
                       : 0;
        }
        bool carries = first == 0 && line == 0;
        for (int32_t axis = at.rank; carries && axis-- > 0;) {
            carries = places[axis] + 1 == at.axes[axis].size;
            move_along(&at, axis, carries ? -places[axis] : 1);
            places[axis] = carries ? 0 : places[axis] + 1;
        }
    }
}

/* For a copy whose one long axis is the target's pixels. */
static void copy_rows(const void *state, const ulna_turns *turns) {
    copy_plan own = *(const copy_plan *)state;
    const int64_t width = own.target.tensor.shape.dims[2];
    ulna_copy_axis *pixels = own.is_transpose ? &own.run : &own.lines;
    own.outer.source_offset += (int64_t)turns->first * width * pixels->source_stride;
    own.outer.target_offset += (int64_t)turns->first * width * pixels->target_stride;
    pixels->size = (int64_t)(turns->end - turns->first) * width;
    own.run_piece = (size_t)own.run.size;
    own.line_piece = (size_t)own.lines.size;
    copy_piece(&own, turns->frame, &own.outer, 0, 0);
}

static bool goes_by_pixels(const copy_plan *plan) {
    const ulna_shape *shape = &plan->target.tensor.shape;
    const ulna_copy_axis *pixels = plan->is_transpose ? &plan->run : &plan->lines;
    return shape->rank == 4 && plan->outer.rank == 0 && pixels->target_stride == shape->dims[3] &&
           (size_t)pixels->size == ulna_shape_span(shape, 0, 3) &&
           plan->source.place != ULNA_SLOT_OUTPUT;
}

/* Takes an axis out of the copy; one of a single place if the index is negative. */
static ulna_copy_axis take_axis(ulna_copy *copy, int32_t index) {
    if (index < 0) {
        return (ulna_copy_axis){1, 1, 1};
    }
    const ulna_copy_axis axis = copy->axes[index];
    copy->rank--;
    for (; index < copy->rank; index++) {
        copy->axes[index] = copy->axes[index + 1];
    }
    return axis;
}

static void choose_axes(copy_plan *plan) {
    ulna_copy *copy = &plan->outer;
    int32_t contiguous = copy->rank - 1;
    while (contiguous >= 0 && copy->axes[contiguous].source_stride != 1) {
        contiguous--;
    }
    contiguous = copy->axes[copy->rank - 1].target_stride == 1 ? contiguous : -1;
    const bool is_innermost = contiguous == copy->rank - 1;
    plan->is_transpose =
        contiguous >= 0 && !is_innermost && copy->axes[copy->rank - 1].source_stride != 0;
    plan->run = take_axis(copy, is_innermost || plan->is_transpose ? contiguous : -1);
    int32_t lines = copy->rank - 1;
    if (!plan->is_transpose && lines > 0 && copy->axes[lines].size < SHORT_AXIS &&
        copy->axes[lines].size < copy->axes[lines - 1].size) {
        lines--;
    }
    plan->lines = take_axis(copy, lines);
}

typedef struct stage_sink {
    ulna_copy_sink sink;
    ulna_compiler *compiler;
    ulna_slot source;
    ulna_slot target;
} stage_sink;

static void add_stage(ulna_copy_sink *sink, const ulna_copy *copy) {
    const stage_sink *own = (const stage_sink *)sink;
    const size_t size = ulna_type_size(own->target.tensor.type);
    copy_plan plan = {own->compiler->kernels->movement, own->source, own->target, (ptrdiff_t)size,
                      .outer = *copy};
    choose_axes(&plan);
    const size_t least_lines =
        plan.is_transpose ? ulna_min_size((size_t)plan.lines.size, TRANSPOSED_SIDE) : 1;
    plan.run_piece = ulna_min_size((size_t)plan.run.size, PLANE_SIZE / size / least_lines);
    const size_t bands = ulna_max_size(PLANE_SIZE / size / plan.run_piece / least_lines, 1);
    plan.line_piece = bands * least_lines;
    size_t turns = ulna_divide_up((size_t)plan.run.size, plan.run_piece) *
                   ulna_divide_up((size_t)plan.lines.size, plan.line_piece);
    for (int32_t index = 0; index < plan.outer.rank; index++) {
        turns *= (size_t)plan.outer.axes[index].size;
    }
    const size_t line_cycles = 2 + plan.run_piece * size / (plan.is_transpose ? 4 : 16);
    const size_t cycles = ulna_min_size(plan.line_piece, (size_t)plan.lines.size) * line_cycles;
    ulna_cpu_add_stage(own->compiler,
                       (ulna_stage){copy_planes, ulna_cpu_keep(own->compiler, &plan, sizeof plan),
                                    turns, cycles,
                                    .run_rows = goes_by_pixels(&plan) ? copy_rows : nullptr});
    const ulna_shape *from = &plan.source.tensor.shape;
    own->compiler->stages->reach.is_unbounded |=
        plan.source.place == ULNA_SLOT_INPUT &&
        (plan.is_transpose || from->rank != 4 || plan.lines.source_stride != from->dims[3]);
}

void ulna_cpu_copy(ulna_compiler *compiler, const ulna_slot *source, const ulna_slot *target,
                   const ulna_copy *copy) {
    stage_sink sink = {{add_stage}, compiler, *source, *target};
    ulna_emit_copy(&sink.sink, copy);
}

void ulna_cpu_copy_all(ulna_compiler *compiler, const ulna_slot *source, const ulna_slot *target) {
    const int64_t count = (int64_t)ulna_shape_count(&target->tensor.shape);
    ulna_cpu_copy(compiler, source, target, &(ulna_copy){.rank = 1, .axes = {{count, 1, 1}}});
}

/* Short runs of zeros are copied whole from a row of them, not an element at a time. */
static void add_zeros(stage_sink *own, ulna_copy copy) {
    ulna_copy_axis *inner = &copy.axes[copy.rank - 1];
    const bool is_short_run =
        copy.rank > 1 && inner->target_stride == 1 && inner->size <= MOST_ZEROS;
    const size_t count = is_short_run ? (size_t)inner->size : 1;
    ulna_tensor zeros = {.type = own->target.tensor.type,
                         .data = ulna_cpu_allocate(own->compiler, count, sizeof(int64_t))};
    for (size_t index = 0; zeros.data != nullptr && index < count; index++) {
        ulna_set_integer(&zeros, index, ulna_zero_point(&own->target.tensor, 0));
    }
    inner->source_stride = is_short_run;
    own->source = (ulna_slot){.tensor = zeros};
    add_stage(&own->sink, &copy);
}

static void accept_copy(ulna_copy_sink *sink, const ulna_copy *copy) {
    stage_sink *own = (stage_sink *)sink;
    if (copy->source == ULNA_COPY_FROM_ZERO) {
        add_zeros(own, *copy);
        return;
    }
    own->source = copy->source == ULNA_COPY_FROM_OUTPUT
                      ? own->target
                      : ulna_cpu_input(own->compiler, (size_t)copy->source);
    add_stage(sink, copy);
}

static bool has_kernel(const ulna_node *node) {
    const ulna_tensor *output = ulna_output(node, 0);
    return ulna_type_size(output->type) > 0 && output->quantization.count <= 1;
}

bool ulna_cpu_compile_movement(ulna_compiler *compiler) {
    if (!has_kernel(compiler->workload.node)) {
        return false;
    }
    const ulna_node *node = compiler->workload.node;
    stage_sink sink = {{accept_copy}, compiler, .target = ulna_cpu_output(compiler)};
    ulna_primitive_of(node->op)->list_copies(node, &sink.sink);
    compiler->workload.kernel = "copy";
    return true;
}
