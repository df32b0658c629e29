"""Knowledge graphs, as one edge set with a relation column and as a set for each relation."""

import pickle
import re

import numpy as np
import pytest
from helpers import ROOT, SEEDS, chi_square_passes, digest, run_python
from hypothesis import given, settings
from hypothesis import strategies as st

import graphfeed as gf
from graphfeed.tasks import mirrors

NONE = gf.Neighbors([])
NUM_NODES, NUM_RELATIONS = 9, 6


def random_triples(seed=0):
    rng = np.random.default_rng(seed)
    return (
        rng.integers(0, NUM_NODES, 70),
        rng.integers(0, NUM_RELATIONS, 70),
        rng.integers(0, NUM_NODES, 70),
    )


def one_set(heads, relations, tails):
    edges = gf.EdgeSet("n", heads, "n", tails, {"edge_type": relations}, reverse="back")
    return gf.Graph({"n": gf.NodeSet(NUM_NODES)}, {"triple": edges})


def set_for_each(heads, relations, tails):
    edges = {
        f"r{r}": gf.EdgeSet("n", heads[relations == r], "n", tails[relations == r], reverse=f"b{r}")
        for r in range(NUM_RELATIONS)
    }
    return gf.Graph({"n": gf.NodeSet(NUM_NODES)}, edges)


def split_of(layout, triples, **options):
    graph = layout(*triples)
    if layout is one_set:
        return gf.split_links(graph, list(graph.edges), relation="edge_type", **options)
    return gf.split_links(graph, list(graph.edges), **options)


def triples_in(parts):
    found = []
    for name, part in parts.items():
        own = (
            part.source["edge_type"][part.ids] if name == "triple" else [int(name[1:])] * len(part)
        )
        found += zip(part.src.tolist(), own, part.dst.tolist(), strict=True)
    return sorted(found)


def seed_triples(batch, positive):
    found = set()
    for name, seeds in batch.seeds.items():
        own = seeds["relation"] if name == "triple" else np.full(seeds.size, int(name[1:]))
        rows = seeds.mask & (seeds["positive"] == positive)
        found |= set(zip(seeds.keys[0][rows], own[rows], seeds.keys[1][rows], strict=True))
    return found


def ends_of(triples):
    return {frozenset((head, tail)) for head, _, tail in triples}


def joined_in(graph):
    ids = graph.node.ids
    return {
        frozenset(ids[[a, b]])
        for e in graph.edges.values()
        for a, b in zip(e.src, e.dst, strict=True)
    }


@given(SEEDS)
@settings(max_examples=15)
def test_both_layouts_split_alike_and_keep_the_edges_of_two_nodes_together(seed):
    triples = random_triples(seed)
    one, each = (
        split_of(layout, triples, test=0.3, seed=seed) for layout in (one_set, set_for_each)
    )
    train, val, test = (triples_in(part) for part in (one.train, one.val, one.test))
    assert [triples_in(part) for part in (each.train, each.val, each.test)] == [train, val, test]
    assert sorted(train + val + test) == sorted(zip(*triples, strict=True))
    assert not ends_of(train) & ends_of(val + test) and not ends_of(val) & ends_of(test)
    assert joined_in(one.graph) == joined_in(each.graph) == ends_of(train)


@pytest.mark.parametrize("layout", [one_set, set_for_each])
@given(seed=SEEDS, held_out=st.booleans())
@settings(max_examples=10)
def test_only_its_own_relation_rules_a_negative_out(layout, seed, held_out):
    triples = random_triples(seed)
    split = split_of(layout, triples, test=0.3)
    part = split.test if held_out else split.train
    batch = gf.LinkTask(split.graph, part, NONE, negatives=300).take([0, 5])
    known = set(zip(*triples, strict=True)) if held_out else set(triples_in(split.train))
    queries = {(head, relation) for head, relation, _ in seed_triples(batch, True)}
    free = {(h, r, tail) for h, r in queries for tail in range(NUM_NODES) if tail != h} - known
    assert seed_triples(batch, False) == free


def test_negatives_by_relation_are_uniform():
    graph = one_set([0] * 7, [5, 5, 7, 7, 7, 7, 7], [7, 8, 1, 1, 1, 2, 7])
    negatives = gf.Negatives(6000, relation="edge_type")
    batch = gf.LinkTask(graph, ([0], [8]), NONE, negatives=negatives).take([0])
    assert set(batch.seed["relation"]) == {5}
    assert chi_square_passes(np.bincount(batch.seed.keys[1][1:])[1:], [1] * 6)


@pytest.mark.parametrize("layout", [one_set, set_for_each])
@pytest.mark.parametrize(
    "sampler",
    [
        gf.Neighbors([-1, -1]),
        gf.Neighbors([-1], disjoint=True),
        gf.Neighbors([-1], edges="induced"),
    ],
)
def test_no_edge_tells_a_positive_from_a_negative_in_training(layout, sampler):
    split = split_of(layout, random_triples())
    task = gf.LinkTask(split.graph, split.train, sampler, negatives=2)
    for example in range(0, len(task), 5):
        batch = task.take([example])
        asked = ends_of(seed_triples(batch, True) | seed_triples(batch, False))
        at_seeds = {ends for ends in joined_in(split.graph) if ends & frozenset().union(*asked)}
        assert not asked & joined_in(batch) and at_seeds - asked <= joined_in(batch)
    again = pickle.loads(pickle.dumps(task))
    assert digest(gf.Loader(again, 16, pad=True)) == digest(gf.Loader(task, 16, pad=True))


