/* Cutting a part into tiles that the threads can share, and finding where each lies. */
#include "backends/cpu/products/part.h"

enum {
    LEAST_SHARED_COLUMNS = 4,
    PLACES_A_SPARE_TILE = 96, /* a thread gets several tiles only if they are this large */
    PLACES_A_TILE_COSTS = 4,  /* setting a tile up takes about as long as computing these */
    LEAST_SLICE_SIZE = 192,   /* in bytes of a pixel; below it threads fight over cache lines */
};

size_t ulna_even_piece(size_t count, size_t most, size_t multiple) {
    const size_t pieces = ulna_divide_up(count, ulna_max_size(most - most % multiple, multiple));
    return ulna_min_size(ulna_round_up(ulna_divide_up(count, pieces), multiple), count);
}

static size_t count_planes(const ulna_part *part) {
    return (size_t)part->convolution->geometry.batches * part->axes[ULNA_DEPTH].count *
           part->groups;
}

static size_t count_rectangles(const ulna_part *part) {
    return ulna_divide_up(part->axes[ULNA_HEIGHT].count, part->tile_rows) *
           ulna_divide_up(part->axes[ULNA_WIDTH].count, part->tile_columns);
}

size_t ulna_count_tiles(const ulna_part *part) {
    return count_planes(part) * count_rectangles(part) * part->slices;
}

size_t ulna_most_slices(const ulna_part *part) {
    return ulna_max_size(part->channels / part->channel_multiple, 1);
}

size_t ulna_slice_start(const ulna_part *part, size_t slice, size_t slices) {
    if (slice == 0 || slice == slices) {
        return slice == 0 ? 0 : part->channels;
    }
    return slice * ulna_most_slices(part) / slices * part->channel_multiple;
}

void ulna_slice_tile(const ulna_part *part, size_t slice, ulna_tile *tile) {
    tile->first_channel = ulna_slice_start(part, slice, part->slices);
    tile->channels = ulna_slice_start(part, slice + 1, part->slices) - tile->first_channel;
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
        const size_t time = ulna_divide_up(ulna_count_tiles(&tried), threads) *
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
    const size_t slices = ulna_most_slices(part);
    const bool shares_cache_lines =
        places > 1 && part->channels * part->output_size < threads * LEAST_SLICE_SIZE;
    if (prefers_channels && !shares_cache_lines &&
        (slices % threads == 0 || slices >= 4 * threads)) {
        part->slices = ulna_min_size(ulna_round_up(part->slices, threads), slices);
        return;
    }
    if (ulna_count_tiles(part) < 8 * threads) {
        const size_t spare = ulna_min_size(tasks, places / PLACES_A_SPARE_TILE) /
                             (count_planes(part) * part->slices);
        split_pixels(part, ulna_max_size(count_rectangles(part), spare), threads);
    }
    part->slices =
        ulna_min_size(part->slices * ulna_divide_up(threads, ulna_count_tiles(part)), slices);
}

/* Takes the innermost digit off a tile's number. */
static size_t take_digit(size_t *number, size_t base) {
    const size_t digit = base == 1 ? 0 : *number % base;
    *number = base == 1 ? *number : *number / base;
    return digit;
}

/* Slices of channels are the outermost, so that a thread meets the same ones in layer after layer.
 */
size_t ulna_place_tile(const ulna_part *part, size_t number, ulna_tile *tile) {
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
    ulna_slice_tile(part, number, tile);
    return batch;
}
