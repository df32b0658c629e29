"""Drop-ins for PyG's `NeighborLoader` and `LinkNeighborLoader`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_numpy
from graphfeed.arrays.dense import INT32, offsets_of
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import rows_in_spans
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.graph.batch import Batch
from graphfeed.interop.dropins.pyg.base import Attributes, DropIn, fill, refuse_options
from graphfeed.tasks.links import LinkTask
from graphfeed.tasks.mirrors import likely_mirrors
from graphfeed.tasks.negatives import Negatives
from graphfeed.tasks.nodes import NodeTask


class NeighborLoader(DropIn):
    """PyG's `NeighborLoader`: its arguments, fields and conventions, with no pyg-lib."""

    _attributes: Attributes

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
        others = {
            "transform_sampler_output": transform_sampler_output,
            "neighbor_sampler": neighbor_sampler,
        }
        refuse_options(self, {**others, "directed=False": not directed})
        if input_time is not None and time_attr is None:
            raise ValueError(
                "input_time is given, but no time_attr says where the graph's times are"
            )
        self.data, self.transform = data, transform
        self._attributes = attributes = Attributes(data, time_attr, weight_attr)
        self._has_input_time = input_time is not None
        self._name, ids = "node", input_nodes
        if attributes.typed:
            if not isinstance(input_nodes, str | tuple | list):
                raise ValueError("give input_nodes as a node type, or as (node type, nodes)")
            self._name, ids = (input_nodes, None) if isinstance(input_nodes, str) else input_nodes
        elif isinstance(ids, tuple) and len(ids) == 2 and ids[0] is None:
            ids = ids[1]
        ids = None if ids is None else as_numpy(ids, "input_nodes")
        # With a mask, PyG's input_id is the node's own index.
        self._input_ids = np.flatnonzero(ids) if ids is not None and ids.dtype == bool else None
        options = {"replace": replace, "disjoint": disjoint, "weight": weight_attr}
        sampler = attributes.sampler(
            [self._name], num_neighbors, temporal_strategy, subgraph_type, **options
        )
        self._disjoint = sampler.disjoint
        task = NodeTask(
            attributes.graph,
            {self._name: ids},
            sampler,
            time=input_time,
            columns=attributes.columns,
        )
        self._start(task, self._as_data, kwargs)

    def _as_data(self, batch: Batch) -> Any:
        seeds = batch.seed
        if seeds.size != batch.nodes[self._name].hop_sizes[0]:
            batch = _with_repeated_seeds(batch, self._name)
        out = self._attributes.filled(batch, self._disjoint)
        fill(
            self._attributes.store(out, self._name),
            input_id=as_long(
                seeds.example if self._input_ids is None else self._input_ids[seeds.example]
            ),
            batch_size=seeds.size,
            seed_time=as_tensor(seeds["time"]) if self._has_input_time else None,
        )
        return out


def _with_repeated_seeds(batch: Batch, name: str) -> Batch:
    """Give each repeat of a seed a row of its own, with the same in-edges as the first."""
    nodes, seed_rows = batch.nodes[name], batch.seed["node"]
    distinct, count = nodes.hop_sizes[0], len(seed_rows)
    moved = np.concatenate(
        [
            np.unique(seed_rows, return_index=True)[1],
            np.arange(count, count + nodes.size - distinct),
        ]
    ).astype(INT32)

    def picked(rows: Any, order: Any, first_hop: int, **fields: Any) -> Any:
        return rows.take(order).replace(hop_sizes=(first_hop, *rows.hop_sizes[1:]), **fields)

    edges = {}
    for key, rows in batch.edges.items():
        src = moved[rows.src] if rows.src_set == name else rows.src
        edges[key] = rows.replace(src=src)
        if rows.dst_set == name and rows.hop_sizes:
            first = rows.hop_sizes[0]
            bounds = offsets_of(np.bincount(rows.dst[:first], minlength=distinct))
            degrees = np.diff(bounds)[seed_rows]
            order = np.r_[
                rows_in_spans(bounds[seed_rows], offsets_of(degrees)), first : rows.size
            ].astype(INT32)
            dst = np.concatenate([np.arange(count).repeat(degrees), moved[rows.dst[first:]]])
            edges[key] = picked(rows, order, int(degrees.sum()), src=src[order], dst=dst)
    order = np.concatenate([seed_rows, np.arange(distinct, nodes.size, dtype=INT32)])
    return batch.replace(nodes={**batch.nodes, name: picked(nodes, order, count)}, edges=edges)


