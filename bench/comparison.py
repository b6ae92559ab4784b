"""Timing the engines side by side on one model."""

import os
import statistics
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from bench.cases import Case, make_case
from bench.checks import BF16_BOUND, Outputs, bounds_for, find_differing, find_wrong
from bench.engines import ENGINES
from bench.peak import Peak
from bench.timing import busy_processes
from bench.workers import (
    EngineError,
    Result,
    Worker,
    load,
    measure_memory,
    prepare,
    time_copy,
    time_loaded,
    time_spaced,
)
from bench.workload import Workload, measure_workload

FASTEST = "fastest"
EXTRAS = ("first_result", "memory", "spaced", "crowded", "copy")
NEGLIGIBLE_SHARE = 0.05
SPACED_CALLS = 4  # in each round
CROWDED_SECONDS = 0.2  # A turn has to span many of the scheduler's time slices.


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: float  # for each engine in each round
    loads: int
    extras: list[str]  # what is measured besides latency
    precision: str
    scratch: Path
    avx2: bool = False

    def times(self, name: str) -> bool:
        """An engine that cannot keep to the plan's terms only helps to judge the results."""
        engine = ENGINES[name]
        return self.precision in engine.precisions and bool(engine.avx2_variables or not self.avx2)


@dataclass
class Row:
    """One model at one thread count. Figures are in seconds or bytes, by engine."""

    model: str
    threads: int
    quantized: bool = False
    checked: bool = False  # whether the results of two engines or more agreed
    floor: float = 0
    copy: float = 0  # the time of a memcpy that moves as much as the inputs and outputs
    latency: dict[str, float] = field(default_factory=dict)
    first_result: dict[str, float] = field(default_factory=dict)
    memory: dict[str, float] = field(default_factory=dict)
    spaced: dict[str, float] = field(default_factory=dict)
    burnt: dict[str, float] = field(default_factory=dict)  # by idle threads, in each gap
    crowded: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def ratios(times: Mapping[str, float]) -> dict[str, float]:
    """Each peer's figure over Ulna's, and the best peer's."""
    if "ulna" not in times or len(times) == 1 or not all(times.values()):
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


def _median_of_rounds(rounds: list[list[float]]) -> float:
    return statistics.median(map(statistics.median, rounds))


