"""A drop-in for PyG's `DataLoader`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import is_tensor
from graphfeed.arrays.columns import as_column
from graphfeed.arrays.dense import INT64, offsets_of, owners_of
from graphfeed.arrays.extras import require
from graphfeed.arrays.ragged import Ragged
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.kernels.jit import Array
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask, Task


class _Irregular(Exception):
    """An attribute that only PyG's own collation knows what to do with."""


class _Joined(NamedTuple):
    """One tensor attribute of every graph, with the axis that PyG joins along first."""

    rows: Ragged
    dim: int
    steps: Array | None  # what each graph adds to the values of those after it


def _join(
    key: str, values: list[Any], graphs: Sequence[Any], stores: list[Any]
) -> _Joined | Array | list[Any]:
    torch, like = require("torch", "torch"), values[0]
    if all(isinstance(value, str) for value in values):
        return values
    if all(type(value) in (int, float, bool) for value in values):
        if key != "num_nodes" and graphs[0].__inc__(key, like, stores[0]) != 0:
            raise _Irregular
        return torch.tensor(values).numpy()
    plain = all(
        type(v) is torch.Tensor and v.is_cpu and v.layout == torch.strided and not v.requires_grad
        for v in values
    )
    if not plain or len({value.dtype for value in values}) > 1:
        raise _Irregular
    steps = [
        graph.__inc__(key, value, store)
        for graph, value, store in zip(graphs, values, stores, strict=True)
    ]
    dim = graphs[0].__cat_dim__(key, like, stores[0])
    added_axis = dim is None or like.dim() == 0
    values, dim = [value.unsqueeze(0) for value in values] if added_axis else values, dim or 0
    try:
        joined = torch.cat(values, dim).movedim(dim, 0)
    except (RuntimeError, IndexError):
        raise _Irregular from None
    rows = Ragged(
        as_column(joined, key).values, offsets_of(np.array([value.shape[dim] for value in values]))
    )
    increments = np.array([step.numpy() if is_tensor(step) else step for step in steps])
    return _Joined(rows, dim, increments if increments.any() else None)


class _Collated(BuiltInTask):
    """PyG's `Batch.from_data_list`, with every graph's attributes joined beforehand."""

    def __init__(self, graphs: Sequence[Any], follow_batch: Any, exclude_keys: Any) -> None:
        self._like, self._count, self._followed = graphs[0], len(graphs), set(follow_batch or ())
        pyg = require("torch_geometric.data", "pyg")
        if not all(type(graph) is type(self._like) for graph in graphs) or not isinstance(
            self._like, pyg.Data | pyg.HeteroData
        ):
            raise _Irregular
        self._class = pyg.Batch
        by_key = [{store._key: store for store in graph.stores} for graph in graphs]
        self._stores: dict[Any, tuple[dict[str, Any], Array | None]] = {}
        for name, first in by_key[0].items():
            if any(name not in each or set(each[name]) != set(first) for each in by_key):
                raise _Irregular
            stores = [each[name] for each in by_key]
            keys = [key for key in first.keys() if key != "ptr" and key not in (exclude_keys or ())]  # noqa: SIM118
            attributes = {
                key: _join(key, [store[key] for store in stores], graphs, stores) for key in keys
            }
            if any(not isinstance(attributes.get(key), _Joined | None) for key in self._followed):
                raise _Irregular
            has_nodes = isinstance(first, pyg.storage.NodeStorage) and first.can_infer_num_nodes
            self._stores[name] = (
                attributes,
                np.array([store.num_nodes for store in stores]) if has_nodes else None,
            )

    def __len__(self) -> int:
        return self._count

    def _build(self, examples: Array, streams: Streams) -> Any:
        out, slices, increments = (
            self._class(_base_cls=type(self._like)),
            dict[Any, Any](),
            dict[Any, Any](),
        )
        out.stores_as(self._like)
        zeros = as_tensor(np.zeros(len(examples), INT64))
        for store in out.stores:
            attributes, node_counts = self._stores[store._key]
            own_slices, own_increments = (slices, increments) if store._key is None else ({}, {})
            for key, joined in attributes.items():
                if key == "num_nodes":
                    store._num_nodes = joined[examples].tolist()
                    store.num_nodes = sum(store._num_nodes)
                elif isinstance(joined, _Joined):
                    store[key], offsets, shifts = _picked(joined, examples)
                    own_slices[key], own_increments[key] = (
                        as_tensor(offsets),
                        zeros if shifts is None else as_tensor(shifts),
                    )
                    if key in self._followed:
                        store[f"{key}_batch"], store[f"{key}_ptr"] = (
                            as_long(owners_of(offsets)),
                            as_tensor(offsets.copy()),
                        )
                else:
                    numbers = isinstance(joined, np.ndarray)
                    store[key] = (
                        as_tensor(joined[examples]) if numbers else [joined[at] for at in examples]
                    )
                    own_slices[key] = as_tensor(np.arange(len(examples) + 1))
                    own_increments[key] = zeros if numbers else None
            if store._key is not None:
                slices[store._key], increments[store._key] = own_slices, own_increments
            if node_counts is not None:
                offsets = offsets_of(node_counts[examples])
                store.batch, store.ptr = as_long(owners_of(offsets)), as_tensor(offsets)
        out._num_graphs, out._slice_dict, out._inc_dict = len(examples), slices, increments
        return out


