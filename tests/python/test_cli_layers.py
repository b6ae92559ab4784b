"""The commands that look at each layer of a run: profile, compare and run --dump."""

import itertools
import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli_driver import DEMO_MODEL, report_of, ulna, written
from onnx_writer import noise, write
from small_models import AWKWARD_NAMES, cancellation, endless_loop, named_chain


def saved(folder, array):
    np.save(folder / "input.npy", array)
    return folder / "input.npy"


def model_from(folder, text, **constants):
    return written(folder, write(text, **constants).SerializeToString())


# ---- profile ----


@pytest.fixture
def products(tmp_path):
    text = """g (float[8,16] x) => (float[8,2] y) {
        [wide] hidden = MatMul (x, first)
        [narrow] y = MatMul (hidden, second)
    }"""
    return model_from(tmp_path, text, first=noise(16, 32), second=noise(32, 2))


def test_a_profile_has_each_layers_work_under_its_own_name_slowest_first(products):
    report = report_of("profile", products, "--runs", 3, "--backends", "reference")
    steps = {step["name"]: step for step in report["steps"]}
    assert steps["wide"]["multiply_adds"] == 8 * 16 * 32
    assert steps["wide"]["bytes"] == 4 * (8 * 16 + 16 * 32 + 8 * 32)
    for step in steps.values():
        assert step["gflops"] == pytest.approx(2 * step["multiply_adds"] / step["time_ms"] / 1e6)
    times = [step["time_ms"] for step in report["steps"]]
    assert times == sorted(times, reverse=True)
    assert (report["runs"], report["total_ms"]) == (3, pytest.approx(sum(times)))
    assert "in 1 more layer" in ulna("profile", products, "--runs", 1, "--top", 1)


def test_a_loops_turns_share_a_row_and_each_has_its_place_in_the_trace(tmp_path):
    model, trace = written(tmp_path, endless_loop()), tmp_path / "trace.json"
    turns = saved(tmp_path, np.int64(7))
    steps = report_of("profile", model, "-i", turns, "--runs", 2, "--trace", trace)["steps"]
    assert {step["operator"]: step["calls"] for step in steps} == {"Cos": 7, "Loop": 1}
    events = json.loads(trace.read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["cat"] for event in slices] == ["Cos"] * 7 + ["Loop"]
    for first, second in itertools.pairwise(slices):
        assert second["ts"] == pytest.approx(first["ts"] + first["dur"])
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    assert [tracks[event["tid"]] for event in slices] == ["cpu"] * 7 + ["runtime"]


def test_a_trace_cannot_be_written_over_a_model():
    assert "ends in .json" in ulna("profile", DEMO_MODEL, "--trace", "model.onnx", status=2)


# ---- compare ----


def test_fused_steps_are_held_against_the_last_layer_that_they_cover(tmp_path):
    text = """g (float[1,4,9,9] x) => (float[1,4,9,9] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w)  b = Relu (a)  c = Conv <pads = [1, 1, 1, 1]> (b, w)
        d = Add (c, b)  y = Relu (d)
    }"""
    model = model_from(tmp_path, text, w=noise(4, 4, 3, 3))
    assert "They agree" in ulna("compare", model)
    fused = report_of("compare", model)
    parted = report_of("compare", model, "--disable-rewrites", "fuse-layers")
    assert len(fused["layers"]) < len(parted["layers"])
    assert all(layer["isolated"]["relative"] < 1e-5 for layer in fused["layers"])
    assert fused["outputs"][0]["end_to_end"]["relative"] > 0


def test_the_layer_at_fault_is_told_from_those_that_inherit_its_error(tmp_path):
    content, x = cancellation()
    words = ["compare", written(tmp_path, content), "-i", saved(tmp_path, x)]
    words += ["--disable-rewrites", "fuse-layers"]
    assert re.search('first divergence is at layer "total" .MatMul', ulna(*words, status=1))
    report = report_of(*words, status=1)
    verdicts = [
        (layer["name"], layer["end_to_end"]["diverges"], layer["isolated"]["diverges"])
        for layer in report["layers"]
    ]
    assert verdicts == [("before", False, False), ("total", True, True), ("after", True, False)]
    assert (report["first_divergence"]["name"], report["first_nan"]) == ("total", None)
    assert report_of(*words, "--tolerance", 10)["first_divergence"] is None
    assert report_of(*words, "--baseline", "cpu")["first_divergence"] is None


