"""Refuse link examples whose labels are stale, or that would see their own or later edges."""

from typing import Any

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.dense import digest
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.tasks.link_targets import LinkTargets
from graphfeed.tasks.timing import Timing

ADD_BEFORE_SPLIT = "a part reads the set as it was before, so edit the graph first, then split it"
COMPARED_ROWS = 1024


def check_labels_are_current(targets: LinkTargets, labels: Any) -> None:
    """Refuse to read a part's labels from a column that the task's graph has since changed."""
    part = targets.part
    edges = targets.edges
    if part is None or not isinstance(labels, str) or labels not in edges:
        return
    if labels not in part.source:
        raise ValueError(f"{labels!r} was added after the split; {ADD_BEFORE_SPLIT}")
    is_cut = edges.was_given("ids") and edges.size < part.source.size
    if not is_cut or edges.ids.max(initial=0) >= part.source.size:
        return  # nothing leads from this set to the one that was split
    rows = np.arange(0, edges.size, max(edges.size // COMPARED_ROWS, 1))
    now = edges.column(labels).take(rows)
    before = part.source.column(labels).take(edges.ids[rows])
    is_split_set = np.array_equal(edges.src[rows], part.source.src[edges.ids[rows]])
    if is_split_set and digest(*now.arrays()) != digest(*before.arrays()):
        raise ValueError(f"{labels!r} was changed after the split; {ADD_BEFORE_SPLIT}")


def check_edges_are_not_history(
    targets: LinkTargets, labels: Any, are_edges: bool, timing: Timing
) -> None:
    """Refuse examples that are edges of the graph, at times when those edges are in the past.

    A pair's earlier edges are history, and so each would see itself. `are_edges` says that
    the labels are an edge column.
    """
    if timing.time_rules is None or targets.edges.time is None:
        return
    if targets.part is not None:
        if targets.part.held_out and targets.edges.size < targets.part.source.size:
            return
    elif not are_edges or not (isinstance(labels, str) or targets.are_all_edges()):
        return
    table, ids, _ = targets.rows_for(labels)
    ticks = ticks_of(table, timing.time_rules.unit)
    assert ticks is not None
    times = timing.times[targets.name]
    is_past = (ticks if ids is None else ticks[ids]) < timing.time_rules.cutoffs(times).earlier
    mend = (
        f"that is later than the example's own edge, which it would then see; give "
        f"time={targets.edges.time!r}, the edges' own times"
    )
    refuse(times, is_past, "time", mend)


def check_future_is_guarded(targets: LinkTargets, timing: Timing) -> None:
    """Refuse to ignore times where only they keep an example from later held-out edges."""
    part = targets.part
    if part is None or not part.by_time or timing.time_rules is not None:
        return
    has_held_out_edges = part.held_out or len(part) < part.source.size
    if len(part) and has_held_out_edges and targets.edges.size == part.source.size:
        raise ValueError(
            f"the graph has the held-out edges of {targets.name!r}, and with time='all' each "
            "example would see the later ones; leave that out, or give split.graph"
        )
