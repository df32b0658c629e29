"""Columns kept on a device, whole or their hottest rows, so that only ids and misses are copied."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_byte_count, as_numpy, named, refuse
from graphfeed.arrays.columns import Column, Home, take_columns
from graphfeed.arrays.dense import INT64, id_dtype, pieces, row_width, take
from graphfeed.arrays.extras import require
from graphfeed.device.delivery import as_device
from graphfeed.device.pending import PendingColumn
from graphfeed.device.tensors import as_tensor
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import Selection
from graphfeed.tasks.examples import check_graph

UPLOADED_BYTES = 1 << 26  # at a time


def _words(values: Any) -> Array:
    """Rows as the widest integers that tile them, which torch can index whatever the dtype."""
    width = row_width(values)
    size = next(size for size in (8, 4, 2, 1) if width % size == 0)
    return values.reshape(-1).view(f"i{size}").reshape(len(values), width // size)


class _Table:
    """One column on the device.

    Its first row is zeros, for padding. `slots[row + 1]` is a row's place, or 0 if it is not there.
    """

    def __init__(self, column: Column, hot: Array | None, slots: Array | None, device: Any) -> None:
        self.host = column
        self.device = device
        self._slots = slots
        values = np.asarray(column.values)
        self._like, count = as_tensor(values[:0]), len(values if hot is None else hot)
        self._words = (
            as_tensor(_words(values[:0]))
            .to(device)
            .new_zeros(count + 1, _words(values[:0]).shape[1])
        )
        for piece in pieces(count, UPLOADED_BYTES // row_width(values) + 1):
            rows = np.arange(piece.start, piece.stop) if hot is None else hot[piece]
            self._words[1:][piece] = as_tensor(self._from_host(rows))

    def _from_host(self, rows: Array) -> Array:
        return _words(take_columns({"": self.host}, rows)[""].values)

    def gather(self, rows: Array, copy: Callable[[Array], Any]) -> Any:
        """Hits from the device's table, and misses from the host."""
        codes = rows + 1
        slots = codes if self._slots is None else take(self._slots, codes)
        words = self._words.index_select(0, copy(slots))
        if self._slots is not None and len(misses := np.flatnonzero((slots == 0) & (codes != 0))):
            fetched = copy(self._from_host(take(codes, misses) - 1))
            words.index_copy_(0, copy(misses), fetched)
        return words.view(self._like.dtype).reshape(len(codes), *self._like.shape[1:])


class _Cache(Home):
    """The home of one set's cached columns."""

    def __init__(
        self, columns: dict[str, Column], hot: Array | None, size: int, device: Any
    ) -> None:
        slots = None
        if hot is not None:
            slots = np.zeros(size + 1, id_dtype(len(hot) + 1))
            slots[hot + 1] = np.arange(1, len(hot) + 1)
        self._tables = {
            id(each.values): _Table(each, hot, slots, device) for each in columns.values()
        }

    def take(self, columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
        """Nothing is gathered until it is known where the rows are wanted."""
        return {
            name: PendingColumn.at(self._tables[id(column.values)], rows)
            for name, column in columns.items()
        }


def _is_dense(column: Column) -> bool:
    plain = column.valid is None and column.vocabulary is None
    return plain and isinstance(column.values, np.ndarray) and row_width(column.values) > 0


def _chosen(graph: Graph, columns: Any) -> dict[str, dict[str, Column]]:
    chosen = {}
    for name, (own, *_) in Selection(graph, columns).sets.items():
        rows = graph.sets[name]
        fit = {
            k: c for k, c in own.items() if _is_dense(c) and k != rows.time and k not in rows.refs
        }
        if columns is None:
            fit = fit if name in graph.nodes else {}
        elif unfit := own.keys() - fit.keys():
            raise TypeError(
                f"{name}[{min(unfit)!r}] cannot be cached; a device keeps dense columns without "
                "gaps, categories, times or refs"
            )
        if fit and not getattr(rows, "reverse_of", None):  # a reverse set shares its base's
            chosen[name] = fit
    return chosen


def _hotness(graph: Graph, name: str, given: Any) -> Array:
    """By default how many edges lead from a node to others, and so how often it is drawn."""
    size = graph.sets[name].size
    if name in given:
        scores = as_numpy(given[name], "hotness").astype(np.float64)
        if scores.shape != (size,):
            raise ValueError(
                f"hotness has shape {scores.shape}; give one for each of {size:,} rows"
            )
        refuse(scores, np.isnan(scores), "hotness", "give numbers")
        return scores
    counts = np.zeros(size, INT64)
    for edges in graph.edges.values():
        for end in ("src", "dst")[: 1 + edges.undirected] if edges.src_set == name else ():
            for piece in pieces(edges.size, max(size, 1 << 20)):
                counts += np.bincount(getattr(edges, end)[piece], minlength=size)
    return counts


def cache_on_device(
    graph: Graph, device: Any, columns: Any = None, *, budget: Any = None, hotness: Any = None
) -> Graph:
    """The graph with some columns also on a device, where a `Loader` with that `device` gathers
    them.

    Batches are equal with or without it. Any other use of the graph reads the host's columns.

    Args:
        graph: The graph.
        device: A torch device, such as `"cuda"`.
        columns: Names, or `{set: names}`. The default is every dense node column.
        budget: The most bytes on the device, such as `"8GB"`. The hottest rows are kept.
        hotness: `{set: a score a row}`. The default is a node's out-degree.
    """
    check_graph(graph)
    device, chosen = as_device(device), _chosen(graph, columns)
    if not isinstance(hotness := hotness or {}, Mapping):
        raise TypeError("give hotness as {set: a score for each row}")
    for name in hotness:
        named(chosen, name, "cached set")
    sizes = {name: graph.sets[name].size for name in chosen}
    widths = {
        n: sum(row_width(np.asarray(c.values)) for c in own.values()) for n, own in chosen.items()
    }
    hot: dict[str, Array | None] = dict.fromkeys(chosen)
    room = np.inf if budget is None else as_byte_count(budget, "budget") - sum(widths.values())
    if room < 0:  # not even for the rows of padding
        return graph
    if sum(sizes[name] * widths[name] for name in chosen) > room:
        order = (-np.concatenate([_hotness(graph, n, hotness) for n in chosen])).argsort(
            kind="stable"
        )
        costs = np.repeat(list(widths.values()), list(sizes.values()))
        kept = np.zeros(len(order), bool)
        kept[order[: costs[order].cumsum().searchsorted(room, "right")]] = True
        by_set = np.split(kept, np.cumsum(list(sizes.values()))[:-1])
        hot = dict(zip(chosen, map(np.flatnonzero, by_set), strict=True))
    caches = {name: _Cache(own, hot[name], sizes[name], device) for name, own in chosen.items()}
    backend: Any = getattr(require("torch", "torch"), device.type, None)
    if hasattr(backend, "Stream"):  # loaders read the tables on other streams
        backend.synchronize(device)
    cached = graph.with_columns(
        {
            name: {key: column.replace(home=caches[name]) for key, column in own.items()}
            for name, own in chosen.items()
        }
    )
    # The values are the same, so a cluster can still draw from them.
    return cached if cached.backend is graph.backend else cached.replace(backend=graph.backend)
