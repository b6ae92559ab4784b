/* The float matrix kernel, which serves convolutions too. */

#include "float_tiles.h"
#include "staging.h"
#include "tables.h"

INLINE void float_tiles(const tile_column *column, size_t rows, size_t vectors) {
    tiles_by(ULNA_FLOAT32, column, rows, vectors);
}

DEFINE_TILES(float_tiles, ULNA_FLOAT32, FLOAT_TILE_MOST_VECTORS)

static void wide_tile(const tile_column *column) {
    float_tiles(column, 1, WIDE_VECTORS);
}

static void multiply(const ulna_product_block *block) {
    static const tile_set TILES = {ULNA_FLOAT32,
                                   {TILE_VECTORS, FLOAT_TILE_MOST_VECTORS},
                                   VECTOR_BYTES,
                                   TILE_TABLE(float_tiles),
                                   wide_tile};
    run_tiles(&TILES, block);
}

INLINE void store_inputs(void *target, const vbytes *rows) {
    vbytes_store(target, rows[0]);
}

static void stage(const ulna_staging *staging) {
    stage_as((staged_form){1, VECTOR_BYTES, false, store_inputs}, staging);
}

const ulna_float_product_kernels TARGETED(float_products) = {
    .panels = {TILE_VECTORS, FLOAT_TILE_MOST_VECTORS},
    .depth = 1,
    .multiply = multiply,
    .stage = stage};
