"""Fixtures that all the Python tests share."""

import os

import pytest

from shared_folder import shared

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["shared"]


@pytest.fixture(params=["reference", "cpu"])
def backend(request):
    """Runs a test once for each back end."""
    return request.param
