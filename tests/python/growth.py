"""Prints how processor time and peak memory grow with a model: python growth.py [PATTERN].

Each row is `ulna run` at one thread, on a file and on one of ten times its size, less what the
program takes for a model of one layer. A ratio near 10 is linear.
"""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import helper

from armnn_cases import FLOAT, Maker
from cli_driver import PROGRAM, written
from native_files import converted
from onnx_writer import noise, write
from tflite_writer import Model

NODES = 10_000
X = np.ones(4, np.float32)


def tflite_chain(count):
    model = Model()
    x = y = model.main.input(X)
    for _ in range(count // 2):
        y = model.main.add("MAXIMUM", [model.main.add("FLOOR", [y]), x])
    return model.pack()


def armnn_chain(count):
    network = Maker()
    x = y = network.x(4)
    for _ in range(count // 2):
        [y] = network.layer("Maximum", [*network.layer("Floor", [y], FLOAT), x], FLOAT)
    network.output(y)
    return network.pack()


def onnx_file(nodes, outputs, shape=(4,), **constants):
    model = write(f"g (float{list(shape)} y0) => (y0) {{}}", **constants)
    model.graph.node.extend(nodes)
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    return model.SerializeToString()


def onnx_steps(count, step, shape=(4,), **constants):
    """So many nodes, from repeats of some text in which @ is a number and # the next one."""
    pattern = write(f"g () => () {{ {step.replace('@', '_THIS').replace('#', '_NEXT')} }}").graph
    repeats = count // len(pattern.node)
    nodes = []
    for at in range(repeats):
        for each in pattern.node:
            nodes.append(node := type(each)())
            node.CopyFrom(each)
            for names in (node.input, node.output):
                names[:] = [
                    name.replace("_THIS", str(at)).replace("_NEXT", str(at + 1)) for name in names
                ]
    return onnx_file(nodes, [f"y{repeats}"], shape, **constants)


def onnx_chain(count):
    return onnx_steps(count, "t@ = Floor(y@) y# = Max(t@, y0)")


def native_chain(count):
    return converted(onnx_chain(count))


def onnx_convolutions(count):
    step = "t@ = Conv(y@, w) u@ = Relu(t@) y# = Add(u@, y@)"
    return onnx_steps(count, step, (1, 4, 2, 2), w=noise(4, 4, 1, 1))


def onnx_shapes_from_data(count):
    step = "t@ = NonZero(y@) u@ = Cast <to = 1> (t@) v@ = ReduceSum(u@) y# = Add(v@, y0)"
    return onnx_steps(count, step)


def onnx_fan(count, outputs):
    constants = {f"c{at}": X * at for at in range(count)}
    nodes = [helper.make_node("Add", ["y0", name], [f"t{name}"]) for name in constants]
    sums = [node.output[0] for node in nodes]
    nodes.append(helper.make_node("Concat", sums, ["y"], axis=0))
    return onnx_file(nodes, outputs or sums, **constants)


def onnx_one_wide_node(count):
    return onnx_fan(count, ["y"])


def onnx_many_outputs(count):
    return onnx_fan(count, None)


def onnx_larger_input(count):
    """The count is of hundreds of pixels."""
    step = "t@ = Conv <pads = [1, 1, 1, 1]> (y@, w) y# = Relu(t@)"
    return onnx_steps(20, step, (1, 16, count // 4, 400), w=noise(16, 16, 3, 3))


MODELS = [
    tflite_chain,
    armnn_chain,
    onnx_chain,
    native_chain,
    onnx_convolutions,
    onnx_shapes_from_data,
    onnx_one_wide_node,
    onnx_many_outputs,
]


def cost_of(content):
    """Milliseconds and megabytes. A child of this process would start with its peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["time", "-f%M", PROGRAM, "run", written(Path(folder), content), "--threads=1"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return np.array([seconds * 1000, int(run.stderr.split()[-1]) / 1000])


if __name__ == "__main__":
    base = cost_of(onnx_chain(2))
    for make, size in [*((make, NODES) for make in MODELS), (onnx_larger_input, 500)]:
        if re.search("".join(sys.argv[1:]), make.__name__):
            small, large = (cost_of(make(count)) - base for count in (size, 10 * size))
            cells = (f"{a:.0f} | {b:.0f} | {b / a:.1f}" for a, b in zip(small, large, strict=True))
            print(f"| {make.__name__} | {' | '.join(cells)} |", flush=True)
