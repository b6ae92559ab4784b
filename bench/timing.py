"""Timing calls, and waiting for spinning threads to stop."""

import time
import timeit
from collections.abc import Callable

SHORTEST_SAMPLE = 1e-4  # Quicker calls are timed in batches, so that the clock's cost is lost.
QUIET_INTERVAL = 0.005
LONGEST_PAUSE = 1.0


def sample(call: Callable[[], object], seconds: float) -> list[float]:
    """Seconds a call, measured repeatedly for about that long."""
    timer = timeit.Timer(call)
    first = timer.timeit(1)
    if first > seconds:  # Cold caches matter little to so long a call.
        return [first]
    batch = max(1, int(SHORTEST_SAMPLE / timer.timeit(1)))
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while not samples or time.perf_counter() < deadline:
        samples.append(timer.timeit(batch) / batch)
    return samples


def pause_until_quiet() -> None:
    """Returns once this process has almost stopped using the processor."""
    deadline = time.perf_counter() + LONGEST_PAUSE
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(QUIET_INTERVAL)
        if time.process_time() - before < QUIET_INTERVAL / 10:
            return
