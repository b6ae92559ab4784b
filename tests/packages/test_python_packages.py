"""pip gives a whole Ulna, from the wheel and from a git URL, in an environment that had nothing."""

import json
import shutil
import sys
import tarfile
import zipfile

import numpy as np
from PIL import Image

from users import only, run

USE = """
import json, sys, numpy, ulna
model, pixels = sys.argv[1], numpy.load(sys.argv[2])
found = {"file": ulna.__file__, "version": ulna.__version__}
for backend in ("cpu", "opencl", "reference"):
    session, layers = ulna.InferenceSession(model, backends=[backend], cache_folder=""), []
    (scores,) = session.run(None, [pixels], on_layer=layers.append)
    found[backend] = [int(scores.argmax()), any(layer.backend == backend for layer in layers)]
print(json.dumps(found))
"""

CAT = 3


def new_environment(folder):
    run(sys._base_executable, "-m", "venv", folder / "env")
    return folder / "env" / "bin"


def assert_runs_on_every_back_end(programs, shared, folder):
    photo = Image.open(shared / "inputs" / "cat.jpg").resize((32, 32))
    np.save(folder / "cat.npy", np.float32(photo)[np.newaxis])
    model = shared / "models" / "cifar10-resnet8-fp32.tflite"
    found = json.loads(run(programs / "python", "-c", USE, model, "cat.npy", cwd=folder))
    assert found.pop("file").startswith(str(folder))
    assert found.pop("version") == only("*.whl").name.split("-")[1]
    assert found == {backend: [CAT, True] for backend in ("cpu", "opencl", "reference")}


def test_the_wheel_holds_the_package_alone():
    with zipfile.ZipFile(only("ulna-*-cp311-abi3-*.whl")) as archive:
        names = {name for name in archive.namelist() if ".dist-info" not in name}
    assert {"ulna/py.typed", "ulna/_native.pyi", "ulna/_native.abi3.so"} <= names
    assert "ulna/libulna_delegate.so" in names
    assert all(name.startswith("ulna/") for name in names)


def test_the_wheel_installs_and_runs(shared, tmp_path):
    programs = new_environment(tmp_path)
    run(programs / "pip", "install", only("*.whl"))
    assert_runs_on_every_back_end(programs, shared, tmp_path)


def test_a_git_url_installs_with_only_a_compiler_and_python(shared, tmp_path):
    with tarfile.open(only("ulna-*.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    (source,) = tmp_path.glob("ulna-*")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in [["init"], ["add", "--all"], [*identity, "commit", "--message=test"]]:
        run("git", *words, cwd=source)

    # No CMake, make, Ninja or pkg-config: pip must fetch what the build needs.
    bare = tmp_path / "bin"
    bare.mkdir()
    for name in ["cc", "as", "ld", "ar", "ranlib", "strip", "git", "sh", "uname"]:
        (bare / name).symlink_to(shutil.which(name))
    programs = new_environment(tmp_path)
    # The wheel's test runs optimised code, so this need not wait for the optimiser.
    quickly = "--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"
    run(programs / "pip", "install", quickly, f"git+file://{source}", PATH=bare)
    shutil.rmtree(source)
    assert_runs_on_every_back_end(programs, shared, tmp_path)
