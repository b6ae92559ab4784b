/* Packing weights into the panels that the matrix kernels read. */
#include <string.h>

#include "backends/cpu/products/dense.h"
#include "graph/elements.h"

ulna_dense_layout ulna_dense_layout_of(const ulna_part *part) {
    const ulna_kernels *kernels = part->convolution->kernels;
    const ulna_geometry *geometry = &part->convolution->geometry;
    const ulna_part_axis *width = &part->axes[ULNA_WIDTH];
    const bool is_integer = ulna_part_is_integer(part);
    ulna_dense_layout layout = {
        .panels = is_integer ? kernels->integer_products->panels : part->floats->panels,
        .group_depth = is_integer ? kernels->integer_products->depth : part->floats->depth,
        .depth = (size_t)(geometry->input_channels / geometry->groups),
        .taps_a_segment = width->dilation == 1 && !ulna_taps_are_sparse(width) ? width->size : 1};
    const size_t taps = part->axes[ULNA_DEPTH].size * part->axes[ULNA_HEIGHT].size * width->size;
    layout.has_nibbles = is_integer && part->convolution->weights.tensor.type == ULNA_INT4 &&
                         part->convolution->weights.place == ULNA_SLOT_FIXED;
    layout.step_size = is_integer ? layout.group_depth : sizeof(float);
    layout.segments = layout.depth == 0 ? 0 : taps / layout.taps_a_segment;
    layout.steps = ulna_divide_up(layout.taps_a_segment * layout.depth, layout.group_depth);
    return layout;
}

/* The weights of one tap for a run of a panel's channels. */
typedef struct weight_block {
    const ulna_part *part;
    const ulna_dense_layout *layout;
    const ulna_tensor *weights;
    size_t source; /* the first weight's index */
    size_t first_channel;
    size_t channels;
    bool is_missing;    /* the merged output does not meet this tap */
    uint8_t *target;    /* the run's first channel, at the start of the segment */
    size_t first_place; /* in the segment */
    size_t step_stride;
} weight_block;

static uint8_t *place_in(const weight_block *block, size_t depth) {
    const size_t place = block->first_place + depth;
    return block->target + place / block->layout->group_depth * block->step_stride +
           place % block->layout->group_depth;
}

static void pack_floats(const weight_block *block) {
    const ulna_weight_layout *strides = &block->part->convolution->layout;
    if (!block->is_missing && strides->depth == 1) {
        ulna_turn_weights(block->part, block->weights, block->source,
                          (ulna_runs){place_in(block, 0), nullptr, block->layout->depth,
                                      block->channels, (ptrdiff_t)block->step_stride});
        return;
    }
    uint8_t *row = place_in(block, 0);
    for (size_t depth = 0; depth < block->layout->depth; depth++, row += block->step_stride) {
        if (block->is_missing) {
            memset(row, 0, block->channels * sizeof(float));
        } else {
            ulna_read_weights(block->part, block->weights, block->source + depth * strides->depth,
                              (ulna_span){block->channels, strides->channel}, (float *)row);
        }
    }
}

static void pack_integers_one_by_one(const weight_block *block) {
    const ulna_weight_layout *strides = &block->part->convolution->layout;
    for (size_t depth = 0; depth < block->layout->depth; depth++) {
        uint8_t *target = place_in(block, depth);
        for (size_t channel = 0; channel < block->channels;
             channel++, target += block->layout->step_size) {
            const size_t index =
                block->source + channel * strides->channel + depth * strides->depth;
            *target = (uint8_t)(block->is_missing ? ulna_zero_point(block->weights,
                                                                    block->first_channel + channel)
                                                  : ulna_get_integer(block->weights, index));
        }
    }
}

