"""Finds the code blocks of a Markdown page, and runs each as its language asks.

| Language | What is done |
|---|---|
| sh | run by bash, which stops at any failure |
| python | run in one interpreter for the page, so a block sees the names of those before it |
| c | compiled, linked and run; one with no `main` becomes the end of FRAGMENT's |
| cmake | built as a project beside the last C block, `main.c`, and its program `app` is run |
| proto | compiled, and made to decode a .ulna file |
| output | each line must be among those that the block before printed, numbers and `...` aside |
| text | a diagram or a format; it must hold no command |

Any other block fails, an indented one too.
"""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass

from markdown_it import MarkdownIt

from native_files import FIXTURES, HEADER, compile_schema

# What a C block with no `main` may take for granted: model.tflite, planned, and an input for it.
FRAGMENT = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/compare.h>
#include <ulna/inspect.h>
#include <ulna/layers.h>
#include <ulna/save.h>
int main(void) {
    static float data[640];
    ulna_tensor input = {.shape = {2, {1, 640}}, .data = data};
    ulna_context *context;
    ulna_model *model;
    ulna_plan *plan;
    ulna_session *session;
    ulna_error error = {ULNA_OK};
    if (!ulna_context_create(NULL, &context, &error) &&
        !ulna_model_load(context, "model.tflite", &model, &error) &&
        !ulna_plan_create(model, NULL, &plan, &error) &&
        !ulna_session_create(plan, &session, &error)) {
        (void)input;
%s
    }
    fputs(error.status ? error.message : "", stderr);
    return error.status;
}
"""

# Takes each block as a line of its input, and answers with a line: its failure, and its output.
INTERPRETER = """
import contextlib, io, sys, traceback
names = {"__name__": "__main__"}
for line in sys.stdin:
    failure = ""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(eval(line), "<block>", "exec"), names)
        except BaseException:
            failure = traceback.format_exc()
    print(ascii((failure, printed.getvalue())), flush=True)
"""

COMMAND = re.compile(r"^\s*(\$ |(ulna|make|cmake|pip|python3?|sudo|cc|git) |build/\S+ |\./)", re.M)
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


class BlockError(Exception):
    pass


@dataclass
class Block:
    line: int
    language: str
    code: str


def blocks_in(page):
    blocks = []
    for token in MarkdownIt().parse(page):
        is_raw = token.type == "html_block" and "<pre" in token.content
        if token.type in ("fence", "code_block") or is_raw:
            blocks.append(Block(token.map[0] + 1, token.info, token.content))
    return blocks


def pattern_for(line):
    pieces = [NUMBER.sub("0", piece).split() for piece in line.split("...")]
    return r"\s*" + ".*".join(r"\s+".join(map(re.escape, words)) for words in pieces) + r"\s*"


class Reader:
    """Follows one page, in a folder of its own."""

    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment
        self.printed = None
        self.interpreter = None

    def close(self):
        if self.interpreter:
            self.interpreter.communicate()

    def take(self, block):
        """Raises BlockError unless the block holds."""
        method = getattr(self, f"run_{block.language}", None)
        if method is None:
            raise BlockError(f"nothing here runs a block whose language is {block.language!r}")
        before, self.printed = self.printed, None
        self.printed = (
            method(block.code, before) if block.language == "output" else method(block.code)
        )

    def shell(self, script):
        done = subprocess.run(
            ["bash", "-e", "-u", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        if done.returncode:
            raise BlockError(f"exit status {done.returncode}:\n{done.stdout}")
        return done.stdout

    run_sh = shell

    def run_python(self, code):
        self.interpreter = self.interpreter or subprocess.Popen(
            [sys.executable, "-c", INTERPRETER],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(ascii(code), file=self.interpreter.stdin, flush=True)
        failure, printed = ast.literal_eval(self.interpreter.stdout.readline() or "'it died', ''")
        if failure:
            raise BlockError(failure)
        return printed

    def run_c(self, code):
        (self.folder / "main.c").write_text(code if " main(" in code else FRAGMENT % code)
        self.shell("cc -Wall -Werror -Iinclude main.c build/lib/libulna.a -lm -o main")
        return self.shell("./main")

    def run_cmake(self, code):
        self.shell("mkdir -p project && cp main.c project")
        (self.folder / "project" / "CMakeLists.txt").write_text(code)
        self.shell("cmake -G Ninja -S project -B project/out && cmake --build project/out")
        return self.shell("project/out/app")

    def run_proto(self, code):
        content = (FIXTURES / "version-1-primitives.ulna").read_bytes()
        description = content[HEADER.size :][: HEADER.unpack_from(content)[2]]
        model = compile_schema(code)["Model"].FromString(description)
        size = model.ByteSize()
        model.DiscardUnknownFields()
        if model.ByteSize() != size:
            raise BlockError("the file has fields that this schema lacks")

    def run_output(self, code, printed):
        if printed is None:
            raise BlockError("no block that prints comes just before this output")
        lines = iter(NUMBER.sub("0", printed).splitlines())
        for wanted in code.splitlines():
            if wanted.strip(" .") and not any(re.fullmatch(pattern_for(wanted), x) for x in lines):
                raise BlockError(f"{wanted!r} is missing from, or out of order in:\n{printed}")

    def run_text(self, code):
        if command := COMMAND.search(code):
            raise BlockError(f"{command[0]!r} starts a command, which belongs in an sh block")
