"""A drop-in for PyG's `RandomNodeLoader`."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch_geometric import loader as pyg_loader

from graphfeed.arrays.checks import as_int
from graphfeed.arrays.dense import offsets_of
from graphfeed.device.tensors import as_long
from graphfeed.interop.adapters.pyg.ingest import Stores
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.interop.dropins.pyg.slicing import PerRow, fill
from graphfeed.kernels.jit import Array
from graphfeed.loading.order import divide_up
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask


class _Nodes(BuiltInTask):
    """An example is a node, counted through all types. A batch is the subgraph on its nodes."""

    def __init__(self, data: Any) -> None:
        self._data = copy.copy(data)
        self._stores = stores = Stores(self._data)
        self.graph = stores.graph({name: {} for name in stores.sets}, None, None)
        self._offsets = offsets_of(np.array([nodes.size for nodes in self.graph.nodes.values()]))
        self.per_row = {
            name: PerRow.where(self._data, store, store.is_node_attr)
            for name, store in stores.nodes.items()
        }
        taken = () if stores.typed else self.per_row["node"].values
        for name, store in stores.edges.items():
            self.per_row[name] = PerRow.where(self._data, store, store.is_edge_attr, but=taken)

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def _build(self, examples: Array, streams: Streams) -> Any:
        runs = zip(self.graph.nodes, self._offsets, self._offsets[1:], strict=False)
        nodes = {
            name: examples[(start <= examples) & (examples < stop)] - start
            for name, start, stop in runs
        }
        subgraph = self.graph.subgraph(nodes)
        out = copy.copy(self._data)
        for name, ids in nodes.items():
            store = self._stores.store_in(out, name)
            fill(store, **self.per_row[name].take(ids))
            if "num_nodes" in store:
                store.num_nodes = len(ids)
        for name, edges in subgraph.edges.items():
            store = self._stores.store_in(out, name)
            if "edge_index" in store:
                edge_index = as_long(edges.src, edges.dst).to(store.edge_index.device)
                fill(store, edge_index=edge_index, **self.per_row[name].take(edges.ids))
        return out


class RandomNodeLoader(DropIn, pyg_loader.RandomNodeLoader):
    """PyG's `RandomNodeLoader`: the subgraphs on `num_parts` equal shares of the nodes."""

    data: Any

    _task: _Nodes

    def __init__(self, data: Any, num_parts: int, **kwargs: Any) -> None:
        self.num_parts = as_int(num_parts, "num_parts", least=1)
        if kwargs.get("batch_sampler") is None:
            num_nodes = getattr(data, "num_nodes", None) or 1
            kwargs.setdefault("batch_size", divide_up(num_nodes, self.num_parts))
        self._start({"data": data}, kwargs)

    def _make_task(self) -> _Nodes:
        task = _Nodes(self.data)
        self.num_nodes = len(task)
        return task

    def _read_in_place(self) -> Iterable[Any]:
        return [value for own in self._task.per_row.values() for value in own.values.values()]
