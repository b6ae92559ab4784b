/* Resizing, one axis at a time. Where the last two axes to be resized are neighbours, a band of
 * rows goes through both while it is in the cache. */
#include "backends/cpu/chain.h"
#include "backends/cpu/layers.h"
#include "backends/cpu/movement.h"
#include "backends/cpu/resize_pass.h"

enum { PIECE_ELEMENTS = 2048, BAND_SIZE = ULNA_SECOND_CACHE / 8, LEAST_BAND_PLACES = 6 };

/* A turn takes a band of the pass's places, in one line. */
typedef struct resize_plan {
    ulna_resize_pass pass;
    const ulna_resize_pass
        *before; /* along the next axis in, for each place that a band reads; or null */
    ulna_slot source;
    ulna_slot target;
    const ulna_chain *chain;
    size_t lines;
    size_t band;
    size_t reach; /* the most places that a band reads */

} resize_plan;

/* In a thread's scratch memory, each aligned. */
enum { ENCODING, INDICES, WIDENED, DECODED, ROOMS };

static size_t room_offset(const resize_plan *plan, size_t room) {
    const ulna_resize_pass *before = plan->before;
    const size_t sizes[ROOMS] = {
        PIECE_ELEMENTS * sizeof(float), plan->band * plan->pass.taps * sizeof(int32_t),
        before == nullptr ? 0 : plan->reach * plan->pass.inner * plan->pass.size,
        before == nullptr || plan->pass.weights == nullptr
            ? 0
            : plan->reach * before->input * before->inner * sizeof(float)};
    size_t offset = 0;
    for (size_t index = 0; index < room; index++) {
        offset += ulna_round_up(sizes[index], ULNA_ALIGNMENT);
    }
    return offset;
}

typedef struct place_range {
    size_t count;
    size_t first;
} place_range;

/* The source's places that some of a pass's own read. */
static place_range places_read(const ulna_resize_pass *pass, size_t first, size_t count) {
    int32_t lowest = INT32_MAX;
    int32_t highest = 0;
    for (size_t tap = first * pass->taps; tap < (first + count) * pass->taps; tap++) {
        lowest = (int32_t)ulna_min(lowest, pass->indices[tap]);
        highest = (int32_t)ulna_max(highest, pass->indices[tap]);
    }
    return (place_range){(size_t)(highest - lowest) + 1, (size_t)lowest};
}

/* Points the band at what it reads, having first made that if another pass comes before. */
static void find_source(const resize_plan *plan, const ulna_turns *turns, size_t line,
                        ulna_resize_piece *band) {
    const ulna_resize_pass *pass = &plan->pass;
    const ulna_resize_pass *before = plan->before;
    const ulna_tensor source = ulna_slot_tensor(&plan->source, turns->frame);
    band->indices = pass->indices + band->first_place * pass->taps;
    if (before == nullptr) {
        band->source = (const uint8_t *)source.data + line * pass->input * pass->inner * pass->size;
        return;
    }
    uint8_t *scratch = turns->scratch;
    const place_range read = places_read(pass, band->first_place, band->places);
    const size_t length = before->input * before->inner;
    const size_t first = (line * pass->input + read.first) * length;
    void *rows = scratch + room_offset(plan, DECODED);
    if (pass->weights != nullptr && source.type != ULNA_FLOAT32) {
        pass->kernels->coding->decode(&source, first, read.count * length, rows);
    } else {
        rows = (uint8_t *)source.data + first * pass->size;
    }
    ulna_resize_lines(before, rows, read.count, scratch + room_offset(plan, WIDENED));
    int32_t *indices = (int32_t *)(scratch + room_offset(plan, INDICES));
    for (size_t tap = 0; tap < band->places * pass->taps; tap++) {
        indices[tap] = band->indices[tap] - (int32_t)read.first;
    }
    band->source = scratch + room_offset(plan, WIDENED);
    band->indices = indices;
}

/* Long places go piece by piece, since neighbours read the same pieces of the source. */
static void resize_band(const resize_plan *plan, const ulna_turns *turns,
                        const ulna_resize_piece *band, size_t first) {
    const ulna_resize_pass *pass = &plan->pass;
    const ulna_tensor target = ulna_slot_tensor(&plan->target, turns->frame);
    const bool encodes = pass->weights != nullptr && target.type != ULNA_FLOAT32;
    const size_t together = ulna_max_size(PIECE_ELEMENTS / pass->inner, 1);
    for (size_t column = 0; column < pass->inner; column += PIECE_ELEMENTS) {
        for (size_t done = 0; done < band->places; done += together) {
            const size_t element = first + done * pass->inner + column;
            const ulna_resize_piece piece = {
                (const uint8_t *)band->source + column * pass->size,
                band->indices + done * pass->taps,
                band->first_place + done,
                ulna_min_size(together, band->places - done),
                ulna_min_size(PIECE_ELEMENTS, pass->inner - column),
                encodes ? turns->scratch : (uint8_t *)target.data + element * pass->size};
            ulna_resize_piece_of(pass, &piece);
            if (encodes) {
                pass->kernels->coding->encode(&target, element, piece.places * piece.count,
                                              piece.results);
            }
        }
    }
}

