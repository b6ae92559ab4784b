"""Real models on `opencl` against `reference`. CI runs those that are not marked slow."""

from collections import Counter

import numpy as np
import pytest

import agreement
import real_models
import test_onnx_models
import ulna

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

QUICK = {
    "cifar10-resnet8-int8",
    "denoise-dtln-lstm-int8",
    "denoise-dtln1-dynrange",
    "facedetect-blazeface-fp16",
    "imagenet-mobilenetv1-025-fp32",
    "kws-dscnn-int16x8",
    "mnist-cnn-qoperator-int8",
    "recommend-lstm-fp32",
    "track-vit-transformer-fp32",
}
# Sorting, Fourier transforms and searches
ON_THE_PROCESSOR = {"RFFT2D", "TFLite_Detection_PostProcess", "TOPK_V2"}


def model_and_feeds(name, shared):
    if name in real_models.MODELS:
        model = real_models.MODELS[name]
        return model.path(shared), model.feeds(shared)
    path = shared / "models" / f"{name}.onnx"
    names = [each.name for each in ulna.InferenceSession(path).get_inputs()]
    runs = test_onnx_models.MODELS[name][1]
    return path, [dict(zip(names, make(shared), strict=True)) for make in runs]


def bound_of(name):
    if "dyn" in name:
        return agreement.DYNAMIC_RANGE
    return agreement.FP16_MODEL if name == "imagenet-squeezenet-fp16" else agreement.MODEL


def is_quantized(array):
    return array.dtype in (np.int8, np.uint8, np.int16)


class Follower:
    """Holds each quantised layer to the reference's, whose result the later layers then read."""

    def __init__(self):
        self.expected, self.counts = {}, Counter()

    def record(self, layer):
        for output in layer.outputs:
            self.counts[output.name] += 1
            if is_quantized(output.data):
                self.expected[output.name] = output.data.copy()

    def follow(self, layer):
        assert layer.backend == "opencl" or layer.operator in ON_THE_PROCESSOR, layer.operator
        for output in layer.outputs:
            if output.name in self.expected and self.counts[output.name] == 1:
                expected = self.expected[output.name]
                steps = int(layer.kernel in ("softmax", "resize") or expected.dtype == np.int16)
                agreement.assert_within_steps(output.data, expected, steps, layer.name)
                output.data[...] = expected


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name in [*real_models.MODELS, *test_onnx_models.MODELS]
    ],
)
def test_model_agrees(name, shared):
    path, feeds = model_and_feeds(name, shared)
    reference = ulna.InferenceSession(path, backends=["reference"])
    session = ulna.InferenceSession(path, backends=["opencl"])
    for feed in feeds:
        follower = Follower()
        expected = reference.run(None, feed, on_layer=follower.record)
        outputs = session.run(None, feed, on_layer=follower.follow)
        for actual, wanted in zip(outputs, expected, strict=True):
            agreement.assert_agrees(
                actual, wanted, quantized=is_quantized(wanted), relative=bound_of(name)
            )
    # The ordinary run waits only once, and must give what the layers give one at a time.
    session.reset()
    watched = session.run(None, feeds[0], on_layer=lambda _: None)
    session.reset()
    for actual, wanted in zip(session.run(None, feeds[0]), watched, strict=True):
        agreement.assert_identical(actual, wanted)


# PoCL takes long to build the tiled kernels.
@pytest.mark.parametrize(
    ("name", "precision", "features"),
    [
        ("imagenet-mobilenetv1-025-fp32", "fp16", "no-local-memory,images"),
        ("kws-dscnn-int8", "fp32", "no-local-memory,images"),
        ("kws-dscnn-int8", "fp32", "local-memory,no-shared-memory"),
        pytest.param(
            "imagenet-mobilenetv1-025-fp32", "fp16", "local-memory", marks=pytest.mark.slow
        ),
        pytest.param("track-vit-transformer-fp32", "tf32", "local-memory", marks=pytest.mark.slow),
    ],
)
def test_model_agrees_with_other_kernels(name, precision, features, shared):
    path, feeds = model_and_feeds(name, shared)
    expected = ulna.InferenceSession(path, backends=["reference"]).run(None, feeds[0])
    session = ulna.InferenceSession(
        path, backends=["opencl"], precision=precision, device_features=features
    )
    bound = agreement.MODEL if precision == "fp32" else agreement.FP16_MODEL
    for actual, wanted in zip(session.run(None, feeds[0]), expected, strict=True):
        agreement.assert_agrees(actual, wanted, quantized=is_quantized(wanted), relative=bound)
