"""Tell one user's sampler from another, the same in every process, for a loader's state.

A `repr` will not do: it may hold an address, or leave out what matters.
"""

import datetime
from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import Enum
from typing import Any

import numpy as np

from graphfeed.arrays.dense import digest
from graphfeed.sampling.sampler import Sampler

DEEPEST = 6  # levels of nested values; this also ends a cycle
_PRINT_ALIKE = (
    Enum,
    range,
    bytes,
    datetime.date,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
)


def identity_of(sampler: Sampler) -> str:
    """A hash of the sampler's class name, its options and its plain attributes."""
    return digest(_plain(sampler, 0))


def _plain(value: Any, depth: int) -> Any:
    """A value as JSON can hold it. Of one that is not plain, only its kind is known."""
    if isinstance(value, _PRINT_ALIKE):
        return str(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufcmMSU":
        return digest(np.asarray(value))
    if depth < DEEPEST:
        if isinstance(value, list | tuple | np.ndarray):
            items = value.ravel() if isinstance(value, np.ndarray) else value
            return [_plain(item, depth + 1) for item in items]
        if isinstance(value, Mapping):
            return _plain(list(value.items()), depth)
        if isinstance(value, set | frozenset):  # their order differs from process to process
            return sorted(digest(_plain(item, depth + 1)) for item in value)
        if isinstance(value, Sampler) or is_dataclass(type(value)):
            # Not the module's name: a script's differs in the processes that it spawns.
            return [type(value).__qualname__, _plain(_attributes(value), depth)]
    return getattr(value if callable(value) else None, "__qualname__", type(value).__qualname__)


def _attributes(value: object) -> dict[str, Any]:
    state: Any = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)  # a class with slots has two
    found = {name: each for part in parts if part for name, each in part.items()}
    if isinstance(value, Sampler):  # the same whether they were set, or are the defaults
        found.update(disjoint=value.disjoint, window=value.window, inclusive=value.inclusive)
    return dict(sorted(found.items()))
