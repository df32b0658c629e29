"""A table as Arrow chunks that can be read any number of times, a few columns at a time."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from graphfeed.arrays.checks import UnknownNameError, listed
from graphfeed.arrays.extras import require
from graphfeed.arrays.mapped_files import mapped
from graphfeed.arrays.spool import Space
from graphfeed.tables.cells import naming
from graphfeed.tables.delimited import DelimitedFile, compression_of, decompressed, fold, literal
from graphfeed.tables.hive import with_folder_columns
from graphfeed.tables.progress import progress_bar
from graphfeed.tables.sheets import SPREADSHEETS, copy_as_csv
from graphfeed.tables.specs import Name, Table, default_name
from graphfeed.tables.workspace import LEAST_MEMORY, Workspace

T = TypeVar("T")
Read = Callable[[list[int]], Iterator[list[pa.Array]]]
PARQUET, JSON = (".parquet", ".pq", ".parq"), (".jsonl", ".ndjson", ".json")
FOREIGN = (".xz", ".zip", ".npy", ".npz", ".pt", ".pkl", ".feather")
MOST_JSON_KEYS = 100  # in a file's only object, if no column is named
TYPED_IN_JSON = ("BOOLEAN", "BIGINT", "UBIGINT", "DOUBLE")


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

    def position(self, name: Name) -> int:
        """Where a column stands. An exact match goes before one of other case or blanks."""
        if isinstance(name, int):
            if name >= len(self.types):
                raise ValueError(
                    f"{self.label} has {len(self.types)} columns, and so no column {name}"
                )
            return name
        names = self.names or []
        found = [at for at, each in enumerate(names) if each == name]
        found = found or [at for at, each in enumerate(names) if fold(each) == fold(name)]
        if not found:
            raise UnknownNameError(f"{self.label} has no column {name!r}; it has: {listed(names)}")
        if len(found) > 1:
            raise ValueError(f"{self.label} has {len(found)} columns called {name!r}; rename them")
        return found[0]


@dataclass
class Chunk:
    """Some columns of consecutive rows."""

    start: int
    cells: list[pa.Array]
    from_text_file: bool

    def __len__(self) -> int:
        return len(self.cells[0])


class Source:
    """The parts of a table, one after another."""

    def __init__(
        self,
        table: Table,
        wanted: list[Name],
        label: str,
        workspace: Workspace,
        blanks: bool = False,
    ) -> None:
        self.table, self.workspace = table, workspace
        if len({type(name) for name in wanted}) > 1:
            raise ValueError(
                f"{label} gives columns both by name and by position; "
                "names are for a file with a header, and positions for one without"
            )
        self.paths = files_of(table.source, workspace.home)
        if self.paths:
            read = partial(self._file, wanted=wanted, blanks=blanks)
            self.parts = workspace.map(read, self.paths)
            self.parts = with_folder_columns(self.parts, self.paths)
        else:
            self.parts = [self._frame(table.source, wanted, f"the table of {label}")]
            self.table = replace(table, source=label)  # steps on workers need not carry the frame
        self.rows = sum(part.rows for part in self.parts)
        if (size := getattr(table, "size", None)) not in (None, self.rows):
            raise ValueError(
                f"{self.parts[0].label} has {self.rows:,} rows, not the {size} declared"
            )
        for name in wanted:
            self.types(name)

    def types(self, name: Name) -> list[pa.DataType]:
        """A column's type in each part that has rows."""
        types = [(part.types[part.position(name)], part.rows) for part in self.parts]
        return [kind for kind, rows in types if rows] or [types[0][0]]

    def other_columns(self, used: list[Name]) -> dict[str, Name]:
        """The columns of the first part but these, by their names in the graph."""
        first = self.parts[0]
        taken, columns = {first.position(name) for name in used}, dict[str, Name]()
        for at in sorted(set(range(len(first.types))) - taken):
            name = first.names[at] if first.names else ""
            if name.startswith(("__index_level_", "__null_dask_index__")):  # a frame's row labels
                continue
            if name:
                twins = sum(fold(each) == fold(name) for each in first.names or ())
                columns[name.lower() if first.separator and twins == 1 else name] = name
            elif not first.names or any(len(c) > c.null_count for (c,) in first.read([at])):
                columns[default_name(at)] = at
        for part in self.parts[1:]:
            if len(part.types) > len(first.types):
                raise ValueError(
                    f"{part.label} has more columns than {first.label}; list those to take"
                )
        return columns

    def chunks(self, names: list[Name]) -> Iterator[Chunk]:
        """These columns; an empty table gives one empty chunk. The next is read on a thread."""
        if not self.rows:
            empty = [pa.array([], self.types(name)[0]) for name in names]
            return iter([Chunk(0, empty, self.parts[0].separator is not None)])
        return _one_ahead(self._chunks(names))

    def _chunks(self, names: list[Name]) -> Iterator[Chunk]:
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
        return f"{part.label}, row {row + 1:,}"

    def _file(self, path: Path, wanted: list[Name], blanks: bool) -> Part:
        suffix = _suffix(path)
        try:
            if path.is_dir():
                return self._delta(path)
            if suffix in PARQUET:
                return self._parquet(path)
            if suffix in JSON:
                return self._json(path, wanted)
            if suffix in SPREADSHEETS:
                return self._sheet(path, wanted, blanks)
            if suffix in FOREIGN:
                raise ValueError(f"{path} is a {suffix} file; give CSV, Parquet or JSON Lines")
            return self._delimited(path, wanted, blanks)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise ValueError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None

    def _delimited(self, path: Path, wanted: list[Name], blanks: bool) -> Part:
        file = DelimitedFile(path, self.table, wanted, self.workspace)
        try:
            part = self._staged(path, file.schema(), file.batches(plain=False, keep_blank=blanks))
        except (duckdb.InvalidInputException, OSError) as error:
            if "state machine" not in str(error):  # DuckDB's word for mixed line ends
                raise
            part = self._staged(path, file.schema(), file.batches(plain=True, keep_blank=blanks))
        part.names, part.separator = file.layout.header, file.layout.sep
        return part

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

    def _json(self, path: Path, wanted: list[Name]) -> Part:
        """Numbers and lists keep JSON's types. Strings stay text, whatever they look like."""
        database = self.workspace.database
        plain = literal(decompressed(path, self.workspace))
        query = "SELECT json_keys(json) FROM read_json_objects(?, format = 'auto') LIMIT 2"
        objects = database.execute(query, [plain]).fetchall()
        if len(objects) == 1 and (keys := objects[0][0]):
            names = {fold(name) for name in wanted if isinstance(name, str)}
            if not names <= set(map(fold, keys)) or (not names and len(keys) > MOST_JSON_KEYS):
                raise ValueError(
                    f"{path} is one JSON object with the keys {listed(keys[:5])}, not rows with "
                    "the columns asked for. If it is keyed by node id, give the frame "
                    "pandas.read_json(path, orient='index').rename_axis('id')"
                )
        scan = partial(
            database.read_json,
            plain,
            compression=cast(Any, "uncompressed"),
            hive_partitioning=False,
        )
        found = scan(sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0.0)
        types = {}
        for name, kind in zip(found.columns, map(str, found.types), strict=True):
            item = kind.rstrip("[]")
            kept = "UBIGINT" if item == "HUGEINT" else item if item in TYPED_IN_JSON else "VARCHAR"
            types[name] = kept + kind[len(item) :]
        reader = scan(columns=types).to_arrow_reader(self.workspace.rows_a_chunk(1024))
        part = self._staged(path, reader.schema, reader)
        part.mixed = [at for at, kind in enumerate(found.types) if str(kind) == "JSON"]
        return part

    def _parquet(self, path: Path) -> Part:
        # INT96 times reach the year 9999, which nanoseconds do not.
        options = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}
        with pq.ParquetFile(path, **options) as file:
            schema, about = file.schema_arrow, file.metadata
        size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        rows = self.workspace.rows_a_chunk(size / max(about.num_rows, 1) + 8 * len(schema))

        def read(positions: list[int]) -> Iterator[list[pa.Array]]:
            names = [schema.names[at] for at in positions]
            try:
                with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20, **options) as file:
                    for batch in file.iter_batches(
                        rows, columns=list(set(names)), use_threads=False
                    ):
                        yield [batch[name] for name in names]
            except OSError as error:
                raise ValueError(f"{path} cannot be read: {error}") from None

        return Part(str(path), schema.names, schema.types, about.num_rows, read)

    def _frame(self, frame: Any, wanted: list[Name], label: str) -> Part:
        labels = list(frame.columns) if hasattr(frame, "iloc") else []
        for name in wanted:
            if isinstance(name, int) and name in labels and labels.index(name) != name:
                raise ValueError(
                    f"in {label}, {name} is both a position and another column's label; "
                    f"give labels as strings, such as '{name}'"
                )
        if (
            hasattr(frame, "iloc")
            and self.table.columns is not None
            and all(isinstance(n, str) for n in wanted)
        ):
            names = set(map(fold, map(str, wanted)))  # pandas converts every column, or fails
            kept = [name for name in frame.columns if fold(str(name)) in names]
            frame = (
                frame[kept]
                if names <= {fold(str(n)) for n in (*kept, *frame.index.names)}
                else frame
            )
        if hasattr(frame, "iloc") and any(frame.index.names):
            with naming(label):  # or an index such as 1, 2, 3 would be left out, as a range
                frame = pa.Table.from_pandas(frame, preserve_index=True)
        if isinstance(frame, Mapping):
            with naming(label):
                frame = pa.table({name: _as_cells(values) for name, values in frame.items()})
        if not hasattr(frame, "__arrow_c_stream__"):
            raise TypeError(
                f"{label} is a {type(frame).__name__}; give a path, a glob, "
                "a pandas, Polars or Arrow frame, or a dict of arrays"
            )
        try:
            reader = pa.RecordBatchReader.from_stream(frame)
        except pa.ArrowException as error:
            raise ValueError(f"{label} is not Arrow-compatible: {error}") from None
        if hasattr(frame, "__len__") and not self.workspace.space.shared:  # in memory already
            return self._in_memory(label, reader.read_all())
        return self._staged(label, reader.schema, reader)

    def _in_memory(self, label: str, table: pa.Table) -> Part:
        rows = self.workspace.rows_a_chunk(table.nbytes / max(len(table), 1))

        def read(positions: list[int]) -> Iterator[list[pa.Array]]:
            return (batch.columns for batch in table.select(positions).to_batches(rows))

        return Part(label, table.schema.names, table.schema.types, len(table), read)

    def _staged(self, label: str | Path, schema: pa.Schema, batches: Iterable[Any]) -> Part:
        """Keep a stream that is slow to read, or can be read only once."""
        batches = self.workspace.counted(f"Reading {Path(label).name}", batches)
        if self.workspace.space.folder is None:
            return self._in_memory(str(label), pa.Table.from_batches(list(batches), schema))
        path, rows = str(self.workspace.new_path()), 0
        with pa.ipc.new_stream(path, schema) as writer:
            for batch in batches:
                writer.write(batch)
                rows += len(batch)

        def read(positions: list[int]) -> Iterator[list[pa.Array]]:
            with open(path, "rb") as file:  # only the pages of these columns are touched
                for batch in pa.ipc.open_stream(pa.py_buffer(mapped(file))):
                    yield [batch.column(at) for at in positions]

        return Part(str(label), schema.names, schema.types, rows, read)


