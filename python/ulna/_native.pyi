from collections.abc import Callable
from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

Plan = NewType("Plan", object)
Session = NewType("Session", object)

# Scales, zero points and axis.
Encoding: TypeAlias = tuple[NDArray[np.float32], NDArray[np.int32], int]
# Name, shape, type and encoding.
Description: TypeAlias = tuple[str, list[int | None] | None, np.dtype[Any], Encoding | None]
# A signature's inputs or outputs, each with its key.
Ports: TypeAlias = list[tuple[str, Description]]
# Name, operator, back end, kernel, nanoseconds and multiply-adds.
Step: TypeAlias = tuple[str, str, str, str, int, int]
Arrays: TypeAlias = tuple[NDArray[Any] | None, ...]
# Called with a step, its inputs and their data, and its outputs and their data.
Observer: TypeAlias = Callable[[Step, list[Description], Arrays, list[Description], Arrays], object]

def version() -> str: ...
def rewrite_names() -> list[str]: ...
def create_plan(
    source: bytes,
    is_path: bool,
    threads: int,
    backends: str | None,
    precision: str,
    disabled_rewrites: str | None,
    input_shapes: tuple[tuple[str, tuple[int | None, ...]], ...],
    /,
) -> Plan: ...

# The thread count, the instruction set, and each signature's name, inputs and outputs.
def describe_plan(plan: Plan, /) -> tuple[int, str, list[tuple[str, Ports, Ports]]]: ...
def create_session(plan: Plan, /) -> Session: ...

# Returns None, having run nothing, unless `feed` is a dict or list of exactly the right arrays.
def run(
    session: Session,
    signature: int,
    input_names: tuple[str, ...],
    feed: object,
    observer: Observer | None,
    wants_data: bool,
    /,
) -> list[NDArray[Any]] | None: ...
def reset(session: Session, /) -> None: ...
