"""The peers that read only their own formats: converting a case for each, and running it."""

import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.cases import Case, Runner
from bench.exporting import kept

# Importing this would install a package and report to its makers. The converter needs none of it.
sys.modules["MNN.tools"] = None  # type: ignore[assignment]

LONGEST_CONVERSION = 120  # seconds
NCNN_NO_BATCH = 233


def _in_32_bits(array: NDArray[Any]) -> NDArray[Any]:
    """Both engines take only 32-bit inputs, whatever the file had."""
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32, copy=False)


def _output_names(model: Path) -> Path:
    return model.with_suffix(".outputs")


def convert_for_mnn(case: Case, scratch: Path) -> Case:
    def write(path: Path) -> None:
        import _tools  # the native converter in MNN's package

        source = ["-f", case.path.suffix[1:].upper(), "--modelFile", str(case.path)]
        # The fastest graph that computes the same function.
        settings = ["--optimizePrefer", "2", "--useGeluApproximation", "0"]
        _tools.mnnconvert(["mnnconvert", *source, "--MNNModel", str(path), *settings])
        if not path.exists():
            raise ValueError("the converter refused the model")
        _output_names(path).write_text("\n".join(x.name for x in case.open(1).get_outputs()))

    return replace(case, path=kept(scratch / f"{case.path.name}.mnn", write))


def load_mnn(case: Case, threads: int) -> Runner:
    """The inputs are copied in once, and outputs stay in place."""
    from MNN import expr, nn

    runtime = nn.create_runtime_manager(
        ({"backend": 0, "numThread": threads, "precision": "high"},)
    )
    module = nn.load_module_from_file(
        str(case.path),
        list(case.inputs),
        _output_names(case.path).read_text().split("\n"),
        runtime_manager=runtime,
        shape_mutable=False,
    )
    arrays = map(_in_32_bits, case.inputs.values())
    feed = [
        expr.const(array, list(array.shape), wanted.data_format, wanted.dtype)
        for array, wanted in zip(arrays, module.get_info()["inputs"], strict=True)
    ]

    def read(outputs: list[Any]) -> list[NDArray[Any]]:
        packed = expr.NC4HW4
        plain = [expr.convert(x, expr.NCHW) if x.data_format == packed else x for x in outputs]
        return [np.array(each.read()) for each in plain]

    return Runner(partial(module.onForward, feed), read)


def convert_for_ncnn(case: Case, scratch: Path) -> Case:
    """By pnnx's program, since its Python module would import PyTorch."""

    def write(path: Path) -> None:
        shapes = ",".join(
            str(list(array.shape)).replace(" ", "") + f"{array.dtype.kind}{8 * array.itemsize}"
            for array in case.inputs.values()
        )
        with tempfile.TemporaryDirectory(dir=scratch) as folder:  # for its many other files
            Path(folder, "model.onnx").symlink_to(case.path.resolve())
            program = str(distribution("pnnx").locate_file("pnnx/pnnx"))
            command = [program, "model.onnx", f"inputshape={shapes}", "fp16=0"]
            subprocess.run(
                command, cwd=folder, capture_output=True, check=True, timeout=LONGEST_CONVERSION
            )
            Path(folder, "model.ncnn.param").rename(path)
            Path(folder, "model.ncnn.bin").rename(path.with_suffix(".bin"))
            Path(folder, "model_ncnn.py").rename(path.with_suffix(".example"))

    return replace(case, path=kept(scratch / f"{case.path.name}.param", write))


def _batch_axes(example: str, kind: str) -> dict[str, int]:
    """By the name of each "in" or "out" blob. Only pnnx's example of use records them."""
    names = re.findall(rf'"({kind}\d+)"', example)
    axes = dict(re.findall(rf"\b({kind}\d+)\.numpy\(.*batch_index=(\d+)", example))
    return {name: int(axes.get(name, NCNN_NO_BATCH)) for name in names}


@cache
def _ncnn_pools() -> tuple[Any, Any]:
    """They have to outlive every blob. With the net's own, each output would be copied."""
    import ncnn

    return ncnn.UnlockedPoolAllocator(), ncnn.PoolAllocator()


def load_ncnn(case: Case, threads: int) -> Runner:
    """The inputs are copied in once, and outputs stay in place."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.blob_allocator, net.opt.workspace_allocator = _ncnn_pools()
    for option in ["fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"]:
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(case.path)) or net.load_model(str(case.path.with_suffix(".bin"))):
        raise ValueError("the converted model has a layer that ncnn lacks")
    example = case.path.with_suffix(".example").read_text()
    inputs, outputs = _batch_axes(example, "in"), _batch_axes(example, "out")
    feed = {
        name: ncnn.Mat(_in_32_bits(array), batch_index=axis).clone()
        for (name, axis), array in zip(inputs.items(), case.inputs.values(), strict=True)
    }

    def run() -> list[tuple[int, Any]]:
        extractor = net.create_extractor()
        for name, blob in feed.items():
            extractor.input(name, blob)
        return [extractor.extract(name) for name in outputs]

    def read(results: list[tuple[int, Any]]) -> list[NDArray[Any]]:
        if any(status for status, _ in results):
            raise ValueError("a layer failed")
        pairs = zip(results, outputs.values(), strict=True)
        return [np.array(blob.numpy(batch_index=axis)) for (_, blob), axis in pairs]

    return Runner(run, read)
