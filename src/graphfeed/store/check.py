"""Check all of a store: every checksum, and the structure that the format promises."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from graphfeed.arrays.checks import as_offsets, as_rows, refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import DamagedError, owners_of, pieces, take
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.arrays.times import check_times
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Context, Rows
from graphfeed.kernels.jit import Array
from graphfeed.remote.url import Location, PathOrUrl, Url, as_location
from graphfeed.store import manifest
from graphfeed.store.fetch import fetch
from graphfeed.store.publish import scratch_folder
from graphfeed.store.read import open_store


def check_store(path: PathOrUrl) -> Iterator[str]:
    """Yield the name of each thing as it passes. The first fault is a `DamagedError`."""
    place = as_location(path)
    if not isinstance(place, Url):
        yield from _check_folder(place)
        return
    with scratch_folder() as copy:  # a cached copy would say nothing of what is there now
        fetch(place, manifest.read(place), copy)
        try:
            yield from _check_folder(copy)
        except DamagedError as error:
            raise DamagedError(str(error).replace(str(copy), str(place))) from None


def _check_folder(path: Path) -> Iterator[str]:
    graph = open_store(path, verify=True)
    for name, array in graph.files.arrays.items():
        graph.files.verified(array)
        yield name
    for name, rows in [("context", graph.context), *graph.sets.items()]:  # a set may share the name
        with _as_damage(graph.path, name):
            _check_table(rows)
        yield name
    for name, nodes in graph.nodes.items():
        if nodes.keys is not None:
            with _as_damage(graph.path, name):
                KeyIndex.of(nodes.keys)  # which refuses a repeated key
    for name, edges in graph.edges.items():
        with _as_damage(graph.path, name):
            _check_index(edges)
        yield f"the index of {name}"
    with _as_damage(graph.path, "the graph"):
        Graph(graph.nodes, graph.edges, graph.context)


@contextmanager
def _as_damage(store: Location, part: str) -> Iterator[None]:
    """What a constructor would refuse of a user is, in a store, damage."""
    try:
        yield
    except DamagedError:
        raise
    except (ValueError, TypeError) as error:
        raise DamagedError(f"{store} is damaged in {part}: {error}") from None


def _check_table(rows: Rows) -> None:
    for column in rows.columns.values():
        _check_column(column)
    if rows.time is not None:
        check_times(rows.column(rows.time), f"time column {rows.time!r}")
    if not isinstance(rows, Context) and not rows.interleaved:
        _ = rows.offsets  # which checks the sizes


def _check_column(column: Column) -> None:
    values = column.values
    while isinstance(values, Ragged):
        as_offsets(values.offsets, len(values.values), "offsets", "the values")
        values = values.values
    if isinstance(values, Sparse):
        Sparse(values.data, values.indices, values.indptr, values.width)
    if column.vocabulary is not None:
        for rows in pieces(len(column)):
            part = column.take(np.arange(rows.start, rows.stop))
            Column(part.values, valid=part.valid, vocabulary=column.vocabulary)


def _check_index(edges: EdgeSet) -> None:
    """Each entry must be its edge's row, and each row must be listed."""
    index = edges.adjacency()
    indptr = as_offsets(index.indptr, len(index.neighbors), "indptr", "the index")
    _ = edges.src  # which checks its range
    if index.ids is None:
        return
    ids = as_rows(index.ids, edges.size, "the index's ids", "the edge set")
    seen = np.zeros((edges.size + 7) // 8, np.uint8)  # a bit an edge, as there may be billions
    for entries in pieces(len(ids)):
        rows = ids[entries]
        nodes = _nodes_of_entries(indptr, entries)
        neighbors = index.neighbors[entries]
        src = take(edges.src, rows)
        dst = take(edges.dst, rows)
        right = (src == neighbors) & (dst == nodes)
        if edges.undirected:
            right |= (src == nodes) & (dst == neighbors)
        refuse(rows, ~right, "the index's ids", "that edge has other ends", entries.start)
        np.bitwise_or.at(seen, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
    found = sum(int(np.unpackbits(seen[piece]).sum()) for piece in pieces(len(seen)))
    if found != edges.size:
        raise ValueError(f"the index lists {found:,} of {edges.size:,} edges")


def _nodes_of_entries(indptr: Array, entries: slice) -> Array:
    """The node that each of a run of an index's entries is listed under."""
    first, last = indptr.searchsorted([entries.start, entries.stop - 1], "right") - 1
    offsets = indptr[first : last + 2].clip(entries.start, entries.stop) - entries.start
    return first + owners_of(offsets)
