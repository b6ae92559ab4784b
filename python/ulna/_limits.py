"""What a model may ask of the machine."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from ulna._errors import InvalidArgumentError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """None stands for a default, which is far above real models.

    Attributes:
        memory: bytes that a session and its copies hold at once. Mapped files, the arrays that a
            run takes and returns, and a device's memory are not counted.
        tensor_size: bytes of any one tensor.
        nodes: primitives in the model.
        nesting: the depth of control flow and calls.
        expansion: bytes that loading may take beyond what the file's size accounts for.
        folding: steps that may be spent on constants before the first run, beyond the same.
    """

    memory: int | None = None
    tensor_size: int | None = None
    nodes: int | None = None
    nesting: int | None = None
    expansion: int | None = None
    folding: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | np.integer) and value > 0):
                raise InvalidArgumentError(
                    f"the limit on {name} is a whole number above zero, or None; {value!r} is not"
                )


_DEFAULTS = (0,) * len(vars(Limits()))


def native_limits(limits: Limits | None) -> tuple[int, ...]:
    """In the order of `ulna_limits`, with 0 for a default."""
    if limits is None:
        return _DEFAULTS
    return tuple(min(value or 0, sys.maxsize) for value in vars(limits).values())
