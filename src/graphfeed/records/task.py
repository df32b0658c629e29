"""Records as a task."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import xxhash

from graphfeed.arrays.dense import INT64, offsets_of, some_pieces
from graphfeed.arrays.frozen import cached
from graphfeed.graph.rows import Rows
from graphfeed.graph.seeds import Seeds
from graphfeed.kernels.jit import Array
from graphfeed.ops.shapes import CONTEXT, Axis, tables_of
from graphfeed.tasks.components import ComponentsTask

RECORDS_A_FETCH = 256  # in a pass over all of them


class RecordTask(ComponentsTask):
    """An example is a record."""

    checksum: str  # of all the files that it reads

    def read_by(self, read: "partial[Any]", checksums: list[str]) -> Self:
        """The task that pickles as the call `read`, which must find files with these checksums."""
        self.checksum = xxhash.xxh3_64_hexdigest(" ".join(checksums).encode())
        self._recipe = partial(_read_again, read, self.checksum)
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
        for piece in some_pieces(len(self), RECORDS_A_FETCH):
            for axis, counts in self._sizes_of(piece):
                parts.setdefault(axis, []).append(counts.astype(INT64))
        return {axis: np.concatenate(counts) for axis, counts in parts.items()}

    def _sizes_of(self, records: slice) -> Iterator[tuple[Axis, Array]]:
        examples = np.arange(records.start, records.stop, dtype=INT64)
        batch, first_components = self.fetch(examples)
        if first_components is None:
            first_components = np.arange(len(examples) + 1)
        for axis, rows in tables_of(batch):
            if isinstance(rows, Seeds):
                # A record's seeds may lie apart, as negatives follow all the positives.
                owners = rows.example - records.start
                for each, counts in _counts(axis, rows, np.arange(rows.size + 1)):
                    yield each, np.bincount(owners, weights=counts, minlength=len(examples))
            elif axis == CONTEXT:
                yield from _counts(axis, rows, first_components)
            else:
                yield from _counts(axis, rows, offsets_of(rows.sizes)[first_components])

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """As if every record had as many as the one with most."""
        return {
            axis.table: batch_size * int(counts.max(initial=0))
            for axis, counts in self._sizes.items()
            if axis.part == "seeds" and axis.column is None
        }


def _counts(axis: Axis, rows: Rows, bounds: Array) -> Iterator[tuple[Axis, Array]]:
    """For each run of rows between `bounds`: its length, and its values in each ragged column."""
    yield axis, np.diff(bounds)
    for name, column in rows.columns.items():
        value_bounds = bounds
        for level, offsets in enumerate(column.levels()):
            value_bounds = offsets[value_bounds]
            yield axis.values(name, level), np.diff(value_bounds)


def _read_again(read: "partial[RecordTask]", checksum: str) -> RecordTask:
    task = read()
    if task.checksum != checksum:
        raise ValueError(
            f"the records at {read.args[0]} were replaced after this task read them; "
            "read them again"
        )
    return task
