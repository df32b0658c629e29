"""A table as Arrow chunks that can be read any number of times, a few columns at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs

from graphfeed.arrays.checks import UnknownNameError
from graphfeed.arrays.extras import require
from graphfeed.arrays.progress import progress_bar
from graphfeed.arrays.spool import Space
from graphfeed.tables import cells as arrow
from graphfeed.tables.column_names import Name, default_name
from graphfeed.tables.delimited import DelimitedFile, fold
from graphfeed.tables.frames import frame_part
from graphfeed.tables.hive import with_folder_columns
from graphfeed.tables.json_files import json_part
from graphfeed.tables.parquet import parquet_part
from graphfeed.tables.parts import Part, staged_part
from graphfeed.tables.paths import files_at, files_of, format_suffix, root_of
from graphfeed.tables.sheets import SPREADSHEETS, copy_as_csv
from graphfeed.tables.specs import SetTable, Table
from graphfeed.tables.workspace import LEAST_MEMORY, Workspace

T = TypeVar("T")
PARQUET = (".parquet", ".pq", ".parq")
JSON = (".jsonl", ".ndjson", ".json")
FOREIGN = (".zip", ".npy", ".npz", ".pt", ".pkl", ".feather")
# What pandas and Dask call an index without a name: in Parquet, and once read back from a CSV file.
INDEX_IN_PARQUET = ("__index_level_", "__null_dask_index__")
INDEX_READ_BACK = re.compile(r"Unnamed: 0(\.\d+)*")
FEW_ROWS = 10_000  # reading these takes less than starting a thread or drawing a progress bar
FEW_COLUMNS = 8  # these are not worth reading as a group
USUAL_CELL_BYTES = 32


@dataclass
class Chunk:
    """Some columns of consecutive rows."""

    start: int
    cells: list[pa.Array]
    from_text_file: bool

    def __len__(self) -> int:
        return len(self.cells[0])


class Source:
    """The parts of a table, one after another.

    `wanted` are the columns that are asked for by name or position. With `blanks`, a text file's
    blank rows count. `linked` are further columns that links may name, which no copy may lack.
    """

    row_in_file: Callable[[Part, int], int] | None = None  # if its parts have only some rows

    def __init__(
        self,
        table: Table,
        wanted: list[Name],
        label: str,
        workspace: Workspace,
        blanks: bool = False,
        linked: Sequence[Name] = (),
    ) -> None:
        self.table = table
        self.linked = linked
        self.workspace = workspace
        self._groups: dict[Name, list[Name]] = {}  # each column's, within `reading_in_groups`
        self._held: dict[Name, list[Chunk]] = {}  # the group that was read last
        if len({type(name) for name in wanted}) > 1:
            raise ValueError(
                f"{label} gives columns both by name and by position; "
                "names are for a file with a header, and positions for one without"
            )
        self.paths = files_of(table.source, workspace.home)
        if self.paths:
            parts = workspace.map(partial(self._file, wanted=wanted, blanks=blanks), self.paths)
            root = root_of(table.source, workspace.home)
            self.parts = with_folder_columns(parts, self.paths, root)
        else:
            self.parts = [frame_part(table, [*wanted, *linked], f"the table of {label}", workspace)]
            self.table = replace(table, source=label)  # steps on workers need not carry the frame
        self.rows = sum(part.rows for part in self.parts)
        if isinstance(table, SetTable) and table.size not in (None, self.rows):
            raise ValueError(
                f"{self.parts[0].label} has {self.rows:,} rows, not the {table.size} declared"
            )
        for name in wanted:
            self.types(name)  # refuses a wrong name

    def types(self, name: Name) -> list[pa.DataType]:
        """A column's type in each part that has rows."""
        types = [part.types[part.position(name)] for part in self.parts]
        filled = [kind for kind, part in zip(types, self.parts, strict=True) if part.rows]
        return filled or types[:1]

    def has(self, name: Name) -> bool:
        """Whether the first part has a column of that name."""
        return isinstance(name, str) and bool(self.parts[0].positions_like(name))

    def other_columns(self, used: list[Name]) -> dict[str, Name]:
        """The columns of the first part but these, by their names in the graph."""
        first = self.parts[0]
        for part in self.parts[1:]:
            if len(part.types) > len(first.types):
                raise ValueError(
                    f"{part.label} has more columns than {first.label}; list those to take"
                )
        taken = {first.position(name) for name in used}
        columns: dict[str, Name] = {}
        for at in range(len(first.types)):
            if at in taken or at in first.left_out or self._is_row_index(at):
                continue
            if first.names and (name := first.names[at]):
                in_lower_case = first.separator and len(first.positions_like(name)) == 1
                columns[name.lower() if in_lower_case else name] = name
            elif not first.names or self._has_values(at):  # a sheet may have blank columns
                columns[default_name(at)] = at
        return columns

    def _is_row_index(self, at: int) -> bool:
        """Whether a column only numbers the rows of the frame that the table was written from."""
        first = self.parts[0]
        if not first.names:
            return False
        name = first.names[at]
        if name.startswith(INDEX_IN_PARQUET):
            return True
        if first.separator is None:
            return bool(INDEX_READ_BACK.fullmatch(name)) and pa.types.is_integer(first.types[at])
        if (at == 0 and not name) or INDEX_READ_BACK.fullmatch(name):
            numbered = (pc.ascii_is_decimal(cells) for (cells,) in first.read([at]))
            return all(pc.all(each, min_count=0).as_py() for each in numbered)
        return False

    def _has_values(self, at: int) -> bool:
        return any(cells.null_count < len(cells) for (cells,) in self.parts[0].read([at]))

    def chunks(self, names: list[Name]) -> Iterator[Chunk]:
        """These columns; an empty table gives one empty chunk. The next is read on a thread."""
        if not self.rows:
            empty = [pa.array([], self.types(name)[0]) for name in names]
            return iter([Chunk(0, empty, self.parts[0].separator is not None)])
        if len(names) == 1:
            if names[0] in self._groups and names[0] not in self._held:
                self._hold(self._groups[names[0]])
            if names[0] in self._held:
                return iter(self._held[names[0]])
        chunks = self._read(names)
        return chunks if self.rows <= FEW_ROWS else _one_ahead(chunks)

    def counted_chunks(self, title: str, names: list[Name]) -> Iterator[Chunk]:
        """Likewise, shown as a step of the build."""
        chunks = self.chunks(names)
        return chunks if self.rows <= FEW_ROWS else self.workspace.counted(title, chunks, self.rows)

    @contextmanager
    def reading_in_groups(self, names: Iterable[Name]) -> Iterator[None]:
        """Within this, the columns will be asked for one by one, in this order.

        Opening a file takes longer the more columns it has, and each column takes a few passes. So
        the columns of a short, wide table are read many at once, and held until the next group.
        """
        names = list(dict.fromkeys(names))
        size = self.workspace.held_bytes // (USUAL_CELL_BYTES * max(self.rows, 1))
        self._groups = {}  # a new one, since the sources of a split table are copies of each other
        if min(size, len(names)) > FEW_COLUMNS:
            for start in range(0, len(names), size):
                group = names[start : start + size]
                self._groups.update(dict.fromkeys(group, group))
        try:
            yield
        finally:
            self._groups = {}
            self._held = {}

    def _hold(self, group: list[Name]) -> None:
        self._held = {}
        held: dict[Name, list[Chunk]] = {name: [] for name in group}
        size = 0
        for chunk in self._read(group):
            size += sum(cells.get_total_buffer_size() for cells in chunk.cells)
            if size > 2 * self.workspace.held_bytes:  # long cells: these are read one by one
                for name in group:
                    del self._groups[name]
                return
            for name, cells in zip(group, chunk.cells, strict=True):
                held[name].append(Chunk(chunk.start, [cells], chunk.from_text_file))
        # One chunk of text converts sooner than many.
        if all(part.separator for part in self.parts):
            for name, chunks in held.items():
                joined = pa.concat_arrays([chunk.cells[0] for chunk in chunks])
                held[name] = [Chunk(0, [arrow.plain(joined)], from_text_file=True)]
        self._held = held

    def _read(self, names: list[Name]) -> Iterator[Chunk]:
        start = 0
        for part in self.parts:
            for cells in part.read([part.position(name) for name in names]):
                if len(cells[0]):
                    yield Chunk(start, cells, part.separator is not None)
                start += len(cells[0])

    def where(self, row: int) -> str:
        """A row's file, and its number there: from 1, without the header and blank rows."""
        for part in self.parts:
            if row < part.rows:
                break
            row -= part.rows
        if self.row_in_file is not None:
            row = self.row_in_file(part, row)
        return f"{part.label}, row {row + 1:,}"

    def _file(self, path: Path, wanted: list[Name], blanks: bool) -> Part:
        suffix = format_suffix(path)
        try:
            if path.is_dir():
                return self._delta(path)
            if suffix in PARQUET:
                return parquet_part(path, partial(self._takes, wanted), self.workspace)
            if suffix in JSON:
                return json_part(path, wanted, self.workspace)
            if suffix in SPREADSHEETS:
                return self._sheet(path, wanted, blanks)
            if suffix in FOREIGN:
                raise ValueError(f"{path} is a {suffix} file; give CSV, Parquet or JSON Lines")
            return self._delimited(path, wanted, blanks)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno is not None:
                raise  # the system's own message names the file
            raise ValueError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None

    def _takes(self, wanted: list[Name], name: str) -> bool:
        """Whether the build may read the column of this name."""
        return self.table.columns is None or any(
            isinstance(each, int) or fold(each) == fold(name) for each in wanted
        )

    def _delimited(self, path: Path, wanted: list[Name], blanks: bool) -> Part:
        file = DelimitedFile(path, self.table, wanted, self.workspace)
        try:
            part = self._staged(path, file.schema(), file.batches(plain=False, keep_blank=blanks))
        except (duckdb.InvalidInputException, OSError) as error:
            if "state machine" not in str(error):  # DuckDB's word for mixed line ends
                raise
            part = self._staged(path, file.schema(), file.batches(plain=True, keep_blank=blanks))
        return replace(part, names=file.layout.header, separator=file.layout.sep)

    def _delta(self, path: Path) -> Part:
        """The live rows."""
        deltalake = require("deltalake", "delta")
        files = pyarrow.fs.SubTreeFileSystem(str(path.absolute()), pyarrow.fs.LocalFileSystem())
        try:
            dataset = deltalake.DeltaTable(path.absolute()).to_pyarrow_dataset(filesystem=files)
        except deltalake.exceptions.DeltaError as error:
            raise ValueError(f"{path} cannot be read as a Delta Lake table: {error}") from None
        fragments = sorted(dataset.get_fragments(), key=lambda each: each.path)
        batches = (batch for each in fragments for batch in each.to_batches(schema=dataset.schema))
        return self._staged(path, dataset.schema, batches)

    def _sheet(self, path: Path, wanted: list[Name], blanks: bool) -> Part:
        copy = self.workspace.new_path()
        copy_as_csv(path, self.table.sheet, copy)
        try:
            return replace(self._delimited(copy, wanted, blanks), label=str(path))
        except (ValueError, UnknownNameError) as error:
            raise type(error)(str(error).replace(str(copy), str(path))) from None

    def _staged(self, path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Part:
        return staged_part(str(path), schema, batches, self.workspace)


def header_of(source: str | os.PathLike[str], *choices: list[str]) -> list[str]:
    """A table's column names, in lower case. A text file's header must have one of the choices."""
    path = files_at(Path(source).expanduser())[0]
    table = Table(path, columns=[])
    errors = []
    with Space() as space:
        workspace = Workspace(space, LEAST_MEMORY, progress_bar(False))
        if path.is_dir() or format_suffix(path) in PARQUET + JSON + FOREIGN:
            return list(map(fold, Source(table, [], "", workspace).parts[0].names or ()))
        for names in choices:
            try:
                if format_suffix(path) in SPREADSHEETS:
                    header = Source(table, list(names), "", workspace).parts[0].names
                else:  # only its first lines are read
                    header = DelimitedFile(path, table, list(names), workspace).layout.header
            except UnknownNameError as error:
                errors.append(error)
            else:
                return list(map(fold, header or ()))
    raise errors[-1]


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    with ThreadPoolExecutor(1, "graphfeed-read") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
