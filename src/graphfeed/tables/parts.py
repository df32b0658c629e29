"""One file or frame of a table, whose columns can be read any number of times."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from graphfeed.arrays.checks import UnknownNameError, listed
from graphfeed.arrays.frozen import cached
from graphfeed.arrays.mapped_files import mapped
from graphfeed.tables.column_names import Name
from graphfeed.tables.delimited import fold
from graphfeed.tables.workspace import Workspace

# From the positions of some columns to their cells, a stretch of rows at a time.
Read = Callable[[list[int]], Iterator[list[pa.Array]]]
# From a first row and a count to the cells of those rows.
MakeCells = Callable[[int, int], pa.Array]


@dataclass
class Part:
    """One file or frame of a table."""

    label: str
    names: list[str] | None  # None without a header
    types: list[pa.DataType]
    rows: int
    read: Read
    separator: str | None = None  # of a text file, all of whose cells are text
    mixed: Collection[int] = ()  # columns of JSON values of several types, read as text
    left_out: Collection[int] = ()  # columns that `read` cannot give, since a copy lacks them

    @cached
    def _positions_by_folded_name(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for at, name in enumerate(self.names or ()):
            positions[fold(name)].append(at)
        return dict(positions)

    def positions_like(self, name: str) -> list[int]:
        """The columns of that name, whatever its case and surrounding blanks."""
        return self._positions_by_folded_name.get(fold(name), [])

    def position(self, name: Name) -> int:
        """Where a column stands. An exact match goes before one of other case or blanks."""
        if isinstance(name, int):
            if name >= len(self.types):
                raise ValueError(
                    f"{self.label} has {len(self.types)} columns, and so no column {name}"
                )
            return name
        names = self.names or []
        found = self.positions_like(name)
        if len(found) > 1:
            found = [at for at in found if names[at] == name] or found
        if not found:
            raise UnknownNameError(f"{self.label} has no column {name!r}; it has: {listed(names)}")
        if len(found) > 1:
            raise ValueError(f"{self.label} has {len(found)} columns called {name!r}; rename them")
        return found[0]

    def with_column(self, name: str, kind: pa.DataType, make_cells: MakeCells) -> "Part":
        """The part with a last column that its file does not store, unless it has that name."""
        if self.names is not None and name in self.names:
            return self
        return replace(
            self,
            names=None if self.names is None else [*self.names, name],
            types=[*self.types, kind],
            read=partial(self._read_with_column, make_cells),
        )

    def _read_with_column(
        self, make_cells: MakeCells, positions: list[int]
    ) -> Iterator[list[pa.Array]]:
        added = len(self.types)
        stored = [at for at in positions if at != added] or [0]  # some column must count the rows
        start = 0
        for cells in self.read(stored):
            count = len(cells[0])
            columns = dict(zip(stored, cells, strict=True))
            columns[added] = make_cells(start, count)
            yield [columns[at] for at in positions]
            start += count


def part_in_memory(label: str, table: pa.Table, workspace: Workspace) -> Part:
    """A part that reads an Arrow table."""
    rows_a_chunk = workspace.rows_a_chunk(table.get_total_buffer_size() / max(len(table), 1))

    def read(positions: list[int]) -> Iterator[list[pa.Array]]:
        return (batch.columns for batch in table.select(positions).to_batches(rows_a_chunk))

    return Part(label, table.schema.names, table.schema.types, len(table), read)


def staged_part(
    label: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], workspace: Workspace
) -> Part:
    """Keep a stream that is slow to read, or can be read only once."""
    batches = workspace.counted(f"Reading {Path(label).name}", batches)
    if workspace.space.folder is None:
        return part_in_memory(label, pa.Table.from_batches(list(batches), schema), workspace)
    path = str(workspace.new_path())
    rows = 0
    with pa.ipc.new_stream(path, schema) as writer:
        for batch in batches:
            writer.write(batch)
            rows += len(batch)

    def read(positions: list[int]) -> Iterator[list[pa.Array]]:
        with open(path, "rb") as file:  # only the pages of these columns are touched
            for batch in pa.ipc.open_stream(pa.py_buffer(mapped(file))):
                yield [batch.column(at) for at in positions]

    return Part(label, schema.names, schema.types, rows, read)
