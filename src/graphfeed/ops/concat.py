"""Many graphs as the components of one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import with_shifted_refs
from graphfeed.graph.rows import Rows
from graphfeed.ops.regroup import regroup

ROLES = ("time", "refs", "src_set", "dst_set", "reverse", "undirected")


def concat(given: Iterable[Graph]) -> Graph:
    """The graphs' components, in order. All must have the same sets, columns and roles."""
    graphs = list(given)
    if not graphs or not all(isinstance(graph, Graph) for graph in graphs):
        raise TypeError("Graph.concat takes one or more graphs")
    graphs = [regroup(graph) for graph in graphs]
    first = graphs[0]
    _check_alike([(list(g.nodes), sorted(g.edges)) for g in graphs], "the sets")
    tables: dict[str, list[Any]] = {name: [g.nodes[name] for g in graphs] for name in first.nodes}
    tables |= {name: [g.edges[name] for g in graphs] for name in first.edges}
    counts = {
        name: np.array([rows.size for rows in parts], INT64) for name, parts in tables.items()
    }
    starts = {name: offsets_of(each)[:-1] for name, each in counts.items()}
    sets: dict[str, Any] = {}
    for name, parts in tables.items():
        _check_alike(
            [[getattr(rows, role, None) for role in ROLES] for rows in parts],
            f"the roles in {name!r}",
        )
        like, sizes = parts[0], np.concatenate([rows.sizes for rows in parts])
        options: dict[str, Any] = {
            "data": _columns(parts, repr(name)),
            "time": like.time,
            "sizes": sizes,
            "refs": like.refs,
        }
        if not isinstance(like, EdgeSet):
            rows: Rows = NodeSet(int(counts[name].sum()), **options).replace(keys=_keys(parts))
        elif like.reverse_of is None:
            src, dst = (
                np.concatenate([getattr(rows, end) for rows in parts])
                + starts[of].repeat(counts[name])
                for end, of in (("src", like.src_set), ("dst", like.dst_set))
            )
            rows = EdgeSet(
                like.src_set,
                src,
                like.dst_set,
                dst,
                reverse=like.reverse,
                undirected=like.undirected,
                **options,
            )
        else:
            continue
        sets[name] = with_shifted_refs(rows, starts, counts[name])
    nodes = {name: sets.pop(name) for name in first.nodes}
    return Graph(nodes, sets, _columns([graph.context for graph in graphs], "the context"))


def _check_alike(values: list[Any], what: str) -> None:
    for at, value in enumerate(values):
        if value != values[0]:
            raise ValueError(f"graph {at} differs from graph 0 in {what}: {value} and {values[0]}")


def _columns(parts: list[Any], what: str) -> dict[str, Column]:
    _check_alike([sorted(rows) for rows in parts], f"the columns of {what}")
    return {
        name: joined_columns([rows.column(name) for rows in parts], f"column {name!r} of {what}")
        for name in parts[0]
    }


def joined_columns(columns: list[Column], what: str) -> Column:
    """One column for each graph, end to end. One without rows may be of any kind."""
    filled = {at: column for at, column in enumerate(columns) if len(column)} or {0: columns[0]}
    first, like = next(iter(filled.items()))
    for at, column in filled.items():
        if column.layout() != like.layout():
            raise ValueError(
                f"{what} is {like.describe()} in graph {first} and {column.describe()} in graph "
                f"{at}; "
                "give it one dtype and shape"
            )
        if column.vocabulary is not like.vocabulary and _listed(column) != _listed(like):
            raise ValueError(f"{what} has another vocabulary in graph {at} than in graph {first}")
    return concat_columns(filled.values(), Space())


def _listed(column: Column) -> Any:
    return None if column.vocabulary is None else column.vocabulary.tolist()


def _keys(parts: list[Any]) -> Any:
    """Keys may repeat from one graph to the next; only `lookup` minds."""
    if any(rows.keys is None for rows in parts):
        return None
    return joined_columns([Column.of(rows.keys) for rows in parts], "the keys").values
