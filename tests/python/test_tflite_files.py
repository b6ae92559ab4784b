"""What a TFLite file may hold besides operators: signatures, open shapes, state and odd storage."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import ulna
from agreement import DYNAMIC_RANGE, assert_agrees, assert_identical
from tflite_cases_control import accumulate, add_loop, assign, binary, handle, initializer, like
from tflite_writer import FLOAT32, Encoding, LiteRT, Model, options, pack

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def scaling(**input_fields):
    """A model that multiplies its input's columns by 1, 2 and 3."""
    model = Model()
    model.main.add("MUL", [model.main.input(X, **input_fields), [1.0, 2.0, 3.0]])
    return model


def run(content, feed, backend="cpu", **settings):
    return ulna.InferenceSession(content, backends=[backend], **settings).run(None, feed)


def test_a_signature_maps_keys_to_tensors_in_the_files_order():
    model = Model()
    graph = model.main
    a, b = graph.input(X), graph.input(X)
    difference, product = graph.add("SUB", [a, b]), graph.add("MUL", [a, b])
    graph.outputs = [difference, product, difference]
    keys = {"product": product, "difference": difference, "again": difference}
    model.sign("serving", graph, {"right": b, "left": a}, keys)
    session = ulna.InferenceSession(model.pack())
    assert session.get_signatures() == {
        "serving": {"inputs": ["left", "right"], "outputs": ["difference", "product", "again"]}
    }
    assert [each.name for each in session.get_inputs()] == [a.table.name, b.table.name]
    assert_identical(session.run(["again"], {"left": 3 * X, "right": X})[0], 2 * X)


def test_the_first_sub_graphs_signature_is_the_main_one():
    model = scaling()
    other = model.graph()
    x = other.input(X)
    model.sign("negate", other, {"x": x}, {"y": other.add("NEG", [x])})
    assert list(ulna.InferenceSession(model.pack()).get_signatures()) == ["main", "negate"]
    model.sign("scale", model.main, {"x": model.main.inputs[0]}, {"y": model.main.results[0]})
    session = ulna.InferenceSession(model.pack())
    assert list(session.get_signatures()) == ["scale", "negate"]
    assert_identical(session.run(None, {"x": X}, signature="negate")[0], -X)


@pytest.mark.parametrize("is_computed", [False, True])
def test_signatures_share_variables_and_initialise_them_once(backend, is_computed):
    model = Model()
    adding, reading = model.main, model.graph()
    once = initializer(model, X, is_computed)
    first = X * (1 + is_computed)
    adding.add("CALL_ONCE", [], [], once)
    x = adding.input(X)
    adding.outputs = [accumulate(adding, handle(adding), x)]
    reading.add("CALL_ONCE", [], [], once)
    total = reading.add("READ_VARIABLE", [handle(reading)], like(reading, x))
    model.sign("add", adding, {"x": x}, {"total": adding.outputs[0]})
    model.sign("read", reading, {}, {"total": total})
    session = ulna.InferenceSession(model.pack(), backends=[backend])
    session.run(None, [X + 1])
    assert_identical(session.run(None, [], signature="read")[0], first + X + 1)
    session.reset()
    assert_identical(session.run(None, [], signature="read")[0], first)


def test_variables_of_different_names_are_apart_and_start_as_zeros(backend):
    model = Model()
    graph = model.main
    x = graph.input(X)
    total = accumulate(graph, handle(graph, "a"), x)
    graph.outputs = [total, accumulate(graph, handle(graph, "b"), total)]
    session = ulna.InferenceSession(model.pack(), backends=[backend])
    session.run(None, [X])
    assert_identical(session.run(None, [X]), [2 * X, 3 * X])


def test_a_variable_cannot_change_its_shape():
    model = Model()
    graph = model.main
    graph.outputs = [graph.input(X)]
    assign(graph, handle(graph), X)
    assign(graph, handle(graph), X.T)
    with pytest.raises(ulna.UnsupportedError, match=r"keeps its type and shape, float32\[2,3\]"):
        ulna.InferenceSession(model.pack())


def test_an_open_dimension_takes_any_size(backend):
    session = ulna.InferenceSession(scaling(shapeSignature=[-1, 3]).pack(), backends=[backend])
    assert session.get_inputs()[0].shape == [None, 3]
    for rows in (1, 5, 0, 1):
        x = np.ones((rows, 3), np.float32)
        assert_identical(session.run(None, [x])[0], x * np.float32([1, 2, 3]))


def test_a_fixed_input_is_resized_on_request_even_through_a_loop(backend):
    model = Model()
    graph = model.main
    x = graph.input(X, name="x")
    add_loop(graph, graph.constant(3), [x], lambda body, x: [binary(body, "ADD", x, x)])
    graph.outputs = graph.results[2:]
    larger = np.ones((4, 5), np.float32)
    with pytest.raises(ulna.InvalidArgumentError):
        run(model.pack(), [larger], backend)
    assert_identical(
        run(model.pack(), [larger], backend, input_shapes={"x": (4, 5)})[0], 8 * larger
    )


def test_inputs_and_constants_may_be_outputs(backend):
    model = Model()
    model.main.outputs = [model.main.input(X), model.main.constant(X + 1)]
    assert_identical(run(model.pack(), [X], backend), [X, X + 1])


def test_an_empty_constant_needs_no_buffer(backend):
    model = Model()
    graph = model.main
    graph.add(
        "CONCATENATION",
        [graph.tensor(FLOAT32, [0, 3]), graph.input(X)],
        FLOAT32,
        options("Concatenation"),
    )
    assert_identical(run(model.pack(), [X], backend)[0], X)


