"""A drop-in for PyG's `DenseDataLoader`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch.utils.data import default_collate
from torch_geometric import loader as pyg_loader
from torch_geometric.data import Batch, Data
from torch_geometric.loader.dense_data_loader import collate_fn

from graphfeed.interop.dropins.pyg.graphs import DataLoader, Irregular
from graphfeed.interop.dropins.pyg.slicing import fill, is_plain_tensor, rows_of
from graphfeed.kernels.jit import Array
from graphfeed.tasks.streams import Streams
from graphfeed.tasks.task import BuiltInTask


def _stack(values: list[Any]) -> Any:
    """One attribute of every graph, if any batch of them would get the same type and shape."""
    if all(map(is_plain_tensor, values)):
        is_regular = len({(value.shape, value.dtype) for value in values}) == 1
    else:
        is_regular = {type(value) for value in values} in ({int}, {float}, {bool}, {str})
    if not is_regular:
        raise Irregular
    return default_collate(values)


class _Stacked(BuiltInTask):
    """Graphs of one shape, with each attribute stacked beforehand."""

    def __init__(self, graphs: Sequence[Any]) -> None:
        if not all(isinstance(graph, Data) for graph in graphs):
            raise Irregular
        keys = graphs[0].keys()
        if any(set(graph.keys()) != set(keys) for graph in graphs):
            raise Irregular
        self._count = len(graphs)
        self._attributes = {key: _stack([graph[key] for graph in graphs]) for key in keys}

    def __len__(self) -> int:
        return self._count

    def _build(self, examples: Array, streams: Streams) -> Any:
        out = Batch()
        fill(out, **{key: rows_of(value, examples) for key, value in self._attributes.items()})
        return out


class DenseDataLoader(DataLoader, pyg_loader.DenseDataLoader):
    """PyG's `DenseDataLoader`: a `DataLoader` that stacks graphs of one shape."""

    def __init__(
        self, dataset: Any, batch_size: int = 1, shuffle: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(dataset, batch_size, shuffle, None, None, **kwargs)

    def _make_collater(self) -> Any:
        return partial(collate_fn)  # a copy, since `DataLoader` sets its options on it

    def _joined(self, graphs: Sequence[Any]) -> _Stacked:
        return _Stacked(graphs)
