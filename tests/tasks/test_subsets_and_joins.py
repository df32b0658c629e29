"""`task[indices]` and `Task.concat`: other example numbers, and the same batches."""

import pickle
from collections import Counter

import numpy as np
import pytest
from crossings import any_case, check_rows_lead_back, labels_of
from helpers import SEEDS, digest, molecules, random_graph, source_edges
from hypothesis import given, settings

import graphfeed as gf

SAMPLER = gf.Neighbors([3, 2])


def without_examples(batch):
    return {key: a.tolist() for key, a in gf.to_dict(batch).items() if not key.endswith("example")}


@settings(max_examples=60)
@given(SEEDS)
def test_a_subset_has_its_parents_draws_under_its_own_numbers(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    case = any_case(rng, tmp_path_factory.mktemp("case"))
    indices = rng.integers(0, len(case.task), 6)
    subset = case.task[tuple(indices)]
    batch = subset.take([4, 0, 1], seed=3, epoch=2)
    assert without_examples(batch) == without_examples(case.task.take(indices[[4, 0, 1]], 3, 2))
    expected = Counter(
        (table, number, label)
        for number, index in enumerate(indices)
        for table, example, label in case.labels.elements()
        if example == index
    )
    arrived = Counter()
    for rank in range(case.options["world_size"]):
        for step in gf.Loader(subset, rank=rank, **case.options):
            for lane in getattr(step, "devices", [step]):
                arrived.update(labels_of(lane))
    assert arrived == expected


def test_a_repeated_link_keeps_its_negatives():
    task = gf.LinkTask(random_graph(), ([0, 1], [2, 3]), SAMPLER, negatives=2)
    assert task[[1, 0, 1]].take([2, 1, 0]).seed.example.tolist() == [2, 1, 0, 2, 2, 1, 1, 0, 0]


def test_subsets_by_slice_and_mask():
    task = gf.GraphTask(molecules(10)[1], labels="y")
    assert task[2:8:2].take([0, 2]).seed.keys.tolist() == [2, 6]
    assert task[np.arange(10) > 6][1:].take([0]).seed.keys.tolist() == [8]
    assert repr(task[:3]) == "GraphTask(10 examples, labels='y')[3 examples]"
    assert list(gf.Loader(task[:0], 2)) == []
    with pytest.raises(TypeError, match=r"task.take"):
        task[3]
    with pytest.raises(ValueError, match="10 rows"):
        task[[10]]


def edges_by_component(batch):
    """For each component with seeds: those, and its edges as rows of the source graph."""
    found = {}
    for seeds in batch.seeds.values():
        for component in np.unique(seeds.component):
            own = seeds.example[seeds.component == component].tolist()
            edges = [
                (name, edge)
                for name, rows in batch.edges.items()
                for edge, at in zip(source_edges(batch, rows), rows.component, strict=True)
                if at == component
            ]
            found[tuple(sorted(set(own)))] = sorted(edges)
    return found


def check_blocks(batch):
    for block in batch.blocks:
        for name, edges in block.edges.items():
            degrees = np.diff(edges.indptr)
            assert np.array_equal(
                np.arange(block.num_dst[edges.dst_set]).repeat(degrees), edges.dst
            )
            assert (edges.src < block.num_src[edges.src_set]).all()
            assert np.array_equal(batch.edges[name].ids[edges.edge_rows], edges.ids)


@settings(max_examples=80)
@given(SEEDS)
def test_a_mixed_batch_has_the_components_of_each_task(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    case = any_case(rng, tmp_path_factory.mktemp("case"))
    size = len(case.task)
    joined = gf.Task.concat([case.task, case.task[:0], case.task[::-1]])
    examples = rng.permutation(2 * size)[:7]
    batch = joined.take(examples, seed=1)
    check_rows_lead_back(case, batch)
    check_blocks(batch)
    for seeds in batch.seeds.values():
        assert list(dict.fromkeys(seeds.example.tolist())) == examples.tolist()
        for column, name in seeds.refs.items():
            assert (seeds[column] < batch.nodes[name].hop_sizes[0]).all()  # seeds come first

    expected = {}
    for numbers, own in ((examples[examples < size], 0), (examples[examples >= size], 1)):
        alone = case.task.take(2 * size - 1 - numbers if own else numbers, seed=1)
        for key, edges in edges_by_component(alone).items():
            expected[tuple(sorted(2 * size - 1 - n if own else n for n in key))] = edges
        assert not len(numbers) or len(batch.blocks) == len(alone.blocks)
    assert edges_by_component(batch) == expected

    wanted = case.labels + Counter((t, 2 * size - 1 - n, y) for t, n, y in case.labels.elements())
    arrived = Counter()
    for rank in range(case.options["world_size"]):
        for step in gf.Loader(joined, rank=rank, **case.options):
            gf.to_pyg(step)
            for lane in getattr(step, "devices", [step]):
                arrived.update(labels_of(lane))
                check_rows_lead_back(case, lane)
    assert arrived == wanted


def test_joined_graph_tasks_equal_one_task_of_all_the_graphs():
    graphs = [molecules(20, seed, refs={"angles": "edge"}, edges=["angles"])[1] for seed in (1, 2)]
    joined = gf.Task.concat([gf.GraphTask(graph, labels="y") for graph in graphs])
    single = gf.GraphTask(gf.Graph.concat(graphs), labels="y")
    for options in ({}, {"pad": True}, {"pad": gf.Budget(40, 60)}):
        loaders = (gf.Loader(task, 8, shuffle=True, **options) for task in (joined, single))
        for ours, theirs in zip(*loaders, strict=True):
            for key, array in gf.to_dict(theirs).items():
                assert key.endswith("ids") or np.array_equal(gf.to_dict(ours)[key], array), key
    copy = pickle.loads(pickle.dumps(joined[5:]))
    assert digest([copy.take([30, 2])]) == digest([joined[5:].take([30, 2])])


def test_tasks_of_other_depths_gaps_and_seed_sets_share_one_form():
    def graph(x):
        edges = gf.EdgeSet("a", [0, 1], "b", [1, 0], reverse="back")
        return gf.Graph({"a": gf.NodeSet(2, {"x": x}), "b": gf.NodeSet(2)}, {"to": edges})

    joined = gf.Task.concat(
        [
            gf.NodeTask(graph([1, 2]), {"a": None}, gf.Neighbors([1])),
            gf.NodeTask(graph([None, 3]), {"b": None}, gf.Neighbors([1, 1])),
        ]
    )
    for pad in (False, True):
        batches = list(gf.Loader(joined, 2, pad=pad))
        assert gf.to_dict(batches[0]).keys() == gf.to_dict(batches[1]).keys()
        assert not batches[0].blocks and batches[1].seeds["b"].example[:2].tolist() == [2, 3]


def test_unlike_tasks_are_refused():
    graph, pairs = random_graph(), ([0], [1])
    task = gf.NodeTask(graph, None, SAMPLER, labels="y")
    for message, other in {
        "column 'y' of 'node'": gf.NodeTask(graph, None, SAMPLER, labels=np.zeros(200, int)),
        "column 'label' of the seeds": gf.NodeTask(graph, None, SAMPLER, withhold="y"),
        "whole graphs": gf.GraphTask(graph, labels="y"),
    }.items():
        with pytest.raises(ValueError, match=message):
            gf.Task.concat([task, other])
    with pytest.raises(ValueError, match="number of negatives: 1 and 2"):
        gf.Task.concat(gf.LinkTask(graph, pairs, SAMPLER, negatives=k) for k in (1, 2))
    with pytest.raises(TypeError, match="a list of one or more tasks"):
        gf.Task.concat(task)
