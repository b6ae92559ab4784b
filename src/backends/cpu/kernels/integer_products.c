/* The 8-bit matrix kernel, and what prepares and finishes its sums. */
#include "folding.h"
#include "requantize.h"
#include "staging.h"
#include "tables.h"
#include "tiles.h"

/* For a tile whose last vector is not whole. Its bytes lie row after row, `pitch` apart. */
INLINE void store_ragged(const tile_column *column, size_t first_row, size_t rows, size_t pitch,
                         const uint8_t *bytes) {
    enum { PIECE = VECTOR_BYTES > 16 ? 32 : 16 };
    const ulna_product_block *block = column->block;
    uint8_t *output = (uint8_t *)block->output + column->channel;
    for (size_t row = first_row; row < first_row + rows; row++, bytes += pitch) {
        uint8_t *pixel = output + block->output_offsets[row];
        size_t done = 0;
        for (; pitch > PIECE && done + PIECE <= column->channels; done += PIECE) {
            memcpy(pixel + done, bytes + done, PIECE);
            KEEP_AS_IS(done);
        }
        copy_short(pixel + done, bytes + done, column->channels - done);
        KEEP_AS_IS(row);
    }
}

/* Takes the sums four at a time, across rows where the tile is narrow. */
INLINE void finish_bytes(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                         const vint *sums) {
    const ulna_product_block *block = column->block;
    const float *scale = block->integers->scales + block->first_channel + column->channel;
    const size_t count = rows * vectors;
    const size_t piece = vectors % 4 == 0 ? 4 : 2 - vectors % 2; /* vectors that one store takes */
    vint steps[TILE_SUMS];
    UNROLLED for (size_t index = 0; index < (count + 3) / 4 * 4; index++) {
        const size_t sum = index < count ? index : index / 4 * 4 + index % piece;
        steps[index] = scale_sums(sums[sum], vfloat_load(scale + sum % vectors * LANES));
    }
    vbytes bytes[TILE_SUMS / 4];
    narrow_steps(block->integers, byte_finish_of(block->integers), false, steps, (count + 3) / 4,
                 bytes);
    if (__builtin_expect(column->channels != vectors * LANES, 0)) {
        uint8_t spilled[sizeof bytes];
        UNROLLED for (size_t first = 0; first < count; first += 4) {
            vbytes_store(spilled + first * LANES, bytes[first / 4]);
        }
        store_ragged(column, first_row, rows, vectors * LANES, spilled);
        return;
    }
    uint8_t *output = (uint8_t *)block->output + column->channel;
    UNROLLED for (size_t sum = 0; sum < count; sum += piece) {
        vbytes_store_quarters(output + block->output_offsets[first_row + sum / vectors] +
                                  sum % vectors * LANES,
                              bytes[sum / 4], sum % 4, piece);
    }
}

INLINE void add_row_sums(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                         vint *sums) {
    const ulna_product_block *block = column->block;
    const int32_t *row_sums = block->row_sums + first_row;
    if (block->integers->row_factors == nullptr) {
        UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
            sums[index] += row_sums[index / vectors];
        }
        return;
    }
    const int32_t *factors = block->integers->row_factors + block->first_channel + column->channel;
    UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
        sums[index] += vint_load(factors + index % vectors * LANES) * row_sums[index / vectors];
    }
}

INLINE void integer_tiles(const tile_column *given, size_t rows, size_t vectors) {
    /* Copies, which the compiler knows that no store can change. */
    const ulna_integer_epilogue epilogue = *given->block->integers;
    ulna_product_block block = *given->block;
    tile_column own = *given;
    tile_column *column = &own;
    block.integers = &epilogue;
    own.block = &block;
    const int32_t *bias = epilogue.bias + block.first_channel + column->channel;
    for (size_t first_row = column->first_row; first_row < column->end_row; first_row += rows) {
        vint sums[TILE_SUMS];
        UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
            sums[index] = vint_load(bias + index % vectors * LANES);
        }
        accumulate(ULNA_INT8, column, first_row, rows, vectors, sums);
        if (block.row_sums != nullptr) {
            add_row_sums(column, first_row, rows, vectors, sums);
        }
        if (__builtin_expect(epilogue.scales != nullptr, 1)) {
            finish_bytes(column, first_row, rows, vectors, sums);
        } else {
            vfloat words[TILE_SUMS];
            UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
                words[index] = (vfloat)sums[index];
            }
            store_words(column, first_row, rows, vectors, words);
        }
    }
}

DEFINE_TILES(integer_tiles, ULNA_INT8, DOT_TILE_VECTORS)

static void wide_tile(const tile_column *column) {
    integer_tiles(column, 1, WIDE_VECTORS);
}

static void multiply(const ulna_product_block *block) {
    static const tile_set TILES = {ULNA_INT8,
                                   {DOT_TILE_VECTORS, DOT_TILE_VECTORS},
                                   WEIGHT_VECTOR_SIZE,
                                   TILE_TABLE(integer_tiles),
                                   wide_tile};
    run_tiles(&TILES, block);
}

INLINE void store_inputs(void *target, const vbytes *rows) {
    vgroups_store_bytes(target, rows[0]);
}

static void stage(const ulna_staging *staging) {
    stage_as((staged_form){1, VECTOR_BYTES * STEP_SIZE / DOT_DEPTH, true, store_inputs}, staging);
}

