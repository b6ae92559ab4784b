"""Fixtures that all the Python tests share."""

import os
from pathlib import Path

import pytest

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SHARED = Path(__file__).resolve().parents[3] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder ../shared, with real models in models/ and pictures in inputs/."""
    if not (SHARED / "models").is_dir():
        reason = "needs the models in ../shared, beside the checkout"
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return SHARED


@pytest.fixture(params=["reference", "cpu"])
def backend(request):
    """Runs a test once for each back end."""
    return request.param
