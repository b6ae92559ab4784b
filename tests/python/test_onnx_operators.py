"""What ONNX's node tests leave out: older opsets, rarer attributes, and other engines' mistakes."""

import itertools

import numpy as np
import pytest

import ulna
from agreement import assert_close, assert_identical
from onnx_writer import assert_matches_peer, load, noise, run, write

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")


def floats(*numbers):
    return np.array(numbers, np.float32)


def one_node(node, shape, opset, **constants):
    return write(f"g (float{list(shape)} x) => (y) {{ y = {node} }}", opset, **constants)


IMAGE = (2, 4, 5, 6)
FOUR = {name: np.abs(noise(4, seed=index)) for index, name in enumerate("abcd")}
EACH = {name: np.abs(noise(4, 5, 6, seed=index)) for index, name in enumerate("abcd")}
FILTER = {"w": noise(4, 3, 3, 2), "b": noise(6)}

AGAINST_THE_PEER = [
    (7, "BatchNormalization <spatial = 0> (x, a, b, c, d)", EACH),
    (7, "BatchNormalization <epsilon = 0.1> (x, a, b, c, d)", FOUR),
    (7, "Clip <min = -0.5> (x)", {}),
    (7, "Clip <min = -0.5, max = 0.25> (x)", {}),
    (7, "Dropout <ratio = 0.3> (x)", {}),
    (7, "Pad <pads = [0, 1, 2, 0, 0, 0, 1, 3], value = 1.5> (x)", {}),
    (7, 'Pad <pads = [0, 0, 2, 1, 0, 0, 1, 3], mode = "reflect"> (x)', {}),
    (7, "Slice <starts = [1, -4], ends = [100, -1], axes = [1, 3]> (x)", {}),
    (7, 'Upsample <scales = [1.0, 1.0, 2.0, 3.0], mode = "nearest"> (x)', {}),
    (9, 'Upsample <mode = "linear"> (x, s)', {"s": floats(1, 1, 2, 1.5)}),
    (10, "Resize (x, s)", {"s": floats(1, 1, 2, 1.5)}),
    (10, "Resize (x, s)", {"s": floats(1, 1, 0.6, 2.5)}),
    (10, 'Resize <mode = "linear"> (x, s)', {"s": floats(1, 1, 0.6, 2)}),
    (11, "Resize (x, e, e, s)", {"e": floats(), "s": [2, 4, 7, 3]}),
    (11, "Hardmax <axis = 2> (x)", {}),
    (11, "LogSoftmax (x)", {}),
    (11, "Softmax <axis = -2> (x)", {}),
    (11, "ReduceSum <axes = [0, -1], keepdims = 0> (x)", {}),
    (11, "Unsqueeze <axes = [-1, 1]> (x)", {}),
    (13, "ReduceLogSumExp <axes = [1]> (x)", {}),
    (13, "ReduceL2 (x)", {}),
    (18, "ConvTranspose <group = 2, strides = [2, 3], dilations = [2, 1]> (x, w, b)", FILTER),
    (18, "ConvTranspose <group = 2, strides = [2, 2], output_shape = [10, 11]> (x, w, b)", FILTER),
    (18, 'ConvTranspose <group = 2, strides = [2, 2], auto_pad = "SAME_UPPER"> (x, w, b)', FILTER),
    (18, 'ConvTranspose <group = 2, strides = [2, 2], auto_pad = "SAME_LOWER"> (x, w, b)', FILTER),
    (18, "LpPool <kernel_shape = [2, 3], strides = [2, 2], p = 3, ceil_mode = 1> (x)", {}),
    (
        18,
        'Einsum <equation = "...ij,jk,kl->l...i"> (x, a, b)',
        {"a": noise(6, 3), "b": noise(3, 2)},
    ),
    (18, 'Einsum <equation = "bhij,bhkj"> (x, x)', {}),
    (18, 'Einsum <equation = "abcd,bb->db"> (x, a)', {"a": noise(4, 4)}),
    (18, "com.microsoft.BiasGelu (x, b)", {"b": noise(6)}),
    (18, "com.microsoft.FastGelu (x)", {}),
    (18, "com.microsoft.Gelu (x)", {}),
]


@pytest.mark.parametrize(("opset", "node", "constants"), AGAINST_THE_PEER)
def test_each_opset_has_its_own_semantics(opset, node, constants, backend):
    assert_matches_peer(one_node(node, IMAGE, opset, **constants), backend, noise(*IMAGE))


