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
QUANTIZED_BOUND = 0.25  # Roundings compound: LiteRT's own kernels differ by tens of steps.
ABSOLUTE_BOUND = 1e-5


def _error(actual: NDArray[Any], expected: NDArray[Any], info: ulna.TensorInfo) -> float:
    """Relative, in the L2 norm, past one step; for plain integers, the share that differ."""
    if info.quantization is None and info.dtype.kind != "f":
        return float(np.mean(actual != expected))
    slack = ABSOLUTE_BOUND if info.quantization is None else info.quantization.scales.max()
    real, wanted = (info.dequantize(each).astype(np.float64) for each in (actual, expected))
    excess = np.maximum(np.abs(real - wanted) - slack, 0)
    size = np.max([np.linalg.norm(real), np.linalg.norm(wanted), ABSOLUTE_BOUND])
    return float(np.linalg.norm(excess) / size)


def difference(actual: Outputs, expected: Outputs, workload: Workload) -> str | None:
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, not {len(expected)}"
    for one, other, info in zip(actual, expected, workload.outputs, strict=True):
        if one.shape != other.shape:
            return f"{info.name} has shape {one.shape}, not {other.shape}"
        float_bound = HALF_BOUND if info.dtype == np.float16 else FLOAT_BOUND
        bound = QUANTIZED_BOUND if workload.is_quantized else float_bound
        if one.size > 0 and not (error := _error(one, other, info)) <= bound:
            return f"{info.name} is off by {error:.2g}, past {bound:g}"
    return None


def find_wrong(results: Mapping[str, Outputs], workload: Workload) -> dict[str, str]:
    """The engines that differ from the one with which fewest differ, the earliest on a tie."""

    def dissent(standard: str) -> dict[str, str]:
        return {
            engine: f"differs from {standard}: {found}"
            for engine, outputs in results.items()
            if (found := difference(outputs, results[standard], workload))
        }

    return min(map(dissent, results), key=len, default={})
