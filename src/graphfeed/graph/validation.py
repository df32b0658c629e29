"""Check that sets fit together as one graph."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.checks import as_rows, named, refuse
from graphfeed.arrays.columns import Column, as_columns
from graphfeed.arrays.dense import INT64, frozen, pieces
from graphfeed.arrays.times import check_same_kind
from graphfeed.graph.refs import check_refs
from graphfeed.graph.sets import Context, EdgeSet, NodeSet, Rows

Set = TypeVar("Set", bound=Rows)
_INDEX_FIELDS = ("_in", "_out", "_views")


def bind(
    given_nodes: Any, given_edges: Any, given_context: Any
) -> tuple[dict[str, NodeSet], dict[str, EdgeSet], Rows]:
    """Checked node sets, edge sets (derived ones too) and context."""
    nodes = _as_sets(given_nodes, NodeSet, "nodes")
    declared = _as_sets(given_edges, EdgeSet, "edges")
    count = _count_components(nodes, declared)
    edges: dict[str, EdgeSet] = {}
    for name, edge_set in declared.items():
        base = declared.get(edge_set.reverse_of or "")
        if base is not None and base.reverse == name:
            continue  # derived again from its base
        bound = _bind_edges(name, edge_set, nodes, count)
        _add(edges, name, bound, nodes)
        if bound.reverse is not None:
            _add(edges, bound.reverse, bound.mirrored(name), nodes)
    sets: dict[str, Rows] = {**nodes, **edges}
    for name, rows in sets.items():
        for column, target in rows.refs.items():
            check_refs(f"{name}[{column!r}]", rows, column, named(sets, target, "set"), target)
    check_same_kind({repr(name): rows[rows.time].dtype for name, rows in sets.items() if rows.time})
    if isinstance(given_context, Rows):
        given_context = given_context.columns
    columns = as_columns(given_context, count, "the context, with a row per component,")
    return nodes, edges, context_of(columns, count)


def context_of(columns: dict[str, Column], count: int, **fields: Any) -> Rows:
    """A context table: each row is a component."""
    return Context.assemble({}, size=count, num_components=count, _columns=columns, **fields)


def _as_sets(sets: Any, kind: type[Set], what: str) -> dict[str, Set]:
    if sets is None:
        return {}
    if not isinstance(sets, Mapping):
        raise TypeError(f"{what} is a {type(sets).__name__}; give {{name: {kind.__name__}}}")
    for name, value in sets.items():
        if not isinstance(name, str) or not isinstance(value, kind):
            raise TypeError(
                f"{what}[{name!r}] is a {type(value).__name__}; "
                f"give a {kind.__name__} under a string"
            )
    return dict(sets)


def _add(edges: dict[str, EdgeSet], name: str, edge_set: EdgeSet, nodes: Mapping[str, Any]) -> None:
    if name in edges or name in nodes:
        raise ValueError(f"two sets are called {name!r}; give each set a name of its own")
    edges[name] = edge_set


def _count_components(nodes: dict[str, NodeSet], edges: dict[str, EdgeSet]) -> int:
    counts = {name: rows.num_components for name, rows in nodes.items()}
    for name, rows in edges.items():
        if rows.num_components != 1 or "sizes" in vars(rows):
            counts[name] = rows.num_components
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
        raise ValueError(f"the sets differ in components ({found}); give sizes of one length")
    return next(iter(counts.values()), 1)


def _bind_edges(name: str, edges: EdgeSet, nodes: dict[str, NodeSet], count: int) -> EdgeSet:
    ends = {"src": edges.src_set, "dst": edges.dst_set}
    src_nodes, dst_nodes = (named(nodes, end_set, "node set") for end_set in ends.values())
    if edges.shape != (src_nodes.size, dst_nodes.size):
        narrowed = {
            end: frozen(as_rows(getattr(edges, end), nodes[of].size, f"{name}.{end}", repr(of)))
            for end, of in ends.items()
        }
        unindexed = {key: value for key, value in vars(edges).items() if key not in _INDEX_FIELDS}
        makers = {key: maker for key, maker in edges._makers.items() if key not in _INDEX_FIELDS}
        fields = {**unindexed, **narrowed, "shape": (src_nodes.size, dst_nodes.size)}
        edges = EdgeSet.assemble(makers, **fields)
    if edges.reverse_of is not None:
        edges = edges.replace(reverse_of=None)
    if count == 1:
        return edges
    sized = edges.num_components == count
    sizes, last = np.zeros(count, INT64), 0
    for rows in pieces(edges.size):
        src, dst = edges.src[rows], edges.dst[rows]
        homes = src_nodes.component_of(src)
        mend = "it is in another component than the edge's src; ids count through the whole set"
        refuse(dst, dst_nodes.component_of(dst) != homes, f"{name}.dst", mend, rows.start)
        if sized:
            mend = "the edge's sizes put it in another component; ids count through the whole set"
            wrong = homes != edges.component_of(np.arange(rows.start, rows.stop))
        else:
            mend, wrong = "list the edges component by component", np.diff(homes, prepend=last) < 0
        refuse(src, wrong, f"{name}.src", mend, rows.start)
        np.add.at(sizes, homes, 1)
        last = homes[-1]
    return edges if sized else edges.replace(sizes=frozen(sizes), num_components=count)
