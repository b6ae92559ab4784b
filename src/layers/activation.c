/* Arm NN's activation functions. */
#include <math.h>

#include "layers/lowering.h"

static ulna_unary_attributes unary_of(ulna_activation activation) {
    static const ulna_unary_function PLAIN[] = {
        [ULNA_ACTIVATION_SIGMOID] = ULNA_SIGMOID, [ULNA_ACTIVATION_SOFT_RELU] = ULNA_SOFTPLUS,
        [ULNA_ACTIVATION_ABS] = ULNA_ABS,         [ULNA_ACTIVATION_SQRT] = ULNA_SQRT,
        [ULNA_ACTIVATION_SQUARE] = ULNA_SQUARE,   [ULNA_ACTIVATION_HARD_SWISH] = ULNA_HARD_SWISH,
        [ULNA_ACTIVATION_GELU] = ULNA_GELU,
    };
    const float a = activation.a;
    const float b = activation.b;
    switch (activation.function) {
    case ULNA_ACTIVATION_TANH:
        return a == 1 && b == 1 ? (ulna_unary_attributes){ULNA_TANH}
                                : (ulna_unary_attributes){ULNA_SCALED_TANH, a, b};
    case ULNA_ACTIVATION_LINEAR:
        return (ulna_unary_attributes){ULNA_LINEAR, a, b};
    case ULNA_ACTIVATION_RELU:
        return (ulna_unary_attributes){ULNA_CLAMP, 0, INFINITY};
    case ULNA_ACTIVATION_BOUNDED_RELU:
        return (ulna_unary_attributes){ULNA_CLAMP, fminf(a, b), a};
    case ULNA_ACTIVATION_LEAKY_RELU:
        return (ulna_unary_attributes){ULNA_LEAKY_RELU, a};
    case ULNA_ACTIVATION_ELU:
        return (ulna_unary_attributes){ULNA_ELU, a};
    default:
        return (ulna_unary_attributes){PLAIN[activation.function]};
    }
}

ulna_value *ulna_add_activation(ulna_builder *builder, ulna_value *x, ulna_activation activation,
                                const ulna_tensor *result) {
    if ((unsigned)activation.function > ULNA_ACTIVATION_GELU) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "%d is no activation function",
                                 (int)activation.function);
    }
    return ulna_emit_unary(builder, unary_of(activation), x, result);
}
