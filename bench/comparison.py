"""Timing the engines side by side on one model."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.cases import Case, make_case
from bench.checks import find_wrong
from bench.engines import ENGINES
from bench.peak import Peak
from bench.workers import EngineError, Worker, load, time_loaded
from bench.workload import Workload, measure_workload

FASTEST = "fastest"


@dataclass(frozen=True)
class Schedule:
    rounds: int
    seconds: float  # for each engine in each round
    loads: int


@dataclass
class Row:
    """One model at one thread count. Times are medians in seconds, by engine."""

    model: str
    threads: int
    quantized: bool = False
    checked: bool = False  # whether the results of two engines or more agreed
    floor: float = 0
    latency: dict[str, float] = field(default_factory=dict)
    first_result: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def ratios(times: Mapping[str, float]) -> dict[str, float]:
    """How many times as fast Ulna is as each peer, and as the fastest of them."""
    if "ulna" not in times or len(times) == 1:
        return {}
    found = {peer: time / times["ulna"] for peer, time in times.items() if peer != "ulna"}
    return found | {FASTEST: min(found.values())}


def mean_ratios(all_times: list[dict[str, float]]) -> dict[str, float]:
    """Geometric means, each over the models that both engines ran."""
    found = list(map(ratios, all_times))
    return {
        peer: statistics.geometric_mean(each[peer] for each in found if peer in each)
        for peer in (*ENGINES, FASTEST)
        if any(peer in each for each in found)
    }


def _describe(path: Path) -> tuple[Case, Workload]:
    case = make_case(path)
    return case, measure_workload(case)


def _each_engine(
    row: Row, engines: list[str], rounds: int, step: Callable[[str], Any]
) -> dict[str, list[Any]]:
    """What `step` gives in each round, in rotating order. An engine that fails drops out."""
    results: dict[str, list[Any]] = {engine: [] for engine in engines}
    for turn in range(rounds):
        first = turn % max(len(engines), 1)
        for engine in engines[first:] + engines[:first]:
            try:
                if engine not in row.left_out:
                    results[engine].append(step(engine))
            except EngineError as error:
                row.left_out[engine] = str(error)
    return {engine: found for engine, found in results.items() if engine not in row.left_out}


def compare(
    path: Path, threads: int, workers: Mapping[str, Worker], schedule: Schedule, peak: Peak
) -> Row:
    row = Row(path.name, threads)
    try:
        case, workload = workers["ulna"].call(_describe, path)
    except EngineError as error:
        row.left_out["ulna"] = str(error)
        return row
    row.quantized, row.floor = workload.is_quantized, workload.floor(peak)

    engines = [name for name in workers if path.suffix in ENGINES[name].suffixes]
    loads = _each_engine(
        row, engines, schedule.loads, lambda name: workers[name].call(load, name, case, threads)
    )
    row.left_out |= find_wrong({name: found[-1][1] for name, found in loads.items()}, workload)
    row.checked = len(engines) - len(row.left_out) > 1

    rounds = _each_engine(
        row,
        engines,
        schedule.rounds,
        lambda name: workers[name].call(time_loaded, schedule.seconds),
    )
    for name, found in rounds.items():
        row.latency[name] = statistics.median(map(statistics.median, found))
        row.first_result[name] = statistics.median(seconds for seconds, _ in loads[name])
    return row
