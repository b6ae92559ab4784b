"""Outputs that are written into the caller's arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ulna
from small_models import arithmetic, running_total

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.full((2, 3), 2, np.float32)


@pytest.fixture(params=[(2, 3), ("rows", 3)], ids=["fixed", "open"])
def session(request):
    return ulna.InferenceSession(arithmetic(request.param))


def test_outputs_are_written_where_the_caller_says_and_returned(session):
    batch = np.zeros((3, 2, 3), np.float32)
    out = [batch[0], batch[2]]
    results = session.run(None, [A, B], out=out)
    assert all(result is own for result, own in zip(results, out, strict=True))
    assert_array_equal(batch, [(A - B) * B, np.zeros((2, 3)), A - B])


def test_only_some_outputs_need_be_supplied(session):
    for names, given in [
        (None, lambda array: {"difference": array}),
        (None, lambda array: [None, array]),
        (["difference"], lambda array: [array]),
    ]:
        mine = np.empty_like(A)
        results = session.run(names, [A, B], out=given(mine))
        assert results[-1] is mine
        assert_array_equal(mine, A - B)
        assert_array_equal(results[0], mine if names else (A - B) * B)


def read_only():
    return np.frombuffer(bytes(A.nbytes), np.float32).reshape(A.shape)


@pytest.mark.parametrize(
    "unfit",
    [
        np.zeros((2, 3)),
        np.zeros((3, 2), np.float32),
        np.zeros((4, 3), np.float32),
        np.zeros((2, 6), np.float32)[:, ::2],
        np.zeros((2, 3), ">f4"),
        read_only(),
        [[0.0] * 3] * 2,
    ],
    ids=["type", "shape", "size", "strides", "byte order", "read-only", "list"],
)
def test_an_array_that_does_not_suit_is_refused(session, unfit):
    with pytest.raises(ulna.InvalidArgumentError, match=r"output 'product' must be float32\[.,3\]"):
        session.run(["product"], [A, B], out=[unfit])


def test_an_array_that_is_too_small_is_not_overrun():
    session = ulna.InferenceSession(arithmetic(("rows", 3)))
    room = np.zeros((2, 3), np.float32)
    with pytest.raises(ulna.InvalidArgumentError, match="product"):
        session.run(["product"], [A, B], out=[room[:1]])
    assert not room.any()


def test_overlapping_arrays_are_refused(session):
    a, both = A.copy(), np.zeros((3, 3), np.float32)
    for out in [[a, None], [both[:2], both[1:]]]:
        with pytest.raises(ulna.InvalidArgumentError, match="overlaps"):
            session.run(None, [a, B], out=out)
    assert_array_equal(a, A)


@pytest.mark.parametrize("out", [[], np.zeros((2, 3), np.float32), {"sum": None}])
def test_outputs_that_cannot_be_matched_are_refused(session, out):
    with pytest.raises(ulna.InvalidArgumentError, match=r"`out` is a dict|no output 'sum'"):
        session.run(None, [A, B], out=out)


def test_a_refused_array_leaves_recurrent_state_alone():
    session = ulna.InferenceSession(running_total())
    with pytest.raises(ulna.InvalidArgumentError):
        session.run(None, [[5]], out=[np.zeros(2, np.float32)])
    assert session.run(None, [[1]]) == [1]


def test_a_list_of_arrays_is_not_cast_and_nan_is_not_quantised(session):
    assert_array_equal(session.run(None, [list(A), B])[1], A - B)
    with pytest.raises(ulna.InvalidArgumentError, match="must be float32, not float64"):
        session.run(None, [list(np.float64(A)), B])
    with pytest.raises(ulna.InvalidArgumentError, match="cannot hold NaN"):
        ulna.TensorInfo("x", [1], np.dtype(np.int8), None).quantize([np.nan])
