"""Files that ask for too much get their answer within a second of processor time and 512 MiB.

The system holds the program to both, so a file that got past the limits would end it by a signal,
or with another message.
"""

import functools
import resource
import struct

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import native_files
from armnn_cases import FLOAT, Maker
from armnn_writer import tensor_info
from cli_driver import ulna, written
from onnx_writer import write
from tflite_writer import FLOAT32, Encoding, Model, options

MOST_NODES = 2**22
LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'
X = np.float32([1])


def impose_caps():
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))
    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))


def capped(content, folder, *words, status):
    path = written(folder, content)
    return ulna(*words, path, "--threads=1", status=status, preexec_fn=impose_caps)


REFUSED = []


def refused(cause, *arguments):
    def register(make):
        name = "-".join([make.__name__, *(getattr(each, "__name__", "") for each in arguments)])
        REFUSED.append(pytest.param(functools.partial(make, *arguments), cause, id=name))
        return make

    return register


# ---- A model of one layer in each format ----


def tflite(shape=(1,)):
    model = Model()
    model.main.add("FLOOR", [model.main.input(X)])
    model.main.tensors[0].table.shape = list(shape)
    return model.pack()


def armnn(shape=(1,)):
    network = Maker()
    x = network.x(1)
    x.table["tensorInfo"] = tensor_info(FLOAT32, shape)
    network.output(*network.layer("Floor", [x], FLOAT))
    return network.pack()


def onnx_text(shape=(1,)):
    return write(f"g (float{list(shape)} x) => (y) {{ y = Floor(x) }}").SerializeToString()


def native(shape=(1,)):
    model, blobs = native_files.unpack(native_files.converted(tflite()))
    model.signature[0].graph.input[0].shape.dimension[:] = shape
    return native_files.pack(model, blobs)


def terabytes(writer):
    return writer((2**19, 2**19))


def nine_axes(writer):
    return writer((1,) * 9)


for each in (tflite, armnn, onnx_text, native):
    refused("limit of 17179869184 bytes for a tensor", each)(terabytes)
    refused("breaks the format's rules" if each is native else "rank 9", each)(nine_axes)


# ---- Nodes ----


def with_empty_tables(content, table, field):
    """Points a field of a FlatBuffer's table at a list of too many tables."""
    place = table.Pos + table.Offset(4 + 2 * field)
    content = bytearray(content + bytes(-len(content) % 4))
    struct.pack_into("<I", content, place, len(content) - place)
    offsets = 4 * np.arange(MOST_NODES + 2, 1, -1, dtype="<u4")
    empty = struct.pack("<HHi", 4, 4, 4)
    return content + struct.pack("<I", len(offsets)) + offsets.tobytes() + empty


def message(field, contents):
    """A field of a Protocol Buffers message."""
    size = bytes(len(contents) >> shift & 127 | 128 for shift in range(0, 28, 7)) + b"\0"
    return bytes([field << 3 | 2]) + size + contents


@refused("limit of 4194304 nodes")
def many_tflite_operators():
    return with_empty_tables(tflite(), schema.Model.GetRootAs(tflite()).Subgraphs(0)._tab, 3)


@refused("limit of 4194304 nodes")
def many_armnn_layers():
    content = armnn()
    root = flatbuffers.table.Table(content, struct.unpack_from("<I", content)[0])
    return with_empty_tables(content, root, 0)


@refused("limit of 4194304 nodes")
def many_onnx_nodes():
    return onnx_text() + message(7, b"\x0a\0" * (MOST_NODES + 1))


@refused("limit of 4194304 nodes")
def many_native_nodes():
    signature = native_files.model_class().DESCRIPTOR.fields_by_name["signature"].number
    return native_files.seal(message(signature, message(3, b"\x1a\0" * (MOST_NODES + 1))), [])


# ---- Nesting, and calls that multiply ----


def tflite_calls(levels, calls):
    model = Model()
    graph = model.main
    for level in range(1, levels):
        x = graph.input(X)
        for _ in range(calls):
            settings = options("StableHLOComposite", decompositionSubgraphIndex=level)
            x = graph.add("STABLEHLO_COMPOSITE", [x], FLOAT32, settings)
        graph = model.graph()
    graph.add("SIN", [graph.input(X)])
    return model.pack()


def onnx_calls(levels, calls, innermost="y = Sin(x)"):
    def function(level):
        steps = " ".join(f"x{at + 1} = local.F{level + 1}(x{at})" for at in range(calls))
        return f"{LOCAL} F{level} (x0) => (x{calls}) {{ {steps} }}"

    functions = [*map(function, range(levels)), f"{LOCAL} F{levels} (x) => (y) {{ {innermost} }}"]
    return write("g (float[1] x) => (y) { y = local.F0(x) }" + "\n".join(functions))


