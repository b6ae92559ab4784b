"""The processor's peak rates, measured by peak.c."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Peak:
    """Multiply-adds a second."""

    instruction_set: str
    fp32: float
    int8: float


def measure_peak(threads: int) -> Peak:
    """Runs that many copies at once, since cores may share units or a power budget."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    source = Path(__file__).with_name("peak.c")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        subprocess.run([*compiler, "-O2", "-march=native", source, "-o", program], check=True)
        copies = [
            subprocess.Popen(program, stdout=subprocess.PIPE, text=True) for _ in range(threads)
        ]
        names, fp32, int8 = zip(*(copy.communicate()[0].split() for copy in copies), strict=True)
    return Peak(names[0], sum(map(float, fp32)), sum(map(float, int8)))
