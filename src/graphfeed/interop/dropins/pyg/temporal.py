"""A drop-in for PyG's `TemporalDataLoader`."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch_geometric import loader as pyg_loader
from torch_geometric.data import TemporalData

from graphfeed.arrays.checks import as_number
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.interop.dropins.pyg.slicing import PerRow
from graphfeed.interop.dropins.pyg.sorted_edges import distinct
from graphfeed.interop.dropins.pyg.whole_batches import WholeBatches, own_batch_size


class TemporalDataLoader(DropIn, pyg_loader.TemporalDataLoader):
    """PyG's `TemporalDataLoader`: runs of events, in order. Views need no threads."""

    data: Any
    events_per_batch: int
    neg_sampling_ratio: float

    def __init__(
        self, data: Any, batch_size: int = 1, neg_sampling_ratio: float = 0.0, **kwargs: Any
    ) -> None:
        kwargs.pop("shuffle", None)  # as in PyG, events always come in order
        self._drops_last = bool(kwargs.get("drop_last"))
        arguments = {
            "data": data,
            "events_per_batch": own_batch_size(batch_size, kwargs),
            "neg_sampling_ratio": neg_sampling_ratio,
        }
        self._start(arguments, kwargs)

    def _make_task(self) -> None:
        data = self.data
        if not isinstance(data, TemporalData):
            raise TypeError(f"TemporalDataLoader takes a TemporalData, not a {type(data).__name__}")
        self._of_events = PerRow.of_length(data.to_dict(), len(data))
        ratio = as_number(self.neg_sampling_ratio, "neg_sampling_ratio", least=0, below=math.inf)
        if ratio and len(data):
            self.min_dst = int(data.dst.min())
            self.max_dst = int(data.dst.max())

    def _dataset(self) -> WholeBatches:
        """Each batch's first event."""
        size = self.events_per_batch
        count = len(self.data)
        if self._drops_last:
            count -= count % size
        return WholeBatches(range(0, count, size), size)

    def _build(self, index: Any) -> Any:
        events = slice(index[0], index[0] + self.events_per_batch)
        out = copy.copy(self.data)
        (store,) = out.stores
        for key, value in self._of_events.values.items():
            store[key] = value[events]
        ends = [store["src"], store["dst"]]
        if self.neg_sampling_ratio:
            store["neg_dst"] = self._negatives(store["dst"])
            ends.append(store["neg_dst"])
        store["n_id"] = _distinct_ids(ends)
        return out

    def _negatives(self, dst: Any) -> Any:
        count = round(self.neg_sampling_ratio * len(dst))
        return dst.new_empty(count).random_(self.min_dst, self.max_dst + 1)


def _distinct_ids(tensors: list[Any]) -> Any:
    if not tensors[0].is_cpu:
        return torch.unique(torch.cat(tensors))
    return torch.from_numpy(distinct(np.concatenate([ids.numpy() for ids in tensors])))
