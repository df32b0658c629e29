"""Drop-ins for PyG's GraphSAINT samplers."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch_geometric import loader as pyg_loader
from torch_geometric.typing import SparseTensor

from graphfeed.arrays.checks import as_int, as_rows
from graphfeed.arrays.dense import digest, owners_of, take
from graphfeed.arrays.frozen import cached
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.interop.dropins.pyg.saved import Folder, saved
from graphfeed.interop.dropins.pyg.slicing import PerRow, checked_ends, fill, rows_of
from graphfeed.interop.dropins.pyg.sorted_edges import SortedEdges, distinct
from graphfeed.interop.dropins.pyg.whole_batches import WholeBatches, own_batch_size
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key
from graphfeed.ops.induce import Induced
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask

NOT_CARRIED = ("edge_index", "num_nodes")
UNSEEN = 0.1  # PyG's count of a node that no trial met, and its norm of such a node's edges
LARGEST_EDGE_NORM = 1e4

Draw = Callable[[int, int], Array]  # nodes, from a batch size and a random key


class _Subgraph(NamedTuple):
    """Rising nodes, and the edges among them."""

    nodes: Array
    edges: Induced


class _Norms(NamedTuple):
    """GraphSAINT's weights for the whole graph, as tensors."""

    nodes: Any
    edges: Any


class _Steps(BuiltInTask):
    """An example is a whole batch: the subgraph on some drawn nodes."""

    def __init__(self, loader: "GraphSAINTSampler") -> None:
        data = loader.data
        src, dst = checked_ends(loader, data)
        self.edges = SortedEdges.of(src, dst, data.num_nodes)
        self.edges_digest = digest(self.edges.index.indptr, src, dst)
        self.draw = loader._drawer(self.edges)
        self._draw_for_batch = loader._users_draw if loader._is_drawn_by_user else self.draw
        self._count = as_int(loader.num_steps, "num_steps", least=1)
        self._batch_size = loader._batch_size
        self._data_class = type(data)
        self.carried = {key: value for key, value in data.items() if key not in NOT_CARRIED}
        self._of_nodes = PerRow.of_length(self.carried, data.num_nodes)
        self._of_edges = PerRow.of_length(self.carried, len(src), but=self._of_nodes.values)

    def __len__(self) -> int:
        return self._count

    def _build(self, examples: Array, streams: Streams) -> Any:
        (step,) = examples
        return self.subgraph(derive_key(streams.epoch, step))

    def subgraph(self, key: int) -> _Subgraph:
        """The one that a random key gives."""
        nodes = distinct(self._draw_for_batch(self._batch_size, key))
        return _Subgraph(nodes, self.edges.among(nodes))

    def as_data(self, subgraph: _Subgraph, norms: _Norms | None) -> Any:
        """With the data's attributes, and the entries of any node and edge norms."""
        nodes, edges = subgraph
        out = self._data_class()
        out.num_nodes = len(nodes)
        out.edge_index = as_long(edges.near, edges.far)
        fields = self.carried | self._of_nodes.take(nodes)
        if self._of_edges.values or norms:
            edge_ids = self.edges.edge_ids(edges.positions)
            fields |= self._of_edges.take(edge_ids)
        if norms:
            fields["node_norm"] = rows_of(norms.nodes, nodes)
            fields["edge_norm"] = rows_of(norms.edges, edge_ids)
        fill(out, **fields)
        return out

    def norms(self, coverage: int, key: int) -> Array:
        """The nodes' norms and then the edges', from whole passes of trial batches.

        They are PyG's, which go by an edge's source, and so are not those of `visit_weights`.
        """
        edges = self.edges
        node_counts = np.zeros(edges.num_nodes, np.float32)
        edge_counts = np.zeros(edges.num_edges, np.float32)
        trials = visits = 0
        while visits < coverage * edges.num_nodes or trials % len(self):
            nodes, found = self.subgraph(derive_key(key, trials))
            if not len(nodes) and trials == 0:
                raise ValueError("_sample_nodes gave no nodes, so no trials can cover the graph")
            node_counts[nodes] += 1
            edge_counts[found.positions] += 1
            visits += len(nodes)
            trials += 1
        of_sources = node_counts.repeat(np.diff(edges.index.indptr))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.minimum(of_sources / edge_counts, LARGEST_EDGE_NORM)
        edge_norms = np.empty_like(ratios)
        edge_norms[edges.edge_ids(np.arange(edges.num_edges))] = np.nan_to_num(ratios, nan=UNSEEN)
        node_norms = trials / np.maximum(node_counts, UNSEEN) / edges.num_nodes
        return np.concatenate([node_norms, edge_norms], dtype=np.float32)

    @cached
    def matrix(self) -> Any:
        """Torch-sparse's form of the edges, with each one's row in the data as its value."""
        index = self.edges.index
        return SparseTensor(
            rowptr=as_long(index.indptr),
            col=as_long(index.neighbors),
            value=as_long(self.edges.edge_ids(np.arange(self.edges.num_edges))),
            sparse_sizes=(self.edges.num_nodes, self.edges.num_nodes),
            is_sorted=True,
        )


