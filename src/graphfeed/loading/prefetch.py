"""Build steps ahead on threads, and deliver them in order."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from graphfeed.arrays.buffers import BufferPool, bytes_lent
from graphfeed.kernels.jit import Array
from graphfeed.loading.modes import TorchModes
from graphfeed.loading.pace import Pace
from graphfeed.loading.workers import Workers

T = TypeVar("T")
Item = TypeVar("Item")

JOB_SECONDS = 0.005  # quick steps are grouped into jobs this long, to spread the hand-over's cost
JOB_BYTES = 16 << 20  # or a faster machine would hold more memory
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


def map_ahead(
    work: Callable[[Item], T], items: Iterable[Item], threads: int | None = None
) -> Generator[T, None, None]:
    """What `work` gives for each item, in order, with a bounded number under way."""
    threads = usable_cores() if threads is None else threads
    workers, pool = Workers(threads), BufferPool(2 * threads + 4)
    ahead: deque[Future[T]] = deque()

    def pooled(item: Item) -> T:
        with pool.serving(1):
            return work(item)

    if not threads:
        yield from map(pooled, items)
        return
    try:
        for item in items:
            ahead.append(workers.submit(partial(pooled, item), len(ahead)))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        workers.stop()


class _Job(Generic[T]):
    """Consecutive steps. An error ends the job, and waits behind the steps before it."""

    def __init__(self, steps: range) -> None:
        self.steps = steps
        self.results: deque[T] = deque()
        self.error: BaseException | None = None
        self.step_seconds, self.step_bytes = math.inf, 0

    def run(
        self,
        build: Callable[[range], Iterator[T]],
        pool: BufferPool,
        stop: threading.Event,
        modes: TorchModes | None,
    ) -> "_Job[T]":
        began, lent = time.perf_counter(), bytes_lent()
        try:
            with pool.serving(len(self.steps)), modes.entered() if modes else nullcontext():
                for result in build(self.steps):
                    self.results.append(result)
                    if stop.is_set():
                        break
        except KeyboardInterrupt:  # in the caller's own thread; it must not wait its turn
            raise
        except BaseException as error:
            self.error = error
        self.step_seconds = (time.perf_counter() - began) / len(self.steps)
        self.step_bytes = (bytes_lent() - lent) // len(self.steps)
        return self


class Prefetcher:
    """Runs a loader's passes. Between them it keeps the buffers, and how long a step takes."""

    def __init__(self, threads: int, run_steps: int, allocate: Callable[[int], Array]) -> None:
        self._threads, self._run_steps = threads, run_steps  # so many are cheaper built together
        self._allocate, self._pool = allocate, BufferPool(2 * threads + 4, allocate)
        self._step_seconds, self._step_bytes, self._pace = math.inf, 0, Pace()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Prefetcher, (self._threads, self._run_steps, self._allocate)

    def run(
        self,
        build: Callable[[range], Iterator[T]],
        steps: range,
        modes: TorchModes | None,
        may_inline: bool,
    ) -> Generator[T, None, None]:
        """What `build` gives for each step, with at most one job more than threads under way.

        Where threads only trade the GIL, jobs run one at a time: in the caller's thread if
        `may_inline`, else on one thread of ours.
        """
        workers, pace = Workers(self._threads), self._pace
        ahead: deque[Future[_Job[T]]] = deque()

        def next_job() -> Callable[[], _Job[T]]:
            nonlocal steps
            fitting = JOB_SECONDS / self._step_seconds
            apart = min(fitting, JOB_BYTES / max(self._step_bytes, 1))
            count = int(min(max(apart, min(self._run_steps, 10 * fitting), 1), MOST_STEPS_A_JOB))
            count = count if self._threads else 1
            job, steps = _Job[T](steps[:count]), steps[count:]
            return partial(job.run, build, self._pool, workers.stopped, modes)

        def submit() -> None:
            quick = self._step_seconds < QUICK_STEP_SECONDS
            threads = min(self._threads, 2) if quick else self._threads
            while threads and not pace.inline and steps and len(ahead) <= threads:
                ahead.append(workers.submit(next_job(), len(ahead)))

        pace.restart()
        finished = False
        try:
            while steps or ahead:
                submit()
                threaded = bool(ahead)
                if threaded:
                    job = ahead.popleft().result()
                elif may_inline or not self._threads:
                    job = next_job()()
                else:
                    job = workers.submit(next_job(), 0).result()
                self._step_seconds = max(min(job.step_seconds, 1.2 * self._step_seconds), 1e-6)
                self._step_bytes = job.step_bytes
                submit()
                while job.results:
                    yield job.results.popleft()
                if job.error is not None:
                    raise job.error
                pace.count(len(job.steps), self._step_seconds, not threaded)
            finished = True
        finally:
            workers.stop(wait=finished)
