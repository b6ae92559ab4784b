"""The limits that a session is given, and a run's deadline."""

import copy
import dataclasses
import io
import math
import pickle
import time

import numpy as np
import pytest
from onnx import TensorProto

import ulna
from small_models import FLOAT, endless_loop, matrix_product, named_chain, onnx_model

MEGABYTE = 1 << 20


def spreading():
    """As many copies of a float as its second input asks for."""
    inputs = {"x": (FLOAT, ()), "count": (TensorProto.INT64, (1,))}
    return onnx_model([("Expand", ["x", "count"], "y")], inputs, {"y": (FLOAT, ("n",))})


def test_a_run_past_the_limit_on_memory_is_refused_and_a_smaller_one_goes_on():
    session = ulna.InferenceSession(spreading(), limits=ulna.Limits(memory=8 * MEGABYTE))
    with pytest.raises(ulna.OutOfMemoryError, match="limit on memory is 8388608 bytes"):
        session.run(None, [1.0, [2 * MEGABYTE]])
    assert session.memory < MEGABYTE
    assert session.run(None, [1.0, [MEGABYTE]])[0].sum() == MEGABYTE
    assert 4 * MEGABYTE < session.memory <= 8 * MEGABYTE


def test_each_limit_reaches_the_library_and_lasts_through_copies_and_pickles():
    limits = ulna.Limits(
        memory=10**7, tensor_size=10**6, nodes=1000, nesting=3, expansion=10**5, folding=10**4
    )
    session = ulna.InferenceSession(spreading(), limits=limits)
    for each in (session, copy.copy(session), pickle.loads(pickle.dumps(session))):
        assert each.limits == limits


def test_limits_left_out_have_defaults():
    limits = ulna.InferenceSession(spreading(), limits=ulna.Limits(nodes=np.int32(50))).limits
    assert limits == dataclasses.replace(ulna.InferenceSession(spreading()).limits, nodes=50)
    assert None not in dataclasses.astuple(limits)


@pytest.mark.parametrize(
    "load",
    [ulna.InferenceSession, lambda model, limits: ulna.convert(model, io.BytesIO(), limits=limits)],
)
def test_a_model_past_a_limit_is_refused(load):
    chain = named_chain([b"layer"] * 20)
    load(chain, limits=ulna.Limits(nodes=100))
    with pytest.raises(ulna.Error, match="limit"):
        load(chain, limits=ulna.Limits(nodes=10))


def test_a_survey_keeps_to_the_limit_on_memory():
    with pytest.raises(ulna.OutOfMemoryError):
        ulna.survey(matrix_product(2), limits=ulna.Limits(memory=100))


@pytest.mark.parametrize("value", [0, -1, 1.5, "1 GB"])
def test_a_limit_is_a_whole_number_above_zero(value):
    with pytest.raises(ulna.InvalidArgumentError, match="limit on memory"):
        ulna.Limits(memory=value)


def test_an_endless_loop_ends_at_its_deadline_and_the_session_goes_on():
    session = ulna.InferenceSession(endless_loop(), threads=1)
    start = time.monotonic()
    with pytest.raises(ulna.TimedOutError, match="deadline") as raised:
        session.run(None, [2**62], timeout=0.05)
    assert time.monotonic() - start >= 0.05
    assert isinstance(raised.value, TimeoutError)
    for timeout in (None, 3600, math.inf):
        assert session.run(None, [1], timeout=timeout) == [1]


def test_the_least_timeout_is_still_a_deadline():
    with pytest.raises(ulna.TimedOutError):
        ulna.InferenceSession(endless_loop()).run(None, [10**6], timeout=1e-30)


@pytest.mark.parametrize("timeout", [0, -1, math.nan])
def test_a_timeout_is_above_zero(timeout):
    with pytest.raises(ulna.InvalidArgumentError, match="above zero"):
        ulna.InferenceSession(endless_loop()).run(None, [1], timeout=timeout)
