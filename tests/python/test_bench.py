"""The benchmarks run, and their checks and arithmetic are right. No time is judged."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import ulna
from bench.checks import bounds_for, find_wrong
from bench.comparison import mean_ratios, ratios
from bench.workers import EngineError, Worker
from bench.workload import Workload
from small_models import matrix_product, tflite_with_signatures

ROOT = Path(__file__).resolve().parents[2]
BRIEFLY = ["--rounds", "1", "--loads", "1", "--seconds", "0.001"]
SCORES = Workload(1, 0, [ulna.TensorInfo("scores", [3], np.dtype(np.float32), None)])
RIGHT, WRONG = [np.float32([1, 2, 3])], [np.float32([1, 2, 3.1])]


def run(module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "[red]product.onnx").write_bytes(matrix_product(32))
    (tmp_path / "negate.tflite").write_bytes(tflite_with_signatures())
    return tmp_path


def test_ratios_say_how_much_faster_ulna_is():
    times = [{"ulna": 1, "litert": 2, "openvino": 3}, {"ulna": 1, "litert": 8}, {"litert": 1}]
    assert ratios(times[0]) == {"litert": 2, "openvino": 3, "fastest": 2}
    assert mean_ratios(times) == pytest.approx({"litert": 4, "openvino": 3, "fastest": 4})


@pytest.mark.parametrize(
    ("results", "wrong"),
    [
        ({"litert": RIGHT, "openvino": RIGHT, "ulna": RIGHT}, []),
        ({"litert": WRONG, "openvino": RIGHT, "ulna": RIGHT}, ["litert"]),
        ({"litert": RIGHT, "openvino": [RIGHT[0] * np.nan], "ulna": RIGHT}, ["openvino"]),
        ({"litert": RIGHT, "openvino": [RIGHT[0][None]], "ulna": RIGHT}, ["openvino"]),
        ({"litert": RIGHT, "ulna": WRONG}, ["ulna"]),
    ],
)
def test_the_engine_that_differs_is_found(results, wrong):
    assert list(find_wrong(results, SCORES.outputs, bounds_for(SCORES))) == wrong


def test_a_sensitive_quantised_model_gets_a_wider_bound_that_zeros_still_miss():
    workload = Workload(0, 1, SCORES.outputs)
    (steady,), (sensitive,) = (bounds_for(workload, RIGHT, x) for x in (RIGHT, [-RIGHT[0]]))
    assert steady < sensitive
    results = {"litert": RIGHT, "ulna": [RIGHT[0] * 0]}
    assert list(find_wrong(results, workload.outputs, [sensitive])) == ["ulna"]


def test_a_worker_survives_its_engines_crash():
    with closing(Worker()) as worker:
        with pytest.raises(EngineError, match="crashed"):
            worker.call(os._exit, 1)
        with pytest.raises(EngineError, match="ValueError"):
            worker.call(int, "many")
        assert worker.call(int, "7") == 7


@pytest.mark.slow
def test_every_engine_is_checked_and_timed(shared, tmp_path):
    for name in ["cifar10-resnet8-fp32.tflite", "mnist-cnn-fp32.onnx", "kws-dscnn-int8.tflite"]:
        (tmp_path / name).symlink_to(shared / "models" / name)
    engines = ["--engines", "litert,onnxruntime,openvino"]
    result = run("bench", tmp_path, "--json", "--threads", "2", *engines, *BRIEFLY)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert [(set(row["latency"]), row["quantized"]) for row in report["rows"]] == [
        ({"litert", "openvino", "ulna"}, False),
        ({"litert", "openvino", "ulna"}, True),
        ({"onnxruntime", "openvino", "ulna"}, False),
    ]
    assert all(row["checked"] and row["floor"] > 0 for row in report["rows"])
    assert report["geometric_means"]["2"]["latency"]["all"]["fastest"] > 0


@pytest.mark.slow
def test_the_table_reports_what_could_not_run_or_be_checked(folder):
    (folder / "broken.tflite").write_bytes(b"broken")
    result = run("bench", folder, "--engines", "litert", "--threads", "1", *BRIEFLY)
    assert result.returncode == 1, result.stderr
    assert "broken.tflite, 1 thread(s): ulna is left out: InvalidModelError" in result.stdout
    assert "[red]product.onnx, 1 thread(s): no peer confirms the result" in result.stdout
    assert "negate.tflite, 1 thread(s)" not in result.stdout
    assert "geometric mean, float" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--filter", "absent"], "no .tflite or .onnx file"),
        (["--engines", "abacus"], "abacus"),
        (["--threads", "1,0"], "--threads"),
    ],
)
def test_wrong_usage_is_explained(folder, arguments, cause):
    result = run("bench", folder, *arguments)
    assert result.returncode == 2
    assert cause in result.stderr.splitlines()[-1]


@pytest.mark.slow
def test_the_layer_table_names_operators_and_shapes(folder):
    result = run("bench.layers", folder / "[red]product.onnx", "--runs", "2")
    assert result.returncode == 0, result.stderr
    assert "MatMul" in result.stdout
    assert "32x32" in result.stdout


@pytest.mark.slow
def test_the_call_overhead_is_printed():
    result = run("bench.overhead")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("run(None, feed): ")
