"""A PyG dataset as one graph with a component for each of its graphs."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_numpy, is_tensor
from graphfeed.arrays.dense import INT64, offsets_of
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import Ragged
from graphfeed.graph.graph import Graph
from graphfeed.interop.dicts import check_local
from graphfeed.interop.pyg.frames import is_frame, split_frames
from graphfeed.interop.pyg.offsets import cat_dim, may_have_offsets, offset_column
from graphfeed.kernels.jit import Array


class _Joined(NamedTuple):
    """One attribute of every graph, end to end along the first axis."""

    values: Any
    sizes: Array  # rows per graph


def from_dataset(dataset: Any, node_time: str | None, edge_time: str | None) -> Graph:
    """An attribute is of the nodes or the edges if it has a row for each in every graph."""
    pyg = require("torch_geometric.data", "pyg")
    if isinstance(dataset, pyg.InMemoryDataset) and dataset.transform is None and len(dataset) > 1:
        graphs = dataset if dataset._indices is None else dataset.copy()
        joined, counts = _as_stored(graphs)
    else:
        graphs = list(dataset)
        joined = _from_list(graphs)
        counts = [graph.num_nodes for graph in graphs]
    no_edges = _Joined(np.zeros((0, 2), INT64), np.zeros(len(graphs), INT64))
    pairs, edge_sizes = joined.pop("edge_index", no_edges)
    pairs = as_numpy(pairs, "edge_index")
    node_sizes = np.array([count or 0 for count in counts], INT64)
    _check_edge_offsets(graphs, node_sizes)
    check_local(pairs, edge_sizes, node_sizes, "edge_index")

    columns: dict[str, dict[str, Any]] = {"node_data": {}, "edge_data": {}, "context": {}}
    for key, (values, sizes) in joined.items():
        by_edge, by_node = np.array_equal(sizes, edge_sizes), np.array_equal(sizes, node_sizes)
        for name, part in split_frames(key, values).items():
            if by_edge and ("edge" in key or not by_node):
                columns["edge_data"][name] = part
            elif by_node:
                columns["node_data"][name] = part
            elif (sizes == 1).all():
                columns["context"][name] = part
            else:
                columns["context"][name] = Ragged(part, offsets_of(sizes))
    # Fetching each graph of a stored dataset is slow, so it is done only where it may matter.
    largest = graphs[int(node_sizes.argmax())]
    if indices := [key for key in joined if may_have_offsets(largest, key)]:
        graphs = list(graphs)
        stores = [graph.stores[0] for graph in graphs]
        for key in indices:
            columns["context"].update(offset_column(key, key, graphs, stores))
    src, dst = pairs.T + offsets_of(node_sizes)[:-1].repeat(edge_sizes)
    options: dict[str, Any] = {"node_time": node_time, "edge_time": edge_time, **columns}
    return Graph.from_edges(src, dst, node_sizes=node_sizes, edge_sizes=edge_sizes, **options)


def _as_stored(dataset: Any) -> tuple[dict[str, _Joined], Any]:
    """The attributes that an `InMemoryDataset` has joined already, and each graph's nodes."""
    like, stored = dataset[0], dataset._data
    joined = {}
    for key, slices in dataset.slices.items():
        values = stored[key]
        if is_tensor(like[key]):
            values = values.movedim(cat_dim(like, key, like.stores[0]) or 0, 0)
        joined[key] = _Joined(values, np.diff(slices))
    counts = getattr(stored, "_num_nodes", None)
    if counts is None:
        known = [
            each.sizes
            for key, each in joined.items()
            if key in ("x", "pos", "feat") or "node" in key
        ]
        counts = known[0] if known else [graph.num_nodes for graph in dataset]
    return joined, counts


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
        values, dim = [value[None] for value in values], 0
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
    for at, own in enumerate(names):
        if missing := every.difference(own):
            raise ValueError(
                f"graph {at} has no {min(missing)}, but another graph has; give it to every graph "
                "(NaN can stand for an unknown label), or to none"
            )


def _check_edge_offsets(graphs: Any, node_sizes: Array) -> None:
    """Refuse a class whose `edge_index` counts something else than its nodes."""
    pyg = require("torch_geometric.data", "pyg")
    if type(graphs[0]).__inc__ is pyg.Data.__inc__ or "edge_index" not in graphs[0]:
        return
    for at, graph in enumerate(graphs):
        step = np.asarray(graph.__inc__("edge_index", graph.edge_index, graph.stores[0]))
        if (step != node_sizes[at]).any():
            raise ValueError(
                f"__inc__ moves the edge_index after graph {at} by {step.tolist()}, and not by its "
                f"{node_sizes[at]} nodes; give a graph with two kinds of nodes as a HeteroData"
            )
