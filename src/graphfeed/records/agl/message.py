"""AGL's `GraphFeature` message, many at a time. Its n1 is our `dst`, and its n2 our `src`."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import deflate
import numpy as np
import pybase64

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.columns import Column
from graphfeed.arrays.dense import INT64, DamagedError, offsets_of, owners_of
from graphfeed.arrays.ragged import Ragged, Sparse
from graphfeed.graph.adjacency import group_by
from graphfeed.graph.batch import Batch
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.records import wire

DENSE, SPARSE_KV, SPARSE_K = 1, 2, 3  # the maps of a Features message
LISTS: dict[int, dict[Any, int]] = {  # the field for each kind of value
    DENSE: {np.float32: 2, np.float64: 3, np.int64: 4, bytes: 5},
    SPARSE_KV: {np.float32: 3, np.float64: 4, np.int64: 5},
    SPARSE_K: {np.int64: 2, bytes: 3},
}
UNBOUNDED = 2**31 - 1


class AglFeature(NamedTuple):
    """`dim` is a dense row's length, or the bound on a sparse one's keys."""

    layout: int
    kind: Any
    dim: int


@dataclass
class AglSpec:
    """Each type's features, each edge type's n1 and n2, and the kind of each type's ids."""

    nodes: dict[str, dict[str, AglFeature]] = field(default_factory=dict)
    edges: dict[str, dict[str, AglFeature]] = field(default_factory=dict)
    ends: dict[str, tuple[str, str]] = field(default_factory=dict)


def type_name(name: str) -> str:
    """AGL calls a lone type "default"."""
    return "default" if name in ("node", "edge") else name


def set_name(name: str, kind: str) -> str:
    """Undo `type_name`."""
    return kind if name == "default" else name


def unpacked(cell: bytes | memoryview | str, where: Callable[[], str]) -> bytes:
    """A cell's message: base64, and gzip if it starts so."""
    try:
        cell = cell.encode() if isinstance(cell, str) else cell
        if len(cell) and min(cell[0], cell[-1]) <= ord(" "):  # stripping would copy every cell
            cell = bytes(cell).strip()
        data = pybase64.b64decode(cell, validate=True)
        if data[:2] != b"\x1f\x8b":
            return data
        if (size := int.from_bytes(data[-4:], "little")) > wire.MOST_RECORD_BYTES:
            raise ValueError("it inflates to over the limit of 1 GiB")
        return deflate.gzip_decompress(data, size)
    except (ValueError, deflate.DeflateError) as error:
        raise DamagedError(f"{where()}: the cell cannot be unpacked: {error}") from None


def _ends(own: wire.Messages, rows: Array) -> Array:
    """Offsets over all records, from each one's ends, which have no leading 0."""
    ends, bounds = own.values(np.int64)
    own.require_counts(bounds, rows)
    lengths = np.diff(ends, prepend=0)
    firsts = bounds[:-1][bounds[:-1] < bounds[1:]]
    lengths[firsts] = ends[firsts]
    return offsets_of(own.sizes(lengths, bounds))


def _decode_features(
    features: wire.Messages, spec: Mapping[str, AglFeature], rows: Array
) -> dict[str, Column]:
    columns = {}
    for layout in LISTS:
        keys = wire.MapKeys([name for name, each in spec.items() if each.layout == layout])
        for name, own in features.entries(layout, keys, closed=True).items():
            _, kind, dim = spec[name]
            values, bounds = own.field(LISTS[layout][kind]).values(kind)
            if layout == DENSE:
                own.require_counts(bounds, rows * dim)
                if kind is not bytes:
                    values = values.reshape(rows[-1], dim)
                elif dim != 1:
                    values = Ragged.of(
                        values=values, offsets=np.arange(rows[-1] + 1) * dim, kind="list"
                    )
                columns[name] = Column.of(values)
                continue
            offsets = _ends(own.field(1, "lens"), rows)
            own.require_counts(bounds, offsets[rows])
            if layout == SPARSE_K:
                columns[name] = Column.of(Ragged.of(values=values, offsets=offsets, kind="list"))
                continue
            indices, key_bounds = own.field(2, "keys").values(np.int64)
            own.require_counts(key_bounds, bounds)
            own.require(
                (indices >= 0) & (indices < dim), f"a key is outside 0 to {dim - 1}", bounds
            )
            columns[name] = Column.of(
                Sparse.of(data=values, indices=indices.astype(np.int32), indptr=offsets, width=dim)
            )
    return columns


