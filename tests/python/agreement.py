"""The numerical contract of docs/numerics.md, as assertions."""

import numpy as np

# Bounds on the relative error in the L2 norm.
LAYER = 1e-5
MODEL = 1e-4
FP16_MODEL = 1e-2
DYNAMIC_RANGE = 3e-2

ABSOLUTE = 1e-6


def _comparable(actual, expected, what):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    assert actual.dtype == expected.dtype, f"{what}: type {actual.dtype}, not {expected.dtype}"
    return actual, expected


def _example(actual, expected, badness):
    index = tuple(map(int, np.unravel_index(np.argmax(badness), actual.shape)))
    return f"at {list(index)} it is {actual[index]}, not {expected[index]}"


def assert_identical(actual, expected, what="output"):
    """Every element is equal; NaN equals NaN."""
    actual, expected = _comparable(actual, expected, what)
    wrong = (actual != expected) & ((actual == actual) | (expected == expected))
    assert not wrong.any(), (
        f"{what}: {wrong.sum()} of {wrong.size} differ; {_example(actual, expected, wrong)}"
    )


def assert_within_steps(actual, expected, steps=1, what="output"):
    """No quantised element is more than `steps` away."""
    actual, expected = _comparable(actual, expected, what)
    distance = np.abs(actual.astype(np.int64) - expected.astype(np.int64))
    assert distance.max(initial=0) <= steps, (
        f"{what}: {(distance > steps).sum()} of {distance.size} are more than {steps} steps off; "
        + _example(actual, expected, distance)
    )


def assert_close(actual, expected, relative=LAYER, what="output"):
    """|error| <= relative * |expected| + 1e-6 * sqrt(n), with the same NaNs and infinities."""
    actual, expected = _comparable(actual, expected, what)
    finite = np.isfinite(expected) & np.isfinite(actual)
    assert_identical(np.where(finite, 0, actual), np.where(finite, 0, expected), what)
    wanted = np.where(finite, expected, 0).astype(np.float64)
    error = np.abs(np.where(finite, actual, 0).astype(np.float64) - wanted)
    size, bound = np.linalg.norm(error), np.linalg.norm(wanted) * relative
    bound += ABSOLUTE * np.sqrt(expected.size)
    assert size <= bound, (
        f"{what}: the error is {size:.3g}, past the bound of {bound:.3g} (r = {relative:g}); "
        + _example(actual, expected, error)
    )


def assert_agrees(actual, expected, *, quantized=False, relative=LAYER, what="output"):
    """Floats are close, quantised numbers within a step, and other integers identical."""
    if np.asarray(expected).dtype.kind == "f":
        assert_close(actual, expected, relative, what)
    elif quantized:
        assert_within_steps(actual, expected, 1, what)
    else:
        assert_identical(actual, expected, what)
