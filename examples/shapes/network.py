"""A small convolutional network and its training, in NumPy.

Every layer is an unpadded convolution. The last one covers its whole input and gives the scores;
the others end in ReLU. Tensors are NHWC and weights OHWI, as in TFLite.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

KERNEL = 3
BATCH = 64
LEARNING_RATE = 4e-3


@dataclass
class Layer:
    weights: Floats
    bias: Floats
    stride: int


def create(channels: list[int], strides: list[int], random: np.random.Generator) -> list[Layer]:
    layers = []
    for inputs, outputs, stride in zip(channels[:-1], channels[1:], strides, strict=True):
        spread = np.sqrt(2 / (KERNEL * KERNEL * inputs))
        weights = random.normal(0, spread, (outputs, KERNEL, KERNEL, inputs)).astype(np.float32)
        layers.append(Layer(weights, np.zeros(outputs, np.float32), stride))
    return layers


def windows(layer: Layer, images: Floats) -> Floats:
    """What each output pixel sees: [batch, row, column, kernel row, kernel column, channel]."""
    every = sliding_window_view(images, (KERNEL, KERNEL), axis=(1, 2))
    return every[:, :: layer.stride, :: layer.stride].transpose(0, 1, 2, 4, 5, 3)


def forward(layers: list[Layer], pictures: NDArray[np.uint8]) -> list[Floats]:
    """The input, from -1 to 1, and then each layer's output."""
    tensors = [np.asarray(pictures / 128 - 1, np.float32)]
    for layer in layers:
        sums = np.tensordot(windows(layer, tensors[-1]), layer.weights, ((3, 4, 5), (1, 2, 3)))
        sums += layer.bias
        tensors.append(sums if layer is layers[-1] else np.maximum(sums, 0))
    return tensors


def input_gradient(layer: Layer, images: Floats, gradient: Floats) -> Floats:
    result = np.zeros_like(images)
    height, width = gradient.shape[1:3]
    for row, column in np.ndindex(KERNEL, KERNEL):
        seen = result[:, row :: layer.stride, column :: layer.stride][:, :height, :width]
        seen += np.tensordot(gradient, layer.weights[:, row, column], 1)
    return result


def gradients(
    layers: list[Layer], tensors: list[Floats], classes: NDArray[np.int64]
) -> list[Floats]:
    """Of the mean cross-entropy, for each layer's weights and bias in turn."""
    gradient = np.exp(tensors[-1] - tensors[-1].max(-1, keepdims=True))
    gradient /= gradient.sum(-1, keepdims=True)
    gradient[np.arange(len(classes)), 0, 0, classes] -= 1
    gradient /= len(classes)

    result: list[Floats] = []
    pixels = (0, 1, 2)
    for layer, images in zip(layers[::-1], tensors[-2::-1], strict=True):
        of_weights = np.tensordot(gradient, windows(layer, images), (pixels, pixels))
        result = [of_weights, gradient.sum(pixels), *result]
        if layer is not layers[0]:
            gradient = input_gradient(layer, images, gradient) * (images > 0)
    return result


def train(
    layers: list[Layer],
    pictures: NDArray[np.uint8],
    classes: NDArray[np.int64],
    steps: int,
    random: np.random.Generator,
) -> None:
    """Adam, at a rate that warms up and then falls to zero."""
    parameters = [values for layer in layers for values in (layer.weights, layer.bias)]
    moments = [(np.zeros_like(values), np.zeros_like(values)) for values in parameters]
    for step in range(1, steps + 1):
        batch = random.integers(len(pictures), size=BATCH)
        slopes = gradients(layers, forward(layers, pictures[batch]), classes[batch])
        rate = LEARNING_RATE * min(step / 300, 1 - step / steps)
        for values, (mean, square), slope in zip(parameters, moments, slopes, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            values -= rate * mean / (np.sqrt(square) + 1e-8)
