"""Link tasks: seed rows, negatives and splits."""

import re

import numpy as np
import pytest
from helpers import SEEDS, chi_square_passes, digest, random_graph, typed_graph, usable_edges
from hypothesis import given, settings
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.interop.dgl import to_minibatch

NONE = gf.Neighbors([])


def pairs_of(batch, name=None):
    seeds = batch.seed if name is None else batch.seeds[name]
    ends = [batch.nodes[of].ids[seeds[end]].tolist() for end, of in seeds.refs.items()]
    return list(zip(*ends, strict=True))


def edge_pairs(edges):
    return list(zip(edges.src.tolist(), edges.dst.tolist(), strict=True))


def test_seed_rows():
    graph = random_graph()
    task = gf.LinkTask(
        graph, ([1, 2, 3], [4, 5, 6]), NONE, labels=[0, 7, 2], negatives=gf.Negatives(2)
    )
    batch = task.take([2, 0])
    seed = batch.seed
    assert pairs_of(batch)[:2] == [(3, 6), (1, 4)] and seed.keys[0].tolist() == [3, 1, 3, 3, 1, 1]
    assert seed.example.tolist() == [2, 0, 2, 2, 0, 0]
    assert seed["positive"].tolist() == [True] * 2 + [False] * 4
    assert seed["label"].tolist() == [2, 0, 0, 0, 0, 0]
    label = gf.LinkTask(graph, ([1], [4]), NONE, negatives=1).take([0]).seed["label"]
    assert (label.tolist(), label.dtype) == ([1, 0], np.float32)


def test_a_label_column_is_read_by_pair_and_withheld_from_the_reverse_too():
    rated = gf.EdgeSet("u", [0, 0, 1], "m", [0, 1, 1], {"stars": [5, 3, 4]}, reverse="rated_by")
    graph = gf.Graph({"u": gf.NodeSet(2), "m": gf.NodeSet(2)}, {"rated": rated})
    batch = gf.LinkTask(graph, ([1, 0], [1, 0]), gf.Neighbors([-1]), labels="stars").take([0, 1])
    assert batch.seed["label"].tolist() == [4, 5]
    assert [(edges.ids.tolist(), list(edges)) for edges in batch.edges.values()] == [([1], [])] * 2


@pytest.mark.parametrize(
    ("negatives", "expected"),
    [
        ([[7, 8], [9, 10]], [(2, 9), (2, 10)]),
        (([[7, 8], [9, 10]], None), [(9, 5), (10, 5)]),
        (([7, 8], [9, 10]), [(8, 10)]),
    ],
)
def test_fixed_negatives(negatives, expected):
    batch = gf.LinkTask(random_graph(), ([1, 2], [4, 5]), NONE, negatives=negatives).take([1])
    assert pairs_of(batch) == [(2, 5), *expected]


@settings(max_examples=300)
@given(
    SEEDS,
    st.sampled_from(["src", "dst", "both"]),
    st.sampled_from(["uniform", "degree"]),
    st.booleans(),
)
def test_negatives_are_exactly_the_free_pairs(seed, corrupt, by, timed):
    rng = np.random.default_rng(seed)
    graph = typed_graph(rng, times=timed)
    edges = graph.edges["e0"]
    (src, dst), excluded = ([rng.integers(0, size, 3) for size in edges.shape] for _ in range(2))
    times = rng.integers(0, 5, 3) if timed else [0] * 3
    negatives = gf.Negatives(1500, corrupt=corrupt, by=by, exclude=excluded)
    task = gf.LinkTask(
        graph,
        {"e0": (src, dst)},
        NONE,
        time=times if timed else None,
        negatives=negatives,
        mirrors=[],
    )
    batch = task.take([1], seed)

    def exists(name, node):
        return graph.nodes[name].time is None or graph.nodes[name]["t"][node] <= times[1]

    taken = {
        (a, b) for a, b, row in usable_edges(edges) if not timed or edges["t"][row] <= times[1]
    }
    taken |= {(a, b) for a, b, t in zip(src, dst, times, strict=True) if t <= times[1]}
    taken |= set(zip(*excluded, strict=True))
    taken |= {(b, a) for a, b in taken if edges.undirected}
    free = {
        (src[1], n) for n in range(edges.shape[1]) if corrupt != "src" and exists(edges.dst_set, n)
    }
    free |= {
        (n, dst[1]) for n in range(edges.shape[0]) if corrupt != "dst" and exists(edges.src_set, n)
    }
    free = {(a, b) for a, b in free - taken if a != b or edges.src_set != edges.dst_set}
    assert batch.seed.mask.tolist() == [True] + [bool(free)] * 1500
    assert set(pairs_of(batch)[1:]) == (free or {(src[1], dst[1])})


