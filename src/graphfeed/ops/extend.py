"""A graph with new rows after its own."""

from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.conform import keys_end_to_end
from graphfeed.arrays.dense import frozen, id_dtype, owners_of, take
from graphfeed.arrays.frozen import Lazy
from graphfeed.arrays.spool import Space, concat_columns
from graphfeed.graph.adjacency import Adjacency, group_by, without_listed_mirrors
from graphfeed.graph.edges import Direction, EdgeSet, Indexes
from graphfeed.graph.graph import Graph
from graphfeed.graph.new_rows import NewRows
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.validation import check_all_refs
from graphfeed.kernels.jit import Array
from graphfeed.ops.encodings import encode_like

Set = TypeVar("Set", bound=Rows)
DIRECTIONS: tuple[Direction, Direction] = ("in", "out")


def with_new_rows(graph: Graph, new: NewRows) -> Graph:
    """The extended graph. It shares every array that does not grow."""
    nodes = {
        name: _node_set(old, new.nodes[name]) if name in new.nodes else old
        for name, old in graph.nodes.items()
    }
    edges = {}
    for name, old in graph.edges.items():
        if old.reverse_of is None:
            shape = nodes[old.src_set].size, nodes[old.dst_set].size
            edges[name] = _edge_set(old, new.edges.get(name), shape)
            if old.reverse is not None:
                edges[old.reverse] = edges[name].mirrored(name)
    extended = Graph.of(nodes, {name: edges[name] for name in graph.edges}, graph.context)
    sets = extended.sets
    check_all_refs({name: sets[name] for name in (*new.nodes, *new.edges)}, sets)
    return extended


def _grown(old: Set, new: Rows, **changes: Any) -> Set:
    """The set with the new rows of its columns. It keeps its roles, and numbers its rows anew."""
    added = new.columns
    added |= encode_like(old, added, new.size)
    columns = {name: _joined(column, added[name]) for name, column in old.columns.items()}
    by_row = dict.fromkeys(("ids", "mask", "component", "sizes", "offsets", "hop_sizes"))
    size = old.size + new.size
    grown = old._copy_with({"size": size, "columns": columns, **by_row, **changes})
    grown.__dict__.pop("_derive", None)  # or an edited set would derive them from its source
    return grown


def _joined(old: Column, new: Column) -> Column:
    joined = concat_columns([old, new], Space())
    return old.replace(values=joined.values, valid=joined.valid, vocabulary=joined.vocabulary)


def _node_set(old: NodeSet, new: NodeSet) -> NodeSet:
    if old.keys is None:
        return _grown(old, new, keys=None)
    assert new.keys is not None
    return _grown(old, new).replace(keys=keys_end_to_end(old.keys, new.keys))


def _edge_set(old: EdgeSet, new: EdgeSet | None, shape: tuple[int, int]) -> EdgeSet:
    if new is None and old.shape == shape:
        return old
    if new is None:
        edges = old.replace(shape=shape)
    else:
        src = _joined_ends(old.src, new.src, shape[0])
        dst = _joined_ends(old.dst, new.dst, shape[1])
        edges = _grown(old, new, src=src, dst=dst, shape=shape)
    # An index that the graph has neither built nor stored is left until it is needed.
    indexes: dict[Direction, Lazy[Adjacency]] = {
        direction: _merged_index(old, edges, direction)
        for direction in DIRECTIONS
        if direction in old.indexes
    }
    return edges.replace(indexes=Indexes(indexes))


def _joined_ends(old: Array, new: Array, num_nodes: int) -> Array:
    return frozen(np.concatenate([old, new], dtype=id_dtype(num_nodes), casting="unsafe"))


def _merged_index(old: EdgeSet, edges: EdgeSet, direction: Direction) -> Adjacency:
    """The old index, in which each node's new entries follow its old ones. Only they are sorted."""
    index = old.adjacency(direction)
    owners, neighbors, num_owners = edges.ends(direction)
    indptr = np.pad(index.indptr, (0, num_owners + 1 - len(index.indptr)), mode="edge")
    if edges.size == old.size:
        return Adjacency(frozen(indptr), index.neighbors, index.ids)

    added = group_by(
        owners[old.size :], neighbors[old.size :], num_owners, both_ways=edges.undirected
    )
    assert added.ids is not None
    dtype = id_dtype(edges.size)
    old_ids = np.arange(old.size, dtype=dtype) if index.ids is None else index.ids
    new_ids = added.ids.astype(dtype)
    if edges.undirected:
        # A new row may list an old row's mirror, or the other way round. So all mirrors are
        # marked as `~row` again, and are then dropped as in a build.
        is_mirror = take(owners, old_ids) != owners_of(indptr)
        old_ids = np.where(is_mirror, ~old_ids, old_ids)
        new_ids = np.where(new_ids < 0, new_ids - old.size, new_ids + old.size)
    else:
        new_ids += old.size
    places = indptr[1:].repeat(np.diff(added.indptr))
    merged = Adjacency(
        indptr + added.indptr,
        np.insert(index.neighbors.astype(neighbors.dtype, copy=False), places, added.neighbors),
        np.insert(old_ids.astype(dtype, copy=False), places, new_ids),
    )
    if edges.undirected:
        merged = without_listed_mirrors(merged, edges[edges.time] if edges.time else None, np.empty)
    return merged.map(frozen)
