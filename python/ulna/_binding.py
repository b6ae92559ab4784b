"""ONNX Runtime's OrtValue and IOBinding, for arrays on the host. A run uses them where they lie."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ulna._errors import InvalidArgumentError, UnsupportedError
from ulna._tensors import TensorInfo

if TYPE_CHECKING:
    from ulna._onnxruntime import RunOptions
    from ulna._session import InferenceSession

# By their numbers in ONNX's TensorProto.
_ONNX_TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
_ONNX_TYPES |= {11: "f8", 12: "u4", 13: "u8"}


def _dtype_of(element_type: DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _ONNX_TYPES:
        raise UnsupportedError(f"NumPy has no type for ONNX's type {element_type}")
    return np.dtype(_ONNX_TYPES[element_type])


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(
            f'Ulna has no {device_type!r} memory: give "cpu", or see the session\'s to_device()'
        )


def _array_at(address: int, shape: Sequence[int], element_type: DTypeLike | int) -> NDArray[Any]:
    dtype = _dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if not address and size > 0:
        raise InvalidArgumentError("buffer_ptr is null")
    memory = (ctypes.c_byte * size).from_address(address) if size > 0 else bytearray()
    return np.ndarray(shape, dtype, memoryview(memory))


class OrtValue:
    """A NumPy array under ONNX Runtime's names. It shares a row-major array's memory."""

    def __init__(self, array: ArrayLike) -> None:
        self._array: NDArray[Any] = np.asarray(array, order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls, array: ArrayLike, /, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        _require_host(device_type)
        return cls(array)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> OrtValue:
        _require_host(device_type)
        return cls(np.zeros(shape, _dtype_of(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._array, dtype, copy=copy)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return TensorInfo("", None, self._array.dtype, None).type

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, data: ArrayLike) -> None:
        given = np.asarray(data)
        if (given.dtype, given.size) != (self._array.dtype, self._array.size):
            raise InvalidArgumentError(
                f"{given.dtype}{list(given.shape)} cannot fill {self._array.dtype}{self.shape()}"
            )
        self._array[...] = given.reshape(self._array.shape)


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`, which gives those outputs that are bound.

    Memory that is given by its address must outlive the binding.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, ArrayLike] = {}
        self._targets: dict[str, NDArray[Any] | None] = {}
        self._outputs: list[NDArray[Any]] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_host(device_type)
        self._inputs[name] = _array_at(buffer_ptr, shape, element_type)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run makes a new array."""
        _require_host(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgumentError("buffer_ptr needs element_type and shape")
        else:
            self._targets[name] = _array_at(buffer_ptr, shape, element_type)

    def get_outputs(self) -> list[OrtValue]:
        return list(map(OrtValue, self._outputs))

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [output.copy() for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._outputs = []

    def synchronize_inputs(self) -> None:
        """The host's memory needs none."""

    def synchronize_outputs(self) -> None:
        """The host's memory needs none."""

    def _run(self, session: InferenceSession, options: RunOptions | None) -> None:
        if not self._targets:
            raise InvalidArgumentError("no output is bound")
        self._outputs = session.run(list(self._targets), self._inputs, options, out=self._targets)
