"""Transformers' layers are fused as exporters spell them, and their memory stays bounded."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from agreement import FP16_MODEL, assert_close, assert_identical
from onnx_writer import assert_matches_peer, load, noise, run, write

NUMBERS = {
    name: np.float32(value)
    for name, value in {
        "zero": 0,
        "half": 0.5,
        "one": 1,
        "two": 2,
        "three": 3,
        "root_2": 2**0.5,
        "root_2_over_pi": (2 / np.pi) ** 0.5,
        "cubic": 0.044715,
        "epsilon": 1e-5,
        "scale": 8**-0.25,
    }.items()
}
VECTORS = {"gain": noise(16), "bias": noise(16, seed=1)}

# The spelling, and the one kernel that it must come to.
LAYERS = {
    "LayerNormalization": ("y = LayerNormalization (x, gain, bias)", "normalize"),
    "layer norm before opset 17": (
        """m = ReduceMean <axes = [-1]> (x)  d = Sub (x, m)  p = Pow (d, two)
        v = ReduceMean <axes = [-1]> (p)  e = Add (v, epsilon)  r = Sqrt (e)  q = Div (d, r)
        g = Mul (q, gain)  y = Add (g, bias)""",
        "normalize",
    ),
    "GELU by erf": (
        "d = Div (x, root_2)  e = Erf (d)  a = Add (e, one)  m = Mul (x, a)  y = Mul (m, half)",
        "elementwise",
    ),
    "GELU by erf, halved first": (
        "d = Div (x, root_2)  e = Erf (d)  a = Add (e, one)  m = Mul (half, a)  y = Mul (x, m)",
        "elementwise",
    ),
    "GELU by tanh": (
        """h = Mul (x, half)  p = Pow (x, three)  c = Mul (p, cubic)  s = Add (x, c)
        u = Mul (s, root_2_over_pi)  t = Tanh (u)  a = Add (t, one)  y = Mul (h, a)""",
        "elementwise",
    ),
    "SiLU": ("s = Sigmoid (x)  y = Mul (x, s)", "elementwise"),
}

SCALED = "a = Mul (q, scale)  b = Mul (t, scale)  s = MatMul (a, b)"
SWAPPED = "t = Transpose <perm = [0, 1, 3, 2]> (k)"
ATTENTIONS = {
    "by hand": f"""{SWAPPED}  s = MatMul (q, t)  d = Div (s, root_2)  m = Add (d, mask)
        p = Softmax (m)  y = MatMul (p, v)""",
    "TorchScript": f"""{SWAPPED}  {SCALED}  m = Add (s, mask)  p = Softmax (m)  n = IsNaN (p)
        w = Where (n, zero, p)  y = MatMul (w, v)""",
    "Dynamo": f"""flat = Reshape (k, heads)  turned = Transpose <perm = [0, 2, 1]> (flat)
        t = Reshape (turned, keys)  {SCALED}  p = Softmax (s)  y = MatMul (p, v)""",
    "Attention": "y = Attention (q, k, v)",
    "masked Attention": "y = Attention <softcap = 4.0> (q, k, v, mask)",
    "causal Attention": "y = Attention <is_causal = 1> (q, k, v)",
    "causal, masked Attention": "y = Attention <is_causal = 1> (q, k, v, mask)",
}


def kernels(session, *inputs):
    return [layer.kernel for layer in session.profile(list(inputs))]


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_growth(work):
    """In megabytes of resident memory."""
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    work()
    return megabytes("VmHWM") - before


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_becomes_one_kernel(name):
    nodes, kernel = LAYERS[name]
    model = write(f"g (float[2, n, 16] x) => (y) {{ {nodes} }}", 17, **NUMBERS, **VECTORS)
    x = noise(2, 5, 16)
    assert kernels(load(model), x) == [kernel]
    assert_matches_peer(model, "cpu", x)


@pytest.mark.parametrize("name", ["LayerNormalization", "layer norm before opset 17", "SiLU"])
def test_a_float16_layer_needs_only_a_conversion_more(name):
    halves = {key: value.astype(np.float16) for key, value in (NUMBERS | VECTORS).items()}
    model = write(f"g (float16[2, n, 16] x) => (y) {{ {LAYERS[name][0]} }}", 17, **halves)
    assert len(kernels(load(model), noise(2, 5, 16, dtype=np.float16))) <= 2


def attention(name):
    ports = ", ".join(f"float[1, 2, n, 8] {port}" for port in "qkv")
    text = f"g ({ports}, float[1, 1, 1, n] mask) => (y) {{ {ATTENTIONS[name]} }}"
    return write(text, 23, **NUMBERS, heads=[2, -1, 8], keys=[1, 2, 8, -1])


def attention_inputs(length):
    return [noise(1, 2, length, 8, seed=seed) for seed in range(3)] + [noise(1, 1, 1, length)]


def evaluated(model, inputs):
    feed = {port.name: array for port, array in zip(model.graph.input, inputs, strict=True)}
    return ReferenceEvaluator(model).run(None, feed)[0]


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_becomes_one_kernel(name):
    found = kernels(load(attention(name)), *attention_inputs(37))
    assert found.count("attention") == 1
    assert not {"softmax", "dense-float"} & set(found)


@pytest.mark.parametrize("name", ATTENTIONS)
@pytest.mark.parametrize("length", [37, 1100])
def test_attention_agrees_with_the_standards_evaluator(name, length, backend):
    model, inputs = attention(name), attention_inputs(length)
    whole = [*inputs[:3], np.broadcast_to(inputs[3], (1, 1, length, length))]
    assert_close(run(model, backend, *inputs)[0], evaluated(model, whole).astype(np.float32))


def test_long_causal_attention_follows_its_past_and_each_row_of_its_mask():
    ports = "float[1, 2, n, 8] q, float[1, 1, n, 8] k, bool[n, m] mask, float[1, 1, 5, 8] past"
    node = "y, keys, values = Attention <is_causal = 1> (q, k, k, mask, past, past)"
    model = write(f"g ({ports}) => (y) {{ {node} }}", 23)
    mask = noise(1100, 1105) > -1
    inputs = [noise(1, 2, 1100, 8), noise(1, 1, 1100, 8), mask, noise(1, 1, 5, 8)]
    assert_close(run(model, "cpu", *inputs)[0], evaluated(model, inputs).astype(np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_needs_less_than_a_byte_for_each_score_of_a_head(name):
    length = 8192
    session, inputs = load(attention(name), threads=1), attention_inputs(length)
    assert peak_growth(lambda: session.run(None, inputs)) < length**2 / 2**20


@pytest.mark.slow
def test_new_lengths_neither_pack_weights_again_nor_pile_up():
    weights = noise(2048, 2048)
    nodes = """h = MatMul (x, w)  r = Reshape (h, heads)  q = Transpose <perm = [0, 2, 1, 3]> (r)
        y = Attention <is_causal = 1> (q, q, q)"""
    text = f"g (float[1, n, 2048] x) => (y) {{ {nodes} }}"
    session = load(write(text, 23, w=weights, heads=[1, -1, 32, 64]), threads=1)
    x = noise(1, 100, 2048)
    session.run(None, [x])

    def run_each_length():
        for length in range(1, 100):
            session.run(None, [x[:, :length]])

    assert peak_growth(run_each_length) < weights.nbytes / 2**20 / 2


def test_a_float16_model_is_converted_only_at_its_edges():
    nodes = """h = MatMul (x, w)  a = Add (h, bias)  r = Reshape (a, shape)  s = Sigmoid (r)
        m = Mul (r, s)  n = LayerNormalization (m, bias)  y = MatMul (n, w)"""
    w, bias, x = (noise(*shape, dtype=np.float16) for shape in [(16, 16), (16,), (6, 16)])
    model = write(f"g (float16[n, 16] x) => (y) {{ {nodes} }}", w=w, bias=bias, shape=[2, -1, 16])
    types = []

    def note(layer):
        types.append(layer.outputs[0].dtype)
        return True

    (y,) = load(model).run(None, [x], on_layer=note)
    assert set(types[:-1]) == {np.dtype(np.float32)}
    assert_close(y, load(model, disabled_rewrites="all").run(None, [x])[0], FP16_MODEL)


def test_a_float16_models_own_casts_still_round(backend):
    nodes = "a = Add (x, x)  h = Cast <to = 10> (a)  y = Sub (h, one)"
    model = write(f"g (float[1] x) => (y) {{ {nodes} }}", one=np.float16(1))
    assert_identical(run(model, backend, np.float32([0.5001]))[0], np.float16([0]))
