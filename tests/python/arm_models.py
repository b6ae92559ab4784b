"""The shared models on emulated Arm cores, against `reference` on this machine.

`make test-arm` runs those not marked slow, and `make test-arm-fully` all of them.
"""

import os
import struct
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import agreement
import real_models
import test_onnx_models
import ulna

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

BUILDS = Path(__file__).resolve().parents[2] / "build" / "test"
AARCH64 = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
ARMV7 = ("qemu-arm", "-L", "/usr/arm-linux-gnueabihf")


@dataclass(frozen=True)
class Machine:
    build: str
    emulator: tuple[str, ...]
    core: str
    instruction_set: str
    page_size: int = 4096
    fuses: bool = True


MACHINES = {
    "cortex-a53": Machine("aarch64", AARCH64, "cortex-a53", "neon"),
    "cortex-a76": Machine("aarch64", AARCH64, "cortex-a76", "dotprod", 16384),
    "max": Machine("aarch64", AARCH64, "max", "i8mm", 65536),
    "armv7": Machine("armv7", ARMV7, "cortex-a8", "neon", fuses=False),
    "musl": Machine("musl", AARCH64, "cortex-a76", "dotprod"),
}
THIS_MACHINE = Machine("gcc", (), "", "")

# Between them: Winograd, depthwise layers, both signs of byte, int16, dynamic ranges and LSTMs.
QUICK = {
    "cifar10-resnet8-fp32.tflite",
    "denoise-dtln-lstm-int8.tflite",
    "denoise-dtln1-lstm-fp32.onnx",
    "facedetect-blazeface-fp16.tflite",
    "kws-dscnn-dynrange.tflite",
    "kws-dscnn-int16x8.tflite",
    "mnist-cnn-qoperator-int8.onnx",
    "vww-mobilenetv1-int8.tflite",
}
FILES = [f"{name}.tflite" for name in real_models.MODELS]
FILES += [f"{name}.onnx" for name in test_onnx_models.MODELS]
FLOAT_FILES = [file for file in FILES if "-fp32." in file or "-fp16." in file]

# The oldest machine that multiplies in each reduced precision, and the bound on a model's error.
REDUCED = {"fp16": ("cortex-a76", 1e-2), "bf16": ("max", 5e-2)}

# The reference computes these in double, so they may be a step from it, but not from `cpu` here.
ROUNDED_IN_FLOAT32 = {"RESIZE_BILINEAR", "SOFTMAX"}

# The head of a record in tests/arm/replay.c.
MOST_RANK = 8
HEAD = struct.Struct(f"<3q{MOST_RANK}q")


def padded(size):
    return size + -size % 8


def write_records(path, named_arrays):
    with path.open("wb") as file:
        for name, array in named_arrays:
            text = name.encode() + b"\0"
            dims = [*array.shape, *[0] * (MOST_RANK - array.ndim)]
            file.write(HEAD.pack(len(text), array.nbytes, array.ndim, *dims))
            for part in text, array.tobytes():
                file.write(part.ljust(padded(len(part)), b"\0"))


def read_records(path):
    """Each one's name, shape and bytes."""
    with path.open("rb") as file:
        while head := file.read(HEAD.size):
            name_size, data_size, rank, *dims = HEAD.unpack(head)
            name = file.read(padded(name_size))[: name_size - 1].decode()
            yield name, dims[:rank], file.read(padded(data_size))[:data_size]


class Expectation:
    """What `reference` makes of a model. Steps compound, so a model that is quantised anywhere is
    judged layer by layer, each from the reference's inputs; any other runs freely to its end."""

    def __init__(self, file, shared, folder):
        self.path = shared / "models" / file
        self.inputs, self.given = folder / "inputs", folder / "given"
        session = ulna.InferenceSession(self.path, backends=["reference"])
        if self.path.suffix == ".onnx":
            self.bound, runs = test_onnx_models.MODELS[self.path.stem]
            inputs = runs[0](shared)
        else:
            self.bound = agreement.DYNAMIC_RANGE if "dynrange" in file else agreement.MODEL
            feed = real_models.MODELS[self.path.stem].feeds(shared)[0]
            inputs = [feed[each.name] for each in session.get_inputs()]
        write_records(self.inputs, (("", each) for each in inputs))

        self.is_quantized = "int8" in file or "int16" in file
        seen = []

        def note(layer):
            seen.extend((each.name, layer.operator, each.data) for each in layer.outputs)

        self.outputs = session.run(None, inputs, on_layer=note if self.is_quantized else None)
        uses = Counter(name for name, _, _ in seen)
        self.layers = {name: (kind, data) for name, kind, data in seen if name and uses[name] == 1}
        write_records(self.given, ((name, data) for name, (_, data) in self.layers.items()))

    def judge(self, record, expected, steps=0, bound=None):
        name, shape, data = record
        actual = np.frombuffer(data, expected.dtype).reshape(shape)
        if expected.dtype.kind == "f":
            agreement.assert_close(actual, expected, bound or self.bound, name)
        else:
            agreement.assert_within_steps(actual, expected, steps, name)


