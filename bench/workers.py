"""Each engine runs in a process of its own, so that its crash or its thread pool harms no other."""

import importlib
import multiprocessing
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bench.cases import Case, Runner
from bench.engines import ENGINES
from bench.timing import pause_until_quiet, sample, sample_spaced

Result = TypeVar("Result")

MEMORY_RUNS = 3


class EngineError(Exception):
    """An engine refused a model, or crashed on it."""


# Inside a worker: the case in hand, whose arrays an engine may have bound, and its runner.
_loaded: dict[str, tuple[Case, Runner]] = {}


def prepare(engine: str, case: Case, scratch: Path) -> Case:
    return ENGINES[engine].prepare(case, scratch)


def load(engine: str, case: Case, threads: int) -> tuple[float, list[NDArray[Any]]]:
    """The seconds from the file to the first result, and that result."""
    _loaded.clear()
    start = time.perf_counter()
    runner = ENGINES[engine].load(case, threads)
    outputs = runner.read(runner.run())
    seconds = time.perf_counter() - start
    _loaded[engine] = case, runner
    return seconds, [np.array(each) for each in outputs]


def time_loaded(engine: str, seconds: float) -> list[float]:
    _, runner = _loaded[engine]
    return sample(runner.run, seconds)


def time_spaced(engine: str, count: int) -> list[tuple[float, float]]:
    _, runner = _loaded[engine]
    return sample_spaced(runner.run, count)


def time_copy(size: int, seconds: float) -> list[float]:
    """A memcpy of that many bytes, between buffers that are already resident."""
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return sample(partial(np.copyto, target, source), seconds)


def _peak_bytes() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def peak_growth(work: Callable[[], object]) -> int:
    """How far the work raises this process's resident bytes, mapped files' pages included."""
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present.
    idle = _peak_bytes()
    work()
    return _peak_bytes() - idle


def measure_memory(engine: str, case: Case, threads: int) -> int:
    """For a new worker, since an old one would reuse what it had freed."""

    def work() -> None:
        runner = ENGINES[engine].load(case, threads)
        for _ in range(MEMORY_RUNS):
            runner.run()

    importlib.import_module(ENGINES[engine].module)
    return peak_growth(work)


def _discard_output() -> None:
    """Some engines chatter there, where the results go."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _serve(function: Callable[..., Result], *arguments: object) -> Result:
    try:
        return function(*arguments)
    except Exception as error:  # Not every engine's exceptions survive pickling.
        raise EngineError(" ".join(f"{type(error).__name__}: {error}".split())) from None
    finally:
        pause_until_quiet()


class Worker:
    """A process that starts when first called, and again after a crash."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        self._pool = self._pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _discard_output
        )
        try:
            return self._pool.submit(_serve, function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            raise EngineError("crashed") from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
