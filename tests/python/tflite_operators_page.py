"""Writes docs/operators.md from the importer's tables and from what the cases really run on.

Run it as a program after adding an operator, a case or a kernel.
"""

import re
import textwrap
import warnings
from pathlib import Path

from ai_edge_litert.schema_py_generated import BuiltinOperator

import ulna
from tflite_cases import all_cases, drafts

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "operators.md"
BUILTINS = sorted(name for name in vars(BuiltinOperator) if name.isupper())
NO_OPERATORS = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
SEEDS = range(10)
WAYS = ["`cpu`", "`cpu`, scalar", "`reference`"]

INTRODUCTION = """\
# TFLite operators

Ulna imports {builtins} built-in and {customs} custom operators. `reference` runs them all.

The types are those on which the tests run each operator; most operators take others too. Each
stands under the slowest way in which any layer of its test models ran when `cpu` was asked for:
on that back end's own kernels (or with no work at all), on the reference's scalar code within it,
or by falling back to `reference`.

| Type | Meaning |
|---|---|
| int8, uint8 | quantised activations; weights have one scale, or in int8 one a channel |
| int16 | quantised 16-bit activations, with int8 weights |
| plain int8 and the like | integers with no quantisation |
| dynamic int8, dynamic int4 | float32 activations with quantised weights |
| float16 weights | float32 activations, with weights behind `DEQUANTIZE` |

`make operators-page` writes this page.
"""


def table_rows():
    """The names in the importer's tables."""
    sources = (ROOT / "src" / "formats" / "tflite").glob("lower_*.c")
    row = re.compile(r'\{"(\w+)",\s+lower_\w+,')
    return sorted(name for path in sources for name in row.findall(path.read_text()))


def slowest_way(draft):
    """An index into WAYS."""
    with warnings.catch_warnings(action="ignore", category=ulna.FallbackWarning):
        session = ulna.InferenceSession(draft.model.pack(), backends=["cpu"], threads=1)
        layers = session.profile(draft.model.feed)
    if any(layer.backend == "reference" for layer in layers):
        return 2
    return int(any(layer.kernel == "scalar" for layer in layers))


def table(operators):
    lines = [["Operator", *WAYS], ["---"] * (1 + len(WAYS))]
    for operator in operators:
        columns = [[] for _ in WAYS]
        for kind in sorted(all_cases()[operator]):
            columns[max(map(slowest_way, drafts(operator, kind, SEEDS)))].append(kind)
        lines.append([operator, *map(", ".join, columns)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def page():
    rows = table_rows()
    builtins = [name for name in rows if name in BUILTINS]
    customs = [name for name in rows if name not in BUILTINS]
    missing = [name for name in BUILTINS if name not in rows and name not in NO_OPERATORS]
    sections = [
        INTRODUCTION.format(builtins=len(builtins), customs=len(customs)),
        f"## Built-in\n\n{table(builtins)}\n",
        f"## Custom\n\n{table(customs)}\n",
        "## Not supported\n\n" + textwrap.fill(", ".join(missing) + ".", 100) + "\n",
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
