/* One turn of a tile's inner loop on Neon, for each type of operand.
 *
 * Neon multiplies by one lane of a register for nothing. So a turn loads several steps of each row
 * at once, and streams the weights past those. That takes every register, and a Cortex-A55 issues
 * in order. So the instructions are held in the order written here, where each load comes well
 * before its use, and no two are neighbours that would merge into a slower pair.
 */
#ifndef ULNA_KERNELS_TURNS_NEON_H
#define ULNA_KERNELS_TURNS_NEON_H

#include "tile_state.h"

enum {
#if defined(__ARM_FEATURE_DOTPROD)
    HAS_DOT_PRODUCT = true,
#else
    HAS_DOT_PRODUCT = false,
#endif
#if defined(__ARM_FEATURE_MATMUL_INT8)
    HAS_MATRIX_MULTIPLY = true,
#else
    HAS_MATRIX_MULTIPLY = false,
#endif
    LOAD_CYCLES = 4,
    MOST_TURN_WEIGHTS = LANES * WIDE_VECTORS,
};

INLINE vint in_order(vint value) {
    KEEP_ORDER(value);
    return value;
}

INLINE vint vint_load_low_half(const void *source) {
    return (vint)vcombine_u8(vld1_u8(source), vdup_n_u8(0));
}

/* A matrix multiply takes two rows by two steps, and two channels by the same steps. */
INLINE bool goes_in_pairs(ulna_type type) {
    return HAS_MATRIX_MULTIPLY && (type == ULNA_INT8 || type == ULNA_BFLOAT16);
}

/* These multiply half a step at a time, for two vectors of channels. */
INLINE bool goes_by_halves(ulna_type type) {
    return type == ULNA_FLOAT16 || (type == ULNA_INT8 && !HAS_DOT_PRODUCT);
}

/* The registers across a tile that one lane, or one pair of steps, is multiplied by. */
INLINE size_t columns_of(ulna_type type, size_t vectors) {
    return goes_by_halves(type) ? ulna_divide_up(vectors, 2) : vectors;
}

/* A turn's weights are numbered in the order in which they lie. */
INLINE vint load_weights(ulna_type type, const tile_state *tile, size_t vectors, size_t number) {
    const size_t span = goes_by_halves(type) ? 2 : 1;
    const size_t vector_size = VECTOR_BYTES / span;
    const size_t index = number % columns_of(type, vectors) * span;
    const uint8_t *source =
        tile_weights(tile, vector_size, vectors, index) +
        number / columns_of(type, vectors) * tile_panel_vectors(vectors) * vector_size;
    return in_order(index + span <= vectors ? vint_load(source) : vint_load_low_half(source));
}

INLINE vint load_inputs(const tile_state *tile, size_t row, size_t steps) {
    return load_lanes(tile->input + tile->offsets[row], steps);
}

/* Takes one step, or a vector of them. The sums have a register for each row and column. */
INLINE void multiply_by_lanes(ulna_type type, const tile_state *tile, size_t steps, size_t rows,
                              size_t vectors, vint *sums) {
    const size_t columns = columns_of(type, vectors);
    const size_t count = (goes_by_halves(type) ? 2 * steps : steps) * columns;
    const size_t lead = ulna_min_size(ulna_max_size(LOAD_CYCLES / rows, 1), count);
    const size_t early_rows = ulna_min_size(rows, LOAD_CYCLES - 1);
    vint inputs[MOST_ROWS];
    vint weights[MOST_TURN_WEIGHTS];
    make_room_for_lanes(type, rows);
    UNROLLED for (size_t index = 0; index < LOAD_CYCLES; index++) {
        if (index < early_rows) {
            inputs[index] = load_inputs(tile, index, steps);
        }
        if (index < lead) {
            weights[index] = load_weights(type, tile, vectors, index);
        }
    }
    UNROLLED for (size_t number = 0; number < count; number++) {
        UNROLLED for (size_t row = 0; row < rows; row++) {
            vint *sum = &sums[row * columns + number % columns];
            *sum = multiply_lane(type, *sum, weights[number], inputs[row], number / columns);
            if (number == 0 && row + early_rows < rows) {
                inputs[row + early_rows] = load_inputs(tile, row + early_rows, steps);
            }
            if (row == 0 && number + lead < count) {
                weights[number + lead] = load_weights(type, tile, vectors, number + lead);
            }
        }
    }
}

