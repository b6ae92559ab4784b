"""ulna inspect, and the surveys and reports behind it."""

import csv
import html
import os
import re
from xml.etree import ElementTree

import onnx
import pytest

from armnn_writer import Network
from cli_driver import DEMO_MODEL, echo_model, report_of, save, ulna, written
from native_files import converted, pack, unpack
from onnx_writer import noise, write
from small_models import (
    AWKWARD_NAMES,
    endless_loop,
    matrix_product,
    named_chain,
    tflite_with_signatures,
)
from tflite_writer import FLOAT32, Encoding, Model

CONVOLUTION = write(
    """g (float[batch,3,8,8] image) => (float[batch,4,6,6] y) {
        [first] c = Conv (image, weights)
        [second] y = Relu (c)
    }""",
    weights=noise(4, 3, 3, 3),
).SerializeToString()


def texts_in(path):
    tree = ElementTree.parse(path)
    assert {each.tag.split("}")[1] for each in tree.iter()} <= {
        *("svg", "g", "title", "text", "path", "polygon", "polyline")
    }
    return [each.text for each in tree.iterfind(".//{*}text")]


def test_it_describes_inputs_outputs_and_quantisation(tmp_path):
    model = echo_model(tmp_path, [-1, 4], Encoding("int8", 0.5, -3), name="sound")
    assert 'Input "sound" int8[?,4], scale 0.5, zero point -3' in ulna("inspect", model)
    (described,) = report_of("inspect", model)["inputs"]
    assert (described["type"], described["shape"]) == ("int8", [None, 4])
    assert described["quantization"] == {"scales": [0.5], "zero_points": [-3]}


def test_multiply_adds_follow_the_shape(tmp_path):
    model = written(tmp_path, CONVOLUTION)
    each_image = 4 * 6 * 6 * 3 * 3 * 3
    assert "is for inputs of [1,3,8,8]" in ulna("inspect", model)
    assert report_of("inspect", model)["multiply_adds"] == each_image
    report = report_of("inspect", model, "--shape", "5x3x8x8")
    assert report["multiply_adds"] == 5 * each_image
    (product,) = (node for node in report["nodes"] if node["multiply_adds"])
    assert (product["name"], product["operator"], product["backend"]) == ("first", "Conv", "cpu")


def test_memory_counts_packed_weights_and_a_sessions_tensors(tmp_path):
    model, matrix = written(tmp_path, matrix_product(1024)), 1024 * 1024 * 4
    report = report_of("inspect", model, "--threads", 1)
    assert report["constant_bytes"] == matrix
    assert matrix <= report["memory"]["plan_bytes"] < 3 * matrix  # transposed, and packed
    assert matrix <= report["memory"]["session_bytes"] < 3 * matrix
    one_row = report_of("inspect", model, "--threads", 1, "--shape", "1x1024")
    assert one_row["memory"]["session_bytes"] < matrix / 4
    assert "memory" not in report_of("inspect", model, "--no-run")


def test_a_layer_that_falls_back_has_the_reason(tmp_path):
    text = "g (double[4,4] x) => (double[4,4] y) { [square] y = MatMul (x, x) }"
    model = written(tmp_path, write(text).SerializeToString())
    (node,) = (
        each for each in report_of("inspect", model)["nodes"] if each["primitive"] == "MATMUL"
    )
    assert (node["name"], node["backend"]) == ("square", "reference")
    assert re.fullmatch("cpu refuses: .{10,}", node["reason"])
    assert node["reason"] in ulna("inspect", model)


def test_a_model_that_seeded_data_does_not_suit_is_still_described(tmp_path):
    text = "g (float[1,1,length] x) => (float[1,1,m] y) { y = Conv (x, w) }"
    model = written(tmp_path, write(text, w=noise(1, 1, 5)).SerializeToString())
    printed = ulna("inspect", model)
    assert "Memory: not measured; give --input" in printed
    assert "without the layers whose shapes are open" in printed
    assert report_of("inspect", model, "--shape", "1x1x9")["multiply_adds"] == 25


