/* The 8-bit matrix and depthwise kernels, and the staging of their inputs. */
#include "tables.h"
#include "tiles.h"

enum { GROUP_SIZE = 4, INPUT_SIZE = GROUP_SIZE / DOT_DEPTH };

#define WEIGHT_VECTOR_SIZE (LANES * DOT_DEPTH)

/* Requantises four vectors of sums to a vector of bytes. */
INLINE vbytes requantize(const ulna_integer_epilogue *epilogue, const vint sums[4],
                         const vfloat scales[4]) {
    const vfloat highest = vfloat_splat((float)(epilogue->highest - epilogue->zero_point));
    vint steps[4];
    UNROLLED for (size_t index = 0; index < 4; index++) {
        steps[index] =
            vint_from_nearest(vfloat_min(highest, vfloat_from_int(sums[index]) * scales[index]));
    }
    return vbytes_narrow(steps, epilogue->zero_point, epilogue->lowest) ^ epilogue->flip;
}

/* For a tile whose last vector is not whole: takes each row's sums by themselves. */
INLINE void finish_ragged(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                          const vint *sums) {
    const ulna_product_block *block = column->block;
    const float *scale = block->integers->scales + block->first_channel + column->channel;
    UNROLLED for (size_t row = 0; row < rows; row++) {
        uint8_t *pixel =
            (uint8_t *)block->output + block->output_offsets[first_row + row] + column->channel;
        UNROLLED for (size_t first = 0; first < vectors; first += 4) {
            vint four[4];
            vfloat scales[4];
            UNROLLED for (size_t index = 0; index < 4; index++) {
                const size_t vector = ulna_min_size(first + index, vectors - 1);
                four[index] = sums[row * vectors + vector];
                scales[index] = vfloat_load(scale + vector * LANES);
            }
            vbytes_store_upto(pixel + first * LANES, requantize(block->integers, four, scales),
                              column->channels - first * LANES);
        }
    }
}

/* Takes the sums four at a time, across rows where the tile is narrow. */
INLINE void finish_whole(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                         const vint *sums) {
    const ulna_product_block *block = column->block;
    const ulna_integer_epilogue epilogue = *block->integers;
    const float *scale = epilogue.scales + block->first_channel + column->channel;
    const uint32_t *offsets = block->output_offsets + first_row;
    uint8_t *output = (uint8_t *)block->output + column->channel;
    const size_t count = rows * vectors;
    const size_t piece = vectors % 4 == 0 ? 4 : 2 - vectors % 2; /* vectors that one store takes */
    UNROLLED for (size_t first = 0; first < count; first += 4) {
        vint four[4];
        vfloat scales[4];
        UNROLLED for (size_t index = 0; index < 4; index++) {
            const size_t sum = first + index < count ? first + index : first + index % piece;
            four[index] = sums[sum];
            scales[index] = vfloat_load(scale + sum % vectors * LANES);
        }
        const vbytes bytes = requantize(&epilogue, four, scales);
        UNROLLED for (size_t index = 0; index < 4; index += piece) {
            const size_t sum = first + index;
            if (sum < count) {
                vbytes_store_quarters(output + offsets[sum / vectors] + sum % vectors * LANES,
                                      bytes, index, piece);
            }
        }
    }
}

INLINE void start_sums(const tile_column *column, size_t first_row, size_t rows, size_t vectors,
                       vint *sums) {
    const ulna_product_block *block = column->block;
    const size_t channel = block->first_channel + column->channel;
    UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
        sums[index] = vint_load(block->integers->bias + channel + index % vectors * LANES);
    }
    if (block->row_sums != NULL) {
        UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
            const vint factors =
                vint_load(block->integers->row_factors + channel + index % vectors * LANES);
            sums[index] += factors * block->row_sums[first_row + index / vectors];
        }
    }
}

INLINE void multiply_step(tile_state *tile, size_t offset, size_t rows, size_t vectors,
                          void *registers) {
    vint *sums = registers;
    vgroups weights[WIDE_VECTORS];
    UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
        weights[vector] =
            vgroups_load_weights(tile_weights(tile, WEIGHT_VECTOR_SIZE, vectors, vector));
    }
    UNROLLED for (size_t row = 0; row < rows; row++) {
        const vgroups input = vgroups_splat(tile->inputs[row] + offset);
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            sums[row * vectors + vector] =
                vdot(sums[row * vectors + vector], input, weights[vector]);
        }
    }
    tile->weights += tile_panel_vectors(vectors) * WEIGHT_VECTOR_SIZE;
}

