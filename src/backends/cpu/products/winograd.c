/* Winograd's method for 3x3 convolutions of stride 1. A tile's blocks of 2x2 or 4x4 outputs
 * are each transformed to 16 or 36 points, where the convolution is one matrix product a point.
 * That takes 2.25 or 4 times fewer multiplications, and 1.8 or 4 times the weights.
 *
 * An 8-bit layer takes the smaller block, with its weights times four, which keeps every point a
 * whole number that fits int16. Two channels then make a word, and the results are exact. */
#include <math.h>
#include <string.h>

#include "backends/cpu/products/part.h"
#include "graph/elements.h"

enum {
    TAPS = 3,
    LEAST_BLOCKS = 12,
    MOST_BLOCKS = 96,

    WEIGHT_FACTOR = 4,
    MOST_INTEGER_DEPTH = INT32_MAX / WEIGHT_FACTOR / (TAPS * TAPS * UINT8_MAX * UINT8_MAX),
    PACKED_DEPTHS = 16, /* input channels whose weights are transformed together */
    /* Planes a multiple of the page size apart would all share a few cache sets. */
    PLANE_GAP = ULNA_ALIGNMENT / sizeof(float),
};

/* Sizes count words. The scratch memory holds the points of the inputs, and then the
 * band or, once that is done with, the points of a panel's products. */
typedef struct winograd_plan {
    size_t block;
    size_t points;
    const ulna_float_product_kernels *products;
    size_t depth;
    size_t padded_depth;
    size_t input_plane;
    size_t product_plane;

    size_t band_offset;
    const uint32_t *input_offsets;
    const uint32_t *product_offsets;
} winograd_plan;

static size_t count_blocks(const ulna_geometry *geometry, size_t block) {
    return ulna_divide_up((size_t)geometry->axes[ULNA_HEIGHT].output, block) *
           ulna_divide_up((size_t)geometry->axes[ULNA_WIDTH].output, block);
}

static bool is_integer(const ulna_convolution *convolution) {
    return convolution->finish != ULNA_FINISH_FLOATS;
}

static size_t words_a_pixel(const ulna_convolution *convolution) {
    return (size_t)convolution->geometry.input_channels / (is_integer(convolution) ? 2 : 1);
}

/* In cycles a vector: for a step of a product, for storing a point, and for transforming one. */
typedef struct layer_costs {
    double step;
    double store;
    double transform;
} layer_costs;

static const layer_costs FLOAT_COSTS = {0.5, 4, 3.5};
static const layer_costs INTEGER_COSTS = {0.65, 1, 2};

/* Cycles for one image, where a block of 1 stands for the dense method. Weights that outgrow the
 * caches come at a few bytes a cycle, mostly while the products run. */
static double cost_of(const ulna_convolution *convolution, size_t block) {
    const ulna_geometry *geometry = &convolution->geometry;
    const double lanes = (double)convolution->kernels->lanes;
    const double points = (double)((block + 2) * (block + 2));
    const double blocks = (double)count_blocks(geometry, block);
    const double inputs = (double)words_a_pixel(convolution);
    const double vectors = ceil((double)geometry->output_channels / lanes);
    const double steps =
        block == 1 && convolution->reduced_products != nullptr ? inputs / 2 : inputs;
    const layer_costs costs = is_integer(convolution) ? INTEGER_COSTS : FLOAT_COSTS;
    const double products =
        points * blocks * (steps * costs.step + (block == 1 ? 0.5 : costs.store)) * vectors;
    const double transforms =
        block == 1 ? 0 : costs.transform * points * blocks * (ceil(inputs / lanes) + vectors);
    const double weight_size = points * steps * vectors * lanes * sizeof(float);
    const double fetching = weight_size > (double)ULNA_SECOND_CACHE ? weight_size / 8 : 0;
    return fmax(products, fetching) + fmin(products, fetching) / 3 + transforms;
}

static size_t best_block(const ulna_convolution *convolution) {
    return !is_integer(convolution) && cost_of(convolution, 4) < cost_of(convolution, 2) ? 4 : 2;
}

static bool takes_integers(const ulna_convolution *convolution) {
    const ulna_geometry *geometry = &convolution->geometry;
    return convolution->kernels->winograd->pair_products != nullptr &&
           convolution->finish == ULNA_FINISH_BYTES && geometry->input_channels % 2 == 0 &&
           geometry->input_channels <= MOST_INTEGER_DEPTH &&
           (size_t)geometry->output_channels % convolution->kernels->lanes == 0 &&
           ulna_has_one_zero_point(&convolution->weights.tensor);
}

