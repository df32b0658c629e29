"""The ways to give each edge of some sets its part: at random, by time, or as the user says."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from graphfeed.arrays.checks import as_integers, as_numpy, refuse
from graphfeed.arrays.dense import INT64
from graphfeed.graph.edges import EdgeSet
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array, interruptible
from graphfeed.kernels.random import shuffled
from graphfeed.tasks.examples import per_target
from graphfeed.tasks.given_cutoffs import as_cutoff, first_tick

TRAIN, VAL, TEST = range(3)
USUAL_SHARE = 0.1
NUMBER_THE_PARTS = "give 0 for training, 1 for validation or 2 for testing"


class Shares(NamedTuple):
    """How much is held out."""

    val: float
    test: float

    @staticmethod
    def of(val: Any, test: Any) -> "Shares":
        """From a user's arguments, where None is the default."""
        val = USUAL_SHARE if val is None else val
        test = USUAL_SHARE if test is None else test
        are_numbers = all(isinstance(share, Real) for share in (val, test))
        if not (are_numbers and val >= 0 and test >= 0 and val + test <= 1):
            raise ValueError(
                f"val is {val!r} and test {test!r}; give shares that add up to at most 1"
            )
        return Shares(val, test)

    def bounds(self, count: int) -> list[int]:
        """Where validation and testing start, among that many things in order."""
        return [count - round(count * (self.val + self.test)), count - round(count * self.test)]


def at_random(graph: Graph, sets: Mapping[str, EdgeSet], shares: Shares, key: int) -> Array:
    """The part of each edge of the sets, end to end. Edges between the same two nodes share one."""
    first_numbers: dict[str, int] = {}  # nodes are numbered through their sets
    num_nodes = 0
    for edges in sets.values():
        for node_set in (edges.src_set, edges.dst_set):
            if node_set not in first_numbers:
                first_numbers[node_set] = num_nodes
                num_nodes += graph.nodes[node_set].size
    src = [edges.src.astype(INT64) + first_numbers[edges.src_set] for edges in sets.values()]
    dst = [edges.dst.astype(INT64) + first_numbers[edges.dst_set] for edges in sets.values()]
    return _deal_pairs(np.concatenate(src), np.concatenate(dst), num_nodes, shares, key)


@interruptible
def _deal_pairs(src: Array, dst: Array, num_nodes: int, shares: Shares, key: int) -> Array:
    first = np.minimum(src, dst)
    second = np.maximum(src, dst)
    if num_nodes**2 >= 2**63:
        first, second = (np.unique(end, return_inverse=True)[1] for end in (first, second))
    distinct, pairs = np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)
    places = shuffled(key, len(distinct), 0, len(distinct))
    parts = np.searchsorted(shares.bounds(len(distinct)), places, "right").astype(np.int8)
    return parts[pairs]


@interruptible
def by_time(ticks: Array, shares: Shares, whose: str) -> Array:
    """The newest edges are held out. A cut among tied times moves to the nearer end of them."""
    ordered = np.sort(ticks)
    parts = np.zeros(len(ticks), np.int8)
    bounds = shares.bounds(len(ticks))
    for bound in bounds:
        if bound >= len(ticks):
            continue
        cut = ordered[bound]
        start_of_ties = ordered.searchsorted(cut, "left")
        end_of_ties = ordered.searchsorted(cut, "right")
        end_is_nearer = end_of_ties - bound < bound - start_of_ties
        start_leaves_nothing = start_of_ties == 0 < bound
        if (end_is_nearer or start_leaves_nothing) and end_of_ties < len(ticks):
            parts += ticks > cut
        else:
            parts += ticks >= cut
    wanted = np.diff([0, *bounds, len(ticks)])
    got = np.bincount(parts, minlength=3)
    for part, title in enumerate(("training", "validation", "testing")):
        if wanted[part] and not got[part]:
            raise ValueError(
                f"so many edges of {whose} share a time that none is left for {title}; change "
                "val and test"
            )
    return parts


def first_ticks(at: Any, unit: np.dtype[Any]) -> Array:
    """The first tick of validation and that of testing, from a user's two times."""
    if np.shape(at) != (2,):
        raise ValueError(f"at is {at!r}; give (val_start, test_start), two times")
    ticks = np.array([_first_tick(time, unit) for time in at])
    if ticks[0] > ticks[1]:
        raise ValueError(f"at is {at!r}, so testing would start before validation; swap them")
    return ticks


def _first_tick(given: Any, unit: np.dtype[Any]) -> int:
    if np.asarray(given).dtype.kind == "f":  # such as a quantile
        (given,) = as_integers(np.ceil([given]), "at")
    return first_tick(as_cutoff(given, unit, "at"), unit)


def at_times(ticks: Array, starts: Array, unit: np.dtype[Any], whose: str) -> Array:
    """Each held-out part begins at its start."""
    parts = starts.searchsorted(ticks, "right").astype(np.int8)
    if len(parts) and (parts.all() or not parts.any()):
        first, last = np.array([ticks.min(), ticks.max()]).view(unit)
        raise ValueError(
            f"at= leaves nothing {'for training' if parts.all() else 'to hold out'}: the times of "
            f"{whose} run from {first} to {last}; give times between those"
        )
    return parts


def as_given(sets: Mapping[str, EdgeSet], given: Any) -> Array:
    """A user's own parts, checked: numbers for each set, or the name of a column of them."""
    found = []
    for name, own in per_target(given, sets, "parts").items():
        edges = sets[name]
        if isinstance(own, str) and edges.column(own).vocabulary is not None:
            # Codes follow the alphabet, in which "test" comes before "train".
            raise TypeError(f"parts is {own!r}, which holds categories; {NUMBER_THE_PARTS}")
        parts = as_numpy(edges[own] if isinstance(own, str) else own, "parts")
        if parts.dtype.kind not in "iuf":
            raise TypeError(f"parts holds {parts.dtype}; {NUMBER_THE_PARTS}")
        parts = as_integers(parts, "parts")
        if len(parts) != edges.size:
            raise ValueError(
                f"parts has {len(parts):,} entries for the {edges.size:,} edges of {name!r}; "
                "give one each"
            )
        refuse(parts, (parts < TRAIN) | (parts > TEST), "parts", NUMBER_THE_PARTS)
        found.append(parts.astype(np.int8))
    return np.concatenate(found)


def follow_in_time(parts: Array, ticks: Array) -> bool:
    """Whether each part's edges are all later than those of the parts before it."""
    return all(
        ticks[is_before].max() < ticks[~is_before].min()
        for is_before in (parts < VAL, parts < TEST)
        if is_before.any() and not is_before.all()
    )
