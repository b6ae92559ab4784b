"""The fixture for tests that need real models."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def do_without(what):
    """Skips a test for want of something, which CI must never lack."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def shared():
    """The folder ../shared, with real models in models/ and pictures in inputs/."""
    if not (SHARED / "models").is_dir():
        do_without("the models in ../shared, beside the checkout")
    return SHARED
