"""Deliver batches to a torch device: from pinned buffers, on a side stream, ahead of the model."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import numpy as np

from graphfeed.arrays.checks import is_tensor
from graphfeed.arrays.extras import require
from graphfeed.device.pending import PendingColumn
from graphfeed.device.tensors import as_tensor, map_nested
from graphfeed.graph.batch import Batch
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.ops.time_units import in_one_unit

Table = TypeVar("Table", bound=Rows)


def as_device(given: Any) -> Any:
    """A torch device that exists. `"cuda"` becomes the current one, which is a thread's own."""
    torch = require("torch", "torch")
    try:
        return torch.empty(0, device=given).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f"device is {given!r}, which torch cannot use here: {error}") from None


class Transfer:
    """The copies of one batch. It keeps each one's source until all have ended."""

    def __init__(self, delivery: "Delivery") -> None:
        self._delivery = delivery
        self._sources: list[Any] | None = []
        self._made: list[Any] = []
        self.result: Any = None

    def copy(self, value: Any) -> Any:
        """A value on the device. After `end`, as for a field that is read late, it waits."""
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OSUT":
            value = as_tensor(value)
        if isinstance(value, Batch):
            return value.map_on_use(self.copy)
        if isinstance(value, Rows):
            return value.map(self.copy)
        if hasattr(value, "stores"):  # PyG's own `to` would hide its tensors from us
            return value.apply(self.copy)
        if not hasattr(value, "to"):
            return value
        if self._sources is None:
            return value.to(self._delivery.device)
        self._sources.append(value)
        moved = self._delivery.start_copy(value)
        self._made.append(moved)
        if hasattr(value, "ntypes"):  # DGL leaves what `to_dgl` attached where it is
            for name in vars(value).keys() & {"seeds", "context"}:
                setattr(moved, name, map_nested(getattr(value, name), self.copy))
        return moved

    def end(self) -> None:
        """The copies are over, so their buffers may be recycled."""
        self._sources = None

    def claim(self) -> Any:
        """The result, for the calling thread's stream."""
        made = self._made
        result = self.result
        self._made = []
        self.result = None
        self._delivery.hand_over(made)
        return result


class Delivery:
    """One loader's way to a device."""

    def __init__(self, device: Any) -> None:
        self.device = as_device(device)
        self._backend: Any = getattr(require("torch", "torch"), self.device.type, None)
        self._separate = self.device.type in ("cuda", "xpu")  # has memory and streams of its own
        self._idle_streams: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Delivery, (self.device,)

    def allocate(self, size: int) -> Array:
        """Bytes for a loader's pool, which the device can read by itself."""
        torch = require("torch", "torch")
        with self._on_device():
            return torch.empty(size, dtype=torch.uint8, pin_memory=self._separate).numpy()

    def _on_device(self) -> ExitStack:
        stack = ExitStack()  # a new thread would otherwise start a context on device 0
        if self._separate:
            stack.enter_context(self._backend.device(self.device))
        return stack

    def start_copy(self, value: Any) -> Any:
        """Queue a copy on the current stream."""
        queued = is_tensor(value) and self.device.type != "mps"
        return value.to(self.device, non_blocking=True) if queued else value.to(self.device)

    def send(self, batch: Batch, transform: Callable[[Batch], Any] | None) -> Transfer:
        """Copy on a stream of this thread's own, and wait for it while other threads gather."""
        transfer = Transfer(self)
        with self._on_device() as stack:
            if hasattr(self._backend, "Stream"):
                try:
                    stream = self._idle_streams.pop()
                except IndexError:
                    stream = self._backend.Stream()
                stack.callback(self._idle_streams.append, stream)
                stack.enter_context(self._backend.stream(stream))
                stack.callback(self._wait, stream)  # after an error too
            batch = in_one_unit(batch.map_sets(partial(self._with_cached_columns, transfer)))
            result = batch if transform is None else transform(batch)
            transfer.result = map_nested(result, transfer.copy)
        transfer.end()
        return transfer

    def _with_cached_columns(self, transfer: Transfer, name: str, rows: Table) -> Table:
        """The set with tensors in place of the columns that this device holds."""
        cached = {
            key: column.on_device(transfer.copy)
            for key, column in rows.columns.items()
            if isinstance(column, PendingColumn) and column.resident.device == self.device
        }
        return rows.replace(columns=rows.columns | cached) if cached else rows

    def _wait(self, stream: Any) -> None:
        if hasattr(self._backend, "Event"):
            # CUDA's wait would otherwise spin, and take a core from the other threads.
            options = {"blocking": True} if self.device.type == "cuda" else {}
            event = self._backend.Event(**options)
            event.record(stream)
            event.synchronize()

    def hand_over(self, values: list[Any]) -> None:
        """Keep the side stream from reusing these tensors' memory while the caller's reads it."""
        if self._separate:
            stream = self._backend.current_stream(self.device)
            for part in tensors_in(values, set()):
                part.record_stream(stream)


def tensors_in(value: Any, seen: set[int]) -> Iterator[Any]:
    """The tensors, and the DGL graphs, that any object holds."""
    if id(value) in seen or callable(value) or inspect.ismodule(value):
        return
    seen.add(id(value))
    if getattr(value, "is_sparse_csr", False) is True:
        yield from (value.crow_indices(), value.col_indices(), value.values())
    elif hasattr(type(value), "record_stream"):
        yield value
    else:
        items = tuple(value.values()) if isinstance(value, Mapping) else value
        items = items if isinstance(items, list | tuple) else ()
        for each in (*items, *getattr(value, "__dict__", {}).values()):
            yield from tensors_in(each, seen)
