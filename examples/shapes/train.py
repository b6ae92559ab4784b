"""Trains the demo's classifier, and writes it beside this script with its labels and a picture.

Run it with `make train`. It is seeded, though another BLAS may round differently.
"""

from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

import drawing
import network
from export import to_tflite

SIZE = 32
CHANNELS = [3, 16, 32, 48, 64, len(drawing.CLASSES)]
STRIDES = [2, 2, 1, 1, 1]
TRAINING_PICTURES = 30_000
TEST_PICTURES = 2_000
STEPS = 4_000


def accuracy(model: bytes, pictures: NDArray[np.uint8], classes: NDArray[np.int64]) -> float:
    """Of the finished file, as LiteRT runs it."""
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    answers = []
    for picture in (pictures.astype(np.int16) - 128).astype(np.int8):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], picture[None])
        interpreter.invoke()
        answers.append(
            interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax()
        )
    return float(np.mean(classes == answers))


def main() -> None:
    random = np.random.default_rng(1)
    pictures, classes = drawing.samples(TRAINING_PICTURES, SIZE, random)
    layers = network.create(CHANNELS, STRIDES, random)
    network.train(layers, pictures, classes, STEPS, random)
    model = to_tflite(layers, network.forward(layers, pictures[:500]))
    score = accuracy(model, *drawing.samples(TEST_PICTURES, SIZE, random))
    print(f"{len(model)} bytes; right on {score:.1%} of {TEST_PICTURES} new pictures")

    folder = Path(__file__).parent
    (folder / "shapes-int8.tflite").write_bytes(model)
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in drawing.CLASSES))
    drawing.draw("star", 768, random).reduce(3).save(folder / "picture.png", optimize=True)


if __name__ == "__main__":
    main()
