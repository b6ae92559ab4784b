"""Writes small TFLite files, and runs them in LiteRT."""

import copy
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

LARGEST_OLD_CODE = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
FIRST_VERSIONS = {"BROADCAST_TO": 2}
STAND_INS = {"int4": "int8", "resource": "int32"}


@dataclass(frozen=True)
class Encoding:
    """A type as the schema names it, in lower case, and its quantisation."""

    type: str
    scale: object = None  # a number, or one for each slice of `axis`
    zero_point: int = 0
    axis: int = 0

    @property
    def dtype(self):
        return np.dtype(STAND_INS.get(self.type, self.type))

    def _steps(self, rank):
        scale = np.asarray(self.scale, np.float32).astype(np.float64)
        return scale.reshape([-1] + [1] * (rank - 1 - self.axis)) if scale.ndim else scale

    def encode(self, real):
        real = np.asarray(real)
        if self.scale is None:
            return real.astype(self.dtype)
        limits = np.iinfo(self.dtype)
        stored = np.rint(real / self._steps(real.ndim)) + self.zero_point
        return np.asarray(np.clip(stored, limits.min, limits.max)).astype(self.dtype)

    def decode(self, stored):
        real = (stored.astype(np.float64) - self.zero_point) * self._steps(stored.ndim)
        return np.asarray(real, np.float32)


FLOAT32, INT32, INT64, BOOL = (Encoding(name) for name in ("float32", "int32", "int64", "bool"))


@dataclass
class Tensor:
    index: int
    encoding: Encoding
    table: schema.TensorT
    data: np.ndarray | None = None  # a constant's, or what an input is fed
    is_input: bool = False


def options(table, /, **fields):
    """An operator's options, such as options("Softmax", beta=1)."""
    made = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        assert hasattr(made, name), f"{table}Options has no field {name}"
        setattr(made, name, value)
    return made


class Graph:
    """One sub-graph. Where no outputs are named, its last operator's are the outputs."""

    def __init__(self, model):
        self.model = model
        self.index = len(model.graphs)
        self.name = f"graph{self.index}"
        self.tensors = []
        self.operators = []
        self.outputs = None

    @property
    def inputs(self):
        return [tensor for tensor in self.tensors if tensor.is_input]

    @property
    def results(self):
        if self.outputs is not None:
            return self.outputs
        return [self.tensors[index] for index in self.operators[-1].outputs]

    def tensor(self, encoding, shape=(), **fields):
        """A tensor with no data. `fields` are the schema's, such as isVariable."""
        table = schema.TensorT()
        table.name = f"tensor{len(self.tensors)}"
        table.shape = [int(size) for size in shape]
        for name, value in fields.items():
            setattr(table, name, value)
        self.tensors.append(Tensor(len(self.tensors), encoding, table))
        return self.tensors[-1]

    def constant(self, real, encoding=None, **fields):
        """With no encoding, an array keeps its type, and lists become int32 or float32."""
        if encoding is None:
            dtype = np.asarray(real).dtype.name
            narrow = {"int64": "int32", "float64": "float32"}
            encoding = Encoding(dtype if hasattr(real, "dtype") else narrow.get(dtype, dtype))
        tensor = self.tensor(encoding, np.shape(real), **fields)
        tensor.data = encoding.encode(real)
        return tensor

    def input(self, real, encoding=None, **fields):
        tensor = self.constant(real, encoding, **fields)
        tensor.is_input = True
        return tensor

    def add(self, name, inputs, outputs=FLOAT32, settings=None, intermediates=()):
        """Adds an operator, and returns its output or, if `outputs` is a list, all of them.

        An input that is no Tensor becomes a constant, and None is absent. An output is a Tensor or
        an Encoding. `settings` come from options(), or are a custom operator's bytes.
        """
        listed = outputs if isinstance(outputs, list) else [outputs]
        made = [each if isinstance(each, Tensor) else self.tensor(each) for each in listed]
        table = schema.OperatorT()
        table.opcodeIndex = self.model.code(name)
        table.inputs = [self._index(each) for each in inputs]
        table.outputs = [tensor.index for tensor in made]
        table.intermediates = [tensor.index for tensor in intermediates] or None
        _attach(table, settings)
        self.operators.append(table)
        return made if isinstance(outputs, list) else made[0]

    def _index(self, given):
        if given is None:
            return -1
        return (given if isinstance(given, Tensor) else self.constant(given)).index


def _attach(operator, settings):
    kind = type(settings).__name__.removesuffix("T")
    if isinstance(settings, bytes | bytearray):
        operator.customOptions = list(settings)
    elif hasattr(schema.BuiltinOptions, kind):
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        operator.builtinOptions = settings
    elif settings is not None:
        operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
        operator.builtinOptions2 = settings


