"""Refuse to draw from sets whose times would let an example see its future."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from graphfeed.arrays.checks import named
from graphfeed.arrays.dense import pieces
from graphfeed.arrays.derived import remembered
from graphfeed.graph.graph import Graph
from graphfeed.graph.rows import Rows
from graphfeed.kernels.jit import Array
from graphfeed.sampling.cutoffs import (
    only_nodes_have_times,
    ticks_of,
)
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.steps import Step
from graphfeed.tasks.mirrors import likely_mirrors


def check_drawn_sets(
    graph: Graph, sampler: Sampler, steps: list[Step], timed: bool, timeless: str | Iterable[str]
) -> None:
    """Check the times of the sets that the sampler's steps may draw."""
    timeless = [timeless] if isinstance(timeless, str) else list(timeless)
    for name in timeless:
        if named(graph.sets, name, "set").time:
            raise ValueError(f"timeless names {name!r}, which has times; leave it out")
    if sampler.window is not None and steps:
        _check_window_limits(graph, steps)
    if timed:
        _check_times_declared(graph, steps, timeless)
        _check_mirrors_have_times(graph, steps, timeless)


def _check_window_limits(graph: Graph, steps: list[Step]) -> None:
    """Refuse a window that would leave nothing out."""
    if only_nodes_have_times(graph):
        if not any(graph.nodes[step.far_set(graph)].time for step in steps):
            raise ValueError("window limits by time, and no edge or node that is drawn has one")
    elif not any(graph.edges[step.edge_set].time for step in steps):
        raise ValueError("window limits edges by their times, and no edge set drawn has any")


def _check_times_declared(graph: Graph, steps: list[Step], timeless: list[str]) -> None:
    """Refuse to draw rows that have a datetime but no time, since they may be from the future."""
    declared = {
        origin
        for rows in graph.sets.values()
        if rows.time
        for origin in rows.unread_columns()[rows.time].origins
    }
    for step in steps:
        edges = graph.edges[step.edge_set]
        far_set = step.far_set(graph)
        if edges.time:
            continue
        base_name = edges.reverse_of or step.edge_set
        suspects: dict[str, Rows] = {}
        if not {step.edge_set, edges.reverse_of, edges.reverse}.intersection(timeless):
            suspects[base_name] = edges
        if far_set not in timeless and not graph.nodes[far_set].time:
            suspects[far_set] = graph.nodes[far_set]
        ends_have_times = graph.nodes[edges.src_set].time or graph.nodes[edges.dst_set].time
        for name, rows in suspects.items():
            for key, column in rows.unread_columns().items():
                values = column.values
                if not isinstance(values, np.ndarray) or values.dtype.kind != "M":
                    continue
                # One table may be both a timed node set and that set's edges.
                if rows is edges and ends_have_times and declared.intersection(column.origins):
                    continue
                raise ValueError(
                    f"{name!r} has the datetime column {key!r} but no time, so examples would see "
                    f"its rows from their future; make the set with time={key!r}, or give the task "
                    f"timeless=[{name!r}] if its rows hold at all times"
                )


def _check_mirrors_have_times(graph: Graph, steps: list[Step], timeless: list[str]) -> None:
    """Refuse to draw from a reverse that was made by hand without its original's times."""
    drawn = {step.edge_set for step in steps}
    untimed = [
        name
        for name, edges in graph.edges.items()
        if name in drawn and not edges.time and not {name, edges.twin}.intersection(timeless)
    ]
    if not untimed:
        return
    for name, edges in graph.edges.items():
        if not edges.time or _ends_tell_times(graph, name):
            continue
        for mirror in likely_mirrors(graph, name, among=untimed):
            raise ValueError(
                f"{mirror!r} holds the pairs of {name!r} swapped, but not their times, so examples "
                f"would see the future through it; make it with time= too, or give the task "
                f"timeless=[{mirror!r}] if its rows hold at all times"
            )


def _ends_tell_times(graph: Graph, name: str) -> bool:
    """Whether each edge exists as soon as one of its ends does, as a payment's edge to its card."""
    edges = graph.edges[name]
    unit = graph.finest_time_unit()
    assert unit is not None
    ticks = ticks_of(edges, unit)
    for node_set, ids in ((edges.src_set, edges.src), (edges.dst_set, edges.dst)):
        node_ticks = ticks_of(graph.nodes[node_set], unit)
        if ticks is None or node_ticks is None:
            continue
        what = f"whether {name!r} is as old as its {node_set!r} nodes"
        inputs = [ticks, node_ticks, ids]
        if remembered(what, ["no newer"], inputs, partial(_is_no_newer, *inputs)):
            return True
    return False


def _is_no_newer(ticks: Array, node_ticks: Array, ids: Array) -> bool:
    return all((ticks[rows] <= node_ticks[ids[rows]]).all() for rows in pieces(len(ticks)))
