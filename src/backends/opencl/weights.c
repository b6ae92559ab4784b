/* Packing a product's constant weights, and what is worked out from them. */
#include <string.h>

#include "backends/opencl/product.h"
#include "graph/elements.h"

/* Weights are moved in squares, so that a change of order stays within the cache. */
enum { BLOCK = 32 };

typedef struct packer {
    const ulna_cl_product *product;
    const ulna_cl_layout *layout;
} packer;

static const ulna_tensor *weights_of(const ulna_cl_product *product) {
    return ulna_input(product->node, ULNA_PRODUCT_WEIGHTS);
}

size_t ulna_cl_channel_count(const ulna_cl_product *product) {
    return (size_t)((product->sets - 1) * product->channel_set_step + product->columns);
}

/* Rounds to nearest even. ulna_float16_encode gives the same, too slowly for whole models. */
static uint16_t narrow(float value) {
    enum { LEAST_NORMAL = 113 << 23, TOO_LARGE = 143 << 23, REBIAS = 112 << 23 };
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t magnitude = bits & INT32_MAX;
    if (magnitude >= TOO_LARGE) {
        return ulna_float16_encode(value);
    }
    const uint32_t rounded =
        magnitude < LEAST_NORMAL
            ? (uint32_t)((__builtin_fabsf(value) * 0x1p24F + 0x1p23F) - 0x1p23F)
            : (magnitude - REBIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    return (uint16_t)((bits >> 16 & 0x8000) | rounded);
}

static void pack_run(const packer *self, const ulna_tensor *packed, int64_t set, int64_t column,
                     int64_t first, int64_t end) {
    const ulna_cl_product *product = self->product;
    const ulna_cl_layout *layout = self->layout;
    const ulna_tensor *weights = weights_of(product);
    const int64_t shift =
        layout->takes_zero_points
            ? ulna_zero_point(weights, (size_t)(set * product->channel_set_step + column))
            : layout->shift;
    for (int64_t depth = first; depth < end; depth++) {
        const size_t from = (size_t)(set * product->steps.set + column * product->steps.column +
                                     depth * product->steps.depth);
        const size_t to = (size_t)(set * layout->steps.set + column * layout->steps.column +
                                   depth * layout->steps.depth);
        if (product->kind != ULNA_PRODUCT_REAL) {
            ulna_set_integer(packed, to, ulna_get_integer(weights, from) - shift);
            continue;
        }
        const float value = weights->type == ULNA_FLOAT32 ? ((const float *)weights->data)[from]
                                                          : (float)ulna_tensor_get(weights, from);
        if (layout->type == ULNA_FLOAT16) {
            ((uint16_t *)packed->data)[to] = narrow(value);
        } else {
            ((float *)packed->data)[to] = value;
        }
    }
}

static void pack_weights(const void *job, void *memory) {
    const packer *self = job;
    const ulna_cl_product *product = self->product;
    const ulna_tensor packed = {.type = self->layout->type, .data = memory};
    const int64_t depth = product->taps * product->depth;
    for (int64_t set = 0; set < product->weight_set_count; set++) {
        for (int64_t first = 0; first < depth; first += BLOCK) {
            for (int64_t column = 0; column < product->columns; column++) {
                pack_run(self, &packed, set, column, first, ulna_min(first + BLOCK, depth));
            }
        }
    }
}

static int64_t packed_count(const ulna_cl_product *product, const ulna_cl_weight_steps *steps) {
    return ulna_max(
        ulna_max(product->weight_set_count * steps->set, product->columns * steps->column),
        product->taps * product->depth * steps->depth);
}

ulna_cl_operand ulna_cl_pack_weights(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                                     const ulna_cl_layout *layout) {
    const ulna_packing packing = {
        product->node->inputs[ULNA_PRODUCT_WEIGHTS],
        {layout->steps.set, layout->steps.column, layout->steps.depth, layout->shift,
         layout->takes_zero_points, product->kind, product->steps.set, product->steps.column,
         product->steps.depth, product->columns, product->channel_set_step},
        (size_t)packed_count(product, &layout->steps) * ulna_type_size(layout->type),
        pack_weights,
        &(packer){product, layout}};
    return ulna_cl_packed(compiler, layout->type, &packing, layout->is_image);
}

ulna_type ulna_cl_weight_type(const ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    const ulna_tensor *weights = weights_of(product);
    if (product->kind == ULNA_PRODUCT_REAL) {
        const bool is_halved = weights->type == ULNA_FLOAT16 ||
                               compiler->compilation->precision == ULNA_PRECISION_FP16;
        return is_halved ? ULNA_FLOAT16 : ULNA_FLOAT32;
    }
    const ulna_type_traits *traits = ulna_traits(weights->type);
    int64_t lowest = traits->lowest;
    int64_t highest = traits->highest;
    for (size_t slice = 0; traits->bits < 64 && slice < weights->quantization.count; slice++) {
        lowest = ulna_min(lowest, traits->lowest - ulna_zero_point(weights, slice));
        highest = ulna_max(highest, traits->highest - ulna_zero_point(weights, slice));
    }
    static const ulna_type TYPES[] = {ULNA_INT8, ULNA_INT16, ULNA_INT32};
    for (size_t index = 0; index < ULNA_COUNT(TYPES); index++) {
        if (lowest >= ulna_traits(TYPES[index])->lowest &&
            highest <= ulna_traits(TYPES[index])->highest) {
            return TYPES[index];
        }
    }
    return ULNA_INT64;
}

bool ulna_cl_fits_image(const ulna_cl_compiler *compiler, int64_t count, ulna_type type) {
    return compiler->device->has[ULNA_CL_IMAGES] && type != ULNA_INT64 &&
           (uint64_t)count / ULNA_CL_TEXEL_ELEMENTS <= compiler->device->most_image_size;
}

void ulna_cl_read_weights(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                          const ulna_cl_layout *layout) {
    const ulna_cl_weight_steps steps = layout == nullptr ? product->steps : layout->steps;
    ulna_cl_view sets = product->weight_sets;
    for (int32_t axis = 0; axis < sets.rank; axis++) {
        sets.axes[axis].source_stride *= steps.set;
    }
    ulna_cl_define_walk(compiler, "weights_set", sets);
    (steps.column == 1 ? ulna_cl_macro : ulna_cl_integer)(compiler, "WEIGHT_COLUMN_STEP",
                                                          steps.column);
    ulna_cl_integer(compiler, "WEIGHT_DEPTH_STEP", steps.depth);
    if (layout == nullptr) {
        ulna_cl_read(compiler, "WEIGHTS",
                     ulna_cl_input(compiler, product->node->inputs[ULNA_PRODUCT_WEIGHTS]));
    } else {
        (layout->is_image ? ulna_cl_read_image : ulna_cl_read)(
            compiler, "WEIGHTS", ulna_cl_pack_weights(compiler, product, layout));
    }
}

bool ulna_cl_read_zero_points(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                              int64_t shift) {
    const size_t count = ulna_cl_channel_count(product);
    int32_t *zeros = ulna_cl_temporary(compiler, count, sizeof *zeros);
    bool has_any = false;
    for (size_t channel = 0; zeros != nullptr && channel < count; channel++) {
        zeros[channel] = ulna_zero_point(weights_of(product), channel) - (int32_t)shift;
        has_any |= zeros[channel] != 0;
    }
    if (has_any) {
        ulna_cl_read(compiler, "ZEROS", ulna_cl_table(compiler, ULNA_INT32, zeros, count));
    }
    return has_any;
}

static void pack_offsets(const void *job, void *memory) {
    const ulna_cl_product *product = job;
    const ulna_tensor *weights = weights_of(product);
    const ulna_tensor *bias = ulna_input(product->node, ULNA_PRODUCT_BIAS);
    const int64_t input_zero = ulna_zero_point(ulna_input(product->node, ULNA_PRODUCT_INPUT), 0);
    for (size_t channel = 0; channel < ulna_cl_channel_count(product); channel++) {
        int64_t sum = 0;
        for (int64_t depth = 0; depth < product->taps * product->depth; depth++) {
            sum += ulna_get_integer(weights, (size_t)((int64_t)channel * product->steps.column +
                                                      depth * product->steps.depth)) -
                   ulna_zero_point(weights, channel);
        }
        ((int32_t *)memory)[channel] =
            (int32_t)((bias == nullptr ? 0 : ulna_get_integer(bias, channel)) - input_zero * sum);
    }
}

ulna_cl_operand ulna_cl_pack_offsets(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    const ulna_node *node = product->node;
    const ulna_value *bias =
        node->input_count > ULNA_PRODUCT_BIAS ? node->inputs[ULNA_PRODUCT_BIAS] : nullptr;
    const ulna_packing packing = {
        bias == nullptr || bias->is_lasting ? node->inputs[ULNA_PRODUCT_WEIGHTS] : nullptr,
        {(int64_t)(uintptr_t)(bias == nullptr ? nullptr : bias->tensor.data),
         ulna_zero_point(ulna_input(node, ULNA_PRODUCT_INPUT), 0), product->steps.column,
         product->steps.depth},
        ulna_cl_channel_count(product) * sizeof(int32_t),
        pack_offsets,
        product};
    return ulna_cl_packed(compiler, ULNA_INT32, &packing, false);
}
