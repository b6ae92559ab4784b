/* Cutting a part into tiles, and running them. */
#include "backends/cpu/products/part.h"
#include "ops/products.h"

enum {
    LEAST_SHARED_COLUMNS = 4,
    PLACES_A_SPARE_TILE = 96,
    PLACES_A_TILE_COSTS = 4,
    LEAST_SLICE_SIZE = 192
};

size_t ulna_even_piece(size_t count, size_t most, size_t multiple) {
    const size_t pieces = ulna_divide_up(count, ulna_max_size(most - most % multiple, multiple));
    return ulna_min_size(ulna_round_up(ulna_divide_up(count, pieces), multiple), count);
}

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

static size_t count_planes(const ulna_part *part) {
    return (size_t)part->convolution->geometry.batches * part->axes[ULNA_DEPTH].count *
           part->groups;
}

static size_t count_rectangles(const ulna_part *part) {
    return ulna_divide_up(part->axes[ULNA_HEIGHT].count, part->tile_rows) *
           ulna_divide_up(part->axes[ULNA_WIDTH].count, part->tile_columns);
}

static size_t count_tiles(const ulna_part *part) {
    return count_planes(part) * count_rectangles(part) * part->slices;
}

static size_t most_slices(const ulna_part *part) {
    return ulna_max_size(part->channels / part->channel_multiple, 1);
}

static size_t slice_start(const ulna_part *part, size_t slice) {
    return slice == part->slices
               ? part->channels
               : slice * most_slices(part) / part->slices * part->channel_multiple;
}

/* The size of nearly equal pieces of an axis. */
static size_t piece_of(const ulna_part *part, size_t axis, size_t pieces) {
    return ulna_round_up(ulna_divide_up(part->axes[axis].count, pieces),
                         ulna_max_size(part->place_multiple, 1));
}

/* Tries a few counts of rectangles from `least` up, and keeps the one that ends soonest. */
static void split_pixels(ulna_part *part, size_t least, size_t threads) {
    const size_t height = part->axes[ULNA_HEIGHT].count;
    const size_t least_across = ulna_divide_up(part->axes[ULNA_WIDTH].count, part->tile_columns);
    ulna_part best = *part;
    size_t best_time = SIZE_MAX;
    for (size_t rectangles = least; rectangles <= least + 2 * threads; rectangles++) {
        const size_t bands = ulna_min_size(ulna_divide_up(rectangles, least_across), height);
        const size_t across = ulna_max_size(ulna_divide_up(rectangles, bands), least_across);
        ulna_part tried = *part;
        tried.tile_rows = ulna_min_size(part->tile_rows, piece_of(part, ULNA_HEIGHT, bands));
        tried.tile_columns =
            ulna_min_size(part->tile_columns,
                          ulna_max_size(piece_of(part, ULNA_WIDTH, across), LEAST_SHARED_COLUMNS));
        const size_t time = ulna_divide_up(count_tiles(&tried), threads) *
                            (tried.tile_rows * tried.tile_columns + PLACES_A_TILE_COSTS);
        if (time < best_time) {
            best = tried;
            best_time = time;
        }
    }
    *part = best;
}

/* A thread that has its own channels keeps its own weights in its cache, but reads all the input.
 * So channels are cut no finer than the threads need, and only if they divide evenly enough. */
void ulna_part_share_out(const ulna_compiler *compiler, ulna_part *part, bool prefers_channels) {
    const size_t places =
        count_planes(part) * part->axes[ULNA_HEIGHT].count * part->axes[ULNA_WIDTH].count;
    const size_t tasks =
        ulna_cpu_useful_tasks(compiler, (double)places * (double)part->place_cycles);
    const size_t threads = ulna_min_size(tasks, compiler->threads);
    if (threads == 1 || count_planes(part) >= tasks) {
        return;
    }
    const size_t slices = most_slices(part);
    const bool shares_cache_lines =
        places > 1 && part->channels * part->output_size < threads * LEAST_SLICE_SIZE;
    if (prefers_channels && !shares_cache_lines &&
        (slices % threads == 0 || slices >= 4 * threads)) {
        part->slices = ulna_min_size(ulna_round_up(part->slices, threads), slices);
        return;
    }
    if (count_tiles(part) < 8 * threads) {
        const size_t spare = ulna_min_size(tasks, places / PLACES_A_SPARE_TILE) /
                             (count_planes(part) * part->slices);
        split_pixels(part, ulna_max_size(count_rectangles(part), spare), threads);
    }
    part->slices = ulna_min_size(part->slices * ulna_divide_up(threads, count_tiles(part)), slices);
}

/* Takes the innermost digit off a tile's number. */
static size_t take_digit(size_t *number, size_t base) {
    const size_t digit = base == 1 ? 0 : *number % base;
    *number = base == 1 ? *number : *number / base;
    return digit;
}

