"""ONNX's own node tests, and the list of those that Ulna refuses."""

import functools
import re
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

OLDEST_OPSET = 7

# Each of these must be refused with UnsupportedError. The keys are searched for in a case's name.
OUT_OF_SCOPE = {
    r"adagrad|adam|momentum|training": "training",
    r"string|strnormalizer|regex|tfidf": "strings",
    r"image_decoder": "image decoding",
    r"ai_onnx_ml": "classical ML",
    r"optional|_opt$|loop16_seq_none": "optional values",
    r"float8|e4m3|e5m2|e8m0|float4": "float8 and float4 tensors",
}
MISSING = {
    r"int2": "2-bit integers",
    r"float6(?!4)": "float6 tensors",
    r"^test_(sequence_|split_to_sequence|identity_sequence|if_seq|loop13_seq)": (
        "sequences as a model's inputs or outputs"
    ),
    r"dequantize_?packed": "DequantizePacked",
}
# These load and run, but their expected values are one draw from NumPy's generator.
RANDOM = r"bernoulli"
# These allow less error near zero than the rounding of their larger terms, so they get this much.
ABSOLUTE_ERRORS = {
    r"dft_inverse|basic_deform_conv_with_padding": 4e-6,
    r"logsoftmax_small.*float32.*expanded": 2**-24,
    r"logsoftmax_small.*float64.*expanded": 2**-53,
}
# It has no pads, yet counts the taps that ceil_mode puts past the edge as pads. The specification
# divides by the elements and the pads alone, as ONNX Runtime does, which therefore judges it.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def reason_among(reasons, name):
    return next((why for key, why in reasons.items() if re.search(key, name.lower())), None)


def refusal(name):
    return reason_among(OUT_OF_SCOPE, name) or reason_among(MISSING, name)


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        # A case has the opset in which its operator last changed, so it means the same in 7.
        for opset in case.model.opset_import:
            if opset.domain == "":
                opset.version = max(opset.version, OLDEST_OPSET)
    return {case.name: case for case in cases}


def as_array(value):
    is_message = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_message else np.asarray(value)


def as_ulna_takes(array):
    """NumPy lacks these types, so Ulna's Python package holds them in wider ones."""
    wider = {"bfloat16": np.float32, "int4": np.int8, "uint4": np.uint8}
    return array.astype(wider.get(array.dtype.name, array.dtype))
