"""Every real .tflite model meets the numerical contract, whole and layer by layer."""

import os
import platform
from functools import cached_property
from unittest import mock

import numpy as np
import pytest

import agreement
import ulna
from litert_oracle import Oracle
from real_models import MODELS, parameter

pytestmark = pytest.mark.filterwarnings("error::ulna.FallbackWarning")

INSTRUCTION_SETS = {"x86_64": ["avx2", "avx512"], "aarch64": ["neon", "dotprod", "i8mm"]}
# Views compute nothing, and complex numbers are not shown: the next layer's result judges them.
UNSEEN = {"RESHAPE", "SQUEEZE", "RFFT2D"}
# docs/numerics.md gives the reason.
NOT_BIT_IDENTICAL = {"RESIZE_BILINEAR"}
# `cpu` has no vector code for these, and says so by naming their kernel "scalar".
SCALAR = {"RFFT2D", "TFLite_Detection_PostProcess"}
SATURATING = {"SOFTMAX", "LOGISTIC"}
# A fully connected layer of the hand-landmark model, whose large products cancel to a small number.
ILL_CONDITIONED = {"model_1/model/conv_handedness/MatMul;model_1/model/conv_handedness/BiasAdd"}


def models_named(*endings):
    return [parameter(name) for name in MODELS if name.endswith(endings)]


class Subject:
    """A model with its inputs, and what LiteRT makes of them."""

    def __init__(self, model, shared):
        self.path = model.path(shared)
        self.feeds = model.feeds(shared)
        self.oracle = Oracle(self.path)
        self.producers = {name: each for each in self.oracle.operators for name in each.outputs}

    @cached_property
    def expected(self):
        return self.oracle.trace(self.feeds)

    def open(self, backend, threads=2, **options):
        return ulna.InferenceSession(self.path, backends=[backend], threads=threads, **options)

    def trace(self, session, feed, replacements=None):
        """The file's tensors as a run computes them, each then replaced for the layers after it."""
        computed = {}

        def on_layer(layer):
            # A tensor whose last step is a view shows only where it is read.
            for each in layer.inputs:
                if each.name in self.producers and each.data is not None:
                    computed.setdefault(each.name, each.data)
            for output in layer.outputs:
                if output.name in self.producers:
                    computed[output.name] = output.data.copy()
                    if replacements is not None and output.name in replacements:
                        output.data[...] = replacements[output.name].reshape(output.shape)

        outputs = session.run(None, feed, on_layer=on_layer)
        for name, output in zip(self.oracle.output_names, outputs, strict=True):
            computed.setdefault(name, output)
        return computed


@pytest.fixture
def subject(model, shared):
    return Subject(model, shared)


def test_every_model_is_covered(shared):
    assert sorted(path.stem for path in (shared / "models").glob("*.tflite")) == sorted(MODELS)


def exact_int16_softmax(oracle, operator, tensors):
    """LiteRT's is many steps off."""
    logits = tensors[operator.inputs[0]] * oracle.scale(operator.inputs[0])
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    steps = powers / powers.sum(-1, keepdims=True) / oracle.scale(operator.outputs[0])
    return np.minimum(np.rint(steps), np.iinfo(np.int16).max).astype(np.int16)


def assert_ill_conditioned_layer_agrees(operator, actual, tensors):
    """It may err twice as much as LiteRT does against float64, once LiteRT misses the bound."""
    x, weights, bias = (tensors[name].astype(np.float64) for name in operator.inputs)
    exact, peer = x @ weights.T + bias, tensors[operator.outputs[0]]
    peers_error = np.linalg.norm(peer - exact) / np.linalg.norm(exact)
    bound = 2 * peers_error if peers_error > agreement.LAYER else agreement.LAYER
    agreement.assert_close(actual.astype(np.float64), exact, bound, operator.outputs[0])


def assert_layer_agrees(subject, name, actual, tensors):
    operator, expected = subject.producers[name], tensors[name]
    if name in ILL_CONDITIONED:
        assert_ill_conditioned_layer_agrees(operator, actual, tensors)
        return
    if operator.kind == "SOFTMAX" and expected.dtype == np.int16:
        expected = exact_int16_softmax(subject.oracle, operator, tensors)
    agreement.assert_agrees(
        actual,
        expected,
        quantized=expected.dtype in (np.int8, np.uint8, np.int16),
        relative=agreement.DYNAMIC_RANGE if operator.is_dynamic_range else agreement.LAYER,
        what=f"{operator.kind} '{name}'",
    )


