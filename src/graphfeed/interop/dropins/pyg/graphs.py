"""A drop-in for PyG's `DataLoader`."""

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset
from torch_geometric import loader as pyg_loader
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.data.data import BaseData
from torch_geometric.data.storage import NodeStorage
from torch_geometric.loader.dataloader import Collater

from graphfeed.arrays.checks import is_tensor
from graphfeed.arrays.columns import as_column
from graphfeed.arrays.dense import INT64, offsets_of, owners_of
from graphfeed.arrays.ragged import Ragged
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.interop.dropins.pyg.base import DropIn
from graphfeed.interop.dropins.pyg.builders import fetched
from graphfeed.interop.dropins.pyg.slicing import is_plain_tensor
from graphfeed.interop.dropins.pyg.snapshot import ListSnapshot
from graphfeed.kernels.jit import Array
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask, Task


class Irregular(Exception):
    """An attribute that only PyG's own collation knows what to do with."""


class _Picked(NamedTuple):
    """An attribute of a batch, with what PyG needs to take the batch apart again."""

    value: Any
    offsets: Array  # where each graph's part starts
    shifts: Array | None  # what was added to each graph's values, if anything


class _Tensors(NamedTuple):
    """One tensor attribute of every graph, with the axis that PyG joins along first."""

    rows: Ragged
    dim: int
    steps: Array | None  # what each graph adds to the values of those after it

    def pick(self, examples: Array) -> _Picked:
        rows = self.rows.take(examples)
        values = np.asarray(rows.values)
        axis = self.dim % values.ndim
        if axis:
            values = np.ascontiguousarray(np.moveaxis(values, 0, axis))
        if self.steps is None:
            return _Picked(as_tensor(values), rows.offsets, None)
        steps = self.steps[examples]
        shifts = steps.cumsum(0) - steps
        # A graph's shift lines up with the last axes of its value. Give it all of them, put the
        # graphs in place of the joined axis, and repeat each for its rows.
        missing_axes = [1] * (values.ndim - (shifts.ndim - 1))
        by_graph = shifts.reshape(len(shifts), *missing_axes, *shifts.shape[1:]).squeeze(axis + 1)
        values += np.moveaxis(by_graph.astype(values.dtype), 0, axis).repeat(rows.lengths, axis)
        return _Picked(as_tensor(values), rows.offsets, shifts)


class _Store(NamedTuple):
    """One store of every graph."""

    attributes: dict[str, Any]  # each is `_Tensors`, an array of numbers, or a list of strings
    node_counts: Array | None


def _join(key: str, graphs: Sequence[Any], stores: list[Any]) -> _Tensors | Array | list[Any]:
    values = [store[key] for store in stores]
    if all(isinstance(value, str) for value in values):
        return values
    # Of mixed numbers, PyG chooses each batch's dtype by that batch's own.
    if set(map(type, values)) in ({int}, {float}, {bool}):
        if key != "num_nodes" and graphs[0].__inc__(key, values[0], stores[0]) != 0:
            raise Irregular
        return torch.tensor(values, device="cpu").numpy()
    if not all(map(is_plain_tensor, values)) or len({value.dtype for value in values}) > 1:
        raise Irregular
    return _join_tensors(key, values, graphs, stores)


def _join_tensors(
    key: str, values: list[Any], graphs: Sequence[Any], stores: list[Any]
) -> _Tensors:
    increments = [
        graph.__inc__(key, value, store)
        for graph, value, store in zip(graphs, values, stores, strict=True)
    ]
    steps = np.array([step.numpy() if is_tensor(step) else step for step in increments])
    dim = graphs[0].__cat_dim__(key, values[0], stores[0])
    if dim is None or values[0].dim() == 0:  # PyG stacks these
        values = [value.unsqueeze(0) for value in values]
    dim = dim or 0
    try:
        joined = torch.cat(values, dim).movedim(dim, 0)
    except (RuntimeError, IndexError):
        raise Irregular from None
    offsets = offsets_of(np.array([value.shape[dim] for value in values]))
    rows = Ragged(as_column(joined, key).values, offsets)
    return _Tensors(rows, dim, steps if steps.any() else None)