static void pack_integers(const weight_block *block) {
    const ulna_dense_layout *layout = block->layout;
    const ulna_weight_layout *strides = &block->part->convolution->layout;
    const ulna_movement_kernels *movement = block->part->convolution->kernels->movement;
    if (block->is_missing || ulna_type_size(block->weights->type) != 1) {
        pack_integers_one_by_one(block);
        return;
    }
    const uint8_t *source = (const uint8_t *)block->weights->data + block->source;
    const size_t steps =
        block->first_place % layout->group_depth == 0 ? layout->depth / layout->group_depth : 0;
    size_t done = 0;
    if (strides->depth == 1) {
        movement->transpose(&(ulna_runs){place_in(block, 0), source, steps, block->channels,
                                         (ptrdiff_t)block->step_stride,
                                         (ptrdiff_t)strides->channel},
                            layout->step_size);
        done = steps * layout->group_depth;
    } else if (strides->channel == 1) {
        ulna_runs rows = {place_in(block, 0),
                          source,
                          block->channels,
                          layout->group_depth,
                          (ptrdiff_t)layout->step_size,
                          (ptrdiff_t)strides->depth};
        for (; done < steps * layout->group_depth; done += layout->group_depth) {
            rows.source = source + done * strides->depth;
            movement->transpose(&rows, 1);
            rows.target = (uint8_t *)rows.target + block->step_stride;
        }
    }
    for (; done < layout->depth; done++) {
        movement->copy(&(ulna_runs){place_in(block, done), source + done * strides->depth, 1,
                                    block->channels, (ptrdiff_t)layout->step_size,
                                    (ptrdiff_t)strides->channel});
    }
}

/* Packs a few steps at a time as float32, and then rounds them into pairs. */
static void pack_pairs(const weight_block *block) {
    enum { DEPTHS = 32 };
    float floats[DEPTHS][ULNA_MOST_PANEL_CHANNELS];
    ulna_dense_layout single = *block->layout;
    single.group_depth = 1;
    weight_block own = *block;
    own.layout = &single;
    own.target = (uint8_t *)floats;
    own.first_place = 0;
    own.step_stride = sizeof floats[0];
    for (size_t done = 0; done < block->layout->depth; done += DEPTHS) {
        single.depth = ulna_min_size(DEPTHS, block->layout->depth - done);
        own.source = block->source + done * block->part->convolution->layout.depth;
        pack_floats(&own);
        block->part->floats->pair_weights(
            &(ulna_runs){place_in(block, done), floats, block->channels, single.depth / 2,
                         (ptrdiff_t)block->step_stride, sizeof floats[0]});
    }
}

/* The weights' tap for the part's tap of that number, at one merged output, or -1. */
static int64_t source_tap_of(const ulna_part *part, size_t number, size_t merged) {
    const size_t width = part->axes[ULNA_WIDTH].size;
    const size_t height = part->axes[ULNA_HEIGHT].size;
    const size_t tap[ULNA_MAX_SPATIAL_RANK] = {number / width / height, number / width % height,
                                               number % width};
    return ulna_part_source_tap(part, tap, merged);
}

/* `block` comes with the run's channels, and with its source and target at the first tap. */
static void pack_taps(weight_block block, size_t merged) {
    const ulna_part *part = block.part;
    const ulna_dense_layout *layout = block.layout;
    const size_t first = block.source;
    uint8_t *target = block.target;
    for (size_t number = 0; number < layout->segments * layout->taps_a_segment; number++) {
        const int64_t source_tap = source_tap_of(part, number, merged);
        block.is_missing = source_tap < 0;
        block.source =
            block.is_missing ? first : first + (size_t)source_tap * part->convolution->layout.tap;
        block.target = target + number / layout->taps_a_segment * layout->steps * block.step_stride;
        block.first_place = number % layout->taps_a_segment * layout->depth;
        if (ulna_part_is_integer(part)) {
            pack_integers(&block);
        } else {
            (part->floats->depth == 1 ? pack_floats : pack_pairs)(&block);
        }
    }
}

