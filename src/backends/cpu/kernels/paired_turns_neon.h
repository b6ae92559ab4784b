/* A tile's turn with the matrix multiplies of i8mm and bfloat16, and the order of its weights.
 *
 * Each takes two rows by two steps, and two channels by the same steps. So the rows must be paired,
 * and the vector pipes take as long over that as over half a vector of channels.
 */
#ifndef ULNA_KERNELS_PAIRED_TURNS_NEON_H
#define ULNA_KERNELS_PAIRED_TURNS_NEON_H

#include "turns_neon.h"

enum {
#if defined(__ARM_FEATURE_MATMUL_INT8)
    HAS_MATRIX_MULTIPLY = true,
#else
    HAS_MATRIX_MULTIPLY = false,
#endif
};

INLINE bool goes_in_pairs(ulna_type type) {
    return HAS_MATRIX_MULTIPLY && (type == ULNA_INT8 || type == ULNA_BFLOAT16);
}

/* Each channel's weights for a step come to lie beside those for the next. */
INLINE void pair_steps(int32_t *step, size_t vectors) {
    for (int32_t *first = step; first < step + vectors * LANES; first += LANES) {
        const int32x4x2_t channels =
            vzipq_s32(vint_load(first), vint_load(first + vectors * LANES));
        vint_store(first, channels.val[0]);
        vint_store(first + vectors * LANES, channels.val[1]);
    }
}

/* Turns rows of sums into pairs, or back. An odd row has a spare one for its partner. */
INLINE void swap_pairs(size_t rows, size_t vectors, vint *sums) {
    UNROLLED for (size_t row = 0; row < rows; row += 2) {
        UNROLLED for (size_t index = row * vectors; index < (row + 1) * vectors; index++) {
            swap_halves(&sums[index], &sums[index + vectors]);
        }
    }
}

/* A tall tile leaves its integer and memory pipes idle, so those pair some of its rows, in a
 * relay of a few vectors. A tile of a single vector has no loads to spare. */
INLINE size_t relayed_pairs(size_t pairs, size_t vectors) {
    return pairs <= 2 || vectors == 1 ? 0 : pairs - (vectors == 3 ? 1 : 2);
}

/* Takes a vector of steps. A pair of steps has weights for the first two channels of each vector,
 * then for the last two; their sums stand in the even and the odd row of a pair. With two sets of
 * sums, each pair of steps has its own. */
INLINE void multiply_in_pairs(ulna_type type, const tile_state *tile, vint *relay, size_t rows,
                              size_t vectors, size_t sets, vint *sums) {
    const size_t pairs = ulna_divide_up(rows, 2);
    const size_t relayed_rows = 2 * relayed_pairs(pairs, vectors);
    const size_t count = LANES * vectors;
    const size_t lead = ulna_max_size(LOAD_CYCLES / pairs, 1);
    vint inputs[TALLEST_TILE];
    vint weights[MOST_TURN_WEIGHTS];
    UNROLLED for (size_t row = 0; row < relayed_rows; row += 2) {
        relay_pair(tile->input + tile->offsets[row], tile->input + tile->offsets[row + 1],
                   relay + row);
    }
    UNROLLED for (size_t row = relayed_rows; row < 2 * pairs; row++) {
        inputs[row] = row < rows ? load_inputs(tile, row, LANES) : inputs[row - 1];
    }
    UNROLLED for (size_t row = relayed_rows; row < rows; row += 2) {
        swap_halves(&inputs[row], &inputs[row + 1]);
    }
    UNROLLED for (size_t number = 0; number < lead; number++) {
        weights[number] = load_whole_weights(tile, vectors, number);
    }
    UNROLLED for (size_t number = 0; number < count; number++) {
        const size_t step = number / vectors;
        vint *set = sums + step / 2 % sets * 2 * pairs * vectors;
        UNROLLED for (size_t row = 0; row < relayed_rows; row += 2) {
            if (number % (2 * vectors) == 0) {
                inputs[row + step / 2] = load_in_order(&relay[row + step / 2]);
            }
        }
        UNROLLED for (size_t row = 0; row < rows; row += 2) {
            vint *sum = &set[(row + step % 2) * vectors + number % vectors];
            *sum = multiply_pairs(type, *sum, inputs[row + step / 2], weights[number]);
            if (row == 0 && number + lead < count) {
                weights[number + lead] = load_whole_weights(tile, vectors, number + lead);
            }
        }
    }
}

#endif
