"""`ulna run` on real models, and its options."""

import numpy as np
import pytest
from PIL import Image

from cli_driver import DEMO, DEMO_MODEL, ROOT, echo, echo_model, outputs_of, save, top_classes, ulna
from tflite_writer import Encoding, Model

IMAGENET = ["mobilenetv2-int8", "mobilenetv2-uint8", "mobilenetv1-025-fp32"]


def layers_line(printed):
    return next(line for line in printed.splitlines() if line.startswith("Layers:"))


@pytest.mark.slow
@pytest.mark.parametrize("model", IMAGENET)
def test_imagenet_models_name_the_macaw_with_no_layer_on_reference(shared, model):
    printed = ulna(
        *("run", shared / f"models/imagenet-{model}.tflite"),
        *("--input", shared / "inputs/macaw.jpg"),
        *("--labels", shared / "inputs/imagenet-labels-1001.txt"),
    )
    assert top_classes(printed)[0] == "macaw"
    assert "on cpu" in layers_line(printed)
    assert "reference" not in layers_line(printed)


@pytest.mark.parametrize("model", ["persondetect", "vww"])
def test_person_detectors_tell_who_is_there(shared, tmp_path, model):
    labels = tmp_path / "labels.txt"
    labels.write_text("nobody\nperson\n")
    # This file holds the model's signed bytes in place of grey levels, so it looks solarised.
    signed = np.asarray(Image.open(shared / "inputs/person-96x96.bmp").convert("L"))
    Image.fromarray(signed ^ 128).save(tmp_path / "person.bmp")

    def answer(picture):
        path = shared / f"models/{model}-mobilenetv1-int8.tflite"
        return top_classes(ulna("run", path, "--input", picture, "--labels", labels))[0]

    assert answer(tmp_path / "person.bmp") == "person"
    assert answer(shared / "inputs/grace-hopper.bmp") == "person"
    assert answer(shared / "inputs/no-person-96x96.bmp") == "nobody"


def test_the_demo_names_its_star_and_gives_the_time(backend):
    printed = ulna(
        *("run", DEMO_MODEL, "--backends", backend, "--threads", 3),
        *("--input", DEMO / "picture.png", "--labels", DEMO / "labels.txt"),
    )
    assert top_classes(printed)[0] == "star"
    assert f" on {backend} (" in layers_line(printed)
    assert "3 threads" in layers_line(printed)
    assert "ms for this first run" in printed
    assert DEMO_MODEL.stat().st_size < 300_000


def test_a_model_is_known_by_its_content(tmp_path):
    misnamed = tmp_path / "model.onnx"
    misnamed.write_bytes(DEMO_MODEL.read_bytes())
    assert 'Output "scores" int8[1,6]' in ulna("run", misnamed)


def test_without_inputs_it_uses_the_same_seeded_data_and_says_so(tmp_path):
    model = echo_model(tmp_path, [-1, 100])
    printed, first = outputs_of(model)
    _, second = outputs_of(model)
    assert "seeded" in printed
    assert first.shape == (1, 100)
    assert len(np.unique(first)) == 100
    np.testing.assert_array_equal(first, second)


def test_outputs_keep_their_type_and_are_shown_as_real_numbers(tmp_path):
    np.save(tmp_path / "x.npy", np.int8([-128, 3, 127]))
    model = echo_model(tmp_path, [3], Encoding("int8", 0.5, 3))
    printed, output = outputs_of(model, "--input", tmp_path / "x.npy")
    np.testing.assert_array_equal(output, np.int8([-128, 3, 127]), strict=True)
    assert "int8[3]: -65.5 0 62\n" in printed


def test_a_long_output_is_shown_as_a_range_with_its_nans(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([np.nan, *range(-4, 15)]))
    printed = ulna("run", echo_model(tmp_path, [20]), "--input", tmp_path / "x.npy")
    assert "from -4 to 14, and 1 NaN" in printed


@pytest.mark.parametrize(
    "files",
    [["1.npy", "2.npy"], ["a=b=2.npy", "a=1.npy"], ["2.npy", "a=1.npy"], ["second=2.npy", "1.npy"]],
)
def test_inputs_go_by_name_or_key_and_otherwise_in_order(tmp_path, monkeypatch, files):
    model = Model()
    (a, a_copy), (b, b_copy) = (echo(model.main, [1], name=name) for name in ("a", "a=b"))
    model.sign("main", model.main, {"first": a, "second": b}, {"a": a_copy, "b": b_copy})
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        np.save(f"{number}.npy", np.float32([number]))
    _, first, second = outputs_of(save(model, tmp_path), *(f"--input={file}" for file in files))
    assert (first[0], second[0]) == (1, 2)


@pytest.mark.parametrize("option", ["x=1x6x5x3", "1x6x5x3"])
def test_shape_resizes_an_input_and_the_picture_for_it(tmp_path, option):
    Image.new("RGB", (9, 9)).save(tmp_path / "picture.png")
    model = echo_model(tmp_path, [1, 4, 4, 3])
    _, output = outputs_of(model, "--shape", option, "--input", tmp_path / "picture.png")
    assert output.shape == (1, 6, 5, 3)


def test_signature_chooses_what_runs(tmp_path):
    model = Model()
    for key, graph, size in [("encode", model.main, 2), ("decode", model.graph(), 5)]:
        given, copy = echo(graph, [size])
        model.sign(key, graph, {"x": given}, {"y": copy})
    path = save(model, tmp_path)
    assert outputs_of(path)[1].shape == (2,)
    assert outputs_of(path, "--signature", "decode")[1].shape == (5,)
    assert '"encode", "decode"' in ulna("run", path, "--signature", "other", status=1)


def test_disabling_rewrites_keeps_layers_that_they_would_remove(tmp_path):
    model = Model()
    constant = model.main.add("ADD", [[1.0, 2.0], [3.0, 4.0]])
    model.main.add("MUL", [model.main.input([0.0, 0.0]), constant])
    words = ["run", save(model, tmp_path), "--backends", "reference"]
    assert "Layers: 1 on" in ulna(*words)
    assert "Layers: 2 on" in ulna(*words, "--disable-rewrites", "all")


def test_names_cannot_control_the_terminal(tmp_path):
    name = b"a\x1b[2J\nb\xff%s" + "\u202e\x9bé".encode()
    printed = ulna("run", echo_model(tmp_path, [1], name=name))
    assert '"a\\u{1b}[2J\\u{a}b\ufffd%s\\u{202e}\\u{9b}é"' in printed


@pytest.mark.parametrize("command", [[], ["run"], ["bench"]])
def test_help_has_examples(command):
    printed = ulna(*command, "--help")
    assert printed.startswith("Usage: ulna ")
    assert "Examples:\n  ulna " in printed


def test_version_is_the_librarys():
    version = ulna("--version").removeprefix("ulna ").strip()
    assert f'ULNA_VERSION "{version}"' in (ROOT / "include/ulna/ulna.h").read_text()


def test_a_precision_is_chosen_by_name():
    assert "Output" in ulna("run", DEMO_MODEL, "--precision", "bf16")
    assert "fp32, fp16, bf16, tf32" in ulna("run", DEMO_MODEL, "--precision", "int8", status=2)
