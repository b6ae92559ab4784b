"""Each engine runs in a process of its own, so that its crash or its thread pool harms no other."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bench.cases import Case
from bench.engines import ENGINES, Runner
from bench.timing import pause_until_quiet, sample

Result = TypeVar("Result")


class EngineError(Exception):
    """An engine refused a model, or crashed on it."""


# Inside a worker: the case in hand, whose arrays an engine may have bound, and its runner.
_loaded: dict[str, tuple[Case, Runner]] = {}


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
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_serve, function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            raise EngineError("crashed") from None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
