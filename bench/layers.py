"""Prints the median time, rate and kernel of each layer of one model."""

import argparse
import statistics
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rich.table import Table

import ulna
from bench.arguments import positive
from bench.cases import make_case
from bench.peak import Peak, measure_peak
from bench.report import console, printable, table
from bench.workload import multiplies_integers

NUMBERS = ["us", "% of run", "GFLOP/s", "% of peak"]


def median_layers(session: ulna.InferenceSession, feed: ulna.Feed, runs: int) -> list[ulna.Layer]:
    profiles = [session.profile(feed) for _ in range(runs + 1)][1:]
    return [
        replace(same[0], nanoseconds=statistics.median_low(each.nanoseconds for each in same))
        for same in zip(*profiles, strict=False)
    ]


def _shapes(tensors: list[ulna.Tensor]) -> str:
    return " ".join("x".join(map(str, each.shape or [])) for each in tensors)


def _numbers(layers: list[ulna.Layer], total: int, peak: Peak) -> list[str]:
    nanoseconds = max(sum(layer.nanoseconds for layer in layers), 1)
    multiply_adds = sum(layer.multiply_adds for layer in layers)
    floor = sum(
        layer.multiply_adds / (peak.int8 if multiplies_integers(layer) else peak.fp32)
        for layer in layers
    )
    cells = [f"{nanoseconds / 1e3:.1f}", f"{100 * nanoseconds / total:.1f}"]
    rates = [f"{2 * multiply_adds / nanoseconds:.1f}", f"{1e11 * floor / nanoseconds:.0f}"]
    return cells + (rates if multiply_adds else ["-", "-"])


def tables(layers: list[ulna.Layer], peak: Peak) -> tuple[Table, Table]:
    total = max(sum(layer.nanoseconds for layer in layers), 1)
    by_kernel = defaultdict(list)
    each = table("Layers", ["name", "operator", "kernel", "inputs", "output"], NUMBERS)
    each.columns[0].max_width, each.columns[0].no_wrap = 40, True
    for layer in layers:
        kernel = f"{layer.backend} {layer.kernel}"
        by_kernel[kernel].append(layer)
        names = [printable(layer.name), printable(layer.operator), kernel]
        shapes = [_shapes(layer.inputs[:2]), _shapes(layer.outputs[:1])]
        each.add_row(*names, *shapes, *_numbers([layer], total, peak))

    summary = table("Kernels", ["kernel"], ["layers", *NUMBERS])
    costliest = sorted(by_kernel.items(), key=lambda item: -sum(x.nanoseconds for x in item[1]))
    for kernel, group in [*costliest, ("all", layers)]:
        summary.add_row(kernel, str(len(group)), *_numbers(group, total, peak))
    return each, summary


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.layers", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=positive, default=1)
    parser.add_argument("--runs", type=positive, default=20)
    parser.add_argument("--backends")
    parser.add_argument("--disabled-rewrites")
    arguments = parser.parse_args()
    try:
        case = make_case(arguments.model)
        session = case.open(
            arguments.threads,
            backends=arguments.backends,
            disabled_rewrites=arguments.disabled_rewrites,
        )
        layers = median_layers(session, case.inputs, arguments.runs)
    except (ulna.Error, ValueError) as error:
        sys.exit(printable(str(error)))
    console().print(*tables(layers, measure_peak(arguments.threads)))


if __name__ == "__main__":
    main()
