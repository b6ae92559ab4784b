/* A tile's way through its steps on Neon, and the order of weights that this needs.
 *
 * The leading steps of every segment go a vector at a time. The rest follow one by one.
 */
#ifndef ULNA_KERNELS_STEPS_NEON_H
#define ULNA_KERNELS_STEPS_NEON_H

#include "long_turns_neon.h"
#include "paired_turns_neon.h"

enum {
    /* A wide tile shares out the cost of pairing its inputs. */
    DOT_TILE_VECTORS = HAS_MATRIX_MULTIPLY ? 6 : TILE_VECTORS,
    /* Float16 sums start afresh after a run of steps, and a block of runs is added to the float32
     * sums. Longer runs cost real models more error than their bound allows. */
    FLOAT16_RUN_STEPS = 8,
    FLOAT16_BLOCK_STEPS = 32,
};

/* Armv7 has too few registers to hold a vector of each row's bytes beside their products. */
INLINE bool goes_step_by_step(ulna_type type) {
    return multiplies_long(type) && REGISTERS < 32;
}

/* A tile of one vector may keep a second set of sums: that spares long multiplies most of their
 * changes of lane, and hides the latency of bfloat16's. */
INLINE size_t sets_of_sums(ulna_type type, size_t vectors) {
    const bool gains = multiplies_long(type) ? !goes_step_by_step(type) : type == ULNA_BFLOAT16;
    return vectors == 1 && gains ? 2 : 1;
}

/* Each row takes its sums and, unless it goes step by step, a register of inputs. */
INLINE size_t tile_height(ulna_type type, size_t vectors) {
    const size_t sums = type == ULNA_FLOAT16 ? ulna_round_up(vectors, 2) : vectors;
    const size_t room = REGISTERS - 2 - (multiplies_long(type) ? PENDING_PRODUCTS : 0);
    const size_t rows = goes_step_by_step(type) ? (room - TILE_VECTORS) / sums : room / (sums + 1);
    const size_t height =
        ulna_min_size(ulna_min_size(rows, TILE_SUMS / vectors),
                      goes_in_pairs(type) && vectors == 2 ? TALLEST_TILE : MOST_ROWS);
    return goes_in_pairs(type) ? height - height % 2 : height;
}

/* Pairing the sums and parting them again costs as much as a single turn would save. */
INLINE size_t leading_steps(ulna_type type, size_t segments, size_t steps) {
    const size_t leading = goes_step_by_step(type) ? 0 : steps - steps % LANES;
    return goes_in_pairs(type) && segments * leading <= LANES ? 0 : leading;
}

/* A step's first halves come to lie before its second ones. */
INLINE void part_halves(uint16_t *step, size_t vectors) {
    uint16x4x2_t halves[MOST_VECTORS];
    for (size_t vector = 0; vector < vectors; vector++) {
        halves[vector] = vld2_u16(step + 2 * vector * LANES);
    }
    for (size_t vector = 0; vector < vectors; vector++) {
        vst1_u16(step + vector * LANES, halves[vector].val[0]);
        vst1_u16(step + (vectors + vector) * LANES, halves[vector].val[1]);
    }
}

INLINE void arrange_steps(ulna_type type, void *panel, size_t vectors, size_t segments,
                          size_t steps) {
    const size_t leading = leading_steps(type, segments, steps);
    const size_t skewed = multiplies_long(type) ? leading : 0;
    for (size_t segment = 0; segment < segments; segment++) {
        int32_t *first = (int32_t *)panel + segment * steps * vectors * LANES;
        for (size_t step = 0; goes_in_pairs(type) && step < leading; step += 2) {
            pair_steps(first + step * vectors * LANES, vectors);
        }
        for (size_t step = 0; step < skewed; step += LANES) {
            skew_steps(first + step * vectors * LANES, vectors, sets_of_sums(type, vectors));
        }
        for (size_t step = skewed; goes_by_halves(type) && step < steps; step++) {
            part_halves((uint16_t *)(first + step * vectors * LANES), vectors);
        }
    }
}

/* Some steps of every segment, and how many of them a turn takes. */
typedef struct pass {
    ulna_type type;
    size_t first;
    size_t count;
    size_t turn;
    size_t rows;
    size_t vectors;
} pass;