static void join_nibbles(const uint8_t *weights, size_t size, uint8_t *nibbles) {
    for (size_t index = 0; index < size / 2; index++) {
        nibbles[index] = (uint8_t)((weights[index] & 0xF) | weights[size / 2 + index] << 4);
    }
}

void ulna_pack_dense(const ulna_part *part, const ulna_packed_group *group) {
    const ulna_tensor *weights = group->weights;

    const ulna_kernels *kernels = part->convolution->kernels;
    const ulna_dense_layout layout = ulna_dense_layout_of(part);
    uint8_t *next =
        group->packed + (ulna_dense_size(&layout, group->first_channel) >> layout.has_nibbles);
    const size_t steps = layout.segments * layout.steps;
    const size_t unmerged = part->channels / part->axes[ULNA_WIDTH].merged;
    const uint8_t flip = ulna_part_is_integer(part) ? ulna_weight_flip(weights) : 0;
    for (size_t start = group->first_channel; start < group->end_channel;) {
        const size_t width = ulna_panel_width(part, part->channels - start);
        const size_t end = ulna_min_size(start + width, part->channels);
        uint8_t *packed = layout.has_nibbles ? part->packing_room : next;
        weight_block block = {part, &layout, weights, .step_stride = width * layout.step_size};
        if (end % kernels->lanes != 0 ||
            layout.steps * layout.group_depth != layout.taps_a_segment * layout.depth) {
            memset(packed, flip, steps * block.step_stride);
        }
        for (size_t channel = start; channel < end; channel += block.channels) {
            block.first_channel = group->number * unmerged + channel % unmerged;
            block.channels = ulna_min_size(end - channel, unmerged - channel % unmerged);
            block.source = group->first + channel % unmerged * part->convolution->layout.channel;
            block.target = packed + (channel - start) * layout.step_size;
            pack_taps(block, channel / unmerged);
        }
        if (ulna_part_is_integer(part)) {
            kernels->integer_products->finish_panel((int8_t *)packed, width / kernels->lanes, steps,
                                                    flip, group->sums + start);
        }
        if (layout.panels.arrange != nullptr) {
            layout.panels.arrange(packed, width / kernels->lanes, layout.segments, layout.steps);
        }
        if (layout.has_nibbles) {
            join_nibbles(packed, steps * block.step_stride, next);
        }
        next += steps * block.step_stride >> layout.has_nibbles;
        start = end;
    }
    const uint32_t length = (uint32_t)(layout.segments * layout.taps_a_segment * layout.depth);
    for (size_t channel = group->first_channel; part->uses_row_sums && channel < group->end_channel;
         channel++) {
        const int32_t zero_point =
            ulna_zero_point(weights, group->number * unmerged + channel % unmerged) - flip;
        group->sums[channel] =
            (int32_t)((uint32_t)group->sums[channel] - length * (uint32_t)zero_point);
    }
}

void ulna_pack_narrow(const ulna_part *part, const ulna_packed_group *group) {
    const ulna_weight_layout *strides = &part->convolution->layout;
    const ulna_dense_layout layout = ulna_dense_layout_of(part);
    const size_t unmerged = part->channels / part->axes[ULNA_WIDTH].merged;
    const size_t length = ulna_round_up(layout.steps, part->convolution->kernels->lanes);
    float *packed = memset(group->packed, 0, part->packed_size);
    for (size_t channel = 0; channel < part->channels;
         channel++, packed += layout.segments * length) {
        for (size_t number = 0; number < layout.segments * layout.taps_a_segment; number++) {
            const int64_t tap = source_tap_of(part, number, channel / unmerged);
            if (tap >= 0) {
                ulna_read_weights(part, group->weights,
                                  group->first + channel % unmerged * strides->channel +
                                      (size_t)tap * strides->tap,
                                  (ulna_span){layout.depth, strides->depth},
                                  packed + number / layout.taps_a_segment * length +
                                      number % layout.taps_a_segment * layout.depth);
            }
        }
    }
}