class LinkNeighborLoader(DropIn):
    """PyG's `LinkNeighborLoader`, but target edges are hidden and negatives are true non-edges."""

    _attributes: Attributes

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
        kind = require("torch_geometric.sampler", "pyg").NegativeSampling
        self.neg_sampling = wanted = (
            kind("binary", neg_sampling_ratio) if neg_sampling_ratio else kind.cast(neg_sampling)
        )
        others = {
            "transform_sampler_output": transform_sampler_output,
            "neighbor_sampler": neighbor_sampler,
        }
        others |= {name: getattr(wanted, name, None) for name in ("src_weight", "dst_weight")}
        refuse_options(self, {**others, "directed=False": not directed})
        if (edge_label_time is None) != (time_attr is None):
            raise ValueError("give both edge_label_time and time_attr, or neither")
        self.data, self.transform = data, transform
        self._attributes = attributes = Attributes(data, time_attr, weight_attr)
        self._name, pairs = "edge", edge_label_index
        if attributes.typed:
            if not isinstance(pairs, tuple | list):
                raise ValueError("give edge_label_index as an edge type, or as (edge type, pairs)")
            edge_type, pairs = (pairs, None) if isinstance(pairs[-1], str) else pairs
            self._name = attributes.edge_set(edge_type)
        elif isinstance(pairs, tuple) and pairs[0] is None:
            pairs = pairs[1]
        edges = attributes.graph.edges[self._name]
        negatives = None
        if edge_label is not None:  # a copy, so that an attribute which holds them stays as in PyG
            edge_label = as_numpy(edge_label, "edge_label").copy()
        if wanted is not None:
            negatives = Negatives(
                math.ceil(wanted.amount), corrupt="both" if wanted.is_binary() else "dst"
            )
            if edge_label is not None and wanted.is_triplet():
                raise ValueError("triplet negatives have no labels; leave edge_label out")
            if edge_label is not None and len(edge_label) and edge_label.min() == 0:
                edge_label = edge_label + 1  # PyG's rule: 0 then means negative
        options = {"replace": replace, "disjoint": disjoint, "weight": weight_attr}
        sampler = attributes.sampler(
            [edges.src_set, edges.dst_set],
            num_neighbors,
            temporal_strategy,
            subgraph_type,
            **options,
        )
        self._disjoint = sampler.disjoint
        task = LinkTask(
            attributes.graph,
            {self._name: (edges.src, edges.dst) if pairs is None else pairs},
            sampler,
            labels=edge_label,
            mirrors=likely_mirrors(attributes.graph, self._name),
            time=edge_label_time,
            columns=attributes.columns,
            negatives=negatives,
        )
        self._start(task, self._as_data, kwargs)

    def _as_data(self, batch: Batch) -> Any:
        out, seeds, wanted = (
            self._attributes.filled(batch, self._disjoint),
            batch.seed,
            self.neg_sampling,
        )
        store, src, dst = self._attributes.store(out, self._name), seeds["src"], seeds["dst"]
        positives = np.flatnonzero(seeds["positive"])
        if wanted is not None and wanted.is_triplet():
            positives, negatives = seeds.whole_examples()
            times = as_tensor(seeds["time"][positives]) if "time" in seeds else None
            drawn = as_long(dst[negatives].ravel()).view(negatives.shape).squeeze(-1)
            src_store, dst_store = (
                self._attributes.store(out, name) for name in seeds.refs.values()
            )
            fill(src_store, src_index=as_long(src[positives]), seed_time=times)
            fill(
                dst_store,
                dst_pos_index=as_long(dst[positives]),
                dst_neg_index=drawn,
                seed_time=times,
            )
            fill(store, edge_label_index=None, edge_label_time=None)
        else:
            rows = np.arange(seeds.size)
            if (
                wanted is not None
            ):  # each positive's first negative, then its second, up to the amount
                negatives = (
                    rows[len(positives) :]
                    .reshape(len(positives), math.ceil(wanted.amount))
                    .T.ravel()
                )
                negatives = negatives[seeds.mask[negatives]][
                    : math.ceil(len(positives) * wanted.amount)
                ]
                rows = np.concatenate([positives, negatives])
            fill(
                store,
                edge_label_index=as_long(src[rows], dst[rows]),
                edge_label=as_tensor(seeds["label"][rows]) if seeds.labelled or wanted else None,
                edge_label_time=as_tensor(seeds["time"][rows]) if "time" in seeds else None,
            )
        fill(store, input_id=as_long(seeds.example[positives]))
        return out
