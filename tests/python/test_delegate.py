"""The TFLite delegate, under LiteRT's interpreter and an older release of TFLite's."""

import gc
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

import agreement
import ulna
from dropin_marks import needs_a_device, needs_old_tflite
from real_models import MODELS, parameter
from tflite_cases import Draft, all_cases, drafts
from tflite_cases_control import growing_loop, nested_loops
from tflite_writer import FLOAT32, INT64, LiteRT, Model, options, pack

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

# LiteRT refuses this file before any delegate sees it.
LOADABLE = [name for name in MODELS if name != "persondetect-mobilenetv1-int8"]
# These need the rest of their file, or have options that the delegate does not read.
LEFT_TO_TFLITE = {
    *("IF", "WHILE", "CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"),
    *("REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_GATHER", "STABLEHLO_SCATTER"),
    *("STABLEHLO_PAD", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"),
}


class Delegated(LiteRT):
    def __init__(self, content, **settings):
        settings = {"number-of-threads": 1} | {k.replace("_", "-"): v for k, v in settings.items()}
        self.interpreter = Interpreter(
            model_content=content,
            experimental_delegates=[load_delegate(ulna.delegate_path(), settings)],
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )

    def partitions(self):
        details = self.interpreter._get_ops_details()
        return sum(each["op_name"] == "DELEGATE" for each in details)


class AsSession:
    def __init__(self, delegated):
        self.run = lambda _, feed: delegated.run(feed)


def assert_all_identical(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        agreement.assert_identical(ours, theirs)


def two_layers(**fields):
    model = Model()
    x = model.main.input(np.arange(6, dtype=np.float32).reshape(2, 3) - 2, **fields)
    product = model.main.add(
        "FULLY_CONNECTED",
        [x, np.ones((4, 3), np.float32), None],
        settings=options("FullyConnected"),
    )
    model.main.add("TANH", [product])
    return model


def two_layers_of(x):
    return np.tanh(x.sum(1, keepdims=True).repeat(4, 1))


# ---- Real models ----


@pytest.mark.parametrize("model", [parameter(name) for name in LOADABLE])
def test_a_real_model_is_taken_whole_and_gives_the_direct_paths_bits(model, shared):
    delegated = Delegated(model.path(shared).read_bytes(), disable_tflite_runtime_fallback=True)
    session = ulna.InferenceSession(model.path(shared), threads=1)
    for feed in model.feeds(shared):
        assert_all_identical(delegated.run(list(feed.values())), session.run(None, feed))
    assert delegated.partitions() == 1


@needs_old_tflite
def test_an_older_release_gives_the_same_bits(shared, tmp_path):
    for name in LOADABLE:
        feeds = MODELS[name].feeds(shared)
        np.savez(tmp_path / name, *(array for feed in feeds for array in feed.values()))
    script = Path(__file__).with_name("old_tflite_driver.py")
    command = [sys.executable, script, ulna.delegate_path(), shared / "models", tmp_path]
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": os.environ["ULNA_OLD_TFLITE"]}, check=True
    )
    for name in LOADABLE:
        session = ulna.InferenceSession(MODELS[name].path(shared), threads=1)
        expected = [each for feed in MODELS[name].feeds(shared) for each in session.run(None, feed)]
        assert_all_identical(np.load(tmp_path / "outputs" / f"{name}.npz").values(), expected)


@needs_a_device
def test_on_a_device_it_gives_the_direct_paths_bits(shared):
    model = MODELS["kws-dscnn-int8"]
    content, [feed] = model.path(shared).read_bytes(), model.feeds(shared)
    expected = ulna.InferenceSession(content, backends=["opencl"]).run(None, feed)
    assert_all_identical(Delegated(content, backends="GpuAcc").run(list(feed.values())), expected)


def test_the_benchmark_times_both_paths(shared):
    command = [sys.executable, "-m", "bench.dropin", MODELS["kws-dscnn-int8"].path(shared)]
    command += ["--turns", "1", "--seconds", "0"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert [line.split()[2] for line in printed.splitlines()[1:-1]] == ["delegate", ".armnn"]


# ---- Every operator ----


@pytest.mark.parametrize("operator", all_cases())
def test_an_operator_agrees_with_litert_through_the_delegate(operator):
    taken = []
    for kind in all_cases()[operator]:
        for draft in drafts(operator, kind, range(3)):
            try:
                delegated = Delegated(draft.model.pack())
            except ValueError:  # LiteRT cannot load it.
                continue
            taken.append(delegated.partitions() > 0)
            # A case that states its own results may be one that LiteRT's kernel gets wrong.
            if taken[-1] or draft.expected is None:
                draft.check(AsSession(delegated), draft.answers(), f"the delegate, {kind}")
    assert any(taken) or operator in LEFT_TO_TFLITE


# ---- Shapes and state ----


@pytest.mark.parametrize("fields", [{}, {"shapeSignature": [-1, 3]}])
def test_inputs_may_be_resized_and_outputs_then_have_their_shapes_before_a_run(fields):
    delegated = Delegated(two_layers(**fields).pack())
    interpreter = delegated.interpreter
    for rows in (2, 5, 1, 5):
        interpreter.resize_tensor_input(0, [rows, 3])
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == [rows, 4]
        x = np.linspace(-1, 1, rows * 3, dtype=np.float32).reshape(rows, 3)
        agreement.assert_close(delegated.run([x])[0], two_layers_of(x))


def test_a_shape_that_does_not_suit_is_an_error_from_which_it_recovers():
    model = two_layers()
    delegated = Delegated(model.pack())
    with pytest.raises(RuntimeError, match=r"Ulna delegate: .*FULLY_CONNECTED"):
        delegated.run([np.zeros((2, 4), np.float32)])
    agreement.assert_close(delegated.run(model.feed)[0], two_layers_of(model.feed[0]))


def test_an_output_whose_shape_depends_on_data_follows_it():
    model = Model()
    x = model.main.input(np.zeros(4, np.float32))
    model.main.add("WHERE", [x], INT64)
    delegated = Delegated(model.pack(), disable_tflite_runtime_fallback=1)
    for values in ([0, 1, 0, 1], [1, 1, 1, 0], [0, 0, 0, 0]):
        x = np.array(values, np.float32)
        agreement.assert_identical(delegated.run([x])[0], np.argwhere(x))


@pytest.mark.parametrize("case", [growing_loop, nested_loops])
def test_the_bodies_of_loops_are_taken(case, capfd):
    draft = Draft("WHILE", "float32", 1)
    case(draft)
    draft.runs = 2
    delegated = Delegated(draft.model.pack(), logging_severity="info")
    draft.check(AsSession(delegated), draft.answers(), "the delegate")
    left = re.findall(r"left to TFLite: .*?\((\w+)\)", capfd.readouterr().err)
    assert left == ["WHILE"] * (1 if case is growing_loop else 2)


def test_variables_stay_the_interpreters_own_to_reset(shared):
    model = MODELS["mnist-lstm-fp32"]
    delegated = Delegated(model.path(shared).read_bytes())
    feed = list(model.feeds(shared)[0].values())
    first, second = delegated.run(feed), delegated.run(feed)
    assert not np.array_equal(first, second)
    delegated.interpreter.reset_all_variables()
    assert_all_identical(delegated.run(feed), first)


def split_by_a_foreign_node():
    """Each half reads weights that are widened from float16."""
    model = Model()
    graph = model.main
    weights = graph.add(
        "DEQUANTIZE", [np.eye(3, dtype=np.float16) * 2], graph.tensor(FLOAT32, [3, 3])
    )
    x = graph.input(np.ones((1, 3), np.float32))
    x = graph.add(
        "FULLY_CONNECTED",
        [x, weights, None],
        graph.tensor(FLOAT32, [1, 3]),
        options("FullyConnected"),
    )
    margins = {"edgePaddingLow": [1, 0], "edgePaddingHigh": [0, 0], "interiorPadding": [0, 0]}
    x = graph.add(
        "STABLEHLO_PAD", [x, 5.0], graph.tensor(FLOAT32, [2, 3]), options("StablehloPad", **margins)
    )
    graph.add("FULLY_CONNECTED", [x, weights, None], settings=options("FullyConnected"))
    return model


def test_what_it_cannot_run_is_left_to_tflite(capfd):
    model = split_by_a_foreign_node()
    delegated = Delegated(model.pack(), logging_severity="info")
    assert delegated.run(model.feed)[0].tolist() == [[10] * 3, [4] * 3]
    assert delegated.partitions() == 2
    assert "left to TFLite: node 'tensor" in capfd.readouterr().err


def test_a_layer_with_a_quantisation_contract_of_its_own_is_left_to_tflite():
    root = two_layers().tables()
    root.operatorCodes[0].version = 15
    assert Delegated(pack(root), disable_tflite_runtime_fallback=True).partitions() == 1
    root.subgraphs[0].operators[0].builtinOptions.quantSpec = list(b"some later contract")
    with pytest.raises(RuntimeError, match=r"fallback is set.*quant_spec"):
        Delegated(pack(root), disable_tflite_runtime_fallback=True)


def test_falling_back_can_be_forbidden():
    with pytest.raises(RuntimeError, match=r"fallback is set.*STABLEHLO_PAD"):
        Delegated(split_by_a_foreign_node().pack(), disable_tflite_runtime_fallback="true")


def test_the_interpreter_may_outlive_its_delegate():
    model = two_layers()
    delegated = Delegated(model.pack())
    [delegate] = delegated.interpreter._delegates
    delegate.__del__()
    agreement.assert_close(delegated.run(model.feed)[0], two_layers_of(model.feed[0]))


# ---- Options ----

WORKING = {
    "backends": "CpuAcc,CpuRef",
    "dynamic-backends-path": "",
    "logging-severity": "warning",
    "disable-tflite-runtime-fallback": "True",
    "serialize-to-dot": "",
    "number-of-threads": 2,
    "enable-fast-math": "false",
    "gpu-tuning-level": 1,
    "gpu-tuning-file": "tuned",
    "save-cached-network": 1,
    "cached-network-filepath": "cached",
    "reduce-fp32-to-fp16": 0,
    "debug-data": 0,
    "infer-output-shape": 1,
    "allow-expanded-dims": 1,
    "memory-import": 1,
    "enable-internal-profiling": 0,
    "internal-profiling-detail": 1,
}
MEANINGLESS = [
    *("gpu-mlgo-tuning-file", "gpu-enable-profiling", "gpu-kernel-profiling-enabled"),
    *("enable-external-profiling", "timeline-profiling", "outgoing-capture-file"),
    *("incoming-capture-file", "file-only-external-profiling", "counter-capture-period"),
    "profiling-file-format",
]


def test_all_of_arm_nns_keys_are_accepted_and_each_useless_one_says_so_once(capfd):
    assert len(WORKING) + len(MEANINGLESS) == 28
    model = two_layers()
    delegated = Delegated(model.pack(), **WORKING, **dict.fromkeys(MEANINGLESS, "1"))
    for _ in range(2):
        agreement.assert_close(delegated.run(model.feed)[0], two_layers_of(model.feed[0]))
    warnings = [line for line in capfd.readouterr().err.splitlines() if "Ulna" in line]
    assert [line.split()[3] for line in warnings] == [*MEANINGLESS, "gpu-tuning-file"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "CpuAcc"}, "no option 'backend'"),
        ({"backends": "EthosNAcc"}, "no back end 'EthosNAcc'"),
        ({"backends": ","}, "names none"),
        ({"number-of-threads": "-1"}, "number-of-threads cannot be '-1'.*whole number"),
        ({"gpu-tuning-level": "4"}, "from 0 to 3"),
        ({"debug-data": "yes"}, "true, false"),
        ({"logging-severity": "loud"}, "trace, debug"),
    ],
)
def test_a_bad_option_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        load_delegate(ulna.delegate_path(), settings)


