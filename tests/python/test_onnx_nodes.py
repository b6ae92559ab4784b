"""ONNX's own node tests, on both back ends."""

import copy
import re

import numpy as np
import onnx
import pytest

import ulna
from agreement import FP16_MODEL, assert_close, assert_identical
from onnx_node_cases import (
    ABSOLUTE_ERRORS,
    DISPUTED,
    OUT_OF_SCOPE,
    RANDOM,
    all_cases,
    as_array,
    as_ulna_takes,
    reason_among,
    refusal,
)
from onnx_writer import peer, run_peer

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

NAMES = list(all_cases())
REFUSED = [name for name in NAMES if refusal(name)]
COMPARED = [name for name in NAMES if not refusal(name) and not re.search(RANDOM, name)]

# Two steps, as ONNX's own runner allows.
BFLOAT16_STEPS = 2**-6


def check_output(case, actual, expected):
    is_rounded = expected.dtype.name == "bfloat16" and "cast" not in case.name
    expected = as_ulna_takes(expected)
    if expected.dtype.kind != "f":
        assert_identical(actual, expected)
    else:
        relative = BFLOAT16_STEPS if is_rounded else case.rtol
        absolute = reason_among(ABSOLUTE_ERRORS, case.name) or case.atol
        np.testing.assert_allclose(actual, expected, relative, absolute, strict=True)


def data_sets(case):
    for inputs, outputs in case.data_sets:
        if case.name == DISPUTED:
            outputs = run_peer(peer(case.model.SerializeToString()), inputs)
        elif re.search(r"FLOAT(16)?_to_INT4", case.name):
            # The standard leaves a float that is out of range undefined. Ulna saturates.
            x, given = as_array(inputs[0]), as_ulna_takes(as_array(outputs[0]))
            outputs = [np.select([x < -8, x > 7], [np.int8(-8), np.int8(7)], given)]
        yield inputs, outputs


def check_rounded_output(case, actual, expected):
    assert_close(actual, expected, FP16_MODEL)


def check(case, prepare, compare=check_output, **options):
    for inputs, outputs in data_sets(case):
        model = copy.deepcopy(case.model)
        arrays = prepare(model.graph, [as_array(value) for value in inputs])
        session = ulna.InferenceSession(model.SerializeToString(), threads=1, **options)
        results = session.run(None, [as_ulna_takes(array) for array in arrays])
        for actual, expected in zip(results, outputs, strict=True):
            compare(case, actual, as_array(expected))


def unchanged(graph, arrays):
    return arrays


def with_constant_parameters(graph, arrays):
    for declared, array in zip(graph.input[1:], arrays[1:], strict=True):
        graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
    return arrays[:1]


def with_symbolic_dimensions(graph, arrays):
    for declared in graph.input:
        if declared.type.tensor_type.elem_type != onnx.TensorProto.INT64:
            for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
                dimension.dim_param = f"{declared.name}_{axis}"
    return arrays


@pytest.mark.parametrize("name", COMPARED)
def test_gives_the_standards_values(name, backend):
    check(all_cases()[name], unchanged, backends=[backend])


@pytest.mark.parametrize("name", COMPARED)
def test_gives_them_with_all_inputs_but_the_first_held_in_the_file(name):
    check(all_cases()[name], with_constant_parameters)


@pytest.mark.parametrize("name", COMPARED)
def test_gives_them_with_symbolic_dimensions(name):
    check(all_cases()[name], with_symbolic_dimensions)


@pytest.mark.parametrize("name", COMPARED)
def test_gives_them_with_no_rewrites(name):
    # Without widen-halves each of an expanded operator's steps rounds to float16.
    is_rounded = re.search(r"(causal_fp16|logsoftmax_small.*float16).*expanded", name)
    compare = check_rounded_output if is_rounded else check_output
    check(all_cases()[name], unchanged, compare, disabled_rewrites="all")


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_what_is_left_out(name):
    with pytest.raises(ulna.UnsupportedError):
        ulna.InferenceSession(all_cases()[name].model.SerializeToString())


def test_at_least_95_percent_of_the_cases_in_scope_are_compared():
    in_scope = [name for name in NAMES if not reason_among(OUT_OF_SCOPE, name)]
    assert len(COMPARED) >= 0.95 * len(in_scope)
