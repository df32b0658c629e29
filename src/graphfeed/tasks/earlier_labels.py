"""The labels of a task's own earlier examples, as inputs of its later ones."""

from typing import Any

import numpy as np

from graphfeed.arrays.columns import Column
from graphfeed.arrays.times import finest, floor_to
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.sampling.cutoffs import TimeRules
from graphfeed.tasks.withholding import blanked

EARLIER_LABEL = "earlier_label"


class Delay:
    """How long after its time a label is known. That is a window before an example's time."""

    def __init__(self, graph: Graph, unit: np.dtype[Any], delay: Any) -> None:
        self.unit = unit
        try:
            self._rules = TimeRules(graph, unit, window=delay, inclusive=False)
        except (TypeError, ValueError) as error:
            raise type(error)(str(error).replace("window", "label_delay")) from None

    def limits(self, times: Array) -> Array:
        """For examples at these times, the first tick whose labels are not known yet."""
        since = self._rules.cutoffs(times).since
        assert since is not None
        return since

    def known(self, times: Array, now: Array) -> Array:
        """Whether the labels of these times are known at another."""
        return np.asarray(floor_to(times, self.unit)[0] < self.limits(now))


class EarlierLabels:
    """Finds a node's latest known label, among the examples of one node set."""

    def __init__(self, graph: Graph, ids: Array, times: Array, labels: Column, delay: Any) -> None:
        if not isinstance(labels.values, np.ndarray):
            raise TypeError(f"label_delay needs labels of one shape, not {labels.describe()}")
        self._labels = labels
        self._delay = Delay(graph, finest(times.dtype), delay)
        ticks = floor_to(times, self._delay.unit)[0]
        known = np.flatnonzero(labels.present())
        order = known[np.lexsort((ticks[known], ids[known]))]
        self._ticks = np.unique(ticks)
        # An entry for no node comes first, so that every search finds one before it.
        self._examples = np.r_[0, order]
        self._ids = np.r_[-1, ids[order]]
        self._keys = np.r_[-1, self._key(ids[order], ticks[order])]

    def _key(self, ids: Array, ticks: Array) -> Array:
        """One number that sorts as the pair does."""
        node_ranks = self._ids.searchsorted(ids)
        time_ranks = self._ticks.searchsorted(ticks)
        return node_ranks * (len(self._ticks) + 1) + time_ranks

    def of(self, ids: Array, times: Array, owners: Array | slice) -> Column:
        """That of each node, at the time that `owners` picks for it; blank if it has none."""
        limits = self._delay.limits(times)[owners]
        places = self._keys.searchsorted(self._key(ids, limits)) - 1
        return blanked(self._labels.take(self._examples[places]), self._ids[places] != ids)
