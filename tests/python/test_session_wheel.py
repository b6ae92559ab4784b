"""The source distribution builds a wheel, which installs and runs away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from small_models import arithmetic

ROOT = Path(__file__).resolve().parents[2]

USE = """
import ulna
print(ulna.__file__)
print(ulna.__version__)
print(ulna.InferenceSession("model.onnx").run(["product"], {"a": [5], "b": [2]})[0])
"""


def python(*arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.slow
def test_a_wheel_builds_installs_and_runs(tmp_path):
    # What is tested is the packaging, so the compiler need not spend time optimising.
    quickly = "--config-setting=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"
    python("-m", "build", "--no-isolation", quickly, "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("ulna-*-cp311-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info" not in name}
    assert {"ulna/py.typed", "ulna/_native.pyi", "ulna/_native.abi3.so"} <= names
    assert all(name.startswith("ulna/") for name in names)

    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)
    (tmp_path / "model.onnx").write_bytes(arithmetic((1,)))
    printed = python("-c", USE, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    version = wheel.name.split("-")[1]
    assert printed.splitlines() == [str(site / "ulna" / "__init__.py"), version, "[6.]"]
