"""Small inputs that broke other loaders."""

import sys
from collections import Counter

import numpy as np
import pytest
from helpers import chi_square_passes, digest, run_python, source_edges

import graphfeed as gf

MODES = pytest.mark.parametrize("mode", [{}, {"layered": True}, {"disjoint": True}], ids=str)


@MODES
def test_repeated_seeds(mode):
    graph = gf.Graph.from_edges([0, 1], [3, 5])
    batch = gf.NodeTask(graph, [3, 5, 3], gf.Neighbors([2], **mode), labels=[0, 1, 1]).take(
        [0, 1, 2]
    )
    assert batch.node.ids[batch.seed["node"]].tolist() == [3, 5, 3]
    assert batch.seed["label"].tolist() == [0, 1, 1]
    assert batch.seed.example.tolist() == [0, 1, 2]
    assert batch.node.hop_sizes[0] == (3 if "disjoint" in mode else 2)


@MODES
def test_isolated_seeds(mode):
    graph = gf.Graph.from_edges([0], [1], 4)
    batch = gf.NodeTask(graph, [2, 3], gf.Neighbors([5, 5], **mode)).take([0, 1])
    assert batch.node.ids.tolist() == [2, 3]
    assert (batch.edge.size, batch.node.hop_sizes, batch.edge.hop_sizes) == (0, (2, 0, 0), (0, 0))
    assert [block.edge.indptr.tolist() for block in batch.blocks] == [[0, 0, 0]] * 2


def test_biased_draws():
    graph = gf.Graph.from_edges([1, 2, 3, 4, 5], [0] * 5)
    task = gf.NodeTask(graph, [0] * 100_000, gf.Neighbors([3], disjoint=True))
    drawn = np.sort(task.take(range(100_000)).edge.ids.reshape(-1, 3))
    counts = list(Counter(map(tuple, drawn.tolist())).values())
    assert len(counts) == 10 and all(9_600 < count < 10_400 for count in counts)
    assert chi_square_passes(counts, [1] * 10)


@MODES
def test_edge_ids(mode):
    graph = gf.Graph.from_edges([2, 0, 1], [1, 2, 0], edge_data={"f": [7, 8, 9]})
    batch = gf.NodeTask(graph, [0], gf.Neighbors([-1] * 3, **mode)).take([0])
    assert source_edges(batch, batch.edge) == [(1, 0, 2), (2, 1, 0), (0, 2, 1)]
    assert batch.edge["f"].tolist() == [9, 7, 8]


def test_lost_order():
    task = gf.NodeTask(gf.Graph.from_edges([0], [1], 50), range(50), gf.Neighbors([2]))
    batches = gf.Loader(task, 4, threads=3)
    assert [i for b in batches for i in b.node.ids[b.seed["node"]].tolist()] == list(range(50))


def hub_digest(threads):
    edges = {f"e{k}": gf.EdgeSet("leaf", np.arange(50) + 50 * k, "hub", [0] * 50) for k in range(4)}
    graph = gf.Graph({"hub": gf.NodeSet(1), "leaf": gf.NodeSet(200)}, edges)
    task = gf.NodeTask(graph, {"hub": [0] * 40}, gf.Neighbors([5]))
    loader = gf.Loader(task, 2, shuffle=True, seed=7, threads=threads)
    return digest([*loader, *loader])


@pytest.mark.slow
def test_unrepeatable_runs():
    fresh = {
        run_python("-c", f"import test_cases; print(test_cases.hub_digest({threads}))").strip()
        for threads in (1, 2, 8)
    }
    assert fresh == {hub_digest(0)}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
def test_wide_offsets(tmp_path):
    past = 2**31 + 5
    indices = np.memmap(tmp_path / "indices", np.int32, "w+", shape=past + 3)
    indices[past:] = [2, 3, 4]
    graph = gf.Graph.from_csc([0, past] + [past + 3] * 4, indices)
    batch = gf.NodeTask(graph, [1, 0], gf.Neighbors([3])).take([0, 1])
    edges = source_edges(batch, batch.edge)
    assert edges[:3] == [(2, 1, past), (3, 1, past + 1), (4, 1, past + 2)]
    assert len({row for _, _, row in edges[3:]}) == 3
    assert all(src == dst == 0 and 0 <= row < past for src, dst, row in edges[3:])
    assert (batch.node.ids.dtype, batch.edge.ids.dtype) == (np.int32, np.int64)
    (tmp_path / "indices").unlink()


@MODES
def test_empty_sets(mode):
    graph = gf.Graph(
        {"user": gf.NodeSet(3), "shop": gf.NodeSet(2, {"x": np.ones((2, 4), np.float16)})},
        {
            "knows": gf.EdgeSet("user", [0, 1], "user", [1, 2]),
            "visits": gf.EdgeSet("user", [0], "shop", [1], {"note": ["hi"]}),
        },
    )
    for batch in gf.Loader(gf.NodeTask(graph, {"user": None}, gf.Neighbors([2, 2], **mode)), 1):
        x = batch.nodes["shop"]["x"]
        assert (x.shape, x.dtype) == ((0, 4), np.float16)
        for holder in (batch, *batch.blocks):
            assert list(holder.edges) == ["knows", "visits"]
            visits = holder.edges["visits"]
            assert visits["note"].tolist() == []
            assert [a.dtype for a in (visits.src, visits.dst, visits.ids)] == [np.int32] * 3
        for block in batch.blocks:
            assert block.num_src["shop"] == block.num_dst["shop"] == 0
            assert block.edges["visits"].indptr.tolist() == [0]


