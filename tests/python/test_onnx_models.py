"""Real ONNX models against ONNX Runtime."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

import ulna
from agreement import DYNAMIC_RANGE, FP16_MODEL, MODEL
from onnx_writer import assert_runs_agree, noise, peer, photo

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")]


def portraits(*shapes, most=1.0, dtype=np.float32):
    """A function that makes one run's inputs: a photo for each shape."""
    return lambda shared: [
        (photo(shared, "grace-hopper.bmp", s) * most).astype(dtype) for s in shapes
    ]


def digit(shared):
    return [photo(shared, "digit-7.png", (1, 1, 28, 28))]


def speech(batch, samples, rate):
    return lambda shared: [noise(batch, samples) / 4, noise(2, batch, 128) / 4, np.array(rate)]


# Each model's bound, and the runs that one session makes in turn.
MODELS = {
    "antispoof-minifasnet-dynquant-uint8": (
        DYNAMIC_RANGE,
        [portraits((1, 3, 128, 128)), portraits((2, 3, 128, 128))],
    ),
    "denoise-dtln1-lstm-fp32": (MODEL, [lambda _: [abs(noise(1, 1, 257)), noise(1, 2, 128, 2)]]),
    "detect-yolox-nano-fp32": (MODEL, [portraits((1, 3, 416, 416), most=255)]),
    "facedetect-yunet-fp32": (MODEL, [portraits((1, 3, 640, 640), most=255)]),
    "imagenet-squeezenet-fp16": (FP16_MODEL, [portraits((1, 3, 224, 224), most=255, dtype="f2")]),
    "mnist-cnn-fp32": (MODEL, [digit]),
    "mnist-cnn-qoperator-int8": (MODEL, [digit]),
    "style-fastneuralstyle-fp32": (MODEL, [portraits((1, 3, 960, 540), most=255)]),
    "superres-espcn-fp32": (MODEL, [portraits((1, 1, 224, 224)), portraits((2, 1, 224, 224))]),
    "textdetect-ppocrv3-fp32": (
        MODEL,
        [lambda _, size=size: [lettering(size)] for size in [(64, 160), (96, 128), (64, 160)]],
    ),
    "track-vit-transformer-fp32": (MODEL, [portraits((1, 3, 128, 128), (1, 3, 256, 256))]),
    "vad-silero-lstm-fp32": (
        MODEL,
        [speech(1, 576, 16000), speech(3, 288, 8000), speech(2, 576, 16000)],
    ),
}


# Operators that copy by their nature. ConvInteger writes out its padding.
MOVERS = {"Concat", "ConvInteger", "DepthToSpace", "Pad", "Slice", "Split", "Transpose"}


def lettering(size):
    picture = Image.new("RGB", size[::-1], "white")
    ImageDraw.Draw(picture).text((8, 16), "Ulna 123", "black", font_size=24)
    return np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


def test_every_shared_model_is_listed(shared):
    assert sorted(path.stem for path in shared.glob("models/*.onnx")) == list(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_a_shared_model_agrees_as_its_shapes_change(name, backend, shared):
    path = shared / "models" / f"{name}.onnx"
    session, judge = ulna.InferenceSession(path, backends=[backend]), peer(path)
    bound, runs = MODELS[name]
    for make_inputs in runs:
        assert_runs_agree(session, judge, make_inputs(shared), bound)


@pytest.mark.parametrize("name", MODELS)
def test_no_transposes_are_left_between_convolutions(name, shared):
    """A transpose bears the name of the operator that it wraps. It may lie at the graph's edge."""
    session = ulna.InferenceSession(shared / "models" / f"{name}.onnx")
    inputs = MODELS[name][1][0](shared)
    taken = [array.shape for array in inputs]
    given = [array.shape for array in session.run(None, inputs)]
    operators, wrappers = [], []

    def note(layer):
        is_edge = tuple(layer.inputs[0].shape) in taken or tuple(layer.outputs[0].shape) in given
        if layer.kernel == "copy" and layer.operator not in MOVERS and not is_edge:
            wrappers.append((len(operators), layer.name))
        operators.append(layer.operator)
        return True

    session.run(None, inputs, on_layer=note)
    products = [place for place, operator in enumerate(operators) if "Conv" in operator] or [0]
    assert [name for place, name in wrappers if products[0] < place < products[-1]] == []


def sentences(batch, length):
    tokens = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.ones_like(tokens)
    mask[1:, length // 2 :] = 0
    return [tokens, mask, np.zeros_like(tokens)]


@pytest.mark.parametrize(("file", "bound"), [("model", MODEL), ("model_quantized", DYNAMIC_RANGE)])
def test_minilm_agrees_at_every_length(file, bound, backend):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    session, judge = ulna.InferenceSession(path, backends=[backend]), peer(path)
    for batch, length in [(1, 7), (2, 12), (1, 3), (1, 7)]:
        assert_runs_agree(session, judge, sentences(batch, length), bound)
