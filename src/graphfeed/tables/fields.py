"""Make a graph's column: from one of a table's, from several, or from a file beside it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import pieces, row_width
from graphfeed.arrays.literals import open_npy
from graphfeed.arrays.mapped_files import mapped
from graphfeed.arrays.ragged import as_dense
from graphfeed.arrays.spool import concat_columns
from graphfeed.tables.column_names import Name
from graphfeed.tables.converter import FLOAT32, Converter, narrowed
from graphfeed.tables.field_spec import Field
from graphfeed.tables.origins import NamedTable
from graphfeed.tables.problems import Problems
from graphfeed.tables.sources import Chunk, Source
from graphfeed.tables.specs import Table
from graphfeed.tables.workspace import Workspace


def _stacked(columns: list[Column], names: list[Name], dtype: np.dtype[Any] | None) -> Column:
    arrays = [np.asarray(column.values) for column in columns]
    for name, array in zip(names, arrays, strict=True):
        if array.ndim != 1 or array.dtype.kind not in "biufV":
            raise ValueError(
                f"column {name!r} does not hold single numbers, so it cannot be stacked"
            )
    floats = any(array.dtype.kind == "f" for array in arrays)
    dtype = dtype or (FLOAT32 if floats else np.result_type(*arrays))
    for at, (name, array) in enumerate(zip(names, arrays, strict=True)):
        arrays[at], lost = narrowed(array, dtype)
        if array.dtype.kind in "iu":
            lost |= narrowed(arrays[at], array.dtype)[0] != array
        if lost.any():
            raise ValueError(
                f"column {name!r} holds {array[lost][0]}, which a {dtype} stack would change; "
                "give the stack a dtype"
            )
    matrix = np.stack(arrays).T
    if all(column.valid is None for column in columns):
        return Column.of(np.ascontiguousarray(matrix))
    full = np.ones(len(matrix), bool)
    valid = np.stack([full if column.valid is None else column.valid for column in columns], 1)
    if matrix.dtype.kind in "fV":
        return Column.of(np.ascontiguousarray(np.where(valid, matrix, matrix.dtype.type(np.nan))))
    return Column.of(np.ascontiguousarray(matrix), valid)


def make_column(name: str, field: Field, problems: Problems, required: bool = False) -> Column:
    """The column of a field that reads the table of `problems`. `required` refuses empty cells."""
    source = problems.source
    names = field.sources
    is_stack = isinstance(field.source, list)
    converters = []
    for column_name in names:
        converter = Converter(column_name, field, problems, required)
        if is_stack and converter.kind in ("text", "category"):  # such as 007, or a bad cell
            converter = Converter(column_name, replace(field, kind="number"), problems, required)
        converters.append(converter)

    def convert(chunk: Chunk) -> Column:
        columns = [converter.convert(chunk, at) for at, converter in enumerate(converters)]
        return _stacked(columns, names, field.dtype) if is_stack else columns[0]

    chunks = source.counted_chunks(f"Column {name}", names)
    column = concat_columns(map(convert, chunks), source.workspace.space)
    problems.settle()
    return column


def make_unnamed_column(name: str, field: Field, problems: Problems) -> Column:
    """A column that was taken by default. It becomes text sooner than have a row dropped."""
    source = problems.source
    assert problems.dropped is not None
    bad = source.workspace.space.allocate(source.rows, np.dtype(bool))
    own = Problems(source, bad)
    own.no_edge = problems.no_edge
    column = make_column(name, field, own)
    if any((bad[rows] & ~problems.dropped[rows]).any() for rows in pieces(source.rows)):
        return make_column(name, replace(field, kind="text"), own)
    return column


def read_beside(
    name: str, field: Field, rows: int, workspace: Workspace, table: NamedTable
) -> Column:
    """The column of a field that has a file of its own."""
    assert field.file is not None
    path = workspace.home / Path(str(field.file)).expanduser()
    if path.suffix.lower() == ".npy":
        column = _read_npy(path, field.dtype, workspace).replace(origins=table.whole())
    else:
        names = replace(field, file=None).sources or [0]
        source = Source(Table(path), names, f"column {name!r}", workspace)
        if source.rows < rows:  # a blank row is a missing value here
            source = Source(Table(path), names, f"column {name!r}", workspace, blanks=True)
        field = replace(field, file=None)
        if field.source is None:  # all of the file's columns, stacked if there are several
            width = len(source.parts[0].types)
            field = replace(field, source=list(range(width)) if width > 1 else 0)
        with source.reading_in_groups(field.sources):
            column = make_column(name, field, Problems(source))
        column = column.replace(origins=table.origins(source, field.sources))
    if len(column) != rows:
        raise ValueError(
            f"{path} has {len(column):,} rows for a table of {rows:,}; give one for each"
        )
    return column


def _read_npy(path: Path, dtype: np.dtype[Any] | None, workspace: Workspace) -> Column:
    array: Any = open_npy(path)
    if not array.ndim or not len(array):
        return Column.of(as_dense(array, str(path)))

    with path.open("rb") as file:  # as our own map, which a worker can pass on and release
        data = mapped(file)[array.offset :]
    array = np.ndarray(
        array.shape, array.dtype, data, order="C" if array.flags.c_contiguous else "F"
    )

    def piece(rows: slice) -> Column:
        part = as_dense(array[rows], str(path))
        if dtype is None:
            return Column.of(part)
        cast, lost = narrowed(part, dtype)
        refuse(part, lost, str(path), f"it does not fit {dtype}", rows.start)
        return Column.of(cast)

    as_stored = dtype is None and array.flags.c_contiguous and array.dtype.isnative
    if workspace.space.folder and as_stored:
        return piece(slice(None))  # goes from its own file straight into the store
    steps = pieces(len(array), workspace.rows_a_chunk(row_width(array)))
    return concat_columns(map(piece, steps), workspace.space)
