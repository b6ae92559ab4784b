/* Resizing, one axis at a time: each row of a pass is a copy of one row, or a blend of a few. */
#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "backends/cpu/movement.h"
#include "ops/taps.h"

enum { TURN_ELEMENTS = 2048 };

/* From [outer, input, inner] to [outer, output, inner]. */
typedef struct resize_pass {
    const ulna_kernels *kernels;
    ulna_slot source;
    ulna_slot target;
    size_t input;
    size_t output;
    size_t inner;
    size_t taps;
    int32_t *indices;
    float *weights; /* NULL where rows are copied */
    size_t rows_a_turn;
    size_t piece; /* of a row; a turn with less than a whole row has only one */
} resize_pass;

static void resize_turn(const resize_pass *pass, const ulna_turns *turns, size_t turn) {
    const size_t pieces = ulna_divide_up(pass->inner, pass->piece);
    const size_t bands = ulna_divide_up(pass->output, pass->rows_a_turn);
    /* Rows come first, since neighbours read the same pieces of the source. */
    const size_t row = turn % bands * pass->rows_a_turn;
    const size_t column = turn / bands % pieces * pass->piece;
    const size_t outer = turn / pieces / bands;
    const size_t rows = ulna_min_size(pass->rows_a_turn, pass->output - row);
    const size_t count = ulna_min_size(pass->piece, pass->inner - column);
    const size_t size = ulna_type_size(pass->source.tensor.type);
    const uint8_t *source = (const uint8_t *)ulna_slot_data(&pass->source, turns->frame) +
                            (outer * pass->input * pass->inner + column) * size;
    const size_t first = (outer * pass->output + row) * pass->inner + column;
    const ulna_tensor target = ulna_slot_tensor(&pass->target, turns->frame);
    if (pass->weights == NULL) {
        const ptrdiff_t stride = (ptrdiff_t)(pass->inner * size);
        pass->kernels->movement->gather(&(ulna_runs){(uint8_t *)target.data + first * size, source,
                                                     count * size, rows, stride, stride},
                                        pass->indices + row);
        return;
    }
    float *results = target.type == ULNA_FLOAT32 ? (float *)target.data + first : turns->scratch;
    pass->kernels->movement->blend(&(ulna_row_blend){
        (const float *)source, pass->indices + row * pass->taps, pass->weights + row * pass->taps,
        pass->taps, rows, pass->inner, count, results});
    if (target.type != ULNA_FLOAT32) {
        pass->kernels->coding->encode(&target, first, rows * count, results);
    }
}

static void resize_turns(const void *state, const ulna_turns *turns) {
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        resize_turn(state, turns, turn);
    }
}

/* Every row gets the most taps that any has. One with fewer shares out its last, since a weight of
 * 0 would turn an infinity into NaN. Returns whether the axis changes at all. */
static bool list_taps(ulna_compiler *compiler, const ulna_resize_axis *axis, resize_pass *pass) {
    ulna_tap *taps = ulna_cpu_allocate(compiler, axis->most_taps, sizeof *taps);
    bool changes = axis->input != axis->output;
    pass->taps = 1;
    for (int64_t place = 0; taps != NULL && place < axis->output; place++) {
        pass->taps = ulna_max_size(pass->taps, ulna_resize_taps(axis, place, taps));
        changes |= pass->taps > 1 || taps[0].place != place;
    }
    if (!changes || taps == NULL) {
        return false;
    }
    pass->indices =
        ulna_cpu_allocate(compiler, (size_t)axis->output * pass->taps, sizeof *pass->indices);
    pass->weights =
        ulna_cpu_allocate(compiler, (size_t)axis->output * pass->taps, sizeof *pass->weights);
    for (size_t place = 0; !compiler->is_out_of_memory && place < (size_t)axis->output; place++) {
        const size_t last = ulna_resize_taps(axis, (int64_t)place, taps) - 1;
        for (size_t tap = 0; tap < pass->taps; tap++) {
            const ulna_tap *own = &taps[ulna_min_size(tap, last)];
            pass->indices[place * pass->taps + tap] = (int32_t)own->place;
            pass->weights[place * pass->taps + tap] =
                (float)(own->weight / (double)(tap < last ? 1 : pass->taps - last));
        }
    }
    return true;
}

