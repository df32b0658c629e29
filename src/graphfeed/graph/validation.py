"""Check that sets fit together as one graph."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.checks import as_rows, named, refuse
from graphfeed.arrays.columns import as_columns
from graphfeed.arrays.dense import INT64, frozen, pieces
from graphfeed.arrays.times import check_same_kind
from graphfeed.graph.aliases import Aliases
from graphfeed.graph.edges import EdgeSet, Indexes
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.refs import check_refs
from graphfeed.graph.rows import Context, Rows

Set = TypeVar("Set", bound=Rows)


class Tables(NamedTuple):
    """All of a graph's tables."""

    nodes: dict[str, NodeSet]
    edges: dict[str, EdgeSet]
    context: Context


def validated(given_nodes: Any, given_edges: Any, given_context: Any) -> Tables:
    """Checked node sets, edge sets (derived ones too) and context."""
    nodes = as_sets(given_nodes, NodeSet, "nodes")
    declared = as_sets(given_edges, EdgeSet, "edges")
    count = _count_components(nodes, declared)
    edges = checked_edge_sets(declared, nodes, count)
    sets: dict[str, Rows] = {**nodes, **edges}
    check_all_refs(sets, sets)
    check_same_kind(time_dtypes(sets))
    if isinstance(given_context, Rows):
        given_context = given_context.unread_columns()
    columns = as_columns(given_context, count, "the context, with a row per component,")
    return with_marked_aliases(Tables(nodes, edges, Context.of(count, columns)))


def with_marked_aliases(tables: Tables) -> Tables:
    """The tables, in which columns that are one array have a common origin."""
    aliases = Aliases({"context": tables.context, **tables.nodes, **tables.edges})
    return Tables(
        {name: aliases.marked(rows) for name, rows in tables.nodes.items()},
        {name: aliases.marked(rows) for name, rows in tables.edges.items()},
        aliases.marked(tables.context),
    )


def checked_edge_sets(
    declared: Mapping[str, EdgeSet], nodes: Mapping[str, NodeSet], num_components: int
) -> dict[str, EdgeSet]:
    """The edge sets, checked against these nodes; each is followed by its reverse."""
    _count_components(nodes, declared)
    edges: dict[str, EdgeSet] = {}
    for name, edge_set in declared.items():
        base = declared.get(edge_set.reverse_of or "")
        if base is not None and base.reverse == name:
            continue  # derived again from its base
        checked = _checked_edges(name, edge_set, nodes, num_components)
        _add(edges, name, checked, nodes)
        if checked.reverse is not None:
            _add(edges, checked.reverse, checked.mirrored(name), nodes)
    return edges


def check_all_refs(tables: Mapping[str, Rows], sets: Mapping[str, Rows]) -> None:
    """Check each column of refs in `tables` against the one of `sets` that it points at."""
    for name, rows in tables.items():
        for column, target in rows.refs.items():
            check_refs(f"{name}[{column!r}]", rows, column, named(sets, target, "set"), target)


def time_dtypes(sets: Mapping[str, Rows]) -> dict[str, np.dtype[Any]]:
    """The dtype of each time column, by its set's name in quotes. No column is read."""
    return {
        repr(name): rows.unread_columns()[rows.time].values.dtype
        for name, rows in sets.items()
        if rows.time
    }


def as_sets(sets: Any, kind: type[Set], what: str) -> dict[str, Set]:
    """Sets of one kind, by name."""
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
    return {str(name): value for name, value in sets.items()}


def _add(edges: dict[str, EdgeSet], name: str, edge_set: EdgeSet, nodes: Mapping[str, Any]) -> None:
    if name in edges or name in nodes:
        raise ValueError(f"two sets are called {name!r}; give each set a name of its own")
    edges[name] = edge_set


def _count_components(nodes: Mapping[str, NodeSet], edges: Mapping[str, EdgeSet]) -> int:
    counts = {name: rows.num_components for name, rows in nodes.items()}
    for name, rows in edges.items():
        if rows.num_components != 1 or rows.was_given("sizes"):
            counts[name] = rows.num_components
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
        raise ValueError(f"the sets differ in components ({found}); give sizes of one length")
    return next(iter(counts.values()), 1)


def _checked_edges(name: str, edges: EdgeSet, nodes: Mapping[str, NodeSet], count: int) -> EdgeSet:
    src_nodes = named(nodes, edges.src_set, "node set")
    dst_nodes = named(nodes, edges.dst_set, "node set")
    shape = src_nodes.size, dst_nodes.size
    if edges.shape != shape:
        src = as_rows(edges.src, src_nodes.size, f"{name}.src", repr(edges.src_set))
        dst = as_rows(edges.dst, dst_nodes.size, f"{name}.dst", repr(edges.dst_set))
        edges = edges.replace(src=frozen(src), dst=frozen(dst), shape=shape, indexes=Indexes())
    if edges.reverse_of is not None:  # its base is not in this graph
        edges = edges.replace(reverse_of=None)
    return edges if count == 1 else _in_components(name, edges, src_nodes, dst_nodes)


def _in_components(name: str, edges: EdgeSet, src_nodes: NodeSet, dst_nodes: NodeSet) -> EdgeSet:
    """The edges, each seen to stay within one component, and with their sizes."""
    count = src_nodes.num_components
    has_sizes = edges.num_components == count
    if not has_sizes and src_nodes.interleaved:  # a sampled batch's, whose edges need no order
        component = src_nodes.component_of(edges.src)
        edges = edges.replace(component=component, num_components=count, interleaved=True)
        has_sizes = True
    sizes = np.zeros(count, INT64)
    last = 0
    for rows in pieces(edges.size):
        src = edges.src[rows]
        dst = edges.dst[rows]
        components = src_nodes.component_of(src)
        mend = "it is in another component than the edge's src; ids count through the whole set"
        refuse(dst, dst_nodes.component_of(dst) != components, f"{name}.dst", mend, rows.start)
        if has_sizes:
            mend = "the edge's sizes put it in another component; ids count through the whole set"
            wrong = components != edges.component_of(np.arange(rows.start, rows.stop))
        else:
            mend = (
                "list the edges component by component, as "
                "np.argsort(nodes.component[src], kind='stable') orders them"
            )
            wrong = np.diff(components, prepend=last) < 0
        refuse(src, wrong, f"{name}.src", mend, rows.start)
        np.add.at(sizes, components, 1)
        last = components[-1]
    return edges if has_sizes else edges.replace(sizes=frozen(sizes), num_components=count)
