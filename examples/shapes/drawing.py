"""Draws pictures of one shape each, at random places, angles, sizes and colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

CLASSES = ["circle", "cross", "ring", "square", "star", "triangle"]


def outline(shape: str) -> NDArray[np.complex128]:
    """The corners of a shape about the origin, as complex numbers."""
    if shape == "cross":
        arm = np.array([1 - 0.27j, 1 + 0.27j, 0.27 + 0.27j])
        return np.concatenate([arm * 1j**quarter for quarter in range(4)])
    corners = {"circle": 48, "ring": 48, "square": 4, "star": 10, "triangle": 3}[shape]
    points: NDArray[np.complex128] = np.exp(2j * np.pi * np.arange(corners) / corners)
    if shape == "star":
        points[1::2] *= 0.45
    return points


def contrasting_colours(random: np.random.Generator) -> tuple[tuple[int, ...], tuple[int, ...]]:
    while True:
        first, second = random.integers(0, 256, (2, 3))
        if abs(first.mean() - second.mean()) > 40:
            return tuple(first.tolist()), tuple(second.tolist())


def draw(shape: str, size: int, random: np.random.Generator) -> Image.Image:
    background, ink = contrasting_colours(random)
    radius = random.uniform(0.26, 0.46) * size
    centre = complex(*random.uniform(radius, size - radius, 2))
    points = outline(shape) * radius * np.exp(2j * np.pi * random.random())

    picture = Image.new("RGB", (size, size), background)
    pen = ImageDraw.Draw(picture)
    pen.polygon([(point.real, point.imag) for point in centre + points], ink)
    if shape == "ring":
        pen.polygon([(point.real, point.imag) for point in centre + 0.6 * points], background)
    return picture


def samples(
    count: int, size: int, random: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Smooth-edged, slightly noisy pictures, and their classes."""
    classes = random.integers(len(CLASSES), size=count)
    pictures = np.empty((count, size, size, 3), np.uint8)
    for index, shape in enumerate(classes):
        picture = np.asarray(draw(CLASSES[shape], 3 * size, random).reduce(3))
        pictures[index] = np.clip(random.normal(picture, random.uniform(0, 6)), 0, 255)
    return pictures, classes
