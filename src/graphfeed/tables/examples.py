"""Read a task's examples from a table of keys, cut-off times and labels."""

from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from graphfeed.arrays.checks import listed
from graphfeed.arrays.columns import Column
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.tables.build import from_tables
from graphfeed.tables.field_spec import Field, FieldKind
from graphfeed.tables.specs import NodeTable, Table

UUID_BYTES = 16
KINDS: dict[str, FieldKind] = {"text": "text", "bytes": "text", "date": "time", "time": "time"}


class Examples(NamedTuple):
    """A row for each of the table's."""

    ids: Array
    times: Any  # None if no column is named for them
    labels: Column | None


def read_examples(
    table: Any, name: str, nodes: NodeSet, key: list[str], time: str | None, labels: Any
) -> Examples:
    """The examples of the node set `name`. The last three arguments name the table's columns."""
    kinds = _key_kinds(nodes)
    if len(key) != len(kinds):
        raise ValueError(
            f"key names {len(key)} columns, and the key of {name!r} has {len(kinds)}: "
            f"{listed(nodes.key_names or ['key'])}; give as many, in that order"
        )
    fields = {f"key {at}": Field(column, kind=kinds[at]) for at, column in enumerate(key)}
    if time is not None:
        fields["time"] = Field(time, kind="time")
    if labels is not None:
        fields["labels"] = labels if isinstance(labels, Field) else Field(labels)
    given = table if isinstance(table, Table) else Table(table)
    options: dict[str, Any] = {**vars(given), "columns": fields}
    # Under the set's own name, labels count as a copy of what the set has from such a column.
    rows = from_tables({name: NodeTable(**options)}).nodes[name]
    parts = [_key_part(rows.column(f"key {at}"), column) for at, column in enumerate(key)]
    if nodes.key_kinds or isinstance(_first_key(nodes), Ragged):
        holds_text = [kind == "text" for kind in nodes.key_kinds or [_first_key(nodes).kind]]
        pairs = zip(parts, holds_text, strict=True)
        parts = [_uuids_as_text(part) if is_text else part for part, is_text in pairs]
    if len(parts) > 1:
        ids = nodes.lookup(dict(zip(nodes.key_names, parts, strict=True)))
    else:
        ids = parts[0] if _first_key(nodes) is None else nodes.lookup(parts[0])
    times = None if time is None else rows["time"]
    return Examples(ids, times, None if labels is None else rows.column("labels"))


def _first_key(nodes: NodeSet) -> Any:
    """None if the set has no keys. A store reads no others for this."""
    return nodes.keys_of(np.arange(min(nodes.size, 1)))


def _key_kinds(nodes: NodeSet) -> list[FieldKind]:
    """How to read each column of a key, so that it compares with the set's own."""
    if nodes.key_kinds:
        return [KINDS.get(kind, "number") for kind in nodes.key_kinds]
    return ["text" if isinstance(_first_key(nodes), Ragged) else "number"]


def _uuids_as_text(keys: Any) -> Any:
    """Frames and Parquet files hold a UUID as 16 bytes, where a database's graph has its text."""
    if isinstance(keys, Ragged) and keys.kind == "bytes" and (keys.lengths == UUID_BYTES).all():
        cells = keys.tolist()
        if not all(cell.isascii() for cell in cells):  # or else they are text already
            return [str(UUID(bytes=cell)) for cell in cells]
    return keys


def _key_part(column: Column, name: str) -> Any:
    present = column.present()
    if not present.all():
        raise ValueError(f"row {present.argmin() + 1:,} has no {name!r}; give every example a key")
    values = column.values
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":  # as pandas makes of integers
        is_whole = (values == values.round()) & (abs(values) < 2**53)
        if not is_whole.all():
            raise ValueError(f"{name!r} holds {values[is_whole.argmin()]}; give whole numbers")
        return values.astype(np.int64)
    return values
