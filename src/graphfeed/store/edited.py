"""Edits of a store, which pickle as the store's path and what was changed."""

from collections.abc import Callable, Mapping
from typing import Any, Self, cast

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.frozen import new_object
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.edit_columns import CONTEXT, Changes
from graphfeed.ops.filter_edges import edge_masks


class _Call:
    """Unpickles as the result of a call. Unlike that result, it keeps no arrays alive."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function = function
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments


class FromStore(Graph):
    """A store, or what edits have made of one."""

    def _recipe(self) -> "Graph | _Call":
        """What unpickles as this graph."""
        return self

    def with_columns(self, columns: Mapping[str, Mapping[str, Any]]) -> Self:
        """As for any graph."""
        edited = super().with_columns(columns)
        base = self._base if isinstance(self, _WithColumns) else self
        has_lost_triplets = len(edited.nodes) < len(self.nodes)  # they go with their refs
        if has_lost_triplets or _reuses_a_name(base, self, edited):
            changes = {name: dict(data) for name, data in columns.items()}
            call = _Call(FromStore.with_columns, self._recipe(), changes)
            return cast(Self, _as(_AsCall, edited, _call=call))
        return cast(Self, _as(_WithColumns, edited, _base=base))

    def with_edges(self, edges: Mapping[str, EdgeSet | None]) -> Self:
        """As for any graph."""
        edited = super().with_edges(edges)
        call = _Call(FromStore.with_edges, self._recipe(), dict(edges))
        return cast(Self, _as(_AsCall, edited, _call=call))

    def filter_edges(self, mask: Any) -> Self:
        """As for any graph."""
        masks = edge_masks(self, mask)
        bits = {name: np.packbits(each) for name, each in masks.items()}
        call = _Call(_filtered, self._recipe(), bits)
        return cast(Self, _as(_AsCall, super().filter_edges(masks), _call=call))


def _as(kind: type[FromStore], graph: Graph, **fields: Any) -> FromStore:
    edited = new_object(kind)
    edited.__dict__.update(graph.__dict__, **fields)
    return edited


def _filtered(graph: Graph, bits: Mapping[str, Array]) -> Graph:
    masks = {
        name: np.unpackbits(each, count=graph.edges[name].size).view(bool)
        for name, each in bits.items()
    }
    return graph.filter_edges(masks)


class _AsCall(FromStore):
    """It pickles as the call that made it, where a list of changed columns would not do."""

    _call: _Call

    def _recipe(self) -> _Call:
        return self._call

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call.__reduce__()


class _WithColumns(FromStore):
    """It pickles as its difference from `_base`, so columns that were replaced since are freed."""

    _base: FromStore

    def _recipe(self) -> _Call:
        before = _tables(self._base)
        changes = {}
        for name, table in _tables(self).items():
            if self.base_of(name) == name and (own := _changes(before[name], table)):
                changes[name] = own
        return _Call(FromStore.with_columns, self._base._recipe(), changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe().__reduce__()


def _reuses_a_name(base: Graph, before: Graph, after: Graph) -> bool:
    """Whether a column was added under the name of a dropped one, whose roles it must not get."""
    stored = _tables(base)
    earlier = _tables(before)
    return any(
        key in stored[name] and key not in earlier[name]
        for name, table in _tables(after).items()
        for key in table
    )


def _tables(graph: Graph) -> dict[str, Rows]:
    return {CONTEXT: graph.context, **graph.sets}


def _changes(before: Rows, after: Rows) -> Changes:
    old = before.unread_columns()
    changes: Changes = {name: None for name in old if name not in after}
    for name, column in after.unread_columns().items():
        if name not in old or not _shares_arrays(column, old[name]):
            changes[name] = column
    return changes


def _shares_arrays(one: Column, other: Column) -> bool:
    """A column that was only given another home, such as a device, is still the store's."""
    return (
        one.values is other.values
        and one.valid is other.valid
        and one.vocabulary is other.vocabulary
    )
