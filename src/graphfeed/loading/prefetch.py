"""Build steps ahead on threads, and deliver them in order."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from typing import Any, Generic, TypeVar

from graphfeed.arrays.buffers import BufferPool, bytes_lent, plain_bytes
from graphfeed.arrays.frozen import cached
from graphfeed.kernels.jit import Array
from graphfeed.loading.lookahead import Lookahead
from graphfeed.loading.machine import memory_of_rank, usable_cores
from graphfeed.loading.modes import TorchModes
from graphfeed.loading.pace import Pace

T = TypeVar("T")
Item = TypeVar("Item")

JOB_SECONDS = 0.005  # quick steps are grouped into jobs this long, to spread the hand-over's cost
LEAST_JOB_SECONDS = 0.0005
JOBS_A_THREAD = 2  # in a pass, at least
JOB_BYTES = 16 << 20  # or a faster machine would hold more memory
MOST_STEPS_A_JOB = 64
RUN_JOBS = 10  # steps that are cheaper built together may take as long as this many jobs
MOST_SLOWDOWN = 1.2  # of the estimate of a step's time, from one job to the next
QUICK_STEP_SECONDS = 0.00015  # mostly Python, so more than two threads would only fight for the GIL
MOST_BYTES_AHEAD = 8 << 30
MEMORY_AHEAD = 0.25  # of a rank's share of the host's
FADING = 0.9  # of the estimate of a step's bytes, from one job to the next


def map_ahead(
    work: Callable[[Item], T], items: Iterable[Item], threads: int | None = None
) -> Generator[T, None, None]:
    """What `work` gives for each item, in order, with a bounded number under way."""
    threads = usable_cores() if threads is None else threads
    pool = _pool_for(threads)

    def pooled(item: Item) -> T:
        with pool.serving(1):
            return work(item)

    if not threads:
        yield from map(pooled, items)
        return
    jobs = (partial(pooled, item) for item in items)
    with Lookahead[T](threads) as ahead:
        while True:
            ahead.fill(jobs, 2 * threads + 1)
            if not ahead:
                return
            yield ahead.take()


def _pool_for(threads: int, allocate: Callable[[int], Array] = plain_bytes) -> BufferPool:
    """Enough for the results that are under way, and a few that the caller holds."""
    return BufferPool(2 * threads + 4, allocate)


class _Job(Generic[T]):
    """Consecutive steps. An error ends the job, and waits behind the steps before it."""

    def __init__(self, steps: range, pace_threads: int) -> None:
        self.steps = steps
        self.pace_threads = pace_threads
        self.results: deque[T] = deque()
        self.error: BaseException | None = None
        self.step_seconds = math.inf
        self.step_bytes = 0

    def run(
        self,
        build: Callable[[range], Iterator[T]],
        pool: BufferPool,
        stop: threading.Event,
        modes: TorchModes | None,
    ) -> "_Job[T]":
        began = time.perf_counter()
        lent_before = bytes_lent()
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
        self.step_bytes = (bytes_lent() - lent_before) // len(self.steps)
        return self


class Prefetcher:
    """Runs a loader's passes. Between them it keeps the buffers, and how long a step takes."""

    def __init__(
        self, threads: int, run_steps: int, allocate: Callable[[int], Array], world_size: int
    ) -> None:
        self._threads = threads
        self._run_steps = run_steps  # so many are cheaper built together
        self._allocate = allocate
        self._world_size = world_size
        self._pool = _pool_for(threads, allocate)
        self._step_seconds = math.inf
        self._step_bytes = 0
        self._pace = Pace(threads)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Prefetcher, (self._threads, self._run_steps, self._allocate, self._world_size)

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
        pace = self._pace
        pace.resume()
        new_job: type[_Job[T]] = _Job  # `_Job[T](...)` would go through `typing` for each job
        with Lookahead[_Job[T]](self._threads) as ahead:
            jobs = (
                partial(new_job(some, pace.threads).run, build, self._pool, ahead.stopped, modes)
                for some in self._groups(steps)
            )
            steps_left = len(steps)
            while steps_left:
                if not ahead:
                    self._fill(ahead, jobs)
                if not ahead and self._threads and not may_inline:
                    ahead.fill(jobs, 1)
                job = ahead.take() if ahead else next(jobs)()
                steps_left -= len(job.steps)
                self._learn_from(job)
                self._fill(ahead, jobs)
                while job.results:
                    yield job.results.popleft()
                if job.error is not None:
                    raise job.error
                if self._threads:
                    pace.count(len(job.steps), self._step_seconds, job.pace_threads)

    def followed_by(
        self,
        results: Generator[T, None, None],
        work: Callable[[T], T],
        count: int,
        modes: TorchModes | None,
    ) -> Generator[T, None, None]:
        """What `work` gives for each result of `run`, on other threads.

        It is at work on, or done with, at most `count` results that the caller has not got yet.
        """

        def pooled(result: T) -> T:
            with self._pool.serving(0), modes.entered() if modes else nullcontext():
                return work(result)

        jobs = (partial(pooled, result) for result in results)
        failure = None
        with closing(results), Lookahead[T](count) as ahead:
            while True:
                try:
                    ahead.fill(jobs, count)
                except Exception as error:  # it waits behind the steps before it
                    failure = error
                if not ahead:
                    break
                yield ahead.take()
        if failure is not None:
            raise failure

    def _groups(self, steps: range) -> Iterator[range]:
        """The steps of each job, as many as the latest measurements say."""
        # A short pass is still cut up for all threads, so that it does not fall to one.
        share = len(steps) / (JOBS_A_THREAD * max(self._threads, 1))
        while steps:
            least = LEAST_JOB_SECONDS / self._step_seconds
            count = min(self._steps_a_job(), math.ceil(max(share, least)))
            yield steps[:count]
            steps = steps[count:]

    def _steps_a_job(self) -> int:
        if not self._threads:
            return 1
        in_time = JOB_SECONDS / self._step_seconds
        in_memory = JOB_BYTES / max(self._step_bytes, 1)
        one_by_one = min(in_time, in_memory)
        as_a_run = min(self._run_steps, RUN_JOBS * in_time)  # the task bounds a run's bytes
        return int(min(max(one_by_one, as_a_run, 1), MOST_STEPS_A_JOB))

    def _fill(self, ahead: Lookahead[T], jobs: Iterator[Callable[[], T]]) -> None:
        if threads := self._busy_threads():
            ahead.use_threads(threads)
            ahead.fill(jobs, threads + 1)

    def _busy_threads(self) -> int:
        threads = self._pace.threads
        is_unknown = self._step_seconds == math.inf  # and so are a step's bytes
        if is_unknown or self._step_seconds < QUICK_STEP_SECONDS:
            threads = min(threads, 2)
        if threads > 1 and self._step_bytes:
            jobs_that_fit = self._bytes_ahead // (self._step_bytes * self._steps_a_job())
            threads = min(threads, max(jobs_that_fit - 1, 1))
        return threads

    @cached
    def _bytes_ahead(self) -> int:
        return min(int(MEMORY_AHEAD * memory_of_rank(self._world_size)), MOST_BYTES_AHEAD)

    def _learn_from(self, job: _Job[T]) -> None:
        # A job that had to wait for a core says little, so the estimate rises only slowly.
        seconds = min(job.step_seconds, MOST_SLOWDOWN * self._step_seconds)
        self._step_seconds = max(seconds, 1e-6)
        self._step_bytes = max(job.step_bytes, int(FADING * self._step_bytes))