def test_ranking_against_all_nodes_leaves_the_neighborhood_whole():
    split = split_of(one_set, random_triples())
    (part,) = split.test.values()
    everyone = np.tile(np.arange(NUM_NODES), (len(part), 1))
    batch = gf.LinkTask(split.graph, part, gf.Neighbors([-1]), negatives=everyone).take([0])
    assert joined_in(batch) == joined_in(split.graph) and "relation" in batch.seed


def test_a_given_split():
    triples = random_triples()
    parts = np.arange(70) % 3
    by_set = {f"r{r}": parts[triples[1] == r] for r in range(NUM_RELATIONS)}
    expected = sorted(zip(*(field[2::3] for field in triples), strict=True))
    assert triples_in(split_of(one_set, triples, parts=parts).test) == expected
    assert triples_in(split_of(set_for_each, triples, parts=by_set).test) == expected
    graph = one_set(*triples).with_columns({"triple": {"part": parts}})
    assert gf.split_links(graph, parts="part").graph.edges["back"].ids.tolist() == [
        *range(0, 70, 3)
    ]


def test_sets_share_the_cuts_of_a_split_by_time():
    views = gf.EdgeSet("u", [0] * 8, "i", range(8), {"t": np.arange(8)}, time="t")
    rates = gf.EdgeSet("i", [0, 1], "u", [1, 1], {"t": [9, 8]}, time="t")
    graph = gf.Graph({"u": gf.NodeSet(2), "i": gf.NodeSet(8)}, {"views": views, "rates": rates})
    split = gf.split_links(graph, ["views", "rates"], val=0, test=0.3)
    assert [part.ids.tolist() for part in split.test.values()] == [[7], [0, 1]]


def test_an_excluded_part_counts_in_its_own_relations():
    graph = one_set([0] * 3, [0, 0, 1], [1, 2, 3])
    split = gf.split_links(graph, parts=[0, 2, 2], relation="edge_type")
    task = gf.LinkTask(
        split.graph, split.train, NONE, negatives=gf.Negatives(99, exclude=split.test)
    )
    assert set(task.take([0]).seed.keys[1][1:]) == {3, 4, 5, 6, 7, 8}


def test_records_keep_the_relations(tmp_path):
    split = split_of(one_set, random_triples())
    task = gf.LinkTask(split.graph, split.test, gf.Neighbors([2]), negatives=2)
    expected = sorted(task.take(range(len(task))).seed["relation"])
    for write, read in ((gf.write_tfgnn, gf.read_tfgnn), (gf.write_agl, gf.read_agl)):
        write(task, path := tmp_path / write.__name__ / "records")
        assert sorted(next(iter(gf.Loader(read(path), 99))).seed["relation"]) == expected


def test_relations_that_are_the_labels_stay_out_of_the_seed_table():
    split = split_of(one_set, random_triples())
    batch = gf.LinkTask(split.graph, split.train, NONE, labels="edge_type").take([0])
    assert "relation" not in batch.seed


@given(SEEDS)
@settings(max_examples=20)
def test_mirrors_among_many_sets_are_those_that_trying_each_finds(seed):
    rng = np.random.default_rng(seed)
    edges = {}
    for number in range(4):
        src, dst = rng.integers(0, 6, (2, rng.integers(1, 25)))
        edges[f"r{number}"] = gf.EdgeSet("n", src, "n", dst, undirected=number == 0)
        edges[f"m{number}"] = gf.EdgeSet("n", dst[number:][::-1], "n", src[number:][::-1])
    graph = gf.Graph({"n": gf.NodeSet(6)}, edges)
    finder = mirrors.MirrorFinder(graph)
    for name, target in graph.edges.items():
        shortlist = finder._worth_testing(target)
        assert mirrors.likely_mirrors(graph, name, shortlist) == mirrors.likely_mirrors(graph, name)


def test_the_work_of_finding_mirrors_does_not_grow_with_the_square_of_the_sets(monkeypatch):
    tested = []
    test = mirrors._are_swapped
    monkeypatch.setattr(mirrors, "_are_swapped", lambda *args: tested.append(1) or test(*args))
    ends = np.random.default_rng(0).integers(0, 500, (40, 2, 20))
    pairs = {f"r{number}": tuple(own) for number, own in enumerate(ends)}
    edges = {name: gf.EdgeSet("n", src, "n", dst) for name, (src, dst) in pairs.items()}
    gf.LinkTask(gf.Graph({"n": gf.NodeSet(500)}, edges), pairs, NONE)
    assert len(tested) < 40


@pytest.mark.slow
def test_the_rgcn_learns_umls(shared_data):
    printed = run_python(ROOT / "examples/umls_rgcn_pyg.py", shared_data / "umls", "--epochs", 2)
    assert float(printed.split()[-1]) > 0.4  # chance is below 0.1


def by_relation(pairs=([0], [1]), relations=(0,), **options):
    negatives = gf.Negatives(1, relation="edge_type")
    return gf.LinkTask(one_set([0], relations, [1]), pairs, NONE, negatives=negatives, **options)


BAD_INPUT = {
    "its relation is not known": lambda: by_relation(([0], [2])),
    "give integers or categories": lambda: by_relation(relations=["isa"]),
    "the labels are the relations": lambda: by_relation(labels="edge_type"),
    "relation is 3": lambda: gf.Negatives(1, relation=3),
    "list(graph.edges) to split all": lambda: gf.split_links(set_for_each(*random_triples())),
    "parts[0] is 3": lambda: gf.split_links(one_set([0], [0], [1]), parts=[3]),
    "parts has 2 entries": lambda: gf.split_links(one_set([0], [0], [1]), parts=[0, 1]),
    "so seed= has no part": lambda: gf.split_links(one_set([0], [0], [1]), parts=[0], seed=1),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_the_value_and_the_mend(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        BAD_INPUT[message]()
