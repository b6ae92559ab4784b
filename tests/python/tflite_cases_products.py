"""Cases for convolutions and matrix products."""

import struct

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from tflite_cases import WEIGHT_TYPES, case
from tflite_writer import FLOAT32, Encoding, options

TYPES = "float32, float16 weights, int8, uint8, int16, dynamic int8"


def weights(draft, shape, fan_in, channel_axis=None):
    """Weights that keep the outputs in the inputs' range. An axis has a scale a channel."""
    graph = draft.graph
    bound = 1 / np.sqrt(fan_in)
    real = draft.random.uniform(-bound, bound, shape)
    stored = WEIGHT_TYPES.get(draft.kind, "int8" if draft.kind == "int16" else draft.type)
    if stored == "float32":
        return graph.constant(real, FLOAT32)
    if stored == "float16":
        narrow = graph.constant(real, Encoding("float16"))
        return graph.add("DEQUANTIZE", [narrow], graph.tensor(FLOAT32, shape))
    if stored == "uint8":
        return graph.constant(real, draft.encoding(-bound, bound))
    scale = bound / (7 if stored == "int4" else 127)
    if channel_axis is not None:
        scale = scale * draft.random.uniform(1, 2, shape[channel_axis])
    return graph.constant(real, Encoding(stored, scale, 0, channel_axis or 0))


def bias(draft, x, kernel, count):
    real = draft.random.uniform(-1, 1, count)
    if not draft.is_quantized:
        return draft.graph.constant(real, FLOAT32)
    scale = np.float32(x.encoding.scale) * np.float32(kernel.encoding.scale)
    return draft.graph.constant(
        real, Encoding("int64" if draft.kind == "int16" else "int32", scale)
    )


def activation(draft):
    return draft.pick(0, 0, 1, 2, 3)


def channels(draft):
    return draft.pick(1, 2, 3, 5, 8, 16, 19, 33)


