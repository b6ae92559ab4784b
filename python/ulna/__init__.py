"""Ulna, a neural-network inference engine.

session = ulna.InferenceSession("model.tflite")
outputs = session.run(None, {session.get_inputs()[0].name: image})
"""

from ulna import _native
from ulna._binding import IOBinding, OrtValue
from ulna._delegate import delegate_path
from ulna._devices import Device, DeviceArray, devices
from ulna._errors import (
    CancelledError,
    DeviceError,
    Error,
    FallbackWarning,
    InvalidArgumentError,
    InvalidModelError,
    OutOfMemoryError,
    SystemCallError,
    TimedOutError,
    UnsupportedError,
)
from ulna._files import Port, Survey, convert, survey
from ulna._layers import Layer
from ulna._limits import Limits
from ulna._native import rewrite_names
from ulna._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ulna._reports import Deviation, Difference, Node, Report
from ulna._session import InferenceSession
from ulna._signatures import Feed
from ulna._tensors import Quantization, Tensor, TensorInfo
from ulna._trace import write_trace

__version__ = _native.version()

__all__ = [
    "CancelledError",
    "Deviation",
    "Device",
    "DeviceArray",
    "DeviceError",
    "Difference",
    "Error",
    "ExecutionMode",
    "FallbackWarning",
    "Feed",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "Layer",
    "Limits",
    "ModelMetadata",
    "Node",
    "OrtValue",
    "OutOfMemoryError",
    "Port",
    "Quantization",
    "Report",
    "RunOptions",
    "SessionOptions",
    "Survey",
    "SystemCallError",
    "Tensor",
    "TensorInfo",
    "TimedOutError",
    "UnsupportedError",
    "convert",
    "delegate_path",
    "devices",
    "get_available_providers",
    "get_device",
    "rewrite_names",
    "set_default_logger_severity",
    "survey",
    "write_trace",
]
