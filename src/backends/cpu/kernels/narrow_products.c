/* The float matrix kernel for few channels. Each output has a vector of partial sums, and a tile
 * has as many outputs as a vector has lanes, so that they fold into one. */
#include "epilogue.h"
#include "folding.h"
#include "tables.h"

enum { MOST_CHANNELS = 4 };

/* Some channels of a block. Each row takes `pitch` lanes of a tile's result. */
typedef struct strip {
    ulna_product_block block;
    size_t channel_size; /* of the weights, in floats */
    ulna_float_epilogue epilogue;
    float bias[LANES];
    float slopes[LANES];
} strip;

INLINE void add_step(const strip *own, const uint8_t *input, const uint32_t *offsets,
                     const float *weights, size_t count, size_t channels, size_t pitch,
                     vfloat *sums) {
    vfloat factors[MOST_CHANNELS];
    UNROLLED for (size_t channel = 0; channel < channels; channel++) {
        factors[channel] = vfloat_load(weights + channel * own->channel_size);
    }
    const size_t rows = LANES / pitch;
    UNROLLED for (size_t row = 0; row < rows; row++) {
        vfloat values = vfloat_load_upto(input + offsets[row], count);
        KEEP_IN_REGISTER(values);
        UNROLLED for (size_t channel = 0; channel < channels; channel++) {
            sums[row * pitch + channel] =
                vfloat_fma(values, factors[channel], sums[row * pitch + channel]);
        }
    }
}

INLINE vfloat sum_tile(const strip *own, const uint32_t *offsets, size_t channels, size_t pitch) {
    const ulna_product_block *block = &own->block;
    const float *weights = block->weights;
    vfloat sums[LANES];
    UNROLLED for (size_t index = 0; index < LANES; index++) {
        sums[index] = (vfloat){};
    }
    for (size_t segment = 0; segment < block->segment_count; segment++) {
        const uint8_t *input = (const uint8_t *)block->input + block->segment_offsets[segment];
        size_t left = block->steps;
        for (; left >= LANES; left -= LANES, input += VECTOR_BYTES, weights += LANES) {
            KEEP_AS_IS(input);
            add_step(own, input, offsets, weights, LANES, channels, pitch, sums);
        }
        if (left > 0) {
            add_step(own, input, offsets, weights, left, channels, pitch, sums);
            weights += LANES;
        }
    }
    return fold_each(FLOAT_SUM, sums, LANES);
}

INLINE void multiply_strip(const strip *own, size_t channels, size_t pitch) {
    const ulna_product_block block = own->block;
    const size_t size = channels * sizeof(float);
    for (size_t first = 0; first < block.rows; first += LANES / pitch) {
        const size_t rows = ulna_min_size(LANES / pitch, block.rows - first);
        const uint32_t *offsets = block.input_offsets + first;
        uint32_t last_offsets[LANES];
        if (rows < LANES / pitch) {
            vfloat_store(last_offsets, vfloat_load_part(offsets, rows));
            offsets = last_offsets;
        }
        vfloat sum = sum_tile(own, offsets, channels, pitch) + vfloat_load(own->bias);
        float values[LANES] = {};
        if (block.residual != nullptr) {
            for (size_t row = 0; row < rows; row++) {
                memcpy(values + row * pitch,
                       (const uint8_t *)block.residual + block.output_offsets[first + row], size);
            }
            sum += vfloat_load(values);
        }
        activate(&own->epilogue, 0, 1, 1, &sum);
        vfloat_store(values, sum);
        for (size_t row = 0; row < rows; row++) {
            memcpy((uint8_t *)block.output + block.output_offsets[first + row],
                   values + row * pitch, size);
        }
    }
}

#define STRIP_OF(channels, pitch)                                                                  \
    OUT_OF_LINE void multiply_##channels(const strip *own) {                                       \
        multiply_strip(own, channels, pitch);                                                      \
    }
STRIP_OF(1, 1)
STRIP_OF(2, 2)
STRIP_OF(3, 4)
STRIP_OF(4, 4)

static void multiply(const ulna_product_block *block) {
    static void (*const BY_CHANNELS[MOST_CHANNELS])(const strip *) = {multiply_1, multiply_2,
                                                                      multiply_3, multiply_4};
    const ulna_float_epilogue *floats = block->floats;
    strip own = {*block, block->segment_count * ulna_round_up(block->steps, LANES), *floats};
    own.epilogue.slopes = floats->slopes == nullptr ? nullptr : own.slopes;
    for (size_t done = 0, channels = 0; done < block->channels; done += channels) {
        const size_t left = block->channels - done;
        channels = ulna_divide_up(left, ulna_divide_up(left, MOST_CHANNELS));
        for (size_t lane = 0; lane < LANES; lane++) {
            const size_t channel =
                block->first_channel + done +
                ulna_min_size(lane & (channels == 3 ? 3 : channels - 1), channels - 1);
            own.bias[lane] = floats->bias[channel];
            own.slopes[lane] = floats->slopes == nullptr ? 0 : floats->slopes[channel];
        }
        own.block.weights = (const float *)block->weights + done * own.channel_size;
        own.block.output = (float *)block->output + done;
        own.block.residual =
            block->residual == nullptr ? nullptr : (const float *)block->residual + done;
        BY_CHANNELS[channels - 1](&own);
    }
}

const ulna_narrow_product_kernels TARGETED(narrow_products) = {multiply};
