"""Real models from Hugging Face, exported by both of PyTorch's exporters and kept in a folder.

The folder is $ULNA_ONNX_EXPORTS, or else build/onnx-exports. `make test-exporters` runs these on
`cpu`; ULNA_BACKENDS=cpu,reference adds `reference`, which takes minutes a model. After that,
`make bench MODELS=build/onnx-exports` times them.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

import ulna
from agreement import DYNAMIC_RANGE, MODEL
from bench.exporting import Calibration, export, kept
from onnx_writer import assert_runs_agree, noise, peer, photo, run_peer

BACKENDS = os.environ.get("ULNA_BACKENDS", "cpu").split(",")
FOLDER = Path(os.environ.get("ULNA_ONNX_EXPORTS", Path(__file__).parents[2] / "build/onnx-exports"))
VARIES = torch.export.Dim.DYNAMIC

pytestmark = [pytest.mark.exporters, pytest.mark.parametrize("backend", BACKENDS)]


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


class CachedDecoder(torch.nn.Module):
    """One step of a language model. The cache is [layers, 2, batch, heads, time, size]."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, past):
        cache = transformers.DynamicCache()
        for layer in range(self.model.config.n_layer):
            cache.update(past[layer, 0], past[layer, 1], layer)
        times = torch.arange(past.shape[4] + tokens.shape[1])
        positions = times[past.shape[4] :]
        mask = torch.where(times <= positions[:, None], 0.0, -1e30)[None, None]
        logits = self.model(
            tokens, past_key_values=cache, position_ids=positions[None], attention_mask=mask
        ).logits
        return logits, torch.stack([torch.stack([each.keys, each.values]) for each in cache.layers])


def resnet50():
    model = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)
    return model, {"image": (torch.zeros(2, 3, 224, 224), [0])}


def vit():
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return FirstOutput(model), {"image": (torch.zeros(2, 3, 224, 224), [0])}


def whisper_encoder():
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return FirstOutput(model), {"features": (torch.zeros(1, 80, 3000), [])}


def distilgpt2():
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    tokens = torch.zeros(1, 3, dtype=torch.int64)
    past = torch.zeros(6, 2, 1, 12, 5, 64)
    return CachedDecoder(model), {"tokens": (tokens, [1]), "past": (past, [4])}


MODELS = {model.__name__: model for model in [resnet50, vit, whisper_encoder, distilgpt2]}


def write_export(name, exporter, path):
    model, inputs = MODELS[name]()
    if exporter == "dynamo":
        shapes = [dict.fromkeys(axes, VARIES) for _, axes in inputs.values()]
        options = {"dynamo": True, "dynamic_shapes": shapes, "verbose": False}
    else:
        axes = {key: {axis: f"{key}_{axis}" for axis in axes} for key, (_, axes) in inputs.items()}
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 17}
    export(model, {key: example for key, (example, _) in inputs.items()}, path, **options)


def exported(name, exporter):
    return kept(
        FOLDER / f"{name}-{exporter}-fp32.onnx", lambda path: write_export(name, exporter, path)
    )


def downloaded(file_name, repository, file):
    return kept(
        FOLDER / file_name, lambda path: shutil.copyfile(hf_hub_download(repository, file), path)
    )


def quantized_resnet50(exporter, images):
    return kept(
        FOLDER / f"resnet50-{exporter}-qdq-int8.onnx",
        lambda path: quantization.quantize_static(
            exported("resnet50", exporter),
            path,
            Calibration({"image": image} for image in images),
            per_channel=True,
        ),
    )


def sessions(path, backend):
    return ulna.InferenceSession(path, backends=[backend]), peer(path)


def pictures(shared, name, batch=1):
    return photo(shared, name, (batch, 3, 224, 224)) * 2 - 1


each_exporter = pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])


@each_exporter
@pytest.mark.parametrize("name", ["resnet50", "vit"])
def test_a_classifier_agrees_at_two_batch_sizes(name, exporter, backend, shared):
    both = sessions(exported(name, exporter), backend)
    for batch in [1, 2]:
        assert_runs_agree(*both, [pictures(shared, "macaw.jpg", batch)], MODEL)


@each_exporter
def test_resnet50_in_qdq_finds_the_peers_classes_on_integer_kernels(exporter, backend, shared):
    images = [pictures(shared, name) for name in ["macaw.jpg", "cat.jpg", "hotdog.jpg"]]
    session, judge = sessions(quantized_resnet50(exporter, images), backend)
    for image in images:
        assert session.run(None, [image])[0].argmax() == run_peer(judge, [image])[0].argmax()
    kernels = [layer.kernel for layer in session.profile(images[:1])]
    assert backend != "cpu" or sum("int8" in kernel for kernel in kernels) == 54


@each_exporter
def test_whispers_encoder_agrees(exporter, backend):
    both = sessions(exported("whisper_encoder", exporter), backend)
    assert_runs_agree(*both, [noise(1, 80, 3000) / 2], MODEL)


@each_exporter
def test_distilgpt2_agrees_as_its_cache_grows_from_nothing(exporter, backend):
    both = sessions(exported("distilgpt2", exporter), backend)
    tokens, past = np.array([[464, 3139, 286, 4881, 318]]), np.zeros((6, 2, 1, 12, 0, 64), "f4")
    for _ in range(4):
        logits, past = assert_runs_agree(*both, [tokens, past], MODEL)
        tokens = logits[:, -1:].argmax(2)


@pytest.mark.parametrize(
    ("name", "file", "bound"),
    [("fp32", "model", MODEL), ("dynquant", "model_quantized", DYNAMIC_RANGE)],
)
def test_minilm_agrees(name, file, bound, backend):
    path = downloaded(f"minilm-{name}.onnx", "Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    tokens = np.array([[101, 1996, 4937, 2938, 2006, 1996, 13523, 1012, 102]])
    feed = [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
    assert_runs_agree(*sessions(path, backend), feed, bound)


def test_a_piper_voice_agrees_with_its_noise_turned_off(backend):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    both = sessions(downloaded("piper-fp32.onnx", "rhasspy/piper-voices", voice), backend)
    for phonemes in [[1, 0, 20, 0, 59, 0, 24, 0, 27, 0, 100, 0, 2], [1, 0, 26, 0, 27, 0, 2]]:
        assert_runs_agree(*both, [[phonemes], [len(phonemes)], np.float32([0, 1, 0])], MODEL)
