"""A PyG dataset as one graph with a component for each of its graphs."""

from typing import Any

import numpy as np

from graphfeed.graph.arrays import INT64, offsets_of
from graphfeed.graph.checks import as_numpy, is_tensor
from graphfeed.graph.extras import require
from graphfeed.graph.graph import Graph
from graphfeed.graph.ragged import Ragged
from graphfeed.interop.dicts import check_local, entries


def from_dataset(dataset: Any, node_time: str | None, edge_time: str | None) -> Graph:
    """An attribute is of the nodes or the edges if it has a row for each in every graph."""
    pyg, torch = require("torch_geometric.data", "pyg"), require("torch", "torch")
    joined: dict[str, tuple[Any, Any]] = {}
    if isinstance(dataset, pyg.InMemoryDataset) and dataset.transform is None and len(dataset) > 1:
        dataset = dataset if dataset._indices is None else dataset.copy()
        like, stored = dataset[0], dataset._data
        joined = {key: (stored[key], np.diff(dataset.slices[key])) for key in dataset.slices}
        counts = getattr(stored, "_num_nodes", None)
    else:
        graphs = list(dataset)
        like, counts = graphs[0], [graph.num_nodes for graph in graphs]
        fields = [graph.stores[0]._mapping for graph in graphs]
        for key in fields[0].keys() - {"num_nodes"}:
            values = entries(fields, key)
            joined[key] = values, np.ones(len(values), INT64)
            if is_tensor(values[0]):
                dim = like.__cat_dim__(key, values[0], like.stores[0])
                values = (
                    [value[None] for value in values]
                    if dim is None or not values[0].dim()
                    else values
                )
                joined[key] = (
                    torch.cat(values, dim or 0),
                    np.array([v.shape[dim or 0] for v in values]),
                )
        joined = {key: joined[key] for key in fields[0] if key in joined}
    pairs, edge_sizes = joined.pop(
        "edge_index", (np.zeros((2, 0), INT64), np.zeros(len(dataset), INT64))
    )
    if counts is None:
        known = [
            sizes
            for key, (_, sizes) in joined.items()
            if key in ("x", "pos", "feat") or "node" in key
        ]
        counts = known[0] if known else [graph.num_nodes for graph in dataset]
    node_sizes, pairs = np.array(counts, INT64), as_numpy(pairs, "edge_index")
    check_local(pairs.T, edge_sizes, node_sizes, "edge_index")
    columns: dict[str, dict[str, Any]] = {"node_data": {}, "edge_data": {}, "context": {}}
    for key, (values, sizes) in joined.items():
        if is_tensor(values):
            values = values.movedim(like.__cat_dim__(key, like[key], like.stores[0]) or 0, 0)
        by_edge, by_node = np.array_equal(sizes, edge_sizes), np.array_equal(sizes, node_sizes)
        if by_edge and ("edge" in key or not by_node):
            columns["edge_data"][key] = values
        elif by_node:
            columns["node_data"][key] = values
        else:
            columns["context"][key] = (
                values if (sizes == 1).all() else Ragged(values, offsets_of(sizes))
            )
    src, dst = pairs + offsets_of(node_sizes)[:-1].repeat(edge_sizes)
    options: dict[str, Any] = {"node_time": node_time, "edge_time": edge_time, **columns}
    return Graph.from_edges(src, dst, node_sizes=node_sizes, edge_sizes=edge_sizes, **options)
