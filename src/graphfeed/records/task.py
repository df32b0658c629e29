"""Records as a task."""

from functools import partial
from typing import Any, Self

import numpy as np
import xxhash

from graphfeed.arrays.dense import INT64, offsets_of, some_pieces
from graphfeed.arrays.frozen import cached
from graphfeed.kernels.jit import Array
from graphfeed.ops.shapes import Axis, tables_of
from graphfeed.tasks.components import ComponentsTask


class RecordTask(ComponentsTask):
    """An example is a record."""

    checksum: str  # of all the files that it reads

    def read_by(self, read: "partial[Any]", checksums: list[str]) -> Self:
        """The task that pickles as the call `read`, which must find files with these checksums."""
        checksum = xxhash.xxh3_64_hexdigest(" ".join(checksums).encode())
        self.checksum = checksum
        self._recipe = partial(_read_again, read, checksum)
        return self

    def settings(self) -> list[Any]:
        """A loader's state is of these records, and of no others of the same number."""
        return [self.checksum]

    def sizes(self) -> dict[Axis, Array]:
        """What each record adds to each axis. It takes a pass over all of them, once."""
        return self._sizes

    @cached
    def _sizes(self) -> dict[Axis, Array]:
        parts: dict[Axis, list[Array]] = {}
        for piece in some_pieces(len(self), 256):
            examples = np.arange(piece.start, piece.stop, dtype=INT64)
            batch, given = self.fetch(examples)
            firsts = np.arange(len(examples) + 1) if given is None else given
            for axis, rows in tables_of(batch):
                owners, bounds = None, firsts
                if axis.part == "seeds":  # a link's negatives follow all the positives
                    owners, bounds = rows.example - piece.start, np.arange(rows.size + 1)  # type: ignore[attr-defined]
                elif axis.part == "set":
                    bounds = offsets_of(rows.sizes)[firsts]
                found = {axis: bounds}
                for name, column in rows.columns.items():
                    inner = bounds
                    for level, offsets in enumerate(column.levels()):
                        inner = found[axis.values(name, level)] = offsets[inner]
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
            axis.table: batch_size * int(counts.max(initial=0))
            for axis, counts in self._sizes.items()
            if axis.part == "seeds" and axis.column is None
        }


def _read_again(read: "partial[RecordTask]", checksum: str) -> RecordTask:
    task = read()
    if task.checksum != checksum:
        raise ValueError(
            f"the records at {read.args[0]} were replaced after this task read them; "
            "read them again"
        )
    return task
