/* Operators that make a tensor: constants, ranges and noise. */
#include <math.h>
#include <string.h>

#include "formats/onnx/lowering.h"

/* null if the node lacks the attribute. */
static ulna_value *listed_constant(ulna_onnx_call *call, const char *name, ulna_type type,
                                   int32_t rank) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    if (attribute == nullptr) {
        return nullptr;
    }
    const bool is_float = type == ULNA_FLOAT32;
    const size_t count = is_float ? attribute->reals.count : attribute->integers.count;
    if (!ulna_onnx_spend(call->scope, count / ULNA_MAX_RANK) || (rank == 0 && count != 1)) {
        return invalid(call, "attribute '%s' must be one number", name);
    }
    const ulna_tensor tensor = {.type = type,
                                .shape = {rank, {rank == 0 ? 0 : (int64_t)count}},
                                .data = is_float ? (void *)attribute->reals.items
                                                 : (void *)attribute->integers.items};
    return ulna_add_constant(call->builder, &tensor);
}

/* null if the node lacks the attribute. */
static ulna_value *tensor_constant(ulna_onnx_call *call, const char *name) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    if (attribute == nullptr) {
        return nullptr;
    }
    return attribute->tensor == nullptr ? invalid(call, "attribute '%s' must be a tensor", name)
                                        : ulna_onnx_constant(call->scope, attribute->tensor);
}

static ulna_value *lower_constant(ulna_onnx_call *call) {
    ulna_value *const spellings[] = {
        tensor_constant(call, "value"),
        tensor_constant(call, "sparse_value"),
        listed_constant(call, "value_float", ULNA_FLOAT32, 0),
        listed_constant(call, "value_floats", ULNA_FLOAT32, 1),
        listed_constant(call, "value_int", ULNA_INT64, 0),
        listed_constant(call, "value_ints", ULNA_INT64, 1),
    };
    for (size_t index = 0; index < ULNA_COUNT(spellings); index++) {
        if (spellings[index] != nullptr) {
            return spellings[index];
        }
    }
    return unsupported(call, "it holds no numbers, and strings are out of scope");
}

static ulna_value *lower_constant_of_shape(ulna_onnx_call *call) {
    ulna_value *value = tensor_constant(call, "value");
    value = value != nullptr
                ? as_scalar(call, value)
                : ulna_emit_scalar(call->builder, 0, &(ulna_tensor){.type = ULNA_FLOAT32});
    return ulna_add_fill(call->builder, input(call, 0), value);
}

/* ONNX counts the elements in double precision, where TFLite uses the operands' own. */
static ulna_value *lower_range(ulna_onnx_call *call) {
    const ulna_type type = type_of(input(call, 0));
    ulna_value *operands[3];
    for (size_t index = 0; index < ULNA_COUNT(operands); index++) {
        ulna_value *given = as_scalar(call, input(call, index));
        operands[index] = type == ULNA_FLOAT32 ? cast(call, given, ULNA_FLOAT64) : given;
    }
    return cast(call, emit(call, ULNA_OP_RANGE, nullptr, operands[0], operands[1], operands[2]),
                type);
}

static ulna_value *lower_eye_like(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *diagonal = add(call, unsqueeze(call, places(call, x, 0), 1),
                               integer(call, ulna_onnx_integer(call, "k", 0)));
    return cast(call, binary(call, ULNA_EQUAL, diagonal, places(call, x, 1)),
                ulna_onnx_named_type(call, "dtype", type_of(x)));
}

/* ---- Noise. No run depends on an earlier one, so each node draws the same numbers every time. */

static ulna_value *shifted_into_itself(ulna_onnx_call *call, ulna_value *bits, int shift) {
    return binary(call, ULNA_XOR, bits, with_number(call, ULNA_SHIFT_RIGHT, bits, shift));
}

/* MurmurHash3's finaliser. */
static ulna_value *scramble(ulna_onnx_call *call, ulna_value *bits) {
    bits = scaled(call, shifted_into_itself(call, bits, 16), 0x85ebca6b);
    bits = scaled(call, shifted_into_itself(call, bits, 13), 0xc2b2ae35);
    return shifted_into_itself(call, bits, 16);
}

