"""Finding the hot loop of each function in an AArch64 object file."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OBJDUMP = "llvm-objdump-19"
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z)\s.*?0x(?P<target>[0-9a-f]+)")
VECTOR_ARITHMETIC = re.compile(r"(?!ld|st|mov)\w+ v\d+\.")


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str

    @property
    def mnemonic(self) -> str:
        return self.text.split()[0]

    @property
    def target(self) -> int | None:
        branch = BRANCH.match(self.text)
        return int(branch["target"], 16) if branch else None

    @property
    def uses_stack(self) -> bool:
        """The kernels are compiled without a frame pointer."""
        return "[sp" in self.text


Code = list[Instruction]


def read_functions(path: Path) -> dict[str, Code]:
    listing = subprocess.run(
        [OBJDUMP, "--disassemble", "--no-show-raw-insn", "--mattr=+all", path],
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    return parse_listing(listing)


def parse_listing(listing: str) -> dict[str, Code]:
    functions: dict[str, Code] = {}
    code: Code = []
    for line in listing.splitlines():
        if heading := re.fullmatch(r"[0-9a-f]+ <(.+)>:", line):
            code = functions.setdefault(heading[1], [])
        elif instruction := re.match(r"\s*([0-9a-f]+):\s+([^<]*?)\s*(<.*|//.*)?$", line):
            code.append(Instruction(int(instruction[1], 16), " ".join(instruction[2].split())))
    return functions


def _loop_from(start: int, at: dict[int, Instruction]) -> Code | None:
    """The way back to `start` that takes no other conditional branch, since compilers lay the
    likely path out straight. There is none if it meets an inner loop, a call or a return."""
    path: dict[int, Instruction] = {}
    address = start
    while address in at and address not in path:
        instruction = path[address] = at[address]
        target = instruction.target
        address = target if target is not None and instruction.mnemonic == "b" else address + 4
        if instruction.mnemonic in ("ret", "br", "bl", "blr"):
            return None
        if start in (target, address):
            return list(path.values())
        if target in path:
            return None
    return None


def innermost_loops(code: Code) -> Iterator[Code]:
    at = {each.address: each for each in code}
    starts = {each.target for each in code if each.target and each.target <= each.address}
    for start in sorted(starts):
        if loop := _loop_from(start, at):
            yield loop


def count_arithmetic(loop: Code) -> int:
    return sum(VECTOR_ARITHMETIC.match(each.text) is not None for each in loop)


def as_assembly(loop: Code) -> list[str]:
    """Branches lose their targets, which a model of the pipeline does not follow."""
    return [
        re.sub(r"0x[0-9a-f]+$", ".", each.text)
        if each.target is not None or each.mnemonic.startswith("adr")
        else each.text
        for each in loop
    ]
