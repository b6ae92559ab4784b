"""One-layer networks for each kind of Arm NN layer.

A case that Debian's Arm NN 20.08 can run is judged by it. Any other states its own results.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from armnn_writer import ENUMS, Network, const_tensor, tensor_info
from tflite_writer import BOOL, FLOAT32, INT32, INT64, Encoding

FLOAT16 = Encoding("float16")
UINT8, INT8 = Encoding("uint8", 1 / 32, 120), Encoding("int8", 1 / 32, -5)
INT16 = Encoding("int16", 1 / 4096)
FLOAT, BYTES, EVERY = [FLOAT32], [FLOAT32, UINT8], [FLOAT32, FLOAT16, UINT8, INT8]
PROBABILITIES = {UINT8: Encoding("uint8", 1 / 256), INT8: Encoding("int8", 1 / 256, -128)}
LAYOUTS = ["NHWC", "NCHW"]
NEWEST = {"bindingIdsScheme": 1, "weightsLayoutScheme": 1, "constantTensorsAsInputs": 1}


@dataclass(frozen=True)
class Case:
    function: object
    encoding: Encoding
    choices: tuple

    def __str__(self):
        return "-".join([self.function.__name__, self.encoding.type, *map(str, self.choices)])

    def build(self):
        """The network, and its results unless Arm NN is to give them."""
        network = Maker(encoding=self.encoding)
        return network, self.function(network, *self.choices)


OLD, NEW = [], []


def case(group, encodings, *choices):
    def register(function):
        for encoding, *chosen in itertools.product(encodings, *choices):
            group.append(Case(function, encoding, tuple(chosen)))

    return register


class Maker(Network):
    """A network whose tensors are random, and of one encoding unless they are told otherwise."""

    def __init__(self, encoding=FLOAT32):
        super().__init__()
        self.encoding = encoding
        self.random = np.random.default_rng(1)

    def stored(self, shape, encoding, low=-2, high=2):
        return encoding.encode(self.random.uniform(low, high, shape))

    def x(self, *shape, encoding=None, **bounds):
        encoding = encoding or self.encoding
        return self.input(encoding, self.stored(shape, encoding, **bounds))

    def image(self, layout, batch, height, width, channels):
        order = (height, width, channels) if layout == "NHWC" else (channels, height, width)
        return self.x(batch, *order)

    def held(self, *shape, encoding=None, **bounds):
        encoding = encoding or self.encoding
        return const_tensor(encoding, self.stored(shape, encoding, **bounds))

    def integers(self, values):
        return self.constant(INT32, np.array(values, np.int32))

    def last(self, kind, inputs, descriptor=None, results=None, **fields):
        self.output(*self.layer(kind, inputs, results or [self.encoding], descriptor, **fields))

    def product_encodings(self, channels, axis=0):
        """Of weights and their bias. Signed ones have a scale for each channel."""
        if self.encoding.scale is None:
            return self.encoding, self.encoding
        weights = Encoding(self.encoding.type, 1 / 256, 128 if self.encoding.type == "uint8" else 0)
        if self.encoding.type == "int8" and channels:
            weights = Encoding("int8", tuple(np.linspace(1 / 256, 1 / 128, channels)), 0, axis)
        scale = np.float32(weights.scale) * np.float32(self.encoding.scale)
        return weights, Encoding("int32", tuple(scale) if scale.ndim else float(scale))


def real(slot):
    return slot.encoding.decode(slot.data) if slot.encoding.scale else slot.data


def laid(layout):
    return {"dataLayout": f"DataLayout.{layout}"}


def members(enum, start=None, end=None):
    return [f"{enum}.{name}" for name in list(ENUMS[enum])[start:end]]


def short(member):
    return member.split(".")[1]


# ---- What Arm NN 20.08 has ----


@case(OLD, EVERY, [each for each in members("ActivationFunction", end=12) if "Soft" not in each])
def activation(net, function):
    x = net.x(2, 3, 5, low=0 if short(function) == "Sqrt" else -2)
    net.last("Activation", [x], {"activationFunction": function, "a": 1.25, "b": -0.5})


@case(OLD, EVERY, ["Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum"])
def arithmetic(net, kind):
    net.last(kind, [net.x(2, 3, 1, 5), net.x(1, 3, 4, 5, low=0.5)])


@case(OLD, BYTES)
def prelu(net):
    net.last("Prelu", [net.x(2, 3, 4, 5), net.x(1, 1, 1, 5)])


@case(OLD, BYTES, ["Equal", "Greater", *members("ComparisonOperation")])
def comparison(net, kind):
    pair = [
        net.input(net.encoding, net.encoding.encode(net.random.integers(-1, 2, 40))) for _ in "ab"
    ]
    descriptor = {"operation": kind} if "." in kind else None
    net.last("Comparison" if descriptor else kind, pair, descriptor, [BOOL])


@case(OLD, BYTES, ["Abs", "Rsqrt"])
def unary(net, kind):
    """Arm NN writes these again as ElementwiseUnary."""
    net.last(kind, [net.x(3, 7, low=0.25 if kind == "Rsqrt" else -2)])


@case(OLD, FLOAT)
def floor(net):
    net.last("Floor", [net.x(3, 7)])


@case(OLD, [UINT8, INT8, INT16])
def quantization(net):
    net.last("Quantize", [net.x(3, 7, encoding=FLOAT32)])
    net.last("Dequantize", [net.x(3, 7)], results=[FLOAT32])


@case(OLD, EVERY)
def softmax(net):
    net.last(
        "Softmax", [net.x(3, 7)], {"beta": 1.5}, [PROBABILITIES.get(net.encoding, net.encoding)]
    )


@case(OLD, FLOAT, [-1, 1])
def log_softmax(net, axis):
    net.last("LogSoftmax", [net.x(2, 3, 7)], {"beta": 1.5, "axis": axis})


@case(OLD, BYTES, [(), (1,), (0, 2)], [False, True])
def mean(net, axes, keep):
    net.last("Mean", [net.x(2, 3, 4)], {"axis": axes, "keepDims": keep})


@case(OLD, BYTES, members("ArgMinMaxFunction"), [0, -1])
def arg_min_max(net, function, axis):
    net.last("ArgMinMax", [net.x(4, 3, 5)], {"argMinMaxFunction": function, "axis": axis}, [INT32])


PADS = {"padLeft": 1, "padRight": 0, "padTop": 2, "padBottom": 1, "strideX": 2, "strideY": 1}


@case(OLD, EVERY, LAYOUTS, ["Convolution2d", "TransposeConvolution2d"], [False, True])
def convolution(net, layout, kind, has_bias):
    weights, bias = net.product_encodings(4 if kind == "Convolution2d" else 0)
    shape = (4, 3, 2, 5) if layout == "NHWC" else (4, 5, 3, 2)
    dilation = {"dilationY": 2} if kind == "Convolution2d" else {}
    net.last(
        kind,
        [net.image(layout, 2 if dilation else 1, 7, 6, 5)],
        PADS | dilation | laid(layout) | {"biasEnabled": has_bias},
        weights=net.held(*shape, encoding=weights, low=-0.4, high=0.4),
        biases=net.held(4, encoding=bias) if has_bias else None,
    )


@case(OLD, EVERY, LAYOUTS, [1, 2])
def depthwise(net, layout, multiplier):
    weights, bias = net.product_encodings(3 * multiplier)
    stored = net.stored(
        (multiplier, 3, 3, 2), replace(weights, scale=weights.scale and 1 / 256), -0.4, 0.4
    )
    net.last(
        "DepthwiseConvolution2d",
        [net.image(layout, 2, 7, 6, 3)],
        PADS | laid(layout) | {"biasEnabled": True, "dilationX": 2},
        weights=const_tensor(weights, stored),
        biases=net.held(3 * multiplier, encoding=bias),
    )


@case(OLD, EVERY, [False, True])
def fully_connected(net, transposed):
    weights, bias = net.product_encodings(0)
    net.last(
        "FullyConnected",
        [net.x(2, 2, 3, 2)],
        {"biasEnabled": True, "transposeWeightsMatrix": transposed},
        weights=net.held(*(5, 12) if transposed else (12, 5), encoding=weights, low=-0.4, high=0.4),
        biases=net.held(5, encoding=bias),
    )


@case(
    OLD,
    BYTES,
    LAYOUTS,
    members("PoolingAlgorithm", end=2),
    members("OutputShapeRounding"),
    members("PaddingMethod"),
)
def pooling(net, layout, algorithm, rounding, method):
    window = PADS | {"poolWidth": 3, "poolHeight": 4, "strideY": 3, "poolType": algorithm}
    window |= {"outputShapeRounding": rounding, "paddingMethod": method}
    net.last("Pooling2d", [net.image(layout, 2, 8, 7, 3)], window | laid(layout))


@case(OLD, FLOAT, LAYOUTS)
def global_pooling(net, layout):
    window = {"poolWidth": 7, "poolHeight": 8, "poolType": "PoolingAlgorithm.Average"}
    net.last("Pooling2d", [net.image(layout, 2, 8, 7, 3)], window | laid(layout))


@case(
    OLD, BYTES, LAYOUTS, ["old", *members("ResizeMethod")], ["", "alignCorners", "halfPixelCenters"]
)
def resize(net, layout, method, flag):
    descriptor = (
        {"targetHeight": 8, "targetWidth": 4} | laid(layout) | ({flag: True} if flag else {})
    )
    descriptor |= {} if method == "old" else {"method": method}
    net.last(
        "ResizeBilinear" if method == "old" else "Resize",
        [net.image(layout, 2, 5, 7, 3)],
        descriptor,
    )


@case(OLD, BYTES, LAYOUTS)
def normalizations(net, layout):
    x = net.image(layout, 2, 4, 5, 6)
    parts = {name: net.held(6, low=0.5) for name in ("mean", "variance", "beta", "gamma")}
    net.last("BatchNormalization", [x], {"eps": 0.1} | laid(layout), **parts)
    net.last("L2Normalization", [x], laid(layout))
    local = {"normSize": 3, "alpha": 0.5, "beta": 0.75, "k": 2}
    net.last("Normalization", [x], local | laid(layout))
    if layout == "NCHW":
        within = {"normChannelType": "NormalizationAlgorithmChannel.Within"}
        net.last("Normalization", [x], local | within)
        net.last("L2Normalization", [net.x(3, 4, 5)], laid(layout))


@case(OLD, FLOAT, LAYOUTS)
def instance_normalization(net, layout):
    descriptor = {"gamma": 1.5, "beta": -1, "eps": 0.01} | laid(layout)
    net.last("InstanceNormalization", [net.image(layout, 2, 4, 5, 6)], descriptor)


@case(OLD, BYTES, LAYOUTS)
def blocks(net, layout):
    x = net.image(layout, 6, 4, 6, 8)
    net.last("DepthToSpace", [x], {"blockSize": 2} | laid(layout))
    net.last("SpaceToDepth", [x], {"blockSize": 2} | laid(layout))
    net.last("BatchToSpaceNd", [x], {"blockShape": [2, 3], "crops": [1, 0, 0, 2]} | laid(layout))
    net.last("SpaceToBatchNd", [x], {"blockShape": [2, 3], "padList": [1, 1, 0, 3]} | laid(layout))


@case(OLD, EVERY)
def rearranging(net):
    x = net.x(2, 3, 4, 5)
    net.last("Permute", [x], {"dimMappings": [1, 2, 3, 0]})
    net.last("Transpose", [x], {"dimMappings": [1, 2, 3, 0]})
    net.last("Reshape", [x], {"targetShape": [6, 20]})
    net.last("Slice", [x], {"begin": [1, 0, 1, 2], "size": [1, 3, 2, 3]})
    net.last("Pad", [x], {"padList": [0, 0, 1, 0, 2, 1, 0, 3], "padValue": 3})
    net.last("Gather", [x, net.integers([[1, 0], [1, 1]])], {"axis": 0})
    net.last("Stack", [net.x(2, 3), net.x(2, 3)], {"axis": 1, "numInputs": 2, "inputShape": [2, 3]})


@case(OLD, BYTES)
def strided_slice(net):
    bounds = {"begin": [1, 0, -1, 1], "end": [2, 2, 0, 5], "stride": [1, 1, -2, 2]}
    masks = {"beginMask": 8, "endMask": 2, "shrinkAxisMask": 1}
    net.last("StridedSlice", [net.x(2, 3, 4, 5)], bounds | masks)


def origins(*places, axis=0):
    views = [{"data": each} for each in places]
    return {
        "concatAxis": axis,
        "numViews": len(views),
        "numDimensions": len(places[0]),
        "viewOrigins": views,
    }


@case(OLD, BYTES, ["Concat", "Merger"])
def concat(net, kind):
    other = Encoding("uint8", 1 / 16, 100) if net.encoding.scale else None
    parts = [
        net.x(2, 3, 4),
        net.x(2, 1, 4, encoding=other),
        net.constant(net.encoding, net.stored((2, 2, 4), net.encoding)),
    ]
    net.last(kind, parts, origins([0, 0, 0], [0, 3, 0], [0, 4, 0], axis=1))


@case(OLD, FLOAT)
def concat_of_tiles(net):
    net.last("Concat", [net.x(2, 5), net.x(1, 2), net.x(1, 3)], origins([1, 0], [0, 0], [0, 2]))


@case(OLD, BYTES)
def splitter(net):
    sizes = [{"data": each} for each in ([2, 1, 4], [2, 2, 4])]
    views = {"origins": origins([0, 0, 0], [0, 1, 0]), "viewSizes": sizes}
    net.last("Splitter", [net.x(2, 3, 4)], views, [net.encoding] * 2)


@case(OLD, FLOAT)
def fill_and_rank(net):
    net.last("Fill", [net.integers([2, 3, 1, 4])], {"value": 1})  # the only one that it reads back
    net.last("Rank", [net.x(2, 3, 4)], results=[INT32], shapes=[()])


@case(OLD, FLOAT, [False, True])
def detection(net, regular):
    descriptor = {
        "maxDetections": 3,
        "maxClassesPerDetection": 1,
        "detectionsPerClass": 2,
        "numClasses": 2,
    }
    descriptor |= {"nmsScoreThreshold": 0.1, "nmsIouThreshold": 0.3, "useRegularNms": regular}
    descriptor |= {"scaleX": 10, "scaleY": 8, "scaleW": 5, "scaleH": 4}
    inputs = [net.x(1, 12, 4), net.x(1, 12, 3, low=0, high=1)]
    anchors = net.held(12, 4, low=0.2, high=0.8)
    net.last("DetectionPostProcess", inputs, descriptor, [FLOAT32] * 4, anchors=anchors)


GATES = ["Input", "Forget", "Cell", "Output"]
BIASES = ["inputGateBias", "forgetGateBias", "cellBias", "outputGateBias"]
FEATURES = ["cifg", "peephole", "projection", "layerNorm"]
UNITS, DEPTH = 8, 5


def lstm_parts(net, features, weights=FLOAT32, vectors=FLOAT32, biases=FLOAT32):
    """The descriptor's flags, the parameters, and the size of the hidden state."""
    outputs = 6 if "projection" in features else UNITS
    parts = {}

    def add(name, encoding, *shape, low=-0.45):
        parts[name] = net.held(*shape, encoding=encoding, low=low, high=0.45)

    for gate, bias in list(zip(GATES, BIASES, strict=True))["cifg" in features :]:
        add(f"inputTo{gate}Weights", weights, UNITS, DEPTH)
        add(f"recurrentTo{gate}Weights", weights, UNITS, outputs)
        add(bias, biases, UNITS)
        if "peephole" in features and gate != "Cell":
            add(f"cellTo{gate}Weights", vectors, UNITS)
        if "layerNorm" in features:
            add(f"{gate.lower()}LayerNormWeights", vectors, UNITS, low=0.2)
    if "projection" in features:
        add("projectionWeights", weights, outputs, UNITS)
        add("projectionBias", biases, outputs)
    return {f"{name}Enabled": name in features for name in FEATURES}, parts, outputs


