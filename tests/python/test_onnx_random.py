"""Random quantised graphs give the same results with the rewrites on as off."""

import numpy as np
import pytest

from agreement import assert_close
from onnx_writer import load, noise, run, write

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")


def random_qdq_graph(seed):
    """Layers between quantisations whose scales, zero points, types and axes need not suit them."""
    random = np.random.default_rng(seed)
    constants, nodes = {}, []

    def constant(array):
        constants[f"c{len(constants)}"] = array
        return f"c{len(constants) - 1}"

    def node(text):
        nodes.append(f"v{len(nodes)} = {text}")
        return f"v{len(nodes) - 1}"

    def encoding(dtype, axes):
        """Scales are powers of two, so that floats are exact and no tie rounds two ways."""
        shape = (4,) if axes and random.random() < 0.4 else ()
        scales = np.float32(2.0 ** random.integers(-6, -3, shape))
        zeros = random.integers(0, 9, shape) * random.integers(2) + (dtype == np.uint8) * 120
        axis = random.choice(axes) if axes else 0
        return f"<axis = {axis}> (%s, {constant(scales)}, {constant(zeros.astype(dtype))})"

    def byte_type():
        return [np.int8, np.uint8][random.integers(2)]

    def weights(*shape):
        dtype = byte_type()
        data = (random.integers(-9, 9, shape) + (dtype == np.uint8) * 120).astype(dtype)
        return node("DequantizeLinear " + encoding(dtype, [0, 1]) % constant(data))

    def bias():
        data = random.integers(-99, 99, 4).astype(np.int32)
        scale = constant(np.float32(2.0 ** random.integers(-11, -8)))
        return node(f"DequantizeLinear ({constant(data)}, {scale})")

    def requantized(x):
        arguments = encoding(byte_type(), [1, 3] if random.random() < 0.3 else [])
        return node("DequantizeLinear " + arguments % node("QuantizeLinear " + arguments % x))

    values = [requantized("x")]
    layers = [
        lambda x: f"Conv ({x}, {weights(4, 4, 1, 1)}, {bias()})",
        lambda x: f"Conv <pads = [1, 1, 1, 1]> ({x}, {weights(4, 4, 3, 3)})",
        lambda x: f"ConvTranspose ({x}, {weights(4, 4, 1, 1)})",
        lambda x: f"MatMul ({x}, {weights(4, 4)})",
        lambda x: f"MatMul ({x}, {node(f'Transpose ({weights(4, 4)})')})",
        lambda x: f"{random.choice(['Add', 'Sub', 'Max'])} ({x}, {random.choice(values)})",
        lambda x: f"Relu ({x})",
        lambda x: f"Clip ({x}, {constant(np.float32(-0.3))}, {constant(np.float32(0.7))})",
        lambda x: f"MaxPool <kernel_shape = [2, 2], pads = [1, 0, 0, 1]> ({x})",
        lambda x: f"Transpose <perm = {[0, *random.permutation([1, 2, 3]).tolist()]}> ({x})",
        lambda x: f"Pad ({x}, {constant(np.array([0, 0, 1, -1, 0, 0, -1, 1]))})",
        lambda x: (
            f"Gather <axis = {random.integers(1, 4)}> ({x}, {constant(np.array([2, 0, 0, 3]))})"
        ),
    ]
    for _ in range(random.integers(1, 8)):
        result = node(layers[random.integers(len(layers))](values[-1]))
        if random.random() < 0.7:
            result = requantized(result)
        values.append(result)
    outputs = ", ".join({values[-1]: None, random.choice(values): None})
    return write(f"g (float[1, 4, 4, 4] x) => ({outputs}) {{ {' '.join(nodes)} }}", **constants)


@pytest.mark.parametrize("seed", range(300))
def test_rewrites_keep_the_results_of_random_qdq_graphs(seed, backend):
    model, x = random_qdq_graph(seed), noise(1, 4, 4, 4, seed=seed)
    expected = load(model, "reference", disabled_rewrites="all").run(None, [x])
    for pair in zip(run(model, backend, x), expected, strict=True):
        assert_close(*pair)
