"""Edges that a `Data` holds as a sparse matrix, `adj_t` or `adj`, of torch or of torch-sparse."""

from typing import Any

import numpy as np
import torch
from torch_geometric.utils import is_sparse

from graphfeed.arrays.checks import as_numpy, is_tensor, listed
from graphfeed.device.tensors import as_long
from graphfeed.interop.adapters.pyg.ingest import STRUCTURE
from graphfeed.kernels.jit import Array


class EdgeMatrix:
    """One store's matrix. `edge_index` is its entries, in the order of the store's edges."""

    def __init__(self, store: Any, key: str) -> None:
        self.key = key
        self._matrix = store[key]
        index, self._values = _entries(self._matrix, key)
        self.edge_index = index.flip(0) if key == "adj_t" else index
        self._entry_of_edge: Any = None  # None where edge `i` is entry `i`
        if "edge_index" in store:
            self._follow(store)

    def _follow(self, store: Any) -> None:
        """Take the order of the `edge_index` beside it, which edge attributes go by."""
        own = as_numpy(self.edge_index, self.key)
        other = as_numpy(store.edge_index, "edge_index")
        entries = _same_pairs(own, other)
        if entries is not None:
            self.edge_index = store.edge_index
            self._entry_of_edge = as_long(entries)
            return
        # PyG samples from the matrix, which may have gained loops or lost repeats.
        if keys := [key for key in store if key not in STRUCTURE and store.is_edge_attr(key)]:
            raise ValueError(
                f"{self.key} and edge_index hold different edges, so {listed(keys)} cannot follow "
                f"those drawn from {self.key}; remove one of the two"
            )

    def sampled(self, edge_index: Any, ids: Any, num_src: int, num_dst: int) -> Any:
        """A batch's matrix, of the same kind. Without the edges' `ids` it has no values."""
        matrix = self._matrix
        index, shape = edge_index, (num_src, num_dst)
        if self.key == "adj_t":
            index, shape = index.flip(0), (num_dst, num_src)
        values = None
        if self._values is not None and ids is not None:
            entries = ids if self._entry_of_edge is None else self._entry_of_edge[ids]
            values = self._values[entries.to(self._values.device)]
        if not is_tensor(matrix):
            row, col = index.to(matrix.device())
            return type(matrix)(row=row, col=col, value=values, sparse_sizes=shape, trust_data=True)
        if values is None:
            values = torch.ones(index.size(1), dtype=matrix.dtype, device=matrix.device)
        size = (*shape, *values.shape[1:])
        coo = torch.sparse_coo_tensor(index.to(matrix.device), values, size, check_invariants=False)
        return coo.coalesce().to_sparse(layout=matrix.layout)


def matrix_of(store: Any) -> EdgeMatrix | None:
    """The store's matrix, if it has one."""
    keys = [key for key in ("adj", "adj_t") if key in store]
    if len(keys) > 1:
        raise ValueError("the edges are given as both adj and adj_t; remove one of the two")
    return EdgeMatrix(store, keys[0]) if keys else None


def _entries(matrix: Any, key: str) -> tuple[Any, Any]:
    """A matrix's rows and columns, stacked, and its values if it has any."""
    if not is_sparse(matrix):
        raise TypeError(f"{key} is not a sparse matrix; give one, or edge_index in its place")
    if is_tensor(matrix):
        coo = matrix.to_sparse_coo().coalesce()
        return coo.indices(), coo.values()
    row, col, values = matrix.coo()
    return torch.stack([row, col]), values


def _same_pairs(own: Array, other: Array) -> Array | None:
    """The place in `own` of each pair of `other`, if the two differ only in order."""
    if own.shape != other.shape:
        return None
    if np.array_equal(own, other):
        return np.arange(own.shape[1])
    places = np.empty(own.shape[1], np.int64)
    places[np.lexsort(other)] = np.lexsort(own)
    return places if np.array_equal(own[:, places], other) else None
