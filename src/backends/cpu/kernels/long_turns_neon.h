/* A tile's turns over bytes where there is no dot product, and the order of their weights.
 *
 * Bytes are multiplied into 16 bits, and each two neighbours are added to a channel's sum. So a
 * step counts as two halves, and a vector of steps as eight. Each product is added only after a few
 * more have begun.
 */
#ifndef ULNA_KERNELS_LONG_TURNS_NEON_H
#define ULNA_KERNELS_LONG_TURNS_NEON_H

#include "turns_neon.h"

INLINE bool multiplies_long(ulna_type type) {
    return type == ULNA_INT8 && !HAS_DOT_PRODUCT;
}

/* Lane i takes the 16 bits of lane i ^ mask, for a mask of 1 to 3. */
INLINE vint swap_shorts(vint x, size_t mask) {
    const int16x8_t shorts = (int16x8_t)x;
    return mask == 2 ? vint_swap_lanes(x, 1)
                     : (vint)(mask == 1 ? vrev32q_s16(shorts) : vrev64q_s16(shorts));
}

/* The same, held between its neighbours: done any sooner, it would need one more register. */
INLINE vint swap_shorts_in_order(vint x, size_t mask) {
    __asm__ volatile("" : "+w"(x));
    return in_order(swap_shorts(x, mask));
}

/* In round r, channel c meets the halves numbered c ^ r and four more. This gives a vector of steps
 * that order, with a round in the place of each step. */
INLINE void skew_steps(int32_t *step, size_t vectors, size_t sets) {
    for (int32_t *first = step; first < step + vectors * LANES; first += LANES) {
        vint rounds[LANES];
        UNROLLED for (size_t index = 0; index < 2; index++) {
            const int16x8x2_t halves =
                vuzpq_s16((int16x8_t)vint_load(first + index * vectors * LANES),
                          (int16x8_t)vint_load(first + (index + 2) * vectors * LANES));
            rounds[2 * index] = (vint)halves.val[0];
            rounds[2 * index + 1] = (vint)halves.val[1];
        }
        UNROLLED for (size_t bit = 1; bit < LANES; bit *= 2) {
            const int16x8_t channels = {0, 1, 2, 3, 0, 1, 2, 3};
            const vint has_bit = (vint)((channels & (int16_t)bit) != 0);
            UNROLLED for (size_t index = 0; index < 2; index++) {
                vint *lower = &rounds[index * 2 / bit];
                const vint difference = (lower[0] ^ lower[bit]) & has_bit;
                lower[0] ^= difference;
                lower[bit] ^= difference;
            }
        }
        UNROLLED for (size_t round = 0; round < LANES; round++) {
            vint_store(first + round * vectors * LANES,
                       round % sets == 0 ? rounds[round] : swap_shorts(rounds[round], 1));
        }
    }
}

/* Takes a vector of steps, in the rounds of skew_steps. Between rounds each row's inputs change
 * lanes, which is far less work than repeating each half across a register. With two sets of sums
 * they change only once: the odd rounds go to the second set, whose neighbouring channels are
 * swapped instead. */
INLINE void multiply_skewed(const tile_state *tile, size_t rows, size_t vectors, size_t sets,
                            vint *sums) {
    const size_t count = LANES * vectors;
    const size_t early_rows = ulna_min_size(rows, LOAD_CYCLES - 1);
    vint inputs[MOST_ROWS];
    vint weights[MOST_TURN_WEIGHTS];
    int16x8_t products[PENDING_PRODUCTS];
    vint *places[PENDING_PRODUCTS];
    weights[0] = load_whole_weights(tile, vectors, 0);
    UNROLLED for (size_t row = 0; row < early_rows; row++) {
        inputs[row] = load_inputs(tile, row, LANES);
    }
    UNROLLED for (size_t number = 0; number < count; number++) {
        const size_t round = number / vectors;
        const bool changes_lanes = (number + 1) % (sets * vectors) == 0 && number + 1 < count;
        UNROLLED for (size_t line = 0; line < 2 * rows; line++) {
            const size_t row = line % rows;
            const size_t index = number * 2 * rows + line;
            const size_t slot = index % PENDING_PRODUCTS;
            if (index >= PENDING_PRODUCTS) {
                *places[slot] = add_products(*places[slot], products[slot]);
            }
            products[slot] = multiply_bytes(weights[number], inputs[row], line / rows);
            places[slot] = &sums[(round % sets * rows + row) * vectors + number % vectors];
            if (index + early_rows < rows) {
                inputs[row + early_rows] = load_inputs(tile, row + early_rows, LANES);
            }
            if (line == 0 && number + 1 < count) {
                weights[number + 1] = load_whole_weights(tile, vectors, number + 1);
            }
            if (changes_lanes && line >= rows) {
                inputs[row] = swap_shorts_in_order(inputs[row], (round + 1 - sets) ^ (round + 1));
            }
        }
    }
    UNROLLED for (size_t index = 0; index < PENDING_PRODUCTS; index++) {
        const size_t slot = (count * 2 * rows + index) % PENDING_PRODUCTS;
        *places[slot] = add_products(*places[slot], products[slot]);
    }
}

/* Takes one step. Each row has a pointer of its own, which the loads advance. */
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