/* Floats strictly between 0 and 1: a hash of the seed, the stream and each element's place. */
static ulna_value *uniform_noise(ulna_onnx_call *call, ulna_value *shape) {
    enum { KEPT_BITS = 23 };
    const float seed = ulna_onnx_real(call, "seed", 0);
    uint32_t key = 0;
    memcpy(&key, &seed, sizeof key);
    key += (uint32_t)++call->scope->importer->random_streams * UINT32_C(0x9e3779b9);
    ulna_value *bits = cast(call, count_to(call, product_of(call, shape)), ULNA_UINT32);
    bits = scramble(call, with_number(call, ULNA_XOR, scramble(call, bits), key));
    bits = with_number(call, ULNA_SHIFT_RIGHT, bits, 32 - KEPT_BITS);
    const float step = 1.0F / (1 << KEPT_BITS);
    return reshape(call,
                   shaped_unary(call, ULNA_LINEAR, cast(call, bits, ULNA_FLOAT32), step, step / 2),
                   shape);
}

static ulna_value *noise_shape(ulna_onnx_call *call) {
    const ulna_onnx_integers dims = ulna_onnx_list(call, "shape");
    return input(call, 0) != nullptr ? shape_of(call, input(call, 0))
                                     : ulna_emit_integers(call->builder, dims.items, dims.count);
}

static ulna_value *in_noise_type(ulna_onnx_call *call, ulna_value *noise) {
    const ulna_type usual = input(call, 0) != nullptr ? type_of(input(call, 0)) : ULNA_FLOAT32;
    return cast(call, noise, ulna_onnx_named_type(call, "dtype", usual));
}

static ulna_value *lower_random_uniform(ulna_onnx_call *call) {
    const float low = ulna_onnx_real(call, "low", 0);
    const float width = ulna_onnx_real(call, "high", 1) - low;
    ulna_value *noise = uniform_noise(call, noise_shape(call));
    return in_noise_type(call, shaped_unary(call, ULNA_LINEAR, noise, width, low));
}

/* By the Box-Muller transform. */
static ulna_value *lower_random_normal(ulna_onnx_call *call) {
    ulna_value *shape = noise_shape(call);
    ulna_value *logarithm = unary(call, ULNA_LOG, uniform_noise(call, shape));
    ulna_value *radius = unary(call, ULNA_SQRT, scaled(call, logarithm, -2));
    ulna_value *angle = scaled(call, uniform_noise(call, shape), 2 * M_PI);
    ulna_value *noise = multiply(call, radius, unary(call, ULNA_COS, angle));
    return in_noise_type(call,
                         shaped_unary(call, ULNA_LINEAR, noise, ulna_onnx_real(call, "scale", 1),
                                      ulna_onnx_real(call, "mean", 0)));
}

static ulna_value *lower_bernoulli(ulna_onnx_call *call) {
    ulna_value *noise = uniform_noise(call, noise_shape(call));
    return in_noise_type(call,
                         binary(call, ULNA_LESS, noise, cast(call, input(call, 0), ULNA_FLOAT32)));
}

/* By the Gumbel-max trick. */
static ulna_value *lower_multinomial(ulna_onnx_call *call) {
    ulna_value *logits = cast(call, input(call, 0), ULNA_FLOAT32);
    ulna_value *samples = list(call, ulna_onnx_integer(call, "sample_size", 1));
    ulna_value *noise = uniform_noise(
        call, join(call, 0, dimension(call, logits, 0), samples, dimension(call, logits, 1)));
    noise = unary(call, ULNA_LOG, unary(call, ULNA_NEGATE, unary(call, ULNA_LOG, noise)));
    ulna_value *classes = emit(call, ULNA_OP_ARG_REDUCE, &(ulna_attributes){.arg_reduce = {2}},
                               subtract(call, unsqueeze(call, logits, 1), noise));
    return cast(call, classes, ulna_onnx_named_type(call, "dtype", ULNA_INT32));
}

const ulna_onnx_operator ULNA_ONNX_GENERATORS[] = {
    {"Bernoulli", lower_bernoulli, 1},
    {"Constant", lower_constant, 0},
    {"ConstantOfShape", lower_constant_of_shape, 1},
    {"EyeLike", lower_eye_like, 1},
    {"Multinomial", lower_multinomial, 1},
    {"RandomNormal", lower_random_normal, 0},
    {"RandomNormalLike", lower_random_normal, 1},
    {"RandomUniform", lower_random_uniform, 0},
    {"RandomUniformLike", lower_random_uniform, 1},
    {"Range", lower_range, 3, .traits = ULNA_ONNX_WIDENS},
    {},
};
