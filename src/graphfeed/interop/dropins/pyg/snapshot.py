"""Notice, cheaply, that a user's data has changed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter, eq, is_
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Dataset, Subset
from torch_geometric.data import HeteroData
from torch_geometric.data.data import BaseData

from graphfeed.interop.dropins.pyg.slicing import is_plain_tensor
from graphfeed.kernels.jit import Array

_version_of = attrgetter("_version")
_requires_grad = attrgetter("requires_grad")
_flatten = chain.from_iterable


class Snapshot(NamedTuple):
    """What some objects held at one time. It sees assignments, and torch's in-place operations.

    Its checks run for each batch, so they leave their loops to `map` and `chain`.
    """

    dicts: list[dict[Any, Any]]  # in which the objects keep their attributes
    keys: list[Any]
    values: list[Any]
    tensors: list[torch.Tensor]
    versions: list[int]  # torch counts the writes to each tensor
    viewed: Sequence[torch.Tensor] = ()  # those whose memory an array may point to
    layouts: Sequence[Any] = ()

    @staticmethod
    def of(*watched: Any) -> "Snapshot":
        """Of PyG graphs, datasets, tensors and dicts, or tuples of those. It skips the rest."""
        dicts = list(_flatten(map(_dicts_of, watched)))
        values = list(_flatten(map(dict.values, dicts)))
        tensors = _tensors_among([*watched, *values])
        versions = list(map(_version_of, tensors))
        return Snapshot(dicts, list(_flatten(dicts)), values, tensors, versions)

    def holds(self) -> bool:
        """Whether nothing has changed since."""
        return (
            list(map(_version_of, self.tensors)) == self.versions
            and list(_flatten(self.dicts)) == self.keys
            and all(map(is_, _flatten(map(dict.values, self.dicts)), self.values))
            and all(map(eq, map(_layout_of, self.viewed), self.layouts))
        )

    def grad_flags(self) -> list[bool]:
        """Each tensor's `requires_grad` now. Torch does not count a change to it as a write."""
        return list(map(_requires_grad, self.tensors))

    def with_layouts(self) -> "Snapshot":
        """Also see a tensor move. torch does not count `share_memory_` or `tensor.data = ...`."""
        viewed = [each for each in chain(self.values, self.tensors) if is_plain_tensor(each)]
        viewed = list({id(tensor): tensor for tensor in viewed}.values())
        return self._replace(viewed=viewed, layouts=list(map(_layout_of, viewed)))

    def accepting(self, replaced: Sequence[tuple[Any, Any]]) -> "Snapshot":
        """As if, of each pair, the new value had always been where it has replaced the old."""
        pairs = {(id(old), id(new)) for old, new in replaced}
        now = _flatten(map(dict.values, self.dicts))
        values = [
            new if (id(old), id(new)) in pairs else old
            for old, new in zip(self.values, now, strict=False)
        ]
        return self._replace(values=values)

    def ignoring_writes_to(self, tensors: Iterable[Any]) -> "Snapshot":
        """Without one mention of each of these, so a tensor that has another use still counts."""
        ignored = Counter(map(id, tensors))
        kept = []
        versions = []
        for tensor, version in zip(self.tensors, self.versions, strict=True):
            if ignored[id(tensor)]:
                ignored[id(tensor)] -= 1
            else:
                kept.append(tensor)
                versions.append(version)
        return self._replace(tensors=kept, versions=versions)


class ListSnapshot:
    """What each graph of a list held at one time, so that a batch can check just its own.

    The check waits on memory. So a graph is one row of a few arrays, and not a `Snapshot`.
    """

    def __init__(self, graphs: Sequence[Any]) -> None:
        self._graphs = graphs
        self._kept = list(graphs)  # an `id` names an object only while that lives
        dicts = list(map(_dicts_of, graphs))
        values = [tuple(_flatten(map(dict.values, own))) for own in dicts]
        tensors = list(map(_tensors_among, values))
        self._kept += _flatten(values)
        self._kept += _flatten(_flatten(dicts))
        self._graph_ids = np.fromiter(map(id, graphs), np.uint64)
        self._dicts = _padded(dicts, {}, object)
        self._key_ids = _padded([list(map(id, _flatten(own))) for own in dicts], 0, np.uint64)
        self._value_ids = _padded([list(map(id, own)) for own in values], 0, np.uint64)
        with torch.inference_mode(False):
            self._tensors = _padded(tensors, torch.empty(0), object)
        self._versions = _padded([list(map(_version_of, own)) for own in tensors], 0, np.int64)
        self._grad_flags = self._grad_flags_now()

    def __len__(self) -> int:
        return len(self._graph_ids)

    def _grad_flags_now(self) -> bytes:
        return bytes(map(_requires_grad, self._tensors.flat))

    def holds_as_a_whole(self) -> bool:
        """Whether the length and each `requires_grad` are as they were. It is for once a pass."""
        return len(self._graphs) == len(self) and self._grad_flags_now() == self._grad_flags

    def holds(self, numbers: Array) -> bool:
        """Whether the list still has these graphs, and they are as they were."""
        if len(self._graphs) != len(self):
            return False
        graphs = map(self._graphs.__getitem__, numbers.tolist())
        dicts = _rows(self._dicts, numbers)
        return (
            _have_ids(graphs, _rows(self._graph_ids, numbers))
            and _have_ids(_flatten(dicts), _rows(self._key_ids, numbers))
            and _have_ids(_flatten(map(dict.values, dicts)), _rows(self._value_ids, numbers))
            and list(map(_version_of, _rows(self._tensors, numbers)))
            == _rows(self._versions, numbers)
        )


def _padded(rows: Sequence[Sequence[Any]], padding: Any, dtype: Any) -> Array:
    width = max(map(len, rows))
    items = _flatten([*row, *[padding] * (width - len(row))] for row in rows)
    return np.fromiter(items, dtype).reshape(len(rows), width)


def _rows(table: Array, numbers: Array) -> list[Any]:
    return table.take(numbers, axis=0).ravel().tolist()


def _have_ids(objects: Iterable[Any], padded_ids: list[int]) -> bool:
    return list(map(id, objects)) == list(filter(None, padded_ids))


def _layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def _tensors_among(values: Iterable[Any]) -> list[torch.Tensor]:
    """Those that count their writes, also in pairs such as `("paper", mask)`."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            if not value.is_inference():
                found.append(value)
        elif isinstance(value, tuple) and len(value) == 2:
            found += _tensors_among(value)
    return found


def _dicts_of(watched: Any) -> list[dict[Any, Any]]:
    if isinstance(watched, BaseData):
        dicts = [store._mapping for store in watched.stores]
        if isinstance(watched, HeteroData):
            dicts += [watched._node_store_dict, watched._edge_store_dict]
        return dicts
    if isinstance(watched, Subset):
        return [vars(watched), *_dicts_of(watched.dataset)]
    if isinstance(watched, ConcatDataset):
        return [vars(watched), *_flatten(map(_dicts_of, watched.datasets))]
    if isinstance(watched, Dataset):
        # An `InMemoryDataset` has all of its graphs in `_data`.
        return [vars(watched), *_dicts_of(vars(watched).get("_data"))]
    return [watched] if isinstance(watched, dict) else []
