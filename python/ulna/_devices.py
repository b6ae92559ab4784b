"""OpenCL devices, and arrays that stay on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulna import _native


@dataclass(frozen=True)
class Device:
    """`refusal` says why Ulna cannot use it, and is None if it can."""

    name: str
    kind: str
    platform: str
    version: str
    driver: str
    memory_bytes: int
    compute_units: int
    is_default: bool
    refusal: str | None


def devices() -> list[Device]:
    """The OpenCL devices, in the order in which a session's `device` numbers them."""
    return [Device(*each) for each in _native.list_devices()]


class DeviceArray:
    """An array on a session's device, from `to_device`: an input for `run`, or a part of its `out`.

    It serves one thread at a time.
    """

    def __init__(self, plan: _native.Plan, array: NDArray[Any]) -> None:
        self._buffer = _native.create_buffer(plan, array.nbytes)
        _native.copy_buffer(self._buffer, array, True)
        # A run checks this in the array's place. Its pages are never touched, so it takes no room.
        self._stand_in: NDArray[Any] = np.empty(array.shape, array.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stand_in.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stand_in.dtype

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        array = np.empty_like(self._stand_in)
        _native.copy_buffer(self._buffer, array, False)
        return array


def on_host(value: Any) -> Any:
    return value._stand_in if isinstance(value, DeviceArray) else value


def buffer_of(value: object) -> _native.Buffer | None:
    return value._buffer if isinstance(value, DeviceArray) else None
