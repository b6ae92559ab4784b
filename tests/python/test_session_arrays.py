"""What `run` accepts as inputs, and what it gives back."""

import array
import gc
import sys
from types import MappingProxyType

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

import ulna
from small_models import FLOAT, arithmetic, cast, onnx_model

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.full((2, 3), 2, np.float32)

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")


@pytest.fixture(params=[(2, 3), ("rows", 3)], ids=["fixed", "open"])
def session(request):
    """With outputs whose shapes are known before the run, and with ones that are not."""
    return ulna.InferenceSession(arithmetic(request.param))


class OnlyDlpack:
    def __dlpack__(self, **options):
        return A.__dlpack__(**options)

    def __dlpack_device__(self):
        return A.__dlpack_device__()


def misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


SAME_AS_A = {
    "column-major": np.asfortranarray(A),
    "strided": np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": A[::-1].copy()[::-1],
    "swapped": A.astype(A.dtype.newbyteorder()),
    "misaligned": misaligned(A),
    "read-only": np.frombuffer(A.tobytes(), np.float32).reshape(2, 3),
    "subclass": A.view(np.recarray),
    "floats": A.tolist(),
    "integers": ((0, 1, 2), (3, 4, 5)),
    "buffer": memoryview(array.array("f", range(6))).cast("B").cast("f", [2, 3]),
    "dlpack": OnlyDlpack(),
}


@pytest.mark.parametrize("form", SAME_AS_A)
def test_any_array_like_gives_the_same_result(session, form):
    assert_array_equal(session.run(None, {"a": SAME_AS_A[form], "b": B})[1], A - B)


@pytest.mark.parametrize(
    "feed", [{"b": B, "a": A}, [A, B], (A, B), MappingProxyType({"a": A, "b": B})]
)
def test_inputs_are_given_by_name_or_in_order(session, feed):
    product, difference = session.run(None, feed)
    assert_array_equal(difference, A - B)
    assert_array_equal(product, (A - B) * B)


def test_outputs_are_chosen_by_name(session):
    (difference,) = session.run(["difference"], [A, B])
    assert_array_equal(difference, A - B)
    with pytest.raises(ulna.InvalidArgumentError, match="'sum'; it has 'product', 'difference'"):
        session.run(["sum"], [A, B])


def test_the_caller_owns_the_outputs_and_keeps_its_inputs():
    for shape in [(2, 3), ("rows", 3)]:
        session = ulna.InferenceSession(arithmetic(shape))
        given = A.copy()
        _, first = session.run(None, [given, B])
        session.run(None, [B, given])
        del session
        gc.collect()
        assert first.flags.owndata
        assert first.flags.writeable
        assert_array_equal(first, A - B)
        assert_array_equal(given, A)


def test_an_output_that_is_an_input_is_a_copy():
    tensor = (FLOAT, (2, 3))
    model = onnx_model([("Identity", ["x"], "y")], {"x": tensor}, {"y": tensor})
    (output,) = ulna.InferenceSession(model).run(None, [A])
    assert_array_equal(output, A)
    assert not np.shares_memory(output, A)


def test_a_run_keeps_no_reference_to_its_arrays(session):
    given = A.copy()
    before = sys.getrefcount(given)
    outputs = session.run(None, {"a": given, "b": B})
    with pytest.raises(ulna.InvalidArgumentError):
        session.run(None, {"a": given, "b": np.ones((2, 4), np.float32)})
    assert sys.getrefcount(given) == before
    unshared = [A.copy()]
    counts = sys.getrefcount(outputs[0]), sys.getrefcount(unshared[0])
    assert counts[0] == counts[1]


@pytest.mark.parametrize("rows", [0, 1, 1000])
def test_an_open_dimension_takes_any_size(rows):
    values = np.ones((rows, 3), np.float32)
    outputs = ulna.InferenceSession(arithmetic(("rows", 3))).run(None, [3 * values, values])
    assert_array_equal(outputs[0], 2 * values, strict=True)