# That release cannot read an input gate that has no peephole.
@case(
    OLD, FLOAT, ["cifg", "peephole", "cifg+peephole+projection", "peephole+layerNorm"], [1, 3, 4, 6]
)
def lstm(net, features, function):
    flags, parts, outputs = lstm_parts(net, features)
    flags |= {"activationFunc": function, "clippingThresCell": 1.5, "clippingThresProj": 0.5}
    inputs = [net.x(2, DEPTH), net.x(2, outputs), net.x(2, UNITS)]
    shapes = [(2, UNITS * (3 if flags["cifgEnabled"] else 4)), None, None, None]
    net.last("Lstm", inputs, flags, FLOAT * 4, shapes=shapes, inputParams=parts)
    net.outputs[0][0].is_scratch = True


# ---- What it cannot read back or run, or does not have ----


def decoded(tensor):
    info, stored = tensor["info"], tensor["data"][1]["data"]
    stored = stored.view(
        {"Float32": "f4", "QAsymmU8": "u1"}.get(short(info["dataType"]), stored.dtype)
    )
    return (stored.astype(float) - info.get("quantizationOffset", 0)) * (
        info["quantizationScale"] or 1
    )


def lstm_step(parts, x, hidden, cell):
    """One step in real numbers."""
    held = {name: decoded(each) for name, each in parts.items()}

    def gate(name, state):
        total = x @ held[f"inputTo{name}Weights"].T + hidden @ held[f"recurrentTo{name}Weights"].T
        total += held.get(f"cellTo{name}Weights", 0) * state
        if (scale := held.get(f"{name.lower()}LayerNormWeights")) is not None:
            total = (total - total.mean(1, keepdims=True)) / total.std(1, keepdims=True) * scale
        total += held[BIASES[GATES.index(name)]]
        return np.tanh(total) if name == "Cell" else 1 / (1 + np.exp(-total))

    forget = gate("Forget", cell)
    admit = gate("Input", cell) if "inputToInputWeights" in held else 1 - forget
    cell = forget * cell + admit * gate("Cell", cell)
    hidden = gate("Output", cell) * np.tanh(cell)
    if "projectionWeights" in held:
        hidden = hidden @ held["projectionWeights"].T + held["projectionBias"]
    return hidden, cell


