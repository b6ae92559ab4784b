"""Runs the ulna program, and writes models that show what it fed them."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np

from tflite_writer import FLOAT32, Model

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("ULNA_PROGRAM", ROOT / "build/bin/ulna")).resolve()
DEMO = ROOT / "examples/shapes"
DEMO_MODEL = DEMO / "shapes-int8.tflite"

# A sanitizer's own exit status would pass for the program's failure.
SANITIZERS = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99"}
# The program links their run-times, and Graphviz, which it starts, leaks under them.
SANITIZERS |= {"LD_PRELOAD": ""}


def _finished(words, status, options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [PROGRAM, *map(str, words)]
    done = subprocess.run(command, env=os.environ | SANITIZERS, timeout=300, **options)
    errors = done.stderr.decode()
    assert done.returncode == status, errors
    assert errors.startswith("ulna: ") if status else errors == "", errors
    return done


def ulna(*words, status=0, **options):
    """Returns what the program printed: its standard output, or after a failure its error."""
    done = _finished(words, status, options)
    return (done.stderr if status else done.stdout).decode()


def report_of(*words, status=0):
    """What the program prints with --json."""
    return json.loads(_finished([*words, "--json"], status, {}).stdout)


def written(folder, content):
    (folder / "model").write_bytes(content)
    return folder / "model"


def top_classes(printed):
    return re.findall(r"^ *\S+  (.*) \(class \d+\)$", printed, re.MULTILINE)


def echo(graph, shape, encoding=FLOAT32, **fields):
    """Adds an input, and an output that copies it. Sizes of -1 are left open."""
    sizes = [abs(size) for size in shape]
    if -1 in shape:
        fields["shapeSignature"] = list(shape)
    given = graph.input(np.zeros(sizes), encoding, **fields)
    order = np.arange(len(shape), dtype=np.int32)
    copy = graph.add("TRANSPOSE", [given, order], graph.tensor(encoding, sizes))
    graph.outputs = [*(graph.outputs or []), copy]
    return given, copy


def save(model, folder):
    path = folder / "model.tflite"
    path.write_bytes(model.pack())
    return path


def echo_model(folder, shape, encoding=FLOAT32, name="x"):
    model = Model()
    echo(model.main, shape, encoding, name=name)
    return save(model, folder)


def outputs_of(model, *words):
    """Runs a model that lies in a scratch folder. Returns what was printed, then each output."""
    folder = model.parent / "outputs"
    printed = ulna("run", model, "--output", folder, *words)
    return printed, *(np.load(path) for path in sorted(folder.iterdir()))
