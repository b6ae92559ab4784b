"""Large float weights, wherever protobuf happens to put them, and the memory that they take."""

import numpy as np
import pytest

import ulna
from onnx_writer import assert_runs_agree, peer, write

SIDE = 96
GRAPHS = {
    "windows": ("y = Conv <pads = [1, 1, 1, 1]> (x, w)", (SIDE, SIDE, 3, 3)),
    "pixels": ("y = Conv (x, w)", (SIDE, SIDE, 1, 1)),
    "matrix": ("y = MatMul (x, w)", (SIDE, SIDE)),
    "two readers": ("t = Transpose (w)  h = MatMul (x, t)  y = Add (h, w)", (SIDE, SIDE)),
    "branches": (
        """s = ReduceSum <keepdims = 0> (x)  c = Cast <to = 9> (s)
        y = If (c) <then_branch = a () => (p) { p = MatMul (x, w) },
                    else_branch = b () => (q) { q = Add (x, w) }>""",
        (SIDE, SIDE),
    ),
}
IMAGE = np.random.default_rng(0).standard_normal((1, SIDE, SIDE, SIDE), np.float32)


def saved(folder, graph, offset, batch=1):
    """With its weights that many bytes past a multiple of four."""
    nodes, shape = GRAPHS[graph]
    weights = np.random.default_rng(1).standard_normal(shape, np.float32)
    model = write(f"g (float[{batch}, {SIDE}, {SIDE}, {SIDE}] x) => (y) {{ {nodes} }}", w=weights)
    model.producer_name = "p"
    while (data := model.SerializeToString()).index(weights.tobytes()) % 4 != offset:
        model.producer_name += "p"
    path = folder / "model.onnx"
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("disabled", [[], ["fold-constants"]])
@pytest.mark.parametrize("offset", [0, 1, 2])
@pytest.mark.parametrize("graph", GRAPHS)
def test_weights_may_lie_at_any_offset(tmp_path, graph, offset, disabled):
    path = saved(tmp_path, graph, offset)
    session = ulna.InferenceSession(path, disabled_rewrites=disabled)
    assert_runs_agree(session, peer(path), [IMAGE])


@pytest.mark.parametrize("graph", ["windows", "pixels", "matrix"])
@pytest.mark.parametrize(("batch", "is_kept"), [(1, False), ("n", True)])
def test_the_aligned_copy_stays_only_while_a_shape_is_open(tmp_path, graph, batch, is_kept):
    layers = []
    session = ulna.InferenceSession(saved(tmp_path, graph, 1, batch))
    session.run(None, [IMAGE], on_layer=layers.append)
    (product,) = (layer for layer in layers if layer.multiply_adds > 0)
    assert (product.inputs[1].data is not None) == is_kept
