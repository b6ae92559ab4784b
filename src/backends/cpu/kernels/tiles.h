/* Cutting a product's block into register tiles, for floats and integers alike.
 *
 * A kernel is one always-inline body whose tile size is constant. TILE_TABLE stamps it out for each
 * size that fits the registers, and run_tiles covers a block with those.
 */
#ifndef ULNA_KERNELS_TILES_H
#define ULNA_KERNELS_TILES_H

#include "vector.h"

enum {
    MOST_ROWS = 8, /* each needs a register for its address */
    MOST_VECTORS = 4,
    STEP_SIZE = 4,

    /* A lone row has too few sums to hide their latency, so it takes several panels at once. */
    WIDE_VECTORS = 8,
};

/* Tiles that lie one below another. */
typedef struct tile_column {
    const ulna_product_block *block;
    const uint8_t *weights;
    size_t panel_size; /* in bytes */
    size_t channel;    /* within the block */
    size_t channels;
    size_t first_row;
    size_t end_row;
    /* Each step of each tile asks for a little of the next panel, which may be far out in memory.
     */
    uintptr_t ahead;
    size_t ahead_step;
} tile_column;

typedef void (*tile_function)(const tile_column *column);

typedef struct tile_set {
    ulna_panel_shape panels;
    size_t weight_vector_size;
    tile_function by_size[MOST_VECTORS][MOST_ROWS];
    tile_function wide;
} tile_set;

#define TILE_FITS(rows, vectors, most) ((vectors) <= (most) && (rows) * (vectors) <= TILE_SUMS)

/* `body(column, rows, vectors)` becomes the functions body_RxV, and TILE_TABLE lists them. */
#define TILE(body, most, rows, vectors)                                                            \
    static void body##_##rows##x##vectors(const tile_column *column) {                             \
        if (TILE_FITS(rows, vectors, most)) {                                                      \
            body(column, rows, vectors);                                                           \
        }                                                                                          \
    }
#define TILE_NAME(body, most, rows, vectors) body##_##rows##x##vectors,
/* clang-format off */
#define FOR_ROWS(X, body, most, vectors) \
    X(body, most, 1, vectors) X(body, most, 2, vectors) X(body, most, 3, vectors) \
    X(body, most, 4, vectors) X(body, most, 5, vectors) X(body, most, 6, vectors) \
    X(body, most, 7, vectors) X(body, most, 8, vectors)
#define DEFINE_TILES(body, most) \
    FOR_ROWS(TILE, body, most, 1) FOR_ROWS(TILE, body, most, 2) \
    FOR_ROWS(TILE, body, most, 3) FOR_ROWS(TILE, body, most, 4)
#define TILE_TABLE(body) \
    {{FOR_ROWS(TILE_NAME, body, 0, 1)}, {FOR_ROWS(TILE_NAME, body, 0, 2)}, \
     {FOR_ROWS(TILE_NAME, body, 0, 3)}, {FOR_ROWS(TILE_NAME, body, 0, 4)}}
/* clang-format on */

/* The vectors in each panel that a tile of this width reads. */
INLINE size_t tile_panel_vectors(size_t vectors) {
    return vectors == WIDE_VECTORS ? TILE_VECTORS : vectors;
}

/* Where one tile reads. */
typedef struct tile_state {
    const uint8_t *input; /* of the next step, as are the weights */
    size_t offsets[MOST_ROWS];
    const uint8_t *weights;
    size_t panel_size;
} tile_state;

INLINE const uint8_t *tile_weights(const tile_state *tile, size_t vector_size, size_t vectors,
                                   size_t index) {
    const size_t width = tile_panel_vectors(vectors);
    return tile->weights + index / width * tile->panel_size + index % width * vector_size;
}

/* The lanes of one of a tile's vectors that hold channels, or more if all do. */
INLINE size_t lanes_of(const tile_column *column, size_t vectors, size_t vector) {
    return vector + 1 < vectors ? LANES : column->channels - vector * LANES;
}

