"""Timing the engines side by side on one model."""

import statistics
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.cases import Case, make_case
from bench.checks import Outputs, bounds_for, find_wrong
from bench.engines import ENGINES
from bench.peak import Peak
from bench.workers import EngineError, Result, Worker, load, time_loaded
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


@dataclass(frozen=True)
class _Contest:
    row: Row
    workers: Mapping[str, Worker]

    def take_turns(
        self, rounds: int, function: Callable[..., Result], *arguments: object
    ) -> dict[str, list[Result]]:
        """Each engine's results in each round, in rotating order. One that fails drops out."""
        left_out, order = self.row.left_out, deque(self.workers)
        results: dict[str, list[Result]] = {name: [] for name in order}
        for _ in range(rounds):
            for name in [name for name in order if name not in left_out]:
                try:
                    results[name].append(self.workers[name].call(function, name, *arguments))
                except EngineError as error:
                    left_out[name] = str(error)
            order.rotate()
        return {name: found for name, found in results.items() if name not in left_out}

    def first_outputs(self, case: Case) -> dict[str, Outputs]:
        loads = self.take_turns(1, load, case, self.row.threads)
        return {name: outputs for name, [(_, outputs)] in loads.items()}

    def check(self, case: Case, workload: Workload) -> None:
        results = self.first_outputs(case)
        wrong = find_wrong(results, workload.outputs, bounds_for(workload))
        if wrong and workload.is_quantized and (nudged := self.first_outputs(case.nudged())):
            judge = next(iter(nudged))
            bounds = bounds_for(workload, results[judge], nudged[judge])
            wrong = find_wrong(results, workload.outputs, bounds)
        self.row.left_out |= wrong
        self.row.checked = len(results) - len(wrong) > 1

    def time(self, case: Case, schedule: Schedule) -> None:
        loads = self.take_turns(schedule.loads, load, case, self.row.threads)
        for name, rounds in self.take_turns(schedule.rounds, time_loaded, schedule.seconds).items():
            self.row.latency[name] = statistics.median(map(statistics.median, rounds))
            self.row.first_result[name] = statistics.median(seconds for seconds, _ in loads[name])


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
    able = {name: each for name, each in workers.items() if path.suffix in ENGINES[name].suffixes}
    contest = _Contest(row, able)
    contest.check(case, workload)  # It also leaves the cost of imports out of the timed loads.
    contest.time(case, schedule)
    return row