def test_each_signature_can_be_chosen(tmp_path):
    model = written(tmp_path, tflite_with_signatures())
    report = report_of("inspect", model, "--signature", "magnitude")
    assert report["signatures"] == ["negate", "magnitude"]
    assert [node["attributes"] for node in report["nodes"]] == ["function=abs"]


def test_an_onnx_model_that_cannot_run_is_described_with_all_that_is_missing(tmp_path):
    foreign = [f"Operator{number}WithAVeryLongName" for number in range(60)]
    nodes = "\n".join(f"v{at} = local.{name} (x)" for at, name in enumerate(foreign))
    text = f"""g (float[2] x, string[n] words) => (float[2] y) {{
        {nodes}
        small = Cast <to = {onnx.TensorProto.FLOAT8E5M2}> (x)
        y = Relu (x)
    }}"""
    model = written(tmp_path, write(text).SerializeToString())
    report = report_of("inspect", model, status=1)
    missing = [f"operator local.{name}" for name in foreign] + ["type float8", "type string"]
    assert report["missing"] == missing
    assert [(each["name"], each["type"]) for each in report["inputs"]] == [
        ("x", "float32"),
        ("words", "string"),
    ]
    assert {"name": "Relu", "count": 1, "is_supported": True} in report["operators"]
    assert "60 unsupported ONNX operators" in report["error"]


def test_a_tflite_model_that_cannot_run_is_too(tmp_path):
    model = Model()
    x = model.main.input([1.0, 2.0], name="x")
    words = model.main.add("Tokenize", [model.main.add("ABS", [x])], Encoding("string"), b"")
    model.main.add("Tokenize", [model.main.add("SKIP_GRAM", [words], FLOAT32)], FLOAT32, b"")
    report = report_of("inspect", save(model, tmp_path), status=1)
    assert report["missing"] == ["operator custom 'Tokenize'", "operator SKIP_GRAM", "type STRING"]
    assert report["operators"][0] == {
        "name": "custom 'Tokenize'",
        "count": 2,
        "is_supported": False,
    }
    assert report["inputs"][0]["shape"] == [2]


@pytest.mark.slow
def test_operator_counts_are_those_recorded_for_the_real_models(shared):
    lines = (shared / "OPERATORS.tsv").read_text().splitlines()
    rows = [row for row in csv.reader(lines, delimiter="\t") if row[0].endswith(".tflite")]
    assert len(rows) > 25
    for path, *_, counts in rows:
        report = report_of("inspect", shared / path, "--no-run")
        names = [
            re.sub("custom '(.*)'", r"custom:\1", each["name"]) for each in report["operators"]
        ]
        found = {
            f"{name}={each['count']}" for name, each in zip(names, report["operators"], strict=True)
        }
        assert found == set(counts.split()), path


def test_the_graph_is_drawn_before_and_after_rewriting(tmp_path):
    before, after = tmp_path / "before.svg", tmp_path / "after.svg"
    ulna("inspect", written(tmp_path, CONVOLUTION), "--original-graph", before, "--graph", after)
    assert texts_in(before).count("TRANSPOSE") == 3  # the weights' is folded away
    assert texts_in(after).count("TRANSPOSE") == 2
    assert {"first", "second", "image", "\xa0of Conv\xa0on cpu"} <= set(texts_in(after))


def outline_of(model, folder, option="--original-graph"):
    """The edges between the boxes' titles, and the titles of those in red."""
    ulna("inspect", model, option, folder / "g.svg", status=1)
    ulna("inspect", model, option, folder / "g.dot", status=1)
    dot = (folder / "g.dot").read_text()
    boxes = re.findall(r'^(b\d+) \[fillcolor="(#\w+)" label=<<b>(.*?)</b>', dot, re.MULTILINE)
    titles = {box: html.unescape(title) for box, _, title in boxes}
    assert set(titles.values()) <= set(texts_in(folder / "g.svg"))
    edges = re.findall(r"^(b\d+) -> (b\d+)$", dot, re.MULTILINE)
    red = [titles[box] for box, colour, _ in boxes if colour == "#ffb3b3"]
    return [f"{titles[source]} > {titles[target]}" for source, target in edges], red


