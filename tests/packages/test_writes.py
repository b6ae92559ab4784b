"""A full disk or a kill, at any write of any of Ulna's files, leaves the earlier files whole."""

import itertools
import json
import os
import shlex
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cli_driver import DEMO_MODEL, PROGRAM, echo_model, save
from tflite_writer import Model
from users import environment, run

PYTHON = f"{shlex.quote(sys.executable)} -c"
DELEGATE = """
from ai_edge_litert.interpreter import Interpreter, load_delegate
import ulna
delegate = load_delegate(ulna.delegate_path(), {"serialize-to-dot": "disk/graph.dot"})
Interpreter("model.tflite", experimental_delegates=[delegate]).allocate_tensors()
"""
TRACE = """
import numpy, ulna
layers = ulna.InferenceSession("model.tflite").profile([numpy.ones((1, 3, 8, 8), "f")])
ulna.write_trace(layers, "disk/trace.json")
"""

# Each writes under disk/.
COMMANDS = {
    "convert": "ulna convert model.tflite disk/model.ulna",
    "outputs and pictures": "ulna run model.tflite --output disk --png",
    "trace": "ulna profile model.tflite --runs 1 --trace disk/trace.json",
    "drawings": "ulna inspect model.tflite --original-graph disk/a.dot --graph disk/b.svg",
    "ExecuteNetwork's text": "ExecuteNetwork -c CpuAcc -m model.tflite -w disk/output.txt",
    "ExecuteNetwork's array": "ExecuteNetwork -c CpuAcc -m model.tflite -w disk/output.npy",
    "ExecuteNetwork's drawing": "ExecuteNetwork -c CpuAcc -m disk/model.tflite -v",
    "Python's convert": f"""{PYTHON} 'import ulna; ulna.convert("model.tflite", "disk/m.ulna")'""",
    "Python's trace": f"{PYTHON} {shlex.quote(TRACE)}",
    "the delegate's drawing": f"{PYTHON} {shlex.quote(DELEGATE)}",
}


@pytest.fixture(scope="module")
def failing_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("failing") / "failing_disk.so"
    run("cc", "-shared", "-fPIC", Path(__file__).with_name("failing_disk.c"), "-o", library)
    return library


class Disk:
    """The folder disk/, beside a model, for commands to write in."""

    def __init__(self, folder, library, kills):
        self.path, self.kills = folder.resolve() / "disk", kills
        self.path.mkdir()
        (self.path / "model.tflite").symlink_to(echo_model(folder, [1, 3, 8, 8]))
        self.settings = {
            "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
            "PYTHONPATH": os.environ["PYTHONPATH"],
            "POCL_CACHE_DIR": folder / "pocl",
            "LD_PRELOAD": library,
            "FAILING_KILLS": int(kills),
        }

    def files(self):
        found = (path for path in self.path.rglob("*") if path.is_file() and not path.is_symlink())
        return {path: path.read_bytes() for path in found}

    def run(self, command):
        return run(*shlex.split(command), cwd=self.path.parent, **self.settings)

    def failures(self, command):
        """Runs the command with each of its writes failing in turn."""
        for number in itertools.count(1):
            done = subprocess.run(
                shlex.split(command),
                cwd=self.path.parent,
                env=environment(FAILING_FOLDER=self.path, FAILING_WRITE=number, **self.settings),
                capture_output=True,
                text=True,
                timeout=1800,
            )
            if "The disk fails." not in done.stderr:
                assert (done.returncode, number > 1) == (0, True), done.stderr
                return
            assert (done.returncode == -signal.SIGKILL) == self.kills
            yield done


@pytest.fixture(params=["full", "killed"])
def disk(request, tmp_path, failing_disk):
    return Disk(tmp_path, failing_disk, kills=request.param == "killed")


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_each_file_is_the_earlier_one_or_a_whole_new_one(command, disk):
    disk.run(command)
    whole = disk.files()
    # The start stays, since `convert` replaces only a file of its own kind.
    earlier = {path: content + b"earlier" for path, content in whole.items()}
    for path, content in earlier.items():
        path.write_bytes(content)
    for done in disk.failures(command):
        now = disk.files()
        assert all(now[path] in (earlier[path], whole[path]) for path in whole)
        assert any(now[path] == earlier[path] for path in whole)
        if "--output" in command:
            assert all(now[path] == earlier[path] for path in whole)
        if not disk.kills:
            assert done.returncode == (0 if "delegate" in command else 1)  # It only warns.
            assert "No space left on device" in done.stdout + done.stderr
            assert now.keys() == whole.keys()


def test_a_dump_holds_only_whole_files(disk):
    folder = disk.path / "dump"
    for done in disk.failures(f"ulna run {shlex.quote(str(DEMO_MODEL))} --dump disk/dump"):
        assert done.returncode != 0
        assert not (folder / "index.json").exists()
        for path in folder.iterdir():
            if path.suffix == ".npy" or not disk.kills:
                np.load(path)
            path.unlink()
    listed = {each["file"] for each in json.loads((folder / "index.json").read_text())}
    assert listed == {path.name for path in folder.glob("*.npy")}


def test_the_opencl_cache_keeps_its_entries_and_a_full_disk_does_not_stop_a_run(disk):
    model = Model()
    model.main.add("ABS", [model.main.input([1.0, -2.0])])
    save(model, disk.path.parent)
    command = "ulna run model.tflite --backends opencl --cache-folder disk"
    answer = disk.run(command).splitlines()[-1]
    # An entry is written again only if it proves damaged.
    earlier = {path: content[:-1] for path, content in disk.files().items()}
    for path, content in earlier.items():
        path.write_bytes(content)
    for done in disk.failures(command):
        now = disk.files()
        assert any(now[path] == earlier[path] for path in earlier)
        if not disk.kills:
            assert done.stdout.splitlines()[-1] == answer
            assert now.keys() == earlier.keys()
        for path, content in earlier.items():
            path.write_bytes(content)
    assert disk.run(command).splitlines()[-1] == answer


def test_a_replaced_file_stays_private_and_keeps_its_link(tmp_path):
    model, trace, link = echo_model(tmp_path, [4]), tmp_path / "trace", tmp_path / "link.json"
    for path in (trace, tmp_path / "output_0.npy"):
        path.touch(0o600)
    link.symlink_to(trace)
    run(PROGRAM, "profile", model, "--runs", 1, "--trace", link)
    run(PROGRAM, "run", model, "--output", tmp_path)
    for path in (trace, tmp_path / "output_0.npy"):
        assert path.stat().st_size > 0
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_pipe_or_device_is_never_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.json")
    message = run(PROGRAM, "profile", echo_model(tmp_path, [4]), "--trace", pipe, status=1)
    assert "not a regular file" in message
    assert pipe.is_fifo()
