"""Marks for the tests that only `make test-dropin` has the means to run."""

import os

import pytest


def _needs(variable, what):
    reason = f"needs {what}, and is run by `make test-dropin`"
    return pytest.mark.skipif(variable not in os.environ, reason=reason)


needs_a_device = _needs("ULNA_TEST_OPENCL", "an OpenCL device")
needs_arm_nn = _needs("ULNA_ARMNN_ORACLE", "Arm NN")
needs_old_tflite = _needs("ULNA_OLD_TFLITE", "tflite-runtime")
