"""Code that was written for ONNX Runtime gives the same answers after changing the import."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_equal

import ulna
from onnx_writer import write
from small_models import arithmetic, cast

A = np.arange(6, dtype=np.float32).reshape(2, 3)
FEED = {"a": A, "b": A.T.copy().T + 1}


def plainest(ort, path):
    return ort.InferenceSession(str(path)).run(None, FEED)


def with_providers(ort, path):
    assert "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"], provider_options=[{}])
    name = session.get_outputs()[1].name
    return ort.get_device(), session.get_providers(), session.run([name], FEED)


def with_options(ort, path):
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path.read_bytes(), options, [("CPUExecutionProvider", {})])
    return session.run([], FEED, ort.RunOptions())


def with_keywords(ort, path):
    session = ort.InferenceSession(path_or_bytes=path, sess_options=None, providers=None)
    feed = {name: array.tolist() for name, array in FEED.items()}
    return session.run(output_names=["difference", "product"], input_feed=feed, run_options=None)


def with_descriptions(ort, path):
    session = ort.InferenceSession(path)
    ports = [*session.get_inputs(), *session.get_outputs()]
    described = [(each.name, each.type, each.shape) for each in ports]
    return described, session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(
    "code", [plainest, with_providers, with_options, with_keywords, with_descriptions]
)
@pytest.mark.filterwarnings("error::ulna.FallbackWarning")
def test_the_same_code_gives_the_same_answers(code, tmp_path):
    model = onnx.load_from_string(arithmetic())
    onnx.helper.set_model_props(model, {"names": "{0: 'piñata'}", "stride": "32"})
    onnx.save(model, tmp_path / "model.onnx")
    assert_equal(code(ulna, tmp_path / "model.onnx"), code(onnxruntime, tmp_path / "model.onnx"))


@pytest.mark.parametrize("kind", ["DOUBLE", "FLOAT16", "INT64", "UINT8", "BOOL"])
def test_types_are_spelt_alike(kind):
    model = cast(getattr(onnx.TensorProto, kind), onnx.TensorProto.FLOAT)
    ours, theirs = (ort.InferenceSession(model).get_inputs()[0] for ort in (ulna, onnxruntime))
    assert ours.type == theirs.type


def test_the_options_that_have_a_meaning_take_effect():
    options = ulna.SessionOptions()
    options.intra_op_num_threads = 3
    options.graph_optimization_level = ulna.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = write("g (float x) => (float y) { unused = Neg (x)  y = Cos (x) }")
    session = ulna.InferenceSession(model.SerializeToString(), options)
    assert session.threads == 3
    assert len(session.profile([2])) == 2
    assert len(ulna.InferenceSession(model.SerializeToString()).profile([2])) == 1


def test_what_ulna_will_not_do_is_warned_of():
    options = ulna.SessionOptions()
    options.optimized_model_filepath = "optimised.onnx"
    with pytest.warns(ulna.FallbackWarning) as caught:
        ulna.InferenceSession(arithmetic(), options, ["CUDAExecutionProvider"])
    words = ["CUDAExecutionProvider", "optimized_model_filepath"]
    assert all(word in str(each.message) for word, each in zip(words, caught, strict=True))
    assert {each.filename for each in caught} == {__file__}


def test_the_other_engines_options_are_refused():
    with pytest.raises(ulna.InvalidArgumentError, match=r"ulna\.SessionOptions"):
        ulna.InferenceSession(arithmetic(), onnxruntime.SessionOptions())
