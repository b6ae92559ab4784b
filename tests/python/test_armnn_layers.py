"""Each kind of Arm NN layer, against Debian's Arm NN 20.08 or else against NumPy."""

import copy
import os
import subprocess

import numpy as np
import pytest

import agreement
import ulna
from armnn_cases import NEW, OLD
from armnn_writer import LAYER_KINDS, base_of, pack
from dropin_marks import needs_arm_nn


def run(model, feed, backend):
    return ulna.InferenceSession(model, backends=[backend], threads=1).run(None, feed)


def assert_all_agree(network, actual, expected):
    for (slot, _), ours, theirs in zip(network.outputs, actual, expected, strict=True):
        bound = agreement.FP16_MODEL if ours.dtype == np.float16 else agreement.LAYER
        quantized = slot.encoding.scale is not None
        what = f"{network.layers[slot.layer]['layer'][0]}, output {slot.index}"
        if not slot.is_scratch:
            agreement.assert_agrees(ours, theirs, quantized=quantized, relative=bound, what=what)


def part_of(network, source):
    """One layer with its own inputs and outputs, since that release misreads a file with more."""
    graph = network.graph()
    slots = base_of(network.layers[source])["inputSlots"]
    kept = {source, *(each["connection"][0] for each in slots)}
    inputs = [place for place, slot in enumerate(network.inputs) if slot.layer in kept]
    outputs = [place for place, (slot, _) in enumerate(network.outputs) if slot.layer == source]
    kept |= {network.outputs[place][1] for place in outputs}
    order = sorted(kept)
    graph["layers"] = [copy.deepcopy(network.layers[index]) for index in order]
    for base in map(base_of, graph["layers"]):
        base["index"] = order.index(base["index"])
        for slot in base["inputSlots"]:
            slot["connection"] = order.index(slot["connection"][0]), slot["connection"][1]
    graph["inputIds"] = [graph["inputIds"][place] for place in inputs]
    graph["outputIds"] = [graph["outputIds"][place] for place in outputs]
    return pack(graph), {f"input_{at}": network.inputs[at].data for at in inputs}, outputs


@needs_arm_nn
@pytest.mark.parametrize("case", OLD, ids=str)
def test_a_layer_agrees_with_arm_nn(case, tmp_path):
    """Ulna infers the shapes, which Arm NN checks. Ulna then reads the file that Arm NN writes."""
    network, _ = case.build()
    inferred = run(network.pack(), network.feed(), "reference")
    network.declare(inferred)
    expected, reread = [], []
    for source in dict.fromkeys(slot.layer for slot, _ in network.outputs):
        model, feed, places = part_of(network, source)
        (tmp_path / "model.armnn").write_bytes(model)
        for name, array in feed.items():
            array.tofile(tmp_path / name)
        command = [
            os.environ["ULNA_ARMNN_ORACLE"],
            tmp_path,
            *feed,
            *(f"output_{place}" for place in places),
        ]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        for place in places:
            theirs = np.fromfile(tmp_path / f"output_{place}", inferred[place].dtype)
            expected.append(theirs.reshape(inferred[place].shape))
        reread += run((tmp_path / "written.armnn").read_bytes(), feed, "cpu")
    assert_all_agree(network, inferred, expected)
    assert_all_agree(network, reread, expected)


@pytest.mark.parametrize("case", NEW, ids=str)
def test_a_later_layer_agrees_with_its_definition(case, backend):
    network, results = case.build()
    expected = [
        slot.encoding.encode(each) for (slot, _), each in zip(network.outputs, results, strict=True)
    ]
    assert_all_agree(network, run(network.pack(), network.feed(), backend), expected)


def test_every_kind_of_layer_but_the_stand_in_has_a_case():
    tried = {layer["layer"][0] for case in OLD + NEW for layer in case.build()[0].layers}
    assert [kind for kind in LAYER_KINDS if f"{kind}Layer" not in tried] == ["StandIn"]