@pytest.mark.parametrize(("by", "shares"), [("uniform", [1, 1, 1]), ("degree", [1, 2, 4])])
@pytest.mark.parametrize("bought", [1, 300])
def test_the_distribution_of_negatives(by, shares, bought):
    """With 300 items bought, most slots outlast rejection. Edges from time 9 on do not count."""
    src, dst = [1] * 9 + [0] * bought, [1, 2, 2, 2] + [0] * 5 + list(range(3, 3 + bought))
    times = {"t": [0] * 4 + [9] * 5 + [0] * bought}
    nodes = {"user": gf.NodeSet(2), "item": gf.NodeSet(3 + bought)}
    graph = gf.Graph(nodes, {"buys": gf.EdgeSet("user", src, "item", dst, times, time="t")})
    batch = gf.LinkTask(
        graph, ([0], [3]), NONE, time=5, negatives=gf.Negatives(20_000, by=by)
    ).take([0])
    assert chi_square_passes(np.bincount(batch.seed.keys[1][1:]), shares)


def test_negatives_avoid_the_tasks_pairs_in_a_reverse_set():
    graph = gf.Graph(
        {"u": gf.NodeSet(1), "i": gf.NodeSet(4)}, {"b": gf.EdgeSet("u", [0], "i", [0], reverse="r")}
    )
    task = gf.LinkTask(
        graph, {"b": ([0], [1]), "r": ([2], [0])}, NONE, negatives={"b": 30, "r": None}
    )
    assert set(pairs_of(task.take([0]), "b")[1:]) == {(0, 3)}
    pairs, labels = to_minibatch(task.take([0, 1])).node_pairs_with_labels
    assert (len(pairs["u:b:i"][0]), labels["i:r:u"].tolist()) == (31, [1])


def test_resampling():
    graph = random_graph()
    split = gf.split_links(graph)

    def changes(pairs, **options):
        task = gf.LinkTask(split.graph, pairs, NONE, negatives=gf.Negatives(3, **options))
        loader = gf.Loader(task, 64)
        return digest(loader) != digest(loader)

    assert (
        changes(split.train) and not changes(split.train, resample=False) and not changes(split.val)
    )


def test_a_disjoint_link_example_does_not_depend_on_its_batch():
    graph = random_graph()
    task = gf.LinkTask(
        graph, (graph.edge.src, graph.edge.dst), gf.Neighbors([3, 3], disjoint=True), negatives=2
    )
    batch = task.take(range(20))
    for example in range(20):
        assert np.array_equal(
            batch.edge.ids[batch.edge.component == example], task.take([example]).edge.ids
        )


@given(SEEDS, st.booleans())
def test_a_random_split_keeps_pairs_together_and_out_of_every_mirror(seed, reverse_named):
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(0, 7, (2, 30))
    order = rng.permutation(30)
    edges = {
        "e": gf.EdgeSet("n", src, "n", dst, {"row": np.arange(30)}, reverse="back"),
        "copy": gf.EdgeSet("n", np.tile(dst[order], 2), "n", np.tile(src[order], 2)),
        "other": gf.EdgeSet("n", [0, 7], "n", [7, 0]),
    }
    graph = gf.Graph({"n": gf.NodeSet(8, {"edge": np.arange(8)}, refs={"edge": "e"})}, edges)
    name = "back" if reverse_named else "e"
    split = gf.split_links(graph, name, val=0.2, test=0.3, seed=seed)
    parts = [split.train, split.val, split.test]
    assert sorted(np.concatenate([part.ids for part in parts])) == list(range(30))
    assert all(edge_pairs(p) == [edge_pairs(graph.edges[name])[i] for i in p.ids] for p in parts)
    train, val, test = ({frozenset(pair) for pair in edge_pairs(part)} for part in parts)
    total = len(train | val | test)
    assert (len(train) + len(val) + len(test), len(test)) == (total, round(0.3 * total))
    for kept in ("e", "back", "copy"):
        assert set(map(frozenset, edge_pairs(split.graph.edges[kept]))) == train
    rows = split.graph.edges["e"]["row"].tolist()
    assert rows == split.train.ids.tolist() and split.graph.edges["other"].size == 2
    assert split.graph.node["edge"].tolist() == [
        rows.index(r) if r in rows else -1 for r in range(8)
    ]

    task = gf.LinkTask(
        split.graph, split.val, NONE, labels="row", negatives=gf.Negatives(9, corrupt="both")
    )
    batch = task.take(range(len(task)))
    assert batch.seed["label"][: len(task)].tolist() == split.val.ids.tolist()
    assert not set(pairs_of(batch)[len(task) :]) & set(edge_pairs(graph.edges[name]))


