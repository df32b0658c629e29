"""A graph in partitions gives the bytes of the whole one. No cluster runs here."""

import json
import pickle
import warnings

import numpy as np
import pytest
from helpers import SEEDS, digest, typed_graph, untimed_sets
from hypothesis import given, settings
from hypothesis import strategies as st
from own_samplers import Hops

import graphfeed as gf
from graphfeed.cluster import graph as cluster_graph
from graphfeed.cluster.backend import Partitions
from graphfeed.cluster.partition import Partition


class InProcess(Partitions):
    """Requests still travel as bytes."""

    def __init__(self, graph, count):
        self.count, self.parts = count, [Partition(graph, at, count) for at in range(count)]

    def ask(self, requests):
        def carried(value):
            return pickle.loads(pickle.dumps(value, 4))

        return {
            at: carried(getattr(self.parts[at], name)(*carried(rest)))
            for at, (name, *rest) in requests.items()
        }


def random_task(graph, rng, timed):
    def pick(*options):
        return options[rng.integers(len(options))]

    fanouts = rng.integers(-1, 4, rng.integers(1, 4)).tolist()
    strategy = pick("random", "random", "top", "latest" if timed else "random")
    weight = "w" if strategy == "top" else pick(None, "w")
    sampler = gf.Neighbors(
        fanouts,
        layered=pick(False, True),
        disjoint=pick(False, True),
        replace=strategy == "random" and pick(False, True),
        direction=pick("in", "out"),
        weight=weight,
        strategy=strategy,
        where=pick(None, "ok"),
        window=pick(None, 2) if timed and all(fanouts) else None,
        inclusive=pick(False, True),
    )
    sampler = pick(sampler, sampler, sampler, gf.Labor(fanouts, weight=weight))
    time = rng.integers(0, 6, 7) if timed else None
    if rng.random() < 0.5:
        name = pick(*graph.nodes)
        if sampler.lower(graph).misses(graph, [name]):
            return random_task(graph, rng, timed)
        own = graph.nodes[name].time and pick(False, True)
        return gf.NodeTask(
            graph,
            {name: tuple(rng.integers(0, graph.nodes[name].size, 7))},
            sampler,
            time=None if own else time,
            timeless=untimed_sets(graph),
        )
    name = pick(*graph.edges)
    pairs = [rng.integers(0, size, 7) for size in graph.edges[name].shape]
    negatives = gf.Negatives(2, corrupt=pick("dst", "both"), by=pick("uniform", "degree"))
    return gf.LinkTask(
        graph,
        {name: pairs},
        sampler,
        time=time,
        negatives=negatives,
        mirrors=[],
        timeless=untimed_sets(graph),
    )


@settings(max_examples=3 * settings().max_examples)
@given(SEEDS, st.booleans(), st.integers(1, 5))
def test_every_task_and_sampler_gives_the_same_batches(tmp_path_factory, seed, timed, count):
    path = tmp_path_factory.mktemp("store") / "g.gf"
    typed_graph(np.random.default_rng(seed), timed).save(path)
    whole = gf.open(path)
    served = cluster_graph._served(gf.open(path), InProcess(gf.open(path), count))
    tasks = [random_task(each, np.random.default_rng(seed), timed) for each in (whole, served)]
    trimmed = gf.tasks.streams.Streams.of(1, 1)._replace(depth=1.5)
    first, second = (
        digest([*gf.Loader(task, 3, threads=0), task.build_batch(np.arange(7), trimmed)])
        for task in tasks
    )
    assert first == second


def test_a_users_sampler_reads_the_store_and_gives_the_same_batches(tmp_path):
    typed_graph(np.random.default_rng(3), times=True).save(tmp_path / "g")
    whole = gf.open(tmp_path / "g")
    served = cluster_graph._served(gf.open(tmp_path / "g"), InProcess(gf.open(tmp_path / "g"), 3))
    pairs = {"e0": (whole.edges["e0"].src, whole.edges["e0"].dst)}
    tasks = [
        gf.LinkTask(g, pairs, Hops(), time=4, negatives=1, mirrors=[], timeless=untimed_sets(g))
        for g in (whole, served)
    ]
    assert len(tasks[0]) and len({digest(gf.Loader(task, 3)) for task in tasks}) == 1


def test_weights_that_need_a_scan_and_tied_times(tmp_path):
    rng = np.random.default_rng(0)
    data = {"w": 10.0 ** rng.integers(-30, 30, 3000), "t": rng.integers(0, 3, 3000)}
    born = {"t": np.where(np.arange(30) == 0, 2, 0)}
    src, dst = rng.integers(1, 30, 3000), rng.integers(0, 30, 3000)
    src[dst == 0] = 0  # only the first partition has an edge that is older than its source
    gf.Graph.from_edges(
        src, dst, node_data=born, edge_data=data, node_time="t", edge_time="t"
    ).save(tmp_path / "g")
    whole = gf.open(tmp_path / "g")
    served = cluster_graph._served(whole, InProcess(gf.open(tmp_path / "g"), 3))
    for options in ({"weight": "w"}, {"strategy": "latest"}):
        tasks = [
            gf.NodeTask(g, None, gf.Neighbors([20], **options), time=9) for g in (whole, served)
        ]
        assert len({digest(gf.Loader(task, 30)) for task in tasks}) == 1


def files_of(store):
    return sorted(json.loads((store / "manifest.json").read_text())["arrays"])


@settings(max_examples=settings().max_examples // 3)
@given(SEEDS, st.integers(1, 5), st.sampled_from([int, str]))
def test_a_partitioned_build_writes_the_same_arrays(tmp_path_factory, seed, count, kind):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("build")
    size = int(rng.integers(0, 40))

    def keys(most):
        return np.array([kind(key) for key in rng.integers(0, most, size)], kind)

    nodes = {
        "a": gf.NodeTable(
            {"id": [kind(key) for key in rng.permutation(12)], "x": rng.random(12)}, "id"
        )
    }
    times = rng.integers(0, 2, size)
    edges = {
        "ab": gf.EdgeTable(
            {"s": keys(14), "d": keys(9)}, ("a", "s"), ("b", "d"), reverse="ba", bad_rows="drop"
        ),
        "bb": gf.EdgeTable(
            {"s": keys(12), "d": keys(15), "t": times},
            ("b", "s"),
            ("b", "d"),
            time="t",
            undirected=True,
        ),
    }
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.DroppedEdgesWarning)
        for module in ("workspace", "partitioned_keys"):
            patch.setattr(f"graphfeed.tables.{module}.MOST_ROWS_A_CHUNK", 7)
        gf.from_tables(nodes, edges, folder / "whole")
        assert gf.from_tables(nodes, edges, folder / "parts", partitions=count).partitions == count
    assert files_of(folder / "whole") == files_of(folder / "parts")  # the names hold checksums
    assert len(caught) in (0, 2) and len({str(each.message) for each in caught}) <= 1


@pytest.mark.parametrize(
    ("ids", "dst", "message"),
    [
        (["a", "b", "a"], "b", "row 3.*duplicate key.*first is at .*row 1"),
        (["a", "b"], "z", "'z' is not a key"),
    ],
)
def test_bad_keys_are_named_as_ever(tmp_path, ids, dst, message):
    nodes, edges = gf.NodeTable({"id": ids}, "id"), gf.EdgeTable({"s": ["a"], "d": [dst]}, "s", "d")
    with pytest.raises(ValueError, match=message):
        gf.from_tables({"node": nodes}, {"edge": edges}, tmp_path / "g", partitions=3)
    assert not list(tmp_path.iterdir())
