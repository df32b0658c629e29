"""Right values where two features meet, and quick errors past the limits."""

import multiprocessing
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import molecules, random_graph

import graphfeed as gf

ALL = gf.Neighbors([-1])


def two_paths():
    return gf.Graph.from_edges([0, 1, 3, 4], [1, 2, 4, 5], node_sizes=[3, 3])


def test_inference_keeps_a_later_batchs_wider_values():
    graph = gf.Graph.from_edges([0], [1], 3)

    def layer(batch):
        return [0.8] if batch.seed.keys[0] == 1 else [2]

    assert gf.infer_layer(graph, layer, "h", batch_size=1).node["h"].tolist() == [2, 0.8, 2]
    with pytest.raises(ValueError, match=r"rows of shape \(2,\), and then of \(1,\)"):
        gf.infer_layer(graph, lambda b: np.ones((1, 2 - b.seed.keys[0])), "h", batch_size=1)


def test_a_link_across_components_cannot_be_unbatched():
    with pytest.raises(ValueError, match=r"example 1 joins two components.*disjoint=True"):
        gf.LinkTask(two_paths(), ([0, 1], [2, 5]), ALL).take([0, 1]).unbatch()
    task = gf.LinkTask(two_paths(), ([0, 1], [2, 5]), gf.Neighbors([-1], disjoint=True))
    parts = task.take([0, 1]).unbatch()
    assert [part.node.ids[part.seed["dst"]].tolist() for part in parts] == [[2], [5]]


def test_seeds_know_their_components():
    graph, sampler = random_graph(), gf.Neighbors([2], disjoint=True)
    task = gf.NodeTask(graph, None, sampler)
    assert task.take([5, 6, 7]).seed.component.tolist() == [0, 1, 2]
    assert gf.Loader(task, 4, pad=True).take([5, 6]).seed.component.tolist() == [0, 1, 2, 2]
    links = gf.LinkTask(graph, ([0, 1], [2, 3]), sampler, negatives=2).take([0, 1])
    assert links.seed.component.tolist() == [0, 1, 0, 0, 1, 1]
    assert links.seed.sizes.tolist() == [3, 3]
    assert [part.seed.component.tolist() for part in links.unbatch()] == [[0, 0, 0]] * 2
    shared = gf.NodeTask(two_paths(), None, ALL).take([4, 0, 5])
    assert shared.seed.component.tolist() == [0, 1, 0]
    whole = gf.GraphTask(molecules()[1], labels={"graph": "y", "node": "z"})
    for batch in [*gf.Loader(whole, 3), *gf.Loader(whole, 3, pad=True)]:
        assert np.array_equal(batch.seeds["graph"].component, batch.seeds["graph"]["graph"])
        real = batch.seeds["node"].mask
        assert np.array_equal(batch.seeds["node"].component[real], batch.node.component[real])


def test_whole_graphs_may_be_undirected_and_timed():
    options = {"edge_data": {"t": [1, 2, 3]}, "edge_time": "t", "undirected": True}
    graph = gf.Graph.from_edges([0, 1, 2], [1, 0, 3], node_sizes=[2, 2], **options)
    assert gf.GraphTask(graph).take([1, 0]).edge["t"].tolist() == [3, 3, 1, 1, 2, 2]


def test_a_step_without_examples_is_a_masked_filler():
    task = gf.NodeTask(two_paths(), range(5), ALL)
    steps = list(gf.Loader(task, 2, devices=2, transform=gf.to_dict))
    assert [step["seed.mask"].sum(1).tolist() for step in steps] == [[2, 2], [1, 0]]
    assert gf.to_dict(task.take([]))["seed.mask"].shape == (0,)


@pytest.mark.parametrize("pad", [True, gf.Budget(nodes=900, edges=2000)])
@pytest.mark.parametrize("kind", ["drawn", "fixed", "across"])
def test_links_of_many_components_are_padded(pad, kind):
    graph, rng = molecules(200)[1], np.random.default_rng(0)
    src, dst = graph.edge.src, graph.edge.dst
    anywhere = rng.integers(0, graph.node.size, (len(src), 2))
    pairs = (src, anywhere[:, 0]) if kind == "across" else (src, dst)
    negatives = anywhere if kind == "fixed" else gf.Negatives(2)
    task = gf.LinkTask(graph, pairs, gf.Neighbors([3]), negatives=negatives)
    batches = list(gf.Loader(task, 32, shuffle=True, pad=pad))
    assert len({(batch.node.size, batch.context.size) for batch in batches}) == 1
    assert sum(batch.seed["positive"][batch.seed.mask].sum() for batch in batches) == len(task)


@pytest.mark.parametrize("where", ["node", "label", "edge"])
def test_a_found_budget_holds_the_longest_row(where):
    size = 100_000
    lengths = np.ones(size, int)
    lengths[[77_777, 77_778]] = size
    lists = {"v": gf.Ragged(np.ones(lengths.sum(), np.int8), np.r_[0, lengths.cumsum()])}
    data = {"edge_data" if where == "edge" else "node_data": lists}
    graph = gf.Graph.from_edges(np.roll(np.arange(size), 500), np.arange(size), **data)
    task = gf.NodeTask(graph, None, gf.Neighbors([1]), labels="v" if where == "label" else None)
    loader = gf.Loader(task, 8, pad=True)
    batch = loader.take([77_777] if where == "edge" else [77_777, 77_778])
    values = batch.seed["label"] if where == "label" else batch.sets[where]["v"]
    assert values.lengths[0] == size