INLINE void accumulate_depthwise(const tile_column *column, const uint8_t *const *inputs,
                                 size_t rows, size_t vectors, vint *sums) {
    const ulna_product_block *block = column->block;
    const uint8_t *weights = column->weights;
    size_t segment = 0;
    do {
        const size_t offset = block->segment_offsets[segment];
        UNROLLED for (size_t vector = 0; vector < vectors; vector++) {
            const vgroups tap = vgroups_load(weights + vector * VECTOR_BYTES);
            UNROLLED for (size_t row = 0; row < rows; row++) {
                sums[row * vectors + vector] =
                    vdot(sums[row * vectors + vector],
                         vgroups_load(inputs[row] + offset + vector * VECTOR_BYTES), tap);
            }
        }
        weights += vectors * VECTOR_BYTES;
    } while (++segment < block->segment_count);
}

INLINE void integer_tiles(const tile_column *given, size_t rows, size_t vectors,
                          bool is_depthwise) {
    /* Copies, which the compiler knows that no store can change. */
    const ulna_integer_epilogue epilogue = *given->block->integers;
    ulna_product_block own_block = *given->block;
    tile_column own = *given;
    tile_column *column = &own;
    const ulna_product_block *block = &own_block;
    own_block.integers = &epilogue;
    own.block = block;
    const uint8_t *input =
        (const uint8_t *)block->input + (is_depthwise ? column->channel * GROUP_SIZE : 0);
    for (size_t first_row = column->first_row; first_row < column->end_row; first_row += rows) {
        tile_state tile = start_tile(column, input, first_row, rows);
        vint sums[TILE_SUMS];
        start_sums(column, first_row, rows, vectors, sums);
        if (is_depthwise) {
            accumulate_depthwise(column, tile.inputs, rows, vectors, sums);
        } else {
            accumulate(multiply_step, column, &tile, rows, vectors, sums);
        }
        if (epilogue.scales == NULL) {
            vfloat words[TILE_SUMS];
            UNROLLED for (size_t index = 0; index < rows * vectors; index++) {
                words[index] = (vfloat)sums[index];
            }
            store_words(column, first_row, rows, vectors, words);
        } else if (__builtin_expect(column->channels == vectors * LANES, 1)) {
            finish_whole(column, first_row, rows, vectors, sums);
        } else {
            finish_ragged(column, first_row, rows, vectors, sums);
        }
    }
}

INLINE void dense_tiles(const tile_column *column, size_t rows, size_t vectors) {
    integer_tiles(column, rows, vectors, false);
}

INLINE void depthwise_tiles(const tile_column *column, size_t rows, size_t vectors) {
    integer_tiles(column, rows, vectors, true);
}

DEFINE_TILES(dense_tiles, TILE_VECTORS)
DEFINE_TILES(depthwise_tiles, TILE_VECTORS)

static void wide_tile(const tile_column *column) {
    dense_tiles(column, 1, WIDE_VECTORS);
}

static void multiply(const ulna_product_block *block) {
    static const tile_set TILES = {
        {TILE_VECTORS, TILE_VECTORS}, WEIGHT_VECTOR_SIZE, TILE_TABLE(dense_tiles), wide_tile};
    run_tiles(&TILES, block);
}

static void multiply_depthwise(const ulna_product_block *block) {
    static const tile_set TILES = {
        {TILE_VECTORS, TILE_VECTORS}, VECTOR_BYTES, TILE_TABLE(depthwise_tiles), NULL};
    run_tiles(&TILES, block);
}

INLINE vbytes load_before(const uint8_t *source, const void *limit) {
    return vbytes_load_upto(source, (size_t)((const uint8_t *)limit - source));
}

static void stage(const ulna_staging *staging) {
    const ulna_staging own = *staging;
    for (ptrdiff_t run = 0; run < (ptrdiff_t)own.runs.count; run++) {
        const uint8_t *source = (const uint8_t *)own.runs.source + run * own.runs.source_stride;
        uint8_t *target = (uint8_t *)own.runs.target + run * own.runs.target_stride;
        for (size_t done = 0; done < own.runs.size; done += VECTOR_BYTES) {
            vgroups_store_bytes(target + done * INPUT_SIZE,
                                load_before(source + done, own.limit) ^ own.flip);
        }
    }
}

