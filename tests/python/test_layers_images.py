"""Convolutions, products, pools and resizing, built through the C API, against NumPy."""

import itertools

import numpy as np
import pytest

from agreement import DYNAMIC_RANGE, assert_close
from c_graphs import LAYOUTS, TYPES, Data, check, encode, in_layout, results, sample

each_type = pytest.mark.parametrize("kind", TYPES)
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def window_of(strides, dilations, pads):
    before, after = zip(*pads, strict=True)
    return {"strides": strides, "dilations": dilations, "before": before, "after": after}


def taps(x, size, strides, dilations, pads, fill=0):
    """For each tap of a window, what it meets at every place of the output."""
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    axes = [
        [slice(tap * dilation, side - (count - 1 - tap) * dilation, stride) for tap in range(count)]
        for side, count, stride, dilation in zip(
            padded.shape[1:-1], size, strides, dilations, strict=True
        )
    ]
    return np.stack([padded[:, *index] for index in itertools.product(*axes)])


def convolve(x, weights, *window):
    met = taps(x, weights.shape[1:-1], *window)
    groups = x.shape[-1] // weights.shape[-1]
    filters = weights.reshape(groups, -1, len(met), weights.shape[-1])
    y = np.einsum("t...gi,goti->...go", met.reshape(*met.shape[:-1], groups, -1), filters)
    return y.reshape(*y.shape[:-2], -1)


def parameters(x, shape, kind, axis=0):
    """Weights and a bias to suit x. Signed weights have a scale for each output channel."""
    if "float" in kind:
        return sample(shape, kind, -1, 1), sample([shape[axis]], kind)
    is_signed = kind != "uint8"
    weights = sample(shape, "int8" if is_signed else kind, -1, 1, axis=axis if is_signed else None)
    scale = np.float32(x.scale) * np.float32(weights.scale)
    stored = np.rint(sample([shape[axis]]).real / scale)
    return weights, Data(stored.astype("int64" if kind == "int16" else "int32"), scale)


WINDOWS = {
    "pointwise": ([3, 4], [1, 1], [1, 1], [1, 1], [(0, 0), (0, 0)]),
    "padded": ([5, 6], [3, 3], [1, 1], [1, 1], [(1, 1), (1, 1)]),
    "uneven": ([7, 9], [2, 3], [2, 3], [2, 1], [(1, 0), (2, 1)]),
    "1-D": ([11], [4], [2], [2], [(3, 1)]),
    "3-D": ([4, 5, 6], [2, 3, 2], [1, 2, 2], [2, 1, 1], [(1, 0), (1, 1), (0, 1)]),
}
each_window = pytest.mark.parametrize("geometry", WINDOWS)


def check_convolution(x, real, kind, layout, layer):
    x, y = in_layout(x, layout), in_layout(encode(real, kind), layout)
    check(lambda g: g.convolution(g.input(x), {"layout": layout, **layer}, y), y)


