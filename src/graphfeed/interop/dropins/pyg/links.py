"""A drop-in for PyG's `LinkNeighborLoader`."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from torch_geometric import loader as pyg_loader
from torch_geometric.data import HeteroData
from torch_geometric.sampler import NegativeSampling

from graphfeed.arrays.checks import as_numpy, listed
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.graph.batch import Batch
from graphfeed.graph.names import Triple
from graphfeed.graph.seeds import Seeds
from graphfeed.interop.dropins.pyg.attributes import Attributes, as_triple
from graphfeed.interop.dropins.pyg.base import copied
from graphfeed.interop.dropins.pyg.link_task import Layout, PygLinkTask
from graphfeed.interop.dropins.pyg.neighbor_base import NeighborDropIn
from graphfeed.interop.dropins.pyg.refusals import missing
from graphfeed.interop.dropins.pyg.slicing import fill
from graphfeed.interop.dropins.pyg.subgraph_types import as_subgraph_type, reverse_types
from graphfeed.kernels.jit import Array
from graphfeed.tasks.mirrors import likely_mirrors
from graphfeed.tasks.negative_options import Negatives


class LinkNeighborLoader(NeighborDropIn, pyg_loader.LinkNeighborLoader):
    """PyG's `LinkNeighborLoader`, but target edges are hidden and negatives are true non-edges."""

    edge_label_index: Any
    edge_label: Any
    edge_label_time: Any
    neg_sampling: Any
    neg_sampling_ratio: Any

    input_data = missing("input_data", "use its edge_label_index, edge_label and edge_label_time")
    link_sampler = missing("link_sampler", "use the loader's own options, such as num_neighbors")

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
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
        if neg_sampling_ratio:
            neg_sampling = NegativeSampling("binary", neg_sampling_ratio)
        if (edge_label_time is None) != (time_attr is None):
            times, name = ("set", "not set") if time_attr is None else ("not set", "set")
            raise ValueError(
                "Received conflicting 'edge_label_time' and 'time_attr' arguments: "
                f"'edge_label_time' is {times} while 'time_attr' is {name}. Give both, or neither"
            )
        arguments = {
            "data": data,
            "num_neighbors": num_neighbors,
            "edge_label_index": edge_label_index,
            "edge_label": edge_label,
            "edge_label_time": edge_label_time,
            "replace": replace,
            "subgraph_type": as_subgraph_type(subgraph_type, directed),
            "disjoint": disjoint,
            "temporal_strategy": temporal_strategy,
            "neg_sampling": neg_sampling,
            "neg_sampling_ratio": neg_sampling_ratio,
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

    def _kept(self, name: str, value: Any) -> Any:
        if name == "neg_sampling":
            return NegativeSampling.cast(value)
        return copied(value) if name == "edge_label_index" else value

    def _watched(self) -> Iterable[Any]:
        negatives = None if self.neg_sampling is None else vars(self.neg_sampling)
        return [*super()._watched(), negatives]

    def _make_task(self) -> PygLinkTask:
        edge_type, pairs = _type_and_pairs(self.edge_label_index, self.data)
        attributes = Attributes(self.data, self.time_attr, self.weight_attr, edge_type)
        self._attributes = attributes
        self._edge_set = attributes.edge_set(edge_type)
        edges = attributes.graph.edges[self._edge_set]
        labels = self._labels(self.edge_label)
        sampler = self._make_sampler([edges.src_set, edges.dst_set])
        self._layout = Layout()
        if self.neg_sampling is not None:
            self._layout = Layout(self.neg_sampling.amount, self.neg_sampling.is_triplet())
        reverses = reverse_types(self._edge_set, attributes.edge_types, self._subgraph_type)
        task = PygLinkTask(
            self._layout,
            attributes.graph,
            {self._edge_set: (edges.src, edges.dst) if pairs is None else pairs},
            sampler,
            labels=labels,
            mirrors=reverses + likely_mirrors(attributes.graph, self._edge_set),
            time=self.edge_label_time,
            timeless=attributes.untimed_sets(),
            columns=attributes.columns_for(self._subgraph_type),
            negatives=self._negatives(),
        )
        self._input_ids = self._checked_input_ids(len(task))
        return task

    def _negatives(self) -> Negatives | None:
        """A fractional amount is rounded up here, and the spare negatives are dropped later."""
        sampling = self.neg_sampling
        if sampling is None:
            return None
        return Negatives(
            math.ceil(sampling.amount),
            corrupt="pair" if sampling.is_binary() else "dst",
            src_weight=sampling.src_weight if sampling.is_binary() else None,
            dst_weight=sampling.dst_weight,
        )

    def _labels(self, edge_label: Any) -> Array | None:
        if edge_label is None:
            return None
        # A copy, so that an attribute which holds them is not withheld, as it is not in PyG.
        labels = as_numpy(edge_label, "edge_label").copy()
        if self.neg_sampling is None:
            return labels
        if self.neg_sampling.is_triplet():
            raise ValueError(
                "'edge_label' needs to be undefined for 'triplet'-based negative sampling; use the "
                "batch's src_index, dst_pos_index and dst_neg_index instead"
            )
        if len(labels) and labels.min() == 0:
            return labels + 1  # PyG's rule: 0 then means negative
        return labels

    def _as_data(self, batch: Batch) -> Any:
        seeds = batch.seed
        count = int(seeds["positive"].sum())
        out = self._attributes.filled(batch, self._disjoint, self._subgraph_type)
        if self._disjoint:  # each end has a subgraph, and `batch` says of which link
            owners = self._layout.owners_of_ends(seeds["owner"], count)
            for name, nodes in batch.nodes.items():
                self._attributes.store(out, name).batch = as_long(owners[nodes.component])
        edges = self._attributes.store(out, self._edge_set)
        edges.input_id = self._input_id_of(seeds.example[:count])
        if self._layout.triplets:
            self._add_triplets(out, seeds, count)
        else:
            self._add_pairs(out, seeds)
        return out

    def _add_triplets(self, out: Any, seeds: Seeds, count: int) -> None:
        times = as_tensor(seeds["time"][:count]) if "time" in seeds else None
        by_positive = seeds["dst"][count:].reshape(int(self._layout.amount), count).T
        fill(
            self._attributes.store(out, seeds.refs["src"]),
            src_index=as_long(seeds["src"][:count]),
            seed_time=times,
        )
        fill(
            self._attributes.store(out, seeds.refs["dst"]),
            dst_pos_index=as_long(seeds["dst"][:count]),
            dst_neg_index=as_long(by_positive.ravel()).view(by_positive.shape).squeeze(-1),
            seed_time=times,
        )
        edges = self._attributes.store(out, self._edge_set)
        fill(edges, edge_label_index=None, edge_label_time=None)

    def _add_pairs(self, out: Any, seeds: Seeds) -> None:
        has_labels = seeds.labelled or self._layout.amount > 0
        fill(
            self._attributes.store(out, self._edge_set),
            edge_label_index=as_long(seeds["src"], seeds["dst"]),
            edge_label=as_tensor(seeds["label"]) if has_labels else None,
            edge_label_time=as_tensor(seeds["time"]) if "time" in seeds else None,
        )


def _type_and_pairs(edge_label_index: Any, data: Any) -> tuple[Triple | None, Any]:
    """The targets' edge type, if the data has types; and their pairs, or None for all edges."""
    given = edge_label_index
    if not isinstance(data, HeteroData):
        return None, given[1] if isinstance(given, tuple) and given[0] is None else given
    if not isinstance(given, tuple | list):
        raise ValueError("give edge_label_index as an edge type, or as (edge type, pairs)")
    edge_type, pairs = (given, None) if isinstance(given[-1], str) else given
    triple = as_triple(data, edge_type)
    can_be_new = pairs is not None and {triple[0], triple[2]} <= set(data.node_types)
    if triple not in data.edge_types and not can_be_new:
        raise ValueError(
            f"there is no edge type {edge_type!r}; choose from: {listed(data.edge_types)}"
        )
    return triple, pairs
