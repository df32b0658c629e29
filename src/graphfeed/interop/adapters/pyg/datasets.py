"""A PyG dataset as one graph with a component for each of its graphs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_numpy, is_tensor
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.graph import Graph
from graphfeed.interop.adapters.pyg.frames import is_frame, split_frames
from graphfeed.interop.adapters.pyg.offsets import cat_dim, may_have_offsets, offset_column
from graphfeed.kernels.jit import Array
from graphfeed.ops.concat import GraphJoiner, Indices


class _Joined(NamedTuple):
    """One attribute of every graph, end to end along the first axis."""

    values: Any
    sizes: Array  # rows per graph


class _Columns(NamedTuple):
    """The attributes, by the table that they belong to."""

    nodes: dict[str, Any]
    edges: dict[str, Any]
    context: dict[str, Any]


def from_dataset(dataset: Any, node_time: str | None, edge_time: str | None) -> Graph:
    """A graph from a list or a dataset of `Data`."""
    pyg = require("torch_geometric.data", "pyg")
    if isinstance(dataset, pyg.InMemoryDataset) and dataset.transform is None and len(dataset) > 1:
        graphs = dataset if dataset._indices is None else dataset.copy()
        joined = _as_stored(graphs)
        counts = _stored_node_counts(graphs, joined)
    else:
        graphs = list(dataset)
        joined = _from_list(graphs)
        counts = [graph.num_nodes for graph in graphs]
    node_sizes = np.array([count or 0 for count in counts], INT64)
    no_edges = _Joined(np.zeros((0, 2), INT64), np.zeros(len(graphs), INT64))
    edges = joined.pop("edge_index", no_edges)
    _check_edge_offsets(graphs, node_sizes)
    columns = _by_table(joined, node_sizes, edges.sizes)
    columns.context.update(_offset_columns(graphs, joined, node_sizes))

    src, dst = as_numpy(edges.values, "edge_index").T
    joiner = GraphJoiner()
    joiner.add_nodes("node", node_sizes, columns.nodes, time=node_time)
    joiner.add_edges(
        "edge",
        edges.sizes,
        "node",
        Indices(src, "edge_index"),
        "node",
        Indices(dst, "edge_index"),
        columns.edges,
        time=edge_time,
    )
    return joiner.graph(columns.context)


def _by_table(joined: Mapping[str, _Joined], node_sizes: Array, edge_sizes: Array) -> _Columns:
    """An attribute is of the nodes or the edges if it has a row for each in every graph."""
    columns = _Columns({}, {}, {})
    for key, (values, sizes) in joined.items():
        fits_nodes = np.array_equal(sizes, node_sizes)
        fits_edges = np.array_equal(sizes, edge_sizes)
        for name, part in split_frames(key, values).items():
            if fits_edges and ("edge" in key or not fits_nodes):  # PyG breaks the tie so
                columns.edges[name] = part
            elif fits_nodes:
                columns.nodes[name] = part
            elif (sizes == 1).all():
                columns.context[name] = part
            else:
                columns.context[name] = Ragged(part, offsets_of(sizes))
    return columns


def _offset_columns(graphs: Any, keys: Iterable[str], node_sizes: Array) -> dict[str, Array]:
    # Fetching each graph of a stored dataset is slow, so it is done only where it may matter.
    largest = graphs[int(node_sizes.argmax())]
    index_keys = [key for key in keys if may_have_offsets(largest, key)]
    columns: dict[str, Array] = {}
    if index_keys:
        graphs = list(graphs)
        stores = [graph.stores[0] for graph in graphs]
        for key in index_keys:
            columns |= offset_column(key, key, graphs, stores)
    return columns


def _as_stored(dataset: Any) -> dict[str, _Joined]:
    """The attributes that an `InMemoryDataset` has joined already."""
    like = dataset[0]
    joined = {}
    for key, slices in dataset.slices.items():
        values = dataset._data[key]
        if is_tensor(like[key]):
            values = values.movedim(cat_dim(like, key, like.stores[0]) or 0, 0)
        joined[key] = _Joined(values, np.diff(slices))
    return joined


def _stored_node_counts(dataset: Any, joined: Mapping[str, _Joined]) -> Any:
    """Each graph's `num_nodes`, without fetching the graphs if PyG's own rules tell it."""
    if (counts := getattr(dataset._data, "_num_nodes", None)) is not None:
        return counts
    node_keys = require("torch_geometric.data.storage", "pyg").N_KEYS  # "x", "pos" and a few more
    # As in PyG, a name with "node" in it counts only if none of those is there.
    keys = [key for key in joined if key in node_keys] or [key for key in joined if "node" in key]
    if keys and is_tensor(joined[keys[0]].values):
        return joined[keys[0]].sizes
    return [graph.num_nodes for graph in dataset]


def _from_list(graphs: list[Any]) -> dict[str, _Joined]:
    fields = [graph.stores[0]._mapping for graph in graphs]
    if any(each.keys() != fields[0].keys() for each in fields):
        check_in_all([{repr(key) for key in each if key != "num_nodes"} for each in fields])
    keys = [key for key in fields[0] if key != "num_nodes"]
    return {key: _join(graphs[0], key, [each[key] for each in fields]) for key in keys}


def _join(like: Any, key: str, values: list[Any]) -> _Joined:
    torch = require("torch", "torch")
    if is_frame(values[0]):
        frame = require("torch_frame", "pyg").cat(values, dim=0)
        return _Joined(frame, np.array([len(each) for each in values]))
    tensors = [is_tensor(value) for value in values]
    if not any(tensors):
        return _Joined(values, np.ones(len(values), INT64))
    if not all(tensors):
        raise TypeError(
            f"{key!r} is a tensor in graph {tensors.index(True)}, but not in graph "
            f"{tensors.index(False)}; make it one in every graph"
        )
    dim = cat_dim(like, key, like.stores[0])
    if dim is None:
        values = [value[None] for value in values]
        dim = 0
    try:
        return _Joined(
            torch.cat(values, dim).movedim(dim, 0),
            np.array([value.shape[dim] for value in values]),
        )
    except (RuntimeError, IndexError) as error:
        raise ValueError(
            f"{key!r} has shapes that do not join along axis {dim}; give it one shape but for "
            f"that axis, in every graph ({error})"
        ) from None


def check_in_all(names: Sequence[Collection[str]]) -> None:
    """Refuse an attribute that only some graphs have. `names` has those of each graph."""
    every = {name for own in names for name in own}
    for number, own in enumerate(names):
        if missing := every.difference(own):
            raise ValueError(
                f"graph {number} has no {min(missing)}, but another graph has; give it to every "
                "graph (NaN can stand for an unknown label), or to none"
            )


def _check_edge_offsets(graphs: Any, node_sizes: Array) -> None:
    """Refuse a class whose `edge_index` counts something else than its nodes."""
    pyg = require("torch_geometric.data", "pyg")
    if type(graphs[0]).__inc__ is pyg.Data.__inc__ or "edge_index" not in graphs[0]:
        return
    for number, graph in enumerate(graphs):
        step = np.asarray(graph.__inc__("edge_index", graph.edge_index, graph.stores[0]))
        if (step != node_sizes[number]).any():
            raise ValueError(
                f"__inc__ moves the edge_index after graph {number} by {step.tolist()}, and not by "
                f"its {node_sizes[number]} nodes; give a graph with two kinds of nodes as a "
                "HeteroData"
            )