bool ulna_suits_winograd(const ulna_convolution *convolution) {
    const ulna_geometry *geometry = &convolution->geometry;
    bool suits = !convolution->is_transposed && geometry->groups == 1 &&
                 convolution->weights.place == ULNA_SLOT_FIXED && ulna_is_flat(geometry) &&
                 (size_t)geometry->output_channels >= convolution->kernels->lanes;
    for (size_t index = ULNA_HEIGHT; index <= ULNA_WIDTH; index++) {
        const ulna_window_axis *axis = &geometry->axes[index];
        suits &= axis->size == TAPS && axis->stride == 1 && axis->dilation == 1;
    }
    return suits && (!is_integer(convolution) || takes_integers(convolution)) &&
           cost_of(convolution, best_block(convolution)) < 0.85 * cost_of(convolution, 1);
}

static size_t band_columns(const winograd_plan *plan, size_t columns) {
    return ulna_round_up(columns, plan->block) + TAPS - 1;
}

/* The inputs' points stay in the second-level cache while the weights stream past them. */
static void choose_tile(ulna_part *part, const winograd_plan *plan) {
    const size_t block_size =
        plan->points * (plan->padded_depth + ULNA_MOST_PANEL_CHANNELS / 2) * sizeof(float);
    const size_t least = part->packed_size > ULNA_SECOND_CACHE ? 2 * LEAST_BLOCKS : LEAST_BLOCKS;
    const size_t blocks = (size_t)ulna_clamp((int64_t)(ULNA_SECOND_CACHE / 2 / block_size),
                                             (int64_t)least, MOST_BLOCKS);
    const size_t height = part->axes[ULNA_HEIGHT].count;
    const size_t width = part->axes[ULNA_WIDTH].count;
    const size_t across =
        ulna_max_size(blocks / ulna_min_size(ulna_divide_up(height, plan->block), 2), LEAST_BLOCKS);
    part->tile_columns = ulna_even_piece(width, (across + across / 4) * plan->block, plan->block);
    part->tile_rows = ulna_even_piece(
        height,
        ulna_divide_up(blocks, ulna_divide_up(part->tile_columns, plan->block)) * plan->block,
        plan->block);

    part->place_multiple = plan->block;
}

static void plan_winograd(ulna_compiler *compiler, ulna_part *part) {
    const ulna_convolution *convolution = part->convolution;
    const size_t lanes = convolution->kernels->lanes;
    winograd_plan plan = {.block = best_block(convolution),
                          .products = is_integer(convolution)
                                          ? convolution->kernels->winograd->pair_products
                                          : part->floats,
                          .depth = words_a_pixel(convolution)};
    const ulna_panel_shape panels = plan.products->panels;
    plan.points = (plan.block + 2) * (plan.block + 2);
    plan.padded_depth = ulna_round_up(plan.depth, lanes);
    part->groups = 1;
    part->channels = (size_t)convolution->geometry.output_channels;
    part->padded_channels = ulna_round_up(part->channels, lanes);
    part->packed_size = plan.points * plan.depth * part->padded_channels * sizeof(float);
    part->format = (int64_t)plan.block;
    part->place_cycles = part->packed_size / sizeof(float) / lanes / (2 * plan.block * plan.block);
    part->channel_multiple = panels.usual_vectors * lanes;
    choose_tile(part, &plan);
    ulna_part_share_out(compiler, part,
                        count_blocks(&convolution->geometry, plan.block) < part->channels / 2);

    const size_t blocks = ulna_divide_up(part->tile_rows, plan.block) *
                          ulna_divide_up(part->tile_columns, plan.block);
    const size_t panel_channels = panels.most_vectors * lanes;
    uint32_t *offsets = ulna_cpu_allocate(compiler, 2 * blocks, sizeof *offsets);
    if (offsets == nullptr) {
        return;
    }
    ulna_list_offsets(offsets, 0, (ulna_span){1},
                      (ulna_span){blocks, plan.padded_depth * sizeof(float)});
    ulna_list_offsets(offsets + blocks, 0, (ulna_span){1},
                      (ulna_span){blocks, panel_channels * sizeof(float)});
    plan.input_offsets = offsets;
    plan.product_offsets = offsets + blocks;
    plan.input_plane = ulna_round_up(blocks * plan.padded_depth, 2 * PLANE_GAP) + PLANE_GAP;
    plan.product_plane = ulna_round_up(blocks * panel_channels, 2 * PLANE_GAP) + PLANE_GAP;
    plan.band_offset = plan.points * plan.input_plane;
    const size_t band = (plan.block + 2) * band_columns(&plan, part->tile_columns) * plan.depth +
                        ULNA_STAGING_SLACK / sizeof(float);
    part->scratch_size =
        (plan.band_offset + ulna_max_size(band, plan.points * plan.product_plane)) * sizeof(float);
    part->details = ulna_cpu_keep(compiler, &plan, sizeof plan);
}

