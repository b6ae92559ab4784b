"""Finding the TFLite delegate that the package holds."""

from pathlib import Path

from ulna import _native


def delegate_path() -> str:
    """The library to give to LiteRT's `load_delegate`, in place of Arm NN's."""
    return str(Path(_native.__file__).with_name("libulna_delegate.so"))
