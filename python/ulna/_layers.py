"""What a run reports of each layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ulna._tensors import Quantization, Tensor

if TYPE_CHECKING:
    from ulna._native import Arrays, Description, Observer, Step


@dataclass(frozen=True, eq=False)
class Layer:
    """One step of a run: a layer of the model, or several that a back end fused.

    The arrays are copies, safe to keep. Later layers read whatever the callback has written into
    an output's `data` by the time it returns.
    """

    name: str
    operator: str
    backend: str
    kernel: str
    nanoseconds: int
    multiply_adds: int
    nbytes: int
    inputs: list[Tensor]
    outputs: list[Tensor]


def _tensors(descriptions: list[Description], arrays: Arrays) -> list[Tensor]:
    return [
        Tensor(name, shape, dtype, Quantization.of(encoding), data)
        for (name, shape, dtype, encoding), data in zip(descriptions, arrays, strict=True)
    ]


def observer_for(on_layer: Callable[[Layer], object]) -> Observer:
    def observe(
        step: Step,
        inputs: list[Description],
        input_data: Arrays,
        outputs: list[Description],
        output_data: Arrays,
    ) -> None:
        on_layer(Layer(*step, _tensors(inputs, input_data), _tensors(outputs, output_data)))

    return observe