/* Copied rows are spread straight into the target, and need no room between the two passes. */
static bool spreads_rows(const resize_plan *plan) {
    return plan->before != nullptr && plan->before->spreading.starts != nullptr &&
           plan->pass.weights == nullptr;
}

static void spread_band(const resize_plan *plan, const ulna_frame *frame, size_t line,
                        const ulna_resize_piece *band, size_t first) {
    ulna_spreading job = plan->before->spreading;
    job.source_lines = plan->pass.input;
    job.source = (const float *)ulna_slot_data(&plan->source, frame) +
                 line * job.source_lines * job.source_length;
    job.sources = plan->pass.indices + band->first_place;
    job.results = (float *)ulna_slot_data(&plan->target, frame) + first;
    job.lines = band->places;
    plan->pass.kernels->spreading->spread(&job);
}

/* Long pixels of floats are quicker the other way round: each row is blended at the source's width
 * and then widened, so that the source and the target both stream without a break. The order
 * changes the rounding, so the choice is the same for every width of vector. */
static bool blends_rows(const resize_plan *plan) {
    const ulna_resize_pass *before = plan->before;
    return before != nullptr && before->weights != nullptr &&
           2 * before->inner * sizeof(float) > ULNA_MAX_VECTOR_BYTES &&
           before->output >= before->input && plan->source.tensor.type == ULNA_FLOAT32 &&
           plan->target.tensor.type == ULNA_FLOAT32;
}

static void blend_rows(const resize_plan *plan, const ulna_turns *turns, size_t line,
                       const ulna_resize_piece *band, size_t first) {
    const ulna_resize_pass *pass = &plan->pass;
    const size_t length = plan->before->input * plan->before->inner;
    const float *image =
        (const float *)ulna_slot_data(&plan->source, turns->frame) + line * pass->input * length;
    float *results = (float *)ulna_slot_data(&plan->target, turns->frame) + first;
    for (size_t place = band->first_place; place < band->first_place + band->places; place++) {
        pass->kernels->movement->blend(&(ulna_row_blend){
            image, pass->indices + place * pass->taps, pass->weights + place * pass->taps,
            pass->taps, 1, length, length, turns->scratch});
        ulna_resize_lines(plan->before, turns->scratch, 1, results);
        results += pass->inner;
    }
}

static void resize_bands(const void *state, const ulna_turns *turns) {
    const resize_plan *plan = state;
    const ulna_resize_pass *pass = &plan->pass;
    const size_t bands = ulna_divide_up(pass->output, plan->band);
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        ulna_resize_piece band = {.first_place = turn % bands * plan->band};
        band.places = ulna_min_size(plan->band, pass->output - band.first_place);
        const size_t first = (turn / bands * pass->output + band.first_place) * pass->inner;
        if (blends_rows(plan)) {
            blend_rows(plan, turns, turn / bands, &band, first);
        } else if (spreads_rows(plan)) {
            spread_band(plan, turns->frame, turn / bands, &band, first);
        } else {
            find_source(plan, turns, turn / bands, &band);
            resize_band(plan, turns, &band, first);
        }
        if (plan->chain != nullptr) {
            ulna_chain_run(plan->chain, turns->frame,
                           (ulna_chain_range){first, band.places * pass->inner, {1}, {1}});
        }
    }
}

static void spread_lines(const void *state, const ulna_turns *turns) {
    const resize_plan *plan = state;
    const ulna_spreading *spreading = &plan->pass.spreading;
    ulna_resize_lines(&plan->pass,
                      (const float *)ulna_slot_data(&plan->source, turns->frame) +
                          turns->first * spreading->source_length,
                      turns->end - turns->first,
                      (float *)ulna_slot_data(&plan->target, turns->frame) +
                          turns->first * spreading->length);
}