@dataclass
class _Contest:
    row: Row
    plan: Plan
    workers: Mapping[str, Worker]
    cases: dict[str, Case] = field(default_factory=dict)  # as prepared for each engine

    def take_turns(self, rounds: int, turn: Callable[[str], Result]) -> dict[str, list[Result]]:
        """Each engine's results in each round, in rotating order. One that fails drops out."""
        left_out, order = self.row.left_out, deque(self.workers)
        results: dict[str, list[Result]] = {name: [] for name in order}
        for _ in range(rounds):
            for name in [name for name in order if name not in left_out]:
                try:
                    results[name].append(turn(name))
                except EngineError as error:
                    left_out[name] = str(error)
            order.rotate()
        return {name: found for name, found in results.items() if name not in left_out}

    def ask_each(
        self, rounds: int, function: Callable[..., Result], *arguments: object
    ) -> dict[str, list[Result]]:
        return self.take_turns(
            rounds, lambda name: self.workers[name].call(function, name, *arguments)
        )

    def load(self, name: str, case: Case) -> tuple[float, Outputs]:
        return self.workers[name].call(load, name, case, self.row.threads)

    def prepare(self, case: Case) -> None:
        prepared = self.ask_each(1, prepare, case, self.plan.scratch)
        self.cases = {name: each for name, [each] in prepared.items()}

    def load_all(self, change: Callable[[Case], Case] = lambda case: case) -> dict[str, Outputs]:
        loads = self.take_turns(1, lambda name: self.load(name, change(self.cases[name])))
        return {name: outputs for name, [(_, outputs)] in loads.items()}

    def check(self, workload: Workload) -> None:
        """Leaves each engine's case loaded, and the cost of imports out of later loads."""
        results = self.load_all()
        wrong = find_wrong(results, workload.outputs, bounds_for(workload))
        if wrong and workload.is_quantized and (nudged := self.load_all(Case.nudged)):
            judge = next(iter(nudged))
            bounds = bounds_for(workload, results[judge], nudged[judge])
            wrong = find_wrong(results, workload.outputs, bounds)
            self.load_all()
        self.row.left_out |= wrong
        self.workers = {name: each for name, each in self.workers.items() if self.plan.times(name)}
        if self.plan.precision == "bf16":
            self.check_bf16(workload, results)
        self.row.checked = len(results.keys() - self.row.left_out.keys()) > 1

    def check_bf16(self, workload: Workload, exact: Mapping[str, Outputs]) -> None:
        """Goes over to bf16, and holds each engine to its own float32 result."""
        self.cases = {name: replace(case, precision="bf16") for name, case in self.cases.items()}
        bounds = [BF16_BOUND] * len(workload.outputs)
        for name, outputs in self.load_all().items():
            if wrong := find_differing({name: outputs}, exact[name], workload.outputs, bounds):
                self.row.left_out[name] = f"differs from its fp32 result: {wrong[name]}"

    def latency(self) -> None:
        for name, rounds in self.ask_each(self.plan.rounds, time_loaded, self.plan.seconds).items():
            self.row.latency[name] = _median_of_rounds(rounds)

    def first_result(self) -> None:
        direct = {name: each for name, each in self.workers.items() if not ENGINES[name].converts}
        loads = replace(self, workers=direct).take_turns(
            self.plan.loads, lambda name: self.load(name, self.cases[name])[0]
        )
        self.row.first_result = {name: statistics.median(each) for name, each in loads.items()}

    def memory(self) -> None:
        def turn(name: str) -> int:
            with closing(Worker()) as fresh:
                return fresh.call(measure_memory, name, self.cases[name], self.row.threads)

        self.row.memory = {name: size for name, [size] in self.take_turns(1, turn).items()}

    def spaced(self) -> None:
        for name, rounds in self.ask_each(self.plan.rounds, time_spaced, SPACED_CALLS).items():
            times, burnt = zip(*chain(*rounds), strict=True)
            self.row.spaced[name] = statistics.median(times)
            self.row.burnt[name] = statistics.mean(burnt)

    def crowded(self) -> None:
        """Means, since a median would hide the stalls that this is meant to find."""
        with busy_processes(max(len(os.sched_getaffinity(0)) - self.row.threads + 1, 1)):
            turns = self.ask_each(self.plan.rounds, time_loaded, CROWDED_SECONDS)
        self.row.crowded = {name: statistics.mean(chain(*each)) for name, each in turns.items()}

    def copy(self, size: int) -> None:
        call, plan = self.workers["ulna"].call, self.plan
        self.row.copy = _median_of_rounds(
            [call(time_copy, size, plan.seconds) for _ in range(plan.rounds)]
        )


def compare(
    path: Path, threads: int, workers: Mapping[str, Worker], plan: Plan, peak: Peak
) -> Row | None:
    """Nothing for a quantised model, unless the precision is the default."""
    row = Row(path.name, threads)
    try:
        case, workload = workers["ulna"].call(_describe, path)
    except EngineError as error:
        row.left_out["ulna"] = str(error)
        return row
    if workload.is_quantized and plan.precision != "fp32":
        return None
    row.quantized, row.floor = workload.is_quantized, workload.floor(peak)
    able = {
        name: worker
        for name, worker in workers.items()
        if path.suffix in ENGINES[name].suffixes
        and not (ENGINES[name].converts and workload.is_quantized)
    }
    if plan.avx2 and "openvino" in able and workload.float_dense_share > NEGLIGIBLE_SHARE:
        row.left_out["openvino"] = "its float fully connected layers cannot be held to AVX2"
    contest = _Contest(row, plan, able)
    contest.prepare(case)
    contest.check(workload)
    contest.latency()
    for extra in plan.extras:
        if extra == "copy":
            contest.copy(workload.bytes_moved // 2)
        else:
            getattr(contest, extra)()
    return row
