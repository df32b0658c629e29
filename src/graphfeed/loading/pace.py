"""Choose, by trying both, between building steps ahead and building them in the caller's thread.

A step that is mostly Python gains nothing from threads, which then only trade the GIL.
"""

import time
from collections import deque

SLOWEST_TRIED = 0.03  # seconds a step; a trial of slower ones would cost too much
SPAN_SECONDS, LEAST_JOBS = 0.02, 4  # of one measurement
FIRST_SPANS, TRIAL_SPANS, SPANS_BETWEEN_TRIALS = 12, 3, 50  # the last, if the two ways are close
GAIN = 1.15  # that doing without threads must bring


class Pace:
    """It times steps as the caller gets them, so overlap with the caller's own work counts."""

    def __init__(self) -> None:
        self.inline = False
        self._trying, self._spans_left = False, float(FIRST_SPANS)
        self._lately = {inline: deque[float](maxlen=TRIAL_SPANS) for inline in (False, True)}
        self.restart()

    def restart(self) -> None:
        """Begin a measurement."""
        self._began, self._steps, self._jobs = time.perf_counter(), 0, 0

    def count(self, steps: int, step_seconds: float, drained: bool) -> None:
        """Note a job that was delivered. `drained` says that no other is under way."""
        self._steps, self._jobs = self._steps + steps, self._jobs + 1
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
            self.inline, self._trying, self._spans_left = False, False, FIRST_SPANS
        elif self._spans_left <= 0 and not self._trying:
            self.inline, self._trying, self._spans_left = not self.inline, True, TRIAL_SPANS
        elif self._spans_left <= 0:
            gain = min(self._lately[False]) / min(self._lately[True])
            self.inline, self._trying = gain > GAIN, False
            self._spans_left = SPANS_BETWEEN_TRIALS * max(gain, 1 / gain) ** 2
