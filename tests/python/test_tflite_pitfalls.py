"""Small TFLite models that other engines got wrong. Each answer is checked in LiteRT too."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import Padding
from flatbuffers.flexbuffers import Dumps

import ulna
from agreement import assert_agrees, assert_identical
from tflite_writer import BOOL, FLOAT32, INT32, INT64, Encoding, LiteRT, Model, options, pack

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

UNIT_STRIDES = {"strideH": 1, "strideW": 1}


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def graph(model):
    return model.main


@pytest.fixture
def expect(model, backend):
    """Asserts the model's one output; integers, quantised or not, must be exact."""

    def check(expected, content=None):
        content = content or model.pack()
        expected = np.asarray(expected).astype(model.main.results[0].encoding.dtype)
        session = ulna.InferenceSession(content, backends=[backend])
        assert_agrees(session.run(None, model.feed)[0], expected, what=backend)
        assert_agrees(LiteRT(content).run(model.feed)[0], expected, what="LiteRT")

    return check


@pytest.mark.parametrize(("keep", "shape"), [(True, (1, 3, 5)), (False, (3, 5))])
def test_fully_connected_keeps_its_rank_only_when_asked(graph, expect, keep, shape):
    x, weights = counting(1, 3, 4), counting(5, 4)
    settings = options("FullyConnected", keepNumDims=keep)
    graph.add("FULLY_CONNECTED", [graph.input(x), weights, None], FLOAT32, settings)
    expect((x @ weights.T).reshape(shape))


@pytest.mark.parametrize(
    ("shape", "axis", "indices"), [((2, 3, 4), 1, [2, 0]), ((10, 4), 0, [[9, 0, 3], [3, 1, 7]])]
)
def test_gather_puts_the_shape_of_its_indices_in_place_of_the_axis(
    graph, expect, shape, axis, indices
):
    graph.add(
        "GATHER", [graph.input(counting(*shape)), indices], FLOAT32, options("Gather", axis=axis)
    )
    expect(np.take(counting(*shape), indices, axis))


def test_a_slice_of_size_minus_one_runs_to_the_end(graph, expect):
    graph.add("SLICE", [graph.input(counting(1, 4, 4, 3)), [0, 1, 0, 1], [-1, 2, -1, -1]])
    expect(counting(1, 4, 4, 3)[:, 1:3, :, 1:])


@pytest.mark.parametrize(("result", "code"), [(INT32, 2), (INT64, 4)])
@pytest.mark.parametrize("width", [4, 17, 70])
def test_the_first_index_wins_a_tie(graph, expect, result, code, width):
    x = np.triu(np.ones((width, width), np.float32))
    graph.add("ARG_MAX", [graph.input(x), -1], result, options("ArgMax", outputType=code))
    expect(np.arange(width))


@pytest.mark.parametrize("constant", [np.float32(7), np.float32([3, 10, 8])])
@pytest.mark.parametrize("order", [1, -1])
def test_comparisons_broadcast_in_both_orders(graph, expect, constant, order):
    x = counting(1, 2, 3, 3)
    graph.add("GREATER", [graph.input(x), constant][::order], BOOL)
    expect(np.greater(*[x, constant][::order]))


@pytest.mark.parametrize(
    ("name", "function"), [("MUL", np.multiply), ("SUB", np.subtract), ("DIV", np.divide)]
)
@pytest.mark.parametrize("shape", [(1, 10, 3), (3,)])
def test_the_first_operand_broadcasts_too(graph, expect, name, function, shape):
    a, b = counting(1, 10, 1), counting(*shape) + 1
    graph.add(name, [graph.input(a), graph.input(b)])
    expect(function(a, b))


@pytest.mark.parametrize(
    ("arguments", "settings"), [([[3, -1]], None), ([], options("Reshape", newShape=[3, -1]))]
)
def test_reshape_takes_its_shape_from_an_input_or_an_option(graph, expect, arguments, settings):
    graph.add("RESHAPE", [graph.input(counting(2, 6)), *arguments], FLOAT32, settings)
    expect(counting(3, 4))


