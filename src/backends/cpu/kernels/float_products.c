/* The float matrix kernel, which serves convolutions too. */

#include "epilogue.h"
#include "tables.h"
#include "tiles.h"

INLINE void finish(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                   vfloat *sums) {
    const ulna_product_block *block = column->block;
    const uint32_t *offsets = block->output_offsets + first_row;
    if (block->residual != NULL) {
        const uint8_t *residual =
            (const uint8_t *)block->residual + column->channel * sizeof(float);
        UNROLLED for (size_t row = 0; row < rows; row++) {
            UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
                sums[row * vectors + vector] +=
                    vfloat_load_upto(residual + offsets[row] + vector * VECTOR_BYTES,
                                     lanes_of(column, vectors, vector));
            }
        }
    }
    activate(block->floats, block->first_channel + column->channel, rows, vectors, sums);
    store_words(column, first_row, rows, vectors, sums);
}

INLINE void multiply_step(tile_state *tile, size_t rows, size_t vectors, void *registers) {
    vfloat *sums = registers;
    vfloat weights[WIDE_VECTORS];
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        weights[vector] = vfloat_load(tile_weights(tile, VECTOR_BYTES, vectors, vector));
    }
    UNROLLED for (size_t row = 0; row < rows; row++) {
        const vfloat input = vfloat_splat(*(const float *)(tile->input + tile->offsets[row]));
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            sums[row * vectors + vector] =
                vfloat_fma(input, weights[vector], sums[row * vectors + vector]);
        }
    }
    tile->weights += tile_panel_vectors(vectors) * VECTOR_BYTES;
}

INLINE void float_tiles(const tile_column *given, size_t rows, size_t vectors) {
    /* Copies, which the compiler knows that no store can change. */
    const ulna_float_epilogue epilogue = *given->block->floats;
    ulna_product_block block = *given->block;
    tile_column own = *given;
    tile_column *column = &own;
    block.floats = &epilogue;
    own.block = &block;
    const float *bias =
        column->block->floats->bias + column->block->first_channel + column->channel;
    for (size_t row = column->first_row; row < column->end_row; row += rows) {
        vfloat sums[TILE_SUMS];
        UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
            sums[index] = vfloat_load(bias + index % vectors * LANES);
        }
        accumulate(multiply_step, column, row, rows, vectors, sums);
        finish(column, row, rows, vectors, sums);
    }
}

DEFINE_TILES(float_tiles, FLOAT_TILE_MOST_VECTORS)

static void wide_tile(const tile_column *column) {
    float_tiles(column, 1, WIDE_VECTORS);
}

static void multiply(const ulna_product_block *block) {
    static const tile_set TILES = {
        {TILE_VECTORS, FLOAT_TILE_MOST_VECTORS}, VECTOR_BYTES, TILE_TABLE(float_tiles), wide_tile};
    run_tiles(&TILES, block);
}

const ulna_float_product_kernels TARGETED(float_products) = {
    {TILE_VECTORS, FLOAT_TILE_MOST_VECTORS}, multiply};
