"""Cases for the general operators on windows, which come from StableHLO."""

import numpy as np
from ai_edge_litert.schema_py_generated import ReduceWindowFunction

from tflite_cases import case
from tflite_cases_control import binary, called
from tflite_cases_movement import move
from tflite_writer import INT32, INT64, options


@case("DILATE", "float32, int32")
def dilate(draft):
    shape = draft.shape(1)
    move(draft, shape, draft.integers(draft.random.integers(1, 4, len(shape))), draft.operand([]))


@case("STABLEHLO_PAD", "float32, int32")
def stablehlo_pad(draft):
    shape = [size + 2 for size in draft.shape(1, 3)]
    before, after = draft.random.integers(-1, 3, [2, len(shape)]).tolist()
    between = draft.random.integers(0, 3, len(shape)).tolist()
    settings = options(
        "StablehloPad", edgePaddingLow=before, edgePaddingHigh=after, interiorPadding=between
    )
    move(draft, shape, draft.operand([]), settings=settings)


def windows(draft):
    """A shape, and the sizes, strides and dilations of windows that fit in it."""
    sizes, strides, dilations = draft.random.integers(1, 3, [3, draft.between(1, 4)])
    shape = (sizes - 1) * dilations + draft.random.integers(2, 6, len(sizes))
    return shape, sizes, strides, dilations


def combining(draft, *names):
    """The index of a sub-graph that applies one of those operators; None gives its second input."""
    name, scalar = draft.pick(*names), draft.graph.tensor(draft.encoding())
    return called(
        draft.model,
        [scalar, scalar],
        lambda graph, a, b: [binary(graph, name, a, b) if name else b],
    )


@case("REDUCE_WINDOW", "float32, int32, bool")
def reduce_window(draft):
    shape, *steps = windows(draft)
    names = ["ALL", "ANY"] if draft.kind == "bool" else ["ADD", "MUL", "MINIMUM", "MAXIMUM"]
    settings = options(
        "ReduceWindow", reduceFunction=getattr(ReduceWindowFunction, draft.pick(*names))
    )
    draft.add([draft.input(shape, -2, 2), draft.operand([]), *steps], draft.encoding(), settings)


@case("STABLEHLO_REDUCE_WINDOW", "float32, int32")
def padded_reduce_window(draft):
    shape, sizes, strides, dilations = windows(draft)
    settings = options(
        "StablehloReduceWindow",
        windowDimensions=sizes,
        windowStrides=strides,
        windowDilations=dilations,
        baseDilations=draft.random.integers(1, 3, len(shape)),
        padding=draft.random.integers(0, 3, 2 * len(shape)),
        bodySubgraphIndex=combining(draft, "STABLEHLO_ADD", "STABLEHLO_MAXIMUM", "MINIMUM"),
    )
    move(draft, shape, draft.operand([]), settings=settings)


class Addressing:
    """Random windows of a random shape, some of which start outside it."""

    def __init__(self, draft):
        self.shape = draft.shape(1, 3)
        rank = len(self.shape)
        self.collapsed = [axis for axis in range(rank) if draft.between(0, 2) == 0]
        self.sizes = [
            1 if axis in self.collapsed else draft.between(1, size)
            for axis, size in enumerate(self.shape)
        ]
        self.start_axes = draft.random.permutation(rank)[: draft.between(1, rank)].tolist()
        batch = [draft.between(1, 3) for _ in range(draft.between(1, 2))]
        starts = draft.random.integers(0, 4, [*batch, len(self.start_axes)])
        self.start_axis = draft.between(0, len(batch))
        self.starts = draft.graph.input(
            np.moveaxis(starts, -1, self.start_axis), draft.pick(INT32, INT64)
        )
        window = [size for axis, size in enumerate(self.sizes) if axis not in self.collapsed]
        places = range(len(batch) + len(window))
        self.window_axes = sorted(draft.random.permutation(places)[: len(window)].tolist())
        self.windows_shape = [
            (window if axis in self.window_axes else batch).pop(0) for axis in places
        ]


def gathered(x, address):
    """StableHLO's definition, a window at a time."""
    starts = np.moveaxis(address.starts.data, address.start_axis, -1)
    found = []
    for start in starts.reshape(-1, starts.shape[-1]):
        corner = np.zeros(x.ndim, int)
        corner[address.start_axes] = start
        corner = np.clip(corner, 0, np.subtract(x.shape, address.sizes))
        found.append(
            x[tuple(map(slice, corner, corner + address.sizes))].squeeze(tuple(address.collapsed))
        )
    stacked = np.reshape(found, starts.shape[:-1] + found[0].shape)
    return np.moveaxis(stacked, range(starts.ndim - 1, stacked.ndim), address.window_axes)


@case("STABLEHLO_GATHER", "float32, int32")
def gather_windows(draft):
    """LiteRT crashes on some of these."""
    address = Addressing(draft)
    settings = options(
        "StablehloGather",
        offsetDims=address.window_axes,
        collapsedSliceDims=address.collapsed,
        startIndexMap=address.start_axes,
        indexVectorDim=address.start_axis,
        sliceSizes=address.sizes,
    )
    x = draft.input(address.shape)
    draft.add([x, address.starts], x.encoding, settings)
    draft.expected = [gathered(x.data, address)]


@case("STABLEHLO_SCATTER", "float32, int32")
def scatter_windows(draft):
    address = Addressing(draft)
    name = draft.pick("STABLEHLO_ADD", "STABLEHLO_MAXIMUM", None)
    updates = draft.input(address.windows_shape)
    if name is None:  # which of two updates to one place wins is left open
        updates.data[...] = 9
    settings = options(
        "StablehloScatter",
        updateWindowDims=address.window_axes,
        insertedWindowDims=address.collapsed,
        scatterDimsToOperandDims=address.start_axes,
        indexVectorDim=address.start_axis,
        updateComputationSubgraphIndex=combining(draft, name),
    )
    move(draft, address.shape, address.starts, updates, settings=settings)
