"""A drop-in for PyG's `NeighborLoader`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as pyg_loader
from torch_geometric.sampler.base import NumNeighbors

from graphfeed.arrays.checks import as_numpy
from graphfeed.arrays.dense import INT32, offsets_of
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.device.tensors import as_tensor
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.interop.dropins.pyg.attributes import Attributes
from graphfeed.interop.dropins.pyg.base import copied
from graphfeed.interop.dropins.pyg.neighbor_base import NeighborDropIn
from graphfeed.interop.dropins.pyg.refusals import missing
from graphfeed.interop.dropins.pyg.slicing import fill
from graphfeed.interop.dropins.pyg.subgraph_types import as_subgraph_type
from graphfeed.kernels.jit import Array
from graphfeed.tasks.examples import KnownRows
from graphfeed.tasks.nodes import NodeTask


class NeighborLoader(NeighborDropIn, pyg_loader.NeighborLoader):
    """PyG's `NeighborLoader`: its arguments, fields and conventions, with no pyg-lib."""

    input_nodes: Any
    input_time: Any

    input_data = missing("input_data", "use its input_nodes, input_time and input_id")

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        if input_time is not None and time_attr is None:
            raise ValueError(
                "Received conflicting 'input_time' and 'time_attr' arguments: 'input_time' is set "
                "while 'time_attr' is not set. Give time_attr the name of the graph's times"
            )
        arguments = {
            "data": data,
            "num_neighbors": num_neighbors,
            "input_nodes": input_nodes,
            "input_time": input_time,
            "replace": replace,
            "subgraph_type": as_subgraph_type(subgraph_type, directed),
            "disjoint": disjoint,
            "temporal_strategy": temporal_strategy,
            "time_attr": time_attr,
            "weight_attr": weight_attr,
            "transform": transform,
            "transform_sampler_output": transform_sampler_output,
            "is_sorted": is_sorted,
            "filter_per_worker": filter_per_worker,
            "neighbor_sampler": neighbor_sampler,
            "directed": directed,
            "input_id": kwargs.pop("input_id", None),
        }
        self._start(arguments, kwargs)

    @property
    def node_sampler(self) -> "_SamplerOptions":
        """Where PyG's programs read and set `num_neighbors`."""
        return _SamplerOptions(self)

    def _kept(self, name: str, value: Any) -> Any:
        return kept_nodes(value) if name == "input_nodes" else value

    def _make_task(self) -> NodeTask:
        attributes = Attributes(self.data, self.time_attr, self.weight_attr)
        self._attributes = attributes
        self._has_input_time = self.input_time is not None
        self._node_set, given = _set_and_nodes(self.input_nodes, attributes.typed)
        ids = None if given is None else as_numpy(given, "input_nodes")
        sampler = self._make_sampler([self._node_set])
        task = NodeTask(
            attributes.graph,
            {self._node_set: None if ids is None else KnownRows(ids)},
            sampler,
            time=self.input_time,
            timeless=attributes.untimed_sets(),
            columns=attributes.columns_for(self._subgraph_type),
        )
        self._input_ids = self._checked_input_ids(len(task))
        if self._input_ids is None and ids is not None and ids.dtype == bool:
            self._input_ids = np.flatnonzero(ids)  # with a mask, it is the node's own index
        return task

    def _as_data(self, batch: Batch) -> Any:
        seeds = batch.seed
        if seeds.size != batch.nodes[self._node_set].hop_sizes[0]:
            batch = with_repeated_seeds(batch, self._node_set)
        out = self._attributes.filled(batch, self._disjoint, self._subgraph_type)
        fill(
            self._attributes.store(out, self._node_set),
            input_id=self._input_id_of(seeds.example),
            batch_size=seeds.size,
            seed_time=as_tensor(seeds["time"]) if self._has_input_time else None,
        )
        return out


class _SamplerOptions:
    """As much of PyG's `NeighborSampler` as `GraphSAGE.inference` and its like ask for."""

    __slots__ = ("_loader",)

    def __init__(self, loader: NeighborLoader) -> None:
        self._loader = loader

    @property
    def num_neighbors(self) -> NumNeighbors:
        given = self._loader.num_neighbors
        return given if isinstance(given, NumNeighbors) else NumNeighbors(given)

    @num_neighbors.setter
    def num_neighbors(self, num_neighbors: Any) -> None:
        self._loader.num_neighbors = num_neighbors


def kept_nodes(input_nodes: Any) -> Any:
    """As in PyG, a tensor of indices is read in place, and a mask or anything else only once."""
    is_pair = isinstance(input_nodes, tuple | list) and len(input_nodes) == 2
    nodes = input_nodes[1] if is_pair else input_nodes
    is_read_in_place = isinstance(nodes, torch.Tensor) and nodes.dtype != torch.bool
    return input_nodes if is_read_in_place else copied(input_nodes)


def _set_and_nodes(input_nodes: Any, typed: bool) -> tuple[str, Any]:
    """The seeds' node set; and their ids or mask, or None for all."""
    if not typed:
        has_type = isinstance(input_nodes, tuple) and len(input_nodes) == 2
        return "node", input_nodes[1] if has_type and input_nodes[0] is None else input_nodes
    if isinstance(input_nodes, str):
        return input_nodes, None
    if not isinstance(input_nodes, tuple | list):
        raise ValueError("give input_nodes as a node type, or as (node type, nodes)")
    node_type, nodes = input_nodes
    return node_type, nodes


def with_repeated_seeds(batch: Batch, node_set: str) -> Batch:
    """Give each repeat of a seed a row of its own, with the same in-edges as the first."""
    nodes = batch.nodes[node_set]
    seed_rows = batch.seed["node"]
    distinct = nodes.hop_sizes[0]
    others = np.arange(distinct, nodes.size, dtype=INT32)
    # A seed goes to where it is first listed, and other nodes move down by the repeats.
    _, first_listed = np.unique(seed_rows, return_index=True)
    new_rows = np.concatenate([first_listed, others + len(seed_rows) - distinct]).astype(INT32)
    edge_sets = {}
    for name, edges in batch.edges.items():
        if edges.src_set == node_set:
            edges = edges.replace(src=new_rows[edges.src])
        if edges.dst_set == node_set and edges.hop_sizes:
            edges = _with_repeated_first_hop(edges, seed_rows, distinct, new_rows)
        edge_sets[name] = edges
    repeated = nodes.take(np.concatenate([seed_rows, others]))
    repeated = repeated.replace(hop_sizes=(len(seed_rows), *nodes.hop_sizes[1:]))
    return batch.replace(nodes={**batch.nodes, node_set: repeated}, edges=edge_sets)


def _with_repeated_first_hop(
    edges: EdgeSet, seed_rows: Array, distinct: int, new_rows: Array
) -> EdgeSet:
    """The seeds' edges come first, sorted by seed, so each listing of a seed takes a run."""
    first_hop = np.count_nonzero(edges.dst < distinct)
    run_starts = offsets_of(np.bincount(edges.dst[:first_hop], minlength=distinct))
    degrees = np.diff(run_starts)[seed_rows]
    repeated = rows_in_spans(run_starts[seed_rows], offsets_of(degrees))
    order = np.concatenate([repeated, np.arange(first_hop, edges.size)]).astype(INT32)
    seeds = np.arange(len(seed_rows)).repeat(degrees)
    return edges.take(order).replace(
        dst=np.concatenate([seeds, new_rows[edges.dst[first_hop:]]]),
        hop_sizes=(edges.hop_sizes[0] + len(order) - edges.size, *edges.hop_sizes[1:]),
    )
