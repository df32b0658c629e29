"""The examples' times, checked against the graph and the sampler."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.graph.checks import as_moment
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import Rows
from graphfeed.graph.times import check_same_kind, check_times, floor_to
from graphfeed.kernels.jit import Array
from graphfeed.loading.examples import PerExample
from graphfeed.sampling.clock import Clock, Moments, graph_unit, ticks_of
from graphfeed.sampling.plan import Plan

ALL = "all"


def is_all(value: Any) -> bool:
    """Whether `time=` asks to ignore the graph's times."""
    return isinstance(value, str) and value == ALL


class Timing:
    """`clock` is None where time plays no part. `varies` is whether examples differ in time."""

    def __init__(
        self, graph: Graph, plan: Plan, given: Mapping[str, Any], sources: Mapping[str, Any]
    ) -> None:
        """`sources` has, for each target set, the first three arguments of `PerExample`."""
        unit = graph_unit(graph)
        self.clock: Clock | None = None
        self.varies = False
        self._times: dict[str, Array] = {}
        untimed = [name for name, value in given.items() if value is None or is_all(value)]
        if unit is None and len(untimed) < len(given):
            raise ValueError(
                "time= is given, but the graph has no times; give its sets time='a_column'"
            )
        if unit is not None and any(value is None for value in given.values()):
            raise ValueError(
                "the graph has times, so each example needs one, or it would see the future; "
                "give time= an array, one value, a column's name, or 'all' to ignore times"
            )
        if unit is None or untimed:
            if len(untimed) < len(given):
                raise ValueError("time='all' holds for a whole task; give it for every set or none")
            if plan.window is not None:
                raise ValueError("window counts back from the examples' times, and these have none")
            return
        steps = [step for hop in plan.hops for step in hop]
        if (
            plan.window is not None
            and steps
            and not any(graph.edges[s.edge_set].time for s in steps)
        ):
            raise ValueError("window limits edges by their times, and no edge set drawn has any")
        self.clock = Clock(unit, plan.window, plan.inclusive)
        for name, value in given.items():
            rows, ids, count = sources[name]
            if not isinstance(value, str) and np.ndim(value := as_moment(value)) == 0:
                value = np.full(count, value)
            elif isinstance(value, list | tuple):
                value = [as_moment(each) for each in value] or np.empty(0, unit)
            column = PerExample(value, rows, ids, count, "time").take(np.arange(count))
            check_times(column, "time")
            self._times[name] = np.asarray(column.values)
            check_same_kind({"the graph": unit, "time=": self._times[name].dtype})
        ends = [(times.min(), times.max()) for times in self._times.values() if len(times)]
        self.varies = any(end != ends[0][0] for pair in ends for end in pair)

    def of(self, name: str, local: Array) -> Array:
        """The times of some of a set's examples."""
        return self._times[name][local]

    def ticks(self, name: str) -> Array | None:
        """The times of all of a set's examples in the graph's unit, rounded down."""
        return None if self.clock is None else floor_to(self._times[name], self.clock.unit)[0]

    def precedes(self, name: str, nodes: Rows, ids: Array) -> bool:
        """Whether one of these seeds is itself too late for its example's time.

        Seeds are always eligible, so such examples must be kept apart, or they would see each
        other.
        """
        if self.clock is None or (ticks := ticks_of(nodes, self.clock.unit)) is None:
            return False
        return bool((ticks[ids] >= self.clock.moments(self._times[name]).before).any())

    def moments(self, parts: list[tuple[Array, Array, bool]]) -> Moments | None:
        """A batch's limits, from each target set's places, times and whether they are its own."""
        if self.clock is None:
            return None
        any_own = any(own for _, _, own in parts)
        each = [
            self.clock.moments(t, np.full(len(t), own) if any_own else None) for _, t, own in parts
        ]
        if len(each) == 1:
            return each[0]
        places = np.concatenate([part[0] for part in parts])
        order = places.argsort() if len(places) else slice(None)
        merged: list[Any] = [
            None if f[0] is None else np.concatenate(f)[order] for f in zip(*each, strict=True)
        ]
        return Moments(*merged)