@each_type
@each_layout
@each_window
@pytest.mark.parametrize("groups", [1, 2])
def test_convolution(kind, layout, geometry, groups):
    sides, size, *window = WINDOWS[geometry]
    x = sample([2, *sides, 6], kind)
    weights, bias = parameters(x, [4, *size, 6 // groups], kind)
    layer = {"weights": in_layout(weights, layout), "bias": bias, "window": window_of(*window)}
    check_convolution(x, convolve(x.real, weights.real, *window) + bias.real, kind, layout, layer)


@each_type
@each_layout
@pytest.mark.parametrize("multiplier", [1, 32])
def test_depthwise_channels_come_from_their_own_input(kind, layout, multiplier):
    sides, size, *window = WINDOWS["uneven"]
    x = sample([2, *sides, 3], kind)
    weights, bias = parameters(x, [1, *size, 3 * multiplier], kind, axis=3)
    met = taps(x.real.repeat(multiplier, -1), size, *window)
    real = np.einsum("t...c,tc->...c", met, weights.real.reshape(len(met), -1)) + bias.real
    layer = {"weights": weights, "bias": bias, "weight_order": "ULNA_WEIGHTS_DEPTHWISE"}
    check_convolution(x, real, kind, layout, layer | {"window": window_of(*window)})


@each_type
@each_layout
def test_weights_may_have_their_outputs_last(kind, layout):
    sides, size, *window = WINDOWS["3-D"]
    x = sample([1, *sides, 3], kind)
    weights, _ = parameters(x, [*size, 3, 5], kind, axis=4)
    layer = {"weights": weights, "weight_order": "ULNA_WEIGHTS_OUTPUTS_LAST"}
    real = convolve(x.real, np.moveaxis(weights.real, -1, 0), *window)
    check_convolution(x, real, kind, layout, layer | {"window": window_of(*window)})


@each_type
@each_layout
@each_window
@pytest.mark.parametrize("has_shape", [False, True])
def test_transposed_convolution_is_a_convolution_of_the_spread_input(
    kind, layout, geometry, has_shape
):
    sides, size, strides, dilations, pads = WINDOWS[geometry]
    x = sample([2, *sides, 4], kind)
    weights, bias = parameters(x, [6, *size, 2], kind)
    spread = np.zeros([2, *(np.subtract(sides, 1) * strides + 1), 4])
    spread[:, *(slice(None, None, stride) for stride in strides)] = x.real
    margins = (np.subtract(size, 1) * dilations)[:, None] - pads + [0, has_shape]
    flipped = np.flip(weights.real, range(1, len(size) + 1))
    real = convolve(spread, flipped, [1] * len(size), dilations, margins) + bias.real
    layer = {"weights": in_layout(weights, layout), "bias": bias, "transposed": True}
    layer["window"] = window_of(strides, dilations, pads)
    layer["output_shape"] = in_layout(Data(real), layout).stored.shape if has_shape else None
    check_convolution(x, real, kind, layout, layer)


@pytest.mark.parametrize(("padding", "pads"), [("SAME", (0, 1)), ("SAME_LOWER", (1, 0))])
def test_same_padding_puts_an_odd_pad_on_one_side(padding, pads):
    x, weights = sample([1, 6, 8, 2]), sample([3, 3, 3, 2])
    y = np.float32(convolve(x.real, weights.real, [2, 2], [1, 1], [pads, pads]))
    layer = {"window": {"strides": [2, 2], "padding": f"ULNA_PADDING_{padding}"}}
    check(lambda g: g.convolution(g.input(x), {"weights": g.input(weights), **layer}, None), y)


@pytest.mark.parametrize("channels", range(1, 6))
def test_narrow_convolutions_count_every_tap(channels):
    x, weights = np.full([1, 3, 3, channels], 0.1, "f4"), np.ones([1, 3, 3, channels], "f4")
    y = np.float32(np.outer([2, 3, 2], [2, 3, 2]) * 0.1 * channels).reshape(1, 3, 3, 1)
    layer = {"weights": weights, "window": {"padding": "ULNA_PADDING_SAME"}}
    check(lambda g: g.convolution(g.input(x), layer, None), y)


@each_type
@pytest.mark.parametrize("outputs_last", [False, True])
@pytest.mark.parametrize("keep_rank", [False, True])
def test_fully_connected(kind, outputs_last, keep_rank):
    x = sample([2, 3, 4], kind)
    weights, bias = parameters(x, [4, 5] if outputs_last else [5, 4], kind, int(outputs_last))
    real = x.real @ (weights.real if outputs_last else weights.real.T) + bias.real
    y = encode(real if keep_rank else real.reshape(6, 5), kind)
    layer = {"bias": bias, "outputs_last": outputs_last, "keep_rank": keep_rank}
    check(lambda g: g.fully_connected(g.input(x), {"weights": weights, **layer}, y), y)
    check(lambda g: g.fully_connected(g.input(x), {"weights": g.input(weights), **layer}, y), y)


def test_a_quantised_product_rounds_an_exact_sum_once():
    x = sample([50, 70], "int8")
    weights, bias = parameters(x, [40, 70], "int8")
    sums = (x.stored.astype(int) - x.zero_point) @ weights.stored.T + bias.stored
    steps = np.rint(np.float32(sums) * (bias.scale / np.float32(0.1)))
    y = Data(np.int8(np.clip(steps + 3, -128, 127)), 0.1, 3)
    layer = {"weights": weights, "bias": bias}
    check(lambda g: g.fully_connected(g.input(x), layer, y), y, is_exact=True)


def test_products_of_bytes_do_not_saturate():
    x, weights, y = np.uint8([[255, 255]]), np.int8([[127, 127]]), np.int32([[64770]])
    check(lambda g: g.fully_connected(g.input(x), {"weights": weights}, y), y)


def test_dynamic_range_quantises_each_row_by_itself():
    x = np.float32(sample([3, 64]).real * [[1], [1e-3], [0]])
    weights = sample([9, 64], "int8", axis=0)
    for what, (y,) in results(lambda g: g.fully_connected(g.input(x), {"weights": weights}, None)):
        for row, expected in zip(y, np.float32(x @ weights.real.T), strict=True):
            assert_close(row, expected, DYNAMIC_RANGE, what)


@each_type
@pytest.mark.parametrize("transpose", list(itertools.product([False, True], repeat=2)), ids=str)
def test_batched_products_broadcast_and_transpose(kind, transpose):
    a, b = sample([2, 1, 3, 7], kind), sample([4, 7, 5], kind)
    y = encode(a.real @ b.real, kind)
    stored = [
        x.holding(x.stored.mT) if turned else x for x, turned in zip([a, b], transpose, strict=True)
    ]
    how = dict(zip(["transpose_a", "transpose_b"], transpose, strict=True))
    check(lambda g: g.op("MATMUL", [*map(g.input, stored)], [y], matmul=how), y)


@pytest.mark.parametrize(
    "shapes", [([4], [4]), ([4], [2, 4, 3]), ([2, 3, 4], [4]), ([2, 0], [0, 3])]
)
def test_products_of_vectors_and_of_nothing(shapes):
    a, b = map(sample, shapes)
    check(lambda g: g.op("MATMUL", [g.input(a), g.input(b)]), np.float32(a.real @ b.real))


def pooling(x, name, size, layout=LAYOUTS[0], result=None, **fields):
    pool = {"pooling": f"ULNA_POOL_{name}", "size": size, **fields}
    return lambda g: g.pool(g.input(in_layout(x, layout)), pool, layout, result)


@each_type
@each_layout
@each_window
@pytest.mark.parametrize(
    ("name", "counts"), [("MAXIMUM", False), *itertools.product(["AVERAGE", "L2"], [False, True])]
)
def test_pools(kind, layout, geometry, name, counts):
    sides, size, *window = WINDOWS[geometry]
    x = sample([2, *sides, 5], kind)
    met = taps(x.real, size, *window, fill=0 if counts else np.nan)
    real = np.sqrt(np.nanmean(met**2, 0)) if name == "L2" else np.nanmean(met, 0)
    y = in_layout(encode(np.nanmax(met, 0) if name == "MAXIMUM" else real, kind), layout)
    check(pooling(x, name, size, layout, y, window=window_of(*window), counts_padding=counts), y)


def test_rounding_up_keeps_a_partial_window_unless_it_starts_in_the_padding():
    x = Data(np.float32([1, 2, 3, 4, 5, 6]).reshape(1, 6, 1))
    fields = {"window": window_of([3], [1], [(1, 1)]), "round_up": True}
    y = np.float32([[[1], [4], [3]]])
    check(pooling(x, "AVERAGE", [3], counts_padding=True, **fields), y)
    check(pooling(x.holding(x.stored[:, :5]), "MAXIMUM", [3], **fields), np.float32([[[2], [5]]]))


@pytest.mark.parametrize("width", range(2, 18))
def test_a_maximum_of_negative_bytes_is_signed(width):
    x = Data(np.int8(sample([1, 2, width, 1], low=-128, high=-1).real), 0.5)
    y = x.holding(taps(x.stored, [2, 2], [1, 1], [1, 1], [(0, 0), (0, 0)]).max(0))
    check(pooling(x, "MAXIMUM", [2, 2]), y, is_exact=True)


def test_a_large_average_of_bytes_does_not_overflow():
    x = Data(np.full([1, 33, 33, 2], 255, np.uint8), 0.1)
    check(pooling(x, "AVERAGE", [33, 33]), x.holding(x.stored[:, :1, :1]), is_exact=True)


def resample(x, axis, size, nearest, mode):
    old, places = x.shape[axis], np.arange(size)
    positions = {
        "origin": places * old / size,
        "align_corners": places * (old - 1) / max(size - 1, 1),
        "half_pixel_centers": (places + 0.5) * old / size - 0.5,
    }[mode]
    if nearest:
        return x.take(np.floor(positions + (mode != "origin") / 2).astype(int), axis)
    return np.apply_along_axis(lambda line: np.interp(positions, range(old), line), axis, x)


@each_type
@each_layout
@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("mode", ["origin", "align_corners", "half_pixel_centers"])
@pytest.mark.parametrize("size", [[8, 7], [1, 3]], ids=str)
def test_resize(kind, layout, nearest, mode, size):
    x = sample([2, 4, 5, 3], kind)
    real = resample(resample(x.real, 1, size[0], nearest, mode), 2, size[1], nearest, mode)
    x, y = in_layout(x, layout), in_layout(encode(real, kind), layout)
    layer = {"nearest": nearest, "layout": layout} | ({} if mode == "origin" else {mode: True})
    check(lambda g: g.resize(g.input(x), g.integers(size), layer, y), y)


@pytest.mark.parametrize("scales", [None, np.float32([0.3])])
def test_nearest_resizing_keeps_ties_exact(scales):
    x = np.arange(20, dtype=np.float32)
    how = {"alignment": "ULNA_ALIGN_CENTERS", "rounding": "ULNA_ROUND_HALF_UP"}
    check(lambda g: g.op("RESIZE", [g.input(x), [6], scales], resize=how), x[[1, 5, 8, 11, 15, 18]])


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def survivors(boxes, scores, most):
    kept = []
    for box in np.argsort(-scores, stable=True):
        if scores[box] >= 0.7 and all(overlap(boxes[box], boxes[other]) <= 0.2 for other in kept):
            kept.append(box)
    return kept[:most]


@pytest.mark.parametrize("kind", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("most", [3, 40])
def test_detection_decodes_suppresses_and_labels_boxes(kind, regular, most):
    encoded, anchors = sample([1, 30, 4], kind), sample([30, 4], kind, 0.2, 0.6)
    scores = sample([1, 30, 4], kind, 0, 1, seed=1)
    offsets, sizes, real = (
        encoded.real[0] / [10, 9, 5, 4],
        anchors.real[:, 2:],
        scores.real[0, :, 1:],
    )
    centres, halves = (
        offsets[:, :2] * sizes + anchors.real[:, :2],
        np.exp(offsets[:, 2:]) * sizes / 2,
    )
    boxes = np.hstack([centres - halves, centres + halves])
    if regular:
        found = [(box, label) for label in range(3) for box in survivors(boxes, real[:, label], 2)]
        found = sorted(found, key=lambda place: -real[place])[:most]
    else:
        best = survivors(boxes, real.max(1), most)
        found = [(box, label) for box in best for label in np.argsort(-real[box], stable=True)[:2]]
    rows = np.zeros([1, 2 * most, 6], np.float32)
    rows[0, : len(found)] = [[*boxes[box], label, real[box, label]] for box, label in found]
    count = np.float32([len(found) if regular else len(found) // 2])
    how = {"classes": 3, "most_detections": most, "classes_per_detection": 2, "regular": regular}
    how |= {"detections_per_class": 2, "score_threshold": 0.7, "overlap_threshold": 0.2}
    how["scales"] = [10, 9, 5, 4]
    check(
        lambda g: g.op(
            "DETECT", [g.input(encoded), g.input(scores), anchors], outputs=4, detect=how
        ),
        [rows[..., :4], rows[..., 4], rows[..., 5], count],
    )
