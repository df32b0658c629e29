"""Edges between points that lie near each other, in open space or in periodic cells."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.cache_locks import cache_root, subfolder
from graphfeed.arrays.checks import as_int, as_number, named, only
from graphfeed.arrays.columns import Column, Role
from graphfeed.arrays.dense import INT32, frozen, offsets_of, owners_of
from graphfeed.arrays.spool import Space, Spool
from graphfeed.features.neighbor_search import NeighborSearch, Points
from graphfeed.graph.adjacency import Adjacency
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import AnyGraph, Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Rows
from graphfeed.graph.triplet_set import CELL, PBC, SHIFT
from graphfeed.kernels.jit import Array
from graphfeed.kernels.radius import Found
from graphfeed.loading.prefetch import map_ahead
from graphfeed.ops.arguments import check_unpadded

Table = TypeVar("Table", bound=Rows)

PIECE = 1 << 15  # points; a thread takes whole structures, about so many at once
MOST_IN_MEMORY = 1 << 28  # bytes of a graph's new edges; more go to scratch files


def radius_edges(
    graph: AnyGraph,
    positions: str,
    cutoff: float | None,
    *,
    cell: str | None = None,
    pbc: str | None = None,
    max_neighbors: int | None = None,
    name: str = "edge",
    node_set: str | None = None,
    threads: int | None = None,
) -> AnyGraph:
    """The graph or batch with an edge to each point from all others of its component nearby.

    With a cell, each periodic image is an edge, a point's own too, with an int32 `"shift"`. The
    vector from receiver to sender is `pos[src] - pos[dst] + shift @ cell`. The columns of positions
    and cells are marked, so that their padding keeps gradients finite.

    Args:
        graph: A graph, or a batch that is not padded yet.
        positions: The node column of points, of any dimension.
        cutoff: Edges are shorter than this. None is no limit, and needs `max_neighbors`.
        cell: The context column of cells, with a vector in each row. Without it nothing is
            periodic, and structures whose `"cell"` and `"pbc"` say otherwise are an error.
        pbc: The context column that says which of those vectors are periodic. The default is
            `"pbc"`; where there is none, all are.
        max_neighbors: Keep only so many of each point's nearest senders, and their ties.
        name: The new edge set. It replaces one of that name, whose triplets go too.
        node_set: The set with the positions, if several have such a column.
        threads: For a graph; the default is all cores. A batch is done on the calling thread.
    """
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph is a {type(graph).__name__}; give a graph or a batch, as in "
            "task.map(lambda batch: gf.radius_edges(batch, ...))"
        )
    check_unpadded(graph, "radius_edges")
    if not isinstance(name, str) or name in graph.nodes:
        raise ValueError(f"name is {name!r}; give a string that is no node set's name")
    if threads is not None:
        threads = as_int(threads, "threads")
    limit = _as_cutoff(cutoff, max_neighbors)
    most = 0 if max_neighbors is None else as_int(max_neighbors, "max_neighbors", least=1)
    node_set = _set_with(graph, positions) if node_set is None else node_set
    nodes = named(graph.nodes, node_set, "node set")
    if pbc is None and cell is not None and PBC in graph.context:
        pbc = PBC
    points = Points.of(nodes, positions, graph.context, cell, pbc)
    if cell is None:
        _check_not_periodic(points)
    search = NeighborSearch(points, limit, most)

    # This drops the old set, and a batch's blocks. The new one needs none of its checks.
    rest = graph.with_edges({name: None} if name in graph.edges else {})
    if isinstance(graph, Batch) or nodes.interleaved:
        edges = _listed_edges(search.run(range(graph.num_components)), points, node_set, nodes)
    else:
        edges = _indexed_edges(_search_in_pieces(search, threads), points, node_set)
    if not isinstance(graph, Batch):
        edges = edges.replace(shape=(nodes.size, nodes.size))
    edge_sets = {**rest.edges, name: edges}
    return rest.replace(
        nodes={**rest.nodes, node_set: _marked(rest.nodes[node_set], positions, "positions")},
        edges={key: edge_sets[key] for key in (*graph.edges, name) if key in edge_sets},
        context=rest.context if cell is None else _marked(rest.context, cell, "cell"),
    )


def _as_cutoff(cutoff: Any, max_neighbors: int | None) -> float:
    if cutoff is None and max_neighbors is None:
        raise ValueError("give a cutoff, max_neighbors or both")
    if cutoff is None or cutoff == math.inf:
        return math.inf
    if cutoff == 0:
        raise ValueError("cutoff is 0; give a distance above that, or None with max_neighbors")
    return as_number(cutoff, "cutoff", 0, math.inf)


def _check_not_periodic(points: Points) -> None:
    """Without its cell, a crystal would lose the edges across its faces, and nothing would show."""
    context = points.context
    if CELL not in context or PBC not in context:
        return
    cells = context[CELL]
    width = points.positions.shape[1]
    if not isinstance(cells, np.ndarray) or cells.shape[1:] != (width, width):
        return  # these points lie in another space, as learned features do
    periodic = np.nonzero(context[PBC])[0]
    if len(periodic):
        raise ValueError(
            f"{points.title(int(periodic[0]))} is periodic, as {PBC!r} says; give cell={CELL!r}, "
            "or for edges without images first drop that column, by "
            f"with_columns({{'context': {{{PBC!r}: None}}}})"
        )


def _set_with(graph: Graph, column: str) -> str:
    named({key: None for nodes in graph.nodes.values() for key in nodes}, column, "node column")
    owners = {name: name for name, nodes in graph.nodes.items() if column in nodes}
    return only(owners, f"{column!r} column", "pick one with node_set=")


def _marked(table: Table, name: str, role: Role) -> Table:
    column = table.column(name).replace(role=role)
    return table.replace(columns={**table.unread_columns(), name: column})


def _search_in_pieces(search: NeighborSearch, threads: int | None) -> Found:
    """The pieces depend on the structures alone, and are joined in order."""
    offsets = search.points.offsets
    starts = offsets.searchsorted(np.arange(PIECE, offsets[-1], PIECE))
    bounds = np.unique([0, *starts, len(offsets) - 1]).tolist()
    if len(bounds) <= 2:
        return search.run(range(len(offsets) - 1))
    pieces = [range(start, stop) for start, stop in pairwise(bounds)]
    with closing(map_ahead(search.run, pieces, threads)) as results:
        return _joined(results)


def _joined(results: Iterator[Found]) -> Found:
    """In memory if they are small, and else in mapped files without names."""
    held = []
    size = 0
    for found in results:
        held.append(found)
        size += sum(array.nbytes for array in found)
        if size > MOST_IN_MEMORY:
            folder = subfolder(cache_root(), "scratch")  # the system's own may be in memory
            return _spooled(chain(held, results), Space(folder))
    return _spooled(held, Space())


def _spooled(results: Iterable[Found], space: Space) -> Found:
    with space:
        spools = [Spool(space) for _ in Found._fields]
        for found in results:
            for spool, array in zip(spools, found, strict=True):
                spool.append(array)
        return Found(*(spool.finish() for spool in spools))


def _shift_column(shifts: Array, points: Points) -> dict[str, Column]:
    return {} if points.cells is None else {SHIFT: Column.of(shifts, role="shift")}


def _indexed_edges(found: Found, points: Points, node_set: str) -> EdgeSet:
    """A graph's set. The search gave its index, so a store needs no sorting."""
    indptr = frozen(offsets_of(found.degrees))
    size = len(found.degrees)
    index = Adjacency(indptr, frozen(found.src), None)
    return EdgeSet.of_index(index, node_set, node_set, (size, size)).replace(
        columns=_shift_column(frozen(found.shifts), points),
        num_components=len(points.offsets) - 1,
        sizes=frozen(np.diff(indptr[points.offsets])),
    )


def _listed_edges(found: Found, points: Points, node_set: str, nodes: NodeSet) -> EdgeSet:
    """A batch's set. It lists one component after another, even where the nodes do not."""
    indptr = offsets_of(found.degrees)
    src = found.src
    dst = owners_of(indptr)
    if points.order is not None:
        src = points.order[src].astype(INT32)
        dst = points.order[dst].astype(INT32)
    return EdgeSet.of(
        len(src),
        _shift_column(found.shifts, points),
        node_set,
        src,
        node_set,
        dst,
        num_components=nodes.num_components,
        interleaved=nodes.interleaved,
        component=nodes.component_of(dst) if nodes.interleaved else None,
        sizes=np.diff(indptr[points.offsets]),
    )
