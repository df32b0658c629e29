"""An AGL sample table, whose graph cells are unpacked while it is read."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphfeed.arrays.dense import BYTE, INT64, offsets_of
from graphfeed.arrays.derived import mapped_as_found, remembered
from graphfeed.arrays.progress import progress_bar
from graphfeed.arrays.spool import Space, Spool
from graphfeed.kernels.jit import Array
from graphfeed.loading.prefetch import map_ahead
from graphfeed.records.agl.message import unpacked
from graphfeed.records.shards import verify
from graphfeed.store.manifest import checksum
from graphfeed.tables.cells import as_ragged, plain
from graphfeed.tables.column_names import Name
from graphfeed.tables.delimited import DelimitedFile
from graphfeed.tables.parts import Part
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import Table
from graphfeed.tables.workspace import Workspace

JOB_BYTES = 1 << 20  # of cells; their messages then stay in the cache until they are written
MOST_INFLATED = 16 << 20  # bytes that a job holds; its other cells are unpacked one at a time


class _Slice(NamedTuple):
    """The rows that one thread unpacks."""

    first_row: int  # of the file
    rows: pa.RecordBatch


class _Unpacked(NamedTuple):
    """A slice's messages, and the rest of its rows."""

    data: bytes  # the first messages, end to end
    lengths: list[int]
    later: Iterator[bytes]  # those beyond `MOST_INFLATED`, unpacked as they are asked for
    other_columns: pa.RecordBatch


@contextmanager
def verified_files(source: str | os.PathLike[str]) -> Iterator[list[str]]:
    """Yield the checksum of each file of a table, which must stay the same while it is read."""
    before = _versions(source)
    files = []
    for path in before:
        with path.open("rb") as file:
            files.append(mapped_as_found(file))
    checksums = remembered(
        f"the checksums of {source}", ["xxh3"], files, lambda: list(map(checksum, files))
    )
    files.clear()
    verify(dict(zip(before, checksums, strict=True)))
    yield checksums
    if _versions(source) != before:
        raise ValueError(f"{source} was replaced while it was being read; read it again")


def _versions(source: str | os.PathLike[str]) -> dict[Path, tuple[int, int, int]]:
    """What tells each file from a later one of its name. Empty files count, unlike in a table."""
    path = Path(source).expanduser()
    if path.is_dir():
        paths = [path / name for name in glob.glob("**", root_dir=path, recursive=True)]
    elif path.exists():
        paths = [path]
    else:
        paths = [Path(name) for name in glob.glob(str(path), recursive=True)]
    stats = {each: each.stat() for each in sorted(paths) if each.is_file()}
    return {each: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for each, stat in stats.items()}


class Samples(Source):
    """The table less its graph column, whose messages go end to end into a scratch file."""

    def __init__(self, table: Table, graph_column: str, space: Space) -> None:
        self._data = Spool(space)
        self._lengths: list[int] = []
        self._data.append(np.empty(0, BYTE))
        workspace = Workspace(space, 2 * 10**9, progress_bar(False))
        super().__init__(table, [graph_column], "the samples", workspace)
        if odd := [part.label for part in self.parts if part.separator is None]:
            raise ValueError(f"{odd[0]} is not a text table; AGL's samples are CSV or TSV")

    def messages(self) -> tuple[Array, Array]:
        """Their bytes and offsets."""
        return self._data.finish(), offsets_of(np.array(self._lengths, INT64))

    def _delimited(self, path: Path, wanted: list[Name], blanks: bool) -> Part:
        file = DelimitedFile(path, self.table, wanted, self.workspace)
        schema = file.schema()
        header_only = Part(str(path), file.layout.header, schema.types, 0, lambda _: iter(()))
        graph_column = header_only.position(wanted[0])
        part = self._staged(
            path, schema, self._without_graphs(path, file.long_rows(), graph_column)
        )
        part.names = file.layout.header
        part.separator = file.layout.sep
        return part

    def _without_graphs(
        self, path: Path, batches: Iterable[pa.RecordBatch], graph_column: int
    ) -> Iterator[pa.RecordBatch]:
        """The batches with that column emptied. Its messages are kept on the way."""
        unpack = partial(_unpack, path, graph_column)
        with closing(map_ahead(unpack, _slices(batches))) as results:
            for result in results:
                self._data.append(np.frombuffer(result.data, BYTE))
                self._lengths += result.lengths
                for message in result.later:
                    self._data.append(np.frombuffer(message, BYTE))
                    self._lengths.append(len(message))
                yield result.other_columns


def _slices(batches: Iterable[pa.RecordBatch]) -> Iterator[_Slice]:
    first_row = 0
    for batch in batches:
        length = len(batch) * JOB_BYTES // max(batch.nbytes, 1) + 1
        for start in range(0, len(batch), length):
            yield _Slice(first_row + start, batch.slice(start, length))
        first_row += len(batch)


def _unpack(path: Path, graph_column: int, job: _Slice) -> _Unpacked:
    rows = job.rows
    cells = as_ragged(plain(rows.column(graph_column)))
    text = np.asarray(cells.values).data
    messages = (
        unpacked(text[start:stop], partial("{}, row {:,}".format, path, row))
        for row, (start, stop) in enumerate(pairwise(cells.offsets.tolist()), job.first_row + 1)
    )
    first_messages = []
    size = 0
    for message in messages:
        first_messages.append(message)
        size += len(message)
        if size > MOST_INFLATED:
            break
    no_cells = pa.nulls(len(rows), pa.string())
    others = rows.set_column(graph_column, rows.field(graph_column), no_cells)
    others.validate(full=True)
    return _Unpacked(b"".join(first_messages), list(map(len, first_messages)), messages, others)