def _decode_ids(ids: wire.Messages) -> tuple[Any, Array]:
    """The ids, if every record has them, and each record's offsets of rows."""
    lists = [ids.field(1).values(bytes), ids.field(2).values(np.int64)]
    given, bounds = ids.values(np.int64, 3)
    counts = np.diff(lists[0][1]) + np.diff(lists[1][1])
    counts[bounds[:-1] < bounds[1:]] = given[bounds[1:][bounds[:-1] < bounds[1:]] - 1]
    rows = offsets_of(ids.sizes(counts))
    lists[0] = lists[0][0].as_kind("text"), lists[0][1]
    return next((values for values, offsets in lists if np.array_equal(offsets, rows)), None), rows


def decode(
    messages: wire.Messages, spec: AglSpec, count: int
) -> tuple[dict[str, NodeSet], dict[str, EdgeSet], dict[str, tuple[Array, Array]]]:
    """The node sets, the edge sets, and each node type's roots with their offsets by record."""
    nodes, edges, rows_of = {}, {}, {}
    for name, own in messages.entries(1, wire.MapKeys(list(spec.nodes)), closed=True).items():
        keys, rows = _decode_ids(own.field(1, "nids"))
        own.require(rows[1:] < 2**31, "the batch has over 2**31 rows")
        columns, rows_of[name] = _decode_features(own.field(2), spec.nodes[name], rows), rows
        nodes[set_name(name, "node")] = NodeSet.of(
            int(rows[-1]), columns, num_components=count, sizes=np.diff(rows), keys=keys
        )
    for name, own in messages.entries(2, wire.MapKeys(list(spec.edges)), closed=True).items():
        (n1, n2), csr = spec.ends[name], own.field(2, "csr")
        own.require(csr.present | ~own.field(3).present, "COO edges are not supported")
        own.require(csr.present | (np.diff(rows_of[n1]) == 0), "the edge type is missing")
        indptr, neighbors = _ends(csr.field(1, "indptr"), rows_of[n1]), csr.field(2, "nbrs_indices")
        local, rows = neighbors.values(np.int64)
        neighbors.require_counts(rows, indptr[rows_of[n1]])
        table = EdgeSet.of(
            len(local),
            _decode_features(own.field(6), spec.edges[name], rows),
            set_name(n2, "node"),
            neighbors.rows(local, rows, rows_of[n2]),
            set_name(n1, "node"),
            owners_of(indptr),
            num_components=count,
            sizes=np.diff(rows),
        )
        edges[set_name(name, "edge")] = table
    return nodes, edges, _decode_roots(messages.field(3, "root"), rows_of)


def _decode_roots(root: wire.Messages, rows_of: dict[str, Array]) -> dict[str, tuple[Array, Array]]:
    root.require(~root.field(2).present, "a root is an edge")
    single, roots = root.field(1, "nidx"), {}
    for name, own in root.field(3).entries(2, wire.MapKeys(list(rows_of)), closed=True).items():
        local, offsets = own.values(np.int64)
        if single.present.any():  # the older form: one index, left out if it is 0, and its type
            (given, bounds), (types, by_record) = single.values(np.int64), single.values(bytes, 2)
            here = single.present & (len(rows_of) == 1)
            here[owners_of(by_record)] |= np.array(
                [each == name.encode() for each in types.tolist()], bool
            )
            indices = np.zeros(len(here), INT64)
            indices[owners_of(bounds)] = given
            local, offsets = (
                np.insert(local, offsets[:-1][here], indices[here]),
                offsets + offsets_of(here),
            )
        roots[set_name(name, "node")] = own.rows(local, offsets, rows_of[name]), offsets
    return roots


def _encode_ends(offsets: Array, rows: Array) -> wire.Part:
    return wire.message(
        1, wire.repeated(offsets[1:] - offsets[rows[:-1]].repeat(np.diff(rows)), rows)
    )


