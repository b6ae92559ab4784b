"""Whole .armnn files: real ones, the format's variants, and damaged ones."""

import numpy as np
import pytest

import agreement
import armnn_writer
import ulna
from armnn_cases import FLOAT, FLOAT32, NEW, OLD, Maker
from armnn_writer import base_of
from dropin_marks import needs_a_device
from real_models import MODELS

REAL = ["cifar10-resnet8-fp32", "kws-dscnn-int8", "vww-mobilenetv1-int8"]


def difference():
    network = Maker()
    a, b = network.x(2, 3), network.x(2, 3)
    network.last("Subtraction", [a, b])
    network.last("Floor", [a])
    return network, [a.data - b.data, np.floor(a.data)]


def assert_runs(model, feed, expected):
    for actual, wanted in zip(ulna.InferenceSession(model).run(None, feed), expected, strict=True):
        agreement.assert_identical(actual, wanted)


def assert_refused(model, message):
    with pytest.raises(ulna.Error, match=message):
        ulna.InferenceSession(model)


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize(
    "backend", ["reference", "cpu", pytest.param("opencl", id="on_a_device", marks=needs_a_device)]
)
def test_a_real_file_agrees_with_its_source(name, backend, shared):
    [feed] = MODELS[name].feeds(shared)
    source = MODELS[name].path(shared)
    [expected] = ulna.InferenceSession(source, backends=[backend]).run(None, feed)
    session = ulna.InferenceSession(source.with_suffix(".armnn"), backends=[backend])
    [actual] = session.run(None, {session.get_inputs()[0].name: next(iter(feed.values()))})
    if expected.dtype.kind == "f":
        agreement.assert_close(actual, expected, agreement.MODEL)
    else:
        agreement.assert_identical(actual, expected)


@pytest.mark.parametrize("identifier", [b"ARMN", None])
@pytest.mark.parametrize("features", [{}, {"bindingIdsScheme": 0}, {"bindingIdsScheme": 1}])
def test_ids_are_read_by_their_scheme_and_binding_ids_are_keys(identifier, features):
    network, expected = difference()
    network.features = features
    model = network.pack(identifier)
    assert_runs(model, network.feed(), expected)
    assert_runs(model, {"100": network.inputs[0].data, "99": network.inputs[1].data}, expected)


def test_layers_may_come_in_any_order_and_ports_follow_their_lists():
    network, expected = difference()
    graph = network.graph()
    graph["layers"] = graph["layers"][::-1]
    graph["outputIds"] = graph["outputIds"][::-1]
    assert_runs(armnn_writer.pack(graph), network.feed(), expected[::-1])


def test_an_unnamed_port_is_named_by_its_binding_id():
    network, _ = difference()
    for layer in network.layers:
        base_of(layer)["layerName"] = None
    session = ulna.InferenceSession(network.pack())
    assert [each.name for each in session.get_inputs()] == ["input_100", "input_99"]
    assert [each.name for each in session.get_outputs()] == ["output_100", "output_99"]


def test_an_unspecified_dimension_takes_any_size():
    network = Maker()
    network.last("Floor", [network.input(FLOAT32, None, shape=(None, 2))])
    for rows in (1, 5):
        x = np.full((rows, 2), 1.5, np.float32)
        assert_runs(network.pack(), {"input_0": x}, [np.floor(x)])


def test_a_long_chain_loads():
    network = Maker()
    slots = [x := network.x(3)]
    for _ in range(3000):
        slots = network.layer("Floor", slots, FLOAT)
    network.output(*slots)
    assert_runs(network.pack(), network.feed(), [np.floor(x.data)])


def test_a_stand_in_is_refused_only_if_an_output_needs_it():
    network, expected = difference()
    slots = network.layer("StandIn", network.inputs, FLOAT, {"numInputs": 2, "numOutputs": 1})
    assert_runs(network.pack(), network.feed(), expected)
    network.output(*slots)
    assert_refused(network.pack(), "cannot run: StandIn")


@pytest.mark.parametrize(
    ("connection", "message"),
    [((2, 0), "depends on itself"), ((77, 0), "connected to nothing"), ((0, 1), "to nothing")],
)
def test_a_bad_connection_is_refused(connection, message):
    network, _ = difference()
    base_of(network.layers[2])["inputSlots"][0]["connection"] = connection
    assert_refused(network.pack(), message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputIds": [100]}, "an input that the file does not list"),
        ({"outputIds": [5]}, "lists output 5, but has no such layer"),
        ({"outputIds": []}, "no outputs"),
        ({"featureVersions": {"weightsLayoutScheme": 2}}, "version 2 of weightsLayoutScheme"),
    ],
)
def test_a_bad_root_is_refused(change, message):
    assert_refused(armnn_writer.pack(difference()[0].graph() | change), message)


def test_a_declared_shape_may_differ_only_by_axes_of_one():
    network, expected = difference()
    network.declare([np.empty((1, 2, 3)), np.empty((2, 3))])
    assert_runs(network.pack(), network.feed(), [expected[0][None], expected[1]])
    network.declare([np.empty((3, 2)), np.empty((2, 3))])
    assert_refused(network.pack(), r"'Subtraction_2'.*gives the shape \[2,3\].*declares \[3,2\]")


def test_a_truncated_file_is_called_so(shared):
    whole = (shared / "models" / "kws-dscnn-int8.armnn").read_bytes()
    for size in (64, len(whole) // 2, len(whole) - 8):
        assert_refused(whole[:size], "Arm NN file is truncated")


def test_a_damaged_file_loads_or_is_refused():
    random = np.random.default_rng(0)
    refusals = 0
    for case in {each.function: each for each in OLD + NEW}.values():
        whole = np.frombuffer(case.build()[0].pack(), np.uint8)
        for _ in range(60):
            damaged = whole.copy()
            damaged[random.integers(len(whole), size=2)] = random.choice([0, 1, 2, 4, 9, 255], 2)
            try:
                ulna.InferenceSession(damaged.tobytes(), backends=["reference"], threads=1)
            except ulna.Error:
                refusals += 1
    assert refusals > 0