CELL = Encoding("int16", 2**-11)


def output_cell(net, slot):
    """Fixed-point gates do not hold a cell state's last bits, so it is judged in eight."""
    net.last("Quantize", [slot], results=[Encoding("uint8", 1 / 32, 128)])


@case(NEW, [Encoding("int8", 1 / 128)], ["", "cifg+layerNorm", "peephole", "projection"])
def qlstm(net, features):
    bias = Encoding("int32", 2**-25 if "layerNorm" in features else 2**-15)
    encodings = Encoding("int8", 1 / 256), Encoding("int16", 2**-15), bias
    flags, parts, outputs = lstm_parts(net, features, *encodings)
    flags |= {f"{gate.lower()}IntermediateScale": 2**-12 for gate in GATES}
    flags |= {"hiddenStateScale": 1 / 128}
    inputs = [net.x(2, DEPTH), net.x(2, outputs), net.x(2, UNITS, encoding=CELL)]
    slots = net.layer("QLstm", inputs, [net.encoding, CELL, net.encoding], flags, inputParams=parts)
    net.output(slots[2], slots[0])
    output_cell(net, slots[1])
    hidden, cell = lstm_step(parts, *map(real, inputs))
    return [hidden, hidden, cell]


@case(NEW, [Encoding("uint8", 1 / 128, 128)])
def quantized_lstm(net):
    _, parts, _ = lstm_parts(
        net, "", Encoding("uint8", 1 / 256, 120), biases=Encoding("int32", 2**-15)
    )
    inputs = [net.x(2, DEPTH), net.x(2, UNITS, encoding=CELL), net.x(2, UNITS)]
    cell, hidden = net.layer("QuantizedLstm", inputs, [CELL, net.encoding], inputParams=parts)
    net.output(hidden)
    output_cell(net, cell)
    return lstm_step(parts, *map(real, [inputs[0], inputs[2], inputs[1]]))


