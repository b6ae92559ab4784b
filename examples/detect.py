"""Finds objects in a photo with a TFLite SSD model, and draws their boxes.

The model ends in TFLite_Detection_PostProcess, as TensorFlow's COCO SSD MobileNet v1 does.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import ulna


class Detection(NamedTuple):
    label: str
    score: float
    box: tuple[int, int, int, int]  # left, top, right and bottom, in the photo's pixels


def detect(
    session: ulna.InferenceSession, photo: Image.Image, labels: list[str]
) -> Iterator[Detection]:
    (image,) = session.get_inputs()
    assert image.shape is not None
    _, height, width, _ = (size or 1 for size in image.shape)
    pixels = np.asarray(photo.resize((width, height)))[np.newaxis]
    feed = pixels if image.dtype == np.uint8 else image.quantize(pixels / 127.5 - 1)
    boxes, classes, scores, count = (output[0] for output in session.run(None, [feed]))
    for index in range(int(count)):
        top, left, bottom, right = np.clip(boxes[index], 0, 1) * ([photo.height, photo.width] * 2)
        box = round(left), round(top), round(right), round(bottom)
        yield Detection(labels[int(classes[index])], float(scores[index]), box)


def draw(photo: Image.Image, found: Detection) -> None:
    pen, size = ImageDraw.Draw(photo), max(12, max(photo.size) // 40)
    font, caption = ImageFont.load_default(size), f" {found.label} {found.score:.0%} "
    pen.rectangle(found.box, outline="yellow", width=size // 6)
    left, top = found.box[:2]
    pen.rectangle((left, top, left + font.getlength(caption), top + 1.3 * size), fill="yellow")
    pen.text((left, top), caption, "black", font)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "labels", "photo", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--threshold", type=float, default=0.5, help="the least score to draw")
    arguments = parser.parse_args()

    labels = arguments.labels.read_text("utf-8-sig").splitlines()
    photo = ImageOps.exif_transpose(Image.open(arguments.photo))
    if photo.mode == "I;16":  # Pillow would clip these levels, not scale them.
        photo = photo.point(lambda level: level / 257)
    photo = photo.convert("RGB")
    for found in list(detect(ulna.InferenceSession(arguments.model), photo, labels)):
        if found.score >= arguments.threshold:
            print(f"{found.label} {found.score:.2f} at {found.box}")
            draw(photo, found)
    photo.save(arguments.out)


if __name__ == "__main__":
    main()