def profile_of(capfd, **settings):
    model = two_layers()
    delegated = Delegated(model.pack(), enable_internal_profiling=1, **settings)
    for _ in range(3):
        delegated.run(model.feed)
    del delegated
    gc.collect()
    return json.loads(capfd.readouterr().out)["ArmNN"]


def test_an_absent_back_end_is_passed_over_for_the_next(capfd):
    profile = profile_of(
        capfd, backends="EthosNAcc,CpuRef,Other,CpuAcc", internal_profiling_detail=2
    )
    assert list(profile) == ["Graph"]
    assert {each["Backend"] for each in profile["Graph"]} == {"reference"}


def test_a_loaded_back_end_is_found_on_the_given_path(capfd):
    folder = Path(ulna.delegate_path()).resolve().parents[1] / "tests"
    model = Model()
    x = model.main.input(np.float32([-1, 2]))
    model.main.add("RELU", [x])
    delegated = Delegated(model.pack(), backends="npu", dynamic_backends_path=folder)
    assert delegated.run(model.feed)[0].tolist() == [0, 2]
    assert "falls back" not in capfd.readouterr().err


def test_the_profile_is_printed_at_the_end_with_a_time_for_each_run(capfd):
    execute = profile_of(capfd)["inference_measurements_#3"]["Execute_#4"]
    assert len(execute["Wall clock time_#4"]["raw"]) == 3


def test_debug_data_prints_each_layer(capfd):
    model = two_layers()
    [result] = Delegated(model.pack(), debug_data=1, backends="CpuRef").run(model.feed)
    first, last = map(json.loads, capfd.readouterr().out.splitlines())
    assert (first["shape"], first["min"], first["max"]) == ([2, 4], -3, 6)
    agreement.assert_identical(np.float32(last["data"]), result)


def test_each_partition_can_be_drawn(tmp_path):
    model = split_by_a_foreign_node()
    Delegated(model.pack(), serialize_to_dot=tmp_path / "graph.dot").run(model.feed)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph.dot", "graph.dot.1"]
    assert "FULLY_CONNECTED" in (tmp_path / "graph.dot").read_text()


def test_the_library_exports_two_functions_and_needs_nothing_of_tflite():
    listing = subprocess.check_output(["nm", "--dynamic", ulna.delegate_path()], text=True)
    defined = [line.split()[-1] for line in listing.splitlines() if " T " in line]
    assert defined == ["tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"]
    assert "TfLite" not in listing