def replay(machine, expectation, folder, precision="fp32"):
    """The records of the layers, and of the outputs."""
    written = [folder / "layers", folder / "outputs"]
    program = BUILDS / machine.build / "tests" / "replay"
    read = [expectation.path, expectation.inputs, expectation.given]
    run = subprocess.run(
        [*machine.emulator, program, precision, *read, *written],
        env=os.environ | {"QEMU_CPU": machine.core, "QEMU_PAGESIZE": str(machine.page_size)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert machine is THIS_MACHINE or run.stdout.strip() == machine.instruction_set
    return [list(read_records(each)) for each in written]


@pytest.fixture(scope="module")
def expectation(request, shared, tmp_path_factory):
    return Expectation(request.param, shared, tmp_path_factory.mktemp("expected"))


def each_file(files):
    """A group keeps a model's tests in one process, which runs the reference once."""
    for file in files:
        slow = [] if file in QUICK else [pytest.mark.slow]
        yield pytest.param(file, marks=[pytest.mark.xdist_group(file), *slow])


def each_machine():
    for name, machine in MACHINES.items():
        yield pytest.param(machine, id=name, marks=[pytest.mark.slow] if name == "musl" else [])


@pytest.mark.parametrize("machine", list(each_machine()))
@pytest.mark.parametrize("expectation", list(each_file(FILES)), indirect=True)
def test_a_model_agrees_with_the_reference(expectation, machine, tmp_path):
    layers, outputs = replay(machine, expectation, tmp_path)
    assert bool(layers) == expectation.is_quantized
    for record in layers:
        kind, expected = expectation.layers[record[0]]
        expectation.judge(record, expected, steps=int(kind in ROUNDED_IN_FLOAT32))
    native = {name: data for name, _, data in replay(THIS_MACHINE, expectation, tmp_path)[0]}
    for name, _, data in layers:
        kind, expected = expectation.layers[name]
        # Softmax's exponentials are polynomials of fused multiply-adds, where a core has those.
        if expected.dtype.kind != "f" and (machine.fuses or kind != "SOFTMAX"):
            assert data == native[name], name
    for record, expected in zip(outputs, expectation.outputs, strict=True):
        expectation.judge(record, expected)


@pytest.mark.parametrize("precision", REDUCED)
@pytest.mark.parametrize("expectation", list(each_file(FLOAT_FILES)), indirect=True)
def test_a_float_model_agrees_in_a_reduced_precision(expectation, precision, tmp_path):
    machine, bound = REDUCED[precision]
    _, outputs = replay(MACHINES[machine], expectation, tmp_path, precision)
    judged = 0
    for record, expected in zip(outputs, expectation.outputs, strict=True):
        # Plain integers are rankings, which near ties may change.
        if expected.dtype.kind == "f":
            expectation.judge(record, expected, bound=bound)
            judged += 1
    assert judged


@pytest.mark.parametrize(
    "expectation", list(each_file(sorted(QUICK & {*FLOAT_FILES}))), indirect=True
)
def test_a_core_that_can_widen_float16_does_not_sum_in_it(expectation, tmp_path):
    _, outputs = replay(MACHINES["max"], expectation, tmp_path, "fp16")
    for record, expected in zip(outputs, expectation.outputs, strict=True):
        expectation.judge(record, expected)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("length", [3, 13, 37, 100, 2048, 9001])
def test_softmax_does_not_depend_on_the_width_of_a_vector(operator, length, tmp_path):
    """A float's last bit shows another order of sums far sooner than a byte does."""
    files = SimpleNamespace(**{name: tmp_path / name for name in ["path", "inputs", "given"]})
    model = f"""<ir_version: 8, opset_import: ["": 13]>
        softmax (float[9,{length}] x) => (float[9,{length}] y) {{ y = {operator}(x) }}"""
    onnx.save(onnx.parser.parse_model(model), files.path)
    values = np.random.default_rng(length).standard_normal((9, length), np.float32)
    write_records(files.inputs, [("", values)])
    write_records(files.given, [])
    assert replay(MACHINES["cortex-a53"], files, tmp_path) == replay(THIS_MACHINE, files, tmp_path)
