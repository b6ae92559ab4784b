/* Quantising a float input to 8 bits as it arrives: each image or row in a range of its own, or all
 * in one. A long run is measured in pieces, and then encoded in a second stage. */
#include "backends/cpu/products/encodings.h"
#include "ops/products.h"

enum { LEAST_PIECE = 4096, MOST_PIECES = 256 };

typedef struct quantizing {
    const ulna_kernels *kernels;
    ulna_slot floats;
    ulna_slot steps;
    ulna_slot ranges;
    ulna_slot extremes; /* for each piece, its least and its greatest */
    size_t length;
    size_t piece;
    size_t pieces; /* of a run */
} quantizing;

static ulna_run piece_of(const quantizing *plan, size_t number) {
    const size_t done = number % plan->pieces * plan->piece;
    return (ulna_run){number / plan->pieces * plan->length + done,
                      ulna_min_size(plan->piece, plan->length - done)};
}

static void measure_pieces(const void *state, const ulna_turns *turns) {
    const quantizing *plan = state;
    const float *floats = ulna_slot_data(&plan->floats, turns->frame);
    float *extremes = ulna_slot_data(&plan->extremes, turns->frame);
    for (size_t number = turns->first; number < turns->end; number++) {
        const ulna_run piece = piece_of(plan, number);
        plan->kernels->reductions->find_range(floats + piece.first, piece.count,
                                              extremes + 2 * number);
    }
}

static void encode_pieces(const void *state, const ulna_turns *turns) {
    const quantizing *plan = state;
    const float *floats = ulna_slot_data(&plan->floats, turns->frame);
    const float *extremes = ulna_slot_data(&plan->extremes, turns->frame);
    ulna_tensor steps = ulna_slot_tensor(&plan->steps, turns->frame);
    ulna_dynamic_range range = {};
    steps.quantization = (ulna_quantization){1, &range.scale, &range.zero_point};
    for (size_t number = turns->first; number < turns->end; number++) {
        const size_t run = number / plan->pieces;
        const bool starts_run = number % plan->pieces == 0;
        if (starts_run || number == turns->first) {
            float both[2];
            plan->kernels->reductions->find_range(extremes + 2 * run * plan->pieces,
                                                  2 * plan->pieces, both);
            range = ulna_choose_dynamic_range(both[0], both[1]);
        }
        if (starts_run) {
            ((ulna_dynamic_range *)ulna_slot_data(&plan->ranges, turns->frame))[run] = range;
        }
        const ulna_run piece = piece_of(plan, number);
        plan->kernels->coding->encode(&steps, piece.first, piece.count, floats + piece.first);
    }
}

static void quantize_short_runs(const void *state, const ulna_turns *turns) {
    for (size_t run = turns->first; run < turns->end; run++) {
        const ulna_turns own = {turns->frame, run, run + 1};
        measure_pieces(state, &own);
        encode_pieces(state, &own);
    }
}

void ulna_quantize_dynamically(ulna_compiler *compiler, ulna_convolution *convolution) {
    const ulna_shape *shape = &convolution->input.tensor.shape;
    const size_t total = ulna_shape_count(shape);
    const bool is_shared = ulna_shares_range(convolution->node);
    convolution->has_range_a_pixel = !is_shared && convolution->node->op == ULNA_OP_MATMUL;
    convolution->has_range_an_image = !is_shared && convolution->node->op != ULNA_OP_MATMUL;
    const size_t length = is_shared ? total
                          : convolution->has_range_a_pixel
                              ? (size_t)convolution->geometry.input_channels
                              : ulna_shape_span(shape, 1, shape->rank);
    const size_t piece =
        ulna_min_size(length, ulna_round_up(ulna_divide_up(length, MOST_PIECES), LEAST_PIECE));
    const size_t pieces = ulna_divide_up(length, piece);
    const size_t turns = total / length * pieces;
    const quantizing plan = {
        .kernels = compiler->kernels,
        .floats = ulna_cpu_as_floats(compiler, &convolution->input),
        .steps = ulna_cpu_scratch(compiler, ULNA_INT8, shape),
        .ranges = ulna_cpu_scratch_bytes(compiler, total / length * sizeof(ulna_dynamic_range)),
        .extremes = ulna_cpu_scratch_bytes(compiler, 2 * turns * sizeof(float)),
        .length = length,
        .piece = piece,
        .pieces = pieces};
    const quantizing *kept = ulna_cpu_keep(compiler, &plan, sizeof plan);
    const size_t cycles = 50 + 2 * piece / compiler->kernels->lanes;
    if (pieces > 1) {
        ulna_cpu_add_stage(compiler, (ulna_stage){measure_pieces, kept, turns, cycles});
    }
    ulna_cpu_add_stage(compiler, (ulna_stage){pieces > 1 ? encode_pieces : quantize_short_runs,
                                              kept, turns, 2 * cycles});
    convolution->input = plan.steps;
    convolution->ranges = plan.ranges;
}
