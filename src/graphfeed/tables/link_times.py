"""A table without a time takes the latest time of the rows that it points at, through any chain."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from graphfeed.arrays.columns import Column, Origin
from graphfeed.arrays.dense import INT64, frozen, id_dtype, pieces, take
from graphfeed.arrays.spool import Space
from graphfeed.arrays.times import ALWAYS, NEVER, check_same_kind, exact_ticks, finest
from graphfeed.graph.nodes import NodeSet
from graphfeed.kernels.jit import Array
from graphfeed.kernels.latest import spread_latest

T = TypeVar("T")
TIME = "time"  # the column of an inherited time


class Pointers(NamedTuple):
    """One foreign key: for each node, the row of `target` that it names, or -1."""

    edge_set: str
    target: str
    rows: Array
    dropped: Array | None = None  # whether each node's link was bad, if any was


class _Timed(NamedTuple):
    """The times of a set's rows from `first` on."""

    first: int
    times: Array


def reached(starts: Iterable[T], step: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts, and all that any number of steps lead to, the nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for each in found:  # which grows meanwhile
        for other in step(each):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def heirs_among(
    pointers: Mapping[str, list[Pointers]], timed: Collection[str]
) -> dict[str, list[Pointers]]:
    """Of these sets without a time, those that reach a timed set, with the keys that lead there."""
    reach = set(timed)
    while found := [
        name
        for name, own in pointers.items()
        if name not in reach and any(each.target in reach for each in own)
    ]:
        reach.update(found)
    return {
        name: [each for each in own if each.target in reach]
        for name, own in pointers.items()
        if name in reach
    }


def inherited_times(
    heirs: Mapping[str, list[Pointers]],
    own_times: Mapping[str, Column],
    space: Space,
    before: Mapping[str, NodeSet] | None = None,
) -> dict[str, Column]:
    """The time column of each heir. A row that reaches no time gets `ALWAYS`.

    One whose link was dropped gets `NEVER`, since the row that it names may be of any time.

    `own_times` are those of the other sets; if an heir has some, they are its earliest. `before`
    are the sets that these rows extend, whose rows come first in what pointers name.
    """
    if not heirs:
        return {}
    before = before or {}
    firsts = {name: nodes.size for name, nodes in before.items()}
    targets = dict.fromkeys([*heirs, *(each.target for own in heirs.values() for each in own)])
    known: dict[str, list[_Timed]] = {name: [] for name in targets}
    for name in targets:
        if name in before and (time := before[name].time):
            known[name].append(_Timed(0, np.asarray(before[name][time])))
        if name in own_times:
            known[name].append(_Timed(firsts.get(name, 0), np.asarray(own_times[name].values)))
    dtypes = {repr(name): each.times.dtype for name, own in known.items() for each in own}
    check_same_kind(dtypes)
    dtype = finest(*(each.times.dtype for own in known.values() for each in own))

    # The rows of all heirs are numbered in one list, since chains pass from set to set.
    spans = {}
    total = 0
    for name, own in heirs.items():
        spans[name] = slice(total, total + len(own[0].rows))
        total = spans[name].stop
    ticks = space.allocate(total, INT64)
    ticks.fill(ALWAYS)
    for name, own in heirs.items():
        latest = ticks[spans[name]]
        for piece in pieces(len(latest)):
            if name in own_times:
                earliest = np.asarray(own_times[name].values)[piece]
                latest[piece] = exact_ticks(earliest, dtype, f"the time of {name!r}")
            for each in own:
                for timed in known[each.target]:
                    _raise(latest[piece], each.rows[piece], timed, dtype, each.target)
                if each.dropped is not None:
                    latest[piece][each.dropped[piece]] = NEVER
    _follow_chains(ticks, heirs, spans, firsts, space)
    return {
        name: Column.of(frozen(ticks[span]).view(dtype), origins=_origins(name, heirs, own_times))
        for name, span in spans.items()
    }


def _raise(latest: Array, rows: Array, timed: _Timed, dtype: np.dtype, target: str) -> None:
    """Raise each tick to that of the row that is named, if `timed` has that row."""
    named = np.flatnonzero((rows >= timed.first) & (rows < timed.first + len(timed.times)))
    times = take(timed.times, rows[named] - timed.first)
    latest[named] = np.maximum(latest[named], exact_ticks(times, dtype, f"the time of {target!r}"))


def _follow_chains(
    ticks: Array,
    heirs: Mapping[str, list[Pointers]],
    spans: Mapping[str, slice],
    firsts: Mapping[str, int],
    space: Space,
) -> None:
    """Pass times on from heir to heir."""
    chained = {name: [each for each in own if each.target in heirs] for name, own in heirs.items()}
    width = max(map(len, chained.values()))
    if not width:
        return
    pointers = space.allocate(len(ticks) * width, id_dtype(len(ticks) + 1))
    for name, own in chained.items():
        slots = pointers.reshape(-1, width)[spans[name]]
        for at, each in enumerate(own):
            for piece in pieces(len(slots)):
                rows = each.rows[piece].astype(INT64) - firsts.get(each.target, 0)
                slots[piece, at] = np.where(rows < 0, 0, rows + spans[each.target].start + 1)
    spread_latest(ticks, pointers, width, space.allocate(5 * len(ticks), INT64))


def _origins(
    name: str, heirs: Mapping[str, list[Pointers]], own_times: Mapping[str, Column]
) -> tuple[Origin, ...]:
    """The table columns that an heir's times may have come from."""
    above = reached([name], lambda heir: [each.target for each in heirs.get(heir, ())])
    columns = [own_times[each] for each in above if each in own_times]
    return tuple(dict.fromkeys(origin for column in columns for origin in column.origins))