@case(NEW, FLOAT, [False, True], [1, 3])
def sequence_lstm(net, time_major, output_count):
    flags, parts, _ = lstm_parts(net, "")
    flags |= {"activationFunc": 4, "timeMajor": time_major}
    inputs = [net.x(*(3, 2) if time_major else (2, 3), DEPTH), net.x(2, UNITS), net.x(2, UNITS)]
    net.last("UnidirectionalSequenceLstm", inputs, flags, FLOAT * output_count, inputParams=parts)
    axis = 0 if time_major else 1
    states = [(inputs[1].data, inputs[2].data)]
    for x in np.moveaxis(inputs[0].data, axis, 0):
        states.append(lstm_step(parts, x, *states[-1]))
    return [*states[-1], np.stack([hidden for hidden, _ in states[1:]], axis)][-output_count:]


@case(NEW, FLOAT, [False, True])
def switch_and_merge(net, condition):
    x = net.x(2, 3)
    if_false, if_true = net.layer("Switch", [x, net.input(BOOL, np.array([condition]))], FLOAT * 2)
    net.last("Merge", [*net.layer("Floor", [if_false], FLOAT), *net.layer("Abs", [if_true], FLOAT)])
    return [np.abs(x.data) if condition else np.floor(x.data)]


@case(NEW, BYTES)
def later_activations(net):
    x = net.x(3, 7)
    net.last("Activation", [x], {"activationFunction": "ActivationFunction.Gelu"})
    net.last("Activation", [x], {"activationFunction": "ActivationFunction.SoftReLu"})
    gelu = real(x) * (1 + np.vectorize(math.erf)(real(x) / np.sqrt(2))) / 2
    return [gelu, np.log1p(np.exp(real(x)))]


