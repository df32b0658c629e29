"""Build steps ahead on threads, and deliver them in order."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from graphfeed.graph.buffers import BufferPool

T = TypeVar("T")
Item = TypeVar("Item")

JOB_SECONDS = 0.002  # quick steps are grouped into jobs this long, to spread the hand-over's cost
MOST_STEPS_A_JOB = 64
QUICK_STEP_SECONDS = 0.00015  # mostly Python, so more than two threads would only fight for the GIL


def usable_cores() -> int:
    """The cores that this process may use, within a container's CPU quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or no quota
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


class _Job(Generic[T]):
    """Consecutive steps. An error ends the job, and waits behind the steps before it."""

    def __init__(self, steps: range) -> None:
        self.steps = steps
        self.results: deque[T] = deque()
        self.error: BaseException | None = None
        self.step_seconds = math.inf

    def run(
        self, build: Callable[[range], Iterator[T]], pool: BufferPool, stop: threading.Event
    ) -> "_Job[T]":
        began = time.perf_counter()
        try:
            with pool.serving(len(self.steps)):
                for result in build(self.steps):
                    self.results.append(result)
                    if stop.is_set():
                        break
        except BaseException as error:
            self.error = error
        self.step_seconds = (time.perf_counter() - began) / len(self.steps)
        return self


class Prefetcher:
    """Runs a loader's passes. Between them it keeps the buffers, and how long a step takes."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = BufferPool(window=2 * threads + 4)
        self._step_seconds = math.inf

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Prefetcher, (self._threads,)

    def map(self, work: Callable[[Item], T], items: Sequence[Item]) -> Generator[T, None, None]:
        """What `work` gives for each item, in order."""
        return self.run(lambda steps: (work(items[at]) for at in steps), range(len(items)))

    def run(self, build: Callable[[range], Iterator[T]], steps: range) -> Generator[T, None, None]:
        """What `build` gives for each step, with at most one job more than threads under way."""
        stop = threading.Event()
        executor = ThreadPoolExecutor(max(self._threads, 1), "graphfeed")
        ahead: deque[Future[_Job[T]]] = deque()

        def submit() -> None:
            nonlocal steps
            quick = self._step_seconds < QUICK_STEP_SECONDS
            count = max(1, min(int(JOB_SECONDS / self._step_seconds), MOST_STEPS_A_JOB))
            while steps and len(ahead) < 1 + (min(self._threads, 2) if quick else self._threads):
                ahead.append(executor.submit(_Job[T](steps[:count]).run, build, self._pool, stop))
                steps = steps[count:]

        try:
            while steps or ahead:
                if self._threads:
                    submit()
                    job = ahead.popleft().result()
                    self._step_seconds = max(min(job.step_seconds, 1.2 * self._step_seconds), 1e-6)
                    submit()
                else:
                    job, steps = _Job[T](steps[:1]).run(build, self._pool, stop), steps[1:]
                while job.results:
                    yield job.results.popleft()
                if job.error is not None:
                    raise job.error
        finally:
            stop.set()
            executor.shutdown(wait=not ahead and not steps, cancel_futures=True)
