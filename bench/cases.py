"""A model with seeded inputs of fixed shapes, the same for every engine."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ulna
from bench.noise import smooth_noise

SETTINGS = tomllib.loads(Path(__file__).with_name("inputs.toml").read_text())
OPEN_DIMENSION = 224
INDEX_LIMIT = 10  # Plain integers are mostly indices, so they stay small.


@dataclass(frozen=True)
class Case:
    path: Path
    inputs: dict[str, NDArray[Any]]
    precision: str = "fp32"
    named_sizes: dict[str, int] = field(default_factory=dict)  # for engines that fix shapes so

    def open(self, threads: int, **options: Any) -> ulna.InferenceSession:
        shapes = {name: array.shape for name, array in self.inputs.items()}
        return ulna.InferenceSession(
            self.path, threads=threads, precision=self.precision, input_shapes=shapes, **options
        )

    def nudged(self) -> "Case":
        """With half the elements of each 8-bit input moved by one step."""
        random = np.random.default_rng(0)
        inputs = {
            name: x ^ random.integers(0, 2, x.shape, x.dtype) if x.itemsize == 1 else x
            for name, x in self.inputs.items()
        }
        return replace(self, inputs=inputs)


@dataclass(frozen=True)
class Runner:
    """`run` is what is timed. It leaves outputs in NumPy's reach, and `read` finds them there."""

    run: Callable[[], Any]
    read: Callable[[Any], Sequence[NDArray[Any]]] = list


def _fixed_shape(info: ulna.TensorInfo) -> list[int]:
    if info.shape is None:
        raise ValueError(f"input {info.name!r} has no rank; give its shape in bench/inputs.toml")
    return [
        size if size is not None else OPEN_DIMENSION if axis > 0 else 1
        for axis, size in enumerate(info.shape)
    ]


def seeded_input(
    info: ulna.TensorInfo, random: np.random.Generator, setting: Mapping[str, Any]
) -> NDArray[Any]:
    shape = setting.get("shape") or _fixed_shape(info)
    if "value" in setting:
        return np.full(shape, setting["value"], info.dtype)
    if info.dtype.kind == "f":
        return smooth_noise(shape, random).astype(info.dtype)
    if info.quantization is None and info.dtype != np.uint8:
        return random.integers(0, INDEX_LIMIT, shape).astype(info.dtype)
    limits = np.iinfo(info.dtype)
    return np.interp(smooth_noise(shape, random), [0, 1], [limits.min, limits.max]).astype(
        info.dtype
    )


def make_case(path: Path) -> Case:
    random = np.random.default_rng(0)
    settings = SETTINGS.get(path.name, {})
    inputs = ulna.InferenceSession(path, threads=1).get_inputs()
    return Case(
        path,
        {each.name: seeded_input(each, random, settings.get(each.name, {})) for each in inputs},
    )