/* Transposes the halves of two vectors, taken as a matrix of two by two. */
INLINE void swap_halves(vint *a, vint *b) {
    const vint lows = __builtin_shufflevector(*a, *b, 0, 1, 4, 5);
    *b = __builtin_shufflevector(*a, *b, 2, 3, 6, 7);
    *a = lows;
}

/* Takes a vector of steps. A pair of steps has weights for the first two channels of each vector,
 * then for the last two; their sums stand in the even and the odd row of a pair. */
INLINE void multiply_in_pairs(ulna_type type, const tile_state *tile, size_t rows, size_t vectors,
                              vint *sums) {
    const size_t pairs = ulna_divide_up(rows, 2);
    const size_t count = LANES * vectors;
    const size_t lead = ulna_max_size(LOAD_CYCLES / pairs, 1);
    vint inputs[MOST_ROWS];
    vint weights[MOST_TURN_WEIGHTS];
    UNROLLED for (size_t row = 0; row < 2 * pairs; row++) {
        inputs[row] = row < rows ? load_inputs(tile, row, LANES) : inputs[row - 1];
    }
    UNROLLED for (size_t row = 0; row < rows; row += 2) {
        swap_halves(&inputs[row], &inputs[row + 1]);
        in_order(inputs[row]);
        in_order(inputs[row + 1]);
    }
    UNROLLED for (size_t number = 0; number < lead; number++) {
        weights[number] = load_weights(type, tile, vectors, number);
    }
    UNROLLED for (size_t number = 0; number < count; number++) {
        const size_t step = number / vectors;
        UNROLLED for (size_t row = 0; row < rows; row += 2) {
            vint *sum = &sums[(row + step % 2) * vectors + number % vectors];
            *sum = multiply_pairs(type, *sum, inputs[row + step / 2], weights[number]);
            if (row == 0 && number + lead < count) {
                weights[number + lead] = load_weights(type, tile, vectors, number + lead);
            }
        }
    }
}

/* Takes one step of bytes where there is no dot product. Each product is widened into its sum only
 * after a few more have begun. Each row has a pointer of its own, which the loads advance. */
INLINE void multiply_long(const tile_state *tile, const uint8_t **sources, size_t rows,
                          size_t vectors, vint *sums) {
    const size_t columns = columns_of(ULNA_INT8, vectors);
    const size_t count = rows * vectors;
    const size_t lag = ulna_min_size(PENDING_PRODUCTS, count);
    vint weights[WIDE_VECTORS];
    vint inputs[2 * MOST_ROWS];
    int16x8_t products[2 * TILE_SUMS];
    inputs[0] = take_two_bytes(&sources[0]);
    UNROLLED for (size_t number = 0; number < 2 * columns; number++) {
        weights[number] = load_weights(ULNA_INT8, tile, vectors, number);
    }
    UNROLLED for (size_t line = 0; line < 2 * rows; line++) {
        if (line + 1 < 2 * rows) {
            inputs[line + 1] = take_two_bytes(&sources[(line + 1) % rows]);
        }
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            const size_t index = line * vectors + vector;
            if (index >= lag) {
                vint *sum = &sums[(index - lag) % count];
                *sum = add_products(*sum, products[index - lag]);
            }
            products[index] = multiply_bytes(weights[line / rows * columns + vector / 2],
                                             inputs[line], vector % 2);
        }
    }
    UNROLLED for (size_t index = 2 * count - lag; index < 2 * count; index++) {
        sums[index % count] = add_products(sums[index % count], products[index]);
    }
}

#endif