/* Stores a tile of floats or of int32. */
INLINE void store_words(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                        const vfloat *words) {
    uint8_t *output = (uint8_t *)column->block->output + column->channel * sizeof(float);
    UNROLLED for (size_t row = 0; row < rows; row++) {
        uint8_t *pixel = output + column->block->output_offsets[first_row + row];
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            vfloat_store_upto(pixel + vector * VECTOR_BYTES, words[row * vectors + vector],
                              lanes_of(column, vectors, vector));
        }
    }
}

typedef void (*step_function)(tile_state *tile, size_t rows, size_t vectors, void *sums);

/* Takes every step of every segment. Unrolling makes compilers move and spill the sums. */
INLINE void accumulate(step_function step, tile_column *column, size_t first_row, size_t rows,
                       size_t vectors, void *sums) {
    const ulna_product_block *block = column->block;
    tile_state tile = {.weights = column->weights, .panel_size = column->panel_size};
    UNROLLED for (size_t row = 0; row < rows; row++) {
        tile.offsets[row] = block->input_offsets[first_row + row];
    }
    for (size_t segment = 0; segment < block->segment_count; segment++) {
        tile.input = (const uint8_t *)block->input + block->segment_offsets[segment];
        const uint8_t *end = tile.input + block->steps * STEP_SIZE;
        do {
            step(&tile, rows, vectors, sums);
            tile.input += STEP_SIZE;
            KEEP_AS_IS(tile.input);
            if (vectors != WIDE_VECTORS) {
                prefetch(column->ahead);
                column->ahead += column->ahead_step;
            }
        } while (tile.input != end);
    }
}

/* Tiles are of nearly equal height, since a short one takes almost as long as a full one. */
INLINE void run_column(const tile_set *set, tile_column *column, size_t vectors) {
    static const uint8_t HEIGHTS[MOST_VECTORS] = {
        MOST_ROWS, TILE_SUMS / 2 < MOST_ROWS ? TILE_SUMS / 2 : MOST_ROWS, TILE_SUMS / 3,
        TILE_SUMS / 4};
    const uint32_t rows = (uint32_t)column->block->rows;
    const uint32_t tiles = (rows + HEIGHTS[vectors - 1] - 1) / HEIGHTS[vectors - 1];
    const uint32_t height = rows / tiles;
    const uint32_t step_size = (uint32_t)(vectors * set->weight_vector_size);
    column->ahead = (uintptr_t)column->weights + column->panel_size;
    column->ahead_step = ulna_min_size((step_size + tiles - 1) / tiles, CACHE_LINE);
    column->first_row = 0;
    column->end_row = (size_t)(rows % tiles) * (height + 1);
    if (column->end_row > 0) {
        set->by_size[vectors - 1][height](column);
    }
    column->ahead +=
        rows % tiles * column->ahead_step * column->block->segment_count * column->block->steps;
    column->first_row = column->end_row;
    column->end_row = rows;
    set->by_size[vectors - 1][height - 1](column);
}

INLINE void run_tiles(const tile_set *set, const ulna_product_block *block) {
    const size_t vector_size = block->segment_count * block->steps * set->weight_vector_size;
    tile_column column = {.block = block, .weights = block->weights};
    while (column.channel < block->channels) {
        const size_t remaining = ulna_divide_up(block->channels - column.channel, LANES);
        const bool is_wide = set->wide != NULL && block->rows == 1 && remaining >= WIDE_VECTORS &&
                             remaining != WIDE_VECTORS + 1;
        const size_t vectors = is_wide ? WIDE_VECTORS : ulna_panel_vectors(set->panels, remaining);
        column.channels = ulna_min_size(vectors * LANES, block->channels - column.channel);
        column.panel_size = tile_panel_vectors(vectors) * vector_size;
        if (is_wide) {
            column.end_row = 1;
            set->wide(&column);
        } else {
            run_column(set, &column, vectors);
        }
        column.weights += vectors * vector_size;
        column.channel += column.channels;
    }
}

#endif
