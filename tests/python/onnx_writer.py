"""Small ONNX models for tests, written in ONNX's text syntax, and the peer that judges them."""

import numpy as np
import onnx.parser
import onnxruntime
from PIL import Image

import ulna
from agreement import LAYER, assert_agrees

IR_VERSION = 10


def write(text, opset=18, **constants):
    """A model from a graph and any functions, with the arrays as its initializers."""
    opsets = f'"": {opset}, "local": 1, "com.microsoft": 1'
    model = onnx.parser.parse_model(f"<ir_version: {IR_VERSION}, opset_import: [{opsets}]> {text}")
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def load(model, backend="cpu", **options):
    return ulna.InferenceSession(model.SerializeToString(), backends=[backend], **options)


def run(model, backend, *inputs):
    return load(model, backend).run(None, [np.asarray(array) for array in inputs])


def peer(path_or_bytes):
    """ONNX Runtime, running the file's own operators and none of its rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path_or_bytes, options)


def run_peer(session, inputs):
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def assert_runs_agree(session, judge, inputs, relative=LAYER):
    results = session.run(None, [np.asarray(array) for array in inputs])
    for index, pair in enumerate(zip(results, run_peer(judge, inputs), strict=True)):
        assert_agrees(*pair, relative=relative, what=f"output {index}")
    return results


def assert_matches_peer(model, backend, *inputs):
    assert_runs_agree(load(model, backend), peer(model.SerializeToString()), inputs)


def noise(*shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def photo(shared, name, shape):
    """Channels-first, from 0 to 1. Each later picture of a batch is darker."""
    batch, channels, height, width = shape
    picture = Image.open(shared / "inputs" / name).convert("RGB" if channels == 3 else "L")
    pixels = np.atleast_3d(picture.resize((width, height))).transpose(2, 0, 1) / np.float32(255)
    return np.stack([pixels / (1 + index) for index in range(batch)])
