"""Send a batch from a worker process with its small tensors inside the message.

torch gives each tensor a shared-memory file, and a socket connection to hand it over. For a batch
of small graphs, which has a dozen tensors, that takes longer than building it.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from graphfeed.interop.dropins.pyg.slicing import is_plain_tensor

MOST_BYTES_INSIDE = 128 << 10  # of one tensor; a pipe copies, so larger ones are better shared


class _Pickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        if is_plain_tensor(value) and value.nbytes <= MOST_BYTES_INSIDE and not vars(value):
            with suppress(TypeError, RuntimeError):  # NumPy has no such array
                return torch.from_numpy, (value.numpy(),)
        return NotImplemented


class _Parcel:
    """Unpickling it gives the batch, so torch's loader needs to know nothing of it."""

    def __init__(self, batch: Any) -> None:
        self._message = bytes(_Pickler.dumps(batch))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._message,)


def as_parcel(collate_fn: Callable[[Any], Any], items: Any) -> Any:
    """What `collate_fn` gives, ready to be sent."""
    return _Parcel(collate_fn(items))
