"""Normalising lines whose values are far larger than their spread."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ulna
from small_models import FLOAT, onnx_model


@pytest.mark.parametrize("length", [5, 7, 100, 5001])
def test_a_constant_line_gives_its_offset(length):
    """A mean that is one rounding off would give 1 or -1 instead."""
    port = (FLOAT, (40, length))
    model = onnx_model(
        [("LayerNormalization", ["x", "scale"], "y")],
        {"x": port},
        {"y": port},
        {"scale": np.ones(length, np.float32)},
    )
    x = np.random.default_rng(0).uniform(1e7, 1e8, (40, 1)).astype(np.float32).repeat(length, 1)
    assert_array_equal(ulna.InferenceSession(model).run(None, [x])[0], 0)
