"""Choose, by trying both, between building steps ahead and building them in the caller's thread.

A step that is mostly Python gains nothing from threads, which then only trade the GIL.
"""

import time
from collections import deque

SLOWEST_TRIED = 0.03  # seconds a step; a trial of slower ones would cost too much
SPAN_SECONDS = 0.02  # a span is one measurement: at least this long, and of `LEAST_JOBS`
LEAST_JOBS = 4
FIRST_SPANS = 12  # before the first trial of the other way
TRIAL_SPANS = 3
SPANS_BETWEEN_TRIALS = 50  # if the two ways are close; the further apart, the more
GAIN = 1.15  # that doing without threads must bring


class Pace:
    """It times steps as the caller gets them, so overlap with the caller's own work counts."""

    def __init__(self) -> None:
        self.inline = False
        self._trying = False
        self._spans_left = float(FIRST_SPANS)
        self._lately = {inline: deque[float](maxlen=TRIAL_SPANS) for inline in (False, True)}
        self.restart()

    def restart(self) -> None:
        """Begin a measurement."""
        self._began = time.perf_counter()
        self._steps = 0
        self._jobs = 0

    def count(self, steps: int, step_seconds: float, drained: bool) -> None:
        """Note a job that was delivered. `drained` says that no other is under way."""
        self._steps += steps
        self._jobs += 1
        seconds = time.perf_counter() - self._began
        if self.inline and not drained:  # steps that threads built count for neither way
            self.restart()
        elif seconds >= SPAN_SECONDS and self._jobs >= LEAST_JOBS:
            self._decide(seconds / self._steps, step_seconds)
            self.restart()

    def _decide(self, measured: float, step_seconds: float) -> None:
        self._lately[self.inline].append(measured)
        self._spans_left -= 1
        if step_seconds > SLOWEST_TRIED:
            self.inline = False
            self._trying = False
            self._spans_left = FIRST_SPANS
        elif self._spans_left <= 0 and not self._trying:
            self.inline = not self.inline
            self._trying = True
            self._spans_left = TRIAL_SPANS
        elif self._spans_left <= 0:
            gain = min(self._lately[False]) / min(self._lately[True])
            self.inline = gain > GAIN
            self._trying = False
            self._spans_left = SPANS_BETWEEN_TRIALS * max(gain, 1 / gain) ** 2
