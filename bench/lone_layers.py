"""Writes models of one layer into a folder, for timing beside a memcpy.

ONNX files are channels-first and TFLite files channels-last, as their exporters write them.
"""

import argparse
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 32
# The bytes of a layer's larger tensor. Above 32 MiB, malloc would map each run's output afresh, and
# page faults would be all that was timed.
SIZES = {"small": 256 << 10, "large": 30 << 20}
INPUT_ENCODING = (1 / 16, 0)  # scale and zero point
PROBABILITY_ENCODING = (1 / 256, -128)


def onnx_layer(
    operator: str, shape: Sequence[int], *constants: NDArray[Any] | None, **attributes: Any
) -> bytes:
    """A constant of None is an absent input."""
    names = ["" if each is None else f"constant{at}" for at, each in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * len(shape))],
        [
            numpy_helper.from_array(x, name)
            for x, name in zip(constants, names, strict=True)
            if x is not None
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return bytes(model.SerializeToString())


def tflite_layer(
    operator: str,
    shapes: Sequence[Sequence[int]],
    quantized: bool,
    *constants: Any,
    options: Any = None,
) -> bytes:
    """The shapes are the input's and the output's. Constants are int32."""
    kind = schema.TensorType.INT8 if quantized else schema.TensorType.FLOAT32
    tensors = [
        schema.TensorT(list(x), kind, name=name) for x, name in zip(shapes, "xy", strict=True)
    ]
    if quantized:
        result = PROBABILITY_ENCODING if operator in ("SOFTMAX", "LOGISTIC") else INPUT_ENCODING
        for tensor, (scale, zero) in zip(tensors, [INPUT_ENCODING, result], strict=True):
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero])
    buffers = [schema.BufferT()]
    for array in (np.array(each, np.int32) for each in constants):
        tensors.append(
            schema.TensorT(
                list(array.shape), schema.TensorType.INT32, len(buffers), f"constant{len(buffers)}"
            )
        )
        buffers.append(schema.BufferT(array.ravel().view(np.uint8)))
    layer = schema.OperatorT(0, [0, *range(2, len(tensors))], [1], builtinOptions=options)
    if options is not None:
        layer.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
    code = getattr(schema.BuiltinOperator, operator)
    model = schema.ModelT(3, [schema.OperatorCodeT(code, None, 1, code)], buffers=buffers)
    model.subgraphs = [schema.SubGraphT(tensors, [0], [1], [layer])]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _half_side(elements: int) -> int:
    return math.isqrt(elements // CHANNELS) // 2


def onnx_layers(size: int) -> dict[str, bytes]:
    half = _half_side(size // 4)
    image, halved = [1, CHANNELS, 2 * half, 2 * half], [1, CHANNELS, half, half]
    ramp, doubling = np.linspace(1, 2, CHANNELS, dtype="f4"), np.array([1, 1, 2, 2], "f4")
    tokens = math.isqrt(size // 4 // 12)
    return {
        "relu": onnx_layer("Relu", image),
        "sigmoid": onnx_layer("Sigmoid", image),
        "gelu": onnx_layer("Gelu", image),
        "depth-to-space": onnx_layer(
            "DepthToSpace", [1, 4 * CHANNELS, half, half], blocksize=2, mode="CRD"
        ),
        "instance-norm": onnx_layer("InstanceNormalization", image, ramp, ramp),
        "transpose": onnx_layer("Transpose", image, perm=[0, 2, 3, 1]),
        "resize-nearest": onnx_layer(
            "Resize",
            halved,
            None,
            doubling,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        "resize-linear": onnx_layer("Resize", halved, None, doubling, mode="linear"),
        "softmax": onnx_layer("Softmax", [1, 12, tokens, tokens]),
    }


def tflite_layers(size: int, quantized: bool) -> dict[str, bytes]:
    half = _half_side(size if quantized else size // 4)
    side = 2 * half
    image = [1, side, side, CHANNELS]

    def to_image(operator: str, shape: list[int], *constants: Any, options: Any = None) -> bytes:
        return tflite_layer(operator, [shape, image], quantized, *constants, options=options)

    return {
        "hard-swish": to_image("HARD_SWISH", image),
        "sigmoid": to_image("LOGISTIC", image),
        "depth-to-space": to_image(
            "DEPTH_TO_SPACE", [1, half, half, 4 * CHANNELS], options=schema.DepthToSpaceOptionsT(2)
        ),
        "batch-to-space": to_image(
            "BATCH_TO_SPACE_ND", [4, half, half, CHANNELS], [2, 2], [[0, 0], [0, 0]]
        ),
        "transpose": to_image("TRANSPOSE", [1, CHANNELS, side, side], [0, 2, 3, 1]),
        "resize-linear": to_image(
            "RESIZE_BILINEAR",
            [1, half, half, CHANNELS],
            [side, side],
            options=schema.ResizeBilinearOptionsT(halfPixelCenters=True),
        ),
        "softmax": to_image("SOFTMAX", image, options=schema.SoftmaxOptionsT(1)),
    }


def files() -> Iterator[tuple[str, bytes]]:
    for size_name, size in SIZES.items():
        for ending, layers in [
            ("fp32.onnx", onnx_layers(size)),
            ("fp32.tflite", tflite_layers(size, quantized=False)),
            ("int8.tflite", tflite_layers(size, quantized=True)),
        ]:
            for name, content in layers.items():
                yield f"{name}-{size_name}-{ending}", content


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.lone_layers", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files():
        (folder / name).write_bytes(content)


if __name__ == "__main__":
    main()
