/* Preparing a part's weights, and its arrays by channel: at compile time if they are constant, and
 * otherwise in stages of each run. */
#include <math.h>
#include <string.h>

#include "backends/cpu/products/part.h"
#include "graph/elements.h"
#include "ops/products.h"

/* The arrays by channel, of four bytes an element. Floats use the first two. */
enum { BIAS, SLOPES, SCALES = SLOPES, ROW_FACTORS, REAL_BIAS, ARRAY_COUNT };

int64_t ulna_part_source_tap(const ulna_part *part, const size_t tap[ULNA_MAX_SPATIAL_RANK],
                             size_t merged) {
    int64_t source = 0;
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        const ulna_part_axis *axis = &part->axes[index];
        const int64_t size = part->convolution->geometry.axes[index].size;
        const int64_t place = axis->base + (int64_t)tap[index] * axis->by_tap +
                              (index == ULNA_WIDTH ? (int64_t)merged * axis->by_output : 0);
        if (place < 0 || place % axis->divisor != 0 || place / axis->divisor >= size) {
            return -1;
        }
        source = source * size + place / axis->divisor;
    }
    return source;
}

void ulna_read_weights(const ulna_part *part, const ulna_tensor *weights, size_t first,
                       ulna_span span, float *values) {
    const ulna_kernels *kernels = part->convolution->kernels;
    if (span.stride == 1) {
        kernels->coding->decode(weights, first, span.count, values);
    } else if (weights->type == ULNA_FLOAT32) {
        kernels->movement->copy(&(ulna_runs){values, (const float *)weights->data + first,
                                             sizeof(float), span.count, sizeof(float),
                                             (ptrdiff_t)(span.stride * sizeof(float))});
    } else {
        for (size_t index = 0; index < span.count; index++) {
            values[index] = (float)ulna_tensor_get(weights, first + index * span.stride);
        }
    }
}

void ulna_turn_weights(const ulna_part *part, const ulna_tensor *weights, size_t first,
                       ulna_runs rows) {
    enum { CHANNELS = 16, DEPTHS = 128 };
    const ulna_kernels *kernels = part->convolution->kernels;
    const size_t stride = part->convolution->layout.channel;
    if (weights->type == ULNA_FLOAT32) {
        rows.source = (const float *)weights->data + first;
        rows.source_stride = (ptrdiff_t)(stride * sizeof(float));
        kernels->movement->transpose(&rows, sizeof(float));
        return;
    }
    float decoded[CHANNELS][DEPTHS];
    for (size_t channel = 0; channel < rows.count; channel += CHANNELS) {
        for (size_t depth = 0; depth < rows.size; depth += DEPTHS) {
            const ulna_runs own = {(uint8_t *)rows.target + (ptrdiff_t)depth * rows.target_stride +
                                       channel * sizeof(float),
                                   decoded,
                                   ulna_min_size(DEPTHS, rows.size - depth),
                                   ulna_min_size(CHANNELS, rows.count - channel),
                                   rows.target_stride,
                                   sizeof decoded[0]};
            for (size_t index = 0; index < own.count; index++) {
                kernels->coding->decode(weights, first + (channel + index) * stride + depth,
                                        own.size, decoded[index]);
            }
            kernels->movement->transpose(&own, sizeof(float));
        }
    }
}

bool ulna_has_one_zero_point(const ulna_tensor *weights) {
    bool are_equal = true;
    for (size_t slice = 1; slice < weights->quantization.count; slice++) {
        are_equal &= ulna_zero_point(weights, slice) == ulna_zero_point(weights, 0);
    }
    return are_equal;
}

static size_t count_sets(const ulna_part *part) {
    return part->convolution->layout.set_count * part->groups;
}

static size_t sums_offset(const ulna_part *part) {
    return ulna_round_up(part->packed_size, ULNA_ALIGNMENT);
}

static size_t packed_stride(const ulna_part *part) {
    return sums_offset(part) +
           (ulna_part_is_integer(part)
                ? ulna_round_up(part->padded_channels * sizeof(int32_t), ULNA_ALIGNMENT)
                : 0);
}