@case(NEW, BYTES)
def l2_pooling(net):
    x = net.x(1, 4, 2, 3)
    window = {
        "poolType": "PoolingAlgorithm.L2",
        "poolWidth": 2,
        "poolHeight": 2,
        "strideX": 2,
        "strideY": 2,
    }
    net.last("Pooling2d", [x], window)
    return [np.sqrt(np.mean(real(x).reshape(1, 2, 1, 4, 3) ** 2, 3))]


BINARY = [np.add, np.divide, np.maximum, np.minimum, np.multiply, np.subtract]
BINARY += [lambda a, b: (a - b) ** 2, np.power, np.floor_divide]


@case(NEW, FLOAT, members("BinaryOperation"))
def binary(net, operation):
    a, b = net.x(2, 3, 4, low=0.1), net.x(4, low=0.1)
    net.last("ElementwiseBinary", [a, b], {"operation": operation})
    return [BINARY[ENUMS["BinaryOperation"][short(operation)]](a.data, b.data)]


UNARY = {
    "Abs": np.abs,
    "Rsqrt": lambda x: x**-0.5,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Neg": np.negative,
}
UNARY |= {"Log": np.log, "Sin": np.sin, "Ceil": np.ceil}


@case(NEW, BYTES, UNARY)
def later_unary(net, name):
    x = net.x(3, 7, low=0.25)
    net.last("ElementwiseUnary", [x], {"operation": f"UnaryOperation.{name}"})
    return [UNARY[name](real(x))]


