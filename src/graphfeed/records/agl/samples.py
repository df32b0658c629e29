"""An AGL sample table, whose graph cells are unpacked while it is read."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from graphfeed.arrays.dense import BYTE, INT64, offsets_of
from graphfeed.arrays.mapped_files import mapped
from graphfeed.arrays.spool import Space, Spool
from graphfeed.kernels.jit import Array
from graphfeed.loading.prefetch import map_ahead
from graphfeed.records.agl.message import unpacked
from graphfeed.records.shards import verify
from graphfeed.store.manifest import checksum
from graphfeed.tables.cells import as_ragged, plain
from graphfeed.tables.delimited import DelimitedFile
from graphfeed.tables.parts import Part
from graphfeed.tables.progress import progress_bar
from graphfeed.tables.sources import Source
from graphfeed.tables.specs import Name, Table
from graphfeed.tables.workspace import Workspace

JOB_BYTES = 1 << 20  # of cells; their messages then stay in the cache until they are written
MOST_INFLATED = 16 << 20  # bytes that a job holds; its other cells are unpacked one at a time
_Unpacked = tuple[bytes, list[int], Iterator[bytes], pa.RecordBatch]


@contextmanager
def verified_files(source: str | os.PathLike[str]) -> Iterator[list[str]]:
    """Yield the checksum of each file of a table, which must stay the same while it is read."""
    before = _versions(source)
    checksums = {}
    for path in before:
        with path.open("rb") as file:
            checksums[path] = checksum(mapped(file))
    verify(checksums)
    yield list(checksums.values())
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
        self._data, self._lengths = Spool(space), list[int]()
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
        schema, layout = file.schema(), file.layout
        at = Part(str(path), layout.header, schema.types, 0, lambda _: iter(())).position(wanted[0])
        part = self._staged(path, schema, self._emptied(path, file.long_rows(), at))
        part.names, part.separator = layout.header, layout.sep
        return part

    def _emptied(
        self, path: Path, batches: Iterable[pa.RecordBatch], at: int
    ) -> Iterator[pa.RecordBatch]:
        def jobs() -> Iterator[tuple[int, pa.RecordBatch]]:
            first = 0
            for batch in batches:
                rows = len(batch) * JOB_BYTES // max(batch.nbytes, 1) + 1
                for start in range(0, len(batch), rows):
                    yield first + start, batch.slice(start, rows)
                first += len(batch)

        def unpack(job: tuple[int, pa.RecordBatch]) -> _Unpacked:
            first, batch = job
            cells = as_ragged(plain(batch.column(at)))
            text, spans = np.asarray(cells.values).data, pairwise(cells.offsets.tolist())
            later = (
                unpacked(text[start:stop], partial("{}, row {:,}".format, path, row))
                for row, (start, stop) in enumerate(spans, first + 1)
            )
            messages, size = [], 0
            for message in later:
                messages.append(message)
                if (size := size + len(message)) > MOST_INFLATED:
                    break
            rest = batch.set_column(at, batch.field(at), pa.nulls(len(batch), pa.string()))
            rest.validate(full=True)
            return b"".join(messages), list(map(len, messages)), later, rest

        with closing(map_ahead(unpack, jobs())) as results:
            for data, lengths, later, rest in results:
                self._data.append(np.frombuffer(data, BYTE))
                self._lengths += lengths
                for message in later:
                    self._data.append(np.frombuffer(message, BYTE))
                    self._lengths.append(len(message))
                yield rest
