"""Random walks as an array, taken on all cores."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphfeed.arrays.checks import as_int, listed, only
from graphfeed.arrays.dense import INT32, NO_ROWS, pieces
from graphfeed.arrays.times import TimeUnit
from graphfeed.graph.graph import Graph
from graphfeed.kernels.jit import Array
from graphfeed.kernels.random import derive_key, node_streams
from graphfeed.kernels.walks import BLOCK
from graphfeed.loading.machine import usable_cores
from graphfeed.loading.order import divide_up
from graphfeed.loading.prefetch import map_ahead
from graphfeed.sampling.eligible import Rules, SeedIds
from graphfeed.sampling.visible import IndexedGraph, Visibility
from graphfeed.sampling.walk_routes import leg_of
from graphfeed.sampling.walker import Walker
from graphfeed.sampling.walks import Walks
from graphfeed.tasks.examples import ExampleRows, as_ids, as_source, by_set
from graphfeed.tasks.time_checks import check_drawn_sets
from graphfeed.tasks.timing import TimedSection, Timing, is_own_time, is_timed

# A piece is the walks that one thread takes at once.
FEWEST_STEPS_A_PIECE = 1 << 15  # fewer are not worth a thread
MOST_STEPS_A_PIECE = 1 << 21  # so that Ctrl-C is heard
PIECES_A_THREAD = 2


def random_walks(
    graph: Graph,
    starts: Any,
    length: int,
    *,
    p: float = 1.0,
    q: float = 1.0,
    path: Iterable[str] | None = None,
    weight: str | None = None,
    where: str | None = None,
    time: Any = None,
    unit: TimeUnit | None = None,
    timeless: str | Iterable[str] = (),
    seed: int = 0,
    threads: int | None = None,
) -> Array:
    """A walk from each start, along edges from `src` to `dst`, as `[starts, length + 1]` rows.

    A row begins with its start, and has -1 after a dead end.

    Args:
        graph: The graph to walk on.
        starts: Rows, which may repeat; a boolean mask; or None for all. They are of the node set
            that `path` starts from, or give `{set: starts}`.
        length: The steps of a walk.
        p: As for `Walks`, and so are `q`, `path`, `weight` and `where`.
        time: As for `NodeTask`, and so are `unit` and `timeless`. It is one limit for all steps.
        seed: The key to every random choice.
        threads: The default is one a core. The walks are the same at any count.
    """
    graph = as_source(graph)
    sampler = Walks(length, p=p, q=q, path=path, weight=weight, where=where, direction="out")
    key = derive_key(as_int(seed, "seed", least=None), "walks")
    threads = usable_cores() if threads is None else as_int(threads, "threads")
    name, starts = _start_set(graph, starts, sampler.path)
    nodes = graph.nodes[name]
    ids = as_ids(starts, nodes.size, name, "starts")

    given = {name: nodes.time if time is None else time}
    timed = is_timed(graph, sampler, given)
    timing = Timing(graph, sampler, given, {name: ExampleRows(nodes, ids, len(ids))}, unit)
    indexed = IndexedGraph(graph, timed, where=where, weight=weight)
    walker = Walker(indexed, sampler.plan(), [name])
    route = walker.routes[name]
    if not route.in_turn and any(leg.far_set != name for leg in route.legs):
        raise ValueError(
            f"a step may follow any of {listed(route.edge_sets)}, so the rows would mix the ids of "
            "several node sets; give the edge sets to follow as path="
        )
    steps = [indexed.neighborhoods(edge_set, "out").step for edge_set in route.edge_sets]
    check_drawn_sets(graph, sampler, steps, timed, timeless)
    paths = np.empty((len(ids), sampler.length + 1), walker.dtype)

    def walk(piece: slice) -> None:
        numbers = np.arange(piece.start, piece.stop)
        own = SeedIds(ids[piece], NO_ROWS)
        rules = None
        if timed:  # each walk is an example of its own
            own = SeedIds(own.ids, np.arange(len(numbers), dtype=INT32))
            times = timing.of(name, numbers)
            section = TimedSection(own.groups, times, is_own_time(given[name], nodes))
            rules = timing.with_heirs(Rules(timing.cutoffs([section]), {}), {name: own})
        streams = node_streams(key, 0, np.zeros(1, np.int64), NO_ROWS, numbers)
        walker.walk(name, own, streams, Visibility(indexed, {name: own}, rules), paths[piece])

    all_pieces = list(pieces(len(ids), _walks_a_piece(len(ids), sampler.length, threads)))
    for _ in map_ahead(walk, all_pieces, threads if len(all_pieces) > 1 else 0):
        pass
    return paths


def _start_set(graph: Graph, starts: Any, path: list[str] | None) -> tuple[str, Any]:
    """The starts' node set, and the starts."""
    if path is not None and not isinstance(starts, Mapping):
        return leg_of(graph, path[0], "out").near_set, starts
    given = by_set(starts, graph.nodes, "node set", "starts")
    only(given, "start set", "walk from each in a call of its own")
    return next(iter(given.items()))


def _walks_a_piece(count: int, length: int, threads: int) -> int:
    steps = max(length, 1)
    even_share = divide_up(count, max(threads, 1) * PIECES_A_THREAD)
    most = max(MOST_STEPS_A_PIECE // steps, BLOCK)
    return min(max(even_share, divide_up(FEWEST_STEPS_A_PIECE, steps)), most)
