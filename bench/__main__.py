"""Times Ulna beside other engines on every model in a folder."""

import argparse
import json
import os
import platform
import sys
import tempfile
from contextlib import ExitStack, closing
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.progress import track

import ulna
from bench.arguments import positive, positive_list
from bench.comparison import EXTRAS, Plan, Row, compare
from bench.engines import ENGINES
from bench.peak import Peak, measure_peak
from bench.report import Report, as_json, print_report
from bench.workers import Worker


def engine_versions(text: str) -> dict[str, str]:
    """In the table's order, and always with Ulna."""
    wanted = text.split(",")
    if unknown := set(wanted) - ENGINES.keys():
        raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is none of {', '.join(ENGINES)}")
    peers = [name for name in ENGINES if name in wanted and name != "ulna"]
    try:
        found = {name: version(ENGINES[name].distribution) for name in peers}
    except PackageNotFoundError as error:
        raise argparse.ArgumentTypeError(f"{error.name} is not installed") from None
    return found | {"ulna": ulna.__version__}


def extras(text: str) -> list[str]:
    wanted = list(filter(None, text.split(",")))
    if unknown := set(wanted) - set(EXTRAS):
        raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is none of {', '.join(EXTRAS)}")
    return wanted


def parse_arguments() -> tuple[argparse.Namespace, list[Path]]:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    installed = [name for name, each in ENGINES.items() if find_spec(each.module.split(".")[0])]
    add("folder", type=Path, help="holds .tflite and .onnx files")
    add("--filter", default="", help="only files whose names hold one of these, as in a,b")
    add("--threads", type=positive_list, default="1,2", help="thread counts")
    add("--engines", type=engine_versions, default=",".join(installed), help="Ulna always runs")
    add(
        "--measure",
        type=extras,
        default="first_result",
        help=f"besides latency: {','.join(EXTRAS)}",
    )
    add("--precision", choices=["fp32", "bf16"], default="fp32", help="for float models")
    add("--avx2", action="store_true", help="hold engines to AVX2, timing only those that can be")
    add("--rounds", type=positive, default=5, help="turns that each engine takes")
    add("--seconds", type=float, default=0.05, help="the length of a turn")
    add("--loads", type=positive, default=3, help="times that each engine loads each model")
    add("--json", action="store_true", help="print JSON in place of tables")
    arguments = parser.parse_args()
    if arguments.avx2 and platform.machine() != "x86_64":
        parser.error("--avx2 needs an x86-64 processor")
    if arguments.avx2 or arguments.precision != "fp32":  # Judging alone is worth no conversion.
        arguments.engines = {k: v for k, v in arguments.engines.items() if not ENGINES[k].converts}
    models = [
        path
        for path in sorted(arguments.folder.glob("*"))
        if path.suffix in ENGINES["ulna"].suffixes
        and any(part in path.name for part in arguments.filter.split(","))
    ]
    if not models:
        parser.error(f"{arguments.folder} holds no .tflite or .onnx file that the filter admits")
    return arguments, models


def hold_to_avx2() -> None:
    """For the processes that start later, the compiler of the peak's loops among them."""
    for engine in ENGINES.values():
        os.environ.update(engine.avx2_variables)
    os.environ["CC"] = os.environ.get("CC", "cc") + " -mno-avx512f -mno-avxvnni"


def compare_all(
    models: list[Path], threads: int, engines: list[str], plan: Plan, peak: Peak
) -> list[Row]:
    """With new workers, since some engines size their thread pool once for a process."""
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker())) for name in engines}
        # Redrawing only between models keeps this process idle while an engine is timed.
        progress = track(
            models,
            f"{threads} thread(s)",
            console=Console(stderr=True),
            auto_refresh=False,
            disable=not sys.stderr.isatty(),
        )
        return [row for path in progress if (row := compare(path, threads, workers, plan, peak))]


def main() -> int:
    arguments, models = parse_arguments()
    if arguments.avx2:
        hold_to_avx2()
    cores = len(os.sched_getaffinity(0))
    peaks = {threads: measure_peak(min(threads, cores)) for threads in arguments.threads}
    title = f"{arguments.folder.resolve().name}, {arguments.precision}"
    report = Report(title + ", held to AVX2" * arguments.avx2, arguments.engines, peaks)
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(
            arguments.rounds,
            arguments.seconds,
            arguments.loads,
            arguments.measure,
            arguments.precision,
            Path(scratch),
            arguments.avx2,
        )
        for threads, peak in peaks.items():
            report.rows += compare_all(models, threads, list(arguments.engines), plan, peak)
    if arguments.json:
        print(json.dumps(as_json(report), indent=2))
    else:
        print_report(report)
    return int(any("ulna" in row.left_out for row in report.rows))


if __name__ == "__main__":
    sys.exit(main())
