"""The benchmark's further measures, models and tables. No time is judged."""

import json
import platform
import subprocess
import sys
import threading
import time
from importlib.util import find_spec

import numpy as np
import pytest

from bench import comparison, lone_layers
from bench.cases import make_case
from bench.exporting import kept
from bench.markdown import as_markdown
from bench.peak import Peak
from bench.report import Report, as_json, from_json
from bench.timing import sample_spaced
from bench.workload import measure_workload
from small_models import matrix_product
from test_bench import BRIEFLY, ROOT, run

MIB = 1 << 20
PEAK = Peak("avx2", 5e10, 1e11)


@pytest.fixture
def product(tmp_path):
    path = tmp_path / "product.onnx"
    path.write_bytes(matrix_product(32))
    return path


def results(folder, *arguments):
    result = run("bench", folder, "--json", "--threads", "2", *BRIEFLY, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_peak_memory_counts_what_was_freed_and_forgets_earlier_peaks():
    script = (
        "from bench.workers import peak_growth\n"
        "for size in (200, 50): print(peak_growth(lambda: b'x' * (size << 20)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)
    assert [int(x) / MIB for x in output.split()] == pytest.approx([200, 50], abs=10)


def test_what_another_thread_burns_in_a_gap_is_counted(monkeypatch):
    wanted, done, finished = threading.Semaphore(0), threading.Semaphore(0), threading.Event()

    def burn():
        start = time.thread_time()
        while time.thread_time() - start < 0.05:
            pass

    def helper():
        wanted.acquire()
        burn()
        done.release()
        finished.wait()

    def gap(_):
        wanted.release()
        done.acquire()

    thread = threading.Thread(target=helper, daemon=True)
    thread.start()
    monkeypatch.setattr(time, "sleep", gap)
    [(_, burnt)] = sample_spaced(lambda: None, 1)
    finished.set()
    thread.join()
    assert burnt >= 0.05


def test_an_interrupted_write_leaves_no_file(tmp_path):
    def fail(path):
        path.write_text("half")
        raise OSError("full")

    with pytest.raises(OSError, match="full"):
        kept(tmp_path / "model", fail)
    assert list(tmp_path.iterdir()) == []
    assert kept(tmp_path / "model", lambda path: path.write_text("whole")).read_text() == "whole"
    assert kept(tmp_path / "model", fail).read_text() == "whole"


def test_markdown_joins_runs_and_keeps_each_ratio_within_one():
    def report(threads, **figures):
        row = comparison.Row("a|b.onnx", threads, **figures)
        made = Report("models, fp32", {"ulna": "1"}, {threads: PEAK}, [row])
        return from_json(json.loads(json.dumps(as_json(made))))

    text = as_markdown(
        [
            report(1, latency={"ulna": 9e-3, "mnn": 1e-3}, memory={"ulna": MIB, "mnn": 3 * MIB}),
            report(2, latency={"ulna": 1e-3, "openvino": 3e-3}),
            report(1, latency={"ulna": 2e-3, "openvino": 4e-3}),
        ]
    )
    assert "| model | ulna ms | openvino over ulna | fastest over ulna |\n" in text
    assert "| a\\|b.onnx | 2 / 1 | 2.00 / 3.00 | 2.00 / 3.00 |\n" in text
    assert "| geometric mean, float | - | 2.00 / 3.00 | 2.00 / 3.00 |\n" in text
    assert "| a\\|b.onnx | 1 | 3.00 | 3.00 |\n" in text


def test_markdown_names_a_file_that_holds_no_results(product):
    result = run("bench.markdown", product)
    assert result.returncode == 2
    assert "product.onnx holds no results" in result.stderr


def test_each_lone_layer_runs_and_moves_about_its_size(tmp_path):
    size = lone_layers.SIZES["small"]
    small = {name: content for name, content in lone_layers.files() if "small" in name}
    assert len(small) > 20
    for name, content in small.items():
        (tmp_path / name).write_bytes(content)
        workload = measure_workload(make_case(tmp_path / name))
        assert size < workload.bytes_moved <= 2 * size, name
        assert workload.is_quantized == ("int8" in name)


def test_an_engine_past_the_bf16_bound_is_left_out(product):
    class Drifting:
        def __init__(self, drift):
            self.drift = drift

        def call(self, _function, _name, case, _threads):
            return 0, [np.full(3, 1 + self.drift * (case.precision == "bf16"), np.float32)]

    row, case = comparison.Row("product", 1), make_case(product)
    plan = comparison.Plan(1, 0, 1, [], "bf16", product.parent)
    workers = {"openvino": Drifting(0.04), "ulna": Drifting(0.06)}
    contest = comparison._Contest(row, plan, workers, dict.fromkeys(workers, case))
    contest.check(measure_workload(case))
    assert list(row.left_out) == ["ulna"]
    assert not row.checked


@pytest.mark.slow
def test_every_measure_has_a_figure_for_each_engine(product):
    extras = ",".join(comparison.EXTRAS)
    [row] = results(product.parent, "--engines", "onnxruntime", "--measure", extras)["rows"]
    for measure in ["latency", "first_result", "memory", "spaced", "burnt", "crowded"]:
        assert set(row[measure]) == {"onnxruntime", "ulna"}, measure
    assert row["copy"] > 0


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_only_engines_that_can_be_held_to_avx2_take_part(product):
    product.with_name("relu.onnx").write_bytes(lone_layers.onnx_layer("Relu", [8]))
    report = results(product.parent, "--avx2")
    assert [set(row["latency"]) for row in report["rows"]] == [{"ulna"}, {"openvino", "ulna"}]
    assert "512" not in report["peaks"]["2"]["instruction_set"]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ncnn"), reason="needs `make rivals`")
def test_converted_engines_are_timed_but_not_from_the_file(shared):
    [row] = results(shared / "models", "--filter", "mnist-cnn-fp32", "--engines", "mnn,ncnn")[
        "rows"
    ]
    assert set(row["latency"]) == {"mnn", "ncnn", "ulna"}
    assert set(row["first_result"]) == {"ulna"}