@case(NEW, [BOOL])
def logic(net):
    a, b = (net.input(BOOL, np.array(each, bool)) for each in ([0, 0, 1, 1], [0, 1, 0, 1]))
    for operation in members("LogicalBinaryOperation"):
        net.last("LogicalBinary", [a, b], {"operation": operation})
    net.last("ElementwiseUnary", [a], {"operation": "UnaryOperation.LogicalNot"})
    return [a.data & b.data, a.data | b.data, ~a.data]


@case(NEW, BYTES, members("ReduceOperation"))
def reduce(net, operation):
    x = net.x(2, 3, 2)
    net.last("Reduce", [x], {"axis": [0, 2], "keepDims": True, "reduceOperation": operation})
    return [getattr(np, short(operation).lower())(real(x), (0, 2), keepdims=True)]


@case(NEW, FLOAT)
def casts(net):
    x, stored = net.x(9, low=-9, high=9), net.x(9, encoding=UINT8)
    net.last("Cast", [x], results=[INT32])
    net.last("Cast", [stored])
    net.last("Fill", [net.integers([2, 3])], {"value": 1.5})
    net.last("Shape", [net.x(2, 3, 4)], results=[INT32])
    net.last("ArgMinMax", [x], {"argMinMaxFunction": "ArgMinMaxFunction.Max"}, [INT64])
    return [np.trunc(x.data), stored.data, np.full((2, 3), 1.5), [2, 3, 4], [np.argmax(x.data)]]


