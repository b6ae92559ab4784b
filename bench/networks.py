"""Writes well-known networks into a folder as ONNX files, in fp32 and int8, for timing.

Shapes are fixed, with a batch of 1. Weights are seeded, but for MiniLM's, which are downloaded.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.exporting import Calibration, export, kept
from bench.noise import smooth_noise

CALIBRATION_IMAGES = 4
TOKENS = 128
# Quantising the small steps of a layer norm or a GELU only slows an engine down.
PRODUCTS = ("Conv", "MatMul", "Gemm")


@dataclass(frozen=True)
class Network:
    timm_name: str
    size: int = 224
    quantized_operators: tuple[str, ...] = ()  # all by default

    def images(self) -> NDArray[np.float32]:
        random, shape = np.random.default_rng(1), [3, self.size, self.size]
        return np.array([smooth_noise(shape, random) for _ in range(CALIBRATION_IMAGES)], "f4")


LARGE = {
    "resnet18": Network("resnet18"),
    "resnet50": Network("resnet50"),
    "mobilenetv1": Network("mobilenetv1_100"),
    "mobilenetv2": Network("mobilenetv2_100"),
    "mobilenetv3": Network("mobilenetv3_large_100"),
    "efficientnet-b0": Network("efficientnet_b0"),
    "inceptionv3": Network("inception_v3", 299),
    "convnext-t": Network("convnext_tiny", quantized_operators=PRODUCTS),
    "vit-b16": Network("vit_base_patch16_224", quantized_operators=PRODUCTS),
}
# No kernel is tuned on these, so they show whether speed carries over to other models.
HELD_OUT = {
    "regnety-800mf": Network("regnety_008", 288),
    "densenet121": Network("densenet121", 192),
    "ghostnet": Network("ghostnet_100", 320),
    "swin-t": Network("swin_tiny_patch4_window7_224", 160, PRODUCTS),
}


def seeded(network: Network) -> Any:
    """A model whose activations stay near 1, and in which every branch counts."""
    import timm
    import torch

    torch.manual_seed(0)
    sized = {"img_size": network.size} if network.timm_name.startswith(("vit", "swin")) else {}
    model = timm.create_model(network.timm_name, **sized).eval().requires_grad_(False)
    for name, values in model.named_parameters():
        if name.endswith("bias"):
            values.normal_(0, 0.02)  # Exporters merge or drop equal ones.
        elif values.ndim == 1 and values.abs().max() < 1e-3:
            values.uniform_(0.1, 0.3)  # Training starts with residual branches scaled to nothing.
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        # Random layers that cut off half their values amplify each rounding, as trained ones don't.
        norm.bias.uniform_(0.5, 2).mul_(norm.weight)
        norm.momentum = 1
        norm.train()
    if norms:
        model(torch.from_numpy(network.images()))
    return model


def write_float(network: Network, path: Path) -> None:
    import torch

    examples = {"image": torch.from_numpy(network.images()[:1])}
    export(seeded(network), examples, path, dynamo=False, opset_version=17)


def write_static(network: Network, source: Path, path: Path) -> None:
    """Unsigned activations and signed weights are what x86's dot products take."""
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as scratch:
        folded = Path(scratch, source.name)
        quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            path,
            Calibration({"image": image[None]} for image in network.images()),
            op_types_to_quantize=list(network.quantized_operators),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def write_minilm(path: Path) -> None:
    import onnx
    from huggingface_hub import hf_hub_download
    from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    make_dim_param_fixed(model.graph, "batch_size", 1)
    make_dim_param_fixed(model.graph, "sequence_length", TOKENS)
    onnx.save(model, path)


def write_dynamic(source: Path, path: Path) -> None:
    """For a trained text encoder, whose few huge activations leave fixed scales too coarse."""
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, path, per_channel=True)


def writers(folder: Path, held_out: bool) -> dict[str, Callable[[Path], None]]:
    """By file name, each after the file that it reads."""
    found: dict[str, Callable[[Path], None]] = {}
    for name, network in (HELD_OUT if held_out else LARGE).items():
        found[f"{name}-fp32.onnx"] = partial(write_float, network)
        found[f"{name}-int8.onnx"] = partial(write_static, network, folder / f"{name}-fp32.onnx")
    if not held_out:
        found["minilm-fp32.onnx"] = write_minilm
        found["minilm-dynquant.onnx"] = partial(write_dynamic, folder / "minilm-fp32.onnx")
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.networks", description=__doc__)
    parser.add_argument("folder", type=Path, help="files that it already holds are kept")
    parser.add_argument("--held-out", action="store_true", help="the networks kept out of tuning")
    arguments = parser.parse_args()
    for name, write in writers(arguments.folder, arguments.held_out).items():
        print(kept(arguments.folder / name, write), flush=True)


if __name__ == "__main__":
    main()
