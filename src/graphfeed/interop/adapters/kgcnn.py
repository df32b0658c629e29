"""kgcnn's disjoint inputs, in which the padding graph comes first."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from graphfeed.arrays.checks import one_of
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.graph.refs import ABSENT
from graphfeed.graph.rows import Rows
from graphfeed.graph.triplet_set import CELL, FIRST, PBC, SECOND, SHIFT
from graphfeed.interop.adapters.clouds import with_an_edge_set
from graphfeed.interop.adapters.flat import times_as_integers
from graphfeed.interop.adapters.index_sets import split_index_sets, split_triplets, triplet_columns
from graphfeed.interop.adapters.labels import (
    Output,
    dense_labels,
    goes_by_name,
    label_mask,
    outputs_of,
    table_in_step,
)
from graphfeed.kernels.jit import Array
from graphfeed.ops.regroup import regroup
from graphfeed.ops.stack import per_device, stack
from graphfeed.ops.time_units import in_one_unit

Angles: TypeAlias = Literal["edges", "nodes"]


class KgcnnBatch(NamedTuple):
    """What a kgcnn model takes, and a label, a mask and an example number for each prediction.

    With targets, those three are dicts by the targets' names; with several kinds of labels, by
    `"graph"` or the name of a set.
    """

    inputs: tuple[Array, ...]
    labels: Array | dict[str, Array | None] | None
    mask: Array | dict[str, Array]
    example: Array | dict[str, Array]


class Membership(NamedTuple):
    """How kgcnn says which graph each row of a set is in."""

    graph_ids: Array
    ids: Array  # each row's number within its graph
    counts: Array  # the rows of each graph


class _Labels(NamedTuple):
    """Those of one output, with a row for each row of the model's result."""

    labels: Array | None
    mask: Array
    example: Array


class PaddingFirst:
    """Moves a batch's padding rows, and the one component that holds them, to the front."""

    def __init__(self, graph: Graph) -> None:
        self._real_graphs = int(graph.context.mask.sum())
        self._padded = self._real_graphs < graph.num_components

    def _padding_rows(self, rows: Rows) -> int:
        return int(rows.sizes[self._real_graphs]) if self._padded else 0

    def rows(self, rows: Rows, array: Array) -> Array:
        """An array with an entry for each row of a set."""
        count = self._padding_rows(rows)
        return np.concatenate([array[-count:], array[:-count]]) if count else array

    def pointers(self, rows: Rows, array: Array, target: Rows) -> Array:
        """Likewise, one that holds row numbers of `target`."""
        refs = self.rows(rows, array).astype(INT64)
        moved = refs + self._padding_rows(target)
        # Padding points at padding, which has gone from the end to the front.
        moved[: self._padding_rows(rows)] %= max(target.size, 1)
        if rows.refs:
            moved[refs == ABSENT] = ABSENT
        return moved

    def graphs(self, array: Array) -> Array:
        """An array with an entry for each component."""
        if not self._padded:
            return array
        real = self._real_graphs
        return np.concatenate([array[real : real + 1], array[:real], array[real + 1 :]])

    def membership(self, rows: Rows) -> Membership:
        """That of a set's rows, in their new order."""
        counts = self.graphs(rows.sizes).astype(INT64)
        graph_ids = np.arange(len(counts)).repeat(counts)
        return Membership(graph_ids, np.arange(rows.size) - offsets_of(counts)[graph_ids], counts)


