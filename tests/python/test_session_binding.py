"""Bound inputs and outputs, and traces, as code for ONNX Runtime uses them."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_equal

import ulna
from small_models import arithmetic

A = np.arange(6, dtype=np.float32).reshape(2, 3)
FEED = {"a": A, "b": A + 1}


def with_new_outputs(ort, session):
    binding = session.io_binding()
    for name, array in FEED.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("difference")
    binding.bind_output("product", "cpu")
    binding.synchronize_inputs()
    session.run_with_iobinding(binding, ort.RunOptions())
    binding.synchronize_outputs()
    both = binding.copy_outputs_to_cpu()
    binding.clear_binding_outputs()
    binding.bind_output("product")
    session.run_with_iobinding(binding)
    (only,) = binding.get_outputs()
    return both, only.numpy(), only.shape(), only.data_type(), only.device_name(), only.is_tensor()


def with_values_that_change(ort, session):
    given = ort.OrtValue.ortvalue_from_numpy(A.copy())
    made = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "cpu", 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", given)
    binding.bind_ortvalue_input("b", given)
    binding.bind_ortvalue_output("product", made)
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    given.update_inplace(A + 5)
    session.run_with_iobinding(binding)
    return first, made.numpy().copy()


def with_addresses(ort, session):
    given, made = A.copy(), np.zeros_like(A)
    value = ort.OrtValue.ortvalue_from_numpy(FEED["b"])
    binding = session.io_binding()
    binding.bind_input("a", "cpu", 0, np.float32, given.shape, given.ctypes.data)
    binding.bind_input("b", "cpu", 0, onnx.TensorProto.FLOAT, value.shape(), value.data_ptr())
    binding.bind_output("product", "cpu", 0, np.float32, made.shape, made.ctypes.data)
    given += 3
    session.run_with_iobinding(binding)
    return made


def with_values_alone(ort, session):
    feed = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    values = session.run_with_ort_values(["product"], feed)
    return [value.numpy() for value in values], session.run(None, feed)


@pytest.mark.parametrize(
    "code", [with_new_outputs, with_values_that_change, with_addresses, with_values_alone]
)
def test_the_same_code_gives_the_same_answers(code):
    assert_equal(*(code(ort, ort.InferenceSession(arithmetic())) for ort in (ulna, onnxruntime)))


def test_what_cannot_be_bound_is_refused():
    session = ulna.InferenceSession(arithmetic())
    binding = session.io_binding()
    with pytest.raises(ulna.UnsupportedError, match="'cuda' memory"):
        binding.bind_output("product", "cuda")
    with pytest.raises(ulna.InvalidArgumentError, match="null"):
        binding.bind_input("a", "cpu", 0, np.float32, [2, 3], 0)
    with pytest.raises(ulna.InvalidArgumentError, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(ulna.InvalidArgumentError, match="cannot fill"):
        ulna.OrtValue.ortvalue_from_numpy(A).update_inplace(np.float64(A))


def steps_in(path):
    events = json.loads(Path(path).read_text())["traceEvents"]
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
    return [each | {"track": tracks[each["tid"]]} for each in events if each["ph"] == "X"]


def test_a_trace_lays_the_layers_end_to_end(tmp_path):
    layers = ulna.InferenceSession(arithmetic()).profile(FEED)
    ulna.write_trace(layers, tmp_path / "trace.json")
    first, second = steps = steps_in(tmp_path / "trace.json")
    assert [(each["cat"], each["track"], each["dur"]) for each in steps] == [
        (layer.operator, "cpu", layer.nanoseconds / 1e3) for layer in layers
    ]
    assert (first["ts"], second["ts"]) == (0, first["dur"])


def profiling_session(folder):
    options = ulna.SessionOptions(enable_profiling=True, profile_file_prefix=str(folder / "run"))
    return ulna.InferenceSession(arithmetic(), options)


def test_profiling_records_each_run_until_it_ends(tmp_path):
    session, seen = profiling_session(tmp_path), []
    assert_equal(session.run(["product"], FEED), [-FEED["b"]])
    session.run(None, FEED, on_layer=seen.append)
    path = session.end_profiling()
    session.run(None, FEED)
    assert session.end_profiling() == ""
    assert list(tmp_path.glob("run_*.json")) == [Path(path)]
    assert len(steps_in(path)) == 2 * len(seen) == 4
    assert seen[0].outputs[0].data is not None


def test_a_profile_that_is_never_ended_is_written_with_the_sessions_end(tmp_path):
    profiling_session(tmp_path).run(None, FEED)
    (path,) = tmp_path.iterdir()
    assert len(steps_in(path)) == 2
