/* A column of a product's register tiles, and where a tile reads. */
#ifndef ULNA_KERNELS_TILE_STATE_H
#define ULNA_KERNELS_TILE_STATE_H

#include "vector.h"

#define WEIGHT_VECTOR_SIZE (LANES * DOT_DEPTH) /* of bytes */

enum {
    MOST_ROWS = 8, /* each needs a register for its address */
#if defined(__ARM_FEATURE_MATMUL_INT8)
    TALLEST_TILE = 10, /* of two vectors, which needs the rows to keep its matrix multiplies fed */
#else
    TALLEST_TILE = MOST_ROWS,
#endif
    MOST_VECTORS = 6,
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

/* The vectors in each panel that a tile of this width reads. */
INLINE size_t tile_panel_vectors(size_t vectors) {
    return vectors == WIDE_VECTORS ? TILE_VECTORS : vectors;
}

/* Where one tile reads. */
typedef struct tile_state {
    const uint8_t *input; /* of the next step, as are the weights */
    size_t offsets[TALLEST_TILE];
    const uint8_t *weights;
    size_t panel_size;
} tile_state;

INLINE tile_state start_tile(const tile_column *column, size_t first_row, size_t rows) {
    tile_state tile = {.weights = column->weights, .panel_size = column->panel_size};
    UNROLLED for (size_t row = 0; row < rows; row++) {
        tile.offsets[row] = column->block->input_offsets[first_row + row];
    }
    return tile;
}

INLINE const uint8_t *tile_weights(const tile_state *tile, size_t vector_size, size_t vectors,
                                   size_t index) {
    const size_t width = tile_panel_vectors(vectors);
    return tile->weights + index / width * tile->panel_size + index % width * vector_size;
}

#endif
