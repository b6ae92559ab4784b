/* The register tiles of a product with float32 sums, whatever the width of its operands. */
#ifndef ULNA_KERNELS_FLOAT_TILES_H
#define ULNA_KERNELS_FLOAT_TILES_H

#include "epilogue.h"
#include "tiles.h"

INLINE void finish(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                   vfloat *sums) {
    const ulna_product_block *block = column->block;
    const uint32_t *offsets = block->output_offsets + first_row;
    if (block->residual != nullptr) {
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

INLINE void tiles_by(ulna_type type, const tile_column *given, size_t rows, size_t vectors) {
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
        accumulate(type, column, row, rows, vectors, sums);
        finish(column, row, rows, vectors, sums);
    }
}

#endif