/* Sets where the tile lies, and returns its batch. Slices of channels are the outermost, so that
 * a thread meets the same ones in layer after layer. */
static size_t place_tile(const ulna_part *part, size_t number, ulna_tile *tile) {
    const size_t height = part->axes[ULNA_HEIGHT].count;
    const size_t width = part->axes[ULNA_WIDTH].count;
    tile->group = take_digit(&number, part->groups);
    tile->first[ULNA_WIDTH] =
        take_digit(&number, ulna_divide_up(width, part->tile_columns)) * part->tile_columns;
    tile->columns = ulna_min_size(part->tile_columns, width - tile->first[ULNA_WIDTH]);
    tile->first[ULNA_HEIGHT] =
        take_digit(&number, ulna_divide_up(height, part->tile_rows)) * part->tile_rows;
    tile->rows = ulna_min_size(part->tile_rows, height - tile->first[ULNA_HEIGHT]);
    tile->first[ULNA_DEPTH] = take_digit(&number, part->axes[ULNA_DEPTH].count);
    const size_t batch = take_digit(&number, (size_t)part->convolution->geometry.batches);
    tile->first_channel = number == 0 ? 0 : slice_start(part, number);
    tile->channels = slice_start(part, number + 1) - tile->first_channel;
    return batch;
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
    for (size_t row = 0; row < tile->rows; row++) {
        for (size_t column = 0; column < tile->columns; column++) {
            if (ranges != NULL) {
                const ulna_dynamic_range *range =
                    &ranges[convolution->has_range_a_pixel ? tile->first[ULNA_WIDTH] + column : 0];
                rescaling.scale = range->scale;
                rescaling.zero_point = range->zero_point;
            }
            const size_t offset =
                row * part->output_strides[ULNA_HEIGHT] + column * part->output_strides[ULNA_WIDTH];
            convolution->kernels->integer_products->rescale(
                &rescaling, tile->output + offset * sizeof(float), tile->channels);
        }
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
    ulna_part_select_weights(producer, frame, 0, &made, NULL);
    producer->method->compute(producer, &made);
    ulna_chain_run_on(producer->convolution->chain, frame, made.output, 0,
                      made.rows * made.output_row);
    tile->image = made.output;
    tile->has_own_image = true;
}

static void run_tile(const ulna_part *part, const ulna_turns *turns, size_t number) {
    const ulna_convolution *convolution = part->convolution;
    const ulna_frame *frame = turns->frame;
    ulna_tile tile;
    const size_t batch = place_tile(part, number, &tile);
    const ulna_batch sources = ulna_batch_of(convolution, batch);
    tile.scratch = turns->scratch;
    if (convolution->producer == NULL) {
        select_image(part, frame, sources.input, &tile);
    } else {
        produce_image(part, frame, batch, &tile);
    }

    const ulna_dynamic_range *ranges = ulna_slot_data(&convolution->ranges, frame);
    ranges =
        ranges == NULL
            ? NULL
            : ranges + sources.input * (convolution->has_range_a_pixel ? pixels_an_image(part) : 1);
    tile.padding = (uint8_t)(ranges == NULL ? ulna_zero_point(&convolution->input.tensor, 0)
                                            : ranges->zero_point);

    const ulna_chain_range range = output_range(part, &tile, batch);
    const uint8_t *residual = ulna_slot_data(&convolution->residual, frame);
    tile.output =
        (uint8_t *)ulna_slot_data(&convolution->output, frame) + range.first * part->output_size;
    tile.residual = residual == NULL ? NULL : residual + range.first * part->output_size;
    tile.output_row = part->output_strides[ULNA_HEIGHT];

    ulna_rescaling rescaling;
    ulna_part_select_weights(part, frame, sources.weights, &tile, &rescaling);
    part->method->compute(part, &tile);
    if (convolution->finish == ULNA_FINISH_RESCALED) {
        rescale_tile(part, &tile, rescaling, ranges);
    }
    if (convolution->chain != NULL) {
        ulna_chain_run(convolution->chain, frame, range);
    }
}

static void run_tiles(const void *state, const ulna_turns *turns) {
    for (size_t number = turns->first; number < turns->end; number++) {
        run_tile(state, turns, number);
    }
}

void ulna_part_emit(ulna_compiler *compiler, const ulna_part *part) {
    const ulna_part *producer = part->convolution->producer;
    const size_t produced = producer == NULL ? 0
                                             : part->tile_rows * part->tile_columns *
                                                   producer->channels * sizeof(float);
    ulna_cpu_add_stage(
        compiler,
        (ulna_stage){.run = run_tiles,
                     .state = part,
                     .turns = count_tiles(part),
                     .turn_cycles =
                         part->tile_rows * part->tile_columns * part->place_cycles / part->slices,
                     .scratch_size = ulna_round_up(part->scratch_size, ULNA_ALIGNMENT) + produced});
}
