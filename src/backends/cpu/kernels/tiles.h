/* Cutting a product's block into register tiles, for floats and integers alike.
 *
 * A kernel is one always-inline body whose tile size is constant. TILE_TABLE stamps it out for each
 * size that fits the registers, and run_tiles covers a block with those.
 */
#ifndef ULNA_KERNELS_TILES_H
#define ULNA_KERNELS_TILES_H

#include "vector.h"

#if defined(VECTORS_ARE_NEON)
#include "steps_neon.h"
#else
#include "steps_broadcast.h"
#endif

typedef void (*tile_function)(const tile_column *column);

typedef struct tile_set {
    ulna_type type; /* of the operands */
    ulna_panel_shape panels;
    size_t weight_vector_size;
    tile_function by_size[MOST_VECTORS][TALLEST_TILE];
    tile_function wide;
} tile_set;

/* `body(column, rows, vectors)` becomes the functions body_RxV, and TILE_TABLE lists them. */
#define TILE(body, type, most, rows, vectors)                                                      \
    static void body##_##rows##x##vectors(const tile_column *column) {                             \
        if ((vectors) <= (most) && (rows) <= tile_height(type, vectors)) {                         \
            body(column, rows, vectors);                                                           \
        }                                                                                          \
    }
#define TILE_NAME(body, rows, vectors) body##_##rows##x##vectors,
/* clang-format off */
#if defined(__ARM_FEATURE_MATMUL_INT8)
#define FOR_MORE_ROWS(X, vectors, ...) X(__VA_ARGS__, 9, vectors) X(__VA_ARGS__, 10, vectors)
#else
#define FOR_MORE_ROWS(X, vectors, ...)
#endif
#define FOR_ROWS(X, vectors, ...) \
    X(__VA_ARGS__, 1, vectors) X(__VA_ARGS__, 2, vectors) X(__VA_ARGS__, 3, vectors) \
    X(__VA_ARGS__, 4, vectors) X(__VA_ARGS__, 5, vectors) X(__VA_ARGS__, 6, vectors) \
    X(__VA_ARGS__, 7, vectors) X(__VA_ARGS__, 8, vectors) FOR_MORE_ROWS(X, vectors, __VA_ARGS__)
#define DEFINE_TILES(...) \
    FOR_ROWS(TILE, 1, __VA_ARGS__) FOR_ROWS(TILE, 2, __VA_ARGS__) FOR_ROWS(TILE, 3, __VA_ARGS__) \
    FOR_ROWS(TILE, 4, __VA_ARGS__) FOR_ROWS(TILE, 5, __VA_ARGS__) FOR_ROWS(TILE, 6, __VA_ARGS__)
#define TILE_TABLE(body) \
    {{FOR_ROWS(TILE_NAME, 1, body)}, {FOR_ROWS(TILE_NAME, 2, body)}, \
     {FOR_ROWS(TILE_NAME, 3, body)}, {FOR_ROWS(TILE_NAME, 4, body)}, \
     {FOR_ROWS(TILE_NAME, 5, body)}, {FOR_ROWS(TILE_NAME, 6, body)}}
/* clang-format on */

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

/* Tiles are of nearly equal height, since a short one takes almost as long as a full one. */
INLINE void run_column(const tile_set *set, tile_column *column, size_t vectors) {
    uint8_t heights[MOST_VECTORS];
    UNROLLED for (size_t index = 0; index < MOST_VECTORS; index++) {
        heights[index] = (uint8_t)tile_height(set->type, index + 1);
    }
    const uint32_t rows = (uint32_t)column->block->rows;
    const uint32_t tiles = (rows + heights[vectors - 1] - 1) / heights[vectors - 1];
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
        const bool is_wide = set->panels.usual_vectors == TILE_VECTORS && block->rows == 1 &&
                             remaining >= WIDE_VECTORS && remaining != WIDE_VECTORS + 1;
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
