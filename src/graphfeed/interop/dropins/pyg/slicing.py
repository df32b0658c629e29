"""Which of a `Data`'s attributes the loaders slice, and how."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch_geometric.data import Data
from torch_geometric.loader.utils import index_select

from graphfeed.arrays.checks import as_numpy, as_rows, is_tensor
from graphfeed.arrays.dense import take
from graphfeed.device.tensors import as_long, as_tensor
from graphfeed.kernels.jit import Array


def is_plain_tensor(value: Any) -> bool:
    """Whether NumPy can stand in for it: it is dense, on the host, and needs no gradient."""
    if type(value) is not torch.Tensor:
        return False
    return value.layout == torch.strided and value.is_cpu and not value.requires_grad


def fill(store: Any, **fields: Any) -> None:
    """Set attributes. None removes one."""
    for name, value in fields.items():
        store[name] = value


def entries_at(value: Any, index: Any, dim: int) -> Any:
    """An attribute's entries for a tensor of rows, as PyG picks them."""
    if isinstance(value, list | tuple):
        return [value[row] for row in index.tolist()]
    return index_select(value, index.to(value.device) if is_tensor(value) else index, dim)


def rows_of(value: Any, rows: Array, dim: int = 0) -> Any:
    """As `entries_at`, for an array of rows. A plain tensor is gathered by our own kernel."""
    if dim == 0 and is_plain_tensor(value) and value.is_contiguous():
        return as_tensor(take(as_numpy(value, "an attribute"), rows))
    return entries_at(value, as_long(rows), dim)


class PerRow(NamedTuple):
    """The attributes of one store that have an entry for each node, or for each edge."""

    values: dict[str, Any]
    dims: dict[str, int]  # the axis of those entries

    @classmethod
    def where(
        cls, data: Any, store: Any, belongs: Callable[[str], bool], but: Collection[str] = ()
    ) -> "PerRow":
        """Those for which `belongs`, such as the store's `is_node_attr`, holds."""
        values = {
            key: value
            for key, value in store.items()
            if key != "edge_index" and key not in but and belongs(key)
        }
        return cls(values, {key: data.__cat_dim__(key, values[key], store) for key in values})

    @classmethod
    def of_length(
        cls, fields: Mapping[str, Any], length: int, but: Collection[str] = ()
    ) -> "PerRow":
        """The tensors with this many rows, which is the rule of PyG's older loaders."""
        values = {
            key: value
            for key, value in fields.items()
            if key not in but and is_tensor(value) and value.shape[:1] == (length,)
        }
        return cls(values, dict.fromkeys(values, 0))

    def take(self, rows: Array) -> dict[str, Any]:
        """Each one's entries for these rows."""
        return {key: rows_of(value, rows, self.dims[key]) for key, value in self.values.items()}


def checked_ends(loader: Any, data: Any) -> tuple[Array, Array]:
    """The sources and destinations of a `Data`, for a loader that takes no other kind."""
    name = type(loader).__name__
    if not isinstance(data, Data):
        raise TypeError(
            f"{name} takes a Data, not a {type(data).__name__}; "
            "for a HeteroData, give data.to_homogeneous()"
        )
    if data.edge_index is None:
        raise ValueError(f"{name} needs data.edge_index, and this data has none")
    ends = as_rows(data.edge_index, data.num_nodes, "edge_index", "the data", flat=False)
    if ends.ndim != 2 or len(ends) != 2:
        raise ValueError(f"edge_index has shape {ends.shape}; it must be [2, edges]")
    return ends[0], ends[1]