def test_a_split_by_time():
    times = np.array([5, 1, 2, 2, 3, 4, 4, 4, 6, 0], "M8[D]")
    graph = gf.Graph.from_edges(
        [0] * 10, [1, 1, 2, 3, 4, 5, 6, 7, 8, 9], edge_data={"t": times}, edge_time="t"
    )
    split = gf.split_links(graph, val=0.2, test=0.2, by="time")
    assert [part.ids.tolist() for part in (split.val, split.test)] == [[5, 6, 7], [0, 8]]
    assert split.graph.edge.dst.tolist() == [1, 2, 3, 4, 9]  # the test pair's earlier edge stays
    batch = gf.LinkTask(split.graph, split.test, gf.Neighbors([-1])).take([0])
    assert batch.seed["time"][0] == times[0] and batch.edge["t"].tolist() == [times[1]]


def test_hiding_is_what_keeps_a_batch_from_giving_its_targets_away():
    """Nothing can be learned of a random graph, so a right guess can only come from a leak."""
    graph = random_graph(2000, 10_000, undirected=True)

    def accuracy(**options):
        pairs = graph.edge.src, graph.edge.dst
        hits = []
        for batch in gf.Loader(
            gf.LinkTask(graph, pairs, gf.Neighbors([15, 15]), negatives=1, **options), 100
        ):
            joined = set(map(frozenset, edge_pairs(batch.edge)))
            guesses = [
                frozenset(pair) in joined
                for pair in zip(batch.seed["src"], batch.seed["dst"], strict=True)
            ]
            hits += list(guesses == batch.seed["positive"])
        return np.mean(hits)

    assert accuracy(hide_targets=False) > 0.99 and accuracy() == 0.5


def link_task(pairs=([0], [1]), **options):
    return gf.LinkTask(random_graph(), pairs, NONE, **options)


TIED = gf.Graph.from_edges([0] * 10, range(10), edge_data={"t": [1] * 10}, edge_time="t")
BAD_INPUT = {
    "the pairs' dst[0] is 200": lambda: link_task(([0], [200])),
    "have 2 src and 1 dst": lambda: link_task(([0, 1], [1])),
    "give pairs as (src, dst)": lambda: link_task([(0, 1), (1, 2), (2, 3)]),
    "not exactly one edge of 'edge'": lambda: link_task(labels="w"),
    "the negatives' dst[0, 1] is -1": lambda: link_task(negatives=[[1, -1]]),
    "has shape (2, 1); give [1, k]": lambda: link_task(negatives=[[1], [2]]),
    "give labels that are numbers": lambda: link_task(labels=["a"], negatives=1),
    "k, the negatives for each positive, is 0.5": lambda: gf.Negatives(0.5),
    "corrupt is 'tail'": lambda: gf.Negatives(1, corrupt="tail"),
    "add up to at most 1": lambda: gf.split_links(random_graph(), val=0.6, test=0.6),
    "has no times to split by": lambda: gf.split_links(random_graph(), by="time"),
    "share a time": lambda: gf.split_links(TIED, by="time"),
    "each example needs one": lambda: gf.LinkTask(TIED, ([0], [1]), NONE),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_the_value_and_the_mend(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        BAD_INPUT[message]()
