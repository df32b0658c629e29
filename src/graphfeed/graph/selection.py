"""Which columns a batch carries, planned once a task."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from graphfeed.graph.checks import named
from graphfeed.graph.columns import Column, take_columns
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import Rows
from graphfeed.kernels.jit import Array


class Chosen(NamedTuple):
    """The chosen columns of one table, and the table's roles that they fill."""

    columns: dict[str, Column]
    roles: dict[str, Any]
    held: bool  # whether any has a holder

    def take(self, rows: Array) -> dict[str, Column]:
        """Those columns at these rows."""
        if self.held:
            return take_columns(self.columns, rows)
        columns = {}
        for name, column in self.columns.items():  # quicker than a comprehension on Python 3.11
            columns[name] = column.take(rows)
        return columns


class Selection:
    """The chosen columns of each set, and of the context.

    `columns` lists names, wherever they occur, or is `{set: names}`. None takes all but `withheld`.
    """

    def __init__(self, graph: Graph, columns: Any, withheld: Collection[str] = ()) -> None:
        tables: dict[str, Rows] = {"context": graph.context, **graph.sets}
        if isinstance(columns, Mapping):
            wanted = {}
            for name, names in columns.items():
                rows = named(tables, name, "set")
                wanted[id(rows)] = _known(names, dict.fromkeys(rows), f"column in {name!r} called")
        else:
            everywhere = dict.fromkeys(
                n for rows in (graph.context, *tables.values()) for n in rows
            )
            names = everywhere.keys() - set(withheld)
            if columns is not None:
                names = _known(columns, everywhere, "column")
            wanted = {id(rows): names for rows in (graph.context, *tables.values())}
        self.context = _choose(graph.context, wanted.get(id(graph.context), ()))
        self.sets = {n: _choose(rows, wanted.get(id(rows), ())) for n, rows in graph.sets.items()}
        self.has_refs = any("refs" in chosen.roles for chosen in self.sets.values())


def _known(names: Any, options: Mapping[str, None], kind: str) -> set[str]:
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, Iterable):
        raise TypeError(f"columns is {names!r}; give a list of names, or {{set: names}}")
    names = list(names)
    for name in names:
        named(options, name, kind)
    return set(names)


def _choose(rows: Rows, names: Collection[str]) -> Chosen:
    roles: dict[str, Any] = {}
    if rows.time in names:
        roles["time"] = rows.time
    if refs := {name: target for name, target in rows.refs.items() if name in names}:
        roles["refs"] = refs
    columns = {name: rows.column(name) for name in rows if name in names}
    return Chosen(columns, roles, any(column.holder for column in columns.values()))
