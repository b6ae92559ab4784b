"""Descriptions of tensors, and the meaning of quantised numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ulna._errors import InvalidArgumentError

if TYPE_CHECKING:
    from ulna._native import Description, Encoding


@dataclass(frozen=True, eq=False)
class Quantization:
    """An integer q stands for (q - zero_point) * scale.

    There is one scale and zero point for the whole tensor, or one for each slice of `axis`.
    """

    scales: NDArray[np.float32]
    zero_points: NDArray[np.int32]
    axis: int

    @staticmethod
    def of(encoding: Encoding | None) -> Quantization | None:
        return None if encoding is None else Quantization(*encoding)

    @property
    def scale(self) -> float:
        """The only scale; a ValueError if there are several."""
        return self.scales.item()

    @property
    def zero_point(self) -> int:
        """The only zero point; a ValueError if there are several."""
        return self.zero_points.item()

    def broadcast(self, rank: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The scales and zero points, shaped to broadcast over an array of that rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scales.reshape(shape), self.zero_points.reshape(shape)


@dataclass(frozen=True, eq=False)
class TensorInfo:
    """A dimension that only a run's inputs settle is None, as is a shape of unknown rank."""

    name: str
    shape: list[int | None] | None
    dtype: np.dtype[Any]
    quantization: Quantization | None

    @staticmethod
    def of(description: Description) -> TensorInfo:
        name, shape, dtype, encoding = description
        return TensorInfo(name, shape, dtype, Quantization.of(encoding))

    @property
    def type(self) -> str:
        """The dtype as ONNX Runtime spells it, such as "tensor(float)"."""
        name = {"float32": "float", "float64": "double"}.get(self.dtype.name, self.dtype.name)
        return f"tensor({name})"

    def quantize(self, real: ArrayLike) -> NDArray[Any]:
        """The nearest elements of this tensor to real numbers; integers saturate."""
        values = np.asarray(real)
        if self.dtype.kind in "iu" and values.dtype.kind == "f" and np.isnan(values).any():
            raise InvalidArgumentError(f"{self.name!r} is {self.dtype}, which cannot hold NaN")
        if self.quantization is not None:
            scales, zero_points = self.quantization.broadcast(values.ndim)
            values = np.rint(values / scales) + zero_points
        if values.dtype.kind == "f" and self.dtype.kind in "iu":
            values = np.rint(values, dtype=np.float64)
        if self.dtype.kind in "iu" and not np.can_cast(values.dtype, self.dtype):
            values = np.clip(values, np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return np.asarray(values, dtype=self.dtype)

    def dequantize(self, elements: ArrayLike) -> NDArray[Any]:
        """The real numbers that elements of this tensor stand for."""
        values = np.asarray(elements)
        if self.quantization is None:
            return values
        scales, zero_points = self.quantization.broadcast(values.ndim)
        return np.asarray((values.astype(np.int64) - zero_points) * scales, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Tensor(TensorInfo):
    """An input or output of a layer. An input that is absent, or was overwritten, has no data."""

    data: NDArray[Any] | None
