/* Attention: a matrix product, a few element-wise nodes, a softmax and another product, computed
 * for a few rows at a time. The scores never exist as a whole, so memory grows only with the
 * length. */
#include "backends/cpu/products/fused.h"
#include "backends/cpu/products/part.h"
#include "backends/fusion.h"
#include "ops/products.h"

enum { SCORES, VALUES, PRODUCTS, SCORES_SIZE = ULNA_SECOND_CACHE / 8, LEAST_ROWS = 36 };

typedef struct attention_plan {
    const ulna_part *parts[PRODUCTS];
    const ulna_chain *chains[PRODUCTS]; /* before the softmax and after it; either may be null */
    ulna_softmax_attributes softmax;
    ulna_slot output;
    size_t rows_a_turn;
    size_t scores_offset; /* in the scratch memory, after the parts' own */
} attention_plan;

/* Skips element-wise nodes that one chain can surely take, and gives the reader of their result. */
static const ulna_node *past_chain(const void *compiler, const ulna_value **value) {
    size_t operands = 1;
    for (size_t steps = 0; steps < ULNA_MOST_STEPS / 2; steps++) {
        const ulna_node *reader = ulna_cpu_free_reader(compiler, *value);
        if (reader == nullptr || !ulna_chain_can_compute(reader)) {
            return reader;
        }
        operands += reader->input_count - 1;
        if (operands > ULNA_MOST_OPERANDS || ulna_output(reader, 0)->type != ULNA_FLOAT32 ||
            !ulna_same_shape(&ulna_output(reader, 0)->shape, &(*value)->tensor.shape)) {
            break;
        }
        *value = reader->outputs[0];
    }
    return nullptr;
}

static void multiply_rows(const ulna_part *part, const ulna_turns *turns, size_t set,
                          const void *input, size_t rows, void *output) {
    ulna_tile tile = {.rows = 1,
                      .columns = rows,
                      .channels = part->channels,
                      .image = input,
                      .input_end =
                          (const uint8_t *)input +
                          rows * (size_t)part->convolution->geometry.input_channels * sizeof(float),
                      .output = output,
                      .scratch = turns->scratch};
    ulna_part_select_weights(part, turns->frame, set, &tile, nullptr);
    part->method->compute(part, &tile);
}

static void attend(const void *state, const ulna_turns *turns) {
    const attention_plan *plan = state;
    const ulna_convolution *first = plan->parts[SCORES]->convolution;
    const size_t rows = (size_t)first->geometry.axes[ULNA_WIDTH].output;
    const size_t length = plan->parts[SCORES]->channels;
    const size_t turns_a_batch = ulna_divide_up(rows, plan->rows_a_turn);
    const float *queries = ulna_slot_data(&first->input, turns->frame);
    float *output = ulna_slot_data(&plan->output, turns->frame);
    float *scores = (float *)((uint8_t *)turns->scratch + plan->scores_offset);
    for (size_t turn = turns->first; turn < turns->end; turn++) {
        const size_t batch = turn / turns_a_batch;
        const size_t row = turn % turns_a_batch * plan->rows_a_turn;
        const size_t count = ulna_min_size(plan->rows_a_turn, rows - row);
        const size_t first_score = (batch * rows + row) * length;
        const ulna_batch sources = ulna_batch_of(first, batch);
        multiply_rows(plan->parts[SCORES], turns, sources.weights,
                      queries +
                          (sources.input * rows + row) * (size_t)first->geometry.input_channels,
                      count, scores);
        ulna_chain_run_on(plan->chains[SCORES], turns->frame, scores, first_score, count * length);
        first->kernels->lines->softmax(&(ulna_float_lines){scores, count, length, 1},
                                       &plan->softmax, scores);
        ulna_chain_run_on(plan->chains[VALUES], turns->frame, scores, first_score, count * length);
        const ulna_part *second = plan->parts[VALUES];
        multiply_rows(second, turns, ulna_batch_of(second->convolution, batch).weights, scores,
                      count, output + (batch * rows + row) * second->channels);
    }
}

bool ulna_emit_attention(ulna_compiler *compiler) {
    const ulna_attention_rules rules = {ulna_is_float_product, past_chain, compiler};
    if (ulna_find_attention(compiler->workload.node, &rules) == nullptr) {
        return false;
    }
    attention_plan plan = {};
    ulna_convolution products[PRODUCTS];
    products[SCORES] = ulna_describe_product(compiler, compiler->workload.node,
                                             ulna_cpu_input(compiler, ULNA_PRODUCT_INPUT));
    plan.chains[SCORES] = ulna_chain_in_place(compiler);
    plan.softmax = ulna_cpu_follower(compiler)->attributes.softmax;
    ulna_cpu_absorb(compiler, ulna_cpu_follower(compiler));
    plan.chains[VALUES] = ulna_chain_in_place(compiler);
    const ulna_slot weights = ulna_cpu_output(compiler);
    ulna_node *second = ulna_cpu_follower(compiler);
    ulna_cpu_absorb(compiler, second);
    products[VALUES] = ulna_describe_product(compiler, second, weights);
    plan.output = ulna_cpu_output(compiler);

    const ulna_geometry *geometry = &products[SCORES].geometry;
    const size_t length = (size_t)geometry->output_channels;
    const size_t rows = (size_t)geometry->axes[ULNA_WIDTH].output;
    size_t most_rows = ulna_max_size(SCORES_SIZE / sizeof(float) / length, LEAST_ROWS);
    size_t cycles = 8 * length / compiler->kernels->lanes;
    for (size_t index = 0; index < PRODUCTS; index++) {
        const ulna_part *part = ulna_convolution_as_part(compiler, &products[index]);
        if (part == nullptr) {
            return true;
        }
        plan.parts[index] = part;
        plan.scores_offset =
            ulna_max_size(plan.scores_offset, ulna_round_up(part->scratch_size, ULNA_ALIGNMENT));
        most_rows = ulna_min_size(most_rows, part->tile_columns);
        cycles += part->place_cycles;
    }
    plan.rows_a_turn = ulna_even_piece(rows, most_rows, 1);
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){.run = attend,
                     .state = ulna_cpu_keep(compiler, &plan, sizeof plan),
                     .turns = (size_t)geometry->batches * ulna_divide_up(rows, plan.rows_a_turn),
                     .turn_cycles = plan.rows_a_turn * cycles,
                     .scratch_size =
                         plan.scores_offset + plan.rows_a_turn * length * sizeof(float)});
    compiler->workload.kernel = "attention";
    return true;
}
