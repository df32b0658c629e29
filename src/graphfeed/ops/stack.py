"""Padded batches stacked along a leading axis, one for each device."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.frozen import deferred
from graphfeed.graph.batch import Batch, Block, Seeds
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import NodeSet, Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.edit import as_directed

Adapter = TypeVar("Adapter", bound=Callable[..., Any])


class StackedBatch(Batch):
    """Every array has a leading axis of devices. `devices` holds the batches themselves."""

    devices: tuple[Batch, ...]

    @classmethod
    def of(cls, batches: Sequence[Batch]) -> "StackedBatch":
        """The arrays are stacked when first read, since adapters stack their own."""
        makers = {name: functools.partial(_stacked_field, batches, name) for name in _FIELDS}
        like = batches[0]
        flags = {name: getattr(like, name) for name in ("disjoint", "whole", "time_unit")}
        return cls.assemble(makers, devices=tuple(batches), padded=True, **flags)

    @deferred
    def nodes(self) -> Mapping[str, NodeSet]:
        """Node sets by name."""
        return {}

    @deferred
    def seeds(self) -> Mapping[str, Seeds]:
        """Seed tables by name."""
        return {}

    @deferred
    def context(self) -> Rows:
        """A row per component."""
        return self.devices[0].context

    def unbatch(self) -> list[Any]:
        """The components of every device's batch."""
        return [part for batch in self.devices for part in batch.unbatch()]

    def _title(self) -> str:
        return f"Batch on each of {len(self.devices)} devices"

    def _tables(self) -> list[tuple[str, str, Rows]]:
        return self.devices[0]._tables()

    def _repr_html_(self) -> str:
        return super(Batch, self)._repr_html_()


_FIELDS = ("nodes", "edges", "seeds", "context", "blocks")


def _stacked_field(batches: Sequence[Batch], name: str) -> Any:
    return stack([getattr(batch, name) for batch in batches])


def stack(items: Sequence[Any]) -> Any:
    """Stack the arrays in containers of one structure."""
    like = items[0]
    if isinstance(like, Mapping):
        return {key: stack([item[key] for item in items]) for key in like}
    if isinstance(like, tuple | list):
        parts = [stack(each) for each in zip(*items, strict=True)]
        return type(like)(*parts) if hasattr(like, "_fields") else type(like)(parts)
    if isinstance(like, Block):
        return replace(like, edges=stack([item.edges for item in items]))
    if isinstance(like, Rows):
        makers = {name: functools.partial(_stacked_field, items, name) for name in like.ARRAYS}
        per_device = {
            name: functools.partial(_listed, items, name) for name in ("keys", "hop_sizes")
        }
        makers["component"] = functools.partial(_stacked_field, items, "component")
        ready = {name: makers[name]() for name in like.ARRAYS if not hasattr(type(like), name)}
        return like.replace(
            makers | per_device, _columns=stack([item.columns for item in items]), **ready
        )
    if isinstance(like, Column):
        arrays: list[list[Array]] = [[] for _ in items]
        for item, found in zip(items, arrays, strict=True):
            item.map(found.append)
        stacked = iter(stack(arrays))
        return like.map(lambda _: next(stacked))
    return None if like is None else np.stack(items)


def _listed(items: Sequence[Any], name: str) -> list[Any]:
    return [getattr(item, name) for item in items]


def per_device(join: Callable[[list[Any]], Any]) -> Callable[[Adapter], Adapter]:
    """Let an adapter take stacked batches: it converts each device's, and `join`s the results.

    Of a plain graph it gets each usable direction as a row, as it does of a batch.
    """

    def decorate(adapter: Adapter) -> Adapter:
        @functools.wraps(adapter)
        def convert(batch: Any, *args: Any, **options: Any) -> Any:
            if isinstance(batch, Batch) and batch.mapped:
                raise TypeError(
                    f"call {adapter.__name__} before .to() or .map(), and move its result"
                )
            if isinstance(batch, StackedBatch):
                return join([adapter(each, *args, **options) for each in batch.devices])
            if not isinstance(batch, Graph):
                raise TypeError(
                    f"{adapter.__name__} takes a batch or a graph, not a {type(batch).__name__}"
                )
            return adapter(
                batch if isinstance(batch, Batch) else as_directed(batch), *args, **options
            )

        return cast(Adapter, convert)

    return decorate