/* Transforms the weights of two input channels into one word of each point. */
static void pack_pair(const ulna_part *part, ulna_squares squares, size_t width, int32_t *sums) {
    enum { POINTS = 16, SUM_OF_TAPS = 5 };
    const winograd_plan *plan = part->details;
    float points[POINTS * 2 * ULNA_MOST_PANEL_CHANNELS];
    const ulna_runs runs = {squares.target,
                            points,
                            width,
                            POINTS,
                            (ptrdiff_t)(squares.target_column * sizeof(float)),
                            (ptrdiff_t)(width * sizeof(float))};
    squares.target = points;
    squares.channels = squares.target_column = 2 * width;
    part->convolution->kernels->winograd->spread_weights(&squares);
    plan->products->pair_weights(&runs);
    const float *totals = points + SUM_OF_TAPS * 2 * width;
    for (size_t channel = 0; channel < width; channel++) {
        sums[channel] += (int32_t)(totals[channel] + totals[width + channel]);
    }
}

/* A panel is [point][depth][channel]. */
static void pack_panel(const ulna_part *part, const ulna_tensor *weights, size_t start,
                       size_t width, const ulna_packed_group *group) {
    const winograd_plan *plan = part->details;
    const ulna_weight_layout *layout = &part->convolution->layout;
    const size_t inputs = (size_t)part->convolution->geometry.input_channels;
    float *packed = (float *)group->packed + start * plan->points * plan->depth;
    float taps[TAPS * TAPS][PACKED_DEPTHS * ULNA_MOST_PANEL_CHANNELS];
    if (start + width > part->channels) {
        memset(taps, 0, sizeof taps);
    }
    for (size_t depth = 0; depth < inputs; depth += PACKED_DEPTHS) {
        const size_t depths = ulna_min_size(PACKED_DEPTHS, inputs - depth);
        for (size_t tap = 0; tap < ULNA_COUNT(taps); tap++) {
            const ulna_runs rows = {.target = taps[tap],
                                    .size = depths,
                                    .count = ulna_min_size(width, part->channels - start),
                                    .target_stride = (ptrdiff_t)(width * sizeof(float))};
            ulna_turn_weights(part, weights, start * layout->channel + tap * layout->tap + depth,
                              rows);
        }
        const size_t pitch = ULNA_COUNT(taps[0]);
        ulna_squares squares = {plan->block,  depths * width, (const float *)taps,
                                TAPS * pitch, pitch,          .target_column = plan->depth * width};
        if (!ulna_part_is_integer(part)) {
            squares.target = packed + depth * width;
            part->convolution->kernels->winograd->spread_weights(&squares);
            continue;
        }
        for (size_t pair = depth / 2; pair < (depth + depths) / 2;
             pair++, squares.source += 2 * width) {
            squares.target = packed + pair * width;
            pack_pair(part, squares, width, group->sums + start);
        }
    }
}

static void pack_winograd(const ulna_part *part, const ulna_packed_group *group) {
    static const float FACTOR = WEIGHT_FACTOR;
    const int32_t zero_point = ulna_zero_point(group->weights, 0);
    ulna_tensor weights = *group->weights;
    if (ulna_part_is_integer(part)) {
        weights.quantization = (ulna_quantization){1, &FACTOR, &zero_point};
        memset(group->sums + group->first_channel, 0,
               (group->end_channel - group->first_channel) * sizeof *group->sums);
    }
    for (size_t start = group->first_channel, width = 0; start < group->end_channel;
         start += width) {
        width = ulna_panel_width(part, part->channels - start);
        pack_panel(part, &weights, start, width, group);
    }
}