@pytest.mark.parametrize("model", models_named(""))
def test_each_layer_agrees_with_litert_given_the_same_inputs(subject, backend):
    session = subject.open(backend, disabled_rewrites="all")
    computing = {name for name, each in subject.producers.items() if each.kind not in UNSEEN}
    for feed, expected in zip(subject.feeds, subject.expected, strict=True):
        computed = subject.trace(session, feed, expected)
        assert computing - computed.keys() == set()
        for name, actual in computed.items():
            assert_layer_agrees(subject, name, actual, expected)


@pytest.mark.parametrize("model", models_named("fp32", "fp16", "dynrange"))
def test_a_float_model_agrees_with_litert(subject, backend):
    is_dynamic_range = any(each.is_dynamic_range for each in subject.oracle.operators)
    bound = agreement.DYNAMIC_RANGE if is_dynamic_range else agreement.MODEL
    session = subject.open(backend)
    assert [each.name for each in session.get_outputs()] == subject.oracle.output_names
    for feed, expected in zip(subject.feeds, subject.expected, strict=True):
        for name, actual in zip(subject.oracle.output_names, session.run(None, feed), strict=True):
            agreement.assert_agrees(actual, expected[name], relative=bound, what=name)

    last = [subject.producers[name] for name in subject.oracle.output_names]
    if logits := [each.inputs[0] for each in last if each.kind in SATURATING]:
        unfused = subject.open(backend, disabled_rewrites="all")
        computed = subject.trace(unfused, subject.feeds[0])
        for name in logits:
            agreement.assert_close(computed[name], subject.expected[0][name], bound, name)


def cpu_sessions(subject):
    """At each instruction set that this processor has, on one thread and on more, fused and not."""
    for name in ["portable", *INSTRUCTION_SETS.get(platform.machine(), [])]:
        for threads, disabled in [(1, None), (3, None), (1, "all"), (2, "all")]:
            with mock.patch.dict(os.environ, ULNA_MAX_ISA=name):
                session = subject.open("cpu", threads, disabled_rewrites=disabled)
            if session.instruction_set == name:
                yield f"{name}, {threads} threads, rewrites off: {disabled}", session


@pytest.mark.parametrize("model", models_named("int8"))
def test_8_bit_layers_are_bit_identical_on_every_back_end(subject):
    reference = subject.open("reference", disabled_rewrites="all")
    traces = [subject.trace(reference, feed) for feed in subject.feeds]
    for setting, session in cpu_sessions(subject):
        for feed, expected in zip(subject.feeds, traces, strict=True):
            computed = subject.trace(session, feed, expected)
            names = [name for name in computed if name in expected and computed[name].itemsize == 1]
            assert names
            for name in names:
                kind = subject.producers[name].kind
                steps = 1 if kind in NOT_BIT_IDENTICAL else 0
                what = f"{kind} '{name}' ({setting})"
                agreement.assert_within_steps(computed[name], expected[name], steps, what)


@pytest.mark.parametrize("model", models_named(""))
def test_results_depend_on_neither_threads_nor_runs_before_a_reset(model, subject):
    alone, shared_out = subject.open("cpu", threads=1), subject.open("cpu", threads=3)
    expected = [alone.run(None, feed) for feed in subject.feeds]
    shared_out.run(None, {name: np.flip(x) for name, x in subject.feeds[-1].items()})
    if model.stateful:
        shared_out.reset()
    for feed, outputs in zip(subject.feeds, expected, strict=True):
        for actual, wanted in zip(shared_out.run(None, feed), outputs, strict=True):
            agreement.assert_identical(actual, wanted)


@pytest.mark.parametrize("model", [parameter(name) for name in MODELS if MODELS[name].stateful])
def test_state_carries_over_from_run_to_run(subject, backend):
    session = subject.open(backend, disabled_rewrites="all")
    first, second = (subject.trace(session, subject.feeds[0]) for _ in range(2))
    assert any(not np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("model", models_named(""))
def test_no_layer_falls_back_to_reference(model, shared):
    layers = ulna.InferenceSession(model.path(shared)).profile(model.feeds(shared)[0])
    assert layers
    assert [(each.operator, each.name) for each in layers if each.backend == "reference"] == []
    assert {each.operator for each in layers if each.kernel == "scalar"} <= SCALAR