class GraphSAINTSampler(DropIn, pyg_loader.GraphSAINTSampler):
    """PyG's base of the GraphSAINT samplers. A subclass of your own writes `_sample_nodes`."""

    data: Any
    num_steps: int
    sample_coverage: int
    save_dir: Folder
    log: bool
    node_norm: Any
    edge_norm: Any

    _task: _Steps
    _norms_made_from: list[Any] | None = None

    def __init__(
        self,
        data: Any,
        batch_size: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        save_dir: Folder = None,
        log: bool = True,
        **kwargs: Any,
    ) -> None:
        self._batch_size = own_batch_size(batch_size, kwargs)
        arguments = {
            "data": data,
            "num_steps": num_steps,
            "sample_coverage": sample_coverage,
            "save_dir": save_dir,
            "log": log,
        }
        self._start(arguments | self._own_arguments(), kwargs)
        self._follow_data()

    @property
    def adj(self) -> Any:
        """The edges as a `SparseTensor`, for subclasses. It alone needs torch-sparse."""
        return self._task.matrix

    def _sample_nodes(self, batch_size: int) -> Any:
        """The nodes of one batch, in any shape and with any repeats."""
        return as_long(self._task.draw(batch_size, self._next_seed()))

    def _own_arguments(self) -> dict[str, Any]:
        """Those of a built-in subclass, on which its draws depend."""
        return {}

    def _drawer(self, edges: SortedEdges) -> Draw:
        """How a built-in subclass draws its nodes."""
        return _no_draw

    @property
    def _is_drawn_by_user(self) -> bool:
        return type(self)._sample_nodes is not GraphSAINTSampler._sample_nodes

    def _users_draw(self, batch_size: int, key: int) -> Array:
        nodes = self._sample_nodes(batch_size)
        return as_rows(nodes, self.N, "the result of _sample_nodes", "the data", flat=False)

    def _collates_by_task(self) -> bool:
        """A user's code draws from global generators, so it is kept off the threads."""
        return super()._collates_by_task() and not self._is_drawn_by_user

    def _make_task(self) -> _Steps:
        as_int(self.sample_coverage, "sample_coverage")
        task = _Steps(self)
        for key in ("node_norm", "edge_norm"):
            if key in task.carried:
                raise ValueError(f"the data has {key!r}, which the sampler sets; rename it")
        self.N = task.edges.num_nodes
        self.E = task.edges.num_edges
        return task

    def _read_in_place(self) -> Iterable[Any]:
        return self._task.carried.values()

    def _dataset(self) -> WholeBatches:
        return WholeBatches(range(self.num_steps), self._batch_size)

    def _as_data(self, batch: _Subgraph) -> Any:
        norms = _Norms(self.node_norm, self.edge_norm) if self.sample_coverage else None
        return self._task.as_data(batch, norms)

    def _follow_data(self) -> None:
        """The norms take long, so they outlast any change but one to the edges or the draws."""
        super()._follow_data()
        is_started = "dataset" in vars(self)  # a user's `_sample_nodes` may read torch's options
        if is_started and self.sample_coverage:
            inputs = [self._task.edges_digest, self._batch_size, self._filename]
            if inputs != self._norms_made_from:
                name = Path(self._filename).stem
                norms = as_tensor(saved(self.save_dir, name, inputs, self._count_norms))
                self.node_norm, self.edge_norm = norms[: self.N], norms[self.N :]
                self._norms_made_from = inputs

    def _count_norms(self) -> Array:
        if self.log:
            print("Counting GraphSAINT's norms from trial batches", file=sys.stderr)
        return self._task.norms(self.sample_coverage, self._next_seed())


