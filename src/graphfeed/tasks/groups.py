"""Predict something of groups of nodes, such as the members of a fraud ring."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from graphfeed.arrays.checks import refuse
from graphfeed.arrays.columns import as_column
from graphfeed.arrays.dense import INT32, offsets_of, owners_of
from graphfeed.arrays.ragged import Ragged, rows_in_spans
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.batch import Batch
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.ops.selection import ColumnNames
from graphfeed.sampling.cutoffs import Moments
from graphfeed.sampling.plan import Sampler
from graphfeed.tasks.examples import by_set, check_graph
from graphfeed.tasks.nodes import AsRows, NodeTask
from graphfeed.tasks.task import Streams
from graphfeed.tasks.timing import is_all


class GroupTask(NodeTask):
    """An example is a group of seed nodes, and one component sampled around them all.

    Each member has a seed row, whose `example` is the group's number.

    Args:
        graph: The graph to sample from.
        groups: A list of each group's rows, or a `Ragged`. With several node sets, `{set: groups}`.
        sampler: Such as `gf.Neighbors([10, 10])`.
        labels: One per group, which each member's row repeats.
        member_labels: Or one per member, end to end, or the name of a node column.
        time: For a graph with times: one per group, one value, or `"all"`.
        columns: As for `NodeTask`, and so are `withhold`, `unit` and `timeless`.
    """

    def __init__(
        self,
        graph: Graph,
        groups: Any,
        sampler: Sampler,
        *,
        labels: Any = None,
        member_labels: Any = None,
        time: Any = None,
        columns: ColumnNames | None = None,
        withhold: ColumnNames | None = None,
        unit: TimeUnit | None = None,
        timeless: str | Iterable[str] = (),
    ) -> None:
        check_graph(graph)
        options: dict[str, Any] = {"columns": columns, "withhold": withhold}
        options |= {"unit": unit, "timeless": timeless}
        own_options = {"labels": labels, "member_labels": member_labels, "time": time}
        recipe = partial(GroupTask, graph, groups, sampler, **own_options, **options)
        (name, groups), *others = by_set(groups, graph.nodes, "node set", "groups").items()
        if others or (labels is not None and member_labels is not None):
            raise ValueError("give groups of one node set, and labels or member_labels, not both")
        if not is_all(time) and (
            isinstance(time, str) or (time is None and graph.nodes[name].time)
        ):
            raise ValueError("a group's members differ in time; give time= one a group, or 'all'")
        groups = groups if isinstance(groups, Ragged) else Ragged.from_rows(groups)
        refuse(groups.lengths, groups.lengths == 0, "the groups' sizes", "give each a member")
        self._offsets, self._own_labels = groups.offsets, labels is None
        labels = member_labels if labels is None else self._repeated(labels, "labels")
        time = self._repeated(time, "time") if np.ndim(time) else time
        members = {name: AsRows(groups.values)}
        super().__init__(graph, members, sampler, labels=labels, time=time, **options)
        self._recipe, self._disjoint, self._short = recipe, True, None

    def _repeated(self, given: Any, what: str) -> Any:
        column = as_column(given, what)
        if len(column) != len(self):
            raise ValueError(f"{what} has {len(column):,} entries for {len(self):,} groups")
        column = column.take(owners_of(self._offsets))
        return column.values if what == "time" else column

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def most_seeds(self, batch_size: int) -> dict[str, int]:
        """As if every group were the largest."""
        return super().most_seeds(batch_size * int(np.diff(self._offsets).max(initial=0)))

    def settings(self) -> list[Any]:
        """Those of the members, and where each group starts."""
        return [*super().settings(), self._offsets]

    def _seed_rows(self, examples: Array) -> list[tuple[str, Array, Array, Array]]:
        starts = self._offsets[examples]
        offsets = offsets_of(self._offsets[examples + 1] - starts)
        places = owners_of(offsets).astype(INT32, copy=False)
        return [(*self._ids, examples[places], rows_in_spans(starts, offsets), places)]  # type: ignore[list-item]

    def _moments(self, timed: list[tuple[Array, Array, bool]]) -> Moments | None:
        ((places, times, own),) = timed
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        return super()._moments([(places[firsts], times[firsts], own)])

    def build(self, examples: Array, keys: Streams) -> Batch:
        """Sample around each group's members."""
        batch = super().build(examples, keys)
        batch.seed.by_member = ("node", *["label"] * self._own_labels)
        return batch
