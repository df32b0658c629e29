"""Ant Graph Learning's collate function, with its specs and column parsers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from graphfeed.arrays.dense import BYTE, INT64, offsets_of, owners_of
from graphfeed.arrays.ragged import Sparse, rows_in_spans
from graphfeed.device.tensors import as_long, as_tensor, moved_to
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.records import wire
from graphfeed.records.agl.decode import decode
from graphfeed.records.agl.message import unpacked
from graphfeed.records.agl.spec import AglFeature, AglSpec, Layout

AGLDType = Enum(
    "AGLDType",
    "UNKNOWN INT8 UINT16 INT16 UINT32 INT32 UINT64 INT64 FLOAT DOUBLE STR UINT8 BF16 FP16",
    start=0,
)
_KINDS = {"FLOAT": np.float32, "DOUBLE": np.float64, "INT64": np.int64, "STR": bytes}


class DenseFeatureSpec(NamedTuple):
    """A feature with `dim` values a row."""

    name: str
    dim: int
    dtype: Any


class SparseKVSpec(NamedTuple):
    """A feature of keys below `max_dim`, and their values."""

    name: str
    max_dim: int
    key_dtype: Any
    value_dtype: Any


class SparseKSpec(NamedTuple):
    """A feature of keys alone. As in AGL, the batch leaves it out."""

    name: str
    max_dim: int
    key_dtype: Any


class _TypeSpec:
    def __init__(self, name: str, id_dtype: Any) -> None:
        self.name = name
        self.id_dtype = id_dtype
        self.features: dict[str, AglFeature] = {}

    def _add(self, name: str, layout: Layout, dtype: Any, dim: int) -> None:
        if dtype.name not in _KINDS:
            raise ValueError(
                f"feature {name!r} is {dtype.name}; AGL's records hold {', '.join(_KINDS)}"
            )
        self.features[name] = AglFeature(layout, _KINDS[dtype.name], dim)

    def AddDenseSpec(self, name: str, spec: DenseFeatureSpec) -> None:
        """Declare a dense feature."""
        self._add(name, Layout.DENSE, spec.dtype, spec.dim)

    def AddSparseKVSpec(self, name: str, spec: SparseKVSpec) -> None:
        """Declare a feature of keys and values."""
        self._add(name, Layout.SPARSE_KV, spec.value_dtype, spec.max_dim)

    def AddSparseKSpec(self, name: str, spec: SparseKSpec) -> None:
        """Declare a feature of keys."""
        self._add(name, Layout.SPARSE_K, spec.key_dtype, spec.max_dim)


class NodeSpec(_TypeSpec):
    """A node type and its features."""


class EdgeSpec(_TypeSpec):
    """An edge type and its features."""

    def __init__(self, name: str, n1_spec: NodeSpec, n2_spec: NodeSpec, id_dtype: Any) -> None:
        super().__init__(name, id_dtype)
        self.n1_spec = n1_spec
        self.n2_spec = n2_spec


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else bytes(cell).decode()


@dataclass
class AGLRowColumn:
    """A column whose cells are passed on untouched."""

    name: str

    def decode(self, cells: Sequence[Any]) -> Any:
        """The cells."""
        return cells


@dataclass
class AGLDenseColumn:
    """A column with one vector a cell, which gives `[samples, dim]`."""

    name: str
    dim: int
    dtype: Any
    sep: str = " "

    def __post_init__(self) -> None:
        if self.name in ("x", "edge_index", "edge_attr", "agl"):
            raise ValueError(f"AGL reserves the column name {self.name!r}")

    def _vectors(self, vectors: Sequence[str], sep: str) -> Array:
        rows = [vector.strip().split(sep if sep.strip() else None) for vector in vectors]
        for vector, row in zip(vectors, rows, strict=True):
            if len(row) != self.dim:
                raise ValueError(
                    f"column {self.name!r} has {vector[:100]!r}, which is not {self.dim} values"
                )
        return np.array(rows, self.dtype).reshape(-1, self.dim)

    def decode(self, cells: Sequence[Any]) -> Any:
        """The matrix."""
        return self._vectors(list(map(_text, cells)), self.sep)


class AGLMultiDenseColumn(AGLDenseColumn):
    """A column with any number of vectors a cell, which gives them all; or a matrix a cell."""

    def __init__(
        self,
        name: str,
        dim: int,
        dtype: Any,
        in_sep: str = ",",
        out_sep: str = " ",
        concat: bool = True,
    ) -> None:
        super().__init__(name, dim, dtype, out_sep)
        self.in_sep = in_sep
        self.concat = concat

    def decode(self, cells: Sequence[Any]) -> Any:
        """The matrix, or the list of them."""
        parts = [
            self._vectors(list(filter(None, _text(cell).strip().split(self.sep))), self.in_sep)
            for cell in cells
        ]
        return np.concatenate(parts) if self.concat else parts


class _Movable:
    def to(self, device: Any) -> Self:
        """A copy on a device."""
        moved = object.__new__(type(self))
        moved.__dict__ = moved_to(vars(self), device)
        return moved


@dataclass
class TorchSparseFeature(_Movable):
    """A CSR matrix of `size`."""

    row_ptr: Any
    col: Any
    value: Any
    size: tuple[int, int]


@dataclass
class TorchFeatures(_Movable):
    """Dense tensors and sparse features, by name."""

    features: dict[str, Any] = field(default_factory=dict)


@dataclass
class TorchEdgeIndex(_Movable):
    """`edge_index` is `[n2; n1]`: sources, then destinations."""

    edge_index: Any
    edge_indices: Any
    col: Any
    row: Any = None
    row_ptr: Any = None
    size: tuple[int, int] | None = None


class TorchSubGraphBatchData(NamedTuple):
    """Samples end to end. With ego edges, `adjs_t` is a list with the widest hop first."""

    adjs_t: Any
    n_feats: TorchFeatures
    e_feats: TorchFeatures
    root_index: Any
    y: Any = None
    other_feats: Any = None
    other_raw: Any = None
    n_num_per_sample: Any = None
    e_num_per_sample: Any = None

    def to(self, device: Any) -> Self:
        """A copy on a device."""
        return type(self)(*(moved_to(each, device) for each in self))


class TorchEgoBatchData(TorchSubGraphBatchData):
    """A batch with ego edges."""


def _features(rows: Rows) -> TorchFeatures:
    features = {}
    for name in rows:
        if isinstance(values := rows[name], Sparse):
            features[name] = TorchSparseFeature(
                as_long(values.indptr),
                as_long(values.indices),
                as_tensor(values.data),
                values.shape,
            )
        elif isinstance(values, np.ndarray):
            features[name] = as_tensor(values)
    return TorchFeatures(features)


def _ego_edges(indptr: Array, n2: Array, roots: Array, hops: int) -> list[TorchEdgeIndex]:
    """For each hop, the edges into all nodes that were reached before it; the widest first."""
    layers: list[TorchEdgeIndex] = []
    frontier = roots
    for _ in range(hops):
        offsets = offsets_of(indptr[frontier + 1] - indptr[frontier])
        edges = rows_in_spans(indptr[frontier], offsets)
        pairs = as_long(n2[edges], frontier[owners_of(offsets)])
        layers.insert(0, TorchEdgeIndex(pairs, as_long(edges), col=pairs[1], row=pairs[0]))
        frontier = np.union1d(frontier, n2[edges])
    return layers


class MultiGraphFeatureCollate:
    """AGL's `collate_fn` over row dicts.

    Gzip is known by its first bytes, whatever `uncompress`.
    """

    def __init__(
        self,
        node_spec: NodeSpec,
        edge_spec: EdgeSpec,
        columns: Sequence[Any] | None,
        graph_feature_name: str | Sequence[str] = "graph_feature",
        label_name: str = "label",
        need_node_and_edge_num: bool = False,
        ego_edge_index: bool = False,
        hops: int = 2,
        uncompress: bool = True,
        pre_transform: Callable[[Any], Any] | None = None,
        after_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        ends = {edge_spec.name: (node_spec.name, node_spec.name)}
        self._spec = AglSpec(
            {node_spec.name: node_spec.features}, {edge_spec.name: edge_spec.features}, ends
        )
        self._columns = columns or ()
        self._graph_columns = graph_feature_name
        self._label = label_name
        self._with_counts = need_node_and_edge_num
        self._ego_hops = hops if ego_edge_index else None
        self._before = pre_transform
        self._after = after_transform

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Any:
        """A batch; or a list of them, nested if a column holds several graphs a sample."""
        table: Any = {name: [row[name] for row in rows] for name in rows[0]}
        if len(rows) == 1 and all(isinstance(cells, list) for cells in rows[0].values()):
            table = dict(rows[0])
        table = table if self._before is None else self._before(table)
        others = [self._others(table)]  # only the very first batch gets them

        def merge(name: str, cells: Sequence[Any]) -> Any:
            if len(cells) and isinstance(cells[0], list | tuple):
                return [merge(name, slot) for slot in cells]
            batch = self._merge(name, cells, others.pop() if others else {})
            return batch if self._after is None else self._after(batch)

        if isinstance(self._graph_columns, str):
            return merge(self._graph_columns, table[self._graph_columns])
        return [merge(name, table[name]) for name in self._graph_columns]

    def _others(self, table: Mapping[str, Any]) -> dict[str, Any]:
        parsed = {}
        raw = {}
        for column in self._columns:
            values = column.decode(table[column.name])
            if isinstance(column, AGLRowColumn):
                raw[column.name] = values
            elif isinstance(values, list):
                parsed[column.name] = list(map(as_tensor, values))
            else:
                parsed[column.name] = as_tensor(values)
        return {"y": parsed.pop(self._label, None), "other_feats": parsed, "other_raw": raw}

    def _merge(self, name: str, cells: Sequence[Any], fields: dict[str, Any]) -> Any:
        def where(at: int) -> str:
            return f"column {name!r}, sample {at}"

        records = [unpacked(cell, partial(where, at)) for at, cell in enumerate(cells)]
        offsets = offsets_of(np.array(list(map(len, records)), INT64))
        messages = wire.Messages(
            np.frombuffer(b"".join(records), BYTE), np.stack([offsets[:-1], offsets[1:]]), where
        )
        node_sets, edge_sets, root_sets = decode(messages, self._spec, len(cells))
        (nodes,) = node_sets.values()
        (edges,) = edge_sets.values()
        ((roots, _),) = root_sets.values()
        indptr = offsets_of(np.bincount(edges.dst, minlength=nodes.size))
        if self._with_counts:
            fields.update(
                n_num_per_sample=as_long(nodes.sizes), e_num_per_sample=as_long(edges.sizes)
            )
        parts = _features(nodes), _features(edges), as_long(roots)
        if self._ego_hops is not None:
            return TorchEgoBatchData(
                _ego_edges(indptr, edges.src, roots, self._ego_hops), *parts, **fields
            )
        pairs = as_long(edges.src, edges.dst)
        size = nodes.size, nodes.size
        adjacency = TorchEdgeIndex(
            pairs, as_long(edges.ids), pairs[0], row_ptr=as_long(indptr), size=size
        )
        return TorchSubGraphBatchData(adjacency, *parts, **fields)
