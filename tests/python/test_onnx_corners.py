"""Corners of the operators' definitions that ONNX's node tests do not reach."""

import numpy as np
import pytest

from onnx_writer import run, write

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

f4, f8, i2, i8 = np.float32, np.float64, np.int16, np.int64
MOST = np.finfo(f4).max

# An opset, a node, its inputs by name, and the result that the definition gives.
CASES = {
    "an old Clip's absent bound is the largest float": (
        *(10, "Clip <min = 0.0> (x)"),
        *({"x": f4([np.inf, -1, 2])}, f4([MOST, 0, 2])),
    ),
    "a backward Slice's start is clamped to the first element": (
        *(13, "Slice (x, starts, ends, , steps)"),
        {"x": f4([[1, 2], [3, 4]]), "starts": i8([-9, -2])}
        | {"ends": i8([-20, -20]), "steps": i8([-1, -1])},
        f4([[1]]),
    ),
    "and along the axes that it names": (
        *(13, "Slice (x, starts, ends, axes, steps)"),
        {"x": f4([[1, 2, 3]]), "starts": i8([-2]), "ends": i8([-20])}
        | {"axes": i8([-1]), "steps": i8([-1])},
        f4([[2, 1]]),
    ),
    "a Range is counted in double precision": (
        *(11, "Range (x, limit, step)"),
        *({"x": f4(0), "limit": f4(0.3), "step": f4(0.1)}, f4([0, 0.1, 0.2, 0.3])),
    ),
    "no axes to normalise over means all": (
        *(29, "MeanVarianceNormalization <axes: ints = []> (x)"),
        *({"x": f4([[1, 1], [5, 5]])}, f4([[-1, -1], [1, 1]])),
    ),
    "QuantizeLinear divides at the precision that it names": (
        *(23, "QuantizeLinear <precision = 10> (x, scale, zero)"),
        *({"x": f4([2049, 2000]), "scale": f4(0.75), "zero": i2(0)}, i2([2730, 2666])),
    ),
    "a large odd power stays odd": (
        *(15, "Pow (x, exponent)"),
        *({"x": f4([-1, 2]), "exponent": i8([2**24 + 1, 3])}, f4([-1, 8])),
    ),
    "tiny doubles have a length": (
        *(22, "LpNormalization (x)"),
        *({"x": f8([[3e-30, 4e-30], [0, 0]])}, f8([[0.6, 0.8], [0, 0]])),
    ),
    "and a sum": (
        *(22, "LpNormalization <p = 1> (x)"),
        *({"x": f8([[1e-50, -3e-50], [0, 0]])}, f8([[0.25, -0.75], [0, 0]])),
    ),
    "Trilu takes any diagonal": (
        *(14, "Trilu (x, k)"),
        *({"x": np.ones((2, 3), f4), "k": i8(2**63 - 1)}, np.zeros((2, 3), f4)),
    ),
}


def declaration(name, array):
    kind = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
    return f"{kind}{list(array.shape) or ''} {name}"


@pytest.mark.parametrize("are_constants", [False, True])
@pytest.mark.parametrize(("opset", "node", "inputs", "expected"), CASES.values(), ids=CASES)
def test_the_definition_holds(opset, node, inputs, expected, are_constants, backend):
    constants = {name: array for name, array in inputs.items() if are_constants and name != "x"}
    fed = {name: array for name, array in inputs.items() if name not in constants}
    header = ", ".join(declaration(*each) for each in fed.items())
    model = write(f"g ({header}) => (y) {{ y = {node} }}", opset, **constants)
    (actual,) = run(model, backend, *fed.values())
    np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)
