"""How each engine loads a case and runs it, with its best settings and its cheapest calls.

A peer is imported only by the process that runs it.
"""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from bench.cases import Case, Runner
from bench.converted import convert_for_mnn, convert_for_ncnn, load_mnn, load_ncnn

# No telemetry. OpenVINO sends it on importing its converter, which it can do without.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]


def load_ulna(case: Case, threads: int) -> Runner:
    return Runner(partial(case.open(threads).run, None, case.inputs))


def load_litert(case: Case, threads: int) -> Runner:
    """XNNPACK is the default delegate. Inputs have to be copied in; outputs are views."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(case.path), num_threads=threads)
    feed = []
    for detail, array in zip(interpreter.get_input_details(), case.inputs.values(), strict=True):
        feed.append((int(detail["index"]), array))
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    views = [interpreter.tensor(int(each["index"])) for each in interpreter.get_output_details()]
    set_tensor, invoke = interpreter.set_tensor, interpreter.invoke

    def run() -> None:
        for index, array in feed:
            set_tensor(index, array)
        invoke()

    return Runner(run, lambda _: [view() for view in views])


def name_sizes(case: Case, _: Path) -> Case:
    """ONNX Runtime fixes dimensions by name, which its users would know beforehand."""
    import onnx

    graph = onnx.load(case.path, load_external_data=False).graph
    dimensions = {each.name: each.type.tensor_type.shape.dim for each in graph.input}
    sizes = {
        dimension.dim_param: size
        for name, array in case.inputs.items()
        for dimension, size in zip(dimensions[name], array.shape, strict=False)
        if dimension.dim_param
    }
    return replace(case, named_sizes=sizes)


def load_onnxruntime(case: Case, threads: int) -> Runner:
    """The inputs are bound once, where they lie, and each run reuses the last one's outputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for name, size in case.named_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(case.path, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, array in case.inputs.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return Runner(
        partial(session.run_with_iobinding, binding), lambda _: binding.copy_outputs_to_cpu()
    )


@cache
def _openvino_core() -> Any:
    import openvino

    return openvino.Core()


def load_openvino(case: Case, threads: int) -> Runner:
    """The inputs are bound once, where they lie, and outputs are views."""
    import openvino

    if case.precision == "bf16" and "BF16" not in _openvino_core().get_property(
        "CPU", "OPTIMIZATION_CAPABILITIES"
    ):
        raise ValueError("the processor has no bf16 instructions")
    model = _openvino_core().read_model(case.path)
    arrays = list(case.inputs.values())
    if any(port.partial_shape.is_dynamic for port in model.inputs):
        model.reshape({at: openvino.PartialShape(each.shape) for at, each in enumerate(arrays)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[case.precision],
        "INFERENCE_NUM_THREADS": threads,
    }
    request = _openvino_core().compile_model(model, "CPU", settings).create_infer_request()
    for position, array in enumerate(arrays):
        request.set_input_tensor(position, openvino.Tensor(array, shared_memory=True))
    # The base class's method skips a costly search of the inputs, of which there are none to pass.
    infer = super(type(request), request).infer
    return Runner(partial(infer, {}, True, False), lambda outputs: list(outputs.values()))


@dataclass(frozen=True)
class Engine:
    distribution: str
    module: str
    suffixes: tuple[str, ...]
    load: Callable[[Case, int], Runner]
    # Untimed work before loading, which may keep files in the folder that it is given.
    prepare: Callable[[Case, Path], Case] = lambda case, _: case
    # If so, it takes only float models, and its loads say nothing of the time from a user's file.
    converts: bool = False
    precisions: tuple[str, ...] = ("fp32",)
    avx2_variables: Mapping[str, str] = field(default_factory=dict)  # none if it cannot be held


BOTH_FORMATS = (".tflite", ".onnx")

# Where engines disagree and no majority settles it, the earlier is believed.
ENGINES = {
    "litert": Engine("ai-edge-litert", "ai_edge_litert.interpreter", (".tflite",), load_litert),
    "onnxruntime": Engine("onnxruntime", "onnxruntime", (".onnx",), load_onnxruntime, name_sizes),
    "openvino": Engine(
        "openvino",
        "openvino",
        BOTH_FORMATS,
        load_openvino,
        precisions=("fp32", "bf16"),
        # The first caps oneDNN's kernels, and the second OpenVINO's own.
        avx2_variables={"ONEDNN_MAX_CPU_ISA": "AVX2", "OV_CPU_MAX_ISA": "AVX2"},
    ),
    "mnn": Engine("mnn", "MNN", BOTH_FORMATS, load_mnn, convert_for_mnn, converts=True),
    "ncnn": Engine("ncnn", "ncnn", (".onnx",), load_ncnn, convert_for_ncnn, converts=True),
    "ulna": Engine(
        "ulna",
        "ulna",
        BOTH_FORMATS,
        load_ulna,
        precisions=("fp32", "bf16"),
        avx2_variables={"ULNA_MAX_ISA": "avx2"},
    ),
}
