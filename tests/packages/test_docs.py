"""Every code block of the README and the docs does what it says. code_blocks.py has the rules."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import onnx
import pytest

from code_blocks import BlockError, Reader, blocks_in
from users import BUILD, ROOT, environment, ray_python, run, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES += [path for path in ROOT.glob("*.md") if path not in PAGES]

# The files that the pages' examples name, and those of ../shared that stand for them.
FILES = {
    "model.tflite": "models/anomaly-autoencoder-fp32.tflite",
    "model.armnn": "models/cifar10-resnet8-fp32.armnn",
    "mobilenet.tflite": "models/imagenet-mobilenetv2-int8.tflite",
    "ssd.tflite": "models/detect-ssd-mobilenetv1-uint8.tflite",
    "espcn.onnx": "models/superres-espcn-fp32.onnx",
    "photo.jpg": "inputs/macaw.jpg",
    "cat.jpg": "inputs/cat.jpg",
    "labels.txt": "inputs/imagenet-labels-1001.txt",
    "coco-labels.txt": "inputs/coco-labels.txt",
}

# The builds that other targets would make, and those of `make test` that stand for them.
BUILDS = {"bench": "test/gcc", "aarch64": "test/aarch64", "armv7": "test/armv7"}

# The real make, which compiles nothing and takes as done what `make test` has made or is making.
# A target that is given a variable runs all the same, since that asks for something else.
MAKE = """#!/bin/sh
for target in {made}; do
    case " $* " in *" $target "*=* | *=*" $target "*) ;; *) old="$old --old-file=$target" ;; esac
done
exec {make} $old compile=@: "$@"
"""

# The pages' board is a folder, whose programs run under emulation. These know no other host.
SCP = """#!/bin/bash -e
[ "${{@: -1}}" = board: ]
cp "${{@:1:$#-1}}" {board}
"""
SSH = """#!/bin/bash -e
[ "$1" = board ]
cd {board}
exec qemu-aarch64 -cpu cortex-a53 "${{@:2}}"
"""


@pytest.fixture(scope="session")
def make_rules():
    """The prerequisites of each target."""
    database = run("make", "--print-data-base", "--no-builtin-rules", "help", cwd=ROOT)
    rules = re.findall(r"^([a-z][\w./-]*):(?!.*=)(.*)$", database, re.MULTILINE)
    return {target: prerequisites.split() for target, prerequisites in rules}


def made_by(target, rules):
    return {target}.union(*(made_by(each, rules) for each in rules.get(target, [])))


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def lay_out_checkout(folder, shared):
    """A copy of the sources, with what has been built and the files that the pages name."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    (folder / "build").mkdir()
    for path in BUILD.iterdir():
        if path.name not in BUILDS:
            (folder / "build" / path.name).symlink_to(path)
    for name, stand_in in BUILDS.items():
        (folder / "build" / name).symlink_to(BUILD / stand_in)
    for name, source in FILES.items():
        shutil.copyfile(shared / source, folder / name)
    (folder.parent / "shared").symlink_to(shared)
    model = onnx.load(shared / "models" / "superres-espcn-fp32.onnx")
    old_name, model.graph.input[0].name = model.graph.input[0].name, "image"
    for node in model.graph.node:
        node.input[:] = ["image" if name == old_name else name for name in node.input]
    onnx.save(model, folder / "model.onnx")


@pytest.fixture
def reader(tmp_path, make_rules, shared, prefix):
    folder, programs = tmp_path / "ulna", tmp_path / "bin"
    lay_out_checkout(folder, shared)
    programs.mkdir()
    made = " ".join(made_by("test", make_rules) - {"|"})
    write_script(programs / "make", MAKE.format(made=made, make=shutil.which("make")))
    (board := tmp_path / "board").mkdir()
    for name, script in {"scp": SCP, "ssh": SSH}.items():
        write_script(programs / name, script.format(board=shlex.quote(str(board))))
    with tempfile.TemporaryDirectory() as home:
        write_script(
            programs / "python",
            f'#!/bin/sh\ncase $1 in *_on_ray.py) exec {shlex.join(ray_python(home))} "$@"; esac\n'
            f'exec {shlex.quote(sys.executable)} "$@"\n',
        )
        settings = environment(
            PATH=f"{programs}:{BUILD}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            PYTHONPATH=os.environ["PYTHONPATH"],
            PKG_CONFIG_PATH=next(prefix.rglob("pkgconfig")),
            CMAKE_PREFIX_PATH=prefix,
            CMAKE_GENERATOR="Ninja",
            LD_LIBRARY_PATH=next(prefix.rglob("libulna.so")).parent,
            ULNA_CACHE_FOLDER=tmp_path / "cache",
            ORT_DISABLE_TELEMETRY=1,
        )
        with closing(Reader(folder, settings)) as opened:
            yield opened


def follow(page, reader):
    for block in blocks_in(page):
        try:
            reader.take(block)
        except BlockError as error:
            raise BlockError(f"the block at line {block.line}:\n{block.code}\n{error}") from None


def name_of(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("path", [p for p in PAGES if blocks_in(p.read_text())], ids=name_of)
def test_a_pages_blocks_hold(path, reader):
    follow(path.read_text(), reader)


@pytest.mark.parametrize("path", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


@pytest.mark.parametrize("path", PAGES, ids=name_of)
def test_the_make_targets_in_a_pages_prose_exist(path, make_rules):
    commands = re.findall(r"`make((?:\s+[a-z][\w-]*(?=[\s`]))+)", path.read_text())
    assert set(" ".join(commands).split()) - set(make_rules) == set()


def test_the_long_benchmarks_are_given_options_that_exist():
    pages = "".join(path.read_text() for path in PAGES)
    commands = " ".join(re.findall(r'`make bench [^`]*BENCH_OPTIONS="([^"]*)"', pages))
    known = run_python("-m", "bench", "--help", cwd=ROOT)
    assert set() < set(re.findall(r"--[\w-]+", commands)) <= set(re.findall(r"--[\w-]+", known))


FAULTY = {
    "Indented:\n\n    true\n": "nothing here runs",
    "```\ntrue\n```": "nothing here runs",
    "<pre>true</pre>": "nothing here runs",
    "- In a list:\n\n  ```sh\n  false | true\n  ```": "exit status 1",
    "```sh\nmake nothing\n```": "No rule to make target",
    "```sh\nmake bench MODELS=nowhere\n```": "holds no .tflite or .onnx file",
    "```sh\nmake demo demo=jump\n```": "is not a command",
    "```python\nx = 0\n```\n```python\n1 / x\n```": "ZeroDivisionError",
    "```c\nulna_session_run(session, &input, 2, NULL, &error);\n```": "exit status 1",
    "```sh\necho 1 cat\n```\n```output\n2 dog\n```": "is missing",
    "```text\nulna run model.onnx\n```": "belongs in an sh block",
}


def test_faulty_blocks_are_caught(reader):
    for page, cause in FAULTY.items():
        with pytest.raises(BlockError, match=cause):
            follow(page, reader)
