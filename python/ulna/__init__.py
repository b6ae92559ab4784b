"""Ulna, a neural-network inference engine.

session = ulna.InferenceSession("model.tflite")
outputs = session.run(None, {session.get_inputs()[0].name: image})
"""

from ulna import _native
from ulna._errors import (
    Error,
    FallbackWarning,
    InvalidArgumentError,
    InvalidModelError,
    OutOfMemoryError,
    SystemCallError,
    UnsupportedError,
)
from ulna._layers import Layer
from ulna._native import rewrite_names
from ulna._session import InferenceSession
from ulna._signatures import Feed
from ulna._tensors import Quantization, Tensor, TensorInfo

__version__ = _native.version()

__all__ = [
    "Error",
    "FallbackWarning",
    "Feed",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "Layer",
    "OutOfMemoryError",
    "Quantization",
    "SystemCallError",
    "Tensor",
    "TensorInfo",
    "UnsupportedError",
    "rewrite_names",
]
