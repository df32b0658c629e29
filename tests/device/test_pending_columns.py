"""A cached column reads as any other, and is gathered on the host only if it is read there."""

import threading

import numpy as np
import pytest
from helpers import molecules, random_graph

import graphfeed as gf
from graphfeed.device import pending


@pytest.fixture
def gathers(monkeypatch):
    """The thread of each gather on the host."""
    threads = []
    take_columns = pending.take_columns

    def noted(columns, rows):
        threads.append(threading.current_thread())
        return take_columns(columns, rows)

    monkeypatch.setattr(pending, "take_columns", noted)
    return threads


def test_a_subclass_reads_features_and_its_changes_arrive():
    graph = random_graph()

    class Doubled(gf.NodeTask):
        def build(self, examples, rng):
            batch = super().build(examples, rng)
            assert np.array_equal(batch.node["x"], graph.node["x"][batch.node.ids])
            batch.node["x"][:] *= 2
            return batch

    task = Doubled(gf.cache_on_device(graph, "cpu"), None, gf.Neighbors([2]))
    for batch in gf.Loader(task, 64, device="cpu"):
        assert np.array_equal(batch.node["x"].numpy(), 2 * graph.node["x"][batch.node.ids.numpy()])


class Edited(gf.NodeTask):
    def build(self, examples, rng):
        batch = super().build(examples, rng)
        batch = batch.with_columns({"node": {"one": np.ones(batch.node.size)}})
        batch = batch.filter_edges(np.arange(batch.edge.size) % 2 == 0)
        batch = batch.with_edges({"loop": gf.EdgeSet("node", [0], "node", [0])})
        assert repr(batch) and all(column.nbytes for column in batch.node.columns.values())
        return batch


class Induced(gf.Task):
    def __init__(self, graph):
        self.graph = graph

    def __len__(self):
        return 40

    def build(self, examples, rng):
        seeds = gf.Seeds.for_nodes(np.arange(len(examples)), examples)
        return self.graph.subgraph(examples).with_seeds(seeds)


def timed_graph():
    times = np.arange(200).astype("M8[s]")
    graph = random_graph()
    nodes = gf.NodeSet(200, {**graph.node.columns, "t": times}, time="t")
    return gf.Graph({"node": nodes}, graph.edges)


TASKS = {
    "labels": (random_graph, lambda g: gf.NodeTask(g, None, gf.Neighbors([2, 2]), labels="y")),
    "visible labels": (
        random_graph,
        lambda g: gf.NodeTask(g, None, gf.Neighbors([2]), labels="y", columns=["x", "y"]),
    ),
    "times": (timed_graph, lambda g: gf.NodeTask(g, None, gf.Neighbors([2]), time="t")),
    "split runs": (lambda: molecules()[1], lambda g: gf.GraphTask(g, targets=["y", "z"])),
    "edits": (random_graph, lambda g: Edited(g, None, gf.Neighbors([2]))),
    "subgraphs": (random_graph, Induced),
}


@pytest.mark.parametrize("transform", [None, gf.to_pyg, gf.to_dict])
@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("kind", TASKS)
def test_delivery_gathers_nothing_on_the_host(gathers, kind, pad, transform):
    make_graph, make_task = TASKS[kind]
    graph = make_graph()
    task = make_task(gf.cache_on_device(graph, "cpu"))
    assert isinstance(task.take([1]).node.column("x"), pending.PendingColumn)
    assert list(gf.Loader(task, 8, pad=pad, device="cpu", transform=transform))
    assert not gathers


def test_a_batch_can_be_gathered_before_it_is_handed_over(gathers):
    graph = random_graph()
    cached = gf.cache_on_device(graph, "cpu", ["x", "w"])
    assert pending.may_be_pending(cached) and not pending.may_be_pending(graph)
    batch = gf.NodeTask(cached, None, gf.Neighbors([2])).take([1, 2])
    pending.gather_on_host(batch)
    gathers.clear()
    assert np.array_equal(batch.node["x"], graph.node["x"][batch.node.ids])
    assert np.array_equal(batch.blocks[0].edge["w"], graph.edge["w"][batch.blocks[0].edge.ids])
    assert not gathers


def test_a_loader_without_a_device_leaves_the_caller_nothing_to_gather(gathers):
    graph = random_graph()
    task = gf.NodeTask(gf.cache_on_device(graph, "cpu"), None, gf.Neighbors([2]))
    batches = list(gf.Loader(task, 16, threads=2))
    gathers.clear()
    assert all(np.array_equal(each.node["x"], graph.node["x"][each.node.ids]) for each in batches)
    assert not gathers