@refused("limit on nesting is 64")
def deep_tflite_calls():
    return tflite_calls(100, 1)


@refused("limit on nesting is 64")
def deep_onnx_calls():
    return onnx_calls(100, 1).SerializeToString()


@refused("limit on nesting is 64")
def deep_onnx_graphs():
    graph = b""
    for _ in range(10000):
        graph = message(1, message(5, message(6, graph)))
    return onnx_text() + message(7, graph)


@refused("limit on expansion")
def doubling_tflite_calls():
    return tflite_calls(40, 2)


@refused("limit on expansion")
def doubling_onnx_calls():
    return onnx_calls(40, 2).SerializeToString()


@refused("limit on expansion")
def doubling_native_bodies():
    branch = "g () => (r) { r = Not(x) }"
    text = f"g (bool x) => (y) {{ y = If <then_branch = {branch}, else_branch = {branch}> (x) }}"
    model, blobs = native_files.unpack(native_files.converted(write(text).SerializeToString()))
    signature = model.signature[0]
    signature.graph.node[0].input.pop()
    for body in signature.body:
        body.CopyFrom(type(body)(input=signature.graph.input, output=[1]))
    for _ in range(40):
        signature.body.add().CopyFrom(signature.graph)
        signature.graph.node[0].body[:] = [len(signature.body)] * 2
    return native_files.pack(model, blobs)


# ---- Data that a file need not hold ----


@refused("limit on expansion")
def a_vast_tflite_variable():
    model = Model()
    model.main.add("FLOOR", [model.main.tensor(FLOAT32, [2**31 - 1], isVariable=True)])
    return model.pack()


@refused("limit on expansion")
def a_vast_onnx_sequence():
    nodes = "parts = SplitToSequence(x) y = SequenceLength(parts)"
    return write(f"g (float[{2**31}] x) => (y) {{ {nodes} }}").SerializeToString()


@refused("limit on expansion")
def many_scales_that_many_nodes_share():
    scales = Encoding("int8", np.ones(100_000))
    model = Model()
    x = model.main.input(np.zeros(100_000), scales)
    model.main.add("CONCATENATION", [x] * 100_000, FLOAT32, options("Concatenation", axis=0))
    return model.pack()


@refused("limit on memory")
def terabytes_in_tensors_that_each_fit():
    nodes = [f"t{at} = Expand(x{at}, shape) x{at + 1} = Sin(x{at})" for at in range(500)]
    nodes += [f"y{at} = Cos(t{at})" for at in range(500)]
    nodes += [f"z = Sum({', '.join(f'y{at}' for at in range(500))}) y = ReduceMax(z)"]
    text = f"g (float[1] x0) => (y) {{ {' '.join(nodes)} }}"
    return write(text, shape=[2**31]).SerializeToString()


@pytest.mark.parametrize(("make", "cause"), REFUSED)
def test_a_file_past_a_limit_is_refused(make, cause, tmp_path):
    assert cause in capped(make(), tmp_path, "run", status=1)


@pytest.mark.parametrize("shape", [[2**18], [2**9, 2**9]])
def test_misaligned_external_tensors_cannot_multiply_their_file(shape, tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(1 + 2**20))
    model = write("g () => (y) { y = Sum(w0, w1) }")
    for index in range(2000):
        tensor = model.graph.initializer.add(name=f"w{index}", data_type=1, dims=shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="./" * (index % 20) + "w.bin")
        tensor.external_data.add(key="offset", value="1")
    assert "limit on expansion" in capped(model.SerializeToString(), tmp_path, "run", status=1)


ENDLESS = {
    "sines": "y = Sin(x)",
    "products": "y = MatMul(x, x)",
    "pools": "r = Reshape(x, image) p = MaxPool <kernel_shape = [255, 255], auto_pad = "
    '"SAME_UPPER"> (r) y = Reshape(p, square)',
}


@pytest.mark.parametrize("step", ENDLESS)
def test_endless_work_on_constants_is_left_to_the_run(step, tmp_path):
    lists = "image = Constant <value_ints = [1, 1, 256, 256]> () square = Shape(x)"
    model = onnx_calls(11, 2, f"{lists} {ENDLESS[step]}")
    start = write("g () => (y) { x = ConstantOfShape(shape) y = local.F0(x) }", shape=[256, 256])
    model.graph.CopyFrom(start.graph)
    assert "cpu" in capped(model.SerializeToString(), tmp_path, "inspect", "--no-run", status=0)