@pytest.mark.parametrize(("opset", "node", "constants"), AGAINST_THE_PEER)
def test_an_input_of_unknown_rank_gives_the_same(opset, node, constants):
    model = one_node(node, IMAGE, opset, **constants)
    (expected,) = run(model, "cpu", noise(*IMAGE))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    if "Einsum" in node:
        with pytest.raises(ulna.UnsupportedError, match="rank of 'x' must be known"):
            load(model)
    else:
        assert_close(run(model, "cpu", noise(*IMAGE))[0], expected)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, "Split <axis = 1, split = [1, 3]> (x)"),
        (7, "Split <axis = 3> (x)"),
        (9, "TopK <k = 2, axis = 1> (x)"),
        (12, "MaxPool <kernel_shape = [3, 2], pads = [1, 0, 1, 1], storage_order = 1> (x)"),
        (12, 'MaxPool <kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER"> (x)'),
    ],
)
def test_older_operators_give_both_outputs(opset, node, backend):
    model = write(f"g (float{list(IMAGE)} x) => (y, z) {{ y, z = {node} }}", opset)
    assert_matches_peer(model, backend, noise(*IMAGE))


@pytest.mark.parametrize("mode", ['mode = "linear"', 'mode = "nearest"', 'nearest_mode = "ceil"'])
@pytest.mark.parametrize("sizes", [[2, 4, 7, 4], [2, 4, 1, 8]])
def test_resize_crops_and_fills_what_lies_outside(mode, sizes, backend):
    options = f'coordinate_transformation_mode = "tf_crop_and_resize", {mode}'
    node = f'Resize <{options}, extrapolation_value = 9.0> (x, region, "", sizes)'
    region = floats(0, 0, -0.21, 0.93, 1, 1, 0.87, 0.11)
    model = one_node(node, IMAGE, 18, region=region, sizes=sizes)
    assert_matches_peer(model, backend, noise(*IMAGE))


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool_rounds_regions_and_gives_zeros_outside_the_image(scale, backend):
    regions = floats([0, 0, 0, 5, 4], [1, 1, 2.5, 3, 9], [1, -5, -3, 2, 1], [0, 4, 4, 1, 1])
    node = f"MaxRoiPool <pooled_shape = [2, 3], spatial_scale = {scale}> (x, regions)"
    assert_matches_peer(one_node(node, IMAGE, 18, regions=regions), backend, noise(*IMAGE))


def test_group_normalization_of_opset_18_scales_each_group(backend):
    x, scale, bias = noise(2, 4, 3), floats(2, 3), floats(-1, 1)
    model = one_node("GroupNormalization <num_groups = 2> (x, s, b)", x.shape, 18, s=scale, b=bias)
    groups = x.reshape(2, 2, 6)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = normal * scale[:, None] + bias[:, None]
    assert_close(run(model, backend, x)[0], expected.reshape(x.shape))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ", clip = 0.5"),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", input_forget = 1"),
    ],
)
def test_recurrent_layers_follow_lengths_and_states(operator, gates, options, direction, backend):
    count = 2 if direction == "bidirectional" else 1
    constants = {
        "w": noise(count, gates * 4, 3),
        "r": noise(count, gates * 4, 4),
        "b": noise(count, gates * 8),
        "n": np.array([5, 2], np.int32),
        "h": noise(count, 2, 4),
    }
    if operator == "LSTM":
        constants |= {"c": noise(count, 2, 4, seed=1), "p": noise(count, 12)}
    model = write(
        f"""g (float[T, 2, 3] x) => (y, last) {{
          y, last = {operator} <hidden_size = 4, direction = "{direction}" {options}>
            (x, {", ".join(constants)}) }}""",
        14,
        **constants,
    )
    assert_matches_peer(model, backend, noise(5, 2, 3))


def test_recurrent_activations_take_their_parameters_in_turn(backend):
    node = """GRU <hidden_size = 2, activations = ["HardSigmoid", "LeakyRelu"],
        activation_alpha = [0.3, 0.2], activation_beta = [0.4]> (x, w, r)"""
    model = one_node(node, (4, 1, 3), 14, w=noise(1, 6, 3), r=noise(1, 6, 2))
    assert_matches_peer(model, backend, noise(4, 1, 3))


@pytest.mark.parametrize("size", [1, 3, 6])
def test_determinants_pivot(size, backend):
    x = noise(2, 3, size, size)
    x[0, 0, 0, 0] = x[0, 1, :, 0] = 0
    assert_close(run(one_node("Det (x)", x.shape, 18), backend, x)[0], np.linalg.det(x))


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike <mean = 2.0, scale = 3.0> (x)", 2, 3),
        ("RandomNormal <shape = [40000]> ()", 0, 1),
        ("RandomUniformLike <low = 1.0, high = 4.0> (x)", 2.5, 0.75**0.5),
        ("RandomUniform <shape = [40000], seed = 5.0> ()", 0.5, 12**-0.5),
        ("Bernoulli (x)", 0.2, 0.4),
    ],
)
def test_noise_has_its_distribution_and_repeats(node, mean, deviation, backend):
    session = load(one_node(node, [40000], 18), backend)
    x = np.full(40000, 0.2, np.float32)
    (drawn,) = session.run(None, [x])
    assert drawn.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert drawn.std() == pytest.approx(deviation, rel=0.02)
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.02
    assert_identical(session.run(None, [x])[0], drawn)


