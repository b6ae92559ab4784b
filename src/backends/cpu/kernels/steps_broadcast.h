/* A tile's way through its steps, where a load can repeat an input in every lane for nothing. */
#ifndef ULNA_KERNELS_STEPS_BROADCAST_H
#define ULNA_KERNELS_STEPS_BROADCAST_H

#include "tile_state.h"

/* The width of a tile whose steps hold several operands. */
enum { DOT_TILE_VECTORS = TILE_VECTORS };

INLINE size_t tile_height(ulna_type type, size_t vectors) {
    (void)type;
    return ulna_min_size(TILE_SUMS / vectors, MOST_ROWS);
}

/* Gives a packed panel the order in which `accumulate` reads it, which here it has. */
INLINE void arrange_steps(ulna_type type, void *panel, size_t vectors, size_t segments,
                          size_t steps) {
    (void)type, (void)panel, (void)vectors, (void)segments, (void)steps;
}

INLINE vfloat multiply_add(ulna_type type, vfloat inputs, vfloat weights, vfloat sums) {
#if defined(REDUCED_TYPE)
    if (type == REDUCED_TYPE) {
        return vpairs_dot(inputs, weights, sums);
    }
#endif
    (void)type;
    return vfloat_fma(inputs, weights, sums);
}

/* For steps of either kind, which travel as floats. */
INLINE void take_float_step(ulna_type type, tile_state *tile, size_t rows, size_t vectors,
                            void *registers) {
    vfloat *sums = registers;
    vfloat weights[WIDE_VECTORS];
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        weights[vector] = vfloat_load(tile_weights(tile, VECTOR_BYTES, vectors, vector));
    }
    UNROLLED for (size_t row = 0; row < rows; row++) {
        const vfloat input = vfloat_splat_from(tile->input + tile->offsets[row]);
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            sums[row * vectors + vector] =
                multiply_add(type, input, weights[vector], sums[row * vectors + vector]);
        }
    }
    tile->weights += tile_panel_vectors(vectors) * VECTOR_BYTES;
}

INLINE void take_integer_step(tile_state *tile, size_t rows, size_t vectors, void *registers) {
    vint *sums = registers;
    vgroups weights[WIDE_VECTORS];
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        weights[vector] =
            vgroups_load_weights(tile_weights(tile, WEIGHT_VECTOR_SIZE, vectors, vector));
    }
    UNROLLED for (size_t row = 0; row < rows; row++) {
        const vgroups input = vgroups_splat(tile->input + tile->offsets[row]);
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            sums[row * vectors + vector] =
                vdot(sums[row * vectors + vector], input, weights[vector]);
        }
    }
    tile->weights += tile_panel_vectors(vectors) * WEIGHT_VECTOR_SIZE;
}

/* Takes every step of every segment. Unrolling makes compilers move and spill the sums. */
INLINE void accumulate(ulna_type type, tile_column *column, size_t first_row, size_t rows,
                       size_t vectors, void *sums) {
    const ulna_product_block *block = column->block;
    tile_state tile = start_tile(column, first_row, rows);
    for (size_t segment = 0; segment < block->segment_count; segment++) {
        tile.input = (const uint8_t *)block->input + block->segment_offsets[segment];
        const uint8_t *end = tile.input + block->steps * STEP_SIZE;
        do {
            if (type == ULNA_INT8) {
                take_integer_step(&tile, rows, vectors, sums);
            } else {
                take_float_step(type, &tile, rows, vectors, sums);
            }
            tile.input += STEP_SIZE;
            KEEP_AS_IS(tile.input);
            /* No panel follows one of a single vector. */
            if (vectors != WIDE_VECTORS && vectors > 1) {
                prefetch(column->ahead);
                column->ahead += column->ahead_step;
            }
        } while (tile.input != end);
    }
}

#endif
