"""A drop-in for PyG's `ShaDowKHopSampler`."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch_geometric import loader as pyg_loader
from torch_geometric.data import Batch

from graphfeed.arrays.checks import as_int, as_numpy, as_rows
from graphfeed.arrays.dense import INT64, owners_of, take
from graphfeed.device.tensors import as_long
from graphfeed.interop.dropins.pyg.base import DropIn, copied
from graphfeed.interop.dropins.pyg.matrices import matrix_of
from graphfeed.interop.dropins.pyg.slicing import PerRow, checked_ends, fill, rows_of
from graphfeed.interop.dropins.pyg.sorted_edges import SortedEdges, distinct
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.tasks.examples import as_ids
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask

NOT_CARRIED = ("edge_index", "adj_t", "num_nodes", "batch", "ptr")


class _Roots(BuiltInTask):
    """An example is a node, which gets a subgraph of its own."""

    def __init__(self, loader: "ShaDowKHopSampler") -> None:
        data = copy.copy(loader.data)
        self._depth = as_int(loader.depth, "depth")
        self._fanout = as_int(loader.num_neighbors, "num_neighbors")
        self._replace = bool(loader.replace)
        is_matrix = "adj_t" in data and "edge_index" not in data
        self._matrix = matrix_of(data) if is_matrix else None
        if self._matrix is not None:
            data.edge_index = self._matrix.edge_index
        src, dst = checked_ends(loader, data)
        self._inward = SortedEdges.of(dst, src, data.num_nodes)
        self._listed = self._inward  # in the order of a batch's edges
        if self._matrix is None:
            self._listed = SortedEdges.of(src, dst, data.num_nodes)
        self.num_nodes = data.num_nodes
        self.roots = _as_roots(loader.node_idx, data.num_nodes)
        self.carried = {key: value for key, value in data.items() if key not in NOT_CARRIED}
        self._of_nodes = PerRow.of_length(self.carried, data.num_nodes)
        self._of_edges = PerRow.of_length(self.carried, len(src), but=self._of_nodes.values)
        self._labels = self._of_nodes.values.pop("y", None)

    def __len__(self) -> int:
        return len(self.roots)

    def _build(self, examples: Array, streams: Streams) -> Any:
        return self.around(take(self.roots, examples), derive_key(streams.epoch, examples[0]))

    def around(self, roots: Array, key: int) -> Any:
        """The batch of these roots that a random key gives."""
        # A pair of a subgraph and a node is one number, so that one sort orders the batch.
        firsts = np.arange(len(roots) + 1) * self.num_nodes
        pairs = distinct(self._reached(roots, firsts[:-1], key))
        bounds = pairs.searchsorted(firsts)
        subgraphs = owners_of(bounds)
        nodes = pairs - take(firsts, subgraphs)
        edges = self._listed.among(nodes, bounds)

        out = Batch(batch=as_long(subgraphs), ptr=as_long(bounds))
        out.root_n_id = as_long(pairs.searchsorted(firsts[:-1] + roots))
        fields = self.carried | self._of_nodes.take(nodes)
        if self._labels is not None:
            fields["y"] = rows_of(self._labels, roots)
        if self._of_edges.values or self._matrix is not None:
            edge_ids = self._listed.edge_ids(edges.positions)
            fields |= self._of_edges.take(edge_ids)
        if self._matrix is None:
            out.edge_index = as_long(edges.near, edges.far)
        else:
            edge_index = as_long(edges.far, edges.near)
            out.adj_t = self._matrix.sampled(edge_index, as_long(edge_ids), len(nodes), len(nodes))
        fill(out, **fields)
        return out

    def _reached(self, roots: Array, firsts: Array, key: int) -> Array:
        """The number of each pair, once for each path by which its root reached it."""
        nodes = roots
        pairs = [firsts + nodes]
        for hop in range(self._depth):
            nodes, places = self._inward.draw(nodes, self._fanout, key, hop, self._replace)
            firsts = take(firsts, places)
            pairs.append(firsts + nodes)
        return np.concatenate(pairs, dtype=INT64)


def _as_roots(node_idx: Any, num_nodes: int) -> Array:
    given = None if node_idx is None else as_numpy(node_idx, "node_idx")
    if given is None or given.dtype == bool:
        return as_ids(given, num_nodes, "the data")
    return as_rows(given, num_nodes, "node_idx", "the data")


class ShaDowKHopSampler(DropIn, pyg_loader.ShaDowKHopSampler):
    """PyG's `ShaDowKHopSampler`: around each root, the subgraph on a few hops of drawn nodes."""

    data: Any
    depth: int
    num_neighbors: int
    node_idx: Any
    replace: bool

    _task: _Roots

    def __init__(
        self,
        data: Any,
        depth: int,
        num_neighbors: int,
        node_idx: Any = None,
        replace: bool = False,
        **kwargs: Any,
    ) -> None:
        arguments = {
            "data": data,
            "depth": depth,
            "num_neighbors": num_neighbors,
            "node_idx": node_idx,
            "replace": replace,
        }
        self._start(arguments, kwargs)

    def _kept(self, name: str, value: Any) -> Any:
        return copied(value) if name == "node_idx" else value

    def _make_task(self) -> _Roots:
        task = _Roots(self)
        self.node_idx = as_long(task.roots)  # as in PyG, a mask or None becomes the roots
        return task

    def _read_in_place(self) -> Iterable[Any]:
        return self._task.carried.values()

    def _dataset(self) -> list[int]:
        """As in PyG, it holds the roots themselves, and `collate_fn` takes those."""
        roots: list[int] = self._task.roots.tolist()
        return roots

    def _build(self, index: Any) -> Any:
        roots = as_rows(index, self._task.num_nodes, "the roots", "the data")
        return self._task.around(roots, self._next_seed())