static size_t arrays_stride(const ulna_part *part) {
    return (ulna_part_is_integer(part) ? ARRAY_COUNT : SLOPES + 1) * part->padded_channels *
           sizeof(int32_t);
}

static void *array_of(const ulna_part *part, uint8_t *arrays, size_t set, size_t which) {
    return arrays + set * arrays_stride(part) + which * part->padded_channels * sizeof(int32_t);
}

static size_t channels_a_group(const ulna_part *part) {
    return (size_t)part->convolution->geometry.output_channels / part->groups;
}

static size_t slices_a_set(const ulna_part *part) {
    return part->method->packs_in_slices && part->packing_room == nullptr ? ulna_most_slices(part)
                                                                          : 1;
}

static void pack_slices(const ulna_part *part, const ulna_tensor *weights, uint8_t *packed,
                        size_t first_turn, size_t end_turn) {
    const ulna_weight_layout *layout = &part->convolution->layout;
    const size_t slices = slices_a_set(part);
    for (size_t turn = first_turn; turn < end_turn; turn++) {
        const size_t set = turn / slices;
        const size_t group = set % part->groups;
        const size_t first =
            set / part->groups * layout->set +
            (layout->first_channel + group * channels_a_group(part)) * layout->channel;
        uint8_t *own = packed + set * packed_stride(part);
        part->method->pack(part,
                           &(ulna_packed_group){weights, first, group, own,
                                                (int32_t *)(own + sums_offset(part)),
                                                ulna_slice_start(part, turn % slices, slices),
                                                ulna_slice_start(part, turn % slices + 1, slices)});
    }
}

static ulna_stage packing_stage(const ulna_part *part,
                                void (*run)(const void *, const ulna_turns *)) {
    return (ulna_stage){run, part, count_sets(part) * slices_a_set(part),
                        part->packed_size / slices_a_set(part) / sizeof(float)};
}

static void pack_constants(const void *state, const ulna_turns *turns) {
    const ulna_part *part = state;
    pack_slices(part, &part->convolution->weights.tensor, turns->scratch, turns->first, turns->end);
}

typedef struct packing_job {
    const ulna_compiler *compiler;
    const ulna_part *part;
} packing_job;

static void pack_all(const void *argument, void *packed) {
    const packing_job *job = argument;
    ulna_stage stage = packing_stage(job->part, pack_constants);
    stage.turn_cycles =
        job->part->packing_room == nullptr ? stage.turn_cycles : 0; /* there is one room */
    ulna_cpu_run_now(job->compiler, stage, packed);
}

static void pack_in_turns(const void *state, const ulna_turns *turns) {
    const ulna_part *part = state;
    const ulna_tensor weights = ulna_slot_tensor(&part->convolution->weights, turns->frame);
    pack_slices(part, &weights, ulna_slot_data(&part->packed, turns->frame), turns->first,
                turns->end);
}

static const void *pack_once(ulna_compiler *compiler, const ulna_part *part) {
    const ulna_convolution *convolution = part->convolution;
    const ulna_tensor *weights = &convolution->weights.tensor;
    const ulna_weight_layout *layout = &convolution->layout;
    const ulna_geometry *geometry = &convolution->geometry;
    ulna_packing packing = {.source = convolution->weights_value,
                            .parameters = {(intptr_t)part->method, part->format, weights->type,
                                           (intptr_t)weights->quantization.zero_points,
                                           (int64_t)layout->first_channel, (int64_t)layout->channel,
                                           (int64_t)layout->tap, (int64_t)layout->depth,
                                           (int64_t)layout->set_count, geometry->input_channels,
                                           geometry->output_channels, geometry->groups,
                                           (int64_t)part->padded_channels, (int64_t)part->channels},
                            .size = count_sets(part) * packed_stride(part),
                            .pack = pack_all,
                            .job = &(packing_job){compiler, part}};
    int64_t *next = packing.parameters + ULNA_PACKING_PARAMETERS;
    for (size_t index = 0; index < ULNA_MAX_SPATIAL_RANK; index++) {
        const ulna_part_axis *axis = &part->axes[index];
        const int64_t taps[] = {geometry->axes[index].size,
                                (int64_t)axis->size,
                                axis->base,
                                axis->by_output,
                                axis->by_tap,
                                axis->divisor};
        next -= ULNA_COUNT(taps);
        memcpy(next, taps, sizeof taps);
    }
    return ulna_weight_cache_get(compiler->compilation->weights, &packing,
                                 compiler->compilation->region);
}

