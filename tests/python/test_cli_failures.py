"""A failure names its cause, has the right exit status and leaves no partial file."""

import resource

import numpy as np
import pytest

from cli_driver import DEMO, DEMO_MODEL, echo, echo_model, save, ulna
from tflite_writer import Model


@pytest.fixture
def failure(tmp_path):
    """Expects `ulna run` to fail without making its output folder. Returns the message."""

    def run(*words):
        message = ulna("run", *words, "--output", tmp_path / "outputs", status=1)
        assert not (tmp_path / "outputs").exists()
        return message

    return run


@pytest.fixture
def two_inputs(tmp_path):
    model = Model()
    echo(model.main, [2], name="small")
    echo(model.main, [10_000], name="large")
    return save(model, tmp_path)


@pytest.mark.parametrize("before", [[], [DEMO_MODEL, "--input"], [DEMO_MODEL, "--labels"]])
def test_a_missing_file(failure, tmp_path, before):
    message = failure(*before, tmp_path / "absent")
    assert "absent" in message
    assert "No such file" in message


@pytest.mark.parametrize("length", [9, 100, 30_000, -1])
def test_a_truncated_model(failure, tmp_path, length):
    (tmp_path / "cut.tflite").write_bytes(DEMO_MODEL.read_bytes()[:length])
    assert "truncated" in failure(tmp_path / "cut.tflite")


def test_a_foreign_model(failure):
    assert "not a" in failure(DEMO / "picture.png")


def test_a_foreign_input(failure):
    assert "labels.txt: not a .npy, JPEG, PNG or BMP" in failure(
        DEMO_MODEL, "--input", DEMO / "labels.txt"
    )


@pytest.mark.parametrize(
    ("given", "causes"),
    [
        (np.zeros((1, 32, 31, 3), np.int8), ["[1,32,31,3]", "[1,32,32,3]"]),
        (np.zeros((32, 32, 3), np.int8), ["[32,32,3]", "[1,32,32,3]"]),
        (np.zeros((1, 32, 32, 3), np.float32), ["float32", "int8"]),
    ],
)
def test_a_wrong_input_shape_or_type(failure, tmp_path, given, causes):
    np.save(tmp_path / "x.npy", given)
    message = failure(DEMO_MODEL, "--input", tmp_path / "x.npy")
    assert all(cause in message for cause in ["picture", *causes]), message


def test_unsupported_operators_are_all_named(failure, tmp_path):
    model = Model()
    first = model.main.add("Frobnicate", [model.main.input([1.0])], settings=b"")
    model.main.add("Twiddle\x1b", [first], settings=b"")
    message = failure(save(model, tmp_path))
    assert "Frobnicate" in message
    assert "Twiddle" in message
    assert "\x1b" not in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--input", "small=a"], 'no file was given for input "large"'),
        (["--input", "small=a", "--input", "small=b"], '"small" was given twice'),
        (["--input", "a", "--input", "b", "--input", "c"], "more files than the model has inputs"),
        (["--input", "tiny=a"], 'none of the inputs: "small" float32[2], "large" float32[10000]'),
        (["--shape", "tiny=1x2"], "none of the model's inputs"),
        (["--shape", "1x2"], "none of the model's inputs"),
        (["--backends", "abacus"], "abacus"),
        (["--disable-rewrites", "tidying"], "tidying"),
    ],
)
def test_options_that_do_not_suit_the_model(failure, two_inputs, words, cause):
    assert cause in failure(two_inputs, *words)


def test_a_failed_write_leaves_every_earlier_output_as_it_was(tmp_path, two_inputs):
    folder = tmp_path / "outputs"
    folder.mkdir()
    earlier = {"output_0.npy": b"first", "output_1.npy": b"second"}
    for name, contents in earlier.items():
        (folder / name).write_bytes(contents)

    def allow_only_the_small_output():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = ulna(
        "run", two_inputs, "-o", folder, status=1, preexec_fn=allow_only_the_small_output
    )
    assert "too large" in message
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == earlier


def test_a_folder_in_the_way_of_one_output_stops_them_all(tmp_path, two_inputs):
    (tmp_path / "outputs/output_1.npy").mkdir(parents=True)
    assert "is a folder" in ulna("run", two_inputs, "-o", tmp_path / "outputs", status=1)
    assert [path.name for path in (tmp_path / "outputs").iterdir()] == ["output_1.npy"]


def test_an_output_folder_that_is_a_file(tmp_path):
    model = echo_model(tmp_path, [1])
    assert "Not a directory" in ulna("run", model, "--output", model, status=1)


def test_a_full_standard_output():
    with open("/dev/full", "wb") as full:
        assert "standard output" in ulna("run", DEMO_MODEL, status=1, stdout=full)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no command"),
        (["walk"], '"walk" is not a command'),
        (["run"], "no model"),
        (["run", "model", "photo.jpg"], "--input"),
        (["run", "model", "--colour"], "--colour: unknown option"),
        (["run", "model", "--input"], "--input: missing argument"),
        (["run", "model", "--threads", "0"], "--threads takes"),
        (["run", "model", "--threads", "two"], "--threads takes"),
        (["run", "model", "--shape", "x=1,2"], "--shape takes"),
        (["run", "model", "--shape", "x=1x1x1x1x1x1x1x1x1"], "--shape takes"),
        (["run", "model", "--mean", "1,2"], "--mean takes"),
        (["run", "model", "--mean", "nan"], "--mean takes"),
        (["run", "model", "--std", "0"], "--std must be"),
        (["run", "model", "--output", ""], "--output takes"),
        (["run", DEMO_MODEL, "--mean", "1"], "apply to pictures"),
        (["bench", "model", "--runs", "0"], "--runs takes"),
        (["bench", "model", "--labels", "file"], "--labels: unknown option"),
    ],
)
def test_wrong_usage(words, cause):
    message = ulna(*words, status=2)
    assert cause in message
    assert "--help" in message
