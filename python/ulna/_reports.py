"""What a session reports of its graph, and of how it differs from another back end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ulna._tensors import TensorInfo

if TYPE_CHECKING:
    from ulna import _native


@dataclass(frozen=True, eq=False)
class Node:
    """A primitive, under the name and operator of the layer that it came from.

    `backend` is None while its shapes are open, and in a report from before the rewrites.
    """

    name: str
    operator: str
    primitive: str
    attributes: str
    depth: int
    backend: str | None
    reason: str
    multiply_adds: int
    outputs: list[TensorInfo]


@dataclass(frozen=True, eq=False)
class Report:
    """A graph of primitives. `dot` draws it in Graphviz's language."""

    nodes: list[Node]
    open_node_count: int
    multiply_adds: int
    constant_bytes: int
    dot: str

    @staticmethod
    def of(described: _native.Report) -> Report:
        nodes, totals = described
        return Report(
            [Node(*facts, list(map(TensorInfo.of, outputs))) for facts, outputs in nodes], *totals
        )


@dataclass(frozen=True)
class Deviation:
    """How far a tensor lies from the baseline's. `steps` is `largest` in an integer's own units."""

    relative: float
    largest: float
    steps: float
    nan_count: int


@dataclass(frozen=True, eq=False)
class Difference:
    """One output of one step or, where `operator` is None, one of the model's outputs.

    `end_to_end` inherits the errors of earlier layers, and `isolated` has the step fed the
    baseline's inputs. Either is None where it could not be measured.
    """

    name: str
    operator: str | None
    backend: str | None
    kernel: str | None
    diverges: bool
    baseline_nan_count: int
    tensor: TensorInfo
    end_to_end: Deviation | None
    isolated: Deviation | None


def comparer_for(on_difference: Callable[[Difference], object]) -> _native.Comparer:
    def compare(
        facts: _native.Verdict,
        tensor: _native.Description,
        end_to_end: _native.Figures | None,
        isolated: _native.Figures | None,
    ) -> None:
        whole, own = (None if each is None else Deviation(*each) for each in (end_to_end, isolated))
        on_difference(Difference(*facts, TensorInfo.of(tensor), whole, own))

    return compare