@per_device(stack)
def to_kgcnn(
    batch: Graph,
    nodes: str | Sequence[str] | None = None,
    edges: str | Sequence[str] | None = None,
    context: str | Sequence[str] | None = None,
    *,
    image: str | None = SHIFT,
    lattice: str | None = None,
    angles: Angles = "edges",
) -> KgcnnBatch:
    """kgcnn's disjoint inputs as NumPy arrays, for any Keras backend.

    `inputs` is the node columns, the edge columns, `edge_indices` (receivers in row 0), the graph
    attributes, `graph_id_node`, `graph_id_edge`, `node_id`, `edge_id`, `count_nodes` and
    `count_edges`. Triplets, and other indices with rows of their own, follow `edge_indices`, and
    their graph ids, ids and counts follow those of the edges. A crystal's `edge_image` and
    `graph_lattice` follow the graph attributes.

    Args:
        batch: A batch or a graph with one node set and one edge set.
        nodes: The node columns, in their order. The default is all.
        edges: Likewise.
        context: Likewise; but the default leaves out a crystal's `"pbc"`.
        image: The edge column of periodic images. With None, a batch is never of crystals.
        lattice: The context column of cells. The default is the one that `radius_edges` was given;
            name it for crystals whose edges were made elsewhere.
        angles: Triplets `k→j→i` are `"edges"`, with `j→i` in row 0 and `k→j` in row 1, for
            DimeNet++; or `"nodes"`, with the rows `j`, `i` and `k`, for HDNNP2nd.
    """
    one_of(angles, get_args(Angles), "angles")
    graph, triplets = split_triplets(regroup(in_one_unit(batch)))
    graph, index_sets = split_index_sets(with_an_edge_set(graph))
    order = PaddingFirst(graph)
    node_set = graph.node
    edge_set = graph.edge
    edge_names = _names(edges, edge_set)
    context_names = _names(context, graph.context)
    crystal: list[Array] = []
    if lattice is None:
        lattice = _default_lattice(graph, image)
    if image is not None and lattice is not None:
        crystal.append(_column(graph, edge_set, image, order))
        crystal.append(order.graphs(_array(graph.context, lattice)))
        edge_names = [name for name in edge_names if name != image]
        left_out = (lattice, PBC) if context is None else (lattice,)
        context_names = [name for name in context_names if name not in left_out]

    inputs = [_column(graph, node_set, name, order) for name in _names(nodes, node_set)]
    inputs += [_column(graph, edge_set, name, order) for name in edge_names]
    receivers = order.pointers(edge_set, edge_set.dst, node_set)
    senders = order.pointers(edge_set, edge_set.src, node_set)
    indices = [np.stack([receivers, senders])]
    counted: list[Rows] = [node_set, edge_set]
    if triplets is not None:
        inputs += [_column(graph, triplets, name, order) for name in triplet_columns(triplets)]
        first = _column(graph, triplets, FIRST, order)
        second = _column(graph, triplets, SECOND, order)
        if angles == "edges":  # as for edges, what receives the message is in row 0
            indices.append(np.stack([second, first]))
        else:
            indices.append(np.stack([senders[second], receivers[second], senders[first]]))
        counted.append(triplets)
    for name, rows in index_sets.items():
        indices.append(np.ascontiguousarray(_column(graph, rows, name, order).T))
        counted.append(rows)
    inputs += indices
    inputs += [order.graphs(_array(graph.context, name)) for name in context_names]
    inputs += crystal
    memberships = [order.membership(rows) for rows in counted]
    inputs += [each.graph_ids for each in memberships]
    inputs += [each.ids for each in memberships]
    inputs += [each.counts for each in memberships]

    if not isinstance(graph, Batch) or not graph.seeds:
        return KgcnnBatch(tuple(inputs), None, graph.context.mask, graph.context.ids)
    outputs = {output.name: _labels(graph, output, order) for output in outputs_of(graph)}
    if not goes_by_name(graph):
        (only,) = outputs.values()
        return KgcnnBatch(tuple(inputs), only.labels, only.mask, only.example)
    return KgcnnBatch(
        tuple(inputs),
        {name: each.labels for name, each in outputs.items()},
        {name: each.mask for name, each in outputs.items()},
        {name: each.example for name, each in outputs.items()},
    )


def _default_lattice(graph: Graph, image: str | None) -> str | None:
    """The column of cells, if the batch is of crystals. The names of columns do not make it so."""
    marked = [name for name, each in graph.context.unread_columns().items() if each.role == "cell"]
    if image != SHIFT:  # the user has named it
        return marked[0] if marked else CELL
    return marked[0] if marked and SHIFT in graph.edge else None


def _names(given: str | Sequence[str] | None, rows: Rows) -> list[str]:
    if given is None:
        return list(rows)
    return [given] if isinstance(given, str) else list(given)


def _column(graph: Graph, rows: Rows, name: str, order: PaddingFirst) -> Array:
    values = _array(rows, name)
    if name in rows.refs and rows.refs[name] in graph.sets:
        return order.pointers(rows, values, graph.sets[rows.refs[name]])
    return order.rows(rows, values)


def _array(rows: Rows, name: str) -> Array:
    column = rows.column(name)
    if not isinstance(column.values, np.ndarray) or column.valid is not None:
        raise TypeError(
            f"kgcnn takes only dense arrays without gaps, and {name!r} is {column.describe()}"
        )
    return times_as_integers(column.values)


def _labels(batch: Batch, output: Output, order: PaddingFirst) -> _Labels:
    seeds = batch.seeds[output.table]
    labels = dense_labels(seeds, output.column)
    mask = label_mask(seeds, output.column)
    if seeds.kind == "graph":  # a model drops the padding graph from its result
        return _Labels(labels, mask, seeds.example)

    # A model's result has a row for each node or edge. Those that are no seed are masked.
    seed_rows, set_rows = _places(batch, output.table)
    rows = batch.sets[output.table]

    def by_row(values: Array, filler: int) -> Array:
        placed = np.full((rows.size, *values.shape[1:]), filler, values.dtype)
        placed[set_rows] = values[seed_rows]
        return order.rows(rows, placed)

    placed_labels = None if labels is None else by_row(labels, 0)
    return _Labels(placed_labels, by_row(mask, False), by_row(seeds.example, -1))


def _places(batch: Batch, name: str) -> tuple[Array | slice, Array | slice]:
    """The rows of a seed table that count, and the row of its set that each is for."""
    seeds = batch.seeds[name]
    if table_in_step(batch, name) is not None:
        return slice(seeds.size), slice(seeds.size)
    if seeds.kind != "node":
        raise ValueError(
            "kgcnn predicts for graphs, or for their own nodes and edges, and these seeds are "
            "other pairs of nodes; use a GraphTask, or gf.to_dict"
        )
    real = np.flatnonzero(seeds.example >= 0)
    nodes = seeds["node"][real]
    if len(np.unique(nodes)) < len(nodes):
        raise ValueError(
            "kgcnn has one label a node, and a node is a seed twice; sample with disjoint=True, "
            "or use gf.to_dict"
        )
    return real, nodes
