"""Runs the hot loops of an AArch64 build through LLVM's models of three cores.

The figures are modelled, not timed, and assume that every load hits the first-level cache. It fails
if the inner loop of a matrix kernel touches the stack, or is below its goal on any core.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from bench.machine_code import Code, as_assembly, count_arithmetic, innermost_loops, read_functions

MCA = "llvm-mca-19"
ITERATIONS = 100
SUMS = 24
WIDTH = 120

# Each is one compilation of the kernels.
SETS = ("neon", "dotprod", "fp16", "i8mm", "bf16")


@dataclass(frozen=True)
class Core:
    name: str
    sets: tuple[str, ...]
    goal: float
    has_half_the_modelled_float_rate: bool = False


CORES = [
    Core("cortex-a55", SETS[:3], 0.7, has_half_the_modelled_float_rate=True),
    Core("neoverse-n1", SETS[:3], 0.9),
    Core("neoverse-v2", SETS, 0.9),
]

# A register-only loop of each kind of multiply, where {0} is a sum and the others are spare.
MULTIPLIES = {
    "fmla": ["fmla v{0}.4s, v30.4s, v31.4s"],
    "sdot": ["sdot v{0}.4s, v30.16b, v31.16b"],
    "smull": ["smull v{1}.8h, v30.8b, v31.8b", "sadalp v{0}.4s, v{2}.8h"],
    "smmla": ["smmla v{0}.4s, v30.16b, v31.16b"],
    "bfmmla": ["bfmmla v{0}.4s, v30.8h, v31.8h"],
}

TILE = re.compile(r"(?P<kind>\w+)_tiles_(?P<rows>\d+)x(?P<vectors>\d+)")
# The other functions that models spend their time in, by file.
OTHERS = {
    "float_products": "wide_tile",
    "narrow_products": "multiply_[12]",
    "integer_products": "wide_tile",
    "integer_depthwise": "convolve_4|stage",
    "depthwise": r"convolve_[35]_by_\d",
    "winograd": "spread_inputs|gather_outputs",
    "elementwise": "map_(ADD|HARD_SWISH|SIGMOID|SILU|TANH|GELU)",
    "lines": "softmax|moments",
    "coding": "encode|look_up",
    "movement": "transpose",
}


def count(loop: Code, *mnemonics: str) -> int:
    return sum(each.mnemonic.removesuffix("2") in mnemonics for each in loop)


@dataclass(frozen=True)
class Loop:
    set: str
    name: str
    code: Code

    @property
    def multiply(self) -> str:
        return max(MULTIPLIES, key=lambda mnemonic: count(self.code, mnemonic))

    @property
    def spills(self) -> int:
        return sum(each.uses_stack for each in self.code)


@dataclass(frozen=True)
class Tile(Loop):
    kind: str
    rows: int
    vectors: int

    def goal(self, core: Core) -> float:
        """A matrix multiply needs its inputs paired, and a tile of one vector has no pipe left for
        that but the multiplier's own: one shuffle to two multiplies."""
        is_pairing_bound = self.multiply.endswith("mmla") and self.vectors == 1
        return core.goal * 2 / 3 if is_pairing_bound else core.goal


def at_the_real_float_rate(line: str) -> str:
    """The A55 takes one 128-bit float multiply-add a cycle, and its model two. The model's dot
    product has the real rate and the same latency, so it stands in."""
    if fmla := re.fullmatch(r"fmla (v\d+)\.(?:4s|8h), (v\d+)\.\w+, (v\d+)\..*", line):
        return "sdot {}.4s, {}.16b, {}.16b".format(*fmla.groups())
    return line


