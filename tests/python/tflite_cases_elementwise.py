"""Cases for the element-wise operators."""

import numpy as np

from tflite_cases import case
from tflite_writer import BOOL, FLOAT32, INT32, Encoding, options

# The range of each function's inputs, and of its outputs.
RANGES = {
    "ABS": (-4, 4, 0, 4),
    "EXP": (-3, 2, 0, 7.4),
    "LOG": (0.2, 6, -1.7, 1.8),
    "SQRT": (0, 9, 0, 3),
    "RSQRT": (0.3, 6, 0, 1.9),
    "HARD_SWISH": (-5, 5, -0.4, 5),
    "RELU": (-4, 4, 0, 4),
    "RELU6": (-4, 8, 0, 6),
    "RELU_0_TO_1": (-1, 2, 0, 1),
    "RELU_N1_TO_1": (-2, 2, -1, 1),
    "ELU": (-4, 4, -1, 4),
}


@case("CEIL COS FLOOR SIN SQUARE", "float32")
@case("NEG", "float32, int32, int64")
@case("SIGN", "float32, float64, int32")
@case("ABS", "float32, int8, int16, int32")
@case("EXP LOG RSQRT SQRT", "float32, int8, int16")
@case("ELU", "float32, int8")
@case("HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1", "float32, int8, uint8")
@case("RELU RELU6", "float32, int8, uint8, int16")
@case("LOGICAL_NOT", "bool")
def unary(draft):
    low, high, least, most = RANGES.get(draft.operator, (-4, 4, -4, 4))
    draft.add([draft.input(draft.shape(0, 5), low, high)], draft.encoding(least, most))


@case("ROUND", "float32")
def halves(draft):
    draft.add([draft.graph.input(draft.random.integers(-20, 20, draft.shape()) / 4, FLOAT32)])


def fixed_encoding(draft, low, high):
    """The quantisation that TFLite prescribes for a function with that range."""
    if draft.kind == "int16":
        return Encoding("int16", max(-low, high) / 32768)
    if not draft.is_quantized:
        return FLOAT32
    scale = (high - low) / 256
    lowest = np.iinfo(draft.type).min
    return Encoding(draft.type, scale, min(round(-low / scale), 255) + lowest)


@case("LOGISTIC TANH", "float32, int8, uint8, int16")
def saturating(draft):
    low = -1 if draft.operator == "TANH" else 0
    draft.add([draft.input(draft.shape(), -8, 8)], fixed_encoding(draft, low, 1))


@case("LEAKY_RELU", "float32, int8, uint8, int16")
def leaky_relu(draft):
    settings = options("LeakyRelu", alpha=draft.pick(0.01, 0.2, 1.5))
    draft.add([draft.input(draft.shape())], draft.encoding(), settings)


@case("GELU", "float32, int8, uint8, int16")
def gelu(draft):
    settings = options("Gelu", approximate=draft.flip())
    draft.add([draft.input(draft.shape())], draft.encoding(-0.2, 4), settings)


def narrowed(draft, shape):
    """A shape that broadcasts to the one given."""
    dims = [draft.pick(size, size, 1) for size in shape]
    return draft.pick(shape, dims, dims[draft.between(0, len(dims)) :])


def broadcast_pair(draft, most_rank=4):
    shape = draft.shape(0, most_rank)
    return narrowed(draft, shape), narrowed(draft, shape)


def divisor(draft, shape):
    tensor = draft.operand(shape, 1, 4, draft.encoding())
    if draft.type != "uint8":
        signs = draft.random.choice([-1, 1], shape)
        tensor.data = tensor.encoding.encode(draft.values(shape, 1, 4) * signs)
    return tensor


@case("ADD SUB MUL", "float32, int8, uint8, int16, int32, int64")
@case("DIV", "float32, int8, uint8, int32")
def arithmetic(draft):
    if draft.operator == "DIV":
        draft.judge_in_float = draft.is_quantized  # LiteRT overflows on the smallest dividends
    first, second = broadcast_pair(draft, 5 if draft.operator == "DIV" else 6)
    b = divisor(draft, second) if draft.operator == "DIV" else draft.operand(second)
    settings = options(draft.operator.title(), fusedActivationFunction=draft.pick(0, 0, 1, 2, 3))
    draft.add([draft.input(first), b], draft.encoding(-8, 8), settings)


@case("FLOOR_DIV FLOOR_MOD", "float32, int32, plain int8, plain int16")
@case("FLOOR_MOD", "int64")
def floored(draft):
    first, second = broadcast_pair(draft)
    draft.add([draft.input(first, -20, 20), divisor(draft, second)], draft.encoding())


@case("MAXIMUM MINIMUM", "float32, int8, uint8, int16, int32, int64")
@case("LOGICAL_AND LOGICAL_OR", "bool")
def choosing(draft):
    encoding = draft.encoding()
    first, second = broadcast_pair(draft)
    draft.add(
        [
            draft.input(first, encoding=encoding),
            draft.operand(second, encoding=draft.loosely_like(encoding)),
        ],
        draft.loosely_like(encoding),
    )


@case("SQUARED_DIFFERENCE", "float32, int8, int32")
def squared_difference(draft):
    first, second = broadcast_pair(draft)
    draft.add([draft.input(first), draft.operand(second)], draft.encoding(0, 64))