@pytest.mark.parametrize("value", [2.5, np.float32(2.5), np.array(2.5, np.float32)])
def test_a_scalar_stays_a_scalar(value):
    outputs = ulna.InferenceSession(arithmetic(())).run(None, [value, 1])
    assert_array_equal(outputs[0], np.float32(1.5), strict=True)


@pytest.mark.parametrize("code", "efdbBhHiIqQ?")
def test_each_numpy_type_goes_in_and_comes_out(code):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(np.dtype(code).name))
    values = np.array([1, 0, 1], code)
    (floats,) = ulna.InferenceSession(cast(element, FLOAT)).run(None, [values])
    assert floats.tolist() == [1, 0, 1]
    (back,) = ulna.InferenceSession(cast(FLOAT, element)).run(None, [floats])
    assert_array_equal(back, values, strict=True)


@pytest.mark.parametrize(
    ("element", "values", "unfit"),
    [
        (TensorProto.BFLOAT16, np.float32([1.5, -256, 0]), 1.001),
        (TensorProto.INT4, np.int8([-8, 7, 1]), 8),
        (TensorProto.UINT4, np.uint8([15, 0, 3]), 16),
    ],
)
def test_a_type_that_numpy_lacks_is_widened(element, values, unfit):
    widening = ulna.InferenceSession(cast(element, FLOAT, (3,)))
    (floats,) = widening.run(None, [values])
    assert floats.tolist() == values.tolist()
    (back,) = ulna.InferenceSession(cast(FLOAT, element, (3,))).run(None, [floats])
    assert_array_equal(back, values, strict=True)
    with pytest.raises(ulna.InvalidArgumentError, match="cannot hold"):
        widening.run(None, [np.full_like(values, unfit)])


@pytest.mark.parametrize(
    ("element", "value", "message"),
    [
        (FLOAT, np.ones(2), r"'x' must be float32, not float64.*astype\(numpy.float32\)"),
        (FLOAT, np.ones(2, np.uint8), "must be float32, not uint8"),
        (FLOAT, [1e300], "float32, which cannot hold 1e"),
        (FLOAT, ["1"], "must be float32"),
        (FLOAT, None, "must be float32"),
        (FLOAT, [[1], [1, 2]], "'x' is not an array"),
        (FLOAT, np.ones((1,) * 9, np.float32), "more than 8 dimensions"),
        (TensorProto.INT8, [1.5], "must be int8, not float64"),
        (TensorProto.INT8, [1, 200], "int8, which cannot hold 200"),
        (TensorProto.UINT64, [-1], "uint64, which cannot hold -1"),
        (TensorProto.INT32, np.ones(2, np.int64), "must be int32, not int64"),
    ],
)
def test_no_value_is_silently_changed(element, value, message):
    with pytest.raises(ulna.InvalidArgumentError, match=message):
        ulna.InferenceSession(cast(element, FLOAT)).run(None, {"x": value})


def test_floats_for_a_quantised_input_get_the_remedy(shared):
    session = ulna.InferenceSession(shared / "models" / "sine-mlp-int8.tflite")
    with pytest.raises(ulna.InvalidArgumentError, match=r"\.quantize\(\)"):
        session.run(None, [np.ones((1, 1), np.float32)])


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"a": A}, "no value was given for input 'b'"),
        ({"a": A, "c": B}, "no input 'c'; it has 'a', 'b'"),
        ({"a": A, "b": B, "c": B}, "no input 'c'"),
        ([A], "the model takes 'a', 'b'"),
        (A, "not ndarray"),
        ({"a": A.T.copy(), "b": B}, r"\[3,2\]"),
    ],
)
def test_a_wrong_feed_is_explained_and_the_session_still_runs(session, feed, message):
    with pytest.raises(ulna.InvalidArgumentError, match=message):
        session.run(None, feed)
    assert_array_equal(session.run(None, [A, B])[1], A - B)
