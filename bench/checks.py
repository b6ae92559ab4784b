"""Whether engines gave the same answer, closely enough for their times to be compared.

This catches an engine that computes something else. The tests hold Ulna to the far tighter
numerical contract, which for a quantised model can be checked only layer by layer.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import ulna
from bench.workload import Workload

Outputs: TypeAlias = Sequence[NDArray[Any]]

FLOAT_BOUND = 1e-3
HALF_BOUND = 2e-2
BF16_BOUND = 5e-2  # The numerical contract's own.
QUANTIZED_BOUND = 0.2
WIDEST_BOUND = 0.9  # An output of zeros is off by 1.
ABSOLUTE_BOUND = 1e-5


def _error(actual: NDArray[Any], expected: NDArray[Any], info: ulna.TensorInfo) -> float:
    """Relative, in the L2 norm, past one step; for plain integers, the share that differ."""
    if info.quantization is None and info.dtype.kind != "f":
        return np.count_nonzero(actual != expected) / max(actual.size, 1)
    slack = ABSOLUTE_BOUND if info.quantization is None else info.quantization.scales.max()
    real, wanted = (info.dequantize(each).astype(np.float64) for each in (actual, expected))
    excess = np.maximum(np.abs(real - wanted) - slack, 0)
    size = np.max([np.linalg.norm(real), np.linalg.norm(wanted), ABSOLUTE_BOUND])
    return float(np.linalg.norm(excess) / size)


def bounds_for(workload: Workload, plain: Outputs = (), nudged: Outputs = ()) -> list[float]:
    """The error allowed in each output.

    Roundings compound in a quantised model, in some far more than in others. One engine's results
    for an input, and for that input nudged by a step, show how much.
    """
    if workload.integer_multiply_adds == 0:
        return [HALF_BOUND if x.dtype == np.float16 else FLOAT_BOUND for x in workload.outputs]
    bounds = [QUANTIZED_BOUND] * len(workload.outputs)
    for at, (one, other, info) in enumerate(zip(plain, nudged, workload.outputs, strict=False)):
        if one.shape == other.shape:
            bounds[at] = min(bounds[at] + 2 * _error(one, other, info), WIDEST_BOUND)
    return bounds


def find_differing(
    results: Mapping[str, Outputs],
    expected: Outputs,
    infos: Sequence[ulna.TensorInfo],
    bounds: Sequence[float],
) -> dict[str, str]:
    """How each engine that misses the expected outputs does so."""

    def difference(actual: Outputs) -> str | None:
        shapes = [[each.shape for each in outputs] for outputs in (actual, expected)]
        if shapes[0] != shapes[1]:
            return f"the shapes are {shapes[0]}, not {shapes[1]}"
        for one, other, info, bound in zip(actual, expected, infos, bounds, strict=False):
            if not (error := _error(one, other, info)) <= bound:
                return f"{info.name} is off by {error:.2g}, past {bound:.2g}"
        return None

    return {engine: found for engine, outputs in results.items() if (found := difference(outputs))}


def find_wrong(
    results: Mapping[str, Outputs], infos: Sequence[ulna.TensorInfo], bounds: Sequence[float]
) -> dict[str, str]:
    """The engines that differ from the one with which fewest differ, the earliest on a tie."""
    fewest: dict[str, str] | None = None
    for standard, expected in results.items():
        differing = find_differing(results, expected, infos, bounds)
        if fewest is None or len(differing) < len(fewest):
            fewest = {name: f"differs from {standard}: {how}" for name, how in differing.items()}
        if not fewest:
            break
    return fewest or {}
