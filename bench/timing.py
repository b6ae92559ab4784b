"""Timing calls: back to back, spaced out, and beside other work."""

import os
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

SHORTEST_SAMPLE = 1e-4  # Quicker calls are timed in batches, so that the clock's cost is lost.
QUIET_INTERVAL = 0.005
LONGEST_PAUSE = 1.0
GAP = 0.03  # as between a camera's frames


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


def _other_threads_clocks() -> list[int]:
    """The process's own clock would lag a running thread by up to a scheduler tick."""
    threads = {int(name) for name in os.listdir("/proc/self/task")} - {threading.get_native_id()}
    return [~thread << 3 | 6 for thread in threads]  # Linux's number for a thread's CPU clock


def sample_spaced(call: Callable[[], object], count: int) -> list[tuple[float, float]]:
    """For each call after a gap: its seconds, and those that other threads burnt in the gap."""
    call()
    clocks, samples = _other_threads_clocks(), []
    for _ in range(count):
        before = sum(map(time.clock_gettime, clocks))
        time.sleep(GAP)
        burnt = sum(map(time.clock_gettime, clocks)) - before
        samples.append((timeit.timeit(call, number=1), burnt))
    return samples


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    """Each spins until its input is closed, so that none can outlive this process."""
    spin = "import select; print(flush=True)\nwhile not select.select([0], [], [], 0)[0]: pass"
    command = [sys.executable, "-c", spin]
    with ExitStack() as stack:
        for _ in range(count):
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(process)
            assert process.stdout is not None
            process.stdout.readline()
        yield


def pause_until_quiet() -> None:
    """Returns once this process has almost stopped using the processor."""
    deadline = time.perf_counter() + LONGEST_PAUSE
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(QUIET_INTERVAL)
        if time.process_time() - before < QUIET_INTERVAL / 10:
            return
