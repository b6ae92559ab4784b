from collections.abc import Callable
from typing import Any, BinaryIO, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

Plan = NewType("Plan", object)
Session = NewType("Session", object)
Buffer = NewType("Buffer", object)

# A path or a file's contents, and whether it is a path.
Source: TypeAlias = tuple[bytes, bool]
# The fields of ulna_limits.
Limits: TypeAlias = tuple[int, ...]
# Scales, zero points and axis.
Encoding: TypeAlias = tuple[NDArray[np.float32], NDArray[np.int32], int]
# Name, shape, type and encoding.
Description: TypeAlias = tuple[str, list[int | None] | None, np.dtype[Any], Encoding | None]
# A signature's inputs or outputs, each with its key.
Ports: TypeAlias = list[tuple[str, Description]]
# Name, operator, back end, kernel, nanoseconds, multiply-adds and bytes.
Step: TypeAlias = tuple[str, str, str, str, int, int, int]
Arrays: TypeAlias = tuple[NDArray[Any] | None, ...]
# Called with a step, its inputs and their data, and its outputs and their data.
Observer: TypeAlias = Callable[[Step, list[Description], Arrays, list[Description], Arrays], object]

# These hold the first fields of the classes Device, Node, Report, Difference and Deviation.
DeviceFacts: TypeAlias = tuple[str, str, str, str, str, int, int, bool, str | None]
NodeFacts: TypeAlias = tuple[str, str, str, str, int, str | None, str, int]
Report: TypeAlias = tuple[list[tuple[NodeFacts, list[Description]]], tuple[int, int, int, str]]
Verdict: TypeAlias = tuple[str, str | None, str | None, str | None, bool, int]
Figures: TypeAlias = tuple[float, float, float, int]
Comparer: TypeAlias = Callable[[Verdict, Description, Figures | None, Figures | None], object]

def version() -> str: ...
def rewrite_names() -> list[str]: ...
def convert(source: Source, limits: Limits, target: bytes | BinaryIO, /) -> None: ...

# The format, the inputs and outputs with their types' names, operators, what is missing, metadata.
def survey(
    source: Source, limits: Limits, /
) -> tuple[
    str,
    list[tuple[Description, str]],
    list[tuple[Description, str]],
    list[tuple[str, int]],
    list[str],
    list[tuple[str, str]],
]: ...
def create_plan(
    source: Source,
    limits: Limits,
    threads: int,
    backends: str | None,
    precision: str,
    disabled_rewrites: str | None,
    input_shapes: tuple[tuple[str, tuple[int | None, ...]], ...],
    device: str | None,
    cache_folder: str | None,
    device_features: str | None,
    tuning: str,
    on_progress: Callable[[int, int], object] | None,
    /,
) -> Plan: ...

# The thread count, instruction set and device, and each signature's name, inputs and outputs.
def describe_plan(
    plan: Plan, /
) -> tuple[int, str, DeviceFacts | None, list[tuple[str, Ports, Ports]]]: ...

# Its limits with the defaults filled in, and the bytes that it and its sessions hold.
def account(plan: Plan, /) -> tuple[dict[str, int], int]: ...
def report(plan: Plan, signature: int, is_rewritten: bool, /) -> Report: ...
def compare(
    plan: Plan,
    signature: int,
    inputs: list[NDArray[Any]],
    baseline_backends: str | None,
    baseline_precision: str,
    tolerance: float,
    comparer: Comparer,
    /,
) -> None: ...
def create_session(plan: Plan, /) -> Session: ...

# Returns None, having run nothing, unless `feed` is a dict or list of exactly the right arrays.
# The arguments after it are all given, or none. `buffers` has the inputs' and then the outputs'.
def run(
    session: Session,
    signature: int,
    input_names: tuple[str, ...],
    feed: object,
    observer: Observer | None = ...,
    wants_data: bool = ...,
    run_options: object = ...,
    timeout_nanoseconds: int = ...,
    targets: tuple[NDArray[Any] | None, ...] = ...,
    buffers: tuple[Buffer | None, ...] = ...,
    /,
) -> list[NDArray[Any]] | None: ...
def reset(session: Session, /) -> None: ...
def list_devices() -> list[DeviceFacts]: ...
def create_buffer(plan: Plan, size: int, /) -> Buffer: ...
def copy_buffer(buffer: Buffer, array: NDArray[Any], is_upload: bool, /) -> None: ...