@case("POW", "float32, int32")
def power(draft):
    first, second = broadcast_pair(draft)
    exponent = draft.operand(second, 0 if draft.type == "int32" else -2, 3)
    draft.add([draft.input(first, 0.1, 4), exponent], draft.encoding())


@case("PRELU", "float32, int8, uint8")
def prelu(draft):
    shape = draft.shape(1)
    draft.add([draft.input(shape), draft.operand(narrowed(draft, shape), -1, 1)], draft.encoding())


@case("ATAN2", "float32, float64")
@case("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", "float32, int32")
@case("STABLEHLO_AND", "bool, int32")
def same_shapes(draft):
    shape = draft.shape(1)
    draft.add([draft.input(shape), draft.operand(shape)], draft.encoding())


@case("BITWISE_XOR RIGHT_SHIFT", "int32, uint32, plain int8, plain uint8, plain int16, uint16")
def bitwise(draft):
    first, second = broadcast_pair(draft)
    draft.add([draft.input(first, -120, 120), draft.operand(second, 0, 7)], draft.encoding())


@case("STABLEHLO_SHIFT_LEFT", "int32")
def shift_left(draft):
    shape = draft.shape(1)
    draft.add([draft.input(shape, -99, 99), draft.operand(shape, 0, 20)], draft.encoding())


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", "float32, int8, uint8, int32, int64")
@case("EQUAL NOT_EQUAL", "bool")
def comparison(draft):
    """Few distinct values, so that many are equal."""
    encoding = draft.encoding()
    operands = [
        draft.graph.input(np.round(draft.values(shape, -2, 2)), encoding)
        for shape in broadcast_pair(draft)
    ]
    operands[draft.pick(0, 1)].is_input = draft.flip()
    draft.add(operands, BOOL)


@case("ADD_N", "float32, int32")
def add_n(draft):
    shape = draft.shape()
    draft.add([draft.input(shape) for _ in range(draft.between(2, 5))], draft.encoding())


@case("SELECT SELECT_V2", "float32, int8, uint8, int16, int32, int64, bool")
def select(draft):
    shape, encoding = draft.shape(1), draft.encoding()
    if draft.operator == "SELECT":
        shapes = [draft.pick(shape, shape[:1], []), shape, shape]
    else:
        shapes = [narrowed(draft, shape) for _ in range(3)]
        shape = np.broadcast_shapes(*shapes)
    condition = draft.graph.input(draft.random.random(shapes[0]) < 0.5, BOOL)
    choices = [draft.operand(each, encoding=draft.loosely_like(encoding)) for each in shapes[1:]]
    # LiteRT trusts the stated shape where every input has one element.
    draft.add([condition, *choices], draft.graph.tensor(encoding, shape))


@case(
    "CAST", "float32, float16, float64, uint8, plain int8, plain int16, int32, uint32, int64, bool"
)
def cast(draft):
    target = draft.pick("float32", "float16", "int16", "int32", "int64", "bool", "uint8")
    low = 0 if target == "uint8" else -100
    draft.add([draft.input(draft.shape(), low, 100)], Encoding(target))


@case("QUANTIZE", "int8, uint8, int16")
def quantize(draft):
    draft.judge_in_float = False
    x = draft.graph.input(draft.values(draft.shape(), -6, 6), FLOAT32)
    draft.add([x], draft.encoding())


@case("QUANTIZE", "int8, uint8")
def requantize(draft):
    result = Encoding("int8", 0.03, -9) if draft.flip() else Encoding("uint8", 0.05, 140)
    draft.add([draft.input(draft.shape())], result)


@case("DEQUANTIZE", "int8, uint8, int16, float16")
def dequantize(draft):
    draft.judge_in_float = False
    draft.add([draft.input(draft.shape())])


@case("QUANTIZE DEQUANTIZE", "int8")
def per_channel(draft):
    shape = draft.shape(1)
    axis = draft.between(0, len(shape) - 1)
    encoding = Encoding("int8", draft.random.uniform(0.02, 0.1, shape[axis]), 0, axis)
    source, target = (FLOAT32, encoding) if draft.operator == "QUANTIZE" else (encoding, FLOAT32)
    draft.add([draft.input(shape, encoding=source)], draft.graph.tensor(target, shape))


@case("BITCAST", "int32, uint32, plain int16, plain uint8")
def bitcast(draft):
    target = Encoding(draft.pick("int32", "uint32", "int16", "uint8"))
    ratio = target.dtype.itemsize // np.dtype(draft.type).itemsize
    draft.add([draft.input(draft.shape() + [ratio] * (ratio > 1), -200, 200)], target)


@case("ZEROS_LIKE", "float32, int32, int64")
def zeros_like(draft):
    draft.add([draft.input(draft.shape())], draft.encoding())


@case("FAKE_QUANT", "float32")
def fake_quant(draft):
    settings = options(
        "FakeQuant",
        min=draft.pick(-3.1, -1, 0, 0.5),
        max=draft.pick(1, 2.7),
        numBits=draft.pick(4, 8),
    )
    draft.add([draft.input(draft.shape())], FLOAT32, settings)


@case("BUCKETIZE", "float32, float64, int32, int64")
def bucketize(draft):
    boundaries = np.sort(draft.random.integers(-8, 8, draft.between(1, 6)) / 2).tolist()
    draft.add([draft.input(draft.shape())], INT32, options("Bucketize", boundaries=boundaries))
