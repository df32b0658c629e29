"""The pairs that a link task predicts in one edge set, and their negatives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_rows, is_tensor, refuse
from graphfeed.arrays.dense import INT32, digest
from graphfeed.graph.graph import Graph
from graphfeed.graph.sets import EdgeSet
from graphfeed.kernels.jit import Array
from graphfeed.sampling.backend import Pairing, backend_of
from graphfeed.sampling.cutoffs import ticks_of
from graphfeed.sampling.pairs import PairSet
from graphfeed.tasks.negatives import Negatives, NegativeSampler
from graphfeed.tasks.splits import LinkPart
from graphfeed.tasks.task import Streams
from graphfeed.tasks.timing import Timing, is_all


class LinkTargets:
    """Checked pairs. `time` is that of a part of a split, else None."""

    def __init__(self, graph: Graph, name: str, pairs: Any) -> None:
        self._graph, self._name, self._edges = graph, name, graph.edges[name]
        self._part = pairs if isinstance(pairs, LinkPart) else None
        self.time = None if self._part is None else self._part.time
        self.src, self.dst = self._as_pairs(pairs, "pairs")
        self._sampler: NegativeSampler | None = None
        self.corrupted: tuple[str, ...] = ()
        self._fixed: list[Array] | None = None
        self.negatives: list[Any] = []  # what they depend on
        self.mirrors = None if self._part is None else self._part.mirrors

    def _as_ids(self, ids: Any, end: str, what: str, flat: bool = True) -> Array:
        node_set = getattr(self._edges, f"{end}_set")
        size = self._graph.nodes[node_set].size
        return as_rows(ids, size, f"{what} {end}", repr(node_set), flat=flat).copy()

    def _as_pairs(self, pairs: Any, what: str) -> tuple[Array, Array]:
        if isinstance(pairs, LinkPart):
            if pairs.edge_set != self._name:
                raise ValueError(f"{what} are a part of {pairs.edge_set!r}, not of {self._name!r}")
            pairs = pairs.src, pairs.dst
        if not (np.iterable(pairs) or is_tensor(pairs)) or len(pairs) != 2:
            raise ValueError(f"give {what} as (src, dst), two lists of one length")
        src, dst = (
            self._as_ids(pairs[0], "src", f"the {what}'"),
            self._as_ids(pairs[1], "dst", f"the {what}'"),
        )
        if len(src) != len(dst):
            raise ValueError(
                f"the {what} have {len(src):,} src and {len(dst):,} dst; give one each"
            )
        return src, dst

    def _are_all_rows(self) -> bool:
        edges = self._edges
        return (
            len(self.src) == edges.size
            and np.array_equal(self.src, edges.src)
            and np.array_equal(self.dst, edges.dst)
        )

    def source(self, given: Any) -> tuple[EdgeSet, Array | None, int]:
        """Where a column that `given` names is read: the set, each pair's row, and their number."""
        count = len(self.src)
        if self._part is not None:
            return self._part.source, self._part.ids, count
        if not isinstance(given, str) or is_all(given) or self._are_all_rows():
            return self._edges, None, count
        self._edges.column(given)
        pairs = backend_of(self._graph).pairs(self._graph, self._name)
        offsets, ids = pairs.edges_between(self.src, self.dst)
        mend = (
            f"with its dst it is not exactly one edge of {self._name!r}, so give the values of "
            f"{given!r}, not its name"
        )
        refuse(self.src, np.diff(offsets) != 1, "the pairs' src", mend)
        return self._edges, ids, count

    def set_negatives(
        self, given: Any, timing: Timing, twins: Mapping[str, tuple["LinkTargets", bool]]
    ) -> None:
        """Take a `Negatives`, fixed lists or None. `twins` are the task's targets in sets that
        mirror this one, and whether each is swapped."""
        self._clock = timing.clock
        if isinstance(given, int | np.integer):
            given = Negatives(given)  # type: ignore[arg-type]
        if isinstance(given, Negatives):
            held_out = self._part is not None and self._part.held_out
            self._resample = given.resample and not held_out
            self.corrupted = ("src", "dst") if given.corrupt == "both" else (given.corrupt,)
            unit = None if timing.clock is None else timing.clock.unit
            avoided = self._avoided(given, timing.ticks(self._name), unit)
            for name, (twin, swapped) in twins.items():
                src, dst = (twin.dst, twin.src) if swapped else (twin.src, twin.dst)
                avoided.append(PairSet.listed(self._edges, src, dst, timing.ticks(name)))
            self._sampler = NegativeSampler(
                self._graph, self._name, given, avoided, unit, digest(self.src, self.dst)
            )
            self.negatives = [given.k, given.corrupt, given.by, self._resample]
        elif given is not None:
            self._fixed = self._as_fixed(given if isinstance(given, tuple) else (None, given))
            self.negatives = list(self._fixed)

    def _avoided(self, options: Negatives, ticks: Array | None, unit: Any) -> list[Pairing]:
        edges, avoided = self._edges, [backend_of(self._graph).pairs(self._graph, self._name, unit)]
        if self._part is not None and self._part.held_out:
            avoided.append(PairSet(self._part.source, self._name))
        else:
            known = None if unit is None else ticks_of(edges, unit)
            if not self._are_all_rows() or (known is not None and not np.array_equal(known, ticks)):  # type: ignore[arg-type]
                avoided.append(PairSet.listed(edges, self.src, self.dst, ticks))
        if options.exclude is not None:
            avoided.append(
                PairSet.listed(edges, *self._as_pairs(options.exclude, "excluded pairs"))
            )
        return avoided

    def _as_fixed(self, given: tuple[Any, ...]) -> list[Array]:
        if len(given) != 2 or all(end is None for end in given):
            raise ValueError("give fixed negatives as [pairs, k] destinations, or as (src, dst)")
        ends = [self.src[:, None], self.dst[:, None]]
        for at, end in enumerate(("src", "dst")):
            if given[at] is not None:
                ids = self._as_ids(given[at], end, "the negatives'", flat=False)
                if ids.ndim not in (1, 2) or len(ids) != len(self.src):
                    raise ValueError(
                        f"the negatives' {end} has shape {ids.shape}; give [{len(self.src)}, k]"
                    )
                self.corrupted += (end,)
                ends[at] = ids[:, None] if ids.ndim == 1 else ids
        if len({end.shape[1] for end in ends} - {1}) > 1:
            raise ValueError("the negatives' src and dst differ in k; give them one shape")
        return list(np.broadcast_arrays(*ends))

    @property
    def k(self) -> int:
        """Negatives for each positive."""
        return self._sampler.k if self._sampler else self._fixed[0].shape[1] if self._fixed else 0

    def most_components(self) -> int:
        """The most components of the graph that one example's pairs lie in."""
        edges, nodes = self._edges, self._graph.nodes
        homes = nodes[edges.src_set].component_of(self.src)[:, None]
        ends = [self.src[:, None], self.dst[:, None], *(self._fixed or ())]
        most = 1
        for ids, name in zip(ends, [edges.src_set, edges.dst_set] * 2, strict=False):
            others = nodes[name].component_of(ids.ravel()).reshape(ids.shape)
            most += int((others != homes).sum(1).max(initial=0))
        return most

    def rows(
        self, local: Array, examples: Array, times: Array | None, keys: Streams
    ) -> tuple[Array, ...]:
        """Positives, then each one's negatives: `src`, `dst`, the place of the positive, a mask."""
        src, dst, owners = self.src[local], self.dst[local], np.arange(len(local), dtype=INT32)
        mask = np.ones(len(local), bool)
        if self._sampler is not None:
            through = (
                None if self._clock is None or times is None else self._clock.moments(times).through
            )
            key = keys.epoch if self._resample else keys.run
            k, more = self._sampler.k, self._sampler.draw(src, dst, examples, through, key)
        elif self._fixed is not None:
            k, (first, second) = (
                self._fixed[0].shape[1],
                (end[local].ravel() for end in self._fixed),
            )
            more = first, second, mask.repeat(k)
        else:
            return src, dst, owners, mask
        parts = zip(
            (src, dst, owners, mask), (more[0], more[1], owners.repeat(k), more[2]), strict=True
        )
        return tuple(map(np.concatenate, parts))
