"""The pipeline model finds the right loop, and finds fault with a bad one."""

import shutil

import pytest

from bench import pipeline
from bench.machine_code import as_assembly, innermost_loops, parse_listing

LISTING = """
0000000000000000 <nested>:
       0:      \tmov\tx2, #0x0               // =0
       4:      \tcbz\tx3, 0x20 <nested+0x20>
       8:      \tfmla\tv0.4s, v1.4s, v2.s[0]
       c:      \tstr\tq0, [sp, #0x10]
      10:      \tsubs\tx1, x1, #0x1
      14:      \tb.ne\t0x4 <nested+0x4>
      18:      \tcbnz\tx4, 0x0 <nested>
      1c:      \tret
      20:      \tmovi\tv0.4s, #0x0
      24:      \tb\t0x10 <nested+0x10>
"""

needs_the_model = pytest.mark.skipif(not shutil.which(pipeline.MCA), reason="needs llvm-19")


def tile_of(lines):
    listing = "0 <f>:\n" + "\n".join(f"{4 * at:x}: {line}" for at, line in enumerate(lines))
    return pipeline.Tile("dotprod", "float_tiles_6x4", parse_listing(listing)["f"], "float", 6, 4)


def multiplies(sums):
    return [f"fmla v{index % sums}.4s, v30.4s, v31.s[0]" for index in range(24)]


def test_the_innermost_loop_is_found_on_its_likely_path():
    [loop] = innermost_loops(parse_listing(LISTING)["nested"])
    assert as_assembly(loop) == [
        "cbz x3, .",
        "fmla v0.4s, v1.4s, v2.s[0]",
        "str q0, [sp, #0x10]",
        "subs x1, x1, #0x1",
        "b.ne .",
    ]


@needs_the_model
def test_a_cortex_a55_is_held_to_one_float_multiply_a_cycle():
    assert pipeline.best_cycles_a_multiply(pipeline.CORES[0], "fmla") == pytest.approx(1)


@needs_the_model
def test_spills_and_stalls_are_faults():
    assert pipeline.report_tiles([tile_of(multiplies(24))]) == []
    [spill] = pipeline.report_tiles([tile_of([*multiplies(24), "ldr q30, [sp]"])])
    assert "uses the stack" in spill
    assert len(pipeline.report_tiles([tile_of(multiplies(1))])) == len(pipeline.CORES)