@case(NEW, EVERY)
def later_rearranging(net):
    x = net.x(2, 6, 3)
    net.last("ChannelShuffle", [x], {"axis": 1, "numGroups": 2})
    net.last("ReverseV2", [x, net.integers([0, -1])])
    net.last("Tile", [x], {"m_Multiples": [1, 2, 3]})
    net.last("GatherNd", [x, net.integers([[1, 4], [0, 2]])])
    net.last("Gather", [x, net.integers([2, 0])], {"axis": -1})
    for mode in ("Reflect", "Symmetric"):
        net.last("Pad", [x], {"padList": [0, 1, 2, 1, 0, 2], "paddingMode": f"PaddingMode.{mode}"})
    data = real(x)
    shuffled = data.reshape(2, 2, 3, 3).transpose(0, 2, 1, 3).reshape(data.shape)
    padded = [np.pad(data, [(0, 1), (2, 1), (0, 2)], mode) for mode in ("reflect", "symmetric")]
    moved = [data[::-1, :, ::-1], np.tile(data, (1, 2, 3)), data[[1, 0], [4, 2]], data[..., [2, 0]]]
    return [shuffled, *moved, *padded]


@case(NEW, FLOAT)
def softmax_on_an_inner_axis(net):
    x = net.x(2, 3, 4)
    net.last("Softmax", [x], {"beta": 1, "axis": 1})
    return [np.exp(x.data) / np.exp(x.data).sum(1, keepdims=True)]


@case(NEW, BYTES)
def batch_to_space_on_one_axis(net):
    x = net.x(4, 3, 2)
    net.last("BatchToSpaceNd", [x], {"blockShape": [2], "crops": [1, 0]})
    return [real(x).reshape(2, 2, 3, 2).transpose(1, 2, 0, 3).reshape(2, 6, 2)[:, 1:]]


@case(NEW, FLOAT, members("ScatterNdFunction"), [False, True])
def scatter(net, function, has_input):
    start, updates = net.x(4, 3) if has_input else net.integers([4, 3]), net.x(2, 3)
    descriptor = {"m_Function": function, "m_InputEnabled": has_input}
    net.last("ScatterNd", [start, net.integers([[3], [1]]), updates], descriptor)
    result = start.data.copy() if has_input else np.zeros((4, 3))
    functions = [lambda _, new: new, np.add, np.subtract, np.maximum, np.minimum]
    combine = functions[ENUMS["ScatterNdFunction"][short(function)]]
    result[[3, 1]] = combine(result[[3, 1]], updates.data)
    return [result]


def windows(x, pads, size, strides, dilations=(1, 1, 1)):
    """Of a channels-last volume: [batch, places..., channels, taps...]."""
    spans = [(taps - 1) * step + 1 for taps, step in zip(size, dilations, strict=True)]
    seen = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), *pads, (0, 0)]), spans, (1, 2, 3)
    )
    return seen[:, *(np.s_[::step] for step in strides), :, *(np.s_[::step] for step in dilations)]


VOLUME = PADS | {"padFront": 0, "padBack": 1, "strideZ": 3}
VOLUME_PADS, VOLUME_STRIDES = [(0, 1), (2, 1), (1, 0)], (3, 1, 2)


@case(NEW, FLOAT, ["NDHWC", "NCDHW"])
def volumes(net, layout):
    axis = -1 if layout == "NDHWC" else 1
    data = net.stored((2, 6, 5, 7, 3), FLOAT32)
    x = net.input(FLOAT32, np.ascontiguousarray(np.moveaxis(data, -1, axis)))
    weights, bias = net.x(2, 3, 2, 3, 4), net.x(4)
    descriptor = VOLUME | laid(layout)
    net.last(
        "Convolution3d", [x, weights, bias], descriptor | {"dilationZ": 2, "biasEnabled": True}
    )
    pool = {"poolType": "PoolingAlgorithm.Average", "poolDepth": 2, "poolHeight": 3, "poolWidth": 4}
    net.last("Pooling3d", [x], descriptor | pool)
    taps = windows(data, VOLUME_PADS, (2, 3, 2), VOLUME_STRIDES, (2, 1, 1))
    convolved = np.einsum("nzyxcdhw,dhwco->nzyxo", taps, weights.data) + bias.data
    pooled = windows(data, VOLUME_PADS, (2, 3, 4), VOLUME_STRIDES).mean((-3, -2, -1))
    return [np.moveaxis(each, -1, axis) for each in (convolved, pooled)]


