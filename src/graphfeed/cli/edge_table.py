"""The flags of `graphfeed build` that describe one edge table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import graphfeed as gf
from graphfeed.arrays.checks import UnknownNameError
from graphfeed.arrays.dense import pieces
from graphfeed.remote.url import Location
from graphfeed.tables.column_names import Name, default_name


@dataclass(frozen=True)
class ColumnFlags:
    """The flags that name columns, as they were typed."""

    src: str | None
    dst: str | None
    time: str | None
    relation: str | None
    columns: str | None
    time_format: str | None
    no_header: bool

    def arguments(self) -> dict[str, Any]:
        """What was given of `EdgeTable`'s arguments, but for the two ends."""
        found: dict[str, Any] = {}
        if self.time is not None:
            found["time"] = self._column(self.time)
        if self.time_format is not None:
            if self.time is None:
                raise ValueError("--time-format needs --time")
            found["time"] = gf.Field(found["time"], format=self.time_format)
        if self.relation is not None:
            found["relation"] = self._column(self.relation)
        if self.columns is not None:
            entries = [entry.strip() for entry in self.columns.split(",") if entry.strip()]
            found["columns"] = dict(map(self._typed_column, entries))
        return found

    def ends(self) -> list[str]:
        """Which of `src` and `dst` were given."""
        return [end for end in ("src", "dst") if getattr(self, end) is not None]

    def given_besides(self) -> list[str]:
        """The names of the flags that were given, and that `arguments` does not hold."""
        return [*self.ends(), "no_header"] if self.no_header else self.ends()

    def end(self, text: str) -> tuple[str, Name]:
        """`user:user_id` as a node set and a column. A column alone is for the set `"node"`."""
        node_set, _, column = text.partition(":")
        if node_set and column:
            return node_set, self._column(column)
        return "node", self._column(text)

    def _typed_column(self, entry: str) -> tuple[str, gf.Field]:
        """`stars`, `zip:text` or `price:float32` as a name and a field."""
        name, _, kind = entry.rpartition(":") if ":" in entry else (entry, "", "")
        source = self._column(name)
        name = default_name(source)
        field = gf.Table(columns={name: kind}).columns[name] if kind else gf.Field()
        return name, replace(field, source=source)

    def _column(self, name: str) -> Name:
        if self.no_header and not name.isdecimal():
            raise ValueError(f"with --no-header a column is a position from 0, not {name!r}")
        return int(name) if self.no_header else name


def build_edge_table(
    path: Location, flags: ColumnFlags, table: dict[str, Any], options: dict[str, Any]
) -> gf.Graph:
    """The graph of one table. `table` holds the other arguments of its `EdgeTable`."""
    assert flags.src is not None and flags.dst is not None

    def build(src: Any, dst: Any) -> gf.Graph:
        return gf.from_tables(edges={"edge": gf.EdgeTable(path, src, dst, **table)}, **options)

    if ":" in flags.src + flags.dst and not flags.no_header:
        try:
            return build(flags.src, flags.dst)  # a header's own names may hold colons
        except UnknownNameError as error:
            if not any(repr(end) in str(error) for end in (flags.src, flags.dst) if ":" in end):
                raise
    return build(flags.end(flags.src), flags.end(flags.dst))


def count_shared_keys(graph: gf.Graph) -> int:
    """The nodes that are both a source and a destination, in a graph of one node set."""
    is_src = np.zeros(graph.node.size, bool)
    is_dst = np.zeros(graph.node.size, bool)
    for edges in graph.edges.values():
        if edges.reverse_of:
            continue
        for rows in pieces(edges.size):
            is_src[edges.src[rows]] = True
            is_dst[edges.dst[rows]] = True
    return int(np.count_nonzero(is_src & is_dst))