static void emit_plan(ulna_compiler *compiler, resize_plan plan) {
    const ulna_resize_pass *pass = &plan.pass;
    const size_t cycles = (pass->taps + 1) * ulna_divide_up(pass->inner, compiler->kernels->lanes);
    if (pass->spreading.starts != nullptr && plan.before == nullptr &&
        (pass->weights == nullptr || plan.target.tensor.type == ULNA_FLOAT32)) {
        ulna_cpu_add_stage(compiler,
                           (ulna_stage){spread_lines, ulna_cpu_keep(compiler, &plan, sizeof plan),
                                        plan.lines,
                                        4 * pass->spreading.length / compiler->kernels->lanes + 1});
        return;
    }
    const size_t places =
        plan.before == nullptr
            ? PIECE_ELEMENTS / pass->inner
            : ulna_max_size(BAND_SIZE / pass->size / pass->inner, LEAST_BAND_PLACES) *
                  pass->output / pass->input;
    const size_t shares = ulna_divide_up(
        ulna_cpu_useful_tasks(compiler, (double)(plan.lines * pass->output * cycles)), plan.lines);
    plan.band = ulna_max_size(ulna_min_size(places, ulna_divide_up(pass->output, shares)), 1);
    for (size_t first = 0; first < pass->output; first += plan.band) {
        plan.reach = ulna_max_size(
            plan.reach,
            places_read(pass, first, ulna_min_size(plan.band, pass->output - first)).count);
    }
    plan.chain = plan.target.place == ULNA_SLOT_OUTPUT ? ulna_chain_in_place(compiler) : nullptr;
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){resize_bands, ulna_cpu_keep(compiler, &plan, sizeof plan),
                     plan.lines * ulna_divide_up(pass->output, plan.band), plan.band * cycles,
                     blends_rows(&plan) ? pass->inner * sizeof(float) : room_offset(&plan, ROOMS)});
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
static size_t order_passes(ulna_compiler *compiler, ulna_resize_pass passes[ULNA_MAX_RANK]) {
    const ulna_node *node = compiler->workload.node;
    ulna_shape shape = ulna_input(node, 0)->shape;
    size_t count = 0;
    for (int32_t turn = 0; turn < 2 * shape.rank; turn++) {
        const int32_t index = turn < shape.rank ? turn : 2 * shape.rank - 1 - turn;
        const ulna_resize_axis axis = ulna_resize_axis_of(node, index);
        ulna_resize_pass pass = {compiler->kernels,
                                 index,
                                 (size_t)axis.input,
                                 (size_t)axis.output,
                                 ulna_shape_span(&shape, index + 1, shape.rank),
                                 only_copies(node) ? ulna_type_size(ulna_input(node, 0)->type)
                                                   : sizeof(float)};
        if ((axis.output < axis.input) == (turn < shape.rank) &&
            ulna_list_resize_taps(compiler, &axis, &pass) && !compiler->is_out_of_memory) {
            pass.weights = only_copies(node) ? nullptr : pass.weights;
            ulna_plan_spreading(compiler, &pass);
            shape.dims[index] = axis.output;
            passes[count++] = pass;
        }
    }
    return count;
}

bool ulna_cpu_compile_resize(ulna_compiler *compiler) {
    const ulna_node *node = compiler->workload.node;
    if (!has_kernel(node)) {
        return false;
    }
    ulna_resize_pass passes[ULNA_MAX_RANK];
    const size_t count = order_passes(compiler, passes);
    const bool ends_in_pair = count >= 2 && passes[count - 2].axis == passes[count - 1].axis + 1;
    const ulna_slot output = ulna_cpu_output(compiler);
    ulna_slot source = ulna_cpu_input(compiler, 0);
    if (count == 0) {
        (only_copies(node) ? ulna_cpu_copy_all : ulna_cpu_convert)(compiler, &source, &output);
    } else if (!only_copies(node) && !(ends_in_pair && count == 2)) {
        source = ulna_cpu_as_floats(compiler, &source);
    }
    ulna_shape shape = source.tensor.shape;
    for (size_t index = 0; index < count; index++) {
        resize_plan plan = {passes[index], .source = source, .target = output};
        if (ends_in_pair && index + 2 == count) {
            plan.before = ulna_cpu_keep(compiler, &passes[index], sizeof passes[index]);
            plan.pass = passes[++index];
        }
        shape.dims[plan.pass.axis] = (int64_t)plan.pass.output;
        plan.lines = ulna_shape_span(&shape, 0, plan.pass.axis);
        if (index + 1 < count) {
            plan.target = ulna_cpu_scratch(compiler, source.tensor.type, &shape);
        }
        emit_plan(compiler, plan);
        source = plan.target;
    }
    compiler->workload.kernel = "resize";
    return true;
}