def test_an_empty_tensors_other_dimensions_settle_a_reshapes_minus_one(graph, expect):
    graph.add("RESHAPE", [graph.input(counting(0, 2, 3)), [0, -1]])
    expect(counting(0, 6))


def test_a_reshape_option_of_zero_alone_means_a_scalar(graph, expect):
    graph.add("RESHAPE", [graph.input([[5.0]])], FLOAT32, options("Reshape", newShape=[0]))
    expect(5)


@pytest.mark.parametrize("emptied", ["builtinCode", "deprecatedBuiltinCode"])
def test_the_larger_of_the_two_operator_codes_counts(model, graph, expect, emptied):
    graph.add("MUL", [graph.input(counting(4)), graph.input(counting(4))])
    tables = model.tables()
    setattr(tables.operatorCodes[0], emptied, 0)
    expect(counting(4) ** 2, pack(tables))


def test_outputs_keep_their_own_shapes_and_data_in_any_order(model, graph, backend):
    settings = Dumps(
        {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
        | {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
        | {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    )
    scores = np.float32([[[0, 0.9, 0.2], [0, 0.3, 0.8], [0, 0.7, 0.1]]])
    anchors = np.float32([[0.5, 0.5, 1, 1], [0.5, 2.5, 1, 1], [0.5, 4.5, 1, 1]])
    inputs = [graph.input(np.zeros((1, 3, 4), np.float32)), graph.input(scores), anchors]
    made = graph.add("TFLite_Detection_PostProcess", inputs, [FLOAT32] * 4, settings)
    answers = [[[[0, 0, 1, 1], [0, 2, 1, 3], [0, 4, 1, 5]]], [[0, 1, 0]], [[0.9, 0.8, 0.7]], [3]]
    order = [2, 0, 3, 1]
    graph.outputs = [made[index] for index in order]
    session = ulna.InferenceSession(model.pack(), backends=[backend])
    for outputs in (session.run(None, model.feed), LiteRT(model.pack()).run(model.feed)):
        for output, index in zip(outputs, order, strict=True):
            assert_agrees(output, np.float32(answers[index]))


def test_an_lstm_with_absent_inputs_carries_its_state_until_reset(model, graph, backend):
    random = np.random.default_rng(0)

    def gates(*shape):
        return [random.uniform(-1, 1, shape).astype(np.float32) for _ in range(4)]

    states = [graph.tensor(FLOAT32, [1, 5], isVariable=True) for _ in range(2)]
    inputs = [graph.input(counting(1, 2, 3) / 6), *gates(5, 3), *gates(5, 5), *[None] * 3]
    inputs += [*gates(5), None, None, *states, *[None] * 4]
    settings = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4)
    graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, FLOAT32, settings)
    session, peer = ulna.InferenceSession(model.pack(), backends=[backend]), LiteRT(model.pack())
    first, second = (session.run(None, model.feed)[0] for _ in range(2))
    assert_agrees(first, peer.run(model.feed)[0])
    assert_agrees(second, peer.run(model.feed)[0])
    assert np.abs(first - second).max() > 0.01
    session.reset()
    assert_identical(session.run(None, model.feed)[0], first)


def test_float16_weights_are_folded_and_stay_on_the_fast_path(model, graph, expect, backend):
    x, weights = counting(1, 4, 4, 3), counting(8, 1, 1, 3)
    wide = [graph.add("DEQUANTIZE", [each.astype(np.float16)]) for each in (weights, counting(8))]
    graph.add("CONV_2D", [graph.input(x), *wide], FLOAT32, options("Conv2D", **UNIT_STRIDES))
    expect(x @ weights.reshape(8, 3).T + counting(8))
    layers = ulna.InferenceSession(model.pack(), backends=[backend]).profile(model.feed)
    assert [(layer.operator, layer.backend) for layer in layers] == [("CONV_2D", backend)]


def test_batch_to_space_crops(graph, expect):
    graph.add("BATCH_TO_SPACE_ND", [graph.input(counting(4, 2, 2, 1)), [2, 2], [[0, 1], [0, 1]]])
    expect(np.reshape([0, 4, 1, 8, 12, 9, 2, 6, 3], (1, 3, 3, 1)))


def test_space_to_batch_takes_one_spatial_axis(graph, expect):
    graph.add("SPACE_TO_BATCH_ND", [graph.input(counting(1, 4, 1) + 1), [3], [[1, 1]]])
    expect(np.reshape([0, 3, 1, 4, 2, 0], (3, 2, 1)))


def test_depth_to_space_orders_channels_as_row_column_channel(graph, expect):
    graph.add(
        "DEPTH_TO_SPACE",
        [graph.input(counting(1, 1, 1, 8))],
        FLOAT32,
        options("DepthToSpace", blockSize=2),
    )
    expect(counting(1, 2, 2, 2))


def test_the_filters_depth_implies_the_groups(graph, expect):
    x, weights = counting(1, 2, 2, 24), counting(8, 1, 1, 6)
    inputs = [graph.input(x), weights, np.zeros(8, np.float32)]
    graph.add("CONV_2D", inputs, FLOAT32, options("Conv2D", **UNIT_STRIDES))
    grouped = np.einsum("pgi,goi->pgo", x.reshape(4, 4, 6), weights.reshape(4, 2, 6))
    expect(grouped.reshape(1, 2, 2, 8))


@pytest.mark.parametrize(
    ("name", "table"), [("CONV_2D", "Conv2D"), ("DEPTHWISE_CONV_2D", "DepthwiseConv2D")]
)
@pytest.mark.parametrize("padding", [Padding.VALID, Padding.SAME])
def test_dilation_widens_the_window_and_its_padding(graph, expect, name, table, padding):
    settings = options(table, padding=padding, dilationHFactor=2, dilationWFactor=2, **UNIT_STRIDES)
    inputs = [graph.input(counting(1, 5, 5, 1)), np.ones((1, 3, 3, 1), np.float32), [0.0]]
    graph.add(name, inputs, FLOAT32, settings)
    padded = np.pad(counting(5, 5), 2 if padding == Padding.SAME else 0)
    sums = np.lib.stride_tricks.sliding_window_view(padded, (5, 5))[..., ::2, ::2].sum((2, 3))
    assert sums[0, 0] == (24 if padding == Padding.SAME else 108)
    expect(sums[None, :, :, None])


def test_a_depthwise_multiplier_keeps_each_inputs_channels_together(graph, expect):
    x, weights = counting(1, 2, 2, 3), counting(1, 1, 1, 96)
    settings = options("DepthwiseConv2D", depthMultiplier=32, **UNIT_STRIDES)
    graph.add(
        "DEPTHWISE_CONV_2D", [graph.input(x), weights, np.zeros(96, np.float32)], FLOAT32, settings
    )
    expect(np.repeat(x, 32, -1) * weights)


@pytest.mark.parametrize(
    ("flags", "row"),
    [
        ({"alignCorners": True}, [0, 1, 2, 3]),
        ({"halfPixelCenters": True}, [0, 0.75, 2.25, 3]),
        ({}, [0, 1.5, 3, 3]),
    ],
)
def test_bilinear_resize_aligns_in_three_ways(graph, expect, flags, row):
    x = graph.input(counting(1, 1, 2, 1) * 3)
    graph.add("RESIZE_BILINEAR", [x, [1, 4]], FLOAT32, options("ResizeBilinear", **flags))
    expect(np.reshape(row, (1, 1, 4, 1)))


@pytest.mark.parametrize("flags", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_nearest_resize_breaks_ties_as_float32_does(model, graph, backend, flags):
    """Exact arithmetic picks another pixel for a few sizes, such as 14 to 46."""
    settings = options("ResizeNearestNeighbor", **flags)
    rows = [graph.input(counting(1, 1, width, 1)) for width in range(1, 31)]
    graph.outputs = [
        graph.add("RESIZE_NEAREST_NEIGHBOR", [row, [1, width]], FLOAT32, settings)
        for row in rows
        for width in (22, 23, 41, 44, 46, 47, 55)
    ]
    content = model.pack()
    outputs = ulna.InferenceSession(content, backends=[backend]).run(None, model.feed)
    for actual, expected in zip(outputs, LiteRT(content).run(model.feed), strict=True):
        assert_identical(actual, expected)


@pytest.mark.parametrize("depth", range(1, 6))
def test_a_convolution_of_few_channels_pads_with_zeros(graph, expect, depth):
    x = graph.input(np.full((1, 6, 9, depth), 0.1, np.float32))
    inputs = [x, np.ones((1, 3, 3, depth), np.float32), [0.0]]
    graph.add("CONV_2D", inputs, FLOAT32, options("Conv2D", padding=Padding.SAME, **UNIT_STRIDES))
    taps = np.outer([2, *[3] * 4, 2], [2, *[3] * 7, 2])
    expect(0.1 * depth * taps[None, :, :, None])


def pool_options(size):
    return options(
        "Pool2D",
        padding=Padding.VALID,
        filterHeight=size,
        filterWidth=size,
        strideH=size,
        strideW=size,
    )


@pytest.mark.parametrize("width", range(2, 18))
def test_int8_max_pool_is_signed(graph, expect, width):
    x = np.random.default_rng(width).integers(-128, 0, (1, 2, width, 3))
    encoding = Encoding("int8", 1.0)
    graph.add("MAX_POOL_2D", [graph.input(x, encoding)], encoding, pool_options(2))
    expect(x[:, :, : width // 2 * 2].reshape(1, 1, 2, -1, 2, 3).max((2, 4)))


@pytest.mark.parametrize("count", [4, 64, 67])
def test_logistic_saturates_in_a_vectors_body_and_tail(graph, expect, count):
    graph.add("LOGISTIC", [graph.input(np.resize(np.float32([-110.6, 110, -5e29, 5e29]), count))])
    expect(np.resize([0, 1], count))


def test_a_large_uint8_average_does_not_overflow(graph, expect):
    encoding = Encoding("uint8", 1.0)
    graph.add(
        "AVERAGE_POOL_2D",
        [graph.input(np.full((1, 33, 33, 19), 255), encoding)],
        encoding,
        pool_options(33),
    )
    expect(np.full((1, 1, 1, 19), 255))


@pytest.mark.parametrize("depth", [2, 64])
def test_extreme_bytes_do_not_saturate_a_dot_product(graph, expect, depth):
    """Each pair sums to 255 * 127 * 2 = 64770."""
    x = graph.input(np.full((1, depth), 255), Encoding("int8", 1.0, -128))
    weights = graph.constant(np.full((3, depth), 127), Encoding("int8", 1.0))
    result = Encoding("int8", 64770 * (depth // 2) / 255, -128)
    graph.add("FULLY_CONNECTED", [x, weights, None], result, options("FullyConnected"))
    expect(np.full((1, 3), 127))


def test_a_float16_sum_is_not_kept_in_float16(model, graph, backend):
    half = Encoding("float16")
    graph.add(
        "MEAN", [graph.input(np.full((112, 112), 10), half), [0, 1]], half, options("Reducer")
    )
    assert ulna.InferenceSession(model.pack(), backends=[backend]).run(None, model.feed)[0] == 10


def test_a_float16_tanh_does_not_overflow(model, graph, backend):
    half = Encoding("float16")
    graph.add("TANH", [graph.input(np.linspace(4, 12, 67), half)], half)
    (y,) = ulna.InferenceSession(model.pack(), backends=[backend]).run(None, model.feed)
    assert ((y >= 0.999) & (y <= 1)).all()