static void stage_interleaved(const ulna_staging *staging,
                              const ulna_interleaved_rows *interleaved) {
    const ulna_staging own = *staging;
    const ulna_interleaved_rows rows = *interleaved;
    for (ptrdiff_t run = 0; run < (ptrdiff_t)own.runs.count; run++) {
        const uint8_t *source = (const uint8_t *)own.runs.source + run * own.runs.source_stride;
        uint8_t *target = (uint8_t *)own.runs.target + run * own.runs.target_stride;
        for (size_t done = 0; done < own.runs.size; done += VECTOR_BYTES) {
            vbytes bytes[DOT_DEPTH];
            UNROLLED for (size_t row = 0; row < DOT_DEPTH; row++) {
                bytes[row] = rows.is_padding[row]
                                 ? vbytes_splat(rows.padding)
                                 : load_before(source + rows.offsets[row] + done, own.limit);
                bytes[row] ^= own.flip;
            }
            vgroups_store_interleaved(target + done * GROUP_SIZE, bytes);
        }
    }
}

static void sum_rows(const ulna_product_block *block, size_t length, int32_t *sums) {
    /* Weights of 1, ending where a segment does: for its whole vectors, then for the rest. */
    int8_t ones[2][WEIGHT_VECTOR_SIZE] = {{0}};
    const size_t whole = (length - 1) / WEIGHT_VECTOR_SIZE;
    memset(ones[0], 1, WEIGHT_VECTOR_SIZE);
    memset(ones[1], 1, length - whole * WEIGHT_VECTOR_SIZE);
    const vgroups all = vgroups_load_weights(ones[0]);
    const vgroups last = vgroups_load_weights(ones[1]);
    for (size_t row = 0; row < block->rows; row++) {
        vint lanes = {0};
        for (size_t segment = 0; segment < block->segment_count; segment++) {
            const uint8_t *input = (const uint8_t *)block->input + block->input_offsets[row] +
                                   block->segment_offsets[segment];
            for (size_t vector = 0; vector < whole; vector++) {
                lanes = vdot(lanes, vgroups_load(input + vector * VECTOR_BYTES), all);
            }
            lanes = vdot(lanes, vgroups_load(input + whole * VECTOR_BYTES), last);
        }
        for (size_t distance = LANES / 2; distance > 0; distance /= 2) {
            lanes += vint_swap_lanes(lanes, distance);
        }
        sums[row] = lanes[0];
    }
}

static void rescale(const ulna_rescaling *given, void *sums, size_t channels) {
    const ulna_rescaling rescaling = *given;
    for (size_t done = 0; done < channels; done += LANES) {
        float *place = (float *)sums + done;
        const vint sum = (vint)vfloat_load_upto(place, channels - done) -
                         vint_load(rescaling.weight_sums + done) * rescaling.zero_point;
        const vfloat scale = rescaling.scale * vfloat_load(rescaling.weight_scales + done);
        vfloat_store_upto(place, vfloat_from_int(sum) * scale + vfloat_load(rescaling.bias + done),
                          channels - done);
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
        vint lanes = {0};
        for (size_t step = 0; step < steps; step++) {
            lanes =
                vdot(lanes, vgroups_splat(&ones),
                     vgroups_load_weights(panel + (step * vectors + vector) * WEIGHT_VECTOR_SIZE));
        }
        vint_store(sums + vector * LANES, lanes);
    }
}

const ulna_integer_product_kernels TARGETED(integer_products) = {
    .panels = {TILE_VECTORS, TILE_VECTORS},
    .depth = DOT_DEPTH,
    .inputs_are_signed = DOT_INPUTS_ARE_SIGNED,
    .multiply = multiply,
    .multiply_depthwise = multiply_depthwise,
    .stage = stage,
    .stage_interleaved = stage_interleaved,
    .sum_rows = sum_rows,
    .rescale = rescale,
    .widen = widen,
    .unpack_nibbles = unpack_nibbles,
    .finish_panel = finish_panel,
};
