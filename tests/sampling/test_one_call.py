"""A batch that one kernel call samples equals the one that is sampled step by step."""

import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import SEEDS, contents, digest, random_graph
from hypothesis import given, settings
from test_rules import random_task

import graphfeed as gf
from graphfeed.sampling.hops import Expander
from graphfeed.sampling.packed_hops import PackedExpander


def step_by_step(build):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PackedExpander, "expand", lambda *_: None)
        return build()


def in_one_call(build):
    def refuse(*_):
        raise AssertionError("the batch was sampled step by step")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Expander, "_step_by_step", refuse)
        return build()


def assert_equal(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert contents(one) == contents(other)
        for name, rows in one.sets.items():
            assert rows.hop_sizes == other.sets[name].hop_sizes
            assert rows.ids.tolist() == other.sets[name].ids.tolist()
    assert digest(ours) == digest(theirs)


@settings(max_examples=300)
@given(SEEDS)
def test_any_mix_of_rules_gives_the_same_bytes(seed):
    rng = np.random.default_rng(seed)
    _, task, *_ = random_task(rng)
    # The first batch finds no memory ready, and the later ones too little or too much.
    picks = [rng.integers(0, len(task), count) for count in (1, 5, 0, 2)]

    def build():
        return [task.take(examples) for examples in picks]

    assert_equal(build(), step_by_step(build))


def timed_graph():
    graph = random_graph(3000, 40_000)
    rng = np.random.default_rng(1)
    gaps = np.ma.MaskedArray(rng.random((3000, 2)), rng.random((3000, 2)) < 0.2)
    nodes = {"t": rng.integers(0, 50, 3000), "gaps": gaps, "wide": rng.random((3000, 64))}
    return gf.Graph.from_edges(
        graph.edge.src,
        graph.edge.dst,
        node_data={**nodes, "text": [f"n{n}" for n in range(3000)]},
        edge_data={"t": rng.integers(0, 100, 40_000), "w": graph.edge["w"]},
        node_time="t",
        edge_time="t",
    )


def usual_tasks():
    graph = timed_graph()
    pairs = graph.edge.src[:600], graph.edge.dst[:600]
    ids = np.arange(600)
    hops = [8, 6, 3]
    return {
        "timed": gf.NodeTask(graph, ids, gf.Neighbors(hops), time=ids % 100),
        "own time": gf.NodeTask(graph, ids, gf.Neighbors(hops, window=40)),
        "disjoint": gf.NodeTask(graph, ids, gf.Neighbors(hops, disjoint=True), time="all"),
        "layered": gf.NodeTask(graph, ids, gf.Neighbors(hops, layered=True), time=80),
        "link": gf.LinkTask(
            graph, pairs, gf.Neighbors(hops), time="all", negatives=gf.Negatives(2)
        ),
    }


@pytest.mark.parametrize("name", ["timed", "own time", "disjoint", "layered", "link"])
def test_the_usual_tasks_take_one_call_on_any_thread_and_in_recycled_memory(name):
    task = usual_tasks()[name]

    def build(threads):
        return digest(gf.Loader(task, 200, shuffle=True, threads=threads))

    expected = step_by_step(lambda: build(0))
    assert in_one_call(lambda: [build(0), build(3), build(3)]) == [expected] * 3


@pytest.mark.parametrize("name", ["timed", "disjoint", "link"])
def test_the_python_calls_of_a_batch_do_not_grow_with_its_hops(name):
    def calls(hops):
        task = usual_tasks()[name]
        task = task._recipe.func(
            *task._recipe.args[:2], gf.Neighbors(hops), **task._recipe.keywords
        )
        task.take([1, 2])
        events = []
        sys.setprofile(lambda *event: events.append(event[1]))
        try:
            task.take([1, 2])
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls([1] * 6) == calls([1])


class OwnTask(gf.NodeTask):
    """A subclass is pickled field by field."""

    def __init__(self, graph):
        super().__init__(graph, None, gf.Neighbors([3, 2]), time=60)


def test_a_pickled_task_keeps_no_address_of_the_original():
    task = OwnTask(timed_graph())
    expected = digest([task.take(range(50))])
    data = pickle.dumps(task)
    copy = pickle.loads(data)
    original = task._bound._expander.packed._edge_sets["neighbors"]
    assert copy._bound._expander.packed._edge_sets["neighbors"] != original
    del task
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: digest([copy.take(range(50))]), range(4))) == {expected}


def test_a_lone_hub_does_not_set_the_memory_of_a_large_batch():
    spokes = np.arange(1, 200_001)
    graph = gf.Graph.from_edges(spokes, 0 * spokes)
    task = gf.NodeTask(graph, None, gf.Neighbors([-1]))
    tracemalloc.start()
    try:
        hub, others = in_one_call(lambda: [task.take([0]), task.take(spokes[:20_000])])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (hub.edge.size, others.node.size, others.edge.size) == (200_000, 20_000, 0)
    assert peak < 2**30


@pytest.mark.parametrize("pad", [False, True])
def test_many_bare_edge_sets_are_the_same_whenever_they_are_read(pad):
    rng = np.random.default_rng(0)
    ends = rng.integers(0, 50, (7, 2, 200))
    edges = {f"e{at}": gf.EdgeSet("a", src, "a", dst) for at, (src, dst) in enumerate(ends)}
    task = gf.NodeTask(gf.Graph({"a": gf.NodeSet(50)}, edges), None, gf.Neighbors([2, 2]))

    def build():
        return list(gf.Loader(task, 8, pad=pad))

    expected = step_by_step(build)
    assert_equal(in_one_call(build), expected)
    assert_equal(pickle.loads(pickle.dumps(in_one_call(build))), expected)