/* A group's channels, repeated for merged outputs and into the padding. */
static void repeat_channels(const ulna_part *part, void *array) {
    const size_t size = channels_a_group(part) * sizeof(int32_t);
    const size_t total = part->padded_channels * sizeof(int32_t);
    for (size_t done = size; done < total; done += size) {
        memcpy((uint8_t *)array + done, array, ulna_min_size(size, total - done));
    }
}

/* From a tensor that has a value for each channel, one for all, or no data. */
static void fill_reals(const ulna_part *part, const ulna_tensor *tensor, size_t first_channel,
                       float *array) {
    const size_t count = channels_a_group(part);
    if (tensor->data != nullptr && ulna_shape_count(&tensor->shape) > 1) {
        part->convolution->kernels->coding->decode(tensor, first_channel, count, array);
    } else {
        const float value = tensor->data == nullptr ? 0 : (float)ulna_tensor_get(tensor, 0);
        for (size_t channel = 0; channel < count; channel++) {
            array[channel] = value;
        }
    }
    repeat_channels(part, array);
}

/* The kernels sum staged inputs times signed weights. The bias takes away what the input's zero
 * point adds to that, and the row factors what the weights' adds. All of it may wrap. */
static void fill_integer_arrays(const ulna_part *part, const ulna_tensor *bias, const int32_t *sums,
                                size_t set, uint8_t *arrays) {
    const ulna_convolution *convolution = part->convolution;
    const ulna_tensor *weights = &convolution->weights.tensor;
    const size_t first_channel = set % part->groups * channels_a_group(part);
    const bool is_dynamic = !ulna_slot_is_absent(&convolution->ranges);
    uint32_t *integer_bias = array_of(part, arrays, set, BIAS);
    float *scales = array_of(part, arrays, set, SCALES);
    int32_t *row_factors = array_of(part, arrays, set, ROW_FACTORS);
    for (size_t index = 0; index < channels_a_group(part); index++) {
        const size_t channel = first_channel + index;
        integer_bias[index] =
            bias->data == nullptr || is_dynamic ? 0 : (uint32_t)ulna_get_integer(bias, channel);
        scales[index] = is_dynamic || convolution->finish == ULNA_FINISH_SUMS
                            ? ulna_scale(weights, channel)
                            : ulna_product_scale(convolution->node, channel);
        row_factors[index] = ulna_weight_flip(weights) - ulna_zero_point(weights, channel);
    }
    repeat_channels(part, integer_bias);
    repeat_channels(part, scales);
    repeat_channels(part, row_factors);
    fill_reals(part, is_dynamic ? bias : &(ulna_tensor){}, first_channel,
               array_of(part, arrays, set, REAL_BIAS));

    const uint8_t zero = (uint8_t)ulna_zero_point(&convolution->input.tensor, 0) ^ part->input_flip;
    const int32_t staged_zero =
        convolution->kernels->integer_products->inputs_are_signed ? (int8_t)zero : zero;
    for (size_t index = 0; index < part->padded_channels; index++) {
        integer_bias[index] -= (uint32_t)staged_zero * (uint32_t)sums[index];
    }
}

static void fill_arrays(const ulna_part *part, const ulna_tensor *bias, const uint8_t *packed,
                        uint8_t *arrays, size_t set) {
    const ulna_convolution *convolution = part->convolution;
    if (ulna_part_is_integer(part)) {
        fill_integer_arrays(
            part, bias, (const int32_t *)(packed + set * packed_stride(part) + sums_offset(part)),
            set, arrays);
        return;
    }
    const size_t first_channel = set % part->groups * channels_a_group(part);
    fill_reals(part, bias, first_channel, array_of(part, arrays, set, BIAS));
    if (!ulna_slot_is_absent(&convolution->slopes)) {
        fill_reals(part, &convolution->slopes.tensor, first_channel,
                   array_of(part, arrays, set, SLOPES));
    }
}