def _no_draw(batch_size: int, key: int) -> Array:
    raise NotImplementedError("use one of GraphSAINTSampler's subclasses, or write _sample_nodes")


def _sources(edges: SortedEdges) -> Array:
    if not edges.num_edges:
        raise ValueError("this sampler draws edges, and the data has none")
    return owners_of(edges.index.indptr)


def _draw_sources(sources: Array, batch_size: int, key: int) -> Array:
    return take(sources, np.random.default_rng(key).integers(len(sources), size=batch_size))


class GraphSAINTNodeSampler(GraphSAINTSampler, pyg_loader.GraphSAINTNodeSampler):
    """PyG's `GraphSAINTNodeSampler`: it draws nodes in proportion to their out-degrees."""

    def _drawer(self, edges: SortedEdges) -> Draw:
        return partial(_draw_sources, _sources(edges))


def _draw_ends(src: Array, dst: Array, sums: Array, batch_size: int, key: int) -> Array:
    """`sums` are the running sums of the edges' weights."""
    points = np.random.default_rng(key).integers(sums[-1], size=batch_size)
    drawn = sums.searchsorted(np.sort(points), side="right")  # in order, to suit the cache
    return np.concatenate([take(src, drawn), take(dst, drawn)])


class GraphSAINTEdgeSampler(GraphSAINTSampler, pyg_loader.GraphSAINTEdgeSampler):
    """PyG's `GraphSAINTEdgeSampler`: an edge weighs its source's in-degree plus its destination's
    out-degree."""

    def _drawer(self, edges: SortedEdges) -> Draw:
        src, dst = _sources(edges), edges.index.neighbors
        in_degrees = np.bincount(dst, minlength=edges.num_nodes)
        weights = take(in_degrees, src) + take(np.diff(edges.index.indptr), dst)
        if not weights.any():  # as where all edges lead from users to items
            weights += 1
        return partial(_draw_ends, src, dst, weights.cumsum())


def _draw_walks(edges: SortedEdges, length: int, batch_size: int, key: int) -> Array:
    visited = [np.random.default_rng(key).integers(edges.num_nodes, size=batch_size)]
    for step in range(length):
        visited.append(edges.draw(visited[-1], 1, key, step).nodes)
    return np.concatenate(visited)


class GraphSAINTRandomWalkSampler(GraphSAINTSampler, pyg_loader.GraphSAINTRandomWalkSampler):
    """PyG's `GraphSAINTRandomWalkSampler`: walks along out-edges, from uniform starts."""

    def __init__(
        self,
        data: Any,
        batch_size: int,
        walk_length: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        save_dir: Folder = None,
        log: bool = True,
        **kwargs: Any,
    ) -> None:
        self.walk_length = walk_length
        super().__init__(data, batch_size, num_steps, sample_coverage, save_dir, log, **kwargs)

    def _own_arguments(self) -> dict[str, Any]:
        return {"walk_length": self.walk_length}

    def _drawer(self, edges: SortedEdges) -> Draw:
        if not edges.num_nodes:
            raise ValueError("the data has no nodes for walks to start from")
        return partial(_draw_walks, edges, as_int(self.walk_length, "walk_length"))
