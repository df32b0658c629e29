"""Check all of a store: every checksum, and the structure that the format promises."""

import os
from collections.abc import Iterator

import numpy as np

from graphfeed.arrays.checks import as_offsets, as_rows, refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import DamagedError, owners_of, pieces, take
from graphfeed.arrays.keys import KeyIndex
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.arrays.times import check_times
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.store.read import open_store


def check_store(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the name of each thing as it passes. The first fault is a `DamagedError`."""
    graph = open_store(path, verify=True)
    for name, array in graph.files.arrays.items():
        graph.files.verified(array)
        yield name
    name = "the graph"
    try:
        for name, rows in {"context": graph.context, **graph.sets}.items():
            for column in rows.columns.values():
                _check_column(column)
            if rows.time is not None:
                check_times(rows.column(rows.time), f"time column {rows.time!r}")
            if name != "context" and not rows.interleaved:
                _ = rows.offsets
            yield name
        for name, nodes in graph.nodes.items():  # noqa: B007 (the error names it)
            if nodes.keys is not None:
                KeyIndex.of(nodes.keys)
        for name, edges in graph.edges.items():
            _check_index(edges)
            yield f"the index of {name}"
        name = "the graph"
        Graph(graph.nodes, graph.edges, graph.context)
    except DamagedError:
        raise
    except (ValueError, TypeError) as error:
        raise DamagedError(f"{graph.path} is damaged in {name}: {error}") from None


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
    listed = np.zeros((edges.size + 7) // 8, np.uint8)
    for entries in pieces(len(ids)):
        first, last = indptr.searchsorted([entries.start, entries.stop - 1], "right") - 1
        owners = first + owners_of(
            indptr[first : last + 2].clip(entries.start, entries.stop) - entries.start
        )
        rows, others = ids[entries], index.neighbors[entries]
        src, dst = take(edges.src, rows), take(edges.dst, rows)
        right = ((src == others) & (dst == owners)) | (
            edges.undirected & (src == owners) & (dst == others)
        )
        refuse(rows, ~right, "the index's ids", "that edge has other ends", entries.start)
        np.bitwise_or.at(listed, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
    found = sum(int(np.unpackbits(listed[piece]).sum()) for piece in pieces(len(listed)))
    if found != edges.size:
        raise ValueError(f"the index lists {found:,} of {edges.size:,} edges")
