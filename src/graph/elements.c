/* Decoding and encoding single elements. */
#include "graph/elements.h"

#include <math.h>
#include <string.h>

/* A 16-bit float format. */
typedef struct short_float {
    int fraction_bits;
    int bias;
} short_float;

static const short_float FLOAT16 = {10, 15};
static const short_float BFLOAT16 = {7, 127};

enum { SHORT_SIGN = 0x8000, NIBBLE_MASK = 0xF, NIBBLE_SIGN = 0x8 };

static float float_from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of_float(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Without branches, so that a loop over it becomes vector code. */
static inline float widen_half(uint16_t half) {
    enum { LEAST_NORMAL = 0x0400, INFINITE = 0x7C00, REBIAS = (127 - 15) << 23 };
    const int32_t magnitude = half & ~SHORT_SIGN;
    const uint32_t if_normal = -(uint32_t)(magnitude >= LEAST_NORMAL);
    const uint32_t if_special = -(uint32_t)(magnitude >= INFINITE);
    const uint32_t normal = ((uint32_t)magnitude << 13) + REBIAS + (REBIAS & if_special);
    const uint32_t subnormal = bits_of_float((float)magnitude * 0x1p-24F);
    const uint32_t sign = (uint32_t)(half & SHORT_SIGN) << 16;
    return float_from_bits(sign | (normal & if_normal) | (subnormal & ~if_normal));
}

float ulna_float16_decode(uint16_t bits) {
    return widen_half(bits);
}

void ulna_float16_decode_all(const uint16_t *halves, float *floats, size_t count) {
    for (size_t index = 0; index < count; index++) {
        floats[index] = widen_half(halves[index]);
    }
}

static uint16_t encode_short_float(double value, short_float format) {
    const unsigned sign = signbit(value) ? SHORT_SIGN : 0;
    const unsigned infinity = (unsigned)(2 * format.bias + 1) << format.fraction_bits;
    if (isnan(value)) {
        return (uint16_t)(sign | infinity | 1U << (format.fraction_bits - 1));
    }
    const double magnitude = fabs(value);
    if (magnitude >= ldexp(1, format.bias + 1)) {
        return (uint16_t)(sign | infinity);
    }
    /* The leading 1 of a normal number, and any carry from rounding, add into the exponent. */
    const int exponent = ilogb(fmax(magnitude, ldexp(1, 1 - format.bias)));
    const unsigned significand =
        (unsigned)nearbyint(ldexp(magnitude, format.fraction_bits - exponent));
    return (uint16_t)(sign | (((unsigned)(exponent + format.bias - 1) << format.fraction_bits) +
                              significand));
}

uint16_t ulna_float16_encode(double value) {
    return encode_short_float(value, FLOAT16);
}

static double get_float(const ulna_tensor *tensor, size_t index) {
    switch (tensor->type) {
    case ULNA_FLOAT32:
        return ((const float *)tensor->data)[index];
    case ULNA_FLOAT16:
        return ulna_float16_decode(((const uint16_t *)tensor->data)[index]);
    case ULNA_BFLOAT16:
        return float_from_bits((uint32_t)((const uint16_t *)tensor->data)[index] << 16);
    default:
        return ((const double *)tensor->data)[index];
    }
}

static void set_float(const ulna_tensor *tensor, size_t index, double value) {
    switch (tensor->type) {
    case ULNA_FLOAT32:
        ((float *)tensor->data)[index] = (float)value;
        break;
    case ULNA_FLOAT16:
        ((uint16_t *)tensor->data)[index] = encode_short_float(value, FLOAT16);
        break;
    case ULNA_BFLOAT16:
        ((uint16_t *)tensor->data)[index] = encode_short_float(value, BFLOAT16);
        break;
    default:
        ((double *)tensor->data)[index] = value;
    }
}

/* Truncates to the type's range. NaN gives 0. */
static int64_t saturate(double value, ulna_type type) {
    const ulna_type_traits *traits = ulna_traits(type);
    if (type == ULNA_UINT64 && value >= 0x1p63) {
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value);
    }
    if (value >= (double)traits->highest) {
        return traits->highest;
    }
    if (value <= (double)traits->lowest) {
        return traits->lowest;
    }
    return isnan(value) ? 0 : (int64_t)value;
}

static int64_t get_nibble(const ulna_tensor *tensor, size_t index) {
    return ((const uint8_t *)tensor->data)[index / 2] >> (index % 2 * 4) & NIBBLE_MASK;
}

