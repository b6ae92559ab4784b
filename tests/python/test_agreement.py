"""The contract's assertions fail where they should."""

import numpy as np
import pytest

from agreement import assert_agrees

ONES = np.ones(100, np.float32)


@pytest.mark.parametrize(
    ("actual", "expected", "quantized"),
    [
        (ONES + 1e-5, ONES, False),
        (ONES * 9e-7, ONES * 0, False),
        (np.float32([np.nan, -np.inf, 1]), np.float32([np.nan, -np.inf, 1]), False),
        (np.uint8([0, 255]), np.uint8([1, 254]), True),
        (ONES[:0], ONES[:0], False),
    ],
)
def test_results_within_the_contract_agree(actual, expected, quantized):
    assert_agrees(actual, expected, quantized=quantized)


@pytest.mark.parametrize(
    ("actual", "expected", "quantized"),
    [
        (ONES + 1.2e-5, ONES, False),
        (ONES * np.nan, ONES, False),
        (ONES, ONES * np.nan, False),
        (ONES * np.inf, ONES * -np.inf, False),
        (ONES[:1], ONES, False),
        (ONES.astype(np.float64), ONES, False),
        (np.uint8([0]), np.uint8([255]), True),
        (np.int8([0]), np.int8([2]), True),
        (np.int32([0]), np.int32([1]), False),
    ],
)
def test_results_outside_the_contract_disagree(actual, expected, quantized):
    with pytest.raises(AssertionError):
        assert_agrees(actual, expected, quantized=quantized)
