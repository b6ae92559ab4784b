"""Making a session, describing its model, and the errors on the way."""

import gc
import os
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import ulna
from small_models import FLOAT, arithmetic, cast, onnx_model, tflite_with_signatures

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.full((2, 3), 2, np.float32)
FEED = {"a": A, "b": B}


@pytest.mark.parametrize("kind", [str, os.fspath, lambda path: path])
def test_a_model_loads_from_a_path(tmp_path, kind):
    path = tmp_path / os.fsdecode(b"mod\xe8le")
    path.write_bytes(arithmetic())
    assert_array_equal(ulna.InferenceSession(kind(path)).run(None, FEED)[1], A - B)


def test_a_model_from_a_buffer_outlives_changes_to_it():
    content = bytearray(arithmetic())
    session = ulna.InferenceSession(content)
    content[:] = bytes(len(content))
    del content
    gc.collect()
    assert_array_equal(session.run(None, FEED)[1], A - B)


def test_inputs_and_outputs_are_described_in_the_files_order():
    session = ulna.InferenceSession(arithmetic(("batch", 3)))
    assert [each.name for each in session.get_inputs()] == ["a", "b"]
    assert [each.name for each in session.get_outputs()] == ["product", "difference"]
    info = session.get_inputs()[0]
    assert (info.shape, info.dtype, info.quantization) == ([None, 3], np.float32, None)


def test_output_names_may_be_any_sequence_but_a_string():
    session = ulna.InferenceSession(arithmetic())
    outputs = session.run(np.array(["difference", "product"]), FEED)
    assert_array_equal(outputs, [A - B, (A - B) * B])
    with pytest.raises(ulna.InvalidArgumentError, match=r"as a list: \['product'\]"):
        session.run("product", FEED)


def test_a_quantised_model_encodes_and_decodes_real_numbers(shared):
    session = ulna.InferenceSession(shared / "models" / "sine-mlp-int8.tflite")
    (angle,), (sine,) = session.get_inputs(), session.get_outputs()
    assert (angle.dtype, angle.quantization.zero_point) == (np.int8, -128)
    angles = np.linspace(0.5, 5.5, 9).reshape(-1, 1)
    (output,) = session.run(None, [angle.quantize(angles)])
    assert np.abs(sine.dequantize(output) - np.sin(angles)).max() < 0.15


def test_quantisation_follows_its_axis_and_saturates():
    quantization = ulna.Quantization(np.float32([0.5, 2]), np.int32([0, 10]), axis=0)
    info = ulna.TensorInfo("x", [2, 3], np.dtype(np.int8), quantization)
    elements = info.quantize([[1, 1.25, 100], [4, 5, -1000]])
    assert elements.dtype == np.int8
    assert elements.tolist() == [[2, 2, 127], [12, 12, -128]]
    assert info.dequantize(elements).tolist() == [[1, 1, 63.5], [4, 4, -276]]


def test_input_shapes_replace_the_models():
    shapes = {"a": (None, 5), "b": (np.int64(1), 5)}
    session = ulna.InferenceSession(arithmetic(), input_shapes=shapes)
    assert [each.shape for each in session.get_inputs()] == [[None, 5], [1, 5]]
    feed = [np.ones((7, 5), np.float32), np.ones((1, 5), np.float32)]
    assert session.run(None, feed)[0].shape == (7, 5)


def test_each_signature_runs_by_its_keys_or_its_tensors_names():
    session = ulna.InferenceSession(tflite_with_signatures())
    keys = {"inputs": ["x"], "outputs": ["y"]}
    assert session.get_signatures() == {"negate": keys, "magnitude": keys}
    assert session.get_inputs("magnitude")[0].name == "magnitude_input"
    assert session.run(None, {"negate_input": [1, -2]})[0].tolist() == [-1, 2]
    assert session.run(["y"], {"x": [1, -2]}, signature="magnitude")[0].tolist() == [1, 2]
    with pytest.raises(ulna.InvalidArgumentError, match="'sign'; it has 'negate', 'magnitude'"):
        session.run(None, {"x": [1, -2]}, signature="sign")
    with pytest.raises(ulna.InvalidArgumentError, match="given twice"):
        session.run(None, {"x": [1, -2], "negate_input": [1, -2]})


