/* The matrix kernel for pairs of 16-bit numbers, whose sums have 32 bits. It is compiled once for
 * each format that some instruction set multiplies faster than float32, and for int16 on AVX2. */
#include "backends/cpu/kernels/float_tiles.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/kernels/tables.h"

INLINE void pair_tiles(const tile_column *column, size_t rows, size_t vectors) {
    tiles_by(REDUCED_TYPE, column, rows, vectors);
}

DEFINE_TILES(pair_tiles, REDUCED_TYPE, DOT_TILE_VECTORS)

static void wide_tile(const tile_column *column) {
    pair_tiles(column, 1, WIDE_VECTORS);
}

static void multiply(const ulna_product_block *block) {
    static const tile_set TILES = {REDUCED_TYPE,
                                   {DOT_TILE_VECTORS, DOT_TILE_VECTORS},
                                   VECTOR_BYTES,
                                   TILE_TABLE(pair_tiles),
                                   wide_tile};
    run_tiles(&TILES, block);
}

INLINE void store_inputs(void *target, const vbytes *rows) {
    vfloat_store_reduced(target, (vfloat)rows[0]);
}

static void stage(const ulna_staging *staging) {
    stage_as((staged_form){1, VECTOR_BYTES / 2, false, store_inputs}, staging);
}

static void pair_weights(const ulna_runs *given) {
    const ulna_runs runs = *given;
    for (ptrdiff_t run = 0; run < (ptrdiff_t)runs.count; run++) {
        const uint8_t *source = (const uint8_t *)runs.source + 2 * run * runs.source_stride;
        float *target = (float *)((uint8_t *)runs.target + run * runs.target_stride);
        for (size_t done = 0; done < runs.size; done += LANES, source += VECTOR_BYTES) {
            vfloat_store_upto(
                target + done,
                vpairs_of(vfloat_load_upto(source, runs.size - done),
                          vfloat_load_upto(source + runs.source_stride, runs.size - done)),
                runs.size - done);
        }
    }
}

static void arrange(void *panel, size_t vectors, size_t segments, size_t steps) {
    arrange_steps(REDUCED_TYPE, panel, vectors, segments, steps);
}

const ulna_float_product_kernels TARGETED(reduced_products) = {
    {DOT_TILE_VECTORS, DOT_TILE_VECTORS, arrange}, 2, multiply, stage, pair_weights};
