"""One pass over a loader, as an iterator that outlives an error."""

import os
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

T = TypeVar("T")


class Pass(Iterator[T]):
    """Gives the steps `first` to `stop`. `deliver(step)` makes a generator that starts at a step.

    A generator ends at its first error, and its threads with it. So after a step has raised, the
    next call starts a new generator at the step that follows.
    """

    def __init__(
        self,
        deliver: Callable[[int], Generator[T, None, None]],
        first: int,
        stop: int,
        threaded: bool,
    ) -> None:
        self._deliver = deliver
        self._step = first
        self._stop = stop
        self._threaded = threaded
        self._steps: Generator[T, None, None] | None = None
        self._process = 0  # that started the generator

    def __next__(self) -> T:
        if self._steps is None:
            self._steps = self._deliver(self._step)
            self._process = os.getpid()
        elif self._threaded and self._process != os.getpid():
            raise RuntimeError(
                "this pass was begun before a fork, and its threads stayed behind; "
                "begin one in this process, with iter(loader)"
            )
        try:
            result = next(self._steps)
        except StopIteration:
            raise
        except BaseException as error:
            self._steps = None
            if isinstance(error, Exception):  # after Ctrl-C, the step is still to come
                self._step = min(self._step + 1, self._stop)
            raise
        self._step += 1
        return result

    def close(self) -> None:
        """End the pass, and stop its threads."""
        if self._steps is not None:
            self._steps.close()
        self._steps = None
        self._step = self._stop
