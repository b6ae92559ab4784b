"""Cases for the operators that reshape, cut, join, pad and make tensors."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_cases import case
from tflite_cases_elementwise import broadcast_pair, narrowed
from tflite_writer import INT32, Encoding, options

NUMBERS = "float32, int8, uint8, int16, int32, int64"
ALL = f"{NUMBERS}, bool"


def move(draft, shape, *arguments, settings=None):
    x = draft.input(shape)
    draft.add([x, *arguments], x.encoding, settings)


@case("RESHAPE", ALL)
def reshape(draft):
    shape = draft.shape(1, 8)
    target = [1, *draft.random.permutation(shape).tolist()][-8:]
    target[draft.between(0, len(target) - 1)] = -1
    if draft.flip():
        move(draft, shape, draft.integers(target))
    else:
        move(draft, shape, settings=options("Reshape", newShape=target))


@case("SQUEEZE", ALL)
def squeeze(draft):
    shape = [draft.pick(1, size) for size in draft.shape(0, 8)]
    axes = [axis - draft.pick(0, len(shape)) for axis, size in enumerate(shape) if size == 1]
    move(draft, shape, settings=options("Squeeze", squeezeDims=axes[: draft.between(0, 2)]))


@case("EXPAND_DIMS", ALL)
def expand_dims(draft):
    shape = draft.shape(0, 7)
    axis = draft.axis(len(shape) + 1)
    move(draft, shape, draft.pick(axis, [axis]))


@case("TRANSPOSE", ALL)
def transpose(draft):
    shape = draft.shape(1, 6)
    order = [axis - draft.pick(0, 0, len(shape)) for axis in draft.random.permutation(len(shape))]
    move(draft, shape, draft.integers(order))


@case("TILE", ALL)
def tile(draft):
    shape = draft.shape(1)
    move(draft, shape, draft.integers(draft.random.integers(1, 4, len(shape)), "int32", "int64"))


@case("BROADCAST_TO", ALL)
def broadcast_to(draft):
    shape = draft.shape(1, 8)
    move(draft, narrowed(draft, shape), draft.integers(shape, "int32", "int64"))


@case("BROADCAST_ARGS", "int32, int64")
def broadcast_args(draft):
    shapes = [draft.graph.input(shape or [1], draft.encoding()) for shape in broadcast_pair(draft)]
    draft.add(shapes, draft.encoding())


@case("SLICE", ALL)
def slice_(draft):
    shape = draft.shape(1, 5)
    begin = [draft.between(0, size - 1) for size in shape]
    sizes = [draft.pick(-1, draft.between(1, room)) for room in np.subtract(shape, begin)]
    kind = draft.pick("int32", "int64")
    move(draft, shape, draft.integers(begin, kind), draft.integers(sizes, kind))


def mask(flags):
    return sum(int(flag) << place for place, flag in enumerate(flags))


@case("STRIDED_SLICE", ALL)
def strided_slice(draft):
    """Bounds may be negative or out of range, and the result empty."""
    shape = draft.shape(1, 5)
    shrinks = [draft.between(0, 4) == 0 for _ in shape]
    strides = [1 if shrink else draft.pick(1, 1, 2, 3, -1, -2) for shrink in shrinks]
    begin = [
        draft.axis(size + 2 * (not shrink)) for size, shrink in zip(shape, shrinks, strict=True)
    ]
    end = [
        start + stride * draft.between(1, 6) for start, stride in zip(begin, strides, strict=True)
    ]
    settings = options(
        "StridedSlice",
        beginMask=mask(draft.flip() and not shrink for shrink in shrinks),
        endMask=mask(draft.flip() for _ in shape),
        shrinkAxisMask=mask(shrinks),
    )
    move(draft, shape, draft.integers(begin), draft.integers(end), strides, settings=settings)


@case("STRIDED_SLICE", "float32")
def strided_slice_with_ellipsis_and_new_axes(draft):
    ellipsis, new_axis = draft.random.permutation(3)[:2].tolist()
    settings = options("StridedSlice", ellipsisMask=1 << ellipsis, newAxisMask=1 << new_axis)
    move(
        draft,
        [3, 4, 5, 6][: draft.between(2, 4)],
        [1, 1, 1],
        [3, 3, 3],
        [1, 1, 1],
        settings=settings,
    )


@case("STRIDED_SLICE", "float32")
def strided_slice_by_offsets(draft):
    begin = draft.integers([draft.between(0, 3), draft.between(0, 3)])
    move(
        draft,
        [7, 8],
        begin,
        [2, 4],
        [1, draft.pick(1, 2)],
        settings=options("StridedSlice", offset=True),
    )


@case("CONCATENATION", ALL)
def concatenation(draft):
    """Only uint8 inputs may be quantised unlike the result."""
    shape, encoding = draft.shape(1, 6), draft.encoding()
    axis = draft.axis(len(shape))
    parts = []
    for _ in range(draft.between(1, 4)):
        shape[axis] = draft.between(0 if parts else 1, 5)
        parts.append(draft.input(shape, encoding=None if draft.kind == "uint8" else encoding))
    draft.add(parts, encoding, options("Concatenation", axis=axis))


@case("PACK", NUMBERS)
def pack(draft):
    shape, encoding = draft.shape(), draft.encoding()
    parts = [draft.input(shape, encoding=encoding) for _ in range(draft.between(1, 4))]
    draft.add(
        parts, encoding, options("Pack", valuesCount=len(parts), axis=draft.axis(len(shape) + 1))
    )


@case("UNPACK", "float32, int8, uint8, int16, int32, bool")
def unpack(draft):
    shape = draft.shape(1)
    x, axis = draft.input(shape), draft.axis(len(shape))
    draft.add([x], [x.encoding] * shape[axis], options("Unpack", num=shape[axis], axis=axis))


@case("TRANSPOSE", "float32, int8")
def transpose_of_rank_8(draft):
    x, order = draft.input(draft.random.integers(1, 4, 8)), draft.random.permutation(8)
    draft.add([x, draft.integers(order)], x.encoding)
    draft.expected = [x.data.transpose(order)]


@case("SPLIT", "float32, int8, uint8, int16, int32")
def split(draft):
    shape, count = draft.shape(1), draft.between(1, 4)
    axis = draft.axis(len(shape))
    shape[axis] *= count
    x = draft.input(shape)
    draft.add([draft.integers(axis), x], [x.encoding] * count, options("Split", numSplits=count))


@case("SPLIT_V", NUMBERS)
def split_v(draft):
    shape = draft.shape(1)
    axis = draft.axis(len(shape))
    sizes = [draft.between(1, 4) for _ in range(draft.between(1, 4))]
    shape[axis] = sum(sizes)
    if draft.flip():
        sizes[draft.axis(len(sizes))] = -1
    x = draft.input(shape)
    settings = options("SplitV", numSplits=len(sizes))
    draft.add([x, draft.integers(sizes), draft.integers(axis)], [x.encoding] * len(sizes), settings)


@case("PAD PADV2", ALL)
def pad(draft):
    x = draft.input(draft.shape(1, 5))
    inputs = [x, draft.integers(draft.random.integers(0, 3, [x.data.ndim, 2]), "int32", "int64")]
    if draft.operator == "PADV2":
        inputs.append(draft.operand(draft.pick([], [1]), encoding=x.encoding))
    draft.add(inputs, x.encoding)


@case("MIRROR_PAD", NUMBERS)
def mirror_pad(draft):
    shape, symmetric = draft.shape(1), draft.between(0, 1)
    pads = [[draft.between(0, size - 1 + symmetric) for _ in "ab"] for size in shape]
    move(
        draft,
        shape,
        draft.integers(pads, "int32", "int64"),
        settings=options("MirrorPad", mode=symmetric),
    )


@case("REVERSE_V2", ALL)
def reverse(draft):
    """LiteRT takes only neighbouring axes."""
    shape = draft.shape(1, 6)
    first = draft.between(0, len(shape) - 1)
    move(draft, shape, list(range(first, draft.between(first + 1, len(shape)))))


@case("FILL", "float32, int8, int16, int32, int64, bool")
def fill(draft):
    value = draft.input([])
    draft.add([draft.integers(draft.shape(1, 6), "int32", "int64"), value], value.encoding)


@case("RANGE", "float32, int32, int64")
def range_(draft):
    step = draft.pick(-3, -1, 1, 2) * (0.75 if draft.type == "float32" else 1)
    start = draft.between(-5, 5)
    limit = start + np.sign(step) * draft.between(0, 20)
    add = draft.pick(draft.graph.input, draft.graph.constant)
    draft.add([add(number, draft.encoding()) for number in (start, limit, step)], draft.encoding())


@case("SHAPE", ALL)
def shape_(draft):
    result, code = draft.pick((INT32, 2), (Encoding("int64"), 4))
    draft.add([draft.input(draft.shape(0, 8))], result, options("Shape", outType=code))


@case("RANK", ALL)
def rank(draft):
    draft.add([draft.input(draft.shape(0, 8))], INT32)


def index_vector(values, kind):
    vector = getattr(schema, f"{kind}VectorT")()
    vector.values = values
    return getattr(schema.SparseIndexVector, f"{kind}Vector"), vector


def compress(array, is_sparse, index_kind):
    """The levels of an array that is walked in its own order, and the elements that they keep."""
    levels, entries = [], [array]
    for extent, sparse in zip(array.shape, is_sparse, strict=True):
        kept = [[i for i in range(extent) if not sparse or entry[i].any()] for entry in entries]
        entries = [entry[i] for entry, places in zip(entries, kept, strict=True) for i in places]
        level = schema.DimensionMetadataT()
        level.format, level.denseSize = int(sparse), 0 if sparse else extent
        if sparse:
            segments = np.cumsum([0, *map(len, kept)]).tolist()
            places = [place for each in kept for place in each]
            level.arraySegmentsType, level.arraySegments = index_vector(segments, "Int32")
            level.arrayIndicesType, level.arrayIndices = index_vector(places, index_kind)
        levels.append(level)
    return levels, np.array(entries, array.dtype)


def sparse_constant(draft):
    """A constant with its axes in any order, and perhaps in blocks along one of them."""
    shape, encoding = (
        draft.shape(2),
        Encoding("int8", 0.05) if draft.is_quantized else draft.encoding(),
    )
    rank, block = len(shape), draft.pick(1, 2, 4)
    axis = draft.between(0, rank - 1)
    outer = shape.copy()
    shape[axis] *= block
    dense = encoding.encode(draft.values(shape) * (draft.random.random(shape) < 0.3))
    dense.flat[0] = 1
    order = draft.random.permutation(rank).tolist()
    is_sparse = [draft.flip() for _ in order]
    if block > 1:
        cut = dense.reshape([*outer[: axis + 1], block, *outer[axis + 1 :]])
        dense, order, is_sparse = (
            np.moveaxis(cut, axis + 1, -1),
            [*order, rank],
            [*is_sparse, False],
        )
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap = order, [axis] * (block > 1)
    index_kind = draft.pick("Int32", "Uint16", "Uint8")
    sparsity.dimMetadata, elements = compress(dense.transpose(order), is_sparse, index_kind)
    tensor = draft.graph.tensor(encoding, shape, sparsity=sparsity)
    tensor.data = elements
    return tensor


@case("DENSIFY", "float32, float16, int8")
def densify(draft):
    sparse = sparse_constant(draft)
    draft.add([sparse], draft.graph.tensor(sparse.encoding, sparse.table.shape))