int64_t ulna_get_integer(const ulna_tensor *tensor, size_t index) {
    const void *data = tensor->data;
    switch (tensor->type) {
    case ULNA_INT8:
        return ((const int8_t *)data)[index];
    case ULNA_UINT8:
        return ((const uint8_t *)data)[index];
    case ULNA_BOOL:
        return ((const uint8_t *)data)[index] != 0;
    case ULNA_INT16:
        return ((const int16_t *)data)[index];
    case ULNA_UINT16:
        return ((const uint16_t *)data)[index];
    case ULNA_INT32:
        return ((const int32_t *)data)[index];
    case ULNA_UINT32:
        return ((const uint32_t *)data)[index];
    case ULNA_INT64:
    case ULNA_UINT64:
        return ((const int64_t *)data)[index];
    case ULNA_INT4:
        return (get_nibble(tensor, index) ^ NIBBLE_SIGN) - NIBBLE_SIGN;
    case ULNA_UINT4:
        return get_nibble(tensor, index);
    default:
        return saturate(get_float(tensor, index), ULNA_INT64);
    }
}

static void set_nibble(const ulna_tensor *tensor, size_t index, int64_t value) {
    uint8_t *byte = (uint8_t *)tensor->data + index / 2;
    const unsigned shift = index % 2 * 4;
    const bool is_alone = shift == 0 && index + 1 == ulna_shape_count(&tensor->shape);
    const unsigned neighbour = is_alone ? 0 : *byte & ~((unsigned)NIBBLE_MASK << shift);
    *byte = (uint8_t)(neighbour | (unsigned)(value & NIBBLE_MASK) << shift);
}

void ulna_set_integer(const ulna_tensor *tensor, size_t index, int64_t value) {
    if (ulna_is_float(tensor)) {
        set_float(tensor, index, (double)value);
        return;
    }
    switch (ulna_type_size(tensor->type)) {
    case 0:
        set_nibble(tensor, index, value);
        break;
    case sizeof(uint8_t):
        ((uint8_t *)tensor->data)[index] = tensor->type == ULNA_BOOL ? value != 0 : (uint8_t)value;
        break;
    case sizeof(uint16_t):
        ((uint16_t *)tensor->data)[index] = (uint16_t)value;
        break;
    case sizeof(uint32_t):
        ((uint32_t *)tensor->data)[index] = (uint32_t)value;
        break;
    default:
        ((int64_t *)tensor->data)[index] = value;
    }
}

int64_t ulna_round_and_clamp(double steps, int32_t zero_point, ulna_type type) {
    return isnan(steps) ? ulna_traits(type)->lowest : saturate(nearbyint(steps) + zero_point, type);
}

static size_t slice_of(const ulna_tensor *tensor, size_t index) {
    const ulna_quantization *quantization = &tensor->quantization;
    if (quantization->count == 1) {
        return 0;
    }
    const size_t inner =
        ulna_shape_span(&tensor->shape, quantization->axis + 1, tensor->shape.rank);
    return index / inner % quantization->count;
}

double ulna_tensor_get(const ulna_tensor *tensor, size_t index) {
    if (ulna_is_float(tensor)) {
        return get_float(tensor, index);
    }
    const int64_t stored = ulna_get_integer(tensor, index);
    if (!ulna_is_quantized(tensor)) {
        return tensor->type == ULNA_UINT64 ? (double)(uint64_t)stored : (double)stored;
    }
    const size_t slice = slice_of(tensor, index);
    const double real =
        ((double)stored - ulna_zero_point(tensor, slice)) * ulna_scale(tensor, slice);
    return ulna_traits(tensor->type)->bits <= 16 ? (float)real : real;
}

void ulna_tensor_set(const ulna_tensor *tensor, size_t index, double value) {
    if (ulna_is_float(tensor)) {
        set_float(tensor, index, value);
    } else if (!ulna_is_quantized(tensor)) {
        ulna_set_integer(tensor, index,
                         tensor->type == ULNA_BOOL ? value != 0 : saturate(value, tensor->type));
    } else {
        const size_t slice = slice_of(tensor, index);
        const float scale = ulna_scale(tensor, slice);
        const double steps =
            ulna_traits(tensor->type)->bits <= 16 ? (float)value * (1.0F / scale) : value / scale;
        ulna_set_integer(tensor, index,
                         ulna_round_and_clamp(steps, ulna_zero_point(tensor, slice), tensor->type));
    }
}
