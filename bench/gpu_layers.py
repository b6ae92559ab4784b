"""On a GPU: the bandwidth of four simple layers, and the time to a first result."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
import torch

import ulna
from bench.timing import sample

SHAPE = (32, 256, 256, 64)
SECONDS = 0.2

# ONNX's images are channels-first, so these two are wrapped in transposes, which the plan cancels.
CHANNELS_FIRST = "a = Transpose<perm=[0,3,1,2]>(x) b = {} y = Transpose<perm=[0,2,3,1]>(b)"
# Each layer's nodes, and how many times it must read or write the whole tensor. ONNX has no
# BatchToSpaceNd, but its spelling here comes to the same strided copy.
LAYERS = {
    "Activation": ("y = Sigmoid(x)", 2),
    "DepthToSpace": (CHANNELS_FIRST.format("DepthToSpace<blocksize=2>(a)"), 2),
    "BatchToSpaceNd": (
        "a = Reshape(x, blocks) b = Transpose<perm=[2,3,0,4,1,5]>(a) y = Reshape(b, image)",
        2,
    ),
    "InstanceNormalization": (CHANNELS_FIRST.format("InstanceNormalization(a, ones, ones)"), 3),
}

FIRST_RESULT = """
import sys, time, numpy, ulna
pictures = numpy.ones((1, 3, 224, 224), "f4")
start = time.perf_counter()
path, precision, folder = sys.argv[1:]
session = ulna.InferenceSession(
    path, backends=["opencl"], precision=precision, device="gpu", cache_folder=folder
)
session.run(None, {"image": pictures})
print(time.perf_counter() - start)
"""


def model_of(nodes: str) -> bytes:
    batch, height, width, channels = SHAPE
    constants = {
        "int64[6] blocks": [2, 2, batch // 4, height, width, channels],
        "int64[4] image": [batch // 4, 2 * height, 2 * width, channels],
        f"float[{channels}] ones": [1] * channels,
    }
    declared = ", ".join(f"{name} = {{{str(values)[1:-1]}}}" for name, values in constants.items())
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    text = f"{header} layer (float{list(SHAPE)} x) => (float[?,?,?,?] y) <{declared}> {{{nodes}}}"
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def copy_seconds() -> float:
    source = torch.randn(SHAPE, device="cuda")
    target = torch.empty_like(source)

    def copy() -> None:
        target.copy_(source)
        torch.cuda.synchronize()

    return statistics.median(sample(copy, SECONDS))


def report_bandwidth() -> None:
    copy = copy_seconds()
    x = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    print(f"A copy moves {2 * x.nbytes / copy / 1e12:.2f} TB/s.")
    for name, (nodes, passes) in LAYERS.items():
        session = ulna.InferenceSession(model_of(nodes), backends=["opencl"], device="gpu")
        key = session.get_inputs()[0].name
        results = [session.to_device(each) for each in session.run(None, {key: x})]
        run = partial(session.run, None, {key: session.to_device(x)}, out=results)
        share = passes / 2 * copy / statistics.median(sample(run, SECONDS))
        print(f"| {name} | {passes} | {share:.0%} |")


def report_first_results(path: Path) -> None:
    """The driver's own cache starts empty too."""
    for precision in ("fp32", "fp16"):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", FIRST_RESULT, str(path), precision, folder]
            variables = os.environ | {"CUDA_CACHE_PATH": f"{folder}/driver"}
            cold, warm = (float(subprocess.check_output(command, env=variables)) for _ in range(2))
        print(f"{path.stem} in {precision}: {cold:.2f} s cold, {warm:.2f} s warm")


def report(path: Path) -> None:
    report_first_results(path)
    report_bandwidth()
