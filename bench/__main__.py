"""Times Ulna beside LiteRT, ONNX Runtime and OpenVINO on every model in a folder."""

import argparse
import json
import sys
from contextlib import ExitStack, closing
from importlib.metadata import PackageNotFoundError, version
from itertools import product
from pathlib import Path

from rich.console import Console
from rich.progress import track

import ulna
from bench.arguments import positive, positive_list
from bench.comparison import Schedule, compare
from bench.engines import ENGINES
from bench.peak import measure_peak
from bench.report import as_json, print_tables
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


def parse_arguments() -> tuple[argparse.Namespace, list[Path]]:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="holds .tflite and .onnx files")
    add("--filter", default="", help="only files whose names hold one of these, as in a,b")
    add("--threads", type=positive_list, default="1,2", help="thread counts")
    add("--engines", type=engine_versions, default=",".join(ENGINES), help="Ulna always runs")
    add("--rounds", type=positive, default=5, help="turns that each engine takes")
    add("--seconds", type=float, default=0.05, help="the length of a turn")
    add("--loads", type=positive, default=3, help="times that each engine loads each model")
    add("--json", action="store_true", help="print JSON in place of tables")
    arguments = parser.parse_args()
    models = [
        path
        for path in sorted(arguments.folder.glob("*"))
        if path.suffix in ENGINES["ulna"].suffixes
        and any(part in path.name for part in arguments.filter.split(","))
    ]
    if not models:
        parser.error(f"{arguments.folder} holds no .tflite or .onnx file that the filter admits")
    return arguments, models


def main() -> int:
    arguments, models = parse_arguments()
    schedule = Schedule(arguments.rounds, arguments.seconds, arguments.loads)
    peaks = {threads: measure_peak(threads) for threads in arguments.threads}
    jobs = list(product(arguments.threads, models))
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker())) for name in arguments.engines}
        # Redrawing only between models keeps this process idle while an engine is timed.
        progress = track(
            jobs, console=Console(stderr=True), auto_refresh=False, disable=not sys.stderr.isatty()
        )
        rows = [compare(path, count, workers, schedule, peaks[count]) for count, path in progress]
    if arguments.json:
        print(json.dumps(as_json(rows, peaks, arguments.engines), indent=2))
    else:
        print_tables(rows, peaks, arguments.engines)
    return int(any("ulna" in row.left_out for row in rows))


if __name__ == "__main__":
    sys.exit(main())
