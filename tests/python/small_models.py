"""Models of a layer or two, for testing what surrounds the engine."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

from onnx_writer import write
from tflite_writer import FLOAT32, Model, options, pack

FLOAT = TensorProto.FLOAT


def onnx_model(nodes, inputs, outputs, constants=None):
    """Nodes are (operator, inputs, output[, attributes]); the rest map names to (type, shape)."""
    graph = helper.make_graph(
        [
            helper.make_node(kind, names, [result], **dict(*rest))
            for kind, names, result, *rest in nodes
        ],
        "test",
        [helper.make_tensor_value_info(name, *each) for name, each in inputs.items()],
        [helper.make_tensor_value_info(name, *each) for name, each in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model.SerializeToString()


def arithmetic(shape=(2, 3)):
    """difference = a - b, and product = difference * b."""
    return onnx_model(
        [("Sub", ["a", "b"], "difference"), ("Mul", ["difference", "b"], "product")],
        {"a": (FLOAT, shape), "b": (FLOAT, shape)},
        {"product": (FLOAT, shape), "difference": (FLOAT, shape)},
    )


def cast(source, target, shape=("n",)):
    return onnx_model(
        [("Cast", ["x"], "y", {"to": target})], {"x": (source, shape)}, {"y": (target, shape)}
    )


def matrix_product(size):
    """y = x @ weights, for square matrices."""
    weights = np.random.default_rng(0).standard_normal((size, size), np.float32)
    shape = (size, size)
    nodes = [("MatMul", ["x", "weights"], "y")]
    return onnx_model(nodes, {"x": (FLOAT, shape)}, {"y": (FLOAT, shape)}, {"weights": weights})


def tflite_with_signatures():
    """Signatures 'negate' and 'magnitude', each from the key 'x' to the key 'y'."""
    model = schema.ModelT(version=3, buffers=[schema.BufferT()])
    model.operatorCodes, model.subgraphs, model.signatureDefs = [], [], []
    operators = {"negate": schema.BuiltinOperator.NEG, "magnitude": schema.BuiltinOperator.ABS}
    for index, (name, code) in enumerate(operators.items()):
        tensors = [schema.TensorT([2], name=f"{name}_{role}") for role in ("input", "output")]
        model.operatorCodes.append(schema.OperatorCodeT(code, None, 1, code))
        model.subgraphs.append(
            schema.SubGraphT(tensors, [0], [1], [schema.OperatorT(index, [0], [1])], name)
        )
        keys = [schema.TensorMapT("x", 0)], [schema.TensorMapT("y", 1)]
        model.signatureDefs.append(schema.SignatureDefT(*keys, name, index))
    return pack(model)


def running_total():
    """The sum of all its inputs so far, each of which is one float."""
    model = Model()
    graph = model.main
    total = graph.tensor(FLOAT32, [1], isVariable=True)
    graph.add("ADD", [graph.input([0.0]), total], total, options("Add"))
    return model.pack()


def endless_loop():
    """Counts up to its input, which can take as long as anybody likes."""
    return write("""
        count (int64 turns) => (float total) {
            zero = Constant <value = float {0}> ()
            total = Loop (turns, , zero)
            <body = step (int64 turn, bool go, float x) => (bool on, float y) {
                on = Identity (go)
                y = Cos (x)
            }>
        }""").SerializeToString()


def cancellation():
    """A model and an input whose sum, in the layer "total", float32 gets wrong in any order."""
    text = """g (float[1,3] x) => (float[1,1] y) {
        [before] a = Abs (x)
        [total] b = MatMul (a, weights)
        [after] y = Atan (b)
    }"""
    # Each product needs 47 bits, and they differ by 1/16.
    x = np.float32([[2**23 + 2, 2**23 + 3, 0]])
    weights = np.float32([[2**23 + 2], [-(2**23) - 1], [0]]) / 16
    return write(text, weights=weights).SerializeToString(), x


AWKWARD_NAMES = [
    b'"]; evil [label="',
    b"<b>bold</b><script/>",
    b"a &amp; b &#65; & c",
    b"\\N \\G \\n back\\",
    b"../../outside",
    b"%s%n",
    b"\x1b[2J\x07\nnext",
    "\u009b31m \u202e\u732b\U0001f408".encode(),
    b"caf\xe9 \xff",
]


def named_chain(names):
    """A layer for each name, which may be any bytes."""
    model = Model()
    x = model.main.input([0.5, 1.0])
    for name in names:
        x = model.main.add("COS", [x], model.main.tensor(FLOAT32, [2], name=name))
    return model.pack()
