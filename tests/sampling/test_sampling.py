"""Uniform sampling, against a brute-force reading of the rules."""

import pickle
import re
from collections import Counter

import numpy as np
import pytest
from helpers import (
    SEEDS,
    chi_square_passes,
    digest,
    random_graph,
    source_edges,
    typed_graph,
    usable_edges,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.arrays import numbering
from graphfeed.tasks.streams import Streams


def hop_rows(rows, hop):
    return range(sum(rows.hop_sizes[:hop]), sum(rows.hop_sizes[: hop + 1]))


def draws_of(batch, name, hop, layered, outward):
    """One hop's draws as `(expanded row, reached row, edge id)`."""
    if layered:
        edges = batch.blocks[-1 - hop].edges[name]
        return list(zip(edges.dst, edges.src, edges.ids, strict=True))
    edges = batch.edges[name]
    near, far = (edges.src, edges.dst) if outward else (edges.dst, edges.src)
    return [(near[row], far[row], edges.ids[row]) for row in hop_rows(edges, hop)]


@settings(max_examples=400)
@given(SEEDS, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_a_batch_follows_the_rules(seed, layered, disjoint, replace, outward):
    rng = np.random.default_rng(seed)
    graph = typed_graph(rng)
    fanouts = [
        {name: int(rng.integers(-1, 4)) for name in graph.edges} for _ in range(rng.integers(0, 4))
    ]
    ids = {name: rng.integers(0, nodes.size, 2) for name, nodes in graph.nodes.items()}
    options = {"layered": layered, "disjoint": disjoint, "replace": replace}
    sampler = gf.Neighbors(fanouts, direction="out" if outward else "in", **options)
    task = gf.NodeTask(graph, ids, sampler)
    examples = rng.permutation(len(task))[: rng.integers(0, len(task) + 1)]
    batch = task.take(examples, seed)

    assert batch.num_components == (max(len(examples), 1) if disjoint else 1)
    for at, (name, nodes) in enumerate(batch.nodes.items()):
        seeds = batch.seeds[name]
        assert np.array_equal(nodes.ids[seeds["node"]], ids[name][seeds.example - 2 * at])
        assert set(seeds["node"]) == set(hop_rows(nodes, 0))
        assert len(set(zip(nodes.component, nodes.ids, strict=True))) == nodes.size
        assert np.array_equal(nodes["x"], graph.nodes[name]["x"][nodes.ids])
        if disjoint:
            assert np.array_equal(examples[nodes.component[seeds["node"]]], seeds.example)

    for hop, fanout_of in enumerate(fanouts):
        reached = {name: set() for name in graph.nodes}
        for name, source in graph.edges.items():
            near_set, far_set = (source.dst_set, source.src_set)[:: -1 if outward else 1]
            near, far = batch.nodes[near_set], batch.nodes[far_set]
            usable = [(s, d, i) if outward else (d, s, i) for s, d, i in usable_edges(source)]
            draws, fanout = draws_of(batch, name, hop, layered, outward), fanout_of[name]
            frontier = range(0 if layered else hop_rows(near, hop).start, hop_rows(near, hop).stop)
            assert all(a in frontier and near.component[a] == far.component[b] for a, b, _ in draws)
            for row in frontier:
                options = {edge for edge in usable if edge[0] == near.ids[row]}
                drawn = [(near.ids[a], far.ids[b], i) for a, b, i in draws if a == row]
                assert set(drawn) <= options
                if replace and fanout >= 0:
                    assert len(drawn) == fanout * bool(options)
                else:
                    wanted = len(options) if fanout < 0 else min(fanout, len(options))
                    assert len(drawn) == len(set(drawn)) == wanted
            reached[far_set] |= {row for _, row, _ in draws}
        for name, nodes in batch.nodes.items():
            new = hop_rows(nodes, hop + 1)
            assert {row for row in reached[name] if row >= new.start} == set(new)

    assert len(batch.blocks) == len(fanouts)
    for name, edges in batch.edges.items():
        assert set(source_edges(batch, edges)) <= set(usable_edges(graph.edges[name]))
        assert np.array_equal(edges["w"], graph.edges[name]["w"][edges.ids])
        assert np.array_equal(edges.component, batch.nodes[edges.dst_set].component[edges.dst])
        hops = [draws_of(batch, name, hop, layered, outward) for hop in range(len(fanouts))]
        every = [draw for hop in hops for draw in hop]
        stored = [d for hop in range(len(fanouts)) for d in draws_of(batch, name, hop, 0, outward)]
        assert stored == (every if replace else list(dict.fromkeys(every)))
        for at, block in enumerate(batch.blocks):
            layer, depth = block.edges[name], len(fanouts) - at
            expected = hops[depth - 1] if layered else [d for hop in hops[:depth] for d in hop]
            assert list(zip(layer.dst, layer.src, layer.ids, strict=True)) == expected
            assert np.array_equal(layer["w"], graph.edges[name]["w"][layer.ids])
            degrees = np.bincount(layer.dst, minlength=block.num_dst[layer.dst_set])
            assert np.array_equal(np.diff(layer.indptr), degrees)
            assert block.num_src == {
                n: sum(s.hop_sizes[: depth + 1]) for n, s in batch.nodes.items()
            }
            assert block.num_dst == {n: sum(s.hop_sizes[:depth]) for n, s in batch.nodes.items()}


@pytest.mark.parametrize(("fanout", "replace"), [(1, False), (60, False), (99, False), (7, True)])
def test_each_edge_is_equally_likely(fanout, replace):
    graph = gf.Graph.from_edges(np.arange(100), [0] * 100)
    task = gf.NodeTask(graph, [0] * 5000, gf.Neighbors([fanout], disjoint=True, replace=replace))
    drawn = task.take(range(5000)).edge.ids.reshape(5000, fanout)
    assert replace or all(len(set(row)) == fanout for row in drawn.tolist())
    assert chi_square_passes(np.bincount(drawn.ravel()), [1] * 100)


def test_nodes_and_layers_draw_independently():
    graph = gf.Graph.from_edges([2, 3, 4] * 2, [0, 0, 0, 1, 1, 1])
    task = gf.NodeTask(graph, [0, 1], gf.Neighbors([1, 1], layered=True))
    batches = (task.take([0, 1], seed) for seed in range(4000))
    counts = Counter(tuple(i for block in b.blocks for i in block.edge.ids) for b in batches)
    assert len(counts) == 81 and chi_square_passes(list(counts.values()), [1] * 81)


def test_a_disjoint_example_does_not_depend_on_its_batch():
    task = gf.NodeTask(random_graph(), None, gf.Neighbors([3, 3], disjoint=True))
    for batch in gf.Loader(task, 64, shuffle=True, seed=5):
        for place, example in enumerate(batch.seed.example):
            alone = task.take([example], seed=5)
            assert np.array_equal(batch.edge.ids[batch.edge.component == place], alone.edge.ids)


@given(SEEDS, st.lists(st.integers(1, 60), min_size=1, max_size=2), st.booleans(), st.booleans())
def test_a_small_batch_equals_that_of_the_general_path(seed, fanouts, replace, undirected):
    graph = random_graph(30, seed % 3000, seed, undirected=undirected)
    task = gf.NodeTask(
        graph, np.arange(40) % 30, gf.Neighbors(fanouts, replace=replace), labels="y"
    )
    examples, keys = np.array([seed % 10 + 30, seed % 10]), Streams.of(seed, 1)
    assert task._small.most_examples >= len(examples)
    short, full = task.build_batch(examples, keys), task._build_in_full(examples, keys)
    assert digest([short]) == digest([full]) and repr(short) == repr(full)
    assert (short.node.hop_sizes, short.edge.hop_sizes) == (
        full.node.hop_sizes,
        full.edge.hop_sizes,
    )
    assert np.array_equal(short.seed.keys, full.seed.keys)


def test_both_kinds_of_table_give_the_same_batch(monkeypatch):
    task = gf.NodeTask(random_graph(), None, gf.Neighbors([5, 5, 5], layered=True))
    direct = digest(gf.Loader(task, 16))
    monkeypatch.setattr(numbering, "SMALL_TABLE", 0)
    monkeypatch.setattr(numbering, "SLOTS_AN_ID", 0)
    assert digest(gf.Loader(task, 16)) == direct


def test_columns_choose_what_is_gathered():
    def names(columns):
        task = gf.NodeTask(random_graph(), [0], gf.Neighbors([2]), labels="y", columns=columns)
        batch = task.take([0])
        return [*batch.node, *batch.edge]

    assert names(None) == ["x", "w"] and names([]) == []
    assert names(["w", "y"]) == ["y", "w"] and names({"node": ["x"]}) == ["x"]


def test_ids_may_be_a_mask():
    task = gf.NodeTask(random_graph(), np.arange(200) % 50 == 1, gf.Neighbors([]))
    assert task.take(range(len(task))).seed.keys.tolist() == [1, 51, 101, 151]


@pytest.mark.parametrize("layered", [False, True])
def test_a_batch_maps_and_pickles_whole(layered):
    batch = gf.NodeTask(random_graph(), None, gf.Neighbors([3, 3], layered=layered)).take([1, 2])
    assert digest([pickle.loads(pickle.dumps(batch))]) == digest([batch])
    lists = batch.map(np.ndarray.tolist)
    assert lists.node["x"] == batch.node["x"].tolist()
    assert lists.edge.ids == batch.edge.ids.tolist() and lists.node.mask == [True] * batch.node.size
    assert lists.blocks[0].edge.indptr == batch.blocks[0].edge.indptr.tolist()


def task(ids=(0,), sampler=None, **options):
    return gf.NodeTask(random_graph(), ids, sampler or gf.Neighbors([1]), **options)


BAD_INPUT = {
    "ids[1] is 200; 'node' has 200 rows": lambda: task([0, 200]),
    "ids[0] is -1": lambda: task([-1]),
    "ids[0] is 1.5": lambda: task([1.5]),
    "the mask has shape (1,)": lambda: task([True]),
    "no node set 'user'": lambda: task({"user": [0]}),
    "labels has 2 entries for 1 examples": lambda: task(labels=[1, 2]),
    "no column 'z'; choose from: 'x', 'y'": lambda: task(labels="z"),
    "no column 'z'; choose from: 'x', 'y', 'w'": lambda: task(columns=["z"]),
    "no column in 'edge' called 'x'": lambda: task(columns={"edge": ["x"]}),
    "indices[0] is 1; the task has 1 rows": lambda: task().take([1]),
    "sampler is [5]": lambda: task(sampler=[5]),
    "no edge set 'e'": lambda: task(sampler=gf.Neighbors([{"e": 1}])),
    "fanouts[1] is -2": lambda: gf.Neighbors([1, -2]),
    "fanouts[0] is 1.5": lambda: gf.Neighbors([1.5]),
    "fanouts is 10": lambda: gf.Neighbors(10),
    "direction is 'up'": lambda: gf.Neighbors([1], direction="up"),
    "layered is 'no'": lambda: gf.Neighbors([1], layered="no"),
    "use smaller fanouts": lambda: task(None, gf.Neighbors([2**30], replace=True)).take(range(9)),
    "graph is a dict": lambda: gf.NodeTask({}, [0], gf.Neighbors([1])),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_the_value_and_the_mend(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        BAD_INPUT[message]()