def _encode_list(layout: int, values: Any, offsets: Array) -> wire.Part:
    kind: Any = bytes
    if isinstance(values, np.ndarray):
        if values.dtype == np.uint64:
            refuse(values, values >= 2**63, "a feature", "AGL holds only int64; cast the column")
        kind = (
            np.float64
            if values.dtype == np.float64
            else np.float32
            if values.dtype.kind in "fV"
            else np.int64
        )
        values = values.reshape(-1).astype(kind, copy=False)
    return wire.message(LISTS[layout][kind], wire.repeated(values, offsets))


def _encode_features(
    number: int, columns: Mapping[str, Column], rows: Array
) -> Iterator[wire.Part]:
    parts, flat = [], {name: column.values for name, column in columns.items()}
    flat |= {
        f"{name}.valid": column.valid
        for name, column in columns.items()
        if column.valid is not None
    }
    for name, values in flat.items():
        if isinstance(values, Sparse):
            offsets = values.indptr[rows]
            own = [
                _encode_ends(values.indptr, rows),
                wire.message(2, wire.repeated(values.indices, offsets)),
            ]
            parts.append(
                wire.entry(SPARSE_KV, name, *own, _encode_list(SPARSE_KV, values.data, offsets))
            )
        elif isinstance(values, Ragged) and values.kind == "list":
            inner = values.values
            if getattr(inner, "kind", None) == "list" or (
                isinstance(inner, np.ndarray) and (inner.ndim > 1 or inner.dtype.kind not in "biu")
            ):
                raise TypeError(
                    f"AGL holds lists only of integers or text, and {name!r} is "
                    f"{columns[name].describe()}"
                )
            parts.append(
                wire.entry(
                    SPARSE_K,
                    name,
                    _encode_ends(values.offsets, rows),
                    _encode_list(SPARSE_K, inner, values.offsets[rows]),
                )
            )
        elif values.dtype.kind == "c":
            raise TypeError(f"AGL has no type for the complex column {name!r}; leave it out")
        else:
            dim = 1 if isinstance(values, Ragged) else math.prod(values.shape[1:])
            parts.append(
                wire.entry(
                    DENSE,
                    name,
                    wire.scalar(1, np.full(len(rows) - 1, dim)),
                    _encode_list(DENSE, values, rows * dim),
                )
            )
    if parts:
        yield wire.message(number, *parts)


def encode(batch: Batch, roots: Mapping[str, tuple[Array, Array]]) -> tuple[Array, Array]:
    """A message for each component. `roots` has each node set's rows, and their offsets."""
    count, parts = batch.num_components, []
    if any(rows.refs for rows in batch.sets.values()):
        raise TypeError("AGL has no place for refs; leave those columns out")
    for name, rows in batch.nodes.items():
        keys = rows.keys if isinstance(rows.keys, Ragged) else None
        numbers = rows.ids if rows.keys is None else rows.keys
        listed = wire.message(1 if keys is not None else 2, wire.repeated(numbers, rows.offsets))
        own = [
            wire.message(1, listed, wire.scalar(3, rows.sizes)),
            *_encode_features(2, rows.columns, rows.offsets),
        ]
        parts.append(wire.entry(1, type_name(name), *own))
    for name, edges in batch.edges.items():
        n1, n2 = batch.nodes[edges.dst_set], batch.nodes[edges.src_set]
        indptr, src, order = group_by(edges.dst, edges.src, n1.size)
        assert order is not None
        local = wire.message(
            2, wire.repeated(src - n2.offsets[:-1].repeat(edges.sizes), edges.offsets)
        )
        own = [
            wire.message(1, wire.scalar(3, edges.sizes)),
            wire.message(2, _encode_ends(indptr, n1.offsets), local),
        ]
        own += [
            wire.text(number, type_name(of), count)
            for number, of in ((4, edges.dst_set), (5, edges.src_set))
        ]
        own += _encode_features(
            6, {key: column.take(order) for key, column in edges.columns.items()}, edges.offsets
        )
        parts.append(wire.entry(2, type_name(name), *own))
    listed_roots = [
        wire.entry(
            2,
            type_name(name),
            wire.repeated(rows - batch.nodes[name].offsets[:-1].repeat(np.diff(offsets)), offsets),
        )
        for name, (rows, offsets) in roots.items()
    ]
    parts.append(
        wire.message(3, wire.message(3, wire.scalar(1, np.ones(count, INT64)), *listed_roots))
    )
    return wire.encode(parts)
