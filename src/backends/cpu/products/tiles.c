/* Running a part's tiles: the method's work, with whatever is fused before and after it. */
#include "backends/cpu/products/part.h"
#include "backends/cpu/row_fusion.h"
#include "ops/products.h"

size_t ulna_list_offsets(uint32_t *offsets, size_t first, ulna_span rows, ulna_span columns) {
    const uint32_t step = (uint32_t)columns.stride;
    for (size_t row = 0; row < rows.count; row++, offsets += columns.count) {
        uint32_t offset = (uint32_t)(first + row * rows.stride);
        for (size_t column = 0; column < columns.count; column++, offset += step) {
            offsets[column] = offset;
        }
    }
    return rows.count * columns.count;
}

static ulna_chain_range output_range(const ulna_part *part, const ulna_tile *tile, size_t batch) {
    const ulna_geometry *geometry = &part->convolution->geometry;
    size_t pixel = batch;
    for (size_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        const ulna_part_axis *own = &part->axes[axis];
        pixel = pixel * (size_t)geometry->axes[axis].output + own->first_output +
                tile->first[axis] * own->output_step;
    }
    return (ulna_chain_range){.first = pixel * (size_t)geometry->output_channels +
                                       tile->group * part->channels + tile->first_channel,
                              .length = tile->channels,
                              .inner = {tile->columns, part->output_strides[ULNA_WIDTH]},
                              .outer = {tile->rows, part->output_strides[ULNA_HEIGHT]}};
}

static void rescale_tile(const ulna_part *part, const ulna_tile *tile, ulna_rescaling rescaling,
                         const ulna_dynamic_range *ranges) {
    const ulna_convolution *convolution = part->convolution;
    if (ranges != nullptr) {
        rescaling.range_step = convolution->has_range_a_pixel;
        rescaling.ranges = ranges + tile->first[ULNA_WIDTH] * rescaling.range_step;
    }
    for (size_t row = 0; row < tile->rows; row++) {
        convolution->kernels->integer_products->rescale(
            &rescaling, tile->output + row * part->output_strides[ULNA_HEIGHT] * sizeof(float),
            (ulna_span){tile->columns, part->output_strides[ULNA_WIDTH]}, tile->channels);
    }
}

static size_t pixels_an_image(const ulna_part *part) {
    return part->axes[ULNA_DEPTH].input * part->axes[ULNA_HEIGHT].input *
           part->axes[ULNA_WIDTH].input;
}

static void select_image(const ulna_part *part, const ulna_frame *frame, size_t number,
                         ulna_tile *tile) {
    const size_t size = pixels_an_image(part) * (size_t)part->convolution->geometry.input_channels *
                        part->input_size;
    tile->image = (const uint8_t *)ulna_slot_data(&part->convolution->input, frame) + number * size;
    tile->input_end = tile->image + size;
    tile->has_own_image = false;
}

/* Computes the tile's input in the scratch memory after the part's own. */
static void produce_image(const ulna_part *part, const ulna_frame *frame, size_t batch,
                          ulna_tile *tile) {
    const ulna_part *producer = part->convolution->producer;
    ulna_tile made = {.first = {0, tile->first[ULNA_HEIGHT], tile->first[ULNA_WIDTH]},
                      .rows = tile->rows,
                      .columns = tile->columns,
                      .channels = producer->channels,
                      .output = (uint8_t *)tile->scratch +
                                ulna_round_up(part->scratch_size, ULNA_ALIGNMENT),
                      .output_row = tile->columns * producer->channels};
    select_image(producer, frame, batch, &made);
    ulna_part_select_weights(producer, frame, 0, &made, nullptr);
    producer->method->compute(producer, &made);
    ulna_chain_run_on(producer->convolution->chain, frame, made.output, 0,
                      made.rows * made.output_row);
    tile->image = made.output;
    tile->has_own_image = true;
}

static void run_tile(const ulna_part *part, const ulna_turns *turns, size_t batch,
                     ulna_tile *tile) {
    const ulna_convolution *convolution = part->convolution;
    const ulna_frame *frame = turns->frame;
    const ulna_batch sources = ulna_batch_of(convolution, batch);
    tile->scratch = turns->scratch;
    if (convolution->producer == nullptr) {
        select_image(part, frame, sources.input, tile);
    } else {
        produce_image(part, frame, batch, tile);
    }

    const ulna_dynamic_range *ranges = ulna_slot_data(&convolution->ranges, frame);
    ranges = ranges == nullptr ? nullptr
                               : ranges + sources.input * (convolution->has_range_a_pixel
                                                               ? pixels_an_image(part)
                                                               : convolution->has_range_an_image);
    tile->padding = (uint8_t)(ranges == nullptr ? ulna_zero_point(&convolution->input.tensor, 0)
                                                : ranges->zero_point);

    const ulna_chain_range range = output_range(part, tile, batch);
    const uint8_t *residual = ulna_slot_data(&convolution->residual, frame);
    tile->output =
        (uint8_t *)ulna_slot_data(&convolution->output, frame) + range.first * part->output_size;
    tile->residual = residual == nullptr ? nullptr : residual + range.first * part->output_size;
    tile->output_row = part->output_strides[ULNA_HEIGHT];

    ulna_rescaling rescaling;
    ulna_part_select_weights(part, frame, sources.weights, tile, &rescaling);
    part->method->compute(part, tile);
    if (convolution->finish == ULNA_FINISH_RESCALED) {
        rescale_tile(part, tile, rescaling, ranges);
    }
    if (convolution->chain != nullptr) {
        ulna_chain_run(convolution->chain, frame, range);
    }
}

