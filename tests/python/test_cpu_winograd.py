"""Winograd's method for 8-bit layers, at the limits that keep it exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import ulna
from small_models import arithmetic, onnx_model

CHANNELS = 32

pytestmark = pytest.mark.skipif(
    not ulna.InferenceSession(arithmetic()).instruction_set.startswith("avx"), reason="needs AVX2"
)


@pytest.mark.parametrize(
    ("depth", "kernel"), [(64, "winograd-int8"), (916, "winograd-int8"), (918, "dense-int8")]
)
@pytest.mark.parametrize(("weight", "weight_zero"), [(255, 0), (0, 255)])
def test_the_largest_sums_are_exact(depth, kernel, weight, weight_zero, monkeypatch):
    monkeypatch.setenv("ULNA_MAX_ISA", "avx2")
    operands = ["x", "one", "none", "w", "one", "w_zero", "scale", "y_zero"]
    model = onnx_model(
        [("QLinearConv", operands, "y", {"pads": [1, 1, 1, 1]})],
        {"x": (TensorProto.UINT8, (1, depth, 8, 8))},
        {"y": (TensorProto.UINT8, (1, CHANNELS, 8, 8))},
        {
            "one": np.array(1, np.float32),
            "none": np.array(0, np.uint8),
            "w": np.full((CHANNELS, depth, 3, 3), weight, np.uint8),
            "w_zero": np.array(weight_zero, np.uint8),
            "scale": np.array(depth * 255 * 255 / 10, np.float32),
            "y_zero": np.array(128, np.uint8),
        },
    )
    x = np.full((1, depth, 8, 8), 255, np.uint8)
    session = ulna.InferenceSession(model)
    assert kernel in [layer.kernel for layer in session.profile([x])]

    taps = np.array([2, 3, 3, 3, 3, 3, 3, 2])
    expected = 128 + np.sign(weight - weight_zero) * 10 * np.outer(taps, taps)
    assert_array_equal(session.run(None, [x])[0], np.broadcast_to(expected, (1, CHANNELS, 8, 8)))
