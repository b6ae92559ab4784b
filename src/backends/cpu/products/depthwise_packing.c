/* Packing the weights of an 8-bit depthwise convolution. */
#include <limits.h>
#include <string.h>

#include "backends/cpu/products/integer_depthwise.h"
#include "graph/elements.h"

/* A tap's weights less their zero points, for the panel from that channel. */
static void read_tap(const ulna_part *part, const ulna_tensor *weights, size_t start, size_t tap,
                     int16_t *values) {
    const ulna_weight_layout *layout = &part->convolution->layout;
    const ulna_depthwise_plan *plan = part->details;
    size_t channel = start % part->channels;
    for (size_t index = 0; index < plan->panel; index++) {
        const size_t element = channel * layout->channel + tap * layout->tap;
        const int64_t weight = weights->type == ULNA_INT8 ? ((const int8_t *)weights->data)[element]
                                                          : ulna_get_integer(weights, element);
        values[index] = (int16_t)(weight - ulna_zero_point(weights, channel));
        channel = channel + 1 == part->channels ? 0 : channel + 1;
    }
}

static void pack_tap(const ulna_part *part, const ulna_packed_group *group, size_t start,
                     size_t tap) {
    const ulna_depthwise_plan *plan = part->details;
    const size_t taps = part->axes[ULNA_WIDTH].size;
    const size_t panel = plan->panel;
    const int32_t bits = (int32_t)(CHAR_BIT * ULNA_GROUP_SIZE / plan->depth);
    const int16_t highest = (int16_t)((1 << (bits - 1)) - 1);
    int16_t rest[ULNA_MOST_PANEL_CHANNELS];
    read_tap(part, group->weights, start, tap, rest);
    for (size_t index = 0; index < panel; index++) {
        group->sums[start + index] += rest[index];
        rest[index] = (int16_t)(rest[index] - plan->shared);
    }
    for (size_t piece = 0; piece < plan->pieces; piece++) {
        uint32_t shares[ULNA_MOST_PANEL_CHANNELS];
        for (size_t index = 0; index < panel; index++) {
            const int16_t share = (int16_t)ulna_clamp(rest[index], -highest - 1, highest);
            shares[index] = (uint32_t)share & ((1U << bits) - 1);
            rest[index] = (int16_t)(rest[index] - share);
        }
        for (size_t phase = 0; phase < plan->phases; phase++) {
            const size_t row = tap / taps + phase;
            const size_t segment =
                (piece * plan->lines_a_window + row / plan->depth) * taps + tap % taps;
            uint32_t *groups = (uint32_t *)group->packed +
                               (phase * part->padded_channels + start) * plan->segments +
                               segment * panel;
            const int32_t shift = (int32_t)(row % plan->depth) * bits;
            for (size_t index = 0; index < panel; index++) {
                groups[index] |= shares[index] << shift;
            }
        }
    }
}

void ulna_pack_integer_depthwise(const ulna_part *part, const ulna_packed_group *group) {
    const ulna_depthwise_plan *plan = part->details;
    memset(group->packed, 0, part->packed_size);
    memset(group->sums, 0, part->padded_channels * sizeof *group->sums);
    for (size_t start = 0; start < part->padded_channels; start += plan->panel) {
        for (size_t tap = 0; tap < part->axes[ULNA_HEIGHT].size * part->axes[ULNA_WIDTH].size;
             tap++) {
            pack_tap(part, group, start, tap);
        }
    }
}
