"""Surveys, reports, comparisons and devices, as Python sees them."""

import multiprocessing
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ulna
from onnx_writer import write
from small_models import arithmetic, cancellation, matrix_product, running_total


def test_a_survey_describes_a_model_that_cannot_run(tmp_path):
    text = "g (string[n,2] x) => (float[1] y) { a = local.Foo (x)  b = local.Foo (a)  y = Neg (b) }"
    (tmp_path / "m.onnx").write_bytes(write(text).SerializeToString())
    survey = ulna.survey(tmp_path / "m.onnx")
    assert (survey.format, survey.operators) == ("ONNX", {"local.Foo": 2, "Neg": 1})
    assert survey.missing == ["operator local.Foo", "type string"]
    ports = [(each.name, each.type_name, each.shape) for each in survey.inputs + survey.outputs]
    assert ports == [("x", "string", [None, 2]), ("y", "float32", [1])]
    with pytest.raises(ulna.InvalidModelError):
        ulna.survey(b"<html>")


def test_a_report_has_the_nodes_their_back_ends_and_a_drawing(backend):
    session = ulna.InferenceSession(matrix_product(16), backends=backend)
    report = session.report()
    (node,) = report.nodes
    assert (node.operator, node.primitive, node.backend) == ("MatMul", "MATMUL", backend)
    assert node.outputs[0].shape == [16, 16]
    assert (report.multiply_adds, report.constant_bytes) == (16**3, 16 * 16 * 4)
    assert f"on {backend}" in report.dot
    assert session.report(rewritten=False).nodes[0].backend is None
    assert ulna.InferenceSession(arithmetic(("rows",))).report().open_node_count == 2


def test_a_layer_tells_its_bytes():
    session = ulna.InferenceSession(arithmetic((5,)), disabled_rewrites="all")
    assert [layer.nbytes for layer in session.profile([[0] * 5] * 2)] == [60, 60]


def test_a_comparison_finds_the_layer_at_fault():
    model, x = cancellation()
    session = ulna.InferenceSession(model, disabled_rewrites="fuse-layers")
    before, total, after, output = session.compare([x])
    assert (before.diverges, total.diverges, total.name, total.backend) == (
        False,
        True,
        "total",
        "cpu",
    )
    assert after.end_to_end.relative > 0.1 > 1e-6 > after.isolated.relative
    assert (output.operator, output.isolated, output.end_to_end) == (None, None, after.end_to_end)
    assert not any(each.diverges for each in session.compare([x], tolerance=10))
    with pytest.raises(ulna.InvalidArgumentError, match="no back end 'gpu'"):
        session.compare([x], baseline="gpu")


def test_a_comparison_starts_from_the_first_state_and_leaves_the_sessions_alone():
    session = ulna.InferenceSession(running_total())
    session.run(None, [[5]])
    assert {each.end_to_end.largest for each in session.compare([[1]])} == {0}
    assert session.run(None, [[1]]) == [6]


def test_a_missing_device_is_a_device_error(monkeypatch):
    monkeypatch.setenv("ULNA_OPENCL_LIBRARY", "/nonexistent")
    assert ulna.devices() == []
    with pytest.raises(ulna.DeviceError):
        ulna.InferenceSession(arithmetic(), backends="opencl")
    with pytest.raises(ulna.InvalidArgumentError, match="runs on no device"):
        ulna.InferenceSession(arithmetic()).to_device([1.0])
    with pytest.raises(ulna.InvalidArgumentError, match="none, rapid"):
        ulna.InferenceSession(arithmetic(), tuning="hard")


@pytest.mark.slow
def test_arrays_stay_on_a_device_from_run_to_run(tmp_path):
    session = ulna.InferenceSession(
        arithmetic((4,)), backends="opencl", device=0, cache_folder=tmp_path
    )
    assert session.device.name == ulna.devices()[0].name
    a, b = np.float32([5, 6, 7, 8]), np.full(4, 2, np.float32)
    kept = session.to_device(np.zeros(4, np.float32))
    product, difference = session.run(None, [session.to_device(a), b], out={"difference": kept})
    assert difference is kept
    assert_array_equal(product, (a - b) * b)
    assert_array_equal(session.run(["difference"], {"a": kept, "b": b})[0], a - 2 * b)
    with pytest.raises(ulna.InvalidArgumentError, match="must be float32, not int64"):
        session.run(None, [session.to_device([1, 2, 3, 4]), b])
    del session
    assert_array_equal(kept.numpy(), a - b)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
def test_tuning_reports_progress_and_a_forked_child_is_refused_the_device(tmp_path):
    steps, x = [], np.ones((256, 256), np.float32)
    options = {"backends": "opencl", "cache_folder": tmp_path, "tuning": "rapid"}
    session = ulna.InferenceSession(
        matrix_product(256), on_progress=lambda *at: steps.append(at), **options
    )
    expected = session.run(None, [x])
    assert steps[-1][0] == steps[-1][1] > 0
    assert_array_equal(pickle.loads(pickle.dumps(session)).run(None, [x]), expected)

    def child():
        with pytest.raises(ulna.DeviceError, match="spawn"):
            session.run(None, [x])

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
