"""Times `opencl` beside PyTorch on one NVIDIA GPU: python -m bench.gpu

Each case is prepared in a process of its own, all at once, since torch.compile is slow to start.
They are then timed one after another. A time is the median of calls that each wait for the result.
"""

import argparse
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Barrier
from typing import Any

import numpy as np
import torch

import ulna
from bench import gpu_layers, gpu_networks
from bench.gpu_networks import INPUT
from bench.timing import sample

NETWORKS = ["mobilenet_v2", "resnet50", "vit_b_16"]
OTHER_NETWORKS = ["efficientnet_b0", "resnet18"]  # which played no part in choosing the defaults
HEADING = (
    "| Network | Batch | Precision | Ulna | Graph | Compiled | Ratio | With copies | Portable "
    "| Error |"
)
SECONDS = 0.15
PATIENCE = 1800


@dataclass(frozen=True)
class Case:
    network: str
    batch: int
    precision: str


def milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * statistics.median(sample(call, SECONDS))


def waiting(call: Callable[[], object]) -> Callable[[], object]:
    def run() -> None:
        call()
        torch.cuda.synchronize()

    return run


def replayed(module: Any, pictures: Any) -> Callable[[], object]:
    """A replay of the module's CUDA graph."""
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(3):
            module(pictures)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        module(pictures)
    return waiting(graph.replay)


def on_device(session: ulna.InferenceSession, pictures: Any) -> Callable[[], object]:
    results = [session.to_device(each) for each in session.run(None, {INPUT: pictures})]
    return partial(session.run, None, {INPUT: session.to_device(pictures)}, out=results)


def prepare(case: Case, folder: Path) -> tuple[dict[str, Callable[[], object]], float]:
    """The calls to time, and Ulna's error against PyTorch's float32 or, for int8, `cpu`."""
    pictures = gpu_networks.pictures(case.batch)
    path = gpu_networks.export(case.network, case.batch, folder)
    is_int8 = case.precision == "int8"
    path = gpu_networks.quantize(path, case.batch) if is_int8 else path
    precision = "fp32" if is_int8 else case.precision
    opened = partial(
        ulna.InferenceSession, path, backends=["opencl"], precision=precision, device="gpu"
    )
    session = opened(cache_folder=folder / "cache")
    portable = opened(cache_folder=folder / "cache", device_features="no-local-memory")
    calls: dict[str, Callable[[], object]] = {
        "Ulna": on_device(session, pictures.numpy()),
        "with copies": partial(session.run, None, {INPUT: pictures.numpy()}),
        "portable": on_device(portable, pictures.numpy()),
    }
    if is_int8:
        (expected,) = ulna.InferenceSession(path).run(None, {INPUT: pictures.numpy()})
    else:
        module = gpu_networks.network(case.network).cuda()
        expected = module(pictures.cuda()).cpu().numpy()
        layout = {
            "dtype": torch.float16 if precision == "fp16" else torch.float32,
            "memory_format": torch.channels_last,
        }
        module, images = module.to(**layout), pictures.cuda().to(**layout)
        # Replaying the compiled module's graph spares it the checks that a call makes. The partials
        # keep alive what the graphs read.
        compiled = torch.compile(module)
        for name, each in {"graph": module, "compiled": compiled}.items():
            calls[name] = partial(lambda replay, *_: replay(), replayed(each, images), each, images)
    (found,) = session.run(None, {INPUT: pictures.numpy()})
    return calls, float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def measure(
    case: Case, folder: Path, ready: Barrier, turn: AbstractContextManager[object]
) -> dict[str, float]:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    try:
        calls, error = prepare(case, folder)
    finally:
        ready.wait(PATIENCE)
    with turn:
        return {name: milliseconds(call) for name, call in calls.items()} | {"error": error}


def print_row(case: Case, found: dict[str, float]) -> None:
    peers = [found[name] for name in ("graph", "compiled") if name in found]
    times = [
        f"{found[name]:.3f}" if name in found else "-"
        for name in ("Ulna", "graph", "compiled", "with copies", "portable")
    ]
    ratio = f"{min(peers) / found['Ulna']:.2f}" if peers else "-"
    print(
        "|",
        " | ".join(
            [
                case.network,
                str(case.batch),
                case.precision,
                *times[:3],
                ratio,
                *times[3:],
                f"{found['error']:.0e}",
            ]
        ),
        "|",
    )


def compare(cases: list[Case], folder: Path) -> None:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        files = {(case.network, case.batch) for case in cases}
        for export in [pool.submit(gpu_networks.export, *each, folder) for each in files]:
            export.result()
        job = partial(
            measure, folder=folder, ready=manager.Barrier(len(cases)), turn=manager.Lock()
        )
        print(HEADING)
        for case, found in zip(cases, pool.map(job, cases), strict=True):
            print_row(case, found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where to keep the exported networks")
    folder = parser.parse_args().folder
    cases = [
        Case(name, batch, precision)
        for batch in (1, 32)
        for name in NETWORKS
        for precision in ("fp32", "fp16")
    ]
    cases += [Case(name, 1, "fp16") for name in OTHER_NETWORKS]
    cases += [Case(name, batch, "int8") for name in NETWORKS[:2] for batch in (1, 32)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = folder or Path(temporary)
        compare(cases, folder)
        gpu_layers.report(gpu_networks.export(NETWORKS[0], 1, folder))


if __name__ == "__main__":
    main()
