"""Real models give LiteRT's answer, and the right one, for real pictures and sounds."""

import numpy as np
import pytest

import agreement
import ulna
from litert_oracle import Oracle
from real_models import MODELS, parameter

MACAW, HOTDOG, UNIFORM = 89, 935, 653
COCO_PERSON, COCO_CAT, PASCAL_CAT, CIFAR_CAT = 0, 16, 8, 3
AUDIOSET_SINE_WAVE = 495
CONFIDENT = 0.6


@pytest.fixture
def both(shared, backend):
    """Gives the real numbers that Ulna and LiteRT output for a picture."""

    def run(model, picture):
        feed = model.feeds(shared, picture)[0]
        session = ulna.InferenceSession(model.path(shared), backends=[backend])
        results = session.run(None, feed), Oracle(model.path(shared)).outputs(feed)
        return [list(map(ulna.TensorInfo.dequantize, session.get_outputs(), x)) for x in results]

    return run


@pytest.mark.parametrize(
    ("model", "picture", "label"),
    [
        parameter("imagenet-mobilenetv1-025-fp32", "macaw.jpg", MACAW),
        parameter("imagenet-mobilenetv2-int8", "macaw.jpg", MACAW),
        parameter("imagenet-mobilenetv2-int8", "hotdog.jpg", HOTDOG),
        parameter("imagenet-mobilenetv2-uint8", "macaw.jpg", MACAW),
        parameter("imagenet-mobilenetv2-uint8", "grace-hopper.bmp", UNIFORM),
        parameter("cifar10-resnet8-fp32", "cat.jpg", CIFAR_CAT),
        parameter("cifar10-resnet8-int8", "cat.jpg", CIFAR_CAT),
        parameter("mnist-lstm-fp32", "digit-7.png", 7),
        parameter("mnist-lstm-int8", "digit-7.png", 7),
        parameter("persondetect-mobilenetv1-int8", "person-96x96.bmp", 1),
        parameter("persondetect-mobilenetv1-int8", "no-person-96x96.bmp", 0),
        parameter("vww-mobilenetv1-int8", "grace-hopper.bmp", 1),
        parameter("vww-mobilenetv1-int8", "cat.jpg", 0),
    ],
)
def test_a_classifier_names_the_picture(both, model, picture, label):
    (actual,), (expected,) = both(model, picture)
    assert actual.argmax() == expected.argmax() == label


@pytest.mark.slow
def test_a_sound_classifier_names_a_pure_tone(shared, backend):
    path = MODELS["audio-yamnet-int8"].path(shared)
    session = ulna.InferenceSession(path, backends=[backend])
    (samples,) = session.get_inputs()
    seconds = np.arange(samples.shape[0]) / 16000
    feed = {samples.name: np.float32(0.5 * np.sin(2 * np.pi * 440 * seconds))}
    (actual,), (expected,) = session.run(None, feed), Oracle(path).outputs(feed)
    assert actual.argmax() == expected.argmax() == AUDIOSET_SINE_WAVE


@pytest.mark.parametrize(
    "name", ["anomaly-autoencoder-int8", "kws-dscnn-int8", "kws-microspeech-int8", "sine-mlp-int8"]
)
def test_a_small_8_bit_model_ends_within_a_step_of_xnnpack(shared, backend, name):
    """XNNPACK rounds products as Ulna does, so steps do not compound between the two."""
    path, (feed,) = MODELS[name].path(shared), MODELS[name].feeds(shared)
    (actual,) = ulna.InferenceSession(path, backends=[backend]).run(None, feed)
    agreement.assert_within_steps(actual, *Oracle(path).outputs(feed))


def test_an_integer_lstm_model_follows_litert_from_run_to_run(shared, backend):
    model = MODELS["denoise-dtln-lstm-int8"]
    path, feeds = model.path(shared), model.feeds(shared)
    session, oracle = ulna.InferenceSession(path, backends=[backend]), Oracle(path)
    for feed, tensors in zip(feeds, oracle.trace(feeds), strict=True):
        agreement.assert_within_steps(*session.run(None, feed), tensors[oracle.output_names[0]])


def test_an_int16_model_gives_literts_top_class(both):
    (actual,), (expected,) = both(MODELS["kws-dscnn-int16x8"], None)
    assert actual.argmax() == expected.argmax()


def overlap(one, other):
    """Intersection over union of two boxes given by their corners."""
    shared_area = np.prod(np.maximum(np.minimum(one, other)[2:] - np.maximum(one, other)[:2], 0))
    areas = [np.prod(box[2:] - box[:2]) for box in (one, other)]
    return shared_area / (sum(areas) - shared_area)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("picture", "label"), [("cat.jpg", COCO_CAT), ("grace-hopper.bmp", COCO_PERSON)]
)
def test_a_detector_with_post_processing_finds_the_same_box(both, picture, label):
    actual, expected = both(MODELS["detect-ssd-mobilenetv1-uint8"], picture)
    for _, classes, scores, _ in (actual, expected):
        assert classes[0, 0] == label
        assert scores[0, 0] > CONFIDENT
    assert overlap(actual[0][0, 0], expected[0][0, 0]) > 0.9


@pytest.mark.slow
def test_a_detector_without_post_processing_favours_the_same_anchor(both):
    (scores, boxes), (wanted_scores, wanted_boxes) = both(
        MODELS["detect-ssd-mobilenetv3-int8"], "grace-hopper.bmp"
    )
    # Class 0 is the background. Scores saturate, so several anchors may share the best.
    scores, wanted_scores = scores[0, :, 1:], wanted_scores[0, :, 1:]
    anchor, label = np.unravel_index(wanted_scores.argmax(), wanted_scores.shape)
    assert label == COCO_PERSON
    assert scores[anchor, label] == scores.max()
    # Offsets are in tenths of the anchor's size.
    assert np.abs(boxes[0, anchor] - wanted_boxes[0, anchor]).max() < 0.5


@pytest.mark.slow
def test_a_segmenter_outlines_the_same_cat(both):
    (actual,), (expected,) = both(MODELS["segment-deeplabv3-uint8"], "cat.jpg")
    cat, wanted = actual == PASCAL_CAT, expected == PASCAL_CAT
    assert wanted.mean() > 0.1
    assert (cat & wanted).sum() / (cat | wanted).sum() > 0.95


@pytest.mark.slow
def test_mediapipes_custom_operator_agrees_with_xnnpack(both):
    (mask,), (expected,) = both(MODELS["segment-selfie-fp16"], "grace-hopper.bmp")
    agreement.assert_close(mask, expected, agreement.MODEL)
    assert 0.2 < (mask > 0.5).mean() < 0.8
