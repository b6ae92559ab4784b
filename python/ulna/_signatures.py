"""Matching what a caller gives to what a model takes. A run needs none of it for exact arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ulna._errors import InvalidArgumentError
from ulna._tensors import Quantization, TensorInfo

if TYPE_CHECKING:
    from ulna import _native

Feed: TypeAlias = Mapping[str, Any] | Sequence[Any]

Value = TypeVar("Value")

MAX_RANK = 8


def quoted(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


class Index(dict[Any, Value]):
    """A dict whose missing key is the caller's mistake."""

    def __init__(self, role: str, entries: Mapping[Any, Value], choices: Sequence[str]) -> None:
        super().__init__(entries)
        self.role = role
        self.choices = choices

    def __missing__(self, name: object) -> Value:
        raise InvalidArgumentError(
            f"the model has no {self.role} {name!r}; it has {quoted(self.choices)}"
        )


class Ports:
    """A signature's inputs or outputs, found by their tensors' names or the signature's keys."""

    def __init__(self, role: str, ports: _native.Ports) -> None:
        self._role = role
        self._ports = ports
        self._by_name: dict[str, int] = {}
        for position, (_, description) in enumerate(ports):
            name = description[0]
            while name in self._by_name:  # A file need not name its tensors apart.
                name += f"#{position}"
            self._by_name[name] = position
        self.names = tuple(self._by_name)

    @cached_property
    def tensors(self) -> list[TensorInfo]:
        return [
            TensorInfo(name, shape, dtype, Quantization.of(encoding))
            for name, (_, (_, shape, dtype, encoding)) in zip(self.names, self._ports, strict=True)
        ]

    @property
    def keys(self) -> list[str]:
        return [key for key, _ in self._ports]

    @cached_property
    def positions(self) -> Index[int]:
        by_key = {key: position for position, key in enumerate(self.keys)}
        return Index(self._role, by_key | self._by_name, self.names)

    def by_position(self, values: Mapping[str, Any]) -> dict[int, Any]:
        given = {self.positions[name]: value for name, value in values.items()}
        if len(given) != len(values):
            raise InvalidArgumentError(f"one {self._role} is given twice among {quoted(values)}")
        return given


class Signature:
    """One way to call a model."""

    def __init__(self, index: int, name: str, inputs: _native.Ports, outputs: _native.Ports):
        self.index = index
        self.name = name
        self.inputs = Ports("input", inputs)
        self.outputs = Ports("output", outputs)

    def in_order(self, feed: Feed) -> list[Any]:
        """The feed's values, one for each input."""
        if isinstance(feed, Mapping):
            given = self.inputs.by_position(feed)
            if missing := [name for at, name in enumerate(self.inputs.names) if at not in given]:
                raise InvalidArgumentError(f"no value was given for input {quoted(missing)}")
            return [given[position] for position in sorted(given)]
        if not isinstance(feed, list | tuple):
            raise InvalidArgumentError(
                f"inputs are given as a dict by name or a list in order, not {type(feed).__name__}"
            )
        if len(feed) != len(self.inputs.names):
            raise InvalidArgumentError(
                f"{len(feed)} inputs were given; the model takes {quoted(self.inputs.names)}"
            )
        return list(feed)

    def conform(self, values: Iterable[Any]) -> list[NDArray[Any]]:
        """The values as dense arrays of the inputs' types."""
        return list(map(_as_array, values, self.inputs.tensors))

    def targets(self, out: Feed | None, positions: list[int] | None) -> list[Any]:
        """The caller's array or None for each output. A list follows the outputs asked for."""
        every = range(len(self.outputs.names))
        if out is None or isinstance(out, Mapping):
            given = self.outputs.by_position(out or {})
        elif isinstance(out, list | tuple) and len(out) == len(positions or every):
            given = dict(zip(positions or every, out, strict=True))
        else:
            raise InvalidArgumentError(
                "`out` is a dict by name, or a list with an array or None for each output asked for"
            )
        return [given.get(position) for position in every]


def check_apart(inputs: list[NDArray[Any]], targets: Iterable[object]) -> None:
    """A layer may write an output before another has read the inputs."""
    others = list(inputs)
    for target in targets:
        if isinstance(target, np.ndarray):
            if any(np.may_share_memory(target, other) for other in others):
                raise InvalidArgumentError("an array in `out` overlaps an input or another output")
            others.append(target)


def index_signatures(described: list[tuple[str, _native.Ports, _native.Ports]]) -> Index[Signature]:
    """By name, with the main one under None too."""
    signatures = [Signature(index, *each) for index, each in enumerate(described)]
    by_name: dict[str | None, Signature] = {None: signatures[0]}
    for signature in signatures:
        by_name.setdefault(signature.name, signature)
    return Index("signature", by_name, [each.name for each in signatures])


def _as_array(value: Any, wanted: TensorInfo) -> NDArray[Any]:
    try:
        speaks_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if speaks_only_dlpack else np.asarray(value)
    except ValueError as error:
        raise InvalidArgumentError(f"input {wanted.name!r} is not an array: {error}") from error
    if array.ndim > MAX_RANK:
        raise InvalidArgumentError(f"input {wanted.name!r} has more than {MAX_RANK} dimensions")
    if type(value) in (list, tuple, range, bool, int, float) and not _holds_arrays(value):
        array = _from_numbers(array, wanted)
    elif not np.can_cast(array.dtype, wanted.dtype, "equiv"):
        raise _wrong_type(array, wanted)
    return np.require(array, wanted.dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _holds_arrays(value: Any) -> bool:
    """A list of arrays, such as [image], has their dtype, and is no freer to change it."""
    if isinstance(value, list | tuple):
        return any(_holds_arrays(item) for item in value if type(item) not in (int, float))
    return isinstance(value, np.ndarray)


def _from_numbers(array: NDArray[Any], wanted: TensorInfo) -> NDArray[Any]:
    """Python's numbers have no width, so they take the input's: floats round, integers must fit."""
    kinds = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}[wanted.dtype.kind]
    if array.size > 0 and array.dtype.kind not in kinds:
        raise _wrong_type(array, wanted)
    with np.errstate(over="ignore"):
        narrowed = array.astype(wanted.dtype)
    lost = np.isinf(narrowed) & ~np.isinf(array) if wanted.dtype.kind == "f" else narrowed != array
    if lost.any():
        raise InvalidArgumentError(
            f"input {wanted.name!r} is {wanted.dtype}, which cannot hold {array[lost][0]}"
        )
    return narrowed


def _wrong_type(array: NDArray[Any], wanted: TensorInfo) -> InvalidArgumentError:
    remedy = (
        f"convert it with .astype(numpy.{wanted.dtype})"
        if wanted.quantization is None
        else "it is quantised, and .quantize() on its entry in get_inputs() encodes real numbers"
    )
    return InvalidArgumentError(
        f"input {wanted.name!r} must be {wanted.dtype}, not {array.dtype}; {remedy}"
    )
