"""Drop-ins for PyG's `ClusterData` and `ClusterLoader`."""

import copy
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch_geometric import loader as pyg_loader
from torch_geometric.loader.cluster import Partition

from graphfeed.arrays.checks import as_int, one_of
from graphfeed.arrays.dense import id_dtype, offsets_of, owners_of, take
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.device.tensors import as_long
from graphfeed.graph.adjacency import Adjacency, group_by
from graphfeed.graph.graph import Graph
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.interop.dropins.pyg.saved import Folder, saved
from graphfeed.interop.dropins.pyg.slicing import PerRow, checked_ends, fill
from graphfeed.interop.dropins.pyg.sorted_edges import SortedEdges, distinct
from graphfeed.kernels.jit import Array
from graphfeed.ops.induce import Induced
from graphfeed.ops.metis import cut_into_parts
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask


class ClusterData(pyg_loader.ClusterData):
    """PyG's `ClusterData`: a graph that METIS has cut, with its nodes and edges ordered by part."""

    def __init__(
        self,
        data: Any,
        num_parts: int,
        recursive: bool = False,
        save_dir: Folder = None,
        filename: str | None = None,
        log: bool = True,
        keep_inter_cluster_edges: bool = False,
        sparse_format: Literal["csr", "csc"] = "csr",
    ) -> None:
        src, dst = checked_ends(self, data)
        self.num_parts = as_int(num_parts, "num_parts", least=1, most=data.num_nodes)
        self.recursive = bool(recursive)
        self.keep_inter_cluster_edges = keep_inter_cluster_edges
        self.sparse_format = one_of(sparse_format, ("csr", "csc"), "sparse_format")

        def cut() -> Array:
            if log:
                print(f"Cutting the graph into {num_parts:,} parts with METIS", file=sys.stderr)
            graph = Graph.from_edges(src, dst, num_nodes=data.num_nodes)
            kept = {name: np.broadcast_to(True, rows.size) for name, rows in graph.sets.items()}
            return cut_into_parts(graph, self.num_parts, kept, self.recursive)["node"]

        folder = None
        if save_dir is not None:
            folder = Path(save_dir, f"part_{num_parts}" + "_recursive" * self.recursive)
        parts = saved(folder, filename or "metis", [src, dst, data.num_nodes], cut)
        self.partition = self._ordered_by_part(src, dst, parts)

        self.data = copy.copy(data)
        of_nodes, of_edges = _per_node_and_edge(self.data, self.partition)
        fill(self.data, **of_nodes.take(self.partition.node_perm.numpy()))
        fill(self.data, **of_edges.take(self.partition.edge_perm.numpy()), edge_index=None)

    def _ordered_by_part(self, src: Array, dst: Array, parts: Array) -> Any:
        rows = np.arange(len(parts), dtype=id_dtype(len(parts)))
        part_offsets, old_rows, _ = group_by(parts, rows, self.num_parts)
        new_rows = np.empty_like(rows)
        new_rows[old_rows] = rows
        near, far = (src, dst) if self.sparse_format == "csr" else (dst, src)
        edges = SortedEdges.of(take(new_rows, near), take(new_rows, far), len(rows))
        return Partition(
            indptr=as_long(edges.index.indptr),
            index=as_long(edges.index.neighbors),
            partptr=as_long(part_offsets),
            node_perm=as_long(old_rows),
            edge_perm=as_long(edges.edge_ids(np.arange(edges.num_edges))),
            sparse_format=self.sparse_format,
        )

    def __getitem__(self, idx: int) -> Any:
        part = range(len(self))[idx]
        parts = _Parts(self)
        if self.keep_inter_cluster_edges:
            return parts.with_all_edges(part)
        return parts.induced(np.array([part]))


def _per_node_and_edge(data: Any, partition: Any) -> tuple[PerRow, PerRow]:
    """PyG tells them by the numbers of nodes and edges, which data without edges does not know."""
    sized = copy.copy(data)
    sized.num_nodes = len(partition.node_perm)
    sized.edge_index = partition.index.expand(2, -1)
    (store,) = sized.stores
    of_nodes = PerRow.where(sized, store, store.is_node_attr)
    return of_nodes, PerRow.where(sized, store, store.is_edge_attr, but=of_nodes.values)


class _Parts(BuiltInTask):
    """An example is a part of a `ClusterData`, which may be PyG's own."""

    def __init__(self, cluster_data: Any) -> None:
        partition = cluster_data.partition
        self._data = copy.copy(cluster_data.data)
        self._of_nodes, self._of_edges = _per_node_and_edge(self._data, partition)
        self._offsets = partition.partptr.cpu().numpy()
        index = Adjacency(partition.indptr.cpu().numpy(), partition.index.cpu().numpy(), None)
        self._edges = SortedEdges(index)
        self._is_by_source = partition.sparse_format == "csr"
        self._device = partition.index.device

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _build(self, examples: Array, streams: Streams) -> Any:
        if len(distinct(examples)) < len(examples):
            raise ValueError(f"a batch has the parts {examples.tolist()}; list each part once")
        return self.induced(examples)

    def induced(self, parts: Array) -> Any:
        """The nodes of some parts, and all edges among them."""
        starts = self._offsets[parts]
        nodes = rows_in_spans(starts, offsets_of(self._offsets[parts + 1] - starts))
        return self._as_data(nodes, self._edges.among(nodes))

    def with_all_edges(self, part: int) -> Any:
        """A part, with every edge of its nodes. The far ends stay rows of the whole graph."""
        start, stop = self._offsets[part : part + 2]
        indptr = self._edges.index.indptr[start : stop + 1]
        positions = np.arange(indptr[0], indptr[-1])
        far = self._edges.index.neighbors[positions]
        edges = Induced(owners_of(indptr - indptr[0]), far, positions)
        return self._as_data(np.arange(start, stop), edges)

    def _as_data(self, nodes: Array, edges: Induced) -> Any:
        out = copy.copy(self._data)
        ends = (edges.near, edges.far) if self._is_by_source else (edges.far, edges.near)
        fill(out, **self._of_nodes.take(nodes), **self._of_edges.take(edges.positions))
        out.edge_index = as_long(*ends).to(self._device)
        if "num_nodes" in out:
            out.num_nodes = len(nodes)
        return out


class ClusterLoader(DropIn, pyg_loader.ClusterLoader):
    """PyG's `ClusterLoader`: a batch is some parts, with the edges between them too."""

    cluster_data: Any

    def __init__(self, cluster_data: Any, **kwargs: Any) -> None:
        self._start({"cluster_data": cluster_data}, kwargs)

    def _make_task(self) -> _Parts:
        if not isinstance(self.cluster_data, pyg_loader.ClusterData):
            raise TypeError(
                f"ClusterLoader takes a ClusterData, not a {type(self.cluster_data).__name__}; "
                "give ClusterData(data, num_parts)"
            )
        return _Parts(self.cluster_data)

    def _watched(self) -> Iterable[Any]:
        return self.cluster_data, self.cluster_data.data, vars(self.cluster_data.partition)