@pytest.mark.parametrize("option", ["--original-graph", "--graph"])
def test_an_onnx_model_that_does_not_load_is_drawn_in_its_own_terms(tmp_path, option):
    text = """g (float[2] x, bool c) => (float[2] y) {
        a = local.Strange (x, weights)
        y = If (c) <then_branch = t () => (float[2] b) { b = Neg (a) },
                    else_branch = e () => (float[2] d) { d = Abs (weights) }>
    }"""
    model = written(tmp_path, write(text, weights=noise(2)).SerializeToString())
    edges = ["input > Strange", "input > If", "Strange > If", "If > output"]
    assert outline_of(model, tmp_path, option) == (edges, ["Strange"])


def test_a_tflite_model_is_too(tmp_path):
    model = Model()
    x = model.main.input([1.0, 2.0])
    model.main.add("ADD", [model.main.add("<b>&", [x, None, [1]], FLOAT32, b""), x])
    strange = "custom '<b>&'"
    edges = [f"input > {strange}", f"{strange} > ADD", "input > ADD", "ADD > output"]
    assert outline_of(save(model, tmp_path), tmp_path) == (edges, [strange])


def test_an_armnn_model_is_too(tmp_path):
    network = Network()
    given = network.input(FLOAT32, noise(2))
    network.output(*network.layer("StandIn", [given], [FLOAT32], {"numInputs": 1, "numOutputs": 1}))
    edges = ["Input > StandIn", "StandIn > Output"]
    assert outline_of(written(tmp_path, network.pack()), tmp_path) == (edges, ["StandIn"])


def test_a_ulna_file_from_a_later_release_is_too(tmp_path):
    text = "g (float[2] x) => (float[2] y) { a = Add (x, w)  y = Sin (a) }"
    model, blobs = unpack(converted(write(text, w=noise(2)).SerializeToString()))
    model.signature[0].graph.node[1].primitive = "WAVELET"
    edges = ["input > BINARY", "BINARY > WAVELET", "WAVELET > output"]
    assert outline_of(written(tmp_path, pack(model, blobs)), tmp_path) == (edges, ["WAVELET"])


def test_a_loops_body_is_drawn_in_a_frame(tmp_path):
    model = written(tmp_path, endless_loop())
    ulna("inspect", model, "--graph", tmp_path / "loop.svg")
    assert 'class="cluster"' in (tmp_path / "loop.svg").read_text()
    nodes = report_of("inspect", model)["nodes"]
    assert [(node["primitive"], node["depth"]) for node in nodes] == [("LOOP", 0), ("UNARY", 1)]


def test_names_stay_text_in_drawings_json_and_the_terminal(tmp_path):
    model = written(tmp_path, named_chain(AWKWARD_NAMES))
    printed = ulna("inspect", model, "--disable-rewrites", "all", "--graph", tmp_path / "g.svg")
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed)
    readable = [name.decode(errors="replace") for name in AWKWARD_NAMES]
    shown = [re.sub("[\x00-\x1f\x7f-\x9f\u202e]", "\ufffd", name) for name in readable]
    assert set(shown) <= set(texts_in(tmp_path / "g.svg"))
    nodes = report_of("inspect", model, "--disable-rewrites", "all")["nodes"]
    assert [node["name"] for node in nodes] == readable


def test_dot_needs_no_graphviz_and_svg_says_that_it_does(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "PATH", str(tmp_path))
    ulna("inspect", DEMO_MODEL, "--graph", tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text().startswith("digraph")
    assert "install graphviz" in ulna(
        "inspect", DEMO_MODEL, "--graph", tmp_path / "g.svg", status=1
    )
    assert not (tmp_path / "g.svg").exists()


def test_a_drawing_cannot_be_written_over_a_model():
    assert "ends in .svg or .dot" in ulna("inspect", DEMO_MODEL, "--graph", "m.tflite", status=2)