@pytest.mark.parametrize("backends", [["reference"], "reference,cpu", ("CpuRef",)])
def test_the_back_end_is_the_one_asked_for(backends):
    layers = ulna.InferenceSession(arithmetic(), backends=backends).profile(FEED)
    assert {layer.backend for layer in layers} == {"reference"}


def test_the_thread_count_is_the_one_asked_for():
    assert ulna.InferenceSession(arithmetic(), threads=3).threads == 3
    assert 1 <= ulna.InferenceSession(arithmetic()).threads <= len(os.sched_getaffinity(0))


def test_the_environment_caps_the_instruction_set(monkeypatch):
    monkeypatch.setenv("ULNA_MAX_ISA", "portable")
    assert ulna.InferenceSession(arithmetic()).instruction_set == "portable"


def test_rewrites_can_be_switched_off_by_name():
    shape = (FLOAT, (2, 3))
    swap = {"perm": [1, 0]}
    nodes = [("Transpose", ["a"], "t", swap), ("Transpose", ["t"], "u", swap), ("Neg", ["u"], "y")]
    model = onnx_model(nodes, {"a": shape}, {"y": shape})

    def operators(disabled):
        layers = ulna.InferenceSession(model, disabled_rewrites=disabled).profile([A])
        return [layer.operator for layer in layers]

    assert operators(None) == ["Neg"]
    assert operators(ulna.rewrite_names()) == operators("all") == ["Transpose", "Transpose", "Neg"]


def needs_reference():
    """`cpu` has no float64 products."""
    tensor = (TensorProto.DOUBLE, (2, 2))
    return onnx_model([("MatMul", ["x", "x"], "y")], {"x": tensor}, {"y": tensor})


def test_falling_back_warns_once_at_the_callers_line():
    def run_twice():
        session = ulna.InferenceSession(needs_reference())
        session.run(None, [np.eye(2)])
        session.run(None, [np.eye(2)])

    with pytest.warns(ulna.FallbackWarning, match="reference") as caught:
        run_twice()
    assert [each.filename for each in caught] == [__file__]


def test_falling_back_can_be_made_an_error():
    with warnings.catch_warnings(action="error"), pytest.raises(ulna.FallbackWarning):
        ulna.InferenceSession(needs_reference()).run(None, [np.eye(2)])


def test_a_pickled_session_keeps_its_options_in_another_folder(tmp_path, monkeypatch):
    (tmp_path / "model.onnx").write_bytes(arithmetic())
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(ulna.InferenceSession("model.onnx", threads=3))
    monkeypatch.chdir(tmp_path.parent)
    session = pickle.loads(pickled)
    assert session.threads == 3
    assert_array_equal(session.run(None, FEED)[1], A - B)


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(OSError, match=r"absent\.tflite") as caught:
        ulna.InferenceSession(tmp_path / "absent.tflite")
    assert type(caught.value) is ulna.SystemCallError


@pytest.mark.parametrize("content", [b"", b"not a model", tflite_with_signatures()[:60]])
def test_a_foreign_or_truncated_file_is_an_invalid_model(content):
    with pytest.raises(ulna.InvalidModelError):
        ulna.InferenceSession(content)


def test_an_operator_that_ulna_lacks_is_named():
    tensor = (FLOAT, (1,))
    with pytest.raises(ulna.UnsupportedError, match="Levitate"):
        ulna.InferenceSession(onnx_model([("Levitate", ["x"], "y")], {"x": tensor}, {"y": tensor}))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backends": ["abacus"]}, "abacus"),
        ({"disabled_rewrites": ["wishful"]}, "wishful"),
        ({"threads": -1}, "-1 threads"),
        ({"threads": 100_000}, "100000 threads"),
        ({"input_shapes": {"z": [1]}}, "'z'"),
        ({"input_shapes": {"x": [1] * 9}}, "more than 8 dimensions"),
        ({"input_shapes": {"x": [-5]}}, "-5"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(ulna.InvalidArgumentError, match=cause):
        ulna.InferenceSession(cast(FLOAT, FLOAT), **options)


def test_a_precision_is_chosen_by_name():
    session = ulna.InferenceSession(arithmetic((1,)), precision="bf16")
    assert session.run(["product"], {"a": [5], "b": [2]}) == [6]
    with pytest.raises(ulna.InvalidArgumentError, match=r"'int8' is not a precision.*bf16"):
        ulna.InferenceSession(arithmetic(), precision="int8")