def _stored_bytes(tensor):
    if tensor.encoding.type != "int4":
        return np.frombuffer(tensor.data.tobytes(), np.uint8)
    nibbles = np.append(tensor.data.ravel(), [0] * (tensor.data.size % 2)).astype(np.uint8) & 15
    return nibbles[0::2] | nibbles[1::2] << 4


def _tensor_table(tensor, buffers):
    table, encoding = copy.copy(tensor.table), tensor.encoding
    table.type = getattr(schema.TensorType, encoding.type.upper())
    if encoding.scale is not None:
        table.quantization = schema.QuantizationParametersT()
        table.quantization.scale = np.asarray(encoding.scale, np.float32).reshape(-1)
        table.quantization.zeroPoint = [int(encoding.zero_point)] * np.size(encoding.scale)
        table.quantization.quantizedDimension = encoding.axis
    if tensor.data is not None and not tensor.is_input:
        table.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = _stored_bytes(tensor)
    return table


def _tensor_maps(keyed):
    maps = [schema.TensorMapT() for _ in keyed]
    for made, (key, tensor) in zip(maps, keyed.items(), strict=True):
        made.name, made.tensorIndex = key, tensor.index
    return maps


class Model:
    """A file. `main` is its first sub-graph."""

    def __init__(self):
        self.codes = []
        self.graphs = []
        self.signatures = []
        self.main = self.graph()

    def graph(self):
        self.graphs.append(Graph(self))
        return self.graphs[-1]

    def code(self, name):
        if name not in self.codes:
            self.codes.append(name)
        return self.codes.index(name)

    def sign(self, key, graph, inputs, outputs):
        """Adds a signature, whose inputs and outputs map keys to tensors."""
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, graph.index
        signature.inputs, signature.outputs = _tensor_maps(inputs), _tensor_maps(outputs)
        self.signatures.append(signature)

    @property
    def feed(self):
        return [tensor.data for tensor in self.main.inputs]

    def in_float(self):
        """The same model, with real numbers in place of quantised ones."""
        twin = copy.deepcopy(self)
        for tensor in (tensor for graph in twin.graphs for tensor in graph.tensors):
            if tensor.encoding.scale is not None:
                if tensor.data is not None:
                    tensor.data = tensor.encoding.decode(tensor.data)
                tensor.encoding = FLOAT32
        return twin

    def tables(self):
        """The schema's own objects, for a test to change before it calls pack()."""
        root = schema.ModelT()
        root.version = 3
        root.buffers = [schema.BufferT()]
        root.operatorCodes = [_code_table(name) for name in self.codes]
        root.signatureDefs = self.signatures or None
        root.subgraphs = [schema.SubGraphT() for _ in self.graphs]
        for table, graph in zip(root.subgraphs, self.graphs, strict=True):
            table.name = graph.name
            table.tensors = [_tensor_table(tensor, root.buffers) for tensor in graph.tensors]
            table.inputs = [tensor.index for tensor in graph.inputs]
            table.outputs = [tensor.index for tensor in graph.results]
            table.operators = graph.operators
        return root

    def pack(self):
        return pack(self.tables())


def _code_table(name):
    table = schema.OperatorCodeT()
    table.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    table.deprecatedBuiltinCode = min(table.builtinCode, LARGEST_OLD_CODE)
    table.version = FIRST_VERSIONS.get(name, 1)
    if table.builtinCode == schema.BuiltinOperator.CUSTOM:
        table.customCode = name
    return table


def pack(root):
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class LiteRT:
    """A file in LiteRT's interpreter: on its "reference", "builtin" or "xnnpack" kernels."""

    def __init__(self, content, kernels="reference"):
        resolver = {
            "reference": OpResolverType.BUILTIN_REF,
            "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            "xnnpack": OpResolverType.AUTO,
        }[kernels]
        self.interpreter = Interpreter(
            model_content=content, experimental_op_resolver_type=resolver, num_threads=1
        )

    def run(self, feed):
        interpreter = self.interpreter
        inputs = list(zip(interpreter.get_input_details(), feed, strict=True))
        for details, array in inputs:
            if tuple(details["shape"]) != array.shape:
                interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()
        for details, array in inputs:
            if array.size > 0:
                interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        return [self._output(details) for details in interpreter.get_output_details()]

    def _output(self, details):
        if 0 in details["shape"]:
            return np.zeros(details["shape"], details["dtype"])
        return np.asarray(self.interpreter.get_tensor(details["index"]))