def _as_cells(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values


def files_of(source: Any, home: Path) -> list[Path]:
    """The files of a table's source. A frame has none."""
    given = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return []
    return [file for each in given for file in _paths(home / Path(each).expanduser())]


def _paths(path: Path) -> list[Path]:
    """A file, a Delta Lake table, or the files that a glob or a folder holds, in name order."""
    if (path / "_delta_log").is_dir():
        return [path]
    if path.is_dir():
        found = []
        for each in path.iterdir():
            if each.name[0] in "._":
                continue
            if each.is_dir() and "=" not in each.name:
                raise ValueError(
                    f"{path} holds folders; give a glob that matches the table's files"
                )
            if each.is_file():
                found.append(each)
            elif any(inner.name[0] not in "._" for inner in each.iterdir()):
                found += _paths(each)
    else:
        found = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))
    found = [each for each in found if each.stat().st_size] or found  # such as _SUCCESS
    if not found:
        raise FileNotFoundError(f"there is no file at {path}")
    for folder in {parent for each in found for parent in each.parents}:
        if found != [path] and (folder / "_delta_log").is_dir():
            raise ValueError(
                f"{folder} is a Delta Lake table, whose files hold deleted rows too; "
                "give that folder as the table"
            )
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[Any], Path]:
    """Sorts `part.2` before `part.10`."""
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if at % 2 else run for at, run in enumerate(runs)], path


def _suffix(path: Path) -> str:
    return Path(path.stem if compression_of(path) else path).suffix.lower()


def header_of(source: str | os.PathLike[str], *choices: list[str]) -> list[str]:
    """A table's column names, in lower case. A text file's header must have one of the choices."""
    path, errors = _paths(Path(source).expanduser())[0], []
    with Space() as space:
        workspace = Workspace(space, LEAST_MEMORY, progress_bar(False))
        if _suffix(path) in PARQUET + JSON + FOREIGN:
            return list(map(fold, Source(Table(path), [], "", workspace).parts[0].names or ()))
        for names in choices:
            try:
                header = DelimitedFile(path, Table(path), list(names), workspace).layout.header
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