/* Returns the number of blocks. */
static size_t spread_tile(const ulna_part *part, const ulna_tile *tile) {
    const winograd_plan *plan = part->details;
    const ulna_kernels *kernels = part->convolution->kernels;
    const bool takes_pairs = ulna_part_is_integer(part);
    static const uint32_t ROWS[] = {0, 1, 2, 3, 4, 5};
    float *band = (float *)tile->scratch + plan->band_offset;
    ulna_tile whole_blocks = *tile;
    whole_blocks.rows = plan->block;
    whole_blocks.columns = ulna_round_up(tile->columns, plan->block);
    const ulna_band_axis columns =
        ulna_band_axis_of(&part->axes[ULNA_WIDTH], whole_blocks.columns, false);
    ulna_squares squares = {plan->block, plan->depth, .source_row = columns.places * plan->depth,
                            .source_column = plan->depth, .target_column = plan->input_plane};
    const ulna_band_lines lines = {.stage = takes_pairs ? kernels->integer_products->stage
                                                        : part->floats->stage,
                                   .target = (uint8_t *)band,
                                   .pixel_size = plan->depth * sizeof(float),
                                   .line_size = squares.source_row * sizeof(float),
                                   .count = plan->block + 2,
                                   .source = tile->image,
                                   .channels = (size_t)part->convolution->geometry.input_channels,
                                   .rows = ROWS};
    size_t blocks = 0;
    for (size_t top = 0; top < tile->rows; top += plan->block) {
        whole_blocks.first[ULNA_HEIGHT] = tile->first[ULNA_HEIGHT] + top;
        ulna_stage_lines(part, &whole_blocks, &columns, &lines);
        for (size_t left = 0; left < tile->columns; left += plan->block, blocks++) {
            squares.source = band + left * plan->depth;
            squares.target = (float *)tile->scratch + blocks * plan->padded_depth;
            (takes_pairs ? kernels->winograd->spread_pairs
                         : kernels->winograd->spread_inputs)(&squares);
        }
    }
    return blocks;
}

static void gather_panel(const ulna_part *part, const ulna_tile *tile, size_t done,
                         size_t channels) {
    const winograd_plan *plan = part->details;
    const uint8_t *products = (const uint8_t *)((const float *)tile->scratch + plan->band_offset);
    const uint32_t *offsets = plan->product_offsets;
    ulna_squares squares = {
        plan->block, channels, .source_row = (plan->block + 2) * plan->product_plane,
        .source_column = plan->product_plane, .target_column = part->output_strides[ULNA_WIDTH]};
    ulna_square_finish finish = {.target_row = part->output_strides[ULNA_HEIGHT],
                                 .first_channel = tile->first_channel + done,
                                 .floats = &tile->floats,
                                 .integers = &tile->integers};
    const ulna_winograd_kernels *kernels = part->convolution->kernels->winograd;
    for (size_t top = 0; top < tile->rows; top += plan->block) {
        for (size_t left = 0; left < tile->columns; left += plan->block) {
            const size_t offset = top * finish.target_row + left * squares.target_column + done;
            squares.source = (const float *)(products + *offsets++);
            squares.target = tile->output + offset * part->output_size;
            finish.residual =
                tile->residual == nullptr ? nullptr : (const float *)tile->residual + offset;
            finish.rows = tile->rows - top;
            finish.columns = tile->columns - left;
            (ulna_part_is_integer(part) ? kernels->gather_bytes : kernels->gather_outputs)(&squares,
                                                                                           &finish);
        }
    }
}

static void compute_winograd(const ulna_part *part, const ulna_tile *tile) {
    static const float ZEROS[ULNA_MOST_PANEL_CHANNELS];
    /* It does no arithmetic, so integer sums pass through it too. */
    static const ulna_float_epilogue PLAIN = {ZEROS, nullptr, -INFINITY, INFINITY};
    static const uint32_t ONLY_SEGMENT = 0;
    const winograd_plan *plan = part->details;
    ulna_product_block product = {.input_offsets = plan->input_offsets,
                                  .segment_offsets = &ONLY_SEGMENT,
                                  .segment_count = 1,
                                  .steps = plan->depth,
                                  .output_offsets = plan->product_offsets,
                                  .rows = spread_tile(part, tile),
                                  .floats = &PLAIN};
    const float *weights =
        (const float *)tile->weights + tile->first_channel * plan->points * plan->depth;
    for (size_t done = 0; done < tile->channels; done += product.channels) {
        product.channels = ulna_panel_width(part, tile->channels - done);
        for (size_t point = 0; point < plan->points;
             point++, weights += plan->depth * product.channels) {
            product.input = (const float *)tile->scratch + point * plan->input_plane;
            product.weights = weights;
            product.output =
                (float *)tile->scratch + plan->band_offset + point * plan->product_plane;
            plan->products->multiply(&product);
        }
        gather_panel(part, tile, done, ulna_min_size(product.channels, tile->channels - done));
    }
}

const ulna_method ulna_float_winograd_method = {"winograd-float", plan_winograd, pack_winograd,
                                                compute_winograd, true};
const ulna_method ulna_integer_winograd_method = {"winograd-int8", plan_winograd, pack_winograd,
                                                  compute_winograd, true};