@case(NEW, [FLOAT32, UINT8, INT8], LAYOUTS, ["held", "inputs"])
def later_depthwise(net, layout, place):
    net.features = NEWEST | {"constantTensorsAsInputs": int(place == "inputs")}
    encodings = net.product_encodings(6, axis=3)
    stored = net.stored((1, 3, 2, 6), encodings[0], -0.4, 0.4), net.stored(6, encodings[1])
    constants = [net.constant(*each) for each in zip(encodings, stored, strict=True)]
    held = dict(zip(["weights", "biases"], map(const_tensor, encodings, stored), strict=True))
    x = net.image(layout, 2, 7, 6, 3)
    inputs, fields = ([x, *constants], {}) if place == "inputs" else ([x], held)
    net.last(
        "DepthwiseConvolution2d", inputs, PADS | laid(layout) | {"biasEnabled": True}, **fields
    )
    axis = -1 if layout == "NHWC" else 1
    image = np.moveaxis(real(x), axis, -1).repeat(2, -1)[:, None]
    taps = windows(image, [(0, 0), *VOLUME_PADS[1:]], (1, 3, 2), (1, 1, 2))
    result = np.einsum("nzyxcdhw,dhwc->nyxc", taps, real(constants[0])) + real(constants[1])
    return [np.moveaxis(result, -1, axis)]


@case(NEW, FLOAT)
def weights_as_inputs(net):
    net.features = NEWEST
    x, weights, bias = net.x(2, 1, 1, 6), net.x(4, 6), net.x(4)
    net.last(
        "FullyConnected",
        [x, weights, bias],
        {"biasEnabled": True, "transposeWeightsMatrix": True, "constantWeights": False},
    )
    filters = replace(weights, override=tensor_info(FLOAT32, (4, 1, 1, 6)))
    net.last("Convolution2d", [x, filters], {"strideX": 1, "strideY": 1} | laid("NHWC"))
    product = x.data @ weights.data.T
    return [product[:, 0, 0] + bias.data, product]


@case(NEW, FLOAT)
def transposed_convolution_of_a_declared_shape(net):
    x, weight = net.x(1, 2, 2, 1), const_tensor(FLOAT32, np.ones((1, 1, 1, 1), np.float32))
    descriptor = {"strideX": 2, "strideY": 2} | laid("NHWC")
    net.last("TransposeConvolution2d", [x], descriptor, shapes=[(1, 4, 4, 1)], weights=weight)
    result = np.zeros((1, 4, 4, 1))
    result[:, ::2, ::2] = x.data
    return [result]


@case(NEW, BYTES)
def batch_matmul(net):
    a, b = net.x(2, 1, 4, 3, high=1, low=-1), net.x(3, 5, 4, high=1, low=-1)
    net.last("BatchMatMul", [a, b], {"transposeX": True, "transposeY": True})
    c, d = net.x(1, 2, 3, 4, high=1, low=-1), net.x(1, 3, 5, 4, high=1, low=-1)
    net.last(
        "BatchMatMul", [c, d], dict.fromkeys(["dataLayoutX", "dataLayoutY"], "DataLayout.NHWC")
    )
    return [real(a).mT @ real(b).mT, np.einsum("nikc,nkjc->nijc", real(c), real(d))]


@case(NEW, FLOAT, [1, 2, 3, 6])
def adjoint(net, size):
    a, b = net.x(2, size, size), net.x(2, size, 3)
    net.last("BatchMatMul", [a, b], {"adjointX": True})
    wide = a.data.astype(float)
    return [np.linalg.det(wide)[:, None, None] * np.linalg.inv(wide) @ b.data]
