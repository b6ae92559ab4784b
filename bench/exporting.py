"""Writing ONNX files that are slow to make, for the benchmarks and the tests of real exports."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """The path, after writing the file if it is not there. An interrupted write leaves nothing."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, path.name))
            for file in sorted(Path(scratch).iterdir(), reverse=True):  # any data comes first
                file.rename(path.with_name(file.name))
    return path


def export(model: Any, examples: Mapping[str, Any], path: Path, **options: Any) -> None:
    """Traces a PyTorch module on tensors given by input name."""
    import torch

    with torch.no_grad():
        inputs = tuple(examples.values())
        torch.onnx.export(model.eval(), inputs, path, input_names=list(examples), **options)


class Calibration:
    """Feeds, as ONNX Runtime's static quantiser reads them."""

    def __init__(self, feeds: Iterable[Mapping[str, NDArray[Any]]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Mapping[str, NDArray[Any]] | None:
        return next(self._feeds, None)
