"""Keras models, exported afresh by TensorFlow's converter, against LiteRT.

These need the dependency group `converters`, so pytest collects this file only when it is named,
as `make test-converters` does.
"""

import importlib
import itertools

import numpy as np
import pytest

import ulna
from agreement import DYNAMIC_RANGE, LAYER, MODEL, assert_agrees, assert_close
from litert_oracle import Oracle
from tflite_writer import LiteRT

pytestmark = [pytest.mark.converters, pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")]

BACKENDS = ["reference", "cpu"]


@pytest.fixture(scope="module")
def tf():
    return importlib.import_module("tensorflow")


def mobilenet_v3(keras):
    """With random weights, each batch norm must learn its input's spread or the signal dies."""
    model = keras.applications.MobileNetV3Small(
        (96, 96, 3),
        weights=None,
        classes=10,
        include_preprocessing=False,
        classifier_activation=None,
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(np.random.default_rng(0).uniform(-1, 1, (16, 96, 96, 3)), training=True)
    return model


def lstm(keras):
    x = keras.Input((12, 20), batch_size=2)
    y = keras.layers.Bidirectional(keras.layers.LSTM(32, return_sequences=True))(x)
    return keras.Model(x, keras.layers.Dense(5)(keras.layers.LSTM(24)(y)))


def gru(keras):
    x = keras.Input((12, 20), batch_size=2)
    y = keras.layers.GRU(32, return_sequences=True)(x)
    return keras.Model(x, keras.layers.Dense(5)(keras.layers.GRU(24, reset_after=False)(y)))


def u_net(keras):
    layers = keras.layers
    x = keras.Input((32, 48, 3))
    fine = layers.Conv2D(8, 3, padding="same", activation="relu")(x)
    middle = layers.Conv2D(16, 3, padding="same", activation="relu")(layers.MaxPool2D()(fine))
    coarse = layers.Conv2D(32, 3, padding="same", dilation_rate=2)(layers.MaxPool2D()(middle))
    coarse = layers.LeakyReLU()(layers.GroupNormalization(-1)(coarse))
    y = layers.Conv2DTranspose(16, 3, 2, padding="same", activation="relu")(coarse)
    y = layers.Conv2D(16, 3, padding="same", activation="relu")(layers.Concatenate()([y, middle]))
    y = layers.Concatenate()([layers.UpSampling2D(interpolation="bilinear")(y), fine])
    return keras.Model(x, layers.Conv2D(4, 1)(y))


def transformer(keras):
    layers = keras.layers
    tokens = keras.Input((16,), dtype="int32")
    y = layers.Embedding(100, 64)(tokens)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, 16)(y, y, use_causal_mask=True)
        y = layers.LayerNormalization()(y + attended)
        y = layers.LayerNormalization()(y + layers.Dense(64)(layers.Dense(128, "gelu")(y)))
    return keras.Model(tokens, layers.Dense(10)(y))


def sample(shape, dtype, seed):
    random = np.random.default_rng(seed)
    shape = [size or 1 for size in shape]
    if dtype == "int32":
        return random.integers(0, 100, shape, dtype)
    return random.uniform(-1, 1, shape).astype(dtype)


def export(tf, build, precision):
    """The file, an input for it, and what Keras makes of that."""
    tf.keras.utils.set_random_seed(0)
    model = build(tf.keras)
    x = model.inputs[0]
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        converter.representative_dataset = lambda: (
            [sample(x.shape, x.dtype, n)] for n in range(16)
        )
    example = sample(x.shape, x.dtype, 99)
    return converter.convert(), example, np.asarray(model(example))


@pytest.mark.parametrize(
    ("build", "precision"),
    [
        *itertools.product([mobilenet_v3, lstm, gru, u_net, transformer], ["float32", "float16"]),
        *itertools.product([lstm, gru, u_net, transformer], ["dynamic"]),
    ],
)
def test_a_whole_model_agrees(tf, build, precision):
    content, x, _ = export(tf, build, precision)
    (expected,) = LiteRT(content, "builtin").run([x])
    assert expected.std() > 0.01
    for backend in BACKENDS:
        (actual,) = ulna.InferenceSession(content, backends=[backend]).run(None, [x])
        assert_close(actual, expected, DYNAMIC_RANGE if precision == "dynamic" else MODEL, backend)


def compare_layers(session, feed, oracle):
    """Each layer is given LiteRT's tensors. Returns the names of those that were compared."""
    (expected,) = oracle.trace([feed])
    producers = {name: each for each in oracle.operators for name in each.outputs}
    compared = set()

    def compare_and_replace(layer):
        for output in (each for each in layer.outputs if each.name in producers):
            wanted = expected[output.name].reshape(output.shape)
            is_dynamic = producers[output.name].is_dynamic_range
            assert_agrees(
                output.data,
                wanted,
                quantized=wanted.dtype == np.int8,
                relative=DYNAMIC_RANGE if is_dynamic else LAYER,
                what=f"{layer.operator} '{output.name}'",
            )
            output.data[...] = wanted
            compared.add(output.name)

    session.run(None, feed, on_layer=compare_and_replace)
    return compared


@pytest.mark.parametrize(
    ("build", "precision"),
    [(mobilenet_v3, "int8"), (mobilenet_v3, "dynamic"), (u_net, "int8"), (transformer, "int8")],
)
def test_a_model_whose_steps_compound_agrees_layer_by_layer(tf, tmp_path, build, precision):
    """As a whole, it may be twice as far from Keras's answer as LiteRT is."""
    content, x, truth = export(tf, build, precision)
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    oracle = Oracle(path)
    kinds = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL"}
    products = {each.outputs[0] for each in oracle.operators if each.kind in kinds}
    peer_error = np.linalg.norm(LiteRT(content).run([x])[0] - truth)
    for backend in BACKENDS:
        plain = ulna.InferenceSession(path, backends=[backend], disabled_rewrites="all")
        assert products <= compare_layers(plain, {plain.get_inputs()[0].name: x}, oracle)
        (actual,) = ulna.InferenceSession(path, backends=[backend]).run(None, [x])
        assert np.linalg.norm(actual - truth) <= 2 * peer_error
