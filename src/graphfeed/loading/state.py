"""A loader's state: its place in an epoch, and the settings under which that place holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from graphfeed.arrays.checks import as_int
from graphfeed.kernels.random import derive_key
from graphfeed.ops.shapes import Shape

NEWER_SETTINGS = {"task", "weights"}  # version 0.1.0 did not record these


class Place(NamedTuple):
    """An epoch, and how many of its steps were delivered."""

    epoch: int
    step: int


def hash_of(shape: Shape) -> str:
    """A padded shape as a state records it. Stored states depend on this very text."""
    entries = []
    for axis, size in shape.items():
        name = (axis.part, axis.table) if axis.column is None else tuple(axis)
        entries.append(repr((name, size)))
    return f"{derive_key(repr(sorted(entries))):x}"


def place_in(state: Mapping[str, Any], settings: Mapping[str, Any]) -> Place:
    """The place that a state records, if it was saved with these settings."""
    required = {"epoch", "step", *settings} - NEWER_SETTINGS
    if not isinstance(state, Mapping) or required - state.keys():
        raise ValueError(f"{state!r} is not a loader's state; give what state_dict() returned")
    # A state without those two had no weights, and may be of any task.
    saved = {"task": settings.get("task"), "weights": None, **state}
    for name, value in settings.items():
        if saved[name] != value:
            raise ValueError(
                f"the state was saved {_difference(name, saved[name], value)}; use the same, "
                "start afresh with set_epoch(), or give strict=False to take the position alone"
            )
    return Place(as_int(state["epoch"], "epoch"), as_int(state["step"], "step"))


def _difference(name: str, saved: Any, own: Any) -> str:
    if name == "task":
        return "for another task: its graph, seeds, times, sampler, negatives or maps differ"
    if name == "weights" and saved is None:
        return "without weights, but this loader has them"
    if name == "weights":
        return "with weights that this loader does not have"
    return f"with {name}={saved!r}, but this loader has {name}={own!r}"
