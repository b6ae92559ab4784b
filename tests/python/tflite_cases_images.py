"""Cases for pools, resizes and shuffles of pixels."""

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from flatbuffers import flexbuffers

from tflite_cases import case
from tflite_cases_products import activation, channels, sliding
from tflite_writer import options


@case("AVERAGE_POOL_2D MAX_POOL_2D", "float32, int8, uint8, int16")
@case("L2_POOL_2D", "float32")
def pool(draft):
    (height, width), image, fields = sliding(draft, "HW", dilates=False)
    x = draft.input([draft.between(1, 2), *image, channels(draft)])
    settings = options(
        "Pool2D",
        filterHeight=height,
        filterWidth=width,
        fusedActivationFunction=activation(draft),
        **fields,
    )
    draft.add([x], draft.loosely_like(x.encoding), settings)


def pooled(x, window, strides, is_same, reduce):
    """TensorFlow's pooling in NumPy, where NaN stands for padding."""
    pads = [(0, 0)] * x.ndim
    for axis, (size, stride) in enumerate(zip(window, strides, strict=True), 1):
        total = max(size - 1 - (x.shape[axis] - 1) % stride, 0) if is_same else 0
        pads[axis] = (total // 2, total - total // 2)
    padded = np.pad(x.astype(np.float64), pads, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, window, (1, 2, 3))
    return reduce(windows[:, :: strides[0], :: strides[1], :: strides[2]], axis=(-3, -2, -1))


@case("AveragePool3D MaxPool3D", "float32, int8, int16")
def pool_3d(draft):
    """LiteRT's Python package does not register these two."""
    window, image, fields = sliding(draft, "DHW", dilates=False)
    strides = [fields[f"stride{axis}"] for axis in "DHW"]
    is_same = fields["padding"] == Padding.SAME
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.String("data_format", "NDHWC")
        builder.String("padding", "SAME" if is_same else "VALID")
        builder.Key("ksize")
        builder.TypedVectorFromElements([1, *window, 1])
        builder.Key("strides")
        builder.VectorFromElements([1, *strides, 1])
    x = draft.input([draft.between(1, 2), *image, channels(draft)])
    draft.add([x], x.encoding, builder.Finish())
    reduce = np.nanmax if draft.operator == "MaxPool3D" else np.nanmean
    real = x.encoding.decode(x.data) if draft.is_quantized else x.data
    draft.expected = [x.encoding.encode(pooled(real, window, strides, is_same, reduce))]


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", "float32, int8, uint8, int16")
def resize(draft):
    if draft.kind == "int8" and draft.operator == "RESIZE_BILINEAR":
        draft.judge_in_float = True  # LiteRT's bilinear positions have only ten bits
    x = draft.input(
        [draft.between(1, 2), draft.between(1, 9), draft.between(1, 9), channels(draft)]
    )
    corners, centers = draft.pick((False, False), (True, False), (False, True))
    table = "ResizeBilinear" if draft.operator == "RESIZE_BILINEAR" else "ResizeNearestNeighbor"
    size = draft.integers([draft.between(1, 20), draft.between(1, 20)])
    draft.add(
        [x, size],
        draft.loosely_like(x.encoding),
        options(table, alignCorners=corners, halfPixelCenters=centers),
    )


@case("DEPTH_TO_SPACE SPACE_TO_DEPTH", "float32, int8, uint8, int32, int64")
def depth_shuffle(draft):
    block = draft.between(1, 4)
    to_space = draft.operator == "DEPTH_TO_SPACE"
    factors = [1, 1, 1, block * block] if to_space else [1, block, block, 1]
    x = draft.input(np.multiply(draft.shape(4, 4), factors))
    draft.add(
        [x], x.encoding, options("DepthToSpace" if to_space else "SpaceToDepth", blockSize=block)
    )


@case("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", "float32, int8, uint8, int16, int32, int64")
def batch_shuffle(draft):
    block = draft.random.integers(1, 4, draft.between(1, 2))
    edges = draft.random.integers(0, 2, [len(block), 2])
    small = draft.random.integers(3, 6, len(block))
    batch = draft.between(1, 2)
    if draft.operator == "BATCH_TO_SPACE_ND":
        x = draft.input([batch * block.prod(), *small, channels(draft)])
    else:
        x = draft.input([batch, *(small * block - edges.sum(1)), channels(draft)])
    draft.add([x, draft.integers(block), draft.integers(edges)], x.encoding)