def test_complex_inputs_and_outputs_are_pairs_of_floats(backend):
    model = Model()
    graph = model.main
    numbers, encoding = X + 1j * X[::-1], Encoding("complex64")
    turned = graph.add("TRANSPOSE", [graph.input(numbers, encoding), [1, 0]], encoding)
    real = graph.add("CAST", [turned])
    graph.outputs = [turned, real, graph.add("CAST", [real], encoding)]
    actual = run(
        model.pack(), [np.stack([numbers.real, numbers.imag], -1, dtype=np.float32)], backend
    )
    for index, expected in enumerate(LiteRT(model.pack()).run(model.feed)):
        pairs = np.stack([expected.real, expected.imag], -1)
        assert_identical(actual[index], pairs if np.iscomplexobj(expected) else expected)


def test_appended_metadata_is_ignored():
    content = io.BytesIO(scaling().pack())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert_identical(run(content.getvalue(), [X])[0], X * np.float32([1, 2, 3]))


@pytest.mark.parametrize("offset", [4096, 4097, 2**31 + 64, 2**32 + 64])
def test_a_buffer_may_lie_anywhere_after_the_flatbuffer(tmp_path, offset):
    """The gap is a hole in the file, and takes no room on the disk."""
    tables = scaling().tables()
    buffer = tables.buffers[1]
    data, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = offset, len(data)
    path = tmp_path / "large.tflite"
    with path.open("wb") as file:
        file.write(pack(tables))
        file.seek(offset)
        file.write(data)
    assert_identical(run(path, [X])[0], X * np.float32([1, 2, 3]))
    path.unlink()


def test_a_validation_sub_graph_need_not_be_supported():
    model = scaling()
    extra = model.graph()
    extra.name = "VALIDATION:main"
    extra.add("validation/call", [extra.input(X)])
    assert_identical(run(model.pack(), [X])[0], X * np.float32([1, 2, 3]))


def test_a_bias_may_name_the_axis_of_its_weights(backend):
    model = Model()
    graph = model.main
    scales = np.float32([0.01, 0.02, 0.03])
    x = graph.input(X.reshape(1, 1, 2, 3), Encoding("int8", 0.5))
    weights = graph.constant(np.ones((1, 1, 1, 3)), Encoding("int8", scales, 0, 3))
    bias = graph.constant([1, 2, 3], Encoding("int32", scales / 2))
    settings = options("DepthwiseConv2D", strideH=1, strideW=1, depthMultiplier=1)
    graph.add("DEPTHWISE_CONV_2D", [x, weights, bias], Encoding("int8", 0.25), settings)
    tables = model.tables()
    tables.subgraphs[0].tensors[bias.index].quantization.quantizedDimension = 3
    expected = LiteRT(model.pack()).run(model.feed)[0]
    assert_agrees(run(pack(tables), model.feed, backend)[0], expected, quantized=True)


def test_stray_quantisation_on_floats_and_plain_integers_is_ignored():
    model = Model()
    model.main.add("GATHER", [model.main.input(X), [1, 1]])
    tables = model.tables()
    for tensor, scale in zip(tables.subgraphs[0].tensors, [0.5, 2.0, 0.0], strict=True):
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [3]
    assert_identical(run(pack(tables), [X])[0], X[[1, 1]])


def dense_layer(weights, encoding):
    model = Model()
    graph = model.main
    x = graph.input(np.random.default_rng(1).uniform(-1, 1, (3, weights.shape[1])), FLOAT32)
    stored = graph.constant(weights, encoding)
    graph.add("FULLY_CONNECTED", [x, stored, None], FLOAT32, options("FullyConnected"))
    return model, stored


def test_old_dynamic_range_weights_are_signed_though_typed_uint8(backend):
    model, weights = dense_layer(
        np.random.default_rng(0).uniform(-1, 1, (8, 32)), Encoding("int8", 1 / 127)
    )
    tables = model.tables()
    tables.subgraphs[0].tensors[weights.index].type = schema.TensorType.UINT8
    expected = LiteRT(pack(tables)).run(model.feed)[0]
    assert_agrees(run(pack(tables), model.feed, backend)[0], expected, relative=DYNAMIC_RANGE)


@pytest.mark.parametrize("stored", ["int8", "int4"])
def test_dynamic_range_weights_stay_quantised(backend, stored):
    model, _ = dense_layer(np.ones((8, 32)), Encoding(stored, 0.25))
    layers = ulna.InferenceSession(model.pack(), backends=[backend]).profile(model.feed)
    weights = [
        each for layer in layers for each in layer.inputs if each and list(each.shape) == [8, 32]
    ]
    assert [each.dtype for each in weights] == [np.int8]


def test_each_block_of_a_row_may_have_a_scale(backend):
    random = np.random.default_rng(0)
    steps, scales = (
        random.integers(-7, 8, (4, 64)),
        random.uniform(0.1, 1, (4, 2)).astype(np.float16),
    )
    model, weights = dense_layer(steps, Encoding("int4"))
    quantization = weights.table.quantization = schema.QuantizationParametersT()
    quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    details = quantization.details = schema.BlockwiseQuantizationT()
    details.scales, details.zeroPoints, details.blockSize = (
        model.main.constant(scales).index,
        -1,
        32,
    )
    (actual,) = run(model.pack(), model.feed, backend)
    assert_agrees(actual, np.float32(model.feed[0] @ (steps * np.repeat(scales, 32, 1)).T))
    assert_agrees(
        actual, LiteRT(model.pack(), "builtin").run(model.feed)[0], relative=DYNAMIC_RANGE
    )


def test_layers_bear_the_files_names(backend):
    model = scaling()
    model.main.results[0].table.name = "net/scale"
    (layer,) = ulna.InferenceSession(model.pack(), backends=[backend]).profile([X])
    assert (layer.name, layer.operator) == ("net/scale", "MUL")
