"""Make a sampled batch fit its budget, by taking fewer draws in its outermost hops."""

from typing import NamedTuple

import numpy as np

from graphfeed.graph.batch import Batch
from graphfeed.kernels.jit import Array
from graphfeed.loading.order import divide_up
from graphfeed.loading.room import Room
from graphfeed.loading.trials import Trial, count_edges
from graphfeed.ops.shapes import shape_of
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import Task

BISECTIONS = 6
TRIMMED_TRIALS = 8  # the batches from which the loss of edges is estimated


class Trimmed(NamedTuple):
    """A batch that fits, and the streams that build it."""

    batch: Batch
    streams: Streams


class Trimmer(NamedTuple):
    """Trims the batches of a task without maps."""

    task: Task
    room: Room
    hops: int

    def trim(self, examples: Array, streams: Streams) -> Trimmed | None:
        """As much of the outermost hop as fits; less of an inner one only if none of that does.

        It is None if the seeds alone are too many.
        """
        for whole_hops in reversed(range(self.hops)):
            best = self._fitting(examples, streams, whole_hops)
            if best is not None:
                break
        else:
            return None
        fits = float(whole_hops)
        too_deep = whole_hops + 1.0
        for _ in range(BISECTIONS):
            depth = (fits + too_deep) / 2
            deeper = self._fitting(examples, streams, depth)
            if deeper is None:
                too_deep = depth
            else:
                best = deeper
                fits = depth
        return best

    def _fitting(self, examples: Array, streams: Streams, depth: float) -> Trimmed | None:
        streams = streams._replace(depth=depth)
        batch = self.task.build_batch(examples, streams)
        return None if self.room.excess(shape_of(batch)) else Trimmed(batch, streams)

    def edges_lost(self, trials: list[Trial]) -> float | None:
        """About how many edges these batches lose in all. None if one cannot be made to fit."""
        losses = []
        for trial in trials[:: divide_up(len(trials), TRIMMED_TRIALS)]:
            trimmed = self.trim(trial.examples, trial.streams)
            if trimmed is None:
                return None
            losses.append(trial.edges - count_edges(trimmed.batch))
        return float(np.mean(losses)) * len(trials)