class _Collated(BuiltInTask):
    """PyG's `Batch.from_data_list`, with every graph's attributes joined beforehand."""

    def __init__(self, graphs: Sequence[Any], follow_batch: Any, exclude_keys: Any) -> None:
        self._like = graphs[0]
        self._count = len(graphs)
        self._followed = set(follow_batch or ())
        self._excluded = {"ptr", *(exclude_keys or ())}
        of_one_class = all(type(graph) is type(self._like) for graph in graphs)
        if not of_one_class or not isinstance(self._like, Data | HeteroData):
            raise Irregular
        # Each batch starts as a copy of this one, since PyG's constructor makes a class each time.
        self._empty = Batch(_base_cls=type(self._like))
        self._empty.stores_as(self._like)
        by_type = [{store._key: store for store in graph.stores} for graph in graphs]
        self._stores: dict[Any, _Store] = {}
        for name, first in by_type[0].items():
            if any(name not in each or set(each[name]) != set(first) for each in by_type):
                raise Irregular
            self._stores[name] = self._join_store(graphs, [each[name] for each in by_type])

    def _join_store(self, graphs: Sequence[Any], stores: list[Any]) -> _Store:
        first = stores[0]
        attributes = {key: _join(key, graphs, stores) for key in first if key not in self._excluded}
        if any(not isinstance(attributes.get(key), _Tensors | None) for key in self._followed):
            raise Irregular
        if isinstance(first, NodeStorage) and first.can_infer_num_nodes:
            return _Store(attributes, np.array([store.num_nodes for store in stores]))
        return _Store(attributes, None)

    def __len__(self) -> int:
        return self._count

    def _build(self, examples: Array, streams: Streams) -> Any:
        out = copy.copy(self._empty)
        # By these two, PyG's `to_data_list` takes the batch apart. Typed stores nest in them.
        slices: dict[Any, Any] = {}
        increments: dict[Any, Any] = {}
        for store in out.stores:
            own_slices, own_increments = self._fill(store, examples)
            if store._key is None:
                slices |= own_slices
                increments |= own_increments
            else:
                slices[store._key] = own_slices
                increments[store._key] = own_increments
        out._num_graphs = len(examples)
        out._slice_dict = slices
        out._inc_dict = increments
        return out

    def _fill(self, store: Any, examples: Array) -> tuple[dict[str, Any], dict[str, Any]]:
        """Fill one store of a batch. Returns each attribute's slices and increments."""
        attributes, node_counts = self._stores[store._key]
        zeros = as_tensor(np.zeros(len(examples), INT64))
        slices = {}
        increments = {}
        for key, joined in attributes.items():
            if key == "num_nodes":
                store._num_nodes = joined[examples].tolist()
                store.num_nodes = sum(store._num_nodes)
            elif isinstance(joined, _Tensors):
                picked = joined.pick(examples)
                store[key] = picked.value
                slices[key] = as_tensor(picked.offsets)
                increments[key] = zeros if picked.shifts is None else as_tensor(picked.shifts)
                if key in self._followed:
                    store[f"{key}_batch"] = as_long(owners_of(picked.offsets))
                    store[f"{key}_ptr"] = as_tensor(picked.offsets.copy())
            else:
                slices[key] = as_tensor(np.arange(len(examples) + 1))
                if isinstance(joined, np.ndarray):
                    store[key] = as_tensor(joined[examples])
                    increments[key] = zeros
                else:
                    store[key] = [joined[example] for example in examples]
                    increments[key] = None
        if node_counts is not None:
            offsets = offsets_of(node_counts[examples])
            store.batch = as_long(owners_of(offsets))
            store.ptr = as_tensor(offsets)
        return slices, increments


