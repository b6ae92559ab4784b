/* Decoding elements to floats, encoding them again, and mapping bytes through a table. */
#include "graph/elements.h"
#include "tables.h"
#include "vector_math.h"

INLINE void decode_integers(ulna_type type, size_t size, const ulna_tensor *tensor, size_t first,
                            size_t count, float *values) {
    const uint8_t *source = (const uint8_t *)tensor->data + first * size;
    const int32_t zero_point = ulna_zero_point(tensor, 0);
    const float scale = ulna_scale(tensor, 0);
    for (size_t done = 0; done < count; done += LANES) {
        const vint stored = vint_load_widened(type, source + done * size, count - done);
        vfloat_store_upto(values + done, vfloat_from_int(stored - zero_point) * scale,
                          count - done);
    }
}

static void decode_float16(const uint16_t *source, size_t count, float *values) {
    size_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        vfloat_store(values + done, vfloat_load_float16(source + done));
    }
    for (; done < count; done++) {
        values[done] = ulna_float16_decode(source[done]);
    }
}

/* Quantisation along an axis is rare outside weights, and takes the slow way. */
static ulna_type vector_type(const ulna_tensor *tensor) {
    return tensor->quantization.count > 1 ? ULNA_TYPE_COUNT : tensor->type;
}

static void decode(const ulna_tensor *tensor, size_t first, size_t count, float *values) {
    switch (vector_type(tensor)) {
    case ULNA_FLOAT32:
        memmove(values, (const float *)tensor->data + first, count * sizeof(float));
        break;
    case ULNA_FLOAT16:
        decode_float16((const uint16_t *)tensor->data + first, count, values);
        break;
    case ULNA_INT8:
        decode_integers(ULNA_INT8, sizeof(int8_t), tensor, first, count, values);
        break;
    case ULNA_UINT8:
        decode_integers(ULNA_UINT8, sizeof(uint8_t), tensor, first, count, values);
        break;
    case ULNA_INT16:
        decode_integers(ULNA_INT16, sizeof(int16_t), tensor, first, count, values);
        break;
    case ULNA_INT32:
        decode_integers(ULNA_INT32, sizeof(int32_t), tensor, first, count, values);
        break;
    case ULNA_BOOL:
        for (size_t index = 0; index < count; index++) {
            values[index] = ((const uint8_t *)tensor->data)[first + index] != 0 ? 1.0F : 0.0F;
        }
        break;
    default:
        for (size_t index = 0; index < count; index++) {
            values[index] = (float)ulna_tensor_get(tensor, first + index);
        }
    }
}

/* Real values to steps from the zero point. */
typedef struct quantizer {
    float inverse_scale;
    float lowest;
    float highest;
    bool truncates; /* as a cast to a plain integer does, where NaN gives 0 */
} quantizer;

INLINE quantizer quantizer_of(const ulna_tensor *tensor) {
    const ulna_type_traits *traits = ulna_traits(tensor->type);
    const int32_t zero_point = ulna_zero_point(tensor, 0);
    return (quantizer){1.0F / ulna_scale(tensor, 0), (float)(traits->lowest - zero_point),
                       (float)(traits->highest - zero_point), !ulna_is_quantized(tensor)};
}

INLINE vint quantize(quantizer to, vfloat x) {
    const vfloat steps = vfloat_min(vfloat_splat(to.highest),
                                    vfloat_at_least(vfloat_splat(to.lowest), x * to.inverse_scale));
    return to.truncates ? __builtin_convertvector(steps, vint) & ~vfloat_is_nan(x)
                        : vint_from_nearest(steps);
}

/* Gives the reals from that element on, of which `count` exist if that is less than a vector. */
typedef vfloat (*real_source)(const void *job, size_t first, size_t count);

INLINE void store_bytes(real_source reals, const void *job, const ulna_tensor *tensor, quantizer to,
                        uint8_t *target, size_t count) {
    const uint8_t flip = tensor->type == ULNA_UINT8 ? 0x80 : 0;
    const int32_t zero_point = ulna_zero_point(tensor, 0) - flip;
    vint steps[4] = {};
    size_t done = 0;
    for (; done + VECTOR_BYTES <= count; done += VECTOR_BYTES) {
        UNROLLED for (size_t index = 0; index < 4; index++) {
            steps[index] = quantize(to, reals(job, done + index * LANES, LANES));
        }
        vbytes_store(target + done, vbytes_narrow(steps, zero_point) ^ flip);
    }
    if (done < count) {
        vint last[4] = {};
        for (size_t first = done; first < count; first += LANES) {
            last[(first - done) / LANES] = quantize(to, reals(job, first, count - first));
        }
        vbytes_store_part(target + done, vbytes_narrow(last, zero_point) ^ flip, count - done);
    }
}

INLINE vfloat read_floats(const void *values, size_t first, size_t count) {
    return vfloat_load_upto((const float *)values + first, count);
}

static void encode_bytes(const ulna_tensor *tensor, uint8_t *target, size_t count,
                         const float *values) {
    quantizer to = quantizer_of(tensor);
    if (to.truncates) {
        store_bytes(read_floats, values, tensor, to, target, count);
    } else {
        to.truncates = false;
        store_bytes(read_floats, values, tensor, to, target, count);
    }
}

typedef struct operand {
    ulna_type type;
    const void *data;
    int32_t zero_point;
    float scale;
} operand;

typedef struct combination {
    bool multiplies;
    operand operands[2];
} combination;

