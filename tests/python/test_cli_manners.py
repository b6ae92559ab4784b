"""What all commands share: help, the manual, JSON and progress."""

import os
import pty
import re
import subprocess

import numpy as np
import pytest

from cli_driver import DEMO, DEMO_MODEL, PROGRAM, ROOT, report_of, ulna, written
from small_models import endless_loop

COMMANDS = ["run", "bench", "inspect", "profile", "compare", "convert", "devices"]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_every_command_is_listed_and_has_examples_that_use_its_options():
    assert re.findall(r"^  (\w+)  +[A-Z]", ulna("--help"), re.MULTILINE) == COMMANDS
    for command in COMMANDS:
        options, examples = ulna(command, "--help").split("\nExamples:\n")
        assert examples.startswith(f"  ulna {command}")
        assert options_in(examples) <= options_in(options)


def test_the_man_page_and_the_docs_have_exactly_the_programs_options():
    options = options_in(ulna("--help") + "".join(ulna(each, "--help") for each in COMMANDS))
    page = subprocess.run(
        ["mandoc", "-Tascii", "-Wwarning", "-Owidth=1000", ROOT / "cli" / "ulna.1"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert options_in(re.sub(".\b", "", page)) == options
    docs = "".join((ROOT / "docs" / name).read_text() for name in ("cli.md", "inspecting.md"))
    assert options_in(docs) | {"--version"} == options


def test_a_runs_json_has_the_classes_the_outputs_and_the_files(tmp_path):
    picture, labels = DEMO / "picture.png", DEMO / "labels.txt"
    report = report_of("run", DEMO_MODEL, "-i", picture, "-l", labels, "-o", tmp_path)
    ((best, *_),) = report["top_classes"]
    (output,) = report["outputs"]
    assert best["label"] == "star"
    assert best["score"] == output["max"] == output["values"][best["class"]]
    assert np.load(*report["files"]).argmax() == best["class"]


@pytest.mark.parametrize("command", COMMANDS[:5])
def test_a_failure_is_in_the_json_too(command):
    assert "No such file" in report_of(command, "absent.tflite", status=1)["error"]


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    np.save(tmp_path / "turns.npy", np.int64(2**62))
    model = written(tmp_path, endless_loop())
    screen, terminal = pty.openpty()
    command = [PROGRAM, "run", model, "--input", tmp_path / "turns.npy", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as program:
        os.close(terminal)
        shown = b""
        while not re.search(rb"\rRunning: \d+ layers, \d+ s", shown):
            assert len(shown) < 100_000
            shown += os.read(screen, 1000)
        program.kill()
    os.close(screen)


def test_progress_is_wiped_before_the_results():
    screen, terminal = pty.openpty()
    # However fast the machine is, this takes two seconds: the reference manages no 10,000 runs.
    command = [PROGRAM, "bench", DEMO_MODEL, "--backends", "reference"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        while b"Peak memory" not in shown:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert re.search(rb"\rTiming \[#*\.*\] \d+%", shown)
    assert re.search(rb"\r +\rLayers: ", shown)