class DataLoader(DropIn, pyg_loader.DataLoader):
    """PyG's `DataLoader`. A list, or an `InMemoryDataset` without a transform, is joined once, and
    again after it has changed. Other datasets are read as PyG reads them, by `num_workers`."""

    filter_per_worker = False
    follow_batch: Any
    exclude_keys: Any

    _listed: ListSnapshot | None = None  # of a list of graphs
    _is_outdated = False  # a graph has changed, so the next pass joins them again

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        follow_batch: Any = None,
        exclude_keys: Any = None,
        **kwargs: Any,
    ) -> None:
        self._graphs = dataset
        self._collater = self._make_collater()
        self._may_join = True
        arguments = {"follow_batch": follow_batch, "exclude_keys": exclude_keys}
        self._start(arguments, {"batch_size": batch_size, "shuffle": shuffle, **kwargs})
        if type(self).collate_fn is DropIn.collate_fn:
            self.collate_fn = self._collater  # type: ignore[method-assign]

    def __call__(self, index: Any) -> Any:
        """The batch of these graphs."""
        return self.filter_fn(fetched(self, torch.as_tensor(index).tolist()))

    def __iter__(self) -> Any:
        has_changed = self._listed is not None and not self._listed.holds_as_a_whole()
        self._follow_data()
        if self._is_outdated or has_changed:
            self._may_join = True
            self._forget_task()
        return super().__iter__()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_listed": None}

    def _make_task(self) -> Task | None:
        """Joining is slower than a pass of PyG's, so after a change it waits for the next pass."""
        graphs = self._graphs
        self._collater.follow_batch = self.follow_batch
        self._collater.exclude_keys = self.exclude_keys
        self._is_outdated = not self._may_join
        if not self._may_join:
            return None
        self._may_join = False
        is_list = _is_plain_list(graphs) and len(graphs) > 0 and isinstance(graphs[0], BaseData)
        if is_list:
            self._listed = ListSnapshot(graphs)
        if is_list or (_is_plain_in_memory(graphs) and len(graphs)):
            with suppress(Irregular):
                return self._joined(list(graphs))
        return None

    def _make_collater(self) -> Any:
        """PyG's own way to make a batch. `_make_task` gives it its options."""
        return Collater(self._graphs)

    def _joined(self, graphs: Sequence[Any]) -> Task:
        return _Collated(graphs, self.follow_batch, self.exclude_keys)

    def _watched(self) -> Iterable[Any]:
        return [self._graphs] if isinstance(self._graphs, Dataset) else []

    def _dataset(self) -> Any:
        return vars(self).get("dataset", self._graphs)

    def _collates_by_task(self) -> bool:
        return vars(self).get("collate_fn") is self._collater

    def _build(self, index: Any) -> Any:
        """For a subclass's `collate_fn`, which gets graphs and not their numbers."""
        return self._collater(index)

    def _up_to_date(self, indices: Any, batch: Any) -> Any:
        """A list may be long, so each batch looks at its own graphs only."""
        is_built_ahead = self.num_workers > 0 or self._uses_threads()
        if self._listed is None or not is_built_ahead:
            return batch
        numbers = np.asarray(indices)
        if self._listed.holds(numbers):
            return batch
        self._is_outdated = True
        return self._pinned(fetched(self, numbers.tolist()))


def _is_plain_list(dataset: Any) -> bool:
    getter = getattr(type(dataset), "__getitem__", None)
    return getter is list.__getitem__ or getter is tuple.__getitem__


def _is_plain_in_memory(dataset: Any) -> bool:
    """Whether it gives its graphs as they are stored. A `get` of its own may give anything."""
    return (
        isinstance(dataset, InMemoryDataset)
        and dataset.transform is None
        and getattr(dataset.get, "__func__", None) is InMemoryDataset.get
        and type(dataset).__getitem__ is InMemoryDataset.__getitem__
    )