def _picked(joined: _Joined, examples: Array) -> tuple[Any, Array, Array | None]:
    rows, shifts = joined.rows.take(examples), None
    values = np.asarray(rows.values)
    if joined.steps is not None:
        steps = joined.steps[examples]
        shifts = steps.cumsum(0) - steps
    if joined.dim % values.ndim:
        values = np.ascontiguousarray(np.moveaxis(values, 0, joined.dim))
    if shifts is not None:
        # A graph's increment lines up with the last axes of its value; spread it along the joined
        # one.
        axis = joined.dim % values.ndim
        each = shifts.reshape(
            len(shifts), *[1] * (values.ndim - shifts.ndim + 1), *shifts.shape[1:]
        )
        values += np.moveaxis(each.squeeze(axis + 1).astype(values.dtype), 0, axis).repeat(
            rows.lengths, axis
        )
    return as_tensor(values), rows.offsets, shifts


class _ByPyG(BuiltInTask):
    """Fetch each graph and let PyG collate them: for datasets that make graphs as they are
    asked."""

    def __init__(self, dataset: Any, follow_batch: Any, exclude_keys: Any) -> None:
        self._dataset = dataset
        self._collate = require("torch_geometric.loader.dataloader", "pyg").Collater(
            dataset, follow_batch, exclude_keys
        )

    def __len__(self) -> int:
        return len(self._dataset)

    def _build(self, examples: Array, streams: Streams) -> Any:
        return self._collate([self._dataset[at] for at in examples.tolist()])


class DataLoader(DropIn):
    """PyG's `DataLoader`. A list, or an `InMemoryDataset` without a transform, is joined once, so
    later changes to its graphs do not show. Other datasets go at PyG's own speed."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        follow_batch: Any = None,
        exclude_keys: Any = None,
        **kwargs: Any,
    ) -> None:
        self.follow_batch, self.exclude_keys, self.transform = follow_batch, exclude_keys, None
        in_memory = isinstance(dataset, require("torch_geometric.data", "pyg").InMemoryDataset)
        task: Task = _ByPyG(dataset, follow_batch, exclude_keys)
        if len(dataset) and (
            isinstance(dataset, list | tuple) or (in_memory and dataset.transform is None)
        ):
            with suppress(_Irregular):
                task = _Collated(list(dataset), follow_batch, exclude_keys)
        # A dataset's own code may draw from global generators, so it stays on the caller's thread.
        threads = 0 if isinstance(task, _ByPyG) else None
        self._start(
            task,
            lambda batch: batch,
            {"batch_size": batch_size, "shuffle": shuffle, **kwargs},
            threads,
        )
        self.dataset = dataset
