"""What needs a model's file but no session: surveying it, and converting it."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias

from ulna import _native
from ulna._limits import Limits, native_limits
from ulna._tensors import Quantization

Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


def source_of(model: Model) -> _native.Source:
    if isinstance(model, str | os.PathLike):
        name = os.fsencode(model)
        return name if os.path.isabs(name) else os.path.join(os.getcwdb(), name), True
    return model if type(model) is bytes else bytes(memoryview(model)), False


def stamp_of(source: _native.Source) -> tuple[int, ...] | None:
    """What changes when a path is given another file. Bytes have none, nor has a missing file."""
    name, is_path = source
    try:
        status = os.stat(name) if is_path else None
    except (OSError, ValueError):
        return None
    return status and (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


def digest_of(source: _native.Source) -> bytes | None:
    """The same for a file's contents, which another machine can check too."""
    if stamp_of(source) is None:
        return None
    with open(source[0], "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@dataclass(frozen=True, eq=False)
class Port:
    """An input or output as a file declares it. Its type may be one that Ulna lacks."""

    name: str
    type_name: str
    shape: list[int | None] | None
    quantization: Quantization | None


@dataclass(frozen=True, eq=False)
class Survey:
    """A file in its own terms. `missing` has every operator and type in it that Ulna lacks."""

    format: str
    inputs: list[Port]
    outputs: list[Port]
    operators: dict[str, int]
    missing: list[str]
    metadata: dict[str, str]


def _ports(described: list[tuple[_native.Description, str]]) -> list[Port]:
    return [
        Port(name, type_name, shape, Quantization.of(encoding))
        for (name, shape, _, encoding), type_name in described
    ]


def survey_source(source: _native.Source, limits: _native.Limits) -> Survey:
    kind, inputs, outputs, operators, missing, metadata = _native.survey(source, limits)
    return Survey(kind, _ports(inputs), _ports(outputs), dict(operators), missing, dict(metadata))


def survey(model: Model, *, limits: Limits | None = None) -> Survey:
    """Describes a model, from a path or from bytes, whether or not Ulna can run it."""
    return survey_source(source_of(model), native_limits(limits))


def convert(
    model: Model, target: str | os.PathLike[str] | BinaryIO, *, limits: Limits | None = None
) -> None:
    """Writes a model as a .ulna file: to a path, atomically, or to a buffered binary stream.

    A path may already hold a .ulna file, but no other kind.
    """
    place = os.fsencode(target) if isinstance(target, str | os.PathLike) else target
    _native.convert(source_of(model), native_limits(limits), place)
