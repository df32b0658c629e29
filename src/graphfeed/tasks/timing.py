"""The examples' times, checked against the graph and the sampler."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_flag, as_moment
from graphfeed.arrays.columns import Column
from graphfeed.arrays.paging import read_rows
from graphfeed.arrays.times import (
    TimeUnit,
    as_datetimes,
    check_same_kind,
    check_same_scale,
    check_times,
    floor_to,
    is_dated,
)
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.sampling.cutoffs import (
    Cutoffs,
    TimeRules,
    joined_cutoffs,
)
from graphfeed.sampling.eligible import Rules, SeedIds
from graphfeed.sampling.heirs import HeirFinder
from graphfeed.sampling.sampler import Sampler
from graphfeed.tasks.examples import ExampleRows, PerExample

ALL = "all"


def is_all(value: Any) -> bool:
    """Whether `time=` asks to ignore the graph's times."""
    return isinstance(value, str) and value == ALL


def is_own_time(value: Any, nodes: Rows) -> bool:
    """Whether `time=` names the times of the seeds' own node set."""
    return isinstance(value, str) and value == nodes.time


class TimedSection(NamedTuple):
    """The times of a batch's examples in one target set."""

    groups: Array  # their places in the batch if it is disjoint, else none
    times: Array
    at_own_time: bool  # whether those are the seeds' own times


class Timing:
    """`time_rules` is None where time plays no part."""

    def __init__(
        self,
        graph: Graph,
        sampler: Sampler,
        given: Mapping[str, Any],
        sources: Mapping[str, ExampleRows],
        unit: TimeUnit | None,
    ) -> None:
        self.time_rules: TimeRules | None = None
        self.times: dict[str, Array] = {}
        self._heirs: HeirFinder | None = None
        tick = graph.finest_time_unit()
        if not is_timed(graph, sampler, given) or tick is None:
            if unit is not None:
                raise ValueError("unit= is that of the examples' times, and these have none")
            return
        inclusive = as_flag(sampler.inclusive, "inclusive")
        self.time_rules = TimeRules(graph, tick, sampler.window, inclusive)
        seeds_have_own_times = any(is_own_time(given[n], sources[n].table) for n in given)
        if seeds_have_own_times and not inclusive:
            self._heirs = HeirFinder.of(graph, tick, given)
        for name, value in given.items():
            count = sources[name].size
            if not isinstance(value, str) and np.ndim(value := as_moment(value)) == 0:
                value = np.full(count, value)
            elif isinstance(value, list | tuple):
                value = [as_moment(each) for each in value] or np.empty(0, int if unit else tick)
            if isinstance(value, str) and value not in sources[name].table and value[:1].isdigit():
                raise ValueError(
                    f"time={value!r} names no column; for a date, give np.datetime64({value!r})"
                )
            column = PerExample(value, sources[name], "time").take(np.arange(count))
            if unit is not None:
                column = Column.of(as_datetimes(column.values, unit, "time"), column.valid)
            check_times(column, "time")
            self.times[name] = np.asarray(column.values)
            if is_own_time(value, sources[name].table):
                _check_dated(self.times[name], name, value)
            check_same_kind({"the graph": tick, "time=": self.times[name].dtype})
        if tick.kind != "M" or unit is not None:
            own = {repr(name): rows[rows.time] for name, rows in graph.sets.items() if rows.time}
            examples = {f"time= for {name!r}": times for name, times in self.times.items()}
            if unit is None:
                check_same_scale(own | examples)
            else:
                _check_unit(own, examples, unit)

    def of(self, name: str, local: Array) -> Array:
        """The times of some of a set's examples."""
        read_rows(self.times[name], local)
        return self.times[name][local]

    def ticks(self, name: str) -> Array | None:
        """The times of all of a set's examples in the graph's unit, rounded down."""
        if self.time_rules is None:
            return None
        return floor_to(self.times[name], self.time_rules.unit)[0]

    def cutoffs(self, sections: list[TimedSection]) -> Cutoffs | None:
        """A batch's time cut-offs: one per example if it is disjoint, else one for all."""
        if self.time_rules is None:
            return None
        if len(sections) == 1 and not sections[0].at_own_time:
            return self.time_rules.cutoffs(sections[0].times)
        any_at_own_time = any(section.at_own_time for section in sections)
        each = []
        for _, times, at_own_time in sections:
            own = np.full(len(times), at_own_time) if any_at_own_time else None
            each.append(self.time_rules.cutoffs(times, own))
        if len(each) == 1:
            return each[0]
        groups = np.concatenate([section.groups for section in sections])
        return joined_cutoffs(each, groups.argsort() if len(groups) else slice(None))

    def with_heirs(self, rules: Rules | None, seeds: Mapping[str, SeedIds]) -> Rules | None:
        """The rules, under which a seed at its own time sees the rows that took that time."""
        if self._heirs is None or rules is None or rules.cutoffs is None:
            return rules
        return rules._replace(heirs=self._heirs.find(seeds, rules.cutoffs))