static void run_tiles(const void *state, const ulna_turns *turns) {
    for (size_t number = turns->first; number < turns->end; number++) {
        ulna_tile tile;
        const size_t batch = ulna_place_tile(state, number, &tile);
        run_tile(state, turns, batch, &tile);
    }
}

typedef struct rectangle {
    size_t top;
    size_t bottom;
    size_t left;
    size_t right;
} rectangle;

/* Runs the tiles of a rectangle of places, for every group and slice of channels. */
static void run_rectangle(const ulna_part *part, const ulna_turns *turns, size_t batch,
                          rectangle places) {
    ulna_tile tile = {};
    for (size_t number = 0; number < part->groups * part->slices; number++) {
        tile.group = number / part->slices;
        ulna_slice_tile(part, number % part->slices, &tile);
        for (size_t row = places.top; row < places.bottom; row += tile.rows) {
            tile.first[ULNA_HEIGHT] = row;
            tile.rows = ulna_min_size(part->tile_rows, places.bottom - row);
            for (size_t column = places.left; column < places.right; column += tile.columns) {
                tile.first[ULNA_WIDTH] = column;
                tile.columns = ulna_min_size(part->tile_columns, places.right - column);
                run_tile(part, turns, batch, &tile);
            }
        }
    }
}

/* How many of an axis's places come before an output. */
static size_t places_before(const ulna_part_axis *axis, size_t output) {
    return output <= axis->first_output
               ? 0
               : ulna_min_size(ulna_divide_up(output - axis->first_output, axis->output_step),
                               axis->count);
}

static void run_rows(const void *state, const ulna_turns *turns) {
    const ulna_part *part = state;
    const ulna_shape *shape = &part->convolution->output.tensor.shape;
    const size_t rows = turns->end - turns->first;
    if (part->convolution->is_flattened) {
        const size_t width = (size_t)shape->dims[2];
        run_rectangle(part, turns, 0, (rectangle){0, 1, turns->first * width, turns->end * width});
        return;
    }
    const ulna_part_axis *height = &part->axes[ULNA_HEIGHT];
    const size_t top = turns->first % (size_t)shape->dims[1];
    run_rectangle(part, turns, turns->first / (size_t)shape->dims[1],
                  (rectangle){places_before(height, top), places_before(height, top + rows), 0,
                              part->axes[ULNA_WIDTH].count});
}

static bool goes_by_rows(const ulna_part *part) {
    const ulna_convolution *convolution = part->convolution;
    return convolution->batches == nullptr &&
           (!convolution->is_flattened || part->axes[ULNA_WIDTH].merged == 1);
}

static ulna_row_reach reach_of(const ulna_part *part) {
    const ulna_convolution *convolution = part->convolution;
    if (convolution->is_flattened) {
        return (ulna_row_reach){};
    }
    if (convolution->producer != nullptr) {
        convolution = convolution->producer->convolution;
    }
    const ulna_window_axis *height = &convolution->geometry.axes[ULNA_HEIGHT];
    ulna_row_reach reach = ulna_reach_of_window(height);
    if (convolution->is_transposed) {
        reach = (ulna_row_reach){1, -reach.highest, -reach.lowest, height->stride};
    }
    reach.multiple = part->place_multiple;
    return reach;
}

void ulna_part_emit(ulna_compiler *compiler, const ulna_part *part) {
    const ulna_part *producer = part->convolution->producer;
    const size_t produced = producer == nullptr ? 0
                                                : part->tile_rows * part->tile_columns *
                                                      producer->channels * sizeof(float);
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){.run = run_tiles,
                     .state = part,
                     .turns = ulna_count_tiles(part),
                     .turn_cycles =
                         part->tile_rows * part->tile_columns * part->place_cycles / part->slices,
                     .scratch_size = ulna_round_up(part->scratch_size, ULNA_ALIGNMENT) + produced,
                     .run_rows = goes_by_rows(part) ? run_rows : nullptr});
    compiler->stages->reach = reach_of(part);
    compiler->stages->weight_size += part->groups * part->packed_size;
}
