"""From examples' times to limits in the graph's own ticks."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_int
from graphfeed.arrays.dense import INT64, frozen
from graphfeed.arrays.times import EARLIEST, LATEST, exact_ticks, finest, floor_to
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array


def graph_unit(graph: Graph) -> np.dtype[Any] | None:
    """The finest unit of the graph's times, or None if it has none."""
    dtypes = [
        rows.unread_columns()[rows.time].values.dtype for rows in graph.sets.values() if rows.time
    ]
    return finest(*dtypes) if dtypes else None


def ticks_of(rows: Rows, unit: np.dtype[Any]) -> Array | None:
    """A set's times in that unit, or None if it has none."""
    if rows.time is None:
        return None
    times = np.asarray(rows.column(rows.time).values)
    if times.dtype == unit:
        return times.view(INT64)
    return frozen(exact_ticks(times, unit, f"time column {rows.time!r}"))


class Moments(NamedTuple):
    """Limits for each group of a batch, or for its one whole."""

    earlier: Array  # a tick is strictly earlier than the example if it is below this
    through: Array  # and not later if it is below this
    before: Array  # one of those two: what is eligible
    since: Array | None  # the oldest eligible edge
    own: Array | None  # whether the example has its seed's own time


class Clock:
    """The rules of time of one sampler on one graph."""

    def __init__(self, unit: np.dtype[Any], window: Any, inclusive: bool) -> None:
        self.unit, self._inclusive = unit, inclusive
        self._window = None if window is None else _as_span(window, unit)

    def moments(self, times: Array, own: Array | None = None) -> Moments:
        """The limits for examples at these times."""
        ticks, exact = floor_to(times, self.unit)
        through = np.minimum(ticks, LATEST - 1) + 1
        earlier, since = np.where(exact, ticks, through), None
        if self._window is not None:
            unit = finest(times.dtype, self._window.dtype)
            span = int(self._window.astype(unit.str.replace("M", "m")).view(INT64))
            oldest = np.maximum(floor_to(times, unit)[0], EARLIEST + 1 + span) - span
            ticks, exact = floor_to(oldest.view(unit), self.unit)
            since = ticks + ~exact
        return Moments(earlier, through, through if self._inclusive else earlier, since, own)


def _as_span(window: Any, unit: np.dtype[Any]) -> Array:
    if unit.kind != "M":
        if isinstance(window, datetime.timedelta | np.timedelta64):
            raise TypeError(f"window is {window!r}, but the graph's times are integers; give one")
        return np.array(as_int(window, "window"))
    if isinstance(window, datetime.timedelta):
        window = getattr(window, "asm8", None) or np.timedelta64(window)  # pandas has nanoseconds
    spans = isinstance(window, np.timedelta64) and np.datetime_data(window.dtype)[0]
    if not spans or spans in ("Y", "M", "generic") or not window >= window * 0:
        raise ValueError(
            f"window is {window!r}, but the graph has datetimes; "
            "give a span that is not negative, in weeks or less, such as np.timedelta64(30, 'D')"
        )
    return np.array(window)
