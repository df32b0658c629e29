"""Records as a task."""

import threading
from abc import abstractmethod
from contextlib import nullcontext

import numpy as np

from graphfeed.graph.arrays import INT64, offsets_of, pieces
from graphfeed.graph.batch import Batch
from graphfeed.graph.deferred import Deferring, deferred
from graphfeed.graph.padding import Axis, levels, tables_of
from graphfeed.kernels.jit import Array
from graphfeed.loading.task import Keys, Task

# Decoding few bytes is many short kernels, between which two threads would only trade the GIL.
LEAST_SHARED_BYTES, _ONE_AT_A_TIME = 1 << 20, threading.Lock()


class RecordTask(Task, Deferring):
    """An example is a record."""

    record_bytes: float  # on average

    @abstractmethod
    def decode(self, examples: Array) -> tuple[Batch, Array]:
        """The batch of these records, and where each one's components start."""

    def build(self, examples: Array, keys: Keys) -> Batch:
        """These records, end to end."""
        small = len(examples) * self.record_bytes < LEAST_SHARED_BYTES
        with _ONE_AT_A_TIME if small else nullcontext():
            return self.decode(examples)[0]

    def sizes(self) -> dict[Axis, Array]:
        """What each record adds to each axis. It takes a pass over all of them, once."""
        return self._sizes

    @deferred
    def _sizes(self) -> dict[Axis, Array]:
        parts: dict[Axis, list[Array]] = {}
        for piece in list(pieces(len(self), 256)) or [slice(0, 0)]:
            examples = np.arange(piece.start, piece.stop, dtype=INT64)
            batch, firsts = self.decode(examples)
            for axis, rows in tables_of(batch):
                owners, bounds = None, firsts
                if axis[0] == "seeds":  # a link's negatives follow all the positives
                    owners, bounds = rows.example - piece.start, np.arange(rows.size + 1)  # type: ignore[attr-defined]
                elif axis[0] == "set":
                    bounds = offsets_of(rows.sizes)[firsts]
                found = {axis: bounds}
                for name, column in rows.columns.items():
                    inner = bounds
                    for level, offsets in enumerate(levels(column.values)):
                        inner = found[*axis, name, level] = offsets[inner]
                for each, ends in found.items():
                    counts = (
                        np.diff(ends)
                        if owners is None
                        else np.bincount(owners, np.diff(ends), len(examples))
                    )
                    parts.setdefault(each, []).append(counts.astype(INT64))
        return {axis: np.concatenate(each) for axis, each in parts.items()}

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """As if every record had as many as the one with most."""
        return {
            axis[1]: batch_size * int(counts.max(initial=0))
            for axis, counts in self._sizes.items()
            if axis[0] == "seeds" and len(axis) == 2
        }