def test_the_first_nan_is_named_even_if_both_sides_make_it(tmp_path):
    text = "g (float[4] x) => (float[4] y) { a = Neg (x)  [root] b = Sqrt (a)  y = Exp (b) }"
    words = ["compare", model_from(tmp_path, text)]
    message = ulna(*words, "-i", saved(tmp_path, np.float32([-1, 4, -9, 1])), status=1)
    assert re.search('first NaN is at layer "root" .*, on both sides', message)
    bad_input = saved(tmp_path, np.float32([-1, np.nan, 4, 0]))
    assert 'first NaN is at input "x"' in ulna(*words, "-i", bad_input, status=1)
    assert "They agree" in ulna(*words, "-i", saved(tmp_path, np.float32([-1, -4, -9, 0])))


def test_each_turn_of_a_loop_is_held_against_the_same_turn(tmp_path):
    report = report_of(
        "compare", written(tmp_path, endless_loop()), "-i", saved(tmp_path, np.int64(5))
    )
    turns = [layer["isolated"] for layer in report["layers"] if layer["operator"] == "Cos"]
    assert [turn["relative"] < 1e-6 for turn in turns] == [True] * 5


def test_a_quantised_model_is_measured_in_steps():
    layers = report_of("compare", DEMO_MODEL)["layers"]
    assert {layer["isolated"]["steps"] for layer in layers if layer["operator"] == "CONV_2D"} == {0}


@pytest.mark.parametrize("words", [["--tolerance", "0"], ["--baseline-precision", "int8"]])
def test_wrong_options_are_wrong_usage(words):
    assert words[0] in ulna("compare", DEMO_MODEL, *words, status=2)


# ---- run --dump ----


def dumped(folder):
    index = json.loads((folder / "index.json").read_text())
    assert sorted(path.name for path in folder.glob("*.npy")) == [each["file"] for each in index]
    return {each["name"]: np.load(folder / each["file"]) for each in index}


def test_a_dump_has_the_models_own_tensors_in_its_own_layout(tmp_path):
    text = (
        "g (float[1,2,3,5] x) => (float[1,4,3,5] y) { c = Conv (x, w)  r = Relu (c)  y = Neg (r) }"
    )
    x, w = noise(1, 2, 3, 5), noise(4, 2, 1, 1)
    ulna("run", model_from(tmp_path, text, w=w), "-i", saved(tmp_path, x), "--dump", tmp_path / "d")
    tensors = dumped(tmp_path / "d")
    assert_allclose(tensors["c"], np.einsum("nchw,oc->nohw", x, w[..., 0, 0]), atol=1e-6)
    assert_array_equal(tensors["r"], np.maximum(tensors["c"], 0))
    assert_array_equal(tensors["y"], -tensors["r"])


def test_a_failed_run_leaves_what_led_up_to_it(tmp_path):
    text = "g (int64[1] x) => (float[1] y) { place = Neg (x)  y = Gather (table, place) }"
    words = [
        "run",
        model_from(tmp_path, text, table=noise(3)),
        "-i",
        saved(tmp_path, np.int64([-9])),
    ]
    assert "Gather" in ulna(*words, "--dump", tmp_path / "d", status=1)
    assert dumped(tmp_path / "d") == {"place": [9]}
    assert "new or empty folder" in ulna(*words, "--dump", tmp_path / "d", status=1)


def test_names_stay_text_in_file_names_traces_and_tables(tmp_path):
    names = [*AWKWARD_NAMES, b"long" * 100]
    model, folder = written(tmp_path, named_chain(names)), tmp_path / "deep" / "dump"
    ulna("run", model, "--dump", folder)
    readable = [name.decode(errors="replace") for name in names]
    assert list(dumped(folder)) == readable
    files = tmp_path.rglob("*.npy")
    assert all(
        p.parent == folder and re.fullmatch(r"\d{4}_[\w-]*\.npy", p.name, re.A) for p in files
    )

    plain = [model, "--disable-rewrites", "all"]
    printed = ulna("profile", *plain, "--runs", 1, "--trace", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == readable
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", printed + ulna("compare", *plain))
