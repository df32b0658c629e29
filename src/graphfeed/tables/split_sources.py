"""Split a table's rows into groups, each of which is then read as a table of its own."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from graphfeed.arrays.dense import offsets_of
from graphfeed.kernels.jit import Array
from graphfeed.tables.column_names import Name
from graphfeed.tables.parts import Part, staged_part
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import may_be_searched_for_dates

ROW = -1  # stands for the column of each row's number in its file


class _SortedPart:
    """A copy of a part in which each chunk is sorted by group, so a group is a slice of each."""

    def __init__(self, source: Source, part: Part, groups: Array, positions: list[int]) -> None:
        self._places = {at: place for place, at in enumerate([*positions, ROW])}
        self.left_out = set(range(len(part.types))) - set(positions)
        self.runs: dict[int, list[range]] = {}  # each group's rows in the copy
        types = [*(part.types[at] for at in positions), pa.int64()]
        schema = pa.schema([(str(place), kind) for place, kind in enumerate(types)])

        def batches() -> Iterator[pa.RecordBatch]:
            start = 0
            for cells in part.read(positions):
                own = groups[start : start + len(cells[0])]
                order = np.argsort(own, kind="stable")
                found, counts = np.unique(own, return_counts=True)
                bounds = (start + offsets_of(counts)).tolist()
                for at, group in enumerate(found.tolist()):
                    self.runs.setdefault(group, []).append(range(bounds[at], bounds[at + 1]))
                columns = [*(each.take(order) for each in cells), pa.array(start + order)]
                yield pa.record_batch(columns, schema=schema)
                start += len(own)

        self._copy = staged_part(part.label, schema, batches(), source.workspace)

    def read(self, group: int, positions: list[int]) -> Iterator[list[pa.Array]]:
        """The cells of one group."""
        runs = iter(self.runs.get(group, ()))
        run = next(runs, None)
        start = 0
        for cells in self._copy.read([self._places[at] for at in positions]):
            stop = start + len(cells[0])
            while run is not None and run.start < stop:
                own = slice(max(run.start - start, 0), run.stop - start)
                yield [each[own] for each in cells]
                if run.stop > stop:  # it goes on in the next chunk
                    break
                run = next(runs, None)
            start = stop


def split_source(source: Source, groups: Array, count: int, wanted: list[Name]) -> list[Source]:
    """A source for each of `count` groups. `groups` has each row's, or -1 to leave it out."""
    copies = []
    first = 0
    for part in source.parts:
        positions = list(range(len(part.types)))
        if source.table.columns is not None and not may_be_searched_for_dates(source.table):
            linked = [name for name in source.linked if isinstance(name, int) or source.has(name)]
            positions = sorted({part.position(name) for name in (*wanted, *linked)})
        copies.append(_SortedPart(source, part, groups[first : first + part.rows], positions))
        first += part.rows
    sources = []
    for group in range(count):
        own = copy(source)
        own.parts = [
            replace(
                part,
                rows=sum(map(len, each.runs.get(group, ()))),
                read=partial(each.read, group),
                left_out=each.left_out,
            )
            for part, each in zip(source.parts, copies, strict=True)
        ]
        own.rows = sum(part.rows for part in own.parts)
        own.row_in_file = _row_in_file
        sources.append(own)
    return sources


def _row_in_file(part: Part, row: int) -> int:
    for (numbers,) in part.read([ROW]):
        if row < len(numbers):
            break
        row -= len(numbers)
    return int(numbers[row].as_py())
