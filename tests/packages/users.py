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


# Runs a script on a new Ray of this machine's, and stops that afterwards.
ON_LOCAL_RAY = """
import os, runpy, sys, ray
ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20,
         _node_ip_address="127.0.0.1", _temp_dir=os.environ["HOME"])
del sys.argv[0]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    ray.shutdown()
"""


def ray_python(home):
    """The words that stand for `python` in running a script on Ray, with nothing but loopback.

    Even with its statistics off, Ray asks cloud metadata services who hosts it, unless a cluster's
    settings say so. It is given such settings, and a network of its own as well. `home` is an empty
    folder whose path is short enough for sockets.
    """
    isolate = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolate, "true"], check=False).returncode:
        do_without("leave to make a network namespace")
    (Path(home) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = [f"HOME={home}", "RAY_USAGE_STATS_ENABLED=0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0"]
    start = ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec env "$@"', "sh"]
    return [*isolate, *start, *settings, sys.executable, "-c", ON_LOCAL_RAY]