INLINE vfloat read_operand(const operand *own, size_t first, size_t count) {
    if (own->type == ULNA_FLOAT32) {
        return read_floats(own->data, first, count);
    }
    const vint stored = vint_load_widened(own->type, (const uint8_t *)own->data + first, count);
    return vfloat_from_int(stored - own->zero_point) * own->scale;
}

INLINE vfloat read_combined(const void *job, size_t first, size_t count) {
    const combination *own = job;
    const vfloat a = read_operand(&own->operands[0], first, count);
    const vfloat b = read_operand(&own->operands[1], first, count);
    return own->multiplies ? a * b : a + b;
}

INLINE operand operand_of(const ulna_tensor *tensor, ulna_type type) {
    return (operand){type, tensor->data, ulna_zero_point(tensor, 0), ulna_scale(tensor, 0)};
}

/* Scaling keeps order, so the clamp can wait until after it. */
INLINE void combine_as(const ulna_byte_arithmetic *arithmetic, size_t count, bool multiplies,
                       ulna_type type, ulna_type other_type) {
    const combination job = {
        multiplies,
        {operand_of(arithmetic->bytes, type), operand_of(arithmetic->other, other_type)}};
    const quantizer whole = quantizer_of(arithmetic->target);
    const vfloat bounds =
        vfloat_clamp((vfloat){arithmetic->lowest, arithmetic->highest} * whole.inverse_scale,
                     whole.lowest, whole.highest);
    store_bytes(read_combined, &job, arithmetic->target,
                (quantizer){whole.inverse_scale, bounds[0], bounds[1]}, arithmetic->target->data,
                count);
}

INLINE void combine_type(const ulna_byte_arithmetic *arithmetic, size_t count, ulna_type type) {
    const bool with_floats = arithmetic->other->type == ULNA_FLOAT32;
    if (arithmetic->multiplies && with_floats) {
        combine_as(arithmetic, count, true, type, ULNA_FLOAT32);
    } else if (arithmetic->multiplies) {
        combine_as(arithmetic, count, true, type, type);
    } else if (with_floats) {
        combine_as(arithmetic, count, false, type, ULNA_FLOAT32);
    } else {
        combine_as(arithmetic, count, false, type, type);
    }
}

static void combine(const ulna_byte_arithmetic *arithmetic, size_t count) {
    if (arithmetic->bytes->type == ULNA_INT8) {
        combine_type(arithmetic, count, ULNA_INT8);
    } else {
        combine_type(arithmetic, count, ULNA_UINT8);
    }
}

static void encode_int16(const ulna_tensor *tensor, int16_t *target, size_t count,
                         const float *values) {
    const quantizer to = quantizer_of(tensor);
    const int32_t zero_point = ulna_zero_point(tensor, 0);
    for (size_t done = 0; done < count; done += LANES) {
        vint_store_shorts(target + done,
                          quantize(to, vfloat_load_upto(values + done, count - done)) + zero_point,
                          count - done);
    }
}

static void encode_float16(uint16_t *target, size_t count, const float *values) {
    size_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        vfloat_store_float16(target + done, vfloat_load(values + done));
    }
    if (done < count) {
        uint16_t last[LANES];
        vfloat_store_float16(last, vfloat_load_part(values + done, count - done));
        copy_short(target + done, last, (count - done) * sizeof *last);
    }
}

static void encode(const ulna_tensor *tensor, size_t first, size_t count, const float *values) {
    const ulna_type type = vector_type(tensor);
    if (type == ULNA_FLOAT32) {
        memmove((float *)tensor->data + first, values, count * sizeof(float));
    } else if (type == ULNA_INT8 || type == ULNA_UINT8) {
        encode_bytes(tensor, (uint8_t *)tensor->data + first, count, values);
    } else if (type == ULNA_INT16) {
        encode_int16(tensor, (int16_t *)tensor->data + first, count, values);
    } else if (type == ULNA_FLOAT16) {
        encode_float16((uint16_t *)tensor->data + first, count, values);
    } else if (type == ULNA_BOOL) {
        uint8_t *truths = (uint8_t *)tensor->data + first;
        for (size_t index = 0; index < count; index++) {
            truths[index] = values[index] != 0;
        }
    } else {
        for (size_t index = 0; index < count; index++) {
            ulna_tensor_set(tensor, first + index, values[index]);
        }
    }
}

#if !defined(TABLE_IS_IN_REGISTERS)
typedef uint8_t vtable;
enum { TABLE_PARTS = 256 };

/* No store can change a copy, so its loads may leave the loop. */
INLINE const vtable *vtable_load(const uint8_t entries[256], vtable room[TABLE_PARTS]) {
    return memcpy(room, entries, TABLE_PARTS);
}
#endif

static void look_up(const uint8_t entries[256], const uint8_t *bytes, size_t count,
                    uint8_t *results) {
    alignas(VECTOR_BYTES) vtable room[TABLE_PARTS];
    const vtable *table = vtable_load(entries, room);
    size_t done = 0;
    for (; done + VECTOR_BYTES <= count; done += VECTOR_BYTES) {
        vbytes_store(results + done, vbytes_look_up(table, vbytes_load(bytes + done)));
    }
    if (done < count) {
        vbytes_store_part(results + done,
                          vbytes_look_up(table, vbytes_load_part(bytes + done, count - done)),
                          count - done);
    }
}

const ulna_coding_kernels TARGETED(coding) = {decode, encode, look_up, combine};
