"""The .tflite models of ../shared, and the inputs that suit each."""

from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

import ulna
from bench.cases import seeded_input

STATEFUL_RUNS = 4


@dataclass(frozen=True)
class Model:
    name: str
    picture: str | None = None  # With none, the inputs are seeded.
    # The real numbers for black and white. With none, they are the ends of the input's type.
    pixels: tuple[float, float] | None = None
    stateful: bool = False
    slow: bool = False

    def path(self, shared):
        return shared / "models" / f"{self.name}.tflite"

    def feeds(self, shared, picture=None):
        """The inputs of a series of runs."""
        inputs = ulna.InferenceSession(self.path(shared), threads=1).get_inputs()
        random = np.random.default_rng(0)
        feeds = [
            {each.name: seeded_input(each, random, {}) for each in inputs}
            for _ in range(STATEFUL_RUNS if self.stateful else 1)
        ]
        if picture := picture or self.picture:
            feeds[0] = {inputs[0].name: self._pixels(shared / "inputs" / picture, inputs[0])}
        return feeds

    def _pixels(self, path, info):
        _, height, width, *channels = info.shape
        image = Image.open(path).convert("RGB" if channels == [3] else "L")
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        pixels = pixels.reshape(1, height, width, *channels)
        if path.name.endswith("person-96x96.bmp"):  # Their bytes are already int8 numbers.
            return pixels.view(np.int8)
        if self.pixels is not None:
            return info.quantize(np.interp(pixels, [0, 255], self.pixels))
        lowest = np.iinfo(info.dtype).min
        return (pixels.astype(np.int32) + lowest).astype(info.dtype)


SIGNED, UNIT, BYTES = (-1, 1), (0, 1), (0, 255)
FACE = "grace-hopper.bmp"

MODELS = {
    model.name: model
    for model in [
        Model("anomaly-autoencoder-fp32"),
        Model("anomaly-autoencoder-int8"),
        Model("audio-yamnet-int8", slow=True),
        Model("cifar10-resnet8-fp32", "cat.jpg", BYTES),
        Model("cifar10-resnet8-int8", "cat.jpg"),
        Model("denoise-dtln-lstm-int8", stateful=True),
        Model("denoise-dtln1-dynrange"),
        Model("detect-ssd-mobilenetv1-uint8", "cat.jpg", slow=True),
        Model("detect-ssd-mobilenetv3-int8", "cat.jpg", slow=True),
        Model("facedetect-blazeface-fp16", FACE, SIGNED),
        Model("facedetect-blazeface-sparse-fp16", FACE, SIGNED, slow=True),
        Model("facedetect-ultraface-fp32", FACE, SIGNED, slow=True),
        Model("facelandmark-facemesh-fp16", FACE, UNIT, slow=True),
        Model("handlandmark-mediapipe-full-fp16", "hotdog.jpg", UNIT, slow=True),
        Model("imagenet-mobilenetv1-025-fp32", "macaw.jpg", SIGNED),
        Model("imagenet-mobilenetv2-int8", "macaw.jpg", slow=True),
        Model("imagenet-mobilenetv2-uint8", "macaw.jpg", slow=True),
        Model("kws-dscnn-dynrange"),
        Model("kws-dscnn-int16x8"),
        Model("kws-dscnn-int8"),
        Model("kws-microspeech-int8"),
        Model("mnist-lstm-fp32", "digit-7.png", UNIT, stateful=True),
        Model("mnist-lstm-int8", "digit-7.png", UNIT, stateful=True),
        Model("persondetect-mobilenetv1-int8", "person-96x96.bmp"),
        Model("recommend-lstm-fp32", stateful=True),
        Model("segment-deeplabv3-uint8", "cat.jpg", slow=True),
        Model("segment-selfie-fp16", FACE, UNIT, slow=True),
        Model("sentiment-wordvec-fp32"),
        Model("sine-mlp-int8"),
        Model("superres-esrgan-fp32", "macaw.jpg", BYTES, slow=True),
        Model("vww-mobilenetv1-int8", FACE),
    ]
}


def parameter(name, *others):
    """A test's parameters, starting with a model."""
    model = MODELS[name]
    label = "-".join([name, *(each for each in others if isinstance(each, str))])
    return pytest.param(model, *others, id=label, marks=[pytest.mark.slow] if model.slow else [])
