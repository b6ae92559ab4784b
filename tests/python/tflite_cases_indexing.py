"""Cases for the operators that read or write at indices, or search for them."""

import numpy as np

from tflite_cases import case
from tflite_cases_movement import ALL, NUMBERS
from tflite_cases_products import weights
from tflite_writer import INT32, INT64, Encoding, options


def coordinates(draft, batch, shape):
    return np.stack([draft.random.integers(0, size, batch) for size in shape], -1)


@case("GATHER", ALL)
def gather(draft):
    shape = draft.shape(1)
    axis = draft.between(0, len(shape) - 1)
    batch_axes = draft.pick(0, draft.between(0, axis))
    indices = draft.random.integers(0, shape[axis], shape[:batch_axes] + draft.shape(0, 2))
    settings = options(
        "Gather",
        axis=axis - draft.pick(0, len(shape)),
        batchDims=batch_axes - draft.pick(0, indices.ndim * (indices.ndim > batch_axes)),
    )
    x = draft.input(shape)
    draft.add([x, draft.integers(indices, "int32", "int64", "int16")], x.encoding, settings)


@case("GATHER_ND", ALL)
def gather_nd(draft):
    shape = draft.shape(1)
    indices = coordinates(draft, draft.shape(0, 2), shape[: draft.between(1, len(shape))])
    x = draft.input(shape)
    draft.add([x, draft.integers(indices, "int32", "int64")], x.encoding)


@case("EMBEDDING_LOOKUP", "float32, dynamic int8, dynamic int4")
def embedding_lookup(draft):
    draft.relative = 1e-6  # no activation is quantised
    shape = [draft.between(2, 9), *draft.shape(0, 1), 2 * draft.between(1, 20)]
    rows = draft.graph.input(draft.random.integers(0, shape[0], draft.between(1, 7)), INT32)
    draft.add([rows, weights(draft, shape, 1, draft.pick(0, None))])


@case("EMBEDDING_LOOKUP_SPARSE", "float32")
def embedding_lookup_sparse(draft):
    shape, table = draft.shape(2, 3), draft.operand([6, *draft.shape(1, 2)])
    entries = np.unique(coordinates(draft, [7], shape), axis=0)
    rows = draft.integers(draft.random.integers(0, 6, len(entries)))
    inputs = [rows, draft.integers(entries), shape, draft.input([len(entries)], 0.5, 2), table]
    draft.add(
        inputs, table.encoding, options("EmbeddingLookupSparse", combiner=draft.between(0, 2))
    )


@case("HASHTABLE_LOOKUP", "float32, int32")
def hashtable_lookup(draft):
    keys = np.sort(draft.random.permutation(12)[:6]).tolist()
    wanted = draft.graph.input(draft.random.integers(0, 12, 7), INT32)
    table = draft.operand([6, *draft.shape(0, 2)])
    draft.add([wanted, keys, table], [table.encoding, Encoding("uint8")])


@case("REVERSE_SEQUENCE", "float32, uint8, int16, int32, int64")
def reverse_sequence(draft):
    shape = draft.shape(2)
    axis, batch_axis = draft.random.permutation(len(shape))[:2].tolist()
    lengths = draft.random.integers(0, shape[axis] + 1, shape[batch_axis])
    x = draft.input(shape)
    settings = options("ReverseSequence", seqDim=axis, batchDim=batch_axis)
    draft.add([x, draft.integers(lengths, "int32", "int64")], x.encoding, settings)


@case("ONE_HOT", "float32, int32, int64, bool")
def one_hot(draft):
    shape, depth = draft.shape(0, 3), draft.between(1, 6)
    indices = draft.graph.input(
        draft.random.integers(-1, depth + 1, shape), draft.pick(INT32, INT64)
    )
    inputs = [indices, draft.integers(depth), draft.operand([], 1, 4), draft.operand([], -4, 0)]
    draft.add(inputs, draft.encoding(), options("OneHot", axis=draft.between(-1, len(shape))))


@case("SCATTER_ND", "float32, plain int8, plain uint8, int32, int64, bool")
def scatter_nd(draft):
    """Some places are written twice."""
    shape, batch = draft.shape(1), [draft.between(1, 3) for _ in range(draft.between(1, 2))]
    depth = draft.between(1, len(shape))
    indices = draft.integers(coordinates(draft, batch, shape[:depth]))
    draft.add(
        [indices, draft.input(batch + shape[depth:]), draft.integers(shape)], draft.encoding()
    )


@case("SPARSE_TO_DENSE", "float32, plain int8, plain uint8, int32, int64")
def sparse_to_dense(draft):
    shape = draft.shape(1)
    indices = np.unique(coordinates(draft, [5], shape), axis=0)
    if len(shape) == 1:
        indices = draft.pick(indices, indices[:, 0], indices[0, 0])
    values = draft.input(draft.pick([], list(indices.shape[:1])))
    kind = draft.pick("int32", "int64")
    inputs = [draft.integers(indices, kind), draft.integers(shape, kind), values, draft.operand([])]
    draft.add(inputs, draft.encoding(), options("SparseToDense"))


@case("DYNAMIC_UPDATE_SLICE", "float32, int8, int32, int64, bool")
def dynamic_update_slice(draft):
    """Starts may be out of range."""
    x = draft.input(draft.shape(1))
    update = draft.input([draft.between(1, size) for size in x.data.shape], encoding=x.encoding)
    starts = [draft.between(-2, size + 1) for size in x.data.shape]
    draft.add([x, update, draft.integers(starts, "int32", "int64")], x.encoding)


@case("MATRIX_DIAG", "float32, plain int8, plain uint8, int32, int64")
def matrix_diag(draft):
    draft.add([draft.input(draft.shape(1, 3))], draft.encoding())


@case("MATRIX_SET_DIAG", "float32, plain int8, plain uint8, int32, int64")
def matrix_set_diag(draft):
    shape = draft.shape(2)
    draft.add([draft.input(shape), draft.operand([*shape[:-2], min(shape[-2:])])], draft.encoding())


@case("SEGMENT_SUM", "float32, int32")
def segment_sum(draft):
    shape = draft.shape(1)
    segments = np.cumsum([0, *draft.random.integers(0, 2, shape[0] - 1)])
    draft.add([draft.input(shape), draft.integers(segments)], draft.encoding())


@case("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD", "float32, int32")
@case("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", "float32, int32")
def unsorted_segments(draft):
    """Some segments are empty, and some members belong to none."""
    shape, count = [draft.between(1, 4) for _ in range(draft.between(1, 3))], draft.between(1, 5)
    segments = draft.random.integers(-1, count, shape[: draft.between(1, len(shape))])
    inputs = [draft.input(shape, -2, 2), draft.integers(segments), draft.integers(count)]
    draft.add(inputs, draft.encoding())


@case("WHERE", "bool, float32, int32, int64")
def where(draft):
    draft.add(
        [draft.graph.input(np.round(draft.values(draft.shape(1), -1, 1)), draft.encoding())], INT64
    )


@case("UNIQUE", NUMBERS)
def unique(draft):
    x = draft.graph.input(np.round(draft.values([draft.between(1, 30)])), draft.encoding())
    places, code = draft.pick((INT32, 2), (INT64, 4))
    draft.add([x], [x.encoding, places], options("Unique", idxOutType=code))


@case("TOPK_V2", NUMBERS)
def top_k(draft):
    x = draft.input(draft.shape(1))
    count = draft.integers(draft.between(1, x.data.shape[-1]))
    draft.add([x, count], [x.encoding, draft.pick(INT32, Encoding("int16"))])
