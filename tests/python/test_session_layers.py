"""The per-layer callback, and profiles."""

import gc
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import ulna
from small_models import FLOAT, arithmetic, matrix_product, onnx_model, running_total

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.full((2, 3), 2, np.float32)


@pytest.fixture
def session(backend):
    return ulna.InferenceSession(arithmetic(), backends=backend, disabled_rewrites="all")


def test_layers_arrive_in_order_with_arrays_that_outlive_the_session(backend):
    session = ulna.InferenceSession(arithmetic(), backends=backend, disabled_rewrites="all")
    layers = []
    session.run(None, [A, B], on_layer=layers.append)
    session.run(None, [B, A])
    del session
    gc.collect()
    assert [(each.operator, each.backend) for each in layers] == [
        ("Sub", backend),
        ("Mul", backend),
    ]
    (output,) = layers[0].outputs
    assert (output.name, output.shape, output.dtype) == ("difference", [2, 3], np.float32)
    assert_array_equal(output.data, A - B)
    assert_array_equal([each.data for each in layers[1].inputs], [A - B, B])


def test_later_layers_read_what_the_callback_wrote(session):
    def overwrite(layer):
        if layer.operator == "Sub":
            layer.outputs[0].data[...] = 5

    product, difference = session.run(None, [A, B], on_layer=overwrite)
    assert_array_equal(difference, np.full_like(A, 5))
    assert_array_equal(product, 5 * B)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_are_shown_and_written_in_the_models_own_signedness(dtype):
    """Between its products, cpu keeps them in whichever the processor takes."""
    encoding = ["scale", "zero"]
    product = [*encoding, "weights", "scale", "none", *encoding]
    port = (helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), (2, 3))
    model = onnx_model(
        [("QLinearMatMul", ["x", *product], "inner"), ("QLinearMatMul", ["inner", *product], "y")],
        {"x": port},
        {"y": port},
        {
            "scale": np.array(1, np.float32),
            "zero": np.array(7, dtype),
            "none": np.array(0, np.int8),
            "weights": 2 * np.eye(3, dtype=np.int8),
        },
    )
    x = (A + 7).astype(dtype)
    shown = []

    def watch(layer):
        shown.append((layer.inputs[0].data.copy(), layer.outputs[0].data.copy()))
        assert layer.outputs[0].quantization.zero_point == 7
        layer.outputs[0].data[...] += 1

    (y,) = ulna.InferenceSession(model).run(None, [x], on_layer=watch)
    assert_array_equal(shown[0][1], (2 * A + 7).astype(dtype), strict=True)
    assert_array_equal(shown[1][0], (2 * A + 8).astype(dtype), strict=True)
    assert_array_equal(y, 4 * A + 10)


def test_overwriting_never_reaches_the_callers_input(backend):
    nodes = [("Flatten", ["x"], "row", {"axis": 0}), ("Neg", ["row"], "y")]
    model = onnx_model(nodes, {"x": (FLOAT, (2, 3))}, {"y": (FLOAT, (1, 6))})
    session = ulna.InferenceSession(model, backends=backend, disabled_rewrites="all")

    def overwrite(layer):
        for tensor in layer.inputs + layer.outputs:
            if tensor.dtype == np.float32 and tensor.data is not None:
                tensor.data[...] = 9

    given = A.copy()
    assert session.run(None, [given], on_layer=overwrite)[0].tolist() == [[9] * 6]
    assert_array_equal(given, A)


def test_an_input_is_never_shown_with_its_layers_result(backend):
    tensor = (FLOAT, (2, 3))
    nodes = [("Softmax", [source], result) for source, result in ["xa", "ab", "bc", "cy"]]
    layers = []
    session = ulna.InferenceSession(
        onnx_model(nodes, {"x": tensor}, {"y": tensor}), backends=backend
    )
    session.run(None, [A], on_layer=layers.append)
    assert len(layers) == len(nodes)
    for earlier, later in pairwise(layers):
        shown = later.inputs[0].data
        assert shown is None or np.array_equal(shown, earlier.outputs[0].data)


def test_a_resized_output_is_refused(session):
    with pytest.raises(ulna.InvalidArgumentError, match="changed the size or type of 'difference'"):
        session.run(None, [A, B], on_layer=lambda x: x.outputs[0].data.resize(1, refcheck=False))


def test_an_exception_ends_the_run_and_the_session_still_runs(session):
    seen = []

    def interrupt(layer):
        seen.append(layer)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session.run(None, [A, B], on_layer=interrupt)
    assert len(seen) == 1
    assert_array_equal(session.run(None, [A, B])[1], A - B)


@pytest.mark.parametrize("misuse", [lambda s: s.run(None, [[1]]), lambda s: s.reset()])
def test_a_callback_cannot_use_its_own_session_if_that_keeps_state(misuse):
    session = ulna.InferenceSession(running_total())
    with pytest.raises(ulna.InvalidArgumentError, match="inside its own run"):
        session.run(None, [[1]], on_layer=lambda _: misuse(session))


def test_a_profile_counts_work_and_copies_no_data(backend):
    session = ulna.InferenceSession(matrix_product(64), backends=backend)
    (layer,) = session.profile([np.ones((64, 64), np.float32)])
    assert (layer.operator, layer.multiply_adds) == ("MatMul", 64**3)
    assert layer.kernel
    assert layer.nanoseconds > 0
    assert all(each.data is None for each in layer.inputs + layer.outputs)
