"""Parquet files, which are read where they lie."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphfeed.kernels.jit import Array
from graphfeed.tables.cells import as_array, is_list
from graphfeed.tables.parts import Part
from graphfeed.tables.workspace import Workspace

MOST_MICROSECONDS = (2**63 - 1) // 1000  # from 1970, in a time that nanoseconds can hold


def parquet_part(path: Path, is_taken: Callable[[str], bool], workspace: Workspace) -> Part:
    """A file's part. `is_taken` says whether the build will read a column."""
    with _open(path, "us") as file:
        schema = file.schema_arrow
        metadata = file.metadata
    with _open(path, "ns") as file:
        types_in_nanoseconds = file.schema_arrow.types
    size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    rows_a_chunk = workspace.rows_a_chunk(size / max(metadata.num_rows, 1) + 8 * len(schema))
    reader = _Reader(path, schema.names, rows_a_chunk)
    types = schema.types
    for at, name in enumerate(reader.names):
        is_int96 = types[at] != types_in_nanoseconds[at]
        if is_int96 and is_taken(name) and reader.needs_nanoseconds(at):
            reader.in_nanoseconds.add(at)
            types[at] = types_in_nanoseconds[at]
    part = Part(str(path), reader.names, types, metadata.num_rows, reader.read)
    return _with_range_index(part, schema)


def _open(path: Path, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        path,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
        pre_buffer=False,
        buffer_size=1 << 20,
    )


class _Reader:
    """Reads a file's columns.

    An INT96 time, as Spark and Impala write it, has both nanoseconds and any year, which no 64-bit
    unit has. So it is read in microseconds, but for the columns `in_nanoseconds`.
    """

    def __init__(self, path: Path, names: list[str], rows_a_chunk: int) -> None:
        self.names = names
        self.in_nanoseconds: set[int] = set()
        self._path = path
        self._rows_a_chunk = rows_a_chunk

    def read(self, positions: list[int]) -> Iterator[list[pa.Array]]:
        """The cells of these columns, a stretch of rows at a time."""
        coarse = self._read_in("us", positions)
        if self.in_nanoseconds.isdisjoint(positions):
            yield from coarse
            return
        for cells, fine in zip(coarse, self._read_in("ns", positions), strict=True):
            for place, at in enumerate(positions):
                if at in self.in_nanoseconds:
                    cells[place] = fine[place]
            yield cells

    def needs_nanoseconds(self, at: int) -> bool:
        """Whether an INT96 column has digits below the microsecond."""
        has_digits = False
        out_of_range = False
        both = zip(self._read_in("us", [at]), self._read_in("ns", [at]), strict=True)
        for (coarse,), (fine,) in both:
            microseconds = _ticks(coarse)
            # Out of range, both sides wrap round alike, so they still differ by the lost digits.
            has_digits |= bool((_ticks(fine) != microseconds * 1000).any())
            out_of_range |= bool((abs(microseconds) >= MOST_MICROSECONDS).any())
        if has_digits and out_of_range:
            raise ValueError(
                f"{self._path}, column {self.names[at]!r}: its times have nanosecond digits, and "
                "some lie outside the years 1678 to 2261, so no unit holds them all; round them to "
                "microseconds, or leave the column out with columns="
            )
        return has_digits

    def _read_in(self, int96_unit: str, positions: list[int]) -> Iterator[list[pa.Array]]:
        names = [self.names[at] for at in positions]
        try:
            with _open(self._path, int96_unit) as file:
                for batch in file.iter_batches(
                    self._rows_a_chunk, columns=list(set(names)), use_threads=False
                ):
                    yield [batch[name] for name in names]
        except (OSError, pa.ArrowInvalid) as error:
            raise ValueError(f"{self._path} cannot be read: {error}") from None


def _ticks(times: pa.Array) -> Array:
    while is_list(times.type):
        times = times.flatten()
    if not pa.types.is_timestamp(times.type):  # such as a struct, which no column is made of
        return np.zeros(0, np.int64)
    return as_array(times.drop_null().cast(pa.int64()))


def _with_range_index(part: Part, schema: pa.Schema) -> Part:
    """pandas stores an index such as 1, 2, 3 as a note of its range. A named one is a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index.get("kind") == "range" and index["name"] is not None:
            labels = range(index["start"], index["stop"], index["step"])
            if len(labels) == part.rows:  # or else the note is of a frame that was cut since
                return part.with_column(str(index["name"]), pa.int64(), partial(_labels, labels))
    return part


def _labels(labels: range, start: int, count: int) -> pa.Array:
    own = labels[start : start + count]
    return pa.array(np.arange(own.start, own.stop, own.step, dtype=np.int64))
