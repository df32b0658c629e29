"""GraphBolt's functions for renumbering ids."""

import sys
from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from graphfeed.arrays.buffers import BufferPool
from graphfeed.arrays.checks import as_integers, as_numpy, is_tensor, refuse
from graphfeed.arrays.dense import INT64, frozen, joined
from graphfeed.arrays.numbering import DirectTable, Numbering
from graphfeed.kernels.jit import Array

SLOTS_AN_ID = 8  # a direct table pays if it has no more
LARGEST_KEPT = 1 << 26  # bytes kept from call to call; fresh pages cost more than the work
_kept_table: deque[DirectTable] = deque(maxlen=1)
_pool = BufferPool(window=2)


def unique_and_compact(ids: Any) -> tuple[Any, Any]:
    """Return `(unique, positions)`: the distinct ids in first-seen order, and each id's place.

    `ids` is an array of any 64-bit integers, a list of such arrays, or a dict of lists by node
    type; `positions` has the same form. Tensors give tensors, on their own device.
    """
    if isinstance(ids, Mapping):
        results = {name: unique_and_compact(parts) for name, parts in ids.items()}
        return {n: pair[0] for n, pair in results.items()}, {n: p[1] for n, p in results.items()}
    if isinstance(ids, list | tuple) and ids and np.ndim(ids[0]):
        return _compact(list(ids), "ids")
    unique, (positions,) = _compact([ids], "ids")
    return unique, positions


def unique_and_compact_node_pairs(node_pairs: Any, unique_dst_nodes: Any = None) -> tuple[Any, Any]:
    """Return `(unique_nodes, compacted_pairs)`, in the form of `node_pairs`.

    `node_pairs` is `(src, dst)`, or a dict of them by `(src_type, relation, dst_type)` or
    `"src_type:relation:dst_type"`. Per node type the destinations come first (as given in
    `unique_dst_nodes`, else sorted), then new sources in first-seen order.
    """
    if not isinstance(node_pairs, Mapping):
        given = None if unique_dst_nodes is None else {"node": unique_dst_nodes}
        unique, pairs = unique_and_compact_node_pairs({"node:edge:node": node_pairs}, given)
        return unique["node"], pairs["node:edge:node"]
    if unique_dst_nodes is not None and not isinstance(unique_dst_nodes, Mapping):
        raise TypeError("the pairs are by type, so give unique_dst_nodes as {node type: ids}")
    ends: dict[str, tuple[dict[Any, Any], dict[Any, Any]]] = {}  # by type: sources, destinations
    for relation, pair in node_pairs.items():
        types = relation.split(":") if isinstance(relation, str) else relation
        if len(types) != 3:
            raise ValueError(f"{relation!r} is not (src_type, relation, dst_type)")
        if len(pair) != 2 or len(pair[0]) != len(pair[1]):
            raise ValueError(f"the pairs of {relation!r} must be (src, dst), of one length")
        for side in (0, 1):
            ends.setdefault(types[2 * side], ({}, {}))[side][relation] = pair[side]
    for name in unique_dst_nodes or ():
        ends.setdefault(name, ({}, {}))
    unique, compacted = {}, {relation: [None, None] for relation in node_pairs}
    for name, (sources, destinations) in ends.items():
        parts = [*destinations.values(), *sources.values()]
        if unique_dst_nodes is not None:
            first = unique_dst_nodes.get(name)
        elif destinations:
            distinct = _compact(list(destinations.values()), "dst")[0]
            first = distinct[distinct.argsort()]
        else:
            first = None
        first = parts[0][:0] if first is None else first
        unique[name], (first_rows, *rows) = _compact([first, *parts], "node_pairs")
        repeated = as_numpy(first_rows, "rows") != np.arange(len(first))
        refuse(as_numpy(first, "ids"), repeated, "unique_dst_nodes", "list each node once")
        for side, arrays in ((1, destinations), (0, sources)):
            for relation in arrays:
                compacted[relation][side] = rows.pop(0)
        for relation, ids in destinations.items():
            missing = as_numpy(compacted[relation][1], "rows") >= len(first)
            refuse(as_numpy(ids, "dst"), missing, "dst", f"add it to the {name!r} unique_dst_nodes")
    return unique, {relation: tuple(pair) for relation, pair in compacted.items()}


def _compact(parts: list[Any], what: str) -> tuple[Any, list[Any]]:
    arrays = [as_numpy(part, what) for part in parts]
    dtypes = [array.dtype for array in arrays if array.size] or [arrays[0].dtype]
    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and all(each.kind in "iu" for each in dtypes):
        raise TypeError(f"{what} mixes uint64 and signed ids; cast them to one dtype")
    unsigned = dtype == np.uint64  # numbered by their bits
    integers = [
        as_integers(array.astype(dtype).view(INT64) if unsigned else array, what, flat=False)
        for array in arrays
    ]
    inner = np.result_type(*integers)
    flat = [frozen(array.reshape(-1).astype(inner, copy=False)) for array in integers]
    largest = max(int(array.view(f"u{inner.itemsize}").max(initial=0)) for array in flat)
    count = sum(map(len, flat))
    direct = largest < min(SLOTS_AN_ID * count, 2**31)
    table = _idle_table(largest + 1) if direct else None
    numbering = Numbering(inner, table)
    with _pool.serving(1) if 16 * count <= LARGEST_KEPT else nullcontext():
        rows = [
            joined([numbering.add(ids)], inner).reshape(array.shape)
            for ids, array in zip(flat, arrays, strict=True)
        ]
    if table is not None and table.slots.nbytes <= LARGEST_KEPT:
        table.forget(numbering.count)
        _kept_table.append(table)
    unique = numbering.ids().astype(dtype if dtype.kind in "iu" else INT64, copy=False)
    return _like(unique, parts), [_like(part, parts) for part in rows]


def _idle_table(id_range: int) -> DirectTable:
    with suppress(IndexError):  # another thread has it
        if len((table := _kept_table.pop()).slots) >= id_range:
            return table
    return DirectTable(id_range + id_range // 8)


def _like(array: Array, given: list[Any]) -> Any:
    tensor = next(filter(is_tensor, given), None)
    return array if tensor is None else sys.modules["torch"].from_numpy(array).to(tensor.device)