static void sum_rows(const ulna_product_block *given, size_t length, int32_t factor,
                     int32_t *sums) {
    const ulna_product_block block = *given;
    /* Weights of 1, ending where a segment does: for its whole vectors, then for the rest. */
    int8_t ones[2 * WEIGHT_VECTOR_SIZE] = {};
    memset(ones, 1, WEIGHT_VECTOR_SIZE);
    const size_t whole = (length - 1) / WEIGHT_VECTOR_SIZE;
    const vgroups all = vgroups_load_weights(ones);
    const vgroups last = vgroups_load_weights(ones + ((whole + 1) * WEIGHT_VECTOR_SIZE - length));
    for (size_t first = 0; first < block.rows; first += LANES) {
        uint32_t last_offsets[LANES];
        const uint32_t *offsets = block.input_offsets + first;
        if (block.rows - first < LANES) {
            vfloat_store(last_offsets, vfloat_load_part(offsets, block.rows - first));
            offsets = last_offsets;
        }
        vint lanes[LANES] = {};
        for (size_t segment = 0; segment < block.segment_count; segment++) {
            const uint8_t *input = (const uint8_t *)block.input + block.segment_offsets[segment];
            for (size_t vector = 0; vector <= whole; vector++, input += VECTOR_BYTES) {
                const vgroups weights = vector < whole ? all : last;
                UNROLLED for (size_t row = 0; row < LANES; row++) {
                    lanes[row] = vdot(lanes[row], vgroups_load(input + offsets[row]), weights);
                }
            }
        }
        vfloat words[LANES];
        memcpy(words, lanes, sizeof words);
        vint_store(sums + first,
                   (vint)fold_each((folding){ULNA_FOLD_SUM, ULNA_INT32}, words, LANES) * factor);
    }
}

static void rescale(const ulna_rescaling *given, void *sums, ulna_span pixels, size_t channels) {
    const ulna_rescaling rescaling = *given;
    for (size_t pixel = 0; pixel < pixels.count; pixel++) {
        const ulna_dynamic_range range = rescaling.ranges[pixel * rescaling.range_step];
        for (size_t done = 0; done < channels; done += LANES) {
            float *place = (float *)sums + pixel * pixels.stride + done;
            const vint sum = (vint)vfloat_load_upto(place, channels - done) -
                             vint_load(rescaling.weight_sums + done) * range.zero_point;
            const vfloat scale = range.scale * vfloat_load(rescaling.weight_scales + done);
            vfloat_store_upto(place,
                              vfloat_from_int(sum) * scale + vfloat_load(rescaling.bias + done),
                              channels - done);
        }
    }
}

INLINE void widen_terms(ulna_widening widening, size_t terms, size_t channels,
                        float *restrict results) {
    for (size_t channel = 0; channel < channels; channel++) {
        double sum = 0;
        UNROLLED for (size_t term = 0; term < terms; term++) {
            sum += widening.sums[term][channel] * widening.factors[term];
        }
        results[channel] = (float)(sum + widening.bias[channel]) * widening.scales[channel];
    }
}

static void widen(const ulna_widening *widening, size_t channels, float *results) {
    if (widening->terms == 1) {
        widen_terms(*widening, 1, channels, results);
    } else if (widening->terms == 2) {
        widen_terms(*widening, 2, channels, results);
    } else {
        widen_terms(*widening, 4, channels, results);
    }
}

static void unpack_nibbles(const uint8_t *nibbles, size_t size, int8_t *weights) {
    for (size_t done = 0; done < size; done += VECTOR_BYTES) {
        const vbytes biased = vbytes_load_upto(nibbles + done, size - done) ^ 0x88;
        vbytes_store_upto(weights + done, (biased & 0xF) - 8, size - done);
        vbytes_store_upto(weights + size + done, ((vbytes)((vuint)biased >> 4) & 0xF) - 8,
                          size - done);
    }
}

static void finish_panel(int8_t *panel, size_t vectors, size_t steps, uint8_t flip, int32_t *sums) {
    for (size_t index = 0; flip != 0 && index < vectors * steps * WEIGHT_VECTOR_SIZE; index++) {
        panel[index] = (int8_t)(panel[index] ^ flip);
    }
    const uint32_t ones = DOT_DEPTH == 2 ? 0x00010001 : 0x01010101;
    for (size_t vector = 0; vector < vectors; vector++) {
        vint lanes = {};
        for (size_t step = 0; step < steps; step++) {
            lanes =
                vdot(lanes, vgroups_splat(&ones),
                     vgroups_load_weights(panel + (step * vectors + vector) * WEIGHT_VECTOR_SIZE));
        }
        vint_store(sums + vector * LANES, lanes);
    }
}

static void arrange(void *panel, size_t vectors, size_t segments, size_t steps) {
    arrange_steps(ULNA_INT8, panel, vectors, segments, steps);
}

const ulna_integer_product_kernels TARGETED(integer_products) = {
    .panels = {DOT_TILE_VECTORS, DOT_TILE_VECTORS, arrange},
    .depth = DOT_DEPTH,
    .inputs_are_signed = DOT_INPUTS_ARE_SIGNED,
    .multiply = multiply,
    .stage = stage,
    .sum_rows = sum_rows,
    .rescale = rescale,
    .widen = widen,
    .unpack_nibbles = unpack_nibbles,
    .finish_panel = finish_panel,
};
