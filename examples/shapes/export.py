"""Writes a trained network as an int8 .tflite model that ends in a softmax."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray

from network import Floats, Layer

OPERATORS = [
    schema.BuiltinOperator.CONV_2D,
    schema.BuiltinOperator.RESHAPE,
    schema.BuiltinOperator.SOFTMAX,
]


class Writer:
    """Collects one subgraph's tensors and operators."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.buffers = [schema.BufferT()]

    def add(self, tensor: Any, scales: ArrayLike, zero_point: int) -> int:
        listed = np.atleast_1d(scales).tolist()
        tensor.quantization = schema.QuantizationParametersT(
            scale=listed, zeroPoint=[zero_point] * len(listed)
        )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def activation(self, name: str, shape: list[int], scale: float, zero_point: int) -> int:
        tensor = schema.TensorT(name=name, shape=shape, type=schema.TensorType.INT8)
        return self.add(tensor, scale, zero_point)

    def constant(self, name: str, values: Floats, scales: NDArray[Any], dtype: str) -> int:
        """Quantised with a scale for each slice of the first axis."""
        steps = np.rint(values.T / scales).T.astype(dtype)
        self.buffers.append(schema.BufferT(data=np.frombuffer(steps.tobytes(), np.uint8)))
        tensor = schema.TensorT(name=name, shape=values.shape, buffer=len(self.buffers) - 1)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        return self.add(tensor, scales, 0)

    def operator(self, code: int, inputs: list[int], output: int, options: Any) -> None:
        self.graph.operators.append(
            schema.OperatorT(
                opcodeIndex=OPERATORS.index(code),
                inputs=inputs,
                outputs=[output],
                builtinOptionsType=getattr(schema.BuiltinOptions, type(options).__name__[:-1]),
                builtinOptions=options,
            )
        )

    def finish(self, picture: int, scores: int) -> bytes:
        self.graph.inputs = [picture]
        self.graph.outputs = [scores]
        codes = [schema.OperatorCodeT(code, builtinCode=code) for code in OPERATORS]
        model = schema.ModelT(3, operatorCodes=codes, subgraphs=[self.graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def quantization(values: Floats) -> tuple[float, int]:
    """The scale and zero point that spread the values' range over int8's."""
    low = min(float(values.min()), 0)
    scale = (float(values.max()) - low) / 255
    return scale, round(-128 - low / scale)


def to_tflite(layers: list[Layer], calibration: list[Floats]) -> bytes:
    """`calibration` holds the input and each layer's output for some typical pictures."""
    writer = Writer()
    scale, zero_point = 1 / 128, 0
    picture = last = writer.activation("picture", [1, *calibration[0].shape[1:]], scale, zero_point)
    for index, (layer, outputs) in enumerate(zip(layers, calibration[1:], strict=True)):
        name = f"convolution{index}"
        scales = np.abs(layer.weights).max((1, 2, 3)) / 127
        weights = writer.constant(f"{name}/weights", layer.weights, scales, "int8")
        bias = writer.constant(f"{name}/bias", layer.bias, scales * scale, "int32")
        inputs = [last, weights, bias]
        scale, zero_point = quantization(outputs)
        last = writer.activation(name, [1, *outputs.shape[1:]], scale, zero_point)
        options = schema.Conv2DOptionsT(schema.Padding.VALID, layer.stride, layer.stride)
        if layer is not layers[-1]:
            options.fusedActivationFunction = schema.ActivationFunctionType.RELU
        writer.operator(schema.BuiltinOperator.CONV_2D, inputs, last, options)

    shape = [1, len(layers[-1].bias)]
    logits = writer.activation("logits", shape, scale, zero_point)
    writer.operator(schema.BuiltinOperator.RESHAPE, [last], logits, schema.ReshapeOptionsT(shape))
    scores = writer.activation("scores", shape, 1 / 256, -128)
    writer.operator(schema.BuiltinOperator.SOFTMAX, [logits], scores, schema.SoftmaxOptionsT(1.0))
    return writer.finish(picture, scores)