def sliding(draft, axes, dilates=True):
    """A window's sizes, an image's that hold it, and the options that slide it."""
    sizes, image = [], []
    fields = {"padding": draft.pick(Padding.SAME, Padding.VALID)}
    for axis in axes:
        sizes.append(draft.pick(1, 2, 3, 3, 5) if len(axes) == 2 else draft.between(1, 3))
        dilation = draft.pick(1, 1, 1, 2, 3) if dilates else 1
        image.append((sizes[-1] - 1) * dilation + draft.between(1, 16 // len(axes)))
        fields[f"stride{axis}"] = draft.pick(1, 1, 2, 3)
        if dilates:
            fields[f"dilation{axis}Factor"] = dilation
    return sizes, image, fields


@case("CONV_2D", f"{TYPES}, dynamic int4")
def conv_2d(draft):
    window, image, fields = sliding(draft, "HW")
    groups = draft.pick(1, 1, 1, 2, 3)
    if groups > 1 and draft.kind.startswith("dynamic"):
        draft.judge_in_float = True  # LiteRT has no such kernel
    depth, outputs = channels(draft), channels(draft) * groups
    x = draft.input([draft.between(1, 2), *image, depth * groups])
    kernel = weights(
        draft, [outputs, *window, depth], np.prod(window) * depth, draft.pick(0, 0, None)
    )
    settings = options("Conv2D", fusedActivationFunction=activation(draft), **fields)
    draft.add([x, kernel, bias(draft, x, kernel, outputs)], draft.encoding(), settings)


@case("DEPTHWISE_CONV_2D", f"{TYPES}, dynamic int4")
def depthwise(draft):
    window, image, fields = sliding(draft, "HW")
    if draft.kind == "dynamic int4":
        draft.judge_in_float = True  # LiteRT has no such kernel
    depth, multiplier = channels(draft), draft.pick(1, 1, 1, 2, 5)
    x = draft.input([draft.between(1, 2), *image, depth])
    kernel = weights(draft, [1, *window, depth * multiplier], np.prod(window), 3)
    settings = options(
        "DepthwiseConv2D",
        depthMultiplier=multiplier,
        fusedActivationFunction=activation(draft),
        **fields,
    )
    draft.add([x, kernel, bias(draft, x, kernel, depth * multiplier)], draft.encoding(), settings)


@case("CONV_3D", "float32")
def conv_3d(draft):
    window, image, fields = sliding(draft, "DHW")
    depth, outputs = draft.between(1, 5), channels(draft)
    x = draft.input([draft.between(1, 2), *image, depth])
    kernel = weights(draft, [*window, depth, outputs], np.prod(window) * depth)
    settings = options("Conv3D", fusedActivationFunction=activation(draft), **fields)
    draft.add([x, kernel, draft.pick(None, bias(draft, x, kernel, outputs))], FLOAT32, settings)


def transposed_shapes(draft, axes, dilates):
    """The shapes of the convolution that this one reverses: its window, output and input."""
    window, large, fields = sliding(draft, axes, dilates)
    small = []
    for axis, size, extent in zip(axes, window, large, strict=True):
        reach = (size - 1) * fields.get(f"dilation{axis}Factor", 1)
        usable = extent - reach * (fields["padding"] == Padding.VALID)
        small.append(-(-usable // fields[f"stride{axis}"]))
    return window, small, large, fields


@case("TRANSPOSE_CONV", TYPES)
def transpose_conv(draft):
    window, small, large, fields = transposed_shapes(draft, "HW", False)
    batch, depth, outputs = draft.between(1, 2), channels(draft), channels(draft)
    x = draft.input([batch, *small, depth])
    kernel = weights(draft, [outputs, *window, depth], np.prod(window) * depth, 0)
    inputs = [draft.integers([batch, *large, outputs]), kernel, x]
    if draft.flip():
        inputs.append(bias(draft, x, kernel, outputs))
    settings = options("TransposeConv", fusedActivationFunction=activation(draft), **fields)
    draft.add(inputs, draft.encoding(), settings)


@case("CONV_3D_TRANSPOSE", "float32")
def conv_3d_transpose(draft):
    window, small, large, fields = transposed_shapes(draft, "DHW", True)
    batch, depth, outputs = draft.between(1, 2), draft.between(1, 5), draft.between(1, 5)
    x = draft.input([batch, *small, depth])
    kernel = weights(draft, [*window, outputs, depth], np.prod(window) * depth)
    inputs = [[batch, *large, outputs], kernel, x, bias(draft, x, kernel, outputs)]
    draft.add(
        inputs, FLOAT32, options("Conv3D", fusedActivationFunction=activation(draft), **fields)
    )


@case("Convolution2DTransposeBias", "float32")
def mediapipe_transpose_conv(draft):
    draft.kernels = "xnnpack"
    is_same = draft.flip()
    strides = np.array([draft.between(1, 2), draft.between(1, 3)])
    window = strides + draft.random.integers(0, 3, 2)
    small = draft.random.integers(1, 7, 2)
    large = small * strides + (0 if is_same else window - strides)
    depth, outputs = channels(draft), channels(draft)
    x = draft.input([1, *small, depth])
    kernel = weights(draft, [outputs, *window, depth], np.prod(window) * depth)
    draft.add(
        [x, kernel, bias(draft, x, kernel, outputs)],
        draft.graph.tensor(FLOAT32, [1, *large, outputs]),
        struct.pack("<3i", 1 if is_same else 2, strides[1], strides[0]),
    )


@case("FULLY_CONNECTED", f"{TYPES}, dynamic int4")
def fully_connected(draft):
    depth, outputs = 2 * channels(draft), channels(draft)
    keep = draft.flip()
    x = draft.input(draft.shape(0, 3) + draft.pick([depth], [depth] if keep else [2, depth // 2]))
    kernel = weights(draft, [outputs, depth], depth, draft.pick(0, None))
    settings = options(
        "FullyConnected",
        fusedActivationFunction=activation(draft),
        keepNumDims=keep,
        asymmetricQuantizeInputs=draft.flip(),
    )
    added = draft.pick(None, bias(draft, x, kernel, outputs))
    draft.add([x, kernel, added], draft.encoding(), settings)


@case("FULLY_CONNECTED", "float32")
def fully_connected_by_an_input(draft):
    depth = channels(draft)
    operands = [draft.input([draft.between(1, 5), depth]), draft.input([channels(draft), depth])]
    draft.add(operands, FLOAT32, options("FullyConnected"))


@case("FULLY_CONNECTED", "uint8")
def shuffled_fully_connected(draft):
    batch, depth, outputs = draft.pick(1, 4), 16 * draft.between(1, 3), 4 * draft.between(1, 3)
    x = draft.input([batch, depth], -1, 1, Encoding("uint8", 2.0**-7, 128))
    real = draft.values([outputs, depth], -0.2, 0.2)
    kernel = draft.graph.constant(real, Encoding("uint8", 2.0**-9, 128))
    results = [Encoding("int16", 2.0**-12), draft.graph.tensor(x.encoding, x.data.shape)]
    inputs = [x, kernel, bias(draft, x, kernel, outputs)]
    draft.graph.outputs = draft.add(inputs, results, options("FullyConnected", weightsFormat=1))[:1]


@case("BATCH_MATMUL", "float32, int8, int16, dynamic int8")
def batch_matmul(draft):
    rows, depth, columns = (channels(draft) for _ in range(3))
    flip_a, flip_b = draft.flip(), draft.flip()
    batch = [draft.between(1, 3) for _ in range(draft.between(0, 3))]
    batch_a, batch_b = ([draft.pick(size, 1) for size in batch[draft.pick(0, 1) :]] for _ in "ab")
    a = draft.input(batch_a + ([depth, rows] if flip_a else [rows, depth]))
    shape = batch_b + ([columns, depth] if flip_b else [depth, columns])
    if draft.kind == "dynamic int8":
        b = weights(draft, shape, depth)
        draft.judge_in_float = len(batch) > 1  # where LiteRT can be a third off
    else:
        b = draft.operand(shape, -(depth**-0.5), depth**-0.5)
    draft.add([a, b], draft.encoding(), options("BatchMatMul", adjX=flip_a, adjY=flip_b))


@case("BATCH_MATMUL", "int8")
def batch_matmul_to_sums(draft):
    rows, depth, columns = (channels(draft) for _ in range(3))
    centred = {"encoding": Encoding("int8", 1 / 32)}  # LiteRT refuses zero points here.
    operands = [
        draft.input([2, rows, depth], **centred),
        draft.operand([2, depth, columns], **centred),
    ]
    draft.add(operands, Encoding("int32", draft.pick(None, 0.5)), options("BatchMatMul"))
