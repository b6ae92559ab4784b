"""Running commands as a user would, with none of the checkout's settings."""

import os
import subprocess
import sys
from pathlib import Path

from shared_folder import do_without

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
DIST = BUILD / "dist"
EXAMPLES = ROOT / "examples"

OURS = ("PYTHONPATH", "LD_LIBRARY_PATH", "ULNA_", "MAKE", "MFLAGS", "CMAKE_")


def environment(**settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}
    return kept | {name: str(value) for name, value in settings.items()}


def run(*words, cwd=None, status=0, **settings):
    """Gives what it printed. Other keywords are environment variables."""
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env=environment(**settings),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def run_python(*words, **options):
    """With the package under test, and the examples' own dependencies."""
    return run(sys.executable, *words, PYTHONPATH=os.environ["PYTHONPATH"], **options)


def only(pattern):
    (path,) = DIST.glob(pattern)
    return path


def classification(shared):
    """A real model, a photo of a macaw, and the model's labels."""
    inputs = shared / "inputs"
    model = shared / "models" / "imagenet-mobilenetv2-int8.tflite"
    return model, inputs / "macaw.jpg", inputs / "imagenet-labels-1001.txt"


def ray_python(folder):
    """The words that stand for `python` in running a script that starts a Ray.

    It gets a network of its own, with nothing but loopback, so that a fault in the script can reach
    nobody. `folder` is for Ray's files, and its path must be short enough for sockets.
    """
    isolate = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolate, "true"], check=False).returncode:
        do_without("leave to make a network namespace")
    start = ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec env "$@"', "sh"]
    patience = ["RAY_agent_register_timeout_ms=600000", "RAY_worker_register_timeout_seconds=600"]
    settings = ["--unset=RAY_ADDRESS", f"RAY_TMPDIR={folder}", *patience]
    return [*isolate, *start, *settings, sys.executable]
