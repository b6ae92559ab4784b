"""LiteRT's results for a real model: whole, and with every tensor of its reference kernels."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tflite_writer import pack

OPERATOR_NAMES = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: list[str]
    outputs: list[str]
    is_dynamic_range: bool


def _kind(model, operator):
    code = model.operatorCodes[operator.opcodeIndex]
    name = OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
    return code.customCode.decode() if name == "CUSTOM" else name


def _repair_bias_axes(model):
    """LiteRT refuses a one-dimensional tensor that names another quantisation axis."""
    for tensor in model.subgraphs[0].tensors:
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0


def _spell_transposed_convolutions_as_builtins(model):
    """Only XNNPACK knows MediaPipe's custom operator, and it keeps no tensors."""
    graph = model.subgraphs[0]
    custom = [
        each for each in graph.operators if _kind(model, each) == "Convolution2DTransposeBias"
    ]
    for operator in custom:
        image, weights, bias = operator.inputs
        shape = np.array(graph.tensors[operator.outputs[0]].shape, "<i4")
        model.buffers.append(schema.BufferT(data=shape.view(np.uint8)))
        graph.tensors.append(
            schema.TensorT([4], schema.TensorType.INT32, len(model.buffers) - 1, b"output shape")
        )
        operator.inputs = [len(graph.tensors) - 1, weights, image, bias]
        padding, width, height = np.frombuffer(bytes(operator.customOptions), "<i4", 3).tolist()
        operator.customOptions = None
        operator.builtinOptionsType = schema.BuiltinOptions.TransposeConvOptions
        operator.builtinOptions = schema.TransposeConvOptionsT(
            {1: schema.Padding.SAME, 2: schema.Padding.VALID}[padding], width, height
        )
    for operator in custom:
        builtin = schema.BuiltinOperator.TRANSPOSE_CONV
        model.operatorCodes[operator.opcodeIndex] = schema.OperatorCodeT(builtin, None, 3, builtin)


def _operators_that_depend_on_data(model):
    graph = model.subgraphs[0]
    varying = set(graph.inputs)
    for operator in graph.operators:
        kind = _kind(model, operator)
        if kind != "SHAPE" and varying.intersection(operator.inputs):
            varying.update(operator.outputs)
            inputs = [graph.tensors[index] for index in operator.inputs if index >= 0]
            types = [each.type for each in inputs[:2]]
            yield Operator(
                kind,
                [each.name.decode() for each in inputs],
                [graph.tensors[index].name.decode() for index in operator.outputs],
                types == [schema.TensorType.FLOAT32, schema.TensorType.INT8],
            )


class Oracle:
    def __init__(self, path):
        model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
        _repair_bias_axes(model)
        self._for_xnnpack = pack(model)
        _spell_transposed_convolutions_as_builtins(model)
        self._for_reference_kernels = pack(model)
        self._tensors = model.subgraphs[0].tensors
        self._indices = {each.name.decode(): index for index, each in enumerate(self._tensors)}
        self.operators = list(_operators_that_depend_on_data(model))
        self.output_names = [self._tensors[at].name.decode() for at in model.subgraphs[0].outputs]

    def scale(self, name):
        return float(self._tensors[self._indices[name]].quantization.scale[0])

    def outputs(self, feed):
        """As users get them by default, through XNNPACK."""
        interpreter = Interpreter(model_content=self._for_xnnpack)
        return list(self._run(interpreter, [feed], self.output_names)[0].values())

    def trace(self, feeds):
        """For each of a series of runs, what the operators read and wrote, by name."""
        interpreter = Interpreter(
            model_content=self._for_reference_kernels,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        names = dict.fromkeys(
            name for each in self.operators for name in each.inputs + each.outputs
        )
        return self._run(interpreter, feeds, names)

    def _run(self, interpreter, feeds, names):
        interpreter.allocate_tensors()
        results = []
        for feed in feeds:
            for name, array in feed.items():
                interpreter.set_tensor(self._indices[name], array)
            interpreter.invoke()
            results.append({name: interpreter.get_tensor(self._indices[name]) for name in names})
        return results