static void fill_in_turns(const void *state, const ulna_turns *turns) {
    const ulna_part *part = state;
    const ulna_tensor bias = ulna_slot_tensor(&part->convolution->bias, turns->frame);
    for (size_t set = turns->first; set < turns->end; set++) {
        fill_arrays(part, &bias, ulna_slot_data(&part->packed, turns->frame),
                    ulna_slot_data(&part->arrays, turns->frame), set);
    }
}

void ulna_part_prepare(ulna_compiler *compiler, ulna_part *part) {
    const ulna_convolution *convolution = part->convolution;
    const size_t sets = count_sets(part);
    const bool has_fixed_weights = convolution->weights.place == ULNA_SLOT_FIXED;
    if (has_fixed_weights) {
        part->packed.tensor.data = (void *)pack_once(compiler, part);
        compiler->is_out_of_memory |= part->packed.tensor.data == nullptr;
    } else {
        part->packed = ulna_cpu_scratch_bytes(compiler, sets * packed_stride(part));
        ulna_cpu_add_stage(compiler, packing_stage(part, pack_in_turns));
    }
    if (convolution->bias.place != ULNA_SLOT_FIXED ||
        (!has_fixed_weights && ulna_part_is_integer(part))) {
        part->arrays = ulna_cpu_scratch_bytes(compiler, sets * arrays_stride(part));
        ulna_cpu_add_stage(compiler, (ulna_stage){fill_in_turns, part, sets, arrays_stride(part)});
        return;
    }
    part->arrays.tensor.data =
        ulna_region_bytes(compiler->compilation->region, sets * arrays_stride(part));
    compiler->is_out_of_memory |= part->arrays.tensor.data == nullptr;
    if (!compiler->is_out_of_memory) {
        for (size_t set = 0; set < sets; set++) {
            fill_arrays(part, &convolution->bias.tensor, part->packed.tensor.data,
                        part->arrays.tensor.data, set);
        }
    }
}

void ulna_part_select_weights(const ulna_part *part, const ulna_frame *frame, size_t set,
                              ulna_tile *tile, ulna_rescaling *rescaling) {
    const ulna_convolution *convolution = part->convolution;
    uint8_t *arrays = ulna_slot_data(&part->arrays, frame);
    set = set * part->groups + tile->group;
    tile->weights =
        (const uint8_t *)ulna_slot_data(&part->packed, frame) + set * packed_stride(part);
    if (!ulna_part_is_integer(part)) {
        tile->floats = (ulna_float_epilogue){array_of(part, arrays, set, BIAS),
                                             ulna_slot_is_absent(&convolution->slopes)
                                                 ? nullptr
                                                 : array_of(part, arrays, set, SLOPES),
                                             convolution->lowest, convolution->highest};
        return;
    }
    const float *scales = array_of(part, arrays, set, SCALES);
    const uint8_t flip = convolution->output.tensor.type == ULNA_UINT8 ? 0x80 : 0;
    tile->integers =
        (ulna_integer_epilogue){.bias = array_of(part, arrays, set, BIAS),
                                .row_factors = part->uses_row_sums && part->row_factor == 0
                                                   ? array_of(part, arrays, set, ROW_FACTORS)
                                                   : nullptr};
    if (convolution->finish == ULNA_FINISH_BYTES) {
        tile->integers.scales = scales;
        tile->integers.zero_point = ulna_zero_point(&convolution->output.tensor, 0) - flip;
        tile->integers.lowest = (int32_t)convolution->lowest - flip;
        tile->integers.highest = (int32_t)convolution->highest - flip;
        tile->integers.flip = flip;
    }
    static const ulna_dynamic_range UNSCALED = {1, 1, 0};
    *rescaling = (ulna_rescaling){
        .weight_sums = (const int32_t *)(tile->weights + sums_offset(part)) + tile->first_channel,
        .weight_scales = scales + tile->first_channel,
        .bias = (const float *)array_of(part, arrays, set, REAL_BIAS) + tile->first_channel,
        .ranges = &UNSCALED};
}
