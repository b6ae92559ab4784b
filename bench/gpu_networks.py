"""torchvision's networks with seeded weights, as PyTorch modules and as ONNX files."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision  # type: ignore[import-not-found, import-untyped, unused-ignore]
from onnxruntime import quantization
from torch.fx.experimental.optimization import fuse

INPUT = "image"
SIDE = 224


def pictures(batch: int, seed: int = 1) -> Any:
    return torch.randn(batch, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(seed))


def network(name: str) -> Any:
    """Batch normalisation is fitted to random pictures, so that values keep a usual size."""
    torch.manual_seed(0)
    module = torchvision.models.get_model(name)
    norms = [each for each in module.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    if not norms:
        torch.nn.init.normal_(module.heads.head.weight, std=0.02)  # It starts as zeros.
        return module.eval().requires_grad_(False)
    for norm in norms:
        norm.momentum = None
        # With its first scales and shifts, a deep network magnifies rounding errors.
        torch.nn.init.uniform_(norm.weight, 0.3, 0.6)
        torch.nn.init.uniform_(norm.bias, 0.2, 0.6)
    with torch.no_grad():
        module(pictures(4, seed=2))
    return fuse(module.eval()).requires_grad_(False)


def export(name: str, batch: int, folder: Path) -> Path:
    path = folder / f"{name}-{batch}.onnx"
    if not path.exists():
        module = network(name).requires_grad_(True)  # which keeps attention in plain operators
        with warnings.catch_warnings(action="ignore"):
            arguments = (pictures(batch),)
            torch.onnx.export(
                module, arguments, path, input_names=[INPUT], dynamo=False, opset_version=17
            )
    return path


class _Pictures:
    def __init__(self, batch: int) -> None:
        self._feeds: Iterator[dict[str, Any]] = iter([{INPUT: pictures(batch).numpy()}])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def quantize(source: Path, batch: int) -> Path:
    """To int8, with a scale for each channel of the weights."""
    path = source.with_stem(f"{source.stem}-int8")
    if not path.exists():
        quantization.quantize_static(source, path, _Pictures(batch), per_channel=True)
    return path