static void emit_pass(ulna_compiler *compiler, resize_pass pass, int32_t axis) {
    const ulna_shape *shape = &pass.target.tensor.shape;
    pass.input = (size_t)pass.source.tensor.shape.dims[axis];
    pass.output = (size_t)shape->dims[axis];
    pass.inner = ulna_shape_span(shape, axis + 1, shape->rank);
    pass.piece = ulna_min_size(pass.inner, TURN_ELEMENTS);
    pass.rows_a_turn = ulna_max_size(ulna_min_size(pass.output, TURN_ELEMENTS / pass.piece), 1);
    const size_t turns = ulna_shape_span(shape, 0, axis) *
                         ulna_divide_up(pass.output, pass.rows_a_turn) *
                         ulna_divide_up(pass.inner, pass.piece);
    const size_t cycles =
        pass.rows_a_turn * (pass.taps + 1) * ulna_divide_up(pass.piece, compiler->kernels->lanes);
    ulna_cpu_add_stage(compiler,
                       (ulna_stage){resize_turns, ulna_cpu_keep(compiler, &pass, sizeof pass),
                                    turns, cycles, TURN_ELEMENTS * sizeof(float)});
}

static bool only_copies(const ulna_node *node) {
    return node->attributes.resize.interpolation == ULNA_INTERPOLATE_NEAREST &&
           ulna_same_encoding(ulna_input(node, 0), ulna_output(node, 0));
}

static bool has_kernel(const ulna_node *node) {
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_tensor *y = ulna_output(node, 0);
    const bool can_blend =
        ulna_is_exact_in_float(x) && !ulna_is_plain_integer(y) && y->type != ULNA_FLOAT64;
    return ulna_type_size(y->type) > 0 && x->quantization.count <= 1 &&
           ulna_shape_count(&x->shape) <= INT32_MAX && (only_copies(node) || can_blend);
}

/* Axes that shrink go first, outermost first, and those that grow go from the innermost out. So the
 * tensors between are small, and the passes over the most data have the longest rows. */
static size_t order_passes(ulna_compiler *compiler, resize_pass passes[ULNA_MAX_RANK],
                           int32_t axes[ULNA_MAX_RANK]) {
    const ulna_node *node = compiler->workload.node;
    const int32_t rank = ulna_input(node, 0)->shape.rank;
    size_t count = 0;
    for (int32_t turn = 0; turn < 2 * rank; turn++) {
        const int32_t index = turn < rank ? turn : 2 * rank - 1 - turn;
        const ulna_resize_axis axis = ulna_resize_axis_of(node, index);
        resize_pass pass = {compiler->kernels};
        if ((axis.output < axis.input) == (turn < rank) && list_taps(compiler, &axis, &pass)) {
            pass.weights = only_copies(node) ? NULL : pass.weights;
            passes[count] = pass;
            axes[count++] = index;
        }
    }
    return count;
}

bool ulna_cpu_compile_resize(ulna_compiler *compiler) {
    if (!has_kernel(compiler->workload.node)) {
        return false;
    }
    resize_pass passes[ULNA_MAX_RANK];
    int32_t axes[ULNA_MAX_RANK];
    const size_t count = order_passes(compiler, passes, axes);
    const ulna_slot output = ulna_cpu_output(compiler);
    ulna_slot source = ulna_cpu_input(compiler, 0);
    if (!only_copies(compiler->workload.node)) {
        source = ulna_cpu_as_floats(compiler, &source);
    }
    if (count == 0 && only_copies(compiler->workload.node)) {
        ulna_cpu_copy_all(compiler, &source, &output);
    } else if (count == 0) {
        ulna_cpu_convert(compiler, &source, &output);
    }
    for (size_t index = 0; index < count; index++) {
        ulna_shape shape = source.tensor.shape;
        shape.dims[axes[index]] = output.tensor.shape.dims[axes[index]];
        passes[index].source = source;
        passes[index].target =
            index + 1 == count ? output : ulna_cpu_scratch(compiler, source.tensor.type, &shape);
        emit_pass(compiler, passes[index], axes[index]);
        source = passes[index].target;
    }
    compiler->workload.kernel = "resize";
    return true;
}
