"""Copy a table out of its database, and describe the copy to the table builder."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from graphfeed.tables.databases.catalog import Database
from graphfeed.tables.databases.choices import ChosenTable, Names
from graphfeed.tables.field_spec import Field
from graphfeed.tables.parts import staged_part
from graphfeed.tables.specs import BadRows, NodeTable
from graphfeed.tables.workspace import Workspace


def copy_table(database: Database, table: ChosenTable, workspace: Workspace) -> pa.Table:
    """The rows, in memory or in a mapped scratch file. It completes the table's fields."""
    rows = database.read(table.query())
    part = staged_part(table.name, rows.schema, rows.batches, workspace)
    chunks = part.read(list(range(len(rows.schema))))
    batches = [pa.RecordBatch.from_arrays(chunk, schema=rows.schema) for chunk in chunks]
    cells = pa.Table.from_batches(batches, rows.schema)
    table.fields = {name: _completed(field, rows.fields) for name, field in table.fields.items()}
    if table.time is not None:
        table.time = _completed(table.time, rows.fields)
    for at, column in enumerate(rows.schema):
        is_time = column.name == table.time_column or column.name in table.declared.dates
        # Without a value to go by, the builder would take text for integer times.
        if is_time and pa.types.is_string(column.type) and cells[at].null_count == len(cells):
            cells = cells.set_column(at, column.name, cells[at].cast(pa.timestamp("us")))
    return cells


def _completed(field: Field, found: Mapping[str, Field]) -> Field:
    """The user's field, or what the database suggests where the user gives no reading."""
    suggested = found.get(field.source) if isinstance(field.source, str) else None
    if suggested is None or field.unit or field.format or field.sep or field.dtype is not None:
        return field
    if field.kind not in (None, suggested.kind):
        return field
    return replace(suggested, source=field.source)


def node_table(
    table: ChosenTable, cells: pa.Table, chosen: Mapping[str, ChosenTable], bad_rows: BadRows
) -> NodeTable:
    """The node table of a copy."""
    links: dict[Any, Any] = {}
    for columns, (parent, targets) in table.links.items():
        names_its_key = targets == chosen[parent].key
        target = parent if names_its_key else (parent, _one_or_all(targets))
        links[_one_or_all(columns)] = target
    return NodeTable(
        cells,
        _one_or_all(table.key) or None,
        columns=table.fields,
        links=links,
        time=table.time,
        missing_time=table.missing_time,
        inherit_time=table.inherits,
        bad_rows=bad_rows,
        size=len(cells),  # so a last row called Total is a row like the others
    )


def _one_or_all(names: Names) -> Any:
    return names[0] if len(names) == 1 else names
