"""Tables that are Python objects: pandas, Polars and Arrow frames, and dicts of arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from graphfeed.tables.cells import naming
from graphfeed.tables.column_names import Name
from graphfeed.tables.delimited import fold
from graphfeed.tables.parts import Part, part_in_memory, staged_part
from graphfeed.tables.specs import Table, may_be_searched_for_dates
from graphfeed.tables.workspace import Workspace


def frame_part(table: Table, wanted: list[Name], label: str, workspace: Workspace) -> Part:
    """The part of a table whose source is a frame."""
    frame = table.source
    if hasattr(frame, "iloc"):
        _refuse_doubtful_positions(frame, wanted, label)
        if table.columns is not None:
            frame = _only_wanted(frame, [*wanted, *_may_hold_dates(frame, table)])
        if any(frame.index.names):
            with naming(label):  # or an index such as 1, 2, 3 would be left out, as a range
                frame = pa.Table.from_pandas(frame, preserve_index=True)
    elif isinstance(frame, Mapping):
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
    if hasattr(frame, "__len__") and not workspace.space.shared:  # in memory already
        return part_in_memory(label, reader.read_all(), workspace)
    return staged_part(label, reader.schema, reader, workspace)


def _refuse_doubtful_positions(frame: Any, wanted: list[Name], label: str) -> None:
    positions: dict[Any, int] = {}
    for at, column in enumerate(frame.columns):
        positions.setdefault(column, at)
    for name in wanted:
        if isinstance(name, int) and positions.get(name, name) != name:
            raise ValueError(
                f"in {label}, {name} is both a position and another column's label; "
                f"give labels as strings, such as '{name}'"
            )


def _may_hold_dates(frame: Any, table: Table) -> list[str]:
    """The columns of a pandas frame to look over before it inherits a time. Arrow reads these."""
    if not may_be_searched_for_dates(table):
        return []
    from pandas.api.types import infer_dtype  # type: ignore[import-untyped]

    kinds = "string", "categorical", "date", "datetime"
    return [
        str(label)
        for label, cells in frame.loc[:, ~frame.columns.duplicated(keep=False)].items()
        if cells.dtype.kind in "Mif" or infer_dtype(cells) in kinds
    ]


def _only_wanted(frame: Any, wanted: list[Name]) -> Any:
    """A pandas frame less its other columns: it converts them all to Arrow, or fails."""
    if any(isinstance(name, int) for name in wanted):  # positions count every column
        return frame
    names = {fold(str(name)) for name in wanted}
    kept = [label for label in frame.columns if fold(str(label)) in names]
    found = {fold(str(label)) for label in (*kept, *frame.index.names)}
    return frame[kept] if names <= found else frame  # the error for a wrong name lists them all


def _as_cells(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values