def test_multinomial_draws_classes_by_their_odds(backend):
    model = one_node("Multinomial <sample_size = 40000> (x)", (1, 3), 18)
    (drawn,) = run(model, backend, np.log(floats([1, 3, 6])))
    assert np.bincount(drawn[0]) / 40000 == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


# ---- Cases that other engines got wrong ----


@pytest.mark.parametrize("shape", [(1, 20, 8), (20, 8), (8,), (2, 1, 3, 8)])
def test_a_product_with_a_bias_keeps_its_rank(shape, backend):
    x, w, b = noise(*shape), noise(8, 2), noise(2)
    model = write(f"g (float{list(shape)} x) => (y) {{ p = MatMul(x, w) y = Add(p, b) }}", w=w, b=b)
    assert_close(run(model, backend, x)[0], x @ w + b)


@pytest.mark.parametrize("block", [2, 3])
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_has_two_orders(mode, block, backend):
    x = noise(2, 2 * block * block, 3, 4)
    model = one_node(f'DepthToSpace <blocksize = {block}, mode = "{mode}"> (x)', x.shape, 13)
    assert_matches_peer(model, backend, x)


def test_a_convolution_has_groups(backend):
    model = one_node("Conv <group = 4> (x, w)", (1, 24, 3, 3), 13, w=noise(8, 6, 1, 1))
    assert_matches_peer(model, backend, noise(1, 24, 3, 3))


@pytest.mark.parametrize(
    ("options", "values", "expected"),
    [
        ('nearest_mode = "round_prefer_ceil"', range(20), [1, 5, 8, 11, 15, 18]),
        ('nearest_mode = "round_prefer_floor"', range(20), [1, 4, 8, 11, 14, 18]),
        ('mode = "linear", coordinate_transformation_mode = "align_corners"', [0, 3], [0, 1, 2, 3]),
        ('mode = "linear"', [0, 3], [0, 0.75, 2.25, 3]),
        ('mode = "linear", coordinate_transformation_mode = "asymmetric"', [0, 3], [0, 1.5, 3, 3]),
    ],
)
def test_resize_picks_the_standards_places(options, values, expected, backend):
    x = floats([[values]])
    model = one_node(f'Resize <{options}> (x, "", "", s)', x.shape, 13, s=[1, 1, 1, len(expected)])
    assert_close(run(model, backend, x)[0], floats([[expected]]))


@pytest.mark.parametrize(("opset", "share"), [(7, 0.125), (12, 0.125), (13, 0.5), (21, 0.5)])
def test_softmax_spans_later_axes_until_opset_13(opset, share, backend):
    x = np.zeros((1, 2, 2, 2), np.float32)
    assert_close(run(one_node("Softmax <axis = 1> (x)", x.shape, opset), backend, x)[0], x + share)


@pytest.mark.parametrize("shape", [(1, 2, 3, 6, 5), (1, 2, 5, 8), (2, 1, 2), (1, 3, 4, 7)])
def test_no_pooling_window_starts_in_the_end_padding(shape, backend):
    threes, ones = [3] * (len(shape) - 2), [1] * 2 * (len(shape) - 2)
    node = (
        f"MaxPool <kernel_shape = {threes}, strides = {threes}, pads = {ones}, ceil_mode = 1> (x)"
    )
    x = noise(*shape)
    starts = [range(-1, size, 3) for size in shape[2:]]
    windows = [x[..., *(slice(max(at, 0), at + 3) for at in c)] for c in itertools.product(*starts)]
    expected = np.stack([window.reshape(*shape[:2], -1).max(2) for window in windows], 2)
    expected = expected.reshape(*shape[:2], *map(len, starts))
    assert_identical(run(one_node(node, shape, 12), backend, x)[0], expected)


@pytest.mark.parametrize("shape", [(128, 64, 16), (2048, 8, 16)])
def test_a_bias_may_add_an_axis_between_large_products(shape):
    nodes = "a = MatMul(x, w) c = Add(a, b) y = MatMul(c, w)"
    constants = {"w": noise(16, 16) / 4, "b": noise(1, 1, 1, 16)}
    model = write(f"g (float{list(shape)} x) => (y) {{ {nodes} }}", 17, **constants)
    x = noise(*shape)
    expected = (x @ constants["w"] + constants["b"]) @ constants["w"]
    assert_close(load(model, threads=1).run(None, [x])[0], expected)