def must_be_apart(rules: TimeRules, times: Iterable[Array], seed_ticks: Iterable[Array]) -> bool:
    """Whether examples at these times each need a subgraph of their own.

    With different cut-off times they cannot share neighbors. Nor can they if a seed is too late
    for the one time of all, since it is then eligible for its own example alone.
    """
    times = [own for own in times if len(own)]
    if not times:
        return False
    first = times[0][:1]
    if any((own != first).any() for own in times):
        return True
    before = rules.cutoffs(first).before
    return any((ticks >= before).any() for ticks in seed_ticks)


def _check_dated(times: Array, name: str, column: str) -> None:
    """Refuse examples whose time is "always" or "never": they would see nothing, or everything."""
    has_time = is_dated(times)
    if not has_time.all():
        raise ValueError(
            f"example {has_time.argmin()} of {name!r} has no time in {column!r}, and so no "
            "cut-off; leave such rows out of the examples, or give time= a cut-off for each"
        )


def _check_unit(graphs: Mapping[str, Array], examples: Mapping[str, Array], unit: str) -> None:
    """Refuse a `unit=` that puts the examples a thousand times as far from 1970, or as near."""

    def milliseconds(times: Iterable[Array]) -> Array:
        some = [own[:: max(len(own) // 1024, 1)] for own in times]
        return np.concatenate([own[is_dated(own)].astype("M8[ms]") for own in some]).view(np.int64)

    ours, theirs = milliseconds(examples.values()), milliseconds(graphs.values())
    try:
        check_same_scale({"the examples": ours, "the graph": theirs})
    except ValueError:
        years = [
            np.sort(own)[len(own) // 2].astype("M8[ms]").astype("M8[Y]") for own in (ours, theirs)
        ]
        raise ValueError(
            f"with unit={unit!r} the examples are of the year {years[0]}, and the graph of "
            f"{years[1]}; give the unit that the numbers count"
        ) from None


def is_timed(graph: Graph, sampler: Sampler, given: Mapping[str, Any]) -> bool:
    """Whether the examples have times. The graph, the examples and the sampler must agree."""
    graph_has_times = graph.finest_time_unit() is not None
    untimed = [name for name, value in given.items() if value is None or is_all(value)]
    if not graph_has_times and len(untimed) < len(given):
        raise ValueError(
            "time= is given, but the graph has no times; give its sets time='a_column'"
        )
    if graph_has_times and any(value is None for value in given.values()):
        raise ValueError(
            "the graph has times, so each example needs one, or it would see the future; "
            "give time= an array, one value, a column's name, or 'all' to ignore times"
        )
    if untimed and len(untimed) < len(given):
        raise ValueError("time='all' holds for a whole task; give it for every set or none")
    if sampler.window is not None and untimed:
        raise ValueError("window counts back from the examples' times, and these have none")
    return not untimed
