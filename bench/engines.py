"""How each engine loads a case and runs it, with its best settings and its cheapest calls.

A peer is imported only by the process that runs it.
"""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from numpy.typing import NDArray

from bench.cases import Case

# No telemetry. OpenVINO sends it on importing its converter, which it can do without.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Runner:
    """`run` is what is timed. It leaves outputs in NumPy's reach, and `read` finds them there."""

    run: Callable[[], Any]
    read: Callable[[Any], Sequence[NDArray[Any]]] = list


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


@cache
def _onnx_dimension_names(path: str) -> dict[str, list[str]]:
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    return {
        each.name: [d.dim_param for d in each.type.tensor_type.shape.dim] for each in graph.input
    }


def load_onnxruntime(case: Case, threads: int) -> Runner:
    """The inputs are bound once, where they lie, and each run reuses the last one's outputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    dimension_names = _onnx_dimension_names(str(case.path))
    for name, array in case.inputs.items():
        for dimension, size in zip(dimension_names[name], array.shape, strict=False):
            if dimension:
                options.add_free_dimension_override_by_name(dimension, size)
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

    model = _openvino_core().read_model(case.path)
    arrays = list(case.inputs.values())
    if any(port.partial_shape.is_dynamic for port in model.inputs):
        model.reshape({at: openvino.PartialShape(each.shape) for at, each in enumerate(arrays)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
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
    suffixes: tuple[str, ...]
    load: Callable[[Case, int], Runner]


# Where engines disagree and no majority settles it, the earlier is believed.
ENGINES = {
    "litert": Engine("ai-edge-litert", (".tflite",), load_litert),
    "onnxruntime": Engine("onnxruntime", (".onnx",), load_onnxruntime),
    "openvino": Engine("openvino", (".tflite", ".onnx"), load_openvino),
    "ulna": Engine("ulna", (".tflite", ".onnx"), load_ulna),
}
