"""Threads that never keep the interpreter from exiting.

Those of `concurrent.futures` are joined at exit, so a blocked `transform` would outlast Ctrl-C.
"""

import atexit
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Job = tuple[Future[Any], Callable[[], Any]]

# A thread that is still inside a framework when Python shuts down can crash it, so it gets a while.
EXIT_SECONDS = 2.0

_running: "weakref.WeakKeyDictionary[threading.Thread, Workers]" = weakref.WeakKeyDictionary()


class Workers:
    """Up to `count` threads, started as jobs arrive."""

    def __init__(self, count: int) -> None:
        self.stopped = threading.Event()
        self._count = count
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, work: Callable[[], T], under_way: int) -> Future[T]:
        """Queue `work` behind the `under_way` jobs whose results nobody has taken yet."""
        future: Future[T] = Future()
        self._jobs.put((future, work))
        if len(self._threads) < min(self._count, under_way + 1):
            name = f"graphfeed_{len(self._threads)}"
            thread = threading.Thread(target=self._serve, name=name, daemon=True)
            thread.start()
            self._threads.append(thread)
            _running[thread] = self
        return future

    def stop(self, *, wait: bool = False) -> None:
        """Drop the jobs that have not begun. The threads end after those that have."""
        self.stopped.set()
        threads = self._threads
        self._threads = []
        for _ in threads:
            self._jobs.put(None)
        if wait:
            for thread in threads:
                thread.join()

    def _serve(self) -> None:
        while self._run(self._jobs.get()):
            pass

    def _run(self, job: Job | None) -> bool:
        """A method of its own, so that an idle thread keeps no result alive."""
        if job is None or self.stopped.is_set():
            return False
        future, work = job
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        return True


@atexit.register
def _stop_all() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    running = list(_running.items())
    for _, workers in running:
        workers.stop()
    for thread, _ in running:
        thread.join(max(deadline - time.monotonic(), 0))
