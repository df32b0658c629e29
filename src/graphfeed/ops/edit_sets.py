"""Add, replace and drop whole edge sets."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.columns import Column, take_columns
from graphfeed.arrays.times import check_same_kind, finest
from graphfeed.graph.batch import Batch
from graphfeed.graph.directions import directed_sets
from graphfeed.graph.edges import EdgeSet, Indexes
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.triplet_set import FIRST, SECOND, TRIPLET, edge_set_with_triplets
from graphfeed.graph.validation import as_sets, check_all_refs, checked_edge_sets, time_dtypes
from graphfeed.ops.arguments import check_unpadded

AnyBatch = TypeVar("AnyBatch", bound=Batch)


def with_edges(graph: AnyGraph, given: Mapping[str, EdgeSet | None]) -> AnyGraph:
    """See `Graph.with_edges`."""
    check_unpadded(graph, "with_edges")
    if not isinstance(given, Mapping):
        raise TypeError(f"edges is a {type(given).__name__}; give {{name: gf.EdgeSet(...)}}")
    declared = _declared(graph, given)
    graph = _without_old_triplets(graph, given)
    if isinstance(graph, Batch):
        declared = _sorted_by_component(graph, declared)
    added = checked_edge_sets(declared, graph.nodes, graph.num_components)
    staying = _staying(graph, given)
    for name in added.keys() & staying.keys():
        raise ValueError(
            f"a new set's reverse is called {name!r}, as another set is; give it a name of its "
            f"own, or drop the other with {{{name!r}: None}}"
        )
    # A replaced set keeps its place.
    unordered = staying | added
    edges = {name: unordered[name] for name in graph.edges if name in unordered} | added

    sets: dict[str, Rows] = {**graph.nodes, **edges}
    _check_old_refs(graph, {**graph.nodes, **staying}, edges)
    check_all_refs(added, sets)
    check_same_kind(time_dtypes(sets))
    if isinstance(graph, Batch):
        return _batch_with(graph, edges, added)
    # A back end knows the edges as they are stored.
    return graph.replace(edges=edges, backend=None)


def _without_old_triplets(graph: AnyGraph, given: Mapping[str, EdgeSet | None]) -> AnyGraph:
    """Triplets go with the edges that they pair."""
    name = edge_set_with_triplets(graph.nodes, graph.edges)
    if name is None or not {name, graph.edges[name].reverse_of} & given.keys():
        return graph
    if _same_rows(graph.edges[name], given.get(name)):
        return graph
    return graph.with_columns({TRIPLET: {FIRST: None, SECOND: None}})


def _declared(graph: Graph, given: Mapping[str, EdgeSet | None]) -> dict[str, EdgeSet]:
    """The new sets. One that replaces a set with a reverse takes that reverse over."""
    for name, edges in given.items():
        if edges is None:
            named(graph.edges, name, "edge set")
    declared = as_sets({n: each for n, each in given.items() if each is not None}, EdgeSet, "edges")
    for name, edges in declared.items():
        reverse = graph.edges[name].reverse if name in graph.edges else None
        if reverse is not None and reverse not in given and edges.reverse is None:
            declared[name] = edges.replace(reverse=reverse)
    return declared


def _sorted_by_component(batch: Batch, declared: Mapping[str, EdgeSet]) -> dict[str, EdgeSet]:
    """The new sets, listed graph by graph where the batch's nodes are."""
    tables = [*batch.sets.values(), *declared.values()]
    pointed_at = {target for table in tables for target in table.refs.values()}
    in_order = dict(declared)
    for name, edges in declared.items():
        sources = named(batch.nodes, edges.src_set, "node set")
        has_order = edges.num_components > 1 or {name, edges.reverse} & pointed_at
        if batch.num_components == 1 or sources.interleaved or has_order:
            continue
        components = sources.offsets.searchsorted(edges.src, "right")
        if (np.diff(components) < 0).any():
            rows = components.argsort(kind="stable")
            in_order[name] = edges.replace(
                columns=take_columns(edges.columns, rows),
                src=edges.src[rows],
                dst=edges.dst[rows],
                indexes=Indexes(),
            )
    return in_order


def _staying(graph: Graph, given: Mapping[str, EdgeSet | None]) -> dict[str, EdgeSet]:
    """The old sets that stay. A reverse goes with its base, but a base outlives its reverse."""
    staying = {}
    for name, edges in graph.edges.items():
        if name in given or edges.reverse_of in given:
            continue
        staying[name] = edges.replace(reverse=None) if edges.reverse in given else edges
    return staying


def _check_old_refs(graph: Graph, tables: Mapping[str, Rows], edges: Mapping[str, EdgeSet]) -> None:
    """Refuse to leave a column of refs pointing at edges that are gone."""
    for name, table in tables.items():
        for column, target in table.refs.items():
            if target in graph.edges and not _same_rows(graph.edges[target], edges.get(target)):
                raise ValueError(
                    f"{name}[{column!r}] points at the rows of {target!r}, which would be gone; "
                    f"drop it first, by with_columns({{{name!r}: {{{column!r}: None}}}}), or use "
                    "filter_edges, which moves refs"
                )


def _same_rows(old: EdgeSet, new: EdgeSet | None) -> bool:
    if new is None or (old.src_set, old.dst_set) != (new.src_set, new.dst_set):
        return False
    return old is new or (np.array_equal(old.src, new.src) and np.array_equal(old.dst, new.dst))


def _batch_with(
    batch: AnyBatch, edges: Mapping[str, EdgeSet], added: Mapping[str, EdgeSet]
) -> AnyBatch:
    nodes, edges = directed_sets(batch.nodes, edges)
    for name, new in added.items():
        if new.reverse_of is None:
            edges[name] = _writable(edges[name])
        else:  # it comes after its base
            edges[name] = edges[new.reverse_of].mirrored(new.reverse_of)
    time_unit = batch.time_unit
    if time_unit is not None:
        new_units = time_dtypes(added)
        check_same_kind({"the batch's graph": time_unit, **new_units})
        time_unit = finest(time_unit, *new_units.values())
    return batch.replace(
        nodes={name: _within_one_hop(rows) for name, rows in nodes.items()},
        edges={name: rows.replace(hop_sizes=(rows.size,)) for name, rows in edges.items()},
        blocks=(),
        time_unit=time_unit,
    )


def _writable(edges: EdgeSet) -> EdgeSet:
    """The set with arrays of its own, as a batch has."""
    columns: dict[str, Column] = {name: each.map(np.array) for name, each in edges.columns.items()}
    own = edges.replace(columns=columns, src=edges.src.copy(), dst=edges.dst.copy(), shape=None)
    if edges.num_components > 1 and not edges.interleaved:
        return own.replace(sizes=edges.sizes.copy())
    return own


def _within_one_hop(nodes: NodeSet) -> NodeSet:
    """The seeds stay first, and all other nodes count as one hop."""
    if len(nodes.hop_sizes) <= 2:
        return nodes
    num_seeds = nodes.hop_sizes[0]
    return nodes.replace(hop_sizes=(num_seeds, nodes.size - num_seeds))
