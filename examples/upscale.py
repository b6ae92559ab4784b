"""Enlarges a picture of any size with a super-resolution model, tile by tile.

The model takes brightness from 0 to 1 as [batch, 1, height, width], as PyTorch's ESPCN does.
Colour, to which the eye is less sharp, is enlarged by a cubic filter.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import ulna

# Tiles overlap by more than the model sees round a pixel, so that they meet without a seam.
MARGIN = 8


def enlarge(session: ulna.InferenceSession, plane: NDArray[np.float32]) -> NDArray[np.float32]:
    taken, given = session.get_inputs()[0].shape, session.get_outputs()[0].shape
    if not (taken and given and taken[1] == 1 and taken[2] and taken[3] and given[2]):
        raise SystemExit(f"the model must take [batch, 1, height, width], not {taken}")
    tile_height, tile_width, scale = taken[2], taken[3], given[2] // taken[2]
    padded = np.pad(plane, [(MARGIN, tile_height), (MARGIN, tile_width)], "edge")
    inside = slice(MARGIN * scale, -MARGIN * scale)

    def tile(top: int, left: int) -> NDArray[np.float32]:
        window = padded[None, None, top : top + tile_height, left : left + tile_width]
        return session.run(None, [window])[0][0, 0, inside, inside]

    height, width = plane.shape
    tops = range(0, height, tile_height - 2 * MARGIN)
    lefts = range(0, width, tile_width - 2 * MARGIN)
    whole: NDArray[np.float32] = np.block([[tile(top, left) for left in lefts] for top in tops])
    return whole[: height * scale, : width * scale]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "picture", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()

    picture = ImageOps.exif_transpose(Image.open(arguments.picture))
    if picture.mode == "I;16":  # Pillow would clip these levels, not scale them.
        picture = picture.point(lambda level: level / 257)
    picture = picture.convert("RGB")
    brightness, *colours = picture.convert("YCbCr").split()
    small = np.divide(np.asarray(brightness), 255, dtype=np.float32)
    plane = enlarge(ulna.InferenceSession(arguments.model), small)
    large = Image.fromarray(np.rint(plane.clip(0, 1) * 255).astype(np.uint8))
    planes = [large, *(each.resize(large.size, Image.Resampling.BICUBIC) for each in colours)]
    Image.merge("YCbCr", planes).convert("RGB").save(arguments.out)
    print(f"{picture.width}x{picture.height} became {large.width}x{large.height}")


if __name__ == "__main__":
    main()