def cycles(core: Core, lines: list[str]) -> float:
    """For one turn, once the pipeline is full."""
    if core.has_half_the_modelled_float_rate:
        lines = [at_the_real_float_rate(line) for line in lines]

    def total(iterations: int) -> int:
        options = ["-mtriple=aarch64", f"-mcpu={core.name}", f"-iterations={iterations}"]
        report = subprocess.run(
            [MCA, *options, "-all-views=false", "-summary-view"],
            input="\n".join(lines),
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout
        return int(report.split("Total Cycles:")[1].split()[0])

    return (total(2 * ITERATIONS) - total(ITERATIONS)) / ITERATIONS


@cache
def best_cycles_a_multiply(core: Core, multiply: str) -> float:
    lines = [
        line.format(register, SUMS + register % 6, SUMS + (register + 1) % 6)
        for register in range(SUMS)
        for line in MULTIPLIES[multiply]
    ]
    return cycles(core, lines) / SUMS


def share_of_peak(core: Core, loop: Loop) -> float:
    best = count(loop.code, loop.multiply) * best_cycles_a_multiply(core, loop.multiply)
    return best / cycles(core, as_assembly(loop.code))


def read_loops(path: Path, instruction_set: str) -> Iterator[Loop]:
    """Each function's innermost loop with the most multiplies, or else the most arithmetic."""
    file = path.name.removesuffix(".c.o")
    for name, code in read_functions(path).items():
        loop = max(
            innermost_loops(code),
            key=lambda each: (count(each, *MULTIPLIES), count_arithmetic(each)),
            default=None,
        )
        tile = TILE.fullmatch(name)
        if loop and tile:
            size = int(tile["rows"]), int(tile["vectors"])
            yield Tile(instruction_set, name, loop, tile["kind"], *size)
        elif loop and re.fullmatch(OTHERS.get(file, ""), name):
            yield Loop(instruction_set, f"{file}: {name}", loop)


def find_loops(build: Path) -> Iterator[Loop]:
    for instruction_set in SETS:
        paths = sorted(build.glob(f"**/ulna_kernels_{instruction_set}.dir/**/*.c.o"))
        if not paths:
            sys.exit(f"{build} has no {instruction_set} kernels; build them with `make cross`")
        for path in paths:
            yield from read_loops(path, instruction_set)


def tallest(tiles: list[Tile]) -> list[Tile]:
    """One of each width. Shorter ones only finish off a block."""
    ordered = sorted(
        tiles, key=lambda each: (SETS.index(each.set), each.kind, -each.vectors, each.rows)
    )
    return list({(each.set, each.kind, each.vectors): each for each in ordered}.values())


def print_table(title: str, headings: list[str], rows: list[list[str]]) -> None:
    table = Table(*headings, *(core.name for core in CORES), title=title, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, width=WIDTH).print(table)


def report_tiles(tiles: list[Tile]) -> list[str]:
    """Prints their table, and returns their faults."""
    faults = [f"{each.set} {each.name} uses the stack" for each in tiles if each.spills]
    rows = []
    for tile in tallest(tiles):
        shares = {core: share_of_peak(core, tile) for core in CORES if tile.set in core.sets}
        cells = [f"{shares[core]:.1%}" if core in shares else "-" for core in CORES]
        rows.append([tile.set, tile.name, tile.multiply, str(tile.spills), *cells])
        faults += [
            f"{tile.set} {tile.name} is below {tile.goal(core):.0%} on {core.name}"
            for core, share in shares.items()
            if share < tile.goal(core)
        ]
    title = "Modelled share of a register-only loop's rate"
    print_table(title, ["set", "loop", "multiply", "spills"], rows)
    return faults


def report_others(loops: list[Loop]) -> None:
    rows = []
    for loop in loops:
        counts = len(loop.code), count_arithmetic(loop.code), loop.spills
        code = as_assembly(loop.code)
        turns = (f"{cycles(core, code):.1f}" if loop.set in core.sets else "-" for core in CORES)
        rows.append([loop.set, loop.name, *map(str, counts), *turns])
    headings = ["set", "loop", "instructions", "arithmetic", "spills"]
    print_table("Modelled cycles a turn", headings, rows)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.pipeline", description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of a build for AArch64")
    parser.add_argument("--filter", default="", help='only loops that match, as in "i8mm.*4x6"')
    parser.add_argument("--code", action="store_true", help="print each loop's instructions too")
    arguments = parser.parse_args()
    loops = [
        each
        for each in find_loops(arguments.build)
        if re.search(arguments.filter, f"{each.set} {each.name}")
    ]
    if not loops:
        parser.error("no loop matches the filter")
    for loop in loops if arguments.code else []:
        print(f"{loop.set} {loop.name}:", *as_assembly(loop.code), sep="\n    ")
    faults = report_tiles([each for each in loops if isinstance(each, Tile)])
    report_others([each for each in loops if not isinstance(each, Tile)])
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