def test_label_leak():
    data = {"is_fraud": [0, 1], "amount": [1.0, 2.0]}
    graph = gf.Graph.from_edges([0], [1], node_data=data, edge_data={"is_fraud": [1]})
    batch = gf.NodeTask(graph, [1], gf.Neighbors([1]), labels="is_fraud").take([0])
    assert (list(batch.node), list(batch.edge)) == (["amount"], [])
    assert batch.seed["label"].tolist() == [1]


ALL = gf.Neighbors([-1, -1])


def pairs_in(batch, name):
    return {(src, dst) for src, dst, _ in source_edges(batch, batch.edges[name])}


def shop(users, items, buyers, bought, **options):
    nodes = {"user": gf.NodeSet(users), "item": gf.NodeSet(items)}
    return gf.Graph(nodes, {"buys": gf.EdgeSet("user", buyers, "item", bought, **options)})


@MODES
def test_target_leak(mode):
    graph = gf.Graph.from_edges([0, 1, 1, 2, 2, 0], [1, 0, 2, 1, 0, 2])
    batch = gf.LinkTask(graph, ([0], [1]), gf.Neighbors([-1, -1], **mode)).take([0])
    assert pairs_in(batch, "edge") == {(1, 2), (2, 1), (2, 0), (0, 2)}


@pytest.mark.parametrize("declared", [False, True])
def test_reverse_leak(declared):
    graph = shop(2, 2, [0, 0, 1, 1], [0, 1, 0, 1], reverse="bought_by" if declared else None)
    if not declared:
        mirror = gf.EdgeSet("item", [1, 1, 0, 0], "user", [0, 1, 0, 1])
        graph = gf.Graph(graph.nodes, {**graph.edges, "bought_by": mirror})
    batch = gf.LinkTask(graph, {"buys": ([0], [0]), "bought_by": ([1], [1])}, ALL).take([0, 1])
    assert pairs_in(batch, "buys") == pairs_in(batch, "bought_by") == {(0, 1), (1, 0)}


def test_split_leak():
    ring = np.arange(8), (np.arange(8) + 1) % 8
    graph = gf.Graph.from_edges(np.r_[ring], np.r_[ring[::-1]])
    for seed in range(100):
        split = gf.split_links(graph, val=0.25, test=0.25, seed=seed)
        kept, val, test = (
            {frozenset(pair) for pair in zip(part.src, part.dst, strict=True)}
            for part in (split.graph.edge, split.val, split.test)
        )
        assert (len(kept), len(val), len(test), len(kept | val | test)) == (4, 2, 2, 8)


def test_future_leak():
    graph = gf.Graph.from_edges([1, 2, 3], [0] * 3, edge_data={"t": [10, 20, 30]}, edge_time="t")
    assert gf.NodeTask(graph, [0], ALL, time=[15]).take([0]).edge["t"].tolist() == [10]


def test_same_time_leak():
    graph = gf.Graph.from_edges([1, 2, 3], [0] * 3, edge_data={"t": [50, 50, 49]}, edge_time="t")
    assert gf.LinkTask(graph, ([1], [0]), ALL, time="t").take([0]).edge["t"].tolist() == [49]


def test_own_edges_lost():
    times = {"t": [7, 7, 3]}
    graph = gf.Graph(
        {"payment": gf.NodeSet(3, times, time="t"), "card": gf.NodeSet(1, {"t": [3]}, time="t")},
        {
            "paid_with": gf.EdgeSet(
                "payment", [0, 1, 2], "card", [0] * 3, times, time="t", reverse="paid"
            )
        },
    )
    batch = gf.NodeTask(graph, {"payment": [0, 1]}, ALL).take([0, 1])
    payments = batch.nodes["payment"]
    assert [payments.ids[payments.component == at].tolist() for at in (0, 1)] == [[0, 2], [1, 2]]
    assert pairs_in(batch, "paid") == {(0, 0), (0, 1)} and batch.nodes["card"].size == 2


def test_false_negatives():
    for bought, mask in ((9, True), (10, False)):
        graph = shop(1, 10, [0] * bought, range(bought))
        seed = gf.LinkTask(graph, ([0], [0]), ALL, negatives=gf.Negatives(50)).take([0]).seed
        assert seed.mask[1:].tolist() == [mask] * 50
        assert seed.keys[1][1:][seed.mask[1:]].tolist() == [9] * 50 * mask


def test_wrong_type_negatives():
    graph = shop(100, 3, range(100), [0] * 100)
    task = gf.LinkTask(graph, (range(100), [0] * 100), ALL, negatives=gf.Negatives(5))
    batch = task.take(range(100))
    assert set(batch.nodes["item"].ids[batch.seed["dst"][100:]]) == {1, 2}


def test_too_few_negatives():
    ring = np.arange(2000), (np.arange(2000) + 1) % 2000
    task = gf.LinkTask(gf.Graph.from_edges(*ring), ring, ALL, negatives=gf.Negatives(1))
    seed = task.take(range(1000)).seed
    assert (seed.mask & ~seed["positive"]).sum() == 1000


@pytest.mark.parametrize("fanout", [3, -1])
def test_zero_weights(fanout):
    graph = gf.Graph.from_edges([1, 2, 3, 4], [0] * 4, edge_data={"w": [0, 0, 2, 5]})
    for sampler in (gf.Neighbors([fanout], weight="w"), gf.Labor([fanout], weight="w")):
        assert sorted(gf.NodeTask(graph, [0], sampler).take([0]).edge.ids) == [2, 3]


def test_uneven_ranks():
    task = gf.NodeTask(gf.Graph.from_edges([0], [8]), None, ALL)
    ranks = [list(gf.Loader(task, 4, shuffle=True, rank=rank, world_size=2)) for rank in (0, 1)]
    assert [len(batches) for batches in ranks] == [2, 2]
    assert sorted(i for batches in ranks for b in batches for i in b.seed.example) == list(range(9))