INLINE void take_turns(pass own, size_t steps, tile_column *column, tile_state *tile, vint *sums) {
    const uint8_t *end = tile->input + steps * STEP_SIZE;
    const size_t ahead_step = ulna_min_size(column->ahead_step * own.turn, CACHE_LINE);
    const size_t sets = sets_of_sums(own.type, own.vectors);
    vint relay_room[TALLEST_TILE];
    vint *relay = relay_room;
    const uint8_t *sources[TALLEST_TILE];
    UNROLLED for (size_t row = 0; row < own.rows; row++) {
        sources[row] = tile->input + tile->offsets[row];
    }
    if (goes_in_pairs(own.type)) {
        KEEP_AS_IS(relay); /* which tells the relay from a spill */
    }
    do {
        if (multiplies_long(own.type) && own.turn == LANES) {
            multiply_skewed(tile, own.rows, own.vectors, sets, sums);
        } else if (multiplies_long(own.type)) {
            multiply_long(tile, sources, own.rows, own.vectors, sums);
        } else if (goes_in_pairs(own.type) && own.turn == LANES) {
            multiply_in_pairs(own.type, tile, relay, own.rows, own.vectors, sets, sums);
        } else {
            multiply_by_lanes(own.type, tile, own.turn, own.rows, own.vectors, sums);
        }
        /* A Cortex-A55 issues the two additions in one cycle, if they are neighbours. */
        __asm__ volatile("" : "+r"(tile->input), "+r"(tile->weights));
        tile->weights += own.turn * tile_panel_vectors(own.vectors) * VECTOR_BYTES;
        tile->input += own.turn * STEP_SIZE;
        /* No panel follows one of a single vector. */
        if (own.vectors != WIDE_VECTORS && own.vectors > 1) {
            prefetch(column->ahead);
            column->ahead += ahead_step;
        }
    } while (tile->input != end);
}

INLINE void take_float16_runs(pass own, size_t steps, tile_column *column, tile_state *tile,
                              vint *sums) {
    for (size_t done = 0; done < steps; done += FLOAT16_RUN_STEPS) {
        vint run[TILE_SUMS] = {};
        take_turns(own, ulna_min_size(steps - done, FLOAT16_RUN_STEPS), column, tile, run);
        UNROLLED for (size_t index = 0; index < own.rows * columns_of(own.type, own.vectors);
                      index++) {
            sums[index] = add_float16(sums[index], run[index]);
        }
    }
}

/* The float32 sums stay in memory, which leaves the registers to the block's own. */
INLINE void take_float16_blocks(pass own, tile_column *column, tile_state *tile, vint *totals) {
    const size_t columns = columns_of(own.type, own.vectors);
    for (size_t done = 0; done < own.count; done += FLOAT16_BLOCK_STEPS) {
        vint sums[TILE_SUMS] = {};
        take_float16_runs(own, ulna_min_size(own.count - done, FLOAT16_BLOCK_STEPS), column, tile,
                          sums);
        __asm__("" : : "r"(totals) : "memory");
        UNROLLED for (size_t index = 0; index < own.rows * own.vectors; index++) {
            const size_t vector = index % own.vectors;
            const vint both = sums[index / own.vectors * columns + vector / 2];
            totals[index] = (vint)((vfloat)totals[index] + widen_float16(both, vector % 2));
        }
        __asm__("" : : "r"(totals) : "memory");
    }
}

INLINE void take_pass(pass own, tile_column *column, tile_state tile, vint *sums) {
    const ulna_product_block *block = column->block;
    const size_t step_size = tile_panel_vectors(own.vectors) * VECTOR_BYTES;
    tile.weights += own.first * step_size;
    for (size_t segment = 0; segment < block->segment_count; segment++) {
        tile.input =
            (const uint8_t *)block->input + block->segment_offsets[segment] + own.first * STEP_SIZE;
        if (own.type == ULNA_FLOAT16) {
            take_float16_blocks(own, column, &tile, sums);
        } else {
            take_turns(own, own.count, column, &tile, sums);
        }
        tile.weights += (block->steps - own.count) * step_size;
    }
}

INLINE vint join_sums(ulna_type type, vint first, vint second) {
    return multiplies_long(type) ? first + vint_swap_lanes(second, 1)
                                 : (vint)((vfloat)first + (vfloat)second);
}

INLINE void accumulate(ulna_type type, tile_column *column, size_t first_row, size_t rows,
                       size_t vectors, void *registers) {
    const tile_state tile = start_tile(column, first_row, rows);
    const size_t steps = column->block->steps;
    const size_t leading = leading_steps(type, column->block->segment_count, steps);
    const size_t paired_rows = goes_in_pairs(type) ? rows : 0;
    const size_t count = (rows + paired_rows % 2) * vectors;
    const size_t sets = sets_of_sums(type, vectors);
    vint sums[TILE_SUMS];
    UNROLLED for (size_t index = 0; index < sets * count; index++) {
        sums[index] = index < rows * vectors ? vint_load((vint *)registers + index) : (vint){};
    }
    if (leading > 0) {
        swap_pairs(paired_rows, vectors, sums);
        take_pass((pass){type, 0, leading, LANES, rows, vectors}, column, tile, sums);
        UNROLLED for (size_t index = count; index < sets * count; index++) {
            sums[index - count] = join_sums(type, sums[index - count], sums[index]);
        }
        swap_pairs(paired_rows, vectors, sums);
    }
    if (leading < steps) {
        take_pass((pass){type, leading, steps - leading, 1, rows, vectors}, column, tile, sums);
    }
    UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
        vint_store((vint *)registers + index, sums[index]);
    }
}

#endif
