"""The three spellings of quantised models, as ONNX Runtime's quantiser writes them."""

import numpy as np
import onnx.reference
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import ulna
from agreement import DYNAMIC_RANGE, assert_identical, assert_within_steps
from bench.exporting import Calibration
from onnx_writer import assert_runs_agree, load, noise, peer, run, run_peer, write

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

NETWORK = """g (float[2, 3, 8, 8] x) => (float[2, 5] y) {
  a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
  b = Relu(a)
  c = Conv <group = 8, pads = [1, 1, 1, 1]> (b, w2)
  d = Add(b, c)
  e = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (d)
  f = Conv (e, w3)
  h = GlobalAveragePool(f)
  i = Flatten(h)
  j = Gemm <transB = 1> (i, w4, b4)
  y = MatMul(j, w5) }"""
SHAPES = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (6, 8, 1, 1)}
SHAPES |= {"w4": (7, 6), "b4": (7,), "w5": (7, 5)}


def network():
    return write(NETWORK, 13, **{name: noise(*shape) for name, shape in SHAPES.items()})


def assert_products_are_8_bit(session, x, count):
    layers = [layer for layer in session.profile([x]) if layer.multiply_adds > 0]
    products = [layer.kernel for layer in layers if "Pool" not in layer.operator]
    assert len(products) == count
    assert all("int8" in kernel for kernel in products), products


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("spelling", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_static_quantisation_runs_on_integers(
    spelling, activations, per_channel, backend, tmp_path
):
    path, x = tmp_path / "model.onnx", noise(2, 3, 8, 8)
    options = {"per_channel": per_channel, "activation_type": activations, "reduce_range": True}
    quantization.quantize_static(network(), path, Calibration([{"x": x}]), spelling, **options)
    session = ulna.InferenceSession(path, backends=[backend])
    assert_runs_agree(session, peer(path), [x], DYNAMIC_RANGE)
    if backend == "cpu":
        assert_products_are_8_bit(session, x, 5)


def test_dynamic_quantisation_runs_on_integers(backend, tmp_path):
    path, x = tmp_path / "model.onnx", noise(2, 3, 8, 8)
    quantization.quantize_dynamic(network(), path, weight_type=QuantType.QUInt8)
    session = ulna.InferenceSession(path, backends=[backend])
    assert_runs_agree(session, peer(path), [x], DYNAMIC_RANGE)
    if backend == "cpu":
        assert_products_are_8_bit(session, x, 5)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_product_is_one_layer_with_one_range(per_channel, backend, tmp_path):
    path, x = tmp_path / "model.onnx", noise(4, 16)
    # In a range of its own, this row would keep the detail that ONNX's one range loses.
    x[0] /= 1000
    model = write("g (float[4, 16] x) => (float[4, 8] y) { y = MatMul(x, w) }", 13, w=noise(16, 8))
    quantization.quantize_dynamic(model, path, per_channel=per_channel, reduce_range=True)
    session = ulna.InferenceSession(path, backends=[backend])
    assert_runs_agree(session, peer(path), [x])
    assert not session.run(None, [x])[0][0].any()
    assert len(session.profile([x])) == 1


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm_agrees(per_channel, backend, tmp_path):
    text = """g (float[4, 2, 3] x) => (float[4, 2, 2, 5] y) {
      y = LSTM <hidden_size = 5, direction = "bidirectional"> (x, w, r) }"""
    model, path = write(text, 14, w=noise(2, 20, 3) / 2, r=noise(2, 20, 5) / 2), tmp_path / "m.onnx"
    quantization.quantize_dynamic(model, path, per_channel=per_channel, reduce_range=True)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    session = ulna.InferenceSession(path, backends=[backend])
    assert_runs_agree(session, peer(path), [noise(4, 2, 3)], DYNAMIC_RANGE)


X, OTHER, RESULT = "x, s, z", "k, t, u", "r, o"


@pytest.mark.parametrize("is_scale_an_input", [False, True])
@pytest.mark.parametrize(
    "node",
    [
        f"QLinearAdd({X}, {OTHER}, {RESULT})",
        f"QLinearMul({X}, {OTHER}, {RESULT})",
        f"QLinearLeakyRelu <alpha = 0.2> ({X}, {RESULT})",
        f"QLinearSigmoid({X}, fine, o)",
        f"QLinearSoftmax <axis = 1, opset = 13> ({X}, fine, none)",
        f"QLinearAveragePool <kernel_shape = [2, 2]> ({X}, {RESULT})",
        f"QLinearGlobalAveragePool({X}, {RESULT})",
        f"QLinearConcat <axis = 1> ({RESULT}, {X}, {OTHER})",
        f"QLinearWhere(mask, {X}, {OTHER}, {RESULT})",
    ],
)
def test_onnx_runtimes_own_operators_are_within_a_step(node, is_scale_an_input, backend):
    x = noise(1, 3, 4, 4, dtype=np.uint8)
    scales = {"s": 0.02, "t": 0.03, "r": 0.05, "fine": 1 / 256}
    zero_points = {"z": 120, "u": 90, "o": 100, "none": 0}
    constants = {name: np.float32(scale) for name, scale in scales.items()}
    constants |= {name: np.uint8(zero) for name, zero in zero_points.items()}
    constants |= {"k": noise(*x.shape, dtype=np.uint8, seed=1), "mask": noise(*x.shape) > 0}
    text = "g (uint8[1, 3, 4, 4] x {}) => (uint8[?, ?, ?, ?] y) {{ y = com.microsoft.{} }}"
    model, inputs = write(text.format("", node), **constants), [x]
    (expected,) = run_peer(peer(model.SerializeToString()), inputs)
    if is_scale_an_input:
        inputs.append(constants.pop("s"))
        model = write(text.format(", float s", node), **constants)
    assert_within_steps(run(model, backend, *inputs)[0], expected)


@pytest.mark.parametrize("late", ["", "z", "u", "zu"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("operator", "x_shape", "w_shape"),
    [
        ("ConvInteger <pads = [1, 2, 0, 1], strides = [2, 1]>", (2, 4, 6, 5), (3, 4, 3, 3)),
        ('ConvInteger <auto_pad = "SAME_LOWER", group = 4>', (1, 4, 6, 5), (4, 1, 2, 2)),
        ("ConvInteger <dilations = [2]>", (1, 3, 9), (2, 3, 3)),
        ("MatMulInteger", (2, 3, 2000), (2000, 5)),
        ("MatMulInteger", (7,), (7, 5)),
        ("MatMulInteger", (3, 7), (7,)),
    ],
)
def test_integer_products_are_exact(operator, x_shape, w_shape, dtype, late, backend):
    """`late` names the zero points that come with the run."""
    x, zero_points = noise(*x_shape, dtype=np.uint8), {"z": np.uint8(3), "u": dtype(9)}
    feed = {"x": x} | {name: np.asarray(zero_points.pop(name)) for name in late}
    inputs = ", ".join(
        f"{array.dtype}[{','.join('?' * array.ndim)}] {name}" for name, array in feed.items()
    )
    text = f"g ({inputs.replace('[]', '')}) => (y) {{ y = {operator} (x, w, z, u) }}"
    model = write(text, w=noise(*w_shape, dtype=dtype), **zero_points)
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, feed)
    assert_identical(load(model, backend).run(None, feed)[0], expected)
