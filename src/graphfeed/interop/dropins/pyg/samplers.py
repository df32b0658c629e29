"""A drop-in for PyG's `NeighborSampler`."""

import copy
import dataclasses
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import (
    BaseSampler,
    HeteroSamplerOutput,
    SamplerOutput,
)
from torch_geometric.sampler.base import NumNeighbors, SubgraphType

from graphfeed.arrays.checks import as_numpy, as_rows, named, one_of
from graphfeed.arrays.columns import Column
from graphfeed.arrays.times import check_times
from graphfeed.device.tensors import as_long
from graphfeed.graph.batch import Batch
from graphfeed.interop.dropins.pyg.attributes import Attributes
from graphfeed.interop.dropins.pyg.nodes import with_repeated_seeds
from graphfeed.interop.dropins.pyg.snapshot import Snapshot
from graphfeed.interop.dropins.pyg.subgraph_types import as_subgraph_type
from graphfeed.kernels.jit import Array
from graphfeed.tasks.examples import KnownRows, Sections
from graphfeed.tasks.nodes import NodeTask
from graphfeed.tasks.streams import Streams


class _AnySeeds(NodeTask):
    """A task that is checked and bound to its sampler once, and then serves any seeds."""

    def around(self, ids: Array, times: Array | None, streams: Streams) -> Batch:
        """The batch of these checked rows of its one node set. Without times, at their own."""
        ((name, targets),) = self._targets.items()
        timing = copy.copy(self._timing)
        if timing.time_rules is not None:
            if times is None:
                assert targets.default_time is not None
                times = targets.nodes[targets.default_time][ids]
            timing.times = {name: times}
        task = self._changed(
            _targets={name: dataclasses.replace(targets, ids=ids)},
            _sections=Sections({name: len(ids)}),
            _timing=timing,
            _small=None,
        )
        return task.build_batch(np.arange(len(ids)), streams)


class PreparedSampler:
    """A `NeighborSampler` on its data and options as they were at one time."""

    def __init__(self, sampler: "NeighborSampler") -> None:
        self._options = copy.copy(sampler)
        self._kind = as_subgraph_type(sampler.subgraph_type)
        self._attributes = Attributes(sampler.data, sampler.time_attr, sampler.weight_attr)
        self._tasks: dict[tuple[str, Any], _AnySeeds] = {}  # by node set and the times' dtype
        self._attributes.sampler([], self._options)  # checks the options
        snapshot = Snapshot.of(sampler.data).with_layouts()
        self.snapshot = snapshot.ignoring_writes_to(self._attributes.read_in_place)

    def sample(self, inputs: Any, streams: Streams) -> Any:
        """PyG's output for a `NodeSamplerInput`. Many threads may call this at once."""
        graph = self._attributes.graph
        name = inputs.input_type if self._attributes.typed else "node"
        size = named(graph.nodes, name, "node type").size
        ids = as_rows(inputs.node, size, "the input nodes", repr(name))
        times = None if inputs.time is None else as_numpy(inputs.time, "the input times")
        if times is not None:
            check_times(Column.of(times), "the input times")
            if times.shape != ids.shape:
                raise ValueError(f"there are {len(times):,} times for {len(ids):,} input nodes")
        task = self._task_for(name, ids, times)
        batch = task.around(ids, times, streams)
        if len(ids) != batch.nodes[name].hop_sizes[0]:
            batch = with_repeated_seeds(batch, name)
        out = self._as_output(batch, task.sampler.disjoint)
        if self._kind == "bidirectional":
            out = out.to_bidirectional()
        out.metadata = inputs.input_id, inputs.time
        return out

    def _task_for(self, name: str, ids: Array, times: Array | None) -> _AnySeeds:
        key = name, None if times is None else times.dtype
        if key not in self._tasks:
            graph = self._attributes.graph
            self._tasks[key] = _AnySeeds(
                graph,
                {name: KnownRows(ids)},
                self._attributes.sampler([name], self._options),
                time=times,
                timeless=self._attributes.untimed_sets(),
                columns={name: [] for name in graph.sets},
            )
        return self._tasks[key]

    def _as_output(self, batch: Batch, disjoint: bool) -> Any:
        nodes = batch.nodes.items()
        edges = [(self._attributes.edge_types[name], rows) for name, rows in batch.edges.items()]
        fields: dict[str, dict[Any, Any]] = {
            "node": {name: as_long(rows.ids) for name, rows in nodes},
            "row": {triple: as_long(rows.src) for triple, rows in edges},
            "col": {triple: as_long(rows.dst) for triple, rows in edges},
            "edge": {triple: as_long(rows.ids) for triple, rows in edges},
        }
        if disjoint:
            fields["batch"] = {name: as_long(rows.component) for name, rows in nodes}
        if self._kind == "directional":
            fields["num_sampled_nodes"] = {name: list(rows.hop_sizes) for name, rows in nodes}
            fields["num_sampled_edges"] = {triple: list(rows.hop_sizes) for triple, rows in edges}
        if self._attributes.typed:
            return HeteroSamplerOutput(**fields)
        return SamplerOutput(**{field: next(iter(own.values())) for field, own in fields.items()})


class NeighborSampler(BaseSampler):
    """PyG's `NeighborSampler`, for nodes. Its edge ids are the data's own, with no permutation."""

    _prepared: PreparedSampler | None = None

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: str = "forward",
    ) -> None:
        one_of(sample_direction, ("forward",), "sample_direction")
        self.data = data
        self.num_neighbors = num_neighbors
        self.subgraph_type = SubgraphType(as_subgraph_type(subgraph_type, directed))
        self.replace = replace
        self.disjoint = disjoint or time_attr is not None
        self.temporal_strategy = temporal_strategy
        self.time_attr = time_attr
        self.weight_attr = weight_attr
        self.prepared()

    def sample_from_nodes(self, inputs: Any, **kwargs: Any) -> Any:
        """The neighborhoods of a `NodeSamplerInput`, drawn by torch's global generator."""
        return self.prepared().sample(inputs, Streams.of(0, int(torch.randint(2**62, ()))))

    def sample_from_edges(self, inputs: Any, neg_sampling: Any = None) -> Any:
        """Hiding a link's own edge takes all the links beforehand, which a loader has."""
        raise NotImplementedError(
            "graphfeed's NeighborSampler samples from nodes alone; for links, give it "
            "to graphfeed.interop.pyg.LinkLoader"
        )

    def prepared(self) -> PreparedSampler:
        """What draws for it. It is made again after a change to the edges or the options."""
        if self._prepared is None or not self._prepared.snapshot.holds():
            self._prepared = PreparedSampler(self)
        return self._prepared

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_sample" or hasattr(self, "_sample"):
            raise TypeError(
                "graphfeed's NeighborSampler never calls _sample; override sample_from_nodes "
                "instead, or subclass PyG's NeighborSampler"
            )
        if name == "num_neighbors" and not isinstance(value, NumNeighbors):
            value = NumNeighbors(value)
        super().__setattr__("_prepared", None)  # an option has changed
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}
