"""Padded batches stacked along a leading axis, one for each device."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.frozen import FrozenDict, lazy, new_object
from graphfeed.graph.batch import Batch
from graphfeed.graph.blocks import Block
from graphfeed.graph.display import Line
from graphfeed.graph.graph import Graph
from graphfeed.graph.nodes import NodeSet
from graphfeed.graph.rows import Context, Rows
from graphfeed.graph.seeds import Seeds

Adapter = TypeVar("Adapter", bound=Callable[..., Any])


class StackedBatch(Batch):
    """Every array has a leading axis of devices. `devices` holds the batches themselves."""

    devices: tuple[Batch, ...]

    @classmethod
    def stacking(cls, batches: Sequence[Batch]) -> Self:
        """The arrays are stacked when first read, since adapters stack their own."""
        like, stacked = batches[0], new_object(cls)
        stacked.__dict__.update(
            devices=tuple(batches),
            padded=True,
            disjoint=like.disjoint,
            whole=like.whole,
            time_unit=like.time_unit,
            _derive=functools.partial(_stacked_part, batches),
        )
        return stacked

    @lazy
    def nodes(self) -> Mapping[str, NodeSet]:
        """Node sets by name."""
        return FrozenDict()

    @lazy
    def seeds(self) -> Mapping[str, Seeds]:
        """Seed tables by name."""
        return FrozenDict()

    @lazy
    def context(self) -> Context:
        """A row per component."""
        return self.devices[0].context

    def unbatch(self) -> list[Any]:
        """The components of every device's batch."""
        return [part for batch in self.devices for part in batch.unbatch()]

    def _title(self) -> str:
        return f"Batch on each of {len(self.devices)} devices"

    def _lines(self) -> list[Line]:
        return self.devices[0]._lines()


def _stacked_part(batches: Sequence[Batch], name: str) -> Any:
    if name == "rng":
        return None
    stacked = stack([getattr(batch, name) for batch in batches])
    return FrozenDict(stacked) if isinstance(stacked, dict) else stacked


def _stacked_field(tables: Sequence[Rows], name: str) -> Any:
    if name in tables[0].ARRAYS or name in ("component", "edge_rows"):
        return np.stack([getattr(rows, name) for rows in tables])
    if name in ("keys", "hop_sizes"):  # one for each device
        return [getattr(rows, name) for rows in tables]
    return None


def stack(items: Sequence[Any]) -> Any:
    """Stack the arrays in containers of one structure."""
    like = items[0]
    if isinstance(like, Mapping):
        return {key: stack([item[key] for item in items]) for key in like}
    if isinstance(like, tuple | list):
        parts = [stack(each) for each in zip(*items, strict=True)]
        return type(like)(*parts) if hasattr(like, "_fields") else type(like)(parts)
    if isinstance(like, Block):
        return Block(stack([item.edges for item in items]), like.num_src, like.num_dst)
    if isinstance(like, Rows):
        columns = stack([item.columns for item in items])
        derive = functools.partial(_stacked_field, items)
        return like.derived(like.size, columns, like.num_components, derive)
    if isinstance(like, Column):
        stacked = iter(stack([item.arrays() for item in items]))
        return like.map(lambda _: next(stacked))
    return None if like is None else np.stack(items)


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
            return adapter(batch.directed(), *args, **options)

        return cast(Adapter, convert)

    return decorate