@pytest.mark.parametrize("threads", [0, 2])
def test_a_pass_goes_on_after_an_error(threads):
    def first_example(batch):
        if (example := int(batch.seed.example[0])) in (3, 4, 9):
            raise KeyError(example)
        return example

    task = gf.NodeTask(random_graph(), range(10), ALL)
    loader = gf.Loader(task, 1, threads=threads, transform=first_example)
    steps, seen = iter(loader), []
    for _ in range(10):
        try:
            seen.append(next(steps))
        except KeyError as error:
            seen.append(-error.args[0])
            assert loader.state_dict()["step"] <= error.args[0]  # so a resumed run tries it again
    assert seen == [0, 1, 2, -3, -4, 5, 6, 7, 8, -9] and list(steps) == []


BLOCKED = """
import threading, graphfeed as gf
def block(batch):
    print("blocked", flush=True)
    threading.Event().wait()
task = gf.NodeTask(gf.Graph.from_edges([0], [1]), None, gf.Neighbors([1]))
list(gf.Loader(task, 1, threads=2, transform=block))
"""


def test_ctrl_c_ends_a_program_whose_transform_is_blocked():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([sys.executable, "-c", BLOCKED], preexec_fn=restore, **pipes) as child:
        try:
            assert child.stdout.readline().startswith("blocked")
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


def test_a_pass_continued_after_a_fork_stops():
    loader = gf.Loader(gf.NodeTask(random_graph(), None, ALL), 1, threads=2)
    steps = iter(loader)
    next(steps)

    def go_on():
        with pytest.raises(RuntimeError, match=r"before a fork.*iter\(loader\)"):
            list(steps)
        assert len(list(loader)) == 200

    child = multiprocessing.get_context("fork").Process(target=go_on, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0 and len(list(steps)) == 199


def test_seeds_that_no_edge_leads_to_stop():
    nodes = {"user": gf.NodeSet(2), "item": gf.NodeSet(2)}
    graph = gf.Graph(nodes, {"buys": gf.EdgeSet("user", [0], "item", [1])})
    for sampler in (gf.Neighbors([5, 5]), gf.Labor([5]), gf.Plan([gf.Step("buys", 5)])):
        with pytest.raises(ValueError, match=r"no edge for seeds of 'user'.*direction=.*reverse="):
            gf.NodeTask(graph, {"user": None}, sampler)
    outward = gf.NodeTask(graph, {"user": None}, gf.Neighbors([5], direction="out"))
    assert outward.take([0]).edge.size == 1
    assert gf.NodeTask(graph, {"user": None}, gf.Neighbors([])).take([0]).edge.size == 0
    inferred = gf.infer_layer(graph, lambda batch: np.full(2, batch.edge.size), "h")
    assert [rows["h"].tolist() for rows in inferred.nodes.values()] == [[0, 0], [1, 1]]


def test_drop_last_with_too_few_examples_stops():
    task = gf.NodeTask(random_graph(), range(10), ALL)
    for options in ({"batch_size": 11}, {"batch_size": 6, "world_size": 2}):
        with pytest.raises(ValueError, match="10 examples do not fill one step"):
            gf.Loader(task, drop_last=True, **options)


def test_the_drop_ins_follow_pyg_where_tasks_stop():
    import torch
    from torch_geometric.data import HeteroData

    from graphfeed.interop.pyg import NeighborLoader

    data = HeteroData()
    data["user"].y, data["item"].num_nodes = torch.tensor([7, 8]), 2
    data["user"].num_nodes = 2
    data["user", "buys", "item"].edge_index = torch.tensor([[0], [1]])
    (batch,) = NeighborLoader(data, [5, 5], "user", batch_size=2)
    assert batch["user"].y.tolist() == [7, 8] and batch["buys"].num_sampled_edges == [0, 0]
    loader = NeighborLoader(data, [5], "item", batch_size=3, drop_last=True)
    assert len(loader) == 0 and list(loader) == []


def small_task():
    return gf.NodeTask(random_graph(), None, ALL)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("num_nodes=.*keys", lambda: gf.Graph.from_edges([0], [10**15])),
        ("num_nodes=.*keys", lambda: gf.Graph.from_edges([0], [10**10])),
        ("the node set's size", lambda: gf.Graph.from_edges([0], [1], 10**15)),
        ("devices is", lambda: gf.Loader(small_task(), 1, devices=10**9)),
        ("world_size is", lambda: gf.Loader(small_task(), 1, world_size=10**9)),
        ("threads is", lambda: gf.Loader(small_task(), 1, threads=10**9)),
        ("smaller batch_size", lambda: gf.Loader(small_task(), 10**9, pad=True)),
        ("k, the negatives", lambda: gf.Negatives(10**9)),
        (
            "smaller k",
            lambda: gf.LinkTask(random_graph(), ([0], [1]), ALL, negatives=10**7).take([0] * 99),
        ),
    ],
)
def test_input_past_a_limit_stops_at_once(message, call):
    with pytest.raises(ValueError, match=message):
        call()
